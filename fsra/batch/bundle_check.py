"""Compare a replay's tables with a bundle's, value by value."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from fsra import paths
from fsra.batch.bundle_archive import FORMAT, TABLES, Index
from fsra.errors import InputError
from fsra.files import read_text
from fsra.report import Table
from fsra.run import manifest

Rows = list[dict[str, str]]
# The columns that a bundle of each earlier format worked out or worded otherwise.
_CORRECTED = {
    1: {
        *("timing_p", "adjusted_p", "adjusted_timing_p", "selection_p", "verdict", "comparison"),
        *("adjusted_lead_p", "lead_low", "lead_high", "timing_low", "timing_high"),
    }
}
_LAST_PLACE = 1.01e-4  # of a CSV file's numbers, which another platform may round the other way
_MOST_SHOWN = 5


def compared(tables: Sequence[Table], folder: Path, index: Index) -> tuple[list[str], list[str]]:
    """The differences from an unpacked bundle's tables, and notes on what was not compared."""
    made = {f"{TABLES}/{paths.slug(table.name)}": table for table in tables}
    files = {f"{stem}.{kind}" for stem in made for kind in ("csv", "tex")}
    differences = [f"{name} is not in the bundle." for name in sorted(files - {*index.tables})]
    differences += [f"{name} was not regenerated." for name in index.tables if name not in files]
    notes: list[str] = []
    for name in index.unlisted:
        added = f"{name} was added after the bundle was made, and is not checked."
        (differences if f"{TABLES}/" in name.lower() else notes).append(added)

    # Layout and wording may change in any version, so only the one that wrote them checks them.
    is_ours = index.format == FORMAT and all(
        index.versions.get(key) == manifest.versions().get(key) for key in ("fsra", "commit")
    )
    corrected: set[str] = set()
    dropped: set[str] = set()
    for stem, table in made.items():
        if f"{stem}.csv" not in index.files:
            continue
        old, new = _rows(read_text(folder / f"{stem}.csv"), stem), _rows(table.to_csv(), stem)
        gone = [key for key in (old[0] if old else ()) if key not in new[0]]
        found = [f"it has {len(old)} rows, and the replay {len(new)}"] * (len(old) != len(new))
        if index.format == FORMAT:
            found += [f"the replay has no column {key}" for key in gone]
        else:
            dropped.update(gone)
        if old and old[0].keys().isdisjoint(new[0]):
            found.append("it has none of the replay's columns")
        for key, text in _unequal(old, new):
            if key in _CORRECTED.get(index.format, ()) or (key == "note" and not is_ours):
                corrected.add(key)
            else:
                found.append(text)
        latex = folder / f"{stem}.tex"
        if found:
            differences.append(f"{stem}.csv differs: {'; '.join(found[:_MOST_SHOWN])}.")
        elif is_ours and latex.is_file() and read_text(latex) != table.to_latex():
            differences.append(f"{stem}.tex differs from what its CSV file gives.")

    for what, names in (("Corrected or reworded", corrected), ("Dropped", dropped)):
        if names:
            notes.append(f"{what} since the bundle was made: {', '.join(sorted(names))}.")
    if not is_ours:
        notes.append("Another version of fsra laid out its LaTeX, so only CSV files are compared.")
    return differences, notes


def _rows(text: str, name: str) -> Rows:
    try:
        return list(csv.DictReader(io.StringIO(text), restkey="(unnamed)", restval=""))
    except csv.Error as error:
        raise InputError(f"{name}.csv in the bundle is damaged: {error}. Get a new copy.") from None


def _unequal(old: Rows, new: Rows) -> Iterator[tuple[str, str]]:
    """Each cell that differs in a column that both have: the column, and the two values."""
    for number, (then, now) in enumerate(zip(old, new, strict=False), start=1):
        for key in then:
            if key in now and not _same(then[key], now[key]):
                yield key, f"{key} in row {number} is {then[key]!r}, and replays as {now[key]!r}"


def _same(then: str, now: str) -> bool:
    try:
        return then == now or math.isclose(float(then), float(now), abs_tol=_LAST_PLACE)
    except ValueError:
        return False
