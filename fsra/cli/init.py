"""`fsra init`: lay out a workspace."""

from argparse import Namespace
from typing import Any

from fsra.cli.notebooks import init_workspace
from fsra.cli.options import add_command


def register(commands: Any) -> None:
    parser = add_command(commands, "init", init, "lay out a workspace, overwriting nothing")
    parser.add_argument("folder", nargs="?", default=".", help="default: this one")


def init(args: Namespace) -> None:
    created, kept = init_workspace(args.folder)
    print(f"Created {len(created)} files in {args.folder}, and left {len(kept)} as they were.")
    print("In that folder, edit study.toml and strategy.py, or try them as they are:")
    print("  fsra backtest data/prices.csv --strategy strategy.py:momentum --verdict")
    print("  fsra run --study study.toml")
    print("  fsra reproduce 03 11 --study study.toml")
