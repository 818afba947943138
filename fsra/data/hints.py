"""The options that settle how a file is read. An error says when one is needed."""

from dataclasses import dataclass
from datetime import tzinfo
from zoneinfo import ZoneInfo, available_timezones

from fsra.data.sniff.columns import Columns, parse
from fsra.errors import InputError, nearest, unknown

CHOICES = {
    "price_at": ("open", "close"),
    "decimal": (".", ","),
    "keep": ("first", "last"),
    "stamped": ("start", "end", "eve"),
}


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
    adjust: bool | None = None  # None adjusts prices only where they show a split
    stamped: str | None = None  # where in a bar its time lies

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise unknown(f"value of {name}:", value, choices)
        if self.timezone is not None and self.timezone not in (zones := available_timezones()):
            raise InputError(
                f"Unknown time zone {self.timezone!r}.{nearest(self.timezone, zones)} Give a name "
                "such as UTC or America/New_York."
            )
        parse(self.columns)

    def columns_of(self, file: str) -> Columns:
        """The user's columns of the "prices", "news", "statistics" or "filings", by role."""
        return parse(self.columns).get(file, {})

    @property
    def zone(self) -> tzinfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None


NO_HINTS = Hints()
