"""The most that is read. Larger input is refused before it is parsed."""

import re

from fsra.errors import InputError

LIMITS = {
    "rows": 200_000,  # of prices or statistics
    "columns": 1_000,
    "cells": 10_000_000,
    "articles": 1_000_000,
    "characters": 1_000_000,  # of one article or filing
    "files": 50_000,  # in a folder of daily files
}
_NOT_A_MARK = bytes(set(range(256)) - set(b'"[]{},'))
_DEEPEST = 8  # levels of JSON whose items are counted beforehand


def check(count: int, what: str, where: object) -> None:
    if count > LIMITS[what]:
        raise InputError(
            f"{where} has more than {LIMITS[what]:,} {what}, which is the limit. Give only what "
            "the study needs."
        )


def check_table(rows: int, columns: int, where: object, row_is: str = "rows") -> None:
    for count, what in ((rows, row_is), (columns, "columns"), (rows * columns, "cells")):
        check(count, what, where)


def check_json(text: str, row_is: str, where: object) -> None:
    """Count the values of JSON text, and the items of each list and object, without parsing it."""
    if len(text) <= LIMITS[row_is]:
        return
    marks = _marks(text)
    check(marks.count('"') // 2, "cells", where)
    marks = re.sub(r'"[^"]*"', "", marks)
    marks = marks.replace("}{", "},{").replace("][", "],[")  # lines count like a list's items
    check(max(marks.count(","), marks.count("[") + marks.count("{")), "cells", where)
    # Once the innermost containers are taken out, a run of commas counts their parent's items.
    too_many = "," * LIMITS[row_is]
    for _ in range(_DEEPEST):
        if too_many in marks:
            check(LIMITS[row_is] + 1, row_is, where)
        marks = re.sub(r"[\[{],*[\]}]", "", marks)


def _marks(text: str) -> str:
    """The brackets and commas of JSON text, with the quotes around those inside its strings."""
    unescaped = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    return unescaped.translate(None, _NOT_A_MARK).replace(b'""', b"").decode()


def check_lines(text: str, row_is: str, where: object) -> None:
    """Refuse a CSV file at once if it has too many rows, and no quotes that could join them."""
    if '"' not in text and text.count("\n") > LIMITS[row_is]:
        check(text.count("\n") - text.count("\n\n") - 1, row_is, where)
