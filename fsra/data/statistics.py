"""Read daily statistics, such as a chain's transactions and fees."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from datetime import date
from itertools import compress
from pathlib import Path
from typing import Any

from fsra.data.hints import NO_HINTS, SHARED_ROLES, Hints
from fsra.data.sniff import cells, tickers
from fsra.data.sniff.days import UTC_DAYS, Clock, is_intraday, of_statistics
from fsra.data.sniff.headings import DATES, plain
from fsra.data.sniff.records import json_records, records_rows
from fsra.data.sniff.sheet import Sheet, read_sheet
from fsra.data.sniff.sources import Opened, Source, daily_files, open_source
from fsra.data.sniff.table import table_records
from fsra.errors import InputError, option, warn
from fsra.market import DAY, UNNAMED

Statistics = dict[date, dict[str, float]]
_LABEL = "statistics: "
_NOT_A_STATISTIC = re.compile(rf"{'|'.join(DATES)}|index|unnamed\d*")


def read_statistics(
    source: Source | Sheet,
    hints: Hints = NO_HINTS,
    clock: Clock = UTC_DAYS,
    *,
    asset: str = UNNAMED,
    name: str = "",
) -> Statistics:
    """One asset's numbers by name, under the market day on which their own day is over."""
    sheet = source if isinstance(source, Sheet) else statistics_sheet(source, hints)
    return _by_day(tickers.select(sheet, asset, name, prices=False), clock)


def statistics_sheet(source: Source, hints: Hints = NO_HINTS) -> Sheet:
    """The table of a file or a folder, with all its tickers, which `read_statistics` takes too."""
    hints = replace(hints, sheet=None)
    columns = hints.columns_of("statistics")
    if not (isinstance(source, str | Path) and Path(source).is_dir()):
        return read_sheet(source, hints, columns, _LABEL)
    records = [
        {"date": day.date(), **{k: v for k, v in record.items() if plain(k) not in DATES}}
        for day, path in daily_files(Path(source), hints)
        for record in _daily(open_source(path))
    ]
    folder = Opened(str(source), "", "folder", records_rows(records, str(source)))
    return read_sheet(folder, hints, columns, _LABEL)


def _daily(file: Opened) -> list[dict[str, Any]]:
    """One day's file: JSON, or a header above a row."""
    if file.form == "JSON":
        return [record for _, record in json_records(file, "rows") if isinstance(record, dict)]
    return [record for _, record in table_records(file, lambda heading: False)]


def _by_day(sheet: Sheet, clock: Clock) -> Statistics:
    """Each day's numbers by name. Columns of text and of times are left out."""
    columns = {name: sheet.numbers(index) for name, index in _columns(sheet).items()}
    rows = [
        {name: value for name, value in zip(columns, values, strict=True) if not math.isnan(value)}
        for values in zip(*columns.values(), strict=True)
    ]
    moments = of_statistics(sheet)
    if is_intraday(moments):
        if sheet.hints.keep is None:
            raise InputError(
                f"{sheet.name} has several times a day, and only you know whether to add them up. "
                f"Give one row a day, or take each day's first or last with {option('keep')}."
            )
        order = sorted(range(len(rows)), key=moments.__getitem__)
        sheet = sheet.only(order)
        moments = [moments[i] for i in order]
        rows = [rows[i] for i in order]
    found = sheet.by_day([clock.end_of(moment) for moment in moments], rows)
    return {day: row for day, (row, _) in found.items()}


def _columns(sheet: Sheet) -> dict[str, int]:
    """The user's statistics, or else every named column of numbers."""
    named = {name: column for name, column in sheet.named.items() if name not in SHARED_ROLES}
    if named:
        return {_slug(name): sheet.locate(column) for name, column in named.items()}
    found: dict[str, int] = {}
    for index, heading in enumerate(sheet.header):
        is_label = _NOT_A_STATISTIC.fullmatch(plain(heading))
        if heading and not is_label and sheet.has_numbers(index) and not _is_a_time(sheet, index):
            if _is_only_current(sheet, index):
                warn(f"{sheet.name}: {heading!r} is in the newest row alone, so it is left out.")
                continue
            name = _slug(heading)
            found[f"{name}_{index + 1}" if name in found else name] = index
    if not found:
        numeric = next((i for i in range(sheet.width) if sheet.has_numbers(i)), sheet.width - 1)
        raise sheet.refusal(
            f"{sheet.name} has no named column of numbers.",
            f"{_LABEL}date={sheet.date_column + 1},transactions={numeric + 1}",
        )
    return found


def _is_only_current(sheet: Sheet, index: int) -> bool:
    """Such as the seconds until the next update. It tells of the export, and marks the last day."""
    if sheet.hints.lenient or len(sheet.rows) < 3:
        return False
    newest = max(sheet.moments)
    filled = compress(sheet.moments, map(cells.looks_numeric, sheet.values(index)))
    return all(at == newest for at in filled) and min(sheet.moments) < newest


def _slug(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.lower())


def _is_a_time(sheet: Sheet, index: int) -> bool:
    """Whether a column says when each row is from, or was written, which would unmask the dates."""
    values = sheet.values(index)
    filled = [i for i, cell in enumerate(values) if cell != ""][:50]
    moments = [cells.any_moment(values[i]) for i in filled]
    pairs = zip(filled, moments, strict=True)
    return all(at and abs(at - sheet.moments[i]) <= 3 * DAY for i, at in pairs)
