"""`fsra init`: lay out a workspace for a user's own study."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.agents import templates
from fsra.cli.notebooks import every
from fsra.cli.options import add_command
from fsra.errors import InputError

_MARKER = "fsra keeps its cache, downloads and figures in the folder that holds this file.\n"
_IGNORED = ".env\ncache/work/\ndata/downloads/\nfigures/runs/\n.ipynb_checkpoints/\n"


def register(commands: Any) -> None:
    """Add the command to the parser's subcommands."""
    parser = add_command(commands, "init", init, "lay out a workspace, overwriting nothing")
    parser.add_argument("folder", nargs="?", default=".", help="default: this one")


def _contents() -> dict[Path, bytes]:
    folders = {
        "": [path for path in (paths.DATA / "workspace").iterdir() if path.is_file()],
        "data": [path for path in (paths.DATA / "sample").iterdir() if path.suffix],
        "notebooks": every(),
        "prompts": list(templates.BUILT_IN.glob("*.txt")),
    }
    copies = {Path(to, p.name): p.read_bytes() for to, own in folders.items() for p in sorted(own)}
    return {Path(paths.MARKER): _MARKER.encode(), Path(".gitignore"): _IGNORED.encode(), **copies}


def init(args: Namespace) -> None:
    """Copy the examples, the notebooks and the prompts to the folder. What is there is kept."""
    contents, created = _contents(), 0
    for name, content in contents.items():
        path = Path(args.folder) / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not (path.exists() or path.is_symlink()):
                with path.open("xb") as file:
                    file.write(content)
                created += 1
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another folder."
            ) from None
    kept = len(contents) - created
    print(f"Created {created} files in {args.folder}, and left {kept} as they were.")
    print("In that folder, edit study.toml and strategy.py, or try them as they are:")
    print("  fsra backtest data/prices.csv --strategy strategy.py:momentum --verdict")
    print("  fsra run --study study.toml")
    print("  fsra reproduce 03 11 --study study.toml")
