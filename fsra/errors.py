"""Errors that a user can act on. Each message names the cause and the cure."""

from collections.abc import Iterable
from difflib import get_close_matches


class FsraError(Exception):
    """Base of every error that the command line prints without a traceback."""


class InputError(FsraError, ValueError):
    """A file, name or argument cannot be used as given."""


class DataUnavailable(FsraError):
    """A pinned third-party file could not be fetched intact."""


class CacheError(FsraError):
    """The working cache or a recording cannot be read or written."""


class ModelError(FsraError):
    """A model call failed, and trying again will not help."""


class BudgetExceeded(FsraError):
    """The next call could pass the spending cap."""


class NotRecorded(FsraError):
    """A replay needs a reply that nobody has recorded."""


def unknown(what: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    choices = list(choices)
    nearest = get_close_matches(str(name).lower(), [choice.lower() for choice in choices], n=1)
    meant = next((choice for choice in choices if choice.lower() in nearest), None)
    hint = f" Did you mean {meant!r}?" if meant else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(choices)}.")
