"""Every option of a run, once. Its flag, its check, its output folder and the command that
records a missing run all come from this table. Those that change results are the keys of a
study's `[experiment]` too."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from fsra import paths
from fsra.errors import InputError, option
from fsra.files import check_keys
from fsra.llm import providers
from fsra.llm.client import Client
from fsra.llm.model import (
    CONVENTIONS,
    FORMS,
    REFERENCE_MODEL,
    SERVICE_TIERS,
    GivenText,
    Model,
    is_foreign,
    load_model,
)
from fsra.llm.providers import PROVIDERS
from fsra.llm.spend import FIRST_CAP
from fsra.llm.store import Store
from fsra.protocol import PROTOCOLS
from fsra.study import Study
from fsra.study.study import KEYS

RECORDED = "recorded"  # as `models`: all those whose replies ship with the study


@dataclass(frozen=True)
class Option:
    """`name` is an argument of `Lab`, and the flag is that name with hyphens."""

    name: str
    kind: Any  # a type; a list is a flag that may be repeated
    help: str
    metavar: str = ""
    choices: tuple[Any, ...] = ()
    # A notebook has a "parameter" of this name; the rest go in its `options`, a "profile" key
    # under `settings` there. A "command" option is one that the command passes on itself.
    place: Literal["parameter", "lab", "profile", "command"] = "lab"
    changes_results: bool = False  # then its tables go to a folder of their own
    keys: tuple[str, ...] = ()  # the profile's keys, if the flag takes a value for each of several
    spelled: str = ""  # the flag, if it is not the name

    @property
    def flag(self) -> str:
        """How a command spells it."""
        return self.spelled or f"--{self.name.replace('_', '-')}"


_of_results = partial(Option, changes_results=True)
_of_service = partial(Option, place="profile")

TERMS = ("fee", "benchmark", "risk_free")  # of a result, whether or not a model plays
OPTIONS = (
    _of_results(
        "fee", float, "a share of each trade (default: 0.004 for a coin, 0.0005 for a stock)", "F"
    ),
    _of_results("benchmark", str, "prices, such as an index's, to set beside buy and hold", "FILE"),
    _of_results(
        "risk_free", float | str, "a yearly rate for the Sharpe ratio, as 4%% or 0.04", "RATE"
    ),
    _of_results("protocol", str, "default: described", choices=(*PROTOCOLS,), place="parameter"),
    _of_results(
        "models",
        list,
        f"a profile, a .toml file or any name; may be repeated (default: {REFERENCE_MODEL})",
        "M",
        place="parameter",
        spelled="--model",
    ),
    Option("live", bool, "call the model for replies that are not cached"),
    _of_service(
        "provider", str, f"where the model is: {', '.join(PROVIDERS)}", "NAME", (*PROVIDERS,)
    ),
    _of_service("api_key_env", str, "the name of the variable that holds the API key", "NAME"),
    Option(
        "base_url",
        str,
        "an OpenAI-compatible endpoint, such as http://localhost:8080/v1",
        "U",
        place="parameter",
    ),
    Option(
        "max_cost",
        float,
        "a cap on what this command spends; a priced model needs one",
        "USD",
        place="parameter",
    ),
    Option(
        "dry_run", bool, "count the uncached calls, tokens and cost; send nothing", place="command"
    ),
    Option("concurrency", int, "calls in flight (default: 8)", "N"),
    Option("cache", str, "the working cache (default: cache/work)", "DIR"),
    Option("same_model", bool, "use cached replies that came from another server or served name"),
    _of_results("repeats", int, "independent runs of each agent", "N"),
    _of_results("prompts", str, "a folder of templates to use in place of the kit's", "DIR"),
    _of_results(
        "embedder",
        str,
        "an embeddings model at an endpoint (default: fastembed)",
        "M",
        place="profile",
    ),
    _of_results("conventions", int, "default: the newest", choices=CONVENTIONS, place="profile"),
    _of_results("form", str, "how the trader answers", choices=FORMS, place="profile"),
    _of_results(
        "context", int, "the model's context size, to fit the news to", "TOKENS", place="profile"
    ),
    _of_results("temperature", float, "default: 0", "T", place="profile"),
    _of_results("reasoning_effort", str, "such as none, low or high", "LEVEL", place="profile"),
    _of_results("max_tokens", int, "the limit on each reply, with thinking", "N", place="profile"),
    _of_service("timeout", float, "for one whole call (default: 600)", "SECONDS"),
    _of_service(
        "service_tier", str, "flex is half the price at OpenAI and Azure", choices=SERVICE_TIERS
    ),
    _of_service("requests_per_minute", int, "pace the calls to this limit", "N"),
    _of_service("tokens_per_minute", int, "the same, for prompts plus reply limits", "N"),
    Option(
        "price",
        float,
        "USD per million tokens",
        "INPUT OUTPUT",
        place="profile",
        keys=("input_price", "output_price"),
    ),
    Option("train", bool, "train forecasters that are not recorded"),
    Option("allow_python", bool, "trust a bundle, or a study in another folder, to run its Python"),
)


def placed(*places: str) -> list[Option]:
    """The options whose `place` is one of these."""
    return [option for option in OPTIONS if option.place in places]


def profile_keys() -> dict[str, type]:
    """The keys of a model's profile that options set, with their types."""
    return {key: o.kind for o in placed("profile") for key in o.keys or (o.name,)}


def check(options: Any, where: str) -> None:
    """Check a notebook's `options`: further arguments of `Lab`."""
    known = {option.name: option.kind for option in placed("lab")}
    check_keys(options, {**known, **profile_keys(), "settings": dict}, where)


def profile_changes(options: Mapping[str, Any]) -> dict[str, Any]:
    """What a notebook's `options` change in each model's profile."""
    loose = {key: options[key] for key in profile_keys() if key in options}
    return {**options.get("settings", {}), **loose}


def changes_results(name: str) -> bool:
    """Whether a parameter, an option or a profile's key can change a number. If unknown, it can."""
    return all(o.changes_results for o in OPTIONS if name == o.name or name in o.keys)


def _profile_value(model: Model, key: str) -> Any:
    if key == "max_tokens":
        return model.report_tokens if model.report_tokens == model.decision_tokens else None
    return getattr(model, key, model.sampling.get(key))


def _differs(value: Any, plain: Any) -> bool:
    """A key or a price that the user gave may be used where its twin in a profile may not."""
    is_given = isinstance(value, GivenText) or (is_foreign(plain) and not is_foreign(value))
    return is_given or bool(value != plain)


def model_flags(model: Model, stated: Mapping[str, Any] | None = None) -> list[str] | None:
    """The flags that give this very model, on top of a study's options. None if it takes Python."""
    name = model.profile or model.name
    try:
        plain = load_model(name, **profile_changes(stated or {}))
    except InputError:  # its file has gone
        return None
    flags = ["--model", name]
    for each in placed("profile"):
        values = {key: _profile_value(model, key) for key in each.keys or (each.name,)}
        differs = any(_differs(value, _profile_value(plain, key)) for key, value in values.items())
        if differs and None not in values.values():
            flags += [each.flag, *map(str, values.values())]
            plain = load_model(plain, **values)  # one change may bring others
    if model.base_url and _differs(model.base_url, plain.base_url):
        flags += ["--base-url", model.base_url]
        plain = load_model(plain, base_url=model.base_url)
    return flags if plain == model else None


def live_flags(
    model: Model, client: Client, stated: Mapping[str, Any] | None = None
) -> list[str] | None:
    """The flags that buy this model's replies into this client's cache, if any flags do."""
    served = replace(model, base_url=client.base_url) if client.base_url else model
    flags = model_flags(served, stated)
    if flags is None:
        return None
    if client.budget.cap is not None:
        flags += ["--max-cost", f"{client.budget.cap:g}"]
    elif any(own.input_price or own.output_price for own in (model, *model.roles.values())):
        flags += ["--max-cost", str(FIRST_CAP)]
    if client.same_model:
        flags += ["--same-model"]
    if client.store.folder != paths.working_cache():
        flags += ["--cache", str(client.store.folder)]
    return [*flags, "--live"]


def stated_options(study: Study) -> dict[str, Any]:
    """Arguments of `Lab`. Only options that change results count, so that no file can spend."""
    experiment = study.experiment
    where = f"{study.argument or study.name}, experiment"
    allowed = {own.name: own for own in OPTIONS if own.changes_results}
    stated = dict(experiment.options)
    for own in OPTIONS:
        if own.name in stated and own.name not in allowed:
            raise InputError(
                f"{where}: {own.name} is no part of an experiment. Give {option(own.name)} instead."
            )
    kinds = {name: list[str] if own.kind is list else own.kind for name, own in allowed.items()}
    check_keys(stated, {**KEYS, **kinds}, where)
    return stated


def refuse_slips(models: Iterable[object], store: Store) -> None:
    """A replay of a mistyped model would end well, with nothing recorded in it."""
    for name in (model for model in models if isinstance(model, str)):
        meant = providers.meant(name, [*providers.recorded(), RECORDED])
        if meant and not store.holds(name):
            raise InputError(
                f"No profile or reply has the name {name!r}. Did you mean {meant!r}? For a model "
                f"of that name, give {option('base_url')} or {option('provider')}."
            )


def default_models(study: Study, recorded: bool = False, live: bool = False) -> Sequence[str]:
    """The experiment's models. If it names none, the reference model or all that are recorded."""
    if models := stated_options(study).get("models"):
        return list(models)
    if live and study.paper:  # the kit's models share an address, where one is served at a time
        return [REFERENCE_MODEL]
    return study.recorded_models if recorded and study.recorded_models else [REFERENCE_MODEL]
