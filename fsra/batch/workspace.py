"""Lay out a folder for a user's own study."""

from pathlib import Path

from fsra import paths
from fsra.agents import templates
from fsra.batch import notebooks
from fsra.errors import InputError

_MARKER = "fsra keeps its cache, downloads and figures in the folder that holds this file.\n"
_IGNORED = ".env\ncache/work/\ndata/downloads/\nfigures/runs/\n.ipynb_checkpoints/\n"


def _contents() -> dict[Path, bytes]:
    folders = {
        "": [path for path in (paths.DATA / "workspace").iterdir() if path.is_file()],
        "data": [path for path in (paths.DATA / "sample").iterdir() if path.suffix],
        "notebooks": notebooks.every(),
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
