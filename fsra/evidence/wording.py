"""What the tables of evidence share: names, columns, formats and notes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fsra.evidence.stand_in import WIDEST
from fsra.evidence.strategy_runs import StrategyRuns
from fsra.evidence.timing import Bound, Split
from fsra.report import Table, names
from fsra.report.exhibit import model_notes
from fsra.report.tables import Heading
from fsra.run import Labels, Track

Record = dict[str, Any]  # a row of a table
Columns = Mapping[str, Heading]  # for each key that is shown


def name_of(labels: Labels, among: Sequence[StrategyRuns]) -> str:
    """A strategy's name with its model, and with its protocol if the strategies differ in that."""
    name = names.run_name(replace(labels, repeat=0))
    several = len({strategy.labels.protocol for strategy in among}) > 1
    return f"{name}, as {labels.protocol}" if several else name


def data_of(track: Track) -> str:
    """For a table's column "data": the study's name, or "synthetic"."""
    return "synthetic" if track.synthetic else track.labels.study


def place_of(labels: Labels) -> str:
    """A run's asset and window, as in "BTC bear"."""
    return f"{labels.asset} {labels.regime or labels.start}".strip()


def caveats(*strategies: StrategyRuns) -> list[str]:
    """What a reader must know of these strategies' data, and of what their numbers leave out."""
    tracks = [track for strategy in strategies for track in strategy.tracks]
    held = [track.positions for track in tracks if track.positions is not None]
    found = list(dict.fromkeys(note for track in tracks for note in track.notes))
    if any(positions.min() < -1e-9 for positions in held):
        found.append("Short positions are charged nothing for borrowing.")
    if any(positions.shape[1] > WIDEST for positions in held):
        found.append(f"Among more than {WIDEST} assets, the test cannot see slow timing.")
    return found


def notes_on(strategies: Sequence[StrategyRuns]) -> list[str]:
    """What a reader should know of the data and the models, and of runs that are not recorded."""
    runs = [run for strategy in strategies for run in strategy.runs]
    notes = list(dict.fromkeys([*model_notes(runs), *caveats(*strategies)]))
    for own in strategies:
        if places := dict.fromkeys(place_of(item.labels) for item in own.missing):
            verb = "lacks runs" if own.windows else "is not recorded"
            notes.append(f"{name_of(own.labels, strategies)} {verb} in {', '.join(places)}.")
    return notes


def split_record(split: Split | None) -> Record:
    """The columns "exposure", "timing" and "fees"."""
    return split._asdict() if split else dict.fromkeys(Split._fields)


def table_of(
    name: str, title: str, records: Sequence[Record], columns: Columns, notes: Sequence[str]
) -> Table:
    """A table of the columns that have anything to show. An interval stands beside its value."""
    formats = {key: "interval" for key in columns if any(f"{key}_low" in own for own in records)}
    formats |= {key: "p" for key in columns if key.endswith("_p")}
    formats |= dict.fromkeys(Bound._fields, "z.0f")
    return Table(
        name.strip("_"), title, records, notes, columns=columns, formats=formats, drop_empty=True
    )
