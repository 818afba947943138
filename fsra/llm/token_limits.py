"""What a model turns out to need and to hold: room for its reply, and its whole prompt."""

import json
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fsra.errors import InputError, ModelError, option
from fsra.files import digest, write_text
from fsra.llm.model import Model
from fsra.llm.request import CHARS_PER_TOKEN

FORMAT = 1
MOST_TOKENS = 32_768  # what a reasoning model may need: the most that a limit is raised to
_USUAL_CONTEXTS = [2**power for power in range(10, 18)]
_ONE_TOKEN = " the"
_PADDING = 400  # tokens
_NOISE = 100  # counts closer than this are the same


class TokenLimits:
    """The room that one model needs under one sampling, so that a rerun need not pay to learn it.

    It is kept in the folder `appetites` of the `cache`, if there is one. Delete that to start anew.
    """

    def __init__(self, model: Model, cache: Path | None) -> None:
        name = digest([model.identity, dict(model.sampling)])[:16]
        self._path = cache / "appetites" / f"{name}.json" if cache else None
        self._raised: dict[int, int] = {}  # the limit to send in place of each that was too low
        self.longest_overrun = 0  # the most output that was billed for a call with a lower limit
        self._lock = threading.Lock()
        if self._path:
            self._load(self._path)

    def limit_for(self, asked: int) -> int:
        """The limit to send in place of the one that a request asks for."""
        return self._raised.get(asked, asked)

    def raise_limit(self, asked: int, limit: int) -> None:
        """Remember that requests with the limit `asked` need this higher one."""
        with self._lock:
            self._raised[asked] = max(limit, self.limit_for(asked))
            self._save()

    def note_output(self, tokens: int, limit: int) -> None:
        """Remember a bill for more tokens than the limit allowed."""
        with self._lock:
            if tokens > max(limit, self.longest_overrun):
                self.longest_overrun = tokens
                self._save()

    def _load(self, path: Path) -> None:
        with suppress(OSError, ValueError, KeyError, TypeError):  # it can all be learnt again
            kept = json.loads(path.read_bytes())
            if kept["format"] == FORMAT:
                self._raised = {int(asked): int(limit) for asked, limit in kept["raised"]}
                self.longest_overrun = int(kept["longest_overrun"])

    def _save(self) -> None:
        kept = {
            "format": FORMAT,
            "raised": sorted(self._raised.items()),
            "longest_overrun": self.longest_overrun,
        }
        if self._path:
            with suppress(InputError):  # a full disk must not cost the reply in hand
                write_text(self._path, json.dumps(kept))


class CutCheck:
    """The proof of a cut is that a longer prompt counts the same.

    `count` gives the tokens that the server counts in a prompt, or infinity if it objects.
    """

    def __init__(self, url: str, count: Callable[[str], float]) -> None:
        self._url, self._count = url, count
        self._whole_bytes = 0.0  # prompts up to this size are known to arrive whole
        self._probing = threading.Lock()

    def check(self, prompt: str, counted: int) -> None:
        """Raise if the server cut this prompt. A count that looks too low costs a probe."""
        size = len(prompt.encode())  # a Chinese character is three bytes, and about one token
        at_usual_limit = any(abs(context - counted) <= 8 for context in _USUAL_CONTEXTS)
        too_few = counted < 0.75 * size / CHARS_PER_TOKEN
        if counted < 200 or not (at_usual_limit or too_few):
            return
        with self._probing:
            if size <= self._whole_bytes:
                return
            if abs(self._count(_ONE_TOKEN * _PADDING + prompt) - counted) > _NOISE:
                self._whole_bytes = size
            elif self._count("Say OK.") >= counted:
                self._whole_bytes = math.inf  # this server's counts mean nothing
            else:
                raise self._error(prompt, counted)

    def _context(self, counted: int) -> int:
        """Some versions cut to the context. Others cut to half of it, so they pass a bit more."""
        more = self._count(_ONE_TOKEN * int(1.3 * counted))
        context = 2 * counted if more > 1.05 * counted else counted
        return next((usual for usual in _USUAL_CONTEXTS if abs(usual - context) <= 16), context)

    def _error(self, prompt: str, counted: int) -> ModelError:
        size, context = len(prompt.encode()), self._context(counted)
        cure = option("context", context)
        if size > 1.2 * len(prompt):  # the news is fitted by characters, and these are large
            half_in_bytes = 3 * context // 2
            cure += f" and news_chars = {half_in_bytes * len(prompt) // size} in the profile"
        return ModelError(
            f"{self._url} cut a prompt of {size:,} bytes to {counted} tokens without saying so. "
            f"Enlarge its context (OLLAMA_CONTEXT_LENGTH for Ollama), or fit the news to it with "
            f"{cure}."
        )
