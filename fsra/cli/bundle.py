"""`fsra bundle`: pack an experiment into one file. `fsra reproduce` replays it from here too."""

import json
import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.cli.options import (
    add_command,
    add_model_flags,
    add_term_flags,
    lab_options,
    lab_parameters,
    note,
)
from fsra.errors import FsraError, InputError
from fsra.lab import Lab
from fsra.lab.options import OPTIONS
from fsra.llm import records
from fsra.llm.store import Store
from fsra.run import manifest

_KEPT = {"cache", "allow_python"}  # of the options that change no result
_UNUSED = tuple(own.name for own in OPTIONS if not own.changes_results and own.name not in _KEPT)


def register(commands: Any) -> None:
    """Add the command and its flags."""
    summary = "pack a finished experiment into one file, which replays with no key"
    parser = add_command(commands, "bundle", make_bundle, summary)
    add = parser.add_argument
    add("study", metavar="STUDY", help="a .toml file, or a shipped study")
    add("archive", metavar="OUT.zip", help="the file to write")
    add("--strategy", action="append", metavar="S", help="may be repeated (default: the study's)")
    add("--against", metavar="A", help="what to compare with (default: the study's)")
    add("--with-data", action="store_true", help="include the data, and not only its checksums")
    add("--json", action="store_true", help="print the bundle's index as JSON")
    add_term_flags(parser)
    add_model_flags(parser, without=_UNUSED)


def make_bundle(args: Namespace) -> None:
    """Write the bundle, and print the command that replays it."""
    from fsra.sharing.bundle import bundle

    lab = Lab(args.study, **lab_parameters(args), **lab_options(args))
    index = bundle(
        lab, args.archive, args.strategy or (), against=args.against, with_data=args.with_data
    )
    if args.json:
        print(json.dumps(index.model_dump()))
        return
    replay = ["fsra", "reproduce", "--study", Path(args.archive).name, "--check"]
    print(f"Wrote {args.archive}: {index.replies} replies and {len(index.tables)} table files.")
    if index.lacking:
        replay += ["--data", "DIR"]
        print(f"It holds only the checksums of {len(index.lacking)} data files; see --with-data.")
    if index.python:
        replay.append("--allow-python")
    print(f"Replay it with: {shlex.join(replay)}")


def reproduce_bundle(args: Namespace, run_notebooks: Callable[[Namespace], None]) -> None:
    """Replay its experiment. Any notebooks that are named then run on its study and replies."""
    from fsra.sharing.replay import REPLIES, STUDY, replayed

    if lab_parameters(args) or lab_options(args).keys() - _KEPT or args.dry_run:
        raise InputError(
            "A bundle replays as it was made, so it takes no model flags. To build on it, unzip "
            f"it, run `fsra cache import {REPLIES}`, and give --study {STUDY}."
        )
    path = Path(args.study)
    out = args.out or paths.figures() / "runs" / paths.slug(path.stem, "bundle")
    with replayed(path, args.data, args.allow_python) as (replay, folder):
        if args.out or not args.check:
            replay.save(out)
            note(f"The tables are in {out}.")
        if args.notebooks:
            store = Store(folder / "cache")
            for record in records.load(folder / REPLIES).values():
                store.add(record)
            changes = {"study": str(folder / STUDY), "cache": str(store.folder), "out": out}
            run_notebooks(Namespace(**{**vars(args), **changes, "check": False}))
    if args.json:
        found = {
            "study": replay.index.study,
            "reproduced": not replay.differences,
            "differences": replay.differences,
            "notes": replay.notes,
            "versions": replay.index.versions,
            "tables": {table.name: table.records for table in replay.tables},
        }
        print(json.dumps(found))
    elif not (args.check and replay.differences):
        print(replay)
    if args.check and replay.differences:
        here = manifest.versions()
        others = [
            f"It was made with {name} {version}, and this is {here.get(name, 'unknown')}."
            for name, version in replay.index.versions.items()
            if here.get(name) != version
        ]
        headline = f"The tables in {path} do not reproduce."
        raise FsraError("\n".join([headline, *replay.sentences, *others]))
