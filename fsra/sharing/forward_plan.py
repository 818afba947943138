"""What a journal's first entry fixes, and the check that each later day keeps to it.

That is the strategies, their models, hosts, prompts and costs, and the user's Python with all of
theirs that it uses. Files that it opens itself, and installed libraries, are not fixed.
"""

import dis
import inspect
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from fsra import paths
from fsra.agents.outside import Outside
from fsra.agents.trader import Trader
from fsra.errors import InputError, NotRecorded, option
from fsra.files import canonical, digest
from fsra.lab import Lab
from fsra.lab.imports import file_digest, imported, is_users
from fsra.lab.jobs import Job
from fsra.lab.setting import Setting
from fsra.lab.sleeves import SleevesJob
from fsra.lab.strategies import StrategyLike, check_roles, jobs_of
from fsra.llm.credentials import host_of
from fsra.llm.providers import without_folders
from fsra.run import Missing
from fsra.study.study import NamedFile

_LABELS = ("strategy", "variant", "model", "protocol", "repeat")
_CACHED = type(cache(len))
Pins = dict[str, dict[str, Any]]  # each job's labels, settings, code and servers, by its name


def planned_jobs(
    strategies: Sequence[StrategyLike], setting: Setting, lab: Lab
) -> tuple[dict[str, Job], Pins]:
    """The strategies' jobs, and what a plan fixes of them, both by their names in the journal."""
    jobs, pins = {}, {}
    for strategy in strategies:
        for job in jobs_of([(strategy, setting)], lab):
            if isinstance(job, Missing):
                raise NotRecorded(
                    f"{job.labels.spec} is not trained for this day. Give {option('train', True)}."
                )
            if isinstance(job, SleevesJob):
                raise InputError(
                    f"{strategy} trades one asset at a time. Run it forward on the assets of "
                    f"{setting.market.asset}, in a journal of its own."
                )
            labels = job.labels
            name = f"{labels.spec} with {labels.model}" if labels.model else str(labels.spec)
            name += f", repeat {labels.repeat + 1}" if labels.repeat else ""
            if name in jobs:
                raise InputError(f"Two strategies are named {name}. Rename one of them.")
            jobs[name] = job
            pins[name] = {
                "labels": {key: getattr(labels, key) for key in _LABELS},
                "settings": json.loads(canonical(job.settings)),
                **_code(strategy),
                **(_servers(job.trader) if job.trader else {}),
            }
    check_roles(list(jobs.values()), lab.study.experiment.strategies)
    return jobs, pins


def check_unchanged(fixed: Pins, pins: Pins) -> None:
    """Refuse strategies that are not those that were `fixed`, and name what has changed."""
    cure = "Run it as on the first day, or start a new journal in another folder."
    if fixed.keys() != pins.keys():
        raise InputError(
            f"The journal's first entry fixed these strategies: {'; '.join(fixed)}. Now they are: "
            f"{'; '.join(pins)}. {cure}"
        )
    for name, now in pins.items():
        both = [key for key in fixed[name] if key in now]  # format 1 and a replay fix less
        if changed := [own for key in both for own in _changed(key, fixed[name][key], now[key])]:
            raise InputError(
                f"The journal's first entry fixed {name}, and these have changed since: "
                f"{', '.join(dict.fromkeys(changed))}. {cure}"
            )


def _changed(name: str, then: Any, now: Any) -> list[str]:
    """The innermost keys whose values differ."""
    if not (isinstance(then, dict) and isinstance(now, dict)) or name == "prompts":
        return [name] if then != now else []
    return [own for key in then | now for own in _changed(key, then.get(key), now.get(key))]


def _servers(trader: Trader) -> dict[str, list[str]]:
    """Who is asked for which model, which no reply's key holds."""
    model, client = trader.model, trader.client
    team = (model, *(model.roles[role] for role in sorted(model.roles)))
    found = {"served_as": [without_folders(own.asked_as) for own in team]}
    if client.live and not client.same_model:
        found["host"] = [host_of(own, client.base_url) for own in team]
    return found


def _code(strategy: StrategyLike) -> dict[str, Any]:
    """A hash of the user's own Python, and of each module, function or constant that it uses."""
    uses: dict[str, str] = {}
    if not isinstance(strategy, str):
        _add_parts(uses, "strategy", strategy)
    elif (named := NamedFile.of(strategy)) and named.is_python:
        script = paths.locate(named.path).resolve()
        uses = {
            own.relative_to(script.parent).as_posix(): file_digest(own) for own in imported(script)
        }
        return {"code": file_digest(script), "uses": uses}
    return {"code": _source(strategy) if inspect.isfunction(strategy) else "", "uses": uses}


def _source(function: Any) -> str:
    try:
        return digest(inspect.getsource(function))
    except OSError:  # it was typed at a prompt
        return ""


def _add_parts(found: dict[str, str], name: str, value: Any) -> None:
    """Follow a Python object through the names in its code. Lists and the like may be state."""
    if name in found:
        return
    parts: dict[Any, Any] = {}
    if isinstance(value, int | float | str):
        found[name] = digest(repr(value))
    elif isinstance(value, tuple):
        parts = dict(enumerate(value))
    elif isinstance(value, partial):
        parts = {"function": value.func, "arguments": value.args, **value.keywords}
    elif isinstance(value, ModuleType):
        _add_module(found, name, getattr(value, "__file__", None))
    elif isinstance(value, staticmethod | classmethod | _CACHED):
        _add_parts(found, name, value.__wrapped__)
    elif inspect.isfunction(value):
        if is_users(Path(value.__code__.co_filename)):
            _add_function(found, name, value)
    elif isinstance(value, property | Outside):
        _add_parts(found, name, value.function if isinstance(value, Outside) else value.fget)
    elif parts := _of_class(value.__self__ if inspect.ismethod(value) else value):
        found[name] = ""
    for key, part in parts.items():
        _add_parts(found, f"{name}.{key}", part)


def _of_class(value: Any) -> dict[str, Any]:
    """The methods and constants that a class, or an object's, has from the user's own code."""
    parts: dict[str, Any] = {}
    for kind in reversed((value if inspect.isclass(value) else type(value)).__mro__):
        module = sys.modules.get(kind.__module__)
        file = getattr(module, "__file__", None)
        if is_users(Path(file)) if file else module is None or kind.__module__ == "__main__":
            parts |= {
                key: own
                for key, own in vars(kind).items()
                if inspect.isfunction(own) or not (key.startswith("__") or isinstance(own, kind))
            }
    return parts


def _add_module(found: dict[str, str], name: str, path: str | None) -> None:
    file = Path(path or "")
    if file.suffix == ".py" and is_users(file):
        found[name] = digest([file_digest(own) for own in (file, *imported(file))])


def _add_function(found: dict[str, str], name: str, function: Any) -> None:
    found[name] = _source(function)
    codes = [function.__code__]
    for code in codes:  # which grows by each inner function
        codes += filter(inspect.iscode, code.co_consts)
    for step in (own for code in codes for own in dis.get_instructions(code)):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):  # it is relative, or not installed
                _add_module(found, step.argval, getattr(find_spec(step.argval), "origin", None))
    names = {own for code in codes for own in code.co_names} & function.__globals__.keys()
    values = {own: function.__globals__[own] for own in sorted(names)}
    values |= {**inspect.getclosurevars(function).nonlocals, **(function.__kwdefaults__ or {})}
    for own, value in {**values, f"{name}'s defaults": function.__defaults__}.items():
        _add_parts(found, own, value)
