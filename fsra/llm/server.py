"""One OpenAI-compatible server: where it is, what it serves, and what its faults mean."""

import json
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any, NamedTuple

import openai

from fsra.errors import ModelError, option, unknown, warn
from fsra.llm.credentials import Credential
from fsra.llm.faults import OPTIONS_IN_CURES, Fault, Then, from_body
from fsra.llm.model import Model
from fsra.llm.providers import PROVIDERS, listed_name, provider_at, same_model

_LONGEST_CONNECT = 10
_LONGEST_IDLE = 10
_CALLS_A_CLIENT = 8
_TELEMETRY = "X-Stainless"


class _Answer(NamedTuple):
    status: int
    text: str
    headers: Mapping[str, str]


class _Couriers:
    """Threads that are reused, since starting one costs a third of a call's own work.

    Unlike an executor's, one that a server holds up does not keep the process from ending.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def start(self, job: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()
        self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=_LONGEST_IDLE)
            except queue.Empty:
                if self._idle.acquire(blocking=False):  # or a job is on its way
                    return
            else:
                job()
                self._idle.release()


class _Clients:
    """The SDK's HTTP clients, used directly because its own layer adds a third to a call's work.

    Each takes only a few calls at once, since it checks all its connections at every call.
    """

    def __init__(self, url: str, credential: Credential) -> None:
        self._url, self._credential = url, credential
        self._free: list[openai.DefaultHttpxClient] = []
        self._lock = threading.Lock()

    def _new(self) -> openai.DefaultHttpxClient:
        key = self._credential.key or "none"
        client = openai.DefaultHttpxClient()
        weakref.finalize(self, client.close)
        sdk = openai.OpenAI(base_url=self._url, api_key=key, http_client=client)
        client.headers.update({"Accept": "application/json", "User-Agent": sdk.user_agent})
        if self._credential.is_for_openai:
            # The SDK knows the headers that the environment asks for, such as OPENAI_PROJECT_ID.
            for name, value in sdk.default_headers.items():
                if isinstance(value, str) and not name.startswith(_TELEMETRY):
                    client.headers[name] = value
        if self._credential.key or "Authorization" not in client.headers:
            client.headers["Authorization"] = f"Bearer {key}"
        return client

    @contextmanager
    def lend(self) -> Iterator[openai.DefaultHttpxClient]:
        with self._lock:
            if not self._free:
                self._free += [self._new()] * _CALLS_A_CLIENT
            client = self._free.pop()
        try:
            yield client
        finally:
            self._free.append(client)


class Transport:
    def __init__(self, url: str, credential: Credential) -> None:
        self._url = url
        self._credential = credential
        self._couriers = _Couriers()
        self._clients = _Clients(url, credential)

    def exchange(self, path: str, body: Mapping[str, Any] | None, seconds: float) -> dict[str, Any]:
        """The JSON object that answers a POST of `body`, or a GET. Anything else is a `Fault`."""
        answer = self._within(seconds, path, body)
        text = self._credential.scrubbed(answer.text)
        try:
            content = json.loads(text)
        except ValueError:
            content = text
        if answer.status != 200 or not isinstance(content, dict) or content.get("error"):
            raise from_body(answer.status, content, answer.headers)
        return content

    def _within(self, seconds: float, path: str, body: Mapping[str, Any] | None) -> _Answer:
        """The client's timeout starts again at each byte, so the wait is on a thread instead."""
        outcomes: queue.SimpleQueue[_Answer | Exception] = queue.SimpleQueue()
        deadline = time.monotonic() + seconds

        def work() -> None:
            try:
                with self._clients.lend() as client:
                    answer = _send(client, self._url + path, body, seconds, deadline)
                outcomes.put(answer)
            except Exception as error:  # the HTTP library differs between the SDK's versions
                outcomes.put(error)

        self._couriers.start(work)
        try:
            outcome = outcomes.get(timeout=seconds)
        except queue.Empty:
            outcome = TimeoutError()
        if isinstance(outcome, _Answer):
            return outcome
        if time.monotonic() >= deadline or isinstance(outcome, TimeoutError):
            raise Fault(None, f"no whole answer within {seconds:g} s")
        cause = self._credential.scrubbed(str(outcome.__cause__ or outcome))
        raise Fault(None, f"connection failed ({cause})")


def _send(
    client: openai.DefaultHttpxClient,
    url: str,
    body: Mapping[str, Any] | None,
    seconds: float,
    deadline: float,
) -> _Answer:
    timeout = openai.Timeout(seconds, connect=min(_LONGEST_CONNECT, seconds))
    method = "GET" if body is None else "POST"
    with client.stream(method, url, json=body, timeout=timeout) as response:
        parts = []
        for part in response.iter_text():
            if time.monotonic() > deadline:  # hanging up tells the server to stop
                raise TimeoutError
            parts.append(part)
        return _Answer(response.status_code, "".join(parts), response.headers)


_LISTING_SECONDS = 20
_OWNERS = {provider.owner: provider for provider in PROVIDERS.values() if provider.owner}


class Server:
    def __init__(self, model: Model, base_url: str | None) -> None:
        self.model = model
        self.url = model.url(base_url)
        self.name = model.asked_as
        self.served: list[str] = []
        self.provider = PROVIDERS.get(model.provider) or provider_at(self.url)
        self._credential = Credential(model, base_url)
        self._transport = Transport(self.url, self._credential)

    @property
    def kind(self) -> str:
        return self.provider.name

    def _post(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        return self._transport.exchange(path, {"model": self.name, **body}, self.model.patience)

    def chat(self, body: Mapping[str, Any]) -> dict[str, Any]:
        return self._post("/chat/completions", body)

    def embeddings(self, texts: Sequence[str]) -> dict[str, Any]:
        return self._post("/embeddings", {"input": list(texts), "encoding_format": "float"})

    def _models(self, prefix: str = "") -> list[dict[str, Any]]:
        listing = self._transport.exchange(f"{prefix}/models", None, _LISTING_SECONDS).get("data")
        return [m for m in listing if isinstance(m, dict)] if isinstance(listing, list) else []

    def preflight(self) -> None:
        """Name a wrong URL or model before anything is bought. Not all servers list models."""
        try:
            models = self._models()
        except Fault as fault:
            if fault.status in (None, 429, 503) and fault.rule.attempts > 1:  # busy or loading
                raise
            if fault.status in (200, 404, 405) and self._answers_under_v1():
                raise self._missing_v1() from None
            models = []  # a key may be good for chat and not for this list
        by_name = {listed_name(model.get("id")): model for model in models}
        self.served = list(by_name)
        if not self.provider.domain:
            owners = (_OWNERS.get(str(model.get("owned_by"))) for model in models)
            self.provider = next(filter(None, owners), self.provider)
        own = by_name.get(listed_name(self.name)) or by_name.get(f"{self.name}:latest")
        if self.served and not own and self.kind != "azure":  # Azure lists no deployments
            # llama.cpp answers to any name, which would file its replies under the wrong model.
            if self.model.revision or self.kind in ("llama.cpp", "lmstudio"):
                raise self._wrong_model()
            warn(f"{self._wrong_model()} Trying it all the same.")
        elif last_day := (own or {}).get("shutdown_date") or self.model.retires_on:
            warn(
                f"{self.name} has the shutdown date {last_day}. After it, cached replies still "
                "replay, but no run can be finished or repeated."
            )

    def check_answered_by(self, name: str) -> None:
        """llama.cpp and LM Studio answer to any name, with whichever model they have loaded."""
        if name not in self.served or same_model(name, self.name) or self.kind == "azure":
            return
        problem = f"{self.url} was asked for {self.name!r}, and {name!r} answered."
        if self.provider.domain:  # a hosted service refuses unknown names, so this is an alias
            warn(f"{problem} Its replies are filed under {self.model.name!r}.")
            return
        raise ModelError(
            f"{problem} Nothing was cached. Load the right model or, if this is the one, give "
            f'that as the model\'s name or set served_as = "{name}" in its profile.'
        )

    def _answers_under_v1(self) -> bool:
        try:
            return not self.url.endswith("/v1") and bool(self._models("/v1"))
        except Fault as fault:
            return fault.status == 401

    def _missing_v1(self) -> ModelError:
        return ModelError(f"The base URL {self.url} lacks /v1. Use {self.url}/v1.")

    def _wrong_model(self, detail: str = "") -> ModelError:
        advice = "Check its name, and that this account may use it."
        if self.model.retires_on and self.model.retires_on <= date.today():
            advice = f"It was retired on {self.model.retires_on}. Choose another model."
        elif self.served and self.name not in self.served:
            nearest_first = sorted(self.served, key=lambda name: name[:4] != self.name[:4])
            advice = str(unknown("model", self.name, nearest_first[:30]))
        return ModelError(f"{self.url} does not serve {self.name!r}{detail}. {advice}")

    def explain(self, fault: Fault) -> ModelError:
        """The error for a fault that another attempt will not cure."""
        if fault.rule.then is Then.CHECK_MODEL:
            return self._wrong_model(f" ({fault})")
        if fault.rule.then is Then.CHECK_ADDRESS and self._answers_under_v1():
            return self._missing_v1()
        key_state = "was not accepted" if self._credential.key else "is missing"
        cure = fault.rule.cure.format(
            key=f"{key_state}. {self._credential.cure}",
            quota=f" ({fault.quota})" if fault.quota else "",
            **{name: option(name) for name in OPTIONS_IN_CURES},
        )
        return ModelError(f"{self.name} at {self.url} failed with {fault}. {cure}".strip())
