"""One HTTP exchange with a model server, within a deadline, with the key kept out of its text."""

import json
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import openai

from fsra.llm.credentials import Credential
from fsra.llm.faults import Fault, from_body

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
            threading.Thread(target=self._serve, name="fsra-courier", daemon=True).start()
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
    """The SDK's HTTP clients, used directly because its own layer adds half to a call's work.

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
    """Sends JSON to one base URL under one credential, from any number of threads."""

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
