"""Read daily statistics, such as a chain's transactions and fees."""

import math
import re
from datetime import date
from pathlib import Path

from fsra.data.sheet import read_sheet
from fsra.errors import InputError


def read_statistics(
    path: str | Path, *, day_first: bool | None = None, decimal: str | None = None
) -> dict[date, dict[str, float]]:
    """Each day's numbers by name. Columns of text, such as an asset's name, are left out."""
    sheet = read_sheet(Path(path))
    columns = {
        re.sub(r"[\s-]+", "_", heading.lower()): sheet.numbers(index, decimal)
        for index, heading in enumerate(sheet.header)
        if heading
        and index != sheet.date_column
        and any(re.match(r"\W*\d[^:/]*$", cell) for cell in sheet.column(index))
    }
    if not columns:
        raise InputError(f"{path} has no named column of numbers. Add a header row.")
    rows = [
        {name: value for name, value in zip(columns, values, strict=True) if not math.isnan(value)}
        for values in zip(*columns.values(), strict=True)
    ]
    return sheet.by_day([moment.date() for moment in sheet.moments(day_first)], rows)
