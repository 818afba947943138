"""What is asked of a model, what it answered, and the key that joins the two."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypedDict

from fsra.files import digest
from fsra.llm.model import NEWEST_CONVENTIONS, Model
from fsra.llm.providers import OTHER, PROVIDERS

CHAT, RESPONSES = "/chat/completions", "/responses"
CHARS_PER_TOKEN = 4
PROMPT_FILTERED = "prompt_filtered"  # the finish reason when a service rejects the prompt itself
# Under each of the conventions: what ends a block of thinking, and what begins one.
_MARKS = {
    1: (r"</(?:think|thinking|thought)>", r"<(?:think|thinking|thought)>"),
    2: (
        r"</(?:\w+:)?(?:think|thinking|thought)>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>"
        r"|<channel\|>|<\|channel\|> ?final\b.{0,40}?<\|message\|>|assistantfinal",
        r"<(?:\w+:)?(?:think|thinking|thought)>|\[THINK\]|◁think▷|<\|begin_of_thought\|>"
        # gpt-oss writes in channels. Without its special tokens, their names run into the text.
        r"|<\|(?:channel\|?|start\||end\||return\|)>|^(?-i:analysis(?=[A-Z]))",
    ),
}
_PATTERNS = {
    conventions: [re.compile(mark, re.IGNORECASE) for mark in marks]
    for conventions, marks in _MARKS.items()
}


@lru_cache(maxsize=1024)
def without_thinking(text: str, conventions: int = NEWEST_CONVENTIONS) -> str:
    """The answer in a reply. Some models write only the closing mark; an open block has none."""
    ends, begins = _PATTERNS[conventions]
    return begins.split(ends.split(text)[-1])[0].strip()


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True, eq=False)
class Request:
    """One prompt for a model.

    Its `key` hashes the model's identity, the prompt, the sampling, the limit, the schema and the
    repeat. The provider, address, served name, tier, pace and API key are no part of it.
    """

    model: Model
    prompt: str
    max_tokens: int
    schema: Mapping[str, Any] | None = None
    repeat: int = 0
    path: str = CHAT  # below the base URL
    key: str = field(init=False)

    def __post_init__(self) -> None:
        # This is a stored format: a change here orphans every reply that anyone has paid for.
        content = {
            "model": self.model.identity,
            **self.body,
            "sampling": {name: _plain(value) for name, value in self.model.sampling.items()},
            "max_tokens": self.max_tokens,
            "schema": self.schema,
            "repeat": self.repeat,
        }
        object.__setattr__(self, "key", digest(content))

    @property
    def body(self) -> dict[str, Any]:
        """What is sent beside the parameters: one user message, as some models refuse any other."""
        return {"messages": [{"role": "user", "content": self.prompt}]}

    @property
    def has_limit(self) -> bool:
        """Whether its body limits the reply. Otherwise the kit does, and may raise that limit."""
        return False


class Usage(TypedDict, total=False):
    """What a reply was billed for, as it is stored. It is empty if the server did not say."""

    prompt_tokens: int
    completion_tokens: int  # with all thinking, whether or not the server counted it here
    cached_tokens: int  # of the prompt
    cache_write_tokens: int  # of the prompt
    reasoning_tokens: int  # of the completion
    cost: float  # USD, if the server stated it


class Provenance(TypedDict, total=False):
    """How a reply was made, as it is stored."""

    server: str  # a provider's name, or "other"
    host: str  # see credentials.host_of
    served_as: str  # the model that the server named
    asked_as: str  # the name that was sent, if it is another
    fingerprint: str
    sent: dict[str, Any]  # the parameters that the server accepted
    service_tier: str
    date: str
    strict: bool  # see Reply.is_strict
    about: str  # of an outside agent's call: the run and the day
    parts: dict[str, str]  # of the same: a hash of each message, to tell which one has changed


@dataclass(frozen=True)
class Reply:
    """A model's own words. `provenance` says what was really sent, and to which kind of server."""

    text: str
    finish_reason: str
    usage: Usage = field(default_factory=lambda: Usage())
    provenance: Provenance = field(default_factory=lambda: Provenance())
    body: str = ""  # the server's whole JSON, where an outside agent is to read it
    thought: bool = False  # whether the model thought first, which is not stored

    @property
    def withheld(self) -> bool:
        """Whether the model refused, or the service filtered it."""
        return self.finish_reason in ("refusal", "content_filter", PROMPT_FILTERED)

    @property
    def is_strict(self) -> bool:
        """Whether every direction that it names must agree with its action.

        Earlier replies lack the mark. They keep their reading, which later prompts rest on.
        """
        return self.provenance.get("strict", not self.provenance)

    @cached_property
    def answer(self) -> str:
        """The text without any thinking. It is empty if the service withheld the reply."""
        return "" if self.withheld else without_thinking(self.text)

    def answer_under(self, conventions: int) -> str:
        """Like `answer`, as these conventions mark thinking."""
        if conventions == NEWEST_CONVENTIONS or self.withheld:
            return self.answer
        return without_thinking(self.text, conventions)

    def cost(self, model: Model) -> float | None:
        """In USD: what the server stated, or else `listed_cost`. None is unknown."""
        return self.usage["cost"] if "cost" in self.usage else self.listed_cost(model)

    def listed_cost(self, model: Model) -> float | None:
        """In USD at the profile's prices, less the discount of the tier that served it."""
        usage, origin = self.usage, self.provenance
        if "prompt_tokens" not in usage:
            return None
        cost = model.cost(
            usage["prompt_tokens"],
            usage["completion_tokens"],
            usage.get("cached_tokens", 0),
            usage.get("cache_write_tokens", 0),
        )
        if cost and origin.get("service_tier") == "flex":
            return cost * PROVIDERS.get(origin.get("server", ""), OTHER).flex_share
        return cost
