"""Try a call again for as long as its class of fault allows."""

import random
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from fsra.errors import ModelError
from fsra.llm.faults import ATTEMPTS, Fault, Rule
from fsra.llm.pacing import Pace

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
        failures = Counter[Rule]()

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
