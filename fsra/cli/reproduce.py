"""`fsra reproduce`: run the notebooks and write their tables, figures and report."""

import difflib
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fsra import paths
from fsra.cli import batch, notebooks
from fsra.cli.bundle import reproduce_bundle
from fsra.cli.options import add_command, add_model_flags, given, lab_options, lab_parameters, note
from fsra.cli.report import write_report
from fsra.errors import DataUnavailable, FsraError, InputError, RateLimited
from fsra.files import check_ours, is_bundle, write_bytes
from fsra.llm.client import Tally
from fsra.llm.spend import Budget, Estimate

_EPILOG = """Only the kit's own notebooks, with their default study, model and protocol, write to
figures/. Any other run, or an edited copy, gets a folder under figures/runs/, and --check compares
it with its last output. A replay runs up to four notebooks at once. They run one by one if they
call a model, train a forecaster or include one of your own. If the papers' data cannot be had, a
plain replay says so and runs on the synthetic sample."""


def register(commands: Any) -> None:
    """Add the command to the parser's subcommands."""
    parser = add_command(
        commands, "reproduce", reproduce, "run the notebooks and write their tables and figures"
    )
    parser.epilog = _EPILOG
    add = parser.add_argument
    add(
        "notebooks", nargs="*", metavar="NOTEBOOK", help="a number, a name or a path (default: all)"
    )
    add(
        "--study",
        metavar="S",
        help="a shipped study, a .toml file or a bundle (default: each notebook's own)",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="default: figures/ for the reference run, figures/runs/ for others",
    )
    add(
        "--check",
        action="store_true",
        help="fail if a regenerated table differs from the committed one; images are not compared",
    )
    add(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook parameter",
    )
    of_bundle = parser.add_argument_group("bundle", "For --study BUNDLE.zip.").add_argument
    of_bundle("--data", metavar="DIR", help="its data, if it holds only the checksums")
    of_bundle("--json", action="store_true", help="print its tables and differences as JSON")
    add_model_flags(parser)


def _plan(args: Namespace) -> notebooks.Plan:
    """The plan once its data is at hand, or one for the sample if the papers' data is not."""
    values = {**dict(args.parameter), **given({"study": args.study}), **lab_parameters(args)}
    if "out" in values:
        args.out = Path(values.pop("out"))
    if options := lab_options(args):
        if "options" in values:
            raise InputError("Options are given both by -p and by flags. Use one or the other.")
        values["options"] = options
    planned = notebooks.plan(args.notebooks, values, args.dry_run)
    try:
        for study in notebooks.studies(planned):
            study.download()
    except DataUnavailable as error:
        # A check, an estimate or a paid run would be of no use on other data.
        exact = args.check or args.dry_run or args.live
        chosen = values.keys() & {"study", "base_url", "max_cost"}
        if exact or chosen or isinstance(error, RateLimited):  # which passes with waiting
            raise
        note(f"The papers' data cannot be had. {error}")
        note("Running on the synthetic sample instead. The reference figures are left alone.")
        if args.out and args.out.resolve() == paths.figures().resolve():
            args.out = None
        return notebooks.plan(args.notebooks, {**values, "study": "sample"})
    return planned


def _execute(
    planned: notebooks.Plan, out: Path, dry_run: bool = False, images: bool = True
) -> Tally:
    with TemporaryDirectory(prefix="fsra-") as folder:
        try:
            batch.execute(planned, out, {"tally": folder, "dry_run": dry_run}, images)
        finally:
            total = Tally(folder)
            note(f"{total.calls} model calls, {Budget(None, total.spent, total.unpriced)}.")
    return total


def tables(folder: Path) -> dict[str, list[str]]:
    """The lines of each CSV and LaTeX file in a folder, by its name."""
    files = sorted([*folder.glob("*.csv"), *folder.glob("*.tex")])
    return {file.name: file.read_text(encoding="utf-8").splitlines() for file in files}


def differences(fresh: Path, kept: Path, whole: bool) -> list[str]:
    """How the tables in `fresh` differ from those in `kept`. A `whole` run must make them all."""
    new = tables(fresh)
    old = tables(kept)
    found = [f"{name} is not in {kept}" for name in new if name not in old]
    found += [f"{name} was not regenerated" for name in old if whole and name not in new]
    for name, lines in new.items():
        if name in old and lines != old[name]:
            diff = difflib.unified_diff(old[name], lines, "kept", "regenerated", n=0, lineterm="")
            found.append("\n".join([f"{name} differs:", *list(diff)[:12]]))
    return found


def _check(planned: notebooks.Plan, args: Namespace) -> None:
    """Compare the reference run with the committed tables, and any other with its last output."""
    kept = notebooks.compared_with(planned)
    if kept != paths.figures():
        kept = args.out or kept
    earlier = tables(kept)
    if not earlier:
        raise _nothing_to_compare(kept)
    is_copied = bool(args.out) and args.out.resolve() != kept.resolve()
    with TemporaryDirectory(prefix="fsra-") as folder:
        fresh = Path(folder)
        _execute(planned, fresh, images=is_copied)
        made = tables(fresh)
        found = differences(fresh, kept, whole=not args.notebooks)
        if is_copied:
            _copy(fresh, args.out)
    if made and made.keys().isdisjoint(earlier):
        raise _nothing_to_compare(kept)
    if found:
        raise FsraError("\n".join([f"The tables in {kept} do not reproduce.", *found]))
    print(f"All {len(made)} table files equal those in {kept}.")


def _copy(fresh: Path, out: Path) -> None:
    """The kit's tables and notebooks are told from a user's by the marks that it leaves in them."""
    files = {out / own.relative_to(fresh): own for own in fresh.rglob("*") if own.is_file()}
    for copy, file in files.items():
        if copy.suffix == ".ipynb":
            check_ours(copy, batch.EXECUTED)
        elif copy.suffix == ".tex":
            check_ours(copy, f"{{tab:{copy.stem}}}".encode())
        elif not any(copy.with_suffix(twin).exists() for twin in (".tex", ".pdf")):
            check_ours(copy, file.read_bytes().partition(b"\n")[0])
    for copy, file in files.items():
        write_bytes(copy, file.read_bytes())


def _nothing_to_compare(folder: Path) -> InputError:
    return InputError(
        f"{folder} has no tables of this run to compare with yet. Run the same command without "
        "--check to write them."
    )


def _write(planned: notebooks.Plan, out: Path | None) -> None:
    if out is None and (edited := notebooks.edited(planned)):
        note(
            f"The code of {', '.join(path.name for path in edited)} is not the kit's, so the "
            f"reference tables are left alone. To replace them, give --out {paths.figures()}"
        )
    out = (out or notebooks.default_out(planned)).resolve()
    synthetic = any(study.synthetic for study in notebooks.studies(planned))
    label = " (synthetic data)" if synthetic and out != paths.figures().resolve() else ""
    _execute(planned, out)
    index = write_report(out, f"fsra report{label}")
    print(f"Wrote tables and figures{label} to {out}. The report is {index}")


def reproduce(args: Namespace) -> None:
    """Replay a bundle, or else estimate, check or write what the notebooks give."""
    if is_bundle(args.study):
        reproduce_bundle(args, _run_notebooks)
    elif args.data or args.json:
        raise InputError("--data and --json are for --study BUNDLE.zip.")
    else:
        _run_notebooks(args)


def _run_notebooks(args: Namespace) -> None:
    planned = _plan(args)
    if args.dry_run:
        with TemporaryDirectory(prefix="fsra-") as folder:
            print(Estimate.of(_execute(planned, Path(folder), dry_run=True, images=False).planned))
    elif args.check:
        _check(planned, args)
    else:
        _write(planned, args.out)
