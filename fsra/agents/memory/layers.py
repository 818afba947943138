"""The memory's arithmetic. A memory is a value, and each step makes a new one."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import NamedTuple

SHORT, MID, LONG, REFLECTION = LAYERS = ("short_term", "mid_term", "long_term", "reflections")
FIRST_IMPORTANCE = {SHORT: 50.0, MID: 60.0, LONG: 90.0, REFLECTION: 80.0}
DECAY = {SHORT: 0.92, MID: 0.96, LONG: 0.96, REFLECTION: 0.98}
ENTRY = {MID: 55, LONG: 85}  # the importance that a place in the layer takes
LEAST_IMPORTANCE = 5
REWARD = 18
DUPLICATE = 0.95  # the similarity from which a new reflection repeats an old one


@dataclass(frozen=True)
class Rules:
    """The defaults are the `described` protocol."""

    spans: tuple[int, ...] = (14, 90, 365, 365)  # for each layer, Q in recency = exp(-age / Q)
    lifetime: float = 1.0  # an item older than this many spans is forgotten
    calendar_days: bool = True  # or else age counts steps
    filings: bool = True
    corrected_label: bool = True
    corrected_feedback: bool = True
    layered: bool = True  # or else similarity alone ranks, and nothing fades, moves or is rewarded
    remembers: bool = True  # or else each day starts with an empty memory
    top: int = 5

    def span(self, layer: str) -> int:
        return self.spans[LAYERS.index(layer)]


class Item(NamedTuple):
    id: int
    day: date
    kind: str  # "news", "filing" or "reflection"
    text: str
    layer: str
    similarity: float  # to the agent's standing query
    importance: float
    age: int = 0
    feedback: int = 0  # rewards less penalties
    sentiment: str = ""

    def recency(self, rules: Rules) -> float:
        return math.exp(-self.age / rules.span(self.layer))

    def score(self, rules: Rules) -> float:
        """Rounded, so that the ranking is the same on every CPU."""
        extra = min(self.importance, 100) / 100 + self.recency(rules) if rules.layered else 0
        return round(self.similarity + extra, 4)

    def moved(self, source: str, to: str) -> Item:
        if self.layer != source or self.kind == "filing":
            return self
        if LAYERS.index(to) > LAYERS.index(source):
            return self._replace(layer=to, age=0) if self.importance >= ENTRY[to] else self
        return self._replace(layer=to) if self.importance < ENTRY[source] else self


class Trade(NamedTuple):
    price: float
    position: float
    evidence: tuple[int, ...]


@dataclass(frozen=True)
class Memory:
    rules: Rules
    items: tuple[Item, ...] = ()
    trades: tuple[Trade, ...] = ()  # the last few of this phase
    day: date | None = None
    next_id: int = 1

    def _with(self, items: Iterable[Item], trades: Sequence[Trade] | None = None) -> Memory:
        kept = self.trades if trades is None else tuple(trades)
        return Memory(self.rules, tuple(items), kept, self.day, self.next_id)

    def layer(self, name: str) -> list[Item]:
        return [item for item in self.items if item.layer == name]

    def new_phase(self) -> Memory:
        """Items carry over from the warm-up, and its trades do not."""
        return self._with(self.items, ())

    def on(self, day: date) -> Memory:
        """The memory when `day` begins: aged, decayed, cleaned up and sorted into its layers."""
        rules, items = self.rules, list(self.items)
        if not rules.remembers:
            return Memory(rules, day=day)
        if rules.layered and self.day is not None:
            step = (day - self.day).days if rules.calendar_days else 1
            items = [
                i._replace(age=i.age + step, importance=i.importance * DECAY[i.layer])
                for i in items
            ]
            # A filing keeps its layer for the whole span. By importance it would go in weeks.
            items = [
                i
                for i in items
                if i.age <= rules.lifetime * rules.span(i.layer)
                and (i.importance >= LEAST_IMPORTANCE or i.kind == "filing")
            ]
            for source, to in 2 * [(SHORT, MID), (MID, SHORT), (MID, LONG), (LONG, MID)]:
                items = [item.moved(source, to) for item in items]
        return Memory(rules, tuple(items), self.trades, day, self.next_id)

    def storing(
        self, day: date, kind: str, text: str, layer: str, similarity: float, sentiment: str = ""
    ) -> Memory:
        age = ((self.day or day) - day).days
        importance = FIRST_IMPORTANCE[layer]
        item = Item(self.next_id, day, kind, text, layer, similarity, importance, age, 0, sentiment)
        return Memory(self.rules, (*self.items, item), self.trades, self.day, self.next_id + 1)

    def retrieve(self) -> list[Item]:
        """The best of each layer. On a tie the newer item wins."""
        ranked = sorted(self.items, key=lambda item: (-item.score(self.rules), -item.id))
        by_layer = ([item for item in ranked if item.layer == layer] for layer in LAYERS)
        return [item for own in by_layer for item in own[: self.rules.top]]

    def trading(self, price: float, position: float, evidence: Collection[int]) -> Memory:
        """Record a position, and reward or penalise the evidence of two steps ago."""
        trades = (*self.trades[-3:], Trade(price, position, tuple(evidence)))
        if self.rules.corrected_feedback:
            gains = [a.position * (b.price - a.price) for a, b in pairwise(trades[-3:])]
        else:  # each position meets the move that came before it
            gains = [b.position * (b.price - a.price) for a, b in pairwise(trades)]
        gain = round(math.fsum(gains) / price, 12)
        if len(gains) < 3 - self.rules.corrected_feedback or not (gain and self.rules.layered):
            return self._with(self.items, trades)
        sign = 1 if gain > 0 else -1
        items = (
            i._replace(importance=i.importance + sign * REWARD, feedback=i.feedback + sign)
            if i.id in trades[-3].evidence
            else i
            for i in self.items
        )
        return self._with(items, trades)


class Recall(NamedTuple):
    """One step of a memory."""

    held: Memory  # when the model was asked
    retrieved: Sequence[Item]
    cited: Sequence[int]
    after: Memory
