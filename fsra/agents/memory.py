"""The memory's arithmetic. A memory is a value, and each step makes a new one.

An item's score is its similarity to a fixed query, plus its importance over 100 (at most 1), plus
exp(-age / span). Importance decays with each step. An item is promoted when it reaches the `ENTRY`
of the next layer, which resets its age, and is demoted when it falls below that of its own. Two
steps after a decision, its reflection and the items that it cited gain or lose the `REWARD`.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise
from typing import NamedTuple

SHORT, MID, LONG, REFLECTION = LAYERS = ("short_term", "mid_term", "long_term", "reflections")
FIRST_IMPORTANCE = {SHORT: 50.0, MID: 60.0, LONG: 90.0, REFLECTION: 80.0}
DECAY = {SHORT: 0.92, MID: 0.96, LONG: 0.96, REFLECTION: 0.98}
ENTRY = {MID: 55, LONG: 85}  # the importance that a place in the layer takes
LEAST_IMPORTANCE = 5
REWARD = 18
_MOVES = 2 * [(SHORT, MID), (MID, SHORT), (MID, LONG), (LONG, MID)]  # in the order they are tried


@dataclass(frozen=True)
class Rules:
    """How a memory works. The defaults are the `described` protocol.

    Args:
        spans: For each layer, the age at which recency has fallen to 1/e. The released code has 3
            for news.
        lifetime: An item older than this many spans is forgotten. The released code keeps it
            until its recency is below 0.05.
        calendar_days: Whether age counts days. The released code counts steps.
        filings: Whether reports are stored, a day after they are filed. They keep their layer for
            its span. The released code never stores one.
        corrected_label: Whether the warm-up is told the next move. The released code tells its
            opposite.
        corrected_feedback: Whether evidence is rewarded by the profit of the two moves since. The
            released code takes three positions, each times the move before it.
        layered: If not, similarity alone ranks, and nothing fades, moves or is rewarded.
        remembers: If not, each day starts with an empty memory, and there is no warm-up.
        top: How many items of each layer are retrieved.
    """

    spans: tuple[int, ...] = (14, 90, 365, 365)
    lifetime: float = 1.0
    calendar_days: bool = True
    filings: bool = True
    corrected_label: bool = True
    corrected_feedback: bool = True
    layered: bool = True
    remembers: bool = True
    top: int = 5

    def span(self, layer: str) -> int:
        """That of a layer, by its name."""
        return self.spans[LAYERS.index(layer)]


class Item(NamedTuple):
    """One thing that is remembered: an article, a filing or a reflection."""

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
        """1 when it is new, falling towards 0."""
        return math.exp(-self.age / rules.span(self.layer))

    def score(self, rules: Rules) -> float:
        """Rounded, so that the ranking is the same on every CPU."""
        extra = min(self.importance, 100) / 100 + self.recency(rules) if rules.layered else 0
        return round(self.similarity + extra, 4)

    def aged(self, step: int, rules: Rules) -> Item | None:
        """The item after a step of so many days, in the layer that it earns. None if forgotten."""
        layer, age, importance = self.layer, self.age + step, self.importance * DECAY[self.layer]
        if age > rules.lifetime * rules.span(layer):
            return None
        if self.kind != "filing":  # by its importance, a filing would go in weeks
            if importance < LEAST_IMPORTANCE:
                return None
            for source, to in _MOVES:
                if layer != source:
                    continue
                if LAYERS.index(to) < LAYERS.index(source):
                    layer = to if importance < ENTRY[source] else layer
                elif importance >= ENTRY[to]:
                    layer, age = to, 0
        return self._replace(layer=layer, age=age, importance=importance)


class Trade(NamedTuple):
    """A position, the price at which it was taken, and the ids of the items that it rested on."""

    price: float
    position: float
    evidence: tuple[int, ...]


@dataclass(frozen=True)
class Memory:
    """The items and the latest trades, as they are on `day`."""

    rules: Rules
    items: tuple[Item, ...] = ()
    trades: tuple[Trade, ...] = ()  # the last few of this phase
    day: date | None = None
    next_id: int = 1

    def layer(self, name: str) -> list[Item]:
        """The items in a layer, oldest first."""
        return [item for item in self.items if item.layer == name]

    def on(self, day: date) -> Memory:
        """The memory when `day` begins: aged, decayed, cleaned up and sorted into its layers."""
        rules, items = self.rules, list(self.items)
        if not rules.remembers:
            return Memory(rules, day=day)
        if rules.layered and self.day is not None:
            step = (day - self.day).days if rules.calendar_days else 1
            items = list(filter(None, (item.aged(step, rules) for item in items)))
        return replace(self, items=tuple(items), day=day)

    def storing(
        self, day: date, kind: str, text: str, layer: str, similarity: float, sentiment: str = ""
    ) -> Memory:
        """The memory with a new item, which became known on `day`."""
        age = ((self.day or day) - day).days
        importance = FIRST_IMPORTANCE[layer]
        item = Item(self.next_id, day, kind, text, layer, similarity, importance, age, 0, sentiment)
        return replace(self, items=(*self.items, item), next_id=self.next_id + 1)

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
            return replace(self, trades=trades)
        sign = 1 if gain > 0 else -1
        items = (
            i._replace(importance=i.importance + sign * REWARD, feedback=i.feedback + sign)
            if i.id in trades[-3].evidence
            else i
            for i in self.items
        )
        return replace(self, items=tuple(items), trades=trades)


class Recall(NamedTuple):
    """One step of a memory."""

    held: Memory  # when the model was asked
    retrieved: Sequence[Item]
    cited: Sequence[int]
    after: Memory
