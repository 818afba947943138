"""When a model's next call may leave: within its limits a minute, and after any shared pause."""

import threading
import time
from collections import deque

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
