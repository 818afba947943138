"""The services that `--provider` names. A new one is a line in `PROVIDERS`."""

import math
from typing import NamedTuple
from urllib.parse import urlsplit

OPENAI_KEY = "OPENAI_API_KEY"


class Provider(NamedTuple):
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


def price_share(provider: str, service_tier: str) -> float:
    """The part of the ordinary price that a call in this tier costs."""
    return PROVIDERS.get(provider, OTHER).flex_share if service_tier == "flex" else 1.0
