"""InvestorBench's agent: what it is shown, how a day changes its memory, and how it is read.

Each step stores the day's news, retrieves the best items of each layer and asks the model once. Its
rationale is kept as a reflection. It first warms up on the validation window, where it is told each
next move. The prompts and the query are ours, and sampling comes from the model's profile, where
the release uses a temperature of 0.6 and a system message.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fsra.agents import forms, inputs, templates
from fsra.agents.inputs import budget, clip_all, one_line
from fsra.agents.memory import (
    LAYERS,
    LONG,
    MID,
    REFLECTION,
    SHORT,
    Item,
    Memory,
    Recall,
    Rules,
)
from fsra.agents.sides import is_against
from fsra.agents.trader import Asking, BaseAgent, Day, Trader, conventions_of, settings_of
from fsra.errors import InputError, NotRecorded
from fsra.files import digest
from fsra.llm.model import NEWEST_CONVENTIONS, Model
from fsra.llm.request import Reply
from fsra.llm.similarity import embedder_of
from fsra.market import Decision, Floats, View

ROLE = "trade"
DUPLICATE = 0.95  # the similarity from which a new reflection repeats an old one
PRICE_DAYS = 4  # three moves, the span of the released momentum
POSITIONS = {
    "decision": {"buy": 1.0, "sell": -1.0, "hold": 0.0},
    "outlook": {"bullish": 1.0, "bearish": -1.0, "neutral": 0.0},
}
# A tiny model must close its JSON before the token limit.
SHORT_RATIONALE, FEW_CITED = 160, 3


@dataclass(frozen=True)
class MemoryAgent(BaseAgent):
    """InvestorBench's agent: one deciding model with a layered memory. It is long, flat or short.

    Args:
        name: Its name in tables.
        rules: How memories are ranked, fade and are rewarded.
        variant: "full", or the name of an ablation.
        released_inputs: Whether it has the released prompt, and goes flat on an unreadable reply.
        prompts: A folder of templates to use in place of the kit's.
    """

    name: str = "investorbench"
    rules: Rules = field(default_factory=Rules)
    variant: str = "full"
    released_inputs: bool = False
    prompts: str | Path | None = None

    def _template(self, name: str, *slots: str) -> str:
        text = templates.read(name, self.prompts)
        templates.check_slots(name, text, slots)
        return text

    @cached_property
    def texts(self) -> dict[str, str]:
        """Its templates, checked against their inputs."""
        trade = ("memory_trade", "prices")
        if self.released_inputs:
            trade = ("memory_trade_released", "momentum")
        return {
            "query": self._template("memory_query"),
            "warm_up": self._template("memory_warm_up", *LAYERS, "move"),
            "trade": self._template(*trade, *LAYERS, "answer"),
            **{field: self._template(f"memory_answer_{field}") for field in POSITIONS},
        }

    def decide(self, day: Day) -> Asking[Decision]:
        """One step from yesterday's memory. The first day takes the warm-up's steps before it."""
        view, warm_up = day.view, day.trader.warm_up
        if earlier := view.steps(1):
            return (yield from self._step(day, view, earlier[0].decision.recall))
        if warm_up and warm_up.lessons[-1][0].day >= view.day:
            raise InputError(
                f"The warm-up shows prices up to {warm_up.window.end}, which is after the first "
                f"decision on {view.day}. End the validation window earlier."
            )
        lessons, recall = [], None
        for shown, ratios in warm_up.lessons if warm_up else ():
            moves = ratios - 1 if self.rules.corrected_label else 1 - ratios
            lessons.append((yield from self._step(day, shown, recall, moves)))
            recall = lessons[-1].recall
        first = yield from self._step(day, view, recall)
        return replace(first, warm_up=tuple(lessons))

    def _step(
        self, day: Day, view: Any, last: Any, moves: Floats | None = None
    ) -> Asking[Decision]:
        """Perceive, retrieve, ask and learn. Only a warm-up's step is told the next `moves`."""
        model = day.trader.model.for_role(ROLE)
        held = self._informed(day, view, last)
        retrieved = held.retrieve()
        shown = [item.id for item in retrieved]

        role, move = (ROLE, None) if moves is None else ("warm_up", moves.item())
        seen = {**self.notes(retrieved, model), **self.perceive(view, move, model.follows)}
        reads = tuple(name for name, text in seen.items() if text)
        template = templates.drop(self.texts[role], seen.keys() - reads)
        asked = answer_field(model)
        values = {**inputs.context(view, model.follows), **seen, "answer": self.texts[asked]}
        schema = _schema(shown, asked if move is None else None, short=model.form == "outlook")
        call = yield [day.call(role, reads, template, values, model, _max_tokens(model), schema)]

        answer = read_answer(call.reply, shown, model.follows)
        if day.batch.dry_run and not answer.rationale:  # filler sizes the later prompts
            answer = Answer(call.reply.text)
        after = self._reflected(day, view, held, answer.rationale)
        position = answer.position if move is None else float((move > 0) - (move < 0))
        evidence = [i.id for i in retrieved if i.id in answer.cited and i.layer != REFLECTION]
        evidence += range(held.next_id, after.next_id)  # the new reflection, if it was kept
        after = after.trading(view.price, position or 0.0, evidence)
        return Decision(
            position,
            calls={role: call},
            target=position is not None or self.released_inputs,
            recall=Recall(held, retrieved, answer.cited, after),
        )

    def _informed(self, day: Day, view: View, last: Recall | None) -> Memory:
        """The memory after the `last` step, with today's news and any filing that it lacks."""
        memory = last.after if last else Memory(self.rules)
        # Items carry over from the warm-up, and its trades do not.
        memory = (memory if view.elapsed else replace(memory, trades=())).on(view.day)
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
        values = _compare(day, view, self._query(day, view), [text for _, _, text, _, _ in fresh])
        for (known, kind, text, layer, tone), value in zip(fresh, values, strict=True):
            memory = memory.storing(known, kind, text, layer, value, tone)
        return memory

    def _reflected(self, day: Day, view: View, memory: Memory, rationale: str) -> Memory:
        """The memory with today's rationale, unless that repeats an earlier one."""
        if not (rationale and memory.rules.remembers):
            return memory
        earlier = [item.text for item in memory.layer(REFLECTION)]
        relevance, *likeness = _compare(day, view, rationale, [self._query(day, view), *earlier])
        if max(likeness, default=0) >= DUPLICATE:
            return memory
        return memory.storing(view.day, "reflection", rationale, REFLECTION, relevance)

    def _query(self, day: Day, view: View) -> str:
        return templates.fill(self.texts["query"], inputs.context(view, day.trader.model.follows))

    def perceive(
        self, view: View, move: float | None, conventions: int = NEWEST_CONVENTIONS
    ) -> dict[str, str]:
        """The market as text. Only a warm-up day has the next `move`."""
        if move is not None:
            return {"move": inputs.move_in_words(100 * move, conventions)}
        if not self.released_inputs:
            return {"prices": inputs.price_path(view, PRICE_DAYS, conventions)}
        known = view.history(PRICE_DAYS + 1)
        if view.elapsed < PRICE_DAYS or known[-2] == known[0]:
            return {"momentum": ""}
        return {"momentum": "positive" if known[-2] > known[0] else "negative"}

    def notes(self, retrieved: Sequence[Item], model: Model) -> dict[str, str]:
        """Each layer's items as text. News, deeper layers and reflections each have a budget."""
        room = budget(model, parts=3)
        lines: dict[str, list[str]] = {}
        for layers, total in (
            ([SHORT], room),
            ([MID, LONG], room),
            ([REFLECTION], min(room, model.history_chars)),
        ):
            own = [item for item in retrieved if item.layer in layers]
            texts = clip_all([_shown(item, model) for item in own], total, model.article_chars)
            for item, text in zip(own, texts, strict=True):
                day = "" if self.released_inputs else f' date="{item.day}"'
                tone = f" ({one_line(item.sentiment)})" if item.sentiment else ""
                note = f"<note id={item.id}{day}>{text}{tone}</note>"
                lines.setdefault(item.layer, []).append(note)
        return {layer: "\n".join(lines.get(layer, ())) for layer in LAYERS}

    def texts_for(self, model: Model) -> dict[str, str]:
        """Every model gets the same templates."""
        return self.texts

    def settings(self, trader: Trader) -> dict[str, Any]:
        """Its prompts' digests, its memory's rules and warm-up, and its models and budgets."""
        model = trader.model.for_role(ROLE)
        return {
            "prompts": {name: digest(text) for name, text in self.texts.items()},
            "form": model.form,
            "memory": asdict(self.rules),
            "released_inputs": self.released_inputs,
            "warm_up": list(map(str, trader.warm_up.window)) if trader.warm_up else None,
            "embedder": embedder_of(trader.model).identity,
            **settings_of(model, _max_tokens(model), budget(model, parts=3)),
            **conventions_of(model),
        }

    def note(self, trader: Trader) -> str:
        """Says so if it had to do without its warm-up."""
        if self.warms_up and trader.warm_up is None:
            return "No warm-up, since there are no validation days."
        return ""

    @property
    def role_names(self) -> set[str]:
        """It has one role."""
        return {ROLE}

    @property
    def warms_up(self) -> bool:
        """Only a memory that lasts can learn."""
        return self.rules.remembers


def answer_field(model: Model) -> str:
    """The field of a reply in which this model is asked for its position."""
    return "outlook" if model.form == "outlook" else "decision"


def _max_tokens(model: Model) -> int:
    """The reply is a report, a list of ids and a decision."""
    return model.report_tokens + 2 * model.decision_tokens


def _compare(day: Day, view: View, text: str, others: Sequence[str]) -> list[float]:
    values = day.driver.similarities.between(text, others)
    if values is None:
        embedder = embedder_of(day.trader.model).name
        raise NotRecorded(f"No similarities of {embedder} are recorded for {view.day}.")
    return values


def _shown(item: Item, model: Model) -> str:
    text = one_line(item.text)
    if item.layer == REFLECTION and model.form == "outlook":
        # A tiny model that finds the start of its own answer in the prompt copies the rest.
        return f"... {text.split(' ', 4)[-1]}"
    return text


def answer_fields(shown: Sequence[int], field: str | None, **limits: int) -> dict[str, Any]:
    """The schemas of the ids that an answer rests on, within `limits`, and of its position."""
    cited = {"type": "array", "items": forms.one_of(sorted(shown), "integer"), **limits}
    position = {field: forms.one_of(POSITIONS[field])} if field else {}
    return {"cited": cited, **position} if shown else position


def _schema(shown: Sequence[int], field: str | None, short: bool) -> dict[str, Any]:
    """A rationale, the ids that it rests on and, outside the warm-up, the decision's `field`."""
    rationale = {**forms.TEXT, **({"minLength": 20, "maxLength": SHORT_RATIONALE} if short else {})}
    limits = {"minItems": 1, "maxItems": FEW_CITED} if short else {}
    return forms.strict_object({"rationale": rationale, **answer_fields(shown, field, **limits)})


class Answer(NamedTuple):
    """What a reply says. Its position is 1, 0 or -1, or None if it is unreadable."""

    rationale: str = ""
    cited: tuple[int, ...] = ()
    position: float | None = None


def read_answer(
    reply: Reply, shown: Sequence[int], conventions: int = NEWEST_CONVENTIONS
) -> Answer:
    """The last JSON object in a reply that has one of the fields. Ids not shown are dropped.

    It takes no position if another part of the reply gives the opposite direction.
    """
    text, decoder = reply.answer_under(conventions), json.JSONDecoder(strict=False)
    found: dict[str, Any] = {}
    for brace in re.finditer(r'\{\s*"', text):
        with suppress(ValueError, RecursionError):
            fields = {k.lower(): v for k, v in decoder.raw_decode(text, brace.start())[0].items()}
            found = fields if fields.keys() & {"rationale", *POSITIONS} else found
    cited = re.findall(r"-?\d+(?:\.\d+)?", str(found.get("cited")))
    words = {name: str(found.get(name)).strip(" .").lower() for name in POSITIONS}
    positions = {POSITIONS[name][word] for name, word in words.items() if word in POSITIONS[name]}
    if reply.is_strict and any(is_against(text, position) for position in positions):
        positions = set()
    rationale = found.get("rationale")
    return Answer(
        rationale.encode(errors="replace").decode().strip() if isinstance(rationale, str) else "",
        tuple(number for number in sorted(shown) if str(number) in cited),
        positions.pop() if len(positions) == 1 else None,
    )
