"""Find the API key for a server, and keep it out of every file and message."""

import io
import os
import re
from urllib.parse import urlsplit

from fsra import paths
from fsra.errors import InputError, ModelError, warn
from fsra.files import read_text
from fsra.llm.defaults import is_default
from fsra.llm.providers import OPENAI_KEY, PROVIDERS, provider_at

SHORTEST_KEY = 8  # shorter ones are placeholders for local servers, and may be real words
_RANDOM_RUN = 20  # characters: no word in a variable's name is this long


def variable(name: str) -> str:
    """A variable's value in the environment, or else in the workspace's `.env` file."""
    value = os.environ.get(name)
    if name and not value and paths.env_file().is_file():
        from dotenv import dotenv_values

        value = dotenv_values(stream=io.StringIO(read_text(paths.env_file()))).get(name)
    return (value or "").strip()


def check_variable_name(name: str) -> None:
    """Refuse a key that was pasted in place of its variable's name, without repeating it."""
    if not name or name in os.environ:
        return
    mixed = all(re.search(kind, name) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    longest_word = len(name) if mixed else max(map(len, name.split("_")))
    if not name.isidentifier() or longest_word >= _RANDOM_RUN:
        raise InputError(
            "api_key_env (--api-key-env) seems to hold a key. Give the name of a variable, such "
            "as MY_API_KEY, and put the key in that variable or in the file .env."
        )


def _chosen_variable(api_key_env: str, provider: str, url: str) -> str:
    if not is_default(api_key_env):
        return api_key_env
    if provider:
        return PROVIDERS[provider].key_variable
    own = provider_at(url).key_variable
    if own and (variable(own) or not variable(OPENAI_KEY)):
        return own
    return OPENAI_KEY


def _any_spelling(key: str) -> re.Pattern[str]:
    """Matches the key with any of its characters escaped for JSON, even twice, or for a URL."""
    spellings = (rf"\\*{re.escape(c)}|(?:\\+u00|%)(?i:{ord(c):02x})" for c in key)
    return re.compile("".join(f"(?:{spelling})" for spelling in spellings))


class Credential:
    """The key that goes to one address. `name` is its variable, and is empty if none is read."""

    def __init__(self, api_key_env: str, provider: str, url: str) -> None:
        self.name = _chosen_variable(api_key_env, provider, url)
        self.key = variable(self.name)
        host, service = urlsplit(url).hostname, provider_at(url)
        if not self.key and service.domain:
            raise ModelError(
                f"{host} needs an API key. Set {self.name or service.key_variable} to yours, in "
                "the environment or in the file .env."
            )
        if not re.fullmatch(r"[!-~]*", self.key):
            raise ModelError(
                f"{self.name} holds a space or a character that no API key has. Copy the key again."
            )
        if self.key and self.name == OPENAI_KEY and service.name != "openai":
            warn(
                f"The key in {OPENAI_KEY} is sent to {host}, which is not OpenAI. Name another "
                'variable with --api-key-env, or give --api-key-env "" to send none.'
            )
        self._pattern = _any_spelling(self.key) if len(self.key) >= SHORTEST_KEY else None

    def scrubbed(self, text: str) -> str:
        return self._pattern.sub("[API key]", text) if self._pattern else text
