"""Records from JSON or JSON Lines in their usual wrappings, from CSV, and from daily files."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from fsra.data import limits
from fsra.data.hints import Hints
from fsra.data.sniff import cells
from fsra.data.sniff.headings import plain
from fsra.data.sources import Opened
from fsra.errors import InputError
from fsra.files import check_size

Placed = tuple[str, Any]  # where a record is, and the record
_WRAPPERS = ("articles", "data", "rows", "result", "results", "items", "feed", "news", "records")
_NEXT = re.compile(r"\S")
_DAILY = re.compile(r"(\d{4})[-_.]?(\d\d)[-_.]?(\d\d)(?!\d).*\.(jsonl?|csv|tsv|txt|md)$", re.I)


def json_records(source: Opened, row_is: str) -> list[Placed]:
    decoder, text, end, found = json.JSONDecoder(strict=False), source.text, 0, []
    while start := _NEXT.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
            found += _unwrapped(value)
        except (ValueError, RecursionError) as error:
            line, why = getattr(error, "lineno", 1), getattr(error, "msg", "it is too deep or long")
            raise InputError(
                f"{source.name}, line {line} is not valid JSON: {why}. Correct that line."
            ) from None
        limits.check(len(found), row_is, source.name)
    return [(f"{source.name}, record {n}", record) for n, record in enumerate(found, start=1)]


def _unwrapped(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if value and all(map(cells.is_moment, value)):
        return [
            {"date": day, **item} if isinstance(item, dict) else {"date": day, "value": item}
            for day, own in value.items()
            for item in (own if isinstance(own, list) else [own])
        ]
    wrapped = (v for k, v in value.items() if plain(k) in _WRAPPERS and isinstance(v, list | dict))
    if "date" not in map(plain, value) and (inner := next(wrapped, None)) is not None:
        return _unwrapped(inner)
    columns = list(value.values())
    if columns and all(isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns):
        # As pandas writes a frame.
        return [{"index": key, **{name: c[key] for name, c in value.items()}} for key in columns[0]]
    return [value]


def csv_records(source: Opened, wanted: Collection[str]) -> Iterator[Placed]:
    """The rows below the first that has one of the `wanted` headings."""
    text = source.text
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    top = text.split("\n", 60)[:60]
    headers = [
        (len(row), separator, row)
        for separator in ",;\t|"
        for row in csv.reader(top, delimiter=separator, skipinitialspace=True)
        if any(plain(cell) in wanted for cell in row if len(cell) < cells.LONGEST)
    ]
    if not headers:
        raise InputError(
            f"{source.name} has no header for texts. Head its columns date, title and content."
        )
    _, separator, header = max(headers, key=lambda found: min(found[0], 2))
    limits.check(len(header), "columns", source.name)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        next((row for row in reader if row == header), None)
        for number, row in enumerate(reader, start=1):
            place = source.place(reader.line_num)
            limits.check(number, "articles", source.name)
            if any(row[len(header) :]):
                raise InputError(f"{place} has more cells than the header. Quote its text.")
            if any(cell.strip() for cell in row) and row != header:
                yield place, dict(zip(header, row, strict=False))
    except csv.Error as error:
        raise InputError(
            f"{source.place(reader.line_num)} is not valid CSV: {error}. Close each quote, and "
            "double those inside a text."
        ) from None


def field(record: Mapping[str, Any], names: Sequence[str]) -> str:
    """The first of these fields that is not empty, in a record with plain keys."""
    return next((str(record[name]) for name in names if record.get(name)), "")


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
