"""Load a model's profile from a name or a file, and apply changes to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.errors import InputError, warn
from fsra.files import check_keys, is_settings_file, read_settings
from fsra.llm import providers
from fsra.llm.model import (
    DEFAULT_KEY,
    KEYS,
    ForeignNumber,
    ForeignText,
    GivenText,
    Model,
    is_foreign,
)
from fsra.llm.providers import PROVIDERS

REFERENCE_MODEL = "smollm2-360m"
_SAMPLED = {"temperature": float, "reasoning_effort": str}
# A change to one of these reaches the models of all roles.
_SHARED = {
    *("temperature", "reasoning_effort", "sampling", "context", "form", "timeout"),
    *("max_tokens", "report_tokens", "decision_tokens", "report_words", "decision_words"),
    *("news_chars", "article_chars", "history_chars"),
}
# These reach the ones with no address of their own. The other keys describe one model.
_OF_SERVICE = {
    "provider",
    "api_key_env",
    "service_tier",
    "requests_per_minute",
    "tokens_per_minute",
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
    for key in _SAMPLED:
        if key in fields:
            fields["sampling"] = {**fields.get("sampling", model.sampling), key: fields.pop(key)}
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
