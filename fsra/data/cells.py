"""What a cell says: a heading, a date or a number, as any vendor or language writes it.

A column is read as a whole, and is never guessed at.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Any

from fsra.errors import InputError, option

Cell = str | int | float | datetime  # blank is the empty text
LONGEST = 80  # characters of a date or a number
UNSTATED = timezone(timedelta(), "unstated")  # the zone of a time that names none: UTC, in effect
WESTMOST = timezone(timedelta(hours=-12))  # in which a time is the latest that it can be

# A bar's start comes before names that may mean its end.
DATES = (
    *("timeopen", "opentime", "date", "day", "datum", "fecha", "data", "snappedat", "eventdate"),
    *("datetime", "time", "timestamp", "unix", "dates"),
)
_TIME_WORD = re.compile(
    r".*(date|time|timestamp)s?|day|unix|epoch|utc|ts|t|dt|start|period|when|datum|fecha|data"
    r"|created|published|posted|released|issued|filed|seen"
)
_MEANINGS = {
    "open": "open(ing)?|eroffn(ung)?(skurs)?|erster|ouv(erture)?|apertura|abertura|otwarcie"
    "|откр(ытие)?|始値|[开開][盘盤][价價]?|시가",
    "close": "clos(e|ing)|last|zuletzt|schluss(kurs)?|dernier|cloture|cierre|ultimo|chiusura"
    "|fechamento|zamkniecie|закрытие|終値|收[盘盤][价價]?|종가",
    "price": "prices?|prc|preis|kurs|prix|precio|цена",
    "high": "high(est)?|hoch|haut|maxim[oa]|massimo|najwyzszy|макс(имум)?|高値|最高[价價]?|고가",
    "low": "low(est)?|tief|bas|minim[oa]|najnizszy|мин(имум)?|安値|最低[价價]?|저가",
    "volume": "vol(umen?)?|wolumen|объем|出来高|成交量|거래량",
}
_LETTERS = {"open": "o", "high": "h", "low": "l", "close": "c", "volume": "v"}
_FILLER = "price|prc|px|usdt?|eur|daily"
_ACTIONS = {
    "dividend": "((cash|ex)?div(idend(s|en?|os?)?)?|distributions?|dps)"
    "(cash|amount|amt|paid|pershare)?(usd)?",
    "split": "(stock)?splits?(coefficient|factor|ratio)?",
}
# With one of these, "open" or "last" is not about that day's price.
_OTHER = re.compile(
    "time|timestamp|date|ts|at|updated?|int|interest|vol|volume|size|qty|trades?|orders?|cap|change"
    "|chg|pct|percent|diff|return|ratio|prev|previous|prior|yesterday|lag|next|tomorrow|target"
    "|week|wk|month|year|high|low|[se]?ma|avg|average|mean|log|norm|normali[sz]ed|scaled|pred"
    "|predicted"
)

# How the months' names begin in English, German, French, Spanish, Portuguese and Italian.
_MONTHS = (
    *("jan|ene|gen", "fe[bv]", "mar|mrz", "a[pbv]r", "ma[yig]", "jun|juin|giu", "jul|juil|lug"),
    *("aug|aou|ago", "se[pt]", "o[ckut]t", "nov", "de[cz]|dic"),
)
# CST and IST name several zones. Each is read as the westmost, which makes a time the latest.
_ZONES = {
    **{"z": 0, "ut": 0, "utc": 0, "gmt": 0, "bst": 1, "ist": 1, "cet": 1, "cest": 2, "msk": 3},
    **{"hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "edt": -4, "est": -5, "et": -5, "cdt": -5},
    **{"cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8, "pt": -8},
}
_CLOCK = re.compile(
    r"(?:^|t|[ ,]+(?:at |- )?)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?(?:([ap])\.?m\.?)?"
    rf" ?({'|'.join(_ZONES)})? ?([+-]\d\d?(?::?\d\d)?)?(?: utc)?(?: ?\([^()]+\))?(?=$|[ ,])"
)
_ISO = re.compile(r"(1[89]|2[012])\d\d(-\d\d){2}([T ]\d\d:\d\d(:\d\d(\.0+)?)?(Z|[+-]\d\d:\d\d)?)?")
_PACKED = re.compile(r"((?:19|20)\d{6})(?:[t ]?(\d\d)(\d\d)(\d\d)|t(\d\d)(\d\d))(z?)")
PACKED_CLOCK = re.compile(r"([012]?\d)([0-5]\d)([0-5]\d)")
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b")
_BLANKS = {"", ".", "-", "--", "–", "—", "n/a", "#n/a", "#n/a n/a", "na", "nan", "null", "none"}
_BLANKS |= {"<nil>", "<na>"}
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
_DECORATION = re.compile(r"us\$|usdt?|eur|[$€£¥₹\s'’_]")
_ZEROS = re.compile(r"(?<=[.,])0([₀-₉]{1,2})(?=\d)")  # 0.0₄12 has four zeros after the point
_SMALL_DIGIT = re.compile(r"[⁰¹²³⁴-⁹₀-₉]")
_DIGITS = re.compile(r"-?\d{1,30}(\.\d+)?")


def typed(value: Any) -> Any:
    """A value of a DataFrame, a workbook or JSON as a cell. Lists and objects pass as they are."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | Decimal):
        return "" if math.isnan(value) else float(value)
    if isinstance(value, datetime):
        return datetime.fromisoformat(value.isoformat(timespec="seconds"))
    if hasattr(value, "tolist"):  # NumPy's
        return typed(value.tolist())
    if type(value) is int or isinstance(value, list | dict):
        return value
    return "" if value is None else str(value)


def shown(cell: object) -> str:
    """A cell as a person would write it."""
    if isinstance(cell, datetime):
        return cell.isoformat().removesuffix("T00:00:00")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _bare(text: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return unicodedata.normalize("NFC", "".join(letters))


@lru_cache(maxsize=4096)  # each record of a JSON file repeats the headings
def plain(heading: str) -> str:
    """A heading without case, accents or punctuation."""
    return re.sub(r"[\W_]", "", _bare(heading).lower())


def words_of(heading: str) -> list[str]:
    """The words of "Adj Close", "adj_close" or "adjClose", in lower case and without accents."""
    return re.findall(r"[^\W\d_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", _bare(heading)).lower())


@lru_cache(maxsize=4096)
def names_a_time(heading: str) -> bool:
    """Whether a heading speaks of a day or a time, as "created_utc" and "seendate" do."""
    return plain(heading) in DATES or any(map(_TIME_WORD.fullmatch, words_of(heading)))


def is_adjusted(heading: str) -> bool:
    """Whether a heading speaks of adjusting, as "Adj Close" does."""
    return any(word.startswith("adj") for word in words_of(heading))


def action_of(heading: str) -> str:
    """Whether a heading is that of a "dividend" or a "split". It is empty for any other."""
    found = (role for role, pattern in _ACTIONS.items() if re.fullmatch(pattern, plain(heading)))
    return "" if "%" in heading else next(found, "")


@lru_cache(maxsize=4096)
def _strangeness(heading: str, meaning: str) -> float | None:
    """How many of its words are about something else. None if it does not have this meaning."""
    words = words_of(heading)
    wanted = f"(?:adj|adjusted|{_FILLER})?(?:{_MEANINGS[meaning]})(?:{_FILLER})*"
    own = [word for word in words if re.fullmatch(wanted, word)]
    others = [word for word in words if word not in own]
    if not own or "%" in heading or any(map(_OTHER.fullmatch, others)):
        return None
    strangeness: float = sum(not re.fullmatch(_FILLER, word) for word in others)
    strangeness += sum(word.startswith("adj") for word in own)
    if all("last" in word for word in own):  # an official close beats the last trade
        strangeness += 0.5
    return strangeness


def has_meaning(heading: str, meaning: str) -> bool:
    """Whether a heading can mean "open", "high", "low", "close", "price" or "volume"."""
    return _strangeness(heading, meaning) is not None


def columns_meaning(header: Sequence[str], meaning: str) -> list[int]:
    """The positions of the headings that have a meaning most plainly. Several are a tie."""
    found = {i: n for i, h in enumerate(header) if (n := _strangeness(h, meaning)) is not None}
    names = [plain(heading) for heading in header]
    by_letter = "c" in names and not {"o", "h", "v"}.isdisjoint(names)
    if by_letter and meaning in _LETTERS and _LETTERS[meaning] in names:
        return [i for i, name in enumerate(names) if name == _LETTERS[meaning]]
    least = min(found.values(), default=0)
    return [i for i, strangeness in found.items() if strangeness == least]


def is_bare_number(cell: Cell) -> bool:
    """Whether a cell is a number with no grouping, unit or decimal comma."""
    return isinstance(cell, int | float) or bool(isinstance(cell, str) and _DIGITS.fullmatch(cell))


def looks_numeric(cell: Cell) -> bool:
    """Whether a cell is meant as a number, even if it cannot be read."""
    if isinstance(cell, str):
        return re.match(r"\W*\d[^:/]*$", cell[:LONGEST]) is not None
    return isinstance(cell, int | float)


def has_mark(cell: str) -> bool:
    """Whether a text has a point or a comma, which may set off decimals or thousands."""
    return ("." in cell or "," in cell) and cell != "."


def _clean(cell: str) -> str:
    if cell.isascii():
        return cell.strip().lower()
    cell = _ZEROS.sub(lambda found: "0" * int(unicodedata.normalize("NFKC", found[1])), cell)
    cell = _SMALL_DIGIT.sub("?", cell)  # a footnote's mark must not become a digit
    return unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-")


def moment(cell: Cell, day_first: bool = False, zone: tzinfo | None = None) -> datetime | None:
    """The time in a cell, in its own zone or else in `zone`. None if it holds no date."""
    zone = zone or UNSTATED
    try:
        if isinstance(cell, str) and _ISO.fullmatch(cell):
            cell = datetime.fromisoformat(cell)
        if isinstance(cell, datetime):
            return cell if cell.tzinfo else cell.replace(tzinfo=zone)
        text = cell if isinstance(cell, str) else shown(cell)
        if isinstance(cell, float) and cell >= 1e16:  # which is shown with an exponent
            text = str(int(cell))
        return _parsed(text, day_first, zone) if len(text) <= 2 * LONGEST else None
    except (ValueError, OverflowError, OSError):
        return None


def _parsed(cell: str, day_first: bool, zone: tzinfo) -> datetime | None:
    text = " ".join(_clean(cell).lstrip("'").split())
    if not re.search(r"\d", text):  # spares every heading and key the patterns below
        return None
    if packed := _PACKED.fullmatch(text):
        digits, *clock_parts, universal = packed.groups()
        text = f"{digits} {':'.join(filter(None, clock_parts))}{universal}"
    if re.fullmatch(r"\d{9,19}(\.\d+)?", text):
        seconds = float(text)
        while seconds > 1e11:  # milliseconds, microseconds or nanoseconds
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    if re.fullmatch(r"[345]\d{4}(\.0+)?", text):  # a spreadsheet's day number
        return datetime(1899, 12, 30, tzinfo=zone) + timedelta(days=float(text))
    if clock := _CLOCK.search(text):
        text = f"{text[: clock.start()]} {text[clock.end() :].lstrip(', ')}".strip()
    day = _day(text, day_first)
    if day is None or not 1700 < day.year < 2300:
        return None
    return datetime.combine(day, _time(clock, zone) if clock else time(tzinfo=zone))


def _time(clock: re.Match[str], zone: tzinfo) -> time:
    hour, minute, second, half, name, offset = clock.groups()
    hours = int(hour)
    if half:
        hours = hours % 12 + (12 if half == "p" else 0)
    if name:
        zone = timezone(timedelta(hours=_ZONES[name]))
    if offset:
        digits = offset[1:].replace(":", "")
        whole, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
        size = timedelta(hours=int(whole), minutes=int(minutes))
        zone = timezone(-size if offset[0] == "-" else size)
    return time(hours, int(minute), int(second or 0), tzinfo=zone)


def _day(text: str, day_first: bool) -> date | None:
    if re.fullmatch(r"(19|20)\d{6}(\.0+)?", text):
        return date.fromisoformat(text[:8])
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _WEEKDAY.sub("", text))
    parts = [plain(part) for part in re.findall(r"[a-zà-ÿ]+|\d+", text) if part not in ("de", "of")]
    named = [p for p in parts if p.isalpha()]
    if len(parts) != 3 or len(named) > 1 or (not named and "," in text):
        return None
    if named:
        (month,) = (n for n, starts in enumerate(_MONTHS, 1) if re.match(starts, named[0]))
        first, second = (p for p in parts if p.isdigit())
        year, day = (first, second) if len(first) == 4 else (second, first)
    elif len(parts[0]) == 4:
        year, month, day = parts[0], int(parts[1]), parts[2]
    else:
        day, other = parts[:2] if day_first else parts[1::-1]
        year, month = parts[2], int(other)
    if len(year) not in (2, 4):
        return None
    if len(year) == 2:
        year = f"20{year}" if int(year) < 69 else f"19{year}"
    return date(int(year), month, int(day))


def any_moment(cell: Cell) -> datetime | None:
    """The time in a cell with its month first, or else with its day first. None if it has none."""
    return moment(cell) or moment(cell, day_first=True)


def is_moment(cell: Cell) -> bool:
    """Whether a cell can be read as a date."""
    return any_moment(cell) is not None


def joined(parts: Sequence[Cell]) -> str:
    """One stamp from a date and a time, or from a year, a month, a day and perhaps a time."""
    texts = [shown(part) for part in parts]
    if packed := PACKED_CLOCK.fullmatch(texts[-1]):
        texts[-1] = ":".join(packed.groups())
    if len(texts) >= 3:
        texts[:3] = ["-".join(texts[:3])]
    return " ".join(texts)


def refuse_a_month(cell: Cell, place: str) -> None:
    """Refuse a cell such as 2022-01, since only the user knows which of its days is meant."""
    text = shown(cell)
    lacks_a_day = moment(f"{text}-01") or moment(f"1 {text}", day_first=True)
    if lacks_a_day and not is_bare_number(cell) and not is_moment(cell):
        raise InputError(
            f"{place}: {text!r} is a month. Give its day, such as the last one for a month's "
            "return: 2022-01-31."
        )


def moments(
    cells: Sequence[Cell],
    places: Sequence[str],
    day_first: bool | None = None,
    zone: tzinfo | None = None,
    skips_days: bool = False,
) -> list[datetime]:
    """The times in a column, whose rows are at `places`. A cell that is no date is an error.

    If 01/02 could be either, the reading that spaces the rows by days wins. That shows nothing in
    a file that `skips_days`, as a log may, so there the user must say.
    """
    has_two_orders = any(isinstance(cell, str) and not cell[:4].isdecimal() for cell in cells)
    orders = (False, True) if day_first is None and has_two_orders else (day_first,)
    readings = [[moment(cell, bool(order), zone) for cell in cells] for order in orders]
    whole = [[m for m in reading if m] for reading in readings if all(reading)]
    if not whole:
        bad = max(reading.index(None) for reading in readings)
        refuse_a_month(cells[bad], places[bad])
        raise InputError(
            f"{places[bad]}: {shown(cells[bad])[:LONGEST]!r} is not a date. Write it as YYYY-MM-DD."
        )
    if whole[0] == whole[-1]:
        return whole[0]
    daily = [sum((b - a).days < 5 for a, b in pairwise(sorted(set(r)))) for r in whole]
    if skips_days or daily[0] == daily[1]:
        first = next(i for i, (a, b) in enumerate(zip(*whole, strict=True)) if a != b)
        raise InputError(
            f"{places[first]}: {cells[first]!r} could have the day or the month first. "
            f"Say which with {option('day_first', False, flag='--month-first')} or "
            f"{option('day_first', True)}."
        )
    return whole[daily[1] > daily[0]]


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the cells show to be decimal, or None if all could be read both ways."""
    for cell in (cell for cell in cells if len(cell) <= LONGEST and has_mark(cell)):
        marks = re.findall(r"[.,]", cell)
        digits = re.fullmatch(
            r"\D*(\d*)[.,](\d+)(e[+-]?\d+)?\D*", _DECORATION.sub("", _clean(cell))
        )
        if len(set(marks)) == 2:
            return marks[-1]
        if digits and (len(digits[2]) != 3 or not 0 < len(digits[1].lstrip("0")) <= 3 or digits[3]):
            return marks[0]
        if re.fullmatch(r"\D*\d{1,3}([.,]\d{3}){2,}\D*", cell):
            return "," if marks[0] == "." else "."
    return None


def number(cell: Cell, mark: str) -> float | None:
    """The number in a cell whose decimal mark is `mark`. NaN if it is blank, and None for text."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, int | float) and abs(cell) < 1e308 else None
    if mark == "." and _DIGITS.fullmatch(cell):
        return float(cell)
    text = _clean(cell)
    if text in _BLANKS:
        return math.nan
    text = _DECORATION.sub("", text).removesuffix("%")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}".removesuffix("%")
    point = re.escape(mark)
    group = "," if mark == "." else "."
    whole = rf"(?:\d+|\d{{1,3}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})"
    found = len(text) <= LONGEST and re.fullmatch(
        rf"([+-]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?)([kmbt]?)", text
    )
    if not found:
        return None
    return float(found[1].replace(group, "").replace(mark, ".")) * _SCALES.get(found[2], 1)
