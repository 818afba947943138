"""The `fsra` command. Results go to standard output, and notes and errors to standard error."""

import argparse
import errno
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from fsra import paths, progress
from fsra.cli import bundle, cache, data, forward, init, judge, reproduce, run
from fsra.errors import FsraError, worded_for
from fsra.llm.batch import calls_in_flight

INTERRUPTED = 130
_DISK_FULL = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` or the command line gives. Returns its exit status."""
    parser = argparse.ArgumentParser(
        prog="fsra",
        description="Reproduce and extend studies of LLM trading agents. It places no orders.",
        epilog=f"The manual starts at {paths.ROOT / 'README.md'}\nIts pages are in "
        f"{paths.ROOT / 'docs'}",
        formatter_class=argparse.RawDescriptionHelpFormatter,  # which leaves a path whole
    )
    parser.add_argument("--version", action="version", version=f"fsra {version('fsra')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (reproduce, run, forward, bundle, judge, init, data, cache):
        module.register(commands)
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console may lack ± or a model's own script
    try:
        with warnings.catch_warnings(), worded_for("command"):
            warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
            status = int(args.handler(args) or 0)
        sys.stdout.flush()
        return status
    except FsraError as error:
        print(f"fsra: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # its reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise
        cure = "Free some space and run again."
        print(f"fsra: Cannot write: {error.strerror}. {cure}", file=sys.stderr)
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
