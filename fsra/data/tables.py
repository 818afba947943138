"""From a file to its table: a header, and an array of cells with the place of each row.

Text gives cells of text. A workbook, Parquet, JSON or a DataFrame gives numbers and times as they
are typed. The titles and the units above the header are left out. The array is no DataFrame, since
importing pandas would add about half to the time of `fsra backtest`.
"""

import csv
import gzip
import io
import re
import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, tzinfo
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np

from fsra.data import cells
from fsra.data.cells import DATES, LONGEST, Cell, names_a_time, plain
from fsra.data.records import json_records, limit_of
from fsra.errors import InputError, option, unknown, warn
from fsra.files import LIMITS, check_limit, check_size, check_table, decode, read_bytes, read_stream

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | Path | pd.DataFrame"
_Line = tuple[int, list[Cell]]  # a row, with its number in the file
_TOP = 60  # the lines in which the separator and the header are looked for
_SEPARATORS = ";\t|,"  # the comma comes last, since it may be a decimal mark
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # full-width signs and digits
_UNIT = re.compile(r"[\[(].*[\])]|\W*")
_DAILY = re.compile(r"(\d{4})[-_.]?(\d\d)[-_.]?(\d\d)(?!\d).*\.(jsonl?|csv|tsv|txt|md)$", re.I)
_NUMBERED = {"CSV": "line", "Excel": "row"}
_DAMAGE = (OSError, EOFError, RuntimeError, UnicodeError, BadZipFile, zlib.error)


class Opened(NamedTuple):
    """A source's text or, if it is typed, its rows."""

    name: str  # for messages
    form: str  # "CSV", "JSON", "Excel", "Parquet", "DataFrame" or "folder"
    text: str = ""
    rows: Sequence[Sequence[Any]] | None = None

    def place(self, line: int) -> str:
        """Where a line is in the source."""
        word = _NUMBERED.get(self.form)
        return f"{self.name}, {word} {line}" if word else f"{self.name}, record {line - 1}"


def open_source(source: Source, limit: str = "rows", sheet: str | None = None) -> Opened:
    """Open a path or a DataFrame, and a workbook at `sheet`. `limit` names that on its rows."""
    if not isinstance(source, str | Path):
        return _of_pandas(source, "The DataFrame", "DataFrame", limit)
    path = Path(source).expanduser()
    raw = _unpacked(path)
    if raw.startswith(b"PK\x03\x04"):
        return _workbook(raw, str(path), sheet, limit)
    if raw.startswith(b"PAR1"):
        return _parquet(raw, str(path), limit)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or a locked workbook. Save it as .xlsx or as CSV.")
    text = decode(raw, path)
    is_json = re.match(r"\s*[\[{]", text) or path.suffix.lower() in (".json", ".jsonl")
    return Opened(str(path), "JSON" if is_json else "CSV", text)


def _unpacked(path: Path) -> bytes:
    archives: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".zip": _zipped}
    raw, archive = read_bytes(path), archives.get(path.suffix.lower())
    try:
        return read_stream(archive(io.BytesIO(raw)), path) if archive else raw
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is no archive of one file ({error}). Unpack it, rename it or "
            "export it again."
        ) from None


def _zipped(stream: io.BytesIO) -> Any:
    archive = ZipFile(stream)
    names = [n for n in archive.namelist() if not n.startswith("__MACOSX") and n[-1:] != "/"]
    if len(names) != 1:
        raise BadZipFile(f"it holds {len(names)} files")
    return archive.open(names[0])


def _of_pandas(table: Any, name: str, form: str, limit: str) -> Opened:
    import pandas as pd

    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError(f"A {type(table).__name__} is not a source. Give a path or a DataFrame.")
    table = pd.DataFrame(table)
    check_table(len(table), len(table.columns), name, limit)
    if table.index.names != [None] or not isinstance(table.index, pd.RangeIndex):
        table = table.reset_index(allow_duplicates=True)
    labels = (" ".join(map(str, h)).strip() if isinstance(h, tuple) else h for h in table.columns)
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    return Opened(name, form, rows=[["" if isinstance(h, int) else h for h in labels], *rows])


def _parquet(raw: bytes, name: str, limit: str) -> Opened:
    import pandas as pd

    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(f"{name} is Parquet. Run `pip install pyarrow` to read it.") from None
    try:
        about = parquet.read_metadata(io.BytesIO(raw))
        check_table(about.num_rows, about.num_columns, name, limit)
        groups = map(about.row_group, range(about.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), name)
        return _of_pandas(pd.read_parquet(io.BytesIO(raw)), name, "Parquet", limit)
    except (ArrowException, OSError) as error:
        raise InputError(f"{name} is damaged ({error}). Export it again.") from None


def _workbook(raw: bytes, name: str, wanted: str | None, limit: str) -> Opened:
    """Read row by row: pandas pads a sheet first, so a cell far out would take gigabytes."""
    from openpyxl import load_workbook

    def rows_of(sheet: Any) -> Iterator[list[Cell]]:
        sheet.reset_dimensions()  # some programs state a wrong size
        for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
            check_table(number, len(row), name, limit)
            yield [cells.typed(value) for value in row]

    try:
        check_size(sum(part.file_size for part in ZipFile(io.BytesIO(raw)).infolist()), name)
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
            shown = [s for s in book if s.title == wanted or s.sheet_state == "visible"]
            sheets = {sheet.title: list(rows_of(sheet)) for sheet in shown}
    except InputError:
        raise
    except (*_DAMAGE, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(
            f"{name} is damaged, or is no workbook ({error}). Save it as .xlsx or as CSV. If it "
            "is an archive, end its name in .zip."
        ) from None
    if wanted is not None and wanted not in sheets:
        raise unknown(f"sheet of {name}:", wanted, sheets)
    dated = [title for title, rows in sheets.items() if sum(map(has_date, rows[:_TOP])) > 1]
    if wanted is None and len(dated) > 1:
        raise InputError(
            f"{name} has dated rows in the sheets {', '.join(dated)}. Save one alone or, for "
            f"prices, name it with {option('sheet')}."
        )
    title = wanted or max(dated or sheets, key=lambda title: len(sheets[title]), default="")
    name, rows = f"{name}, sheet {title}", sheets.get(title, [])
    if any(any(row[1:]) for row in rows):
        return Opened(name, "Excel", rows=rows)
    # A CSV file that a spreadsheet opened with the wrong separator.
    return Opened(name, "Excel", "\n".join(cells.shown(row[0]) if row else "" for row in rows))


def daily_files(folder: Path, zone: tzinfo | None = None) -> list[tuple[datetime, Path]]:
    """The files in or below a folder that are named after a day, with its start in `zone`."""
    named = []
    for number, path in enumerate(folder.rglob("*"), start=1):
        check_limit(number, "files", folder)
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not hidden and (found := _DAILY.search(path.name)):
            named.append(("-".join(found.groups()[:3]), path))
    if not named:
        raise InputError(f"{folder} holds no daily files. Name them like 2024-01-31.json.")
    days, files = zip(*sorted(named), strict=True)
    check_size(sum(path.stat().st_size for path in files), folder)
    return list(zip(cells.moments(days, list(map(str, files)), zone=zone), files, strict=True))


def dated_table(opened: Opened) -> tuple[list[str], Any, list[str], str]:
    """The header, the cells, the places and the separator of a table of dates and numbers."""
    if not opened.text.isascii():
        opened = opened._replace(text=opened.text.translate(_NARROW))
    check_limit(opened.text.count("\n") - 1, "rows", opened.name)
    check_limit(max(map(opened.text.count, _SEPARATORS)), "cells", opened.name)
    separator = _separator_of(opened)
    lines = list(_split(opened, separator))
    header, first = _header_by_dates([row for _, row in lines[:_TOP]])
    lines = lines[first:]
    if opened.form == "CSV" and not opened.text.endswith("\n") and _is_cut(lines):
        line, last = lines.pop()
        text = " ".join(texts_of(last))[:LONGEST]
        warn(f"{opened.place(line)}: the last row, {text!r}, looks cut off, so it is left out.")
    rows = [row for _, row in lines]
    width = max([len(header), *map(len, rows)])
    check_table(len(rows), width, opened.name)
    padded = (row if len(row) == width else row + [""] * (width - len(row)) for row in rows)
    table = np.fromiter(chain.from_iterable(padded), object).reshape(len(rows), width)
    return header, table, [opened.place(line) for line, _ in lines], separator


def read_records(
    source: Source, file: str, is_wanted: Callable[[str], bool], listed: str | None = None
) -> list[tuple[str, Any]]:
    """The records of a file whose rows need no dates, each with its place.

    Args:
        source: A path or a DataFrame.
        file: Its kind, such as "news".
        is_wanted: Tells a table's header by its headings. Without one, the keys are numbers.
        listed: Picks one of several lists in JSON.
    """
    opened = open_source(source, limit := limit_of(file))
    if opened.form == "JSON":
        records = json_records(opened.text, opened.name, file, listed)
        return [(opened.place(line), record) for line, record in enumerate(records, start=2)]
    # Too many lines are refused at once, unless quotes could join them.
    if '"' not in opened.text and (ends := opened.text.count("\n")) > LIMITS[limit]:
        check_limit(ends - opened.text.count("\n\n") - 1, limit, opened.name)
    lines = _split(opened, _separator_of(opened), strict=True)
    top = list(islice(lines, _TOP))
    header, first = _header_by_words([row for _, row in top], is_wanted)
    check_limit(len(header), "columns", opened.name)
    keys = [f"{h} {i + 1}".strip() if h in ("", *header[:i]) else h for i, h in enumerate(header)]
    records = []
    for line, row in chain(top[first:], lines):
        if any(cell != "" for cell in row[len(keys) :]):
            raise InputError(
                f"{opened.place(line)} has more cells than the header. Quote its text."
            )
        if row != header:
            padded = zip(keys, chain(row, [""] * len(keys)), strict=False)
            records.append((opened.place(line), dict(padded)))
            check_limit(len(records), limit, opened.name)
    return records


def has_date(row: Sequence[Cell]) -> bool:
    """Whether any cell of a row can be read as a date."""
    return any(map(cells.is_moment, row))


def texts_of(row: Sequence[Cell]) -> list[str]:
    """A row's cells as plain text, with full-width signs made narrow."""
    return [unicodedata.normalize("NFKC", cells.shown(cell)) for cell in row]


def is_data(row: Sequence[Cell]) -> bool:
    """Whether a row has a date and something beside it."""
    return len(row) - row.count("") > 1 and has_date(row)


def _is_cut(lines: Sequence[_Line]) -> bool:
    """Whether the last line is a short row of data, as a broken download leaves."""
    if len(lines) < 3:
        return False
    *before, last = (row for _, row in lines[-3:])
    return len(last) < min(map(len, before)) and (cells.looks_numeric(last[0]) or has_date(last))


def _separator_of(opened: Opened) -> str:
    """The separator that gives the most dated rows, and then the most rows of one width."""
    if opened.rows is not None:
        return ","
    top = opened._replace(text="\n".join(opened.text.split("\n", _TOP)[:_TOP]))

    def merit(separator: str) -> tuple[int, int]:
        check_limit(top.text.count(separator), "cells", opened.name)
        rows = [row for _, row in _split(top, separator)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        check_limit(min(widths, default=0), "columns", opened.name)
        return sum(map(is_data, rows)), max(widths.values(), default=0)

    return max(_SEPARATORS, key=merit)


def _split(opened: Opened, separator: str, strict: bool = False) -> Iterator[_Line]:
    """Each row that is not empty. With `strict`, an open quote is an error."""
    if opened.rows is not None:
        typed = enumerate((list(map(cells.typed, row)) for row in opened.rows), start=1)
        yield from ((line, row) for line, row in typed if row.count("") < len(row))
        return
    csv.field_size_limit(max(csv.field_size_limit(), len(opened.text)))
    lines = io.StringIO(opened.text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for texts in reader:
            row: list[Cell] = [*map(str.strip, texts)]
            if any(row):
                yield reader.line_num, row
    except csv.Error as error:
        raise InputError(
            f"{opened.place(reader.line_num)} is not valid CSV: {error}. Close each quote, and "
            "double those inside a text."
        ) from None


def _header_by_dates(top: Sequence[list[Cell]]) -> tuple[list[str], int]:
    """The header, if there is one, and where the data begins. A title may hold a date too."""
    rows = [texts_of(row) for row in top]
    data = [i for i, row in enumerate(top) if is_data(row)]
    if not data:  # each date may be spread over several columns
        return (rows[0], 1) if top and not any(map(cells.is_bare_number, top[0])) else ([], 0)
    usual_width = median_high(sum(map(bool, rows[i])) for i in data)
    wide = {
        i: {*map(plain, row)}
        for i, row in enumerate(rows)
        if len(row) > 1 and not has_date(row) and sum(map(bool, row)) >= max(1, usual_width - 2)
    }
    units = [i for i in wide if all(map(_UNIT.fullmatch, rows[i]))]
    worded = [i for i in wide if not any(re.fullmatch(r"[\d.,]+", text) for text in rows[i])]
    named = [i for i, words in wide.items() if words & {*DATES, "open", "close"}]
    above = [i for i in worded if i < data[0] and i not in units]
    timed = [i for i in above if any(map(names_a_time, rows[i]))]
    if above:  # then a row of units is not the header
        named = [i for i in named if i not in units]
    if named:
        found = max(named, key=lambda i: (i in worded, len(wide[i])))
    elif above:
        found = max(timed[-1:] + above[-1:], key=lambda i: len(wide[i] - {""}))
    else:
        return [], data[0]
    first = next((i for i in data if i > found), data[0])
    return _told_apart(rows[found], rows[:first]), first


def _told_apart(header: list[str], above: Sequence[list[str]]) -> list[str]:
    """Where headings repeat, another row may name each column's ticker. It joins the heading."""
    start = 0 if header[0] in header[1:] and not names_a_time(header[0]) else 1
    filled = [i for i, heading in enumerate(header) if i >= start and heading]
    for row in [[], *above]:
        labels = [*row, *[""] * len(header)]
        for i in range(1, len(header)):
            labels[i] = labels[i] or labels[i - 1]  # as under a merged cell
        if len({(header[i], labels[i]) for i in filled}) == len(filled):
            return [f"{h} {labels[i]}".strip() if i in filled else h for i, h in enumerate(header)]
    return header


def _header_by_words(
    top: Sequence[list[Cell]], is_wanted: Callable[[str], bool]
) -> tuple[list[str], int]:
    """The same for texts: the row with the most wanted headings. A title may have one too."""
    short = {
        i: [text for text in texts_of(row) if 0 < len(text) < LONGEST]
        for i, row in enumerate(top)
        if not has_date(row)
    }
    merits = {
        i: (len(row) > 1, sum(is_wanted(text) or names_a_time(text) for text in row))
        for i, row in short.items()
        if any(map(is_wanted, row))
    }
    first = next((i for i, row in enumerate(top) if is_data(row)), len(top))
    if merits:
        found = max(merits, key=merits.__getitem__)
    elif first:
        found = max(range(first), key=lambda i: len(top[i]) - top[i].count(""))
    else:
        return [""] * max(map(len, top), default=0), 0
    return texts_of(top[found]), found + 1
