"""`fsra reproduce`: run the notebooks and write their tables, figures and report."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fsra import batch, paths
from fsra.cli.options import add_command, add_model_flags, given, lab_options, lab_parameters, note
from fsra.errors import DataUnavailable, FsraError, InputError
from fsra.lab import Tally
from fsra.llm.estimate import Estimate
from fsra.llm.spend import Budget
from fsra.report.site import write_report


def register(commands: Any) -> None:
    parser = add_command(
        commands, "reproduce", reproduce, "run the notebooks and write their tables and figures"
    )
    add = parser.add_argument
    add(
        "notebooks", nargs="*", metavar="NOTEBOOK", help="a number, a name or a path (default: all)"
    )
    add(
        "--study",
        metavar="S",
        help="fsra, cryptotrade, sample or a .toml file (default: each notebook's own)",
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
        help="write nothing, and fail if a table differs from the one in that folder",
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
    add_model_flags(parser)


def _with_data(args: Namespace, values: dict[str, Any]) -> tuple[batch.Plan, dict[str, Any]]:
    """The plan once its data is at hand, or one for the sample if the papers' data is not."""
    planned = batch.plan(args.notebooks, values)
    try:
        for study in batch.studies(planned):
            study.download()
    except DataUnavailable as error:
        asked_to_spend = args.live or values.keys() & {"base_url", "max_cost"}
        if "study" in values or args.check or args.dry_run or asked_to_spend:
            raise
        note(f"The papers' data cannot be had. {error}")
        note("Running on the synthetic sample instead. The reference figures are left alone.")
        values = {**values, "study": "sample"}
        planned = batch.plan(args.notebooks, values)
    return planned, values


def reproduce(args: Namespace) -> None:
    values = {**dict(args.parameter), **given({"study": args.study}), **lab_parameters(args)}
    if "out" in values:
        args.out = Path(values.pop("out"))
    if "options" in values and lab_options(args):
        raise InputError("Options are given both by -p and by flags. Use one or the other.")
    if options := lab_options(args):
        values["options"] = options
    planned, values = _with_data(args, values)
    values = {name: next(own[name] for own in planned.values() if name in own) for name in values}
    studies = batch.studies(planned)
    out = (args.out or batch.default_out(values)).resolve()
    synthetic = bool(studies) and all(study.synthetic for study in studies)
    if "study" in values and out == paths.figures().resolve():
        out = batch.default_out(values)
    with TemporaryDirectory(prefix="fsra-") as temporary:
        scratch, tally = Path(temporary), Path(temporary) / "tally.json"
        try:
            target = scratch if args.check or args.dry_run else out
            batch.execute(
                planned, target, {"tally": str(tally), **given({"dry_run": args.dry_run or None})}
            )
        finally:
            total = Tally(tally)
            note(
                f"{total.calls} model calls, {Budget(spent=total.spent, unpriced=total.unpriced)}."
            )
        if args.dry_run:
            print(Estimate.of(total.planned))
        elif args.check:
            if found := batch.differences(scratch, out, whole=not args.notebooks):
                raise FsraError("\n".join([f"The tables in {out} do not reproduce.", *found]))
            print(f"All {len(batch.tables(scratch))} table files equal those in {out}.")
        else:
            index = write_report(out, "fsra report" + " (synthetic data)" * synthetic)
            print(f"Wrote {'synthetic ' * synthetic}tables and figures to {out}. Open {index}")
