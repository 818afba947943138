"""What the tables of evidence share: names, cells and notes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fsra.evidence.entrants import Entrant
from fsra.evidence.hurdles import WIDEST
from fsra.evidence.placebos import Split
from fsra.evidence.uncertainty import Interval
from fsra.report import names
from fsra.report.exhibit import model_notes
from fsra.report.table import Cell, NoNumber, Table, as_text
from fsra.run import Labels, Run, Track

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


def name_of(labels: Labels, field: Sequence[Entrant]) -> str:
    """A strategy's name with its model, and with its protocol where the field has several."""
    name = names.run_name(replace(labels, repeat=0))
    several = len({entrant.labels.protocol for entrant in field}) > 1
    return f"{name}, as {labels.protocol}" if several else name


def data_of(track: Track) -> str:
    return "synthetic" if track.synthetic else track.labels.study


def place_of(labels: Labels) -> str:
    return f"{labels.asset} {labels.regime or labels.start}".strip()


def runs_of(field: Iterable[Entrant]) -> list[Run]:
    items = (item for entrant in field for window in entrant.windows for item in window.items)
    return [item for item in items if isinstance(item, Run)]


def caveats(*field: Entrant) -> list[str]:
    """What a reader must know of these strategies' data, and of what their numbers leave out."""
    tracks = [track for entrant in field for track in entrant.tracks]
    held = [track.positions for track in tracks if track.positions is not None]
    found = list(dict.fromkeys(note for track in tracks for note in track.notes))
    if any(positions.min() < -1e-9 for positions in held):
        found.append("Short positions are charged nothing for borrowing.")
    if any(positions.shape[1] > WIDEST for positions in held):
        found.append(f"Among more than {WIDEST} assets, the test cannot see slow timing.")
    return found


def note_of(*field: Entrant) -> str:
    """The `caveats`, for a row of a CSV file."""
    return " ".join(caveats(*field))


def notes_on(field: Sequence[Entrant]) -> list[str]:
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
