"""The user's own Python: load a strategy from a file, and find the modules that it is made of."""

import ast
import runpy
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.errors import InputError, unknown
from fsra.files import digest, read_bytes, read_text
from fsra.llm.bridge import loading
from fsra.protocol import Spec

_KIT = Path(__file__).resolve().parent.parent


def defined_in(spec: str, kinds: Any, anew: bool = False) -> Any:
    """Run the file of "file.py:name", and give what it defines under that name.

    The name may be left out if the file has just one function, class or object of these `kinds`.
    With `anew`, the modules beside it are run again too, so that none remembers an earlier run.
    """
    file, name = Spec.parse(spec)
    if not (path := paths.locate(file)).is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    _import_from_beside(path.resolve(), anew)
    with loading(path):
        defined = runpy.run_path(str(path), run_name="strategy")
    own = [
        name
        for name, value in defined.items()
        if isinstance(value, kinds) or getattr(value, "__module__", "") == "strategy"
    ]
    name = name or (own[0] if len(own) == 1 else "")
    if name not in defined:
        raise unknown(f"strategy in {path}:", name, own)
    return defined[name]


def code_digest(spec: str) -> str:
    """A short hash of the file of "file.py:name", and of the modules beside it that it imports."""
    path = paths.locate(Spec.parse(spec).name).resolve()
    return digest([file_digest(own) for own in (path, *imported(path))])[:12]


def file_digest(file: Path) -> str:
    """A hash of a file's text, which its line endings and its encoding do not change."""
    return digest(read_text(file).strip())


def _import_from_beside(script: Path, anew: bool) -> None:
    """As for a script. Another strategy's module of the same name must not stand in for its own."""
    folder = str(script.parent)
    sys.path[:] = [folder, *(own for own in sys.path if own != folder)]
    own = {file.relative_to(folder).parts[0].removesuffix(".py") for file in imported(script)}
    for name in [name for name in sys.modules if name.partition(".")[0] in own]:
        loaded = getattr(sys.modules[name], "__file__", None)
        if loaded and is_users(Path(loaded)) and (anew or not Path(loaded).is_relative_to(folder)):
            del sys.modules[name]


def is_users(file: Path) -> bool:
    """Whether a module is neither the kit's, Python's nor an installed library's."""
    installed = {"site-packages", "dist-packages"}.intersection(file.parts)
    homes = (_KIT, sysconfig.get_path("stdlib"))
    return not (installed or any(file.is_relative_to(str(home)) for home in homes))


def imported(script: Path) -> list[Path]:
    """The modules beside a script that it imports, directly or not. None of them is run."""
    found = [script]
    for file in found:  # which grows meanwhile
        for module in _modules_named(file, script.parent):
            for own in (module.parent / f"{module.name}.py", module / "__init__.py"):
                is_beside = own.is_relative_to(script.parent) and own.is_file()
                if is_beside and own not in found and not own.is_relative_to(_KIT):
                    found.append(own)
    return found[1:]


def _modules_named(file: Path, root: Path) -> Iterator[Path]:
    """Where each imported name would be, and each package above it, less any suffix."""
    try:
        tree = ast.parse(read_bytes(file), file.name)
    except SyntaxError as error:
        raise InputError(f"{file} is not valid Python: {error}. Correct that line.") from None
    for node in ast.walk(tree):
        folder, names = root, []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folder = file.parents[node.level - 1] if node.level else root
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            names = [str(own.value) for own in node.args[:1] if isinstance(own, ast.Constant)]
        for parts in (name.split(".") for name in names):
            yield from (folder.joinpath(*parts[: n + 1]) for n in range(len(parts)))
