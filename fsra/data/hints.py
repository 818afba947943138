"""The options that settle how a file is read. An error says when one is needed."""

from dataclasses import dataclass
from datetime import tzinfo
from zoneinfo import ZoneInfo, available_timezones

from fsra.errors import InputError, nearest, unknown

CHOICES = {"price_at": ("open", "close"), "decimal": (".", ","), "keep": ("first", "last")}


@dataclass(frozen=True)
class Hints:
    price_at: str | None = None  # what a lone price column holds
    price_column: str | None = None  # its heading or its number
    day_first: bool | None = None
    decimal: str | None = None
    keep: str | None = None  # which of two rows for one day
    sheet: str | None = None  # of a workbook of prices
    timezone: str | None = None  # of times that state none

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise unknown(f"value of {name}:", value, choices)
        if self.timezone is not None and self.timezone not in (zones := available_timezones()):
            raise InputError(
                f"Unknown time zone {self.timezone!r}.{nearest(self.timezone, zones)} Give a name "
                "such as UTC or America/New_York."
            )

    @property
    def zone(self) -> tzinfo | None:
        return ZoneInfo(self.timezone) if self.timezone else None


NO_HINTS = Hints()
