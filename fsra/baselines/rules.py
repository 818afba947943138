"""The papers' five rule baselines. A rule buys with half its cash or sells half its holdings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

from fsra.errors import InputError, unknown
from fsra.files import check_keys
from fsra.market import Decision, Market, View
from fsra.market.indicators import MACD_HISTORY, bollinger_bands, macd, moving_average, side
from fsra.protocol import Protocol

SIZE = 0.5
WINDOWS = (5, 10, 15, 20, 25, 30)
VARIANTS = ("crossings", "long_short")
DEFAULTS: dict[str, dict[str, Any]] = {
    "buy_and_hold": {},
    "sma": {"window": 15},
    "slma": {"short": 15, "long": 30},
    "macd": {"fast": 12, "slow": 26, "signal": 9, "inverted": False},
    "bollinger": {"window": 20, "k": 2.0},
}


@dataclass(frozen=True)
class Rule:
    """Acts on the indicator's level every day or, with `crossings`, when its signal changes.

    With `long_short` the signal is a target position, as InvestorBench's decisions are.
    """

    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    crossings: bool = False
    indicators_from: Market | None = None  # another asset's prices, as in some printed rows
    long_short: bool = False

    def __post_init__(self) -> None:
        if self.name not in DEFAULTS:
            raise unknown("rule", self.name, DEFAULTS)
        defaults = DEFAULTS[self.name]
        check_keys(dict(self.parameters), {k: type(v) for k, v in defaults.items()}, self.name)
        p = {**defaults, **self.parameters}
        for key, value in p.items():
            least = 2 if key == "window" else 1
            if type(defaults[key]) is int and value < least:
                raise InputError(f"{self.name}: {key} is {value}. Give at least {least}.")
        object.__setattr__(self, "parameters", p)

    @property
    def variant(self) -> str:
        return "+".join(name for name in VARIANTS if getattr(self, name))

    def __call__(self, view: View) -> Decision | float:
        if self.name == "buy_and_hold":
            return Decision(1.0, target=True) if self.long_short else float(view.elapsed == 0)
        p = self.parameters
        length = 1 + (p.get("window") or p.get("long") or max(MACD_HISTORY, 20 * p["slow"]))
        source = view if self.indicators_from is None else self.indicators_from.view(view.day)
        known = [price for price in source.history(length) if price > 0]
        signal = self._signal(view.price, known)
        if self.crossings and (
            len(known) < 2 or signal == self._signal(view.history(2)[0], known[:-1])
        ):
            return 0.0
        return Decision(float(signal), target=True) if self.long_short else SIZE * signal

    def _signal(self, price: float, known: Sequence[float]) -> int:
        p = self.parameters
        if self.name == "sma":
            return side(price, moving_average(known, p["window"]))
        if self.name == "slma":
            return side(moving_average(known, p["short"]), moving_average(known, p["long"]))
        if self.name == "macd":
            signal = side(*macd(known, p["fast"], p["slow"], p["signal"]))
            return -signal if p["inverted"] else signal
        lower, upper = bollinger_bands(known, p["window"], p["k"])
        return (side(price, lower) < 0) - (side(price, upper) > 0)


def variant_of(spec: str) -> dict[str, Any]:
    """The options of a `Rule` that a name such as "sma:crossings" sets."""
    name, _, variant = spec.partition(":")
    if variant not in ("", *VARIANTS):
        raise unknown(f"variant of {name}:", variant, VARIANTS)
    return {variant: True} if variant else {}


def choices(spec: str, protocol: Protocol, windows: Sequence[int]) -> tuple[Rule, list[Rule]]:
    """The rule that a protocol makes of a name, and those that it would choose among instead."""
    name, options = spec.partition(":")[0], variant_of(spec)
    rule = Rule(name, {"inverted": protocol.inverted_macd} if name == "macd" else {}, **options)
    grid = candidates(name, windows) if protocol.select_on_validation else []
    return rule, [replace(candidate, **options) for candidate in grid]


def candidates(name: str, windows: Sequence[int] = WINDOWS) -> list[Rule]:
    """The grid that the papers search on validation data, in the order that breaks ties."""
    if name == "sma":
        return [Rule(name, {"window": window}) for window in windows]
    if name == "slma":
        return [Rule(name, {"short": a, "long": b}) for a, b in combinations(sorted(windows), 2)]
    return []
