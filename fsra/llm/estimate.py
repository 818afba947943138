"""What a live run would buy."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from fsra.files import canonical
from fsra.llm.profile import Model
from fsra.llm.providers import price_share, provider_at
from fsra.llm.request import CHARS_PER_TOKEN, Request
from fsra.llm.spend import price_options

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
    return Planned(
        key=request.key,
        input_tokens=tokens,
        output_tokens=reply,
        cost=_cost(request.model, tokens, reply),
        cost_at_limit=_cost(request.model, tokens, request.max_tokens),
    )


def _cost(model: Model, input_tokens: int, output_tokens: int) -> float | None:
    # Where a service caches prompts unasked, a new one is billed as a write.
    written = input_tokens if model.cache_write_price else 0
    cost = model.cost(input_tokens, output_tokens, written_tokens=written)
    provider = model.provider or (provider_at(model.base_url).name if model.base_url else "openai")
    return None if cost is None else cost * price_share(provider, model.service_tier)


@dataclass(frozen=True)
class Estimate:
    """What a live run would buy, less what is cached. Print it for a sentence.

    Attributes:
        calls: The number of distinct model calls.
        input_tokens: Their prompts, at four characters a token.
        output_tokens: Their replies, at up to 300 tokens each.
        cost: In USD, or None if a model's price is unknown.
        cost_at_limit: The same if every reply runs to its token limit, which is nearer the truth
            for a reasoning model.
    """

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    cost_at_limit: float | None

    @classmethod
    def of(cls, planned: Iterable[Planned]) -> "Estimate":
        """The sum of these calls. One that several runs share counts once."""
        calls = {call.key: call for call in planned}.values()
        priced = all(call.cost is not None for call in calls)
        return cls(
            calls=len(calls),
            input_tokens=sum(call.input_tokens for call in calls),
            output_tokens=sum(call.output_tokens for call in calls),
            cost=sum(call.cost or 0.0 for call in calls) if priced else None,
            cost_at_limit=sum(call.cost_at_limit or 0.0 for call in calls) if priced else None,
        )

    def __str__(self) -> str:
        cost = f"Cost unknown: give {price_options()}, or state it in the model's profile."
        if self.cost is not None:
            cost = (
                f"About ${self.cost:,.2f}, or ${self.cost_at_limit:,.2f} if every reply runs to "
                "its token limit."
            )
        return (
            f"{self.calls:,} uncached calls, about {self.input_tokens:,} input and "
            f"{self.output_tokens:,} output tokens. {cost}"
        )
