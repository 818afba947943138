"""A whole study in one table: a row for each strategy and model."""

from collections.abc import Sequence
from typing import Any

from fsra.evidence.comparison import Comparison
from fsra.evidence.judgement import Judgement, judge_each
from fsra.evidence.strategy_runs import Judged, StrategyRuns, entrants, with_runs
from fsra.evidence.verdict import timing_record
from fsra.evidence.wording import (
    BOUND_COLUMNS,
    BOUND_NOTE,
    Record,
    data_of,
    name_of,
    note_of,
    notes_on,
    place_of,
    split_record,
    table_of,
)
from fsra.report.table import Table
from fsra.run import NOT_RECORDED

_PORTFOLIO_COLUMNS = {
    "name": ("", "Strategy"),
    "total_return": ("", "Return %"),
    "market": ("Points from", "Market"),
    "selection": ("Points from", "Selection"),
    "timing": ("Points from", "Timing"),
    "fees": ("Points from", "Fees"),
    "upper": ("Timing, points a year", "At most"),
    "selection_p": ("p", "Selection"),
    "timing_p": ("p", "Timing"),
    "adjusted_p": ("p", "Adjusted"),
    "verdict": ("", "Verdict"),
}
_PORTFOLIO_NOTE = (
    "Market is all the assets at equal weights, held at the portfolio's mean beta. Selection is "
    "what its mean weights earn beyond that, and timing what its changes of weight earn. With "
    "several windows, these are means. At most is the one-sided 95% bound of timing, before fees. "
    "Selection is tested as alpha against equal weights and the assets' common factors. Adjusted "
    "allows for both tests, and for the number of strategies."
)


def portfolio_table(runs: Judged, *, trials: int | None = None, seed: int = 0) -> Table:
    """Say where each portfolio's return came from, and whether any of it is skill.

    Args:
        runs: Runs on a basket, or tracks of several assets. Repeats and windows are pooled.
        trials: The number of strategies that were tried, if more than those given.
        seed: Of the timing test's draws.

    Returns:
        A row for each strategy, in percentage points that add up to its return.
    """
    everyone = entrants(runs)
    field = with_runs(everyone)
    records = []
    for entrant, found in zip(field, judge_each(field, None, trials, seed), strict=True):
        first = entrant.tracks[0]
        record: dict[str, Any] = {
            "data": data_of(first),
            "name": name_of(entrant.labels, field),
            "source": first.source,
            "windows": found.windows,
            "total_return": found.total_return,
            "undecided": found.undecided,
        }
        if selection := found.selection:
            record |= selection.split._asdict()
            record |= {"alpha_t": selection.t, "selection_p": selection.p_value}
            record["factors"] = selection.factors
        record |= timing_record(found)
        records.append({**record, "verdict": found.verdict, "note": note_of(entrant)})
    labels = field[0].labels
    places = dict.fromkeys(place_of(track.labels) for own in field for track in own.tracks)
    title = f"Portfolios: {' and '.join(places)}"
    notes = [_PORTFOLIO_NOTE, *notes_on(everyone)]
    return table_of(
        f"{labels.study}_portfolios_{labels.asset}", title, records, _PORTFOLIO_COLUMNS, notes
    )


_COLUMNS = {
    "name": ("", "Strategy"),
    "windows": ("", "Windows"),
    "repeats": ("", "Repeats"),
    "total_return": ("Return %", "Mean %"),
    "window_spread": ("Return %", "Spread of windows"),
    "repeat_spread": ("Return %", "Spread of repeats"),
    "benchmark_return": ("Return %", "Buy and hold %"),
    **BOUND_COLUMNS,
    "adjusted_p": ("", "Adjusted p"),
    "verdict": ("", "Verdict"),
    "lead": ("Against", "Lead"),
    "against": ("Against", "Rival"),
    "comparison": ("Against", "Comparison"),
}
_NOTE = (
    "Returns are means over repeats and windows, and spreads are standard deviations. Buy and hold "
    f"pays the same costs. The timing test pools the repeats and windows. {BOUND_NOTE}"
)


def _measures(found: Judgement) -> Record:
    return {
        "windows": found.windows,
        "repeats": found.repeats,
        "days": found.days,
        "total_return": found.total_return,
        "window_spread": found.window_spread,
        "repeat_spread": found.repeat_spread,
        "benchmark_return": found.benchmark_return,
        **split_record(found.split),
        **timing_record(found),
        "verdict": found.verdict,
    }


def _against(
    entrant: StrategyRuns, field: Sequence[StrategyRuns], comparison: Comparison | None
) -> Record:
    """Its pooled lead, if it met just one rival."""
    outcomes = comparison.outcomes if comparison else ()
    own = [o.pooled for o in outcomes if o.pooled and o.match.ours.labels == entrant.labels]
    if len(own) != 1:
        return {}
    rival = name_of(own[0].theirs, field)
    return {"lead": own[0].lead, "against": rival, "comparison": own[0].verdict}


def summary(
    runs: Judged,
    comparison: Comparison | None = None,
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
    rerun: bool = True,
) -> Table:
    """Sum up a study: each strategy's mean return, and one bound and verdict over all its runs.

    Args:
        runs: Runs or tracks, such as the results of `Lab.run`.
        comparison: From `compare` on the same runs. It adds each strategy's pooled lead.
        placebos: For each timing test. The default is 1,999, or more with many strategies.
        trials: The number of strategies that were tried, if more than those given.
        seed: Of all the draws.
        rerun: As in `timing_test`.

    Returns:
        A row for each strategy and model, with returns in percent.
    """
    field = entrants(runs)
    ready = with_runs(field)
    found = dict(zip(ready, judge_each(ready, placebos, trials, seed, rerun), strict=True))
    first = ready[0].tracks[0]
    records = [
        {"data": data_of(first), "name": name_of(own.labels, field)}
        | {key: getattr(own.labels, key) for key in ("strategy", "variant", "model", "protocol")}
        | {"source": own.tracks[0].source if own.windows else NOT_RECORDED}
        | (_measures(found[own]) if own.windows else {"verdict": NOT_RECORDED})
        | _against(own, field, comparison)
        | {"note": note_of(own)}
        for own in field
    ]
    notes = [_NOTE, *notes_on(field)]
    return table_of(f"{first.labels.study}_summary", "Summary", records, _COLUMNS, notes)
