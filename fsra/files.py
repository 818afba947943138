"""Files in and out: text within a limit, checked settings, digests, and writes that are whole."""

import hashlib
import json
import math
import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from fsra.errors import InputError, unknown

MOST_BYTES = 200_000_000
LIMITS = {
    "rows": 200_000,  # of prices, statistics or a log
    "columns": 1_000,
    "cells": 10_000_000,
    "articles": 1_000_000,
    "characters": 1_000_000,  # of one article or filing
    "files": 50_000,  # in a folder of daily files
}
MOST_SETTINGS = 5_000_000  # characters in a TOML file
_DEEP_KEY = re.compile(
    r"""(?:^|[\[{,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){50}""", re.M
)
# Only the bytes count, and not how tidy the text looks: untidy UTF-8 is still UTF-8.
_DECODING: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"],
    "steps": 1,
    "chunk_size": 1,
    "threshold": math.inf,
    "preemptive_behaviour": False,
}
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1f]")
_JSON = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False
)


def canonical(value: Any) -> str:
    """JSON that is the same in every process and on every platform."""
    return _JSON.encode(value)


def checksum(content: bytes) -> str:
    """The SHA-256 of some bytes, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def digest(value: Any) -> str:
    """The SHA-256 of a value's canonical JSON."""
    return checksum(canonical(value).encode())


def check_size(size: int, where: object) -> None:
    """Refuse a file, named `where`, of more than `MOST_BYTES`."""
    if size > MOST_BYTES:
        raise _too_large(where, f"{MOST_BYTES // 10**6} MB")


def check_limit(count: int, what: str, where: object) -> None:
    """Refuse a file that has more of `what` than `LIMITS` allows."""
    if count > LIMITS[what]:
        raise _too_large(where, f"{LIMITS[what]:,} {what}")


def check_table(rows: int, columns: int, where: object, limit: str = "rows") -> None:
    """Refuse a table with too many rows, columns or cells. `limit` names that on its rows."""
    for count, what in ((rows, limit), (columns, "columns"), (rows * columns, "cells")):
        check_limit(count, what, where)


def _too_large(where: object, most: str) -> InputError:
    return InputError(
        f"{where} has more than {most}, which is the limit. Give only what the study needs."
    )


def read_stream(stream: Any, where: object) -> bytes:
    """A stream's bytes. A pipe or an archive does not tell its size, so this stops at the limit."""
    chunks, size = [], 0
    while chunk := stream.read(2**20):
        chunks.append(chunk)
        size += len(chunk)
        check_size(size, where)
    return b"".join(chunks)


def read_bytes(path: Path) -> bytes:
    """A file's bytes, within the limit on size."""
    try:
        check_size(path.stat().st_size, path)
        with path.open("rb") as file:
            return read_stream(file, path)
    except OSError as error:
        start = "" if path.is_absolute() else f", which starts from {Path.cwd()}"
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path{start}.") from None


def read_text(path: Path) -> str:
    """A file's text, in any encoding that `decode` takes."""
    return decode(read_bytes(path), path)


def decode(raw: bytes, path: Path) -> str:
    """Text as editors and spreadsheets save it, with LF line ends."""
    from charset_normalizer import from_bytes

    text = str(from_bytes(raw, **_DECODING).best())
    if "\0" in text[:64] and _CONTROL.search(text[:64]):
        raise InputError(
            f"{path} is not a text file. Save it as UTF-8 text, such as CSV. If it is compressed "
            "data, end its name in .gz."
        )
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step with a text, as UTF-8."""
    write_bytes(path, text.encode("utf-8", errors="replace"))


def write_bytes(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a crash leaves the old file whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        cure = "Free some space"
        if isinstance(error, PermissionError):
            cure = "Close it if it is open in a spreadsheet,"
        raise InputError(
            f"Cannot write {path}: {error.strerror}. {cure} or choose another folder."
        ) from None


def check_ours(path: Path, mark: bytes) -> None:
    """Refuse to replace a file that lacks the `mark` which the kit leaves in its own."""
    if path.is_file() and path.stat().st_size and mark not in read_bytes(path):
        raise InputError(
            f"{path} was not written by fsra, so it is not replaced. Move it, or write elsewhere."
        )


def is_settings_file(name: object) -> bool:
    """Whether a name is that of a TOML file."""
    return str(name).lower().endswith(".toml")


def is_bundle(name: object) -> bool:
    """Whether a name that stands for a study is that of a bundle."""
    return str(name).lower().endswith(".zip")


def read_settings(path: Path, newest: int = 1) -> dict[str, Any]:
    """A versioned TOML file. It keeps its `format` key only if there are several formats."""
    text = read_text(path)
    if len(text) > MOST_SETTINGS:
        raise InputError(f"{path} is too large for settings: over {MOST_SETTINGS // 10**6} MB.")
    try:
        if _DEEP_KEY.search(text):  # which takes quadratic time and memory to parse
            raise RecursionError
        settings = tomllib.loads(text)
        json.dumps(settings, default=str)  # a message could not show what this cannot
    except RecursionError:
        raise InputError(f"{path} nests lists or tables too deeply. Correct it.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that line.") from None
    version = settings.pop("format", None)
    if version is None:
        return settings
    known = [str(number) for number in range(1, newest + 1)]
    if (number := str(version).removesuffix(".0")) not in known:
        raise InputError(
            f"{path} has format {version!r}; this fsra reads format {' or '.join(known)}. "
            "Upgrade fsra."
        )
    return {**settings, "format": int(number)} if newest > 1 else settings


def settings_text(settings: Mapping[str, Any]) -> str:
    """Settings as the text of a TOML file."""
    import tomli_w

    try:
        return tomli_w.dumps(settings)
    except TypeError as error:
        raise InputError(f"{error}. A setting is a text, a number, a list or a table.") from None


@cache
def _model(types: tuple[tuple[str, Any], ...], required: tuple[str, ...]) -> Any:
    from pydantic import ConfigDict, create_model

    keys: dict[str, Any] = {key: (kind, ... if key in required else None) for key, kind in types}
    return create_model("Settings", __config__=ConfigDict(strict=True, extra="forbid"), **keys)


def check_keys(table: Any, types: Mapping[str, Any], where: str, *required: str) -> dict[str, Any]:
    """A table's values, as pydantic validates them against the `types` of its keys.

    A misspelt key, a value of the wrong type and a missing `required` key are errors, which begin
    with `where` if that is given.
    """
    where = where and f"{where}: "
    if not isinstance(table, dict):
        raise InputError(f"{where}This must be a table of keys and values, not {table!r}.")
    if not (table or required):
        return {}
    from pydantic import ValidationError

    try:
        valid = _model(tuple(types.items()), required).model_validate(table)
    except ValidationError as error:
        # A misspelt key comes first, since it is why the right one is missing.
        fault = min(error.errors(), key=lambda fault: fault["type"] == "missing")
        raise InputError(where + _worded(fault, table, types)) from None
    return {key: getattr(valid, key) for key in table}


def table_of(make: Callable[..., Any], types: Mapping[str, Any], *required: str) -> Any:
    """The type of a table within a table. Its checked keys are the arguments of `make`."""
    from pydantic import AfterValidator

    return Annotated[Any, AfterValidator(lambda own: make(**check_keys(own, types, "", *required)))]


def _worded(fault: Any, table: Mapping[str, Any], types: Mapping[str, Any]) -> str:
    key = fault["loc"][0]
    if key not in types:
        return str(unknown("key", key, types))
    if fault["type"] == "missing":
        return f"It lacks the key {key!r}. Add it."
    if fault["type"] == "value_error":  # a validator's own words
        return f"{'.'.join(map(str, fault['loc']))}: {fault['ctx']['error']}"
    return f"{key} must be of type {_in_words(types[key])}, not {table[key]!r}."


def _in_words(kind: Any) -> str:
    origin, parts = get_origin(kind), [part for part in get_args(kind) if part is not NoneType]
    if origin in (Union, UnionType):
        return " or ".join(map(_in_words, parts))
    if origin is Annotated:
        return "table" if parts[0] is Any else _in_words(parts[0])
    if origin in (list, Sequence):
        return f"list of {_in_words(parts[0])}"
    return "table" if (origin or kind) in (dict, Mapping) else str(kind.__name__)


def keys_of(kind: type, *internal: str) -> dict[str, Any]:
    """A dataclass's fields as the keys of a settings file, with their types."""
    hints = get_type_hints(kind)
    return {f.name: hints[f.name] for f in fields(kind) if f.init and f.name not in internal}
