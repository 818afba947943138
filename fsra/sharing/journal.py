"""A journal of forward decisions: a folder of JSON entries, each chained to the one before.

An entry's `hash` is the SHA-256 of its other keys, as ASCII JSON with sorted keys and no spaces.
That shows if one was edited or lost. It cannot show when one was written: the clock is the user's.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import reduce
from pathlib import Path
from statistics import median
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer

from fsra import paths
from fsra.errors import InputError
from fsra.files import digest, read_text, write_text
from fsra.lab.jobs import Job
from fsra.market import DAY, Allocation, Article, Bar, Basket, Decision, Filing, Market, Window
from fsra.market.market import LONG_WEEKEND
from fsra.protocol import Costs
from fsra.run import Labels, Run
from fsra.run.results import Results

FORMAT = 2  # 1 had no file of the last hash, kept every article, and fixed less in its plan
LAST_HASH = "last_hash.txt"
REGIME = "forward"  # the name of a journal's window in tables
LATE, REHEARSAL = "late", "rehearsal"
_ABOUT = ("name", "kind", "timing", "currency", "synthetic", "allow_gaps")
_OVERLAP = 21  # days compared, to tell a file that was adjusted from one that was corrected
_RESCALED = 1e-3  # a smaller change of scale is rounding
_LAST_CLOSE = timedelta(hours=20)  # New York's in summer, after midnight UTC


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _comparable(row: Mapping[str, float]) -> dict[str, float | None]:
    return {name: _finite(number) for name, number in row.items()}


_Number = Annotated[  # JSON has null for NaN
    float, BeforeValidator(lambda own: math.nan if own is None else own), PlainSerializer(_finite)
]


class Snapshot(BaseModel):
    """What was new in one asset's files on a day. Their sum is all that a journal has seen of it.

    A price, once seen, never changes. Late statistics and filings count from the day that they
    came, and late articles are not shown.
    """

    scale: float  # the journal's prices over the file's, after a split or a dividend
    prices: dict[date, _Number]
    statistics: dict[date, dict[str, _Number]]
    news: dict[date, list[tuple[str, ...]]]  # the fields of each `Article`
    filings: list[tuple[date, str, str]]  # those of each `Filing`
    bars: dict[date, tuple[_Number, ...]]  # those of a `Bar`, less its day
    notes: list[str] | None = None  # on how the files were read, if they have changed
    about: dict[str, Any] = {}  # the market's own settings, on the first day
    texts: str = ""  # a hash of the articles and filings, where it stands in for them

    def __add__(self, new: Self) -> Self:
        by_day = ("prices", "statistics", "news", "bars")
        both = {name: getattr(self, name) | getattr(new, name) for name in by_day}
        both["filings"] = self.filings + new.filings
        both["notes"] = self.notes if new.notes is None else new.notes
        return new.model_copy(update={**both, "about": self.about or new.about})

    def new_in(self, files: Market, day: date, earlier_news: Sequence[date]) -> "Snapshot":
        """What a decision on `day` may know of `files`, and this lacks, on this one's scale."""
        position, last = files.index(day), max(self.prices, default=date.min)
        prices = dict(zip(files.days, files.prices, strict=True))
        # A split rescales all earlier prices, and a correction only a few. The median tells.
        latest = list(self.prices.items())[-_OVERLAP:]
        ratios = [seen / prices[on] for on, seen in latest if seen > 0 and prices.get(on, 0) > 0]
        scale = median(ratios) if len(ratios) > 2 else self.scale
        finished = day if files.timing == "close" else day - DAY
        filings = (astuple(filing) for filing in files.filings if filing.day < day)
        return Snapshot(
            scale=scale,
            prices={on: scale * price for on, price in prices.items() if last < on <= day},
            statistics={
                on: dict(row)
                for on, row in files.statistics.items()
                if on < day and _comparable(row) != _comparable(self.statistics.get(on, {}))
            },
            news={
                on: [astuple(article) for article in files.news.get(on, ())]
                for on in (*earlier_news, *files.fresh_days(position))
                if on not in self.news
            },
            filings=[filing for filing in filings if filing not in self.filings],
            bars={
                bar.day: bar.scaled(bar.day, scale)[1:]
                for bar in files.bars
                if bar.day <= finished and bar.day not in self.bars
            },
            notes=None if list(files.notes) == (self.notes or []) else list(files.notes),
            about={} if self.about else {key: getattr(files, key) for key in _ABOUT},
        )

    def stored(self) -> dict[str, Any]:
        """As an entry's JSON holds it."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def without_texts(self) -> Self:
        """With a hash for its articles and filings, which are others' and only an agent needs."""
        stored = self.stored()
        texts = digest([stored["news"], stored["filings"]])
        return self.model_copy(update={"news": {}, "filings": [], "texts": texts})

    def market(self, symbol: str) -> Market:
        """The market of this symbol, with what is here and no more."""
        return Market(
            symbol,
            list(self.prices),
            list(self.prices.values()),
            statistics=self.statistics,
            news={on: [Article(*fields) for fields in own] for on, own in self.news.items()},
            filings=tuple(Filing(*fields) for fields in self.filings),
            bars=[Bar(on, *numbers) for on, numbers in self.bars.items()],
            **self.about,
        )


NOTHING = Snapshot(scale=1.0, prices={}, statistics={}, news={}, filings=[], bars={})
Seen = dict[str, Snapshot]  # one asset, or each of a basket's, by its symbol


def joined(seen: Seen, new: Seen) -> Seen:
    """All that was seen, once a day's snapshots are added."""
    return {symbol: seen.get(symbol, NOTHING) + own for symbol, own in new.items()}


def market_of(name: str, seen: Seen) -> Market:
    """The asset or the basket of this name, as it was seen."""
    markets = {symbol: own.market(symbol) for symbol, own in seen.items()}
    return markets[name] if name in markets else Basket(markets, name)


class Decided(BaseModel):
    """One strategy's `Decision`, as it is stored."""

    strategy: str
    action: float | None
    target: bool
    weights: dict[str, float] | None  # of a basket's assets

    @classmethod
    def of(cls, strategy: str, decision: Decision, market: Market) -> Self:
        """The stored form of a strategy's decision in this market."""
        targets = getattr(decision, "targets", None)
        weights = None if targets is None else dict(zip(market.markets, targets, strict=True))
        return cls(
            strategy=strategy, action=decision.action, target=decision.target, weights=weights
        )

    def __str__(self) -> str:
        if self.weights is not None:
            did = ", ".join(f"{symbol} {weight:+z.2f}" for symbol, weight in self.weights.items())
        elif self.action is None:
            did = "no decision"
        else:
            did = f"{'position ' if self.target else ''}{self.action:+z.2f}"
        return f"{self.strategy}: {did}"

    def decision(self, market: Market) -> Decision:
        """The decision, as an account in this market takes it."""
        if self.weights is not None:
            return Allocation.of(self.weights, market.markets)
        return (Allocation if market.is_basket else Decision)(self.action, target=self.target)


class JournalEntry(BaseModel):
    """One day of one asset or basket."""

    asset: str
    day: date
    time: Annotated[datetime, PlainSerializer(datetime.isoformat)]  # by this machine's clock
    late: bool  # whether the files already had a later day's price
    decisions: list[Decided] = []  # of each strategy, model and repeat; none in the closing entry
    seen: dict[str, Annotated[Snapshot, PlainSerializer(Snapshot.stored)]] = Field(repr=False)
    replies: list[Any] = Field(default=[], repr=False)  # so that the journal needs no cache
    plan: dict[str, Any] | None = Field(default=None, repr=False)  # in each format's first entry
    previous: str = ""  # the hash of the entry before
    format: int = FORMAT
    hash: str = ""


def _read_entry(path: Path, previous: str) -> JournalEntry:
    cure = "Restore it from a copy, or start a new journal in another folder."
    text = read_text(path)
    try:
        stored = json.loads(text)
        if stored["format"] not in range(1, FORMAT + 1):
            problem, cure = f"has format {stored['format']!r}", "Upgrade fsra."
        elif (stated := stored.pop("hash")) != digest(stored):
            problem = "was changed after it was written: its hash differs"
        elif stored["previous"] != previous:
            problem = "follows an entry that is missing or was replaced"
        else:
            return JournalEntry(**stored, hash=stated)
    except (ValueError, KeyError, TypeError, RecursionError):
        problem = "is not a whole entry of a journal"
    raise InputError(f"{path} {problem}. {cure}")


class Journal:
    """A forward test's entries. Opening it checks every hash, and needs only its folder.

    Args:
        folder: Where `fsra.forward` keeps it.

    Attributes:
        entries: Each `JournalEntry`, oldest first.
        added: Those that were written since it was opened.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.entries: list[JournalEntry] = []
        self.added: list[JournalEntry] = []
        for path in sorted(self.folder.glob(f"{'[0-9]' * 6}_*.json")):
            self.entries.append(_read_entry(path, self.head))
        # A chain cannot show that its end is lost, so the last hash is kept beside it.
        last = self.folder / LAST_HASH
        if last.exists() or any(entry.format > 1 for entry in self.entries):
            # A run that was killed between its two writes leaves the hash before the last.
            ends = ["none", *(entry.hash for entry in self.entries)][-2:]
            if not last.exists() or read_text(last).strip() not in ends:
                raise InputError(
                    f"{self.folder} ends at entry {len(self.entries)}, which {LAST_HASH} does not "
                    "name. An entry is missing, or that file is missing or old. Restore it from a "
                    "copy, or start a new journal in another folder."
                )

    def __repr__(self) -> str:
        return f"Journal in {self.folder}: {len(self.entries)} entries, last hash {self.head}"

    @property
    def head(self) -> str:
        """The last entry's hash, which stands for the whole journal."""
        return self.entries[-1].hash if self.entries else ""

    @property
    def plan(self) -> Mapping[str, Any]:
        """What the first entry fixed: the `study`, the `days`, and each asset's `strategies`."""
        if not (self.entries and self.entries[0].plan):
            raise InputError(
                f"{self.folder} holds no journal. Start one with: fsra forward STRATEGY --study S "
                f"--journal {self.folder}"
            )
        return next(entry.plan for entry in reversed(self.entries) if entry.plan)

    def of(self, asset: str) -> list[JournalEntry]:
        """The entries of one asset or basket."""
        return [entry for entry in self.entries if entry.asset == asset]

    def seen(self, asset: str) -> Seen:
        """All that was seen of an asset, or of each in a basket."""
        return reduce(joined, (entry.seen for entry in self.of(asset)), Seen())

    def append(self, entry: JournalEntry) -> None:
        """Chain an entry to the last one, and write it in one step."""
        entry.previous = self.head
        stored = entry.model_dump(mode="json", exclude={"hash"})
        entry.hash = digest(stored)
        name = paths.slug(f"{len(self.entries) + 1:06}", entry.day, entry.asset)
        text = json.dumps({"hash": entry.hash, **stored}, indent=1)
        write_text(self.folder / LAST_HASH, f"{self.head or 'none'}\n")
        write_text(self.folder / f"{name}.json", f"{text}\n")
        write_text(self.folder / LAST_HASH, f"{entry.hash}\n")
        self.entries.append(entry)
        self.added.append(entry)

    def marks(self, asset: str) -> dict[date, str]:
        """The days that are left out of an asset's clean record, each as "late" or "rehearsal".

        A rehearsal was written when its outcome could be known. That is from midnight UTC before
        the next open, or from the next close, which for a stock is taken as 20:00 UTC.
        """
        if not (entries := self.of(asset)):
            return {}
        markets = [own.about for own in entries[0].seen.values()]
        is_coin = all(own["kind"] == "cryptocurrency" for own in markets)
        step, close = (DAY, DAY) if is_coin else (LONG_WEEKEND, _LAST_CLOSE)
        wait = close if markets[0]["timing"] == "close" else timedelta()
        next_days = [*(entry.day for entry in entries[1:]), entries[-1].day + step]
        return {
            entry.day: LATE if entry.late else REHEARSAL
            for entry, next_day in zip(entries, next_days, strict=True)
            if entry.decisions
            if entry.late or entry.time >= datetime.combine(next_day, time(), UTC) + wait
        }

    def notes(self, asset: str) -> list[str]:
        """What a reader must know of an asset's days. Its runs carry these too."""
        found, marks = [], self.marks(asset)
        if late := [day for day in marks if marks[day] == LATE]:
            found.append(f"{asset}: {len(late)} missed and decided late, first {late[0]}.")
        if rehearsed := len(marks) - len(late):
            found.append(
                f"{asset}: {rehearsed} of the days were decided after their outcome could be "
                "known, by this machine's clock. Those are a rehearsal, and no forward test."
            )
        for symbol, seen in self.seen(asset).items():
            if abs(seen.scale - 1) > _RESCALED:
                found.append(
                    f"The file's prices of {symbol} were rescaled, as after a split or a dividend. "
                    f"The journal keeps its own scale: the file's times {seen.scale:.6g}."
                )
            found += seen.notes or ()
            news = {own.day: own.seen[symbol].news for own in self.of(asset) if own.replies}
            quiet = [day for day in news if not any(news[day].values())]
            if quiet and any(news.values()):  # only an agent that reads news has any stored
                found.append(f"{symbol}: {len(quiet)} of the days had no news, first {quiet[0]}.")
        return list(dict.fromkeys(found))

    def results(self) -> Results:
        """A run for each strategy, through all its decisions that have an outcome, late or not."""
        return Results(tuple(run for asset in self.plan["strategies"] for run in self._runs(asset)))

    def _runs(self, asset: str) -> Iterator[Run]:
        entries = self.of(asset)
        if len(entries) < 2:
            return
        market, notes = market_of(asset, self.seen(asset)), self.notes(asset)
        window = Window(entries[0].day, entries[-1].day)
        place = (self.plan["study"], asset, REGIME, str(window.start), str(window.end))
        decided = {(entry.day, own.strategy): own for entry in entries for own in entry.decisions}
        for name, fixed in self.plan["strategies"][asset].items():

            def strategy(view: Any, name: str = name) -> Decision:
                return decided[view.day, name].decision(market)

            labels, settings = Labels(*place, **fixed["labels"]), fixed["settings"]
            costs = Costs(**settings["costs"])
            job = Job(labels, market, window, strategy, costs, settings["leading_zero"])
            yield replace(job.finish(job.account().play(strategy)), strategy=None, caveats=notes)
