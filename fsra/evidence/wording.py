"""What the tables of evidence share: names, cells and notes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fsra.evidence import judgement
from fsra.evidence.intervals import FEWEST_DAYS, Interval
from fsra.evidence.judgement import Judgement
from fsra.evidence.stand_in import WIDEST
from fsra.evidence.strategy_runs import StrategyRuns
from fsra.evidence.timing import Split
from fsra.report import names
from fsra.report.exhibit import model_notes
from fsra.report.table import Cell, NoNumber, Table, as_text
from fsra.run import Labels, Run, Track

_UNTESTED = {
    judgement.NEVER_DECIDED: "It never gave a readable decision, so it kept its first position.",
    judgement.RUINED: "It was ruined: nothing was left, and trading stopped.",
    judgement.NO_POSITIONS: "Without its positions, timing cannot be told from exposure.",
    judgement.EXPOSURE_ONLY: "It hardly changes its position, so it has no edge from timing.",
}
_TRIMMED = (
    "The window starts or ends at its high or low, as one chosen with hindsight does. So timing "
    "had to pass without the first and last tenth of the days too."
)


def _headline(named: Mapping[str, Judgement]) -> str:
    """Whether anything in one window shows skill."""
    days = max(found.days for found in named.values())
    if days < FEWEST_DAYS:
        return f"This window is too short to tell skill from luck: that takes {FEWEST_DAYS} days."
    tested = {name: found for name, found in named.items() if found.adjusted_p is not None}
    if not tested:
        return "There is no evidence of skill: nothing here has timing that can be tested."
    skilled = {name: found for name, found in tested.items() if found.shows_skill}
    shown = skilled or tested
    who = " and of ".join(shown)
    if not skilled and len(tested) > 1:
        who = f"any of the {len(tested)} strategies tested"
    what = "selection or timing" if any(own.selection for own in shown.values()) else "timing"
    text = f"There is {'' if skilled else 'no '}evidence of skill in the {what} of {who}"
    best = min(shown.values(), key=lambda found: found.adjusted_p or 0)
    if best.verdict == judgement.TILTS:  # its p-value is of alpha, which is not skill
        return f"{text} over these {days} days."
    p = f"{'smallest ' if len(shown) > 1 else ''}p = {best.adjusted_p:.3f}"
    allowing = f", allowing for {best.tried} strategies" if best.tried > 1 else ""
    return f"{text} over these {days} days ({p}{allowing})."


def _earned(name: str, found: Judgement) -> str:
    mean = f" on average over {found.repeats} repeats" if found.repeats > 1 else ""
    text = f"{name} returned {found.total_return:z.2f}%{mean}"
    if found.benchmark_return is None or found.labels.strategy == "buy_and_hold":
        return f"{text}."
    return f"{text}, against {found.benchmark_return:z.2f}% for buy and hold."


def _selected(found: Judgement) -> str:
    if found.verdict == judgement.TILTS:
        return (
            "Its fixed weights earn alpha against equal weights. Among so few assets, that cannot "
            "be told from the premium of a common factor."
        )
    if found.verdict == judgement.SELECTS:
        return "Its selection beats chance, as alpha against equal weights and common factors."
    return ""


def _timed(found: Judgement) -> str:
    if found.bound is None:
        return ""
    beats = "beats chance, and " if found.verdict == judgement.SKILL else ""
    edge = found.bound.edge
    text = f"Its timing {beats}{'lost' if edge < 0 else 'earned'} {abs(edge):,.0f} points a year"
    unpaid = beats and found.split and found.split.timing + found.split.fees <= 0
    return f"{text}{', which does not cover its fees' if unpaid else ' before fees'}. {found.bound}"


def _lead_from_exposure(found: Judgement) -> bool:
    if found.split is None or found.benchmark_return is None or found.benchmark_return >= 0:
        return False
    lead = found.total_return - found.benchmark_return
    return lead > 0.5 and found.split.timing + found.split.fees < lead / 2 and not found.shows_skill


def _paragraph(name: str, found: Judgement) -> str:
    """What a strategy earned, and what that rules out."""
    parts = [_earned(name, found), _UNTESTED.get(found.verdict), _selected(found), _timed(found)]
    if found.ruined and found.repeats > 1:
        parts.append(f"That happened in {found.ruined} of the repeats.")
    if _lead_from_exposure(found):
        parts.append("It lost less mainly by holding less, which is not skill.")
    if 0 < found.undecided < 1:
        parts.append(f"{100 * found.undecided:.3g}% of its decisions were unreadable.")
    return " ".join(filter(None, parts))


def of_verdict(named: Mapping[str, Judgement]) -> list[str]:
    """The headline, then a paragraph for each strategy of one window."""
    trimmed = any(found.bound and found.test and found.test.trimmed for found in named.values())
    return [_headline(named), *map(_paragraph, named, named.values()), *[_TRIMMED] * trimmed]


Record = dict[str, Any]
Columns = Mapping[str, tuple[str, str]]  # the group and the heading of each key that is shown

BOUND_COLUMNS = {
    "edge": ("Timing, points a year", "Edge"),
    "upper": ("Timing, points a year", "At most"),
    "upper_after_fees": ("Timing, points a year", "After fees"),
}
BOUND_NOTE = (
    "Edge is what timing earned before fees, in points a year, not compounded. At most is its "
    "one-sided 95% bound, and After fees is that bound less the fees. Adjusted p allows for the "
    "strategies tested, but not for any that were tried and left out."
)


def name_of(labels: Labels, field: Sequence[StrategyRuns]) -> str:
    """A strategy's name with its model, and with its protocol where the field has several."""
    name = names.run_name(replace(labels, repeat=0))
    several = len({entrant.labels.protocol for entrant in field}) > 1
    return f"{name}, as {labels.protocol}" if several else name


def data_of(track: Track) -> str:
    return "synthetic" if track.synthetic else track.labels.study


def place_of(labels: Labels) -> str:
    return f"{labels.asset} {labels.regime or labels.start}".strip()


def runs_of(field: Iterable[StrategyRuns]) -> list[Run]:
    items = (item for entrant in field for window in entrant.windows for item in window.items)
    return [item for item in items if isinstance(item, Run)]


def caveats(*field: StrategyRuns) -> list[str]:
    """What a reader must know of these strategies' data, and of what their numbers leave out."""
    tracks = [track for entrant in field for track in entrant.tracks]
    held = [track.positions for track in tracks if track.positions is not None]
    found = list(dict.fromkeys(note for track in tracks for note in track.notes))
    if any(positions.min() < -1e-9 for positions in held):
        found.append("Short positions are charged nothing for borrowing.")
    if any(positions.shape[1] > WIDEST for positions in held):
        found.append(f"Among more than {WIDEST} assets, the test cannot see slow timing.")
    return found


def note_of(*field: StrategyRuns) -> str:
    """The `caveats`, for a row of a CSV file."""
    return " ".join(caveats(*field))


def notes_on(field: Sequence[StrategyRuns]) -> list[str]:
    """What a reader should know of the data and the models, and of runs that are not recorded."""
    notes = list(dict.fromkeys([*model_notes(runs_of(field)), *caveats(*field)]))
    for entrant in field:
        if entrant.missing:
            places = dict.fromkeys(place_of(item.labels) for item in entrant.missing)
            verb = "lacks runs" if entrant.windows else "is not recorded"
            notes.append(f"{name_of(entrant.labels, field)} {verb} in {', '.join(places)}.")
    return notes


def split_record(split: Split | None) -> Record:
    return split._asdict() if split else dict.fromkeys(Split._fields)


def interval_record(name: str, interval: Iterable[float]) -> Record:
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))


def _cell(record: Record, key: str) -> Cell:
    value, low = record.get(key), record.get(f"{key}_low")
    if value is None or isinstance(value, str):
        return Cell(value if value is not None else "")
    if low is not None and math.isfinite(low):
        return Cell(str(Interval(value, low, record[f"{key}_high"])))
    if isinstance(value, float) and math.isnan(value):
        return Cell(NoNumber("undefined"))
    if key in BOUND_COLUMNS:
        return Cell(f"{value:z.0f}")
    return Cell(f"{value:.3f}" if key.endswith("_p") else as_text(value))


def table_of(
    name: str, title: str, records: Sequence[Record], columns: Columns, notes: Sequence[str]
) -> Table:
    """The columns that have anything to show. An interval stands beside its value."""
    cells = {key: [_cell(record, key) for record in records] for key in columns}
    shown = [key for key in columns if any(cell.text for cell in cells[key])]
    rows = [*zip(*(cells[key] for key in shown), strict=True)]
    if any(record.get("data") == "synthetic" for record in records):
        title += " (synthetic data)"
    return Table(name.strip("_"), title, records, [columns[key] for key in shown], rows, notes)
