"""Portfolios' results, split into market, selection, timing and fees, with their verdicts."""

from typing import Any

from fsra.evidence.entrants import Judged, entrants, with_runs
from fsra.evidence.exhibits import cells
from fsra.evidence.judgement import judge_each
from fsra.report.table import Table

_COLUMNS = {
    "name": ("", "Strategy"),
    "total_return": ("", "Return %"),
    "market": ("Points from", "Market"),
    "selection": ("Points from", "Selection"),
    "timing": ("Points from", "Timing"),
    "fees": ("Points from", "Fees"),
    "alpha_t": ("Selection", "t"),
    "selection_p": ("Selection", "p"),
    "timing_p": ("Timing", "p"),
    "adjusted_p": ("Either", "Adjusted"),
    "verdict": ("", "Verdict"),
}
_NOTE = (
    "Market is all the assets at equal weights, held at the portfolio's mean beta. Selection is "
    "what its mean weights earn beyond that, and timing what its changes of weight earn. Selection "
    "is tested by the t of alpha over the days. Adjusted allows for both tests, and for the number "
    "of strategies. With several windows, the points are means over them."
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
    for entrant, found in zip(field, judge_each(field, None, trials, seed, None), strict=True):
        first = entrant.tracks[0]
        record: dict[str, Any] = {
            "data": cells.data_of(first),
            "name": cells.name_of(entrant.labels, field),
            "source": first.source,
            "windows": found.windows,
            "total_return": found.total_return,
            "undecided": found.undecided,
        }
        if selection := found.selection:
            record |= selection.split._asdict()
            record |= {"alpha_t": selection.t, "selection_p": selection.p_value}
        record["timing_p"] = found.test and found.test.p_value
        records.append({**record, "adjusted_p": found.adjusted_p, "verdict": found.verdict})
    labels = field[0].labels
    places = dict.fromkeys(cells.place_of(track.labels) for own in field for track in own.tracks)
    title = f"Portfolios: {' and '.join(places)}"
    notes = [_NOTE, *cells.notes_on(everyone)]
    return cells.table_of(
        f"{labels.study}_portfolios_{labels.asset}", title, records, _COLUMNS, notes
    )
