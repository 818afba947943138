"""`fsra reproduce`: which notebooks run with which parameters, where they write, and `--check`."""

import ast
import difflib
import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fsra import paths
from fsra.cli.bundle import reproduce_bundle
from fsra.cli.notebooks import Plan, every, execute, find
from fsra.cli.options import (
    add_command,
    add_model_flags,
    add_parameter_flag,
    given,
    lab_options,
    lab_parameters,
    note,
    typed,
)
from fsra.cli.report import write_report
from fsra.errors import DataUnavailable, FsraError, InputError, RateLimited
from fsra.files import is_bundle, is_settings_file, read_text
from fsra.lab import listed, options
from fsra.llm.client import Tally, is_live
from fsra.llm.model import REFERENCE_MODEL, check_url, load_model
from fsra.llm.spend import Budget, Estimate
from fsra.protocol import get_protocol
from fsra.study import Study
from fsra.study.file import load_study, shipped_studies

_EPILOG = """Only the kit's own notebooks, with their default study, model and protocol, write to
figures/. Any other run, or an edited copy, gets a folder under figures/runs/, and --check compares
it with its last output. A replay runs up to four notebooks at once. They run one by one if they
call a model, train a forecaster or include one of your own. If the papers' data cannot be had, a
plain replay says so and runs on the synthetic sample."""
# A value of each parameter whose default does not show its type.
_EXAMPLES = {"models": [], "strategies": [], "assets": [], "regimes": [], "max_cost": 0.0}


def register(commands: Any) -> None:
    """Add the command to the `fsra` parser."""
    summary = "run the notebooks and write their tables and figures"
    parser = add_command(commands, "reproduce", reproduce, summary)
    parser.epilog = _EPILOG
    add = parser.add_argument
    add("notebooks", nargs="*", metavar="NOTEBOOK", help="a number, name or path (default: all)")
    add("--study", metavar="S", help="a shipped study, .toml file or bundle, for every notebook")
    add("--out", type=Path, metavar="DIR", help="default: figures/, or a folder in figures/runs/")
    add("--check", action="store_true", help="fail if a table differs from the committed one")
    add_parameter_flag(parser, "set a value in a notebook's parameters cell")
    add = parser.add_argument_group("bundle", "For --study BUNDLE.zip.").add_argument
    add("--data", metavar="DIR", help="its data, if it holds only the checksums")
    add("--json", action="store_true", help="print its tables and differences as JSON")
    add_model_flags(parser)


def reproduce(args: Namespace) -> None:
    """Replay a bundle, or else estimate, check or write what the notebooks give."""
    if is_bundle(args.study):
        reproduce_bundle(args, _run_notebooks)
    elif args.data or args.json:
        raise InputError("--data and --json are for --study BUNDLE.zip.")
    else:
        _run_notebooks(args)


def _run_notebooks(args: Namespace) -> None:
    planned = _plan_with_data(args)
    if args.dry_run:
        with TemporaryDirectory(prefix="fsra-") as folder:
            print(Estimate.of(_execute(planned, Path(folder), images=False, dry_run=True).planned))
    elif args.check:
        _check(planned, args.out, whole=not args.notebooks)
    else:
        _write(planned, args.out)


def _plan_with_data(args: Namespace) -> Plan:
    """The plan once its data is at hand, or one for the sample if the papers' data is not."""
    values = {**dict(args.parameter), **given({"study": args.study}), **lab_parameters(args)}
    if "out" in values:
        args.out = Path(values.pop("out"))
    if more := lab_options(args):
        if "options" in values:
            raise InputError("Options are given both by -p and by flags. Use one or the other.")
        values["options"] = more
    planned = plan(args.notebooks, values, args.dry_run)
    try:
        for study in studies(planned):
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
        return plan(args.notebooks, {**values, "study": "sample"})
    return planned


def plan(names: Sequence[str], values: Mapping[str, Any], dry_run: bool = False) -> Plan:
    """Each of the named notebooks, or of all, with its parameters.

    Args:
        names: Numbers, names or paths.
        values: Parameters, each for the notebooks that take it. Text is read as its default's type.
        dry_run: Whether the models are to be those of a live run.
    """
    chosen = [find(name) for name in names] or every()
    known = {key: _EXAMPLES.get(key, own) for path in chosen for key, own in defaults(path).items()}
    if "study" in known:  # several stand in brackets, since a path may have a comma
        known["study"] = [] if str(values.get("study")).startswith("[") else ""
    values = {name: typed(name, value, known) for name, value in values.items()}
    # Find a bad name now, not several notebooks later.
    options.check(values.get("options", {}), "The parameter options")
    if url := values.get("base_url"):
        check_url(url)
    get_protocol(values.get("protocol") or "described")
    for model in listed(values.get("models") or REFERENCE_MODEL):
        load_model(model, **options.profile_changes(values.get("options", {})))
    live = dry_run or _is_live(values)
    return {
        path: {name: values.get(name, own) for name, own in _usual(path, values, live).items()}
        for path in chosen
    }


def defaults(notebook: Path) -> dict[str, Any]:
    """The values in a notebook's `parameters` cell."""
    found = {}
    try:
        for node in ast.parse(next(iter(_code(notebook, "parameters")), "")).body:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                found[ast.unparse(target)] = ast.literal_eval(node.value)
    except (ValueError, KeyError, SyntaxError, TypeError) as error:
        raise InputError(
            f"Cannot read the parameters of {notebook}: {error}. Give a notebook whose cell "
            "tagged `parameters` assigns plain values."
        ) from None
    return found


def _code(notebook: Path, tag: str = "") -> list[str]:
    """The text of its cells of code, or of those that have a tag."""
    cells = [own for own in json.loads(read_text(notebook))["cells"] if own["cell_type"] == "code"]
    return [
        "".join(own["source"]) for own in cells if tag in ("", *own["metadata"].get("tags", ()))
    ]


def _usual(path: Path, values: Mapping[str, Any], live: bool = False) -> dict[str, Any]:
    """A notebook's defaults. They give way to what the experiment of its study states."""
    own = defaults(path)
    first = next(iter(listed(values.get("study") or own.get("study") or [])), "")
    if not (is_settings_file(first) or first in shipped_studies()):
        return own  # an unknown study is reported when its data is wanted
    study, models = _study(first, values), own.get("models")
    if models == options.RECORDED or (live and not models):  # otherwise the notebook chooses
        models = list(options.default_models(study, bool(models), live))
    found = {"models": models, "protocol": own.get("protocol") or "described"}
    found |= options.stated_options(study)
    return {name: found.get(name, value) for name, value in own.items()}


def _study(name: Any, values: Mapping[str, Any]) -> Study:
    return load_study(name, values.get("options", {}).get("allow_python", False))


def studies(planned: Plan) -> list[Study]:
    """The studies that the notebooks will read."""
    used = (own for own in planned.values() if not own.get("prices"))  # which replace the study
    named = {name: own for own in used for name in listed(own.get("study") or [])}
    return [_study(name, values) for name, values in named.items()]


def is_synthetic(planned: Plan) -> bool:
    """Whether no notebook is given real prices. In a mixed run, each exhibit marks itself."""
    has_prices = any(values.get("prices") for values in planned.values())
    return not has_prices and {study.synthetic for study in studies(planned)} == {True}


def _is_live(values: Mapping[str, Any]) -> bool:
    live = values.get("options", {}).get("live")
    return is_live(live, values.get("base_url"), values.get("max_cost"))


def is_replay(planned: Plan) -> bool:
    """Whether these are the kit's notebooks, and call no model and train no forecaster."""
    return not any(
        _is_live(values) or values.get("options", {}).get("train") or path not in every()
        for path, values in planned.items()
    )


def _edited(planned: Plan) -> list[str]:
    """The names of the notebooks that are a user's own, or the kit's with other code."""
    shipped = {path.name: path for path in every()}
    return [p.stem for p in planned if p.name not in shipped or _code(p) != _code(shipped[p.name])]


def default_out(planned: Plan) -> Path:
    """figures/ for the reference run, and otherwise a folder that is named for what differs."""
    changes: dict[str, Any] = {}
    for path, values in planned.items():
        usual, more = _usual(path, values), values.get("options", {})
        usual["models"] = usual.get("models") or REFERENCE_MODEL
        changes |= {k: own for k, own in given(values).items() if listed(own) != listed(usual[k])}
        changes |= {own.name: more[own.name] for own in options.placed("lab") if own.name in more}
        changes |= options.profile_changes(more)
    words = ["own", *edited] if (edited := _edited(planned)) else []
    for name, value in changes.items():
        if name in ("out", "options") or not options.changes_results(name):
            continue
        if name not in ("study", "models", "protocol"):  # their values speak for themselves
            words.append(name)
        if isinstance(value, Mapping):
            value = [word for pair in value.items() for word in pair]
        words += [_stem(word) if is_settings_file(word) else str(word) for word in listed(value)]
    return paths.figures() / "runs" / paths.slug(*words) if words else paths.figures()


def _stem(name: str | Path) -> str:
    """A file's name, after that of its folder unless it is the user's own."""
    path = paths.locate(name)
    return path.stem if paths.is_own(path) else f"{path.resolve().parent.name}_{path.stem}"


def _execute(planned: Plan, out: Path, images: bool = True, dry_run: bool = False) -> Tally:
    """Run the notebooks under one cap, with their tables and figures going to `out`."""
    with TemporaryDirectory(prefix="fsra-") as folder:
        told = {}
        for path, values in planned.items():
            more = {**values.get("options", {}), "tally": folder, "dry_run": dry_run}
            ours = {"out": str(out.resolve()), "options": more}
            told[path] = {name: ours.get(name, value) for name, value in values.items()}
        try:
            execute(told, out, is_replay=is_replay(planned), images=images)
        finally:
            total = Tally(folder)
            note(f"{total.calls} model calls, {Budget(None, total.spent, total.unpriced)}.")
    return total


def _write(planned: Plan, out: Path | None) -> None:
    if out is None and (edited := _edited(planned)):
        note(
            f"The code of {', '.join(edited)} is not the kit's, so the reference tables are left "
            f"alone. To replace them, give --out {paths.figures()}"
        )
    out = (out or default_out(planned)).resolve()
    is_reference = out == paths.figures().resolve()  # whose report also has every other notebook
    label = " (synthetic data)" if is_synthetic(planned) and not is_reference else ""
    _execute(planned, out)
    index = write_report(out, f"fsra report{label}")
    print(f"Wrote tables and figures{label} to {out}. The report is {index}")


def _check(planned: Plan, out: Path | None, whole: bool) -> None:
    """Compare the reference run with the committed tables, and any other with its last output."""
    kept = default_out(planned)
    if out and kept != paths.figures():
        kept = out
    earlier, made = tables(kept), {}
    if earlier:
        with TemporaryDirectory(prefix="fsra-") as folder:
            fresh = out if out and out.resolve() != kept.resolve() else Path(folder)
            stale = _written(fresh)
            _execute(planned, fresh, images=fresh == out)
            new = {name for name, _ in _written(fresh) - stale}
            made = {name: lines for name, lines in tables(fresh).items() if name in new}
    if not earlier or (made and made.keys().isdisjoint(earlier)):
        raise InputError(
            f"{kept} has no tables of this run to compare with yet. Run the same command without "
            "--check to write them."
        )
    if found := differences(made, earlier, whole):
        raise FsraError("\n".join([f"The tables in {kept} do not reproduce.", *found]))
    print(f"All {len(made)} table files equal those in {kept}.")


def _written(folder: Path) -> set[tuple[str, int]]:
    return {(file.name, file.lstat().st_mtime_ns) for file in folder.glob("*")}


def tables(folder: Path) -> dict[str, list[str]]:
    """The lines of each CSV and LaTeX file in a folder, by its name."""
    files = sorted([*folder.glob("*.csv"), *folder.glob("*.tex")])
    return {file.name: file.read_text("utf-8", "replace").splitlines() for file in files}


def differences(new: Mapping[str, Any], old: Mapping[str, Any], whole: bool = False) -> list[str]:
    """How some `tables` differ from those that were kept. A `whole` run must make them all."""
    found = [f"{name} is new" for name in new if name not in old]
    found += [f"{name} was not regenerated" for name in old if whole and name not in new]
    for name, lines in new.items():
        if lines != old.get(name, lines):
            diff = difflib.unified_diff(old[name], lines, "kept", "regenerated", n=0, lineterm="")
            found.append("\n".join([f"{name} differs:", *list(diff)[:12]]))
    return found
