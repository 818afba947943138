"""The records in JSON or JSON Lines, however a service has wrapped or laid them out.

They may lie at any depth of keys, in pages, under their dates, by column, under a list of
headings, as series of points, or in a list for each ticker.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from fsra.data import cells
from fsra.data.cells import names_a_time, plain, words_of
from fsra.data.hints import columns_option
from fsra.errors import InputError, unknown
from fsra.files import LIMITS, check_limit, check_table

# Keys that say only that the records are inside.
_WRAPPERS = {"articles", "data", "rows", "result", "results", "items", "feed", "news", "records"}
_GENERIC = {*_WRAPPERS, "values", "list", "series", "bars", "candles", "history", "historical"}
_HELD = re.compile("holding|position|portfolio|balance|asset")  # the key of a day's holdings
_SYMBOLS = ("symbol", "ticker", "asset", "coin")
_NEXT = re.compile(r"\S")


class _Table(NamedTuple):
    path: str  # its keys, joined by dots
    records: list[Any]
    about: Mapping[str, str]  # the "ticker" and the "name" that the objects around it state

    @property
    def key(self) -> str:
        return self.path.rpartition(".")[2]


def json_records(text: str, name: str, file: str, wanted: str | None = None) -> list[Any]:
    """The records in the text of a kind of `file`. `wanted` picks one of several lists."""
    limit = limit_of(file)
    check_limit(max(map(text.count, ",[{")), "cells", name)  # parsing takes memory
    if text.count("[") == 1:  # then these joints are all between records
        check_limit(text.count('},{"') + text.count('}, {"') + 1, limit, name)
    hook = partial(_with_holdings, name) if file == "log" else None
    decoder = json.JSONDecoder(strict=False, object_hook=hook)
    try:
        documents = list(islice(_documents(text, decoder), LIMITS[limit] + 1))
        check_limit(len(documents), limit, name)
        records = _records_in(documents, wanted, name, file)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        why = f"{error.msg} at {text[error.pos : error.pos + 20]!r}"
        raise InputError(
            f"{name}, line {error.lineno} is not valid JSON: {why}. Correct that line."
        ) from None
    except (ValueError, RecursionError):
        raise InputError(f"{name} has JSON that is too deep or long. Export it again.") from None
    check_limit(len(records), limit, name)
    return records


def limit_of(file: str) -> str:
    """Which of the `LIMITS` counts the rows of a kind of file."""
    return "articles" if file in ("news", "filings") else "rows"


def _documents(text: str, decoder: json.JSONDecoder) -> Iterator[Any]:
    end = 0
    while start := _NEXT.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _with_holdings(where: str, record: dict[str, Any]) -> dict[str, Any]:
    """In a day's record, "holdings": [{"symbol": "A", "qty": 3}] becomes "holdings.A.qty": 3."""
    lists = [k for k, own in record.items() if isinstance(own, list) and _HELD.search(plain(k))]
    if not lists or not ("cash" in map(plain, record) or _has_stamp(record)):
        return record
    for key in lists:
        symbols = [_symbol_of(item) for item in record[key]]
        if not all(symbols):
            continue
        if len(set(symbols)) < len(symbols):
            raise InputError(
                f"{where} lists a symbol twice in one record's {key!r}. Give each holding once, "
                "or each as a dated record of its own."
            )
        for symbol, item in zip(symbols, record.pop(key), strict=True):
            own = {name: value for name, value in item.items() if plain(name) not in _SYMBOLS}
            record |= {f"{key}.{symbol}.{name}": value for name, value in own.items()}
    return record


def _symbol_of(item: Any) -> str:
    names = {plain(key): value for key, value in item.items()} if isinstance(item, dict) else {}
    return next((str(names[key]) for key in _SYMBOLS if names.get(key)), "")


def records_rows(records: Sequence[Any], name: str) -> list[Sequence[Any]]:
    """JSON records as rows below a header. An inner object's fields count, and lists do not."""
    if all(isinstance(record, list) for record in records):
        return [[], *records]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name} is not a list of records. Give one object for each day.")
    flat = [dict(_leaves(record)) for record in records]
    paths = list(dict.fromkeys(chain.from_iterable(flat)))
    check_table(len(records), len(paths), name)
    uses = Counter(path[-1] for path in paths)
    header = [path[-1] if uses[path[-1]] == 1 else ".".join(path) for path in paths]
    return [header, *([record.get(path) for path in paths] for record in flat)]


def _leaves(record: Mapping[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[Any, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and len(above) < 3:
            yield from _leaves(value, (*above, key))
        elif not isinstance(value, list | dict):
            yield (*above, key), value


def _records_in(documents: Sequence[Any], wanted: str | None, where: str, file: str) -> list[Any]:
    """The records in a file's JSON values. `wanted` is the user's choice among several lists."""
    if not documents or not any(_tables(documents[0], "", {})):
        return [record for document in documents for record in _undated(document)]
    tables = [table for document in documents for table in _tables(document, "", {})]
    paths = list(dict.fromkeys(table.path for table in tables))
    if wanted is not None:
        tables = [table for table in tables if f".{wanted}." in f".{table.path}."]
        if not tables:
            raise unknown(f"list in {where}:", wanted, filter(None, paths))
        paths = list(dict.fromkeys(table.path for table in tables))
    if len(paths) == 1 and (len(tables) > 1 or wanted or not paths[0]):
        return _stacked(tables, [table.about.get("ticker", "") for table in tables])
    if all(_pair(table.records[0]) for table in tables):
        return _side_by_side(tables)
    if len(paths) == 1:
        return tables[0].records
    if keys := _tickers_in_paths(tables):
        return _stacked(tables, keys)
    main = {table.path for table in tables if plain(table.key) in (*_GENERIC, "prices")}
    if len(main) == 1 and wanted is None:
        return _records_in(documents, main.pop(), where, file)
    raise InputError(
        f"{where} has several lists: {', '.join(paths[:20])}. Pick one, as in "
        f"{columns_option(f'list={paths[0]}', file)}."
    )


def _tables(value: Any, path: str, about: Mapping[str, str]) -> Iterator[_Table]:
    if isinstance(value, list):
        if value and isinstance(value[0], dict) and any(_tables(value[0], path, about)):
            for page in value:
                yield from _tables(page, path, about)
        elif any(map(_is_dated, value[:3])):
            yield _Table(path, value, about)
    elif isinstance(value, dict) and value and not _is_record(value):
        about = {**about, **_about(value)}
        if records := _by_date(value) or _by_column(value) or _under_headings(value):
            yield _Table(path, records, about)
        else:
            for key, inner in value.items():
                yield from _tables(inner, f"{path}.{key}" if path else key, about)


def _undated(value: Any) -> list[Any]:
    """The records of a daily file, which need no dates, or the one record of a line."""
    if isinstance(value, dict) and "date" not in map(plain, value):
        for key, inner in value.items():
            if plain(key) in _WRAPPERS and isinstance(inner, list | dict) and not _is_record(value):
                return _undated(inner)
    return value if isinstance(value, list) else [value]


def _is_stamp(key: str, value: Any) -> bool:
    if not isinstance(value, str | int | float) or not cells.is_moment(value):
        return False
    return not cells.is_bare_number(value) or key == "x" or names_a_time(key)


def _has_stamp(record: Mapping[str, Any]) -> bool:
    return any(_is_stamp(key, value) for key, value in record.items())


def _is_dated(record: Any) -> bool:
    if isinstance(record, list):
        return any(_is_stamp("date", value) for value in record)
    return isinstance(record, dict) and any(
        _is_dated(value) if isinstance(value, dict) else _is_stamp(key, value)
        for key, value in record.items()
    )


def _is_record(value: Mapping[str, Any]) -> bool:
    """Whether an object is one day's or one article's own, whatever lists it holds."""
    names = {*map(plain, value)}
    has_content = not names.isdisjoint(("news", "articles", "close", "price", "prices"))
    has_title = not names.isdisjoint(("title", "headline"))
    return (has_title or ("date" in names and has_content)) and _has_stamp(value)


def _about(value: Mapping[str, Any]) -> dict[str, str]:
    inner = (part for key, part in value.items() if isinstance(part, dict) and "meta" in plain(key))
    return {
        "name" if key == "name" else "ticker": text
        for part in (*inner, value)
        for key, text in part.items()
        if isinstance(text, str)
        if key == "name" or words_of(key) in (["symbol"], ["ticker"])
    }


def _by_date(value: Mapping[str, Any]) -> list[Any]:
    """From {"2024-03-01": a record, a value, or a list of either}."""
    if not all(map(cells.is_moment, value)):
        return []
    records: list[Any] = []
    for day, own in value.items():
        items = own if isinstance(own, list) else [own]
        if len(items) > 1 and all(isinstance(item, int | float) for item in items):
            records.append([day, *items])
        else:
            records += [
                {"date": day, **(item if isinstance(item, dict) else {"value": item})}
                for item in items
            ]
    return records


def _by_column(value: Mapping[str, Any]) -> list[Any]:
    """From {"t": [...], "c": [...]}, or from objects with one index, as pandas writes them."""
    parts = list(value.values())
    if all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(map(str.isdecimal, value)) and _has_stamp(parts[0]):
            return parts
        value = {key: list(part.values()) for key, part in value.items()}
    dated = (own for key, own in value.items() if _is_column(own) and _is_stamp(key, own[0]))
    if (stamps := next(dated, None)) is None:
        return []
    columns = {key: own for key, own in _columns(value) if len(own) == len(stamps)}
    if len(columns) < 2:
        return []
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _is_column(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not isinstance(value[0], list | dict)


def _columns(value: Mapping[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    for key, inner in value.items():
        if _is_column(inner):
            if key != "columns":
                yield key, inner
        elif isinstance(inner, list) and len(inner) == 1 and isinstance(inner[0], dict):
            yield from _columns(inner[0])
        elif isinstance(inner, dict) and "meta" not in plain(key):
            yield from _columns(inner)


def _under_headings(value: Mapping[str, Any]) -> list[Any]:
    """From {"columns": [headings], "data": [[cells], ...]}, with an "index" or without."""
    lists = {key: inner for key, inner in value.items() if isinstance(inner, list) and inner}
    header = next((own for key, own in lists.items() if key.startswith(("column", "field"))), [])
    rows = next((own for own in lists.values() if isinstance(own[0], list)), [])
    if not _is_column(header) or not all(isinstance(row, list) for row in rows):
        return []
    records = [dict(zip(map(str, header), row, strict=False)) for row in rows]
    for record, label in zip(records, lists.get("index", ()), strict=False):
        record["index"] = label
    return records


def _pair(record: Any) -> tuple[Any, Any] | None:
    """The time and the value of a point in a series, which has no heading of its own."""
    if isinstance(record, list) and len(record) == 2:
        return record[0], record[1]
    if isinstance(record, dict) and len(record) == 2:
        first, second = record
        if second in ("y", "v", "value") and not isinstance(record[second], list | dict):
            return record[first], record[second]
    return None


def _side_by_side(tables: Sequence[_Table]) -> list[Any]:
    """Series as the columns of one table, each headed by its key."""
    rows: dict[tuple[str, int], dict[str, Any]] = {}
    keys = [table.key for table in tables]
    for table in tables:
        heading = table.key if keys.count(table.key) == 1 else table.path
        if len(tables) == 1 and plain(heading) in _GENERIC:
            heading = table.about.get("name", "value")
        seen: dict[str, int] = {}  # a repeated time stays a row of its own
        for stamp, value in filter(None, map(_pair, table.records)):
            count = seen[str(stamp)] = seen.get(str(stamp), 0) + 1
            rows.setdefault((str(stamp), count), {"date": stamp})[heading] = value
    return list(rows.values())


def _tickers_in_paths(tables: Sequence[_Table]) -> list[str]:
    """The keys of lists that differ in nothing else, as in bars.AAPL and bars.MSFT."""
    firsts = [next(filter(_is_dated, table.records), table.records[0]) for table in tables]
    shapes = {frozenset(first) if isinstance(first, dict) else len(first) for first in firsts}
    paths = [table.path.split(".") for table in tables]
    common = {key for key in set.intersection(*map(set, paths)) if not key.isupper()}
    keys = [".".join(part for part in path if part not in common) for path in paths]
    alike = len(shapes) == 1 or all(map(str.isupper, keys))
    return keys if alike and all(key and plain(key) not in _GENERIC for key in keys) else []


def _stacked(tables: Sequence[_Table], tickers: Sequence[str]) -> list[Any]:
    """The records of all. Where they are of several tickers, each record gets its own."""
    if len(set(tickers)) == 1:
        return [record for table in tables for record in table.records]
    records = []
    for table, ticker in zip(tables, tickers, strict=True):
        for record in table.records:
            if isinstance(record, dict):
                record = {**record, "ticker": record.get("ticker", ticker)}
            records.append([*record, ticker] if isinstance(record, list) else record)
    return records
