"""Fit a day's articles into a character budget, and delimit them as data."""

from collections.abc import Sequence
from typing import NamedTuple

from fsra.llm.profile import Model
from fsra.market import Article

SHORTEST = 200  # characters: an article is dropped rather than given less room than this


class Fitted(NamedTuple):
    text: str
    dropped_articles: int
    dropped_chars: int


def one_line(text: str) -> str:
    """Outside text as one paragraph that cannot close a tag or open a chat turn."""
    return " ".join(text.split()).replace("<", "&lt;")


def clip(text: str, length: int) -> str:
    """At most `length` characters, cut between words where there are any."""
    if len(text) <= length:
        return text
    return text[: max(0, length - 3)].rsplit(" ", 1)[0] + "..." if length > 3 else ""


def clip_all(texts: Sequence[str], total: int, each: int) -> list[str]:
    """Cut the longest texts to one length, so that all fit in `total` characters."""
    for shorter, length in enumerate(sorted(min(len(text), each) for text in texts)):
        if length > (share := total // (len(texts) - shorter)):
            each = share
            break
        total -= length
    return [clip(text, each) for text in texts]


def budget(model: Model, parts: int = 1, taken: int = 0) -> int:
    """The profile's budget, lowered to what the context leaves at three characters a token.

    That room is shared if the prompt has several `parts` of this size. `taken` is the tokens
    that it needs beyond those of a single asset's prompt.
    """
    if model.context is None:
        return model.news_chars
    free = model.context - max(model.report_tokens, model.decision_tokens) - 1000 - taken
    return min(model.news_chars, max(3 * free // parts, SHORTEST))


def fit(articles: Sequence[Article], total: int, each: int) -> Fitted:
    """Keep the first article of each title, as many as the budget has room for."""
    distinct: dict[str, str] = {}
    for article in articles:
        parts = [one_line(article.title), one_line(article.body)]
        distinct.setdefault(parts[0] or parts[1], "\n".join(filter(None, parts)))
    texts = list(filter(None, distinct.values()))
    kept = texts[: max(1, total // SHORTEST)]
    kept = clip_all(kept, total, each)
    return Fitted(
        "\n".join(f"<article>\n{text}\n</article>" for text in kept) or "(No articles.)",
        len(texts) - len(kept),
        sum(map(len, texts)) - sum(map(len, kept)),
    )
