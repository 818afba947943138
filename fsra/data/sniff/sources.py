"""Open a source of any kind: text, a workbook, Parquet, an archive of one file, or a DataFrame.

Text stays text. The others give rows whose numbers and times keep their types.
"""

from __future__ import annotations

import csv
import gzip
import io
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from fsra.data.sniff import cells
from fsra.data.sniff.cells import cell_text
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


def check(count: int, what: str, where: object) -> None:
    if count > LIMITS[what]:
        raise InputError(
            f"{where} has more than {LIMITS[what]:,} {what}, which is the limit. Give only what "
            "the study needs."
        )


def check_table(rows: int, columns: int, where: object, row_is: str = "rows") -> None:
    for count, what in ((rows, row_is), (columns, "columns"), (rows * columns, "cells")):
        check(count, what, where)


def check_lines(text: str, row_is: str, where: object) -> None:
    """Refuse a CSV file at once if it has too many rows, and no quotes that could join them."""
    if '"' not in text and text.count("\n") > LIMITS[row_is]:
        check(text.count("\n") - text.count("\n\n") - 1, row_is, where)


Source: TypeAlias = "str | Path | pd.DataFrame"
_Rows = list[Sequence[Any]]


class Opened(NamedTuple):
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
    """The kind is told from the content, not the name. `row_is` names the limit on rows."""
    if not isinstance(source, str | Path):
        return Opened(
            "The DataFrame", "", "DataFrame", _frame_rows(source, "The DataFrame", row_is)
        )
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
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(f"{name} is Parquet. Run `pip install pyarrow` to read it.") from None
    try:
        file = parquet.ParquetFile(io.BytesIO(raw))
        about = file.metadata
        check_table(about.num_rows, about.num_columns, name, row_is)
        groups = map(about.row_group, range(about.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), name)
        return _frame_rows(file.read().to_pandas(), name, row_is)
    except (ArrowException, OSError) as error:
        raise InputError(f"{name} is damaged ({error}). Export it again.") from None


def _workbook(raw: bytes, name: str, wanted: str | None, row_is: str) -> Opened:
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
    text = "\n".join(cell_text(row[0]) if row else "" for row in rows)
    return Opened(f"{name}, sheet {title}", text, "Excel")


def _sheet_rows(sheet: Any, name: str, row_is: str) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # some programs state a wrong size
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        check_table(number, len(row), name, row_is)
        yield row


def _dated_rows(rows: _Rows) -> int:
    return sum(any(cells.is_moment(cell_text(value)) for value in row) for row in rows[:60])


Line = tuple[int, list[cells.Cell]]  # a row, with its number in the file
TOP = 60  # the lines in which the separator and the header are looked for
SEPARATORS = ";\t|,"  # the comma comes last, since it may be a decimal mark
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # full-width signs and digits


def has_date(row: Sequence[cells.Cell]) -> bool:
    return any(map(cells.is_moment, row))


def is_data(row: Sequence[cells.Cell]) -> bool:
    """Whether a row has a date and something beside it."""
    filled = [cell for cell in row if cell != ""]
    return len(filled) > 1 and has_date(filled)


def separator_of(opened: Opened) -> str:
    """The separator that gives the most dated rows, and then the most rows of one width."""
    if opened.rows is not None:
        return ","
    end = 0
    for _ in range(TOP):
        end = opened.text.find("\n", end) + 1 or len(opened.text)
    top = opened._replace(text=opened.text[:end])

    def merit(separator: str) -> tuple[int, int]:
        check(top.text.count(separator), "cells", opened.name)
        rows = [row for _, row in split(top, separator)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        check(min(widths, default=0), "columns", opened.name)
        return sum(map(is_data, rows)), max(widths.values(), default=0)

    return max(SEPARATORS, key=merit)


def split(opened: Opened, separator: str, strict: bool = False) -> Iterator[tuple[int, list[Any]]]:
    """Each row that is not empty, with its line. With `strict`, an open quote is an error."""
    if opened.rows is not None:
        for line, values in enumerate(opened.rows, start=1):
            typed = [cells.typed(value) for value in values]
            if typed.count("") < len(typed):
                yield line, typed
        return
    csv.field_size_limit(max(csv.field_size_limit(), len(opened.text)))
    lines = io.StringIO(opened.text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for texts in reader:
            row = [text.strip() for text in texts]
            if any(row):
                yield reader.line_num, row
    except csv.Error as error:
        raise InputError(
            f"{opened.place(reader.line_num)} is not valid CSV: {error}. Close each quote, and "
            "double those inside a text."
        ) from None


def table_lines(opened: Opened) -> tuple[str, list[Line]]:
    """The separator and the rows of a table of numbers, within the limits on its size."""
    if not opened.text.isascii():
        opened = opened._replace(text=opened.text.translate(_NARROW))
    check(opened.text.count("\n") - 1, "rows", opened.name)
    check(max(map(opened.text.count, SEPARATORS)), "cells", opened.name)
    separator = separator_of(opened)
    lines = list(split(opened, separator))
    check(max((len(row) for _, row in lines), default=0), "columns", opened.name)
    return separator, lines
