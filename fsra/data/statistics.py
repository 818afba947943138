"""Read daily statistics, such as a chain's transactions and fees."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from fsra.data.clock import UTC_DAYS, Clock
from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import cells
from fsra.data.sniff.headings import DATES, plain
from fsra.data.sniff.records import daily_files, json_records
from fsra.data.sniff.sheet import Sheet, read_sheet, records_text
from fsra.data.sources import Opened, Source, open_source
from fsra.errors import InputError

Statistics = dict[date, dict[str, float]]


def read_statistics(source: Source, hints: Hints = NO_HINTS, clock: Clock = UTC_DAYS) -> Statistics:
    return statistics_of(statistics_sheet(source, hints), clock)


def statistics_sheet(source: Source, hints: Hints = NO_HINTS) -> Sheet:
    hints = replace(hints, sheet=None)
    if not (isinstance(source, str | Path) and Path(source).is_dir()):
        return read_sheet(source, hints)
    rows = [
        {"date": day.date(), **{k: v for k, v in record.items() if plain(k) not in DATES}}
        for day, path in daily_files(Path(source), hints)
        for record in _daily(open_source(path), hints)
    ]
    return read_sheet(Opened(str(source), records_text(rows, str(source)), "folder"), hints)


def _daily(file: Opened, hints: Hints) -> list[dict[str, Any]]:
    """One day's file: JSON, or a header above a row."""
    if file.form == "JSON":
        return [record for _, record in json_records(file, "rows") if isinstance(record, dict)]
    header, *rows = [*filter(str.strip, file.text.split("\n")), ""]
    separator = max(";\t|,", key=header.count)
    # The sheet's reader needs a date in each row. The file's name gives the real one.
    lines = [f"date{separator}{header}", *(f"2000-01-01{separator}{row}" for row in rows if row)]
    sheet = read_sheet(file._replace(text="\n".join(lines)), hints)
    return [dict(zip(sheet.header, row, strict=False)) for row in sheet.rows]


def statistics_of(sheet: Sheet, clock: Clock = UTC_DAYS) -> Statistics:
    """Each day's numbers by name. Columns of text, such as an asset's name, are left out."""
    columns = {
        re.sub(r"[\s-]+", "_", heading.lower()): sheet.numbers(index)
        for index, heading in enumerate(sheet.header)
        if heading
        and index != sheet.date_column
        and plain(heading) not in (*DATES, "index")
        and any(re.match(r"\W*\d[^:/]*$", cell[: cells.LONGEST]) for cell in sheet.column(index))
    }
    if not columns:
        raise InputError(f"{sheet.name} has no named column of numbers. Add a header row.")
    rows = [
        {name: value for name, value in zip(columns, values, strict=True) if not math.isnan(value)}
        for values in zip(*columns.values(), strict=True)
    ]
    days = [clock.end_of(moment) for moment in sheet.moments]
    return {day: row for day, (row, _) in sheet.by_day(days, rows).items()}
