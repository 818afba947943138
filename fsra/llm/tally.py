"""What a batch of notebooks has spent or planned. Each has its own process, so files carry it."""

import json
from pathlib import Path
from uuid import uuid4

from fsra.files import read_text, write_text
from fsra.llm.client import Client
from fsra.llm.estimate import Planned


class Tally:
    """The sum of the files in a folder. Each lab writes only its own, so labs may run at once."""

    def __init__(self, folder: str | Path) -> None:
        parts = [json.loads(read_text(path)) for path in sorted(Path(folder).glob("*.json"))]
        self.spent: float = sum((part["spent"] for part in parts), 0.0)
        self.unpriced: int = sum(part["unpriced"] for part in parts)
        self.calls: int = sum(part["calls"] for part in parts)
        self.planned = [Planned(*call) for part in parts for call in part["planned"]]
        self._path, self._earlier = Path(folder) / f"{uuid4().hex}.json", len(self.planned)

    def restore(self, client: Client) -> None:
        client.budget.spent, client.budget.unpriced = self.spent, self.unpriced
        client.calls = self.calls

    def save(self, client: Client) -> None:
        added = {
            "spent": client.budget.spent - self.spent,
            "unpriced": client.budget.unpriced - self.unpriced,
            "calls": client.calls - self.calls,
            "planned": self.planned[self._earlier :],
        }
        write_text(self._path, json.dumps(added))
