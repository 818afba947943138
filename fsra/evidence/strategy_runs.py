"""Runs and tracks sorted into strategies, each with its windows and their repeats."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fsra.baselines.rules import Rule
from fsra.errors import InputError, NotRecorded
from fsra.evidence.stand_in import Panel
from fsra.run import Labels, Missing, Run
from fsra.run.identity import extended
from fsra.run.results import told_apart
from fsra.run.track import Floats, HasTrack, Track

Judged = HasTrack | Iterable[HasTrack]  # runs, tracks, and runs that are not recorded
Who = tuple[str, str, str, str]


def who(labels: Labels) -> Who:
    """What a strategy's runs share, whatever their window and repeat."""
    return labels.strategy, labels.variant, labels.model, labels.protocol


@dataclass(frozen=True, eq=False)
class Repeats:
    """The runs of one strategy in one window."""

    items: Sequence[HasTrack]

    @cached_property
    def tracks(self) -> list[Track]:
        return [Track.of(item) for item in self.items]

    @property
    def first(self) -> Track:
        return self.tracks[0]

    @property
    def totals(self) -> Floats:
        """Each one's total return, in percent."""
        return np.array([track.total_return for track in self.tracks])

    @property
    def returns(self) -> Floats:
        """Of shape (days, repeats)."""
        return np.column_stack([track.returns for track in self.tracks])

    @property
    def has_positions(self) -> bool:
        return all(track.positions is not None for track in self.tracks)

    @property
    def is_rule(self) -> bool:
        """Whether it has no randomness of its own, so that one run says all."""
        return all(isinstance(getattr(item, "strategy", None), Rule) for item in self.items)

    @property
    def panel(self) -> Panel:
        """The mean positions. Averaging removes the model's noise and keeps its signal."""
        days = np.array([day.toordinal() for day in self.first.days[:-1]])
        return Panel(days, np.mean([track.held for track in self.tracks], axis=0), self.first.moves)


@dataclass(frozen=True, eq=False)
class StrategyRuns:
    """One strategy with one model: the windows that it has runs in, and the runs that it lacks."""

    labels: Labels  # of its first run
    windows: Sequence[Repeats]
    missing: Sequence[Missing] = ()

    @property
    def tracks(self) -> list[Track]:
        return [track for window in self.windows for track in window.tracks]

    @property
    def is_benchmark(self) -> bool:
        return self.labels.strategy == "buy_and_hold"


def days_covered(windows: Sequence[Repeats]) -> int:
    return len({day for window in windows for day in window.first.days[:-1]})


def listed(runs: Judged) -> list[HasTrack]:
    """One run or several as a list, in which different strategies have different labels."""
    items: list[Any] = list(runs) if isinstance(runs, Iterable) else [runs]
    if not items:
        raise InputError("There is no run. Give one.")
    renamed = iter(told_apart(item for item in items if isinstance(item, Run | Missing)))
    seen: list[Track] = []

    def numbered(track: Track) -> Track:
        """Tracks that share a name are repeats only if their `repeat` says so."""
        rivals = [t for t in seen if t.labels == track.labels and t.shares_window_with(track)]
        seen.append(track)
        if not rivals:
            return track
        variant = extended(track.labels.variant, f"#{len(rivals) + 1}")
        return replace(track, origin=replace(track.labels, variant=variant))

    return [
        next(renamed) if isinstance(item, Run | Missing) else numbered(Track.of(item))
        for item in items
    ]


def labels_of(item: HasTrack) -> Labels:
    return item.labels if isinstance(item, Missing) else Track.of(item).labels


def by_window(items: Iterable[HasTrack]) -> list[list[HasTrack]]:
    """Recorded runs, in a list for each window."""
    windows: list[list[HasTrack]] = []
    for item in items:
        own = next((w for w in windows if w[0].track.shares_window_with(item.track)), None)
        if own is None:
            windows.append([item])
        else:
            own.append(item)
    return windows


def _distinct(items: Sequence[HasTrack]) -> list[HasTrack]:
    """A run that is given twice is no repeat."""
    return [*{(i.track.labels.repeat, i.track.worth.tobytes()): i for i in items}.values()]


def entrants(runs: Judged) -> list[StrategyRuns]:
    """One for each strategy and model, in the order given."""
    groups: dict[Who, list[HasTrack]] = {}
    for item in listed(runs):
        groups.setdefault(who(labels_of(item)), []).append(item)
    found = []
    for items in groups.values():
        recorded = [item for item in items if not isinstance(item, Missing)]
        windows = [Repeats(_distinct(own)) for own in by_window(recorded)]
        missing = [item for item in items if isinstance(item, Missing)]
        found.append(StrategyRuns(replace(labels_of(items[0]), repeat=0), windows, missing))
    return found


def with_runs(field: Sequence[StrategyRuns]) -> list[StrategyRuns]:
    """Those that have a recorded run. It is an error if none has."""
    ready = [entrant for entrant in field if entrant.windows]
    if not ready:
        raise NotRecorded(str(field[0].missing[0]))
    return ready


def only_entrant(runs: Judged) -> StrategyRuns:
    """The one strategy that these runs are of."""
    entrant, *others = with_runs(entrants(runs))
    if others:
        raise InputError("These runs are of several strategies. Use `judge`, or select one.")
    return entrant
