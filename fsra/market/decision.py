"""What a strategy gives back: one number for a lone asset, or target weights for a basket."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fsra.errors import InputError, unknown
from fsra.market.records import Floats


@dataclass(frozen=True)
class Decision:
    """A strategy's answer on one day. A bare number stands for `Decision(number)`.

    Args:
        action: From -1 to 1: the share of cash to spend (above 0) or of holdings to sell
            (below 0). None, as when a reply could not be read, trades nothing.
        calls: An agent's model calls, by role.
        target: Whether `action` is the position to hold instead, as a share of net worth:
            1 is long, 0 flat and -1 short.
        recall: What an agent's memory held and retrieved.
        warm_up: An agent's steps before its first decision.
    """

    action: float | None
    calls: Mapping[str, Any] = field(default_factory=dict, repr=False)
    target: bool = False
    recall: Any = field(default=None, repr=False)
    warm_up: Sequence[Decision] = field(default=(), repr=False)

    @property
    def every_call(self) -> list[Any]:
        """The model calls of the warm-up, then those of this decision."""
        return [call for step in (*self.warm_up, self) for call in step.calls.values()]


@dataclass(frozen=True)
class Allocation(Decision):
    """A portfolio's decision. Its `action` is the sum of its targets, or None if unreadable.

    Args:
        targets: Each asset's share of net worth after the trade. None trades nothing.
    """

    targets: Floats | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, weights: Mapping[str, float], symbols: Mapping[str, object]) -> Allocation:
        """Check a mapping from symbol to target weight. A symbol that is left out gets 0."""
        if strangers := weights.keys() - symbols.keys():
            raise unknown("asset of the basket:", min(map(str, strangers)), symbols)
        targets = np.array([weights.get(symbol, 0.0) for symbol in symbols])
        if targets.dtype.kind not in "fi" or targets.ndim > 1 or not np.isfinite(targets).all():
            raise InputError("A weight is not a number. Give each asset one from -1 to 1.")
        if (gross := np.abs(targets).sum()) > 1 + 1e-9:
            raise InputError(
                f"The absolute weights add up to {gross:.4g}. Scale them so that it is at most 1."
            )
        return cls(float(targets.sum()), target=True, targets=targets.astype(float))


class Step(NamedTuple):
    """An earlier decision, and the portfolio's return in percent until the next one."""

    day: date
    decision: Decision
    daily_return: float


def as_decision(answer: Any, day: date, symbols: Mapping[str, object] | None = None) -> Decision:
    """Check a strategy's answer, and refuse one that cannot be traded.

    Args:
        answer: A `Decision` or None. Or, for a lone asset, a number, and for a basket, target
            weights by symbol.
        day: When it was given, for messages.
        symbols: Those of the basket, if it is for one.

    Returns:
        A decision whose action is a plain float or None. For a basket it is an `Allocation`.
    """
    if symbols is not None:
        return _as_allocation(answer, day, symbols)
    decision = answer if isinstance(answer, Decision) else Decision(answer)
    action: object = decision.action
    if action is None or (type(action) is float and -1 <= action <= 1):
        return decision
    if isinstance(action, np.ndarray) and action.ndim == 0:  # as `np.where` gives
        action = action.item()
    if isinstance(action, bool) or not isinstance(action, Real) or not -1 <= float(action) <= 1:
        raise InputError(
            f"The strategy answered {action!r} on {day}. Return a number from -1 (sell "
            "everything) to 1 (spend all cash), or None for no decision."
        )
    return replace(decision, action=float(action))


def _as_allocation(answer: Any, day: date, symbols: Mapping[str, object]) -> Allocation:
    if answer is None or isinstance(answer, Allocation):
        return answer or Allocation(0.0, target=True)
    if hasattr(answer, "to_dict"):  # a pandas Series
        answer = answer.to_dict()
    if not isinstance(answer, Mapping):
        raise InputError(
            f"The strategy answered {answer!r} on {day}. For a basket, return target weights by "
            "symbol, or None to trade nothing. Run one asset's strategy as fsra.Sleeves(strategy)."
        )
    try:
        return Allocation.of(answer, symbols)
    except InputError as error:
        raise InputError(f"The strategy's answer on {day} cannot be traded. {error}") from None
