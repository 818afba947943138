"""Plan and run a batch of notebooks, and compare what they write with an earlier run."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.cli import notebooks
from fsra.cli.kernels import Task, run_together
from fsra.errors import InputError
from fsra.files import check_ours, is_settings_file
from fsra.lab import listed, options
from fsra.lab.options import RECORDED, default_models, stated_options
from fsra.llm.client import is_live
from fsra.llm.model import check_url
from fsra.llm.profile import REFERENCE_MODEL, load_model
from fsra.protocol import get_protocol
from fsra.study import Study
from fsra.study.file import load_study, shipped_studies

Plan = dict[Path, dict[str, Any]]  # each notebook's parameters
EXECUTED = b'"input_path"'  # papermill records it in each copy
MOST_WORKERS = 4  # more would only wait for the slowest notebook


def plan(names: Sequence[str], given: Mapping[str, Any], dry_run: bool = False) -> Plan:
    """Each notebook with those of the parameters that it takes. Each must suit at least one."""
    chosen = [notebooks.find(name) for name in names] or notebooks.every()
    declared = {path: notebooks.defaults(path) for path in chosen}
    known = {name: value for own in declared.values() for name, value in own.items()}
    values = {name: notebooks.typed(name, value, known) for name, value in given.items()}
    options.check(values.get("options", {}), "The parameter options")
    # Find a bad name now, not several notebooks later.
    if url := values.get("base_url"):
        check_url(url)
    get_protocol(values.get("protocol") or "described")
    for model in listed(values.get("models") or REFERENCE_MODEL):
        load_model(model, **options.profile_changes(values.get("options", {})))
    live = dry_run or _is_live(values)
    defaults = {path: _defaults(path, values, live) for path in chosen}
    return {
        path: {name: values.get(name, value) for name, value in own.items()}
        for path, own in defaults.items()
    }


def _is_live(values: Mapping[str, Any]) -> bool:
    live = values.get("options", {}).get("live")
    return is_live(live, values.get("base_url"), values.get("max_cost"))


def _study(name: Any, values: Mapping[str, Any]) -> Study:
    return load_study(name, values.get("options", {}).get("allow_python", False))


def _defaults(path: Path, values: Mapping[str, Any], live: bool = False) -> dict[str, Any]:
    """A notebook's parameters. They give way to what the experiment of its study states."""
    defaults = notebooks.defaults(path)
    named = listed(values.get("study") or defaults.get("study") or [])
    if not (named and (is_settings_file(named[0]) or named[0] in shipped_studies())):
        return defaults  # an unknown study is reported when its data is wanted
    first = _study(named[0], values)
    models = defaults.get("models")
    if models is None or models == RECORDED:
        models = list(default_models(first, models == RECORDED, live))
    found = {"models": models, "protocol": defaults.get("protocol") or "described"}
    found |= stated_options(first)
    return {name: found.get(name, value) for name, value in defaults.items()}


def studies(planned: Plan) -> list[Study]:
    used = (own for own in planned.values() if not own.get("prices"))  # which replace the study
    named = {name: own for own in used for name in listed(own.get("study", []))}
    return [_study(name, values) for name, values in named.items()]


def workers(planned: Plan) -> int:
    """How many may run at once. Live ones share a cap, and a user's own may rely on their order."""
    for path, values in planned.items():
        trains = values.get("options", {}).get("train")
        if _is_live(values) or trains or path not in notebooks.every():
            return 1
    return min(len(planned), os.cpu_count() or 1, MOST_WORKERS)


def execute(planned: Plan, out: Path, options: Mapping[str, Any]) -> list[Path]:
    """Run each notebook, writing to `out`. Returns the executed copies."""
    try:
        (out / "notebooks").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {out}: {error.strerror}. Choose another --out."
        ) from None
    _check_replaceable(out)
    tasks: list[Task] = []
    for path, values in planned.items():
        ours = {"out": str(out), "options": {**values.get("options", {}), **options}}
        parameters = {name: ours.get(name, value) for name, value in values.items()}
        copy = out / "notebooks" / path.name
        _check_copy(path, copy, [task.copy for task in tasks])
        tasks.append(Task(path, copy, parameters))
    count = workers(planned)
    run_together(tasks[::-1] if count > 1 else tasks, count)  # the slowest are listed last
    return [task.copy for task in tasks]


def _check_copy(notebook: Path, copy: Path, others: Sequence[Path]) -> None:
    """An executed copy replaces only an earlier one, never a notebook that someone works in."""
    if copy in others:
        raise InputError(f"Two notebooks are named {copy.name}. Run them with an --out each.")
    if copy.resolve() == notebook.resolve():
        raise InputError(f"{notebook} would be replaced by its own copy. Choose another --out.")
    check_ours(copy, EXECUTED)


def _check_replaceable(out: Path) -> None:
    """On Windows, a table that is open in Excel cannot be replaced. Say so before the work."""
    for table in out.glob("*.csv"):
        try:
            table.open("ab").close()
        except PermissionError:
            raise InputError(
                f"Cannot replace {table}. Close it if it is open in a spreadsheet, or choose "
                "another --out."
            ) from None


def tables(folder: Path) -> dict[str, list[str]]:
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


def _changes(path: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters and options that can make a notebook's results differ from the reference."""
    defaults = _defaults(path, values)
    changed = {
        name: values[name]
        for name, default in defaults.items()
        if name not in ("out", "options") and listed(values[name]) != listed(default)
    }
    own = values.get("options", {})
    changed |= {o.name: own[o.name] for o in options.placed("lab") if o.name in own}
    changed |= options.profile_changes(own)
    return {name: value for name, value in changed.items() if options.changes_results(name)}


def _stem(name: str | Path) -> str:
    """A file's name, after that of its folder unless it is the user's own."""
    path = paths.locate(name)
    return path.stem if paths.is_own(path) else f"{path.resolve().parent.name}_{path.stem}"


def _folder_for(planned: Plan, own_notebooks: Sequence[Path]) -> Path:
    changes: dict[str, Any] = {}
    for path, values in planned.items():
        changes |= _changes(path, values)
    words = ["own", *(path.stem for path in own_notebooks)] if own_notebooks else []
    for name, value in changes.items():
        if name not in ("study", "models", "protocol"):  # their values speak for themselves
            words.append(name)
        if isinstance(value, Mapping):
            value = [word for pair in value.items() for word in pair]
        words += [_stem(word) if is_settings_file(word) else word for word in listed(value)]
    return paths.figures() / "runs" / paths.slug(*map(str, words)) if words else paths.figures()


def edited(planned: Plan) -> list[Path]:
    """The notebooks that are a user's own, or the kit's with other code."""
    return [path for path in planned if not notebooks.is_reference(path)]


def default_out(planned: Plan) -> Path:
    """Only the kit's notebooks, with parameters that change no result, write the reference."""
    return _folder_for(planned, edited(planned))


def compared_with(planned: Plan) -> Path:
    """Where `--check` looks. An edit in place is checked against the reference, like any code."""
    return _folder_for(planned, [p for p in edited(planned) if p not in notebooks.every()])
