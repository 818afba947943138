"""One OpenAI-compatible server: how to reach it, what it serves, and what it takes."""

import json
import queue
import re
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from typing import Any, NoReturn

import openai

from fsra.errors import ModelError, option, unknown, warn
from fsra.llm.credentials import Credential, url_of
from fsra.llm.model import Model, is_default
from fsra.llm.providers import OTHER, PROVIDERS, last_part, listed_name, provider_at, same_model
from fsra.llm.request import RESPONSES, Request
from fsra.llm.responses import Fault, read_fault

_CONNECT_SECONDS, _LISTING_SECONDS, _FLEX_SECONDS = 10, 20, 900
_CALLS_A_CLIENT = 8  # a client checks all its connections at every call
_OWNERS = {provider.owner: provider for provider in PROVIDERS.values() if provider.owner}
# Other values of these, in a profile's `sampling`, would change who answers or what it costs.
_FIXED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("model", "models", "messages"), ()),
    **dict.fromkeys(("n", "best_of"), (1,)),
    "service_tier": ("default", "flex"),
}
_Jobs = queue.SimpleQueue[Callable[[], None] | None]


def _serve(jobs: _Jobs, idle: list[_Jobs]) -> None:
    while job := jobs.get():
        job()
        del job  # it holds the server, whose end stops this thread
        idle.append(jobs)


class Server:
    """A model's server, or the one at `base_url` in its place. Threads may share it.

    Attributes:
        provider: As far as the profile, the address or the list of models shows.
        timeout: The seconds that one whole call may take.
    """

    def __init__(self, model: Model, base_url: str | None) -> None:
        self.model, self.name, self.url = model, model.asked_as, url_of(model, base_url)
        self.provider = PROVIDERS.get(model.provider) or provider_at(self.url)
        is_slow = model.service_tier == "flex" and is_default(model.timeout)
        self.timeout = _FLEX_SECONDS if is_slow else model.timeout
        self._served: list[str] = []
        self._credential = Credential(model, base_url)
        self._free: list[openai.DefaultHttpxClient] = []
        self._idle: list[_Jobs] = []
        self._lock = threading.Lock()

    def post(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        """The JSON that answers a request for this model. A failure is a `Fault`."""
        return self._exchange(path, {"model": self.name, **body}, self.timeout)

    def _exchange(self, path: str, body: Mapping[str, Any] | None, seconds: float) -> Any:
        """A client's timeout starts again at each byte, so the wait is on a thread instead."""
        outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()
        deadline = time.monotonic() + seconds

        def work() -> None:
            try:
                outcomes.put(self._send(path, body, seconds, deadline))
            except Exception as error:  # the HTTP library differs between the SDK's versions
                outcomes.put(error)

        self._start(work)
        try:
            outcome = outcomes.get(timeout=seconds)
        except queue.Empty:
            outcome = TimeoutError()
        if not isinstance(outcome, Exception):
            return outcome
        if isinstance(outcome, Fault):
            raise outcome
        if time.monotonic() >= deadline or isinstance(outcome, TimeoutError):
            raise Fault(None, f"no whole answer within {seconds:g} s")
        cause = self._credential.scrubbed(str(outcome.__cause__ or outcome))
        raise Fault(None, f"connection failed ({cause})")

    def _start(self, work: Callable[[], None]) -> None:
        """Threads are reused, for speed. An executor's could keep the process from ending."""
        try:
            jobs = self._idle.pop()
        except IndexError:
            jobs = queue.SimpleQueue()
            name = "fsra-http"  # by which the bridge's guard tells our calls from an agent's
            threading.Thread(target=_serve, args=(jobs, self._idle), name=name, daemon=True).start()
            weakref.finalize(self, jobs.put, None)
        jobs.put(work)

    def _send(
        self, path: str, body: Mapping[str, Any] | None, seconds: float, deadline: float
    ) -> dict[str, Any]:
        with self._lock:
            if not self._free:
                self._free += [self._new_client()] * _CALLS_A_CLIENT
            client = self._free.pop()
        timeout = openai.Timeout(seconds, connect=min(_CONNECT_SECONDS, seconds))
        method, parts = "GET" if body is None else "POST", []
        try:
            with client.stream(method, self.url + path, json=body, timeout=timeout) as response:
                for part in response.iter_text():
                    if time.monotonic() > deadline:  # hanging up tells the server to stop
                        raise TimeoutError
                    parts.append(part)
        finally:
            self._free.append(client)
        content: Any = self._credential.scrubbed("".join(parts))
        with suppress(ValueError):
            content = json.loads(content)
        if response.status_code != 200 or not isinstance(content, dict) or content.get("error"):
            raise read_fault(response.status_code, content, response.headers)
        return content

    def _new_client(self) -> openai.DefaultHttpxClient:
        """The SDK's HTTP client, used directly because its own layer adds half to a call's work."""
        key = self._credential.key or "none"
        client = openai.DefaultHttpxClient()
        weakref.finalize(self, client.close)
        sdk = openai.OpenAI(base_url=self.url, api_key=key, http_client=client)
        client.headers.update({"Accept": "application/json", "User-Agent": sdk.user_agent})
        if self._credential.is_for_openai:
            # The SDK knows the headers that the environment asks for, such as OPENAI_PROJECT_ID.
            for name, value in sdk.default_headers.items():
                if isinstance(value, str) and not name.startswith("X-Stainless"):
                    client.headers[name] = value
        if self._credential.key or "Authorization" not in client.headers:
            client.headers["Authorization"] = f"Bearer {key}"
        return client

    def _models(self, prefix: str = "") -> list[dict[str, Any]]:
        listing = self._exchange(f"{prefix}/models", None, _LISTING_SECONDS).get("data")
        return [m for m in listing if isinstance(m, dict)] if isinstance(listing, list) else []

    def preflight(self) -> None:
        """Name a wrong URL or model before anything is bought. Not all servers list models."""
        try:
            models = self._models()
        except Fault as fault:
            if fault.status in (None, 429, 503) and fault.rule.attempts > 1:  # busy or loading
                raise
            if fault.status in (200, 404, 405):
                self._check_v1()
            models = []  # a key may be good for chat and not for this list
        by_name = {listed_name(model.get("id")): model for model in models}
        self._served = list(by_name)
        if not self.provider.domain:
            owners = (_OWNERS.get(str(model.get("owned_by"))) for model in models)
            self.provider = next(filter(None, owners), self.provider)
        own = by_name.get(listed_name(self.name)) or by_name.get(f"{self.name}:latest")
        if by_name and not own and self.provider.name != "azure":  # Azure lists no deployments
            # llama.cpp answers to any name, which would file its replies under the wrong model.
            if self.model.revision or self.provider.name in ("llama.cpp", "lmstudio"):
                raise self._wrong_model()
            warn(f"{self._wrong_model()} Trying it all the same.")
        elif last_day := (own or {}).get("shutdown_date") or self.model.retires_on:
            warn(
                f"{self.name} has the shutdown date {last_day}. After it, cached replies still "
                "replay, but no run can be finished or repeated."
            )

    def check_answered_by(self, served_as: str) -> None:
        """llama.cpp and LM Studio answer to any name, with whichever model they have loaded."""
        name = next((own for own in self._served if last_part(own) == served_as), None)
        if not name or same_model(name, self.name) or self.provider.name == "azure":
            return
        problem = f"{self.url} was asked for {self.name!r}, and {name!r} answered."
        if self.provider.domain:  # a hosted service refuses unknown names, so this is an alias
            warn(f"{problem} Its replies are filed under {self.model.name!r}.")
            return
        raise ModelError(
            f"{problem} Nothing was cached. Load the right model or, if this is the one, give "
            f'that as the model\'s name or set served_as = "{name}" in its profile.'
        )

    def _check_v1(self) -> None:
        try:
            is_there = not self.url.endswith("/v1") and bool(self._models("/v1"))
        except Fault as fault:
            is_there = fault.status == 401
        if is_there:
            raise ModelError(f"The base URL {self.url} lacks /v1. Use {self.url}/v1.") from None

    def _wrong_model(self, detail: str = "") -> ModelError:
        advice = "Check its name, and that this account may use it."
        if self.model.retires_on and self.model.retires_on <= date.today():
            advice = f"It was retired on {self.model.retires_on}. Choose another model."
        elif self._served and self.name not in self._served:
            nearest_first = sorted(self._served, key=lambda name: name[:4] != self.name[:4])
            advice = str(unknown("model", self.name, nearest_first[:30]))
        return ModelError(f"{self.url} does not serve {self.name!r}{detail}. {advice}")

    def stop_for(self, fault: Fault, cure: str = "") -> NoReturn:
        """Raise the error for a fault that no attempt will cure. The default `cure` is its own."""
        if fault.rule.then == "check model":
            raise self._wrong_model(f" ({fault})") from None
        if fault.rule.then == "check URL":
            self._check_v1()
        key_state = "was not accepted" if self._credential.key else "is missing"
        slots = {
            "key": f"{key_state}. {self._credential.cure}",
            "quota": f" ({fault.quota})" if fault.quota else "",
        }
        cure = cure or re.sub(r"{(\w+)}", lambda m: slots.get(m[1], option(m[1])), fault.rule.cure)
        message = f"{self.name} at {self.url} failed with {fault}. {cure}"
        raise ModelError(message.strip()) from None


class Parameters:
    """What is sent to a server beside a request's own body.

    Support is learnt from errors, since guessing it from names fails with each new model. Only what
    a service ignores in silence is taken from the table of providers.
    """

    def __init__(self, server: Server) -> None:
        self._server, self._model, service = server, server.model, server.provider
        self._rejected = set(service.ignores)
        if "response_format" in self._rejected:
            self._rejected |= {"json_schema", "json_object"}
        self._chosen = {"service_tier": self._model.service_tier, **self._model.sampling}
        for name, value in self._chosen.items():
            if value != "" and value not in _FIXED.get(name, (value,)):
                self._refuse(name, "it would change who answers, or what a call costs")
            if value != "" and name in self._rejected and name != "seed":
                self._refuse(name, f"{service.name} ignores it")
            if name == "temperature" and isinstance(value, int | float) and value > service.hottest:
                self._refuse(name, f"{service.name} lowers it to {service.hottest}")

    def of(self, request: Request, limit: int) -> dict[str, Any]:
        """The parameters for a request, with this limit on its reply."""
        sent, service = dict(request.model.sampling), self._server.provider
        # A project at OpenAI may default to a dearer tier, so the priced one is asked for.
        is_tiered = service.flex_share < 1 or (service is OTHER and self._model.cost(1, 1))
        if self._chosen["service_tier"] or is_tiered:
            sent["service_tier"] = self._chosen["service_tier"] or "default"
        sent = {name: value for name, value in sent.items() if name not in self._rejected}
        if isinstance(sent.get("seed"), int):
            sent["seed"] += request.repeat
        # Ollama ignores max_completion_tokens, so the older name goes first.
        limit_name = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        if not request.has_limit:
            sent["max_output_tokens" if request.path == RESPONSES else limit_name] = limit
        if request.schema and "json_schema" not in self._rejected:
            schema = {"name": "answer", "strict": True, "schema": request.schema}
            sent["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif request.schema and "json_object" not in self._rejected:
            sent["response_format"] = {"type": "json_object"}
        return sent

    def spare(self, fault: Fault, sent: dict[str, Any]) -> bool:
        """Do without the parameter that `fault` names. Gives whether there was one to spare."""
        words = [fault.param.split(".")[0], *re.findall(r"[a-z_]+", fault.message.lower())]
        words = ["response_format" if word.startswith("json_") else word for word in words]
        name = next((word for word in words if word in sent), None)
        if name is None or name in ("max_completion_tokens", "max_output_tokens"):
            return False
        if name == "response_format":
            name = sent[name]["type"]
        elif name != "max_tokens" and (value := self._chosen[name]) != "":
            no_effort = option("reasoning_effort", "none")
            hint = f" Some reasoning models take one only with {no_effort}."
            hint = hint if name == "temperature" else ""
            # No service promises to honour a seed, so no result can rest on one.
            if not (is_default(value) or name == "seed"):
                self._refuse(name, str(fault), hint)
            warn(
                f"{self._model.name} does not take {name} = {value}, so it runs at its own "
                f"default.{hint}"
            )
        self._rejected.add(name)
        return True

    def _refuse(self, name: str, cause: str, hint: str = "") -> NoReturn:
        raise ModelError(
            f"{self._model.name} does not take {name} = {self._chosen[name]!r} ({cause}). It is "
            f"not dropped, because you set it. Change it or leave it out.{hint}"
        ) from None
