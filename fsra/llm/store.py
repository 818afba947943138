"""The working cache: diskcache with eviction off, holding JSON text only."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import MODE_RAW

from fsra import paths
from fsra.errors import CacheError
from fsra.llm import records
from fsra.llm.records import Record

_FAILURES = (diskcache.Timeout, OSError, sqlite3.Error)
_UNWRITABLE = ("FULL", "IOERR", "READONLY", "CANTOPEN")
_SALVAGE = (
    "Nothing was changed. Save what is readable with `fsra cache export saved.jsonl`, move the "
    "folder away, then run `fsra cache import saved.jsonl`."
)


class _TextDisk(diskcache.Disk):
    """Hands back text rows only. diskcache's own classes unpickle any row marked as pickled."""

    def get(self, key: Any, raw: bool) -> str:
        return key if raw and isinstance(key, str) else "(a key that is not text)"

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> str:
        if mode != MODE_RAW or not isinstance(value, str):
            raise ValueError("it is pickled or otherwise not text, and was refused unread")
        return value


class Store:
    """Records by key: the recordings first, then the working cache. The first write wins."""

    def __init__(self, folder: str | Path | None = None, recordings: Path | None = None) -> None:
        self.folder = Path(folder or paths.working_cache())
        self.recordings = recordings or paths.recordings()
        self._recorded: dict[str, Record] | None = None
        self._cache: diskcache.Cache | None = None
        self._lock = threading.RLock()

    def _explain(self, error: Exception) -> CacheError:
        if isinstance(error, diskcache.Timeout):
            return CacheError(
                f"The cache in {self.folder} stayed locked for a minute. Stop the process that "
                "holds it, or choose another folder with --cache."
            )
        name = getattr(error, "sqlite_errorname", "")
        if isinstance(error, OSError) or any(cause in name for cause in _UNWRITABLE):
            return CacheError(
                f"Cannot write to the cache in {self.folder}: {error}. The disk may be full or "
                "read-only. Earlier replies are safe: free some space and run again."
            )
        return CacheError(f"The cache in {self.folder} is corrupt: {error}. {_SALVAGE}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise self._explain(error) from None

    def _open(self) -> diskcache.Cache:
        if self._cache is not None:  # reads need not wait for a write
            return self._cache
        with self._lock:
            if self._cache is None:
                self._cache = diskcache.Cache(
                    str(self.folder),
                    disk=_TextDisk,
                    eviction_policy="none",
                    disk_min_file_size=2**40,  # no side files, which could go missing
                )
            return self._cache

    @property
    def exists(self) -> bool:
        return self._cache is not None or (self.folder / "cache.db").exists()

    @property
    def recorded(self) -> dict[str, Record]:
        if self._recorded is None:
            self._recorded = records.load(self.recordings)
        return self._recorded

    def prepare(self) -> None:
        """Fail now, before anything is bought, if the cache cannot be opened."""
        with self._explained():
            self._open()

    def _read(self, key: str) -> Record | None:
        line = self._open().get(key)
        if line is None:
            return None
        record = records.decode(line)
        if record["key"] != key:
            raise ValueError("it is filed under another record's key")
        return record

    def working(self, key: str) -> Record | None:
        if not self.exists:
            return None
        try:
            return self._read(key)
        except _FAILURES as error:
            raise self._explain(error) from None
        except ValueError as error:
            raise CacheError(
                f"Entry {key[:12]} of the cache in {self.folder} is damaged: {error}. {_SALVAGE}"
            ) from None

    def get(self, key: str) -> Record | None:
        return self.recorded.get(key) or self.working(key)

    def add(self, record: Record) -> Record:
        """Keep `record` unless its key is taken, and return whichever is kept."""
        with self._lock, self._explained():
            if self._open().add(record["key"], records.encode(record)):
                return record
        return self.working(record["key"]) or record

    def replace(self, record: Record) -> None:
        """For listings of runs, which are derived. Replies are never replaced."""
        with self._lock, self._explained():
            self._open().set(record["key"], records.encode(record))

    def scan(self) -> Iterator[tuple[str, Record | ValueError]]:
        """Each working entry's place, with its record or with what is wrong with it."""
        if not self.exists:
            return
        # Row by row and past diskcache, so that one bad page does not hide the others.
        address = f"{(self.folder / 'cache.db').resolve().as_uri()}?mode=ro"
        with self._explained():
            database = sqlite3.connect(address, uri=True)
        try:
            with self._explained():
                (last,) = database.execute("SELECT MAX(rowid) FROM Cache").fetchone()
            for row in range(1, (last or 0) + 1):
                place = f"{self.folder}, entry {row}"
                try:
                    query = "SELECT mode, value FROM Cache WHERE rowid = ?"
                    for mode, value in database.execute(query, (row,)):
                        yield place, records.decode(_TextDisk("").fetch(mode, None, value, False))
                except (ValueError, sqlite3.Error) as error:
                    yield place, ValueError(str(error))
        finally:
            database.close()
