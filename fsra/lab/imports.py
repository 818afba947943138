"""The user's own Python that a strategy is made of, found without running any of it."""

import ast
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from fsra.errors import InputError
from fsra.files import read_bytes

_KIT = Path(__file__).resolve().parent.parent


def is_users(file: Path) -> bool:
    """Whether a module is neither the kit's, Python's nor an installed library's."""
    installed = {"site-packages", "dist-packages"}.intersection(file.parts)
    homes = (_KIT, sysconfig.get_path("stdlib"))
    return not (installed or any(file.is_relative_to(str(home)) for home in homes))


def imported(script: Path) -> list[Path]:
    """The modules beside a script that it imports, directly or through each other."""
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
