"""The papers' five rule baselines. A rule buys with half its cash or sells half its holdings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fsra.errors import InputError, unknown
from fsra.files import check_keys
from fsra.market import Decision, Floats, Market, View, indicators
from fsra.protocol import Protocol, Spec

SIZE = 0.5
WINDOWS = (5, 10, 15, 20, 25, 30)
VARIANTS = ("crossings", "long_short")


# Each signal is written once. `on` is `market.indicators` for one day, or its `Arrays` for every
# day of many paths. It gives 1 to buy, -1 to sell and 0 to do nothing.
def _sma(on: Any, price: Any, known: Any, window: int) -> Any:
    return on.side(price, on.moving_average(known, window))


def _slma(on: Any, price: Any, known: Any, short: int, long: int) -> Any:
    return on.side(on.moving_average(known, short), on.moving_average(known, long))


def _macd(on: Any, price: Any, known: Any, inverted: bool, **spans: int) -> Any:
    signal = on.side(*on.macd(known, **spans))
    return -signal if inverted else signal


def _bollinger(on: Any, price: Any, known: Any, window: int, k: float) -> Any:
    lower, upper = on.bollinger_bands(known, window, k)
    return 1.0 * (on.side(price, lower) < 0) - 1.0 * (on.side(price, upper) > 0)


class Definition(NamedTuple):
    """A rule: its title in tables, its parameters, its signal and the days that it looks back."""

    title: str
    defaults: dict[str, Any]
    signal: Callable[..., Any] | None = None
    days_read: Callable[[Mapping[str, Any]], int] = itemgetter("window")


DEFINITIONS = {
    "buy_and_hold": Definition("Buy and hold", {}),
    "sma": Definition("SMA", {"window": 15}, _sma),
    "slma": Definition("SLMA", {"short": 15, "long": 30}, _slma, lambda p: max(p.values())),
    "macd": Definition(
        "MACD",
        {"fast": 12, "slow": 26, "signal": 9, "inverted": False},
        _macd,
        lambda p: max(indicators.MACD_HISTORY, 20 * p["slow"]),
    ),
    "bollinger": Definition("Bollinger", {"window": 20, "k": 2.0}, _bollinger),
}
DEFAULTS = {name: definition.defaults for name, definition in DEFINITIONS.items()}


def completed(kind: str, baseline: Any, known: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """A baseline's `parameters`, checked, with the defaults that are `known` for its `name`."""
    name, given = baseline.name, dict(baseline.parameters)
    if name not in known:
        raise unknown(kind, name, known)
    check_keys(given, {key: type(value) for key, value in known[name].items()}, name)
    for key, value in given.items():
        if type(known[name][key]) is int and value < (least := 2 if key == "window" else 1):
            raise InputError(f"{name}: {key} is {value}. Give at least {least}.")
    return {**known[name], **given}


@dataclass(frozen=True)
class Rule:
    """One of the papers' rules with parameters of your choice, as in `Rule("sma", {"window": 5})`.

    Args:
        name: "buy_and_hold", "sma", "slma", "macd" or "bollinger".
        parameters: Lengths in days, and Bollinger's `k` in standard deviations. Those left out
            keep their defaults, which `fsra.baselines.rules.DEFAULTS` lists.
        crossings: Whether to act only when the signal changes, and not on its level every day.
        indicators_from: Another asset whose prices give the indicators, as in some printed rows.
        long_short: Whether the signal is a target position, as InvestorBench's decisions are.
    """

    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    crossings: bool = False
    indicators_from: Market | None = None
    long_short: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", completed("rule", self, DEFAULTS))

    @property
    def variant(self) -> str:
        """Its options as they follow its name, such as "crossings"."""
        return "+".join(name for name in VARIANTS if getattr(self, name))

    def __call__(self, view: View) -> Decision | float:
        """The day's action, or its position if the rule goes long and short."""
        if self.name == "buy_and_hold":
            return Decision(1.0, target=True) if self.long_short else float(view.elapsed == 0)
        length = 1 + DEFINITIONS[self.name].days_read(self.parameters)
        source = view if self.indicators_from is None else self.indicators_from.view(view.day)
        known = [price for price in source.history(length) if price > 0]
        signal = float(self.signal(indicators, view.price, known))
        if self.crossings and (
            len(known) < 2 or signal == self.signal(indicators, view.history(2)[0], known[:-1])
        ):
            return 0.0
        return Decision(signal, target=True) if self.long_short else SIZE * signal

    def signal(self, on: Any, price: Any, known: Any) -> Any:
        """1 to buy, -1 to sell and 0 to do nothing, from the indicators in `on`."""
        signal = DEFINITIONS[self.name].signal
        return signal(on, price, known, **self.parameters) if signal else 0


def variant_of(spec: str) -> dict[str, Any]:
    """The options of a `Rule` that a name such as "sma:crossings" sets."""
    name, variant = Spec.parse(spec)
    if variant not in ("", *VARIANTS):
        raise unknown(f"variant of {name}:", variant, VARIANTS)
    return {variant: True} if variant else {}


def choices(spec: str, protocol: Protocol, windows: Sequence[int]) -> tuple[Rule, list[Rule]]:
    """The rule that a protocol makes of a name, and those that it would choose among instead."""
    name = Spec.parse(spec).name
    options = variant_of(spec)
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


def rule_actions(rule: Rule, prices: Floats, first: int = 0) -> Floats:
    """A rule's actions on many paths of prices at once. A test holds them equal to `Rule`'s own.

    Args:
        rule: The rule.
        prices: Of shape (days, ...).
        first: The day of the first action. Earlier prices only feed the indicators.

    Returns:
        Actions in the shape of `prices[first:]`. NaN is no trade.
    """
    if rule.name == "buy_and_hold":
        actions = np.full(prices[first:].shape, 1.0 if rule.long_short else np.nan)
        actions[0] = 1
        return actions
    start = max(first - 1, 0)  # a crossing needs the day before
    signals = rule.signal(indicators.Arrays(start), prices[start:], prices)
    actions = signals if rule.long_short else SIZE * signals
    if rule.crossings:
        changed = np.diff(signals, axis=0, prepend=signals[:1]) != 0
        actions = np.where(changed, actions, np.nan)
    result: Floats = actions[first - start :]
    return result
