"""A source as numbered rows of cells. This is the one place where a separator is guessed."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from fsra.data import limits
from fsra.data.sniff import cells
from fsra.data.sniff.sources import Opened
from fsra.errors import InputError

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
        limits.check(top.text.count(separator), "cells", opened.name)
        rows = [row for _, row in split(top, separator)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        limits.check(min(widths, default=0), "columns", opened.name)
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
    limits.check(opened.text.count("\n") - 1, "rows", opened.name)
    limits.check(max(map(opened.text.count, SEPARATORS)), "cells", opened.name)
    separator = separator_of(opened)
    lines = list(split(opened, separator))
    limits.check(max((len(row) for _, row in lines), default=0), "columns", opened.name)
    return separator, lines
