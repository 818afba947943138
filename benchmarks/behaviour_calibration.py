"""Coverage of `behaviour`'s interval, and size and power of `cue_test`, on simulated traders.

Prints the figures of docs/statistics.md, in about a minute.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fsra.evidence.behaviour import DRIVERS, WEAK, cue_slopes, explained, signals
from fsra.run.track import Floats

WARM_UP = 40
Trader = Callable[[pd.DataFrame, Floats], Floats]  # from the signals and noise to the actions
TRADERS: dict[str, Trader] = {
    "ignores the prices": lambda seen, noise: noise,
    "follows the week": lambda seen, noise: 0.8 * seen["week_sign"] + noise,
    "fades the last day": lambda seen, noise: np.tanh(noise - 30 * seen["day"]),
    "follows MACD closely": lambda seen, noise: seen["macd"] + 0.3 * noise,
    "has moods that last": lambda seen, noise: (
        0.2 * seen["week_sign"] + pd.Series(noise).ewm(alpha=0.2).mean().to_numpy()
    ),
    "trades one day in five": lambda seen, noise: (noise > 0.84) * seen["week_sign"],
}


def history(trader: Trader, days: int, rng: np.random.Generator) -> pd.DataFrame:
    """A trader's signals and actions on a random walk with fat tails."""
    moves = 0.02 * rng.standard_t(4, WARM_UP + days)
    seen = signals(pd.Series(np.exp(moves.cumsum())))[WARM_UP:]
    actions = np.asarray(trader(seen, rng.standard_normal(days)))
    return seen.assign(action=actions, last=np.r_[0, actions[:-1]])


def coverage(played: pd.DataFrame, driver: str, days: int, windows: int) -> float:
    """How often, in percent, a window's interval holds the R² of the whole long history."""
    actions, known = played["action"].to_numpy(), played[DRIVERS[driver]].to_numpy()
    left = np.linalg.lstsq(np.c_[np.ones(len(known)), known], actions)[1][0]
    truth = 1 - left / (len(actions) * actions.var())
    spans = [slice(start, start + days) for start in range(0, windows * days, days)]
    dates = np.arange(days)
    found = [explained(actions[s], [known[s]], dates) for s in spans if np.ptp(actions[s])]
    return 100 * np.mean([own.low <= truth <= own.high for own in found])


def cue_rates(slope: float, markets: int, rng: np.random.Generator) -> pd.Series:
    """Percentages of markets like `planted`, for a trend follower with this slope on facts."""
    found = []
    for _ in range(markets):
        cues = rng.choice([-1, 1], (48, 2))
        moves = np.r_[rng.standard_normal(6), 0.6 * cues[:, 0] + 0.8 * rng.standard_normal(48)]
        week = np.sign(np.convolve(moves, np.ones(6), "valid")[:48])
        # The lean, the trend and the noise are those of the recorded 3B agent.
        actions = 0.17 + 0.2 * week + slope * cues[:, 0] + 0.23 * rng.standard_normal(48)
        (fact, _), (reach, _) = cue_slopes(actions.round(1), cues, week)
        found.append((fact > reach, fact + reach < WEAK, abs(fact - slope) <= reach))
    return 100 * pd.DataFrame(found, columns=["used", "weak", "between the bounds"]).mean()


def main() -> None:
    rng = np.random.default_rng(0)
    drivers = [driver for driver in DRIVERS if "news" not in driver]
    lowest = {}
    for name, trader in TRADERS.items():
        played = history(trader, 300 * 400, rng)
        lowest[name] = {
            f"{days} days": min(coverage(played, driver, days, 400) for driver in drivers)
            for days in (20, 50, 100, 300)
        }
    print("Lowest coverage over the drivers, %", pd.DataFrame(lowest).T.round(1), sep="\n")
    rates = {f"slope {slope}": cue_rates(slope, 2000, rng) for slope in (0, 0.05, 0.1, 0.2)}
    print("The planted cue, %", pd.DataFrame(rates).T.round(1), sep="\n")


if __name__ == "__main__":
    main()
