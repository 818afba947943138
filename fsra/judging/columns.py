"""What the columns of a log mean. They are known by their headings, and never by their tool."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from fsra.data.sniff import cells, tickers
from fsra.data.sniff.headings import NONE, locate_all, names_a_time, plain, words_of
from fsra.data.sniff.sheet import Sheet
from fsra.errors import InputError, option, unknown
from fsra.market import Floats
from fsra.market.coverage import bare_symbol, matching

READINGS = {
    "trades": "the share of cash to spend, or of holdings to sell",
    "positions": "the share of net worth to hold",
    "holdings": "the units that are held, beside the cash",
    "values": "the money in each asset, beside the cash",
    "fills": "orders or round trips in units, at their logged prices and fees",
    "equity": "net worth",
    "returns": "each period's simple return",
}
DECISIONS = ("trades", "positions")
BOOKS = ("holdings", "values")  # each row states the whole account
CURVES = ("equity", "returns")
SOLE = ""  # stands for the asset of a log that names none

WHEN = "(d|ed)?(date|time|datetime|timestamp|at|dt|day)(utc)?"

_ENTRY = f"(entry|open|buy|start){WHEN}"
_SIDE = "action|decision|signal|direction|side"
_UNITS = "unit|share|quantity|qty|contract"
_WORTH = (
    "(total|account|net|portfolio)*(equity(curve|value)?|worth|wealth|nav|liquidation(value)?)"
    "|netassetvalue|(portfolio|account|total)+(value|asset)"
)
_STOCK = "((total)?(market|positions?|holdings?|stocks?|invested|long|short)|assets?)+(value|val)"
# For each role, patterns of plain headings, the best first. A reading's own is that of its values.
_HEADINGS: dict[str, tuple[str, ...]] = {
    "trades": ("trade|order", _SIDE, "position|weight|value"),
    "positions": ("(target)?(position|weight|exposure|allocation)|target", _SIDE, "trade"),
    "holdings": (r"holding|\w*held|\w*owned", "position(size|qty)?", _UNITS),
    "values": (_STOCK, "value|amount|position|holding|exposure|notional"),
    "equity": (
        _WORTH,
        "value|portfolio|capital",
        "(end|ending|closing)(value|equity|balance|capital|nav)",
        "(account|total)?balance",
    ),
    "returns": ("(daily|period|simple|net|strategy|portfolio|log)*(return|ret)|pctchange",),
    "run": (
        "(run|model|agent|strategy|llm|method|trader|entrant|experiment|account|bot)"
        "(name|id|key|label)?",
    ),
    "repeat": ("repeat|seed|trial",),
    "order": ("(order|trade)?id|seq|sequence|step",),
    "ticker": (f"{tickers.HEADINGS.pattern}|security|market|product",),
    "side": (f"(order|trade|position|transaction)?({_SIDE}|type)|buysell|transcode|operation",),
    "status": ("(order|trade|fill)?(status|state)|(is|was)?(executed|filled)|success",),
    "size": (f"(order|trade)?(size|amount|notional|value|{_UNITS}|lot)|fraction|weight|percent",),
    "price": ("(avg|average|fill|filled|exec|executed|execution|trade|t|unit)*(price|px)",),
    "exit": (f"(exit|close|closing|sell|end){WHEN}|(date|time)(out|closed|sold)",),
    "cash": ("cash(balance|after|left)?|(available|remaining|total|ending)cash", "balance|usdt?"),
    "margin": ("(margin|collateral)(used|held)?|(used|reserved|frozen|locked)(margin|cash)",),
    "part": (f"{_STOCK}|position|holding|invested|unreali[sz]ed\\w*|cash(balance)?|balance",),
    "worth": (_WORTH,),
    "opening": ("(initial|start|starting|beginning|opening)(value|equity|balance|capital|nav)",),
    "deposit": (
        "(net|total|cum|cumulative|external|capital)*"
        "(deposit|withdrawal|contribution|(cash|in|out)?flow|transfer)|depositswithdrawal",
    ),
    "fee_rate": ("(fee|commission)rate",),
    "starting_share": ("startingshare",),
}
_UNIT = "s?(pct|percent|usd|usdt|eur)?"
# The words that may stand beside a ticker, in the heading of its values.
_BESIDE = {
    "trades": "action|trade|order|signal|decision",
    "positions": "action|signal|target|position|weight|w|allocation",
    "holdings": f"position|holding|held|balance|asset|amount|size|{_UNITS}",
    "values": "position|holding|balance|asset|amount|market|value|exposure|notional",
}
_CONTAINERS = "portfolio|account|state|book|after|usdt?|pct"
# With one of these words, a column holds neither an asset's values nor a run's.
_ASIDE = re.compile(
    r"(id|index|step|n|unnamed|amount|price|px|open|high|low|close|volume|confidence|fee|cost|rate"
    r"|commission|return|ret|pnl|pl|profit|roi|drawdown|benchmark|cash|total|count|num|score|margin"
    r"|reason|reasoning|note|comment|leverage|weight|value|token|latency|sharpe)s?"
)
_OWN_WORDS = {"positions": "weight", "values": "value|amount", "equity": "value|total|price"}
_OWN_WORDS |= {"returns": "return|ret", "holdings": "amount"}
_NO_EXIT = re.compile("settle|expir|matur|updat|creat|submit|fill|exec|process|report|news|data")
_FEE = re.compile(
    r"(fee|\w*commission|comm|tax|taxe|brokerage|charge|duty|levy|swap|gebuhr(en)?|frais)s?"
    r"|(transaction|trading|borrow)costs?|手续费|佣金|印花税|过户费"
)
_WITH_COIN = re.compile(r"([\d.,]+) ?([A-Z]{2,})")


def read_as(reading: str) -> str:
    """The option that asks for a reading, for a message."""
    return option("reading", reading, flag=f"--as {reading}{' --capital N' * (reading == 'fills')}")


def is_percent(heading: str) -> bool:
    """Whether a heading says that its numbers are percentages."""
    return re.search(r"%|pct|percent", heading, re.IGNORECASE) is not None


def asset_among(text: str, assets: Collection[str]) -> str | None:
    """The asset that a ticker stands for, however it is written. Spreadsheets drop a code's 0s."""
    exact = [asset for asset in assets if asset.upper().lstrip("0") == text.upper().lstrip("0")]
    found = exact or [asset for asset in assets if matching([text], asset)]
    return found[0] if len(found) == 1 else None


def _without_coins(sheet: Sheet) -> Sheet:
    """Exchanges write amounts as 0.5BTC. The coin of a fee gets a column of its own."""
    for column, heading in enumerate(map(plain, sheet.header)):
        if re.fullmatch("executed|filled|amount|(trading)?total|fee", heading):
            found = [*map(_WITH_COIN.fullmatch, sheet.column(column))]
            if all(found):
                numbers, coins = zip(*(own.groups() for own in filter(None, found)), strict=True)
                sheet = sheet.with_column(column, sheet.heading(column), numbers)
                if heading == "fee":
                    sheet = sheet.with_column(sheet.width, "Fee Coin", coins)
    return sheet


class Layout:
    """The columns of a log by their roles. The user's `columns` come before any heading.

    Args:
        sheet: The log's table.
        reading: One of `READINGS`.
        assets: The symbols that have prices.

    Attributes:
        used: The columns that were taken for each role, to tell the user.
    """

    def __init__(self, sheet: Sheet, reading: str, assets: Collection[str] = ()) -> None:
        if reading not in READINGS:
            raise unknown("reading", reading, READINGS)
        if re.fullmatch(_HEADINGS["exit"][0], plain(sheet.heading(sheet.date_column))):
            entries = [
                i for i, text in enumerate(sheet.header) if re.fullmatch(_ENTRY, plain(text))
            ]
            sheet = replace(sheet, date_column=entries[0]) if entries else sheet
        self.sheet = sheet = _without_coins(sheet) if reading == "fills" else sheet
        self.reading = reading
        self.assets = assets
        self.has_numbers = cache(sheet.has_numbers)  # which reads all of a column of text
        self.used: dict[str, list[int]] = {"dates": [sheet.date_column]}

    @cached_property
    def filled(self) -> list[int]:
        """The columns that hold anything, but for the dates and a DataFrame's own index."""
        sheet = self.sheet
        is_index = [i for i, heading in enumerate(sheet.header) if not heading]
        others = (i for i in range(sheet.width) if i != sheet.date_column and i not in is_index)
        return [i for i in others if any(cell != "" for cell in sheet.values(i))]

    def headed(self, *patterns: str) -> list[int]:
        """The columns that match the first pattern that any does. COST and RUN may be tickers."""
        headings = {i: self.sheet.heading(i) for i in self.filled}
        for pattern in patterns:
            wanted = re.compile(f"(?:{pattern}){_UNIT}").fullmatch
            found = [
                i
                for i, heading in headings.items()
                if heading not in self.assets
                if wanted(plain(heading)) or wanted(plain(self._leaf(heading)))
            ]
            if found:
                return found
        return []

    def _leaf(self, heading: str) -> str:
        """The last key in a heading such as "portfolio.cash", unless it is one asset's field."""
        *path, leaf = heading.split(".")
        return heading if any(part.isupper() for part in path) else leaf

    def named(self, role: str) -> list[int] | None:
        """The columns that the user gave a role, joined by +. None if they said nothing of it."""
        sheet = self.sheet
        if (text := sheet.named.get(role)) is None:
            return None
        return [] if text == NONE else locate_all(text, sheet.header, sheet.width, sheet.name)

    def find(self, role: str, *patterns: str) -> list[int]:
        """The columns of a role. `patterns` replace those of its usual headings."""
        named = self.named(role)
        return self.headed(*(patterns or _HEADINGS[role])) if named is None else named

    def take(self, role: str, columns: Iterable[int]) -> list[int]:
        """Note the columns that are read in a role, and give them back."""
        self.used[role] = list(columns)
        return self.used[role]

    @property
    def taken(self) -> list[int]:
        """The columns that have a role so far."""
        return [column for own in self.used.values() for column in own]

    def one(self, role: str, columns: list[int]) -> list[int]:
        """At most one of the columns. If they differ and the user named none, that is an error."""
        if len({tuple(self.sheet.values(i)) for i in columns}) > 1 and role not in self.sheet.named:
            problem = f"{self.sheet.name}: {self.quoted(columns)} could each be its {role}."
            raise self.refusal(problem, f"{role}=HEADING")
        return columns if role in self.sheet.named else columns[:1]

    def numeric(self, columns: Iterable[int]) -> list[int]:
        """Those of the columns that hold numbers."""
        return [i for i in columns if self.has_numbers(i)]

    def total(self, columns: Iterable[int]) -> Floats:
        """Each row's sum over the columns. It is NaN where all are blank."""
        parts = np.array([self.sheet.amounts(i) for i in columns]).reshape(-1, len(self.sheet.rows))
        return np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))

    def amounts(self, role: str, *patterns: str) -> Floats:
        """The numbers in the one column of a role, or NaN throughout if there is none."""
        return self.total(self.take(role, self.one(role, self.numeric(self.find(role, *patterns)))))

    def holding(self, is_meant: Callable[[str], object]) -> list[int]:
        """The columns of text in which every cell that is not blank passes a test."""
        texts = (i for i in self.filled if not self.has_numbers(i))
        return [i for i in texts if all(map(is_meant, set(self.sheet.column(i)) - {""}))]

    def exit_column(self) -> list[int]:
        """The column on which round trips end. One that only looks like it must be named."""
        sheet = self.sheet
        if "exit" in sheet.named or self.headed("high"):  # a bar has a closing time too
            return self.named("exit") or []
        if found := self.find("exit"):
            return found[:1]
        for column in (i for i in self.filled if not _NO_EXIT.search(plain(sheet.heading(i)))):
            texts = sheet.column(column)[:50]
            ends = [not cells.is_bare_number(text) and cells.any_moment(text) for text in texts]
            pairs = zip(ends, sheet.values(sheet.date_column), strict=False)
            lags = [
                end and end.date() != (cells.any_moment(cell) or end).date() for end, cell in pairs
            ]
            if sum(map(bool, lags)) > len(texts) / 2:
                problem = (
                    f"{sheet.name} has other days in {self.quoted([column])}, which may be when "
                    "each trade was closed. If they are not, name the exit as none."
                )
                raise self.refusal(problem, f"exit={sheet.heading(column)}")
        return []

    def fee_columns(self) -> list[int]:
        """The columns of numbers whose headings speak of fees."""
        if (named := self.named("fee")) is not None:
            return named
        headings = {i: self.sheet.heading(i) for i in self.numeric(self.filled)}
        words = {i: [*words_of(heading), plain(heading)] for i, heading in headings.items()}
        return [i for i in headings if any(map(_FEE.fullmatch, words[i]))]

    def quoted(self, columns: Iterable[int]) -> str:
        """Their headings, for a message."""
        return " and ".join(repr(self.sheet.heading(i)) for i in list(columns)[:6])

    def refusal(self, problem: str, example: str) -> InputError:
        """The error for a layout that needs `columns`, with an example such as "cash=3"."""
        return self.sheet.refusal(problem, f"log: {example}")

    def ticker_column(self) -> list[int]:
        """The column of tickers: one that is headed so, or else one that holds only symbols."""
        found = self.find("ticker")
        if "ticker" in self.sheet.named or len(found) == 1:
            return found[:1]
        priced = self.holding(lambda text: text == "CASH" or asset_among(text, self.assets))
        return ([i for i in found if i in priced] or found or priced)[:1]

    def values(self) -> tuple[dict[int, str], bool]:
        """The columns of values, each with its asset or its run, and whether they are assets'."""
        given = self.named("value")
        candidates = given or [i for i in self.filled if self.is_unknown(i)]
        wide = {} if self.reading in CURVES else self._by_asset(given or self.filled)
        headed = [] if given else self.headed(*_HEADINGS[self.reading])
        describes_orders = self.reading in BOOKS and self.headed(_SIDE)
        if wide and (len(wide) > 1 or not headed or describes_orders):
            self._check_priced([i for i in candidates if i not in wide], wide, bool(given))
            return wide, True
        if self.reading == "equity" and not given and self.named("worth"):
            return dict.fromkeys(self.find("worth")[:1], SOLE), False
        if headed:
            return dict.fromkeys(self.one("value", self._wholes(headed)), SOLE), False
        if not candidates and len(self.filled) == 1:
            candidates = self.filled
        if not candidates:
            problem = f"{self.sheet.name} has no clear column of {self.reading}."
            raise self.refusal(problem, "value=HEADING")
        several = len(candidates) > 1
        return {i: self.sheet.heading(i) if several else SOLE for i in candidates}, False

    def _wholes(self, columns: list[int]) -> list[int]:
        """A total that comes to another column when the cash is added gives way to that one."""
        if self.reading != "equity" or not (cash := self.numeric(self.find("cash"))):
            return columns
        numbers = {i: np.array(self.sheet.spare_numbers(i)) for i in self.numeric(self.filled)}

        def is_sum(whole: int, part: int) -> bool:
            gaps = np.abs(numbers[part] + numbers[cash[0]] - numbers[whole])
            fits = (gaps <= 1e-3 * numbers[whole])[~np.isnan(gaps)]
            return cash[0] not in (whole, part) and bool(fits.size and fits.all())

        return [
            next((j for j in numbers if is_sum(j, i)), i) for i in self.numeric(columns)
        ] or columns

    def is_unknown(self, column: int) -> bool:
        """Whether a column could hold values, since its heading gives it no other meaning."""
        heading = self.sheet.heading(column)
        if heading in self.assets:
            return True
        roles = ["repeat", "order", "cash", "margin", "deposit", "fee_rate", "starting_share"]
        roles += ["opening"] if self.reading in CURVES else ["worth"]
        if names_a_time(heading) or any(column in self.find(role) for role in roles):
            return False
        is_ticker = heading.isupper() and not self.sheet.heading(self.sheet.date_column).isupper()
        own = re.compile(f"({_OWN_WORDS.get(self.reading, '')})s?").fullmatch
        if not is_ticker and any(_ASIDE.fullmatch(w) and not own(w) for w in words_of(heading)):
            return False
        has_words = {"buy", "sell", "hold", "long", "short", "flat"}.intersection
        return self.has_numbers(column) or bool(
            self.reading in DECISIONS and has_words(map(plain, set(self.sheet.column(column))))
        )

    @cached_property
    def _symbols(self) -> dict[str, str]:
        roots = {bare_symbol(asset).partition(".")[0]: asset for asset in self.assets}
        return roots | {bare_symbol(asset): asset for asset in self.assets}

    def _split(self, heading: str) -> tuple[str, list[str]]:
        """The asset in a heading such as "positions.BRK.B.qty", and the words around it."""
        parts = re.findall(r"[^\W_]+", heading)[:8]
        spans = [(i, i + n) for n in (3, 2, 1) for i in range(len(parts) - n + 1)]
        for start, stop in sorted(spans, key=lambda span: parts[span[0]].islower()):
            if asset := self._symbols.get(bare_symbol(".".join(parts[start:stop]))):
                return asset, words_of(" ".join(parts[:start] + parts[stop:]))
        return asset_among(heading, self.assets) or SOLE, []

    def _by_asset(self, columns: Iterable[int]) -> dict[int, str]:
        """Those headed by a ticker, alone or with words that fit the reading."""
        fits = re.compile(f"({_BESIDE[self.reading]}|{_CONTAINERS})s?").fullmatch
        headings = {i: self.sheet.heading(i) for i in columns}
        splits = {
            i: self._split(heading)
            for i, heading in headings.items()
            if heading in self.assets or not _ASIDE.fullmatch(heading.lower())
        }
        splits = {i: (asset, words) for i, (asset, words) in splits.items() if asset}
        fitting = [i for i, (_, words) in splits.items() if all(map(fits, words))]
        if "value" in self.sheet.named:
            fitting = list(splits)
        elif not fitting and not self.headed(*_HEADINGS[self.reading]):  # as under a run's name
            fitting = [i for i in splits if self.is_unknown(i)]
        found: dict[str, list[int]] = {}
        for column in fitting:
            found.setdefault(splits[column][0], []).append(column)
        return {self.one("value", own)[0]: asset for asset, own in found.items()}

    def _check_priced(self, others: list[int], wide: dict[int, str], given: bool) -> None:
        """A column beside the assets', and not their parent, may be an asset with no prices."""
        sheet = self.sheet
        orders = [] if given else [*self.find("side"), *self.find("size")]
        shared = set.intersection(*({*self._split(sheet.heading(i))[1]} for i in wide))
        strangers = [
            i
            for i in others
            if i not in orders and not self._split(sheet.heading(i))[0]
            if given or shared <= {*words_of(sheet.heading(i))}
            if not all(sheet.heading(own).startswith(f"{sheet.heading(i)}>") for own in wide)
            if not self.has_numbers(i) or np.nan_to_num(sheet.spare_numbers(i)).any()
        ]
        if strangers:
            names = ", ".join(map(sheet.heading, strangers[:10]))
            problem = f"No prices are given for {names}, in {sheet.name}. Add them if it held any."
            raise self.refusal(problem, "value=" + "+".join(map(sheet.heading, list(wide)[:50])))

    def __str__(self) -> str:
        found = [
            f"{role} in {self.quoted(own) if len(own) <= 6 else f'{len(own)} columns'}"
            for role, own in self.used.items()
            if own
        ]
        return ", ".join(found)
