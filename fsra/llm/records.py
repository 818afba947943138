"""Recordings: the cache's exchange form, one checksummed JSON record a line."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, cast

from fsra.errors import CacheError
from fsra.files import canonical, digest, read_text
from fsra.llm.request import Provenance, Reply, Request, Usage

FORMAT = 1
_COMMON = {"key": str, "model": str}
_FIELDS = {
    "reply": {**_COMMON, "text": str, "finish_reason": str, "usage": dict, "provenance": dict},
    "run": {**_COMMON, "labels": dict, "replies": list},
    "forecast": {**_COMMON, "settings": dict, "returns": dict, "rejected": str},
    "similarity": {**_COMMON, "values": list},
}


class Record(TypedDict):
    """What a cache or a recording keeps. Which of the later fields it has depends on its kind."""

    kind: Literal["reply", "run", "forecast", "similarity"]
    key: str
    model: str

    # A reply
    text: NotRequired[str]
    finish_reason: NotRequired[str]
    usage: NotRequired[Usage]
    provenance: NotRequired[Provenance]
    body: NotRequired[str]

    # A complete run, with the keys of its records
    labels: NotRequired[dict[str, Any]]
    replies: NotRequired[list[str]]
    similarities: NotRequired[list[str]]

    # A network's forecasts, by the hash of each input, or else why its look-back was refused
    settings: NotRequired[dict[str, Any]]
    returns: NotRequired[dict[str, float]]
    rejected: NotRequired[str]

    # The cosines of one text with several others
    values: NotRequired[list[float]]


Scanned = Iterator[tuple[str, Record | ValueError]]  # places, each with its record or its damage


def reply_in(record: Record) -> Reply:
    """The reply that a record holds."""
    usage, origin = record["usage"], record["provenance"]
    return Reply(record["text"], record["finish_reason"], usage, origin, record.get("body", ""))


def record_of(request: Request, reply: Reply) -> Record:
    """The record that keeps a reply under its request's key."""
    record = Record(
        kind="reply",
        key=request.key,
        model=request.model.name,
        text=reply.text,
        finish_reason=reply.finish_reason,
        usage=reply.usage,
        provenance=reply.provenance,
    )
    if reply.body:
        record["body"] = reply.body
    return record


def needs(record: Record) -> list[str]:
    """The keys of the records that a listed run is made of."""
    return [*record.get("replies", ()), *record.get("similarities", ())]


def encode(record: Record) -> str:
    """A record as one line. The checksum catches damage that leaves the JSON valid."""
    fields = {**record, "format": FORMAT}
    return canonical({**fields, "check": digest(fields)[:16]})


def decode(line: str) -> Record:
    """The record in a line. ValueError says what is wrong with it."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        raise ValueError("it is not complete JSON") from None
    if not isinstance(record, dict) or "format" not in record:
        raise ValueError("it is not an fsra record")
    if record["format"] != FORMAT:
        raise ValueError(f"it has format {record['format']!r}, which needs a newer fsra")
    # In a line as we wrote it, the text after the checksum is already the canonical JSON.
    check = record.pop("check", None)
    rest = "{" + line.partition(",")[2]
    if check != sha256(rest.encode()).hexdigest()[:16] and check != digest(record)[:16]:
        raise ValueError("its checksum does not match its content")
    if (fields := _FIELDS.get(str(record.get("kind")))) is None:
        raise ValueError(f"its kind is {record.get('kind')!r}, which needs a newer fsra")
    for name, kind in fields.items():
        if not isinstance(record.get(name), kind):
            raise ValueError(f"it has no valid {name}")
    del record["format"]
    return cast(Record, record)


def files_in(path: Path) -> list[Path]:
    """A folder's recordings, or else the one file."""
    return sorted(path.glob("*.jsonl")) if path.is_dir() else [path]


def scan(path: Path) -> Scanned:
    """Each line's place, with its record or with what is wrong with it."""
    for file in files_in(path):
        for number, line in enumerate(read_text(file).split("\n"), start=1):
            if line.strip():
                try:
                    yield f"{file}, line {number}", decode(line)
                except ValueError as error:
                    yield f"{file}, line {number}", error


def load(path: Path) -> dict[str, Record]:
    """Every record in a file or folder, by key. A damaged line is an error, never a miss."""
    if not path.exists():
        return {}
    stamps = tuple((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files_in(path))
    return _load(path, stamps)


@lru_cache(maxsize=4)
def _load(path: Path, stamps: object) -> dict[str, Record]:
    records: dict[str, Record] = {}
    for place, record in scan(path):
        if isinstance(record, ValueError):
            raise CacheError(
                f"{place} is damaged: {record}. Restore the file, or delete that line and record "
                "it again. `fsra cache verify` lists every damaged line."
            )
        records.setdefault(record["key"], record)
    return records


def dump(records: Iterable[Record]) -> str:
    """Sorted lines, so that the same records always give the same file."""
    ordered = sorted(records, key=lambda record: (record["kind"], record["key"]))
    return "".join(encode(record) + "\n" for record in ordered)
