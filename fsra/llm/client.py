"""Answer requests from the cache, and buy the rest under one concurrency limit."""

from __future__ import annotations

import heapq
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsra import progress
from fsra.errors import InputError
from fsra.files import digest
from fsra.llm.estimate import Planned, plan
from fsra.llm.profile import Model, check_url
from fsra.llm.records import Record
from fsra.llm.request import CHARS_PER_TOKEN, PROMPT_FILTERED, Reply, Request
from fsra.llm.spend import Budget
from fsra.llm.store import Store

if TYPE_CHECKING:
    from fsra.llm.endpoint import Endpoint

Callback = Callable[[Reply | None], None]


class Client:
    """Replays by default. A `base_url`, a `max_cost` or `live=True` lets it call the model."""

    def __init__(
        self,
        base_url: str | None = None,
        *,
        live: bool | None = None,
        max_cost: float | None = None,
        concurrency: int = 8,
        cache: str | Path | None = None,
        progress: bool = True,
    ) -> None:
        if base_url is not None:
            check_url(base_url)
        if not 1 <= concurrency <= 1024:
            raise InputError(f"The concurrency is {concurrency}. Give 1 to 1024 calls at a time.")
        self.live = (base_url is not None or max_cost is not None) if live is None else live
        self.base_url, self.concurrency, self.progress = base_url, concurrency, progress
        self.budget, self.store = Budget(max_cost), Store(cache)
        self.calls = 0  # replies bought
        self.hits = 0  # requests answered without a call of their own
        self._endpoints: list[tuple[Model, Endpoint]] = []

    def replaying(self) -> Client:
        """A client on the same store that sends nothing, and counts its own hits."""
        client = Client(live=False)
        client.store = self.store
        return client

    def endpoint(self, model: Model, base_url: str | None = None) -> Endpoint:
        """Built at the first miss, so that replay needs no key and never imports `openai`."""
        for known, endpoint in self._endpoints:
            if known is model or known == model:
                return endpoint
        from fsra.llm.endpoint import Endpoint

        endpoint = Endpoint(model, base_url or self.base_url, self.budget)
        self.store.prepare()
        endpoint.preflight()
        self._endpoints.append((model, endpoint))
        return endpoint


def _reply(record: Record) -> Reply:
    return Reply(record["text"], record["finish_reason"], record["usage"], record["provenance"])


class Batch:
    """Requests whose replies may lead to more requests.

    Callbacks all run in the thread that calls `drain`. Only the calls themselves run in others,
    so no result depends on their timing, and an interrupt stops new calls at once.
    """

    def __init__(self, client: Client, *, expected: int = 0, dry_run: bool = False) -> None:
        self.client, self.dry_run = client, dry_run
        self.planned: list[Planned] = []
        self.bought: set[str] = set()
        self._to_buy = expected
        self._known: dict[str, Reply] = {}
        self._ready: deque[tuple[Callback, Reply | None]] = deque()
        self._waiting: dict[str, list[Callback]] = {}
        self._queue: list[tuple[float, int, Request]] = []
        self._asked = 0
        self._stop = threading.Event()
        self._bar: Any = None

    def ask(self, request: Request, then: Callback, priority: float = 0) -> None:
        """`then` gets the reply, or None if a replay lacks it. Lower priorities are sent first."""
        key = request.key
        self._asked += 1
        reply = self._known.get(key)
        if reply is None and key not in self._waiting:
            if record := self.client.store.get(key):
                reply = self._known[key] = _reply(record)
            elif self.dry_run:
                self._ready.append((then, self._measure(request)))
                return
            elif self.client.live:
                self._waiting[key] = [then]
                heapq.heappush(self._queue, (priority, self._asked, request))
                return
            else:
                self._ready.append((then, None))
                return
        self.client.hits += not self.dry_run
        self._to_buy -= 1
        if reply is None:
            self._waiting[key].append(then)
        else:
            self._ready.append((then, reply))

    def _measure(self, request: Request) -> Reply:
        """Filler as long as a reply, to size the prompts that would hold it. It is never kept."""
        planned = plan(request)
        self.planned.append(planned)
        filler = digest(request.key).ljust(planned.output_tokens * CHARS_PER_TOKEN, "x")
        self._known[request.key] = Reply(filler, "stop")
        return self._known[request.key]

    def drain(self) -> None:
        """Return once every callback has run."""
        self._deliver()
        if not self._queue:
            return
        pool = ThreadPoolExecutor(self.client.concurrency, thread_name_prefix="fsra")
        interrupted = False
        try:
            self._buy_all(pool)
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            # Calls in flight are paid for. They are cached, in the background if need be.
            self._stop.set()
            pool.shutdown(wait=not interrupted, cancel_futures=True)
            if self._bar is not None:
                self._bar.close()

    def _deliver(self) -> None:
        while self._ready:
            then, reply = self._ready.popleft()
            then(reply)

    def _buy_all(self, pool: ThreadPoolExecutor) -> None:
        finished: queue.SimpleQueue[Future[tuple[str, Reply, bool]]] = queue.SimpleQueue()
        in_flight = 0
        while self._queue or in_flight:
            while self._queue and in_flight < self.client.concurrency:
                request = heapq.heappop(self._queue)[-1]
                endpoint = self.client.endpoint(request.model)
                pool.submit(self._buy, endpoint, request).add_done_callback(finished.put)
                in_flight += 1
            self._show()
            try:
                key, reply, bought = finished.get(timeout=1).result()
            except queue.Empty:
                continue
            in_flight -= 1
            if bought:
                self.bought.add(key)
                self.client.calls += 1
            else:
                self._to_buy -= 1
                self.client.hits += 1
            self._known[key] = reply
            self._ready.extend((then, reply) for then in self._waiting.pop(key))
            self._deliver()
        self._show()

    def _buy(self, endpoint: Endpoint, request: Request) -> tuple[str, Reply, bool]:
        store, key = self.client.store, request.key
        if record := store.working(key):  # another process bought it while it was queued
            return key, _reply(record), False
        reply = endpoint.complete(request, self._stop)
        if reply.finish_reason != PROMPT_FILTERED:  # that is an error from the service, not a reply
            record = {"kind": "reply", "key": key, "model": request.model.name, **asdict(reply)}
            reply = _reply(store.add(record))
        return key, reply, True

    def _show(self) -> None:
        if not self.client.progress:
            return
        if self._bar is None:
            self._bar = progress.bar("Model", self._to_buy, "calls")
        self._bar.total = max(self._to_buy, len(self.bought))
        self._bar.set_postfix_str(f"{self.client.hits} cache hits, {self.client.budget}", False)
        self._bar.update(len(self.bought) - self._bar.n)
