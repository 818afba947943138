"""Runs and tracks sorted into strategies, and what every table says of a strategy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fsra.baselines.rules import Rule
from fsra.errors import InputError, NotRecorded
from fsra.evidence.stand_in import WIDEST, Panel
from fsra.market import Floats
from fsra.report import Table, names
from fsra.report.exhibit import model_notes
from fsra.report.tables import Heading
from fsra.run import Labels, Missing, Run
from fsra.run.identity import extended
from fsra.run.results import told_apart
from fsra.run.track import HasTrack, Track
from fsra.simulator.many import benchmark_of

Runs = HasTrack | Iterable[HasTrack]  # runs, tracks, and runs that are not recorded
Record = dict[str, Any]  # a row of a table
Columns = Mapping[str, Heading]  # for each key that is shown


@dataclass(frozen=True, eq=False)
class Repeats:
    """The runs of one strategy in one window."""

    items: Sequence[HasTrack]

    @cached_property
    def tracks(self) -> list[Track]:
        """One for each repeat."""
        return [Track.of(item) for item in self.items]

    @property
    def first(self) -> Track:
        """The first repeat, whose days, prices and costs the others share."""
        return self.tracks[0]

    @cached_property
    def totals(self) -> Floats:
        """Each one's total return, in percent."""
        return np.array([track.total_return for track in self.tracks])

    @cached_property
    def returns(self) -> Floats:
        """Daily returns as fractions, of shape (days, repeats)."""
        return np.column_stack([track.returns for track in self.tracks])

    @cached_property
    def benchmark(self) -> Floats | None:
        """The net worth that they are measured against, if it is known."""
        return benchmark_of(self.first)

    @cached_property
    def panel(self) -> Panel:
        """The mean positions. Averaging removes the model's noise and keeps its signal."""
        days = np.array([day.toordinal() for day in self.first.days[:-1]])
        return Panel(days, np.mean([track.held for track in self.tracks], axis=0), self.first.moves)

    @property
    def is_rule(self) -> bool:
        """Whether it has no randomness of its own, so that one run says all."""
        return all(isinstance(getattr(item, "strategy", None), Rule) for item in self.items)


@dataclass(frozen=True, eq=False)
class StrategyRuns:
    """One strategy with one model: the windows that it has runs in, and the runs that it lacks."""

    labels: Labels  # of its first run
    windows: Sequence[Repeats]
    missing: Sequence[Missing] = ()

    @property
    def runs(self) -> list[Run]:
        """Those of its results that have a ledger."""
        return [item for window in self.windows for item in window.items if isinstance(item, Run)]

    @property
    def tracks(self) -> list[Track]:
        """One for each repeat in each window."""
        return [track for window in self.windows for track in window.tracks]

    @property
    def panels(self) -> list[Panel]:
        """One for each window."""
        return [window.panel for window in self.windows]

    @property
    def has_positions(self) -> bool:
        """Whether none of its tracks is only an equity curve."""
        return all(track.positions is not None for track in self.tracks)

    @cached_property
    def days(self) -> int:
        """The number of different days on which it had to decide."""
        return len({day for window in self.windows for day in window.first.days[:-1]})

    def mean(self, measure: Callable[[Track], Any]) -> Any:
        """Of a number or a tuple of numbers: over each window's repeats, then over the windows."""
        each = [np.mean([*map(measure, window.tracks)], axis=0) for window in self.windows]
        return np.mean(each, axis=0).tolist()

    def by_day(self, values: Sequence[Floats]) -> Floats:
        """Each window's daily values, added up for each calendar day that any window has."""
        days = [day.toordinal() for window in self.windows for day in window.first.days[:-1]]
        _, places = np.unique(days, return_inverse=True)
        return np.bincount(places, np.concatenate(values)).astype(float)

    def name(self, among: Sequence[StrategyRuns]) -> str:
        """With its model, and with its protocol if the strategies differ in that."""
        name = names.run_name(self.labels)
        several = len({strategy.labels.protocol for strategy in among}) > 1
        return f"{name}, as {self.labels.protocol}" if several else name


def strategy_key(labels: Labels) -> tuple[str, str, str, str]:
    """What a strategy's runs share, whatever their window and repeat."""
    return labels.strategy, labels.variant, labels.model, labels.protocol


def labelled(runs: Runs) -> list[Any]:
    """One run or several as a list, in which different strategies have different labels."""
    items: list[Any] = list(runs) if isinstance(runs, Iterable) else [runs]
    if not items:
        raise InputError("There is no run. Give one.")
    renamed = iter(told_apart(item for item in items if isinstance(item, Run | Missing)))
    seen: dict[Labels, list[Track]] = {}

    def numbered(track: Track) -> Track:
        """Tracks that share a name are repeats only if their `repeat` says so."""
        namesakes = seen.setdefault(track.labels, [])
        earlier = sum(other.shares_window_with(track) for other in namesakes)
        namesakes.append(track)
        if not earlier:
            return track
        variant = extended(track.labels.variant, f"#{earlier + 1}")
        return replace(track, origin=replace(track.labels, variant=variant))

    return [
        next(renamed) if isinstance(item, Run | Missing) else numbered(Track.of(item))
        for item in items
    ]


def by_window(items: Iterable[HasTrack]) -> list[list[HasTrack]]:
    """The items that are recorded, in a list for each window."""
    windows: list[list[HasTrack]] = []
    for item in (item for item in items if not isinstance(item, Missing)):
        own = next((w for w in windows if w[0].track.shares_window_with(item.track)), None)
        if own is None:
            windows.append([item])
        else:
            own.append(item)
    return windows


def by_strategy(runs: Runs) -> list[StrategyRuns]:
    """The runs of each strategy and model, in the order given."""
    groups: dict[tuple[str, ...], list[Any]] = {}
    for item in labelled(runs):
        groups.setdefault(strategy_key(item.labels), []).append(item)
    return [
        StrategyRuns(
            labels=replace(items[0].labels, repeat=0),
            windows=[Repeats(_distinct(own)) for own in by_window(items)],
            missing=[item for item in items if isinstance(item, Missing)],
        )
        for items in groups.values()
    ]


def _distinct(items: Sequence[HasTrack]) -> list[HasTrack]:
    """A run that is given twice is no repeat."""
    return [*{(i.track.labels.repeat, i.track.worth.tobytes()): i for i in items}.values()]


def with_runs(strategies: Sequence[StrategyRuns]) -> list[StrategyRuns]:
    """Those that have a recorded run. It is an error if none has."""
    ready = [strategy for strategy in strategies if strategy.windows]
    if not ready:
        raise NotRecorded(str(strategies[0].missing[0]))
    return ready


def only_strategy(runs: Runs) -> StrategyRuns:
    """The one strategy that these runs are of. It is an error if there are more."""
    strategy, *others = with_runs(by_strategy(runs))
    if others:
        raise InputError("These runs are of several strategies. Use `summary`, or select one.")
    return strategy


def data_of(track: Track) -> str:
    """For a table's column "data": the study's name, or "synthetic"."""
    return "synthetic" if track.synthetic else track.labels.study


def place_of(labels: Labels) -> str:
    """A run's asset and window, as in "BTC bear"."""
    return f"{labels.asset} {labels.regime or labels.start}".strip()


def caveats(*strategies: StrategyRuns) -> list[str]:
    """What a reader must know of these strategies' data, and of what their numbers leave out."""
    tracks = [track for strategy in strategies for track in strategy.tracks]
    held = [track.positions for track in tracks if track.positions is not None]
    found = list(dict.fromkeys(note for track in tracks for note in track.notes))
    if any(positions.min() < -1e-9 for positions in held):
        found.append("Short positions are charged nothing for borrowing.")
    if any(positions.shape[1] > WIDEST for positions in held):
        found.append(f"Among more than {WIDEST} assets, the test cannot see slow timing.")
    return found


def notes_on(strategies: Sequence[StrategyRuns]) -> list[str]:
    """What a reader should know of the data and the models, and of runs that are not recorded."""
    runs = [run for strategy in strategies for run in strategy.runs]
    notes = list(dict.fromkeys([*model_notes(runs), *caveats(*strategies)]))
    for own in strategies:
        if places := dict.fromkeys(place_of(item.labels) for item in own.missing):
            verb = "lacks runs" if own.windows else "is not recorded"
            notes.append(f"{own.name(strategies)} {verb} in {', '.join(places)}.")
    return notes


def table_of(
    name: str, title: str, records: Sequence[Record], columns: Columns, notes: Sequence[str]
) -> Table:
    """A table of the columns that have anything to show. An interval stands beside its value."""
    formats = {key: "interval" for key in columns if any(f"{key}_low" in own for own in records)}
    formats |= {key: "p" for key in columns if key.endswith("_p")}
    formats |= dict.fromkeys(("edge", "upper", "upper_after_fees"), "z.0f")
    return Table(
        name.strip("_"), title, records, notes, columns=columns, formats=formats, drop_empty=True
    )
