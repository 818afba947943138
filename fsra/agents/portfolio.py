"""A portfolio's agent: each asset has its own advisers, and one manager reads them all."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fsra.agents import forms, inputs, templates
from fsra.agents.graph import PORTFOLIO_INPUTS, Agent, Role
from fsra.agents.inputs import budget, fit, one_line
from fsra.agents.sides import is_against_any
from fsra.agents.trader import Call, Day, Then, Trader, decide_now, no_reply
from fsra.errors import InputError
from fsra.files import digest
from fsra.llm.batch import Batch
from fsra.llm.client import Client
from fsra.llm.model import Model
from fsra.llm.profile import load_model
from fsra.llm.request import Reply, Request
from fsra.market import Decision, Window
from fsra.market.basket import Allocation, BasketView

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


MANAGER = "manager"
_TOKENS_AN_ASSET = 12  # of the manager's reply, on top of a trader's


@dataclass(frozen=True)
class PortfolioAgent:
    """Advisers for each asset of a basket, and a manager that answers with weights.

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


@dataclass(frozen=True)
class PortfolioTrader:
    """A portfolio agent with its model, for a basket of so many assets."""

    agent: PortfolioAgent
    model: Model = field(default_factory=load_model)
    client: Client = field(default_factory=Client)
    repeat: int = 0
    assets: int = 1

    def __call__(self, view: BasketView) -> Decision:
        return decide_now(self, view)

    def player(self, batch: Batch, views: Sequence[BasketView]) -> Meetings:
        return Meetings(self, batch, views)

    def expected_calls(self, days: int) -> int:
        return days * (1 + self.assets * (len(self.advising.agent.active) - 1))

    @cached_property
    def advising(self) -> Trader:
        advisers = self.agent.advisers
        advisers = replace(advisers, prompts=advisers.prompts or self.agent.prompts)
        return Trader(advisers, self.model, self.client, self.repeat)

    @cached_property
    def manager(self) -> Model:
        return self.model.for_role(MANAGER)

    @cached_property
    def texts(self) -> dict[str, str]:
        prompts = self.agent.prompts
        template = templates.read(self.agent.template, prompts)
        templates.check_slots(self.agent.template, template, ("reports", "answer"))
        answer = "outlook" if self.manager.form == "outlook" else "weights"
        return {
            MANAGER: template + forms.length(self.manager, True, prompts),
            "answer": templates.read(f"portfolio_answer_{answer}", prompts),
        }

    @cached_property
    def settings(self) -> dict[str, Any]:
        manager = {
            "prompts": {name: digest(text) for name, text in self.texts.items()},
            "model": self.manager.identity,
            "sampling": dict(self.manager.sampling),
            "max_tokens": self.manager.decision_tokens,
        }
        return {**self.advising.settings, "form": self.manager.form, MANAGER: manager}

    def misreads(self, decision: Decision) -> bool:
        """Whether a day's reply is read by older rules, and today's would not trade it so."""
        if (call := decision.calls.get(MANAGER)) is None or call.reply.is_strict:
            return False
        symbols = dict.fromkeys(read.rpartition(" ")[0] for read in call.reads)
        now = read_targets(replace(call.reply, provenance={}), symbols, self.manager.form)
        return now.action != decision.action

    @property
    def note(self) -> str:
        if self.manager.form == "outlook":
            return (
                "Outlook form, a departure: a bullish asset gets its equal share, and others none."
            )
        return ""

    @property
    def role_names(self) -> set[str]:
        return {*self.advising.role_names, MANAGER}

    @property
    def reads_news(self) -> bool:
        return self.advising.reads_news

    @property
    def earlier_windows(self) -> list[Window]:
        return []


class _Advice(Day):
    """One asset's day, up to its advisers' reports."""

    @property
    def _roles(self) -> Sequence[Role]:
        return self._trader.agent.active[:-1]

    def _decision(self) -> Decision:
        return Decision(None, {role.name: self._calls[role.name] for role in self._roles})


class Meetings:
    """A run's days. In a live run the advisers of later days start early."""

    records = ()

    def __init__(self, trader: PortfolioTrader, batch: Batch, views: Sequence[BasketView]) -> None:
        self._trader = trader
        self._batch = batch
        self._days = len(views)
        self._advice = {
            view.day: {
                symbol: _Advice(trader.advising, batch, view[symbol], n - len(views))
                for symbol in view
            }
            for n, view in enumerate(views)
        }
        self._today: Mapping[str, _Advice] = {}
        self._lack = ""

    @property
    def lack(self) -> str:
        return next((advice.lack for advice in self._today.values() if advice.lack), self._lack)

    def decide(self, view: BasketView, then: Then) -> None:
        self._today = self._advice[view.day]
        heard: dict[str, Mapping[str, Call]] = {}

        def hear(symbol: str, advice: Decision) -> None:
            heard[symbol] = advice.calls
            if len(heard) == len(view):
                self._ask_manager(view, {symbol: heard[symbol] for symbol in view}, then)

        for symbol, advice in self._today.items():
            advice.decide(view[symbol], partial(hear, symbol))

    def _reports(self, view: BasketView, heard: Mapping[str, Mapping[str, Call]]) -> str:
        advisers = self._trader.advising.agent
        model = self._trader.manager
        sections = []
        for (symbol, calls), weight in zip(heard.items(), view.weights.values(), strict=True):
            values = inputs.context(view[symbol], model.follows)
            values["answer"] = f"{weight:z.2f}"
            for name in advisers.trader.inputs:
                if name in calls:
                    values[name] = calls[name].report
                elif name == "news":
                    budgets = budget(model, len(view)), model.article_chars
                    values[name] = fit(view[symbol].news, *budgets).text
                else:
                    values[name] = inputs.WRITERS[name](view[symbol], advisers, model)
            section = templates.fill(advisers.texts[advisers.trader.name], values)
            sections.append(section.replace("\n\n", "\n"))
        return "\n\n".join(sections)

    def _ask_manager(
        self, view: BasketView, heard: Mapping[str, Mapping[str, Call]], then: Then
    ) -> None:
        trader, model = self._trader, self._trader.manager
        values = common_slots(view, model)
        values["reports"] = self._reports(view, heard)
        values["answer"] = templates.fill(trader.texts["answer"], values)
        request = Request(
            model,
            templates.fill(trader.texts[MANAGER], values),
            model.decision_tokens + _TOKENS_AN_ASSET * len(view),
            targets_schema(list(view), model.form),
            trader.repeat,
        )
        calls = {
            f"{symbol} {role}": call.of_asset(symbol, own)
            for symbol, own in heard.items()
            for role, call in own.items()
        }
        read = [f"{s} {name}" for s in heard for name in trader.advising.agent.trader.inputs]

        def receive(reply: Reply | None) -> None:
            if reply is None:
                self._lack = no_reply(model, MANAGER, view)
                return
            call = Call(MANAGER, tuple(read), trader.texts[MANAGER], values, request, reply)
            then(replace(read_targets(reply, view, model.form), calls={**calls, MANAGER: call}))

        self._batch.ask(request, receive, view.elapsed - self._days)


def common_slots(view: BasketView, model: Model) -> dict[str, str]:
    """The slots that any template may use. For a basket, {asset} lists the symbols."""
    first, *_ = view.values()
    kinds = dict.fromkeys(own.kind for own in view.values())
    listing = {"asset": one_line(", ".join(view)), "kind": " or ".join(kinds)}
    return inputs.context(first, model.follows) | listing
