"""Settings as TOML text, which the standard library reads but does not write."""

import json
import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from fsra.errors import InputError


def toml_text(settings: Mapping[str, Any]) -> str:
    return "\n".join(_lines(settings, "")).strip() + "\n"


def _lines(table: Mapping[str, Any], prefix: str) -> list[str]:
    tables = {key: own for key, own in table.items() if isinstance(own, Mapping)}
    lines = [f"{_key(key)} = {_value(own)}" for key, own in table.items() if key not in tables]
    if prefix and (lines or not tables):
        lines = ["", f"[{prefix.removesuffix('.')}]", *lines]
    for key, own in tables.items():
        lines += _lines(own, f"{prefix}{_key(key)}.")
    return lines


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_key(key)} = {_value(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | int | float):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    raise InputError(f"A settings file cannot hold {value!r}. Give text, a number or a list.")
