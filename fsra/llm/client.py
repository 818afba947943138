"""What a session's model calls share: the cache, the cap and each model's endpoint.

A key holds only a model's name, so the client also keeps two models of one name apart.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import chain, combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from fsra.errors import InputError, ModelError, option, warn
from fsra.files import canonical, read_text, write_text
from fsra.llm import providers
from fsra.llm.credentials import host_of, url_of
from fsra.llm.model import Model, check_url
from fsra.llm.providers import OTHER, PROVIDERS, provider_at, without_folders
from fsra.llm.records import Record
from fsra.llm.request import Provenance, Reply
from fsra.llm.spend import Budget, Planned
from fsra.llm.store import Store

if TYPE_CHECKING:
    from fsra.llm.endpoint import Endpoint


def is_live(live: bool | None, base_url: str | None, max_cost: float | None) -> bool:
    """Unless `live` says otherwise, an endpoint or a cap asks for live calls."""
    return (base_url is not None or max_cost is not None) if live is None else live


class Client:
    """Answers model calls from the cache. It sends nothing unless it is live.

    Args:
        base_url: An OpenAI-compatible endpoint, in place of each model's own. Giving one makes
            the client live.
        live: Whether to call the model for replies that are not cached.
        max_cost: A cap on spending, in USD. Giving one makes the client live. A model that costs
            money needs one.
        concurrency: The number of calls in flight, from 1 to 1024.
        cache: The folder of the working cache. The default is cache/work.
        progress: Whether to show a line of progress while it buys replies.
        same_model: Whether cached replies count as a model's own, although they came from another
            server or served name. Otherwise a live client refuses them.

    Attributes:
        calls: The number of replies bought so far.
        hits: The number of requests answered without a call of their own.
        budget: Its `spent` is the cost so far, in USD.
    """

    def __init__(
        self,
        base_url: str | None = None,
        *,
        live: bool | None = None,
        max_cost: float | None = None,
        concurrency: int = 8,
        cache: str | Path | None = None,
        progress: bool = True,
        same_model: bool = False,
    ) -> None:
        if base_url is not None:
            check_url(base_url)
        if not 1 <= concurrency <= 1024:
            raise InputError(f"The concurrency is {concurrency}. Give 1 to 1024 calls at a time.")
        self.live = is_live(live, base_url, max_cost)
        self.base_url = base_url
        self.concurrency = concurrency
        self.progress = progress
        self.same_model = same_model
        self.budget = Budget(max_cost)
        self.store = Store(cache)
        self.calls = 0
        self.hits = 0
        self._endpoints: list[tuple[Model, Endpoint]] = []
        self._checks_origins = not same_model
        self._passed: set[tuple[object, ...]] = set()
        self._answered: dict[str, set[str]] = {}  # for each identity, the models that answered
        self._lock = threading.Lock()

    def replaying(self) -> Client:
        """A client on the same store that sends nothing, and counts its own hits."""
        client = copy(self)
        client.live, client.hits = False, 0
        client._checks_origins = False  # it is for this client to say where replies came from
        return client

    def check_origin(self, model: Model, origin: Provenance, movable: bool = True) -> None:
        """Refuse a reply that another model gave under this one's name. A replay only warns."""
        who = (model.name, model.revision, model.quantisation, model.served_as, model.address)
        seen = (self.live, *who, *map(origin.get, ("server", "host", "asked_as", "served_as")))
        if seen in self._passed or not self._checks_origins:
            return
        problem = _other_name(model, origin)
        if self.live:
            base_url = self.base_url if movable else None
            problem = problem or _other_host(model, origin, base_url) or self._moved(model, origin)
        if problem and self.live:
            raise ModelError(
                f"Replies of {model.name} {problem}. Two models must not share a name. Give this "
                "one a `name` of its own in a profile, with `served_as` for the server, or give "
                f"{option('same_model', True)} if they are one model."
            )
        if problem:
            warn(
                f"Cached replies of {model.name} {problem}. If that is another model, give it a "
                "name of its own."
            )
        self._passed.add(seen)

    def _moved(self, model: Model, origin: Provenance) -> str:
        if name := origin.get("served_as"):
            with self._lock:
                earlier = self._answered.setdefault(canonical(model.identity), set())
                for other in earlier:
                    if not providers.same_model(other, name):
                        return f"come from both {other!r} and {name!r}, as when an alias moves"
                earlier.add(name)
        return ""

    def endpoint(self, model: Model, movable: bool = True) -> Endpoint:
        """Built at the first miss, so that replay needs no key and never imports `openai`.

        Only a `movable` model goes to this client's `base_url` in place of its own address.
        """
        for known, endpoint in self._endpoints:
            if known is model or known == model:
                return endpoint
        from fsra.llm.endpoint import Endpoint

        base_url = self.base_url if movable else None
        endpoint = Endpoint(model, base_url, self.budget, self.store.folder)
        self.store.prepare()
        endpoint.preflight()
        self._endpoints.append((model, endpoint))
        return endpoint


def _other_name(model: Model, origin: Provenance) -> str:
    asked = origin.get("asked_as") or origin.get("served_as") or model.asked_as
    if providers.same_model(model.asked_as, asked):
        return ""
    return f"came from {asked!r}, and its profile now asks for {model.asked_as!r}"


def _other_host(model: Model, origin: Provenance, base_url: str | None) -> str:
    url = url_of(model, base_url)
    then = PROVIDERS.get(origin.get("server", ""), OTHER)
    now = PROVIDERS.get(model.provider) or provider_at(url)
    # Early replies name no host, but do name a hosted service.
    other_service = then != now and OTHER not in (then, now) and (then.domain or now.domain)
    if other_service or origin.get("host") not in (None, host_of(model, base_url)):
        return f"came from another server than {url}"
    return ""


def caveats(calls: Iterable[tuple[Model, Reply]]) -> list[str]:
    """What the replies of a run show about the models that gave them."""
    kinds: dict[int, tuple[Model, dict[Any, Reply]]] = {}  # one reply stands for all that are alike
    for model, reply in calls:
        if origin := reply.provenance:
            who = origin.get("served_as"), origin.get("host"), origin.get("server")
            how = "reasoning_tokens" in reply.usage, "sent" in origin, *origin.get("sent", ())
            kinds.setdefault(id(model), (model, {}))[1][who, how] = reply
    found = (_caveats_of(model, [*replies.values()]) for model, replies in kinds.values())
    return list(dict.fromkeys(chain.from_iterable(found)))


def _caveats_of(model: Model, replies: Sequence[Reply]) -> Iterator[str]:
    origins = [reply.provenance for reply in replies]
    names = sorted({name for origin in origins if (name := origin.get("served_as"))})
    pairs = combinations([model.asked_as, *names], 2)
    if not all(providers.same_model(*pair) for pair in pairs):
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


class _Kept(Store):
    """Answers from the given records alone."""

    def __init__(self, records: Iterable[Record]) -> None:
        super().__init__()
        self._records = {record["key"]: record for record in records}

    def get(self, key: str) -> Record | None:
        return self._records.get(key)

    def of_model(self, model: str) -> Iterator[Record]:
        return (record for record in self._records.values() if record["model"] == model)


class Watched(Store):
    """Reads another store, and remembers what it found there."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.folder, store.recordings)
        self._store = store
        self.found: dict[str, Record] = {}

    def get(self, key: str) -> Record | None:
        """The other store's record under a key, or None."""
        if record := self._store.get(key):
            self.found[key] = record
        return record


def replaying(records: Iterable[Record]) -> Client:
    """A client that knows these records and no others, and sends nothing."""
    client = Client(live=False)
    client.store = _Kept(records)
    return client


def portable(record: Record) -> Record:
    """Without the folders that a local server may put in a model's name."""
    if "provenance" not in record:
        return record
    origin = record["provenance"].copy()
    for key in ("served_as", "asked_as"):
        if key in origin:
            origin[key] = without_folders(origin[key])
    return {**record, "provenance": origin}


class Tally:
    """The sum of the files in a folder. Each lab writes only its own, so labs may run at once."""

    def __init__(self, folder: str | Path) -> None:
        files = sorted(Path(folder).glob("*.json"))
        parts = [json.loads(read_text(path)) for path in files]
        self.spent: float = sum((part["spent"] for part in parts), 0.0)
        self.unpriced: int = sum(part["unpriced"] for part in parts)
        self.calls: int = sum(part["calls"] for part in parts)
        self.planned = [Planned(*call) for part in parts for call in part["planned"]]
        self._path = Path(folder) / f"{uuid4().hex}.json"
        self._earlier = len(self.planned)

    def restore(self, client: Client) -> None:
        """Start a client from what the other labs have spent."""
        client.budget.spent = self.spent
        client.budget.unpriced = self.unpriced
        client.calls = self.calls

    def save(self, client: Client) -> None:
        """Write what this client has added since."""
        added = {
            "spent": client.budget.spent - self.spent,
            "unpriced": client.budget.unpriced - self.unpriced,
            "calls": client.calls - self.calls,
            "planned": self.planned[self._earlier :],
        }
        write_text(self._path, json.dumps(added))
