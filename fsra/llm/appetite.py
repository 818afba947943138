"""How many tokens a model has turned out to need. It is kept, so that a rerun need not pay to
learn it again."""

import json
import threading
from contextlib import suppress
from pathlib import Path

from fsra.errors import InputError
from fsra.files import digest, write_text
from fsra.llm.profile import Model

FORMAT = 1


class Appetite:
    """One model's needs under one sampling. With no `cache` folder, nothing is kept."""

    def __init__(self, model: Model, cache: Path | None) -> None:
        name = digest([model.identity, dict(model.sampling)])[:16]
        self._path = cache / "appetites" / f"{name}.json" if cache else None
        self._raised: dict[int, int] = {}  # the limit to send in place of each that was too low
        self.longest_overrun = 0  # the most output that was billed for a call with a lower limit
        self._lock = threading.Lock()
        if self._path:
            self._load(self._path)

    def limit_for(self, asked: int) -> int:
        return self._raised.get(asked, asked)

    def raise_limit(self, asked: int, limit: int) -> None:
        with self._lock:
            self._raised[asked] = max(limit, self.limit_for(asked))
            self._save()

    def note_output(self, tokens: int, limit: int) -> None:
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
