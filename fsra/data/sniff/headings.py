"""What a column's heading means, whichever vendor or language it is from.

Where no heading tells, the user names the column. It is then located here, or asked for.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from fsra.errors import InputError, option, unknown

# A bar's start comes before names that may mean its end.
DATES = (
    *("timeopen", "opentime", "date", "day", "datum", "fecha", "data", "snappedat", "eventdate"),
    *("datetime", "time", "timestamp", "unix", "dates"),
)
SHORT_DATES = ("t", "ts", "dt")  # which may stand for something else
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
_ADJUSTED = "adj|adjusted"
_ACTIONS = {
    "dividend": re.compile(
        r"((cash|ex)?div(idend(s|en?|os?)?)?|distributions?|dps)"
        r"(cash|amount|amt|paid|pershare)?(usd)?"
    ),
    "split": re.compile(r"(stock)?splits?(coefficient|factor|ratio)?"),
}
# With one of these, "open" or "last" is not about that day's price.
_OTHER = re.compile(
    "time|timestamp|date|ts|at|updated?|int|interest|vol|volume|size|qty|trades?|orders?|cap|change"
    "|chg|pct|percent|diff|return|ratio|prev|previous|prior|yesterday|lag|next|tomorrow|target"
    "|week|wk|month|year|high|low|[se]?ma|avg|average|mean|log|norm|normali[sz]ed|scaled|pred"
    "|predicted"
)
Columns = Mapping[str, str]  # for each role, the heading or the number of its column
NO_COLUMNS: Columns = {}
NONE = "none"  # as a column: the file has none in that role
_MOST_SHOWN = 20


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
    found = (role for role, pattern in _ACTIONS.items() if pattern.fullmatch(plain(heading)))
    return "" if "%" in heading else next(found, "")


def _strangeness(heading: str, meaning: str) -> float | None:
    """How many of its words are about something else. None if it does not have this meaning."""
    words = words_of(heading)
    wanted = f"(?:{_ADJUSTED}|{_FILLER})?(?:{_MEANINGS[meaning]})(?:{_FILLER})*"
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


def locate_all(columns: str, header: Sequence[str], width: int, where: str) -> list[int]:
    """The positions of several columns that are joined by +, as in "Year+Month+Day"."""
    parts = [columns] if columns in header else columns.split("+")
    return [locate(part.strip(), header, width, where) for part in parts]


def columns_option(example: str) -> str:
    """The option `columns` with this value, in double quotes, which every shell takes."""
    return option("columns", example, flag=f'--columns "{example}"')


def refusal(problem: str, header: Sequence[str], row: Sequence[str], example: str) -> InputError:
    """The error for a layout that is not known. It shows the columns, with a value of each."""
    width = max(len(header), len(row))
    shown = []
    for i in range(min(width, _MOST_SHOWN)):
        heading = f" {header[i][:40]!r}" if i < len(header) and header[i] else ""
        value = f" ({' '.join(row[i][:30].split())})" if i < len(row) and row[i] else ""
        shown.append(f"{i + 1}{heading}{value}")
    if width > _MOST_SHOWN:
        shown.append(f"and {width - _MOST_SHOWN} more")
    return InputError(
        f"{problem} Its columns are {', '.join(shown)}. Say which is which, as in "
        f"{columns_option(example)}."
    )
