"""One OpenAI-compatible server: single attempts, and the check before the first of them."""

import json
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any
from urllib.parse import urlsplit

import openai

from fsra.errors import ModelError, unknown
from fsra.llm.faults import Fault, from_body
from fsra.llm.profile import Model, check_url

OPENAI = "https://api.openai.com/v1"
_HOSTS = {"openai.com": "openai", "azure.com": "azure", "openrouter.ai": "openrouter"}
_OWNERS = {"llamacpp": "llama.cpp", "vllm": "vllm", "library": "ollama"}


class Server:
    def __init__(self, model: Model, base_url: str | None) -> None:
        url = base_url or model.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI
        check_url(url)
        self.model, self.url = model, url.rstrip("/")
        self.name = model.served_as or model.name
        self.served: list[str] = []
        host = urlsplit(url).hostname or ""
        self.kind = next(
            (kind for end, kind in _HOSTS.items() if host.endswith(f".{end}") or host == end),
            "other",
        )
        self._key = os.environ.get(model.api_key_env, "").strip()
        if not self._key and self.kind != "other":
            raise ModelError(f"{host} needs an API key. Set {model.api_key_env} to yours.")
        if not re.fullmatch(r"[!-~]*", self._key):
            raise ModelError(
                f"{model.api_key_env} holds a space or a character that no API key has. "
                "Copy the key again."
            )
        # The client's own retries would multiply ours unseen.
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(model.timeout, connect=min(10, model.timeout)),
        )

    def _scrubbed(self, text: str) -> str:
        # Shorter keys are placeholders for local servers, such as "ollama", and may be real words.
        return text.replace(self._key, "[API key]") if len(self._key) >= 8 else text

    def _exchange(self, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        try:
            if body is None:
                response = self._client.get(
                    path, cast_to=openai.APIResponse[str], options={"timeout": 20}
                )
            else:
                response = self._client.post(path, cast_to=openai.APIResponse[str], body=body)
            raw = response.http_response
        except openai.APIStatusError as error:
            raw = error.response
        except openai.APITimeoutError:
            raise Fault(None, f"no answer within {self.model.timeout:g} s") from None
        except openai.APIConnectionError as error:
            raise Fault(None, self._scrubbed(f"connection failed ({error.__cause__})")) from None
        text = self._scrubbed(raw.text)
        try:
            content = json.loads(text)
        except ValueError:
            content = text
        if raw.status_code != 200 or not isinstance(content, dict) or content.get("error"):
            fault = from_body(raw.status_code, content, raw.headers)
            raise replace(fault, message=fault.message[:400])
        return content

    def chat(self, body: Mapping[str, Any]) -> dict[str, Any]:
        return self._exchange("/chat/completions", {"model": self.name, **body})

    def embeddings(self, texts: Sequence[str]) -> dict[str, Any]:
        body = {"model": self.name, "input": list(texts), "encoding_format": "float"}
        return self._exchange("/embeddings", body)

    def _models(self, prefix: str = "") -> list[dict[str, Any]]:
        listing = self._exchange(f"{prefix}/models").get("data")
        return [m for m in listing if isinstance(m, dict)] if isinstance(listing, list) else []

    def preflight(self) -> None:
        """Name a wrong URL, key or model before anything is bought. Not all servers list models."""
        try:
            models = self._models()
        except Fault as fault:
            if fault.status in (None, 429, 503):  # a busy or loading server is asked again
                raise
            if fault.status == 401:
                raise self.explain(fault) from None
            if fault.status in (200, 404, 405) and self._answers_under_v1():
                raise self._missing_v1() from None
            return
        self.served = [str(model.get("id")) for model in models]
        owners = (_OWNERS.get(str(model.get("owned_by"))) for model in models)
        self.kind = next(filter(None, owners), self.kind)
        listed = {self.name, f"{self.name}:latest"} & set(self.served)
        if self.served and not listed and self.kind != "azure":  # Azure lists no deployments
            # llama.cpp answers to any name, which would file its replies under the wrong model.
            if self.model.revision:
                raise self._wrong_model()
            warnings.warn(f"{self._wrong_model()} Trying it all the same.", stacklevel=1)

    def _answers_under_v1(self) -> bool:
        try:
            return not self.url.endswith("/v1") and bool(self._models("/v1"))
        except Fault as fault:
            return fault.status == 401

    def _missing_v1(self) -> ModelError:
        return ModelError(f"The base URL {self.url} lacks /v1. Use {self.url}/v1.")

    def _wrong_model(self, detail: str = "") -> ModelError:
        retired = self.model.retires_on and self.model.retires_on <= date.today()
        advice = unknown("model", self.name, self.served[:30]) if self.served else "Check its name."
        if retired:
            advice = f"It was retired on {self.model.retires_on}. Choose another with --model."
        return ModelError(f"{self.url} does not serve {self.name!r}{detail}. {advice}")

    def explain(self, fault: Fault) -> ModelError:
        """The error for a fault that another attempt will not cure."""
        if fault.billing:
            cure = "The account is out of credit or over its limit. Add credit, then run again."
        elif fault.denied:
            variable = self.model.api_key_env or "api_key_env in the model profile"
            state = "was not accepted" if self._key else "is missing"
            cure = f"The API key {state}. Set {variable} to a key that may use {self.name}."
        elif fault.overflow:
            cure = (
                "The prompt does not fit the model's context. Give the server a larger one, or "
                "state its size with --context so that the news is fitted to it."
            )
        elif fault.status == 404 and "model" in f"{fault.codes} {fault.message}".lower():
            return self._wrong_model(f" ({fault})")
        elif fault.status in (200, 404, 405) and self._answers_under_v1():
            return self._missing_v1()
        elif fault.status in (200, 404, 405):
            cure = "Check that the base URL is that of an OpenAI-compatible API; most end in /v1."
        elif fault.transient:
            cure = "Check the base URL and that the server is running, then run again to resume."
        else:
            cure = "Correct the model profile, then run again."
        return ModelError(f"{self.name} at {self.url} failed with {fault}. {cure}")
