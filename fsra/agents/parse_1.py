"""The parser of conventions 1. It misreads some replies, and must go on doing so.

What it reads decides every later prompt of a run, so a change would orphan recorded replies.
"""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from fsra.llm.request import without_thinking

_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212, 0xFE63], "-")
_MARKUP = re.compile(r"\\[()\[\],;! ]|\\(?=%)|</?(?:b|i|em|strong|code)>|[*`$]|__")
_TEX_TEXT = re.compile(r"\\(?:text|math)\w*\{([^{}]*)\}")
_NUMBER = r"[-+]?(?:\d+(?:\.\d+|,\d{1,2})?|\.\d+)(?!\w|[.,]\d)"
_ON_SCALE = r"-1(?:\.0+)? *(?:,|;|to|and|\.\.+|-) *\+?1(?:\.0+)?(?![.\d]*\d)"
_SCALE = re.compile(rf"\[ *{_ON_SCALE} *\]|(?:from |between )?{_ON_SCALE}")
_LABEL = re.compile(
    r"""(?<![a-z])(?P<word>action|decision|answer|recommendation)(?![a-z])
        (?:[ _](?:value|taken|today|for[ ]today|for[ ]the[ ]day|for[ ]\w{2,5}))*
        (?:[ ]*\([^()\n]*\)(?=[ ]*[:=\n]))?["'}]?[ ]*
        (?P<joint>[:=|>→]|->|-(?=[ ])|(?:is|of|will[ ]be|would[ ]be|should[ ]be|remains)\b:?
            |(?=\n)|(?=[-+.\d]))
    """,
    re.VERBOSE,
)
# Words before a label, in its own clause, that show it is not today's decision.
_NOT_TODAY = re.compile(
    r"(?:price|market|regulatory|legal|enforcement|corporate|sec|fed)[ _]$"
    r"|\b(?:yesterday|previous|prior|last|earlier|past|recent|tomorrow|alternative|example)"
    r"(?:'s|ly)?(?:[ _]+[\w']+){0,2}[ _]*$|^\W*if\b.*$"
)
_BUY = r"buy(?:ing)?|purchase|long|accumulate|add|increase"
_SELL = r"sell(?:ing)?|short|reduce|trim|decrease"
_HOLD = r"hold|wait|no trade|no action|do nothing|stay put"
_VALUE = re.compile(
    rf"""(?:[\s"'(\[{{:=|>]|-[ ](?=[a-z]|[-+])|(?<=\n)-[ ]|\\boxed)*
        (?:(?:i|we|will|would|to|a|recommend|choose|slight(?:ly)?|small|moderate(?:ly)?|partial(?:ly)?
            |strong(?:ly)?|cautious(?:ly)?|modest(?:ly)?|light(?:ly)?)[ ])*
        (?:(?P<verb>{_BUY}|{_SELL}|{_HOLD})\b
            (?:[ ,:(\[=@]|-[ ]|\b(?:with|using|by|about|at|of|btc|eth|sol|position|exposure)\b)*)?
        (?P<number>{_NUMBER})?(?P<percent>[ ]?%|[ ]percent)?(?P<rest>[^\n]*)""",
    re.VERBOSE,
)
_NO_SINGLE_VALUE = re.compile(
    rf" *(?:-|/|to|or|~) *{_NUMBER}(?! ?%)| *(?:/|or) *(?:{_BUY}|{_SELL})"
)
_VERB_AFTER = re.compile(rf"[ (\[,:-]*(?:\w+ )?({_BUY}|{_SELL})(?: *[)\].]| *$| \d+%| of\b)")


def parse_action(text: str) -> float | None:
    """The action in a reply, from -1 to 1, or None when the reply holds no action.

    A JSON `action` wins; then the last action that is labelled as today's; then a boxed number
    or one that is the whole last line. Thinking is ignored, and no other number is ever guessed at.
    """
    text = unicodedata.normalize("NFKC", without_thinking(text, 1)).translate(_DASHES)
    text = text.lower().replace("’", "'").replace("\r\n", "\n").replace("\t", " ")
    if stated := list(_json_actions(text)):
        return None if stated[-1] is None else _read(str(stated[-1]))[1]
    text = _SCALE.sub("", _MARKUP.sub("", _TEX_TEXT.sub(r"\1", text)))
    found: dict[bool, float | None] = {}
    for label in _LABEL.finditer(text):
        clause = re.split(r"[\n.;:]", text[max(0, label.start() - 60) : label.start()])[-1]
        if _NOT_TODAY.search(clause) and "today" not in clause:
            continue
        after = text[label.end() : label.end() + 200]
        attempted, action = _read(after)
        if label["joint"] == "-" and re.match(r" +[.\d]", after) and action != 0:
            action = None  # "Action - 0.3": a separator or a minus
        is_final = label["word"] == "action" or "final" in clause
        # Prose such as "this action is a buy" does not undo a number given before it.
        if action is not None or (attempted and label["joint"] in (":", "=", "|")):
            found[is_final] = action
    if found:
        return found[max(found)]
    if boxed := re.findall(r"\\boxed(\{[^\n]*)", text):
        return _read(boxed[-1])[1]
    lines = [line.strip(" .") if line.endswith(".") else line.strip() for line in text.split("\n")]
    *earlier, last = [line for line in lines if line] or [""]
    if earlier and re.search(r"(?:confidence|weight\w*|price|score|level)\W*$", earlier[-1]):
        return None
    bare = re.fullmatch(rf"(?:(?:{_BUY}|{_SELL}) )?{_NUMBER}%?|{_HOLD}", last)
    return _read(last)[1] if bare else None


def _json_actions(text: str) -> Iterator[Any]:
    for start in list(re.finditer(r'\{\s*"', text))[-50:]:
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        # An object nested under a key such as "yesterday" is not the decision.
        nested = re.search(
            r'"(\w+)"\s*:\s*\[?\s*$', text[max(0, start.start() - 40) : start.start()]
        )
        if nested and _NOT_TODAY.search(nested[1]):
            continue
        if "action" in value and not re.search(
            r"action\W{0,3}:", re.sub(r"\{.*", "", text[end:], flags=re.S)
        ):
            action = value["action"]
            size = next((value[k] for k in ("size", "amount", "fraction") if k in value), "")
            if not isinstance(action, dict):
                yield f"{action} {size}" if isinstance(action, str) else action


def _read(text: str) -> tuple[bool, float | None]:
    """Whether `text` begins with an attempt at an action, and that action if it is sound."""
    value = _VALUE.match(text)
    assert value is not None  # every part of the pattern is optional
    verb, number, rest = value["verb"], value["number"], value["rest"]
    if _NO_SINGLE_VALUE.match(rest):
        return bool(verb or number), None
    holds = bool(verb and re.fullmatch(_HOLD, verb))
    if number is None:
        return bool(verb), 0.0 if holds else None
    if re.match(r" *(?:btc|eth|sol|usd|coins?|units?)\b", rest) and not value["percent"]:
        return True, None  # a quantity, not a share
    if rest.startswith((". ", ") ")) and number.isdigit() and "\n" in text[: value.start("number")]:
        return False, None  # the next item of a numbered list
    action = float(number.replace(",", ".")) / (100 if value["percent"] else 1)
    if verb is None and (later := _VERB_AFTER.match(rest)):
        verb = later[1] if re.fullmatch(_SELL, later[1]) and number[0] != "+" else None
    if verb and re.fullmatch(_SELL, verb):
        action = -abs(action)
    elif verb and action and (holds or action < 0):
        return True, None  # the word and the number disagree
    return True, action + 0.0 if -1 <= action <= 1 else None
