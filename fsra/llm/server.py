"""One OpenAI-compatible server: where it is, what it serves, and what its faults mean."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from fsra.errors import ModelError, option, unknown, warn
from fsra.llm.credentials import Credential
from fsra.llm.faults import OPTIONS_IN_CURES, Fault, Then
from fsra.llm.names import listed_name, same_model
from fsra.llm.profile import Model
from fsra.llm.providers import PROVIDERS, provider_at
from fsra.llm.transport import Transport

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
