"""A model profile: who answers, where, at what price and within which budgets."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fsra import paths
from fsra.errors import InputError, unknown
from fsra.files import check_keys, is_settings_file, keys_of, read_settings

REFERENCE_MODEL = "smollm2-360m"
FORMS = ("text", "json", "outlook")
# How replies are read, and how numbers and names are written in prompts. See docs/models.md.
CONVENTIONS = (1, 2)
NEWEST_CONVENTIONS = CONVENTIONS[-1]


class _Unlabelled(str):
    """A label that nobody chose, and that follows the name when a profile is changed."""


@dataclass(frozen=True)
class Model:
    """Only `name` is needed. Prices are USD per million tokens; None is unknown, not free."""

    name: str
    revision: str = ""
    quantisation: str = ""
    served_as: str = ""  # the name on the server, where that differs
    base_url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    timeout: float = 600.0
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
    sampling: Mapping[str, Any] = field(default_factory=lambda: {"temperature": 0, "seed": 6216})
    roles: Mapping[str, Model] = field(default_factory=dict)  # other models for named roles
    note: str = ""
    embedder: str = ""  # a model at an embeddings endpoint; the default runs in this process
    profile: str = field(default="", compare=False)  # how the user named it, for commands
    conventions: int | None = None  # the newest, unless a run was recorded under older ones
    report_words: int | None = None  # the length that each report is asked to keep to
    decision_words: int | None = None  # the same for the trader's answer
    label: str = field(default="", compare=False)  # its name in tables; no part of any key

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise InputError("A model's name is empty. Give the name that its server knows.")
        if not self.label or isinstance(self.label, _Unlabelled):
            object.__setattr__(self, "label", _Unlabelled(self.team))
        if self.form not in FORMS:
            raise unknown("decision form", self.form, FORMS)
        if self.conventions not in (None, *CONVENTIONS):
            raise unknown("conventions", self.conventions, map(str, CONVENTIONS))
        for key, kind in _KEYS.items():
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
        return {"name": self.name, "revision": self.revision, "quantisation": self.quantisation}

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

    def cost(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float | None:
        if self.input_price is None or self.output_price is None:
            return None
        cached = self.input_price if self.cached_input_price is None else self.cached_input_price
        fresh = (input_tokens - cached_tokens) * self.input_price
        return (fresh + cached_tokens * cached + output_tokens * self.output_price) / 1e6


_KEYS = keys_of(Model, "profile") | {"roles": dict}
# A change to one of these reaches the models of all roles. The other keys describe one model.
_SHARED = {
    *("temperature", "sampling", "context", "form", "timeout"),
    *("report_tokens", "decision_tokens", "report_words", "decision_words"),
    *("news_chars", "article_chars", "history_chars"),
}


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
            "environment variable OPENAI_API_KEY."
        )


def load_model(model: str | Path | Model = REFERENCE_MODEL, **changes: Any) -> Model:
    """A shipped profile by name, a profile file by path, or any other name with defaults.

    `changes` overrides keys of the profile; `temperature` is short for that key of `sampling`.
    """
    given = {key: value for key, value in changes.items() if value is not None}
    check_keys(given, {**_KEYS, "temperature": float}, "Model settings")
    if not isinstance(model, Model):
        shipped = {path.stem: path for path in (paths.DATA / "models").glob("*.toml")}
        if is_settings_file(model):
            model = _read(Path(model), str(model))
        elif model in shipped:
            model = _read(shipped[str(model)], str(model))
        else:
            model = Model(str(model), profile=str(model))
    shared = {key: value for key, value in changes.items() if key in _SHARED}
    members = changes.get("roles", model.roles)
    changes["roles"] = {role: load_model(other, **shared) for role, other in members.items()}
    if "temperature" in changes:
        sampling = changes.get("sampling", model.sampling)
        changes["sampling"] = {**sampling, "temperature": changes.pop("temperature")}
    if "input_price" in changes:
        changes.setdefault("cached_input_price", None)
    return replace(model, **changes)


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
    check_keys(settings, _KEYS, str(path), "name")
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
    return Model(**settings, roles=members, profile=profile)
