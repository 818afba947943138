"""Read how much weight a trader says it gave to facts and to opinions."""

import re

from fsra.llm.thinking import without_thinking

_NUMBER = r"(?<![\d.])(\d*\.?\d+) ?(%?)"
_WORDS = {"fact": r"fact(?:ual|s)?", "opinion": r"(?:subjectiv(?:e|ity)|opinions?|sentiment)"}
_FILLER = r"(?:[ _](?:weight(?:ing)?|information|data|analysis|news|reasoning|is|of|at|gets?|a))*"
_AFTER = r"\b{word}" + _FILLER + r"[\"' ]*[:=(]?[\"' ]*" + _NUMBER
_BEFORE = _NUMBER + r"(?: weight(?:ing)?)?(?: (?:on|to|for))? (?:the )?{word}\b"


def parse_weights(text: str) -> tuple[float, float] | None:
    """The weights of facts and of subjectivity, or None unless two are given that add up to 1."""
    text = re.sub(r"[*`]", "", without_thinking(text)).lower()
    for pattern in (_AFTER, _BEFORE):
        found = [re.findall(pattern.replace("{word}", word), text) for word in _WORDS.values()]
        for stated in zip(*map(reversed, found), strict=False):
            fact, opinion = (float(n) / (100 if sign or float(n) > 1 else 1) for n, sign in stated)
            if abs(fact + opinion - 1) <= 0.02:
                return fact, opinion
    return None
