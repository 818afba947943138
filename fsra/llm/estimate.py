"""What a live run would buy."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from fsra.files import canonical
from fsra.llm.request import CHARS_PER_TOKEN, Request

TYPICAL_REPLY_TOKENS = 300


class Planned(NamedTuple):
    """One call that is not cached yet."""

    key: str
    input_tokens: int
    output_tokens: int
    cost: float | None
    cost_at_limit: float | None


def plan(request: Request) -> Planned:
    text = request.prompt + (canonical(request.schema) if request.schema else "")
    tokens = len(text) // CHARS_PER_TOKEN + 8
    reply = min(request.max_tokens, TYPICAL_REPLY_TOKENS)
    cost = request.model.cost
    return Planned(
        request.key, tokens, reply, cost(tokens, reply), cost(tokens, request.max_tokens)
    )


@dataclass(frozen=True)
class Estimate:
    """Costs are in USD, and None when a price is unknown."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    cost_at_limit: float | None  # if every reply runs to its token limit

    @classmethod
    def of(cls, planned: Iterable[Planned]) -> "Estimate":
        calls = {call.key: call for call in planned}.values()
        priced = all(call.cost is not None for call in calls)
        return cls(
            len(calls),
            sum(call.input_tokens for call in calls),
            sum(call.output_tokens for call in calls),
            sum(call.cost or 0.0 for call in calls) if priced else None,
            sum(call.cost_at_limit or 0.0 for call in calls) if priced else None,
        )

    def __str__(self) -> str:
        cost = "Cost unknown: give the model's price with --price or in a profile."
        if self.cost is not None:
            cost = (
                f"About ${self.cost:,.2f}, or ${self.cost_at_limit:,.2f} if every reply runs to "
                "its token limit."
            )
        return (
            f"{self.calls:,} uncached calls, about {self.input_tokens:,} input and "
            f"{self.output_tokens:,} output tokens. {cost}"
        )
