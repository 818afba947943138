"""The three ways a trader can answer: what is asked for, and how the reply is read."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fsra.agents import parse_1, templates
from fsra.agents.parse import parse_action, parse_lenient, parse_released
from fsra.errors import InputError
from fsra.llm.model import NEWEST_CONVENTIONS, Model
from fsra.llm.request import Reply, without_thinking

_SHARE = r"(?<![\d.])(\d*\.?\d+) ?(%?)"
_WORDS = {"fact": r"fact(?:ual|s)?", "opinion": r"(?:subjectiv(?:e|ity)|opinions?|sentiment)"}
_FILLER = r"(?:[ _](?:weight(?:ing)?|information|data|analysis|news|reasoning|is|of|at|gets?|a))*"
_AFTER = r"\b{word}" + _FILLER + r"[\"' ]*[:=(]?[\"' ]*" + _SHARE
_BEFORE = _SHARE + r"(?: weight(?:ing)?)?(?: (?:on|to|for))? (?:the )?{word}\b"

OUTLOOKS = {"bullish": 0.5, "bearish": -0.5, "neutral": 0.0}
_OUTLOOK = re.compile(rf"(?:^|outlook\W+)\W*({'|'.join(OUTLOOKS)})(?:\"|\W*$)", re.IGNORECASE)
TEXT, NUMBER = {"type": "string"}, {"type": "number"}
# The control "reworded". Every trader's prompt has some of these, whoever wrote the agent.
_SAME_MEANING = {
    "Decide today's trade.": "Choose the trade for today.",
    "a number from -1 to 1 with one decimal.": "a number with one decimal, from -1 to 1.",
    "0 means no trade.": "With 0, nothing is traded.",
    "What is the overall sentiment of": "Taken together, what is the sentiment of",
}


def instruction(name: str, prompts: str | Path | None = None, reworded: bool = False) -> str:
    """The template that asks a trader for its answer, in other words if it is `reworded`."""
    text = original = templates.read(name, prompts)
    if not reworded:
        return text
    for words, others in _SAME_MEANING.items():
        text = text.replace(words, others)
    if text == original:
        raise InputError(
            f"The control reworded has no other words for {name}.txt. Reword a copy of it "
            "yourself, and run the agent with that folder of prompts."
        )
    return text


def schema(form: str, weighs: bool = False, probe: bool = False) -> dict[str, Any] | None:
    """The JSON schema of a trader's reply, or None for text. See `Agent` for the options."""
    if form == "text":
        return None
    if probe:
        return strict_object({"price": NUMBER})
    if form == "outlook":
        return strict_object({"outlook": one_of(OUTLOOKS)})
    weights = {"weighting": TEXT, "fact_weight": NUMBER, "subjectivity_weight": NUMBER}
    weighing = {**weights, "risk": TEXT} if weighs else {}
    return strict_object({"reasoning": TEXT, **weighing, "action": NUMBER})


def one_of(choices: Iterable[Any], kind: str = "string") -> dict[str, Any]:
    """The schema of a value that is one of these."""
    return {"type": kind, "enum": list(choices)}


def strict_object(fields: dict[str, Any]) -> dict[str, Any]:
    """The schema of an object with all of these fields and no others."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def length(model: Model, decides: bool, prompts: str | Path | None = None) -> str:
    """The sentence that asks for a short reply, if the profile wants one. It ends the prompt."""
    words = model.decision_words if decides else model.report_words
    if words is None or (decides and model.form == "outlook"):
        return ""
    template = templates.read("length_decision" if decides else "length_report", prompts)
    return "\n\n" + template.replace("{words}", str(words))


def read_action(
    reply: Reply, form: str, released_parser: bool = False, conventions: int = NEWEST_CONVENTIONS
) -> float | None:
    """The action in a trader's reply, or None if it is unreadable."""
    text, cut = reply.answer_under(conventions), reply.finish_reason == "length"
    parse = parse_action if reply.is_strict else parse_lenient
    parse = parse if conventions > 1 else parse_1.parse_action
    if form == "text" and released_parser:
        return parse_released(text)
    if form == "text":
        # The last line of a cut reply may have lost a digit.
        return parse(text.rpartition("\n")[0] if cut else text)
    if cut and not text.rstrip("` \n").endswith("}"):
        return None
    if form == "json":
        return parse(text)
    found = [word.lower() for word in _OUTLOOK.findall(text)]
    if not found or ((conventions > 1 or reply.is_strict) and len(set(found)) > 1):
        return None
    return OUTLOOKS[found[-1]]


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
