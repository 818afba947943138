"""The options that a study's experiment states. Its keys are those of the table of options."""

from collections.abc import Iterable, Sequence
from typing import Any

from fsra.errors import InputError, option
from fsra.files import check_keys
from fsra.lab.options import OPTIONS
from fsra.llm import names
from fsra.llm.profile import REFERENCE_MODEL
from fsra.llm.store import Store
from fsra.study import Study
from fsra.study.experiment import KEYS, seen_from

RECORDED = "recorded"  # as `models`: all those whose replies ship with the study


def stated_options(study: Study) -> dict[str, Any]:
    """Arguments of `Lab`. Only options that change results count, so that no file can spend."""
    experiment = study.experiment
    where = f"{study.argument or study.name}, experiment"
    allowed = {own.name: own for own in OPTIONS if own.changes_results}
    stated = dict(experiment.options)
    for own in OPTIONS:
        if own.name in stated and own.name not in allowed:
            raise InputError(
                f"{where}: {own.name} is no part of an experiment. Give {option(own.name)} instead."
            )
        if own.kind is list and isinstance(stated.get(own.name), str):
            stated[own.name] = [stated[own.name]]
    kinds = {name: list[str] if own.kind is list else own.kind for name, own in allowed.items()}
    check_keys(stated, {**KEYS, **kinds}, where)
    for name, value in stated.items():
        if allowed[name].metavar == "DIR":
            stated[name] = str(experiment.folder / value.replace("\\", "/"))
        elif isinstance(value, list):
            stated[name] = [seen_from(experiment.folder, each) for each in value]
        elif isinstance(value, str):
            stated[name] = seen_from(experiment.folder, value)
    return stated


def refuse_slips(models: Iterable[object], store: Store) -> None:
    """A replay of a mistyped model would end well, with nothing recorded in it."""
    for name in (model for model in models if isinstance(model, str)):
        meant = names.meant(name, [*names.recorded(), RECORDED])
        if meant and not store.holds(name):
            raise InputError(
                f"No profile or reply has the name {name!r}. Did you mean {meant!r}? For a model "
                f"of that name, give {option('base_url')} or {option('provider')}."
            )


def default_models(study: Study, recorded: bool = False, live: bool = False) -> Sequence[str]:
    """The experiment's models. If it names none, the reference model or all that are recorded."""
    if models := stated_options(study).get("models"):
        return list(models)
    if live and study.paper:  # the kit's models share an address, where one is served at a time
        return [REFERENCE_MODEL]
    return study.recorded_models if recorded and study.recorded_models else [REFERENCE_MODEL]
