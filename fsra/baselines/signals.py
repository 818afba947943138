"""A rule's actions on many price paths at once. A test holds them equal to `Rule`'s own."""

import numpy as np

from fsra.baselines import arrays
from fsra.baselines.arrays import Floats
from fsra.baselines.rules import SIZE, Rule


def rule_actions(rule: Rule, prices: Floats, first: int = 0) -> Floats:
    """The actions from day `first` on, for prices of shape (days, ...). NaN is no trade."""
    if rule.name == "buy_and_hold":
        actions = np.full(prices[first:].shape, 1.0 if rule.long_short else np.nan)
        actions[0] = 1
        return actions
    signals = rule.signal(arrays, prices, prices)
    actions = signals if rule.long_short else SIZE * signals
    if rule.crossings:
        changed = np.diff(signals, axis=0, prepend=signals[:1]) != 0
        actions = np.where(changed, actions, np.nan)
    result: Floats = actions[first:]
    return result
