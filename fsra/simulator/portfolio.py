"""The ledger of several assets with shared cash. It starts in cash, and trades to targets."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np

from fsra.errors import InputError
from fsra.market import Step, Window
from fsra.market.basket import Allocation, Basket, BasketView, Floats
from fsra.protocol import Costs
from fsra.run import Entry
from fsra.run.portfolio import PortfolioLedger
from fsra.simulator.account import CAPITAL

_NO_TRADE = Allocation(0.0, target=True)


def reweigh(
    targets: Floats, cash: float, held: Floats, prices: Floats, costs: Costs
) -> tuple[float, Floats, float, float]:
    """Cash and each asset's value after the trade to `targets`, then the value traded and its cost.

    The targets hold after costs. So the net worth that is left solves
    left = worth - gas - fee x sum(|targets x left - held|).
    """
    worth = cash + held.sum()
    if np.abs(targets * worth - held).max() <= 1e-9 * worth:
        return cash, held, 0.0, 0.0
    after_gas = worth - costs.gas * prices[(targets != 0) | (held != 0)].sum()
    if after_gas <= costs.fee * np.abs(held).sum():  # shorts have lost everything, and are closed
        targets = np.zeros_like(targets)
    # The equation is linear once it is known which assets are bought, and Newton's steps find that.
    left = after_gas
    for _ in range(len(targets) + 1):
        sides = np.sign(targets * left - held)
        better = (after_gas + costs.fee * (sides @ held)) / (1 + costs.fee * (sides @ targets))
        if better >= left:
            break
        left = better
    after = targets * left
    return float(left - after.sum()), after, float(np.abs(after - held).sum()), float(worth - left)


def _checked(answer: Any, basket: Basket, day: date) -> Allocation:
    if answer is None or isinstance(answer, Allocation):
        return answer or _NO_TRADE
    if hasattr(answer, "to_dict"):  # a pandas Series
        answer = answer.to_dict()
    if not isinstance(answer, Mapping):
        raise InputError(
            f"The strategy answered {answer!r} on {day}. For a basket, return target weights by "
            "symbol, or None to trade nothing. Run one asset's strategy as fsra.Sleeves(strategy)."
        )
    try:
        return Allocation.of(answer, basket.markets)
    except InputError as error:
        raise InputError(f"The strategy's answer on {day} cannot be traded. {error}") from None


class PortfolioAccount:
    """A portfolio moving through a window, one decision at a time, like `Account`."""

    def __init__(self, basket: Basket, window: Window, costs: Costs) -> None:
        self._basket = basket
        self._costs = costs
        self._span = basket.span(basket.window(*window))
        self._cash = self._net_worth = CAPITAL
        self._units = np.zeros(len(basket.markets))
        self._steps: list[Step] = []
        self._entries: list[Entry] = []
        self._values = np.zeros((len(self._span) + 1, len(basket.markets)))

    @property
    def done(self) -> bool:
        return len(self._steps) == len(self._span)

    def view(self) -> BasketView:
        n = len(self._steps)
        return BasketView(self._basket, self._span[n], self._cash, self._units, self._steps, n)

    def previews(self) -> list[BasketView]:
        """Each day's view without the portfolio, for work that need not wait for earlier days."""
        return [BasketView(self._basket, i, elapsed=n) for n, i in enumerate(self._span)]

    def trade(self, answer: Any) -> None:
        """Fill the day's decision. If nothing is left by the next day, the run is over."""
        self._book(_checked(answer, self._basket, self._basket.days[self._span[len(self._steps)]]))
        while self._net_worth == 0 and not self.done:
            self._book(_NO_TRADE)

    def _book(self, decision: Allocation) -> None:
        i = self._span[len(self._steps)]
        prices = self._basket.table[i]
        before = self._net_worth
        held = self._units * prices
        traded = cost = 0.0
        if decision.targets is not None:
            self._cash, held, traded, cost = reweigh(
                decision.targets, self._cash, held, prices, self._costs
            )
            self._units = held / prices
        self._enter(i, held, decision.action or 0.0, traded, cost)
        self._net_worth = max(0.0, self._cash + float(self._units @ self._basket.table[i + 1]))
        gain = 100 * (self._net_worth / before - 1) if before else 0.0
        self._steps.append(Step(self._basket.days[i], decision, gain))
        if self._net_worth == 0:
            self._cash = 0.0
            self._units = np.zeros_like(self._units)

    def _enter(self, i: int, held: Floats, action: float, traded: float, cost: float) -> None:
        """An entry counts what is held in units of the basket's index."""
        index = self._basket.prices[i]
        self._values[len(self._entries)] = held
        self._entries.append(
            Entry(
                day=self._basket.days[i],
                price=index,
                net_worth=self._net_worth,
                action=action,
                traded=traded,
                fees=cost,
                cash=self._cash,
                holdings=float(held.sum()) / index,
            )
        )

    def close(self) -> PortfolioLedger:
        last = self._span.stop
        self._enter(last, self._units * self._basket.table[last], 0.0, 0.0, 0.0)
        decisions = tuple(step.decision for step in self._steps)
        return PortfolioLedger(tuple(self._entries), decisions, self._values)
