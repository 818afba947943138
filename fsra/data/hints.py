"""The options that settle how a file is read, and the errors that ask for `columns`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, tzinfo
from functools import lru_cache
from itertools import zip_longest
from zoneinfo import ZoneInfo, available_timezones

from fsra.data.cells import plain
from fsra.errors import InputError, nearest, option, unknown
from fsra.market import DEFAULTS, as_day

CHOICES = {
    "price_at": ("open", "close"),
    "decimal": (".", ","),
    "keep": ("first", "last"),
    "stamped": ("start", "end", "eve"),
}
Columns = Mapping[str, str]  # for each role, the heading or the number of its column
NONE = "none"  # as a column: the file has none in that role
SHARED_ROLES = ("date", "time", "ticker", "list")
ROLES = {
    "prices": ("open", "high", "low", "close", "adjusted", "price", "volume", "dividend", "split"),
    "news": ("title", "text", "sentiment"),
    "filings": ("text", "form"),
    "log": (
        *("value", "size", "side", "price", "fee", "status", "exit", "exitprice"),
        *("run", "repeat", "cash", "worth", "deposit"),
    ),
    "statistics": (),  # any name is a statistic's
}
_SYNONYMS = {
    **dict.fromkeys(("day", "datetime", "timestamp"), "date"),
    **dict.fromkeys(("content", "body"), "text"),
    "symbol": "ticker",
    "headline": "title",
    "adjclose": "adjusted",
    "dividends": "dividend",
    "splits": "split",
}
_FILE = re.compile(r"\s*(prices|news|filings|statistics|stats|log)\s*:", re.IGNORECASE)
_MOST_SHOWN = 20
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
    columns: str | list | dict | None = None  # in any form of `_parse_columns`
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
        _parse_columns(self.columns)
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
        """The user's columns of the `file`, which is one of `ROLES`, by role."""
        return _parse_columns(self.columns).get(file, {})

    @property
    def zone(self) -> tzinfo | None:
        """The zone that `timezone` names, if it is given."""
        return ZoneInfo(self.timezone) if self.timezone else None


def _parse_columns(value: object) -> dict[str, dict[str, str]]:
    """Each file's columns by role, from any form that the option takes.

    The forms are "date=1,close=Last", the roles in order as in "date,_,close", a table or a list
    of the same, and several of these, as in "date=1,close=5; news: text=Tweet".
    """
    found: dict[str, dict[str, str]] = {}
    for file, pairs in _groups(value):
        columns = {_role(name, file): str(column).strip() for name, column in pairs.items()}
        if "time" in columns and "date" not in columns:
            columns["date"] = columns.pop("time")
        file = file or ("prices" if columns.keys().isdisjoint(ROLES["news"]) else "news")
        roles = (*SHARED_ROLES, *ROLES[file])
        strangers = [role for role in columns if role not in roles]
        if strangers and file != "statistics":
            raise InputError(
                f"{unknown(f'role for columns of {file}:', strangers[0], roles)} Skip a column "
                "with _. For another file, begin with 'news:', 'statistics:', 'filings:' or 'log:'."
            )
        found.setdefault(file, {}).update(columns)
    return found


def _groups(value: object, file: str = "") -> list[tuple[str, Mapping[str, object]]]:
    if value is None:
        return []
    if isinstance(value, str):
        return [_group(text, file) for text in value.split(";") if text.strip()]
    if isinstance(value, Sequence):
        return [(file, _in_order([str(name or "") for name in value]))]
    if not isinstance(value, Mapping):
        raise InputError(f'The columns are {value!r}. Write them as in "date=1,open=2,close=5".')
    own = {str(key): column for key, column in value.items() if key not in ROLES}
    others = [group for key in ROLES if key in value for group in _groups(value[key], key)]
    return [(file, own), *others]


def _group(text: str, file: str) -> tuple[str, Mapping[str, object]]:
    if prefix := _FILE.match(text):
        file = prefix[1].lower().replace("stats", "statistics")
        text = text[prefix.end() :]
    items = [item.partition("=") for item in text.split(",")]
    in_order = _in_order([name for name, equals, _ in items if not equals])
    return file, in_order | {name: column for name, equals, column in items if equals}


def _in_order(names: Sequence[str]) -> dict[str, object]:
    return {name: number for number, name in enumerate(names, start=1) if plain(name)}


def _role(name: str, file: str) -> str:
    role = _SYNONYMS.get(plain(name), plain(name))
    return name.strip() if file == "statistics" and role not in SHARED_ROLES else role


NO_HINTS = Hints()


def locate_all(columns: str, header: Sequence[str], width: int, where: str) -> list[int]:
    """The positions of the columns that a user gave, joined by + as in "Year+Month+Day"."""
    parts = [columns] if columns in header else columns.split("+")
    return [locate(part.strip(), header, width, where) for part in parts]


def locate(column: str, header: Sequence[str], width: int, where: str) -> int:
    """The position of a column that is given by its heading, or by its number from 1."""
    found = [i for i, heading in enumerate(header) if heading == column]
    found = found or [i for i, heading in enumerate(header) if plain(heading) == plain(column)]
    if len(found) > 1:
        raise InputError(f"{where} has several columns {column!r}. Give the number of one.")
    if found:
        return found[0]
    if column.isdecimal() and 0 < int(column) <= width:
        return int(column) - 1
    choices = [heading for heading in header if heading] or map(str, range(1, width + 1))
    raise unknown(f"column of {where}:", column, choices)


def columns_option(example: str, file: str = "prices") -> str:
    """The option `columns` with this value for a file, in quotes that every shell takes."""
    example = example if file == "prices" else f"{file}: {example}"
    return option("columns", example, flag=f'--columns "{example}"')


def refusal(
    problem: str, header: Sequence[str], row: Sequence[str], example: str, file: str
) -> InputError:
    """The error for a layout that is not known. It shows the columns, with a value of each."""
    shown = []
    for number, (heading, value) in enumerate(zip_longest(header, row, fillvalue=""), start=1):
        about = [heading and repr(heading[:40]), value and f"({' '.join(value[:30].split())})"]
        if any(about):
            shown.append(" ".join(filter(None, [str(number), *about])))
    if len(shown) > _MOST_SHOWN:
        shown[_MOST_SHOWN:] = [f"and {len(shown) - _MOST_SHOWN} more"]
    return InputError(
        f"{problem} Its columns are {', '.join(shown)}. Say which is which, as in "
        f"{columns_option(example, file)}."
    )
