"""The catalogue of strategies, and `resolve`, the one place that tells their kinds apart."""

from __future__ import annotations

import re
import runpy
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsra.agents.catalog import AGENT_NAMES, load_agent
from fsra.agents.graph import Agent
from fsra.agents.memory.agent import MemoryAgent
from fsra.agents.playing import ModelStrategy
from fsra.baselines.forecasters import NETWORKS
from fsra.baselines.rules import DEFAULTS, WINDOWS, Rule, choices
from fsra.errors import InputError, unknown
from fsra.lab import casting
from fsra.lab.forecasting import Trainer
from fsra.lab.jobs import Job
from fsra.lab.setting import Setting
from fsra.market import Strategy
from fsra.run import Missing, Spec

if TYPE_CHECKING:
    from fsra.lab.lab import Lab

RULES = tuple(DEFAULTS)
FORECASTERS = tuple(NETWORKS)
STRATEGIES = (*RULES, *FORECASTERS, *AGENT_NAMES)

StrategyLike = str | Agent | MemoryAgent | Strategy
Pair = tuple[StrategyLike, Setting]
Jobs = Sequence[Job | Missing]
Planner = Callable[[Sequence[Setting], "Lab"], list[Jobs]]  # gives the jobs in each setting
_IN_FILE = re.compile(r"(?P<path>.+\.py)(?::(?P<name>\w*))?")


def resolve(strategy: StrategyLike, spelled: str = "") -> Planner:
    """What makes the jobs of a name, "name:variant", "file.py:name", an object or a function.

    `spelled` is how a command names a strategy that came from a file.
    """
    match strategy:
        case str() if _IN_FILE.fullmatch(strategy):
            return resolve(from_file(strategy), strategy)
        case str():
            name = Spec.parse(strategy).name
            if name not in CATALOGUE:
                raise unknown("strategy", strategy, STRATEGIES)
            return CATALOGUE[name](strategy)
        case Agent():
            return _in_each(casting.graph_jobs, strategy, spelled)
        case MemoryAgent():
            return _in_each(casting.memory_jobs, strategy, spelled)
        case ModelStrategy():
            return _in_each(casting.trader_jobs, strategy)
        case Rule():
            return _in_each(_given_rule, strategy)
        case _ if callable(strategy):
            return _in_each(_function, strategy)
    raise InputError(f"{strategy!r} is not a strategy. Give a name or a function of a view.")


def jobs_of(pairs: Sequence[Pair], lab: Lab) -> list[Job | Missing]:
    """The jobs of each pair, in order. A strategy sees all its settings at once, to share work."""
    places: dict[object, list[int]] = {}
    for place, (strategy, _) in enumerate(pairs):
        places.setdefault(strategy if isinstance(strategy, str) else id(strategy), []).append(place)
    found: dict[int, Jobs] = {}
    for own in places.values():
        planner = resolve(pairs[own[0]][0])
        found |= zip(own, planner([pairs[place][1] for place in own], lab), strict=True)
    return [job for place in sorted(found) for job in found[place]]


def from_file(spec: str) -> StrategyLike:
    """The function or agent that "file.py:name" names. The file is run. Other names are kept."""
    found = _IN_FILE.fullmatch(spec)
    if not found:
        return spec
    path = Path(found["path"])
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)  # as for a script
    defined = runpy.run_path(str(path), run_name="strategy")
    own = [
        name
        for name, value in defined.items()
        if isinstance(value, Agent | MemoryAgent | Rule)
        or getattr(value, "__module__", "") == "strategy"
    ]
    name = found["name"] or (own[0] if len(own) == 1 else "")
    if name not in defined:
        raise unknown(f"strategy in {path}:", name, own)
    strategy: StrategyLike = defined[name]
    return strategy


def _in_each(jobs: Callable[..., Jobs], *arguments: Any) -> Planner:
    """The planner of a strategy whose settings share no work."""
    return lambda settings, lab: [jobs(setting, lab, *arguments) for setting in settings]


def _function(setting: Setting, lab: Lab, function: Strategy) -> Jobs:
    name = getattr(function, "__name__", type(function).__name__)
    return [setting.job(setting.labels(name), function)]


def _given_rule(setting: Setting, lab: Lab, rule: Rule, note: str = "") -> Jobs:
    if rule.indicators_from:
        rule = replace(rule, indicators_from=setting.beside(rule.indicators_from))
    job = setting.job(
        setting.labels(rule.name, rule.variant),
        rule,
        leading_zero=setting.protocol.leading_zero,
        parameters=rule.parameters,
        note=note,
    )
    return [job]


def _named_rule(setting: Setting, lab: Lab, spec: str) -> Jobs:
    """The rule that the protocol makes of a name, with a note on how."""
    study = setting.study
    rule, grid = choices(spec, setting.protocol, study.rule_windows if study else WINDOWS)
    note = ""
    if study and (departure := setting.departure(rule.name)):
        other = study.market(departure.indicators_from) if departure.indicators_from else None
        parameters = {**rule.parameters, **departure.parameters}
        rule = replace(rule, parameters=parameters, indicators_from=other)
        note = departure.reason
    elif grid and setting.validation:
        rule = setting.best(grid, setting.validation)
        note = f"{' and '.join(map(str, rule.parameters.values()))} days, chosen on validation."
    elif grid:
        note = "Default parameters, since there are no validation days to choose them on."
    return _given_rule(setting, lab, rule, note)


def _named_agent(spec: str) -> Planner:
    """The protocol decides the wiring, so the agent is loaded for each setting."""

    def jobs(setting: Setting, lab: Lab) -> Jobs:
        (found,) = resolve(load_agent(spec, setting.protocol), spec)([setting], lab)
        return found

    return _in_each(jobs)


def _forecaster(name: str) -> Planner:
    if name not in FORECASTERS:
        raise InputError(f"{name}: a forecaster has no variants. Give {Spec.parse(name).name}.")
    return lambda settings, lab: Trainer(lab.client.store, lab.train, lab.executor).jobs_in_each(
        name, settings
    )


CATALOGUE: dict[str, Callable[[str], Planner]] = {
    **dict.fromkeys(RULES, partial(_in_each, _named_rule)),
    **dict.fromkeys(FORECASTERS, _forecaster),
    **dict.fromkeys(AGENT_NAMES, _named_agent),
}
