"""The working cache: diskcache with eviction off, holding JSON text only.

A read-only cache replays and exports, and a live run stops before it buys anything. On a disk that
fills, replies in flight go into space that was set aside, and the next run takes them in. Failing
that they go to the temporary folder, or are printed.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import diskcache

from fsra import paths
from fsra.errors import CacheError, option
from fsra.llm import records, salvage
from fsra.llm.locks import locks_in
from fsra.llm.records import Record

_FAILURES = (diskcache.Timeout, OSError, sqlite3.Error)
_SALVAGE = (
    "Nothing was changed. Save what is readable with `fsra cache export saved.jsonl`, move the "
    "folder away, then run `fsra cache import saved.jsonl`."
)


class _TextDisk(diskcache.Disk):
    """Hands back text rows only. diskcache's own classes unpickle any row marked as pickled."""

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> str:
        return salvage.text_of(mode, value)


class Store:
    """Records by key: the recordings first, then the working cache. The first write wins."""

    def __init__(self, folder: str | Path | None = None, recordings: Path | None = None) -> None:
        self.folder = Path(folder or paths.working_cache())
        self.recordings = recordings or paths.recordings()
        self.locks = locks_in(self.folder)
        self._cache: diskcache.Cache | None = None
        self._entries: Any = None  # the same, or the lines of a read-only one, by key
        self._rescue = salvage.Rescue(self.folder)
        self._lock = threading.RLock()

    def _explain(self, error: Exception) -> CacheError:
        # diskcache may hide a failed write behind a timeout, or behind its failure to roll back.
        if cause := next(filter(salvage.is_unwritable, (error, error.__context__)), None):
            return CacheError(
                f"Cannot write to the cache in {self.folder}: {cause}. The disk may be full or "
                "read-only. No reply is lost: free some space, or choose another folder with "
                f"{option('cache')}, and run again."
            )
        if isinstance(error, diskcache.Timeout):
            return CacheError(
                f"The cache in {self.folder} stayed locked for a minute. Stop the process that "
                f"holds it, or choose another folder with {option('cache')}."
            )
        return CacheError(f"The cache in {self.folder} is corrupt: {error}. {_SALVAGE}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise self._explain(error) from None

    def _open(self) -> diskcache.Cache:
        with self._lock:
            if self._cache is None:
                self._cache = self._entries = diskcache.Cache(
                    str(self.folder),
                    disk=_TextDisk,
                    eviction_policy="none",
                    disk_min_file_size=2**40,  # no side files, which could go missing
                )
            return self._cache

    def _open_to_read(self) -> None:
        try:
            self._open()
        except _FAILURES as error:  # diskcache writes its settings whenever it opens
            if not salvage.is_unwritable(error):
                raise
            lines = {}
            for _, found in salvage.scan(self.folder / "cache.db"):
                if isinstance(found, ValueError):
                    raise sqlite3.DatabaseError(found) from None
                lines[found["key"]] = records.encode(found)
            self._entries = lines

    @cached_property
    def recorded(self) -> dict[str, Record]:
        """The records that ship with the kit, by key."""
        return records.load(self.recordings)

    @cached_property
    def _rescued(self) -> dict[str, Record]:
        with self._explained():
            return dict(records.load(self._rescue.folder))

    def prepare(self) -> None:
        """Fail now, before anything is bought, if the cache cannot be written."""
        with self._explained():
            self._open()
            self._rescue.empty(self.add)

    def working(self, key: str) -> Record | None:
        """The working cache's record under a key, or None."""
        try:
            if self._entries is None:
                if not (self.folder / "cache.db").exists():
                    return None
                self._open_to_read()
            if (line := self._entries.get(key)) is None:
                return None
            record = records.decode(line)
            if record["key"] != key:
                raise ValueError("it is filed under another record's key")
            return record
        except _FAILURES as error:
            raise self._explain(error) from None
        except ValueError as error:
            raise CacheError(
                f"Entry {key[:12]} of the cache in {self.folder} is damaged: {error}. {_SALVAGE}"
            ) from None

    def get(self, key: str) -> Record | None:
        """The record under a key, wherever it is kept, or None."""
        return self.recorded.get(key) or self.working(key) or self._rescued.get(key)

    def add(self, record: Record) -> Record:
        """Keep `record` unless its key is taken, and return whichever is kept."""
        with self._lock, self._explained():
            if self._open().add(record["key"], records.encode(record)):
                return record
        return self.working(record["key"]) or record

    def add_paid(self, record: Record) -> Record:
        """Like `add`. If that fails, the record is saved some other way before the error rises."""
        try:
            return self.add(record)
        except CacheError:
            with self._lock:
                self._rescue.keep(record)
                self._rescued[record["key"]] = record
            raise

    def of_model(self, model: str) -> Iterator[Record]:
        """Every sound record of a model of this name. It reads the whole cache."""
        working = (found for _, found in self.scan() if not isinstance(found, ValueError))
        return (own for own in chain(self.recorded.values(), working) if own["model"] == model)

    def holds(self, model: str) -> bool:
        """Whether anything is recorded or cached for a model of this name."""
        return any(self.of_model(model))

    def replace(self, record: Record) -> None:
        """For listings of runs, which are derived. Replies are never replaced."""
        with self._lock, self._explained():
            self._open().set(record["key"], records.encode(record))

    def scan(self) -> records.Scanned:
        """Each working entry's place, with its record or with what is wrong with it."""
        if (self.folder / "cache.db").exists():
            with self._explained():
                yield from salvage.scan(self.folder / "cache.db")
        if self._rescue.folder.is_dir():
            yield from records.scan(self._rescue.folder)
