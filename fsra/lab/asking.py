"""Call someone's function, and explain the slip that most first strategies make."""

from collections.abc import Callable
from typing import Any

from fsra.errors import FsraError, InputError

_SHORT = 250  # prices, which is more than most look-backs need


def ask(strategy: Callable[[Any], Any], view: Any) -> Any:
    """Its answer. An error that too few prices would explain says so, and keeps its cause."""
    try:
        return strategy(view)
    except (IndexError, ValueError, ZeroDivisionError) as error:
        known = len(view.history(_SHORT))
        is_short = known == 1 or (isinstance(error, IndexError) and known < _SHORT)
        if isinstance(error, FsraError) or view.elapsed or not is_short:
            raise
        name = getattr(strategy, "__name__", type(strategy).__name__)
        raise InputError(
            f"{name} failed on its first day, {view.day}, with {type(error).__name__}: {error}. "
            f"History is short at first, and had {known} of its prices then. If it needs more, "
            "return 0 until `view.history` gives enough, or start on a later day."
        ) from error
