"""Where replies came from. A key holds only a model's name, so this keeps two models apart."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from urllib.parse import urlsplit

from fsra.errors import ModelError, option, warn
from fsra.files import canonical, digest
from fsra.llm.model import Model
from fsra.llm.providers import OTHER, PROVIDERS, last_part, provider_at, same_model
from fsra.llm.request import Provenance, Reply

THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def host_of(model: Model, base_url: str | None = None) -> str:
    """Who serves a model: "local", a provider's name, or a hash, since replies are shared."""
    url = model.url(base_url)
    parts, service = urlsplit(url), provider_at(url)
    if parts.hostname in THIS_MACHINE:  # a server that is restarted may get another port
        return "local"
    return service.name if service.url else digest([parts.hostname, parts.port, parts.path])[:12]


def _other_name(model: Model, origin: Provenance) -> str:
    asked = origin.get("asked_as") or origin.get("served_as") or model.asked_as
    if same_model(model.asked_as, asked):
        return ""
    return f"came from {asked!r}, and its profile now asks for {model.asked_as!r}"


def _other_host(model: Model, origin: Provenance, base_url: str | None) -> str:
    url = model.url(base_url)
    then = PROVIDERS.get(origin.get("server", ""), OTHER)
    now = PROVIDERS.get(model.provider) or provider_at(url)
    # Early replies name no host, but do name a hosted service.
    other_service = then != now and OTHER not in (then, now) and (then.domain or now.domain)
    if other_service or origin.get("host") not in (None, host_of(model, base_url)):
        return f"came from another server than {url}"
    return ""


class Origins:
    """Refuses, in a live session, the replies of a second model under the name of a first."""

    def __init__(self) -> None:
        self._passed: set[tuple[object, ...]] = set()
        self._answered: dict[str, set[str]] = {}  # for each identity, the models that answered
        self._lock = threading.Lock()

    def check(self, model: Model, origin: Provenance, base_url: str | None, live: bool) -> None:
        """`origin` is that of a reply to `model`, which `base_url` may have moved."""
        who = (model.name, model.revision, model.quantisation, model.served_as, model.address)
        seen = (live, *who, *map(origin.get, ("server", "host", "asked_as", "served_as")))
        if seen in self._passed:
            return
        if live:
            self._refuse_second(model, origin, base_url)
        elif problem := _other_name(model, origin):
            warn(
                f"Cached replies of {model.name} {problem}. If that is another model, give it a "
                "name of its own."
            )
        self._passed.add(seen)

    def _refuse_second(self, model: Model, origin: Provenance, base_url: str | None) -> None:
        problem = _other_name(model, origin) or _other_host(model, origin, base_url)
        with self._lock:
            earlier = self._answered.setdefault(canonical(model.identity), set())
            if not problem and (name := origin.get("served_as")):
                if others := [other for other in earlier if not same_model(other, name)]:
                    problem = f"come from both {others[0]!r} and {name!r}, as when an alias moves"
                else:
                    earlier.add(name)
        if problem:
            raise ModelError(
                f"Replies of {model.name} {problem}. Two models must not share a name. Give this "
                "one a `name` of its own in a profile, with `served_as` for the server, or give "
                f"{option('same_model', True)} if they are one model."
            )


def caveats(calls: Iterable[tuple[Model, Reply]]) -> list[str]:
    """What the replies of a run show about the models that gave them."""
    replies: dict[int, tuple[Model, list[Reply]]] = {}
    for model, reply in calls:
        if reply.provenance:
            replies.setdefault(id(model), (model, []))[1].append(reply)
    found = (caveat for own in replies.values() for caveat in _caveats_of(*own))
    return list(dict.fromkeys(found))


def _caveats_of(model: Model, replies: Sequence[Reply]) -> Iterator[str]:
    origins = [reply.provenance for reply in replies]
    names = sorted({name for origin in origins if (name := origin.get("served_as"))})
    if not all(same_model(*pair) for pair in combinations([last_part(model.asked_as), *names], 2)):
        yield f"The replies of {model.name} came from {' and '.join(names)}."
    if len(hosts := {origin["host"] for origin in origins if "host" in origin}) > 1:
        yield f"The replies of {model.name} came from {len(hosts)} servers."
    for name, value in model.sampling.items():
        # No service promises to honour a seed, so no result can rest on one.
        if name != "seed" and not all(_was_used(name, reply) for reply in replies):
            yield f"{model.name} ran at its own {name}, since its server does not take {value}."


def _was_used(parameter: str, reply: Reply) -> bool:
    origin = reply.provenance
    service = PROVIDERS.get(origin.get("server", ""), OTHER)
    thought = reply.usage.get("reasoning_tokens")
    ignored = service.ignores + (service.ignores_in_thought if thought else ())
    renamed = parameter in ("max_tokens", "max_completion_tokens")
    return parameter not in ignored and (renamed or parameter in origin.get("sent", [parameter]))
