"""What a column's heading means, whichever vendor or language it is from."""

import re
import unicodedata
from collections.abc import Sequence

# A bar's start comes before names that may mean its end.
DATES = (
    *("timeopen", "opentime", "date", "day", "datum", "fecha", "data", "snappedat", "eventdate"),
    *("datetime", "time", "timestamp", "unix"),
)
_MEANINGS = {
    "open": "open(ing)?|eroffn(ung)?(skurs)?|erster|ouv(erture)?|apertura|abertura|откр(ытие)?"
    "|始値|[开開][盘盤][价價]?|시가",
    "close": "clos(e|ing)|last|zuletzt|schluss(kurs)?|dernier|cloture|cierre|ultimo|chiusura"
    "|fechamento|закрытие|終値|收[盘盤][价價]?|종가",
    "price": "prices?|preis|kurs|prix|precio|цена",
}
_FILLER = "price|px|usdt?|eur|daily"
# With one of these, "open" or "last" is not about that day's price.
_OTHER = re.compile(
    "time|timestamp|date|ts|at|updated?|int|interest|vol|volume|size|qty|trades?|orders?|cap|change"
    "|chg|pct|percent|diff|return|ratio|prev|previous|prior|yesterday|lag|next|tomorrow|target"
    "|week|month|year|high|low|[se]?ma|avg|mean|log|norm|normali[sz]ed|scaled|pred|predicted"
)


def _bare(text: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return unicodedata.normalize("NFC", "".join(letters))


def plain(heading: str) -> str:
    """A heading without case, accents or punctuation."""
    return re.sub(r"[\W_]", "", _bare(heading).lower())


def _strangeness(heading: str, meaning: str) -> int | None:
    """How many of its words are about something else. None if it does not have this meaning."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", _bare(heading)).lower())
    wanted = f"(?:adj|adjusted|{_FILLER})?(?:{_MEANINGS[meaning]})(?:{_FILLER})*"
    others = [word for word in words if not re.fullmatch(wanted, word)]
    if others == words or "%" in heading or any(map(_OTHER.fullmatch, others)):
        return None
    adjusted = sum(word.startswith("adj") for word in words if word not in others)
    return adjusted + sum(not re.fullmatch(_FILLER, word) for word in others)


def columns_meaning(header: Sequence[str], meaning: str) -> list[int]:
    """The columns that say "open", "close" or "price" most plainly. Several are a tie."""
    names = [plain(heading) for heading in header]
    if {*"ohlc"} <= {*names} and meaning != "price":
        return [names.index(meaning[0])]
    found = {i: n for i, h in enumerate(header) if (n := _strangeness(h, meaning)) is not None}
    return [i for i, n in found.items() if n == min(found.values())]
