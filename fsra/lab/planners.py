"""How each kind of strategy becomes jobs. `resolve` chooses among these."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fsra.agents.memory.agent import MemoryAgent
from fsra.agents.memory.portfolio import MemoryPortfolioTrader
from fsra.baselines.allocations import Allocator
from fsra.baselines.forecasters import NETWORKS
from fsra.baselines.rules import WINDOWS, Rule, choices
from fsra.errors import InputError
from fsra.lab import casting
from fsra.lab.forecasting import Trainer
from fsra.lab.jobs import Job
from fsra.lab.setting import Setting
from fsra.lab.sleeves import SleevesJob, sleeve_settings
from fsra.market import Strategy
from fsra.market.basket import Basket
from fsra.run import Missing, Spec

if TYPE_CHECKING:
    from fsra.lab.lab import Lab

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
    return casting.memory_jobs(setting, lab, agent, spelled, MemoryPortfolioTrader)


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
