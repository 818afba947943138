"""The parameters that go with a request, and what to do when a server rejects one."""

from typing import Any

from fsra.errors import ModelError, warn
from fsra.llm.defaults import is_default
from fsra.llm.faults import Fault
from fsra.llm.profile import Model
from fsra.llm.request import Request

_HINTS = {
    "temperature": " Some reasoning models take one only with --reasoning-effort none.",
}


class Parameters:
    """Support is learnt from errors, since guessing it from names fails with each new model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._rejected: set[str] = set()

    def of(self, request: Request, limit: int) -> dict[str, Any]:
        sent = {k: v for k, v in request.model.sampling.items() if k not in self._rejected}
        if isinstance(sent.get("seed"), int):
            sent["seed"] += request.repeat
        # Ollama ignores max_completion_tokens, so the older name goes first.
        limit_name = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        sent[limit_name] = limit
        if self._model.service_tier:
            sent["service_tier"] = self._model.service_tier
        if request.schema and "json_schema" not in self._rejected:
            schema = {"name": "answer", "strict": True, "schema": request.schema}
            sent["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif request.schema and "json_object" not in self._rejected:
            sent["response_format"] = {"type": "json_object"}
        return sent

    def adjust(self, fault: Fault, sent: dict[str, Any]) -> bool:
        """Do without the parameter that `fault` names. Returns whether there was one to spare."""
        name = fault.rejected(sent)
        if name is None or name == "max_completion_tokens":
            return False
        if name == "response_format":
            name = sent[name]["type"]
        elif name != "max_tokens":
            self._announce(name, fault)
        self._rejected.add(name)
        return True

    def _announce(self, name: str, fault: Fault) -> None:
        model, hint = self._model, _HINTS.get(name, "")
        value = model.sampling.get(name, model.service_tier)
        # No service promises to honour a seed, so no result can rest on one.
        if not (is_default(value) or name == "seed"):
            raise ModelError(
                f"{model.name} does not take {name} = {value!r} ({fault}). It is not dropped, "
                f"because you set it. Change it or leave it out.{hint}"
            ) from None
        warn(f"{model.name} does not take {name} = {value}, so it runs at its own default.{hint}")


def as_recorded(sent: dict[str, Any]) -> dict[str, Any]:
    """The parameters for a reply's provenance, with the kind of format in place of its schema."""
    if "response_format" in sent:
        return {**sent, "response_format": sent["response_format"]["type"]}
    return sent
