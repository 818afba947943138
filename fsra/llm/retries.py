"""Try a call again for as long as its class of fault allows."""

import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from fsra.errors import ModelError
from fsra.llm.faults import ATTEMPTS, Fault, FaultRule

MINUTE = 60.0


class Pace:
    def __init__(self, requests_per_minute: int | None, tokens_per_minute: int | None) -> None:
        # Requests are spread evenly, since services also enforce their limits by the second.
        self._gap = MINUTE / requests_per_minute if requests_per_minute else 0.0
        self._most_tokens = tokens_per_minute
        self._recent: deque[tuple[float, int]] = deque()  # each call's time and tokens
        self._next_at = 0.0
        self._lock = threading.Lock()

    def pause(self, seconds: float) -> None:
        """Hold back every call, because the server has asked one of them to wait."""
        with self._lock:
            self._next_at = max(self._next_at, time.monotonic() + seconds)

    def book(self, tokens: int) -> float:
        """Take the next turn for a call of this size. Returns the seconds until it comes."""
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next_at)
            if self._most_tokens:
                used = sum(count for _, count in self._recent)
                while self._recent and used + tokens > self._most_tokens:
                    sent_at, count = self._recent.popleft()
                    turn = max(turn, sent_at + MINUTE)
                    used -= count
                self._recent.append((turn, tokens))
            self._next_at = turn + self._gap
            return turn - now


Result = TypeVar("Result")


def fault_of(state: RetryCallState) -> Fault:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, Fault)
    return fault


@dataclass(frozen=True)
class Retries:
    """Pauses are in seconds. One that the server asks for holds back all who share `pace`."""

    pace: Pace
    first_pause: float
    longest_pause: float
    longest_retry_after: float

    def call(self, attempt: Callable[[], Result], stop: threading.Event) -> Result:
        """The result of the first attempt that succeeds. Otherwise the last fault is raised."""
        failures = Counter[FaultRule]()

        def used_up(state: RetryCallState) -> bool:
            rule = fault_of(state).rule
            failures[rule] += 1
            return failures[rule] >= rule.attempts or state.attempt_number >= ATTEMPTS

        def sleep(seconds: float) -> None:
            stop.wait(seconds)

        retrying = Retrying(
            retry=retry_if_exception_type(Fault),
            stop=used_up,
            wait=self._pause,
            before_sleep=self._share_pause,
            sleep=sleep,
            reraise=True,
        )
        return retrying(attempt)

    def _pause(self, state: RetryCallState) -> float:
        if (asked := fault_of(state).retry_after) is not None:
            return max(0.0, asked) * random.uniform(1, 1.25)
        doubled = self.first_pause * 2.0 ** (state.attempt_number - 1)
        return min(self.longest_pause, doubled) * random.uniform(0.5, 1)

    def _share_pause(self, state: RetryCallState) -> None:
        fault = fault_of(state)
        if fault.retry_after is None:
            return
        if fault.retry_after > self.longest_retry_after:
            raise ModelError(
                f"The server asks for a pause of {fault.retry_after:.0f} s ({fault}). Run again "
                "after that; every reply so far is cached."
            ) from None
        self.pace.pause(fault.retry_after)
