"""What keeps paid replies when a disk fills, or when SQLite calls the working cache corrupt."""

import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from diskcache.core import MODE_RAW

from fsra.errors import InputError, warn
from fsra.files import write_text
from fsra.llm import records
from fsra.llm.records import Record, Scanned

SPARE_BYTES = 2**20  # a few hundred replies
_UNWRITABLE = ("FULL", "IOERR", "READONLY", "CANTOPEN")
# These follow https://www.sqlite.org/fileformat2.html.
_TABLE_LEAF = 0x0D
_LOG_HEADER, _FRAME_HEADER = 32, 24


def _name(record: Record) -> str:
    return f"{record['key'][:16]}.jsonl"


class Rescue:
    """Rescued records lie beside the database, one to a file, until it has room again."""

    def __init__(self, cache: Path) -> None:
        self.folder = cache / "rescued"
        self._spare = cache / "spare"
        self._elsewhere: Path | None = None

    def empty(self, add: Callable[[Record], object]) -> None:
        """Move them into the database with `add`, and fill a file that can later make room."""
        for record in records.load(self.folder).values():
            add(record)
            (self.folder / _name(record)).unlink(missing_ok=True)
        with suppress(OSError):
            if not self._spare.exists():
                self._spare.write_bytes(b"\xff" * SPARE_BYTES)

    def keep(self, record: Record) -> None:
        """Save a record here, or else in the temporary folder, or else print it."""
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
        with suppress(OSError):  # standard error may be a file on the same disk
            warn("No disk has room. Save the lines below as a .jsonl file for `fsra cache import`.")
            print(line, end="", file=sys.stderr)


def is_unwritable(error: BaseException | None) -> bool:
    """Whether an error means a full or read-only disk, and not a damaged file."""
    name = getattr(error, "sqlite_errorname", "")
    return isinstance(error, OSError) or any(cause in name for cause in _UNWRITABLE)


def text_of(mode: int, value: object) -> str:
    """A row's value, if diskcache stored it as plain text. Anything else is a ValueError."""
    if mode != MODE_RAW or not isinstance(value, str):
        raise ValueError("it is pickled or otherwise not text, and was refused unread")
    return value


def scan(file: Path) -> Scanned:
    """Each entry's place, with its record or with what is wrong with it. Nothing is written."""
    seen: set[str] = set()
    whole = True
    try:
        database, whole = _connect(file)
        with closing(database):
            for place, found in _rows(database, file.parent):
                if isinstance(found, ValueError):
                    whole = False
                else:
                    seen.add(found["key"])
                yield place, found
    except sqlite3.Error as error:
        whole = False
        yield str(file), ValueError(f"{error}, so its pages were read one by one")
    for record in () if whole else _carved(file):
        if record["key"] not in seen:
            seen.add(record["key"])
            yield f"{file}, salvaged", record


def _log(file: Path) -> Path:
    return file.with_name(f"{file.name}-wal")


def _connect(file: Path) -> tuple[sqlite3.Connection, bool]:
    """A connection, and whether it sees the latest writes, which are in the log."""
    address = f"{file.resolve().as_uri()}?mode=ro"
    database = sqlite3.connect(address, uri=True)
    try:
        database.execute("SELECT 1 FROM Cache LIMIT 1").fetchall()
        return database, True
    except sqlite3.Error as error:
        database.close()
        if not is_unwritable(error):
            raise
    # Reading the log takes an index file, which a read-only folder cannot be given.
    return sqlite3.connect(f"{address}&immutable=1", uri=True), not _log(file).exists()


def _rows(database: sqlite3.Connection, folder: Path) -> Scanned:
    """Row by row, so that one bad page does not hide the others."""
    (last,) = database.execute("SELECT MAX(rowid) FROM Cache").fetchone()
    for row in range(1, (last or 0) + 1):
        place = f"{folder}, entry {row}"
        try:
            query = "SELECT mode, value FROM Cache WHERE rowid = ?"
            for mode, value in database.execute(query, (row,)).fetchall():
                yield place, records.decode(text_of(mode, value))
        except (ValueError, sqlite3.Error) as error:
            yield place, ValueError(str(error))


def _carved(file: Path) -> Iterator[Record]:
    """The records on every page of rows, without the tree above them. Checksums vouch for them."""
    size, pages = _pages(file)
    for page in pages.values():
        cells = _number(page, 3, 2) if page[0] == _TABLE_LEAF else 0
        for cell in range(min(cells, size // 2)):
            with suppress(ValueError, LookupError):
                row = _row(page, _number(page, 8 + 2 * cell, 2), size, pages)
                yield records.decode(row[row.index(b'{"check":') :].decode())  # the last column


def _pages(file: Path) -> tuple[int, dict[int, bytes]]:
    """The size of a page, and the latest copy of each by its number."""
    data = file.read_bytes()
    size = _number(data, 16, 2) if data.startswith(b"SQLite format 3") else 0
    size = size if size >= 512 else 4096
    starts = range(0, len(data), size)
    pages = {number: data[at : at + size] for number, at in enumerate(starts, start=1)}
    log = _log(file).read_bytes() if _log(file).exists() else b""
    step = _FRAME_HEADER + size
    for at in range(_LOG_HEADER, len(log) - step + 1, step):
        if log[at + 8 : at + 16] == log[16:24]:  # frames with another salt are out of date
            pages[_number(log, at, 4)] = log[at + _FRAME_HEADER : at + step]
    return size, pages


def _row(page: bytes, at: int, size: int, pages: dict[int, bytes]) -> bytes:
    """A row's bytes. A long one goes on in a chain of overflow pages."""
    length, at = _varint(page, at)
    _, at = _varint(page, at)
    most_here = size - 35
    if length <= most_here:
        return page[at : at + length]
    if length > len(pages) * size:
        raise ValueError("no row is this long")
    least_here = (size - 12) * 32 // 255 - 23
    here = least_here + (length - least_here) % (size - 4)
    here = here if here <= most_here else least_here
    row = bytearray(page[at : at + here])
    following = _number(page, at + here, 4)
    for _ in range(here, length, size - 4):
        row += pages[following][4:]
        following = _number(pages[following], 0, 4)
    return bytes(row[:length])


def _number(data: bytes, at: int, width: int) -> int:
    return int.from_bytes(data[at : at + width], "big")


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number of seven bits a byte, and the place after it."""
    value = 0
    while data[at] & 0x80:
        value = value << 7 | data[at] & 0x7F
        at += 1
    return value << 7 | data[at], at + 1
