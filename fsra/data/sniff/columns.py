"""The `columns` option, which says what cannot be guessed, and the refusals that ask for it."""

import re
from collections.abc import Mapping, Sequence

from fsra.data.sniff.headings import plain
from fsra.errors import InputError, option, unknown

Columns = Mapping[str, str]  # for each role, the heading or the number of its column
NO_COLUMNS: Columns = {}
NONE = "none"  # as a column: the file has none in that role
SHARED_ROLES = ("date", "time", "ticker", "list")
ROLES = {
    "prices": ("open", "high", "low", "close", "adjusted", "price", "volume", "dividend", "split"),
    "news": ("title", "text", "sentiment"),
    "filings": ("text", "form"),
    "log": ("value", "size", "run", "repeat", "cash", "worth"),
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


def parse(value: object) -> dict[str, dict[str, str]]:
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
    """The same for several, joined by +."""
    parts = [columns] if columns in header else columns.split("+")
    return [locate(part.strip(), header, width, where) for part in parts]


def columns_option(example: str) -> str:
    """In double quotes, which every shell takes."""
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
