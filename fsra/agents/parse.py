"""Read an action from a trader's reply: strictly, or as the authors' code does.

Only a sentence, a JSON key or a table's cell that states the action counts, and all of them must
agree unless the last is called final. Other words may lead up to a statement only as a reason or a
conclusion, so "In a breakout, action: 0.9" decides nothing. When in doubt, a reply is unreadable.

What is read here decides later prompts, so a change must spare the replies that are stored already:
see `Reply.is_strict`.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fsra.agents.sides import DEGREE, ELSEWHERE, is_against, plain

_NUMBER = r"[-+]?(?:\d+(?:\.\d+|,\d{1,2})?|\.\d+)(?!\w|[.,]\d)"
_SIGNS = {
    **dict.fromkeys(("buy", "buying", "purchase", "long", "accumulate"), 1),
    **dict.fromkeys(("sell", "selling", "sale", "short", "reduce", "trim"), -1),
    **dict.fromkeys(("hold", "wait", "no trade", "no action", "do nothing"), 0),
}
_VERB = rf"(?P<verb>{'|'.join(_SIGNS)})(?![-\w])"

# A label opens a line, a sentence or a clause. "Price action" and "an action of" are none.
_LABEL = re.compile(
    r"""(?:^|(?<=[.!;:,])[ ]|\bso[ ])[^\w\n]{0,12}(?:\d\d?[.)][ ]*)?
        (?P<words>(?:(?:my|our|the|today's|trading|trade|recommended|suggested|proposed|chosen
            |final|revised|corrected|updated
            |(?:i|we)[ ](?:recommend|suggest|choose)[ ]an)[ _]){0,5})
        (?:action|decision|answer|recommendation)
        (?:[ _](?:value|taken|today|for[ ]today|for[ ]the[ ]day|for[ ]\w{2,4}\b)){0,3}
        (?:[ ]*\((?P<aside>[^()\n]*)\))?[ ]*
        (?P<joint>[:=|→]|->|-(?=[ ])|(?:is|will[ ]be|(?<=an[ ]action[ ])of)\b:?|$|(?=[-+.]?\d))""",
    re.VERBOSE | re.MULTILINE,
)
_VALUE = re.compile(
    rf"""(?:[\s"'(\[~≈]|-[ ](?=[-+a-z])|(?<=\n)-[ ])*
        (?:(?:i|we|will|to|a|recommend|choose|about|around|approximately|{DEGREE})[ ])*
        (?:{_VERB}(?:[ ,:(\[=@]|-[ ]|\b(?:with|using|by|about|at|of)\b)*)?
        (?:(?P<number>{_NUMBER})(?P<percent>[ ]?%|[ ]percent)?|(?P<all>all|everything)\b)?
        (?P<rest>(?:[^.\n]|\.(?=\d))*)""",
    re.VERBOSE,
)
_OTHERS_LEAD = re.compile(
    rf"\b(?:{ELSEWHERE}|option|last time|said|says|wrote|writes|quot\w+|according|normally"
    r"|analysts?|advis[eo]rs?|confidence)\b|^\W*(?:should|were|had)\b|weight\W*$"
)
# Words before a label in its own sentence must give a reason, draw a conclusion or be a field.
# Any others may be a scenario that no list foresees, such as "In a breakout,".
_OWN_LEAD = re.compile(
    r"^[^a-z]*$|\b(?:given|based on|because|since|due to|despite|in (?:light|view) of|consider\w+"
    r"|weigh\w*|balanc\w+|reasons?|reasoning|risk management|so|therefore|thus|hence|accordingly"
    r"|consequently|overall|ultimately|summary|conclu\w+|result|final\w*|today|now"
    r"|action|decision|answer|recommendation)\b"
)
_CLEAN_END = re.compile(
    r"""[ "')\]]*(?:$|[(\[,;|→]|-+[ >]|-(?=[a-z])
        |(?:because|since|as|given|due|based|with|after|amid|today|for[ ]today|of|to[ ][a-z]+
            |buy|sell|hold)\b)""",
    re.VERBOSE,
)
_SECOND_THOUGHT = re.compile(
    rf"(?:\b(?:or|but|maybe|perhaps|then|else|instead|rather|up to)\b.*|^[-,;| ]+(?:to )?)"
    rf"(?<![\w.]){_NUMBER}(?! ?% (?:above|below))|^\W*or\b|\?|\btoo\b|\breject"
)
_CONDITION = re.compile(rf"\b(?:{ELSEWHERE})\b")
_REASON = re.compile(r"\b(?:because|since|given|due to)\b")
_CORRECTION = re.compile(
    r"\b(?:correction|actually|second thought|on reflection|scratch that|make (?:that|it)"
    r"|i meant|go with|settle (?:on|for))\b.*(?:\d|buy|sell|hold)"
)
_GLOSS = re.compile(rf"[ (\[,:-]*(?:(?:a|i\.e\.,?|{DEGREE}|meaning) )*{_VERB}")
_SENTENCE_END = re.compile(r"\n|(?<!e\.g)[.!](?: |$)")
# A list's first item, under a label that has no value of its own.
_MARK = r"[ ]*(?:[-+•·‣◦▪●○]|1[.)])[ ]+"
_BULLET = re.compile(
    rf"""(?<=\baction)(?:[ ]*:)?[ ]*\n\s*{_MARK}(?:(?:value|size|amount|number)[ ]*:[ ]*)?
        (?=[ ]*(?:{_NUMBER}|{_VERB}))(?P<item>.*)(?P<next>\n{_MARK}{_NUMBER})?""",
    re.VERBOSE,
)
_LOOSE_MINUS = re.compile(r"−[ ]+(?=[.\d])")  # a true minus sign is never a bullet
_DOUBT = float("nan")  # it agrees with nothing, not even with itself


class _Statement(NamedTuple):
    sign: float
    action: float | None  # None for a direction without a size, such as "Decision: buy"
    own: bool = True  # if not, it may be a scenario: it can agree or disagree, but never decide
    final: bool = False
    end: int = 0


def parse_action(text: str) -> float | None:
    """Read the action that a trader's reply states.

    A number is never taken from thinking, a quotation, a scenario, a range or a passing remark.

    Args:
        text: The whole reply, as prose, Markdown or JSON.

    Returns:
        The action, from -1 (sell all holdings) to 1 (spend all cash). None if the reply states
        none, states several that disagree and calls none of them final, or gives the opposite
        direction in words, as in "Side: sell" beside "Action: 0.4".
    """
    lines = _BULLET.sub(_lifted, plain(_LOOSE_MINUS.sub("-", text)))
    action = _action_in(lines)
    return None if action and is_against(text, action) else action


def parse_lenient(text: str) -> float | None:
    """How a reply that is not `is_strict` is read. It misses some bullets and stray directions."""
    return _action_in(plain(text))


def _lifted(bullet: re.Match[str]) -> str:
    """The item as its label's value. A second number below it makes it a choice."""
    return f": {bullet['item']}{' or more' if bullet['next'] else ''}"


def _action_in(text: str) -> float | None:
    statements = list(_statements(text)) or list(_statements(text := _last_line(text)))
    finals = [n for n, statement in enumerate(statements) if statement.final]
    statements = statements[finals[-1] :] if finals else statements
    if not statements or _CORRECTION.search(text, statements[-1].end):
        return None
    actions = {statement.action for statement in statements} - {None}
    agree = all(statement.sign == statements[0].sign for statement in statements)
    decided = any(statement.own and statement.action is not None for statement in statements)
    return actions.pop() if decided and agree and len(actions) == 1 else None


def _last_line(text: str) -> str:
    """A bare value as a statement, if it is the whole reply or follows a finished sentence."""
    earlier, _, last = text.strip().rpartition("\n")
    bare = re.fullmatch(rf" *(?:{_VERB})? ?(?:{_NUMBER}%?)?\.?", last)
    return f"action: {last}" if bare and earlier.strip()[-1:] in ".!" else ""


def _statements(text: str) -> Iterator[_Statement]:
    for label in _LABEL.finditer(text):
        lead = _lead(text, label.start("words"))
        if _OTHERS_LEAD.search(lead) or _CONDITION.search(label["aside"] or ""):
            continue
        value = _VALUE.match(text, label.end(), label.end() + 400)
        if value and (statement := _read(value)):
            if label["joint"] == "-" and re.match(r" +[.\d]", value[0]) and statement.action:
                statement = _Statement(_DOUBT, None)  # "Action - 0.3": a separator or a minus
            own = bool(_OWN_LEAD.search(_sentence_before(text, label.start("words"))))
            called_final = re.search("final|revised|corrected|updated", label["words"])
            final = own and bool(called_final and re.search(r"\d|hold", value[0]))
            yield statement._replace(own=own, final=final, end=value.start("rest"))


def _sentence_before(text: str, position: int) -> str:
    return _SENTENCE_END.split(text[max(0, position - 200) : position])[-1]


def _lead(text: str, position: int) -> str:
    """What introduces a label: the start of its sentence, or the heading or colon above it."""
    before = text[max(0, position - 200) : position].rstrip(" \n-#|0123456789)")
    before = re.sub(r"\n[ #]*\d\d?\.$", "", before).rstrip()
    lead = _SENTENCE_END.split(before)[-1]
    on_this_line = "\n" not in text[max(0, position - 200) + len(before) : position]
    is_heading = lead.endswith(":") or (len(lead.split()) <= 6 and ":" not in lead)
    return lead if on_this_line or is_heading else ""


def _read(value: re.Match[str]) -> _Statement | None:
    """What follows a label. None if it is no attempt at an action."""
    verb, number, rest = value["verb"], value["number"], value["rest"]
    if not (verb or number):
        return None
    if number and re.match(r"\s*\n *\d\d?[.)] ", value.string[value.start() : value.end() + 2]):
        return None  # the next item of a numbered list
    if not (number or value["all"]) and _SIGNS[verb] and not re.match(r"/|or\b", rest):
        return _Statement(_SIGNS[verb], None)
    remark = _REASON.split(rest)[0]
    hedged = _SECOND_THOUGHT.search(rest) or _CONDITION.search(remark)
    if hedged or (number and not _CLEAN_END.match(rest)) or rest.startswith("/"):
        return _Statement(_DOUBT, None)
    if number is None:
        return _Statement(_SIGNS[verb], float(_SIGNS[verb]))
    action = float(number.replace(",", ".")) / (100 if value["percent"] else 1)
    gloss = _GLOSS.match(rest)
    said = {_SIGNS[word] for word in (verb, gloss and gloss["verb"]) if word}
    if said == {-1} and not number.startswith("+"):
        action = -abs(action)
    sign = (action > 0) - (action < 0)
    remarked = {_SIGNS[word] for word in re.findall(rf"\b{_VERB}", remark)} - {0}
    if abs(action) > 1 or (action and (said - {sign} or remarked == {-sign})):
        return _Statement(_DOUBT, None)
    return _Statement(sign, action + 0.0)


def parse_released(text: str) -> float | None:
    """The authors' rule: the last thing anywhere that looks like 0.d or 1.0, with any hyphen."""
    hits = re.findall(r"-?(?:0\.[0-9]|1\.0)", text)
    return float(hits[-1]) + 0.0 if hits else None
