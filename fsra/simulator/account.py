"""The ledger: show a view, take a decision, fill it at that day's price."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from numbers import Real
from typing import Any

import numpy as np

from fsra.errors import InputError
from fsra.market import Decision, Market, Step, Strategy, View, Window
from fsra.market.basket import Allocation, Basket, BasketView, Floats
from fsra.protocol import Costs
from fsra.run import Entry, Ledger
from fsra.run.portfolio import PortfolioLedger

CAPITAL = 1_000_000.0
_RUINED = Decision(0.0)  # stands for the days on which a ruined strategy is no longer asked


def fill(
    action: float, cash: float, holdings: float, price: float, costs: Costs
) -> tuple[float, float, float, float]:
    """Cash and holdings after one trade, then its value and its cost."""
    value = action * cash if action > 0 else -action * holdings * price
    cost = costs.fee * value + costs.gas * price
    if value <= 0 or (cost > value and not costs.overdraft):
        return cash, holdings, 0.0, 0.0
    if action < 0:
        return cash + value - cost, holdings * (1 + action), value, cost
    if costs.overdraft:
        return cash - value - cost, holdings + value / price, value, cost
    return cash - value, holdings + (value - cost) / price, value, cost


def rebalance(
    target: float, cash: float, holdings: float, price: float, costs: Costs
) -> tuple[float, float, float, float]:
    """Like `fill`, for the trade after which the asset is `target` times the net worth."""
    worth, held = cash + holdings * price, holdings * price
    if abs(target * worth - held) <= 1e-9 * abs(worth):
        return cash, holdings, 0.0, 0.0
    left = worth - costs.gas * price
    if left <= costs.fee * abs(held):  # a short has lost everything, and is closed
        target = 0.0
    gap = target * left - held
    change = gap / (1 + math.copysign(costs.fee, gap) * target)
    cost = costs.fee * abs(change) + costs.gas * price if change else 0.0
    return (1 - target) * (worth - cost), target * (worth - cost) / price, abs(change), cost


def _checked(answer: Decision | float | None, day: date) -> Decision:
    """A strategy's answer as a decision whose action is a plain float, or None."""
    decision = answer if isinstance(answer, Decision) else Decision(answer)
    action: object = decision.action
    if isinstance(action, np.ndarray) and action.ndim == 0:  # as `np.where` gives
        action = action.item()
    if action is None:
        return decision
    if isinstance(action, bool) or not isinstance(action, Real) or not -1 <= float(action) <= 1:
        raise InputError(
            f"The strategy answered {action!r} on {day}. Return a number from -1 (sell "
            "everything) to 1 (spend all cash), or None for no decision."
        )
    return decision if type(decision.action) is float else replace(decision, action=float(action))


class Account:
    """A portfolio moving through a window, one decision at a time.

    In a control, the views are of `shown`, which has a day for each of the market's.
    """

    def __init__(
        self, market: Market, window: Window, costs: Costs, shown: Market | None = None
    ) -> None:
        self._market, self._costs, self._shown = market, costs, shown or market
        self._span = market.span(market.window(*window))
        self._cash = CAPITAL * (1 - costs.starting_share)
        self._holdings = CAPITAL * costs.starting_share / market.prices[self._span.start]
        self._net_worth = CAPITAL
        self._steps: list[Step] = []
        self._entries: list[Entry] = []

    @property
    def done(self) -> bool:
        return len(self._steps) == len(self._span)

    def view(self) -> View:
        n = len(self._steps)
        i = self._span[n]
        units = self._holdings * (self._market.prices[i] / self._shown.prices[i])
        return View(self._shown, i, self._cash, units, self._steps, n)

    def previews(self) -> list[View]:
        """Each day's view without the portfolio, for work that need not wait for earlier days."""
        return [View(self._shown, i, elapsed=n) for n, i in enumerate(self._span)]

    def trade(self, answer: Decision | float | None) -> None:
        """Fill the day's decision. If nothing is left by the next day, the run is over."""
        i = self._span[len(self._steps)]
        decision = _checked(answer, self._market.days[i])
        action = decision.action or 0.0
        trade = rebalance if decision.target else fill
        self._book(
            decision,
            *trade(action, self._cash, self._holdings, self._market.prices[i], self._costs),
        )
        while self._net_worth == 0 and not self.done:
            self._book(_RUINED, cash=0.0, holdings=0.0, traded=0.0, cost=0.0)

    def _book(
        self, decision: Decision, cash: float, holdings: float, traded: float, cost: float
    ) -> None:
        i = self._span[len(self._steps)]
        day, price = self._market.days[i], self._market.prices[i]
        before = self._net_worth
        after = max(0.0, cash + holdings * self._market.prices[i + 1])
        action = decision.action or 0.0
        self._entries.append(Entry(day, price, before, action, traded, cost, cash, holdings))
        gain = 100 * (after / before - 1) if before else 0.0
        self._steps.append(Step(self._shown.days[i], decision, gain))
        self._net_worth = after
        self._cash, self._holdings = (cash, holdings) if after else (0.0, 0.0)

    def close(self) -> Ledger:
        day, price = self._market.days[self._span.stop], self._market.prices[self._span.stop]
        last = Entry(day, price, self._net_worth, 0.0, 0.0, 0.0, self._cash, self._holdings)
        return Ledger((*self._entries, last), tuple(step.decision for step in self._steps))


def simulate(market: Market, strategy: Strategy, window: Window, costs: Costs) -> Ledger:
    account = Account(market, window, costs)
    while not account.done:
        account.trade(strategy(account.view()))
    return account.close()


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


def _checked_weights(answer: Any, basket: Basket, day: date) -> Allocation:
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
        self._book(
            _checked_weights(answer, self._basket, self._basket.days[self._span[len(self._steps)]])
        )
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
