"""Whether a window's news and statistics are there, and whether the news is about the asset."""

import re
from collections.abc import Sequence

from fsra.errors import warn
from fsra.market.series import UNNAMED, Article, Market, View, Window
from fsra.market.symbols import COINS, base_symbol

RARELY = 25  # percent of articles


def naming(symbol: str, name: str = "") -> re.Pattern[str]:
    """Finds an asset's symbol or name as a word."""
    base = base_symbol(symbol)
    words = filter(None, (name or COINS.get(base), symbol, base))
    return re.compile(rf"(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)", re.IGNORECASE)


def daily_articles(market: Market, window: Window) -> list[list[Article]]:
    """For each decision, the first article of each title."""
    days = (View(market, i).news for i in market.span(window))
    return [list({a.title or a.body: a for a in day[::-1]}.values()) for day in days]


def share(texts: Sequence[str], pattern: re.Pattern[str]) -> float | None:
    return 100 * sum(bool(pattern.search(text)) for text in texts) / len(texts) if texts else None


def warn_of_news(market: Market, window: Window) -> None:
    """Warn of days without news, of news about something else, and of days without statistics."""
    for problem in _problems(market, window):
        warn(problem)
    warn_of_statistics(market, window)


def warn_of_statistics(market: Market, window: Window) -> None:
    """Warn if a market has statistics, and some decisions of the window see none."""
    if not market.statistics:
        return
    span = market.span(window)
    # The first price has no day before it in a file that starts with the prices.
    bare = [market.days[i] for i in span if i and not market.statistics.get(market.previous(i))]
    if bare:
        warn(
            f"{market.asset}: {len(bare)} of {len(span)} days had no statistics, first {bare[0]}. "
            f"The statistics run from {min(market.statistics)} to {max(market.statistics)}."
        )


def _problems(market: Market, window: Window) -> list[str]:
    problems = []
    daily = daily_articles(market, window)
    quiet = [market.days[i] for i, own in zip(market.span(window), daily, strict=True) if not own]
    if quiet:
        problems.append(
            f"{market.asset}: {len(quiet)} of {len(daily)} days had no news, first {quiet[0]}."
        )
    texts = [f"{article.title} {article.body}" for day in daily for article in day]
    named = share(texts, naming(market.asset, market.name))
    if named is not None and named < RARELY and (market.asset != UNNAMED or market.name):
        problems.append(
            f"Only {named:.0f}% of the {len(texts)} articles from {window.start} name "
            f"{market.name or market.asset}. Check that they are about it, or give its full name."
        )
    return problems
