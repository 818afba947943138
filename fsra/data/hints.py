"""The options that settle how a file is read. An error says when one is needed."""

from dataclasses import dataclass
from datetime import date, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from fsra.data.sniff.headings import Columns, parse
from fsra.errors import InputError, nearest, unknown
from fsra.market import DEFAULTS, as_day

CHOICES = {
    "price_at": ("open", "close"),
    "decimal": (".", ","),
    "keep": ("first", "last"),
    "stamped": ("start", "end", "eve"),
}

_zones = lru_cache(available_timezones)  # it walks the system's folders


@dataclass(frozen=True)
class Hints:
    """The options for a file that could be read in two ways. `read_market` describes them."""

    price_at: str | None = None  # what a lone price column holds
    price_column: str | None = None  # its heading or its number
    day_first: bool | None = None
    decimal: str | None = None
    keep: str | None = None  # which of two rows for one time
    sheet: str | None = None  # of a workbook of prices
    timezone: str | None = None  # of times that state none, and of the market's days
    columns: str | list | dict | None = None  # see sniff/columns.py
    adjust: bool | None = None  # whether dividends and splits are worked in
    stamped: str | None = None  # where in a bar its time lies
    real_moves: bool | str | date | list | None = None  # the days of true jumps; True is all
    defaults: int | None = None  # those of this format of study files; None is the newest

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise unknown(f"value of {name}:", value, choices)
        if self.timezone is not None and self.timezone not in (zones := _zones()):
            raise InputError(
                f"Unknown time zone {self.timezone!r}.{nearest(self.timezone, zones)} Give a name "
                "such as UTC or America/New_York."
            )
        if self.defaults not in (None, *range(1, DEFAULTS + 1)):
            raise InputError(f"There are no defaults {self.defaults!r}. Give 1 or {DEFAULTS}.")
        parse(self.columns)
        self.is_real(date.min)  # refuses what is not a day

    def is_real(self, day: date) -> bool:
        """Whether the user says that this day's prices are true, however they look."""
        days = self.real_moves or ()
        if days is True:
            return True
        if isinstance(days, str | date):
            days = days.replace(",", " ").split() if isinstance(days, str) else [days]
        return day in {*map(as_day, days)}

    @property
    def lenient(self) -> bool:
        """Under defaults 1, doubtful data is traded as it stands, with a note."""
        return self.defaults == 1

    def columns_of(self, file: str) -> Columns:
        """The user's columns of the "prices", "news", "statistics" or "filings", by role."""
        return parse(self.columns).get(file, {})

    @property
    def zone(self) -> tzinfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None


NO_HINTS = Hints()
