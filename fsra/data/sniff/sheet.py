"""A table of dated rows, less whatever surrounds them. Prices and statistics are read from it."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cached_property
from itertools import pairwise
from statistics import median_low
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import cells
from fsra.data.sniff.cells import Cell
from fsra.data.sniff.header import (
    body_of,
    find_header,
    joined,
    less_a_cut_row,
    stamp_columns,
    texts_of,
    undated_header,
)
from fsra.data.sniff.headings import NO_COLUMNS, Columns, columns_option, locate, plain, refusal
from fsra.data.sniff.records import json_records, records_rows
from fsra.data.sniff.sources import Opened, Source, open_source, table_lines
from fsra.errors import InputError, option, warn
from fsra.market import DAY

T = TypeVar("T")
Day = TypeVar("Day", bound=date)
# As in JSON's "symbol": "IBM", and in the row "Ticker,IBM,IBM" that yfinance writes.
_STATED = re.compile(
    r'"(?:\d\. )?(?:symbol|ticker)"\s*:\s*"([^"]+)"|^ticker[,;]+([^,;\s]+)[,;]\2\b', re.I | re.M
)


@dataclass(frozen=True)
class Sheet:
    """Dated rows. A cell is text, or the number or the time that a typed source gave."""

    name: str
    form: str
    header: list[str]  # empty if the file has none
    rows: list[list[Cell]]
    places: list[str]  # each row's file and line
    separator: str
    date_column: int
    hints: Hints
    named: Mapping[str, str] = field(default_factory=dict)  # the user's columns, by role
    stated: str = ""  # a ticker that the file gives outside its table
    whole: Sheet | None = None  # the file's table, if this is one ticker's columns of it

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What was worked out about its tickers, since each of hundreds may be read from it."""
        return {}

    @cached_property
    def width(self) -> int:
        return max(len(self.header), *map(len, self.rows))

    def heading(self, index: int) -> str:
        return (self.header[index] if index < len(self.header) else "") or f"column {index + 1}"

    def values(self, index: int) -> list[Cell]:
        return [row[index] if index < len(row) else "" for row in self.rows]

    def column(self, index: int) -> list[str]:
        return [cells.shown(cell) for cell in self.values(index)]

    def only(self, rows: Sequence[int]) -> Sheet:
        return replace(
            self, rows=[self.rows[i] for i in rows], places=[self.places[i] for i in rows]
        )

    def find(self, names: Iterable[str]) -> int | None:
        """The column that has the earliest of these plain headings."""
        headings = [plain(h) if i != self.date_column else "" for i, h in enumerate(self.header)]
        return next((headings.index(name) for name in names if name in headings), None)

    def locate(self, column: str) -> int:
        """The column that a user gave by its heading or its number."""
        return locate(str(column), self.header, self.width, self.name)

    def has_numbers(self, index: int) -> bool:
        """Whether a column holds numbers, and not text or written dates."""
        column = (row[index] for row in self.rows if index < len(row))
        first = next(filter(cells.looks_numeric, column), None)
        if first is None or index == self.date_column:
            return False
        return cells.is_bare_number(first) or not cells.is_moment(first)

    def refusal(self, problem: str, example: str) -> InputError:
        """The error for a layout that needs `columns`, with an example of that option."""
        if self.whole:  # whose columns have other numbers
            return self.whole.refusal(problem, "close=HEADING")
        return refusal(problem, self.header, texts_of(self.rows[0]), example)

    @cached_property
    def moments(self) -> list[datetime]:
        stated = cells.moments(self.values(self.date_column), self.places, self.hints)
        universal = [moment.astimezone(UTC) for moment in stated]
        # UTC days that were exported in local time are still UTC days.
        return universal if all(moment.time() == time() for moment in universal) else stated

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark that the other columns show."""
        return cells.decimal_mark(
            cell
            for row in self.rows
            for i, cell in enumerate(row)
            if i != self.date_column and isinstance(cell, str)
            if not re.search(r":|[^\W\d]{4}", cell)
        )

    def _mark_of(self, column: Sequence[Cell]) -> str:
        marked = {i: c for i, c in enumerate(column) if isinstance(c, str) and cells.has_mark(c)}
        if not marked:
            return "."
        mark = self.hints.decimal or cells.decimal_mark(marked.values()) or self._mark
        for i, cell in marked.items():
            if mark is None and ("," in cell or self.separator == ";"):
                raise InputError(
                    f"{self.places[i]}: the mark in {cell[:40]!r} could set off decimals or "
                    f"thousands. Name the decimal mark with {option('decimal')}."
                )
        return mark or "."

    def numbers(self, index: int) -> list[float]:
        """A column's numbers, with NaN for a blank. Any other text is an error."""
        column = self.values(index)
        mark = self._mark_of(column)
        return [cells.number(c, mark, place) for c, place in zip(column, self.places, strict=True)]

    def amounts(self, index: int) -> list[float]:
        """The same for money or units, of which no real sum comes near overflow."""
        numbers = self.numbers(index)
        for number, place in zip(numbers, self.places, strict=True):
            if abs(number) > 1e30 or 0 < abs(number) < 1e-100:
                raise InputError(f"{place}: {number:g} cannot be a real amount. Correct it.")
        return numbers

    def spare_numbers(self, index: int) -> list[float]:
        """The same for a column that can be done without: what cannot be read is NaN."""
        column = self.values(index)
        try:
            mark = self._mark_of(column)
        except InputError:
            return [math.nan] * len(column)
        numbers = (cells.number_or_none(cell, mark) for cell in column)
        return [math.nan if number is None else number for number in numbers]

    def by_day(self, days: Sequence[Day], values: Sequence[T]) -> dict[Day, tuple[T, str]]:
        """Each day's value and its place, in date order. A repeated row counts once."""
        found: dict[Day, tuple[T, str]] = {}
        for day, value, place in zip(days, values, self.places, strict=True):
            earlier, where = found.setdefault(day, (value, place))
            if self.hints.keep == "last":
                found[day] = value, place
            elif self.hints.keep is None and earlier is not value and repr(earlier) != repr(value):
                cure = f"Delete one, or choose the first or the last with {option('keep')}."
                if len(days) > 3 and 2 * len(set(days)) <= len(days) + 1:
                    cure = (
                        "Most days do, so the file may hold several assets. Name the column that "
                        f"tells them apart, as in {columns_option('ticker=2')}. Only if all rows "
                        f"are one asset's, choose each day's first or last with {option('keep')}."
                    )
                raise InputError(
                    f"{place}: {day} appears twice, and {where.rpartition(', ')[2]} has another "
                    f"value. {cure}"
                )
        return {day: found[day] for day in sorted(found)}


def read_sheet(
    source: Source | Opened,
    hints: Hints = NO_HINTS,
    columns: Columns = NO_COLUMNS,
    label: str = "",
) -> Sheet:
    """Find the table in a source, its header and its dates.

    Args:
        source: A path or a DataFrame.
        hints: The options that settle how it is read.
        columns: The user's columns by role. `date`, `time` and `list` are used here, and all are
            kept as `named`.
        label: What an example of `columns` for this file begins with, such as "statistics: ".
    """
    opened = source if isinstance(source, Opened) else open_source(source, hints.sheet)
    stated = _STATED.search(f"{opened.text[:1000]}\n{opened.text[-200:]}")
    if opened.form == "JSON":
        records = json_records(opened, "rows", columns.get("list"), label)
        rows = records_rows([record for _, record in records], opened.name)
        opened = opened._replace(text="", rows=rows)
    separator, lines = table_lines(opened)
    header, first = find_header(lines)
    if first is None:
        header, first = undated_header(opened, lines, columns, label)
    lines = less_a_cut_row(opened, lines[first:])
    dates, *times = stamp_columns(opened.name, header, lines, columns)
    body = body_of(lines, header, dates)
    if not body:
        raise InputError(f"{opened.name} has only remarks. Give one row a day.")
    for line, row in body:
        if header and any(cell != "" for cell in row[len(header) :]):
            raise InputError(
                f"{opened.place(line)} has more cells than the header. Put quotes around any "
                f"value that holds {separator!r}."
            )
        if times and len(row) > max(dates, *times):
            row[dates] = joined([row[i] for i in (dates, *times)])
            for i in times:
                row[i] = ""
    return Sheet(
        name=opened.name,
        form=opened.form,
        header=header,
        rows=[row for _, row in body],
        places=[opened.place(line) for line, _ in body],
        separator=separator,
        date_column=dates,
        hints=hints,
        named=columns,
        stated=stated[1] or stated[2] if stated else "",
    )


# The day that each row of prices or statistics belongs to.
#
# Each function gives the rows' times in a zone in which a time's date is its own day.


_FRIDAY, _SATURDAY, _SUNDAY = 4, 5, 6
_HOUR = timedelta(hours=1)
_NOON = time(12)
_LATEST_CLOSE = time(16, 30)  # of an exchange that trades on Sundays
_SUGGESTED_ZONES = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Sao_Paulo", "Europe/London", "Europe/Berlin", "Europe/Athens", "Europe/Moscow"),
    *("Asia/Dubai", "Asia/Kolkata", "Asia/Bangkok", "Asia/Shanghai", "Asia/Tokyo"),
    *("Australia/Sydney", "Pacific/Auckland"),
)


def usual_step(moments: Sequence[datetime]) -> timedelta:
    steps = [after - before for before, after in pairwise(sorted(set(moments)))]
    return median_low(steps) if steps else DAY


def is_intraday(moments: Sequence[datetime]) -> bool:
    """Whether days usually have several times. A late quote on the last day does not count."""
    times_a_day = Counter(moment.date() for moment in set(moments))
    return sum(count > 1 for count in times_a_day.values()) > len(times_a_day) / 2


def daily_bars(sheet: Sheet, trades_daily: bool) -> list[datetime]:
    """For one bar a day. A bar put on too late a day would be traded with later news."""
    moments, hints = sheet.moments, sheet.hints
    if hints.stamped == "eve":
        at_midnight = _all_at_midnight(moments)
        return [at + DAY if at_midnight else _after_an_evening(at, time(0, 1)) for at in moments]
    if midnights := _at_midnight(moments, hints.zone):
        if hints.stamped == "end":
            return [at - DAY for at in midnights]
        if hints.stamped is None:
            _check_weekdays(sheet, midnights)
        return midnights
    if hints.stamped == "end" and trades_daily:
        return [_after_an_evening(at - DAY) for at in moments]
    if hints.stamped:
        return moments
    if hints.zone and _has_sundays_for_fridays(moments):
        moments = [at.astimezone(hints.zone) for at in moments]
    return _settle_evenings(sheet, moments, trades_daily)


def _check_weekdays(sheet: Sheet, midnights: Sequence[datetime]) -> None:
    """A week from Sunday, or from Tuesday, shows dates that were cut in another zone."""
    if _has_sundays_for_fridays(midnights):
        weeks, slip, stamped = "Sundays and no Fridays", "early", "eve"
    elif {at.weekday() for at in midnights} == set(range(1, _SUNDAY)) and len(midnights) > 5:
        weeks, slip, stamped = "Saturdays and no Mondays", "late", "end"
    else:
        return
    problem = f"{sheet.name} has {weeks}, so each bar may be dated a day {slip}."
    cure = (
        f"If its market trades from Monday to Friday, give {option('stamped', stamped)}. If the "
        f"dates are right, give {option('stamped', 'start')}."
    )
    if not sheet.hints.lenient:
        raise InputError(f"{problem} {cure}")
    warn(problem, cure)


def _settle_evenings(sheet: Sheet, moments: list[datetime], trades_daily: bool) -> list[datetime]:
    late = [at for at in moments if at.time() >= time(10) and _is_round(at)]
    if len(late) < 2:
        return moments
    earliest = min(at.time() for at in late)
    on_sundays = _has_sundays_for_fridays(late)
    clocks_changed = {at.time() for at in moments} == {time(0), time(23)}
    if clocks_changed or (on_sundays and earliest > _LATEST_CLOSE):
        sign = "some at midnight" if clocks_changed else "with Sundays and no Fridays"
        warn(
            f"{sheet.name} has bars stamped in the evening, {sign}, so each is taken as the next "
            f"day's: {late[0]:%Y-%m-%d %H:%M} is {late[0].date() + DAY}.",
            f"If that is wrong, give {option('timezone')} or {option('stamped')}.",
        )
        return [_after_an_evening(at) for at in moments]
    if on_sundays or (trades_daily and earliest > _NOON and not _has_trading_weeks(moments)):
        raise InputError(
            f"{sheet.name}: the bar of {late[0]:%Y-%m-%d %H:%M} could be that day's or the next. "
            f"Name the zone with {option('timezone', _likely_zone(moments))}. Or give "
            f"{option('stamped')}: 'start' keeps the date, 'eve' takes the next day, and 'end' "
            "takes the stamp as the bar's end."
        )
    return moments


def intraday_bars(sheet: Sheet, trades_daily: bool) -> list[datetime]:
    """For several bars a day. A session that crosses midnight is kept whole."""
    moments, hints = sheet.moments, sheet.hints
    step = usual_step(moments)
    if hints.stamped == "end":
        moments = [at - step for at in moments]
    if trades_daily:
        return moments
    if hints.zone:
        moments = [at.astimezone(hints.zone) for at in moments]
    ordered = sorted(set(moments))
    sundays = [at for at in ordered if at.weekday() == _SUNDAY]
    if sundays and all(at.time() > _LATEST_CLOSE for at in sundays):
        return _from_sunday_evenings(moments, ordered, sundays[0])
    gaps = Counter(
        (after.date() == before.date(), after - before > step + 3 * _HOUR)
        for before, after in pairwise(ordered)
    )
    # A night's break inside the days, and none at their ends, means that they are cut wrongly.
    if not hints.zone and not hints.stamped and gaps[True, True] and gaps[False, False]:
        raise InputError(
            f"{sheet.name} has sessions that cross midnight. Name the exchange's zone, as in "
            f"{option('timezone', 'America/New_York')}. To cut the days at midnight as they are, "
            f"give {option('stamped', 'start')}."
        )
    return moments


def _from_sunday_evenings(
    moments: Sequence[datetime], ordered: Sequence[datetime], opening: datetime
) -> list[datetime]:
    """Where the week opens on Sunday evening, each of its days begins at that hour."""
    moved = {}
    for at in ordered:
        if at.weekday() == _SUNDAY and at.date() != opening.date():
            opening = at
        moved[at] = at.astimezone(_after_an_evening(opening).tzinfo)
    return [moved[at] for at in moments]


def statistics(sheet: Sheet) -> list[datetime]:
    """For statistics. In doubt the day is the later one, so that they are never seen early."""
    moments = sheet.moments
    if midnights := _at_midnight(moments, sheet.hints.zone):
        return midnights
    if is_intraday(moments) or _has_trading_weeks(moments):
        return moments
    if not sheet.hints.lenient and sum(map(_is_an_unzoned_snapshot, moments)) > 1:
        warn(
            f"{sheet.name} has times with no zone, so each row waits a day, to be safe.",
            f"Name their zone with {option('timezone')}.",
        )
        return [at.replace(tzinfo=cells.WESTMOST) for at in moments]
    moved = [_start_of_its_day(at) if _is_round(at) else at for at in moments]
    for at, later in zip(moments, moved, strict=True):
        if at.utcoffset() != later.utcoffset():
            warn(
                f"{sheet.name}: the row of {at:%Y-%m-%d %H:%M} is taken to describe the 24 hours "
                f"from then, as {later.date()}, and so on.",
                "If its day is another, write dates alone, or name the zone with "
                f"{option('timezone', _likely_zone(moments))}.",
            )
            break
    return moved


def _is_an_unzoned_snapshot(at: datetime) -> bool:
    """Taken at an hour that may be UTC's next day. 23:59 only marks a day's end."""
    return at.tzinfo is cells.UNSTATED and _NOON < at.time() < time(23, 59) and not _is_round(at)


def _start_of_its_day(at: datetime) -> datetime:
    if at.time() > _NOON:
        return _after_an_evening(at)
    if at.tzinfo is UTC and time() < at.time() < _NOON:  # midnight further west
        return at.astimezone(timezone(-_since_midnight(at)))
    return at


def _after_an_evening(at: datetime, evening: time = _NOON) -> datetime:
    """A time after `evening` as the next day's midnight, in the zone in which it is that."""
    if at.time() <= evening:
        return at
    offset = (at.utcoffset() or timedelta()) + DAY - _since_midnight(at)
    return datetime.combine(at.date() + DAY, time(), timezone(min(offset, 23 * _HOUR)))


def _since_midnight(at: datetime) -> timedelta:
    return timedelta(hours=at.hour, minutes=at.minute, seconds=at.second)


def _is_round(at: datetime) -> bool:
    """Whether it could be midnight in some zone, which 23:59 cannot."""
    return at.minute % 30 == 0 and at.second == 0


def _all_at_midnight(moments: Sequence[datetime]) -> bool:
    return all(at.time() == time() for at in moments)


def _at_midnight(moments: list[datetime], zone: tzinfo | None) -> list[datetime] | None:
    """The times as midnights, if they are those as stated or in `zone`."""
    if _all_at_midnight(moments):
        return moments
    if zone is None:
        return None
    # Times that state no zone were read as the zone's own. They may be UTC's instead.
    stated = (at.replace(tzinfo=UTC) if at.tzinfo is zone else at for at in moments)
    local = [at.astimezone(zone) for at in stated]
    return local if _all_at_midnight(local) else None


def _has_sundays_for_fridays(moments: Sequence[datetime]) -> bool:
    """Whether whole weekends are missing as Friday and Saturday, and not as Saturday and Sunday."""
    weekdays = Counter(at.weekday() for at in moments)
    if weekdays[_FRIDAY] or weekdays[_SATURDAY] or not weekdays[_SUNDAY]:
        return False
    return max(moments) - min(moments) >= 4 * DAY


def _has_trading_weeks(moments: Sequence[datetime]) -> bool:
    """Whether they run from Monday to Friday, which shows that their dates are their own."""
    return {at.weekday() for at in moments} == set(range(_SATURDAY))


def _likely_zone(moments: list[datetime]) -> str | None:
    """A zone in which the times are midnights, or which makes them UTC's midnights."""
    sample = moments[:: max(1, len(moments) // 50)]
    for zone in map(ZoneInfo, _SUGGESTED_ZONES):
        local = [at.replace(tzinfo=zone) if at.tzinfo is cells.UNSTATED else at for at in sample]
        if _at_midnight(local, UTC) or _at_midnight(sample, zone):
            return zone.key
    return None
