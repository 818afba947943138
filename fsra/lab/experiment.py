"""From the names of strategies to runs."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from fsra.agents.catalog import AGENT_NAMES, AGENTS, load_agent, variants
from fsra.agents.graph import Agent
from fsra.agents.memory.agent import MemoryAgent
from fsra.agents.memory.trader import MemoryTrader, WarmUp
from fsra.agents.runner import Trader
from fsra.baselines.forecasters import NETWORKS
from fsra.baselines.rules import DEFAULTS, WINDOWS, Rule, choices
from fsra.errors import InputError, NotRecorded, unknown
from fsra.lab.forecasting import Trainer
from fsra.lab.jobs import AnyTrader, Job, plan_jobs, run_jobs
from fsra.lab.setting import LIVE_CALL, Setting
from fsra.llm.client import Client
from fsra.llm.estimate import Planned
from fsra.llm.profile import REFERENCE_MODEL, Model, load_model
from fsra.market import Market, Strategy
from fsra.market.coverage import warn_of_news
from fsra.protocol import Costs, Protocol
from fsra.run import Missing, Run
from fsra.run.results import Results

RULES = tuple(DEFAULTS)
FORECASTERS = tuple(NETWORKS)
STRATEGIES = (*RULES, *FORECASTERS, *AGENT_NAMES)

StrategyLike = str | Agent | MemoryAgent | Strategy
ModelLike = str | Path | Model
Pair = tuple[StrategyLike, Setting]


def _rule(setting: Setting, spec: str) -> tuple[Rule, str]:
    """The rule that the protocol makes of a name, and a note on how."""
    protocol, study = setting.protocol, setting.study
    rule, grid = choices(spec, protocol, study.rule_windows if study else WINDOWS)
    departure = study and study.departure(setting.market.asset, setting.regime, rule.name)
    if study and departure and protocol.departures:
        other = study.market(departure.indicators_from) if departure.indicators_from else None
        parameters = {**rule.parameters, **departure.parameters}
        return replace(rule, parameters=parameters, indicators_from=other), departure.reason
    if not grid:
        return rule, ""
    if setting.validation is None:
        return rule, "Default parameters, since there are no validation days to choose them on."
    rule = setting.best(grid, setting.validation)
    chosen = " and ".join(map(str, rule.parameters.values()))
    return rule, f"{chosen} days, chosen on validation."


def _rule_job(setting: Setting, rule: Rule, note: str = "") -> Job:
    labels = setting.labels(rule.name, rule.variant)
    zero = setting.protocol.leading_zero
    return setting.job(labels, rule, leading_zero=zero, parameters=rule.parameters, note=note)


def _warm_up(setting: Setting, agent: MemoryAgent) -> WarmUp | None:
    """The memory agent warms up on the validation window."""
    market, study, window = setting.market, setting.study, setting.validation
    if window is None or not agent.rules.remembers:
        return None
    departure = study and study.departure(market.asset, setting.regime, agent.name)
    if departure and setting.protocol.departures:
        window = market.window(departure.parameters.get("warm_up_start", window.start), window.end)
    return WarmUp.of(market, window, setting.shown)


def _agent_note(trader: AnyTrader) -> str:
    if isinstance(trader, MemoryTrader):
        cold = trader.warm_up is None and trader.agent.rules.remembers
        return "No warm-up, since there are no validation days." if cold else ""
    outlook = "Outlook form, a departure: it trades +0.5, 0 or -0.5, not a size of its own."
    return outlook if trader.form == "outlook" and not trader.agent.probe else ""


def _agent_job(setting: Setting, trader: AnyTrader) -> Job:
    agent, model = trader.agent, trader.model
    graphs = [known for known in (agent, *AGENTS.values()) if isinstance(known, Agent)]
    roles = {role.name for graph in graphs for role in graph.roles}
    if strangers := model.roles.keys() - roles:
        raise unknown(f"role in the profile of {model.name}:", min(strangers), sorted(roles))
    reads_news = isinstance(agent, MemoryAgent) or "news" in agent.upstream(agent.trader.name)
    shipped = setting.market.synthetic or (setting.study and setting.study.paper)
    if reads_news and not shipped:  # notebook 01 reports on the papers' news
        warn_of_news(setting.market, setting.window)
    options = ["--model", model.profile or model.name, "--live"]
    options += ["--repeats", str(trader.repeat + 1)] if trader.repeat else []
    options += ["--embedder", model.embedder] if model.embedder else []
    options += ["--prompts", str(agent.prompts)] if agent.prompts else []
    spec = agent.name + ("" if agent.variant == "full" else f":{agent.variant}")
    has_name = agent.name in AGENT_NAMES and spec in variants(agent.name)
    return setting.job(
        setting.labels(agent.name, agent.variant, model.label, trader.repeat),
        trader,
        note=_agent_note(trader),
        command=setting.command(spec, *options) if has_name else LIVE_CALL,
    )


@dataclass(frozen=True)
class Experiment:
    """Runs strategies in settings. Each agent is played by each model, `repeats` times."""

    models: Sequence[Model]
    client: Client
    repeats: int = 1
    prompts: str | Path | None = None
    train: bool = False
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if self.repeats < 1:
            raise InputError(f"The number of repeats is {self.repeats}. Give 1 or more.")
        labels = [model.label for model in self.models]
        if len(set(labels)) < len(labels):
            raise InputError(f"Two of the models share a name: {', '.join(labels)}. Rename one.")

    def run(self, pairs: Sequence[Pair]) -> Results:
        trainer = Trainer(self.client.store, self.train, self.executor)
        # One asset's windows share a forecaster's training and its choice of look-back.
        groups: dict[tuple[object, ...], list[Setting]] = {}
        for name, setting in pairs:
            if name in FORECASTERS and setting.control:
                raise InputError(f"{name} reads only returns. Run it without a control.")
            if name in FORECASTERS:
                groups.setdefault((name, setting.market, setting.validation), []).append(setting)
        forecasts = [job for key, own in groups.items() for job in trainer.jobs(str(key[0]), own)]
        jobs = [*self._jobs(pairs), *(job for job in forecasts if isinstance(job, Job))]
        missing = [job for job in forecasts if isinstance(job, Missing)]
        return Results((*run_jobs(jobs, self.client, self.executor), *missing))

    def plan(self, pairs: Sequence[Pair]) -> list[Planned]:
        """The calls that a live run would buy. Nothing is sent."""
        return plan_jobs(self._jobs(pairs), self.client)

    def _jobs(self, pairs: Sequence[Pair]) -> list[Job]:
        return [job for pair in pairs if pair[0] not in FORECASTERS for job in self._expand(*pair)]

    def _trader(
        self, agent: Agent | MemoryAgent, setting: Setting, model: Model, repeat: int
    ) -> AnyTrader:
        if isinstance(agent, MemoryAgent):
            return MemoryTrader(agent, model, self.client, repeat, _warm_up(setting, agent))
        return Trader(agent, model, self.client, repeat, setting.protocol.released_agents)

    def _expand(self, strategy: StrategyLike, setting: Setting) -> list[Job]:
        if isinstance(strategy, str):
            name = strategy.partition(":")[0]
            if name in RULES:
                return [_rule_job(setting, *_rule(setting, strategy))]
            if name not in AGENT_NAMES:
                raise unknown("strategy", strategy, STRATEGIES)
            strategy = load_agent(strategy, setting.protocol)
        if isinstance(strategy, Agent | MemoryAgent):
            strategy = replace(strategy, prompts=strategy.prompts or self.prompts)
            return [
                _agent_job(setting, self._trader(strategy, setting, model, repeat))
                for model in self.models
                for repeat in range(self.repeats)
            ]
        if isinstance(strategy, AnyTrader):
            return [_agent_job(setting, strategy)]
        if isinstance(strategy, Rule):
            return [_rule_job(setting, strategy)]
        if not callable(strategy):
            raise InputError(
                f"{strategy!r} is not a strategy. Give a name or a function of a view."
            )
        name = getattr(strategy, "__name__", type(strategy).__name__)
        return [setting.job(setting.labels(name), strategy)]


def backtest(
    market: Market,
    strategy: StrategyLike,
    start: date | str | None = None,
    end: date | str | None = None,
    *,
    protocol: str | Protocol = "described",
    costs: Costs | None = None,
    model: ModelLike = REFERENCE_MODEL,
    client: Client | None = None,
) -> Run:
    """Run one strategy on one market: a name, an `Agent`, a `Rule` or any function of a view.

    A forecaster is trained if need be, and its first seed is returned.
    """
    client = client or (strategy.client if isinstance(strategy, AnyTrader) else Client())
    setting = Setting.in_market(market, start, end, protocol, costs)
    result, *_ = Experiment([load_model(model)], client, train=True).run([(strategy, setting)])
    if isinstance(result, Missing):
        raise NotRecorded(str(result))
    return result
