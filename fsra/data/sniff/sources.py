"""Open a source of any kind: text, a workbook, Parquet, an archive of one file, or a DataFrame.

Text stays text. The others give rows whose numbers and times keep their types.
"""

from __future__ import annotations

import gzip
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from fsra.data import limits
from fsra.data.sniff import cells
from fsra.data.sniff.cells import cell_text
from fsra.errors import InputError, option, unknown
from fsra.files import check_size, decode, read_bytes, read_stream

if TYPE_CHECKING:
    import pandas as pd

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
    limits.check_table(len(frame), len(frame.columns), name, row_is)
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
        limits.check_table(about.num_rows, about.num_columns, name, row_is)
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
        limits.check_table(number, len(row), name, row_is)
        yield row


def _dated_rows(rows: _Rows) -> int:
    return sum(any(cells.is_moment(cell_text(value)) for value in row) for row in rows[:60])
