"""Run an agent's graph for one day, starting each role as soon as its inputs exist."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from fsra.agents import forms, inputs, templates
from fsra.agents.graph import MARKET_INPUTS, PORTFOLIO_INPUTS, Agent, Role
from fsra.agents.inputs import Fitted, budget, fit, one_line
from fsra.errors import NotRecorded
from fsra.files import digest
from fsra.llm.batch import Batch
from fsra.llm.client import Client
from fsra.llm.model import CONVENTIONS, Model
from fsra.llm.profile import load_model
from fsra.llm.request import Reply, Request
from fsra.market import Decision, View, Window

Then = Callable[[Decision], None]


class Player(Protocol):
    """An agent's way through the days of one run. A view is one asset's, or a basket's."""

    @property
    def lack(self) -> str:
        """Why no decision came."""

    @property
    def records(self) -> Collection[str]:
        """The keys of what it used from the store, other than replies."""

    def decide(self, view: Any, then: Then) -> None: ...


@runtime_checkable
class ModelStrategy(Protocol):
    """An agent with its model. It says what it needs, so that one runner serves every kind."""

    @property
    def agent(self) -> Any: ...

    @property
    def model(self) -> Model: ...

    @property
    def client(self) -> Client: ...

    @property
    def repeat(self) -> int: ...

    @property
    def settings(self) -> dict[str, Any]:
        """Everything but the data that decides its requests."""

    @property
    def note(self) -> str:
        """What a reader of its results should know."""

    @property
    def role_names(self) -> set[str]: ...

    @property
    def reads_news(self) -> bool: ...

    @property
    def earlier_windows(self) -> list[Window]:
        """Those whose news it reads before the run's own."""

    def expected_calls(self, days: int) -> int: ...

    def player(self, batch: Batch, views: Sequence[Any]) -> Player: ...

    def __call__(self, view: Any) -> Decision: ...


def no_reply(model: Model, role: str, view: Any) -> str:
    return f"No reply of {model.name} is recorded for the role {role} on {view.day}."


def conventions_of(model: Model) -> dict[str, int]:
    """The entry in a run's settings. Runs under conventions 1 were listed without one."""
    return {"conventions": model.follows} if model.follows > 1 else {}


def alternatives(trader: Any) -> list[ModelStrategy]:
    """The trader under each of the conventions that its profile leaves open, newest first."""
    if trader.model.conventions is not None:
        return [trader]
    older = (replace(trader.model, conventions=n) for n in reversed(CONVENTIONS[:-1]))
    return [trader, *(replace(trader, model=model) for model in older)]


def _play(trader: ModelStrategy, view: Any, client: Client) -> Decision | str:
    """One day's decision, or else what it lacks."""
    batch = Batch(client, expected=trader.expected_calls(1))
    decisions: list[Decision] = []
    player = trader.player(batch, [view])
    player.decide(view, decisions.append)
    batch.drain()
    return decisions[0] if decisions else player.lack


def replies_held(trader: ModelStrategy, view: Any) -> int:
    """How many of the replies that lead to a decision are in the store."""
    client = trader.client.replaying()
    _play(trader, view, client)
    return client.hits


def decide_now(trader: ModelStrategy, view: Any) -> Decision:
    """One day's decision, in a batch of its own. Older conventions only replay."""
    if len(choices := alternatives(trader)) > 1:
        held = max(choices, key=lambda choice: replies_held(choice, view))
        if isinstance(_play(held, view, trader.client.replaying()), Decision):
            trader = held
    found = _play(trader, view, trader.client)
    if isinstance(found, str):
        raise NotRecorded(f"{found} Give the client a base_url to call the model.")
    return found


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
        return one_line(self.reply.answer_under(self.request.model.follows)) or "(No report.)"

    def of_asset(self, symbol: str, colleagues: Collection[str]) -> Call:
        """The call as one of a basket's, with its asset's symbol before the names of roles."""
        reads = tuple(f"{symbol} {name}" if name in colleagues else name for name in self.reads)
        return replace(self, role=f"{symbol} {self.role}", reads=reads)


@dataclass(frozen=True)
class Trader:
    """An agent with its model. Like any strategy, it takes a view and returns a decision.

    Args:
        agent: The graph of roles, from `load_agent` or your own.
        model: The profile of the model that plays them.
        client: Replays the replies, or buys them if it is live.
        repeat: The number of this repeat, from 0. Each has replies of its own.
        released_parser: Whether replies are read as the authors' code reads them.
    """

    agent: Agent
    model: Model = field(default_factory=load_model)
    client: Client = field(default_factory=Client)
    repeat: int = 0
    released_parser: bool = False

    def __call__(self, view: View) -> Decision:
        return decide_now(self, view)

    def player(self, batch: Batch, views: Sequence[View]) -> Days:
        return Days(self, batch, views)

    def expected_calls(self, days: int) -> int:
        return days * len(self.agent.active)

    @property
    def note(self) -> str:
        if self.form == "outlook" and not self.agent.probe:
            return "Outlook form, a departure: it trades +0.5, 0 or -0.5, not a size of its own."
        return ""

    @property
    def role_names(self) -> set[str]:
        return {name for role in self.agent.roles for name in (role.name, role.speaker)}

    @cached_property
    def _speakers(self) -> dict[str, str]:
        return {role.name: role.speaker for role in self.agent.roles}

    def model_of(self, role: str) -> Model:
        """The model that plays a role, or all the rounds of it."""
        return self.model.for_role(
            role if role in self.model.roles else self._speakers.get(role, role)
        )

    @property
    def reads_news(self) -> bool:
        return "news" in self.agent.upstream(self.agent.trader.name)

    @property
    def earlier_windows(self) -> list[Window]:
        return []

    @cached_property
    def form(self) -> str:
        return self.model_of(self.agent.trader.name).form

    @cached_property
    def instruction(self) -> str:
        return forms.instruction(self.agent, self.form)

    @cached_property
    def schema(self) -> dict[str, Any] | None:
        return forms.schema(self.agent, self.form)

    @cached_property
    def texts(self) -> dict[str, str]:
        """Each active role's template, with the length that its model is asked to keep to."""
        agent, texts = self.agent, {}
        for role in agent.active:
            model, decides = self.model_of(role.name), role is agent.trader
            length = "" if agent.probe else forms.length(model, decides, agent.prompts)
            texts[role.name] = agent.texts[role.name] + length
        return texts

    @cached_property
    def prompt_digests(self) -> dict[str, str]:
        texts = {**self.texts, "answer": self.instruction}
        gathers = {role.name: role.gathers for role in self.agent.active if role.gathers}
        return {
            name: digest([text, gathers[name]] if name in gathers else text)
            for name, text in texts.items()
        }

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything but the data that decides this trader's requests."""
        agent = self.agent
        models = {role.name: self.model_of(role.name) for role in agent.active}
        return {
            "prompts": self.prompt_digests,
            "form": self.form,
            "market_days": agent.market_days,
            "history_days": agent.history_days,
            "released_inputs": agent.released_inputs,
            "released_parser": self.released_parser,
            "asset_called": agent.asset_called,
            **conventions_of(self.model),
            "roles": {
                name: {
                    "model": model.identity,
                    "sampling": dict(model.sampling),
                    "max_tokens": self.max_tokens(name),
                    "news_chars": budget(model),
                    "article_chars": model.article_chars,
                    "history_chars": model.history_chars,
                }
                for name, model in models.items()
            },
        }

    def misreads(self, decision: Decision) -> bool:
        """Whether a day's reply is read by older rules, and today's would not trade it so."""
        call = decision.calls.get(self.agent.trader.name)
        if call is None or self.agent.probe or self.released_parser:
            return False
        then = forms.read_action(call.reply, self.form, conventions=self.model.follows)
        return then != forms.read_action(replace(call.reply, provenance={}), self.form)

    def max_tokens(self, role: str) -> int:
        model = self.model_of(role)
        return model.decision_tokens if role == self.agent.trader.name else model.report_tokens


class Days:
    """A run's days. In a live run, each starts early on the roles that need no portfolio."""

    records = ()

    def __init__(self, trader: Trader, batch: Batch, views: Sequence[View]) -> None:
        # The run with the most days left is the one that the whole batch will wait for.
        self._days = {v.day: Day(trader, batch, v, n - len(views)) for n, v in enumerate(views)}
        self._today = self._days[views[0].day]

    @property
    def lack(self) -> str:
        return self._today.lack

    def decide(self, view: View, then: Then) -> None:
        self._today = self._days[view.day]
        self._today.decide(view, then)


class Day:
    """One day's calls. Roles that need no portfolio can start before the day is reached."""

    def __init__(self, trader: Trader, batch: Batch, view: View, priority: float = 0) -> None:
        self._trader = trader
        self._batch = batch
        self._view = view
        self._priority = priority
        self._pending = list(self._roles)
        self._available = set(MARKET_INPUTS)
        self._calls: dict[str, Call] = {}
        self._fitted: dict[tuple[int, int], Fitted] = {}
        self._then: Then | None = None
        self.lack = ""
        batch.ahead(self.start, priority)

    @property
    def _roles(self) -> Sequence[Role]:
        """Those that are called."""
        return self._trader.agent.active

    def start(self) -> None:
        for role in [role for role in self._pending if self._available.issuperset(role.inputs)]:
            self._pending.remove(role)
            self._ask(role)
        if self._then and len(self._calls) == len(self._roles):
            then = self._then
            self._then = None
            then(self._decision())

    def _decision(self) -> Decision:
        trader = self._trader
        calls = {role.name: self._calls[role.name] for role in self._roles}
        if trader.agent.probe:
            return Decision(0.0, calls)
        reply = calls[trader.agent.trader.name].reply
        action = forms.read_action(reply, trader.form, trader.released_parser, trader.model.follows)
        return Decision(action, calls)

    def decide(self, view: View, then: Then) -> None:
        """The day has come: `view` has the portfolio, and `then` gets the decision."""
        self._view, self._then = view, then
        self._available.update(PORTFOLIO_INPUTS)
        self.start()

    def _news(self, model: Model) -> Fitted:
        """The day's articles within a model's budgets. Most roles share one fit."""
        budgets = budget(model), model.article_chars
        if budgets not in self._fitted:
            self._fitted[budgets] = fit(self._view.news, *budgets)
        return self._fitted[budgets]

    def _ask(self, role: Role) -> None:
        trader, agent, view = self._trader, self._trader.agent, self._view
        model = trader.model_of(role.name)
        values = inputs.context(view, model.follows, agent.asset_called)
        values["answer"] = trader.instruction
        dropped = (0, 0)
        for name in role.inputs:
            if name == "news":
                fitted = self._news(model)
                values[name] = fitted.text
                dropped = (fitted.dropped_articles, fitted.dropped_chars)
            elif name in self._calls:
                values[name] = self._calls[name].report
            else:
                values[name] = inputs.WRITERS[name](view, agent, model)
        for slot, speakers in role.gathers:
            reports = (
                f"{name.replace('_', ' ').capitalize()}: {values[name]}" for name in speakers
            )
            values[slot] = "\n".join(reports)
        template = trader.texts[role.name]
        request = Request(
            model,
            templates.fill(template, values),
            trader.max_tokens(role.name),
            trader.schema if role is agent.trader else None,
            trader.repeat,
        )

        def receive(reply: Reply | None) -> None:
            if reply is None:
                self.lack = self.lack or no_reply(model, role.name, view)
            else:
                self._calls[role.name] = Call(
                    role.name, role.inputs, template, values, request, reply, *dropped
                )
                self._available.add(role.name)
                self.start()

        self._batch.ask(request, receive, self._priority)
