"""Rewrite everything after a day, and see whether a strategy's decisions until then change.

Only what comes through the view can be rewritten. A file that a strategy opens, a tool or a search
that an agent calls, and a model's memory are all out of reach.
"""

from __future__ import annotations

import math
import random
import warnings
from bisect import bisect_left
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from fsra.errors import DataWarning, InputError, NotRecorded
from fsra.lab.lab import backtest
from fsra.lab.strategies import StrategyLike
from fsra.market import DAY, Article, Bar, Basket, Filing, Floats, Market, Window
from fsra.run import Run

IMPLAUSIBLE = 1e-5  # the chance of calling so many moves right by luck
# The fields of a market that can hold the future. A test lists the others, which cannot.
REWRITTEN = ("prices", "bars", "statistics", "news", "filings", "flaws")
_LIMIT = (
    "This covers only what comes through the view. It cannot see what the strategy gets elsewhere: "
    "from its own files, from tools or the web, or from a model's memory."
)


@dataclass(frozen=True, repr=False)
class LookAhead:
    """What `check_look_ahead` found. It is true if that is nothing.

    Args:
        cuts: The days after which the future was rewritten.
        problem: What was found, in words.
    """

    cuts: Sequence[date]
    problem: str = ""

    def __bool__(self) -> bool:
        return not self.problem

    def __repr__(self) -> str:
        if self.problem:
            return f"Look-ahead found: {self.problem}"
        return (
            f"No look-ahead through the view: the future was rewritten on {len(self.cuts)} days, "
            f"and no decision changed. {_LIMIT}"
        )


def _rewritten(market: Market, window: Window, cut: int, sign: int, seed: int) -> Market:
    """The market with another future after its day number `cut`: one that rises, or falls."""
    if market.is_basket:  # neighbours go opposite ways, so that their ranks change too
        members = enumerate(market.markets.items())
        futures = {
            s: _rewritten(m, window, cut, sign * (-1) ** n, seed + n) for n, (s, m) in members
        }
        return Basket(futures, market.asset)
    future = _Future(market, window, cut, sign, random.Random(seed))
    return replace(market, **{name: getattr(future, name) for name in REWRITTEN})


@dataclass(frozen=True, eq=False)
class _Future:
    """Each field of a market, with all that is unknown at one day's decision made up."""

    market: Market
    window: Window
    cut: int
    sign: int
    rng: random.Random
    flaws = ()  # what was made up has none, and the real run has met those of the past

    @property
    def _today(self) -> date:
        return self.market.days[self.cut]

    @property
    def _text(self) -> str:
        return f"{self.market.asset} {'soars on good' if self.sign > 0 else 'crashes on bad'} news"

    def _factor(self) -> float:
        return self.rng.uniform(2, 3) ** self.sign

    @cached_property
    def prices(self) -> list[float]:
        known = self.market.prices[: self.cut + 1]
        steps = range(len(self.market.prices) - len(known))
        moves = (0.3 + min(n, 30) / 30 + self.rng.uniform(0, 0.2) for n in steps)
        return [*known, *(known[-1] * math.exp(self.sign * move) for move in moves)]

    @property
    def bars(self) -> list[Bar]:
        """At an open, today's own high, low, close and volume are still to come."""
        market, found = self.market, []
        at_open = market.timing == "open"
        for bar in market.bars:
            if bar.day < self._today or (bar.day == self._today and not at_open):
                found.append(bar)
                continue
            n = bisect_left(market.days, bar.day) + at_open
            first, last = (self.prices[min(own, len(self.prices) - 1)] for own in (n - 1, n))
            if not at_open:  # an open is not yet known at the close before it
                first = (first + last) / 2
            high, low = 1.01 * max(first, last), 0.99 * min(first, last)
            volume = (bar.volume or 1) * self._factor()
            found.append(Bar(bar.day, first, high, low, last, volume))
        return found

    @property
    def statistics(self) -> dict[date, Mapping[str, float]]:
        """One that can be negative, such as a net flow, also takes the future's sign."""
        rows = self.market.statistics
        signed = {name for row in rows.values() for name, value in row.items() if value < 0}

        def other(name: str, value: float) -> float:
            if name in signed:
                return self.sign * (abs(value) or 1) * self.rng.uniform(2, 3)
            return (value or 1) * self._factor()

        return {
            day: row if day < self._today else {name: other(name, row[name]) for name in row}
            for day, row in rows.items()
        }

    @property
    def news(self) -> Mapping[date, Sequence[Article]]:
        real: Any = self.market.news
        unseen = self.market.fresh_days(self.cut)[-1] + DAY
        days = {unseen + n * DAY for n in range((self.window.end - unseen).days + 31)}
        days.update(day for day in real if day >= unseen)
        article = Article(self._text, self._text, "positive" if self.sign > 0 else "negative")
        return ChainMap({day: [article] * (2 + self.sign) for day in days}, real)

    @property
    def filings(self) -> list[Filing]:
        known = (own for own in self.market.filings if own.day < self._today)
        return [*known, *(Filing(self._today, own, self._text) for own in ("quarterly", "annual"))]


def _story(run: Run) -> list[Any]:
    """For each day: the action, the weights that followed, and the prompts."""
    prompts = ([call.prompt for call in decision.every_call] for decision in run.decisions)
    return list(zip(run.actions, run.shares.round(12).tolist(), prompts, strict=True))


def _too_good(bets: Floats, moves: Floats) -> str:
    """Words if bets above zero meet rises far more often than by luck, by Fisher's exact test."""
    counts = [[np.sum(b & m) for m in (moves > 0, moves < 0)] for b in (bets > 0, bets <= 0)]
    # Assets move together, so a day is worth one guess however many it holds.
    by_day = np.round(np.array(counts) / moves.shape[1]).astype(int)
    (made, left), rises = by_day.sum(axis=1).tolist(), int(by_day[:, 0].sum())
    hits = range(by_day[0, 0], rises + 1)
    ways = sum(math.comb(made, own) * math.comb(left, rises - own) for own in hits)
    if ways / math.comb(made + left, rises) > IMPLAUSIBLE:
        return ""
    return (
        f"it is on the right side of {np.trace(counts)} of {np.sum(counts)} moves, which is too "
        "good to be true. Look for data that it reads from outside its view."
    )


def _implausible(run: Run) -> str:
    """A strategy that holds its own copy of the data is out of the rewriting's reach.

    It may give itself away by calling the market, or which of its assets will do best.
    """
    moves, actions = run.track.moves, np.array([[entry.action] for entry in run.entries[:-1]])
    favoured = run.shares - run.shares.mean(axis=1, keepdims=True)
    of_market = _too_good(actions, moves.mean(axis=1, keepdims=True))
    return of_market or _too_good(favoured, moves - np.median(moves, axis=1, keepdims=True))


def check_look_ahead(
    market: Market,
    strategy: StrategyLike | None = None,
    start: date | str | None = None,
    end: date | str | None = None,
    *,
    build: Callable[[Market], StrategyLike] | None = None,
    cuts: int = 20,
    seed: int = 0,
    **options: Any,
) -> LookAhead:
    """Rewrite all that follows a day, and see whether the decisions until then change.

    This covers only what comes through the view. What an agent fetches for itself, with its own
    tools, files or searches, is not rewritten, and is noticed only if it is too good to be true.
    An agent that does not leak sends the same prompts again, so it costs no more than one run.

    Args:
        market: The data: one asset, or a `Basket`.
        strategy: As in `backtest`. Give this or `build`.
        start: The day of the first decision. The default is the market's first day.
        end: The day that values the portfolio. The default is its last.
        build: Makes the strategy from a market. Use it if the strategy is fitted to the data,
            computes from it in advance or keeps state.
        cuts: On how many days the future is rewritten, upwards and downwards.
        seed: Of the rewritten data.
        **options: Arguments of `backtest`.

    Returns:
        A result that is true if nothing was found, and otherwise names the `problem`.
    """
    if (strategy is None) == (build is None) or cuts < 1:
        raise InputError("Give either a strategy or `build`, and at least one cut.")
    window = market.window(start, end)

    def run(data: Market, until: date) -> Run:
        made: Any = build(data) if build else strategy
        return backtest(data, made, window.start, until, **options)

    real, span = run(market, window.end), market.span(window)
    story = _story(real)
    if story != _story(run(market, window.end)):
        raise InputError(
            "The strategy decides otherwise when it is run again on the same data. Seed it, or "
            "give `build` so that each run starts afresh."
        )
    chosen = sorted({round(n) for n in np.linspace(0, len(span) - 1, cuts)})
    days = [market.days[span[n]] for n in chosen]
    for n, day in zip(chosen, days, strict=True):
        for sign in (1, -1):
            try:
                future = _rewritten(market, window, span[n], sign, seed)
                with warnings.catch_warnings(action="ignore", category=DataWarning):  # made up
                    other = _story(run(future, market.days[span[n] + 1]))
            except NotRecorded:  # a prompt has changed
                other = []
            if other != story[: n + 1]:
                problem = f"a decision up to {day} changes when only what follows is rewritten."
                return LookAhead(days, problem)
    return LookAhead(days, _implausible(real))
