"""InvestorBench's multi-asset mode: a memory for each asset, one call a day, and an optimiser.

The model says buy, sell or hold for each asset. That only bounds the weights of a trend follower.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fsra.agents import forms, templates
from fsra.agents.inputs import budget
from fsra.agents.memory.agent import FEW_CITED, POSITIONS, MemoryAgent
from fsra.agents.memory.layers import Item, Memory, Recall
from fsra.agents.memory.trader import ROLE, Asking, Career, MemoryTrader
from fsra.agents.portfolio import UNREADABLE, by_symbol, common_slots, json_objects
from fsra.agents.sides import is_against
from fsra.agents.trader import Call, no_reply
from fsra.baselines.allocations import FIRST_PRICES, optimal_weights
from fsra.errors import NotRecorded
from fsra.llm.batch import Batch
from fsra.llm.model import Model
from fsra.llm.request import Reply, Request
from fsra.market import View
from fsra.market.basket import Allocation, BasketView

_TOKENS_AN_ASSET = 48  # of the reply
_TOKENS_A_TAG = 25  # around a note, with its id and date
_TOKENS_A_TREND = 70


@dataclass(frozen=True)
class MemoryPortfolioAgent(MemoryAgent):
    """`MemoryAgent` for a basket. It has the same fields, and keeps no reflections."""

    name: str = "investorbench_portfolio"

    @cached_property
    def texts(self) -> dict[str, str]:
        """Its templates, checked against their inputs."""
        return {
            "query": self._template("memory_query"),
            "asset": self._template("memory_portfolio_asset", "notes", "trend"),
            "trade": self._template("memory_portfolio", "assets", "answer"),
            **{field: self._template(f"memory_portfolio_answer_{field}") for field in POSITIONS},
        }


@dataclass(frozen=True, eq=False)
class MemoryPortfolioTrader(MemoryTrader):
    """That agent with its model. A lesson of its warm-up has each asset's next move."""

    def player(self, batch: Batch, views: Sequence[Any]) -> Career:
        return _Careers(self, batch, len(views))


class _Answer(NamedTuple):
    direction: float = 0.0
    cited: Sequence[Any] = ()


class _Careers(Career):
    """A day's `recall` holds each asset's, by symbol."""

    def _day(self, view: Any) -> Asking:
        if earlier := view.steps(1):
            return (yield from self._meet(view, _after(earlier[0].decision.recall)))
        rules = self._trader.agent.rules
        memories = {symbol: Memory(rules) for symbol in view}
        lessons = []
        for shown, ratios in self._lessons_before(view):
            moves = ratios - 1 if rules.corrected_label else 1 - ratios
            lessons.append((yield from self._meet(shown, memories, np.sign(moves).tolist())))
            memories = _after(lessons[-1].recall)
        first = yield from self._meet(view, {s: own.new_phase() for s, own in memories.items()})
        return replace(first, warm_up=tuple(lessons))

    def _meet(
        self, view: BasketView, memories: Mapping[str, Memory], labels: list[float] | None = None
    ) -> Asking:
        """One call for all assets. In the warm-up the `labels` are traded, and are never shown."""
        trader, model = self._trader, self._trader.decider
        held = {symbol: self._informed(view[symbol], memories[symbol]) for symbol in view}
        retrieved = {symbol: memory.retrieve() for symbol, memory in held.items()}
        role = ROLE if labels is None else "warm_up"
        template = trader.agent.texts[ROLE]
        values = common_slots(view, model)
        fitted = _with_room_for(retrieved, model)
        values["assets"] = "\n\n".join(self._section(view[s], retrieved[s], fitted) for s in view)
        values["answer"] = templates.fill(trader.agent.texts[trader.answer_field], values)
        request = Request(
            model,
            templates.fill(template, values),
            model.decision_tokens + _TOKENS_AN_ASSET * len(view),
            None if model.form == "text" else _schema(retrieved, trader.answer_field),
            trader.repeat,
        )
        reply = yield request
        if reply is None:
            raise NotRecorded(no_reply(model, role, view))

        read = _answers(reply, list(view), trader.answer_field)
        answers = [read.get(symbol, _Answer()) for symbol in view]
        directions = labels or [answer.direction for answer in answers]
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
            flat = np.zeros(len(view)) if self._trader.agent.released_inputs else None
            return replace(UNREADABLE, targets=flat)
        weights = optimal_weights(view.history(FIRST_PRICES + view.elapsed + 1), directions)
        return Allocation.of(dict(zip(view, weights.tolist(), strict=True)), view)

    def _section(self, view: View, retrieved: Sequence[Item], model: Model) -> str:
        agent = self._trader.agent
        notes = agent.notes(retrieved, model).values()
        (trend,) = agent.perceive(view, None, model.follows).values()
        if agent.released_inputs:
            trend = f"Momentum: {trend or 'unknown'}."
        values = {"notes": "\n".join(filter(None, notes)) or "(No notes.)", "trend": trend}
        return templates.fill(agent.texts["asset"], self._context(view) | values)


def _with_room_for(retrieved: Mapping[str, Sequence[Item]], model: Model) -> Model:
    """The model with a budget of news under which all assets' notes fit its context."""
    assets, notes = len(retrieved), sum(map(len, retrieved.values()))
    taken = assets * (_TOKENS_AN_ASSET + _TOKENS_A_TREND) + notes * _TOKENS_A_TAG
    # Each asset has two kinds of notes: news, and deeper ones.
    return replace(model, news_chars=budget(model, parts=2 * assets, taken=taken))


def _after(recalls: Mapping[str, Recall]) -> dict[str, Memory]:
    return {symbol: recall.after for symbol, recall in recalls.items()}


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
