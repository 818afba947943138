"""Read articles and filings: dated records in one file, or a folder of daily files."""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from fsra.data import cells, tickers
from fsra.data.cells import names_a_time, plain, words_of
from fsra.data.days import UTC_DAYS, Clock
from fsra.data.hints import NO_HINTS, NONE, Columns, Hints, locate_all, refusal
from fsra.data.tables import Source, daily_files, read_records
from fsra.errors import InputError, option, warn
from fsra.files import check_limit, read_text
from fsra.market import UNNAMED, Article, Filing
from fsra.market.coverage import matching

Fields = Mapping[str, Any]
Layout = Mapping[str, Sequence[str]]  # for each role, the keys that may hold it, likeliest first
_TITLES = ("title", "headline", "headlines")
_BODIES = ("content", "body", "text", "article", "summary", "description", "news", "value")
_MORE_BODIES = ("selftext", "tweet", "tweets", "story", "abstract", "snippet", "teaser", "message")
_TIMES = (
    *("publishedat", "published", "publisheddate", "publishedon", "publishedutc", "publishdate"),
    *("publishtime", "publishedtime", "timepublished", "datepublished", "pubdate", "createdat"),
    *("timestamp", "datetime", "date", "day", "time", "filed", "filingdate", "index"),
)
# With one of these words, a field is not about the article as it was published.
_ELSE = {"source", "author", "user", "image", "company", "site", "account", "event", "label"}
_LATER = {"updated", "modified", "edited", "scraped", "fetched", "crawled", "retrieved", "read"}
_NUMBERED = re.compile(r"(top|headline|title|news)\d+")
_MORE_TICKERS = ("related", "currencies", "tickersentiment", "entities", "company", "security")
_PERIODS = {"10q": "quarterly", "quarterly": "quarterly", "10k": "annual", "annual": "annual"}
_TONES = ("positive", "negative", "neutral")
_TONE = re.compile(rf"\(sentiment: ?({'|'.join(_TONES)})\)\s*$", re.IGNORECASE)
_BLOCKS = ("p", "div", "br", "li", "tr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "hr")
# Plain text may have "<my name>" or "a < b". Markup has a closing tag or one that needs none.
_TAG = re.compile(r"</[a-z][a-z\d:]*>|<(?:br|hr|p|li) ?/?>|<(?:img|a|p|div|span) [a-z-]+=", re.I)
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}\d?|#\d{1,7}|#x[\da-fA-F]{1,6});")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # a terminal's
_PYTHON_BYTES = re.compile(r"""b(["'])(.*)\1""")


class _Record(NamedTuple):
    place: str
    fields: Fields
    layout: Layout

    def text(self, role: str) -> str:
        return _first_text(self.fields, self.layout[role])

    def refusal(self, lacking: str, file: str) -> InputError:
        values = [_text_in(value) for value in self.fields.values()]
        numbers = range(1, len(values) + 1)
        dated = next((n for n in numbers if cells.is_moment(values[n - 1])), 1)
        wordiest = max(numbers, key=lambda n: (n != dated, values[n - 1].count(" ")), default=2)
        header = ["" if key.isdecimal() else key for key in self.fields]
        example = f"date={dated},text={wordiest}"
        return refusal(f"{self.place} has no {lacking}.", header, values, example, file)


class Texts:
    """A source's records by day and by ticker, so that it is parsed once for many assets.

    Args:
        source: A path or a DataFrame.
        hints: The options that settle how it is read.
        file: "news" or "filings".
        clock: Tells on which of the market's days each became known.
    """

    def __init__(
        self, source: Source, hints: Hints = NO_HINTS, file: str = "news", clock: Clock = UTC_DAYS
    ) -> None:
        self._file = file
        self._dated = _dated(source, hints, file, clock)
        self._by_tag: dict[str, list[int]] = defaultdict(list)
        for number, (_, record) in enumerate(self._dated):
            for tag in _tags(record) or [""]:
                self._by_tag[tag].append(number)
        self._untagged = self._by_tag.pop("", [])

    def news(self, asset: str = UNNAMED, name: str = "") -> dict[date, list[Article]]:
        """An asset's articles, by the market day on which they became known."""
        news: dict[date, list[Article]] = {}
        for day, record in self._about(asset, name):
            news.setdefault(day, []).extend(_articles(record))
        return news

    def filings(self, asset: str = UNNAMED, name: str = "") -> list[Filing]:
        """From records with a `form` and a `text`, or with lists of texts under `10k` and `10q`."""
        filings = []
        for day, record in self._about(asset, name):
            place, fields, layout = record
            lists = {plain(key): own for key, own in fields.items() if isinstance(own, list)}
            texts = {form: lists[form] for form in _PERIODS if form in lists}
            texts = texts or {plain(record.text("form")): [record.text("text")]}
            if texts.keys() - _PERIODS:
                raise InputError(f"{place} has no known form. Give '10-Q' or '10-K' as its 'form'.")
            if not layout["text"] and lists.keys().isdisjoint(_PERIODS):
                raise record.refusal("text", "filings")
            for form, own in texts.items():
                filings += [Filing(day, _PERIODS[form], _clean(one, place)) for one in own if one]
        return sorted(filings, key=lambda filing: filing.day)

    def _about(self, asset: str, name: str) -> Sequence[tuple[date, _Record]]:
        """The records that are tagged with the asset, and those that are tagged with nothing."""
        by_tag, tagged = self._by_tag, len(self._dated) - len(self._untagged)
        if not by_tag or (asset == UNNAMED and tagged in map(len, by_tag.values())):
            return self._dated
        wanted = matching(by_tag, asset, name)
        if not wanted:
            place = self._dated[0][1].place
            where = place.rpartition(", ")[0] or place
            raise tickers.choice_needed(where, by_tag, asset, self._file)
        numbers = {*self._untagged, *(number for tag in wanted for number in by_tag[tag])}
        return [self._dated[number] for number in sorted(numbers)]


class DailyFiles(Mapping[date, Sequence[Article]]):
    """The papers' news, dated by its files as they did. Each is fetched when it is asked for."""

    def __init__(self, names: Mapping[date, str], locate: Callable[[str], Path]) -> None:
        self.names = names
        self._locate = locate
        self._read: dict[date, Sequence[Article]] = {}

    def __getitem__(self, day: date) -> Sequence[Article]:
        if day not in self._read:
            records = _records(self._locate(self.names[day]), {}, "news")
            items = (item for record in records for item in _items(record))
            self._read[day] = [article for item in items for article in _articles(item)]
        return self._read[day]

    def __iter__(self) -> Iterator[date]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def _dated(source: Source, hints: Hints, file: str, clock: Clock) -> list[tuple[date, _Record]]:
    """What is filed under a day, in a folder or in that day's list, also waits for its own time."""
    is_folder = isinstance(source, str | Path) and Path(source).is_dir()
    dated, unzoned = [], ""
    for filed, record in (_of_a_folder if is_folder else _of_a_file)(source, hints, file):
        times = [filed, _own_time(record, filed, hints)] if is_folder else [filed]
        if times[-1].tzinfo is cells.UNSTATED and times[-1].time() != time():
            unzoned = unzoned or record.place
        for item in _items(record) if file == "news" else [record]:
            own = [] if item is record or clock.lenient else [_own_time(item, filed, hints)]
            dated.append((max(map(clock.published, times + own)), item))
    if unzoned:
        reading = "is read as the latest that it can be, so some news is seen a day late"
        if clock.lenient:
            reading = "defaults 1 take as UTC, so late news may be seen too early"
        cure = f"Name the zone, as in {option('timezone', 'UTC')}."
        warn(f"{unzoned} has a time with no zone, which {reading}.", cure)
    return dated


def _of_a_file(source: Any, hints: Hints, file: str) -> list[tuple[datetime, _Record]]:
    records = _records(source, hints.columns_of(file), file)
    stamps = [_stamp_of(record) for record in records]
    if "" in stamps:
        raise records[stamps.index("")].refusal("date", file)
    if not records:
        warn(f"{source if isinstance(source, str | Path) else 'The DataFrame'} holds no {file}.")
    moments = cells.moments(stamps, [own.place for own in records], hints.day_first, hints.zone)
    return list(zip(moments, records, strict=True))


def _of_a_folder(source: Any, hints: Hints, file: str) -> list[tuple[datetime, _Record]]:
    dated = []
    for day, path in daily_files(Path(source), hints.zone):
        if path.suffix.lower() in (".txt", ".md"):
            title, _, body = read_text(path).strip().partition("\n")
            dated.append((day, _record(str(path), {"title": title.lstrip("# "), "text": body}, {})))
        else:
            dated += [(day, record) for record in _records(path, hints.columns_of(file), file)]
        check_limit(len(dated), "articles", source)
    return dated


def _own_time(record: _Record, filed: datetime, hints: Hints) -> datetime:
    """Of its two readings, as of 01/02, the one that is nearer to the day it is `filed` under."""
    stamp = _stamp_of(record)
    readings = (cells.moment(stamp, order, hints.zone) for order in (False, True))
    return min(filter(None, readings), key=lambda at: abs(at - filed), default=filed)


def _records(source: Source, columns: Columns, file: str) -> list[_Record]:
    named = {plain(column) for column in columns.values() if not column.isdecimal()}

    def is_wanted(heading: str) -> bool:
        return plain(heading) in named or _has_text(_guessed((heading,)))

    found = read_records(source, file, is_wanted, columns.get("list"))
    return [_record(place, item, columns) for place, item in found]


def _record(place: str, item: Any, columns: Columns) -> _Record:
    """An item's fields and their roles. `columns` is what the user said of them."""
    if isinstance(item, str):
        item, columns = {"text": item}, {}
    if isinstance(item, list):
        item = {str(number): value for number, value in enumerate(item, start=1)}
    if not isinstance(item, dict):
        raise InputError(f"{place} is not an article. Give an object with a 'title'.")
    fields = _unwrapped(item)
    record = _Record(place, fields, _guessed(tuple(fields)))
    return _as_named(record, item, columns) if columns.keys() - {"list"} else record


def _items(record: _Record) -> list[_Record]:
    """The record of a day may list that day's articles."""
    for key, listed in record.fields.items():
        if isinstance(listed, list) and plain(key) in ("news", "articles"):
            tags = {key: record.fields[key] for key in record.layout["ticker"]}
            items = ({"text": item} if isinstance(item, str) else item for item in listed)
            tagged = (tags | item if isinstance(item, dict) else item for item in items)
            return [_record(record.place, item, {}) for item in tagged]
    return [record]


def _unwrapped(item: Fields) -> Fields:
    """An article may lie one level down, where its time is."""
    if all(isinstance(item[key], dict) for key in _guessed(tuple(item))["date"]):
        for key, inner in item.items():
            own = _guessed(tuple(inner) if isinstance(inner, dict) else ())
            if own["date"] and _has_text(own):
                return {name: value for name, value in item.items() if name != key} | inner
    return item


def _has_text(layout: Layout) -> bool:
    return bool(layout["title"] or layout["text"] or layout["several"])


@lru_cache(maxsize=256)
def _guessed(keys: tuple[str, ...]) -> Layout:
    by_name = {plain(key): key for key in keys}
    own = [key for key in keys if _ELSE.isdisjoint(words_of(key))]

    def named(names: Sequence[str]) -> list[str]:
        return [by_name[name] for name in names if name in by_name]

    def ending_in(names: Sequence[str]) -> list[str]:
        return [key for name in names for key in own if words_of(key)[-1:] == [name]]

    numbered = [key for key in keys if _NUMBERED.fullmatch(plain(key))]
    times = [key for key in own if names_a_time(key) and _LATER.isdisjoint(words_of(key))]
    times.sort(key=lambda key: not {"utc", "gmt"} & {*words_of(key)})
    tags = [key for key in keys if tickers.HEADINGS.fullmatch(plain(key))]
    return {
        "date": list(dict.fromkeys([*named(_TIMES), *times])),
        "time": named(["time"]),  # of day, beside a date
        "title": named(_TITLES) or ending_in(_TITLES),
        "text": named(_BODIES) or named(_MORE_BODIES) or ending_in((*_BODIES[:-1], *_MORE_BODIES)),
        "several": [] if named((*_TITLES, *_BODIES)) else numbered,  # each is an article of its own
        "sentiment": named(["sentiment"]),
        "form": named(["form", "type", "period"]),
        "ticker": tags or named(_MORE_TICKERS),
        "doubtful": named(_MORE_TICKERS),  # as tickers, since they may hold other things too
    }


def _as_named(record: _Record, item: Fields, columns: Columns) -> _Record:
    """The user's columns come before the guesses, and may be those of an inner object."""
    objects = {key: inner for key, inner in item.items() if isinstance(inner, dict)}
    fields = {**record.fields, **{f"{k}.{n}": v for k in objects for n, v in objects[k].items()}}
    keys, layout = list(fields), dict(record.layout)
    for role in columns:
        if role != "list":
            is_none = columns[role] == NONE
            found = [] if is_none else locate_all(columns[role], keys, len(keys), record.place)
            layout[role] = [keys[i] for i in found]
    if "date" in columns and len(parts := layout["date"]) > 2:
        fields["date"], layout["date"] = cells.joined([fields[key] for key in parts]), ["date"]
    elif "date" in columns and len(parts) == 2:
        layout["date"] = parts[:1]
        layout["time"] = layout["time"] if "time" in columns else parts[1:]
    for role, other in (("title", "text"), ("text", "title")):
        if role in columns and other not in columns:
            layout[other] = [key for key in layout[other] if key not in layout[role]]
    if named := [layout[role] for role in ("text", "title") if role in columns]:
        layout["several"] = next((own for own in named if len(own) > 1), [])
    if "ticker" in columns:
        layout["doubtful"] = []
    return _Record(record.place, fields, layout)


def _stamp_of(record: _Record) -> cells.Cell:
    """When a record was published. An epoch or a time with its zone beats a local time."""
    values = (cells.typed(record.fields[key]) for key in record.layout["date"])
    stamps = [value for value in values if value and not isinstance(value, list | dict)]
    if len(stamps) < 2 and not record.layout["time"]:
        return stamps[0] if stamps else ""
    dated = [stamp for stamp in stamps if cells.is_moment(stamp)] or stamps or [""]
    stamp, clock = dated[0], record.text("time")
    if ":" not in cells.shown(stamp) and re.match(r"\d\d?:\d\d", clock):
        stamp = f"{cells.shown(stamp)} {clock}"
    local = [at for order in (False, True) if (at := cells.moment(stamp, order))]
    if local and local[0].tzinfo is cells.UNSTATED:
        for other in dated[1:]:
            exact = cells.moment(other)
            is_exact = exact and exact.tzinfo is not cells.UNSTATED
            if exact and is_exact and min(abs(exact - at) for at in local) <= timedelta(hours=38):
                return other
    return stamp


def _tags(record: _Record) -> set[str]:
    """The tickers that a record is tagged with. In a doubtful field, only capitals count."""
    return {
        ticker
        for key in record.layout["ticker"]
        for ticker in _listed(record.fields[key])
        if ticker.isupper() or key not in record.layout["doubtful"]
    }


def _listed(value: Any) -> list[str]:
    if isinstance(value, list):
        return [ticker for item in value for ticker in _listed(item)]
    if isinstance(value, dict):
        return _listed(_first_text(value, ("ticker", "symbol", "code")))
    text = re.sub(r"[\[\]{}'\"]", "", _text_in(value))
    parts = re.split(r"[,;|\s]+" if text.isupper() else r"[,;|]", text)
    return [part.strip() for part in parts if 0 < len(part.strip()) <= 40 and "//" not in part]


def _articles(record: _Record) -> list[Article]:
    place, fields, layout = record
    if not _has_text(layout):
        raise record.refusal("title or text", "news")
    if layout["several"]:
        texts = (_clean(fields[key], place) for key in layout["several"])
        return [Article(text) for text in texts if text]
    title, body = _clean(record.text("title"), place), _clean(record.text("text"), place)
    if tone := _TONE.search(body):
        return [Article(title, body[: tone.start()].rstrip(), tone[1].lower())]
    label = record.text("sentiment").lower()
    return [Article(title, body, label if label in _TONES else "")]


def _first_text(fields: Fields, names: Sequence[str]) -> str:
    """The text of the first of these fields that has any."""
    return next(filter(None, (_text_in(fields.get(name)) for name in names)), "")


def _text_in(value: Any) -> str:
    """A value as text. A list gives its paragraphs, and an object the text that it wraps."""
    if isinstance(value, str) or not value:
        return value or ""
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(_text_in, value)))
    if isinstance(value, dict):
        inner = {plain(str(key)): part for key, part in value.items()}
        wrapped = _first_text(
            inner, ("rendered", "text", "value", "content", "main", "plain", "en")
        )
        texts = (part for part in inner.values() if isinstance(part, str))
        return wrapped or max(texts, key=lambda text: text.count(" "), default="")
    return cells.shown(value)


def _clean(value: Any, place: str) -> str:
    """A value's text without HTML's tags, scripts and entities. Other text is left as it is."""
    text = _text_in(value)
    check_limit(len(text), "characters", place)
    text = text.encode(errors="replace").decode().replace("\0", "").strip()
    text = _COLOUR.sub("", text.removeprefix("<![CDATA[").removesuffix("]]>"))
    if printed := _PYTHON_BYTES.fullmatch(text):
        text = re.sub(r"\\(['\"])", r"\1", printed[2])
    if "&" in text and not _TAG.search(text):
        text = _ENTITY.sub(lambda found: html.unescape(found[0]).replace("\xa0", " "), text)
    if not _TAG.search(text):
        return text
    from bs4 import BeautifulSoup

    spaced = re.sub(rf"(?i)(?=</?(?:{'|'.join(_BLOCKS)})\b)", "\n", text)
    spaced = re.sub(r"(?i)(?=<t[dh]\b)", " ", spaced)
    spaced = re.sub(r"&(?!#?\w+;)", "&amp;", spaced)  # or the parser would drop that of AT&T
    lines = BeautifulSoup(spaced, "html.parser").get_text().split("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))
