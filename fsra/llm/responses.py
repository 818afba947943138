"""Read the body of a successful response. The SDK checks none of it."""

import math
from typing import Any, NamedTuple

from fsra.llm.faults import Fault, from_body
from fsra.llm.providers import listed_name
from fsra.llm.request import PROMPT_FILTERED, Usage, without_thinking

BROKEN_OFF = ("insufficient_system_resource", "aborted", "abort")
_WHOLE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed")
_FILTERED = ("content_filter", "safety", "recitation", "prohibited_content", "blocklist")
_EMPTY_THOUGHT = 32  # characters: the marks of a block of thinking with nothing in it
_TICKS_IN_A_DOLLAR = 1e10


class Response(NamedTuple):
    """What a successful response says, whichever server shaped it."""

    text: str
    finish_reason: str  # "stop", "length", or why the reply was withheld or broken off
    usage: Usage
    thought: bool = False
    model: str = ""
    fingerprint: str = ""
    service_tier: str = ""
    body: str = ""


def read_response(body: dict[str, Any]) -> Response:
    """The first choice of a chat completion. A body that holds none is a `Fault`."""
    try:
        choice = body["choices"][0]
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise from_body(200, choice.get("error") or "the generation failed", {})
        finish = _finish_reason(choice)
        message = choice["message"] if finish == "stop" else choice.get("message") or {}
        text = message.get("content") or ""
        reasoning = message.get("reasoning") or message.get("reasoning_content")
        if isinstance(text, list):
            reasoning = reasoning or any(part.get("type") == "thinking" for part in text)
            text = "".join(part.get("text", "") for part in text)
        if message.get("refusal"):
            text, finish = message["refusal"], "refusal"
        text = text.encode(errors="replace").decode()  # a cut reply can end in half a character
        usage = read_usage(body.get("usage") or {})
    except (KeyError, IndexError, TypeError, AttributeError):
        raise Fault(200, "a response that holds no reply") from None
    return Response(
        text=text,
        finish_reason=finish,
        usage=usage,
        thought=bool(reasoning or usage.get("reasoning_tokens") or _thinks_aloud(text)),
        model=listed_name(body.get("model")),
        fingerprint=str(body.get("system_fingerprint") or ""),
        service_tier=str(body.get("service_tier") or ""),
    )


def _finish_reason(choice: dict[str, Any]) -> str:
    stated = str(choice.get("finish_reason") or "stop").lower()
    if stated.startswith("content_filter:") and not choice.get("message"):  # Gemini
        return PROMPT_FILTERED
    if stated.startswith(_FILTERED):
        return "content_filter"
    if stated in (*BROKEN_OFF, "refusal"):
        return stated
    return "stop" if stated in _WHOLE else "length"  # an unknown reason may hide a cut


def _thinks_aloud(text: str) -> bool:
    answer = without_thinking(text)
    thinking = len(text.strip()) - len(answer)
    return thinking > (_EMPTY_THOUGHT if answer else 0)


def _count(table: Any, name: str) -> int:
    value = table.get(name) if isinstance(table, dict) else None
    return int(value) if isinstance(value, int | float) and 0 < value < math.inf else 0


def read_usage(stated: dict[str, Any]) -> Usage:
    """What is billed. It has no counts if the server gave none that can be believed."""
    usage = Usage()
    prompt, written = _count(stated, "prompt_tokens"), _count(stated, "completion_tokens")
    # Gemini and xAI count thinking only in the total. OpenAI has it in `completion_tokens`.
    output = max(written, _count(stated, "total_tokens") - prompt)
    if prompt and (output or stated.get("completion_tokens") == 0):
        usage = Usage(prompt_tokens=prompt, completion_tokens=output)
        inputs = stated.get("prompt_tokens_details")
        if cached := _count(inputs, "cached_tokens"):
            usage["cached_tokens"] = min(cached, prompt)
        if stored := _count(inputs, "cache_write_tokens") or _count(stated, "cache_write_tokens"):
            usage["cache_write_tokens"] = min(stored, prompt)
        reasoning = _count(stated.get("completion_tokens_details"), "reasoning_tokens")
        if reasoning := max(reasoning, output - written):
            usage["reasoning_tokens"] = reasoning
    if (cost := _stated_cost(stated)) is not None:
        usage["cost"] = cost
    return usage


def _stated_cost(usage: dict[str, Any]) -> float | None:
    if ticks := _count(usage, "cost_in_usd_ticks"):  # xAI
        return ticks / _TICKS_IN_A_DOLLAR
    parts: list[Any] = [usage.get("cost")]  # OpenRouter
    if usage.get("is_byok"):  # then `cost` is only its fee, and the model's maker bills the rest
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    sound = all(isinstance(part, int | float) and 0 <= part < math.inf for part in parts)
    return float(sum(parts)) if sound else None


def read_vectors(body: dict[str, Any], count: int) -> tuple[list[list[float]], int]:
    """The vectors in the order of their texts, and the tokens that were billed."""
    try:
        rows = sorted(body["data"], key=lambda row: row.get("index", 0))
        vectors = [[float(x) for x in row["embedding"]] for row in rows]
    except (KeyError, TypeError, ValueError, AttributeError):
        vectors = []
    if len(vectors) != count or not all(0 < math.hypot(*v) < math.inf for v in vectors):
        raise Fault(200, "a response that lacks a vector for some text")
    return vectors, _count(body.get("usage"), "prompt_tokens")
