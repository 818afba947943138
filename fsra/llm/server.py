"""One OpenAI-compatible server: what it serves, what it takes, and what its faults mean."""

import math
import threading
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any, NoReturn

from fsra.errors import ModelError, option, unknown, warn
from fsra.llm.credentials import Credential
from fsra.llm.faults import OPTIONS_IN_CURES, Fault, Then
from fsra.llm.model import Model, is_default
from fsra.llm.providers import OTHER, PROVIDERS, listed_name, provider_at, same_model
from fsra.llm.relay import RESPONSES, Relayed
from fsra.llm.request import CHARS_PER_TOKEN, Request
from fsra.llm.transport import Transport

_LISTING_SECONDS = 20
_USUAL_CONTEXTS = [2**power for power in range(10, 18)]
_ONE_TOKEN = " the"
_PADDING = 400  # tokens
_NOISE = 100  # counts closer than this are the same
_OWNERS = {provider.owner: provider for provider in PROVIDERS.values() if provider.owner}
# Other values of these, in a profile's `sampling`, would change who answers or what it costs.
_FIXED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("model", "models", "messages"), ()),
    **dict.fromkeys(("n", "best_of"), (1,)),
    "service_tier": ("default", "flex"),
}


class Server:
    """A model's server, or the one at `base_url` in its place."""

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
        """The provider's name, as far as its address or its list of models shows."""
        return self.provider.name

    def post(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        """The JSON that answers a request for this model. A failure is a `Fault`."""
        return self._transport.exchange(path, {"model": self.name, **body}, self.model.patience)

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

    def explain(self, fault: Fault, request: Request | None = None) -> ModelError:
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
        if isinstance(request, Relayed):
            if fault.rule.then is Then.DROP_PARAMETER or "Responses API" in cure:
                cure = "Correct the agent's request, or choose a model that takes it."
            elif fault.rule.then is Then.CHECK_ADDRESS and request.path == RESPONSES:
                cure = "The server may lack the Responses API. Have the agent use chat completions."
        return ModelError(f"{self.name} at {self.url} failed with {fault}. {cure}".strip())


class Parameters:
    """Support is learnt from errors, since guessing it from names fails with each new model.

    Only what a service ignores in silence is taken from the table of providers.
    """

    def __init__(self, server: Server) -> None:
        self._server, self._model = server, server.model
        self._rejected = set(server.provider.ignores)
        if "response_format" in self._rejected:
            self._rejected |= {"json_schema", "json_object"}
        self._chosen = {"service_tier": self._model.service_tier, **self._model.sampling}
        for name, value in self._chosen.items():
            if value != "" and value not in _FIXED.get(name, (value,)):
                self._refuse(name, "it would change who answers, or what a call costs")
            if value != "" and name in self._rejected and name != "seed":
                self._refuse(name, f"{server.kind} ignores it")
            if (
                name == "temperature"
                and isinstance(value, int | float)
                and value > server.provider.hottest
            ):
                self._refuse(name, f"{server.kind} lowers it to {server.provider.hottest}")

    def _tier(self) -> str:
        """A project at OpenAI may default to a dearer tier, so the priced one is asked for."""
        provider = self._server.provider
        is_tiered = provider.flex_share < 1 or (provider is OTHER and self._model.cost(1, 1))
        return str(self._chosen["service_tier"] or ("default" if is_tiered else ""))

    def of(self, request: Request, limit: int) -> dict[str, Any]:
        """What the kit sends beside a request's own body."""
        sent = dict(request.model.sampling)
        if tier := self._tier():
            sent["service_tier"] = tier
        sent = {name: value for name, value in sent.items() if name not in self._rejected}
        if isinstance(sent.get("seed"), int):
            sent["seed"] += request.repeat
        # Ollama ignores max_completion_tokens, so the older name goes first.
        limit_name = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        if not (isinstance(request, Relayed) and request.has_limit):
            sent["max_output_tokens" if request.path == RESPONSES else limit_name] = limit
        if request.schema and "json_schema" not in self._rejected:
            schema = {"name": "answer", "strict": True, "schema": request.schema}
            sent["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif request.schema and "json_object" not in self._rejected:
            sent["response_format"] = {"type": "json_object"}
        return sent

    def adjust(self, fault: Fault, sent: dict[str, Any]) -> bool:
        """Do without the parameter that `fault` names. Returns whether there was one to spare."""
        name = fault.rejected(sent)
        if name is None or name in ("max_completion_tokens", "max_output_tokens"):
            return False
        if name == "response_format":
            name = sent[name]["type"]
        elif name != "max_tokens" and self._chosen[name] != "":
            self._announce(name, fault)
        self._rejected.add(name)
        return True

    def _announce(self, name: str, fault: Fault) -> None:
        value, hint = self._chosen[name], ""
        if name == "temperature":
            hint = (
                f" Some reasoning models take one only with {option('reasoning_effort', 'none')}."
            )
        # No service promises to honour a seed, so no result can rest on one.
        if not (is_default(value) or name == "seed"):
            self._refuse(name, str(fault), hint)
        warn(
            f"{self._model.name} does not take {name} = {value}, so it runs at its own default."
            f"{hint}"
        )

    def _refuse(self, name: str, cause: str, hint: str = "") -> NoReturn:
        raise ModelError(
            f"{self._model.name} does not take {name} = {self._chosen[name]!r} ({cause}). It is "
            f"not dropped, because you set it. Change it or leave it out.{hint}"
        ) from None


def as_recorded(sent: dict[str, Any]) -> dict[str, Any]:
    """The parameters for a reply's provenance, with the kind of format in place of its schema."""
    if "response_format" in sent:
        return {**sent, "response_format": sent["response_format"]["type"]}
    return sent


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
