"""The one way from an agent to a decision.

An agent writes its day as a generator: it yields calls, is sent each one back as its reply
arrives, and returns its decision. A `Trader` is an agent with its model. A `Driver` takes a
trader's days through a `Batch`, which replays the replies or buys them side by side.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from fsra.agents import templates
from fsra.agents.inputs import one_line
from fsra.errors import InputError, NotRecorded
from fsra.llm.batch import Batch
from fsra.llm.client import Client
from fsra.llm.model import CONVENTIONS, Model, load_model
from fsra.llm.request import Reply, Request
from fsra.llm.similarity import Similarities, embedder_of
from fsra.market import Decision, Market, Window

T = TypeVar("T")
Asking = Generator[Sequence["Call"], Any, T]
_UNANSWERED = Reply("", "")


@dataclass
class Call:
    """What one role read and replied on one day.

    Args:
        role: Its name.
        reads: The inputs and the earlier roles that it read.
        template: Its prompt, with the slots still empty.
        inputs: What filled each slot.
        request: What was asked.
        reply: What the model answered, once it has.
        dropped_articles: How many of the day's articles had no room in the prompt.
        dropped_chars: How many characters of news had none.
        symbol: In a basket, the asset that an adviser was asked about.
    """

    role: str
    reads: tuple[str, ...]
    template: str
    inputs: Mapping[str, str]
    request: Request
    reply: Reply = _UNANSWERED
    dropped_articles: int = 0
    dropped_chars: int = 0
    symbol: str = ""

    @property
    def prompt(self) -> str:
        """The text that was sent."""
        return self.request.prompt

    @property
    def report(self) -> str:
        """The reply as other roles read it."""
        return one_line(self.reply.answer_under(self.request.model.follows)) or "(No report.)"


def with_symbols(by_asset: Mapping[str, Mapping[str, Call]]) -> dict[str, Call]:
    """Each asset's calls as one basket's, with its symbol before the names of its roles."""
    found = {}
    for symbol, calls in by_asset.items():
        for role, call in calls.items():
            reads = tuple(f"{symbol} {name}" if name in calls else name for name in call.reads)
            found[f"{symbol} {role}"] = replace(call, role=f"{symbol} {role}", reads=reads)
    return found


class BaseAgent:
    """What every kind of agent tells its trader. A new kind defines `decide` and `settings`.

    Attributes:
        name: Its name in tables.
        variant: "full", or the name of an ablation.
        prompts: A folder of templates to use in place of the kit's.
        trades: An "asset", and so a basket in sleeves; a "basket"; or "either".
        works_ahead: Whether a live run may begin a day before it has come. See `Day`.
        allows_trials: Whether it may be replayed on trial before a run, to learn what is recorded.
    """

    name: str
    variant: str
    prompts: str | Path | None
    trades: ClassVar[Literal["asset", "basket", "either"]] = "asset"
    works_ahead: ClassVar[bool] = False
    allows_trials: ClassVar[bool] = True

    def decide(self, day: Day) -> Asking[Decision]:
        """One day: yield calls, take each back with its reply, and return the decision.

        It raises `NotRecorded` if a replay lacks anything other than a reply.
        """
        raise NotImplementedError

    def settings(self, trader: Trader) -> dict[str, Any]:
        """Everything but the data that decides its requests. This is part of a run's key."""
        raise NotImplementedError

    def texts_for(self, model: Model) -> dict[str, str]:
        """Its templates by name, as a model gets them. A trader keeps them as its `texts`."""
        return {}

    def calls_a_day(self, assets: int) -> int:
        """How many requests a decision on so many assets takes."""
        return 1

    def note(self, trader: Trader) -> str:
        """What a reader of its results should know."""
        return ""

    def misreads(self, decision: Decision, trader: Trader) -> bool:
        """Whether a day's reply is read by older rules, and today's would not trade it so."""
        return False

    @property
    def role_names(self) -> set[str]:
        """Those to which a model's profile can give models of their own."""
        return set()

    @property
    def reads_news(self) -> bool:
        """Whether news can change its decisions."""
        return True

    @property
    def warms_up(self) -> bool:
        """Whether it first learns from the validation window, as a `WarmUp`."""
        return False


class WarmUp(NamedTuple):
    """Days whose next move an agent is told. They are kept here, apart from any view."""

    window: Window
    lessons: Sequence[tuple[Any, Any]]  # a view, and the next prices over its own

    @classmethod
    def of(cls, market: Market, window: Window, shown: Market | None = None) -> WarmUp:
        """The lessons of a market's window. In a control, the views are of `shown`."""
        seen, prices = shown or market, market.table
        days = enumerate(market.span(market.window(*window)))
        return cls(
            window, [(seen.view_at(i, elapsed=n), prices[i + 1] / prices[i]) for n, i in days]
        )


@dataclass(frozen=True, eq=False)
class Trader:
    """An agent with its model. Like any strategy, it takes a view and returns a decision.

    Args:
        agent: Any agent, from `load_agent` or your own.
        model: The profile of the model that plays it.
        client: Replays the replies, or buys them if it is live.
        repeat: The number of this repeat, from 0. Each has replies of its own.
        released_parser: Whether replies are read as the authors' code reads them.
        warm_up: What the memory agent learns from before its first decision.
    """

    agent: BaseAgent
    model: Model = field(default_factory=load_model)
    client: Client = field(default_factory=Client)
    repeat: int = 0
    released_parser: bool = False
    warm_up: WarmUp | None = None

    def __call__(self, view: Any) -> Decision:
        """One day's decision, in a batch of its own. Older conventions only replay."""
        held = self.as_recorded(view)
        found = held._alone(view, self.client.replaying()) if held is not self else ""
        if isinstance(found, str):
            found = self._alone(view, self.client)
        if isinstance(found, str):
            raise NotRecorded(f"{found} Give the client a base_url to call the model.")
        return found

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything but the data that decides its requests."""
        return self.agent.settings(self)

    @cached_property
    def texts(self) -> dict[str, str]:
        """The agent's templates by name, as this model gets them."""
        return self.agent.texts_for(self.model)

    def expected_calls(self, days: int, assets: int = 1) -> int:
        """How many requests it makes in so many days on so many assets, with its warm-up."""
        lessons = len(self.warm_up.lessons) if self.warm_up else 0
        return (lessons + days) * self.agent.calls_a_day(assets)

    @cached_property
    def alternatives(self) -> list[Trader]:
        """Itself under each of the conventions that its profile leaves open, newest first."""
        if self.model.conventions is not None or not self.agent.allows_trials:
            return [self]
        older = (replace(self.model, conventions=n) for n in reversed(CONVENTIONS[:-1]))
        return [self, *(replace(self, model=model) for model in older)]

    def as_recorded(self, view: Any) -> Trader:
        """The alternative that has most of a day's replies in the store, or else the newest."""

        def replies_held(trader: Trader) -> int:
            client = trader.client.replaying()
            trader._alone(view, client)
            return client.hits

        return max(self.alternatives, key=replies_held) if len(self.alternatives) > 1 else self

    def _alone(self, view: Any, client: Client) -> Decision | str:
        """One day's decision, or else what it lacks."""
        assets = len(view) if isinstance(view, Mapping) else 1
        batch = Batch(client, expected=self.expected_calls(1, assets))
        driver = Driver(self, batch, [view])
        decisions: list[Decision] = []
        driver.decide(view, decisions.append)
        batch.drain()
        return decisions[0] if decisions else driver.lack


def conventions_of(model: Model) -> dict[str, int]:
    """The entry in a run's settings. Runs under conventions 1 were listed without one."""
    return {"conventions": model.follows} if model.follows > 1 else {}


def settings_of(model: Model, max_tokens: int, news_chars: int | None = None) -> dict[str, Any]:
    """A role's entry in a run's settings: its model, its limit and, if it has any, its budgets."""
    found = {"model": model.identity, "sampling": dict(model.sampling), "max_tokens": max_tokens}
    budgets = {"article_chars": model.article_chars, "history_chars": model.history_chars}
    return found if news_chars is None else {**found, "news_chars": news_chars, **budgets}


@dataclass(eq=False)
class Day:
    """What an agent is given to decide one day.

    An agent that `works_ahead` may get it early, with a view that has no account. It asks what it
    can, and is sent None when the day has come and `view` is whole.

    Attributes:
        view: One asset's, or a basket's.
        has_come: Whether all earlier days are traded.
        trader: The agent with its model.
        batch: Where its requests go.
        driver: Has the run's `similarities`.
    """

    view: Any
    has_come: bool
    trader: Trader
    batch: Batch
    driver: Driver

    def call(
        self,
        role: str,
        reads: Sequence[str],
        template: str,
        values: Mapping[str, str],
        model: Model,
        max_tokens: int,
        schema: dict[str, Any] | None,
        **more: Any,
    ) -> Call:
        """A call to yield, with any `more` of its fields. A model of text gets no `schema`."""
        prompt, schema = templates.fill(template, values), None if model.form == "text" else schema
        request = Request(model, prompt, max_tokens, schema, self.trader.repeat)
        return Call(role, tuple(reads), template, values, request, **more)


class Driver:
    """Takes the days of one run through a batch. It never waits: replies move it on.

    Args:
        trader: Who decides.
        batch: Answers the requests. The caller drains it.
        previews: A view of each day that will be decided.

    Attributes:
        lack: Why a replay gave no decision, if it gave none.
        records: The keys of what it used from the store, other than replies.
    """

    def __init__(self, trader: Trader, batch: Batch, previews: Sequence[Any]) -> None:
        self.lack = ""
        self.trader, self.batch = trader, batch
        self.records: Collection[str] = ()
        # The run with the most days left is the one that the whole batch will wait for.
        self._priorities = {view.day: n - len(previews) for n, view in enumerate(previews)}
        self._begun: set[date] = set()
        self._open: dict[date, tuple[Day, Asking[Decision]]] = {}
        self._due: deque[tuple[date, Call | None]] = deque()
        self._then: Callable[[Decision], None]
        self._slip = next(filter(None, map(templates.slip_in, trader.texts.values())), "")
        if trader.warm_up:
            self._priorities[previews[0].day] -= len(trader.warm_up.lessons)
        if trader.agent.works_ahead:
            for view in previews:
                batch.ahead(partial(self._begin, view, False), self._priorities[view.day])

    @cached_property
    def similarities(self) -> Similarities:
        """Compares texts, for an agent that remembers."""
        similarities = Similarities(self.batch, embedder_of(self.trader.model))
        self.records = similarities.used
        return similarities

    def decide(self, view: Any, then: Callable[[Decision], None]) -> None:
        """A day has come: `view` has the account, and `then` gets the decision."""
        self._then = then
        if view.day in self._open:
            day, _ = self._open[view.day]
            day.view, day.has_come = view, True
            self._send(view.day, None)
        else:
            self._begin(view, True)

    def _begin(self, view: Any, has_come: bool) -> None:
        if view.day not in self._begun:
            self._begun.add(view.day)
            day = Day(view, has_come, self.trader, self.batch, self)
            self._open[view.day] = day, self.trader.agent.decide(day)
            self._send(view.day, None)

    def _send(self, day: date, answered: Call | None) -> None:
        """One at a time, in a loop: days that ask for nothing would otherwise nest without end."""
        self._due.append((day, answered))
        if len(self._due) == 1:
            while self._due:
                self._resume(*self._due[0])
                self._due.popleft()

    def _resume(self, day: date, answered: Call | None) -> None:
        try:
            calls = self._open[day][1].send(answered)
        except StopIteration as finished:
            decision = finished.value
            del self._open[day]
        except NotRecorded as lack:
            self.lack = str(lack)
            return
        else:
            for call in calls:
                if self._slip and not self.batch.client.store.get(call.request.key):
                    raise InputError(self._slip)  # a reply that is paid for still replays
                then = partial(self._receive, day, call)
                self.batch.ask(call.request, then, self._priorities[day])
            return
        self._then(decision)

    def _receive(self, day: date, call: Call, reply: Reply | None) -> None:
        if reply is not None:
            call.reply = reply
            self._send(day, call)
        elif not self.lack:
            model, role = call.request.model.name, f"{call.symbol} {call.role}".strip()
            self.lack = f"No reply of {model} is recorded for the role {role} on {day}."
