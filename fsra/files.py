"""Small helpers for the kit's own files: settings in, digests, and whole files out."""

import hashlib
import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fsra.errors import InputError, unknown

_canonical = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False
).encode


def canonical(value: Any) -> str:
    """JSON that is the same in every process and on every platform."""
    return _canonical(value)


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def read_text(path: Path) -> str:
    """A text file as editors and spreadsheets save it, with LF line ends."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if raw[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = raw.decode("utf-16", errors="replace")
    elif b"\0" in raw[:16]:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text, such as CSV.")
    else:
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = raw.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step, so that a crash leaves the old file whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_text(text, encoding="utf-8", errors="replace", newline="\n")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another folder."
        ) from None


def is_settings_file(name: object) -> bool:
    return str(name).lower().endswith(".toml")


def read_settings(path: Path) -> dict[str, Any]:
    """A versioned TOML file, without its `format` key."""
    try:
        settings = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that line.") from None
    if str(version := settings.pop("format", 1)) not in ("1", "1.0"):
        raise InputError(f"{path} has format {version!r}; this fsra reads format 1. Upgrade fsra.")
    return settings


def check_keys(table: Any, types: Mapping[str, Any], where: str, *required: str) -> None:
    """Reject a misspelt key, a value of the wrong type and a missing required key."""
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table of keys and values, not {table!r}.")
    for key, value in table.items():
        if key not in types:
            raise InputError(f"{where}: {unknown('key', key, types)}")
        wanted = types[key]
        accepted = (int, float) if wanted is float else wanted
        if not isinstance(value, accepted) or (isinstance(value, bool) and wanted is not bool):
            name = getattr(wanted, "__name__", wanted)
            raise InputError(f"{where}: {key} must be of type {name}, not {value!r}.")
    for key in required:
        if key not in table:
            raise InputError(f"{where} lacks the key {key!r}. Add it.")
