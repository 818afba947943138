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
from fsra.market import Floats
from fsra.run import Labels, Missing, Run
from fsra.run.identity import extended
from fsra.run.results import told_apart
from fsra.run.track import HasTrack, Track
from fsra.simulator.many import benchmark_of

Runs = HasTrack | Iterable[HasTrack]  # runs, tracks, and runs that are not recorded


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
    def has_positions(self) -> bool:
        """Whether none of them is only an equity curve."""
        return all(track.positions is not None for track in self.tracks)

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
    def items(self) -> list[HasTrack]:
        """Its runs and tracks, as they were given."""
        return [item for window in self.windows for item in window.items]

    @property
    def runs(self) -> list[Run]:
        """Those of its items that have a ledger."""
        return [item for item in self.items if isinstance(item, Run)]

    @property
    def tracks(self) -> list[Track]:
        """The track of each of its items."""
        return [track for window in self.windows for track in window.tracks]

    @cached_property
    def days(self) -> int:
        """The number of different days on which it had to decide."""
        return len({day for window in self.windows for day in window.first.days[:-1]})


def by_day(windows: Sequence[Repeats], values: Sequence[Floats]) -> Floats:
    """The windows' daily values, added up for each calendar day that any of them has."""
    days = [day.toordinal() for window in windows for day in window.first.days[:-1]]
    _, places = np.unique(days, return_inverse=True)
    return np.bincount(places, np.concatenate(values)).astype(float)


def strategy_key(labels: Labels) -> tuple[str, str, str, str]:
    """What a strategy's runs share, whatever their window and repeat."""
    return labels.strategy, labels.variant, labels.model, labels.protocol


def labelled(runs: Runs) -> list[HasTrack]:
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


def _distinct(items: Sequence[HasTrack]) -> list[HasTrack]:
    """A run that is given twice is no repeat."""
    return [*{(i.track.labels.repeat, i.track.worth.tobytes()): i for i in items}.values()]


def _labels(item: HasTrack) -> Labels:
    return item.labels if isinstance(item, Missing) else item.track.labels


def by_strategy(runs: Runs) -> list[StrategyRuns]:
    """The runs of each strategy and model, in the order given."""
    groups: dict[tuple[str, ...], list[HasTrack]] = {}
    for item in labelled(runs):
        groups.setdefault(strategy_key(_labels(item)), []).append(item)
    return [
        StrategyRuns(
            labels=replace(_labels(items[0]), repeat=0),
            windows=[Repeats(_distinct(own)) for own in by_window(items)],
            missing=[item for item in items if isinstance(item, Missing)],
        )
        for items in groups.values()
    ]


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
