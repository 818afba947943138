"""A model's profile: who answers, where, at what price and within which budgets."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fsra import paths
from fsra.errors import InputError, option, unknown, warn
from fsra.files import check_keys, is_settings_file, keys_of, read_settings
from fsra.llm import providers
from fsra.llm.providers import OPENAI_KEY, PROVIDERS

REFERENCE_MODEL = "smollm2-360m"
FORMS = ("text", "json", "outlook")
# How replies are read, and how numbers and names are written in prompts. See docs/models.md.
CONVENTIONS = (1, 2)
NEWEST_CONVENTIONS = CONVENTIONS[-1]
SERVICE_TIERS = ("flex",)
CACHE_WRITE_MARKUP = 1.25  # times the input price, where a profile gives no price for a write
_RANDOM_RUN = 20  # characters: no word in a variable's name is this long


# A profile's values remember who chose them.
class DefaultText(str):
    """Text that may give way to a better guess."""


class DefaultNumber(int):
    """A number that may give way to what a service needs."""


class GivenText(str):
    """Text that the user gave for this very run, in a flag or an argument."""


class GivenSampling(dict[str, Any]):
    """Sampling, of which the user gave the parameters `names` for this very run."""

    names: frozenset[str]


class ForeignText(str):
    """Text from someone else's profile."""


class ForeignNumber(float):
    """A number from someone else's profile."""


def is_default(value: object) -> bool:
    """Whether nobody chose this value of a profile."""
    return isinstance(value, DefaultText | DefaultNumber)


def is_foreign(value: object) -> bool:
    """Whether this value came from someone else's profile."""
    return isinstance(value, ForeignText | ForeignNumber)


DEFAULT_KEY = DefaultText(OPENAI_KEY)
_DEFAULT_TIMEOUT = DefaultNumber(600)
_DEFAULT_SAMPLING = {"temperature": DefaultNumber(0), "seed": DefaultNumber(6216)}


@dataclass(frozen=True)
class Model:
    """A model's profile. Only `name` is needed; `load_model` reads one from a name or a file.

    Args:
        name: With `revision` and `quantisation`, its identity in the cache.
        served_as: Its name on the server, where that differs.
        provider: A service such as "gemini" or "ollama", which gives the address and the key.
        base_url: An OpenAI-compatible endpoint, in place of the provider's.
        api_key_env: The name of the variable that holds the key. "" sends none.
        timeout: Seconds for one whole call: 600, or 900 in the flex tier.
        service_tier: "flex" is slower, and half the price at OpenAI and Azure, which counts once
            a reply confirms the tier. Otherwise the default tier is asked for, and a dearer one
            stops the run.
        requests_per_minute: With `tokens_per_minute`, the limits that calls are paced to.
        cutoff: The end of its training data: a day, a month or a year, as in "2024-06".
        retires_on: The last day that it is served.
        input_price: USD per million tokens, as are `output_price`, `cached_input_price` and
            `cache_write_price`, on the day `priced_on`. None is unknown, and is not free.
            The last two default to 1 and 1.25 times the first. A cost that a reply states wins.
        context: The tokens that it can hold, to fit the news to.
        form: How the trader answers: "text", "json" or "outlook".
        report_tokens: The limit on an adviser's reply, with its thinking. `decision_tokens` is the
            trader's, and where an outside agent's starts if it sets none.
        report_words: The length that an adviser is asked for. `decision_words` is the trader's.
        news_chars: Characters for a day's news. `article_chars` is for one article, and
            `history_chars` for the earlier reports in a reflection. Chinese or Japanese news needs
            a lower budget, since each character is about a token.
        sampling: Parameters that are sent as they are, such as the temperature. An outside agent
            chooses its own.
        roles: Other models for named roles, or for the models that an outside agent names.
        embedder: A model at an embeddings endpoint. The default runs in this process, and a bare
            name has this model's address, key and input price.
        conventions: How prompts are written and replies are read. The default is the newest,
            unless a run was recorded under older ones.
        label: Its name in tables, which is no part of any key. `note` is a line under them.
        profile: How the user named it, for the commands that the kit shows.
    """

    name: str
    revision: str = ""
    quantisation: str = ""
    served_as: str = ""
    base_url: str | None = None
    api_key_env: str = DEFAULT_KEY
    timeout: float = _DEFAULT_TIMEOUT
    cutoff: str | None = None
    retires_on: date | None = None
    input_price: float | None = None
    output_price: float | None = None
    cached_input_price: float | None = None
    priced_on: date | None = None
    context: int | None = None
    form: str = "text"
    report_tokens: int = 1024
    decision_tokens: int = 1024
    news_chars: int = 25_000
    article_chars: int = 5_000
    history_chars: int = 12_000
    sampling: Mapping[str, Any] = field(default_factory=_DEFAULT_SAMPLING.copy)
    roles: Mapping[str, Model] = field(default_factory=dict)
    note: str = ""
    embedder: str = ""
    profile: str = field(default="", compare=False)
    conventions: int | None = None
    report_words: int | None = None
    decision_words: int | None = None
    label: str = field(default="", compare=False)
    provider: str = ""
    service_tier: str = ""
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    cache_write_price: float | None = None

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise InputError("A model's name is empty. Give the name that its server knows.")
        if not self.label or is_default(self.label):  # it follows the name when that is changed
            object.__setattr__(self, "label", DefaultText(self.team))
        _check_variable_name(self.api_key_env)
        if self.provider not in ("", *PROVIDERS):
            raise unknown("provider", self.provider, PROVIDERS)
        if self.service_tier not in ("", *SERVICE_TIERS):
            raise unknown("service tier", self.service_tier, SERVICE_TIERS)
        if self.form not in FORMS:
            raise unknown("decision form", self.form, FORMS)
        if self.conventions not in (None, *CONVENTIONS):
            raise unknown("conventions", self.conventions, map(str, CONVENTIONS))
        for key, kind in KEYS.items():
            if (value := getattr(self, key)) is None:
                continue
            if kind in (int, int | None) and value < 1:
                raise InputError(f"{self.name}: {key} is {value}. Give 1 or more.")
            if kind in (float, float | None) and not 0 <= value < math.inf:
                raise InputError(f"{self.name}: {key} is {value}. Give zero or more.")
        if self.base_url is not None:
            check_url(self.base_url)
        if self.cutoff is not None and self.trained_until is None:
            raise InputError(
                f'{self.name}: cutoff is {self.cutoff!r}. Write it as "2024-06" or "2024-06-30".'
            )

    @cached_property
    def trained_until(self) -> date | None:
        """The last day that the cut-off may mean. It is a day, a month or a year."""
        for ending in ("", "-12-31", "-31", "-30", "-29", "-28"):
            with suppress(ValueError):
                return date.fromisoformat(f"{self.cutoff}{ending}")
        return None

    @cached_property
    def identity(self) -> dict[str, str]:
        """What stands for it in the key of a reply."""
        return {"name": self.name, "revision": self.revision, "quantisation": self.quantisation}

    @property
    def address(self) -> str | None:
        """The endpoint that this profile names, itself or through its provider."""
        return self.base_url or (PROVIDERS[self.provider].url if self.provider else None)

    @property
    def asked_as(self) -> str:
        """The name that is sent to its server."""
        return self.served_as or self.name

    @property
    def team(self) -> str:
        """Its name, with that of any other model that plays a role."""
        return " + ".join(dict.fromkeys([self.name, *(m.name for m in self.roles.values())]))

    @property
    def follows(self) -> int:
        """The conventions that its prompts are written and its replies are read under."""
        return self.conventions or NEWEST_CONVENTIONS

    @cached_property
    def _members(self) -> dict[str, Model]:
        return {r: replace(m, conventions=self.conventions) for r, m in self.roles.items()}

    def for_role(self, role: str) -> Model:
        """The model that plays a role. A whole team follows this profile's conventions."""
        return self._members.get(role, self)

    def cost(
        self, input_tokens: int, output_tokens: int, cached_tokens: int = 0, written_tokens: int = 0
    ) -> float | None:
        """The cost of a call in USD, or None if a price is unknown.

        Args:
            input_tokens: All of the prompt.
            output_tokens: All of the reply, with its thinking.
            cached_tokens: The part of the prompt that the service read from its cache.
            written_tokens: The part that it wrote to its cache.
        """
        if self.input_price is None or self.output_price is None:
            return None
        read = self.input_price if self.cached_input_price is None else self.cached_input_price
        write = max(
            self.input_price, self.cache_write_price or CACHE_WRITE_MARKUP * self.input_price
        )
        plain = (input_tokens - cached_tokens - written_tokens) * self.input_price
        prompt = plain + cached_tokens * read + written_tokens * write
        return (prompt + output_tokens * self.output_price) / 1e6


KEYS = keys_of(Model, "profile") | {"roles": dict}  # of a profile file, with their types


def check_url(url: str) -> None:
    """Refuse an address that cannot work, or that would carry a secret into notebooks and logs."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("The base URL is not an address. Write it like http://localhost:8080/v1.")
    if parts.username or parts.password or parts.query:
        raise InputError(
            "The base URL holds a login or a query. Leave those out, and put the key in the "
            f"environment variable that {option('api_key_env')} names."
        )


def _check_variable_name(name: str) -> None:
    """Refuse a key that was pasted in place of its variable's name, without repeating it."""
    if not name or name in os.environ:
        return
    mixed = all(re.search(kind, name) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    longest_word = len(name) if mixed else max(map(len, name.split("_")))
    if not name.isidentifier() or longest_word >= _RANDOM_RUN:
        raise InputError(
            f"{option('api_key_env')} seems to hold a key. Give the name of a variable, such "
            "as MY_API_KEY, and put the key in that variable or in the file .env."
        )


_SAMPLED = {"temperature": float, "reasoning_effort": str}
# A change to one of these reaches the models of all roles.
_SHARED = {
    *("temperature", "reasoning_effort", "sampling", "context", "form", "timeout"),
    *("max_tokens", "report_tokens", "decision_tokens", "report_words", "decision_words"),
    *("news_chars", "article_chars", "history_chars"),
}
# These reach the ones with no address of their own. The other keys describe one model.
_OF_SERVICE = {
    *("provider", "api_key_env", "service_tier", "requests_per_minute", "tokens_per_minute"),
}
# In someone else's profile, these could send the user's key astray or defeat their cap.
_OF_TRUST = {
    **dict.fromkeys(("base_url", "provider", "api_key_env"), ForeignText),
    **dict.fromkeys(("input_price", "output_price"), ForeignNumber),
}


def load_model(model: str | Path | Model = REFERENCE_MODEL, **changes: Any) -> Model:
    """A model's profile, with any changes.

    Args:
        model: A shipped profile's name, the name that tables print for it, a .toml file or a
            `Model`. Any other name gives a profile with the defaults.
        **changes: Keys of the profile; see `Model`. `temperature` and `reasoning_effort` set those
            keys of `sampling`. `max_tokens` sets `report_tokens` and `decision_tokens`.

    Returns:
        The profile. Nothing is sent to the model.
    """
    given = {key: value for key, value in changes.items() if value is not None}
    check_keys(given, {**KEYS, **_SAMPLED, "max_tokens": int}, "Model settings")
    if not isinstance(model, Model):
        model = _named(str(model))
    members = changes.get("roles", model.roles)
    shared = dict(changes)
    if model.address and "provider" not in changes:  # the key is for that address alone
        shared.pop("api_key_env", None)
    changes["roles"] = {role: _member(other, shared) for role, other in members.items()}
    return replace(model, **_spelt_out(model, changes))


def _named(name: str) -> Model:
    if is_settings_file(name):
        return _read(paths.locate(name), name)
    if path := providers.shipped().get(name):
        return _read(path, path.stem)
    if meant := providers.meant(name):
        warn(f"No profile is named {name!r}, so it gets the defaults. Did you mean {meant!r}?")
    return Model(name, profile=name)


def _member(named: str | Path | Model, changes: Mapping[str, Any]) -> Model:
    member = load_model(named)
    reaching = _SHARED if member.base_url or member.provider else _SHARED | _OF_SERVICE
    return load_model(member, **{key: changes[key] for key in reaching & changes.keys()})


def _spelt_out(model: Model, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The changes as fields of `Model`, with what each of them outdates."""
    fields = dict(changes)
    if given := {key: fields.pop(key) for key in _SAMPLED if key in fields}:
        earlier = fields.get("sampling", model.sampling)
        fields["sampling"] = sampling = GivenSampling({**earlier, **given})
        sampling.names = frozenset([*given, *getattr(earlier, "names", ())])
    if (limit := fields.pop("max_tokens", None)) is not None:
        fields = {"report_tokens": limit, "decision_tokens": limit, **fields}
    if "input_price" in fields:
        fields = {"cached_input_price": None, "cache_write_price": None, **fields}
    if name := fields.get("api_key_env"):
        fields["api_key_env"] = GivenText(name)
        if is_foreign(model.api_key_env) and name == model.api_key_env:  # the user agrees to it
            address = {key: getattr(model, key) for key in ("base_url", "provider")}
            fields = {key: own and str(own) for key, own in address.items()} | fields
    provider = PROVIDERS.get(fields.get("provider", ""))
    if provider and provider.url and provider.name != model.provider:
        fields |= {"base_url": changes.get("base_url")}
        fields.setdefault("api_key_env", DEFAULT_KEY)
    return fields


def labelled_apart(models: Sequence[Model]) -> list[Model]:
    """The models, with a quantisation or revision added to the label of any that share one."""
    labels = [model.label for model in models]
    found = [
        replace(model, label=f"{model.label} {model.quantisation or model.revision[:8]}".strip())
        if labels.count(model.label) > 1
        else model
        for model in models
    ]
    if len({model.label for model in found}) < len(found):
        raise InputError(
            f"Two of the models share a name: {', '.join(labels)}. Give one a `label` in "
            "its profile."
        )
    return found


def _read(path: Path, profile: str, team: bool = True) -> Model:
    settings = read_settings(path)
    for key in ("priced_on", "retires_on"):
        if isinstance(settings.get(key), datetime):
            settings[key] = settings[key].date()
    if isinstance(settings.get("cutoff"), date):
        settings["cutoff"] = settings["cutoff"].isoformat()[:10]
    check_keys(settings, KEYS, str(path), "name")
    roles = settings.pop("roles", {})
    check_keys(roles, dict.fromkeys(roles, str), f"{path}, roles")
    members = {
        role: _read(path.parent / other, other, False)
        if is_settings_file(other)
        else load_model(other)
        for role, other in (roles.items() if team else ())
    }
    if is_settings_file(settings.get("embedder")):
        settings["embedder"] = str(path.parent / settings["embedder"])
    if not (paths.is_own(path) or path.resolve().parent == (paths.DATA / "models").resolve()):
        settings |= {key: kind(settings[key]) for key, kind in _OF_TRUST.items() if key in settings}
    return Model(**settings, roles=members, profile=profile)
