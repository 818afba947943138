"""Read news: a folder of daily JSON files, or dated articles in JSON, JSON Lines or CSV."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, date
from pathlib import Path
from typing import Any

from fsra.data import cells
from fsra.data.sheet import plain
from fsra.errors import InputError
from fsra.files import read_text
from fsra.market import Article

_TITLES = ("title", "headline")
_BODIES = ("content", "body", "text", "summary", "description")
_TIMES = (
    "publishedat",
    "published",
    "publisheddate",
    "timestamp",
    "datetime",
    "date",
    "day",
    "time",
)
News = Mapping[date, Sequence[Article]]


class DailyFiles(Mapping[date, Sequence[Article]]):
    """One file a day. Each is located and read only when its day is asked for."""

    def __init__(self, names: Mapping[date, str], locate: Callable[[str], Path] = Path) -> None:
        self.names, self._locate = names, locate
        self._read: dict[date, Sequence[Article]] = {}

    def __getitem__(self, day: date) -> Sequence[Article]:
        if day not in self._read:
            items = _items(self._locate(self.names[day]))
            self._read[day] = tuple(_article(item, place) for place, item in items)
        return self._read[day]

    def __iter__(self) -> Iterator[date]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def read_news(path: str | Path, *, day_first: bool | None = None) -> News:
    """Articles by the UTC day of their publication."""
    path = Path(path)
    if path.is_dir():
        files = sorted(path.glob("????-??-??.[jJ][sS][oO][nN]"))
        if not files:
            raise InputError(f"{path} holds no news. Name its files like 2024-01-31.json.")
        days = cells.moments([f.stem for f in files], [str(f) for f in files], None)
        return DailyFiles({day.date(): str(f) for day, f in zip(days, files, strict=True)})
    items = _items(path)
    stamps = [_field(item, _TIMES) for _, item in items]
    news: dict[date, list[Article]] = {}
    for (place, item), moment in zip(
        items, cells.moments(stamps, [place for place, _ in items], day_first), strict=True
    ):
        # A late hour west of Greenwich is already the next UTC day, and must not be seen before it.
        news.setdefault(moment.astimezone(UTC).date(), []).append(_article(item, place))
    return news


def _field(item: Mapping[str, Any], names: Sequence[str]) -> str:
    return next((str(item[name]) for name in names if item.get(name)), "")


def _article(item: Mapping[str, Any], place: str) -> Article:
    if not item.keys() & {*_TITLES, *_BODIES}:
        raise InputError(f"{place} has no text. Give each article a 'title' or a 'content'.")
    title, body = (
        _field(item, names).encode(errors="replace").decode() for names in (_TITLES, _BODIES)
    )
    return Article(title, body)


def _items(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """Each article's place in the file, and its fields under plain names."""
    text = read_text(path)
    is_json = text.lstrip().startswith(("[", "{")) or path.suffix.lower() in (".json", ".jsonl")
    items = list(_json_items(text, path) if is_json else _csv_items(text, path))
    for place, item in items:
        if not isinstance(item, dict):
            raise InputError(f"{place} is not an article. Give an object with a 'title'.")
    return [(place, {plain(key): value for key, value in item.items()}) for place, item in items]


def _json_items(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    decoder, position, count = json.JSONDecoder(), 0, 0
    while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno} is not valid JSON: {error.msg}. Correct that line."
            ) from None
        if isinstance(value, dict):
            value = value.get("articles", [value])
        for item in value if isinstance(value, list) else [value]:
            count += 1
            yield f"{path}, article {count}", item


def _csv_items(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        header = next(
            (r for r in reader if len(r) > 1 and {*map(plain, r)} & {*_TITLES, *_BODIES}), None
        )
        if header:
            for row in reader:
                place = f"{path}, line {reader.line_num}"
                if any(row[len(header) :]):
                    raise InputError(f"{place} has more cells than the header. Quote its text.")
                if any(cell.strip() for cell in row) and row != header:
                    yield place, dict(zip(header, row, strict=False))
            return
    raise InputError(f"{path} has no header for news. Head its columns date, title and content.")
