"""The parameters that go with a request, and what to do when a server rejects one."""

from typing import Any, NoReturn

from fsra.errors import ModelError, option, warn
from fsra.llm.credentials import is_default
from fsra.llm.faults import Fault
from fsra.llm.providers import OTHER
from fsra.llm.request import Request
from fsra.llm.server import Server

# Other values of these, in a profile's `sampling`, would change who answers or what it costs.
_FIXED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("model", "models", "messages"), ()),
    **dict.fromkeys(("n", "best_of"), (1,)),
    "service_tier": ("default", "flex"),
}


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
        sent = dict(request.model.sampling)
        if tier := self._tier():
            sent["service_tier"] = tier
        sent = {name: value for name, value in sent.items() if name not in self._rejected}
        if isinstance(sent.get("seed"), int):
            sent["seed"] += request.repeat
        # Ollama ignores max_completion_tokens, so the older name goes first.
        limit_name = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        sent[limit_name] = limit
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
