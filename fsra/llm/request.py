"""What is asked of a model, what it answered, and the key that joins the two."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fsra.files import digest
from fsra.llm.profile import NEWEST_CONVENTIONS, Model
from fsra.llm.thinking import without_thinking

CHARS_PER_TOKEN = 4
PROMPT_FILTERED = "prompt_filtered"  # the finish reason when a service rejects the prompt itself


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True, eq=False)
class Request:
    model: Model
    prompt: str
    max_tokens: int
    schema: Mapping[str, Any] | None = None
    repeat: int = 0
    key: str = field(init=False)

    def __post_init__(self) -> None:
        # This is a stored format: a change here orphans every reply that anyone has paid for.
        content = {
            "model": self.model.identity,
            "messages": self.messages,
            "sampling": {name: _plain(value) for name, value in self.model.sampling.items()},
            "max_tokens": self.max_tokens,
            "schema": self.schema,
            "repeat": self.repeat,
        }
        object.__setattr__(self, "key", digest(content))

    @property
    def messages(self) -> list[dict[str, str]]:
        # One user message, because some models refuse a system role.
        return [{"role": "user", "content": self.prompt}]


@dataclass(frozen=True)
class Reply:
    """A model's own words. `provenance` says what was really sent, and to which kind of server."""

    text: str
    finish_reason: str
    usage: Mapping[str, int] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @property
    def withheld(self) -> bool:
        return self.finish_reason in ("refusal", "content_filter", PROMPT_FILTERED)

    @property
    def answer(self) -> str:
        """The text without any thinking. It is empty if the service withheld the reply."""
        return self.answer_under(NEWEST_CONVENTIONS)

    def answer_under(self, conventions: int) -> str:
        return "" if self.withheld else without_thinking(self.text, conventions)

    def cost(self, model: Model) -> float | None:
        if not self.usage:
            return None
        usage = self.usage
        return model.cost(
            usage["prompt_tokens"], usage["completion_tokens"], usage.get("cached_tokens", 0)
        )
