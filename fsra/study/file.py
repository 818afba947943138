"""Read a study from its TOML file. Name what is wrong with it, and refuse one that is unsafe."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from fsra import paths
from fsra.data.hints import NO_HINTS, Hints
from fsra.errors import InputError, option, unknown
from fsra.files import check_keys, is_bundle, is_settings_file, keys_of, read_settings, table_of
from fsra.market import DEFAULTS, Window, as_day, check_kind_and_timing
from fsra.protocol import Costs
from fsra.study.study import (
    DATA_KEYS,
    KEYS,
    PINNED,
    SHIPPED,
    VALIDATION,
    Asset,
    Case,
    Departure,
    Experiment,
    NamedFile,
    Study,
)

_PATHS = ("prompts", "benchmark")  # in an experiment, whose other files are told by their suffix


def shipped_studies() -> dict[str, Path]:
    """The files of the kit's own studies, by name."""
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
    if is_bundle(study):
        raise InputError(
            f"{study} is a bundle. Replay it with `fsra reproduce --study` or "
            "`fsra.replay_bundle`, or unzip it and give its study.toml."
        )
    shipped = shipped_studies()
    if str(study) not in shipped and not is_settings_file(study):
        raise InputError(f"{unknown('study', study, shipped)} Or give the path of a .toml file.")
    path = shipped.get(str(study)) or paths.locate(study)
    written = read_settings(path, newest=DEFAULTS)
    settings = check_keys(written, _keys(), str(path), "assets")
    for key in settings.keys() & {"assets", "baskets"}:
        settings[key] = {name: replace(own, symbol=name) for name, own in settings[key].items()}
    settings.setdefault("title", settings.setdefault("name", path.stem))
    if not (source := settings.get("source", "")).startswith(PINNED):
        settings["source"] = str(path.resolve().parent / source)
    settings["experiment"] = _experiment(settings.get("experiment", {}), path)
    loaded = Study(**settings, argument=str(study), path=path, states_format="format" in written)
    _check_whole(loaded, written)
    if not allow_python:
        _check_trusted(loaded, path)
    return loaded


@cache
def _keys() -> dict[str, Any]:
    """A study file's keys with their types, which are the fields of the classes that they fill."""
    from pydantic import AfterValidator

    window: Any = Annotated[Any, AfterValidator(_window)]
    windows = {"windows": Annotated[dict[str, window], AfterValidator(_validation_first)]}
    day = Annotated[date | datetime, AfterValidator(as_day)]
    costs = table_of(Costs, keys_of(Costs))
    of_asset = keys_of(Asset, "symbol", "hints", "assets", "costs") | keys_of(Hints) | windows
    of_basket = {"assets": list[str], **windows, "name": str, "note": str, "costs": costs}
    of_case = keys_of(Case) | {"window": window, "day": day}
    asset: Any = table_of(_asset, of_asset, "prices")
    basket: Any = table_of(Asset, of_basket, "assets")
    case: Any = table_of(Case, of_case, "asset", "window", "day")
    departure: Any = table_of(Departure, keys_of(Departure), "asset", "strategy", "reason")
    return keys_of(Study, "argument", "path", "states_format") | {
        "assets": dict[str, asset],
        "baskets": dict[str, basket],
        "cases": dict[str, case],
        "costs": costs,
        "departures": list[departure],
        "experiment": dict,
    }


def _asset(**table: Any) -> Asset:
    """The options for reading its files stand among its own keys."""
    hints = Hints(**{key: table.pop(key) for key in vars(NO_HINTS) if key in table})
    asset = Asset(**table, hints=hints)
    check_kind_and_timing(asset.kind, asset.timing)
    if not asset.prices:
        raise InputError("Its prices are empty. Give the path of their file.")
    return asset


def _window(days: Any) -> Window:
    if not isinstance(days, list) or len(days) != 2:
        raise InputError("A window is a list of two days. Write it as [2024-01-24, 2024-03-13].")
    return Window(*map(as_day, days))


def _validation_first(windows: dict[str, Window]) -> dict[str, Window]:
    for name, window in windows.items():
        if name != VALIDATION and VALIDATION in windows and windows[VALIDATION].end > window.start:
            raise InputError(
                f"validation ends after the window {name} starts, so parameters would be chosen on "
                "its future. End validation earlier."
            )
    return windows


def _experiment(table: Mapping[str, Any], path: Path) -> Experiment:
    """Its paths are settled here, so that the files which are checked are those that are read."""

    def placed(key: str, value: Any) -> Any:
        if not isinstance(value, str) or key == "assets":
            return value
        if key in _PATHS:
            return str(path.parent / value.replace("\\", "/"))
        named = NamedFile.of(value)
        return named.at(path.parent / named.path) if named else value

    options = {}
    for key, value in table.items():
        if isinstance(value, str) and key in ("strategies", "assets", "models"):
            value = [value]
        is_list = isinstance(value, list)
        options[key] = [placed(key, each) for each in value] if is_list else placed(key, value)
    own = {key: options.pop(key) for key in KEYS if key in options}
    return Experiment(**check_keys(own, KEYS, f"{path}: experiment"), options=options)


def _check_whole(study: Study, written: Mapping[str, Any]) -> None:
    """What no table shows on its own."""
    if not study.assets:
        raise InputError(f"{study.path} has no assets. Add a table such as [assets.BTC].")
    if any(days < 2 for days in study.rule_windows):
        raise InputError(f"{study.path}: rule_windows must be 2 days or more, such as [5, 10].")
    for name, basket in study.baskets.items():
        where = f"{study.path}: baskets.{name}"
        if name in study.assets:
            raise InputError(f"{where}: an asset has that name too. Give the basket another.")
        if strangers := set(basket.assets) - study.assets.keys():
            raise InputError(f"{where}: {unknown('asset', min(strangers), study.assets)}")
        if not basket.assets:
            raise InputError(f"{where} has no assets. List their symbols.")
    # A table of costs without its fee would charge a stock what the papers charge a coin.
    if study.format > 1 and any(own.kind != "cryptocurrency" for own in study.assets.values()):
        for table in (written, *written.get("baskets", {}).values()):
            if "costs" in table and "fee" not in table["costs"]:
                raise InputError(f"{study.path}: a table of costs lacks the key 'fee'. Add it.")


def _check_trusted(study: Study, path: Path) -> None:
    """The kit's studies may do anything, and so may those in the folder where the user works."""
    if path.parent == SHIPPED or paths.is_own(path):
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
    options = study.experiment.options
    for name in filter(None, map(options.get, _PATHS)):
        yield from _with_contents(Path(str(name)))
    models = options["models"] if isinstance(options.get("models"), list) else []
    seen: set[Path] = set()
    for name in filter(is_settings_file, [*models, options.get("embedder")]):
        yield from _profiles(Path(str(name)), seen)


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
