"""Plan a batch: which notebooks run, with which parameters, and into which folder."""

import ast
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.errors import InputError, unknown
from fsra.files import is_settings_file, read_text
from fsra.lab import listed, options
from fsra.lab.options import RECORDED, default_models, stated_options
from fsra.llm.client import is_live
from fsra.llm.model import check_url
from fsra.llm.profile import REFERENCE_MODEL, load_model
from fsra.protocol import get_protocol
from fsra.study import Study
from fsra.study.file import load_study, shipped_studies

Plan = dict[Path, dict[str, Any]]  # each notebook's parameters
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
    """The kit's notebooks, in the order of their numbers."""
    return sorted(paths.NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))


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


def plan(names: Sequence[str], given: Mapping[str, Any], dry_run: bool = False) -> Plan:
    """Each notebook with those of the parameters that it takes. Each must suit at least one."""
    chosen = [find(name) for name in names] or every()
    declared = {path: defaults(path) for path in chosen}
    known = {name: value for own in declared.values() for name, value in own.items()}
    values = {name: typed(name, value, known) for name, value in given.items()}
    options.check(values.get("options", {}), "The parameter options")
    # Find a bad name now, not several notebooks later.
    if url := values.get("base_url"):
        check_url(url)
    get_protocol(values.get("protocol") or "described")
    for model in listed(values.get("models") or REFERENCE_MODEL):
        load_model(model, **options.profile_changes(values.get("options", {})))
    live = dry_run or _is_live(values)
    usual = {path: _in_study(path, values, live) for path in chosen}
    return {
        path: {name: values.get(name, value) for name, value in own.items()}
        for path, own in usual.items()
    }


def _is_live(values: Mapping[str, Any]) -> bool:
    live = values.get("options", {}).get("live")
    return is_live(live, values.get("base_url"), values.get("max_cost"))


def _study(name: Any, values: Mapping[str, Any]) -> Study:
    return load_study(name, values.get("options", {}).get("allow_python", False))


def _in_study(path: Path, values: Mapping[str, Any], live: bool = False) -> dict[str, Any]:
    """A notebook's parameters. They give way to what the experiment of its study states."""
    own = defaults(path)
    named = listed(values.get("study") or own.get("study") or [])
    if not (named and (is_settings_file(named[0]) or named[0] in shipped_studies())):
        return own  # an unknown study is reported when its data is wanted
    first = _study(named[0], values)
    models = own.get("models")
    if models is None or models == RECORDED:
        models = list(default_models(first, models == RECORDED, live))
    found = {"models": models, "protocol": own.get("protocol") or "described"}
    found |= stated_options(first)
    return {name: found.get(name, value) for name, value in own.items()}


def studies(planned: Plan) -> list[Study]:
    """The studies that the notebooks will read."""
    used = (own for own in planned.values() if not own.get("prices"))  # which replace the study
    named = {name: own for own in used for name in listed(own.get("study", []))}
    return [_study(name, values) for name, values in named.items()]


def is_replay(planned: Plan) -> bool:
    """Whether these are the kit's notebooks, and call no model and train no forecaster."""
    return not any(
        _is_live(values) or values.get("options", {}).get("train") or path not in every()
        for path, values in planned.items()
    )


def _changes(path: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters and options that can make a notebook's results differ from the reference."""
    usual = _in_study(path, values)
    changed = {
        name: values[name]
        for name, default in usual.items()
        if name not in ("out", "options") and listed(values[name]) != listed(default)
    }
    own = values.get("options", {})
    changed |= {o.name: own[o.name] for o in options.placed("lab") if o.name in own}
    changed |= options.profile_changes(own)
    return {name: value for name, value in changed.items() if options.changes_results(name)}


def _stem(name: str | Path) -> str:
    """A file's name, after that of its folder unless it is the user's own."""
    path = paths.locate(name)
    return path.stem if paths.is_own(path) else f"{path.resolve().parent.name}_{path.stem}"


def _folder_for(planned: Plan, own_notebooks: Sequence[Path]) -> Path:
    changes: dict[str, Any] = {}
    for path, values in planned.items():
        changes |= _changes(path, values)
    words = ["own", *(path.stem for path in own_notebooks)] if own_notebooks else []
    for name, value in changes.items():
        if name not in ("study", "models", "protocol"):  # their values speak for themselves
            words.append(name)
        if isinstance(value, Mapping):
            value = [word for pair in value.items() for word in pair]
        words += [_stem(word) if is_settings_file(word) else word for word in listed(value)]
    return paths.figures() / "runs" / paths.slug(*map(str, words)) if words else paths.figures()


def _code(text: str) -> list[str]:
    cells = json.loads(text)["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def _is_reference(notebook: Path) -> bool:
    """Whether its code is that of the kit's notebook of this name."""
    shipped = paths.NOTEBOOKS / notebook.name
    return shipped.is_file() and _code(read_text(shipped)) == _code(read_text(notebook))


def edited(planned: Plan) -> list[Path]:
    """The notebooks that are a user's own, or the kit's with other code."""
    return [path for path in planned if not _is_reference(path)]


def default_out(planned: Plan) -> Path:
    """Only the kit's notebooks, with parameters that change no result, write the reference."""
    return _folder_for(planned, edited(planned))


def compared_with(planned: Plan) -> Path:
    """Where `--check` looks. An edit in place is checked against the reference, like any code."""
    return _folder_for(planned, [p for p in edited(planned) if p not in every()])
