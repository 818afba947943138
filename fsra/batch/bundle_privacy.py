"""Keep API keys and the paths of this machine out of a bundle."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from fsra.batch.bundle_archive import DATA, REPLIES
from fsra.errors import InputError
from fsra.llm.credentials import SHORTEST_KEY, variable
from fsra.llm.profile import Model
from fsra.llm.providers import PROVIDERS

_KEY_LIKE = re.compile(r"\b(sk-[\w-]{20,}|AIza[\w-]{30,}|(ghp|hf|gsk)_[A-Za-z0-9]{20,})")
_PATH_LIKE = re.compile(r"""["'](/(home|Users|root|mnt|tmp|var|opt|srv)/|[A-Z]:(\\\\|/|\\[A-Z]))""")


def check_shareable(
    files: Mapping[str, bytes], models: Iterable[Model], folders: Iterable[Path]
) -> None:
    """No file may hold one of the user's keys, and only their data may name one of `folders`.

    What the user wrote is also searched for text that only looks like a key or a path.
    """
    variables = {own.key_variable for own in PROVIDERS.values()}
    variables |= {model.api_key_env for model in models}
    keys = [key for key in map(variable, variables) if len(key) >= SHORTEST_KEY]
    local = (own for own in (Path.home(), *folders) if own.is_absolute() and own.name)
    here = [re.compile(rf"(?<![\w.]){re.escape(str(own))}(?!\w)") for own in local]
    for name, content in files.items():
        text = content.decode(errors="ignore").replace("\0", "")  # UTF-16 too
        is_data = name.startswith(f"{DATA}/")
        is_written = not is_data and name != REPLIES
        if any(key in text for key in keys) or (is_written and _KEY_LIKE.search(text)):
            raise InputError(f"{name} seems to hold an API key. Remove it, and bundle again.")
        is_local = not is_data and any(folder.search(text) for folder in here)
        if is_local or (is_written and _PATH_LIKE.search(text)):
            raise InputError(
                f"{name} holds an absolute path, which would mean nothing on another machine. Make "
                "it relative, and bundle again."
            )
