"""Records from JSON or JSON Lines, from a table with a header, and from daily files."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fsra.data import limits
from fsra.data.hints import Hints
from fsra.data.sniff import cells
from fsra.data.sniff.header import texts_of
from fsra.data.sniff.headings import names_a_time, plain
from fsra.data.sniff.nested import records_in
from fsra.data.sniff.rows import TOP, has_date, is_data, separator_of, split
from fsra.data.sniff.sources import Opened
from fsra.errors import InputError
from fsra.files import check_size

Placed = tuple[str, Any]  # where a record is, and the record
_NEXT = re.compile(r"\S")
_DAILY = re.compile(r"(\d{4})[-_.]?(\d\d)[-_.]?(\d\d)(?!\d).*\.(jsonl?|csv|tsv|txt|md)$", re.I)


def json_records(
    source: Opened, row_is: str, wanted: str | None = None, label: str = ""
) -> list[Placed]:
    """The records in JSON text. `row_is` names their limit, and `wanted` picks a list."""
    limits.check(max(map(source.text.count, ",[{")), "cells", source.name)  # parsing takes memory
    try:
        documents = list(islice(_documents(source.text), limits.LIMITS[row_is] + 1))
        limits.check(len(documents), row_is, source.name)
        records = records_in(documents, wanted, source.name, label)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        why = getattr(error, "msg", "it is too deep or long")
        if isinstance(error, json.JSONDecodeError):
            why += f" at {source.text[error.pos : error.pos + 20]!r}"
        raise InputError(
            f"{source.name}, line {line} is not valid JSON: {why}. Correct that line."
        ) from None
    limits.check(len(records), row_is, source.name)
    return [(f"{source.name}, record {n}", record) for n, record in enumerate(records, start=1)]


def _documents(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(strict=False)
    end = 0
    while start := _NEXT.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def records_rows(records: Sequence[Any], name: str) -> list[Sequence[Any]]:
    """JSON records as rows below a header. An inner object's fields count, and lists do not."""
    if all(isinstance(record, list) for record in records):
        return [[], *records]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name} is not a list of records. Give one object for each day.")
    flat = [dict(_leaves(record)) for record in records]
    paths = list(dict.fromkeys(chain.from_iterable(flat)))
    limits.check_table(len(records), len(paths), name)
    uses = Counter(path[-1] for path in paths)
    header = [path[-1] if uses[path[-1]] == 1 else ".".join(path) for path in paths]
    return [header, *([record.get(path) for path in paths] for record in flat)]


def _leaves(
    record: Mapping[str, Any], above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and len(above) < 3:
            yield from _leaves(value, (*above, key))
        elif not isinstance(value, list | dict):
            yield (*above, key), value


def table_records(source: Opened, is_wanted: Callable[[str], bool]) -> Iterator[Placed]:
    """Each row by its headings, which are the columns' numbers if there is no header."""
    lines = split(source, separator_of(source), strict=True)
    top = list(islice(lines, TOP))
    header, first = _header([row for _, row in top], is_wanted)
    limits.check(len(header), "columns", source.name)
    keys = _distinct(header)
    for number, (line, row) in enumerate(chain(top[first:], lines), start=1):
        limits.check(number, "articles", source.name)
        if any(cell != "" for cell in row[len(keys) :]):
            raise InputError(
                f"{source.place(line)} has more cells than the header. Quote its text."
            )
        if row != header:
            yield source.place(line), dict(zip(keys, chain(row, [""] * len(keys)), strict=False))


def _header(rows: Sequence[list[Any]], is_wanted: Callable[[str], bool]) -> tuple[list[str], int]:
    """The header, and where the rows below it begin."""
    first = next((i for i, row in enumerate(rows) if is_data(row)), len(rows))
    undated = {i: texts_of(row) for i, row in enumerate(rows) if not has_date(row)}
    known = [
        i
        for i, row in undated.items()
        if any(is_wanted(cell) for cell in row if len(cell) < cells.LONGEST)
    ]

    def merit(i: int) -> tuple[bool, int]:
        """A title above the header may have a wanted word too."""
        short = [cell for cell in undated[i] if 0 < len(cell) < cells.LONGEST]
        return len(short) > 1, sum(is_wanted(cell) or names_a_time(cell) for cell in short)

    if known:
        found = max(known, key=merit)
    elif first == 0 or not rows:
        return [""] * max(map(len, rows), default=0), 0
    else:
        found = max(range(first), key=lambda i: sum(cell != "" for cell in rows[i]))
    return texts_of(rows[found]), found + 1


def _distinct(header: Sequence[str]) -> list[str]:
    return [
        heading if heading and heading not in header[:i] else f"{heading} {i + 1}".strip()
        for i, heading in enumerate(header)
    ]


def field(record: Mapping[str, Any], names: Sequence[str]) -> str:
    """The text of the first of these fields that has any."""
    return next(filter(None, (text_in(record.get(name)) for name in names)), "")


def text_in(value: Any) -> str:
    """A value as text. A list gives its paragraphs, and an object the text that it wraps."""
    if isinstance(value, str) or not value:
        return value or ""
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(text_in, value)))
    if isinstance(value, dict):
        inner = {plain(str(key)): part for key, part in value.items()}
        wrapped = field(inner, ("rendered", "text", "value", "content", "main", "plain", "en"))
        texts = (part for part in inner.values() if isinstance(part, str))
        return wrapped or max(texts, key=lambda text: text.count(" "), default="")
    return cells.shown(value)


def daily_files(folder: Path, hints: Hints) -> list[tuple[datetime, Path]]:
    """The files in a folder, or in its subfolders, that are named after a day."""
    named = []
    for number, path in enumerate(folder.rglob("*"), start=1):
        limits.check(number, "files", folder)
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not hidden and (found := _DAILY.search(path.name)):
            named.append(("-".join(found.groups()[:3]), path))
    if not named:
        raise InputError(f"{folder} holds no daily files. Name them like 2024-01-31.json.")
    days, files = zip(*sorted(named), strict=True)
    check_size(sum(path.stat().st_size for path in files), folder)
    return list(zip(cells.moments(days, [str(path) for path in files], hints), files, strict=True))
