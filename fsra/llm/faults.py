"""Failed attempts: what a server's error means, and how often the call is tried again.

All that the kit knows about errors is in the table `RULES`. A server that is busy, times out or
hangs up is tried up to `ATTEMPTS` times with jittered back-off, and a wait that it asks for holds
back all of that model's calls. What no retry can cure stops the run, and names its cure.
"""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

ATTEMPTS = 10
OPTIONS_IN_CURES = (
    *("context", "concurrency", "requests_per_minute", "tokens_per_minute"),
    *("max_tokens", "reasoning_effort"),
)


class Then(Enum):
    """What is done once a fault's attempts are used up."""

    STOP = auto()
    SKIP_PROMPT = auto()  # it was filtered: the run goes on without this reply
    MORE_ROOM = auto()
    DROP_PARAMETER = auto()  # the one that the error names, if it can be spared
    CHECK_MODEL = auto()
    CHECK_ADDRESS = auto()


class FaultRule(NamedTuple):
    """A class of fault. It matches if both the status and the words do; empty ones always do."""

    statuses: tuple[int | None, ...]
    words: str
    cure: str = ""  # its slots are {key}, {quota} and the options in OPTIONS_IN_CURES
    then: Then = Then.STOP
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
    FaultRule((400,), "invalid_prompt", then=Then.SKIP_PROMPT, attempts=3),  # often a false alarm
    FaultRule(_ANY, _FILTERED, then=Then.SKIP_PROMPT),
    FaultRule((400, 403), "moderation|flagged", then=Then.SKIP_PROMPT),
    FaultRule((401, 403), "", _KEY),
    FaultRule(_ANY, _BAD_KEY, _KEY),  # Gemini and xAI answer 400
    FaultRule((400,), _OUT_OF_ROOM, then=Then.MORE_ROOM),  # OpenAI, Azure, Groq
    FaultRule((413,), "", _CONTEXT),
    FaultRule(_ANY, _OVERFLOW, _CONTEXT),
    FaultRule((400, 422), _LIMIT_TOO_HIGH, "Lower {max_tokens} or {reasoning_effort}."),
    FaultRule((400, 404), "v1/responses|responses api", _RESPONSES),
    FaultRule((404,), "model", then=Then.CHECK_MODEL),
    FaultRule((404, 405), "", _ADDRESS, Then.CHECK_ADDRESS),
    FaultRule((400, 422), "", _PROFILE, Then.DROP_PARAMETER),
    FaultRule((200,), "broken off", _BUSY, attempts=ATTEMPTS),  # DeepSeek
    FaultRule((200,), "", _ADDRESS, Then.CHECK_ADDRESS, attempts=4),  # seldom a passing fault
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
        return self.status in (None, 200, 408, 504, 524) or self.rule.then is Then.MORE_ROOM

    def rejected(self, sent: Mapping[str, Any]) -> str | None:
        """The parameter among those sent that this error complains of."""
        if self.rule.then is not Then.DROP_PARAMETER:
            return None
        if (named := self.param.split(".")[0]) in sent:
            return named
        words = re.findall(r"[a-z_]+", self.message.lower())
        words = ["response_format" if word.startswith("json_") else word for word in words]
        return next((word for word in words if word in sent), None)


def from_body(status: int, body: Any, headers: Mapping[str, str]) -> Fault:
    """The fault in an error body, which servers shape in several ways and may send with a 200."""
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": "an HTML page" if _is_html(error) else str(error)}
    if status == 200 and str(error.get("code")).isdigit():
        status = int(error["code"])
    elif status == 200 and error.get("type") == "invalid_request_error":
        status = 400
    message = str(error.get("message") or error.get("detail") or error)
    causes = _nested(error.get("metadata"), "raw")  # OpenRouter passes on its provider's error
    codes = [error.get("type"), error.get("code"), *_nested(error, "reason")]
    retry_after = _retry_after(headers)
    generation = str(error.get("failed_generation") or "")
    return Fault(
        status=status,
        message=": ".join([message, *causes]),
        codes=" ".join(str(code) for code in codes if code),
        param=str(error.get("param") or ""),
        retry_after=_retry_delay(error) if retry_after is None else retry_after,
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


def _is_html(body: Any) -> bool:
    return isinstance(body, str) and body.lstrip().startswith("<")


def _retry_delay(error: Mapping[str, Any]) -> float | None:
    found = re.match(r"\d+(\.\d+)?(?=s)", "".join(_nested(error, "retryDelay")))
    return float(found[0]) if found else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        value = headers["retry-after"]
        if value.replace(".", "", 1).isdigit():
            return float(value)
        return parsedate_to_datetime(value).timestamp() - time.time()
    except (KeyError, ValueError):
        return None
