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
from typing import Any, NamedTuple

import numpy as np

from fsra.agents import forms, inputs, templates
from fsra.agents.inputs import budget
from fsra.agents.memory.agent import FEW_CITED, POSITIONS, ROLE, MemoryAgent, answer_field
from fsra.agents.memory.layers import Item, Recall
from fsra.agents.portfolio import UNREADABLE, by_symbol, json_objects
from fsra.agents.sides import is_against
from fsra.agents.trader import Asking, Call, Day
from fsra.baselines.allocations import FIRST_PRICES, optimal_weights
from fsra.llm.model import Model
from fsra.llm.request import Reply, Request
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
        request = Request(
            model,
            templates.fill(template, values),
            model.decision_tokens + _TOKENS_AN_ASSET * len(view),
            None if model.form == "text" else _schema(retrieved, asked),
            day.trader.repeat,
        )
        reply = (yield {role: request})[role]

        read = _answers(reply, list(view), asked)
        answers = [read.get(symbol, _Answer()) for symbol in view]
        directions = (
            [own.direction for own in answers] if moves is None else np.sign(moves).tolist()
        )
        recalls = {}
        for symbol, answer, direction in zip(view, answers, directions, strict=True):
            cited = [item.id for item in retrieved[symbol] if item.id in answer.cited]
            after = held[symbol].trading(view[symbol].price, direction, cited)
            recalls[symbol] = Recall(held[symbol], retrieved[symbol], cited, after)
        call = Call(role, ("assets",), template, values, request, reply)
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


class _Answer(NamedTuple):
    direction: float = 0.0
    cited: Sequence[Any] = ()


def _schema(retrieved: Mapping[str, Sequence[Item]], field: str) -> dict[str, Any]:
    assets = {}
    for symbol, items in retrieved.items():
        fields: dict[str, Any] = {}
        if items:
            ids = {"type": "integer", "enum": sorted(item.id for item in items)}
            fields["cited"] = {"type": "array", "items": ids}
        if items and field == "outlook":  # a tiny model must close its JSON before the limit
            fields["cited"]["maxItems"] = FEW_CITED
        fields[field] = {"type": "string", "enum": list(POSITIONS[field])}
        assets[symbol] = forms.strict_object(fields)
    return forms.strict_object(assets)


def _answers(reply: Reply, symbols: Sequence[str], field: str) -> dict[str, _Answer]:
    """Each asset's direction and the ids that it cites, or nothing unless every asset has one."""
    objects = json_objects(reply.answer)
    by_asset = by_symbol(objects[-1], symbols) if objects else None
    found = {}
    for symbol, own in (by_asset or {}).items():
        fields = own if isinstance(own, dict) else {field: own}
        word = str(fields.get(field)).strip(" .").lower()
        cited = fields.get("cited")
        if word in POSITIONS[field]:
            found[symbol] = _Answer(
                POSITIONS[field][word], cited if isinstance(cited, list) else ()
            )
    directions = {symbol: answer.direction for symbol, answer in found.items()}
    if len(found) < len(symbols) or (reply.is_strict and _wavers(objects, directions, field)):
        return {}
    return found


def _wavers(objects: Sequence[Any], directions: Mapping[str, float], field: str) -> bool:
    """Whether any object of a reply has, for some asset, a word against its direction."""
    return any(
        is_against(json.dumps(own if isinstance(own, dict) else {field: own}), directions[symbol])
        for fields in objects
        for symbol, own in (by_symbol(fields, list(directions)) or {}).items()
    )
