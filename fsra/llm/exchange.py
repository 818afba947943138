"""Moved to `fsra.cli.cache`."""

from pathlib import Path

from fsra.llm import records
from fsra.llm.store import Store


def import_(store: Store, source: Path) -> None:
    """Add a file's records to the working cache."""
    for record in records.load(source).values():
        store.add(record)
