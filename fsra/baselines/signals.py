"""A rule's actions on many price paths at once. A test holds them equal to `Rule`'s own."""

import numpy as np
from numpy.typing import NDArray

from fsra.baselines.rules import SIZE, Rule

_Floats = NDArray[np.float64]


def _side(a: _Floats, b: _Floats) -> _Floats:
    gap = a - b
    return np.where(np.abs(gap) > 1e-11 * np.abs(a), np.sign(gap), 0.0)


def _mean(values: _Floats, window: int) -> _Floats:
    """Of each day and those before it. NaN until there are enough."""
    sums, means = np.cumsum(values, axis=0), np.full(values.shape, np.nan)
    means[window - 1 :] = sums[window - 1 :]
    means[window:] -= sums[: max(0, len(sums) - window)]
    return means / window


def _smoothed(values: _Floats, span: int) -> _Floats:
    means = values.copy()
    for day in range(1, len(values)):
        means[day] = means[day - 1] + 2 / (span + 1) * (values[day] - means[day - 1])
    return means


def _signals(rule: Rule, prices: _Floats) -> _Floats:
    p = rule.parameters
    if rule.name == "sma":
        return _side(prices, _mean(prices, p["window"]))
    if rule.name == "slma":
        return _side(_mean(prices, p["short"]), _mean(prices, p["long"]))
    if rule.name == "macd":
        line = _smoothed(prices, p["fast"]) - _smoothed(prices, p["slow"])
        return _side(line, _smoothed(line, p["signal"])) * (-1 if p["inverted"] else 1)
    n, moved = p["window"], prices - prices[0]  # smaller numbers lose fewer digits when squared
    variance = (_mean(moved**2, n) - _mean(moved, n) ** 2) * n / (n - 1)
    mean, spread = _mean(prices, n), p["k"] * np.sqrt(np.maximum(variance, 0))
    return (_side(prices, mean - spread) < 0) * 1.0 - (_side(prices, mean + spread) > 0)


def rule_actions(rule: Rule, prices: _Floats, first: int = 0) -> _Floats:
    """The actions from day `first` on, for prices of shape (days, ...). NaN is no trade."""
    if rule.name == "buy_and_hold":
        actions = np.full(prices[first:].shape, 1.0 if rule.long_short else np.nan)
        actions[0] = 1
        return actions
    signals = _signals(rule, prices)
    actions = signals if rule.long_short else SIZE * signals
    if rule.crossings:
        changed = np.diff(signals, axis=0, prepend=signals[:1]) != 0
        actions = np.where(changed, actions, np.nan)
    return actions[first:]
