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
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from fsra.errors import ModelError, option, warn
from fsra.files import canonical
from fsra.llm.credentials import host_of
from fsra.llm.model import Model
from fsra.llm.providers import last_part, provider_at
from fsra.llm.relay import Relayed
from fsra.llm.request import CHARS_PER_TOKEN, PROMPT_FILTERED, Provenance, Reply, Request, Usage
from fsra.llm.responses import (
    ATTEMPTS,
    BROKEN_OFF,
    Fault,
    FaultRule,
    read_origin,
    read_reply,
    read_vectors,
)
from fsra.llm.server import Parameters, Server
from fsra.llm.spend import MOST_TOKENS, Budget, Meter

FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0
_LONGEST_RETRY_AFTER = 900.0
_MINUTE = 60.0
_MOST_SILENCES = 3  # then it has nothing to say, which counts as unreadable
_TEMPLATE_TOKENS = 64
_USUAL_CONTEXTS = [2**power for power in range(10, 18)]
_ONE_TOKEN = " the"
_PADDING = 400  # tokens
_NOISE = 100  # counts closer than this are the same


class Endpoint:
    """Shared by a model's calls, so that what one learns about the server serves them all.

    Args:
        model: Who is asked.
        base_url: An address in place of the model's own.
        budget: What its calls are charged to.
        cache: The folder in which it keeps the token limits that it learns.
    """

    def __init__(self, model: Model, base_url: str | None, budget: Budget, cache: Path) -> None:
        self._model, self._host = model, host_of(model, base_url)
        self._server = Server(model, base_url)
        budget.check(model, bool(provider_at(self._server.url).domain), moved=bool(base_url))
        self._meter = Meter(model, budget, cache, self._server.provider)
        self._parameters = Parameters(self._server)
        self._pace = Pace(model.requests_per_minute, model.tokens_per_minute)
        self._cuts = CutCheck(self._server.url, self._count)

    def preflight(self) -> None:
        """A server that is not there is reported at once; one that is loading gets a minute."""
        for attempt in count(1):
            try:
                return self._server.preflight()
            except Fault as fault:
                if attempt >= (ATTEMPTS if fault.status else 3):
                    self._server.stop_for(fault)
            time.sleep(FIRST_PAUSE * attempt**2 / 2)

    def complete(self, request: Request, stop: threading.Event) -> Reply:
        """Buy the reply to a request. Once `stop` is set, no further attempt is made.

        An outside agent judges its own replies, but gets none that a limit of the kit's has cut.
        """
        is_relayed, limit = isinstance(request, Relayed), request.max_tokens
        free = (self._model.context or math.inf) - _tokens_in(request.prompt)
        most = max(limit, int(min(MOST_TOKENS, free)))
        if not request.has_limit:
            limit = min(self._meter.limits.raised.get(limit, limit), most)
        for _ in range(_MOST_SILENCES):
            reply = self._ask(request, limit, stop)
            while _ran_out(reply, limit) and not request.has_limit:
                limit = self._more_room(request, limit, most)
                reply = self._ask(request, limit, stop)
            if reply.answer or reply.withheld or is_relayed:
                break
        if is_relayed and not reply.body:
            raise ModelError(
                f"{self._model.name} gave the agent no reply ({reply.finish_reason}). Change the "
                "prompt or the token limit of that call."
            )
        # Tools and images mislead the check, which is worth that only where cuts are the rule.
        if not is_relayed or self._server.provider.name == "ollama":
            self._cuts.check(request.prompt, reply.usage.get("prompt_tokens", 0))
        return reply

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Buy a vector for each text."""
        text, vectors = "".join(texts), list[list[float]]()

        def send() -> Reply:
            body = self._server.post("/embeddings", {"input": texts, "encoding_format": "float"})
            vectors[:], tokens = read_vectors(body, len(texts))
            usage = Usage(prompt_tokens=tokens or len(text.encode()), completion_tokens=0)
            return Reply("", "stop", usage)

        try:
            self._retried(send, text, 0, threading.Event())
        except Fault as fault:
            self._server.stop_for(fault)
        return vectors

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
        self._meter.limits.learn(asked=request.max_tokens, needed=limit)
        return limit

    def _ask(self, request: Request, limit: int, stop: threading.Event) -> Reply:
        """One reply, without any parameter that the server refuses and that can be spared."""
        text = request.prompt + canonical(request.schema)
        output = limit * request.body.get("n", 1)
        while True:
            sent = self._parameters.of(request, limit)
            try:
                return self._retried(partial(self._send, request, sent), text, output, stop)
            except Fault as fault:
                if fault.rule.then == "skip":
                    return Reply("", PROMPT_FILTERED)
                if fault.rule.then == "more room":
                    return Reply("", "length")
                if fault.rule.then != "spare" or not self._parameters.spare(fault, sent):
                    cure = request.cure(fault) if isinstance(request, Relayed) else ""
                    self._server.stop_for(fault, cure)

    def _retried(
        self, send: Callable[[], Reply], text: str, limit: int, stop: threading.Event
    ) -> Reply:
        """Pace and charge each attempt, until one succeeds. Otherwise the last fault is raised."""
        failures = Counter[FaultRule]()
        most_input = len(text.encode()) + _TEMPLATE_TOKENS  # no token is shorter than a byte
        while True:
            stop.wait(self._pace.book(_tokens_in(text) + limit))
            try:
                reply = self._meter.charge(send, most_input, limit, stop)
                self._server.check_answered_by(reply.provenance.get("served_as", ""))
                if reply.finish_reason in BROKEN_OFF:
                    raise Fault(200, f"a reply that was broken off ({reply.finish_reason})")
                return reply
            except Fault as fault:
                failures[fault.rule] += 1
                if failures[fault.rule] >= fault.rule.attempts or failures.total() >= ATTEMPTS:
                    raise
                stop.wait(self._pause_after(fault, failures.total()))

    def _pause_after(self, fault: Fault, failures: int) -> float:
        if (asked := fault.retry_after) is None:
            return min(_LONGEST_PAUSE, FIRST_PAUSE * 2.0 ** (failures - 1)) * random.uniform(0.5, 1)
        if asked > _LONGEST_RETRY_AFTER:
            raise ModelError(
                f"The server asks for a pause of {asked:.0f} s ({fault}). Run again after that; "
                "every reply so far is cached."
            ) from None
        self._pace.pause(asked)
        return max(0.0, asked) * random.uniform(1, 1.25)

    def _send(self, request: Request, sent: dict[str, Any]) -> Reply:
        """One attempt's reply, with where and how it was asked for."""
        try:
            body = self._server.post(request.path, request.body | sent)
            reply = request.read(body) if isinstance(request, Relayed) else read_reply(body)
        except Fault as fault:
            if not fault.generation:
                raise
            text = fault.generation.encode(errors="replace").decode()
            reply = Reply(text, "stop", provenance=read_origin({}))
        if "response_format" in sent:  # its kind, without the schema
            sent = {**sent, "response_format": sent["response_format"]["type"]}
        origin: Provenance = {
            **reply.provenance,
            "server": self._server.provider.name,
            "host": self._host,
            "sent": reply.provenance.get("sent", {}) | sent,
            "date": datetime.now(UTC).date().isoformat(),
            "strict": True,
        }
        if (asked_as := last_part(self._server.name)) != origin["served_as"]:
            origin["asked_as"] = asked_as
        return replace(reply, provenance=origin)

    def _count(self, prompt: str) -> float:
        # No interrupt stops this, since a reply that is paid for waits on it.
        try:
            probe = self._ask(Request(self._model, prompt, 16), 16, threading.Event())
        except ModelError:
            return math.inf  # a server that objects to a prompt does not cut it in silence
        return probe.usage.get("prompt_tokens", math.inf)


def _tokens_in(text: str) -> int:
    """An estimate on the high side."""
    return len(text.encode()) // 3 + _TEMPLATE_TOKENS


def _ran_out(reply: Reply, limit: int) -> bool:
    """Whether the limit left no answer, the stub of one after thinking, or part of a body."""
    if reply.finish_reason == "length":
        return reply.thought or bool(reply.body) or not reply.answer
    spent = reply.usage.get("completion_tokens", 0)  # some servers call this a normal stop
    return reply.thought and spent >= limit and not (reply.answer or reply.withheld)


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


class CutCheck:
    """Finds a server that cuts prompts in silence: there, a longer prompt counts the same.

    `count` gives the tokens that the server counts in a prompt, or infinity if it objects.
    """

    def __init__(self, url: str, count: Callable[[str], float]) -> None:
        self._url, self._count = url, count
        self._whole_bytes = 0.0  # prompts up to this size are known to arrive whole
        self._probing = threading.Lock()

    def check(self, prompt: str, counted: int) -> None:
        """Raise if the server cut this prompt. A count that looks too low costs a probe."""
        size = len(prompt.encode())  # a Chinese character is three bytes, and about one token
        at_usual_limit = any(abs(context - counted) <= 8 for context in _USUAL_CONTEXTS)
        too_few = counted < 0.75 * size / CHARS_PER_TOKEN
        if counted < 200 or not (at_usual_limit or too_few):
            return
        with self._probing:
            if size <= self._whole_bytes:
                return
            if abs(self._count(_ONE_TOKEN * _PADDING + prompt) - counted) > _NOISE:
                self._whole_bytes = size
            elif self._count("Say OK.") >= counted:
                self._whole_bytes = math.inf  # this server's counts mean nothing
            else:
                raise self._error(prompt, counted)

    def _context(self, counted: int) -> int:
        """Some versions cut to the context. Others cut to half of it, so they pass a bit more."""
        more = self._count(_ONE_TOKEN * int(1.3 * counted))
        context = 2 * counted if more > 1.05 * counted else counted
        return next((usual for usual in _USUAL_CONTEXTS if abs(usual - context) <= 16), context)

    def _error(self, prompt: str, counted: int) -> ModelError:
        size, context = len(prompt.encode()), self._context(counted)
        cure = option("context", context)
        if size > 1.2 * len(prompt):  # the news is fitted by characters, and these are large
            half_in_bytes = 3 * context // 2
            cure += f" and news_chars = {half_in_bytes * len(prompt) // size} in the profile"
        return ModelError(
            f"{self._url} cut a prompt of {size:,} bytes to {counted} tokens without saying so. "
            f"Enlarge its context (OLLAMA_CONTEXT_LENGTH for Ollama), or fit the news to it with "
            f"{cure}."
        )
