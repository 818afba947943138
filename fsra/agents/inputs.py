"""A view as text. Fields keep one order and numbers one format, so prompts are the same anywhere.

News is fitted to a budget of characters. The first article of each title is kept. The longest are
then cut to one length, and later ones are dropped if each would get under 200 characters. A run's
trace and manifest say what was left out.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from fsra.llm.model import NEWEST_CONVENTIONS, Model
from fsra.market import UNNAMED, Article, BasketView, View, indicators

SHORTEST = 200  # characters: an article is dropped rather than given less room than this


class Fitted(NamedTuple):
    """A day's news as a prompt shows it, and how much had no room."""

    text: str
    dropped_articles: int
    dropped_chars: int


@lru_cache(maxsize=4096)  # each article is shown to several roles, variants and models
def one_line(text: str) -> str:
    """Outside text as one paragraph that cannot close a tag or open a chat turn."""
    return " ".join(text.split()).replace("<", "&lt;")


def clip(text: str, length: int) -> str:
    """At most `length` characters, cut between words where there are any."""
    if len(text) <= length:
        return text
    return text[: max(0, length - 3)].rsplit(" ", 1)[0] + "..." if length > 3 else ""


def clip_all(texts: Sequence[str], total: int, each: int) -> list[str]:
    """Cut the longest texts to one length, so that all fit in `total` characters."""
    for shorter, length in enumerate(sorted(min(len(text), each) for text in texts)):
        if length > (share := total // (len(texts) - shorter)):
            each = share
            break
        total -= length
    return [clip(text, each) for text in texts]


def budget(model: Model, parts: int = 1, taken: int = 0) -> int:
    """The profile's budget, lowered to what the context leaves at three characters a token.

    That room is shared if the prompt has several `parts` of this size. `taken` is the tokens
    that it needs beyond those of a single asset's prompt.
    """
    if model.context is None:
        return model.news_chars
    free = model.context - max(model.report_tokens, model.decision_tokens) - 1000 - taken
    return min(model.news_chars, max(3 * free // parts, SHORTEST))


@lru_cache(maxsize=16)  # several roles read one day's news
def fit(articles: tuple[Article, ...], total: int, each: int) -> Fitted:
    """Keep the first article of each title, as many as the budget has room for."""
    distinct: dict[str, str] = {}
    for article in articles:
        parts = [one_line(article.title), one_line(article.body)]
        distinct.setdefault(parts[0] or parts[1], "\n".join(filter(None, parts)))
    texts = list(filter(None, distinct.values()))
    kept = texts[: max(1, total // SHORTEST)]
    kept = clip_all(kept, total, each)
    return Fitted(
        "\n".join(f"<article>\n{text}\n</article>" for text in kept) or "(No articles.)",
        len(texts) - len(kept),
        sum(map(len, texts)) - sum(map(len, kept)),
    )


_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
_SIDES = {1: "above", 0: "level with", -1: "below"}


def signed(value: float) -> str:
    """Two decimals with a sign, and never a negative zero."""
    return f"{value:+z.2f}"


def amount(value: float) -> str:
    """A price under conventions 1: two decimals, or four significant digits below 1."""
    return f"{value:z.2f}" if abs(value) >= 1 or value == 0 else f"{value:.4g}"


def _decimals(value: float, digits: int) -> int:
    """The decimals that show so many significant digits of a value."""
    return digits - 1 - Decimal(repr(value)).adjusted()


def amounts(prices: Sequence[float]) -> list[str]:
    """Prices with the same decimals: enough for two digits of a typical move, and to differ."""
    if not prices:
        return []
    decimals = max(2, _decimals(min(prices), 4))
    most = max(decimals, _decimals(max(prices), 8))  # further digits are rounding noise
    if moves := [abs(after - before) for before, after in pairwise(prices) if after != before]:
        decimals = max(decimals, min(_decimals(median_low(moves), 2), most))
    while decimals < most and len({round(p, decimals) for p in prices}) < len(set(prices)):
        decimals += 1
    return [f"{price:.{decimals}f}" for price in prices]


def move_in_words(percent: float, conventions: int) -> str:
    """Such as "rose 1.2%". Conventions 1 call a move below 0.05% no move."""
    decimals = 1
    if conventions > 1 and 1e-6 < abs(percent) < 0.1:
        decimals = _decimals(percent, 2)
    if not (rounded := round(percent, decimals)):
        return "did not move"
    return f"{'rose' if rounded > 0 else 'fell'} {abs(rounded):.{decimals}f}%"


def context(view: View, conventions: int, asset_called: str = "") -> dict[str, str]:
    """The slots that any template may use. Conventions 1 leave the asset's full name out."""
    asset = asset_called or view.asset
    if conventions > 1 and not asset_called and view.name not in ("", view.asset):
        asset = view.name if view.asset == UNNAMED else f"{view.name} ({view.asset})"
    return {
        "asset": one_line(asset),
        "kind": view.kind,
        "date": view.day.isoformat(),
        "currency": one_line(view.currency),
    }


def basket_context(view: BasketView, conventions: int) -> dict[str, str]:
    """The same for a basket, whose {asset} lists the symbols."""
    first, *_ = view.values()
    kinds = dict.fromkeys(own.kind for own in view.values())
    listing = {"asset": one_line(", ".join(view)), "kind": " or ".join(kinds)}
    return context(first, conventions) | listing


@lru_cache(maxsize=1024)  # each value is shown on seven days
def compact(value: float) -> str:
    """Four significant digits, since chain statistics run to 25."""
    if not math.isfinite(value):
        return "n/a"
    for size, suffix in _SUFFIXES:
        if size <= abs(value) < 1e15:
            return f"{value / size:.4g}{suffix}"
    return f"{value:z.4g}"


def price_path(view: View, days: int, conventions: int = NEWEST_CONVENTIONS) -> str:
    """The latest prices, and their change in words."""
    opens = [price for price in view.history(days) if price > 0]
    shown = ", ".join(amounts(opens) if conventions > 1 else map(amount, opens))
    text = f"Daily prices in {one_line(view.currency)}, oldest first, ending today: {shown}."
    if len(opens) < 2:
        return text
    # Small models misread a row of numbers, so its change is also given in words.
    move = move_in_words(100 * (opens[-1] / opens[0] - 1), conventions)
    return f"{text}\nOver this period the price {move}."


def chain(view: View, days: int) -> str:
    """A line for each statistic, with its latest values."""
    rows = view.statistics(days)
    lines = [
        f"{one_line(name.replace('_', ' '))}: "
        + ", ".join([compact(row.get(name, math.nan)) for row in rows])
        for name in sorted({name for row in rows for name in row})
    ]
    if not lines:
        return "No activity statistics are available."
    return "\n".join(["Daily activity, oldest first, ending yesterday:", *lines])


def inverted_macd(view: View, days: int) -> str:
    """The only indicator of the authors' code, for the latest days. It says sell on a rise."""
    known = [price for price in view.history(indicators.MACD_HISTORY) if price > 0]
    stops = range(max(1, len(known) - days + 1), len(known) + 1)
    sides = (indicators.side(*indicators.macd(known[:stop])) for stop in stops)
    words = ({1: "sell", 0: "hold", -1: "buy"}[side] for side in sides)
    return f"Daily MACD signal, oldest first, ending today: {', '.join(words)}."


def technical(view: View) -> str:
    """Today's MACD, moving average and Bollinger bands, in words."""
    known = [price for price in view.history(indicators.MACD_HISTORY) if price > 0]
    lines = [
        f"The MACD line is {_SIDES[indicators.side(*indicators.macd(known))]} its signal line."
    ]
    if len(known) >= 20:
        mean = indicators.moving_average(known, 20)
        lower, upper = indicators.bollinger_bands(known)
        band = "between its Bollinger bands"
        if indicators.side(view.price, upper) > 0:
            band = "above its upper Bollinger band"
        elif indicators.side(view.price, lower) < 0:
            band = "below its lower Bollinger band"
        lines += [
            f"The price is {_SIDES[indicators.side(view.price, mean)]} its 20-day moving average.",
            f"The price is {band}.",
        ]
    return "\n".join(["Technical indicators today:", *lines])


def portfolio(view: View) -> str:
    """The account's cash and holdings."""
    currency = one_line(view.currency)
    return (
        f"You have {view.cash:z.0f} {currency} in cash, and {view.holdings:z.4f} units of the "
        f"asset worth {view.holdings * view.price:z.0f} {currency}."
    )


def history(view: View, days: int, shown: Sequence[str], total: int) -> str:
    """The latest trades and their returns, with the reports of the roles `shown` cut to `total`."""
    steps = view.steps(days)
    if not steps:
        return "No trades have been made yet."
    room = total // (len(steps) * len(shown))
    lines = ["The latest trades, oldest first. An action above 0 is a purchase, below 0 a sale."]
    for number, (_, decision, daily_return) in enumerate(steps, start=1):
        action = "none" if decision.action is None else signed(decision.action)
        lines.append(f"Trade {number}: action {action}, then a return of {signed(daily_return)}%.")
        lines += [
            f"- {name.replace('_', ' ')}: {clip(decision.calls[name].report, room)}"
            for name in shown
            if name in decision.calls
        ]
    return "\n".join(lines)
