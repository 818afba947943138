"""From a request to a sound reply: retries, rejected parameters and replies that hold nothing."""

import math
import random
import threading
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from typing import Any

from fsra.errors import ModelError
from fsra.files import canonical
from fsra.llm.faults import Fault, from_body
from fsra.llm.profile import Model
from fsra.llm.request import CHARS_PER_TOKEN, PROMPT_FILTERED, Reply, Request
from fsra.llm.server import Server
from fsra.llm.spend import Budget

ATTEMPTS = 10
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0
LONGEST_RETRY_AFTER = 900.0
MOST_TOKENS = 32_768  # the most that a reasoning model's limit is raised to
_MORE_ROOM = (
    "{} used its whole token limit on thinking, and is asked again with a higher one. To pay only "
    "once, raise report_tokens and decision_tokens in its profile."
)


class Stopped(Exception):
    """The run was interrupted, or another call failed."""


class Endpoint:
    """Shared by a model's calls, so that what one learns about the server serves them all."""

    def __init__(self, model: Model, base_url: str | None, budget: Budget) -> None:
        budget.check_priced(model)
        self._model, self._budget = model, budget
        self._server = Server(model, base_url)
        self._rejected: set[str] = set()
        self._resume_at = 0.0
        self._uncut_chars = 0.0  # prompts up to this length are known to arrive whole
        self._probing = threading.Lock()

    def preflight(self) -> None:
        for attempt in count(1):
            try:
                return self._server.preflight()
            except Fault as fault:
                # A server that is not there is reported at once; one that is loading gets a minute.
                if attempt >= (3 if fault.status is None else ATTEMPTS):
                    raise self._server.explain(fault) from None
                time.sleep(FIRST_PAUSE * (attempt**2 if fault.status else 1) / 2)

    def complete(self, request: Request, stop: threading.Event) -> Reply:
        limit, empty = request.max_tokens, 0
        while True:
            reply, thought = self._ask(request, limit, stop)
            if reply.answer or reply.withheld:
                break
            spent = reply.usage.get("completion_tokens", 0)
            if reply.finish_reason == "length" or (thought and spent >= limit):
                if limit >= MOST_TOKENS:
                    raise ModelError(
                        f"{self._model.name} used all {limit} tokens without answering. Lower its "
                        "reasoning effort under [sampling] in its profile, or raise the limits."
                    )
                # For this request alone, or other replies would depend on the order of arrival.
                limit = min(4 * limit, MOST_TOKENS)
                warnings.warn(_MORE_ROOM.format(self._model.name), stacklevel=1)
            elif (empty := empty + 1) == 3:
                break  # the model has nothing to say, which is counted as unreadable
        self._check_uncut(request, reply, stop)
        return reply

    def _settings(self, request: Request, limit: int) -> dict[str, Any]:
        settings = {k: v for k, v in request.model.sampling.items() if k not in self._rejected}
        if isinstance(settings.get("seed"), int):
            settings["seed"] += request.repeat
        # Ollama ignores max_completion_tokens, so the older name goes first.
        settings["max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"] = (
            limit
        )
        if request.schema and "json_schema" not in self._rejected:
            schema = {"name": "answer", "strict": True, "schema": request.schema}
            settings["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif request.schema and "json_object" not in self._rejected:
            settings["response_format"] = {"type": "json_object"}
        return settings

    def _ask(self, request: Request, limit: int, stop: threading.Event) -> tuple[Reply, bool]:
        failures = 0
        while True:
            if stop.wait(max(0.0, self._resume_at - time.monotonic())):
                raise Stopped
            settings = self._settings(request, limit)
            try:
                return self._attempt(request, settings, limit, stop)
            except Fault as caught:
                fault = caught
            if fault.filtered:
                return Reply("", PROMPT_FILTERED), False
            rejected = fault.rejected(settings)
            if not fault.fatal and rejected and rejected != "max_completion_tokens":
                is_format = rejected == "response_format"
                self._rejected.add(settings[rejected]["type"] if is_format else rejected)
                continue
            failures += 1
            self._back_off(fault, failures, stop)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        most_input, failures = sum(len(text.encode()) for text in texts), 0
        while True:
            with self._budget.reserve(self._model.cost(most_input, 0)) as charge:
                try:
                    vectors, tokens = _read_vectors(self._server.embeddings(texts), len(texts))
                    charge.amount = self._model.cost(tokens or most_input, 0)
                    return vectors
                except Fault as caught:
                    fault = caught
                    charge.amount = charge.amount if fault.maybe_billed else 0.0
            failures += 1
            self._back_off(fault, failures, threading.Event())

    def _back_off(self, fault: Fault, failures: int, stop: threading.Event) -> None:
        """Wait for the next attempt, or raise if another would not help."""
        # A page in place of JSON is seldom a passing fault.
        most = 4 if fault.status == 200 else ATTEMPTS
        if fault.fatal or not fault.transient or failures >= most:
            raise self._server.explain(fault)
        if fault.retry_after is None:
            pause = min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** (failures - 1))
            stop.wait(pause * random.uniform(0.5, 1))
        elif fault.retry_after > LONGEST_RETRY_AFTER:
            raise ModelError(
                f"{self._server.url} asks for a pause of {fault.retry_after:.0f} s ({fault}). "
                "Run again after that; every reply so far is cached."
            )
        else:
            self._resume_at = max(self._resume_at, time.monotonic() + fault.retry_after)
            stop.wait(max(0.0, fault.retry_after) * random.uniform(1, 1.25))

    def _attempt(
        self, request: Request, settings: dict[str, Any], limit: int, stop: threading.Event
    ) -> tuple[Reply, bool]:
        # No token is shorter than a byte; the rest allows for the chat template.
        most_input = len(request.prompt.encode()) + len(canonical(request.schema)) + 64
        with self._budget.reserve(self._model.cost(most_input, limit)) as charge:
            worst, charge.amount = charge.amount, 0.0
            if stop.is_set():
                raise Stopped
            try:
                body = self._server.chat({"messages": request.messages, **settings})
                reply, thought = _read(body)
            except Fault as fault:
                if fault.maybe_billed:
                    charge.amount = worst
                raise
            charge.amount = reply.cost(self._model) if reply.usage else worst
        if "response_format" in settings:
            settings = {**settings, "response_format": settings["response_format"]["type"]}
        provenance = {
            "server": self._server.kind,
            "served_as": str(body.get("model") or "").replace("\\", "/").rsplit("/", 1)[-1],
            "fingerprint": str(body.get("system_fingerprint") or ""),
            "sent": settings,
            "date": datetime.now(UTC).date().isoformat(),
        }
        return replace(reply, provenance=provenance), thought

    def _check_uncut(self, request: Request, reply: Reply, stop: threading.Event) -> None:
        """Ollama cuts a long prompt in silence. The proof is that a longer one counts no more."""
        counted, length = reply.usage.get("prompt_tokens", 0), len(request.prompt)
        at_usual_limit = any(0 <= 2**power - counted <= 8 for power in range(10, 18))
        if counted < 200 or not (at_usual_limit or counted < 0.75 * length / CHARS_PER_TOKEN):
            return

        def count(prompt: str) -> float:
            try:
                probe, _ = self._ask(Request(request.model, prompt, 16), 16, stop)
            except ModelError:
                return math.inf  # a server that objects to a prompt does not cut it in silence
            return probe.usage.get("prompt_tokens", math.inf)

        with self._probing:
            if length <= self._uncut_chars:
                return
            if count("padding " * 200 + request.prompt) > counted + 100:
                self._uncut_chars = length
            elif count("Say OK.") >= counted:
                self._uncut_chars = math.inf  # this server's counts mean nothing
            else:
                raise ModelError(
                    f"{self._server.url} cut a prompt of about {length // CHARS_PER_TOKEN} tokens "
                    f"to {counted} without saying so. Enlarge its context (OLLAMA_CONTEXT_LENGTH "
                    f"for Ollama), or fit the news to it with --context {counted}."
                )


def _read(body: dict[str, Any]) -> tuple[Reply, bool]:
    """The reply in a response, and whether the model thought first. The SDK checks none of it."""
    try:
        choice = body["choices"][0]
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise from_body(200, choice.get("error") or "the generation failed", {})
        finish = str(choice.get("finish_reason") or "stop")
        message = choice.get("message", {}) if finish == "content_filter" else choice["message"]
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        if message.get("refusal"):
            text, finish = message["refusal"], "refusal"
        usage = _usage(body.get("usage") or {})
        text = text.encode(errors="replace").decode()  # a cut reply can end in half a character
    except (KeyError, IndexError, TypeError, AttributeError):
        raise Fault(200, "a response that holds no reply") from None
    thought = message.get("reasoning") or message.get("reasoning_content") or text
    return Reply(text, finish, usage), bool(thought or usage.get("reasoning_tokens"))


def _read_vectors(body: dict[str, Any], count: int) -> tuple[list[list[float]], int]:
    """The vectors in the order of their texts, and the tokens that were billed."""
    try:
        rows = sorted(body["data"], key=lambda row: row.get("index", 0))
        vectors = [[float(x) for x in row["embedding"]] for row in rows]
        tokens = int((body.get("usage") or {}).get("prompt_tokens") or 0)
    except (KeyError, TypeError, ValueError, AttributeError):
        vectors, tokens = [], 0
    if len(vectors) != count or not all(0 < math.hypot(*v) < math.inf for v in vectors):
        raise Fault(200, "a response that lacks a vector for some text")
    return vectors, tokens


def _usage(usage: dict[str, Any]) -> dict[str, int]:
    if not all(isinstance(usage.get(n), int) for n in ("prompt_tokens", "completion_tokens")):
        return {}
    details = {
        "cached_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        "reasoning_tokens": (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
    }
    return {
        "prompt_tokens": usage["prompt_tokens"],
        "completion_tokens": usage["completion_tokens"],
        **{name: n for name, n in details.items() if isinstance(n, int) and n > 0},
    }
