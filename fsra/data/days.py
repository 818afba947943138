"""The day that each bar, statistic or article belongs to. Nothing may be seen before its time.

So a doubtful bar is refused, and doubtful news or statistics wait. The `of_` functions give a
sheet's times in a zone in which each time's date is its own day.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from itertools import pairwise
from statistics import median_low
from zoneinfo import ZoneInfo

from fsra.data import cells
from fsra.data.sheet import Sheet
from fsra.errors import InputError, option, warn
from fsra.market import DAY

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


@dataclass(frozen=True)
class Clock:
    """Tells on which of a market's days something became known. In doubt, it is the later one."""

    zone: tzinfo = UTC  # in which the market's days begin
    early_close: bool = False  # decisions are made at an exchange's close, whose hour is not known
    lenient: bool = False  # defaults 1, which take a time with no zone as UTC

    def end_of(self, moment: datetime) -> date:
        """The day on which the day of `moment`, in its own zone, is over."""
        return datetime.combine(moment, time.max, moment.tzinfo).astimezone(self.zone).date()

    def published(self, moment: datetime) -> date:
        """The day of an article's time.

        Midnight stands for a date with no time, which means the end of that day. A time with no
        zone is the latest that it can be. Under `early_close`, a day's news waits for the next.
        """
        if moment.time() == time():
            return self.end_of(moment) + (self.early_close and not self.lenient) * DAY
        if moment.tzinfo is cells.UNSTATED and not self.lenient:
            moment = moment.replace(tzinfo=cells.WESTMOST)
        day = moment.astimezone(self.zone).date()
        return day + DAY if self.early_close else day


UTC_DAYS = Clock()


def is_intraday(moments: Sequence[datetime]) -> bool:
    """Whether days usually have several times. A late quote on the last day does not count."""
    times_a_day = Counter(moment.date() for moment in set(moments))
    return sum(count > 1 for count in times_a_day.values()) > len(times_a_day) / 2


def zone_of(sheet: Sheet, moments: Sequence[datetime]) -> tzinfo:
    """Of the zones in which the bars' days may begin, the earliest, so that no news comes early."""
    zone = sheet.hints.zone
    if zone and all(at.tzinfo is zone and _offset(at) >= timedelta() for at in moments):
        return zone  # it is never behind UTC, and it knows when its clocks change
    offsets = [_offset(at) for at in (*moments, *sheet.moments)]
    if zone and cells.moment(sheet.values(sheet.date_column)[0]) != sheet.moments[0]:
        offsets.append(timedelta())  # the zone may be that of the news alone
    return timezone(max(offsets))


def _offset(at: datetime) -> timedelta:
    return at.utcoffset() or timedelta()


def of_daily_bars(sheet: Sheet, trades_daily: bool) -> list[datetime]:
    """The times of one bar a day. One that is put on too late a day would trade on later news.

    Bars stamped after 16:30, with Sundays and no Fridays, are the next day's. Dates from Sunday to
    Thursday or Tuesday to Saturday, and late stamps with no sign of their day, are refused.
    """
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


def of_intraday_bars(sheet: Sheet, trades_daily: bool) -> list[datetime]:
    """The times of several bars a day. A session that crosses midnight is kept whole."""
    moments, hints = sheet.moments, sheet.hints
    step = median_low(after - before for before, after in pairwise(sorted(set(moments))))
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


def of_statistics(sheet: Sheet) -> list[datetime]:
    """The times of statistics. In doubt the day is the later one, so none is seen early.

    A row on a round hour of the evening is the next day's, and so is an afternoon time with no
    zone, unless the rows run from Monday to Friday.
    """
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
    offset = _offset(at) + DAY - _since_midnight(at)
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
