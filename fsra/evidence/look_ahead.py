"""Rewrite everything after a day, and see whether a strategy's decisions until then change."""

from __future__ import annotations

import math
import random
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from fsra.errors import InputError, NotRecorded
from fsra.lab.lab import backtest
from fsra.lab.strategies import StrategyLike
from fsra.market import DAY, Article, Filing, Market, Window
from fsra.market.basket import Basket
from fsra.run import Run
from fsra.run.portfolio import PortfolioRun

IMPLAUSIBLE = 1e-5  # the chance of calling so many moves right by luck


@dataclass(frozen=True, repr=False)
class LookAhead:
    """True if nothing was found."""

    cuts: Sequence[date]
    problem: str = ""

    def __bool__(self) -> bool:
        return not self.problem

    def __repr__(self) -> str:
        passed = f"the future was rewritten on {len(self.cuts)} days, and no decision changed."
        return f"Look-ahead found: {self.problem}" if self.problem else f"No look-ahead: {passed}"


def rewritten(market: Market, window: Window, cut: int, sign: int, seed: int) -> Market:
    """The market with another future after its day number `cut`: one that rises, or falls."""
    if isinstance(market, Basket):  # neighbours go opposite ways, so that their ranks change too
        members = enumerate(market.markets.items())
        futures = {
            s: rewritten(m, window, cut, sign * (-1) ** n, seed + n) for n, (s, m) in members
        }
        return Basket(futures, market.asset)
    rng = random.Random(seed)
    today = market.days[cut]
    prices = list(market.prices[: cut + 1])
    for n in range(len(market.prices) - len(prices)):
        prices.append(prices[cut] * math.exp(sign * (0.3 + min(n, 30) / 30 + rng.uniform(0, 0.2))))
    unseen = market.fresh_days(cut)[-1] + DAY
    days = (unseen + n * DAY for n in range((window.end - unseen).days + 31))
    text = f"{market.asset} {'soars on good' if sign > 0 else 'crashes on bad'} news"
    news: Any = market.news
    return replace(
        market,
        prices=prices,
        statistics={
            day: row
            if day < today
            else {k: (v or 1) * rng.uniform(2, 3) ** sign for k, v in row.items()}
            for day, row in market.statistics.items()
        },
        news=ChainMap({day: [Article(text, text)] * (2 + sign) for day in days}, news),
        filings=[*(f for f in market.filings if f.day < today), Filing(today, "quarterly", text)],
    )


def _story(run: Run) -> list[Any]:
    answers = run.shares.round(12).tolist() if isinstance(run, PortfolioRun) else run.actions
    prompts = ([call.prompt for call in decision.every_call] for decision in run.decisions)
    return list(zip(answers, prompts, strict=True))


def _too_good(run: Run) -> str:
    """A strategy that holds its own copy of the data is out of the rewriting's reach."""
    from scipy.stats import fisher_exact

    moves = run.track.moves
    actions = np.array([[entry.action] for entry in run.entries[:-1]])
    if isinstance(run, PortfolioRun):  # which assets it favours, and which of them then do best
        actions = run.shares - run.shares.mean(axis=1, keepdims=True)
        moves = moves - np.median(moves, axis=1, keepdims=True)
    counts = [[np.sum(a & m) for m in (moves > 0, moves < 0)] for a in (actions > 0, actions <= 0)]
    # Assets move together, so a day is worth one guess however many it holds.
    by_day = np.round(np.array(counts) / moves.shape[1]).astype(int)
    if fisher_exact(by_day, alternative="greater").pvalue > IMPLAUSIBLE:
        return ""
    return (
        f"it is on the right side of {np.trace(counts)} of {np.sum(counts)} moves, which is too "
        "good to be true. Look for data that it reads from outside its view."
    )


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
                other = _story(
                    run(rewritten(market, window, span[n], sign, seed), market.days[span[n] + 1])
                )
            except NotRecorded:  # a prompt has changed
                other = []
            if other != story[: n + 1]:
                problem = f"a decision up to {day} changes when only what follows is rewritten."
                return LookAhead(days, problem)
    return LookAhead(days, _too_good(real))
