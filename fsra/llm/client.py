"""What a session's model calls share: the cache, the cap and each model's endpoint."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict
from uuid import uuid4

from fsra.errors import InputError
from fsra.files import read_text, write_text
from fsra.llm.model import Model, check_url
from fsra.llm.origins import Origins
from fsra.llm.records import Record
from fsra.llm.request import Provenance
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
        self._origins = None if same_model else Origins()

    def replaying(self) -> Client:
        """A client on the same store that sends nothing, and counts its own hits."""
        client = copy(self)
        client.live, client.hits = False, 0
        client._origins = None  # it is for this client to say where replies came from
        return client

    def check_origin(self, model: Model, origin: Provenance, movable: bool = True) -> None:
        """Refuse a reply that another model gave under this one's name. A replay only warns."""
        if self._origins:
            self._origins.check(model, origin, self.base_url if movable else None, self.live)

    def endpoint(self, model: Model, movable: bool = True) -> Endpoint:
        """Built at the first miss, so that replay needs no key and never imports `openai`.

        Only a `movable` model goes to this client's `base_url` in place of its own address.
        """
        for known, endpoint in self._endpoints:
            if known is model or known == model:
                return endpoint
        from fsra.llm.endpoint import Endpoint

        endpoint = Endpoint(
            model, self.base_url if movable else None, self.budget, self.store.folder
        )
        self.store.prepare()
        endpoint.preflight()
        self._endpoints.append((model, endpoint))
        return endpoint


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


def without_folders(name: str) -> str:
    """A model's name, less its folders if it is a whole path."""
    is_path = name.startswith(("/", "\\", "~")) or name[1:3] in (":\\", ":/")
    return name.replace("\\", "/").rpartition("/")[2] if is_path else name


class _Share(TypedDict):
    """What one lab has added."""

    spent: float
    unpriced: int
    calls: int
    planned: list[Planned]


class Tally:
    """The sum of the files in a folder. Each lab writes only its own, so labs may run at once."""

    def __init__(self, folder: str | Path) -> None:
        files = sorted(Path(folder).glob("*.json"))
        parts: list[_Share] = [json.loads(read_text(path)) for path in files]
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
        added = _Share(
            spent=client.budget.spent - self.spent,
            unpriced=client.budget.unpriced - self.unpriced,
            calls=client.calls - self.calls,
            planned=self.planned[self._earlier :],
        )
        write_text(self._path, json.dumps(added))
