"""What the columns of a log mean. They are known by their headings, and never by their tool."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np

from fsra.data import cells, tickers
from fsra.data.cells import names_a_time, plain, words_of
from fsra.data.hints import NONE, locate_all
from fsra.data.sheet import Sheet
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
BALANCES = ("holdings", "values")  # each row states the whole account
CURVES = ("equity", "returns")
SOLE = ""  # stands for the asset of a log that names none

WHEN = "(d|ed)?(date|time|datetime|timestamp|at|dt|day)(utc)?"
_SIDE = "action|decision|signal|direction|side"
_UNITS = "unit|share|quantity|qty|contract"
_WORTH = (
    "(total|account|net|portfolio)*(equity(curve|value)?|worth|wealth|nav|liquidation(value)?)"
    "|netassetvalue|(portfolio|account|total)+(value|asset)"
)
_STOCK = "((total)?(market|positions?|holdings?|stocks?|invested|long|short)|assets?)+(value|val)"
_TRADER = "model|agent|strategy|llm|method|trader|entrant|bot"
_BALANCE = "(account|total)?balance"
_SUM = "(value|equity|balance|capital|nav)"
# For each role, patterns of plain headings, the best first. A reading's own is that of its values.
_WORDS_OR_NUMBERS: dict[str, tuple[str, ...]] = {
    "trades": ("trade|order", _SIDE, "position|weight|value"),
    "positions": ("(target)?(position|weight|exposure|allocation)|target", _SIDE, "trade"),
    "holdings": (r"holding|\w*held|\w*owned", "position(size|qty)?", _UNITS),
    "values": (_STOCK, "value|amount|position|holding|exposure|notional"),
    "equity": (_WORTH, "value|portfolio|capital", f"(end|ending|closing){_SUM}", _BALANCE),
    "returns": ("(daily|period|simple|net|strategy|portfolio|log)*(return|ret)|pctchange",),
    "run": (f"(run|experiment|account|{_TRADER})(name|id|key|label)?",),
    "repeat": ("repeat|seed|trial",),
    "order": ("(order|trade)?id|seq|sequence|step",),
    "ticker": (f"{tickers.HEADINGS.pattern}|security|market|product",),
    "side": (f"(order|trade|position|transaction)?({_SIDE}|type)|buysell|transcode|operation",),
    "status": ("(order|trade|fill)?(status|state)|(is|was)?(executed|filled)|success",),
    "exit": (f"(exit|close|closing|sell|end){WHEN}|(date|time)(out|closed|sold)",),
}
_NUMBERS: dict[str, tuple[str, ...]] = {
    "size": (f"(order|trade)?(size|amount|notional|value|{_UNITS}|lot)|fraction|weight|percent",),
    "price": ("(avg|average|fill|filled|exec|executed|execution|trade|t|unit)*(price|px)",),
    "cash": ("cash(balance|after|left)?|(available|remaining|total|ending)cash", "balance|usdt?"),
    "margin": ("(margin|collateral)(used|held)?|(used|reserved|frozen|locked)(margin|cash)",),
    "part": (f"{_STOCK}|position|holding|invested|unreali[sz]ed\\w*|cash(balance)?|balance",),
    "worth": (_WORTH,),
    "opening": (f"(initial|start|starting|beginning|opening){_SUM}",),
    "deposit": (
        "(net|total|cum|cumulative|external|capital)*"
        "(deposit|withdrawal|contribution|(cash|in|out)?flow|transfer)|depositswithdrawal",
    ),
    "fee_rate": ("(fee|commission)rate",),
    "starting_share": ("startingshare",),
}
_FEE = re.compile(
    r"(fee|\w*commission|comm|tax|taxe|brokerage|charge|duty|levy|swap|gebuhr(en)?|frais)s?"
    r"|(transaction|trading|borrow)costs?|手续费|佣金|印花税|过户费"
)
_ENTRY = re.compile(f"(entry|open|buy|start){WHEN}")
_NO_EXIT = re.compile("settle|expir|matur|updat|creat|submit|fill|exec|process|report|news|data")
# The words that may stand beside a ticker, in the heading of its values.
_BESIDE = {
    "trades": "action|trade|order|signal|decision",
    "positions": "action|signal|target|position|weight|w|allocation",
    "holdings": f"position|holding|held|balance|asset|amount|size|{_UNITS}",
    "values": "position|holding|balance|asset|amount|market|value|exposure|notional",
}
_CONTAINERS = "portfolio|account|state|book|after|usdt?|pct"
# With one of these words, a column holds neither an asset's values nor a run's, unless it is the
# reading's own word.
_ASIDE = re.compile(
    r"(id|index|step|n|unnamed|amount|price|px|open|high|low|close|volume|confidence|fee|cost|rate"
    r"|commission|return|ret|pnl|pl|profit|roi|drawdown|benchmark|cash|total|count|num|score|margin"
    r"|reason|reasoning|note|comment|leverage|weight|value|token|latency|sharpe)s?"
)
_OWN_WORDS = {"positions": "weight", "values": "value|amount", "equity": "value|total|price"}
_OWN_WORDS |= {"returns": "return|ret", "holdings": "amount"}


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


class Layout:
    """The columns of a log by their roles. The user's `columns` come before any heading.

    Args:
        sheet: The log's table.
        reading: One of `READINGS`.
        assets: The symbols that have prices.

    Attributes:
        headings: Of the columns that hold anything, but for the dates and a DataFrame's index.
        numeric: Those of them that hold numbers.
        used: The columns that were taken for each role, to tell the user.
    """

    def __init__(self, sheet: Sheet, reading: str, assets: Collection[str] = ()) -> None:
        if reading not in READINGS:
            raise unknown("reading", reading, READINGS)
        if re.fullmatch(_WORDS_OR_NUMBERS["exit"][0], plain(sheet.heading(sheet.date_column))):
            entries = (i for i, text in enumerate(sheet.header) if _ENTRY.fullmatch(plain(text)))
            sheet = replace(sheet, date_column=next(entries, sheet.date_column))
        self.sheet, self.reading, self.assets = sheet, reading, assets
        aside = [sheet.date_column, *(i for i, heading in enumerate(sheet.header) if not heading)]
        filled = (i for i in range(sheet.width) if any(cell != "" for cell in sheet.values(i)))
        self.headings = {i: sheet.heading(i) for i in filled if i not in aside}
        self.numeric = [i for i in self.headings if sheet.has_numbers(i)]
        self.used: dict[str, list[int]] = {"dates": [sheet.date_column]}
        self._symbols = {bare_symbol(asset).partition(".")[0]: asset for asset in assets}
        self._symbols |= {bare_symbol(asset): asset for asset in assets}

    def __str__(self) -> str:
        return ", ".join(
            f"{role} in {self.quoted(own) if len(own) <= 6 else f'{len(own)} columns'}"
            for role, own in self.used.items()
            if own
        )

    def quoted(self, columns: Iterable[int]) -> str:
        """Their headings, for a message."""
        return " and ".join(repr(self.sheet.heading(i)) for i in list(columns)[:6])

    def refusal(self, problem: str, example: str) -> InputError:
        """The error for a log that needs `columns`, with an example such as "cash=3"."""
        return self.sheet.refusal(f"{self.sheet.name} {problem}", example)

    def headed(self, *patterns: str, numbers: bool = False) -> list[int]:
        """The columns, or those of `numbers`, that match the first pattern that any does.

        A unit may follow. "portfolio.cash" is cash too, but not "AAPL.cash", nor the ticker COST.
        """
        for pattern in patterns:
            wanted = re.compile(f"(?:{pattern})s?(pct|percent|usd|usdt|eur)?").fullmatch
            found = []
            for i in self.numeric if numbers else self.headings:
                *path, leaf = (heading := self.headings[i]).split(".")
                is_leaf = wanted(plain(leaf)) and not any(part.isupper() for part in path)
                if (is_leaf or wanted(plain(heading))) and heading not in self.assets:
                    found.append(i)
            if found:
                return found
        return []

    def named(self, role: str) -> list[int] | None:
        """The columns that the user gave a role, joined by +. None if they said nothing of it."""
        sheet = self.sheet
        if (text := sheet.named.get(role)) is None:
            return None
        return [] if text == NONE else locate_all(text, sheet.header, sheet.width, sheet.name)

    def find(self, role: str, *patterns: str) -> list[int]:
        """The columns of a role. `patterns` replace those of its usual headings."""
        if (named := self.named(role)) is not None:
            return named
        patterns = patterns or _WORDS_OR_NUMBERS.get(role) or _NUMBERS[role]
        return self.headed(*patterns, numbers=role not in _WORDS_OR_NUMBERS)

    def holding(self, is_meant: Callable[[str], object]) -> list[int]:
        """The columns of text in which every cell that is not blank passes a test."""
        texts = (i for i in self.headings if i not in self.numeric)
        return [i for i in texts if all(map(is_meant, set(self.sheet.column(i)) - {""}))]

    def one(self, role: str, columns: list[int]) -> list[int]:
        """At most one of the columns. If they differ and the user named none, that is an error."""
        if role in self.sheet.named:
            return columns
        if len({tuple(self.sheet.values(i)) for i in columns}) > 1:
            problem = f"could have its {role} in each of {self.quoted(columns)}."
            raise self.refusal(problem, f"{role}=HEADING")
        return columns[:1]

    def take(self, role: str, columns: Iterable[int]) -> list[int]:
        """Note the columns that are read in a role, and give them back."""
        self.used[role] = list(columns)
        return self.used[role]

    def unused(self, *roles: str) -> list[int]:
        """The columns that have no role so far, and that these roles would not take."""
        known = {i for own in (*self.used.values(), *map(self.find, roles)) for i in own}
        return [i for i in self.headings if i not in known]

    def total(self, columns: Iterable[int]) -> Floats:
        """Each row's sum over the columns. It is NaN where all are blank."""
        parts = np.array([self.sheet.amounts(i) for i in columns]).reshape(-1, len(self.sheet.rows))
        return np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))

    def amounts(self, role: str, *patterns: str) -> Floats:
        """The numbers in the one column of a role, or NaN throughout if there is none."""
        return self.total(self.take(role, self.one(role, self.find(role, *patterns))))

    def spare(self, column: int) -> Floats:
        """The numbers of a column that can be done without. What cannot be read is 0."""
        return np.nan_to_num(self.sheet.spare_numbers(column))

    def fee_columns(self) -> list[int]:
        """The columns of numbers whose headings speak of fees."""
        if (named := self.named("fee")) is not None:
            return named
        words = {i: [*words_of(self.headings[i]), plain(self.headings[i])] for i in self.numeric}
        return [i for i in words if any(map(_FEE.fullmatch, words[i]))]

    def ticker_column(self) -> list[int]:
        """The column of tickers: one that is headed so, or else one that holds only symbols."""
        if len(found := self.find("ticker")) == 1 or "ticker" in self.sheet.named:
            return found[:1]
        priced = self.holding(lambda text: text == "CASH" or asset_among(text, self.assets))
        return ([i for i in found if i in priced] or found or priced)[:1]

    def exit_column(self) -> list[int]:
        """The column on which round trips end. One that only looks like it must be named."""
        if "exit" in self.sheet.named or self.headed("high"):  # a bar has a closing time too
            return self.named("exit") or []
        if found := self.find("exit"):
            return found[:1]

        def days(column: int) -> list[object]:
            return [
                at and at.date() for at in map(cells.any_moment, self.sheet.values(column)[:50])
            ]

        for i, heading in self.headings.items():
            if i not in self.numeric and not _NO_EXIT.search(plain(heading)):
                pairs = zip(days(i), days(self.sheet.date_column), strict=True)
                if np.mean([end not in (None, start) for end, start in pairs]) > 0.5:
                    raise self.refusal(
                        f"has other days in {heading!r}, which may be when each trade was closed. "
                        "If they are not, name the exit as none.",
                        f"exit={heading}",
                    )
        return []

    def is_unknown(self, column: int) -> bool:
        """Whether a column could hold values, since its heading gives it no other meaning."""
        if (heading := self.headings[column]) in self.assets:
            return True
        roles = ["repeat", "order", "cash", "margin", "deposit", "fee_rate", "starting_share"]
        roles += ["opening" if self.reading in CURVES else "worth"]
        if names_a_time(heading) or any(column in self.find(role) for role in roles):
            return False
        is_ticker = heading.isupper() and not self.sheet.heading(self.sheet.date_column).isupper()
        own = re.compile(f"({_OWN_WORDS.get(self.reading, '')})s?").fullmatch
        if not is_ticker and any(_ASIDE.fullmatch(w) and not own(w) for w in words_of(heading)):
            return False
        if column in self.numeric or self.reading not in DECISIONS:
            return column in self.numeric
        words = set(map(plain, set(self.sheet.column(column))))
        return not words.isdisjoint(("buy", "sell", "hold", "long", "short", "flat"))

    def value_columns(self) -> tuple[str, dict[int, str]]:
        """Whether each column of values is an "asset" or a "run", and the name of each."""
        given = self.named("value")
        spare = given or [i for i in self.headings if self.is_unknown(i)]
        wide = {} if self.reading in CURVES else self._by_asset(given or self.headings)
        headed = [] if given else self.find(self.reading)
        describes_orders = self.reading in BALANCES and self.headed(_SIDE)
        if wide and (len(wide) > 1 or not headed or describes_orders):
            self._check_priced([i for i in spare if i not in wide], wide, bool(given))
            return "asset", wide
        if self.reading == "equity" and not given:
            headed = (self.named("worth") or [])[:1] or [*map(self._whole, headed)]
        found = self.one("value", headed) or spare or [*self.headings] * (len(self.headings) == 1)
        if not found:
            raise self.refusal(f"has no clear column of {self.reading}.", "value=HEADING")
        return "run", {i: self.sheet.heading(i) if len(found) > 1 else SOLE for i in found}

    def _whole(self, column: int) -> int:
        """A total that comes to another column when the cash is added gives way to that one."""
        for cash in self.find("cash")[:1]:
            total = np.add(self.sheet.spare_numbers(column), self.sheet.spare_numbers(cash))
            for other in self.numeric if cash != column else ():
                gaps = np.abs(total - self.sheet.spare_numbers(other))
                fits = (gaps <= 1e-3 * total)[~np.isnan(gaps)]
                if other != cash and fits.size and fits.all():
                    return other
        return column

    def _split(self, column: int) -> tuple[str, list[str]]:
        """The asset in a heading such as "positions.BRK.B.qty", and the words around it."""
        parts = re.findall(r"[^\W_]+", heading := self.sheet.heading(column))[:8]
        spans = [(i, i + n) for n in (3, 2, 1) for i in range(len(parts) - n + 1)]
        for start, stop in sorted(spans, key=lambda span: parts[span[0]].islower()):
            if asset := self._symbols.get(bare_symbol(".".join(parts[start:stop]))):
                return asset, words_of(" ".join(parts[:start] + parts[stop:]))
        return asset_among(heading, self.assets) or SOLE, []

    def _by_asset(self, columns: Iterable[int]) -> dict[int, str]:
        """Those headed by a ticker, alone or with words that fit the reading."""
        fits = re.compile(f"({_BESIDE[self.reading]}|{_CONTAINERS})s?").fullmatch
        splits = {
            i: split
            for i in columns
            if (heading := self.sheet.heading(i)) in self.assets
            or not _ASIDE.fullmatch(heading.lower())
            if (split := self._split(i))[0]
        }
        is_named = "value" in self.sheet.named
        fitting = [i for i, (_, words) in splits.items() if is_named or all(map(fits, words))]
        if not fitting and not self.find(self.reading):  # as under a run's name
            fitting = [i for i in splits if self.is_unknown(i)]
        found: dict[str, list[int]] = {}
        for column in fitting:
            found.setdefault(splits[column][0], []).append(column)
        return {self.one("value", own)[0]: asset for asset, own in found.items()}

    def _check_priced(self, others: list[int], wide: dict[int, str], given: bool) -> None:
        """A column beside the assets', and not their parent, may be an asset with no prices."""
        heading, orders = self.sheet.heading, [*self.find("side"), *self.find("size")]
        shared = set.intersection(*({*self._split(i)[1]} for i in wide))
        strangers = [
            heading(i)
            for i in others
            if not self._split(i)[0] and (i not in self.numeric or self.spare(i).any())
            if given or (i not in orders and shared <= {*words_of(heading(i))})
            if not all(heading(own).startswith(f"{heading(i)}>") for own in wide)
        ]
        if strangers:
            raise self.refusal(
                f"may hold {', '.join(strangers[:10])}, for which no prices are given. Add them if "
                "it held any.",
                "value=" + "+".join(map(heading, list(wide)[:50])),
            )
