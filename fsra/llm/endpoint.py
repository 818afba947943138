"""From a request to a sound reply: retries, rejected parameters and replies that hold nothing."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from fsra.errors import ModelError, option, warn
from fsra.files import canonical
from fsra.llm.faults import ATTEMPTS, Fault, Then
from fsra.llm.model import Model
from fsra.llm.origins import host_of
from fsra.llm.parameters import Parameters, as_recorded
from fsra.llm.providers import Provider, last_part, provider_at
from fsra.llm.request import PROMPT_FILTERED, Provenance, Reply, Request, Usage
from fsra.llm.responses import BROKEN_OFF, Response, read_response, read_vectors
from fsra.llm.retries import Pace, Retries, fault_of
from fsra.llm.server import Server
from fsra.llm.spend import Budget, Charge
from fsra.llm.token_limits import CutCheck, TokenLimits

HEADROOM = 2  # times the largest output or bill so far, where nothing else bounds the next
MOST_TOKENS = 32_768  # what a reasoning model may need: the most that a limit is raised to


class Meter:
    """Reserves each attempt's worst case, and raises it when a bill shows that it was too low."""

    def __init__(
        self, model: Model, budget: Budget, appetite: TokenLimits, service: Provider
    ) -> None:
        self._model, self._budget, self._appetite = model, budget, appetite
        self._thinks_apart = service.thinks_apart
        self._markup = 1.0  # the most that a stated cost has been, over that at our prices
        self._dearest = 0.0  # the most that was billed for a call that we took to be free
        self._trusted = not (model.cost(1, 1) or service.domain)
        self._trial = threading.Lock()

    def _worst(self, most_input: int, limit: int) -> float | None:
        if self._dearest:
            return HEADROOM * self._dearest
        overrun = self._appetite.longest_overrun
        if limit and (self._thinks_apart or overrun):
            room = min(MOST_TOKENS, self._model.context or MOST_TOKENS)
            limit = max(limit, room, HEADROOM * overrun)
        cost = self._model.cost(most_input, limit, written_tokens=most_input)
        return None if cost is None else cost * self._markup

    @contextmanager
    def _alone_at_first(self) -> Iterator[None]:
        """Paid calls go one at a time until a bill has shown how this model is charged."""
        with self._trial:
            if not self._trusted:
                yield
                return
        yield

    @contextmanager
    def attempt(self, most_input: int, limit: int, go_on: Callable[[], None]) -> Iterator[Charge]:
        """Wait for room under the cap. `go_on` may then still raise, at no cost."""
        worst_now = partial(self._worst, most_input, limit)
        with self._alone_at_first(), self._budget.reserve(worst_now) as charge:
            worst = charge.amount
            charge.amount = 0.0
            go_on()
            charge.amount = worst
            try:
                yield charge
            except Fault as fault:
                if not fault.maybe_billed:
                    charge.amount = 0.0
                raise

    def settle(self, charge: Charge, reply: Reply, limit: int) -> None:
        """Charge what the reply cost. If it does not say, the worst case stands."""
        cost = reply.cost(self._model)
        self._appetite.note_output(reply.usage.get("completion_tokens", 0), limit)
        if cost is not None:
            charge.amount = cost
            if listed := reply.listed_cost(self._model):
                self._markup = max(self._markup, cost / listed)
            elif not self._model.cost(1, 1):
                self._dearest = max(self._dearest, cost)
        self._trusted = self._trusted or not reply.withheld


FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0
LONGEST_RETRY_AFTER = 900.0
_MOST_SILENCES = 3
_TEMPLATE_TOKENS = 64
_DEARER_TIERS = ("priority", "fast")


class Stopped(Exception):
    """The run was interrupted, or another call failed."""


def _tokens_in(text: str) -> int:
    """An estimate on the high side."""
    return len(text.encode()) // 3 + _TEMPLATE_TOKENS


class Endpoint:
    """Shared by a model's calls, so that what one learns about the server serves them all."""

    def __init__(
        self, model: Model, base_url: str | None, budget: Budget, cache: Path | None = None
    ) -> None:
        self._model = model
        self._appetite = TokenLimits(model, cache)
        self._server = Server(model, base_url)
        budget.check(model, bool(provider_at(self._server.url).domain), moved=bool(base_url))
        self._meter = Meter(model, budget, self._appetite, self._server.provider)
        self._parameters = Parameters(self._server)
        self._host = host_of(model, base_url)
        self._dearer_tier = ""
        self._pace = Pace(model.requests_per_minute, model.tokens_per_minute)
        self._retries = Retries(self._pace, FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER)
        self._cuts = CutCheck(self._server.url, self._count)

    def preflight(self) -> None:
        """A server that is not there is reported at once; one that is loading gets a minute."""

        def used_up(state: RetryCallState) -> bool:
            return state.attempt_number >= (ATTEMPTS if fault_of(state).status else 3)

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
        most = self._most_room(request)
        limit = min(self._appetite.limit_for(request.max_tokens), most)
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
            f"{self._model.name} used up its token limit on thinking, and is asked again with a "
            f"higher one. Later calls start from that. To pay for no such attempt, raise {tokens} "
            f"or lower {effort}."
        )
        limit = min(4 * limit, most)
        self._appetite.raise_limit(request.max_tokens, limit)
        return limit

    def _ask(self, request: Request, limit: int, stop: threading.Event) -> tuple[Reply, bool]:
        """A reply, and whether the model thought first."""
        while True:
            sent = self._parameters.of(request, limit)
            try:
                return self._retries.call(partial(self._attempt, request, sent, limit, stop), stop)
            except Fault as fault:
                if fault.rule.then is Then.SKIP_PROMPT:
                    return Reply("", PROMPT_FILTERED), False
                if fault.rule.then is Then.MORE_ROOM:
                    return Reply("", "length"), True
                if not self._parameters.adjust(fault, sent):
                    raise self._server.explain(fault) from None

    def _attempt(
        self, request: Request, sent: dict[str, Any], limit: int, stop: threading.Event
    ) -> tuple[Reply, bool]:
        if stop.wait(self._pace.book(_tokens_in(request.prompt) + limit)):
            raise Stopped
        # No token is shorter than a byte.
        most_input = len((request.prompt + canonical(request.schema)).encode()) + _TEMPLATE_TOKENS
        with self._meter.attempt(most_input, limit, partial(self._go_on, stop)) as charge:
            response = self._chat({"messages": request.messages, **sent})
            if response.service_tier in _DEARER_TIERS and "cost" not in response.usage:
                self._dearer_tier = response.service_tier
            provenance = self._provenance(response, sent)
            reply = Reply(response.text, response.finish_reason, response.usage, provenance)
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

    def _chat(self, body: dict[str, Any]) -> Response:
        try:
            return read_response(self._server.chat(body))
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
        text, stop = "".join(texts), threading.Event()
        most_input = len(text.encode())

        def attempt() -> list[list[float]]:
            stop.wait(self._pace.book(_tokens_in(text)))
            with self._meter.attempt(most_input, 0, partial(self._go_on, stop)) as charge:
                vectors, tokens = read_vectors(self._server.embeddings(texts), len(texts))
                charge.amount = self._model.cost(tokens or most_input, 0)
                return vectors

        try:
            return self._retries.call(attempt, stop)
        except Fault as fault:
            raise self._server.explain(fault) from None


def _ran_out(reply: Reply, thought: bool, limit: int) -> bool:
    """Whether the limit left no answer, or only the stub of one after the thinking."""
    if reply.finish_reason == "length":
        return thought or not reply.answer
    spent = reply.usage.get("completion_tokens", 0)  # some servers call this a normal stop
    return thought and spent >= limit and not (reply.answer or reply.withheld)
