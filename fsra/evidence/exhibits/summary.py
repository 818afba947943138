"""A whole study in one table: a row for each strategy and model."""

from collections.abc import Sequence

from fsra.evidence.entrants import Entrant, Judged, entrants, with_runs
from fsra.evidence.exhibits import cells
from fsra.evidence.exhibits.cells import Record
from fsra.evidence.exhibits.comparison import Comparison
from fsra.evidence.exhibits.judging import timing_record
from fsra.evidence.judgement import Judgement, judge_each
from fsra.report.table import Table
from fsra.run import NOT_RECORDED

_COLUMNS = {
    "name": ("", "Strategy"),
    "windows": ("", "Windows"),
    "repeats": ("", "Repeats"),
    "total_return": ("Return %", "Mean %"),
    "window_spread": ("Return %", "Spread of windows"),
    "repeat_spread": ("Return %", "Spread of repeats"),
    "benchmark_return": ("Return %", "Buy and hold %"),
    **cells.BOUND_COLUMNS,
    "adjusted_p": ("", "Adjusted p"),
    "verdict": ("", "Verdict"),
    "lead": ("Against", "Lead"),
    "against": ("Against", "Rival"),
    "comparison": ("Against", "Comparison"),
}
_NOTE = (
    "Returns are means over repeats and windows, and spreads are standard deviations. Buy and hold "
    f"pays the same costs. The timing test pools the repeats and windows. {cells.BOUND_NOTE}"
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
        **cells.split_record(found.split),
        **timing_record(found),
        "verdict": found.verdict,
    }


def _against(entrant: Entrant, field: Sequence[Entrant], comparison: Comparison | None) -> Record:
    """Its pooled lead, if it met just one rival."""
    outcomes = comparison.outcomes if comparison else ()
    own = [o.pooled for o in outcomes if o.pooled and o.match.ours.labels == entrant.labels]
    if len(own) != 1:
        return {}
    rival = cells.name_of(own[0].theirs, field)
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
        {"data": cells.data_of(first), "name": cells.name_of(own.labels, field)}
        | {key: getattr(own.labels, key) for key in ("strategy", "variant", "model", "protocol")}
        | {"source": own.tracks[0].source if own.windows else NOT_RECORDED}
        | (_measures(found[own]) if own.windows else {"verdict": NOT_RECORDED})
        | _against(own, field, comparison)
        | {"note": cells.note_of(own)}
        for own in field
    ]
    notes = [_NOTE, *cells.notes_on(field)]
    return cells.table_of(f"{first.labels.study}_summary", "Summary", records, _COLUMNS, notes)
