"""Find the directions that a reply gives apart from its action, as in "Side: sell".

A size is often written without its sign, so it is traded only if no such word is against it.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from fsra.llm.request import without_thinking

_PUNCTUATION = {
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212, 0xFE63], "-"),
    **dict.fromkeys(map(ord, "“”„«»"), '"'),
    **dict.fromkeys(map(ord, "‘’"), "'"),
    **dict.fromkeys([*range(0x2600, 0x2795), 0xFE0F, *range(0x1F300, 0x1FB00)]),  # emoji
    ord("\t"): " ",
    ord("\r"): None,
}
_MARKUP = re.compile(r"```\w*|\\[()\[\],;! ]|\\(?=%)|</?(?:b|i|em|strong|code)>|[*`$]|__")
_TEX_TEXT = re.compile(r"\\(?:text|math)\w*\{([^{}]*)\}")
_ENCLOSED = re.compile(r"\\boxed\{([^{}]*)\}|<(?:action|answer)>([^<>]*)</(?:action|answer)>")
_KEY = re.compile(r"""^[ {]*["']action["'] *: *["']?([^"',}\n]*).*""", re.MULTILINE)
_QUOTATION = re.compile(
    r"""^[ ]*>.*|"(?=[^"]*?\baction\b)[^"]*"|(?<!\w)'(?=[^'\n]*?\baction\b)[^'\n]*'""", re.MULTILINE
)
_ENDS = r"-1(?:\.0+)? *(?:,|;|to|and|\.\.+|-) *\+?1(?:\.0+)?(?![.\d]*\d)"
_SCALE = re.compile(rf"\[ *{_ENDS} *\]|(?:from |between )?{_ENDS}")
_TABLE = re.compile(r"^ *(\|.*)\n *\|[-:| ]+\n((?: *\|.*\n?)+)", re.MULTILINE)
_OBJECT = re.compile(r'\{\s*"')
_decode = json.JSONDecoder(strict=False).raw_decode
DEGREE = r"(?:slight|small|moderate|partial|strong|cautious|modest|light)(?:ly)?"
# These words tie a value to another day, another person or a condition.
ELSEWHERE = (
    r"if|unless|otherwise|provided|assuming|suppos\w+|when|once|scenarios?|case|contingenc\w+"
    r"|alternativ\w+|example|e\.g|format|hypothetical\w*|yesterday|tomorrow|previous\w*|earlier"
)


def _lowered(reply: str) -> str:
    return unicodedata.normalize("NFKC", without_thinking(reply)).lower()


def _without_markup(text: str) -> str:
    return _MARKUP.sub("", _TEX_TEXT.sub(r"\1", text.translate(_PUNCTUATION)))


def unmarked(reply: str) -> str:
    """All of a reply's answer, in lower case and without markup."""
    return _without_markup(_lowered(reply))


def plain(reply: str) -> str:
    """Lower case, without thinking, markup, quotations or an echo of the scale from -1 to 1.

    An action in JSON, a table, a box or a tag becomes a line of its own.
    """
    text = _without_markup(_from_json(_lowered(reply)))
    text = _ENCLOSED.sub(lambda found: f"\naction: {found[1] or found[2]}\n", text)
    text = _TABLE.sub(_from_table, _KEY.sub(r"action: \1", text))
    return _SCALE.sub("", _QUOTATION.sub("(quotation)", text))


def json_objects(text: str, most: int) -> Iterator[tuple[int, dict[str, Any], int]]:
    """Each outermost JSON object in a text, between its start and its end.

    Only the first `most` braces are tried, so that a reply of nothing else is read quickly.
    """
    end = 0
    for brace in islice(_OBJECT.finditer(text), most):
        if brace.start() >= end:
            with suppress(ValueError, RecursionError):
                fields, end = _decode(text, brace.start())
                yield brace.start(), fields, end


def _from_json(text: str) -> str:
    parts, position = [], 0
    for start, fields, end in json_objects(text, most=50):
        parts += [text[position:start], *_lines_of(fields)]
        position = end
    return "\n".join([*parts, text[position:]])


def _lines_of(fields: dict[str, Any]) -> list[str]:
    """An object's action, with its size and with any direction that must agree with it."""
    action = fields.get("action", {})
    if isinstance(action, dict):
        inner = [fields.get(key) for key in ("decision", "answer", "trade", "result", "today")]
        return [line for part in inner if isinstance(part, dict) for line in _lines_of(part)]
    if isinstance(action, str) and not re.search(r"\d", action):
        sizes = [f"{fields[key]}" for key in ("size", "amount", "fraction") if key in fields]
        sizes += [f"{fields[key]}%" for key in ("percent", "percentage") if key in fields]
        action = " ".join([action, *sizes])
    sides = (fields.get(key) for key in ("decision", "direction", "side", "signal"))
    return [*(f"decision: {side}" for side in sides if isinstance(side, str)), f"action: {action}"]


def _from_table(table: re.Match[str]) -> str:
    """Each row of a table that has a column of actions, introduced by the row's first cell."""
    headings, *rows = (
        [cell.strip() for cell in line.strip(" |").split("|")]
        for line in [table[1], *table[2].splitlines()]
    )
    if "action" not in headings:
        return table[0]
    column = headings.index("action")
    return "".join(f"{row[0]}:\naction: {row[column]}\n" for row in rows if column < len(row))


_TRADES = {
    **dict.fromkeys(("buy", "buying", "purchase", "accumulate"), 1),
    **dict.fromkeys(("sell", "selling", "sale", "liquidate"), -1),
}
_POSITIONS = {**_TRADES, "long": 1, "short": -1, "shorting": -1}
# These are a direction only as the value of a field that asks for one.
_SIGNS = {
    **_POSITIONS,
    **dict.fromkeys(("bullish", "up", "positive", "increase", "add", "bid"), 1),
    **dict.fromkeys(("bearish", "down", "negative", "decrease", "reduce", "trim"), -1),
    **dict.fromkeys(("exit", "close", "ask", "sold", "dump", "offload", "take profit"), -1),
}
_LABELS = (
    r"side|direction|order|type|trade|transaction|operation|instruction|position|stance|move|call"
    r"|signal|sign|verdict|decision|action|recommendation|choice|intent|conclusion"
    r"|buy(?:/| or )sell"
)


def _one_of(words: Iterable[str]) -> str:
    """Any of these words, but not in "sell-off", "short term" or a list such as "buy or sell"."""
    return rf"(?P<word>{'|'.join(words)})(?![-/\w]|,? (?:or|nor) |, (?:buy|sell|hold)| term)"


_FILLER = rf"(?:[\s\"'(\[•-]|\b(?:a|to|go|open|market|limit|{DEGREE})\b){{0,20}}?"
_FIELD = re.compile(
    rf"\b(?:{_LABELS})[\"']?(?: ?\([^()\n]*\))? *(?:[:=|>→\n]|-[ >]|is\b){_FILLER}{_one_of(_SIGNS)}"
)
# A word that is a whole line, cell, value or aside, or an order such as "Sell 40% of it."
_ALONE = re.compile(
    rf"(?:^|[:=|>→(\[.!]|-[ ])(?:[ \"'#•-]|{DEGREE}){{0,20}}{_one_of(_POSITIONS)}"
    r"(?=[ \"']*(?:$|[.!;|)\]<(]|:? ?\.?\d"
    r"|(?<=buy |ell )(?:(?:all|some|part|half|now|today|order|my)\b|\w{2,5}[.!]? *$)))",
    re.MULTILINE,
)
_INTENT = re.compile(
    r"(?:\b(?:i|we)(?:'ll|'m|'d|'re)?|\b(?:recommend|time to|best to|(?:is|means) (?:to|an?)))"
    r"(?: (?:will|would|shall|should|am|are|to|go|going|now|therefore|thus|so|also|have|want|plan"
    rf"|decided?|choose|chose|opt|recommend|suggest|be|{DEGREE})){{0,9}} {_one_of(_POSITIONS)}"
    r"(?! signal| pressure| opportunit)"
)
# In a portfolio's prose, to sell an asset may be only to hold less of it.
_HELD = _one_of(("long", "short", "shorting", r"""(?:buy|sell)(?=["':]| *$)"""))
_JOINT = r"""(?:[ "':=|(\[-]|\b(?:is|an?|in|on|position|side|direction|decision)\b){1,40}?"""
_DENIED = re.compile(r"\b(?:not|no|avoid\w*|rather than|instead of)\b|n't")
_LATER = re.compile(rf"\b(?:{ELSEWHERE}|stop.loss|later|should it|had|were)\b")
# A label with one of these words is about someone or something else than today's trade.
_OTHERS = re.compile(
    r"\b(?:analysts?|advis[eo]rs?|said|says|wrote|reports?|rating|consensus|reflection|news"
    r"|facts?|opinions?|sentiment|trend|price|market(?! order| side| *$)|technical|indicators?|macd"
    r"|[es]ma|rsi|bollinger|crossover|average|risk|stop|target(?! position)|profit"
    r"|current(?! (?:decision|action))|last|prior|horizon|term|time\w*|duration|period)\b"
)
_REASON = re.compile(r"\b(?:because|since|given|after|due to)\b")
# Other ways to say it.
_SELLING = re.compile(
    r"\b(?:reduc|trimm?|exit|cutt?|clos)(?:e|ing)? (?:(?!short)\w+ ){0,3}?(?:holdings?|position)\b"
)
_MARKED = re.compile(
    r"""\b(?:side|direction|sign)"?: "?(?:-1\b|s"? *$)|\bsell"?: (?:true|yes)|\bis ?buy"?: false"""
    r"|to be sold|\b(?:this sells|that is, sell)(?= \d)",
    re.MULTILINE,
)
_BOTH_SELLING = re.compile(r"\b(?:sell|short|reduce|exit) ?/ ?(?:sell|short|reduce|exit)\b")
_NEXT_FIELD = re.compile(r"""[{}]|,\s*(?=["'][\w ]+["']\s*:)""")
_SENTENCE_END = re.compile(r"\n|[.!;](?: |$)")


def _lines(reply: str) -> str:
    """Each field of a JSON object gets a line, and a value joins the label above it."""
    text = _NEXT_FIELD.sub("\n", unmarked(reply)).replace("_", " ")
    return re.sub(r":\s+", ": ", text)


def _today(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[re.Match[str], str]]:
    """Each match that hangs on no condition, with what leads up to its word in its sentence."""
    for found in pattern.finditer(text):
        start, end = found.span("word")
        lead = _SENTENCE_END.split(text[max(0, start - 200) : start])[-1]
        rest = "" if pattern is _FIELD else _SENTENCE_END.split(text[end : end + 200])[0]
        if not _LATER.search(lead + _REASON.split(rest)[0]):
            yield found, lead


def _labelled(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    for found, lead in _today(text, pattern):
        if not _OTHERS.search(re.split(r",|\d[ |]", lead)[-1]):
            yield _SIGNS[found["word"]], lead


def is_against(reply: str, action: float) -> bool:
    """Whether a reply gives, for today's trade, the direction opposite to an action."""
    text = _SELLING.sub("sell", _BOTH_SELLING.sub("sell", _lines(reply)))
    text = _MARKED.sub("; side: sell", text)
    sides = [side for pattern in (_FIELD, _ALONE) for side, _ in _labelled(text, pattern)]
    sides += [_SIGNS[found["word"]] for found, _ in _today(text, _INTENT)]
    return any(side * action < 0 for side in sides)


def is_against_any(reply: str, weights: Mapping[str, float]) -> bool:
    """Whether a reply calls an asset short where its weight is long, or the reverse."""
    text = _lines(reply)
    held = {symbol.lower().replace("_", " "): weight for symbol, weight in weights.items()}
    symbol = rf"(?<![\w.])(?:{'|'.join(map(re.escape, held))})(?!\w)"
    several = rf"""{symbol}(?:(?:[ "',]|and ){{1,9}}{symbol})*"""
    for pattern in (rf"{_HELD}{_JOINT}(?P<of>{several})", rf"(?P<of>{symbol}){_JOINT}{_HELD}"):
        for found, lead in _today(text, re.compile(pattern, re.MULTILINE)):
            named = [] if _DENIED.search(lead) else re.findall(symbol, found["of"])
            if any(_SIGNS[found["word"]] * held[name] < 0 for name in named):
                return True
    # A side that names no asset may be that of any.
    loose = {side for side, lead in _labelled(text, _FIELD) if not re.search(symbol, lead)}
    return any(side * weight < 0 for side in loose for weight in held.values())
