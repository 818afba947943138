"""Coverage of `behaviour`'s interval, and size and power of `cue_test`, on simulated traders.

Prints the figures of docs/statistics.md, in about a minute.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from fsra.evidence.behaviour import DRIVERS, WEAK, cue_slopes, explained, signals
from fsra.market import Floats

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
ASSETS = 5
Manager = Callable[[dict[str, Floats], Floats], Floats]  # the same, each of shape (days, assets)
MANAGERS: dict[str, Manager] = {
    "buys the week's two best": lambda seen, noise: (
        (seen["week"] + 0.02 * noise).argsort().argsort() >= ASSETS - 2
    ),
    "fades each asset's last day": lambda seen, noise: np.tanh(noise - 30 * seen["day"]),
    "buys all after a fall": lambda seen, noise: np.tile(
        seen["week"].mean(axis=1, keepdims=True) < 0.02 * noise[:, :1], ASSETS
    ),
    "has tilts and moods that last": lambda seen, noise: (
        np.linspace(0, 0.5, ASSETS) + 0.2 * seen["macd"] + pd.DataFrame(noise).ewm(alpha=0.2).mean()
    ).to_numpy(),
}


def history(trader: Trader, days: int, rng: np.random.Generator) -> pd.DataFrame:
    """A trader's signals and actions on a random walk with fat tails."""
    moves = 0.02 * rng.standard_t(4, WARM_UP + days)
    seen = pd.DataFrame(signals(np.exp(moves.cumsum())))[WARM_UP:]
    actions = np.asarray(trader(seen, rng.standard_normal(days)))
    return seen.assign(action=actions, last=np.r_[0, actions[:-1]])


def portfolio_history(manager: Manager, days: int, rng: np.random.Generator) -> pd.DataFrame:
    """The same with a row for each day and asset, where assets have a correlation of 0.7.

    Moves are capped. One freak day would shift the whole history's R², which no window can know:
    after a move of 70 standard deviations, the last day's move was covered in only 75%.
    """
    moves = np.clip(0.02 * rng.standard_t(4, (WARM_UP + days, 1 + ASSETS)), -0.3, 0.3)
    common, own = np.hsplit(moves, [1])
    prices = np.exp((0.7**0.5 * common + 0.3**0.5 * own).cumsum(axis=0))
    seen = {name: own[WARM_UP:] for name, own in signals(prices).items()}
    weights = manager(seen, rng.standard_normal((days, ASSETS))) / ASSETS
    seen |= {"action": weights, "last": np.vstack([np.zeros(ASSETS), weights[:-1]])}
    return pd.DataFrame(
        {name: own.ravel() for name, own in seen.items()}, np.repeat(range(days), ASSETS)
    )


def coverage(played: pd.DataFrame, driver: str, days: int, windows: int) -> float:
    """How often, in percent, a window's interval holds the R² of the whole long history."""
    actions, known = played["action"].to_numpy(), played[DRIVERS[driver]].to_numpy()
    left = np.linalg.lstsq(np.c_[np.ones(len(known)), known], actions)[1][0]
    truth = 1 - left / (len(actions) * actions.var())
    dates, rows = played.index.to_numpy(), days * len(played) // played.index.nunique()
    spans = [slice(start, start + rows) for start in range(0, windows * rows, rows)]
    found = [explained(actions[s], [known[s]], dates[s]) for s in spans if np.ptp(actions[s])]
    return 100 * np.mean([own.low <= truth <= own.high for own in found])


def lowest_coverage(played: pd.DataFrame, lengths: Sequence[int], windows: int) -> dict[str, float]:
    """For windows of each length, the lowest `coverage` of any driver but tone."""
    drivers = [driver for driver in DRIVERS if "news" not in driver]
    return {
        f"{days} days": min(coverage(played, driver, days, windows) for driver in drivers)
        for days in lengths
    }


def portfolios() -> None:
    rng = np.random.default_rng(0)
    lowest = {
        name: lowest_coverage(portfolio_history(manager, 150 * 200, rng), (50, 150), 200)
        for name, manager in MANAGERS.items()
    }
    print(f"The same for portfolios of {ASSETS}, %", pd.DataFrame(lowest).T.round(1), sep="\n")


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
    lowest = {
        name: lowest_coverage(history(trader, 300 * 400, rng), (20, 50, 100, 300), 400)
        for name, trader in TRADERS.items()
    }
    print("Lowest coverage over the drivers, %", pd.DataFrame(lowest).T.round(1), sep="\n")
    portfolios()
    rates = {f"slope {slope}": cue_rates(slope, 2000, rng) for slope in (0, 0.05, 0.1, 0.2)}
    print("The planted cue, %", pd.DataFrame(rates).T.round(1), sep="\n")


if __name__ == "__main__":
    main()
