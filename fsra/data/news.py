"""Read articles and filings: dated records in one file, or a folder of daily files."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Any, NamedTuple

from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import articles, cells, tickers
from fsra.data.sniff.articles import ArticleLayout, Fields, field, plain_text, text_in
from fsra.data.sniff.days import UTC_DAYS, Clock
from fsra.data.sniff.headings import NO_COLUMNS, Columns, plain
from fsra.data.sniff.records import json_records
from fsra.data.sniff.sources import Source, check, daily_files, open_source
from fsra.data.sniff.table import table_records
from fsra.errors import InputError, option, warn
from fsra.files import read_text
from fsra.market import UNNAMED, Article, Filing
from fsra.market.coverage import matching

_PERIODS = {"10q": "quarterly", "quarterly": "quarterly", "10k": "annual", "annual": "annual"}
_TONES = ("positive", "negative", "neutral")
_TONE = re.compile(rf"\(sentiment: ?({'|'.join(_TONES)})\)\s*$", re.IGNORECASE)
News = Mapping[date, Sequence[Article]]


class _Record(NamedTuple):
    place: str
    fields: Fields
    layout: ArticleLayout


class DailyFiles(Mapping[date, Sequence[Article]]):
    """The papers' news, dated by its files as they did. Each is fetched when it is asked for."""

    def __init__(self, names: Mapping[date, str], locate: Callable[[str], Path]) -> None:
        self.names = names
        self._locate = locate
        self._read: dict[date, Sequence[Article]] = {}

    def __getitem__(self, day: date) -> Sequence[Article]:
        if day not in self._read:
            records = _records(self._locate(self.names[day]), NO_COLUMNS, "news")
            items = (item for record in records for item in _items(record))
            self._read[day] = [article for item in items for article in _articles(item)]
        return self._read[day]

    def __iter__(self) -> Iterator[date]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class Tagged:
    """A source's "news" or "filings" by ticker, so that it is parsed once for many assets."""

    def __init__(self, source: Source, hints: Hints, clock: Clock, file: str) -> None:
        dated = _dated(source, hints, clock, file)
        if file == "news":
            dated = [(day, item) for day, record in dated for item in _items(record)]
        self._dated, self._file = dated, file
        self._untagged: list[int] = []
        self._by_tag: dict[str, list[int]] = {}
        for number, (_, record) in enumerate(dated):
            tags = record.layout.tickers and articles.tickers_in(record.fields, record.layout)
            for own in [self._by_tag.setdefault(tag, []) for tag in tags] or [self._untagged]:
                own.append(number)

    def about(self, asset: str, name: str) -> Sequence[tuple[date, _Record]]:
        """The records that are tagged with the asset, and those that are tagged with nothing."""
        by_tag, tagged = self._by_tag, len(self._dated) - len(self._untagged)
        if not by_tag or (asset == UNNAMED and tagged in map(len, by_tag.values())):
            return self._dated
        wanted = matching(by_tag, asset, name)
        if not wanted:
            place = self._dated[0][1].place
            where = place.rpartition(", ")[0] or place
            raise tickers.choice_needed(where, by_tag, asset, f"{self._file}: ")
        numbers = {*self._untagged, *(number for tag in wanted for number in by_tag[tag])}
        return [self._dated[number] for number in sorted(numbers)]


def read_news(
    source: "Source | Tagged", hints: Hints = NO_HINTS, *, asset: str = UNNAMED, name: str = ""
) -> News:
    """Articles by the market day on which they became known, less those of other tickers."""
    tagged = source if isinstance(source, Tagged) else Tagged(source, hints, UTC_DAYS, "news")
    news: dict[date, list[Article]] = {}
    for day, item in tagged.about(asset, name):
        news.setdefault(day, []).extend(_articles(item))
    return news


def read_filings(
    source: "Source | Tagged", *, asset: str = UNNAMED, name: str = ""
) -> list[Filing]:
    """Records with a `form` and a `text`, or with lists of texts under `10k` and `10q`."""
    tagged = source if isinstance(source, Tagged) else Tagged(source, NO_HINTS, UTC_DAYS, "filings")
    filings = []
    for day, (place, fields, layout) in tagged.about(asset, name):
        lists = {plain(key): own for key, own in fields.items() if isinstance(own, list)}
        texts = {form: lists[form] for form in _PERIODS if form in lists}
        if not texts:
            form = plain(field(fields, layout.forms))
            if form not in _PERIODS:
                raise InputError(f"{place} has no known form. Give '10-Q' or '10-K' as its 'form'.")
            if not layout.bodies:
                raise articles.not_known(f"{place} has no text.", fields, "filings: ")
            texts = {form: [field(fields, layout.bodies)]}
        for form, own in texts.items():
            filings += [Filing(day, _PERIODS[form], _text(text, place)) for text in own if text]
    return sorted(filings, key=lambda filing: filing.day)


def _dated(source: Source, hints: Hints, clock: Clock, file: str) -> list[tuple[date, _Record]]:
    if isinstance(source, str | Path) and Path(source).is_dir():
        return _dated_by_files(Path(source), hints, clock, file)
    records = _records(source, hints.columns_of(file), file)
    stamps = [articles.stamp_of(record.fields, record.layout) for record in records]
    for record, stamp in zip(records, stamps, strict=True):
        if stamp == "":
            raise articles.not_known(f"{record.place} has no date.", record.fields, f"{file}: ")
    if not records:
        warn(f"{source if isinstance(source, str | Path) else 'The DataFrame'} holds no {file}.")
    places = [record.place for record in records]
    moments = cells.moments(stamps, places, hints)
    _warn_of_no_zone(moments, places, clock)
    return list(zip(map(clock.published, moments), records, strict=True))


def _dated_by_files(
    folder: Path, hints: Hints, clock: Clock, file: str
) -> list[tuple[date, _Record]]:
    """An article that was published after its file's day waits until then."""
    dated, moments = [], []
    for day, path in daily_files(folder, hints):
        for record in _daily_records(path, hints.columns_of(file), file):
            stamp = articles.stamp_of(record.fields, record.layout)
            readings = (cells.moment(stamp, order, hints.zone) for order in (False, True))
            own = min(filter(None, readings), key=lambda at: abs(at - day), default=day)
            dated.append((max(clock.published(day), clock.published(own)), record))
            moments.append(own)
        check(len(dated), "articles", folder)
    _warn_of_no_zone(moments, [record.place for _, record in dated], clock)
    return dated


def _warn_of_no_zone(moments: Sequence[datetime], places: Sequence[str], clock: Clock) -> None:
    reading = "defaults 1 take as UTC, so late news may be seen too early"
    if not clock.lenient:
        reading = "is read as the latest that it can be, so some news is seen a day late"
    for moment, place in zip(moments, places, strict=True):
        if moment.tzinfo is cells.UNSTATED and moment.time() != time():
            cure = f"Name the zone, as in {option('timezone', 'UTC')}."
            warn(f"{place} has a time with no zone, which {reading}.", cure)
            return


def _text(value: Any, place: str) -> str:
    text = text_in(value)
    check(len(text), "characters", place)
    return plain_text(text.encode(errors="replace").decode().replace("\0", "").strip())


def _items(record: _Record) -> list[_Record]:
    """The record of a day may list that day's articles."""
    for key, listed in record.fields.items():
        if isinstance(listed, list) and plain(key) in ("news", "articles"):
            tags = {key: record.fields[key] for key in record.layout.tickers}
            items = ({"text": item} if isinstance(item, str) else item for item in listed)
            return [
                _record(record.place, tags | item if isinstance(item, dict) else item, NO_COLUMNS)
                for item in items
            ]
    return [record]


def _articles(record: _Record) -> list[Article]:
    place, fields, layout = record
    if not layout.has_text:
        raise articles.not_known(f"{place} has no title or text.", fields, "news: ")
    if layout.several:
        texts = (_text(fields[key], place) for key in layout.several)
        return [Article(text) for text in texts if text]
    title = _text(field(fields, layout.titles), place)
    body = _text(field(fields, layout.bodies), place)
    if tone := _TONE.search(body):
        return [Article(title, body[: tone.start()].rstrip(), tone[1].lower())]
    label = field(fields, layout.sentiments).lower()
    return [Article(title, body, label if label in _TONES else "")]


def _record(place: str, item: Any, columns: Columns) -> _Record:
    return _Record(place, *articles.fields_of(item, place, columns))


def _daily_records(path: Path, columns: Columns, file: str) -> list[_Record]:
    if path.suffix.lower() not in (".txt", ".md"):
        return _records(path, columns, file)
    title, _, body = read_text(path).strip().partition("\n")
    return [_record(str(path), {"title": title.lstrip("# "), "text": body}, NO_COLUMNS)]


def _records(source: Source, columns: Columns, file: str) -> list[_Record]:
    opened = open_source(source, row_is="articles")
    if opened.form == "JSON":
        found = json_records(opened, "articles", columns.get("list"), f"{file}: ")
    else:
        named = {plain(column) for column in columns.values() if not column.isdecimal()}
        found = list(table_records(opened, lambda h: plain(h) in named or articles.names_a_text(h)))
    return [_record(place, item, columns) for place, item in found]
