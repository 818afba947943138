"""Models' names: those of the shipped profiles, slips in them, and what servers make of them."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from fsra import paths
from fsra.files import is_settings_file, read_settings

_SNAPSHOT = re.compile(r"([-:@]latest|[-@]\d{3,8}|-\d{4}-\d\d-\d\d|\.gguf)$")


@cache
def shipped() -> dict[str, Path]:
    """Each shipped profile by its file's name, and a recorded one also by its name in tables."""
    files = sorted((paths.DATA / "models").glob("*.toml"))
    found = {path.stem: path for path in files}
    for path in files:
        settings = read_settings(path)
        if settings.get("revision"):  # the others' names are examples, which users also give
            found.setdefault(settings.get("label", settings["name"]), path)
    return found


def meant(name: str, also: Sequence[str] = ()) -> str | None:
    """The shipped name that `name` is probably a slip for. A sibling such as o3-mini is none.

    `also` are names that nothing else resembles, so that a rougher likeness to them counts.
    """

    def likeness(known: str) -> float:
        return SequenceMatcher(None, name.lower(), known.lower()).ratio()

    if name in shipped() or name in also or is_settings_file(name):
        return None
    nearest = max([*shipped(), *also], key=likeness)
    same_digits = re.findall(r"\d", name) == re.findall(r"\d", nearest)
    least = 0.65 if nearest in also else 0.85 if same_digits else 0.92
    return nearest if likeness(nearest) >= least else None


@cache
def recorded() -> list[str]:
    """The names of the profiles whose replies ship with the kit."""
    return [name for name, path in shipped().items() if read_settings(path).get("revision")]


def listed_name(name: object) -> str:
    """Gemini lists `models/NAME` for a model that is asked for as NAME."""
    return str(name or "").removeprefix("models/")


def last_part(name: str) -> str:
    """A name without its publisher or folder. llama.cpp gives the whole path of its file."""
    return name.replace("\\", "/").rsplit("/", 1)[-1]


def same_model(one: str, other: str) -> bool:
    """Whether two names are the same, or one is a dated snapshot of the other."""
    one, other = last_part(one).lower(), last_part(other).lower()
    undated, other_undated = _SNAPSHOT.sub("", one), _SNAPSHOT.sub("", other)
    if one.endswith("latest") or other.endswith("latest"):
        return undated == other_undated
    return one in (other, other_undated) or other == undated
