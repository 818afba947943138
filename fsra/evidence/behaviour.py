"""What a strategy's actions follow: how much of them each driver predicts, out of sample.

That says what moves with the actions, and not what caused them. Only the study `planted` can show
a cause, since a coin decides its cues.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fsra import paths
from fsra.baselines.rules import Rule, rule_actions
from fsra.errors import InputError
from fsra.evidence.intervals import FEWEST_DAYS
from fsra.evidence.strategy_runs import Columns, Runs, by_strategy, data_of, notes_on, table_of
from fsra.market import Floats
from fsra.market.indicators import MACD_HISTORY
from fsra.report import Table
from fsra.run import Run
from fsra.run.track import HasTrack, Track

if TYPE_CHECKING:
    import pandas as pd

FOLDS = 10
WEEK = 6  # moves between seven prices, which is what the kit's agents are shown
CUES = ["fact", "opinion"]
WEAK = 0.1  # a cue's slope, for actions from -1 to 1
IMITATION = "one-line imitation"
DRIVERS = {
    "last day's move": ["day"],
    "sign of the last day's move": ["day_sign"],
    "week's move": ["week"],
    "sign of the week's move": ["week_sign"],
    "technical signals": ["macd", "average", "band"],
    "last action": ["last"],
    "tone of the news": ["tone"],
}
_RULES = {  # the position that each would take is its signal
    "macd": Rule("macd", long_short=True),
    "average": Rule("sma", {"window": 20}, long_short=True),
    "band": Rule("bollinger", long_short=True),
}
# A one-line rule does one thing where a signal is above zero, and another elsewhere.
_CONDITIONS = {
    "day": "after an up day",
    "week": "after an up week",
    "macd": "while MACD is above its signal line",
    "average": "while the price is above its 20-day average",
    "last": "after an action above zero",
    "tone": "on news with more good words than bad",
}
_COLUMNS: Columns = {
    "strategy": "Strategy",
    "driver": "Driver",
    "r2": "R²",
    "low": ("95% interval", "Low"),
    "high": ("95% interval", "High"),
    "rule": "Rule",
}
_NOTE = (
    "R² is the share of the actions' variance that a driver predicts on days that were held out. "
    "Tone is by a short list of English words."
)
_GOOD = re.compile(
    r"\b(?:approv|boom|boost|bullish|climb|confiden|gain|grow|hopeful|inflow|jump|optimis|positive"
    r"|rall[iy]|rebound|recover|ris(?:e|ing)|rose\b|soar|strong|surg[ei]|upgrad)"
)
_BAD = re.compile(
    r"\b(?:ban(?:s|ned)?\b|bearish|collaps|crash|declin|downgrad|drop|fall|fear|fell\b|fraud|hack"
    r"|loss|negative|outflow|panic|pessimis|plung|slump|tumbl|warn|weak|worr)"
)


class Estimate(NamedTuple):
    """The share of the actions' variance that is predicted, with its 95% interval."""

    r2: float
    low: float
    high: float


@lru_cache(maxsize=1024)  # agents and models read the same days' news
def tone(text: str) -> float:
    """From -1 to 1: good English words less bad ones, as a share of both."""
    good, bad = (len(words.findall(text.lower())) for words in (_GOOD, _BAD))
    return (good - bad) / (good + bad + 1)


def signals(prices: Floats) -> dict[str, Floats]:
    """What the prices up to each day say, in their own shape. With too few of them, it is 0."""
    logs, days = np.log(prices), np.arange(len(prices))
    day, week = (logs - logs[np.maximum(days - span, 0)] for span in (1, WEEK))
    moves = {"day": day, "day_sign": np.sign(day), "week": week, "week_sign": np.sign(week)}
    paths = prices.squeeze()  # a lone asset is faster without its axis
    return moves | {name: rule_actions(_RULES[name], paths).reshape(day.shape) for name in _RULES}


def _signals_of(item: HasTrack) -> dict[str, Floats]:
    """Of shape (decisions, assets). A run also knew the prices before its window."""
    track = item.track
    prices = track.prices
    assert prices is not None
    if isinstance(item, Run):
        earlier = item.market.table[: item.market.index(track.days[0])][-MACD_HISTORY:]
        prices = np.vstack([earlier[(earlier > 0).all(axis=1)], prices])
    return {name: own[-len(track.days) : -1] for name, own in signals(prices).items()}


def _tones(run: Run, symbol: str) -> Iterator[float]:
    """For each decision, that of the news which an agent read, or else of all that came out."""
    market = run.market.markets[symbol]
    for entry, decision in zip(run.entries, run.decisions, strict=False):
        read = [call.inputs["news"] for call in decision.calls.values() if "news" in call.inputs]
        if read and len(run.market.markets) == 1:
            yield tone(str(read[0]))
        else:
            articles = market.view(entry.day).news if market.news else []
            yield tone(" ".join(f"{article.title} {article.body}" for article in articles))


def _decisions(item: HasTrack) -> pd.DataFrame:
    """A row for each day and asset: the action, and what was known when it was taken."""
    import pandas as pd

    track = item.track
    actions, tones, trades = track.held, np.zeros_like(track.held), False
    if isinstance(item, Run):
        given = np.array(item.actions, dtype=float)[:, None]  # NaN where a reply was unreadable
        trades = not any(decision.target for decision in item.decisions)
        actions = np.where(trades | np.isnan(given), given, actions)
        tones = np.column_stack([[*_tones(item, symbol)] for symbol in item.market.markets])
    known, spread = _signals_of(item), track.moves.std(axis=0)
    for name in ("day", "week"):
        known[name] /= np.where(spread > 0, spread, 1)  # so that assets can be pooled
    last = np.nan_to_num(np.vstack([0 * spread, actions[:-1]]))
    actions = np.where(track.worth[:-1, None] > 0, actions, np.nan)
    columns = {**known, "action": actions, "last": last, "tone": tones}
    days = np.repeat([day.toordinal() for day in track.days[:-1]], len(spread))
    frame = pd.DataFrame({name: own.ravel() for name, own in columns.items()}, days)
    return frame.assign(trades=trades).dropna(subset="action")


def _errors(actions: Floats, signals: Floats, blocks: Any) -> tuple[Floats, Floats]:
    """Fit by least squares without each block, and lastly without none.

    Gives each fit's squared error on the days that it saw, and on those that it did not.
    """
    table = np.column_stack([np.ones(len(actions)), signals, actions])
    parts = [*(table[blocks == block] for block in np.unique(blocks)), table[:0]]
    unseen = np.array([part.T @ part for part in parts])
    seen = unseen.sum(axis=0) - unseen
    slopes = np.linalg.pinv(seen[:, :-1, :-1], 1e-10, hermitian=True) @ seen[:, :-1, -1:]
    weights = np.column_stack([-slopes[..., 0], np.ones(len(parts))])
    inside, outside = (np.einsum("bi,bij,bj->b", weights, own, weights) for own in (seen, unseen))
    return inside, outside


def explained(actions: Floats, choices: Sequence[Floats], days: Any) -> Estimate:
    """R² on blocks of dates that were held out, against predicting the mean action.

    Of several `choices` of signals, each fit picks the best on the days that it sees. Holding out
    understates the true R² and fitting on all days overstates it, so the interval reaches down
    from the first and up from the second. Its error is a jackknife's, on Fisher's scale.
    """
    from scipy.special import stdtrit

    dates, ranks = np.unique(days, return_inverse=True)  # a day's assets and repeats stay together

    def shares(count: int) -> tuple[float, Floats]:
        """With so many blocks: the R² held out, and that of each fit on its own days."""
        blocks = ranks * count // len(dates)
        seen, unseen = np.array([_errors(actions, own, blocks) for own in choices]).swapaxes(0, 1)
        best = seen.argmin(axis=0), np.arange(count + 1)
        all_seen, all_unseen = _errors(actions, np.empty((len(actions), 0)), blocks)
        held_out = 1 - unseen[best].sum() / all_unseen.sum()
        return float(held_out), 1 - seen[best] / np.maximum(all_seen, 1e-12)

    def fisher(r2: Any) -> Any:
        return np.arctanh(np.sqrt(np.clip(r2, 0, 0.9999)))

    r2, _ = shares(FOLDS)
    # Blocks of under 15 days would count one lasting mood as many pieces of evidence.
    *without, fitted = fisher(shares(min(max(len(dates) // 15, 3), FOLDS))[1])
    free = len(without) - 1
    error = max(np.sqrt(free * np.var(without)), (len(actions) - 3) ** -0.5)  # never below chance's
    reach = stdtrit(free, 0.975) * error
    low, high = np.tanh([max(min(fisher(r2), fitted) - reach, 0), fitted + reach]) ** 2
    if not all(np.ptp(own, axis=0).all() for own in choices):
        high = 1  # a signal that never changed may still be followed
    return Estimate(r2, min(float(low), r2), max(float(high), r2))


def _imitation(frame: pd.DataFrame, usable: Sequence[str]) -> dict[str, Any]:
    """The rule of one condition that fits best. Its R² allows for that choice."""
    actions = frame["action"].to_numpy()
    holds = {name: (frame[name] > 0).to_numpy(float) for name in _CONDITIONS if name in usable}
    holds = {name: own for name, own in holds.items() if np.ptp(own)}
    if not holds:
        return {"driver": IMITATION}
    found = explained(actions, list(holds.values()), frame.index)
    best = max(holds, key=lambda name: abs(np.corrcoef(holds[name], actions)[0, 1]))

    def spoken(action: float) -> str:
        if not frame["trades"].all():
            return f"take a position of {action:z.2f}"
        side = "buy" if action > 0 else "sell"
        return f"{side} {abs(action):.2f}" if round(action, 2) else "hold"

    then, otherwise = (spoken(actions[holds[best] == is_met].mean()) for is_met in (1, 0))
    rule = f"{then} {_CONDITIONS[best]}, and otherwise {otherwise}"
    if found.low <= 0:
        rule = "none clearly beats always taking its mean action"
    return {"driver": IMITATION, **found._asdict(), "rule": rule}


def _rows(frame: pd.DataFrame) -> list[dict[str, Any]] | str:
    """A row for each driver, or the reason why there is none."""
    days = frame.index.nunique()
    if days < FEWEST_DAYS:
        return f"decided on {days} days, and this takes {FEWEST_DAYS}"
    actions = frame["action"].to_numpy()
    if np.ptp(actions) < 1e-9:
        return "always takes the same action"
    drivers = dict(DRIVERS)
    if np.count_nonzero(frame["tone"]) < FEWEST_DAYS / 2:
        del drivers["tone of the news"]
    drivers["everything"] = [name for own in drivers.values() for name in own]
    rows = [
        {"driver": driver, **explained(actions, [frame[own].to_numpy()], frame.index)._asdict()}
        for driver, own in drivers.items()
    ]
    return [*rows, _imitation(frame, drivers["everything"])]


def behaviour(runs: Runs) -> Table:
    """Measure what each strategy's actions follow, and find the rule that imitates it best.

    The action is the day's trade. For a strategy that gives targets, a portfolio or a `Track`, it
    is each asset's position. A strategy's windows, assets and repeats are pooled.

    Least squares predicts each of ten blocks of dates from the others. The interval is a jackknife
    of 3 to 10 blocks, and is wide under 100 days. The one-line imitation is chosen again without
    each block, so its R² allows for the choice.

    Args:
        runs: A run, a track, a rebuilt log, or several, such as `Results`. A strategy needs 20
            days with a decision.

    Returns:
        A table. Its `frame` has a row for each strategy and `driver`: `r2` is the share of the
        actions' variance that the driver predicts out of sample, and `low` to `high` its 95%
        interval. The row "one-line imitation" has its `rule` in words.
    """
    import pandas as pd

    strategies = by_strategy(runs)
    records, notes = [], [_NOTE]
    for strategy in (strategy for strategy in strategies if strategy.windows):
        name, first = strategy.name(strategies), strategy.tracks[0]
        rows = _rows(pd.concat(_decisions(i) for own in strategy.windows for i in own.items))
        if isinstance(rows, str):
            notes.append(f"{name} is left out: it {rows}.")
            continue
        head = {"data": data_of(first), "strategy": name, "source": first.source}
        records += [head | row for row in rows]
    name = f"{strategies[0].labels.study}_behaviour"
    notes += notes_on(strategies)
    return table_of(name, "What the actions follow", records, _COLUMNS, notes)


def cue_slopes(actions: Floats, cues: Floats, week: Floats) -> tuple[Floats, Floats]:
    """Each cue's slope by least squares, and how far its one-sided 95% bounds lie from it.

    The sign of the week's move is fitted too, since following it would only add noise.
    """
    from scipy.special import stdtrit

    known = np.column_stack([cues, week, np.ones(len(actions))])
    weights = np.linalg.pinv(known)
    slopes = weights @ actions
    free = len(actions) - known.shape[1]
    variance = ((actions - known @ slopes) ** 2).sum() / free
    reach = stdtrit(free, 0.95) * np.sqrt(variance * (weights**2).sum(axis=1))
    return slopes[: len(CUES)], reach[: len(CUES)]


def _cue_reading(low: float, high: float) -> str:
    """A cue is used if its slope is above zero, and weak if its slope is below `WEAK`."""
    if low > 1e-9:
        return "used, weakly" if high < WEAK else "used"
    return "weak or unused" if high < WEAK else "undecided"


def cue_test(run: Run) -> pd.DataFrame:
    """Test whether a strategy can use facts, and opinions, at all.

    Each of the two readings is a one-sided t test at 5%. In 2,000 simulated markets with the
    recorded 3B agent's noise, a deaf agent's cue was called used in 5% and weak in 88%. A slope of
    0.05 was found in 42%, and one of 0.1 in 89%.

    Args:
        run: A run in the study "planted", as from `Lab("planted").run(agent).one()`.

    Returns:
        A row for each `cue`. Its `slope` is half of what the action gains when the cue is good
        instead of bad, `low` and `high` are one-sided 95% bounds, and `reading` is in words.
    """
    import pandas as pd

    dates = [str(day) for day in Track.of(run).days[:-1]]
    if run.labels.study != "planted":
        raise InputError(f'{run.labels} has no planted cues. Run it in fsra.Lab("planted").')
    cues = pd.read_csv(paths.DATA / "planted" / "cues.csv", index_col="date")
    played = {"week": _signals_of(run)["week_sign"][:, 0], "action": run.actions}
    days = cues.join(pd.DataFrame(played, dates, dtype=float)).dropna()
    if len(days) < FEWEST_DAYS:
        raise InputError(
            f"{run.labels} has {len(days)} readable decisions on days with cues, and the test "
            f"needs {FEWEST_DAYS}. Run the window test, and check the replies with run.trace()."
        )
    slopes, reach = cue_slopes(*(days[name].to_numpy() for name in ("action", CUES, "week")))
    found = pd.DataFrame({"slope": slopes, "low": slopes - reach, "high": slopes + reach}, CUES)
    readings = [*map(_cue_reading, found["low"], found["high"])]
    return found.rename_axis("cue").assign(reading=readings)
