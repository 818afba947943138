"""Read a study from its TOML file, and name whatever is wrong with it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.data.hints import Hints
from fsra.errors import InputError, option, unknown
from fsra.files import check_keys, is_settings_file, keys_of, read_settings
from fsra.market import DEFAULTS, PERIODS_PER_YEAR, TIMINGS, Window, as_day
from fsra.protocol import Costs
from fsra.study.study import (
    PINNED,
    SHIPPED,
    VALIDATION,
    Asset,
    Case,
    Departure,
    NamedFile,
    Portfolio,
    Study,
    read_experiment,
)


def toml_text(settings: Mapping[str, Any]) -> str:
    return "\n".join(_lines(settings, "")).strip() + "\n"


def _lines(table: Mapping[str, Any], prefix: str) -> list[str]:
    tables = {key: own for key, own in table.items() if isinstance(own, Mapping)}
    lines = [f"{_key(key)} = {_value(own)}" for key, own in table.items() if key not in tables]
    if prefix and (lines or not tables):
        lines = ["", f"[{prefix.removesuffix('.')}]", *lines]
    for key, own in tables.items():
        lines += _lines(own, f"{prefix}{_key(key)}.")
    return lines


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_key(key)} = {_value(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | int | float):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    raise InputError(f"A settings file cannot hold {value!r}. Give text, a number or a list.")


DATA_KEYS = ("prices", "statistics", "news", "history", "filings")


def check_trusted(study: Study) -> None:
    """The kit's studies may do anything, and so may those in the folder where the user works."""
    path = study.path
    if path is None or path.parent == SHIPPED or paths.is_own(path):
        return
    cure = f"Read it first. If you trust it, give {option('allow_python', True)}"
    if python := [str(own.path) for own in _strategy_files(study) if own.is_python]:
        raise InputError(
            f"{path} is not in the folder where you work, and runs Python, which could do anything "
            f"that you can: {', '.join(dict.fromkeys(python))}. {cure}."
        )
    if outside := file_outside(study, path.parent):
        raise InputError(
            f"{path} is not in the folder where you work, and reads {outside}, which is outside "
            f"its own folder and could be sent to a model. {cure}, or copy that file beside it."
        )


def file_outside(study: Study, folder: Path) -> Path | None:
    """The first file that a study names which is neither in `folder` nor the kit's own data."""
    for file in _files_named(study):
        if not (paths.is_inside(file, folder) or paths.is_inside(file, paths.DATA / "sample")):
            return file
    return None


def _files_named(study: Study) -> Iterator[Path]:
    """Each is yielded before it is opened, so that it can be refused first."""
    for asset in study.assets.values():
        for name in filter(None, (getattr(asset, key) for key in DATA_KEYS)):
            if not study.pinned(name):
                yield from _with_contents(study.file(name))
    yield from (own.path for own in _strategy_files(study))
    experiment = study.experiment
    if prompts := experiment.options.get("prompts"):
        yield from _with_contents(experiment.folder / str(prompts).replace("\\", "/"))
    models = experiment.options.get("models", [])
    names = [
        *(models if isinstance(models, list) else [models]),
        experiment.options.get("embedder"),
    ]
    seen: set[Path] = set()
    for name in filter(is_settings_file, names):
        yield from _profiles(experiment.folder / str(name).replace("\\", "/"), seen)


def _with_contents(path: Path) -> Iterator[Path]:
    yield path
    if path.is_dir():
        yield from (file for file in path.rglob("*") if file.is_symlink())


def _strategy_files(study: Study) -> list[NamedFile]:
    """An agent's templates need no look here, since none may ever leave its folder."""
    names = (*study.experiment.strategies, study.experiment.against)
    return [named for named in map(NamedFile.of, names) if named]


def _profiles(path: Path, seen: set[Path]) -> Iterator[Path]:
    """A model's profile, and those of its roles and its embedder."""
    yield path
    if not path.is_file() or path.resolve() in seen:
        return
    seen.add(path.resolve())
    profile = read_settings(path)
    roles = profile.get("roles")
    others = [profile.get("embedder"), *(roles.values() if isinstance(roles, dict) else ())]
    for other in filter(is_settings_file, others):
        yield from _profiles(path.parent / str(other), seen)


# A file's keys are the fields of these classes. Those that are overridden are read further below.
_KEYS = keys_of(Study, "argument", "path", "states_format") | {
    "experiment": dict,
    "assets": dict,
    "costs": dict,
    "cases": dict,
    "baskets": dict,
    "departures": list,
}
_ASSET_KEYS = keys_of(Asset, "symbol", "hints") | keys_of(Hints) | {"windows": dict}
_BASKET_KEYS = keys_of(Portfolio) | {"windows": dict, "costs": dict}
_CASE_KEYS = keys_of(Case) | {"window": list, "day": date | datetime}


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}


def load_study(study: str | Path | Study, allow_python: bool = False) -> Study:
    """Load a study.

    Args:
        study: The name of a shipped study ("fsra", "cryptotrade", "investorbench" or "sample"),
            or the path of a .toml file. A `Study` is returned as it is.
        allow_python: Whether a study that is not in the folder where you work may run Python, and
            read files outside its own folder.

    Returns:
        The study. Its data files are read, or downloaded, only when they are first needed.
    """
    if isinstance(study, Study):
        return study
    if str(study).lower().endswith(".zip"):
        raise InputError(
            f"{study} is a bundle. Replay it with `fsra reproduce --study` or "
            "`fsra.replay_bundle`, or unzip it and give its study.toml."
        )
    shipped = shipped_studies()
    if str(study) not in shipped and not is_settings_file(study):
        raise InputError(f"{unknown('study', study, shipped)} Or give the path of a .toml file.")
    path = shipped.get(str(study)) or paths.locate(study)
    settings = read_settings(path, newest=DEFAULTS)
    check_keys(settings, _KEYS, str(path), "assets")
    tables = settings.pop("assets")
    assets = {name: _asset(name, table, f"{path}, assets.{name}") for name, table in tables.items()}
    if not assets:
        raise InputError(f"{path} has no assets. Add a table such as [assets.BTC].")
    if any(days < 2 for days in settings.get("rule_windows", ())):
        raise InputError(f"{path}: rule_windows must be whole numbers of days, such as [5, 10].")
    settings["states_format"] = "format" in settings
    # A table of costs without its fee would charge a stock what the papers charge a coin.
    has_stocks = any(asset.kind != "cryptocurrency" for asset in assets.values())
    needed = ["fee"] if has_stocks and settings.get("format") != 1 else []
    if "costs" in settings:
        settings["costs"] = _costs(settings["costs"], f"{path}, costs", needed)
    settings["baskets"] = {
        name: _basket(name, table, assets, f"{path}, baskets.{name}", needed)
        for name, table in settings.get("baskets", {}).items()
    }
    settings["departures"] = [
        _departure(table, f"{path}, departures") for table in settings.get("departures", ())
    ]
    settings["cases"] = {
        name: _case(table, f"{path}, cases.{name}")
        for name, table in settings.get("cases", {}).items()
    }
    settings["experiment"] = read_experiment(settings.get("experiment", {}), path)
    if not settings.setdefault("source", "").startswith(PINNED):
        settings["source"] = str(path.resolve().parent / settings["source"])
    settings.setdefault("name", path.stem)
    settings.setdefault("title", settings["name"])
    loaded = Study(**settings, assets=assets, argument=str(study), path=path)
    if not allow_python:
        check_trusted(loaded)
    return loaded


def _costs(table: Any, where: str, needed: Sequence[str]) -> Costs:
    check_keys(table, keys_of(Costs), where, *needed)
    return Costs(**table)


def _basket(
    name: str, table: Any, assets: Mapping[str, Asset], where: str, needed: Sequence[str]
) -> Portfolio:
    check_keys(table, _BASKET_KEYS, where, "assets")
    if name in assets:
        raise InputError(f"{where}: an asset has that name too. Give the basket another.")
    if strangers := set(table["assets"]) - assets.keys():
        raise InputError(f"{where}: {unknown('asset', min(strangers), assets)}")
    if not table["assets"]:
        raise InputError(f"{where} has no assets. List their symbols.")
    costs = _costs(table["costs"], f"{where}.costs", needed) if "costs" in table else None
    return Portfolio(**{**table, "windows": _windows(table, where), "costs": costs})


def _departure(table: Any, where: str) -> Departure:
    check_keys(table, keys_of(Departure), where, "asset", "strategy", "reason")
    return Departure(**table)


def _case(table: Any, where: str) -> Case:
    check_keys(table, _CASE_KEYS, where, "asset", "window", "day")
    return Case(**{**table, "window": _window(table["window"], where), "day": as_day(table["day"])})


def _asset(symbol: str, table: Any, where: str) -> Asset:
    check_keys(table, _ASSET_KEYS, where, "prices")
    windows = _windows(table, where)
    try:
        hints = Hints(**{key: table.pop(key) for key in keys_of(Hints) if key in table})
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    asset = Asset(symbol, **{**table, "windows": windows}, hints=hints)
    for key, choices in (("kind", PERIODS_PER_YEAR), ("timing", TIMINGS)):
        if getattr(asset, key) not in choices:
            raise InputError(f"{where}: {unknown(key, getattr(asset, key), choices)}")
    return asset


def _windows(table: Mapping[str, Any], where: str) -> dict[str, Window]:
    tables = table.get("windows", {})
    windows = {name: _window(days, f"{where}.windows.{name}") for name, days in tables.items()}
    for name, window in windows.items():
        if name != VALIDATION and VALIDATION in windows and windows[VALIDATION].end > window.start:
            raise InputError(
                f"{where}: validation ends after the window {name} starts, so parameters would be "
                "chosen on its future. End validation earlier."
            )
    return windows


def _window(days: Any, where: str) -> Window:
    if not isinstance(days, list) or len(days) != 2:
        raise InputError(f"{where} is {days!r}. Write it as [2024-01-24, 2024-03-13].")
    try:
        return Window(*map(as_day, days))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
