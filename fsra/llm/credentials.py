"""Where a model's calls go, which API key goes with them, and how it is kept out of all text."""

import io
import os
import re
from urllib.parse import urlsplit

from fsra import paths
from fsra.errors import InputError, ModelError, option
from fsra.files import digest, read_text
from fsra.llm.model import GivenText, Model, check_url, is_default, is_foreign
from fsra.llm.providers import OPENAI_KEY, OPENAI_URL, OTHER, PROVIDERS, THIS_MACHINE, provider_at

SHORTEST_KEY = 8  # shorter ones are placeholders for local servers, and may be real words
OWN_FOLDER = "copy the profile into the folder where you work"
HIDDEN: dict[tuple[str, str], str] = {}  # the user's values, by variable and the bridge's stand-in


def exported(name: str) -> str:
    """What the user set a variable of the environment to, even while it holds a stand-in."""
    value = os.environ.get(name, "")
    return HIDDEN.get((name, value), value).strip()


def _in_env_file(name: str) -> str:
    if not (name and paths.env_file().is_file()):
        return ""
    from dotenv import dotenv_values

    # With interpolation, the file could copy any secret of the environment into a key or a URL.
    values = dotenv_values(stream=io.StringIO(read_text(paths.env_file())), interpolate=False)
    return (values.get(name) or "").strip()


def variable(name: str) -> str:
    """A variable's value in the environment, or else in the workspace's `.env` file, or else ""."""
    return exported(name) or _in_env_file(name)


def url_of(model: Model, base_url: str | None = None) -> str:
    """Where a model's calls go: to `base_url`, or else to its own address, or else to OpenAI."""
    url = base_url or model.address
    if not url and model.provider:
        example = option("base_url", "https://RESOURCE.openai.azure.com/openai/v1")
        raise ModelError(
            f"The provider {model.provider} has no common address. Give yours, as in {example}."
        )
    url = url or variable(OPENAI_URL) or PROVIDERS["openai"].url
    check_url(url)
    return url.rstrip("/")


def host_of(model: Model, base_url: str | None = None) -> str:
    """Who serves a model: "local", a provider's name, or a hash, since replies are shared."""
    url = url_of(model, base_url)
    parts, service = urlsplit(url), provider_at(url)
    if parts.hostname in THIS_MACHINE:  # a server that is restarted may get another port
        return "local"
    return service.name if service.url else digest([parts.hostname, parts.port, parts.path])[:12]


def _same_url(one: str, other: str) -> bool:
    return one.rstrip("/") == other.rstrip("/")


def _usual_variable(model: Model, base_url: str | None) -> str:
    """The variable that goes to a model's address when nobody names one."""
    url = url_of(model, base_url)
    service = provider_at(url)
    named = OTHER if is_foreign(model.provider) else PROVIDERS.get(model.provider, OTHER)
    if _same_url(url, variable(OPENAI_URL)) and not variable(service.key_variable):
        return OPENAI_KEY if named is OTHER else named.key_variable
    if is_foreign(model.base_url) and not base_url:  # anyone can have an address at Azure
        return service.key_variable if _same_url(url, service.url) else ""
    if service.domain:
        return service.key_variable if url.startswith("https:") else ""
    # Azure and the local servers are wherever their user says that they are.
    is_there = not (named.domain and named.url) and _same_url(url, model.base_url or url)
    return named.key_variable if is_there else ""


def _named_variable(model: Model, base_url: str | None) -> str | None:
    """The variable that the user paired with a model's address, if they did."""
    name, url = model.api_key_env, url_of(model, base_url)
    is_moved = not _same_url(url, model.address or url)
    if is_default(name) or (name and is_moved and not isinstance(name, GivenText)):
        return None
    if is_foreign(name):
        chooser, cure = "the key", option("api_key_env", name)
    elif is_foreign(model.base_url or model.provider) and not base_url:
        chooser, cure = "the address", option("base_url", url)
    else:
        return name
    if name and name == _usual_variable(model, base_url):
        return None
    if variable(name):
        raise InputError(
            f"The key in {name} would go to {url}, and someone else's profile, {model.profile}, "
            f"chose {chooser}. Nothing was sent. If you mean that, give {cure}, or {OWN_FOLDER}."
        )
    return ""


def _any_spelling(key: str) -> re.Pattern[str]:
    """Matches the key with any of its characters escaped for JSON, even twice, or for a URL."""
    spellings = (rf"\\*{re.escape(c)}|(?:\\+u00|%)(?i:{ord(c):02x})" for c in key)
    return re.compile("".join(f"(?:{spelling})" for spelling in spellings))


class Credential:
    """The key that goes to a model's address, or to `base_url` in its place.

    Attributes:
        name: Its variable, which is empty if none is read.
        is_for_openai: Whether OpenAI's other variables, such as its project, may go there too.
    """

    def __init__(self, model: Model, base_url: str | None = None) -> None:
        url = url_of(model, base_url)
        service = provider_at(url)
        named = _named_variable(model, base_url)
        self.name = _usual_variable(model, base_url) if named is None else named
        is_exported = _same_url(url, exported(OPENAI_URL))
        self.is_for_openai = is_exported or (service.name == "openai" and url.startswith("https:"))
        # A .env file may have come with someone's folder, so its address gets only its own key.
        in_file = _same_url(url, variable(OPENAI_URL)) and not is_exported
        is_official = _same_url(url, service.url)
        self._in_file_only = in_file and named is None and not is_official
        self.key = _in_env_file(self.name) if self._in_file_only else variable(self.name)
        if not self.key and service.domain:
            raise ModelError(f"{urlsplit(url).hostname} needs an API key. {self.cure}")
        if not re.fullmatch(r"[!-~]*", self.key):
            raise ModelError(
                f"{self.name} holds a space or a character that no API key has. Copy the key again."
            )
        self._pattern = _any_spelling(self.key) if len(self.key) >= SHORTEST_KEY else None

    @property
    def cure(self) -> str:
        """What to do about a key that is missing or was refused."""
        if not self.name:
            return f"Name the variable that holds this server's key with {option('api_key_env')}."
        where = "beside its address" if self._in_file_only else "in the environment or"
        return f"Set {self.name} to a key that may use this model, {where} in the file .env."

    def scrubbed(self, text: str) -> str:
        """The text with the key blanked out, however it is escaped."""
        return self._pattern.sub("[API key]", text) if self._pattern else text
