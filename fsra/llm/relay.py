"""Requests that an outside agent wrote, and their replies, in the service's own formats.

Nothing is translated. A reply is bought and stored whole, since the ids of tool calls and signed
thinking come back in later requests. An agent that asks for a stream gets it played back as events.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fsra.errors import InputError, option
from fsra.files import digest
from fsra.llm.model import GivenSampling, Model
from fsra.llm.records import Record
from fsra.llm.request import CHAT, RESPONSES, Provenance, Reply, Request
from fsra.llm.responses import Fault, read_origin, read_reply, read_usage

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# These say how a reply travels or is filed. They are neither sent on nor part of a key.
_DROPPED = {
    *("model", "stream", "stream_options", "user", "metadata", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention", "service_tier"),
}
# With these the service adds input or work of its own, which no cap or replay can see.
_REFUSED = {
    *("previous_response_id", "conversation", "prompt", "background", "web_search_options"),
    *("search_parameters", "plugins", "models", "best_of", "prediction", "audio"),
}
_SHOWN = 400  # characters of a message that has changed


@dataclass(frozen=True, eq=False)
class Relayed(Request):
    """An agent's request. Its `prompt` is a transcript of all of it, for people and for sizes.

    The key holds the model, the path, the body, the repeat and `nth`, the number of equal requests
    earlier that day. A limit that the kit adds is left out, since it never cuts a reply.
    """

    written: dict[str, Any] = field(default_factory=dict)
    nth: int = 0
    about: str = ""

    def __post_init__(self) -> None:
        # This is a stored format: a change here orphans every reply that anyone has paid for.
        content = [self.model.identity, self.path, self.written, self.repeat, self.nth]
        object.__setattr__(self, "key", digest(["relayed", *content]))

    @classmethod
    def of(cls, path: str, body: dict[str, Any], team: Model, repeat: int, about: str) -> Relayed:
        """The request for a body. `team` plays any model that it names, unless that is a role."""
        body = {name: value for name, value in body.items() if value not in (None, [])}
        if refused := next(_unbounded(path, body), None):
            raise InputError(
                f"The agent uses {refused}, which fsra can neither cap nor replay. Send the whole "
                f"conversation to {CHAT} or {RESPONSES}, with tools that the agent runs itself."
            )
        model = team.for_role(str(body.get("model")))
        _check_sampling(model.sampling, body)
        body = {name: value for name, value in body.items() if name not in _DROPPED}
        limit = max((body[name] for name in _LIMITS if name in body), default=model.decision_tokens)
        prompt = "\n\n".join(f"[{name}]\n{text}" for name, text in _parts(body).items())
        return cls(
            replace(model, sampling={}), prompt, limit, None, repeat, path, body, about=about
        )

    @property
    def body(self) -> dict[str, Any]:
        """What the agent wrote, with any seed moved on for each repeat."""
        seed = self.written.get("seed")
        return self.written | ({"seed": seed + self.repeat} if isinstance(seed, int) else {})

    @property
    def has_limit(self) -> bool:
        """Whether the agent limits the reply itself."""
        return any(name in self.written for name in _LIMITS)

    def _hashes(self) -> dict[str, str]:
        return {name: digest(text)[:8] for name, text in _parts(self.written).items()}

    def read(self, body: dict[str, Any]) -> Reply:
        """The reply in a response, with its whole body. Its text also names the tools it calls."""
        try:
            reply, calls = _read_chat(body) if self.path == CHAT else _read_output(body)
            called = [f"{call.get('name')}({call.get('arguments', '')})" for call in calls]
        except (KeyError, TypeError, AttributeError):
            raise Fault(200, "a response that holds no reply") from None
        text = "\n".join(filter(None, [reply.text, *called])).encode(errors="replace").decode()
        # No prompt is stored, since it may hold licensed news. The instructions are its echo.
        kept = {name: value for name, value in body.items() if name != "instructions"}
        kept["model"] = reply.provenance["served_as"]
        numbers = {name: own for name, own in self.body.items() if isinstance(own, int | float)}
        origin = reply.provenance | Provenance(sent=numbers, about=self.about, parts=self._hashes())
        return Reply(text, reply.finish_reason, reply.usage, origin, json.dumps(kept))

    def cure(self, fault: Fault) -> str:
        """What to do about a fault, where that is not what it is for the kit's own requests."""
        if fault.rule.then == "spare" or "Responses API" in fault.rule.cure:
            return "Correct the agent's request, or choose a model that takes it."
        if fault.rule.then == "check URL" and self.path == RESPONSES:
            return "The server may lack the Responses API. Have the agent use chat completions."
        return ""

    def change_from(self, records: Iterable[Record]) -> str:
        """How it differs from the most similar of these calls on its day, if there is one."""
        origins = (record.get("provenance", {}) for record in records)
        recorded = [origin["parts"] for origin in origins if origin.get("about") == self.about]
        own, parts = self._hashes(), _parts(self.written)
        differing = (
            [name for name in own | other if own.get(name) != other.get(name)] for other in recorded
        )
        if not (changed := min(differing, key=len, default=[])):
            return ""
        name, *others = changed
        text = parts.get(name, "")
        now = (
            f"reads {text[:_SHOWN]!r}{'...' * (len(text) > _SHOWN)}" if name in parts else "is gone"
        )
        also = f" These differ too: {', '.join(others[:5])}." if others else ""
        return f"Beside the nearest recorded call, {name} has changed, and now {now}.{also}"


def _check_sampling(sampling: Mapping[str, Any], body: dict[str, Any]) -> None:
    """The agent chooses the sampling, so what the user gave for this run must be the same."""
    for name in sorted(sampling.names) if isinstance(sampling, GivenSampling) else ():
        effort = body.get("reasoning", {}).get("effort") if name == "reasoning_effort" else None
        if body.get(name, effort) != sampling[name]:
            raise InputError(
                f"{option(name, sampling[name])} is not sent for an agent that writes its own "
                "requests. Set that value in each of the agent's calls, or leave the option out."
            )


def _unbounded(path: str, body: dict[str, Any]) -> Iterator[str]:
    """All that keeps the worst case of a request from being read off it."""
    if path not in (CHAT, RESPONSES):
        yield path
    yield from (name for name in sorted(_REFUSED) if body.get(name))
    for name in (*_LIMITS, "n"):
        if not isinstance(count := body.get(name, 1), int) or count < 1:
            yield f"{name}={count!r}"
    for tool in body.get("tools", ()):
        if tool.get("type") not in ("function", "custom"):
            yield f"the hosted tool {tool.get('type')}"
    if _refers_elsewhere([body.get("messages"), body.get("input")]):
        yield "a file, an image or an item that the service would fetch"


def _refers_elsewhere(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_refers_elsewhere, value))
    if not isinstance(value, dict):
        return False
    address = value.get("image_url") or value.get("file_url") or ""
    address = address.get("url", "") if isinstance(address, dict) else address
    is_stored = value.get("file_id") or value.get("type") == "item_reference"
    is_remote = address and not str(address).startswith("data:")
    return bool(is_stored or is_remote) or _refers_elsewhere(list(value.values()))


def _parts(body: dict[str, Any]) -> dict[str, str]:
    """A request as named texts: its settings and tools, and then each message."""

    def text(value: Any) -> str:
        if isinstance(value, dict) and value.keys() == {"role", "content"}:
            value = value["content"]
        if isinstance(value, str):
            return value
        return json.dumps(value, ensure_ascii=False, sort_keys=True)

    talk = "messages" if "messages" in body else "input"
    messages = body.get(talk, [])
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    return {name: text(body[name]) for name in sorted(body) if name != talk} | {
        f"message {n} ({message.get('role') or message.get('type')})": text(message)
        for n, message in enumerate(messages, start=1)
    }


def _read_chat(body: dict[str, Any]) -> tuple[Reply, list[dict[str, Any]]]:
    reply, choices = read_reply(body), body["choices"]
    if any(choice.get("finish_reason") in ("length", "max_tokens") for choice in choices):
        reply = replace(reply, finish_reason="length")
    elif reply.finish_reason == "length":  # as any unknown reason reads, "tool_calls" too
        reply = replace(reply, finish_reason="stop")
    calls = (choices[0].get("message") or {}).get("tool_calls") or []
    return reply, [call.get("function") or call["custom"] for call in calls]


def _read_output(body: dict[str, Any]) -> tuple[Reply, list[dict[str, Any]]]:
    items, finish = body["output"], "stop"
    if body.get("status") == "incomplete":
        reason = (body.get("incomplete_details") or {}).get("reason")
        finish = "content_filter" if reason == "content_filter" else "length"
    elif body.get("status") not in (None, "completed"):
        finish = "aborted"
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    usage = {
        name.replace("input_", "prompt_").replace("output_", "completion_"): value
        for name, value in (body.get("usage") or {}).items()
    }
    text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    reply = Reply(text, finish, read_usage(usage), read_origin(body))
    return reply, [item for item in items if "call_id" in item]


def as_stream(path: str, whole: str, options: dict[str, Any]) -> str:
    """A stored body as server-sent events, under a request's `stream_options`."""
    body = json.loads(whole)
    if path == CHAT:
        chunks = [*map(json.dumps, _chunks(body, bool(options.get("include_usage")))), "[DONE]"]
        return "".join(f"data: {chunk}\n\n" for chunk in chunks)
    return "".join(
        f"event: response.{kind}\n"
        f"data: {json.dumps({'type': f'response.{kind}', 'sequence_number': n, **fields})}\n\n"
        for n, (kind, fields) in enumerate(_events(body))
    )


def _chunks(body: dict[str, Any], with_usage: bool) -> Iterator[dict[str, Any]]:
    chunk = {**body, "object": "chat.completion.chunk", "usage": None}
    for index, choice in enumerate(body["choices"]):
        delta = {"role": "assistant", **(choice.get("message") or {})}
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [{**call, "index": n} for n, call in enumerate(calls)]
        first = {"delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}
        last: dict[str, Any] = {"delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
        for step in (first, last):
            yield {**chunk, "choices": [{"index": index, **step}]}
    if with_usage:
        yield {**chunk, "choices": [], "usage": body.get("usage")}


def _events(body: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for kind in ("created", "in_progress"):
        yield kind, {"response": {**body, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        blank = {"message": {"content": []}, "function_call": {"arguments": ""}}
        yield "output_item.added", {**place, "item": item | blank.get(item["type"], {})}
        if item["type"] == "function_call":
            yield "function_call_arguments.delta", {**place, "delta": item["arguments"]}
            call = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", {**place, **call}
        for number, part in enumerate(item["content"] if item["type"] == "message" else ()):
            here = {**place, "content_index": number, "logprobs": []}
            name = "refusal" if part["type"] == "refusal" else "text"
            yield "content_part.added", {**here, "part": {**part, name: ""}}
            yield f"{part['type']}.delta", {**here, "delta": part[name]}
            yield f"{part['type']}.done", {**here, name: part[name]}
            yield "content_part.done", {**here, "part": part}
        yield "output_item.done", {**place, "item": item}
    yield body.get("status") or "completed", {"response": body}
