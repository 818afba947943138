"""Run an agent's graph for one day, starting each role as soon as its inputs exist."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fsra.agents import forms, inputs, news, templates
from fsra.agents.graph import MARKET_INPUTS, PORTFOLIO_INPUTS, Agent, Role
from fsra.errors import NotRecorded
from fsra.files import digest
from fsra.llm.client import Batch, Client
from fsra.llm.profile import Model, load_model
from fsra.llm.request import Reply, Request
from fsra.market import Decision, View


@dataclass(frozen=True)
class Call:
    """What one role read and replied on one day."""

    role: str
    reads: tuple[str, ...]
    template: str
    inputs: Mapping[str, str]
    request: Request
    reply: Reply
    dropped_articles: int = 0
    dropped_chars: int = 0

    @property
    def prompt(self) -> str:
        return self.request.prompt

    @cached_property
    def report(self) -> str:
        """The reply as other roles read it."""
        return news.one_line(self.reply.answer) or "(No report.)"


@dataclass(frozen=True)
class Trader:
    """An agent with its model. Like any strategy, it takes a view and returns a decision."""

    agent: Agent
    model: Model = field(default_factory=load_model)
    client: Client = field(default_factory=Client)
    repeat: int = 0
    released_parser: bool = False

    def __call__(self, view: View) -> Decision:
        batch, decisions = Batch(self.client, expected=len(self.agent.active)), list[Decision]()
        day = Day(self, batch, view)
        day.decide(view, decisions.append)
        batch.drain()
        if not decisions:
            raise NotRecorded(f"{day.lack()} Give the client a base_url to call the model.")
        return decisions[0]

    @cached_property
    def form(self) -> str:
        return self.model.for_role(self.agent.trader.name).form

    @cached_property
    def instruction(self) -> str:
        return forms.instruction(self.agent, self.form)

    @cached_property
    def schema(self) -> dict[str, Any] | None:
        return forms.schema(self.agent, self.form)

    @cached_property
    def prompt_digests(self) -> dict[str, str]:
        texts = {role.name: self.agent.texts[role.name] for role in self.agent.active}
        return {name: digest(text) for name, text in {**texts, "answer": self.instruction}.items()}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything but the data that decides this trader's requests."""
        agent = self.agent
        models = {role.name: self.model.for_role(role.name) for role in agent.active}
        return {
            "prompts": self.prompt_digests,
            "form": self.form,
            "market_days": agent.market_days,
            "history_days": agent.history_days,
            "released_inputs": agent.released_inputs,
            "released_parser": self.released_parser,
            "asset_called": agent.asset_called,
            "roles": {
                name: {
                    "model": model.identity,
                    "sampling": dict(model.sampling),
                    "max_tokens": self.max_tokens(name),
                    "news_chars": news.budget(model),
                    "article_chars": model.article_chars,
                    "history_chars": model.history_chars,
                }
                for name, model in models.items()
            },
        }

    def max_tokens(self, role: str) -> int:
        model = self.model.for_role(role)
        return model.decision_tokens if role == self.agent.trader.name else model.report_tokens


class Day:
    """One day's calls. Roles that need no portfolio can start before the day is reached."""

    def __init__(self, trader: Trader, batch: Batch, view: View, priority: float = 0) -> None:
        self._trader, self._batch, self._view, self._priority = trader, batch, view, priority
        self._pending = list(trader.agent.active)
        self._available = set(MARKET_INPUTS)
        self._calls: dict[str, Call] = {}
        self._fitted: dict[tuple[int, int], news.Fitted] = {}
        self._then: Callable[[Decision], None] | None = None
        self._missing = ""

    def start(self) -> None:
        for role in [role for role in self._pending if self._available.issuperset(role.inputs)]:
            self._pending.remove(role)
            self._ask(role)
        trader, roles = self._trader, self._trader.agent.active
        if self._then and len(self._calls) == len(roles):
            then, self._then = self._then, None
            reply = self._calls[roles[-1].name].reply
            action = forms.read_action(reply, trader.form, trader.released_parser)
            then(Decision(action, {role.name: self._calls[role.name] for role in roles}))

    def decide(self, view: View, then: Callable[[Decision], None]) -> None:
        """The day has come: `view` has the portfolio, and `then` gets the decision."""
        self._view, self._then = view, then
        self._available.update(PORTFOLIO_INPUTS)
        self.start()

    def lack(self) -> str:
        return (
            f"No reply of {self._trader.model.for_role(self._missing).name} is recorded for the "
            f"role {self._missing} on {self._view.day}."
        )

    def _ask(self, role: Role) -> None:
        trader, view, agent = self._trader, self._view, self._trader.agent
        model, decides = trader.model.for_role(role.name), role is agent.trader
        values = {
            "asset": news.one_line(agent.asset_called or view.asset),
            "kind": view.kind,
            "date": view.day.isoformat(),
            "answer": trader.instruction,
        }
        dropped = (0, 0)
        for name in role.inputs:
            if name == "news":
                sizes = news.budget(model), model.article_chars
                if sizes not in self._fitted:
                    self._fitted[sizes] = news.fit(view.news, *sizes)
                values[name], dropped = self._fitted[sizes].text, self._fitted[sizes][1:]
            elif name in self._calls:
                values[name] = self._calls[name].report
            else:
                values[name] = inputs.WRITERS[name](view, agent, model)
        template = agent.texts[role.name]
        request = Request(
            model,
            templates.fill(template, values),
            trader.max_tokens(role.name),
            trader.schema if decides else None,
            trader.repeat,
        )

        def receive(reply: Reply | None) -> None:
            if reply is None:
                self._missing = self._missing or role.name
            else:
                self._calls[role.name] = Call(
                    role.name, role.inputs, template, values, request, reply, *dropped
                )
                self._available.add(role.name)
                self.start()

        self._batch.ask(request, receive, self._priority)
