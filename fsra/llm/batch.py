"""Answer requests from the cache, and buy the rest under one concurrency limit."""

from __future__ import annotations

import heapq
import math
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from threading import Event
from typing import TYPE_CHECKING, Any

from fsra import progress
from fsra.files import digest
from fsra.llm.client import Client
from fsra.llm.records import record_of, reply_in
from fsra.llm.request import CHARS_PER_TOKEN, PROMPT_FILTERED, Reply, Request
from fsra.llm.spend import Planned, plan

if TYPE_CHECKING:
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


class Batch:
    """Requests whose replies may lead to more requests.

    Callbacks all run in the thread that calls `drain`. Only the calls themselves run in others,
    so no result depends on their timing, and an interrupt stops new calls at once.

    Args:
        client: Has the cache, and buys what that lacks if it is live.
        expected: How many requests are to come, for the line of progress.
        dry_run: Whether to list what the cache lacks in `planned`, and send nothing.

    Attributes:
        bought: The keys of the replies that this batch has paid for.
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
        self._counting = threading.Lock()
        self._turns = count()
        self._bar: Any = None

    def ask(self, request: Request, then: Callback, priority: float = 0) -> None:
        """`then` gets the reply, or None if a replay lacks it. Lower priorities are sent first."""
        key = request.key
        if key in self._waiting:
            self._waiting[key].append(then)
            self._count_hit()
        elif reply := self._known.get(key) or self._cached(request):
            self._known[key] = reply
            self._ready.append((then, reply))
            self._count_hit()
        elif self.dry_run:
            self._ready.append((then, self._measure(request)))
        elif self.client.live:
            self._waiting[key] = [then]
            heapq.heappush(self._queue, (priority, next(self._turns), request))
        else:
            self._ready.append((then, None))

    def ahead(self, work: Callable[[], None], priority: float) -> None:
        """In a live run, do `work`, which asks for replies early, once its calls are next in line.

        So the first calls do not wait for the prompts of the last. It is done sooner if there is
        time to spare, since the progress line counts a call as due until it is found in the cache.
        """
        if self.client.live and not self.dry_run:
            heapq.heappush(self._put_off, (priority, next(self._turns), work))

    def drain(self) -> None:
        """Return once every callback has run."""
        self._deliver()
        try:
            if self._has_next():
                with self._threads() as (pool, stop):
                    self._buy_all(pool, stop)
        finally:
            self._end_progress()

    @contextmanager
    def answering(self) -> Iterator[Callable[[Request], Reply | None]]:
        """Gives a function for any thread, which waits for a reply. A replay may give None."""

        def answer(request: Request) -> Reply | None:
            if reply := self._cached(request):
                with self._counting:
                    self.client.hits += not self.dry_run
            elif self.dry_run:
                with self._counting:
                    if not stop.is_set():  # how many more come before the agent ends is chance
                        self.planned.append(plan(request))
                    stop.set()
            elif self.client.live:
                with self._counting:
                    endpoint = self.client.endpoint(request.model)
                while reply is None and not stop.is_set():
                    reply = self._buy(endpoint, request, stop)
                with self._counting:
                    self.client.hits += request.key not in self.bought
                    if not stop.is_set():
                        self._show()
            return reply

        try:
            with self._threads() as (pool, stop):
                yield lambda request: pool.submit(answer, request).result()
        except BaseException:
            self._end_progress()  # so that the error starts on a line of its own
            raise

    def _cached(self, request: Request) -> Reply | None:
        if (record := self.client.store.get(request.key)) is None:
            return None
        self.client.check_origin(request.model, record["provenance"])
        return reply_in(record)

    def _count_hit(self) -> None:
        self.client.hits += not self.dry_run
        self._to_buy -= 1

    def _measure(self, request: Request) -> Reply:
        """Filler as long as a reply, to size the prompts that would hold it. It is never kept."""
        planned = plan(request)
        self.planned.append(planned)
        filler = digest(request.key).ljust(planned.output_tokens * CHARS_PER_TOKEN, "x")
        self._known[request.key] = Reply(filler, "stop")
        return self._known[request.key]

    @contextmanager
    def _threads(self) -> Iterator[tuple[ThreadPoolExecutor, Event]]:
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
        flying: dict[Future[Reply | None], Request] = {}
        finished: queue.SimpleQueue[Future[Reply | None]] = queue.SimpleQueue()
        self._show()  # before any call, since a bar that is interrupted half made cannot be closed
        while flying or self._has_next():
            while len(flying) < self.client.concurrency and self._has_next():
                request = heapq.heappop(self._queue)[-1]
                future = pool.submit(self._buy, self.client.endpoint(request.model), request, stop)
                flying[future] = request
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=_LOOK_AGAIN)
            except queue.Empty:
                while self._put_off and finished.empty():
                    self._catch_up()
            else:
                self._receive(flying.pop(future), future.result())
            self._show()

    def _receive(self, request: Request, reply: Reply | None) -> None:
        if reply is None:  # all other work goes first, so that processes split it
            heapq.heappush(self._queue, (math.inf, next(self._turns), request))
            return
        if request.key not in self.bought:
            self._count_hit()
        self._known[request.key] = reply
        self._ready.extend((then, reply) for then in self._waiting.pop(request.key))
        self._deliver()

    def _buy(self, endpoint: Endpoint, request: Request, stop: Event) -> Reply | None:
        """In a thread. While another process is buying it, this gives None after a pause."""
        with self.client.store.locks.claim(request.key) as is_ours:
            if not is_ours:
                stop.wait(_LOOK_AGAIN)
                return None
            if reply := self._cached(request):  # another process bought it while it was queued
                return reply
            reply = endpoint.complete(request, stop)
            with self._counting:
                self.client.calls += 1
                self.bought.add(request.key)
            if reply.finish_reason == PROMPT_FILTERED:  # an error from the service, not a reply
                return reply
            self.client.check_origin(request.model, reply.provenance)
            return reply_in(self.client.store.add_paid(record_of(request, reply)))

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

    def _end_progress(self) -> None:
        if self._bar is not None:
            with suppress(OSError):
                self._bar.close()
