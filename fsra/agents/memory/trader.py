"""Run the memory agent: a warm-up that is told each next move, then one call a day."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from fsra.agents import inputs, templates
from fsra.agents.inputs import budget
from fsra.agents.memory.agent import Answer, MemoryAgent, read_answer, schema
from fsra.agents.memory.layers import (
    DUPLICATE,
    LONG,
    MID,
    REFLECTION,
    SHORT,
    Memory,
    Recall,
)
from fsra.agents.trader import Call, Then, conventions_of, decide_now, no_reply
from fsra.errors import InputError, NotRecorded
from fsra.files import digest
from fsra.llm.batch import Batch
from fsra.llm.client import Client
from fsra.llm.model import Model
from fsra.llm.profile import load_model
from fsra.llm.request import Reply, Request
from fsra.llm.similarity import Similarities, embedder_of
from fsra.market import Decision, Market, View, Window
from fsra.market.basket import Basket, BasketView

ROLE = "trade"
Asking = Generator[Request, Reply | None, Decision]


class WarmUp(NamedTuple):
    """Days whose next move is shown. It is kept here, apart from any view."""

    window: Window
    lessons: Sequence[tuple[Any, Any]]  # a view, and the next price over its own

    @classmethod
    def of(cls, market: Market, window: Window, shown: Market | None = None) -> WarmUp:
        days = list(enumerate(market.span(market.window(*window))))
        if isinstance(market, Basket):
            ratios = market.table[1:] / market.table[:-1]
            return cls(window, [(BasketView(market, i, elapsed=n), ratios[i]) for n, i in days])
        prices = market.prices
        seen = shown or market
        return cls(window, [(View(seen, i, elapsed=n), prices[i + 1] / prices[i]) for n, i in days])


@dataclass(frozen=True, eq=False)
class MemoryTrader:
    """The memory agent with its model. Each decision carries the memory on to the next day."""

    agent: MemoryAgent = field(default_factory=MemoryAgent)
    model: Model = field(default_factory=load_model)
    client: Client = field(default_factory=Client)
    repeat: int = 0
    warm_up: WarmUp | None = None

    def __call__(self, view: View) -> Decision:
        return decide_now(self, view)

    def player(self, batch: Batch, views: Sequence[View]) -> Career:
        return Career(self, batch, len(views))

    def expected_calls(self, days: int) -> int:
        return days + len(self.warm_up.lessons if self.warm_up else ())

    @property
    def note(self) -> str:
        if self.warm_up is None and self.agent.rules.remembers:
            return "No warm-up, since there are no validation days."
        return ""

    @property
    def role_names(self) -> set[str]:
        return {ROLE}

    @property
    def reads_news(self) -> bool:
        return True

    @property
    def earlier_windows(self) -> list[Window]:
        return [self.warm_up.window] if self.warm_up else []

    @cached_property
    def decider(self) -> Model:
        return self.model.for_role(ROLE)

    @cached_property
    def answer_field(self) -> str:
        return "outlook" if self.decider.form == "outlook" else "decision"

    @cached_property
    def max_tokens(self) -> int:
        """The reply is a report, a list of ids and a decision."""
        return self.decider.report_tokens + 2 * self.decider.decision_tokens

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything but the data that decides this trader's requests."""
        model = self.decider
        return {
            "prompts": {name: digest(text) for name, text in self.agent.texts.items()},
            "form": model.form,
            "memory": asdict(self.agent.rules),
            "released_inputs": self.agent.released_inputs,
            "warm_up": list(map(str, self.warm_up.window)) if self.warm_up else None,
            "embedder": embedder_of(self.model).identity,
            "model": model.identity,
            "sampling": dict(model.sampling),
            "max_tokens": self.max_tokens,
            "news_chars": budget(model, parts=3),
            "article_chars": model.article_chars,
            "history_chars": model.history_chars,
            **conventions_of(model),
        }


class Career:
    """One run's steps. Each waits for the one before, since that changes the memory.

    A day is a generator that yields each request and is sent its reply.
    """

    def __init__(self, trader: MemoryTrader, batch: Batch, days: int) -> None:
        self._trader = trader
        self._batch = batch
        self._calls_left = trader.expected_calls(days)
        self._embedder = embedder_of(trader.model)
        self._similarities = Similarities(batch, self._embedder)
        self.records = self._similarities.used
        self.lack = ""

    def decide(self, view: View, then: Then) -> None:
        self._advance(self._day(view), then, None)

    def _advance(self, day: Asking, then: Then, reply: Reply | None) -> None:
        try:
            request = day.send(reply)
        except StopIteration as finished:
            then(finished.value)
        except NotRecorded as lack:
            self.lack = str(lack)
        else:
            self._calls_left -= 1
            self._batch.ask(request, partial(self._advance, day, then), -self._calls_left)

    def _day(self, view: View) -> Asking:
        if earlier := view.steps(1):
            return (yield from self._step(view, earlier[0].decision.recall.after))
        memory = Memory(self._trader.agent.rules)
        lessons = []
        for shown, ratio in self._lessons_before(view):
            move = ratio - 1 if memory.rules.corrected_label else 1 - ratio
            lessons.append((yield from self._step(shown, memory, move)))
            memory = lessons[-1].recall.after
        first = yield from self._step(view, memory.new_phase())
        return replace(first, warm_up=tuple(lessons))

    def _lessons_before(self, view: View) -> Sequence[tuple[Any, Any]]:
        warm_up = self._trader.warm_up
        if warm_up and warm_up.lessons[-1][0].day >= view.day:
            raise InputError(
                f"The warm-up shows prices up to {warm_up.window.end}, which is after the first "
                f"decision on {view.day}. End the validation window earlier."
            )
        return warm_up.lessons if warm_up else ()

    def _step(self, view: View, memory: Memory, move: float | None = None) -> Asking:
        """Perceive, retrieve, ask and learn. Only a warm-up day is told the next `move`."""
        agent, model = self._trader.agent, self._trader.decider
        held = self._informed(view, memory)
        retrieved = held.retrieve()
        shown = [item.id for item in retrieved]

        role = ROLE if move is None else "warm_up"
        seen = {**agent.notes(retrieved, model), **agent.perceive(view, move, model.follows)}
        reads = tuple(name for name, text in seen.items() if text)
        template = templates.drop(agent.texts[role], seen.keys() - reads)
        values = {**self._context(view), **seen, "answer": agent.texts[self._trader.answer_field]}
        request = self._request(templates.fill(template, values), shown, decides=move is None)
        reply = yield request
        if reply is None:
            raise NotRecorded(no_reply(model, role, view))

        answer = read_answer(reply, shown, model.follows)
        if self._batch.dry_run and not answer.rationale:  # filler sizes the later prompts
            answer = Answer(reply.text)
        after = self._reflected(view, held, answer.rationale)
        position = answer.position if move is None else float((move > 0) - (move < 0))
        evidence = [i.id for i in retrieved if i.id in answer.cited and i.layer != REFLECTION]
        evidence += range(held.next_id, after.next_id)  # the new reflection, if it was kept
        after = after.trading(view.price, position or 0.0, evidence)
        return Decision(
            position,
            calls={role: Call(role, reads, template, values, request, reply)},
            target=position is not None or agent.released_inputs,
            recall=Recall(held, retrieved, answer.cited, after),
        )

    def _request(self, prompt: str, shown: Sequence[int], decides: bool) -> Request:
        trader, model = self._trader, self._trader.decider
        form = None
        if model.form != "text":
            asked = trader.answer_field if decides else None
            form = schema(shown, asked, short=model.form == "outlook")
        return Request(model, prompt, trader.max_tokens, form, trader.repeat)

    def _context(self, view: View) -> dict[str, str]:
        return inputs.context(view, self._trader.model.follows)

    def _query(self, view: View) -> str:
        return templates.fill(self._trader.agent.texts["query"], self._context(view))

    def _compare(self, view: View, text: str, others: Sequence[str]) -> list[float]:
        values = self._similarities.between(text, others)
        if values is None:
            raise NotRecorded(
                f"No similarities of {self._embedder.name} are recorded for {view.day}."
            )
        return values

    def _informed(self, view: View, memory: Memory) -> Memory:
        """The memory with today's news, and with any filing that it does not hold yet."""
        memory = memory.on(view.day)
        articles = {"\n".join(filter(None, (a.title, a.body))): a.sentiment for a in view.news}
        fresh = [(view.day, "news", text, SHORT, tone) for text, tone in articles.items() if text]
        held = {(item.day, item.text) for item in memory.items if item.kind == "filing"}
        if memory.rules.filings:
            fresh += [
                (filing.day, "filing", filing.text, layer, "")
                for period, layer in (("quarterly", MID), ("annual", LONG))
                for filing in view.filings(memory.rules.span(layer))
                if filing.period == period and (filing.day, filing.text) not in held
            ]
        values = self._compare(view, self._query(view), [text for _, _, text, _, _ in fresh])
        for (day, kind, text, layer, tone), value in zip(fresh, values, strict=True):
            memory = memory.storing(day, kind, text, layer, value, tone)
        return memory

    def _reflected(self, view: View, memory: Memory, rationale: str) -> Memory:
        """The memory with today's rationale, unless that repeats an earlier one."""
        if not (rationale and memory.rules.remembers):
            return memory
        earlier = [item.text for item in memory.layer(REFLECTION)]
        relevance, *likeness = self._compare(view, rationale, [self._query(view), *earlier])
        if max(likeness, default=0) >= DUPLICATE:
            return memory
        return memory.storing(view.day, "reflection", rationale, REFLECTION, relevance)
