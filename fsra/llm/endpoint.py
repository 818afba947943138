"""From a request to a sound reply, paced, retried and under the cap.

A model that runs out of room after thinking is asked again with four times the limit, and no stub
is cached. A reply that is broken off is charged and asked for again. A refusal, a filtered answer
and a third silence are recorded. A filtered prompt is counted, and nothing is cached for it.
"""

import math
import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from fsra.errors import ModelError, option, warn
from fsra.files import canonical
from fsra.llm.faults import ATTEMPTS, Fault, FaultRule, Then
from fsra.llm.model import Model
from fsra.llm.origins import host_of
from fsra.llm.providers import last_part, provider_at
from fsra.llm.relay import Relayed, read_whole
from fsra.llm.request import PROMPT_FILTERED, Provenance, Reply, Request, Usage
from fsra.llm.responses import BROKEN_OFF, Response, read_response, read_vectors
from fsra.llm.server import CutCheck, Parameters, Server, as_recorded
from fsra.llm.spend import MOST_TOKENS, Budget, Meter, TokenLimits

T = TypeVar("T")
FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0
_LONGEST_RETRY_AFTER = 900.0
_MINUTE = 60.0
_MOST_SILENCES = 3
_TEMPLATE_TOKENS = 64
_DEARER_TIERS = ("priority", "fast")


class Stopped(Exception):
    """The run was interrupted, or another call failed."""


def _tokens_in(text: str) -> int:
    """An estimate on the high side."""
    return len(text.encode()) // 3 + _TEMPLATE_TOKENS


class Pace:
    """Spaces one model's calls to its limits. A call counts as its prompt plus its reply limit."""

    def __init__(self, requests_per_minute: int | None, tokens_per_minute: int | None) -> None:
        # Requests are spread evenly, since services also enforce their limits by the second.
        self._gap = _MINUTE / requests_per_minute if requests_per_minute else 0.0
        self._most_tokens = tokens_per_minute
        self._recent: deque[tuple[float, int]] = deque()  # each call's time and tokens
        self._next_at = 0.0
        self._lock = threading.Lock()

    def pause(self, seconds: float) -> None:
        """Hold back every call, because the server has asked one of them to wait."""
        with self._lock:
            self._next_at = max(self._next_at, time.monotonic() + seconds)

    def book(self, tokens: int) -> float:
        """Take the next turn for a call of this size. Returns the seconds until it comes."""
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next_at)
            if self._most_tokens:
                used = sum(count for _, count in self._recent)
                while self._recent and used + tokens > self._most_tokens:
                    sent_at, count = self._recent.popleft()
                    turn = max(turn, sent_at + _MINUTE)
                    used -= count
                self._recent.append((turn, tokens))
            self._next_at = turn + self._gap
            return turn - now


def _fault_of(state: RetryCallState) -> Fault:
    return cast(Fault, state.outcome and state.outcome.exception())


class Endpoint:
    """Shared by a model's calls, so that what one learns about the server serves them all."""

    def __init__(
        self, model: Model, base_url: str | None, budget: Budget, cache: Path | None = None
    ) -> None:
        self._model = model
        self._limits = TokenLimits(model, cache)
        self._server = Server(model, base_url)
        budget.check(model, bool(provider_at(self._server.url).domain), moved=bool(base_url))
        self._meter = Meter(model, budget, self._limits, self._server.provider)
        self._parameters = Parameters(self._server)
        self._host = host_of(model, base_url)
        self._dearer_tier = ""
        self._pace = Pace(model.requests_per_minute, model.tokens_per_minute)
        self._cuts = CutCheck(self._server.url, self._count)

    def preflight(self) -> None:
        """A server that is not there is reported at once; one that is loading gets a minute."""

        def used_up(state: RetryCallState) -> bool:
            return state.attempt_number >= (ATTEMPTS if _fault_of(state).status else 3)

        retrying = Retrying(
            retry=retry_if_exception_type(Fault),
            stop=used_up,
            wait=lambda state: FIRST_PAUSE * state.attempt_number**2 / 2,
            reraise=True,
        )
        try:
            retrying(self._server.preflight)
        except Fault as fault:
            raise self._server.explain(fault) from None

    def complete(self, request: Request, stop: threading.Event) -> Reply:
        """Buy the reply to a request. Once `stop` is set, no further attempt is made."""
        if isinstance(request, Relayed):
            return self._relay(request, stop)
        most = self._most_room(request)
        limit = min(self._limits.limit_for(request.max_tokens), most)
        silences = 0
        while silences < _MOST_SILENCES:  # then it has nothing to say, which counts as unreadable
            reply, thought = self._ask(request, limit, stop)
            if _ran_out(reply, thought, limit):
                limit = self._more_room(request, limit, most)
            elif reply.answer or reply.withheld:
                break
            else:
                silences += 1
        self._cuts.check(request.prompt, reply.usage.get("prompt_tokens", 0))
        return reply

    def _relay(self, request: Relayed, stop: threading.Event) -> Reply:
        """The agent judges its own replies, but gets none that a limit of the kit's has cut."""
        limit, most = request.max_tokens, self._most_room(request)
        if not request.has_limit:
            limit = min(self._limits.limit_for(limit), most)
        reply, _ = self._ask(request, limit, stop)
        while reply.finish_reason == "length" and not request.has_limit:
            limit = self._more_room(request, limit, most)
            reply, _ = self._ask(request, limit, stop)
        if not reply.body:
            raise ModelError(
                f"{self._model.name} gave the agent no reply ({reply.finish_reason}). Change the "
                "prompt or the token limit of that call."
            )
        if self._server.kind == "ollama":  # tools and images would mislead the check elsewhere
            self._cuts.check(request.prompt, reply.usage.get("prompt_tokens", 0))
        return reply

    def _most_room(self, request: Request) -> int:
        free = (self._model.context or math.inf) - _tokens_in(request.prompt)
        return max(request.max_tokens, int(min(MOST_TOKENS, free)))

    def _more_room(self, request: Request, limit: int, most: int) -> int:
        effort, tokens = option("reasoning_effort"), option("max_tokens")
        if limit >= most:
            raise ModelError(
                f"{self._model.name} used all {limit} tokens without answering. Lower {effort}, "
                f"or raise {tokens} if its context has room."
            )
        warn(
            f"{self._model.name} used up its token limit before it had answered, and is asked "
            "again with a higher one. Later calls start from that. To pay for no such attempt, "
            f"raise {tokens} or lower {effort}."
        )
        limit = min(4 * limit, most)
        self._limits.raise_limit(request.max_tokens, limit)
        return limit

    def _ask(self, request: Request, limit: int, stop: threading.Event) -> tuple[Reply, bool]:
        """A reply, and whether the model thought first."""
        while True:
            sent = self._parameters.of(request, limit)
            try:
                return self._retried(partial(self._attempt, request, sent, limit, stop), stop)
            except Fault as fault:
                if fault.rule.then is Then.SKIP_PROMPT:
                    return Reply("", PROMPT_FILTERED), False
                if fault.rule.then is Then.MORE_ROOM:
                    return Reply("", "length"), True
                if not self._parameters.adjust(fault, sent):
                    raise self._server.explain(fault, request) from None

    def _retried(self, attempt: Callable[[], T], stop: threading.Event) -> T:
        """The result of the first attempt that succeeds. Otherwise the last fault is raised."""
        failures = Counter[FaultRule]()

        def used_up(state: RetryCallState) -> bool:
            rule = _fault_of(state).rule
            failures[rule] += 1
            return failures[rule] >= rule.attempts or state.attempt_number >= ATTEMPTS

        def pause(state: RetryCallState) -> float:
            if (asked := _fault_of(state).retry_after) is not None:
                return max(0.0, asked) * random.uniform(1, 1.25)
            doubled = FIRST_PAUSE * 2.0 ** (state.attempt_number - 1)
            return min(_LONGEST_PAUSE, doubled) * random.uniform(0.5, 1)

        def hold_back_all(state: RetryCallState) -> None:
            if (asked := _fault_of(state).retry_after or 0) > _LONGEST_RETRY_AFTER:
                raise ModelError(
                    f"The server asks for a pause of {asked:.0f} s ({_fault_of(state)}). Run again "
                    "after that; every reply so far is cached."
                ) from None
            self._pace.pause(asked)

        retrying = Retrying(
            retry=retry_if_exception_type(Fault),
            stop=used_up,
            wait=pause,
            before_sleep=hold_back_all,
            sleep=cast(Any, stop.wait),
            reraise=True,
        )
        return retrying(attempt)

    def _attempt(
        self, request: Request, sent: dict[str, Any], limit: int, stop: threading.Event
    ) -> tuple[Reply, bool]:
        if isinstance(request, Relayed):
            limit *= request.body.get("n", 1)
        if stop.wait(self._pace.book(_tokens_in(request.prompt) + limit)):
            raise Stopped
        # No token is shorter than a byte.
        most_input = len((request.prompt + canonical(request.schema)).encode()) + _TEMPLATE_TOKENS
        with self._meter.attempt(most_input, limit, partial(self._go_on, stop)) as charge:
            response = self._post(request, sent)
            if response.service_tier in _DEARER_TIERS and "cost" not in response.usage:
                self._dearer_tier = response.service_tier
            provenance = self._provenance(response, sent)
            if isinstance(request, Relayed):
                provenance = request.noted_in(provenance)
            reply = Reply(
                response.text, response.finish_reason, response.usage, provenance, response.body
            )
            self._meter.settle(charge, reply, limit)
        self._server.check_answered_by(response.model)
        if reply.finish_reason in BROKEN_OFF:
            raise Fault(200, f"a reply that was broken off ({reply.finish_reason})")
        return reply, response.thought

    def _go_on(self, stop: threading.Event) -> None:
        if stop.is_set():
            raise Stopped
        if self._dearer_tier and self._model.cost(1, 1):
            raise ModelError(
                f"{self._server.url} answered in its {self._dearer_tier} tier, which costs more "
                "than is counted, so the cap cannot be kept. Set the project to the default tier."
            )

    def _post(self, request: Request, sent: dict[str, Any]) -> Response:
        post = partial(self._server.post, request.path, request.body | sent)
        if isinstance(request, Relayed):
            return read_whole(request.path, post())
        try:
            return read_response(post())
        except Fault as fault:
            if not fault.generation:
                raise
            return Response(fault.generation.encode(errors="replace").decode(), "stop", Usage())

    def _provenance(self, response: Response, sent: dict[str, Any]) -> Provenance:
        provenance = Provenance(
            server=self._server.kind,
            host=self._host,
            served_as=last_part(response.model),
            fingerprint=response.fingerprint,
            sent=as_recorded(sent),
            date=datetime.now(UTC).date().isoformat(),
            strict=True,
        )
        if (asked_as := last_part(self._server.name)) != provenance["served_as"]:
            provenance["asked_as"] = asked_as
        if response.service_tier in ("flex", *_DEARER_TIERS):
            provenance["service_tier"] = response.service_tier
        return provenance

    def _count(self, prompt: str) -> float:
        # No interrupt stops this, since a reply that is paid for waits on it.
        try:
            probe, _ = self._ask(Request(self._model, prompt, 16), 16, threading.Event())
        except ModelError:
            return math.inf  # a server that objects to a prompt does not cut it in silence
        return probe.usage.get("prompt_tokens", math.inf)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Buy a vector for each text."""
        text, stop = "".join(texts), threading.Event()
        most_input, body = len(text.encode()), {"input": list(texts), "encoding_format": "float"}

        def attempt() -> list[list[float]]:
            stop.wait(self._pace.book(_tokens_in(text)))
            with self._meter.attempt(most_input, 0, partial(self._go_on, stop)) as charge:
                vectors, tokens = read_vectors(self._server.post("/embeddings", body), len(texts))
                charge.amount = self._model.cost(tokens or most_input, 0)
                return vectors

        try:
            return self._retried(attempt, stop)
        except Fault as fault:
            raise self._server.explain(fault) from None


def _ran_out(reply: Reply, thought: bool, limit: int) -> bool:
    """Whether the limit left no answer, or only the stub of one after the thinking."""
    if reply.finish_reason == "length":
        return thought or not reply.answer
    spent = reply.usage.get("completion_tokens", 0)  # some servers call this a normal stop
    return thought and spent >= limit and not (reply.answer or reply.withheld)
