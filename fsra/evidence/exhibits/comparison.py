"""Is A better than B? The answer as a table and as sentences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from fsra.errors import InputError
from fsra.evidence import contrast as words
from fsra.evidence import rivals
from fsra.evidence.contrast import Contrast
from fsra.evidence.entrants import Entrant, Judged, entrants, listed, with_runs
from fsra.evidence.exhibits import cells
from fsra.evidence.exhibits.cells import Record
from fsra.evidence.leads import log_points
from fsra.evidence.rivals import Match, Outcome
from fsra.report import printed
from fsra.report.table import Table
from fsra.run import NOT_RECORDED, Labels
from fsra.run.trace import bullets

POOLED = "pooled"
COLUMNS = {
    "lead": ("Points", "Lead"),
    "exposure": ("Points", "Exposure"),
    "timing": ("Points", "Timing [95%]"),
    "fees": ("Points", "Fees"),
    "log_lead": ("Log points", "Log lead [90%]"),
    "printed_lead": ("Log points", "Printed"),
    "adjusted_timing_p": ("Adjusted", "Timing p"),
    "adjusted_lead_p": ("Adjusted", "Repeats p"),
}
NOTE = (
    "A lead is exposure + timing + fees, in points of total return. Only timing can be skill. Log "
    "points are 100 times the log of the ratio of final net worths, and each end of their interval "
    "is a one-sided 95% bound. The test over repeats, and any interval of the lead in points, "
    "speak of these days alone. Adjusted p-values allow for the other tests in the table, and "
    "intervals do not."
)
_READINGS = {
    words.BETTER: "Its timing is better than chance would make it.",
    words.WORSE: "Its timing is worse than chance would make it.",
    words.AHEAD: "That is beyond the spread of repeats, but is no evidence about other days.",
    words.BEHIND: "That is beyond the spread of repeats, but is no evidence about other days.",
    words.EXPOSURE: "They differ in how much they hold, which is not skill.",
    words.FEES: "They differ in the fees that they pay, which is not skill.",
    words.WITHIN_CHANCE: "There is no evidence that either is more skilled.",
    words.TIMING_WITHIN_CHANCE: "There is no evidence that either is more skilled.",
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. In Jupyter it shows its table and its sentences.

    Args:
        sentences: One for each pair of strategies.
        table: A row for each pair in each window, and one that pools the windows.
        outcomes: The same as numbers: for each pair, a `pooled` contrast and those `by_window`.
    """

    sentences: Sequence[str]
    table: Table
    outcomes: Sequence[Outcome]

    @property
    def pooled(self) -> list[Contrast]:
        """The pooled result of each pair that shares a window."""
        return [outcome.pooled for outcome in self.outcomes if outcome.pooled]

    def save(self, folder: Path) -> None:
        """Write the table, as CSV and LaTeX."""
        self.table.save(folder)

    def __repr__(self) -> str:
        return "\n".join([repr(self.table), *self.sentences])

    def _repr_html_(self) -> str:
        return self.table.to_html() + bullets(self.sentences)


def _printed_in(ours: Labels, theirs: Labels) -> float | None:
    """The paper's lead of one agent or rule over another in a window, in log points.

    Each side has its own model where the paper prints it, and else the paper's best.
    """
    window = {"asset": ours.asset, "regime": ours.regime}
    spans = printed.where(printed.splits(), asset=ours.asset, split=ours.regime)
    is_papers = any((str(s["start"]), str(s["end"])) == (ours.start, ours.end) for s in spans)
    if not is_papers or ours.spec == theirs.spec or not (ours.model or theirs.model):
        return None

    def returns(rows: Sequence[printed.Row], side: Labels) -> list[float]:
        own = printed.where(rows, strategy=side.strategy, variant=side.variant)
        return [row["total_return"] for row in printed.where(own, model=side.model) or own]

    for kind in (kind for kind in printed.KINDS.values() if kind.study == ours.study):
        number = kind.numbers.get(ours.asset)
        rows = printed.where(printed.published(), paper=kind.paper, table=number, **window)
        if (a := returns(rows, ours)) and (b := returns(rows, theirs)):
            return log_points(max(a), max(b))
    return None


def _printed_lead(windows: Sequence[Contrast]) -> float | None:
    """The mean over these windows, if the paper prints them all."""
    leads = [lead for own in windows if (lead := _printed_in(own.ours, own.theirs)) is not None]
    return fmean(leads) if len(leads) == len(windows) else None


def contrast_record(found: Contrast, windows: Sequence[Contrast] = ()) -> Record:
    """The columns of a contrast. A pooled one is given with the `windows` that it pools."""
    logs, claimed = found.log_lead, _printed_lead(windows or [found])
    lead, timing = found.over_repeats, found.timing
    bounded = lead if lead and math.isfinite(lead.low) else None
    return {
        "days": found.days,
        "repeats": found.repeats[0],
        "their_repeats": found.repeats[1],
        "lead": found.lead,
        "lead_low": bounded and bounded.low,
        "lead_high": bounded and bounded.high,
        "log_lead": logs and logs.value,
        "log_lead_low": logs and logs.low,
        "log_lead_high": logs and logs.high,
        "printed_lead": claimed,
        "printed_ruled_out": logs.excludes(claimed) if logs and claimed is not None else None,
        **cells.split_record(found.split),
        "timing_low": timing and timing.low,
        "timing_high": timing and timing.high,
        "timing_p": found.timing_p,
        "adjusted_timing_p": found.adjusted_timing_p,
        "lead_p": lead and lead.p_value,
        "adjusted_lead_p": found.adjusted_lead_p,
    }


def _records(outcome: Outcome, field: Sequence[Entrant], data: str) -> list[Record]:
    ours, theirs = (side.labels for side in outcome.match)
    head = {"data": data, "name": cells.name_of(ours, field)}
    head |= {key: getattr(ours, key) for key in ("strategy", "variant", "model")}
    head["against"] = cells.name_of(theirs, field)
    if outcome.pooled is None:
        return [{**head, "verdict": NOT_RECORDED}]
    return [
        head
        | {"window": POOLED if own.windows > 1 else cells.place_of(own.ours)}
        | contrast_record(own, outcome.by_window if own.windows > 1 else ())
        | {"verdict": own.verdict, "note": cells.note_of(*outcome.match)}
        for own in (*outcome.by_window, outcome.pooled)
    ]


def _sentence(outcome: Outcome, field: Sequence[Entrant]) -> str:
    ours, theirs = (cells.name_of(side.labels, field) for side in outcome.match)
    found = outcome.pooled
    if found is None:
        return f"{ours} and {theirs} have no recorded window in common."
    if (logs := found.log_lead) is None:
        mean = f" on average over {found.windows} windows" if found.windows > 1 else ""
        side = "less" if found.lead < 0 else "more"
        text = f"{ours} returned {abs(found.lead):.1f} points {side} than {theirs}{mean}."
    else:
        mean = f" a window, over {found.windows} windows" if found.windows > 1 else ""
        text = (
            f"{ours} {'trails' if logs.value < 0 else 'leads'} {theirs} by {abs(logs.value):.1f} "
            f"log points{mean} (90% interval of its lead: {logs.low:z.1f} to {logs.high:z.1f})."
        )
        if (claimed := _printed_lead(outcome.by_window or [found])) is not None:
            place = (
                "outside, so it is ruled out for these runs" if logs.excludes(claimed) else "inside"
            )
            text += f" The paper's printed lead of {claimed:z.1f} lies {place}."
    text += f" {_READINGS.get(found.verdict, f'No test is made ({found.verdict}).')}"
    if not found.obstacle and found.over_repeats is None and _any_random(outcome.match):
        text += " Without repeats, any randomness of the strategies themselves is unmeasured."
    return text


def _any_random(match: Match) -> bool:
    return any(not window.is_rule for side in match for window in side.windows)


def _sides(runs: Judged, against: Judged | str) -> tuple[list[Entrant], list[Entrant]]:
    if isinstance(against, str):
        field = entrants(runs)
        theirs = rivals.named(field, against)
        return [own for own in field if own not in theirs], theirs
    # Both sides are named together, so that two SMAs are told apart by what differs.
    ours = listed(runs)
    both = listed([*ours, *listed(against)])
    return entrants(both[: len(ours)]), entrants(both[len(ours) :])


def compare(
    runs: Judged,
    against: Judged | str,
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
) -> Comparison:
    """Say whether A is better than B, over repeats, windows and assets.

    `compare(results, "cryptotrade")` sets every other strategy in the results against that one.
    Where B has several models, each strategy meets the one with its own model.

    Args:
        runs: A: runs or tracks, of one strategy or several.
        against: B: its runs or tracks, or the name of a strategy or a model among `runs`.
        placebos: For each test. The default is 1,999, or more for a long table.
        trials: The number of comparisons that were tried, if more than those shown.
        seed: Of all the draws.

    Returns:
        The lead in percentage points, split into exposure, timing and fees; and in log points,
        with its interval and any lead that a paper prints for the same pair and windows. Only
        windows in which both sides have a run count.
    """
    ours, theirs = _sides(runs, against)
    field = [*ours, *theirs]
    first = with_runs(field)[0].tracks[0]
    found = rivals.outcomes(rivals.matches(ours, theirs), placebos, trials, seed)
    if not any(own.pooled for own in found) and not any(own.missing for own in field):
        raise InputError(
            "These runs have no window in common. Run both on the same days and prices."
        )
    records = [record for own in found for record in _records(own, field, cells.data_of(first))]
    columns = {"name": ("", "Strategy"), "against": ("", "Against"), "window": ("", "Window")}
    columns |= {**COLUMNS, "verdict": ("", "Verdict")}
    name = f"{first.labels.study}_comparison"
    notes = [NOTE, *cells.notes_on(field)]
    table = cells.table_of(name, "One strategy against another", records, columns, notes)
    return Comparison([_sentence(own, field) for own in found], table, found)
