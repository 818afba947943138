"""Errors that a user can act on. Each message names the cause and the cure."""

import json
import shlex
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, Literal


class FsraError(Exception):
    """Base of every error that the command line and Jupyter show without a traceback."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows. `%debug` still reaches the frames."""
        return [f"{type(self).__name__}: {self}"]


class InputError(FsraError, ValueError):
    """A file, name or argument cannot be used as given."""


class DataUnavailable(FsraError):
    """A pinned third-party file could not be fetched intact."""


class RateLimited(DataUnavailable):
    """The data's host refuses more requests for now."""


class CacheError(FsraError):
    """The working cache or a recording cannot be read or written."""


class ModelError(FsraError):
    """A model call failed, and trying again will not help."""


class BudgetExceeded(FsraError):
    """The next call could pass the spending cap."""


class NotRecorded(FsraError):
    """A replay needs a reply that nobody has recorded."""


class DataWarning(UserWarning):
    """The data can be used, but may not be what was meant."""


_warned: dict[Any, Any] = {}
_listeners: list[list[str]] = []


def warn(message: str, cure: str = "") -> None:
    """Once for each message, and with no path or line of the kit's, which a notebook would keep."""
    for heard in _listeners:
        heard.append(message)
    warnings.warn_explicit(f"{message} {cure}".strip(), DataWarning, "fsra", 0, "fsra", _warned)


@contextmanager
def noting() -> Iterator[list[str]]:
    """Gather this block's warnings, less their cures, so that they can travel with a result."""
    heard: list[str] = []
    _listeners.append(heard)
    try:
        yield heard
    finally:
        _listeners.pop()


def nearest(name: object, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, if one is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    found = get_close_matches(str(name).lower()[:100], by_lower, n=1)
    return f" Did you mean {by_lower[found[0]]!r}?" if found else ""


def unknown(what: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    choices = list(choices)
    hint = nearest(name, choices)
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(choices)}.")


Place = Literal["python", "command", "study"]
_places: list[Place] = ["python"]  # not a context variable, which threads would not inherit


@contextmanager
def worded_for(place: Place) -> Iterator[None]:
    """Inside this block, `option` names what the user can type in that place."""
    _places.append(place)
    try:
        yield
    finally:
        _places.pop()


def option(name: str, value: object = None, *, flag: str = "") -> str:
    """An option as the user would write it where they are. Call it when the message is made.

    `option("kind", "stock")` is `--kind stock` in a command, `kind="stock"` in Python or a
    notebook, and `kind = "stock"` in a study file.

    Args:
        name: The argument, or the study's key.
        value: What to give it. None names the option alone.
        flag: The whole of a command's spelling, where it does not follow from these.
    """
    if _places[-1] == "command":
        dashed = name.replace("_", "-")
        if flag or value is False:
            return flag or f"--no-{dashed}"
        is_bare = value is None or value is True
        return f"--{dashed}" if is_bare else f"--{dashed} {shlex.quote(str(value))}"
    written = json.dumps(value, default=str, ensure_ascii=False)
    if _places[-1] == "study":
        return (
            f"the study's key `{name}`" if value is None else f"`{name} = {written}` in the study"
        )
    if value is None:
        return f"`{name}`"
    return f"`{name}={value if isinstance(value, bool) else written}`"
