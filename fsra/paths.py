"""Where the kit's own files are, and where it writes. Nothing depends on a notebook's folder."""

import os
import re
import sys
import zlib
from pathlib import Path, PureWindowsPath

_PACKAGE = Path(__file__).resolve().parent
INSTALLED = (_PACKAGE / "bundle").is_dir()
ROOT = _PACKAGE / "bundle" if INSTALLED else _PACKAGE.parent
DATA = ROOT / "data"
NOTEBOOKS = ROOT / "notebooks"
MARKER = ".fsra"
_LONGEST_NAME = 120


def _workspace() -> Path:
    """The folder that `fsra init` marked, so that a notebook below it shares its cache."""
    here = Path.cwd()
    marked = (folder for folder in (here, *here.parents) if (folder / MARKER).is_file())
    return next(marked, here if INSTALLED else ROOT)


def locate(path: str | Path) -> Path:
    """A user's path as it is or, if nothing is there, from the root of their workspace."""
    path = Path(path).expanduser()
    root = _workspace()
    if os.path.lexists(path) or not (root / MARKER).is_file():
        return path
    return Path(os.path.relpath(root)) / path if os.path.lexists(root / path) else path


def is_own(file: Path) -> bool:
    """Whether a file lies in the very folder where the user works, and so is taken as theirs."""
    return file.parent.resolve() in (Path.cwd().resolve(), _workspace().resolve())


def is_inside(path: Path, folder: Path) -> bool:
    """Whether a path is still in a folder, or below it, once links and ".." are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _chosen(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def past_windows_limit(path: PureWindowsPath) -> str:
    """An absolute path in the form that Windows lets run past 260 characters."""
    text = str(path)
    if text.startswith("\\\\?\\"):
        return text
    return rf"\\?\UNC{text[1:]}" if text.startswith("\\\\") else rf"\\?\{text}"


def downloads() -> Path:
    """The folder of pinned third-party files: FSRA_DOWNLOADS, or the workspace's data/downloads."""
    folder = _chosen("FSRA_DOWNLOADS", _workspace() / "data" / "downloads")
    if sys.platform == "win32":  # a pinned file's own path has up to 136 characters
        return Path(past_windows_limit(PureWindowsPath(folder.resolve())))
    return folder


def env_file() -> Path:
    """The file that may hold API keys: FSRA_ENV_FILE, or the workspace's .env."""
    return _chosen("FSRA_ENV_FILE", _workspace() / ".env")


def working_cache() -> Path:
    """The folder of the user's own replies: FSRA_CACHE, or the workspace's cache/work."""
    return _chosen("FSRA_CACHE", _workspace() / "cache" / "work")


def recordings() -> Path:
    """The folder of the replies that ship with the kit, or FSRA_RECORDINGS."""
    return _chosen("FSRA_RECORDINGS", ROOT / "cache" / "recordings")


def figures() -> Path:
    """The folder that tables and plots go to: FSRA_FIGURES, or the workspace's figures."""
    return _chosen("FSRA_FIGURES", _workspace() / "figures")


def slug(*parts: object) -> str:
    """A file name made of `parts` that cannot leave its folder."""
    text = "_".join(str(part) for part in parts if part)
    name = re.sub(r"[^\w-]+", "-", text.lower()).strip("-") or "unnamed"
    if len(name) > _LONGEST_NAME:  # two that differ only at the end must stay apart
        return f"{name[: _LONGEST_NAME - 9]}_{zlib.crc32(name.encode()):08x}"
    return name
