"""Read articles and filings: dated records in one file, or a folder of daily files."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from fsra.data import limits
from fsra.data.clock import UTC_DAYS, Clock
from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import cells
from fsra.data.sniff.headings import plain
from fsra.data.sniff.records import csv_records, daily_files, field, json_records
from fsra.data.sources import Source, open_source
from fsra.errors import InputError, option, warn
from fsra.files import read_text
from fsra.market import Article, Filing

_TITLES = ("title", "headline", "headlines")
_BODIES = ("content", "body", "text", "article", "summary", "description", "news", "value")
_TIMES = (
    *("publishedat", "published", "publisheddate", "publishedon", "publishedutc", "publishdate"),
    *("publishtime", "publishedtime", "timepublished", "datepublished", "pubdate", "createdat"),
    *("timestamp", "datetime", "date", "day", "time", "filed", "filingdate", "index"),
)
_PERIODS = {"10q": "quarterly", "quarterly": "quarterly", "10k": "annual", "annual": "annual"}
_TONE = re.compile(r"\(sentiment: ?(positive|negative|neutral)\)\s*$", re.IGNORECASE)
_Record = tuple[str, dict[str, Any]]  # its place, and its fields under plain names
News = Mapping[date, Sequence[Article]]


class DailyFiles(Mapping[date, Sequence[Article]]):
    """The papers' news, dated by its files as they did. Each is fetched when it is asked for."""

    def __init__(self, names: Mapping[date, str], locate: Callable[[str], Path]) -> None:
        self.names, self._locate = names, locate
        self._read: dict[date, Sequence[Article]] = {}

    def __getitem__(self, day: date) -> Sequence[Article]:
        if day not in self._read:
            records = _records(self._locate(self.names[day]))
            self._read[day] = [article for record in records for article in _articles(*record)]
        return self._read[day]

    def __iter__(self) -> Iterator[date]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def read_news(source: Source, hints: Hints = NO_HINTS, clock: Clock = UTC_DAYS) -> News:
    """Articles by the market day on which they became known."""
    news: dict[date, list[Article]] = {}
    for day, record in _dated(source, hints, clock):
        news.setdefault(day, []).extend(_articles(*record))
    return news


def read_filings(source: Source, hints: Hints = NO_HINTS) -> list[Filing]:
    """Records with a `form` and a `text`, or with lists of texts under `10k` and `10q`."""
    filings = []
    for day, (place, record) in _dated(source, hints, UTC_DAYS):
        texts = {form: record[form] for form in _PERIODS if isinstance(record.get(form), list)}
        form = plain(field(record, ("form", "type", "period")))
        if not texts and form not in _PERIODS:
            raise InputError(f"{place} has no known form. Give '10-Q' or '10-K' as its 'form'.")
        for name, own in (texts or {form: [field(record, _BODIES)]}).items():
            filings += [Filing(day, _PERIODS[name], _text(text, place)) for text in own if text]
    return sorted(filings, key=lambda filing: filing.day)


def _dated(source: Source, hints: Hints, clock: Clock) -> list[tuple[date, _Record]]:
    if isinstance(source, str | Path) and Path(source).is_dir():
        dated = []
        for day, path in daily_files(Path(source), hints):
            for place, record in _daily_records(path):
                # An article that was published after its file's day waits until then.
                readings = (cells.moment(_stamp(record), o, hints.zone) for o in (False, True))
                own = min(filter(None, readings), key=lambda at: abs(at - day), default=day)
                dated.append((max(map(clock.published, (day, own))), (place, record)))
            limits.check(len(dated), "articles", source)
        return dated
    records = _records(source)
    for place, record in records:
        if not _stamp(record):
            raise InputError(f"{place} has no date. Give it a 'date' or a 'published_at'.")
    places = [place for place, _ in records]
    moments = cells.moments([_stamp(record) for _, record in records], places, hints)
    _warn_of_no_zone(moments, places)
    return list(zip(map(clock.published, moments), records, strict=True))


def _warn_of_no_zone(moments: Sequence[datetime], places: Sequence[str]) -> None:
    for moment, place in zip(moments, places, strict=True):
        if moment.tzinfo is cells.UNSTATED and moment.time() != time():
            warn(
                f"{place} has a time with no zone, which is taken as UTC. If it is local, name "
                f"the zone with {option('timezone')}, or late news will be seen too early."
            )
            return


def _stamp(record: Mapping[str, Any]) -> str:
    stamp, clock = field(record, _TIMES), field(record, ("time",))
    return f"{stamp} {clock}" if ":" not in stamp and re.match(r"\d\d?:\d\d", clock) else stamp


def _text(value: Any, place: str) -> str:
    limits.check(len(text := str(value)), "characters", place)
    return text.encode(errors="replace").decode().replace("\0", "").strip()


def _articles(place: str, record: Mapping[str, Any]) -> Iterator[Article]:
    listed = record.get("news", record.get("articles"))
    for item in listed if isinstance(listed, list) else [record]:
        fields = _fields(item, place)
        if not fields.keys() & {*_TITLES, *_BODIES}:
            raise InputError(f"{place} has no text. Give each article a 'title' or a 'content'.")
        title, body = (_text(field(fields, names), place) for names in (_TITLES, _BODIES))
        if tone := _TONE.search(body):
            yield Article(title, body[: tone.start()].rstrip(), tone[1].lower())
        else:
            label = field(fields, ("sentiment",)).lower()
            yield Article(
                title, body, label if label in ("positive", "negative", "neutral") else ""
            )


def _fields(item: Any, place: str) -> dict[str, Any]:
    if not isinstance(item, dict | str):
        raise InputError(f"{place} is not an article. Give an object with a 'title'.")
    return {"text": item} if isinstance(item, str) else {plain(k): v for k, v in item.items()}


def _daily_records(path: Path) -> list[_Record]:
    if path.suffix.lower() not in (".txt", ".md"):
        return _records(path)
    title, _, body = read_text(path).strip().partition("\n")
    return [(str(path), {"title": title.lstrip("# "), "text": body})]


def _records(source: Source) -> list[_Record]:
    opened = open_source(source, row_is="articles")
    is_json = opened.form == "JSON"
    found = json_records(opened, "articles") if is_json else csv_records(opened, _TITLES + _BODIES)
    return [(place, _fields(item, place)) for place, item in found]
