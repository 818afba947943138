"""Plan before paying: the days, assets and repeats that an edge takes, beside their cost.

The power is a normal approximation. `swing`, `noise` and `correlation` in a `Design` are guesses,
which a pilot run should replace.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import product
from statistics import NormalDist, fmean
from typing import Any

import numpy as np

from fsra.errors import InputError
from fsra.evidence.intervals import FEWEST_DAYS, LEVEL
from fsra.evidence.strategy_runs import Record, strategy_key, table_of
from fsra.lab import Lab, listed
from fsra.lab.jobs import Job
from fsra.lab.setting import Setting
from fsra.lab.sleeves import SleevesJob
from fsra.lab.strategies import Pair, StrategyLike, jobs_of
from fsra.report import Findings, Table

POWER = 0.8
# The stand-in test is cautious. In simulation, it had the power of this many times √N fewer days.
_LOST = 1.8
_ASSETS = (1, 3, 10)
_REPEATS = (1, 3, 5)
_COLUMNS = {
    **{key: key.capitalize() for key in ("design", "assets", "repeats", "days")},
    "power": "Chance to see it, %",
    "calls": "Calls",
    "cost": "Cost, USD",
}


@dataclass(frozen=True)
class Design:
    """A timing test that is being planned. The last three arguments are assumptions.

    Args:
        edge: The mean daily gain from timing, as a share of net worth: 0.001 is 0.1% a day.
        volatility: The standard deviation of an asset's daily return: 0.03 is 3%.
        days: The days that each asset is traded, over all windows.
        assets: How many are traded on those days.
        repeats: Independent runs in each window.
        trials: The number of strategies that will be tested together.
        swing: The standard deviation of the position, as a share of net worth.
        noise: The share of the position's variance that differs between repeats.
        correlation: That of different assets' daily gains, apart from the noise.
    """

    edge: float
    volatility: float
    days: int = 50
    assets: int = 1
    repeats: int = 1
    trials: int = 1
    swing: float = 0.3
    noise: float = 0.5
    correlation: float = 0.7

    def __post_init__(self) -> None:
        for name in ("edge", "volatility", "swing"):
            if not 1e-9 < getattr(self, name) <= 1:
                raise InputError(
                    f"The {name} is {getattr(self, name)}. Give a fraction above 0: 0.001 is 0.1%."
                )
        for name in ("days", "assets", "repeats", "trials"):
            if getattr(self, name) < 1:
                raise InputError(f"The number of {name} is {getattr(self, name)}. Give 1 or more.")
        for name in ("noise", "correlation"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"The {name} is {getattr(self, name)}. Give 0 to 1.")

    @property
    def spread(self) -> float:
        """The standard deviation of a day's gain from timing, as a mean over assets and repeats."""
        shared = (1 - self.noise) * (1 + (self.assets - 1) * self.correlation)
        variance = (shared + self.noise / self.repeats) / self.assets
        return self.volatility * self.swing * math.sqrt(variance)

    @property
    def power(self) -> float:
        """The chance of finding the edge, from 0 to 1. A verdict needs 20 days."""
        normal = NormalDist()
        if self.days < FEWEST_DAYS:
            return 0.0
        z = self.edge * math.sqrt(self.days - _LOST * math.sqrt(self.days)) / self.spread
        return normal.cdf(z - normal.inv_cdf(1 - LEVEL / self.trials))

    @property
    def days_needed(self) -> int:
        """The days that find the edge four times in five."""
        z = NormalDist().inv_cdf(1 - LEVEL / self.trials) + NormalDist().inv_cdf(POWER)
        ideal = math.ceil((z * self.spread / self.edge) ** 2)
        root = (_LOST + math.sqrt(_LOST**2 + 4 * ideal)) / 2  # of N - _LOST x √N = ideal
        return max(math.ceil(root**2), FEWEST_DAYS)


@dataclass(frozen=True, repr=False)
class Plan(Findings):
    """What `plan` found. It shows itself as a table and a sentence.

    Args:
        design: The design that was given, with its `power` and its `days_needed`.
        table: That design, and others that would find the edge four times in five.
    """

    design: Design
    table: Table

    @property
    def sentence(self) -> str:
        """The chance that the design finds the edge, and the days that it needs."""
        own = self.design
        return (
            f"With {own.days:,} days, this design has a {own.power:.0%} chance to find an edge of "
            f"{100 * own.edge:g}% a day. For 80%, it needs {own.days_needed:,} days."
        )

    @property
    def sentences(self) -> list[str]:
        """Its one `sentence`."""
        return [self.sentence]


def _record(name: str, design: Design, calls: float | None, cost: float | None) -> Record:
    decisions = design.days * design.assets * design.repeats
    return {
        "design": name,
        "assets": design.assets,
        "repeats": design.repeats,
        "days": design.days,
        "power": 100 * design.power,
        "calls": None if calls is None else round(calls * decisions),
        "cost": None if cost is None else cost * decisions,
    }


def plan(
    edge: float,
    volatility: float,
    *,
    calls: float | None = None,
    cost: float | None = None,
    **design: Any,
) -> Plan:
    """Say how many days, assets and repeats it takes to see an edge. `plan_study` adds the cost.

    Args:
        edge: The mean daily gain from timing, as a share of net worth: 0.001 is 0.1% a day.
        volatility: The standard deviation of an asset's daily return: 0.03 is 3%.
        calls: The model calls for one day of one asset and one repeat.
        cost: Their cost, in USD.
        **design: More arguments of `Design`, such as `days=100`, `assets=3` and `repeats=5`.

    Returns:
        The chance that this design finds the edge, and other designs with a chance of 80%.
    """
    given = Design(edge, volatility, **design)
    grid = product(sorted({given.assets, *_ASSETS}), sorted({given.repeats, *_REPEATS}))
    others = [replace(given, assets=assets, repeats=repeats) for assets, repeats in grid]
    records = [_record("as given", given, calls, cost)]
    records += [_record("enough", replace(o, days=o.days_needed), calls, cost) for o in others]
    title = f"Finding an edge of {100 * edge:g}% a day, at a volatility of {100 * volatility:.3g}%"
    note = (
        f"This assumes that the position has a standard deviation of {given.swing:g}, that "
        f"{given.noise:.0%} of its variance differs between repeats, and that the rest gives "
        f"assets gains with a correlation of {given.correlation:g}. Strategies tested together: "
        f"{given.trials}."
    )
    if calls is not None:
        note += " Calls and costs are for all of them, with nothing cached."
        if cost is None:
            note += " There is no cost to show: the model has no price, or this design is cached."
    return Plan(given, table_of("plan", title, records, _COLUMNS, [note]))


def _volatility(setting: Setting) -> float:
    span = setting.market.span(setting.window)
    prices = np.array(setting.market.prices[span.start : span.stop + 1])
    return float(np.std(prices[1:] / prices[:-1]))


def _price_of_a_call(lab: Lab, pairs: Sequence[Pair]) -> float | None:
    """In USD, by a dry run. That replays all that is cached, so it is spared if it is no use."""
    models = [own for model in lab.models for own in (model, *model.roles.values())]
    if not any(model.input_price or model.output_price for model in models):
        return None
    estimate = lab.estimate_pairs(pairs)
    return estimate.cost / estimate.calls if estimate.calls and estimate.cost is not None else None


def plan_pairs(lab: Lab, pairs: Sequence[Pair], edge: float, **design: Any) -> Plan:
    """Like `plan_study`, for pairs of a strategy and a setting."""
    idle = copy(lab)
    idle.train = False
    found = jobs_of(pairs, idle)
    jobs = [part for job in found for part in (job.parts if isinstance(job, SleevesJob) else [job])]
    if not jobs:
        raise InputError("There is no strategy to plan for. Give one.")
    settings = {(own.market.asset, own.window): own for _, own in pairs}.values()
    days = sum(len(own.market.span(own.window)) for own in settings)
    assets = len({own.market.asset for own in settings})
    calls = sum(job.expected_calls() for job in jobs if isinstance(job, Job))
    tested = {strategy_key(job.labels) for job in jobs if job.labels.strategy != "buy_and_hold"}
    known: dict[str, Any] = {
        "volatility": fmean(map(_volatility, settings)),
        "days": round(days / assets),
        "assets": assets,
        "repeats": lab.repeats if calls else 1,
        "trials": max(1, len(tested)),
    }
    if calls:
        known["calls"] = calls / days / lab.repeats
        price = _price_of_a_call(lab, pairs)
        known["cost"] = price and price * known["calls"]
    else:
        known["noise"] = 0.0
    return plan(edge, **{**known, **design})


def plan_study(
    lab: Lab, strategies: StrategyLike | Iterable[StrategyLike], edge: float, **design: Any
) -> Plan:
    """Give the `plan` for running strategies in a lab's study, with calls and costs.

    The volatility, days, assets and repeats are the study's and the lab's. Nothing is sent.

    Args:
        lab: Gives the study, the models with their prices, and the repeats.
        strategies: As in `Lab.run`.
        edge: The mean daily gain from timing, as a share of net worth: 0.001 is 0.1% a day.
        **design: Arguments of `Design` to use instead, such as `volatility=0.02`.

    Returns:
        The chance that the study finds the edge, and the cost in USD of designs that would.
    """
    return plan_pairs(lab, list(product(listed(strategies), lab.settings())), edge, **design)
