"""What is judged: days and net worth, with prices and positions where they are known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fsra.errors import InputError
from fsra.market import Floats, as_day
from fsra.protocol import Costs
from fsra.run import metrics
from fsra.run.identity import Labels
from fsra.run.metrics import Yardstick

_LARGEST = 1e100  # whose square a statistic can still hold
_FREE = Costs(fee=0)
_PLAIN = Yardstick()


class HasTrack(Protocol):
    """A result that can be judged, such as a `Run`."""

    @property
    def track(self) -> Track:
        """What the statistics read."""


@dataclass(frozen=True, eq=False, repr=False)
class Track:
    """A record of N days of trading. Every statistic takes one, or a run, which has one.

    `Track(days, worth)` is a bare equity curve. Prices add a benchmark, and positions add the
    timing test. `Track.from_positions` works out the net worth for you.

    Args:
        days: N + 1 dates in order. The last one only values the portfolio.
        worth: Net worth on each day, before that day's trade, in any currency.
        prices: Of shape (N + 1,), or (N + 1, assets). It is stored in the second form.
        positions: Each asset's share of net worth from one day to the next, negative if short.
            Of shape (N,), or (N, assets). It is stored in the second form.
        name: What tables call it.
        repeat: Its number among independent runs of one strategy, which share a name.
        assets: A symbol for each column of prices.
        costs: What its trades were charged, which its benchmark pays too.
        benchmark: N + 1 values to measure it against. The default is to buy equal amounts of the
            assets on the first day, and hold them.
        periods_per_year: Trading days in a year, for annual figures.
        undecided: On how many days it gave no readable decision.
        source: "supplied", "recorded" or "recomputed".
        synthetic: Whether the data is invented.
        origin: The labels of the run that it came from, in place of `name` and `repeat`.
        notes: What a reader must know of its data and its model.
        yardstick: Another benchmark to stand beside it, and the risk-free rate.
    """

    days: Sequence[date]
    worth: Floats
    prices: Floats | None = None
    positions: Floats | None = None
    _: KW_ONLY
    name: str = "Supplied"
    repeat: int = 0
    assets: Sequence[str] = ()
    costs: Costs = _FREE
    benchmark: Floats | None = None
    periods_per_year: int = 365
    undecided: int = 0
    source: str = "supplied"
    synthetic: bool = False
    origin: Labels | None = None
    notes: Sequence[str] = ()
    yardstick: Yardstick = _PLAIN

    def __post_init__(self) -> None:
        days = tuple(map(as_day, self.days))
        if len(days) < 2 or any(before >= after for before, after in pairwise(days)):
            raise InputError("A track needs two days or more, in order and each only once.")
        object.__setattr__(self, "days", days)
        for name in ("worth", "benchmark", "prices", "positions"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _checked(name, given, len(days)))
        if self.worth[0] <= 0 or self.worth.min() < 0:
            raise InputError("Net worth must start above zero and never fall below. Ruin is 0.")
        for name in ("prices", "benchmark"):
            if (values := getattr(self, name)) is not None and values.min() <= 0:
                raise InputError(f"{name}: a value is not above zero. Correct it.")
        width = 0 if self.prices is None else self.prices.shape[1]
        if self.positions is not None and self.positions.shape[1] != width:
            raise InputError("Give a column of prices for each column of positions.")
        if width and len(self.assets) not in (0, width):
            raise InputError(f"There are {width} columns of prices. Give as many assets.")

    @classmethod
    def of(cls, item: HasTrack) -> Track:
        """The track of a run, or the track itself. A run that is not recorded raises an error."""
        track = getattr(item, "track", None)
        if not isinstance(track, Track):
            kind = type(item).__name__
            raise InputError(f"A {kind} is not a run. Pick one, as in results.one(...).")
        return track

    @classmethod
    def from_positions(
        cls, days: Sequence[date], prices: ArrayLike, positions: ArrayLike, **more: Any
    ) -> Track:
        """The track of holding `positions` free of charge, from a net worth of 1.

        The arguments are those of `Track`.
        """
        known = cls(days, np.ones(len(days)), np.asarray(prices), np.asarray(positions))
        growth = np.maximum(1 + (known.held * known.moves).sum(axis=1), 0)
        return cls(days, np.cumprod([1, *growth]), known.prices, known.positions, **more)

    @property
    def track(self) -> Track:
        """Itself, so that a track goes wherever a run does."""
        return self

    @property
    def labels(self) -> Labels:
        """What it is, in the form that runs use."""
        many = len(self.assets) > 3
        return self.origin or Labels(
            study="",
            asset=f"{len(self.assets)} assets" if many else "+".join(self.assets),
            regime="",
            start=str(self.days[0]),
            end=str(self.days[-1]),
            strategy=self.name,
            repeat=self.repeat,
        )

    @property
    def returns(self) -> Floats:
        """N daily returns, as fractions."""
        return metrics.daily_returns(self.worth) / 100

    @property
    def total_return(self) -> float:
        """In percent."""
        return metrics.total_return(self.worth)

    @property
    def moves(self) -> Floats:
        """Each asset's daily returns as fractions, of shape (N, assets). It needs prices."""
        if self.prices is None:
            raise InputError(f"{self.labels.spec} has no prices. Give them to its Track.")
        return self.prices[1:] / self.prices[:-1] - 1

    @property
    def held(self) -> Floats:
        """The positions, for a statistic that cannot do without them."""
        if self.positions is None:
            raise InputError(f"{self.labels.spec} has no positions. Give them to its Track.")
        return self.positions

    @property
    def ruined_on(self) -> date | None:
        """The first day on which nothing was left. None if it never came."""
        return next(
            (day for day, left in zip(self.days, self.worth, strict=True) if not left), None
        )

    def shares_window_with(self, other: Track) -> bool:
        """Whether both cover the same days of the same market, as far as that is known."""
        if self.days != other.days:
            return False
        if self.prices is None or other.prices is None:
            symbols = {self.labels.asset, other.labels.asset} - {""}
            return len(symbols) < 2
        return self.prices.shape == other.prices.shape and np.allclose(
            self.prices, other.prices, rtol=1e-9, atol=0
        )

    def __repr__(self) -> str:
        span = f"{self.days[0]} to {self.days[-1]}"
        return f"Track of {self.labels.spec}, {span}: {self.total_return:z.2f}%"


def _checked(name: str, given: ArrayLike, days: int) -> Floats:
    rows, by_asset = days - (name == "positions"), name in ("prices", "positions")
    try:
        values = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name}: not every value is a number. Correct them.") from None
    if by_asset and values.ndim == 1:
        values = values[:, None]
    if values.ndim != (2 if by_asset else 1) or len(values) != rows or not values.size:
        raise InputError(f"{name} has the shape {np.shape(given)}. These days need {rows} rows.")
    if not np.isfinite(values).all():
        raise InputError(f"{name}: a value is missing or infinite. Correct it.")
    if np.abs(values).max() > _LARGEST:
        raise InputError(f"{name}: {np.abs(values).max():g} is beyond any real value. Correct it.")
    return values
