"""Bring a reply into one plain shape, in which every stated action reads "action: value"."""

import json
import re
import unicodedata
from typing import Any

from fsra.llm.thinking import without_thinking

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
_MOST_OBJECTS = 50  # a reply of nothing but braces must not take quadratic time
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


def _from_json(text: str) -> str:
    decoder, position = json.JSONDecoder(strict=False), 0
    parts = []
    for brace in list(re.finditer(r'\{\s*"', text))[:_MOST_OBJECTS]:
        if brace.start() < position:
            continue
        try:
            fields, end = decoder.raw_decode(text, brace.start())
        except (ValueError, RecursionError):
            continue
        parts += [text[position : brace.start()], *_lines_of(fields)]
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
