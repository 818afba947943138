"""InvestorBench's multi-asset mode: a memory for each asset, one call a day, and an optimiser.

The model says buy, sell or hold for each asset, which bounds its weight to [0, 1], [-1, 0] or 0.
The optimiser follows the trend within those bounds, so the model can only permit or veto. The
warm-up trades each next move, and does not show it. This mode has no published result.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fsra.agents import forms, inputs, templates
from fsra.agents.inputs import budget
from fsra.agents.memory.agent import (
    FEW_CITED,
    POSITIONS,
    ROLE,
    Answer,
    MemoryAgent,
    answer_field,
    answer_fields,
)
from fsra.agents.memory.layers import Item, Recall
from fsra.agents.portfolio import UNREADABLE, by_symbol, json_objects
from fsra.agents.sides import is_against
from fsra.agents.trader import Asking, Day
from fsra.baselines.allocations import FIRST_PRICES, optimal_weights
from fsra.llm.model import Model
from fsra.llm.request import Reply
from fsra.market import Allocation, BasketView, Decision, Floats, View

_TOKENS_AN_ASSET = 48  # of the reply
_TOKENS_A_TAG = 25  # around a note, with its id and date
_TOKENS_A_TREND = 70


@dataclass(frozen=True)
class MemoryPortfolioAgent(MemoryAgent):
    """`MemoryAgent` for a basket. It has the same fields, and keeps no reflections."""

    name: str = "investorbench_portfolio"

    trades = "basket"

    @cached_property
    def texts(self) -> dict[str, str]:
        """Its templates, checked against their inputs."""
        return {
            "query": self._template("memory_query"),
            "asset": self._template("memory_portfolio_asset", "notes", "trend"),
            "trade": self._template("memory_portfolio", "assets", "answer"),
            **{field: self._template(f"memory_portfolio_answer_{field}") for field in POSITIONS},
        }

    def _step(
        self, day: Day, view: Any, last: Any, moves: Floats | None = None
    ) -> Asking[Decision]:
        """One call for all assets. The decision's `recall` holds each asset's, by symbol."""
        model = day.trader.model.for_role(ROLE)
        held = {symbol: self._informed(day, view[symbol], last and last[symbol]) for symbol in view}
        retrieved = {symbol: memory.retrieve() for symbol, memory in held.items()}
        role = ROLE if moves is None else "warm_up"
        template, asked = self.texts[ROLE], answer_field(model)
        values = inputs.basket_context(view, model.follows)
        fitted = _with_room_for(retrieved, model)
        values["assets"] = "\n\n".join(self._section(view[s], retrieved[s], fitted) for s in view)
        values["answer"] = templates.fill(self.texts[asked], values)
        tokens = model.decision_tokens + _TOKENS_AN_ASSET * len(view)
        schema = _schema(retrieved, asked)
        call = yield [day.call(role, ["assets"], template, values, model, tokens, schema)]

        read = _answers(call.reply, list(view), asked)
        answers = [read.get(symbol, Answer()) for symbol in view]
        said = [answer.position or 0.0 for answer in answers]
        directions = said if moves is None else np.sign(moves).tolist()
        recalls = {}
        for symbol, answer, direction in zip(view, answers, directions, strict=True):
            cited = [item.id for item in retrieved[symbol] if item.id in answer.cited]
            after = held[symbol].trading(view[symbol].price, direction, cited)
            recalls[symbol] = Recall(held[symbol], retrieved[symbol], cited, after)
        allocation = self._allocation(view, directions, was_read=bool(read))
        return replace(allocation, calls={role: call}, recall=recalls)

    def _allocation(self, view: BasketView, directions: list[float], was_read: bool) -> Allocation:
        if not was_read:  # the released code goes flat
            flat = np.zeros(len(view)) if self.released_inputs else None
            return replace(UNREADABLE, targets=flat)
        weights = optimal_weights(view.history(FIRST_PRICES + view.elapsed + 1), directions)
        return Allocation.of(dict(zip(view, weights.tolist(), strict=True)), view)

    def _section(self, view: View, retrieved: Sequence[Item], model: Model) -> str:
        notes = self.notes(retrieved, model).values()
        (trend,) = self.perceive(view, None, model.follows).values()
        if self.released_inputs:
            trend = f"Momentum: {trend or 'unknown'}."
        values = {"notes": "\n".join(filter(None, notes)) or "(No notes.)", "trend": trend}
        return templates.fill(self.texts["asset"], inputs.context(view, model.follows) | values)


def _with_room_for(retrieved: Mapping[str, Sequence[Item]], model: Model) -> Model:
    """The model with a budget of news under which all assets' notes fit its context."""
    assets, notes = len(retrieved), sum(map(len, retrieved.values()))
    taken = assets * (_TOKENS_AN_ASSET + _TOKENS_A_TREND) + notes * _TOKENS_A_TAG
    # Each asset has two kinds of notes: news, and deeper ones.
    return replace(model, news_chars=budget(model, parts=2 * assets, taken=taken))


def _schema(retrieved: Mapping[str, Sequence[Item]], field: str) -> dict[str, Any]:
    limits = {"maxItems": FEW_CITED} if field == "outlook" else {}
    fields = (answer_fields([i.id for i in items], field, **limits) for items in retrieved.values())
    return forms.strict_object(dict(zip(retrieved, map(forms.strict_object, fields), strict=True)))


def _answers(reply: Reply, symbols: Sequence[str], field: str) -> dict[str, Answer]:
    """Each asset's answer in the last object, or none unless every asset has one.

    Nor is there any if some object has, for some asset, a word against its position.
    """
    stated = [
        {s: own if isinstance(own, dict) else {field: own} for s, own in (by_asset or {}).items()}
        for by_asset in (by_symbol(fields, symbols) for fields in json_objects(reply.answer))
    ]
    found = {}
    for symbol in symbols:
        fields = stated[-1].get(symbol, {}) if stated else {}
        position = POSITIONS[field].get(str(fields.get(field)).strip(" .").lower())
        words = (json.dumps(own[symbol]) for own in stated if symbol in own and reply.is_strict)
        if position is None or any(is_against(text, position) for text in words):
            return {}
        cited = fields.get("cited")
        found[symbol] = Answer("", tuple(cited) if isinstance(cited, list) else (), position)
    return found
