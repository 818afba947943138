"""Read target weights from a manager's reply. In doubt it is unreadable, and trades nothing."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fsra.agents import forms
from fsra.agents.sides import is_against_any
from fsra.errors import InputError
from fsra.llm.request import Reply
from fsra.market.basket import Allocation

UNREADABLE = Allocation(None, target=True)
_SHARES = {"bullish": 1.0, "neutral": 0.0, "bearish": 0.0}


def targets_schema(symbols: Sequence[str], form: str) -> dict[str, Any] | None:
    if form == "text":
        return None
    if form == "outlook":
        outlook = {"type": "string", "enum": list(_SHARES)}
        return forms.strict_object(dict.fromkeys(symbols, outlook))
    weights = forms.strict_object({symbol: {"type": "number"} for symbol in symbols})
    return forms.strict_object({"reasoning": {"type": "string"}, "weights": weights})


def json_objects(text: str) -> list[dict[str, Any]]:
    """The outermost JSON objects in a text."""
    decoder = json.JSONDecoder(strict=False)
    found = []
    end = 0
    for brace in list(re.finditer(r'\{\s*"', text))[:1000]:
        if brace.start() >= end:
            try:
                fields, end = decoder.raw_decode(text, brace.start())
            except (ValueError, RecursionError):
                continue
            found.append(fields)
    return found


def by_symbol(fields: Any, symbols: Sequence[str]) -> dict[str, Any] | None:
    """An object's values under the basket's own spelling, if all its keys are symbols or cash."""
    spelled = {symbol.casefold(): symbol for symbol in symbols}
    if not isinstance(fields, dict) or {key.casefold() for key in fields} - {*spelled, "cash"}:
        return None
    return {spelled[k.casefold()]: value for k, value in fields.items() if k.casefold() in spelled}


def read_targets(reply: Reply, symbols: Mapping[str, object], form: str) -> Allocation:
    """The weights that a reply gives. Several sets that differ, or an infeasible one, are none.

    So are weights whose signs the reply's words contradict.
    """
    objects = json_objects(reply.answer)
    stated = [by_symbol(fields.get("weights", fields), list(symbols)) for fields in objects]
    weights = [own for own in stated if own is not None]
    if not weights or any(own != weights[0] for own in weights):
        return UNREADABLE
    targets = weights[0]
    if form == "outlook":
        words = {symbol: str(word).lower() for symbol, word in targets.items()}
        if not set(words.values()) <= _SHARES.keys():
            return UNREADABLE
        targets = {symbol: _SHARES[word] / len(symbols) for symbol, word in words.items()}
    if any(isinstance(weight, bool | list | dict) for weight in targets.values()):
        return UNREADABLE
    try:
        allocation = Allocation.of(targets, symbols)
    except InputError:
        return UNREADABLE
    is_signed = form != "outlook" and reply.is_strict and targets
    return UNREADABLE if is_signed and is_against_any(reply.answer, targets) else allocation
