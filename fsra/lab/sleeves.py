"""Run one asset's strategy on a basket: each asset gets an equal sum, in an account of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fsra.agents.trader import with_symbols
from fsra.lab.jobs import Job
from fsra.lab.setting import Setting
from fsra.market import Allocation, Decision, Market
from fsra.run import Entry, Ledger, Missing, Run
from fsra.run.identity import SLEEVES, extended
from fsra.simulator import simulate
from fsra.study import VALIDATION

_NOTE = "Equal sleeves: each asset has its own account, which starts {} in cash."
_BORROWED = " Decisions on {} are those made in a longer window."


@dataclass(frozen=True)
class Sleeves:
    """A single asset's strategy for a basket, as in `backtest(basket, Sleeves(my_function))`.

    Each asset gets an equal sum in an account of its own, and no cash moves between them. The
    kit's rules and agents run this way by their plain names.

    Args:
        strategy: Anything that runs on one asset: a name, an `Agent`, a `Rule` or a function.
    """

    strategy: Any


def sleeve_settings(setting: Setting, borrow: bool) -> list[Setting]:
    """Where each asset's decisions are made.

    With `borrow`, that is the study's own run of the asset in the window of the same name, if it
    covers the basket's. Those replies may be recorded already.
    """
    basket, study = setting.market, setting.study
    found = []
    for symbol, market in basket.markets.items():
        windows = study.assets[symbol].windows if study else {}
        validation = windows.get(VALIDATION, setting.validation)
        own = replace(setting, market=market, validation=validation)
        if study and borrow and setting.regime in windows:
            longer = Setting.in_study(study, symbol, setting.regime, setting.protocol)
            own = longer if _covers(longer, setting) else own
        found.append(own)
    return found


def _covers(longer: Setting, setting: Setting) -> bool:
    """Whether `longer` decides on each day of `setting`, and on none in between."""
    start, end = setting.window
    theirs, ours = (
        [own.market.days[i] for i in own.market.span(own.window)] for own in (longer, setting)
    )
    return ours == [day for day in theirs if start <= day < end]


@dataclass(frozen=True, eq=False)
class SleevesJob:
    """A job for each asset, whose runs are joined into one portfolio's."""

    setting: Setting
    parts: Sequence[Job | Missing]

    def join(self, runs: Sequence[Run | Missing]) -> Run | Missing:
        """The portfolio's run from those of its `parts`, or what records those that it lacks."""
        first = runs[0]
        own, variant = first.labels, extended(first.labels.variant, SLEEVES)
        labels = self.setting.labels(own.strategy, variant, own.model, own.repeat)
        if lacking := [run for run in runs if isinstance(run, Missing)]:
            commands = dict.fromkeys(run.command for run in lacking)
            return Missing(labels, " && ".join(commands), lacking[0].settings, is_own=first.is_own)
        made = [run for run in runs if isinstance(run, Run)]
        basket, window = self.setting.market, self.setting.window
        longer = [run.labels.asset for run in made if len(run.decisions) > len(basket.span(window))]
        cash = 1 - self.setting.costs.starting_share
        note = _NOTE.format("half" if cash == 0.5 else f"{cash:.0%}")
        note += _BORROWED.format(" and ".join(longer)) if longer else ""
        job = self.setting.job(labels, None, note=note, is_own=first.is_own)
        run = job.finish(_joined(basket, [self._traded_here(run) for run in made]))
        settings = {**first.settings, "costs": run.settings["costs"]}
        return replace(run, manifest={**run.manifest, "settings": settings})

    def _traded_here(self, run: Run) -> Ledger:
        """A sleeve's decisions in the basket's window, at the basket's costs."""
        by_day = {e.day: decision for e, decision in zip(run.entries, run.decisions, strict=False)}
        market = self.setting.market.markets[run.labels.asset]
        return simulate(market, lambda v: by_day[v.day], self.setting.window, self.setting.costs)


def _joined(basket: Market, ledgers: Sequence[Ledger]) -> Ledger:
    """The mean of the accounts, since each starts with the whole capital."""

    def mean(entries: Sequence[Entry], name: str) -> float:
        return sum(getattr(entry, name) for entry in entries) / len(entries)

    days = list(zip(*(ledger.entries for ledger in ledgers), strict=True))
    values = np.hstack([ledger.values for ledger in ledgers]) / len(ledgers)
    entries = []
    for day, held in zip(days, values, strict=True):
        index = basket.prices[basket.index(day[0].day)]
        sums = {name: mean(day, name) for name in ("net_worth", "action", "traded", "fees", "cash")}
        entries.append(Entry(day[0].day, index, holdings=float(held.sum()) / index, **sums))
    by_day = zip(*(ledger.decisions for ledger in ledgers), strict=True)
    decisions = [_decision(dict(zip(basket.markets, day, strict=True))) for day in by_day]
    return Ledger(entries, decisions, values)


def _decision(sleeves: dict[str, Decision]) -> Allocation:
    """Its action is the sleeves' mean. A day is unreadable if any sleeve's reply is."""
    actions = [own.action for own in sleeves.values() if own.action is not None]
    calls = with_symbols({symbol: own.calls for symbol, own in sleeves.items()})
    action = sum(actions) / len(actions) if len(actions) == len(sleeves) else None
    return Allocation(action, calls, warm_up=[s for own in sleeves.values() for s in own.warm_up])
