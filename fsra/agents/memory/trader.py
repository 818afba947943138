"""Run the memory agent: a warm-up that is told each next move, then one call a day."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from fsra.agents import inputs, news, templates
from fsra.agents.memory.agent import Answer, MemoryAgent, read_answer, schema
from fsra.agents.memory.layers import (
    DUPLICATE,
    LONG,
    MID,
    REFLECTION,
    SHORT,
    Item,
    Memory,
    Recall,
)
from fsra.agents.playing import Then, conventions_of, decide_now, no_reply
from fsra.agents.runner import Call
from fsra.errors import InputError
from fsra.files import digest
from fsra.llm.client import Batch, Client
from fsra.llm.profile import Model, load_model
from fsra.llm.request import Reply, Request
from fsra.llm.similarity import Similarities, embedder_of
from fsra.market import Decision, Market, View, Window

ROLE = "trade"


class WarmUp(NamedTuple):
    """Days whose next move is shown. It is kept here, apart from any view."""

    window: Window
    lessons: Sequence[tuple[View, float]]

    @classmethod
    def of(cls, market: Market, window: Window, shown: Market | None = None) -> WarmUp:
        prices, shown = market.prices, shown or market
        span = enumerate(market.span(market.window(*window)))
        return cls(
            window, [(View(shown, i, elapsed=n), prices[i + 1] / prices[i]) for n, i in span]
        )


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
            "news_chars": news.budget(model, parts=3),
            "article_chars": model.article_chars,
            "history_chars": model.history_chars,
            **conventions_of(model),
        }


class Career:
    """One run's steps. Each waits for the one before, since that changes the memory."""

    def __init__(self, trader: MemoryTrader, batch: Batch, days: int) -> None:
        self._trader, self._batch, self._left = trader, batch, trader.expected_calls(days)
        self._embedder = embedder_of(trader.model)
        self._similarities = Similarities(batch, self._embedder)
        self.records = self._similarities.used
        self.lack = ""

    def decide(self, view: View, then: Then) -> None:
        if earlier := view.steps(1):
            self._step(view, earlier[0].decision.recall.after, None, then)
            return
        warm_up, learnt = self._trader.warm_up, list[Decision]()
        if warm_up and warm_up.lessons[-1][0].day >= view.day:
            raise InputError(
                f"The warm-up shows prices up to {warm_up.window.end}, which is after the first "
                f"decision on {view.day}. End the validation window earlier."
            )
        lessons = warm_up.lessons if warm_up else ()

        def learn(decision: Decision | None = None) -> None:
            learnt.extend([decision] if decision else [])
            memory = decision.recall.after if decision else Memory(self._trader.agent.rules)
            if len(learnt) == len(lessons):
                first = memory.new_phase()
                self._step(view, first, None, lambda d: then(replace(d, warm_up=tuple(learnt))))
            else:
                day, ratio = lessons[len(learnt)]
                move = ratio - 1 if memory.rules.corrected_label else 1 - ratio
                self._step(day, memory, move, learn)

        learn()

    def _context(self, view: View) -> dict[str, str]:
        return inputs.context(view, self._trader.model.follows)

    def _compare(self, view: View, text: str, others: Sequence[str]) -> list[float] | None:
        values = self._similarities.between(text, others)
        if values is None:
            self.lack = f"No similarities of {self._embedder.name} are recorded for {view.day}."
        return values

    def _query(self, view: View) -> str:
        return templates.fill(self._trader.agent.texts["query"], self._context(view))

    def _informed(self, view: View, memory: Memory) -> Memory | None:
        """The memory with today's news, and with any filing that it does not hold yet."""
        rules, memory = memory.rules, memory.on(view.day)
        articles = {"\n".join(filter(None, (a.title, a.body))): a.sentiment for a in view.news}
        fresh = [(view.day, "news", text, SHORT, tone) for text, tone in articles.items() if text]
        held = {(item.day, item.text) for item in memory.items if item.kind == "filing"}
        for period, layer in (("quarterly", MID), ("annual", LONG)) if rules.filings else ():
            filed = (f for f in view.filings(rules.span(layer)) if f.period == period)
            fresh += [
                (f.day, "filing", f.text, layer, "") for f in filed if (f.day, f.text) not in held
            ]
        values = self._compare(view, self._query(view), [entry[2] for entry in fresh])
        if values is None:
            return None
        for (day, kind, text, layer, tone), value in zip(fresh, values, strict=True):
            memory = memory.storing(day, kind, text, layer, value, tone)
        return memory

    def _reflected(self, view: View, memory: Memory, rationale: str) -> Memory | None:
        if not (rationale and memory.rules.remembers):
            return memory
        earlier = [item.text for item in memory.layer(REFLECTION)]
        values = self._compare(view, rationale, [self._query(view), *earlier])
        if values is None:
            return None
        if max(values[1:], default=0) >= DUPLICATE:
            return memory
        return memory.storing(view.day, "reflection", rationale, REFLECTION, values[0])

    def _ask(
        self,
        view: View,
        retrieved: Sequence[Item],
        move: float | None,
        then: Callable[[Call, Answer], None],
    ) -> None:
        trader, agent, model = self._trader, self._trader.agent, self._trader.decider
        role, asked = (ROLE, trader.answer_field) if move is None else ("warm_up", None)
        seen = {**agent.notes(retrieved, model), **agent.perceive(view, move, model.follows)}
        template = templates.drop(agent.texts[role], [name for name in seen if not seen[name]])
        values = {**self._context(view), **seen, "answer": agent.texts[trader.answer_field]}
        shown = [item.id for item in retrieved]
        form = None if model.form == "text" else schema(shown, asked, model.form == "outlook")
        prompt = templates.fill(template, values)
        request = Request(model, prompt, trader.max_tokens, form, trader.repeat)

        def receive(reply: Reply | None) -> None:
            if reply is None:
                self.lack = no_reply(model, role, view)
                return
            answer = read_answer(reply, shown, model.follows)
            reads = tuple(name for name in seen if seen[name])
            if self._batch.dry_run and not answer.rationale:  # filler sizes the later prompts
                answer = Answer(reply.text)
            then(Call(role, reads, template, values, request, reply), answer)

        self._left -= 1
        self._batch.ask(request, receive, -self._left)

    def _step(self, view: View, memory: Memory, move: float | None, then: Then) -> None:
        held = self._informed(view, memory)
        if held is None:
            return
        retrieved = held.retrieve()

        def learn(call: Call, answer: Answer) -> None:
            after = self._reflected(view, held, answer.rationale)
            if after is None:
                return
            position = answer.position if move is None else float((move > 0) - (move < 0))
            evidence = [i.id for i in retrieved if i.id in answer.cited and i.layer != REFLECTION]
            evidence += range(held.next_id, after.next_id)  # the new reflection, if it was kept
            after = after.trading(view.price, position or 0.0, evidence)
            target = position is not None or self._trader.agent.released_inputs
            recall = Recall(held, retrieved, answer.cited, after)
            then(Decision(position, {call.role: call}, target, recall))

        self._ask(view, retrieved, move, learn)
