"""What the memory agent is, what it is shown, and how its reply is read."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fsra.agents import forms, inputs, templates
from fsra.agents.inputs import budget, clip_all, one_line
from fsra.agents.memory.layers import LAYERS, LONG, MID, REFLECTION, SHORT, Item, Rules
from fsra.agents.sides import is_against
from fsra.llm.model import NEWEST_CONVENTIONS, Model
from fsra.llm.request import Reply
from fsra.market import View

PRICE_DAYS = 4  # three moves, the span of the released momentum
POSITIONS = {
    "decision": {"buy": 1.0, "sell": -1.0, "hold": 0.0},
    "outlook": {"bullish": 1.0, "bearish": -1.0, "neutral": 0.0},
}
# A tiny model must close its JSON before the token limit.
SHORT_RATIONALE, FEW_CITED = 160, 3


@dataclass(frozen=True)
class MemoryAgent:
    """InvestorBench's agent: one deciding model with a layered memory. It is long, flat or short.

    Args:
        name: Its name in tables.
        rules: How memories are ranked, fade and are rewarded.
        variant: "full", or the name of an ablation.
        released_inputs: Whether it has the released prompt, and goes flat on an unreadable reply.
        prompts: A folder of templates to use in place of the kit's.
    """

    name: str = "investorbench"
    rules: Rules = field(default_factory=Rules)
    variant: str = "full"
    released_inputs: bool = False
    prompts: str | Path | None = None

    def _template(self, name: str, *slots: str) -> str:
        text = templates.read(name, self.prompts)
        templates.check_slots(name, text, slots)
        return text

    @cached_property
    def texts(self) -> dict[str, str]:
        trade = ("memory_trade", "prices")
        if self.released_inputs:
            trade = ("memory_trade_released", "momentum")
        return {
            "query": self._template("memory_query"),
            "warm_up": self._template("memory_warm_up", *LAYERS, "move"),
            "trade": self._template(*trade, *LAYERS, "answer"),
            **{field: self._template(f"memory_answer_{field}") for field in POSITIONS},
        }

    def with_rules(self, variant: str, **changes: Any) -> MemoryAgent:
        """An ablation named `variant`, with other values for fields of `Rules`."""
        return replace(self, rules=replace(self.rules, **changes), variant=variant)

    def perceive(
        self, view: View, move: float | None, conventions: int = NEWEST_CONVENTIONS
    ) -> dict[str, str]:
        """The market as text. Only a warm-up day has the next `move`."""
        if move is not None:
            return {"move": inputs.move_in_words(100 * move, conventions)}
        if not self.released_inputs:
            return {"prices": inputs.price_path(view, PRICE_DAYS, conventions)}
        known = view.history(PRICE_DAYS + 1)
        if view.elapsed < PRICE_DAYS or known[-2] == known[0]:
            return {"momentum": ""}
        return {"momentum": "positive" if known[-2] > known[0] else "negative"}

    def notes(self, retrieved: Sequence[Item], model: Model) -> dict[str, str]:
        """Each layer's items as text. News, deeper layers and reflections each have a budget."""
        room = budget(model, parts=3)
        lines: dict[str, list[str]] = {}
        for layers, total in (
            ([SHORT], room),
            ([MID, LONG], room),
            ([REFLECTION], min(room, model.history_chars)),
        ):
            own = [item for item in retrieved if item.layer in layers]
            texts = clip_all([_shown(item, model) for item in own], total, model.article_chars)
            for item, text in zip(own, texts, strict=True):
                day = "" if self.released_inputs else f' date="{item.day}"'
                tone = f" ({one_line(item.sentiment)})" if item.sentiment else ""
                note = f"<note id={item.id}{day}>{text}{tone}</note>"
                lines.setdefault(item.layer, []).append(note)
        return {layer: "\n".join(lines.get(layer, ())) for layer in LAYERS}


def _shown(item: Item, model: Model) -> str:
    text = one_line(item.text)
    if item.layer == REFLECTION and model.form == "outlook":
        # A tiny model that finds the start of its own answer in the prompt copies the rest.
        return f"... {text.split(' ', 4)[-1]}"
    return text


def schema(shown: Sequence[int], field: str | None, short: bool) -> dict[str, Any]:
    """A rationale, the ids that it rests on and, outside the warm-up, the decision's `field`."""
    fields: dict[str, Any] = {"rationale": {"type": "string"}}
    if shown:
        fields["cited"] = {"type": "array", "items": {"type": "integer", "enum": sorted(shown)}}
    if short:
        fields["rationale"] |= {"minLength": 20, "maxLength": SHORT_RATIONALE}
        fields.get("cited", {}).update(minItems=1, maxItems=FEW_CITED)
    if field:
        fields[field] = {"type": "string", "enum": list(POSITIONS[field])}
    return forms.strict_object(fields)


class Answer(NamedTuple):
    rationale: str = ""
    cited: tuple[int, ...] = ()
    position: float | None = None


def read_answer(
    reply: Reply, shown: Sequence[int], conventions: int = NEWEST_CONVENTIONS
) -> Answer:
    """The last JSON object in a reply that has one of the fields. Ids not shown are dropped.

    It takes no position if another part of the reply gives the opposite direction.
    """
    text, decoder = reply.answer_under(conventions), json.JSONDecoder(strict=False)
    found: dict[str, Any] = {}
    for brace in re.finditer(r'\{\s*"', text):
        with suppress(ValueError, RecursionError):
            fields = {k.lower(): v for k, v in decoder.raw_decode(text, brace.start())[0].items()}
            found = fields if fields.keys() & {"rationale", *POSITIONS} else found
    cited = re.findall(r"-?\d+(?:\.\d+)?", str(found.get("cited")))
    words = {name: str(found.get(name)).strip(" .").lower() for name in POSITIONS}
    positions = {POSITIONS[name][word] for name, word in words.items() if word in POSITIONS[name]}
    if reply.is_strict and any(is_against(text, position) for position in positions):
        positions = set()
    rationale = found.get("rationale")
    return Answer(
        rationale.encode(errors="replace").decode().strip() if isinstance(rationale, str) else "",
        tuple(number for number in sorted(shown) if str(number) in cited),
        positions.pop() if len(positions) == 1 else None,
    )
