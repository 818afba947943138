"""Keep a reply that is paid for when the cache cannot take it, as on a full disk."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from fsra.errors import InputError, warn
from fsra.files import write_text
from fsra.llm import records
from fsra.llm.records import Record

SPARE_BYTES = 2**20  # a few hundred replies


def _name(record: Record) -> str:
    return f"{record['key'][:16]}.jsonl"


class Rescue:
    """Rescued records lie beside the database, one to a file, until it has room again."""

    def __init__(self, cache: Path) -> None:
        self.folder = cache / "rescued"
        self._spare = cache / "spare"
        self._elsewhere: Path | None = None

    def set_space_aside(self) -> None:
        with suppress(OSError):
            if not self._spare.exists():
                self._spare.write_bytes(b"\xff" * SPARE_BYTES)

    def forget(self, record: Record) -> None:
        (self.folder / _name(record)).unlink(missing_ok=True)

    def keep(self, record: Record) -> None:
        name = _name(record)
        line = records.dump([record])
        with suppress(OSError, InputError):
            self._spare.unlink(missing_ok=True)
            write_text(self.folder / name, line)
            return
        with suppress(OSError, InputError):
            self._elsewhere = self._elsewhere or Path(tempfile.mkdtemp(prefix="fsra-rescued-"))
            write_text(self._elsewhere / name, line)
            warn(
                f"Replies in flight were saved. Add them with: fsra cache import {self._elsewhere}"
            )
            return
        warn("No disk has room. Save the lines below as a .jsonl file for `fsra cache import`.")
        print(line, end="", file=sys.stderr)
