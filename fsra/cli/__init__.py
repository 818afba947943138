"""The `fsra` command. Results go to standard output, and notes and errors to standard error."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from fsra import progress
from fsra.cli import backtest, bundle, cache, data, forward, init, judge, probe, reproduce, run
from fsra.errors import FsraError, worded_for
from fsra.llm.batch import calls_in_flight

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="fsra",
        description="Reproduce and extend studies of LLM trading agents. It places no orders.",
    )
    parser.add_argument("--version", action="version", version=f"fsra {version('fsra')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (reproduce, backtest, run, forward, bundle, judge, probe, init, data, cache):
        module.register(commands)
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console may lack ± or a model's own script
    try:
        with warnings.catch_warnings(), worded_for("command"):
            warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
            return int(args.handler(args) or 0)
    except FsraError as error:
        print(f"fsra: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        _finish_calls()
        print("\nfsra: interrupted. Run the same command to resume.", file=sys.stderr)
        return INTERRUPTED


def _finish_calls() -> None:
    try:
        if threads := calls_in_flight():
            print(f"\n{progress.FINISHING}", file=sys.stderr, flush=True)
        for thread in threads:
            while thread.is_alive():
                thread.join(progress.WAKE_EVERY)
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)  # an orderly exit would wait for them again
