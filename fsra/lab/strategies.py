"""The catalogue of strategies, and `resolve`, the one place that tells their kinds apart."""

from __future__ import annotations

import re
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsra import paths
from fsra.agents.catalog import (
    AGENT_NAMES,
    AGENTS,
    PORTFOLIO_AGENT_NAMES,
    agent_file_of,
    for_currency,
    load_agent,
    variants,
)
from fsra.agents.graph import Agent
from fsra.agents.memory.agent import MemoryAgent
from fsra.agents.memory.portfolio import MemoryPortfolioAgent, MemoryPortfolioTrader
from fsra.agents.memory.trader import MemoryTrader, WarmUp
from fsra.agents.portfolio import MANAGER, PortfolioAgent, PortfolioTrader
from fsra.agents.trader import ModelStrategy, Trader
from fsra.baselines.allocations import ALLOCATIONS, Allocator
from fsra.baselines.forecasters import NETWORKS
from fsra.baselines.rules import DEFAULTS, WINDOWS, Rule, choices
from fsra.errors import InputError, unknown
from fsra.lab.forecasting import Trainer
from fsra.lab.imports import imported, is_users
from fsra.lab.jobs import Job
from fsra.lab.options import default_models, model_flags, stated_options
from fsra.lab.setting import LIVE_CALL, Setting
from fsra.lab.sleeves import Sleeves, SleevesJob, sleeve_settings
from fsra.llm.client import Client
from fsra.llm.model import Model
from fsra.llm.spend import FIRST_CAP
from fsra.market import Strategy
from fsra.market.basket import Basket
from fsra.market.controls import REWORDED
from fsra.protocol import FULL
from fsra.run import Missing, Spec
from fsra.run.results import Results

if TYPE_CHECKING:
    from fsra.lab.lab import Lab


def graph_jobs(setting: Setting, lab: Lab, agent: Agent, spelled: str = "") -> list[Job]:
    spelled = spelled or _kit_name(agent, setting)
    agent = for_currency(agent, setting.market.currency)
    agent = replace(agent, prompts=agent.prompts or lab.prompts)
    if setting.shown and setting.shown.asset != setting.market.asset:
        agent = replace(agent, asset_called="")  # a mask hides that name too
    if setting.control == REWORDED:
        agent = replace(agent, reworded=True)
    released_parser = setting.protocol.released_agents
    return [
        _job(setting, Trader(agent, model, lab.client, repeat, released_parser), spelled)
        for model in lab.models
        for repeat in range(lab.repeats)
    ]


def memory_jobs(
    setting: Setting,
    lab: Lab,
    agent: MemoryAgent,
    spelled: str = "",
    kind: type[MemoryTrader] = MemoryTrader,
) -> list[Job]:
    spelled = spelled or _kit_name(agent, setting)
    agent = replace(agent, prompts=agent.prompts or lab.prompts)
    warm_up = _warm_up(setting, agent)
    return [
        _job(setting, kind(agent, model, lab.client, repeat, warm_up), spelled)
        for model in lab.models
        for repeat in range(lab.repeats)
    ]


def portfolio_jobs(
    setting: Setting, lab: Lab, agent: PortfolioAgent, spelled: str = ""
) -> list[Job]:
    spelled = spelled or _kit_name(agent, setting)
    agent = replace(agent, prompts=agent.prompts or lab.prompts)
    assets = len(setting.basket.markets)
    return [
        _job(setting, PortfolioTrader(agent, model, lab.client, repeat, assets), spelled)
        for model in lab.models
        for repeat in range(lab.repeats)
    ]


def trader_jobs(setting: Setting, lab: Lab, trader: ModelStrategy) -> list[Job]:
    """A trader has its model already, and only Python can name it."""
    return [_job(setting, trader, spelled="")]


def _kit_name(agent: Agent | MemoryAgent | PortfolioAgent, setting: Setting) -> str:
    """The name that gives this very agent under the setting's protocol, if one does."""
    spec = str(Spec(agent.name, agent.variant))
    is_listed = agent.name in (*AGENT_NAMES, *PORTFOLIO_AGENT_NAMES) and spec in variants(
        agent.name
    )
    return spec if is_listed and load_agent(spec, setting.protocol, agent.prompts) == agent else ""


def _warm_up(setting: Setting, agent: MemoryAgent) -> WarmUp | None:
    """The memory agent warms up on the validation window."""
    window = setting.validation
    if window is None or not agent.rules.remembers:
        return None
    if departure := setting.departure(agent.name):
        start = departure.parameters.get("warm_up_start", window.start)
        window = setting.market.window(start, window.end)
    return WarmUp.of(setting.market, window, setting.shown)


def _job(setting: Setting, trader: ModelStrategy, spelled: str) -> Job:
    agent, model = trader.agent, trader.model
    if setting.control == REWORDED and not getattr(agent, "reworded", False):
        raise InputError(
            f"The control {REWORDED} cannot change the prompts of {agent.name}. Give an agent made "
            "of roles, by its name, its file or as an Agent."
        )
    return setting.job(
        setting.labels(agent.name, agent.variant, model.label, trader.repeat),
        trader,
        note=trader.note,
        command=_command(setting, trader, spelled),
    )


def live_flags(
    model: Model, client: Client, stated: Mapping[str, Any] | None = None
) -> list[str] | None:
    """The flags that buy this model's replies into this client's cache, if any flags do."""
    served = replace(model, base_url=client.base_url) if client.base_url else model
    flags = model_flags(served, stated)
    if flags is None:
        return None
    if client.budget.cap is not None:
        flags += ["--max-cost", f"{client.budget.cap:g}"]
    elif any(own.input_price or own.output_price for own in (model, *model.roles.values())):
        flags += ["--max-cost", str(FIRST_CAP)]
    if client.same_model:
        flags += ["--same-model"]
    if client.store.folder != paths.working_cache():
        flags += ["--cache", str(client.store.folder)]
    return [*flags, "--live"]


def _command(setting: Setting, trader: ModelStrategy, spelled: str) -> str:
    stated = stated_options(setting.study) if setting.study else {}
    flags = live_flags(trader.model, trader.client, stated) if spelled else None
    if flags is None:
        return LIVE_CALL
    if trader.repeat or "repeats" in stated:
        flags += ["--repeats", str(trader.repeat + 1)]
    if trader.agent.prompts:
        flags += ["--prompts", str(trader.agent.prompts)]
    return setting.command(spelled, *flags)


Jobs = Sequence[Job | SleevesJob | Missing]
Planner = Callable[[Sequence[Setting], "Lab"], list[Jobs]]  # gives the jobs in each setting


def in_each(jobs: Callable[..., Jobs], *arguments: Any) -> Planner:
    """The planner of a strategy whose settings share no work."""
    return lambda settings, lab: [jobs(setting, lab, *arguments) for setting in settings]


def of_one_asset(planner: Planner) -> Planner:
    """The same, and on a basket its sleeves."""

    def plan(settings: Sequence[Setting], lab: Lab) -> list[Jobs]:
        singles = [setting for setting in settings if not isinstance(setting.market, Basket)]
        found = dict(zip(singles, planner(singles, lab), strict=True))
        return [found[own] if own in found else sleeves(own, lab, planner) for own in settings]

    return plan


def sleeves(setting: Setting, lab: Lab, planner: Planner) -> Jobs:
    """One for each model and repeat. Only a model's decisions are borrowed from a longer window."""
    parts: Any = planner(sleeve_settings(setting, borrow=False), lab)
    if parts[0][0].labels.model:
        parts = planner(sleeve_settings(setting, borrow=True), lab)
    return [SleevesJob(setting, own) for own in zip(*parts, strict=True)]


def allocator(setting: Setting, lab: Lab, baseline: Allocator) -> Jobs:
    _ = setting.basket  # refuses a single asset
    return [setting.job(setting.labels(baseline.name), baseline, parameters=baseline.parameters)]


def buy_and_hold(spec: str) -> Planner:
    """A rule for one asset, and a baseline of its own for a basket."""

    def jobs(setting: Setting, lab: Lab) -> Jobs:
        if isinstance(setting.market, Basket):
            return allocator(setting, lab, Allocator(spec))
        return named_rule(setting, lab, spec)

    return in_each(jobs)


def memory_portfolio(setting: Setting, lab: Lab, agent: MemoryAgent, spelled: str) -> Jobs:
    _ = setting.basket  # refuses a single asset
    return memory_jobs(setting, lab, agent, spelled, MemoryPortfolioTrader)


def function(setting: Setting, lab: Lab, strategy: Strategy) -> Jobs:
    name = getattr(strategy, "__name__", type(strategy).__name__)
    return [setting.job(setting.labels(name), strategy)]


def given_rule(setting: Setting, lab: Lab, rule: Rule, note: str = "") -> Jobs:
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


def named_rule(setting: Setting, lab: Lab, spec: str) -> Jobs:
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
    return given_rule(setting, lab, rule, note)


def forecaster(name: str) -> Planner:
    if name not in NETWORKS:
        raise InputError(f"{name}: a forecaster has no variants. Give {Spec.parse(name).name}.")

    def plan(settings: Sequence[Setting], lab: Lab) -> list[Jobs]:
        return [*Trainer(lab.client.store, lab.train, lab.executor).jobs_in_each(name, settings)]

    return of_one_asset(plan)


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
            return in_each(sleeves, resolve(strategy.strategy))
        case Allocator():
            return in_each(allocator, strategy)
        case PortfolioAgent():
            return in_each(portfolio_jobs, strategy, spelled)
        case MemoryPortfolioAgent():
            return in_each(memory_portfolio, strategy, spelled)
        case Agent():
            return of_one_asset(in_each(graph_jobs, strategy, spelled))
        case MemoryAgent():
            return of_one_asset(in_each(memory_jobs, strategy, spelled))
        case Rule():
            return of_one_asset(in_each(given_rule, strategy))
        case ModelStrategy():
            return in_each(trader_jobs, strategy)
        case _ if callable(strategy):
            return in_each(function, strategy)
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

    return in_each(jobs)


CATALOGUE: dict[str, Callable[[str], Planner]] = {
    **dict.fromkeys(RULES, lambda spec: of_one_asset(in_each(named_rule, spec))),
    **dict.fromkeys(FORECASTERS, forecaster),
    **dict.fromkeys(ALLOCATIONS, _named_allocator),
    **dict.fromkeys((*AGENT_NAMES, *PORTFOLIO_AGENT_NAMES), _named_agent),
    "buy_and_hold": buy_and_hold,
}


def _models(lab: Lab) -> dict[str, str]:
    """Each model's label, by the names that a user may call it."""
    return {name: own.label for own in lab.models for name in (own.profile, own.label) if name}


def line_up(lab: Lab, given: Sequence[str], against: str | None) -> tuple[list[str], str]:
    """The strategies to run, and what they are compared against. The study fills in either."""
    strategies = list(dict.fromkeys(lab.strategies(given)))
    if against is None:
        against = _stated_rival(lab, strategies, overridden=bool(given))
    if against in _models(lab):
        if len(lab.models) < 2:
            raise InputError("--against names the only model. Give another with --model.")
    elif against:
        if against not in strategies:
            strategies.append(against)
        if len(strategies) < 2:
            raise InputError("--against names the only strategy. Give another to compare with it.")
    return strategies, against


def _stated_rival(lab: Lab, strategies: Sequence[str], overridden: bool) -> str:
    """The study's, unless flags have left it out. It must not add runs that nobody asked for."""
    stated = lab.study.experiment.against
    if stated in _models(lab):
        return stated if len(lab.models) > 1 else ""
    if stated in default_models(lab.study):
        return ""
    if stated in strategies:
        return stated if len(strategies) > 1 else ""
    return "" if overridden else stated


def rival_name(lab: Lab, against: str, pairs: Sequence[Pair], results: Results) -> str:
    """What the results call it. A strategy from a file has the name of its function or agent."""
    if label := _models(lab).get(against):
        return label
    earlier = takewhile(lambda pair: pair[0] != against, pairs)
    return str(results.items[len(jobs_of(list(earlier), lab))].labels.spec)
