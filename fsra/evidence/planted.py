"""The positive control: do the actions in the study `planted` move with its known cues?"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fsra import paths
from fsra.errors import InputError
from fsra.evidence.behaviour import signals
from fsra.evidence.intervals import FEWEST_DAYS
from fsra.run import Run
from fsra.run.track import Floats

if TYPE_CHECKING:
    import pandas as pd

CUES = ["fact", "opinion"]
WEAK = 0.1  # of an action from -1 to 1


def cue_slopes(actions: Floats, cues: Floats, week: Floats) -> tuple[Floats, Floats]:
    """Each cue's slope by least squares, and how far its one-sided 95% bounds lie from it.

    The sign of the week's move is fitted too, since following it would only add noise.
    """
    from scipy.stats import t

    known = np.column_stack([cues, week, np.ones(len(actions))])
    weights = np.linalg.pinv(known)
    slopes = weights @ actions
    free = len(actions) - known.shape[1]
    variance = ((actions - known @ slopes) ** 2).sum() / free
    reach = t.ppf(0.95, free) * np.sqrt(variance * (weights**2).sum(axis=1))
    return slopes[: len(CUES)], reach[: len(CUES)]


def reading(low: float, high: float) -> str:
    """A cue is used if its slope is above zero, and weak if its slope is below `WEAK`."""
    if low > 1e-9:
        return "used, weakly" if high < WEAK else "used"
    return "weak or unused" if high < WEAK else "undecided"


def cue_test(run: Run) -> pd.DataFrame:
    """Test whether a strategy can use facts, and opinions, at all.

    Args:
        run: A run in the study "planted", as from `Lab("planted").run(agent).one()`.

    Returns:
        A row for each `cue`. Its `slope` is half of what the action gains when the cue is good
        instead of bad, `low` and `high` are one-sided 95% bounds, and `reading` is in words.
    """
    import pandas as pd

    track = run.track
    if run.labels.study != "planted" or run.market is None:
        raise InputError(f'{run.labels} has no planted cues. Run it in fsra.Lab("planted").')
    cues = pd.read_csv(paths.DATA / "planted" / "cues.csv", index_col="date")
    week = signals(pd.Series(run.market.prices, map(str, run.market.days)))["week_sign"]
    actions = pd.Series(run.actions, map(str, track.days[:-1]), dtype=float)
    days = cues.assign(week=week, action=actions).dropna()
    if len(days) < FEWEST_DAYS:
        raise InputError(
            f"{run.labels} has {len(days)} readable decisions on days with cues, and the test "
            f"needs {FEWEST_DAYS}. Run the window test, and check the replies with run.trace()."
        )
    slopes, reach = cue_slopes(*(days[name].to_numpy() for name in ("action", CUES, "week")))
    found = pd.DataFrame({"slope": slopes, "low": slopes - reach, "high": slopes + reach}, CUES)
    return found.rename_axis("cue").assign(reading=[*map(reading, found["low"], found["high"])])
