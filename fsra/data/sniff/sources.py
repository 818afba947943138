"""Open a source: text, a workbook, Parquet, an archive of one file, a DataFrame or a folder.

Text stays text. The others give rows whose numbers and times keep their types. The limits on what
is read stand here too.
"""

from __future__ import annotations

import gzip
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from fsra.data.hints import Hints
from fsra.data.sniff import cells
from fsra.errors import InputError, option, unknown
from fsra.files import check_size, decode, read_bytes, read_stream

if TYPE_CHECKING:
    import pandas as pd


LIMITS = {
    "rows": 200_000,  # of prices or statistics
    "columns": 1_000,
    "cells": 10_000_000,
    "articles": 1_000_000,
    "characters": 1_000_000,  # of one article or filing
    "files": 50_000,  # in a folder of daily files
}
Source: TypeAlias = "str | Path | pd.DataFrame"
Placed = tuple[str, Any]  # where a record is, and the record
_Rows = list[Sequence[Any]]
_DAILY = re.compile(r"(\d{4})[-_.]?(\d\d)[-_.]?(\d\d)(?!\d).*\.(jsonl?|csv|tsv|txt|md)$", re.I)


def check(count: int, what: str, where: object) -> None:
    """Refuse a file, named `where`, that has more of `what` than `LIMITS` allows."""
    if count > LIMITS[what]:
        raise InputError(
            f"{where} has more than {LIMITS[what]:,} {what}, which is the limit. Give only what "
            "the study needs."
        )


def check_table(rows: int, columns: int, where: object, row_is: str = "rows") -> None:
    """Refuse a table with too many rows, columns or cells. `row_is` names the limit on rows."""
    for count, what in ((rows, row_is), (columns, "columns"), (rows * columns, "cells")):
        check(count, what, where)


class Opened(NamedTuple):
    """A source's text or, if it is typed, its rows."""

    name: str  # for messages
    text: str
    form: str  # "CSV", "JSON", "Excel", "Parquet" or "DataFrame"
    rows: Sequence[Sequence[Any]] | None = None  # in place of the text, from a typed source

    def place(self, line: int) -> str:
        """Where a line of the text is in the source."""
        if self.form in ("CSV", "Excel"):
            return f"{self.name}, {'line' if self.form == 'CSV' else 'row'} {line}"
        return f"{self.name}, record {line - 1}"


def open_source(source: Source, sheet: str | None = None, row_is: str = "rows") -> Opened:
    """Open a path or a DataFrame, and a workbook at `sheet`. `row_is` names the limit on rows.

    The kind is told from the content, and not from the name.
    """
    if not isinstance(source, str | Path):
        name = "The DataFrame"
        return Opened(name, "", "DataFrame", _frame_rows(source, name, row_is))
    path = Path(source).expanduser()
    raw = read_bytes(path)
    try:
        if raw.startswith(b"\x1f\x8b"):
            raw = read_stream(gzip.GzipFile(fileobj=io.BytesIO(raw)), path)
        if raw.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(raw)) as archive:
                check_size(sum(member.file_size for member in archive.infolist()), path)
                if "xl/workbook.xml" in archive.namelist():
                    return _workbook(raw, str(path), sheet, row_is)
                raw = _only_member(archive, path)
    except (OSError, EOFError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or locked ({error}). Export it again.") from None
    if raw.startswith(b"PAR1"):
        return Opened(str(path), "", "Parquet", _parquet_rows(raw, str(path), row_is))
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or a locked workbook. Save it as .xlsx or as CSV.")
    text = decode(raw, path)
    is_json = re.match(r"\s*[\[{]", text) or path.suffix.lower() in (".json", ".jsonl")
    return Opened(str(path), text, "JSON" if is_json else "CSV")


def _only_member(archive: zipfile.ZipFile, path: Path) -> bytes:
    names = [n for n in archive.namelist() if not n.startswith("__MACOSX") and n[-1:] != "/"]
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} files. Give one of them, as CSV or .xlsx.")
    return read_stream(archive.open(names[0]), path)


def _frame_rows(frame: Any, name: str, row_is: str) -> _Rows:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise InputError(f"A {type(frame).__name__} is not a source. Give a path or a DataFrame.")
    frame = pd.DataFrame(frame)
    check_table(len(frame), len(frame.columns), name, row_is)
    if frame.index.names != [None] or not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(allow_duplicates=True)
    header = [
        " ".join(map(str, label)).strip() if isinstance(label, tuple) else label
        for label in frame.columns
    ]
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return [["" if isinstance(h, int) else h for h in header], *rows]


def _parquet_rows(raw: bytes, name: str, row_is: str) -> _Rows:
    import pandas as pd

    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(f"{name} is Parquet. Run `pip install pyarrow` to read it.") from None
    try:
        about = parquet.read_metadata(io.BytesIO(raw))
        check_table(about.num_rows, about.num_columns, name, row_is)
        groups = map(about.row_group, range(about.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), name)
        return _frame_rows(pd.read_parquet(io.BytesIO(raw)), name, row_is)
    except (ArrowException, OSError) as error:
        raise InputError(f"{name} is damaged ({error}). Export it again.") from None


def _workbook(raw: bytes, name: str, wanted: str | None, row_is: str) -> Opened:
    """Read row by row: pandas pads a sheet first, so a cell far out would take gigabytes."""
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
            shown = [s for s in book if s.title == wanted or s.sheet_state == "visible"]
            sheets = {s.title: list(_sheet_rows(s, name, row_is)) for s in shown}
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"{name} is damaged ({error}). Save it again.") from None
    if wanted is not None and wanted not in sheets:
        raise unknown(f"sheet of {name}:", wanted, sheets)
    dated = [title for title, rows in sheets.items() if _dated_rows(rows) > 1]
    if wanted is None and len(dated) > 1:
        raise InputError(
            f"{name} has dated rows in the sheets {', '.join(dated)}. Save one alone or, for "
            f"prices, name it with {option('sheet')}."
        )
    longest = sorted(sheets, key=lambda title: -len(sheets[title]))
    title = wanted or next(iter([*dated, *longest]), "")
    rows = sheets.get(title, [])
    if any(any(row[1:]) for row in rows):
        return Opened(f"{name}, sheet {title}", "", "Excel", rows)
    # A CSV file that a spreadsheet opened with the wrong separator.
    text = "\n".join(cells.shown(row[0]) if row and row[0] is not None else "" for row in rows)
    return Opened(f"{name}, sheet {title}", text, "Excel")


def _sheet_rows(sheet: Any, name: str, row_is: str) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # some programs state a wrong size
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        check_table(number, len(row), name, row_is)
        yield row


def _dated_rows(rows: _Rows) -> int:
    return sum(any(cells.is_moment(cells.typed(value)) for value in row) for row in rows[:60])


def daily_files(folder: Path, hints: Hints) -> list[tuple[datetime, Path]]:
    """The files in a folder, or in its subfolders, that are named after a day, with their days."""
    named = []
    for number, path in enumerate(folder.rglob("*"), start=1):
        check(number, "files", folder)
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not hidden and (found := _DAILY.search(path.name)):
            named.append(("-".join(found.groups()[:3]), path))
    if not named:
        raise InputError(f"{folder} holds no daily files. Name them like 2024-01-31.json.")
    days, files = zip(*sorted(named), strict=True)
    check_size(sum(path.stat().st_size for path in files), folder)
    return list(zip(cells.moments(days, [str(path) for path in files], hints), files, strict=True))
