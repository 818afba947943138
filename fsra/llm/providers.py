"""The services that `--provider` names, and the names that models go by.

A new service is a line in `PROVIDERS`.
"""

import math
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from fsra import paths
from fsra.files import is_settings_file, read_settings

OPENAI_KEY = "OPENAI_API_KEY"
OPENAI_URL = "OPENAI_BASE_URL"
THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_SNAPSHOT = re.compile(r"([-:@]latest|[-@]\d{3,8}|-\d{4}-\d\d-\d\d|\.gguf)$")


class Provider(NamedTuple):
    """A service or a local server: its address, its key's variable and its quirks."""

    name: str
    url: str  # empty if each customer has an address of their own
    key_variable: str = ""
    domain: str = ""  # of a hosted service, which needs a key
    owner: str = ""  # what a local server calls itself in its list of models
    flex_share: float = 1.0  # the part of the price that its flex tier costs
    ignores: tuple[str, ...] = ()  # parameters that it accepts, to no effect
    ignores_in_thought: tuple[str, ...] = ()  # the same, while a model thinks
    thinks_apart: bool = False  # it may bill thinking beyond a reply's limit
    hottest: float = math.inf  # a higher temperature is lowered to this in silence


_GEMINI = "generativelanguage.googleapis.com"
_NOT_FOR_CLAUDE = (
    *("reasoning_effort", "seed", "response_format", "service_tier"),
    *("presence_penalty", "frequency_penalty", "logit_bias"),
)
PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("openai", "https://api.openai.com/v1", OPENAI_KEY, "openai.com", flex_share=0.5),
        Provider("azure", "", "AZURE_OPENAI_API_KEY", "azure.com", flex_share=0.5),
        Provider(
            "anthropic",
            "https://api.anthropic.com/v1",
            "ANTHROPIC_API_KEY",
            "anthropic.com",
            ignores=_NOT_FOR_CLAUDE,
            hottest=1,
        ),
        Provider(
            "gemini",
            f"https://{_GEMINI}/v1beta/openai",
            "GEMINI_API_KEY",
            _GEMINI,
            thinks_apart=True,
        ),
        Provider(
            "deepseek",
            "https://api.deepseek.com/v1",
            "DEEPSEEK_API_KEY",
            "deepseek.com",
            ignores_in_thought=("temperature",),
        ),
        Provider("xai", "https://api.x.ai/v1", "XAI_API_KEY", "x.ai", thinks_apart=True),
        Provider("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", "groq.com"),
        Provider("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral.ai"),
        Provider(
            "openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter.ai"
        ),
        Provider("ollama", "http://127.0.0.1:11434/v1", owner="library"),
        Provider("vllm", "http://127.0.0.1:8000/v1", "VLLM_API_KEY", owner="vllm"),
        Provider("llama.cpp", "http://127.0.0.1:8080/v1", "LLAMA_API_KEY", owner="llamacpp"),
        Provider("lmstudio", "http://127.0.0.1:1234/v1", owner="organization_owner"),
    )
}
OTHER = Provider("other", "")


def provider_at(url: str) -> Provider:
    """The hosted service that an address belongs to, or `OTHER`."""
    host = f".{urlsplit(url).hostname}"
    return next(
        (p for p in PROVIDERS.values() if p.domain and host.endswith(f".{p.domain}")), OTHER
    )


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


def without_folders(name: str) -> str:
    """A model's name, less its folders if it is a whole path."""
    is_path = name.startswith(("/", "\\", "~")) or name[1:3] in (":\\", ":/")
    return last_part(name) if is_path else name


def same_model(one: str, other: str) -> bool:
    """Whether two names are the same, or one is a dated snapshot of the other."""
    one, other = last_part(one).lower(), last_part(other).lower()
    undated, other_undated = _SNAPSHOT.sub("", one), _SNAPSHOT.sub("", other)
    if one.endswith("latest") or other.endswith("latest"):
        return undated == other_undated
    return one in (other, other_undated) or other == undated
