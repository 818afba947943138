"""A journal of forward decisions: a folder of JSON entries, each chained to the one before.

An entry's `hash` is the SHA-256 of its other keys, as ASCII JSON with sorted keys and no spaces.
That shows if one was edited or lost. It cannot show when one was written: the clock is the user's.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fsra import paths
from fsra.errors import InputError
from fsra.files import digest, read_text, write_text
from fsra.lab.jobs import Job
from fsra.llm.records import Record
from fsra.market import DAY, Allocation, Decision, Market, Window, as_day
from fsra.protocol import Costs
from fsra.run import Labels, Run
from fsra.run.results import Results
from fsra.sharing.snapshots import RESCALED, AllSeen, Snapshot, market_of, seen_in
from fsra.simulator import simulate

FORMAT = 2  # 1 had no file of the last hash, kept every article, and fixed less in its plan
LAST_HASH = "last_hash.txt"
REGIME = "forward"  # the name of a journal's window in tables
_LONG_WEEKEND = 4 * DAY
_LAST_CLOSE = timedelta(hours=20)  # New York's in summer, after midnight UTC


class Decided(NamedTuple):
    """One strategy's decision, as it is stored."""

    strategy: str
    action: float | None
    target: bool = False
    weights: Mapping[str, float] | None = None  # of a basket's assets

    @classmethod
    def of(cls, strategy: str, decision: Decision, market: Market) -> Decided:
        """The stored form of a strategy's decision in this market."""
        targets = getattr(decision, "targets", None)
        weights = None
        if market.is_basket and targets is not None:
            weights = dict(zip(market.markets, targets.tolist(), strict=True))
        return cls(strategy, decision.action, decision.target, weights)

    def decision(self, market: Market) -> Decision:
        """The decision, as an account in this market takes it."""
        if not market.is_basket:
            return Decision(self.action, target=self.target)
        if self.weights is None:
            return Allocation(self.action, target=self.target)
        return Allocation.of(self.weights, market.markets)


@dataclass(frozen=True)
class JournalEntry:
    """One day of one asset or basket.

    Args:
        asset: Its symbol or name.
        day: The day that was decided.
        time: When the entry was written, by this machine's clock.
        late: Whether the files already had a later day's price.
        decisions: One for each strategy, model and repeat. The closing entry has none.
        seen: What was new in each asset's files.
        replies: The models' replies, so that the journal needs no cache.
        plan: In the first entry only: the strategies, their settings and the number of days.
            The first entry of a newer format holds it again.
        previous: The hash of the entry before.
        hash: SHA-256 of all the rest, as canonical JSON.
        format: The version of the entry's format.
    """

    asset: str
    day: date
    time: datetime
    late: bool
    decisions: Sequence[Decided]
    seen: Mapping[str, Snapshot] = field(repr=False)
    replies: Sequence[Record] = field(repr=False)
    plan: Mapping[str, Any] | None = field(default=None, repr=False)
    previous: str = ""
    hash: str = ""
    format: int = FORMAT

    def stored(self) -> dict[str, Any]:
        """The entry as it is written, less its hash."""
        kept = {key: own for key, own in vars(self).items() if key != "hash"}
        decisions = [decided._asdict() for decided in self.decisions]
        return kept | {"day": str(self.day), "time": self.time.isoformat(), "decisions": decisions}


def _read_entry(path: Path, previous: str) -> JournalEntry:
    cure = "Restore it from a copy, or start a new journal in another folder."
    try:
        stored = json.loads(read_text(path))
        if stored["format"] not in range(1, FORMAT + 1):
            raise InputError(
                f"{path} has format {stored['format']!r}; this fsra reads up to {FORMAT}. Upgrade "
                "fsra."
            )
        if digest({key: own for key, own in stored.items() if key != "hash"}) != stored["hash"]:
            raise InputError(f"{path} was changed after it was written: its hash differs. {cure}")
        if stored["previous"] != previous:
            raise InputError(f"The entry before {path} is missing or was replaced. {cure}")
        stored["day"] = as_day(stored["day"])
        stored["time"] = datetime.fromisoformat(stored["time"])
        stored["decisions"] = [Decided(**decided) for decided in stored["decisions"]]
        return JournalEntry(**stored)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a whole entry of a journal. {cure}") from None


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
        self._check_end()

    def _check_end(self) -> None:
        """A chain cannot show that its end is lost, so the last hash is kept beside it."""
        path = self.folder / LAST_HASH
        if not (path.exists() or any(entry.format > 1 for entry in self.entries)):
            return
        cure = "Restore that from a copy, or start a new journal in another folder."
        if not path.exists():
            raise InputError(f"{path} is missing, so entries may be too. {cure}")
        # A run that was killed between its two writes leaves the hash before the last.
        known = ["none", *(entry.hash for entry in self.entries)]
        if read_text(path).strip() not in known[-2:]:
            raise InputError(
                f"{self.folder} ends at entry {len(self.entries)}, which is not the one that "
                f"{LAST_HASH} names. An entry is missing, or that file is old. {cure}"
            )

    def _mark_end(self) -> None:
        write_text(self.folder / LAST_HASH, f"{self.head or 'none'}\n")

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

    def append(self, entry: JournalEntry) -> None:
        """Chain an entry to the last one, and write it in one step."""
        entry = replace(entry, previous=self.head)
        entry = replace(entry, hash=digest(entry.stored()))
        name = paths.slug(f"{len(self.entries) + 1:06}", entry.day, entry.asset)
        text = json.dumps({"hash": entry.hash, **entry.stored()}, indent=1)
        self._mark_end()
        write_text(self.folder / f"{name}.json", text + "\n")
        self.entries.append(entry)
        self.added.append(entry)
        self._mark_end()

    def late(self, asset: str) -> list[date]:
        """The days that were missed, and decided once the files had a later price."""
        return [entry.day for entry in self.of(asset) if entry.decisions and entry.late]

    def rehearsed(self, asset: str) -> list[date]:
        """The other days whose decisions were written when their outcome could be known.

        That is from midnight UTC before the next open, or from the next close, which for a stock
        is taken as 20:00 UTC.
        """
        entries = self.of(asset)
        if not entries:
            return []
        about = next(iter(entries[0].seen.values()))["about"]
        is_coin = about["kind"] == "cryptocurrency"
        after = [entry.day for entry in entries[1:]]
        after.append(entries[-1].day + (DAY if is_coin else _LONG_WEEKEND))
        wait = timedelta() if about["timing"] == "open" else DAY if is_coin else _LAST_CLOSE
        return [
            entry.day
            for entry, day in zip(entries, after, strict=True)
            if entry.decisions and not entry.late
            if entry.time >= datetime.combine(day, time(), UTC) + wait
        ]

    def notes(self, asset: str) -> list[str]:
        """What a reader must know of an asset's days. Its runs carry these too."""
        found = []
        if late := self.late(asset):
            found.append(f"{asset}: {len(late)} missed and decided late, first {late[0]}.")
        if rehearsed := self.rehearsed(asset):
            found.append(
                f"{asset}: {len(rehearsed)} of the days were decided after their outcome could be "
                "known, by this machine's clock. Those are a rehearsal, and no forward test."
            )
        for symbol, seen in self.seen(asset).items():
            if abs(seen.scale - 1) > RESCALED:
                found.append(
                    f"The file's prices of {symbol} were rescaled, as after a split or a dividend. "
                    f"The journal keeps its own scale: the file's times {seen.scale:.6g}."
                )
            found += seen.notes
            if quiet := _without_news(self.of(asset), symbol):
                found.append(f"{symbol}: {len(quiet)} of the days had no news, first {quiet[0]}.")
        return list(dict.fromkeys(found))

    def seen(self, asset: str) -> AllSeen:
        """All that was seen of an asset, or of each in a basket."""
        return seen_in(entry.seen for entry in self.of(asset))

    def results(self) -> Results:
        """A run for each strategy, through all its decisions that have an outcome, late or not."""
        return Results(tuple(run for asset in self.plan["strategies"] for run in self._runs(asset)))

    def _runs(self, asset: str) -> Iterator[Run]:
        entries = self.of(asset)
        if len(entries) < 2:
            return
        market = market_of(asset, self.seen(asset))
        window = Window(entries[0].day, entries[-1].day)
        place = (self.plan["study"], asset, REGIME, str(window.start), str(window.end))
        notes = self.notes(asset)
        for name, fixed in self.plan["strategies"][asset].items():
            decisions = {
                entry.day: decided.decision(market)
                for entry in entries
                for decided in entry.decisions
                if decided.strategy == name
            }
            costs = Costs(**fixed["settings"]["costs"])
            labels = Labels(*place, **fixed["labels"])
            strategy = partial(_decided, decisions)
            job = Job(labels, market, window, strategy, costs, fixed["settings"]["leading_zero"])
            run = job.finish(simulate(market, strategy, window, costs))
            yield replace(run, strategy=None, caveats=notes)


def _without_news(entries: Sequence[JournalEntry], symbol: str) -> list[date]:
    """The days on which an agent that reads news had no new article."""
    asked = [entry for entry in entries if entry.replies]
    quiet = [entry.day for entry in asked if not any(entry.seen[symbol]["news"].values())]
    reads_news = any(entry.seen[symbol]["news"] for entry in asked)
    return quiet if reads_news else []


def _decided(decisions: Mapping[date, Decision], view: Any) -> Decision:
    return decisions[view.day]
