"""Read what a server answers: a reply, or a fault and what to do about it. The SDK checks neither.

All that the kit knows about errors is in the table `RULES`. A server that is busy, times out or
hangs up is tried up to `ATTEMPTS` times with jittered back-off, and a wait that it asks for holds
back all of that model's calls. What no retry can cure stops the run, and names its cure.
"""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from fsra.llm.providers import last_part
from fsra.llm.request import PROMPT_FILTERED, Provenance, Reply, Usage, without_thinking

ATTEMPTS = 10
BROKEN_OFF = ("insufficient_system_resource", "aborted", "abort")
_WHOLE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed")
_WITHHELD = ("content_filter", "safety", "recitation", "prohibited_content", "blocklist")
_EMPTY_THOUGHT = 32  # characters: the marks of a block of thinking with nothing in it
_TICKS_IN_A_DOLLAR = 1e10


class FaultRule(NamedTuple):
    """A class of fault. It matches if both the status and the words do; empty ones always do."""

    statuses: tuple[int | None, ...]
    words: str
    cure: str = ""  # its slots are {key}, {quota} and the names of options
    # Once its attempts are used up: skip the prompt, spare the parameter that it names, and so on.
    then: Literal["stop", "skip", "more room", "spare", "check model", "check URL"] = "stop"
    attempts: int = 1


_ANY = ()
_NO_CREDIT = (
    r"insufficient[_ ](quota|credits|balance)|credit.balance|(spend|usage)_limit_exceeded"
    r"|billing_(hard_limit|not_active)|budget.{0,20}exceeded|exceeded.{0,20}budget"
    r"|key limit exceeded|spending limit|specified.{0,20} usage limits"
)
_FILTERED = r"content_filter|content_policy|content exists risk|prohibited_content|data_inspection"
_OVERFLOW = r"context[_ ](length|size|window)|maximum context|prompt is too long"
_BAD_KEY = r"invalid_api_key|api_key_invalid|api key (not valid|expired)|(incorrect|valid) api key"
_OUT_OF_ROOM = r"could not finish the message|json_validate_failed"
_NO_GENERATION = "max completion tokens reached"  # Groq says this in place of the model's text
_LIMIT_TOO_HIGH = r"max_\w*tokens.*(too large|valid range|less than or equal|maximum allowed)"

_BILLING = "The account is out of credit or over its spending limit. Raise that, then run again."
_KEY = "The API key {key}"
_CONTEXT = (
    "The prompt does not fit the model's context. Give the server a larger one, or state its size "
    "with {context} so that the news is fitted to it."
)
_RATE = (
    "The rate limit outlasted every retry. Lower {concurrency}, or set {requests_per_minute} or "
    "{tokens_per_minute}, then run again to resume."
)
_PLAN = (
    "One call is larger than your plan's limit on tokens a minute. Raise the plan, or lower "
    "{max_tokens} or the profile's news_chars."
)
_DAILY = "The daily quota is spent{quota}. Raise the plan, or run again tomorrow to resume."
_RESPONSES = (
    "This model works only through the Responses API, and fsra uses Chat Completions. Choose "
    "another model."
)
_ADDRESS = "Check that the base URL is that of an OpenAI-compatible API; most end in /v1."
_DOWN = "Check the base URL and that the server is running, then run again to resume."
_BUSY = "The service is short of capacity. Run again later to resume."
_PROFILE = "Correct the model profile, then run again."

# The first rule that matches decides.
RULES = (
    FaultRule((402,), "in_flight_budget_exhausted", _RATE, attempts=ATTEMPTS),  # OpenRouter
    FaultRule((402,), "", _BILLING),
    FaultRule(_ANY, _NO_CREDIT, _BILLING),
    FaultRule((413, 429), r"per[_ -]?day", _DAILY),  # Gemini, OpenRouter, Groq
    FaultRule((413,), "tokens per min", _PLAN),  # Groq
    FaultRule((429,), "request too large", _PLAN),  # OpenAI
    FaultRule((400,), "invalid_prompt", then="skip", attempts=3),  # often a false alarm
    FaultRule(_ANY, _FILTERED, then="skip"),
    FaultRule((400, 403), "moderation|flagged", then="skip"),
    FaultRule((401, 403), "", _KEY),
    FaultRule(_ANY, _BAD_KEY, _KEY),  # Gemini and xAI answer 400
    FaultRule((400,), _OUT_OF_ROOM, then="more room"),  # OpenAI, Azure, Groq
    FaultRule((413,), "", _CONTEXT),
    FaultRule(_ANY, _OVERFLOW, _CONTEXT),
    FaultRule((400, 422), _LIMIT_TOO_HIGH, "Lower {max_tokens} or {reasoning_effort}."),
    FaultRule((400, 404), "v1/responses|responses api", _RESPONSES),
    FaultRule((404,), "model", then="check model"),
    FaultRule((404, 405), "", _ADDRESS, "check URL"),
    FaultRule((400, 422), "", _PROFILE, "spare"),
    FaultRule((200,), "broken off", _BUSY, attempts=ATTEMPTS),  # DeepSeek
    FaultRule((200,), "", _ADDRESS, "check URL", attempts=4),  # seldom a passing fault
    FaultRule((498,), "", _BUSY, attempts=ATTEMPTS),  # Groq's flex tier
    FaultRule((429,), "", _RATE, attempts=ATTEMPTS),
    FaultRule((None, 408, 409, *range(500, 600)), "", _DOWN, attempts=ATTEMPTS),
    FaultRule(_ANY, "", _PROFILE),
)


@dataclass(eq=False)
class Fault(Exception):
    """A failed attempt. `status` is None when no answer came."""

    status: int | None
    message: str
    codes: str = ""  # the error's type, code and reason
    param: str = ""
    retry_after: float | None = None
    quota: str = ""
    generation: str = ""  # the model's whole reply, which Groq refuses if it is not the JSON wanted

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message[:400]}" if self.status else self.message

    @cached_property
    def rule(self) -> FaultRule:
        """The first of `RULES` that matches it."""
        said = f"{self.codes} {self.quota} {self.message}".lower()
        suited = (rule for rule in RULES if not rule.statuses or self.status in rule.statuses)
        return next(rule for rule in suited if re.search(rule.words, said))

    @property
    def maybe_billed(self) -> bool:
        """Whether the model may have run all the same."""
        return self.status in (None, 200, 408, 504, 524) or self.rule.then == "more room"


def read_fault(status: int, body: Any, headers: Mapping[str, str]) -> Fault:
    """The fault in an error body, which servers shape in several ways and may send with a 200."""
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": "an HTML page" if str(error).lstrip().startswith("<") else str(error)}
    if status == 200 and str(error.get("code")).isdigit():
        status = int(error["code"])
    elif status == 200 and error.get("type") == "invalid_request_error":
        status = 400
    message = str(error.get("message") or error.get("detail") or error)
    causes = _nested(error.get("metadata"), "raw")  # OpenRouter passes on its provider's error
    codes = [error.get("type"), error.get("code"), *_nested(error, "reason")]
    generation = str(error.get("failed_generation") or "")
    return Fault(
        status=status,
        message=": ".join([message, *causes]),
        codes=" ".join(str(code) for code in codes if code),
        param=str(error.get("param") or ""),
        retry_after=_retry_after(headers, error),
        quota=", ".join(dict.fromkeys(_nested(error, "quotaId"))),
        generation="" if _NO_GENERATION in generation.lower() else generation,
    )


def _nested(value: Any, name: str) -> list[str]:
    """Every value of this name, at any depth of an error's details."""
    if isinstance(value, list):
        return [found for part in value for found in _nested(part, name)]
    if not isinstance(value, dict):
        return []
    return [str(value[name])] if value.get(name) else _nested(list(value.values()), name)


def _retry_after(headers: Mapping[str, str], error: dict[str, Any]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        value = headers["retry-after"]
        if value.replace(".", "", 1).isdigit():
            return float(value)
        return parsedate_to_datetime(value).timestamp() - time.time()
    except (KeyError, ValueError):
        found = re.match(r"\d+(\.\d+)?(?=s)", "".join(_nested(error, "retryDelay")))  # Gemini
        return float(found[0]) if found else None


def read_reply(body: dict[str, Any]) -> Reply:
    """The first choice of a chat completion. A body that holds none is a `Fault`."""
    try:
        choice = body["choices"][0]
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise read_fault(200, choice.get("error") or "the generation failed", {})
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
    answer = without_thinking(text)
    thinks_aloud = len(text.strip()) - len(answer) > (_EMPTY_THOUGHT if answer else 0)
    thought = bool(reasoning or usage.get("reasoning_tokens") or thinks_aloud)
    return Reply(text, finish, usage, read_origin(body), thought=thought)


def read_origin(body: dict[str, Any]) -> Provenance:
    """What a response says of how it was made. The tier is left out if it is the ordinary one."""
    fingerprint = str(body.get("system_fingerprint") or "")
    origin = Provenance(served_as=last_part(str(body.get("model") or "")), fingerprint=fingerprint)
    if body.get("service_tier") in ("flex", "priority", "fast"):
        origin["service_tier"] = body["service_tier"]
    return origin


def _finish_reason(choice: dict[str, Any]) -> str:
    stated = str(choice.get("finish_reason") or "stop").lower()
    if stated.startswith("content_filter:") and not choice.get("message"):  # Gemini
        return PROMPT_FILTERED
    if stated.startswith(_WITHHELD):
        return "content_filter"
    if stated in (*BROKEN_OFF, "refusal"):
        return stated
    return "stop" if stated in _WHOLE else "length"  # an unknown reason may hide a cut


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
