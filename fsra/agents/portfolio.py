"""The two agents of a basket, and how their answers for each asset are read.

FS-ReasoningAgent's manager states the weights. InvestorBench's agent states directions, of which an
optimiser makes weights. An answer that is unreadable or infeasible trades nothing, and is counted.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fsra.agents import forms, inputs, templates
from fsra.agents.graph import PORTFOLIO_INPUTS, Agent
from fsra.agents.investorbench import (
    FEW_CITED,
    POSITIONS,
    ROLE,
    Answer,
    MemoryAgent,
    answer_field,
    answer_fields,
)
from fsra.agents.memory import Item, Recall
from fsra.agents.sides import is_against, is_against_any, json_objects
from fsra.agents.trader import Asking, BaseAgent, Call, Day, Trader, settings_of, with_symbols
from fsra.baselines.allocations import FIRST_PRICES, optimal_weights
from fsra.errors import InputError
from fsra.files import digest
from fsra.llm.model import Model
from fsra.llm.request import Reply
from fsra.market import Allocation, BasketView, Decision, Floats, View

MANAGER = "manager"
_UNREADABLE = Allocation(None, target=True)
_SHARES = {"bullish": 1.0, "neutral": 0.0, "bearish": 0.0}
_TOKENS_A_WEIGHT = 12  # of the manager's reply, on top of a trader's
_TOKENS_AN_ANSWER = 48  # of the memory agent's reply, for each asset
_TOKENS_A_TAG = 25  # around a note, with its id and date
_TOKENS_A_TREND = 70
_TEMPLATE, _ANSWER = "the manager's template", "the manager's answer"  # no role has such a name


@dataclass(frozen=True)
class PortfolioAgent(BaseAgent):
    """Advisers for each asset of a basket, and a manager that answers with weights.

    The manager sees each asset's reports and current weight. There is no reflection. In the outlook
    form a bullish asset gets its equal share, and any other gets none.

    Args:
        name: Its name in tables.
        advisers: The roles that each asset has. Their prompts are those of a single asset, so its
            replies are reused. The last role is not a call: its template lays out the asset's
            reports for the manager, with the asset's weight in the slot {answer}.
        template: The manager's, with the slots {reports} and {answer}.
        variant: "full", or the name of an ablation.
        prompts: A folder of templates to use in place of the kit's.
    """

    name: str
    advisers: Agent
    template: str = "portfolio_manager"
    variant: str = "full"
    prompts: str | Path | None = None

    trades = "basket"
    works_ahead = True

    def __post_init__(self) -> None:
        if own := self.advisers.upstream(self.advisers.trader.name) & {*PORTFOLIO_INPUTS}:
            raise InputError(
                f"The advisers of {self.name} read {min(own)}, but an asset of a basket has no "
                "account of its own. Remove that input."
            )

    def without(self, *names: str, variant: str | None = None) -> PortfolioAgent:
        """An ablation that removes these roles or inputs from every asset's advisers."""
        advisers = self.advisers.without(*names, variant=variant)
        return replace(self, advisers=advisers, variant=advisers.variant)

    @cached_property
    def _advisers(self) -> Agent:
        return replace(self.advisers, prompts=self.advisers.prompts or self.prompts)

    def decide(self, day: Day) -> Asking[Decision]:
        """Ask all assets' advisers side by side, and then the manager."""
        advisers, trader = self._advisers, day.trader
        heard = yield from advisers.consult(advisers.active[:-1], day, list(day.view))
        view, model = day.view, trader.model.for_role(MANAGER)
        values = inputs.basket_context(view, model.follows)
        values["reports"] = self._reports(view, heard, model)
        values["answer"] = templates.fill(trader.texts[_ANSWER], values)
        reads = [f"{symbol} {name}" for symbol in view for name in advisers.trader.inputs]
        tokens = model.decision_tokens + _TOKENS_A_WEIGHT * len(view)
        template, schema = trader.texts[_TEMPLATE], _weights_schema(list(view), model.form)
        call = yield [day.call(MANAGER, reads, template, values, model, tokens, schema)]
        calls = {**with_symbols(heard), MANAGER: call}
        return replace(read_targets(call.reply, view, model.form), calls=calls)

    def _reports(
        self, view: BasketView, heard: Mapping[str, Mapping[str, Call]], model: Model
    ) -> str:
        advisers, layout = self._advisers, self._advisers.trader
        sections = []
        for symbol, weight in view.weights.items():
            values, _ = advisers.slots(layout, view[symbol], heard[symbol], model, len(view))
            values |= {**inputs.context(view[symbol], model.follows), "answer": f"{weight:z.2f}"}
            section = templates.fill(advisers.texts[layout.name], values)
            sections.append(section.replace("\n\n", "\n"))
        return "\n\n".join(sections)

    def texts_for(self, model: Model) -> dict[str, str]:
        """The advisers' templates, and the manager's two."""
        manager = model.for_role(MANAGER)
        template = templates.read(self.template, self.prompts)
        templates.check_slots(self.template, template, ("reports", "answer"))
        answer = "outlook" if manager.form == "outlook" else "weights"
        return {
            **self._advisers.texts_for(model),
            _TEMPLATE: template + forms.length(manager, True, self.prompts),
            _ANSWER: templates.read(f"portfolio_answer_{answer}", self.prompts),
        }

    def settings(self, trader: Trader) -> dict[str, Any]:
        """The advisers', and the manager's prompts and model."""
        model, texts = trader.model.for_role(MANAGER), trader.texts
        prompts = {MANAGER: digest(texts[_TEMPLATE]), "answer": digest(texts[_ANSWER])}
        manager = {"prompts": prompts, **settings_of(model, model.decision_tokens)}
        advising = Trader(self._advisers, trader.model, trader.client)
        return {**advising.settings, "form": model.form, MANAGER: manager}

    def calls_a_day(self, assets: int) -> int:
        """Each asset's advisers, and the manager."""
        return 1 + assets * (len(self.advisers.active) - 1)

    def note(self, trader: Trader) -> str:
        """Says so if the manager gives only outlooks."""
        if trader.model.for_role(MANAGER).form != "outlook":
            return ""
        return "Outlook form, a departure: a bullish asset gets its equal share, and others none."

    def misreads(self, decision: Decision, trader: Trader) -> bool:
        """Whether today's parser would read other weights in the manager's reply."""
        if (call := decision.calls.get(MANAGER)) is None or call.reply.is_strict:
            return False
        symbols = dict.fromkeys(read.rpartition(" ")[0] for read in call.reads)
        now = read_targets(replace(call.reply, provenance={}), symbols, call.request.model.form)
        return now.action != decision.action

    @property
    def role_names(self) -> set[str]:
        """The advisers' and the manager's."""
        return {*self.advisers.role_names, MANAGER}

    @property
    def reads_news(self) -> bool:
        """Whether news reaches the manager."""
        return self.advisers.reads_news


def _weights_schema(symbols: Sequence[str], form: str) -> dict[str, Any]:
    if form == "outlook":
        return forms.strict_object(dict.fromkeys(symbols, forms.one_of(_SHARES)))
    weights = forms.strict_object(dict.fromkeys(symbols, forms.NUMBER))
    return forms.strict_object({"reasoning": forms.TEXT, "weights": weights})


def read_targets(reply: Reply, symbols: Mapping[str, object], form: str) -> Allocation:
    """The weights that a reply gives. Several sets that differ, or an infeasible one, are none.

    So are weights whose signs the reply's words contradict.
    """
    stated = [_by_symbol(own.get("weights", own), list(symbols)) for own in _objects(reply)]
    weights = [own for own in stated if own is not None]
    if not weights or any(own != weights[0] for own in weights):
        return _UNREADABLE
    targets = weights[0]
    if form == "outlook":
        words = {symbol: str(word).lower() for symbol, word in targets.items()}
        if not set(words.values()) <= _SHARES.keys():
            return _UNREADABLE
        targets = {symbol: _SHARES[word] / len(symbols) for symbol, word in words.items()}
    if any(isinstance(weight, bool | list | dict) for weight in targets.values()):
        return _UNREADABLE
    try:
        allocation = Allocation.of(targets, symbols)
    except InputError:
        return _UNREADABLE
    is_signed = form != "outlook" and reply.is_strict and targets
    return _UNREADABLE if is_signed and is_against_any(reply.answer, targets) else allocation


@dataclass(frozen=True)
class MemoryPortfolioAgent(MemoryAgent):
    """InvestorBench's multi-asset mode: a memory for each asset, one call a day, and an optimiser.

    The model says buy, sell or hold for each asset, which bounds its weight to [0, 1], [-1, 0] or
    0. The optimiser follows the trend within those bounds, so the model can only permit or veto.
    The warm-up trades each next move, and does not show it. This mode has no published result.
    It has the fields of `MemoryAgent`, and keeps no reflections.
    """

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
        tokens = model.decision_tokens + _TOKENS_AN_ANSWER * len(view)
        schema = _memory_schema(retrieved, asked)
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
            return replace(_UNREADABLE, targets=flat)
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
    taken = assets * (_TOKENS_AN_ANSWER + _TOKENS_A_TREND) + notes * _TOKENS_A_TAG
    # Each asset has two kinds of notes: news, and deeper ones.
    return replace(model, news_chars=inputs.budget(model, parts=2 * assets, taken=taken))


def _memory_schema(retrieved: Mapping[str, Sequence[Item]], field: str) -> dict[str, Any]:
    limits = {"maxItems": FEW_CITED} if field == "outlook" else {}
    fields = (answer_fields([i.id for i in items], field, **limits) for items in retrieved.values())
    return forms.strict_object(dict(zip(retrieved, map(forms.strict_object, fields), strict=True)))


def _answers(reply: Reply, symbols: Sequence[str], field: str) -> dict[str, Answer]:
    """Each asset's answer in the last object, or none unless every asset has one.

    Nor is there any if some object has, for some asset, a word against its position.
    """
    stated = [
        {s: own if isinstance(own, dict) else {field: own} for s, own in (by_asset or {}).items()}
        for by_asset in (_by_symbol(fields, symbols) for fields in _objects(reply))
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


def _objects(reply: Reply) -> list[dict[str, Any]]:
    return [fields for _, fields, _ in json_objects(reply.answer, most=1000)]


def _by_symbol(fields: Any, symbols: Sequence[str]) -> dict[str, Any] | None:
    """An object's values under the basket's own spelling, if all its keys are symbols or cash."""
    spelled = {symbol.casefold(): symbol for symbol in symbols}
    if not isinstance(fields, dict) or {key.casefold() for key in fields} - {*spelled, "cash"}:
        return None
    return {spelled[k.casefold()]: value for k, value in fields.items() if k.casefold() in spelled}
