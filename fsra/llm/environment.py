"""The variables that hold keys and addresses: the user's own, and stand-ins for an agent to see."""

import io
import os
from collections.abc import Iterable, Mapping

from fsra import paths
from fsra.files import read_text

_REPLACED: dict[tuple[str, str], str] = {}  # by name and stand-in, the value that was there
_HELD: set[str] = set()
_ENVIRON = os.environ
_PLAIN = type(_ENVIRON)


class _Holding(_PLAIN):  # type: ignore[misc,valid-type]
    def __setitem__(self, name: str, value: str) -> None:
        if name not in _HELD:
            super().__setitem__(name, value)


def exported(name: str) -> str:
    """What the user set a variable of the environment to, even while it holds a stand-in."""
    value = os.environ.get(name, "")
    return _REPLACED.get((name, value), value).strip()


def in_env_file(name: str) -> str:
    """A variable's value in the workspace's `.env` file, or "" if it has none."""
    if not (name and paths.env_file().is_file()):
        return ""
    from dotenv import dotenv_values

    # With interpolation, the file could copy any secret of the environment into a key or a URL.
    values = dotenv_values(stream=io.StringIO(read_text(paths.env_file())), interpolate=False)
    return (values.get(name) or "").strip()


def variable(name: str) -> str:
    """A variable's value in the environment, or else in the workspace's `.env` file."""
    return exported(name) or in_env_file(name)


def stand_in(values: Mapping[str, str]) -> None:
    """Set these variables for all other code. The functions above still give the user's values."""
    for name, value in values.items():
        _HELD.discard(name)
        _REPLACED[name, value] = exported(name)
        os.environ[name] = value


def hold(names: Iterable[str]) -> None:
    """Ignore writes to these variables until the next call, such as `load_dotenv(override=True)`.

    They would give an agent the real key and address, and the kit a key meant for another server.
    """
    _HELD.clear()
    _HELD.update(names)
    _ENVIRON.__class__ = _Holding if _HELD else _PLAIN
