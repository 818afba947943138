"""Lay out a folder for a user's own study."""

import ast
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.agents import templates
from fsra.errors import InputError, unknown
from fsra.files import read_text

# The types of the parameters whose default does not show them all. The first reads a flag's text.
TYPES: dict[str, tuple[type, ...]] = {
    "study": (str, list),
    "models": (list, str, type(None)),
    "strategies": (list, str, type(None)),
    "assets": (list, str, type(None)),
    "regimes": (list, str, type(None)),
    "base_url": (str, type(None)),
    "max_cost": (float, int, type(None)),
    "out": (str, type(None)),
}


def find(name: str) -> Path:
    """A notebook by its number, its name or its path."""
    if name.endswith(".ipynb") and Path(name).is_file():
        return Path(name).resolve()
    shipped = {path.stem: path for path in every()}
    for stem, path in shipped.items():
        number, _, words = stem.partition("_")
        if Path(name).stem in (stem, words) or name.zfill(2) == number:
            return path
    raise unknown("notebook", name, shipped)


def every() -> list[Path]:
    return sorted(paths.NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))


def _code(text: str) -> list[str]:
    cells = json.loads(text)["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def is_reference(notebook: Path) -> bool:
    """Whether its code is that of the kit's notebook of this name."""
    shipped = paths.NOTEBOOKS / notebook.name
    return shipped.is_file() and _code(read_text(shipped)) == _code(read_text(notebook))


def defaults(notebook: Path) -> dict[str, Any]:
    """The values in a notebook's `parameters` cell."""
    try:
        cells = json.loads(read_text(notebook))["cells"]
        tagged = (c["source"] for c in cells if "parameters" in c["metadata"].get("tags", ()))
        found = {}
        for node in ast.parse("".join(next(tagged, ""))).body:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                found[ast.unparse(target)] = ast.literal_eval(node.value)
    except (ValueError, KeyError, SyntaxError, TypeError) as error:
        raise InputError(
            f"Cannot read the parameters of {notebook}: {error}. Give a notebook whose cell "
            "tagged `parameters` assigns plain values."
        ) from None
    return found


def typed(name: str, value: Any, declared: Mapping[str, Any]) -> Any:
    """`value` as the type that the notebook expects. Text from the command line is converted."""
    if name not in declared:
        raise unknown("parameter", name, declared)
    kinds = TYPES.get(name) or _kinds_like(declared[name])
    if isinstance(value, str) and kinds[0] is not str:
        value = _from_text(value, kinds[0])
    elif isinstance(value, str) and list in kinds and value.startswith("["):
        value = _from_text(value, list)
    if type(value) not in kinds:
        wanted = {
            bool: "true or false",
            int: "a whole number",
            float: "a number",
            dict: "a JSON object",
        }
        raise InputError(
            f"The parameter {name} must be {wanted.get(kinds[0], 'text')}, not {value!r}."
        )
    return value


def _kinds_like(default: Any) -> tuple[type, ...]:
    if default is None:
        return str, type(None)
    return (float, int) if isinstance(default, float) else (type(default),)


def _from_text(text: str, kind: type) -> Any:
    if kind is list:
        return [part.strip(" '\"") for part in text.strip("[]").split(",") if part.strip()]
    try:
        return json.loads(text.lower() if kind is bool else text)
    except ValueError:
        return text


_MARKER = "fsra keeps its cache, downloads and figures in the folder that holds this file.\n"
_IGNORED = ".env\ncache/work/\ndata/downloads/\nfigures/runs/\n.ipynb_checkpoints/\n"


def _contents() -> dict[Path, bytes]:
    folders = {
        "": [path for path in (paths.DATA / "workspace").iterdir() if path.is_file()],
        "data": [path for path in (paths.DATA / "sample").iterdir() if path.suffix],
        "notebooks": every(),
        "prompts": list(templates.BUILT_IN.glob("*.txt")),
    }
    copies = {Path(to, p.name): p.read_bytes() for to, own in folders.items() for p in sorted(own)}
    return {Path(paths.MARKER): _MARKER.encode(), Path(".gitignore"): _IGNORED.encode(), **copies}


def init_workspace(folder: str | Path = ".") -> tuple[list[Path], list[Path]]:
    """The files that were created, and those that were there already and are left alone."""
    created: list[Path] = []
    kept: list[Path] = []
    for name, content in _contents().items():
        path = Path(folder) / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists() or path.is_symlink():
                kept.append(name)
                continue
            with path.open("xb") as file:
                file.write(content)
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another folder."
            ) from None
        created.append(name)
    return created, kept
