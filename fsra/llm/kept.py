"""Stores for records that travel with a result, as in a bundle or a journal."""

from collections.abc import Iterable

from fsra.llm.client import Client
from fsra.llm.records import Record
from fsra.llm.store import Store


class _Kept(Store):
    """Answers from the given records alone."""

    def __init__(self, records: Iterable[Record]) -> None:
        super().__init__()
        self._records = {record["key"]: record for record in records}

    def get(self, key: str) -> Record | None:
        return self._records.get(key)


class Watched(Store):
    """Reads another store, and remembers what it found there."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.folder, store.recordings)
        self._store = store
        self.found: dict[str, Record] = {}

    def get(self, key: str) -> Record | None:
        if record := self._store.get(key):
            self.found[key] = record
        return record


def replaying(records: Iterable[Record]) -> Client:
    """A client that knows these records and no others, and sends nothing."""
    client = Client(live=False)
    client.store = _Kept(records)
    return client


def portable(record: Record) -> Record:
    """Without the folders that a local server may put in a model's name."""
    if "provenance" not in record:
        return record
    origin = record["provenance"].copy()
    for key in ("served_as", "asked_as"):
        if key in origin:
            origin[key] = without_folders(origin[key])
    return {**record, "provenance": origin}


def without_folders(name: str) -> str:
    is_path = name.startswith(("/", "\\", "~")) or name[1:3] in (":\\", ":/")
    return name.replace("\\", "/").rpartition("/")[2] if is_path else name
