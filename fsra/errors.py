"""Errors that a user can act on. Each message names the cause and the cure."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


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


def warn(message: str) -> None:
    """Once for each message, and with no path or line of the kit's, which a notebook would keep."""
    warnings.warn_explicit(message, DataWarning, "fsra", 0, "fsra", _warned)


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


def option(name: str) -> str:
    """How a message names an option, since it does not know who is calling."""
    return f"--{name.replace('_', '-')} (`{name}` in a study or in Python)"
