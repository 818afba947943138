"""From a strategy to its jobs. This is the one place that tells the kinds of strategy apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from fsra.agents.catalog import AGENTS, DESCRIBED, for_currency, load_agent, variants
from fsra.agents.graph import Agent
from fsra.agents.outside import Outside, Watch, name_of
from fsra.agents.portfolio import MANAGER
from fsra.agents.trader import BaseAgent, Trader, WarmUp
from fsra.baselines.allocations import ALLOCATIONS, Allocator
from fsra.baselines.forecasters import NETWORKS
from fsra.baselines.rules import DEFAULTS, WINDOWS, Rule, choices
from fsra.errors import InputError, unknown
from fsra.lab.forecasting import Trainer
from fsra.lab.imports import code_digest, defined_in
from fsra.lab.jobs import Job
from fsra.lab.options import live_flags, stated_options
from fsra.lab.setting import LIVE_CALL, Setting
from fsra.lab.sleeves import Sleeves, SleevesJob, sleeve_settings
from fsra.llm.client import Client
from fsra.llm.model import Model
from fsra.market.controls import REWORDED
from fsra.protocol import FULL, IN_SLEEVES, Spec
from fsra.run import Missing

RULES = tuple(DEFAULTS)
FORECASTERS = tuple(NETWORKS)
CATALOGUE = tuple(dict.fromkeys((*RULES, *FORECASTERS, *ALLOCATIONS, *DESCRIBED)))
_KIT_ROLES = {role.name for agent in AGENTS.values() for role in agent.roles} | {MANAGER}
_IN_FILES = BaseAgent | Rule | Allocator | Sleeves  # what a file may define, beside functions

StrategyLike = str | BaseAgent | Sleeves | Callable[[Any], Any]
Pair = tuple[StrategyLike, Setting]
Jobs = Sequence[Job | SleevesJob | Missing]


class LabLike(Protocol):
    """What jobs take from a `Lab`."""

    models: list[Model]
    repeats: int
    prompts: Any
    client: Client
    train: bool
    executor: Executor | None
    outside: dict[str, list[str]]


def jobs_of(pairs: Sequence[Pair], lab: LabLike) -> Jobs:
    """The jobs of each strategy in its setting, in order.

    Args:
        pairs: Each a strategy and a setting. A strategy is a name, "name:variant", "file.py:name",
            "agent.toml", any of these after "sleeves:", or an object.
        lab: Gives an agent its models and repeats, and says whether forecasters may be trained.

    Returns:
        For an agent, a job for each model and repeat, and for a forecaster one for each seed.
    """
    planner = _Planner(lab, pairs)
    return [job for strategy, setting in pairs for job in planner.jobs(strategy, setting)]


class _Planner:
    """Holds what the settings of one grid share: a user's file is run once, as is any training."""

    def __init__(self, lab: LabLike, pairs: Sequence[Pair]) -> None:
        self._lab = lab
        self._from_file = cache(defined_in)
        self._trainer = Trainer(lab.client.store, lab.train, lab.executor, pairs)

    def jobs(self, strategy: StrategyLike, setting: Setting, spelled: str = "") -> Jobs:
        """`spelled` is how a command names the strategy, if it came from a name or a file."""
        if isinstance(strategy, str):
            spelled = strategy
            strategy = self._named(spelled, setting)
        is_basket = setting.market.is_basket
        if is_basket and _trades(strategy) == "asset":
            return self._sleeves(strategy, setting, spelled)
        if not is_basket and _trades(strategy) == "basket":
            raise InputError(
                f"This strategy is for a portfolio, and {setting.market.asset} is one asset. Give "
                "several price files, a study's basket, or a fsra.Basket."
            )
        match strategy:
            case Sleeves():
                return self._sleeves(strategy.strategy, setting)
            case Outside(fresh=False) if Spec.parse(spelled).is_python:
                return self._agent_jobs(_from_its_file(strategy, spelled), setting, spelled)
            case BaseAgent():
                return self._agent_jobs(strategy, setting, spelled or _kit_name(strategy, setting))
            case Trader():  # it has its model already, and only Python can name it
                return [_trader_job(strategy, setting)]
            case str() if strategy in FORECASTERS:
                return self._trainer.jobs(strategy, setting)
            case str():
                rule, note = _chosen_rule(strategy, setting)
                return [_rule_job(rule, setting, note=note)]
            case Rule():
                return [_rule_job(strategy, setting, is_own=True)]
            case Allocator():
                labels = setting.labels(strategy.name)
                return [setting.job(labels, strategy, parameters=strategy.parameters)]
            case _ if callable(strategy):
                return self._function_jobs(strategy, setting, spelled)
        raise InputError(f"{strategy!r} is not a strategy. Give a name or a function of a view.")

    def _named(self, spec: str, setting: Setting) -> StrategyLike:
        """What a name stands for. Rules and forecasters stay names, to be fitted to each asset."""
        name, _ = parsed = Spec.parse(spec)
        if spec.startswith(IN_SLEEVES):
            return Sleeves(spec.removeprefix(IN_SLEEVES))
        if parsed.is_python:
            found = self._from_file(spec, _IN_FILES)
            return self._named(found, setting) if isinstance(found, str) else found
        if name in DESCRIBED or parsed.is_agent_file:
            return load_agent(spec, setting.protocol)  # the protocol decides the wiring
        if name not in CATALOGUE:
            raise unknown("strategy", spec, CATALOGUE)
        if name in ALLOCATIONS and (setting.market.is_basket or name not in RULES):
            return Allocator(spec)
        if name in FORECASTERS and spec != name:
            raise InputError(f"{spec}: a forecaster has no variants. Give {name}.")
        return spec

    def _function_jobs(self, function: Any, setting: Setting, spelled: str) -> Jobs:
        """One run under a watch, unless the lab has seen this function call a model."""
        lab, source = self._lab, source_of(spelled or function)
        if source in lab.outside:
            first_prompt = [] if spelled else lab.outside[source]
            return self.jobs(Outside(function, first_prompt=first_prompt), setting, spelled)
        watch = Watch(source, lab.models[0], lab.client.base_url)
        return [setting.job(setting.labels(name_of(function)), function, watch=watch, is_own=True)]

    def _sleeves(self, strategy: StrategyLike, setting: Setting, spelled: str = "") -> Jobs:
        """Only a model's decisions are borrowed from a longer window."""

        def parts(borrow: bool) -> Any:
            return [self.jobs(strategy, own, spelled) for own in sleeve_settings(setting, borrow)]

        found = parts(borrow=False)
        if found[0][0].labels.model:
            found = parts(borrow=True)
        return [SleevesJob(setting, own) for own in zip(*found, strict=True)]

    def _agent_jobs(self, agent: Any, setting: Setting, spelled: str) -> Jobs:
        lab, released_parser = self._lab, setting.protocol.released_agents
        agent = replace(agent, prompts=agent.prompts or lab.prompts)
        if isinstance(agent, Agent):
            agent = _worded(agent, setting)
        warm_up = _warm_up(agent, setting)
        traders = (
            Trader(agent, model, lab.client, repeat, released_parser, warm_up)
            for model in lab.models
            for repeat in range(lab.repeats)
        )
        return [_trader_job(trader, setting, spelled) for trader in traders]


def source_of(strategy: StrategyLike) -> str:
    """What a lab knows a function by: the name of its file, or else the object itself."""
    return strategy if isinstance(strategy, str) else f"{name_of(strategy)} {id(strategy)}"


def _from_its_file(agent: Outside, spec: str) -> Outside:
    """The agent, loaded again for each run."""

    def load() -> Any:
        found = defined_in(spec, Outside, anew=True)
        return found.function if isinstance(found, Outside) else found

    return replace(agent, function=load, fresh=True, source=Path(spec).name, code=code_digest(spec))


def _trades(strategy: StrategyLike) -> str:
    """What a strategy is for: one "asset", a "basket", or "either"."""
    if isinstance(strategy, BaseAgent):
        return strategy.trades
    if isinstance(strategy, str | Rule):
        return "asset"
    return "basket" if isinstance(strategy, Allocator | Sleeves) else "either"


def _chosen_rule(spec: str, setting: Setting) -> tuple[Rule, str]:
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
    return rule, note


def _rule_job(rule: Rule, setting: Setting, **details: Any) -> Job:
    if rule.indicators_from:
        rule = replace(rule, indicators_from=setting.beside(rule.indicators_from))
    details |= {"leading_zero": setting.protocol.leading_zero, "parameters": rule.parameters}
    return setting.job(setting.labels(rule.name, rule.variant), rule, **details)


def _worded(agent: Agent, setting: Setting) -> Agent:
    """A graph of roles with the wording that a currency or a control calls for."""
    agent = for_currency(agent, setting.market.currency)
    if setting.shown and setting.shown.asset != setting.market.asset:
        agent = replace(agent, asset_called="")  # a mask hides that name too
    return replace(agent, reworded=True) if setting.control == REWORDED else agent


def _warm_up(agent: BaseAgent, setting: Setting) -> WarmUp | None:
    window = setting.validation
    if window is None or not agent.warms_up:
        return None
    if departure := setting.departure(agent.name):
        start = departure.parameters.get("warm_up_start", window.start)
        window = setting.market.window(start, window.end)
    return WarmUp.of(setting.market, window, setting.shown)


def _trader_job(trader: Trader, setting: Setting, spelled: str = "") -> Job:
    agent, model = trader.agent, trader.model
    if setting.control == REWORDED and not getattr(agent, "reworded", False):
        raise InputError(
            f"The control {REWORDED} cannot change the prompts of {agent.name}. Give an agent made "
            "of roles, by its name, its file or as an Agent."
        )
    labels = setting.labels(agent.name, agent.variant, model.label, trader.repeat)
    is_kits = Spec.parse(spelled or _kit_name(agent, setting)).name in DESCRIBED
    details = {"note": agent.note(trader), "command": _command(trader, setting, spelled)}
    return setting.job(labels, trader, is_own=bool(agent.prompts) or not is_kits, **details)


def _kit_name(agent: BaseAgent, setting: Setting) -> str:
    """The name that gives this very agent under the setting's protocol, if one does."""
    spec = str(Spec(agent.name, agent.variant))
    is_listed = agent.name in DESCRIBED and spec in variants(agent.name)
    return spec if is_listed and load_agent(spec, setting.protocol, agent.prompts) == agent else ""


def _command(trader: Trader, setting: Setting, spelled: str) -> str:
    """The command that records a trader's run."""
    stated = stated_options(setting.study) if setting.study else {}
    flags = live_flags(trader.model, trader.client, stated) if spelled else None
    if flags is None:
        return LIVE_CALL
    if trader.repeat or "repeats" in stated:
        flags += ["--repeats", str(trader.repeat + 1)]
    if trader.agent.prompts:
        flags += ["--prompts", str(trader.agent.prompts)]
    return setting.command(spelled, *flags)


def check_roles(jobs: Sequence[Job], listed: Sequence[str]) -> None:
    """Refuse a profile's role that no agent has: not these, the kit's, or those a study lists."""
    traders = [job.trader for job in jobs if job.trader]
    known = _KIT_ROLES.union(*(trader.agent.role_names for trader in traders))
    known |= {part.removeprefix("no_") for own in traders for part in own.agent.variant.split("+")}
    # An outside agent's roles are the names of the models that it asks for.
    for model in (own.model for own in traders if not isinstance(own.agent, Outside)):
        if model.roles.keys() - known:
            graphs = filter(None, map(graph_of, listed))
            known |= {name for graph in graphs for name in graph.removable}
        if strangers := model.roles.keys() - known:
            choices = sorted(known - {FULL, ""})
            raise unknown(f"role in the profile of {model.name}:", min(strangers), choices)


def graph_of(strategy: StrategyLike, protocol: str = "described") -> Agent | None:
    """The graph of roles that a strategy is or names, if it is one."""
    if isinstance(strategy, str) and not strategy.startswith(IN_SLEEVES):
        spec = Spec.parse(strategy)
        if spec.is_agent_file or spec.name in AGENTS:
            strategy = load_agent(strategy, protocol)
        elif spec.is_python:
            strategy = defined_in(strategy, _IN_FILES)
    return strategy if isinstance(strategy, Agent) else None


def ablations_among(listed: Sequence[str], agent: StrategyLike | None = None) -> list[Any]:
    """An agent with its ablations, and any others of it that are listed. See `Lab.ablations`."""
    if agent is None:
        teams = (name for name in listed if (own := graph_of(name)) and len(own.roles) > 1)
        agent = next(teams, "fs_reasoning")
    graph = graph_of(agent)
    if graph is None:
        raise InputError(f"{agent} has no roles to remove. Give an agent, or its .toml file.")
    if not isinstance(agent, str) or Spec.parse(agent).is_python:
        return [*variants(graph)]
    name = Spec.parse(agent).name
    others = [other for other in (agent, *listed) if other.startswith(f"{name}:no_")]
    return list(dict.fromkeys([*variants(name), *others]))
