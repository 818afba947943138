"""How much testing it takes to see an edge of a given size."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from fsra.errors import InputError
from fsra.evidence.uncertainty import FEWEST_DAYS, LEVEL

POWER = 0.8
# The stand-in test is cautious. In simulation, it had the power of this many times √N fewer days.
_LOST = 1.8


@dataclass(frozen=True)
class Design:
    """A timing test that is being planned. The last three arguments are assumptions.

    Args:
        edge: The mean daily gain from timing, as a share of net worth: 0.001 is 0.1% a day.
        volatility: The standard deviation of an asset's daily return: 0.03 is 3%.
        days: The days that each asset is traded, over all windows.
        assets: How many are traded on those days.
        repeats: Independent runs in each window.
        trials: The number of strategies that will be tested together.
        swing: The standard deviation of the position, as a share of net worth.
        noise: The share of the position's variance that differs between repeats.
        correlation: That of different assets' daily gains, apart from the noise.
    """

    edge: float
    volatility: float
    days: int = 50
    assets: int = 1
    repeats: int = 1
    trials: int = 1
    swing: float = 0.3
    noise: float = 0.5
    correlation: float = 0.7

    def __post_init__(self) -> None:
        for name in ("edge", "volatility", "swing"):
            if not 1e-9 < getattr(self, name) <= 1:
                raise InputError(
                    f"The {name} is {getattr(self, name)}. Give a fraction above 0: 0.001 is 0.1%."
                )
        for name in ("days", "assets", "repeats", "trials"):
            if getattr(self, name) < 1:
                raise InputError(f"The number of {name} is {getattr(self, name)}. Give 1 or more.")
        for name in ("noise", "correlation"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"The {name} is {getattr(self, name)}. Give 0 to 1.")

    @property
    def spread(self) -> float:
        """The standard deviation of a day's gain from timing, as a mean over assets and repeats."""
        shared = (1 - self.noise) * (1 + (self.assets - 1) * self.correlation)
        variance = (shared + self.noise / self.repeats) / self.assets
        return self.volatility * self.swing * math.sqrt(variance)

    @property
    def power(self) -> float:
        """The chance of finding the edge, from 0 to 1. A verdict needs 20 days."""
        normal = NormalDist()
        if self.days < FEWEST_DAYS:
            return 0.0
        z = self.edge * math.sqrt(self.days - _LOST * math.sqrt(self.days)) / self.spread
        return normal.cdf(z - normal.inv_cdf(1 - LEVEL / self.trials))

    @property
    def days_needed(self) -> int:
        """The days that find the edge four times in five."""
        z = NormalDist().inv_cdf(1 - LEVEL / self.trials) + NormalDist().inv_cdf(POWER)
        ideal = math.ceil((z * self.spread / self.edge) ** 2)
        root = (_LOST + math.sqrt(_LOST**2 + 4 * ideal)) / 2  # of N - _LOST x √N = ideal
        return max(math.ceil(root**2), FEWEST_DAYS)
