"""Read a study from its TOML file, and name whatever is wrong with it."""

from __future__ import annotations

from datetime import date
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.data.hints import Hints
from fsra.errors import InputError, unknown
from fsra.files import check_keys, is_settings_file, read_settings
from fsra.market import PERIODS_PER_YEAR, TIMINGS, Window, as_day
from fsra.protocol import Costs
from fsra.study.study import PINNED, VALIDATION, Asset, Case, Departure, Study

_KEYS = {
    **dict.fromkeys(("name", "title", "paper", "source"), str),
    **dict.fromkeys(("costs", "assets", "cases"), dict),
    **dict.fromkeys(("rule_windows", "departures"), list),
    "synthetic": bool,
}
_HINT_KEYS = {**dict.fromkeys(vars(Hints()), str), "day_first": bool}
_ASSET_KEYS = {
    **dict.fromkeys(("name", "currency", "kind", "timing", "note"), str),
    **dict.fromkeys(("prices", "statistics", "news", "filings", "history"), str),
    **_HINT_KEYS,
    "allow_gaps": bool,
    "windows": dict,
}
_DEPARTURE_KEYS = {
    **dict.fromkeys(("asset", "strategy", "regime", "indicators_from", "reason"), str),
    "parameters": dict,
}
_CASE_KEYS = {"asset": str, "window": list, "day": date, "title": str}


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((paths.DATA / "studies").glob("*.toml"))}


def load_study(study: str | Path | Study) -> Study:
    """A shipped study by name, or a study file by path."""
    if isinstance(study, Study):
        return study
    shipped = shipped_studies()
    if str(study) not in shipped and not is_settings_file(study):
        raise InputError(f"{unknown('study', study, shipped)} Or give the path of a .toml file.")
    path = shipped.get(str(study), Path(study))
    settings = read_settings(path)
    check_keys(settings, _KEYS, str(path), "assets")
    assets = {s: _asset(s, t, f"{path}, assets.{s}") for s, t in settings.pop("assets").items()}
    if not assets:
        raise InputError(f"{path} has no assets. Add a table such as [assets.BTC].")
    if not all(type(n) is int and n > 1 for n in settings.get("rule_windows", ())):
        raise InputError(f"{path}: rule_windows must be whole numbers of days, such as [5, 10].")
    if "costs" in settings:
        check_keys(
            settings["costs"], {"fee": float, "gas": float, "overdraft": bool}, f"{path}, costs"
        )
        settings["costs"] = Costs(**settings["costs"])
    for table in settings.setdefault("departures", []):
        check_keys(table, _DEPARTURE_KEYS, f"{path}, departures", "asset", "strategy", "reason")
    settings["departures"] = [Departure(**table) for table in settings["departures"]]
    for name, table in settings.setdefault("cases", {}).items():
        where = f"{path}, cases.{name}"
        check_keys(table, _CASE_KEYS, where, "asset", "window", "day")
        settings["cases"][name] = Case(**{**table, "window": _window(table["window"], where)})
    if not settings.setdefault("source", "").startswith(PINNED):
        settings["source"] = str(path.resolve().parent / settings["source"])
    settings.setdefault("title", settings.setdefault("name", path.stem))
    return Study(**settings, assets=assets, argument=str(study))


def _asset(symbol: str, table: Any, where: str) -> Asset:
    check_keys(table, _ASSET_KEYS, where, "prices", "windows")
    windows = {n: _window(days, f"{where}.windows.{n}") for n, days in table["windows"].items()}
    try:
        hints = Hints(**{key: table.pop(key) for key in _HINT_KEYS if key in table})
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    asset = Asset(symbol, **{**table, "windows": windows}, hints=hints)
    for key, choices in (("kind", PERIODS_PER_YEAR), ("timing", TIMINGS)):
        if getattr(asset, key) not in choices:
            raise InputError(f"{where}: {unknown(key, getattr(asset, key), choices)}")
    if not windows.keys() - {VALIDATION}:
        raise InputError(
            f"{where}.windows has no test window. Add one: windows.test = [2024-01-24, 2024-03-13]"
        )
    for name, window in windows.items():
        if name != VALIDATION and VALIDATION in windows and windows[VALIDATION].end > window.start:
            raise InputError(
                f"{where}: validation ends after the window {name} starts, so parameters would be "
                "chosen on its future. End validation earlier."
            )
    return asset


def _window(days: Any, where: str) -> Window:
    if not isinstance(days, list) or len(days) != 2:
        raise InputError(f"{where} is {days!r}. Write it as [2024-01-24, 2024-03-13].")
    try:
        return Window(*map(as_day, days))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
