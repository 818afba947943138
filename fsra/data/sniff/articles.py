"""Which fields of a record are its time, its title, its text and its tickers."""

import html
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from fsra.data.sniff import cells, tickers
from fsra.data.sniff.headings import (
    NONE,
    Columns,
    locate_all,
    names_a_time,
    plain,
    refusal,
    words_of,
)
from fsra.errors import InputError

_BLOCKS = ("p", "div", "br", "li", "tr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "hr")
# Plain text may have "<my name>" or "a < b". Markup has a closing tag or one that needs none.
_TAG = re.compile(r"</[a-z][a-z\d:]*>|<(?:br|hr|p|li) ?/?>|<(?:img|a|p|div|span) [a-z-]+=", re.I)
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}\d?|#\d{1,7}|#x[\da-fA-F]{1,6});")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # a terminal's
_PYTHON_BYTES = re.compile(r"""b(["'])(.*)\1""")
Fields = Mapping[str, Any]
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


def plain_text(text: str) -> str:
    """Without HTML's tags, scripts and entities. Other text is left exactly as it is."""
    text = _COLOUR.sub("", text.removeprefix("<![CDATA[").removesuffix("]]>"))
    if printed := _PYTHON_BYTES.fullmatch(text):
        text = re.sub(r"\\(['\"])", r"\1", printed[2])
    if "&" in text and not _TAG.search(text):
        text = _ENTITY.sub(lambda found: html.unescape(found[0]).replace("\xa0", " "), text)
    return _without_tags(text) if _TAG.search(text) else text


def _without_tags(text: str) -> str:
    from bs4 import BeautifulSoup

    spaced = re.sub(rf"(?i)(?=</?(?:{'|'.join(_BLOCKS)})\b)", "\n", text)
    spaced = re.sub(r"(?i)(?=<t[dh]\b)", " ", spaced)
    spaced = re.sub(r"&(?!#?\w+;)", "&amp;", spaced)  # or the parser would drop that of AT&T
    lines = BeautifulSoup(spaced, "html.parser").get_text().split("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))


class ArticleLayout(NamedTuple):
    """The keys that may hold each part of a record, the likeliest first."""

    times: Sequence[str]
    clocks: Sequence[str]  # the time of day, beside a date
    titles: Sequence[str]
    bodies: Sequence[str]
    several: Sequence[str]  # each of these is an article of its own
    sentiments: Sequence[str]
    forms: Sequence[str]
    tickers: Sequence[str]
    maybe_tickers: Sequence[str] = ()  # those of `tickers` that may hold other things too

    @property
    def has_text(self) -> bool:
        """Whether any key may hold a title or a text."""
        return bool(self.titles or self.bodies or self.several)


def names_a_text(heading: str) -> bool:
    """Whether a heading is that of a title or a text."""
    return _guessed((heading,)).has_text or bool(_NUMBERED.fullmatch(plain(heading)))


@lru_cache(maxsize=256)
def _guessed(keys: tuple[str, ...]) -> ArticleLayout:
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
    titles, bodies = named(_TITLES), named(_BODIES)
    several = numbered if not titles and not bodies else []
    return ArticleLayout(
        times=list(dict.fromkeys([*named(_TIMES), *times])),
        clocks=named(("time",)),
        titles=titles or ending_in(_TITLES),
        bodies=bodies or named(_MORE_BODIES) or ending_in((*_BODIES[:-1], *_MORE_BODIES)),
        several=several,
        sentiments=named(("sentiment",)),
        forms=named(("form", "type", "period")),
        tickers=tags or named(_MORE_TICKERS),
        maybe_tickers=named(_MORE_TICKERS),
    )


def fields_of(item: Any, place: str, columns: Columns) -> tuple[Fields, ArticleLayout]:
    """A record's fields and what they are. `columns` is what the user said of them."""
    if isinstance(item, str):
        return {"text": item}, _guessed(("text",))
    if isinstance(item, list):
        item = {str(number): value for number, value in enumerate(item, start=1)}
    if not isinstance(item, dict):
        raise InputError(f"{place} is not an article. Give an object with a 'title'.")
    fields = _unwrapped(item)
    layout = _guessed(tuple(fields))
    if columns.keys() - {"list"}:
        fields = {**fields, **_inner_fields(item)}
        layout = _as_named(layout, list(fields), columns, place)
    return fields, layout


def _unwrapped(item: Fields) -> Fields:
    """An article may lie one level down, where its time is."""
    if all(isinstance(item[key], dict) for key in _guessed(tuple(item)).times):
        for key, inner in item.items():
            if isinstance(inner, dict) and (own := _guessed(tuple(inner))).times and own.has_text:
                return {name: value for name, value in item.items() if name != key} | inner
    return item


def _inner_fields(item: Fields) -> Fields:
    objects = {key: inner for key, inner in item.items() if isinstance(inner, dict)}
    return {f"{key}.{name}": v for key, inner in objects.items() for name, v in inner.items()}


def _as_named(
    layout: ArticleLayout, keys: Sequence[str], columns: Columns, place: str
) -> ArticleLayout:
    def named(role: str, guessed: Sequence[str]) -> Sequence[str]:
        if role not in columns:
            return guessed
        if columns[role] == NONE:
            return []
        return [keys[i] for i in locate_all(columns[role], keys, len(keys), place)]

    titles, bodies = named("title", layout.titles), named("text", layout.bodies)
    times = named("date", layout.times)
    several = layout.several if columns.keys().isdisjoint(("title", "text")) else []
    for role, own in (("title", titles), ("text", bodies)):
        if role in columns and len(own) > 1:
            several = own
    return ArticleLayout(
        times=times[:1] if "date" in columns else times,
        clocks=named("time", times[1:] if "date" in columns and times[1:] else layout.clocks),
        titles=titles if "title" in columns else [key for key in titles if key not in bodies],
        bodies=bodies if "text" in columns else [key for key in bodies if key not in titles],
        several=several,
        sentiments=named("sentiment", layout.sentiments),
        forms=named("form", layout.forms),
        tickers=named("ticker", layout.tickers),
        maybe_tickers=() if "ticker" in columns else layout.maybe_tickers,
    )


def stamp_of(fields: Fields, layout: ArticleLayout) -> cells.Cell:
    """When a record was published. An epoch or a time with its zone beats a local time."""
    values = (cells.typed(fields[key]) for key in layout.times)
    stamps = [value for value in values if value and not isinstance(value, list | dict)]
    if len(stamps) < 2 and not layout.clocks:
        return stamps[0] if stamps else ""
    dated = [stamp for stamp in stamps if cells.is_moment(stamp)] or stamps or [""]
    stamp, clock = dated[0], field(fields, layout.clocks)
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


def tickers_in(fields: Fields, layout: ArticleLayout) -> frozenset[str]:
    """The tickers that a record is tagged with. In a doubtful field, only capitals count."""
    return frozenset(
        ticker
        for key in layout.tickers
        for ticker in _listed(fields[key])
        if ticker.isupper() or key not in layout.maybe_tickers
    )


def _listed(value: Any) -> list[str]:
    if isinstance(value, list):
        return [ticker for item in value for ticker in _listed(item)]
    if isinstance(value, dict):
        return _listed(field(value, ("ticker", "symbol", "code")))
    text = re.sub(r"[\[\]{}'\"]", "", text_in(value))
    parts = re.split(r"[,;|\s]+" if text.isupper() else r"[,;|]", text)
    return [part.strip() for part in parts if 0 < len(part.strip()) <= 40 and "//" not in part]


def not_known(problem: str, fields: Fields, label: str) -> InputError:
    """The error for a record whose time or text was not found."""
    values = [text_in(value) for value in fields.values()]
    numbers = range(1, len(values) + 1)
    dated = next((n for n in numbers if cells.is_moment(values[n - 1])), 1)
    wordiest = max(numbers, key=lambda n: (n != dated, values[n - 1].count(" ")), default=2)
    header = ["" if key.isdecimal() else key for key in fields]
    return refusal(problem, header, values, f"{label}date={dated},text={wordiest}")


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
