"""Read daily statistics, such as a chain's transactions and fees."""

import math
import re
from datetime import date
from itertools import compress

from fsra.data import cells, days, tickers
from fsra.data.hints import SHARED_ROLES
from fsra.data.sheet import Sheet
from fsra.errors import InputError, option, warn
from fsra.market import DAY, UNNAMED

Statistics = dict[date, dict[str, float]]
_NOT_A_STATISTIC = re.compile(rf"{'|'.join(cells.DATES)}|index|unnamed\d*")


def read_statistics(
    sheet: Sheet, asset: str = UNNAMED, name: str = "", clock: days.Clock = days.UTC_DAYS
) -> Statistics:
    """One asset's numbers by name, under the market day on which their own day is over."""
    sheet = tickers.select(sheet, asset, name)
    columns = {name: sheet.numbers(index) for name, index in _columns(sheet).items()}
    rows = [
        {name: value for name, value in zip(columns, values, strict=True) if not math.isnan(value)}
        for values in zip(*columns.values(), strict=True)
    ]
    moments = days.of_statistics(sheet)
    if days.is_intraday(moments):
        if sheet.hints.keep is None:
            raise InputError(
                f"{sheet.name} has several times a day, and only you know whether to add them up. "
                f"Give one row a day, or take each day's first or last with {option('keep')}."
            )
        order = sorted(range(len(rows)), key=moments.__getitem__)
        moments, rows = [moments[i] for i in order], [rows[i] for i in order]
    ends = [clock.end_of(moment) for moment in moments]
    return {ends[row]: rows[row] for row in sheet.one_each(ends, rows)}


def _columns(sheet: Sheet) -> dict[str, int]:
    """The user's statistics, or else every named column of numbers."""
    named = {name: column for name, column in sheet.named.items() if name not in SHARED_ROLES}
    if named:
        return {_slug(name): sheet.locate(column) for name, column in named.items()}
    found: dict[str, int] = {}
    for index, heading in enumerate(sheet.header):
        is_label = _NOT_A_STATISTIC.fullmatch(cells.plain(heading))
        if heading and not is_label and sheet.has_numbers(index) and not _is_a_time(sheet, index):
            if _is_only_current(sheet, index):
                warn(f"{sheet.name}: {heading!r} is in the newest row alone, so it is left out.")
                continue
            name = _slug(heading)
            found[f"{name}_{index + 1}" if name in found else name] = index
    if not found:
        numeric = next((i for i in range(sheet.width) if sheet.has_numbers(i)), sheet.width - 1)
        example = f"date={sheet.date_column + 1},transactions={numeric + 1}"
        raise sheet.refusal(f"{sheet.name} has no named column of numbers.", example)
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
