"""A journal of forward decisions: a folder of JSON entries, each chained to the one before."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple

from fsra import paths
from fsra.errors import InputError
from fsra.files import digest, read_text, write_text
from fsra.lab.jobs import Job
from fsra.lab.sightings import Seen, Sighting, joined
from fsra.llm.records import Record
from fsra.market import Decision, Market, Window, as_day
from fsra.market.basket import Allocation, Basket
from fsra.protocol import Costs
from fsra.run import Labels, Run
from fsra.run.results import Results

FORMAT = 1
REGIME = "forward"  # the name of a journal's window in tables


class Decided(NamedTuple):
    """One strategy's decision, as it is stored."""

    strategy: str
    action: float | None
    target: bool = False
    weights: Mapping[str, float] | None = None  # of a basket's assets

    @classmethod
    def of(cls, strategy: str, decision: Decision, market: Market) -> Decided:
        targets = getattr(decision, "targets", None)
        weights = None
        if isinstance(market, Basket) and targets is not None:
            weights = dict(zip(market.markets, targets.tolist(), strict=True))
        return cls(strategy, decision.action, decision.target, weights)

    def decision(self, market: Market) -> Decision:
        if not isinstance(market, Basket):
            return Decision(self.action, target=self.target)
        if self.weights is None:
            return Allocation(self.action, target=self.target)
        return Allocation.of(self.weights, market.markets)


@dataclass(frozen=True)
class Entry:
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
        previous: The hash of the entry before.
        hash: SHA-256 of all the rest, as canonical JSON.
    """

    asset: str
    day: date
    time: datetime
    late: bool
    decisions: Sequence[Decided]
    seen: Mapping[str, Sighting] = field(repr=False)
    replies: Sequence[Record] = field(repr=False)
    plan: Mapping[str, Any] | None = field(default=None, repr=False)
    previous: str = ""
    hash: str = ""

    def stored(self) -> dict[str, Any]:
        """The entry as it is written, less its hash."""
        return {
            "format": FORMAT,
            "asset": self.asset,
            "day": str(self.day),
            "time": self.time.isoformat(),
            "late": self.late,
            "previous": self.previous,
            "decisions": [decided._asdict() for decided in self.decisions],
            "plan": self.plan,
            "seen": self.seen,
            "replies": self.replies,
        }


def _read_entry(path: Path, previous: str) -> Entry:
    cure = "Restore it from a copy, or start a new journal in another folder."
    try:
        stored = json.loads(read_text(path))
        if stored["format"] != FORMAT:
            raise InputError(
                f"{path} has format {stored['format']!r}; this fsra reads {FORMAT}. Upgrade fsra."
            )
        if digest({key: own for key, own in stored.items() if key != "hash"}) != stored["hash"]:
            raise InputError(f"{path} was changed after it was written: its hash differs. {cure}")
        if stored["previous"] != previous:
            raise InputError(f"The entry before {path} is missing or was replaced. {cure}")
        del stored["format"]
        stored["day"] = as_day(stored["day"])
        stored["time"] = datetime.fromisoformat(stored["time"])
        stored["decisions"] = [Decided(**decided) for decided in stored["decisions"]]
        return Entry(**stored)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a whole entry of a journal. {cure}") from None


class Journal:
    """A forward test's entries. Opening it checks every hash, and needs no other file.

    Args:
        folder: Where `fsra.forward` keeps it.

    Attributes:
        entries: Each `Entry`, oldest first.
        added: Those that were written since it was opened.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.entries: list[Entry] = []
        self.added: list[Entry] = []
        for path in sorted(self.folder.glob(f"{'[0-9]' * 6}_*.json")):
            self.entries.append(_read_entry(path, self.head))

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
        return self.entries[0].plan

    def of(self, asset: str) -> list[Entry]:
        """The entries of one asset or basket."""
        return [entry for entry in self.entries if entry.asset == asset]

    def append(self, entry: Entry) -> None:
        """Chain an entry to the last one, and write it in one step."""
        entry = replace(entry, previous=self.head)
        entry = replace(entry, hash=digest(entry.stored()))
        name = paths.slug(f"{len(self.entries) + 1:06}", entry.day, entry.asset)
        text = json.dumps({"hash": entry.hash, **entry.stored()}, indent=1)
        write_text(self.folder / f"{name}.json", text + "\n")
        self.entries.append(entry)
        self.added.append(entry)

    def seen(self, asset: str) -> dict[str, Seen]:
        """All that was seen of an asset, or of each in a basket."""
        seen: dict[str, Seen] = {}
        for entry in self.of(asset):
            see(seen, entry.seen)
        return seen

    def results(self) -> Results:
        """A run for each strategy, through all its decisions that have an outcome, late or not."""
        return Results(tuple(run for asset in self.plan["strategies"] for run in self._runs(asset)))

    def _runs(self, asset: str) -> Iterator[Run]:
        entries = self.of(asset)
        if len(entries) < 2:
            return
        market = joined(asset, self.seen(asset))
        window = Window(entries[0].day, entries[-1].day)
        place = (self.plan["study"], asset, REGIME, str(window.start), str(window.end))
        for name, fixed in self.plan["strategies"][asset].items():
            decisions = {
                entry.day: decided.decision(market)
                for entry in entries
                for decided in entry.decisions
                if decided.strategy == name
            }
            costs = Costs(**fixed["settings"]["costs"])
            labels = Labels(*place, **fixed["labels"])
            job = Job(labels, market, window, _unasked, costs, fixed["settings"]["leading_zero"])
            account = job.account()
            while not account.done:
                account.trade(decisions[account.view().day])
            yield replace(job.finish(account.close()), strategy=None)


def _unasked(view: object) -> None:
    """Stands for a strategy whose decisions are all in the journal."""


def see(seen: dict[str, Seen], sightings: Mapping[str, Sighting]) -> None:
    for symbol, sighting in sightings.items():
        seen.setdefault(symbol, Seen(symbol)).add(sighting)
