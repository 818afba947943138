"""The catalogue of strategies, and `resolve`, the one place that tells their kinds apart."""

from __future__ import annotations

import re
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsra import paths
from fsra.agents.catalog import (
    AGENT_NAMES,
    AGENTS,
    PORTFOLIO_AGENT_NAMES,
    agent_file_of,
    load_agent,
    variants,
)
from fsra.agents.graph import Agent
from fsra.agents.memory.agent import MemoryAgent
from fsra.agents.memory.portfolio import MemoryPortfolioAgent
from fsra.agents.playing import ModelStrategy
from fsra.agents.portfolio import MANAGER, PortfolioAgent
from fsra.baselines.allocations import ALLOCATIONS, Allocator
from fsra.baselines.forecasters import NETWORKS
from fsra.baselines.rules import DEFAULTS, Rule
from fsra.errors import InputError, unknown
from fsra.lab import casting, planners
from fsra.lab.imports import imported, is_users
from fsra.lab.jobs import Job
from fsra.lab.planners import Jobs, Planner
from fsra.lab.setting import Setting
from fsra.lab.sleeves import Sleeves
from fsra.protocol import FULL
from fsra.run import Spec

if TYPE_CHECKING:
    from fsra.lab.lab import Lab

RULES = tuple(DEFAULTS)
FORECASTERS = tuple(NETWORKS)

StrategyLike = str | Agent | MemoryAgent | PortfolioAgent | Sleeves | Callable[[Any], Any]
Pair = tuple[StrategyLike, Setting]
_KIT_ROLES = {role.name for agent in AGENTS.values() for role in agent.roles} | {MANAGER}
_SLEEVES = "sleeves:"
_IN_FILE = re.compile(r"(?P<path>.+\.py)(?::(?P<name>\w*))?")


def resolve(strategy: StrategyLike, spelled: str = "") -> Planner:
    """What makes the jobs of a name, "name:variant", "file.py:name", "agent.toml" or an object.

    `spelled` is how a command names a strategy that came from a file.
    """
    match strategy:
        case str() if strategy.startswith(_SLEEVES):
            return resolve(Sleeves(strategy.removeprefix(_SLEEVES)))
        case str() if _IN_FILE.fullmatch(strategy):
            return resolve(from_file(strategy), strategy)
        case str() if agent_file_of(strategy):
            return _named_agent(strategy)
        case str():
            name = Spec.parse(strategy).name
            if name not in CATALOGUE:
                raise unknown("strategy", strategy, CATALOGUE)
            return CATALOGUE[name](strategy)
        case Sleeves():
            return planners.in_each(planners.sleeves, resolve(strategy.strategy))
        case Allocator():
            return planners.in_each(planners.allocator, strategy)
        case PortfolioAgent():
            return planners.in_each(casting.portfolio_jobs, strategy, spelled)
        case MemoryPortfolioAgent():
            return planners.in_each(planners.memory_portfolio, strategy, spelled)
        case Agent():
            return planners.of_one_asset(planners.in_each(casting.graph_jobs, strategy, spelled))
        case MemoryAgent():
            return planners.of_one_asset(planners.in_each(casting.memory_jobs, strategy, spelled))
        case Rule():
            return planners.of_one_asset(planners.in_each(planners.given_rule, strategy))
        case ModelStrategy():
            return planners.in_each(casting.trader_jobs, strategy)
        case _ if callable(strategy):
            return planners.in_each(planners.function, strategy)
    raise InputError(f"{strategy!r} is not a strategy. Give a name or a function of a view.")


def jobs_of(pairs: Sequence[Pair], lab: Lab) -> Jobs:
    """The jobs of each pair, in order. A strategy sees all its settings at once, to share work."""
    places: dict[object, list[int]] = {}
    for place, (strategy, _) in enumerate(pairs):
        places.setdefault(strategy if isinstance(strategy, str) else id(strategy), []).append(place)
    found: dict[int, Jobs] = {}
    for own in places.values():
        planner = resolve(pairs[own[0]][0])
        found |= zip(own, planner([pairs[place][1] for place in own], lab), strict=True)
    return [job for place in sorted(found) for job in found[place]]


def check_roles(jobs: Sequence[Job], listed: Sequence[str]) -> None:
    """Refuse a profile's role that no agent has: not these, the kit's, or those a study lists."""
    traders = [job.trader for job in jobs if job.trader]
    known = _KIT_ROLES.union(*(trader.role_names for trader in traders))
    known |= {part.removeprefix("no_") for own in traders for part in own.agent.variant.split("+")}
    for model in (trader.model for trader in traders):
        if model.roles.keys() - known:
            graphs = filter(None, map(graph_of, listed))
            known |= {name for graph in graphs for name in graph.removable}
        if strangers := model.roles.keys() - known:
            choices = sorted(known - {FULL, ""})
            raise unknown(f"role in the profile of {model.name}:", min(strangers), choices)


def from_file(spec: str) -> StrategyLike:
    """The function or agent that "file.py:name" names. The file is run. Other names are kept."""
    found = _IN_FILE.fullmatch(spec)
    if not found:
        return spec
    path = paths.locate(found["path"])
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    _import_from_beside(path.resolve())
    defined = runpy.run_path(str(path), run_name="strategy")
    own = [
        name
        for name, value in defined.items()
        if isinstance(value, Agent | MemoryAgent | PortfolioAgent | Rule | Allocator | Sleeves)
        or getattr(value, "__module__", "") == "strategy"
    ]
    name = found["name"] or (own[0] if len(own) == 1 else "")
    if name not in defined:
        raise unknown(f"strategy in {path}:", name, own)
    strategy: StrategyLike = defined[name]
    return strategy


def _import_from_beside(script: Path) -> None:
    """As for a script. Another strategy's module of the same name must not stand in for its own."""
    folder = str(script.parent)
    sys.path[:] = [folder, *(own for own in sys.path if own != folder)]
    own = {file.relative_to(folder).parts[0].removesuffix(".py") for file in imported(script)}
    for name in [name for name in sys.modules if name.partition(".")[0] in own]:
        loaded = getattr(sys.modules[name], "__file__", None)
        if loaded and is_users(Path(loaded)) and not Path(loaded).is_relative_to(folder):
            del sys.modules[name]


def graph_of(strategy: StrategyLike, protocol: str = "described") -> Agent | None:
    """The graph of roles that a strategy is or names, if it is one."""
    if isinstance(strategy, str) and not strategy.startswith(_SLEEVES):
        if agent_file_of(strategy) or Spec.parse(strategy).name in AGENTS:
            strategy = load_agent(strategy, protocol)
        else:
            strategy = from_file(strategy)
    return strategy if isinstance(strategy, Agent) else None


def ablations_among(listed: Sequence[str], agent: StrategyLike | None = None) -> list[Any]:
    """An agent with its ablations, and any others of it that are listed. See `Lab.ablations`."""
    if agent is None:
        teams = (name for name in listed if (own := graph_of(name)) and len(own.roles) > 1)
        agent = next(teams, "fs_reasoning")
    graph = graph_of(agent)
    if graph is None:
        raise InputError(f"{agent} has no roles to remove. Give an agent, or its .toml file.")
    if not isinstance(agent, str) or _IN_FILE.fullmatch(agent):
        return [*variants(graph)]
    name = (agent_file_of(agent) or Spec.parse(agent)).name
    others = [other for other in (agent, *listed) if other.startswith(f"{name}:no_")]
    return list(dict.fromkeys([*variants(name), *others]))


def _named_allocator(spec: str) -> Planner:
    return resolve(Allocator(spec))


def _named_agent(spec: str) -> Planner:
    """The protocol decides the wiring, so the agent is loaded for each setting."""

    def jobs(setting: Setting, lab: Lab) -> Jobs:
        (found,) = resolve(load_agent(spec, setting.protocol), spec)([setting], lab)
        return found

    return planners.in_each(jobs)


CATALOGUE: dict[str, Callable[[str], Planner]] = {
    **dict.fromkeys(
        RULES, lambda spec: planners.of_one_asset(planners.in_each(planners.named_rule, spec))
    ),
    **dict.fromkeys(FORECASTERS, planners.forecaster),
    **dict.fromkeys(ALLOCATIONS, _named_allocator),
    **dict.fromkeys((*AGENT_NAMES, *PORTFOLIO_AGENT_NAMES), _named_agent),
    "buy_and_hold": planners.buy_and_hold,
}
