"""Answer requests from the cache, and buy the rest under one concurrency limit."""

from __future__ import annotations

import heapq
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event
from typing import TYPE_CHECKING, Any, NamedTuple

from fsra import progress
from fsra.files import digest
from fsra.llm.records import record_of, reply_in
from fsra.llm.request import CHARS_PER_TOKEN, PROMPT_FILTERED, Reply, Request
from fsra.llm.spend import Planned, plan

if TYPE_CHECKING:
    from fsra.llm.client import Client
    from fsra.llm.endpoint import Endpoint

Callback = Callable[[Reply | None], None]
# A variable that is set in a batch's kernels. An interrupted cell is their last, so it waits for
# its calls in flight. Elsewhere they finish in the background.
ENDS_WITH_CELL = "FSRA_BATCH_KERNEL"
_THREAD_NAME = "fsra-call"
_LOOK_AGAIN = 0.05  # seconds between looks at work that is put off or claimed by another process


def calls_in_flight() -> list[threading.Thread]:
    """The threads of calls that an interrupted run has left to finish."""
    return [thread for thread in threading.enumerate() if thread.name.startswith(_THREAD_NAME)]


class _Answered(NamedTuple):
    key: str
    reply: Reply
    bought: bool  # or another process did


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
        self._put_off: list[tuple[float, int, Callable[[], None]]] = []
        self._claimed_by_others: list[tuple[float, int, Request]] = []
        self._counting = threading.Lock()
        self._asked = 0
        self._bar: Any = None

    def ask(self, request: Request, then: Callback, priority: float = 0) -> None:
        """`then` gets the reply, or None if a replay lacks it. Lower priorities are sent first."""
        key = request.key
        self._asked += 1
        reply = self._known.get(key)
        if reply is None and key not in self._waiting:
            if record := self.client.store.get(key):
                reply = self._known[key] = reply_in(record)
                self.client.check_origin(request.model, reply.provenance)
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
        if not self.dry_run:
            self.client.hits += 1
        self._to_buy -= 1
        if reply is None:
            self._waiting[key].append(then)
        else:
            self._ready.append((then, reply))

    def ahead(self, work: Callable[[], None], priority: float) -> None:
        """In a live run, do `work`, which asks for replies early, once its calls are next in line.

        So the first calls do not wait for the prompts of the last. It is done sooner if there is
        time to spare, since the progress line counts a call as due until it is found in the cache.
        """
        if self.client.live and not self.dry_run:
            self._asked += 1
            heapq.heappush(self._put_off, (priority, self._asked, work))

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
        try:
            if self._has_next():
                with self.threads() as (pool, stop):
                    self._buy_all(pool, stop)
        finally:
            self.end_progress()

    @contextmanager
    def threads(self) -> Iterator[tuple[ThreadPoolExecutor, Event]]:
        """A pool for calls, and the event that stops new attempts. The block's end sets it."""
        pool = ThreadPoolExecutor(self.client.concurrency, thread_name_prefix=_THREAD_NAME)
        stop, wait = Event(), True
        try:
            yield pool, stop
        except KeyboardInterrupt:
            wait = ENDS_WITH_CELL in os.environ
            raise
        finally:
            # Calls in flight are paid for. They are cached, in the background if need be.
            stop.set()
            pool.shutdown(wait=wait, cancel_futures=True)

    def answer(self, request: Request, stop: Event) -> Reply | None:
        """Wait for one reply, in one of `threads`. It is None if a replay or a dry run lacks it."""
        client = self.client
        if record := client.store.get(request.key):
            client.check_origin(request.model, record["provenance"])
            with self._counting:
                client.hits += not self.dry_run
            return reply_in(record)
        if self.dry_run:
            self.planned.append(plan(request))
        if self.dry_run or not client.live:
            return None
        with self._counting:
            endpoint = client.endpoint(request.model)
        while not (release := client.store.claim(request.key)):
            if stop.wait(_LOOK_AGAIN):
                return None
        try:
            key, reply, bought = self._buy(endpoint, request, stop)
        finally:
            release()
        with self._counting:
            client.hits += not bought
            if bought:
                self.bought.add(key)
            if not stop.is_set():
                self._show()
        return reply

    def end_progress(self) -> None:
        """Finish the line of progress, if there is one."""
        if self._bar is not None:
            with suppress(OSError):
                self._bar.close()

    def _deliver(self) -> None:
        while self._ready:
            then, reply = self._ready.popleft()
            then(reply)

    def _has_next(self) -> bool:
        """Whether a call waits to be made. If so, the most urgent is first in the queue."""
        while self._put_off and not (self._queue and self._queue[0][0] <= self._put_off[0][0]):
            self._catch_up()
        return bool(self._queue)

    def _catch_up(self) -> None:
        heapq.heappop(self._put_off)[-1]()
        self._deliver()

    def _buy_all(self, pool: ThreadPoolExecutor, stop: Event) -> None:
        finished: queue.SimpleQueue[Future[_Answered]] = queue.SimpleQueue()
        in_flight = 0
        looked_at = time.monotonic()
        self._show()  # before any call, since a bar that is interrupted half made cannot be closed
        while in_flight or self._has_next() or self._claimed_by_others:
            if time.monotonic() - looked_at >= _LOOK_AGAIN:
                looked_at = time.monotonic()
                while self._claimed_by_others:
                    heapq.heappush(self._queue, self._claimed_by_others.pop())
            while in_flight < self.client.concurrency and self._has_next():
                if future := self._start_next(pool, stop):
                    future.add_done_callback(finished.put)
                    in_flight += 1
            self._show()
            patience = _LOOK_AGAIN if self._claimed_by_others or self._put_off else 1
            try:
                future = finished.get(timeout=patience)
            except queue.Empty:
                while self._put_off and finished.empty():
                    self._catch_up()
                continue
            in_flight -= 1
            self._receive(future.result())
        self._show()

    def _start_next(self, pool: ThreadPoolExecutor, stop: Event) -> Future[_Answered] | None:
        """Start the most urgent call, or set it aside if another process is making it."""
        entry = heapq.heappop(self._queue)
        request = entry[-1]
        endpoint = self.client.endpoint(request.model)
        if not (release := self.client.store.claim(request.key)):
            self._claimed_by_others.append(entry)
            return None
        try:
            future = pool.submit(self._buy, endpoint, request, stop)
        except BaseException:  # an interrupt must not leave a claim that nobody will release
            release()
            raise
        future.add_done_callback(lambda _: release())
        return future

    def _receive(self, answered: _Answered) -> None:
        key, reply, bought = answered
        if bought:
            self.bought.add(key)
        else:
            self._to_buy -= 1
            self.client.hits += 1
        self._known[key] = reply
        self._ready.extend((then, reply) for then in self._waiting.pop(key))
        self._deliver()

    def _buy(self, endpoint: Endpoint, request: Request, stop: Event) -> _Answered:
        store, key = self.client.store, request.key
        if record := store.working(key):  # another process bought it while it was queued
            self.client.check_origin(request.model, record["provenance"])
            return _Answered(key, reply_in(record), bought=False)
        reply = endpoint.complete(request, stop)
        with self._counting:
            self.client.calls += 1
        if reply.finish_reason != PROMPT_FILTERED:  # that is an error from the service, not a reply
            self.client.check_origin(request.model, reply.provenance)
            reply = reply_in(store.add_paid(record_of(request, reply)))
        return _Answered(key, reply, bought=True)

    def _show(self) -> None:
        if not self.client.progress:
            return
        with suppress(OSError):  # a log on a full disk must not stop calls that are paid for
            if self._bar is None:
                self._bar = progress.bar("Model", max(self._to_buy, len(self.bought)), "calls")
                if not self._to_buy:  # an outside agent does not say how many it will make
                    self._bar.bar_format = "{desc}: {n} {unit}{postfix}, {elapsed} gone"
            self._bar.total = max(self._to_buy, len(self.bought))
            self._bar.set_postfix_str(f"{self.client.hits} cache hits, {self.client.budget}", False)
            self._bar.update(len(self.bought) - self._bar.n)
