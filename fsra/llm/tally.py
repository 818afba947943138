"""What a batch of notebooks has spent or planned. Each has its own process, so files carry it."""

import json
from pathlib import Path
from typing import TypedDict
from uuid import uuid4

from fsra.files import read_text, write_text
from fsra.llm.client import Client
from fsra.llm.estimate import Planned


class _Share(TypedDict):
    """What one lab has added."""

    spent: float
    unpriced: int
    calls: int
    planned: list[Planned]


class Tally:
    """The sum of the files in a folder. Each lab writes only its own, so labs may run at once."""

    def __init__(self, folder: str | Path) -> None:
        files = sorted(Path(folder).glob("*.json"))
        parts: list[_Share] = [json.loads(read_text(path)) for path in files]
        self.spent: float = sum((part["spent"] for part in parts), 0.0)
        self.unpriced: int = sum(part["unpriced"] for part in parts)
        self.calls: int = sum(part["calls"] for part in parts)
        self.planned = [Planned(*call) for part in parts for call in part["planned"]]
        self._path = Path(folder) / f"{uuid4().hex}.json"
        self._earlier = len(self.planned)

    def restore(self, client: Client) -> None:
        client.budget.spent = self.spent
        client.budget.unpriced = self.unpriced
        client.calls = self.calls

    def save(self, client: Client) -> None:
        added = _Share(
            spent=client.budget.spent - self.spent,
            unpriced=client.budget.unpriced - self.unpriced,
            calls=client.calls - self.calls,
            planned=self.planned[self._earlier :],
        )
        write_text(self._path, json.dumps(added))
