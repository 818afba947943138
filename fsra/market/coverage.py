"""What data covers: which tickers and texts name an asset, and what a window lacks, as notes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from fsra.market.basket import Basket, shortened
from fsra.market.market import UNNAMED, Market, View
from fsra.market.records import Article, Window

COINS = {"BTC": "Bitcoin", "ETH": "Ethereum", "SOL": "Solana"}
RARELY = 25  # percent of articles
_TERMINAL_SUFFIX = re.compile(r" [A-Z]{2} EQUITY$| INDEX$| CURNCY$")


def base_symbol(symbol: str) -> str:
    """BTC for BTC-USD."""
    return re.sub(r"[-/]?USDT?$", "", symbol.upper()) or symbol


@lru_cache(maxsize=16384)  # each asset of a basket is looked for among all the tickers
def bare_symbol(ticker: str) -> str:
    """BTC for "CRYPTO:BTC-USD", AAPL for "$aapl" or "AAPL US Equity", and BRK.B for BRK-B."""
    symbol = unicodedata.normalize("NFKC", ticker).upper().rpartition(":")[2]
    symbol = _TERMINAL_SUFFIX.sub("", symbol).strip("$^ ")
    return re.sub(r"[-/_]", ".", base_symbol(symbol)).rstrip(".")


def matching(tickers: Iterable[str], asset: str, name: str = "") -> list[str]:
    """Those that stand for the asset. AAPL is also AAPL.US, but BRK.A is not BRK.B."""
    own = bare_symbol(asset)
    names = {name.casefold(), COINS.get(own, "").casefold()} - {""}

    def matches(ticker: str) -> bool:
        symbol = bare_symbol(ticker)
        same = own in (symbol, symbol.partition(".")[0]) or symbol == own.partition(".")[0]
        return same or ticker.casefold() in names

    return list(filter(matches, tickers))


def naming(symbol: str, name: str = "") -> re.Pattern[str]:
    """Finds an asset's symbol or name as a word."""
    base = base_symbol(symbol)
    words = filter(None, dict.fromkeys([name or COINS.get(base), symbol, base]))
    # It is faster to look behind only once a word is found.
    found = "|".join(rf"{word}(?<!\w{word})" for word in map(re.escape, words))
    return re.compile(rf"({found})(?!\w)", re.IGNORECASE)


def daily_articles(market: Market, window: Window) -> list[list[Article]]:
    """For each decision, the first article of each title."""
    days = (View(market, i).news for i in market.span(window))
    return [list({a.title or a.body: a for a in day[::-1]}.values()) for day in days]


def share(texts: Sequence[str], pattern: re.Pattern[str]) -> float | None:
    """The percentage of texts in which a pattern is found, or None if there are none."""
    return 100 * sum(bool(pattern.search(text)) for text in texts) / len(texts) if texts else None


def notes_on_prices(market: Market, window: Window) -> list[str]:
    """Days that were passed over or that a basket lost, and doubtful prices before the window."""
    if isinstance(market, Basket):
        own = [note for each in market.sources.values() for note in notes_on_prices(each, window)]
        return [*_lost_days(market, window), *shortened(own)]
    notes = []
    if market.allow_gaps and (gaps := market.gaps(window)):
        notes.append(
            f"{market.asset}: {len(gaps)} of the daily returns span days with no price, the first "
            f"from {gaps[0][0]} to {gaps[0][1]}."
        )
    if earlier := [flaw for flaw in market.flaws if flaw.first < window.start]:
        notes.append(
            f"{market.asset}, before the window: {earlier[-1].problem} Only a strategy that looks "
            "back so far is affected."
        )
    return notes


def _lost_days(basket: Basket, window: Window) -> list[str]:
    if not basket.left_out:
        return []
    sources, notes = basket.sources, []
    earliest, *_, latest = sorted(sources, key=lambda symbol: sources[symbol].days[0])
    if window.start == basket.days[0] and sources[earliest].days[0] < sources[latest].days[0]:
        notes.append(
            f"It starts on {window.start}, since {latest} has no price before "
            f"{sources[latest].days[0]}. {earliest} has prices from {sources[earliest].days[0]}."
        )
    shortest, *_, longest = sorted(sources, key=lambda symbol: sources[symbol].days[-1])
    if window.end == basket.days[-1] and sources[shortest].days[-1] < sources[longest].days[-1]:
        notes.append(
            f"It ends on {window.end}, since {shortest} has no price after "
            f"{sources[shortest].days[-1]}. {longest} has prices until {sources[longest].days[-1]}."
        )
    lost = {day for days in basket.left_out.values() for day in days}
    if inside := sorted(day for day in lost if window.start < day < window.end):
        notes.append(
            f"Not every asset has a price on {len(inside)} of the window's days, first "
            f"{inside[0]}, so those are left out."
        )
    return notes


def notes_on_inputs(market: Market, window: Window, news: bool) -> list[str]:
    """Days without statistics. With `news`, also days without it, and news of something else."""
    notes = []
    for own in market.markets.values():
        notes += [*(_on_news(own, window) if news else ()), *_on_statistics(own, window)]
    return shortened(notes)


def _on_statistics(market: Market, window: Window) -> list[str]:
    if not market.statistics:
        return []
    span = market.span(window)
    # The first price has no day before it in a file that starts with the prices.
    bare = [market.days[i] for i in span if i and not market.statistics.get(market.previous(i))]
    if not bare:
        return []
    return [
        f"{market.asset}: {len(bare)} of {len(span)} days had no statistics, first {bare[0]}. "
        f"The statistics run from {min(market.statistics)} to {max(market.statistics)}."
    ]


def _on_news(market: Market, window: Window) -> list[str]:
    notes = []
    daily = daily_articles(market, window)
    quiet = [market.days[i] for i, own in zip(market.span(window), daily, strict=True) if not own]
    if quiet:
        notes.append(
            f"{market.asset}: {len(quiet)} of {len(daily)} days had no news, first {quiet[0]}."
        )
    texts = [f"{article.title} {article.body}" for day in daily for article in day]
    named = share(texts, naming(market.symbol, market.name))
    if named is not None and named < RARELY and (market.symbol != UNNAMED or market.name):
        notes.append(
            f"Only {named:.0f}% of the {len(texts)} articles from {window.start} name "
            f"{market.name or market.asset}, so they may be about something else."
        )
    return notes
