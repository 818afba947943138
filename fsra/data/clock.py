"""On which of a market's days something became known. In doubt, it is the later one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from fsra.data.sniff.cells import UNSTATED, WESTMOST
from fsra.market import DAY


@dataclass(frozen=True)
class Clock:
    zone: tzinfo = UTC  # in which the market's days begin
    early_close: bool = False  # decisions are made at an exchange's close, whose hour is not known
    lenient: bool = False  # defaults 1, which take a time with no zone as UTC

    def end_of(self, moment: datetime) -> date:
        """The day on which the day of `moment`, in its own zone, is over."""
        return datetime.combine(moment, time.max, moment.tzinfo).astimezone(self.zone).date()

    def published(self, moment: datetime) -> date:
        """Midnight stands for a date with no time, which may mean any hour of it."""
        if moment.time() == time():
            return self.end_of(moment) + (self.early_close and not self.lenient) * DAY
        if moment.tzinfo is UNSTATED and not self.lenient:
            moment = moment.replace(tzinfo=WESTMOST)
        day = moment.astimezone(self.zone).date()
        return day + DAY if self.early_close else day


UTC_DAYS = Clock()


def eastmost(moments: Sequence[datetime]) -> tzinfo:
    """Of these moments' zones, the one in which a day begins first."""
    return timezone(max(moment.utcoffset() or timedelta() for moment in moments))


def is_behind_utc(moment: datetime) -> bool:
    return (moment.utcoffset() or timedelta()) < timedelta()
