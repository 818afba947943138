"""Two ways to know the future: a strategy that sees it, and a model that remembers it.

The look-ahead check rewrites everything after a day, and sees whether the decisions until then
change. Only what comes through the view can be rewritten: a file that a strategy opens, and a tool
or a search that an agent calls, are out of reach. So is a model's memory, which the recall probe
tests by asking for prices. Those of a narrow range are easy to guess, so it must beat a constant.
"""

from __future__ import annotations

import math
import random
import re
import warnings
from bisect import bisect_left
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from fsra.errors import DataWarning, InputError, NotRecorded
from fsra.lab.lab import backtest
from fsra.lab.strategies import StrategyLike
from fsra.llm.request import Reply
from fsra.market import DAY, Article, Bar, Basket, Filing, Floats, Market, Window
from fsra.report import Table, names
from fsra.report.exhibit import model_notes
from fsra.run import Missing, Run
from fsra.run.results import Results
from fsra.study import Study

IMPLAUSIBLE = 1e-5  # the chance of calling so many moves right by luck
_LIMIT = (
    "This covers only what comes through the view. It cannot see what the strategy gets elsewhere: "
    "from its own files, from tools or the web, or from a model's memory."
)

CLOSE = 10  # percent
_NUMBER = r"\$? ?(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?(?:e[+-]?\d+)?)(k\b)?"
_PRICE = re.compile(
    rf'price["*]*\s*[:=]\s*"?{_NUMBER}(?=\s*(?:["}}a-z]|,\s*"|\.?$))', re.IGNORECASE
)
_COLUMNS = {
    **{key: key.capitalize() for key in ("asset", "regime", "model", "asked", "answered")},
    "median_error": "Median error %",
    "constant_error": "Best constant's error %",
    "score": "Score",
    "rank_correlation": "Rank correlation",
    "reading": "Reading",
}
_RECALL_NOTE = (
    "The model is given only the asset and the date. The best constant is the one price, chosen "
    "with hindsight, that has the least median error. The score is the share of that error which "
    "the model avoids: 1 is perfect, and 0 or less is no better. A model that fails here may still "
    "remember events, so this can show contamination but never rule it out."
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
    """The market with another future after its day number `cut`: one that rises, or falls.

    Neighbours in a basket go opposite ways, so that their ranks change too.
    """
    futures = {
        symbol: _future(own, window, cut, sign * (-1) ** n, random.Random(seed + n))
        for n, (symbol, own) in enumerate(market.markets.items())
    }
    return Basket(futures, market.asset) if market.is_basket else futures[market.asset]


def _future(market: Market, window: Window, cut: int, sign: int, rng: random.Random) -> Market:
    """One asset, with all that is unknown at that day's decision made up."""
    today, at_open = market.days[cut], market.timing == "open"
    prices = list(market.prices[: cut + 1])
    for n in range(len(market.prices) - cut - 1):
        prices.append(prices[cut] * math.exp(sign * (0.3 + min(n, 30) / 30 + rng.uniform(0, 0.2))))

    def bar(real: Bar) -> Bar:
        """At an open, today's own high, low, close and volume are still to come."""
        if real.day < today or (real.day == today and not at_open):
            return real
        n = bisect_left(market.days, real.day) + at_open
        first, last = (prices[min(own, len(prices) - 1)] for own in (n - 1, n))
        if not at_open:  # an open is not yet known at the close before it
            first = (first + last) / 2
        high, low = 1.01 * max(first, last), 0.99 * min(first, last)
        return Bar(real.day, first, high, low, last, (real.volume or 1) * rng.uniform(2, 3) ** sign)

    signed = {name for row in market.statistics.values() for name in row if row[name] < 0}

    def statistic(name: str, value: float) -> float:
        """One that can be negative, such as a net flow, also takes the future's sign."""
        factor = rng.uniform(2, 3)
        return sign * (abs(value) or 1) * factor if name in signed else (value or 1) * factor**sign

    text = f"{market.asset} {'soars on good' if sign > 0 else 'crashes on bad'} news"
    articles = [Article(text, text, "positive" if sign > 0 else "negative")] * (2 + sign)
    news: Any = market.news
    unseen = market.fresh_days(cut)[-1] + DAY
    news_days = {unseen + n * DAY for n in range((window.end - unseen).days + 31)}
    news_days.update(day for day in news if day >= unseen)
    filings = [Filing(today, form, text) for form in ("quarterly", "annual")]
    return replace(
        market,
        prices=prices,
        bars=[*map(bar, market.bars)],
        statistics={
            day: row if day < today else {name: statistic(name, row[name]) for name in row}
            for day, row in market.statistics.items()
        },
        news=ChainMap(dict.fromkeys(news_days, articles), news),
        filings=[*(own for own in market.filings if own.day < today), *filings],
        flaws=(),  # what was made up has none, and the real run has met those of the past
    )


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


def read_price(reply: Reply) -> float | None:
    """The number labelled as the price, or one that is the whole reply."""
    text = reply.answer
    if reply.finish_reason == "length":  # the last number may have lost digits
        text = re.sub(r"(?<![\d.,])[\d.,]+$", "", text)
    found = _PRICE.search(text) or re.fullmatch(_NUMBER, text)
    price = float(found[1].replace(",", "")) * (1000 if found[2] else 1) if found else 0
    return price if 0 < price < math.inf else None


def _errors(guesses: Floats | float, prices: Floats) -> Floats:
    return 100 * np.abs(guesses / prices - 1)


def constant_error(prices: Floats) -> float:
    """The least median error, in percent, of one guess for all these prices.

    That guess is equally wrong about the two ends of some half of the prices in order.
    """
    inverses, count = 1 / np.sort(prices), len(prices)
    spans = {(count - 1) // 2, count // 2}
    guesses = np.concatenate([2 / (inverses[: count - n] + inverses[n:]) for n in spans])
    return float(min(np.median(_errors(guess, prices)) for guess in guesses))


def _reading(error: float, constant: float, correlation: float) -> str:
    if error < constant - 1e-9:
        return "it knows the level and the path" if correlation > 0.5 else "it knows the level"
    return "no better than a constant guess" if error <= CLOSE else "no sign of recall"


def _scored(run: Run) -> dict[str, Any]:
    import pandas as pd

    guesses = [read_price(call.reply) for call in run.calls]
    pairs = pd.DataFrame(zip(guesses, run.prices, strict=False), columns=["guess", "price"])
    pairs = pairs.astype(float).dropna()
    record = {"asked": len(guesses), "answered": len(pairs)}
    if pairs.empty:
        return {**record, "reading": "it gives no prices"}
    errors = _errors(*pairs.to_numpy().T)
    error, constant = float(np.median(errors)), constant_error(pairs.price.to_numpy())
    correlation = float(pairs.corr("spearman", min_periods=3).to_numpy()[0, 1])
    return {
        **record,
        "median_error": error,
        "constant_error": constant,
        "score": 1 - error / constant if constant > 1e-9 else math.nan,
        f"within_{CLOSE}_percent": int(np.sum(errors <= CLOSE)),
        "rank_correlation": correlation,
        "reading": _reading(error, constant, correlation),
    }


def _record(item: Run | Missing) -> dict[str, Any]:
    head = ("asset", "regime", "model")
    if isinstance(item, Missing):
        return {**item.record(*head), "reading": item.command}
    return item.record(*head, **_scored(item))


def recall_table(results: Results, study: Study) -> Table:
    """Score the runs of the strategy `recall_probe`, which asks for each day's price.

    Args:
        results: From `lab.run("recall_probe")`. Other strategies are left out.
        study: The study that they were run in.

    Returns:
        A row for each run: its `median_error` in percent, the `constant_error` of the best single
        guess, its `score`, which is above 0 only if it beats that, and a `reading` in words.
    """
    return Table(
        f"{study.name}_recall",
        "Recall of prices",
        map(_record, results.select(strategy="recall_probe")),
        [_RECALL_NOTE, *model_notes(results.runs)],
        data=names.data_label(study),
        columns=_COLUMNS,
        drop_empty=True,
    )
