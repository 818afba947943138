"""The most that is read. Larger input is refused before its dates and numbers are."""

from fsra.errors import InputError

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
