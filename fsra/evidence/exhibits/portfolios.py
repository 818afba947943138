"""Portfolios' results, split into market, selection, timing and fees, with their verdicts."""

from typing import Any

from fsra.evidence.entrants import Judged, entrants, with_runs
from fsra.evidence.exhibits import cells
from fsra.evidence.exhibits.judging import timing_record
from fsra.evidence.judgement import judge_each
from fsra.report.table import Table

_COLUMNS = {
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
_NOTE = (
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
            record["factors"] = selection.factors
        record |= timing_record(found)
        records.append({**record, "verdict": found.verdict, "note": cells.note_of(entrant)})
    labels = field[0].labels
    places = dict.fromkeys(cells.place_of(track.labels) for own in field for track in own.tracks)
    title = f"Portfolios: {' and '.join(places)}"
    notes = [_NOTE, *cells.notes_on(everyone)]
    return cells.table_of(
        f"{labels.study}_portfolios_{labels.asset}", title, records, _COLUMNS, notes
    )
