"""The ledger: show a view, take a decision, and fill it at that day's prices.

A decision is filled in one of three ways. `fill` spends a share of the cash or sells a share of the
holdings, `rebalance` trades a lone asset to a target, and `reweigh` does so for a basket. The last
two differ in their last bits. Cash reaches prompts, so neither may stand in for the other.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fsra.market import Allocation, Decision, Floats, Market, Step, Window, as_decision
from fsra.protocol import Costs
from fsra.run import Entry, Ledger
from fsra.run.run import starting_share

CAPITAL = 1_000_000.0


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


class Account:
    """Cash and assets moving through a window, one decision at a time.

    Args:
        market: One asset, or a `Basket`.
        window: The days of its decisions.
        costs: What each trade is charged, and the share of a lone asset that it starts with.
        shown: In a control, the market that views are of. It has a day for each of the real one's.
        capital: The net worth at the start.
        units: What that holds at the start, if it is not what `costs` say. The rest is cash.

    Attributes:
        cash: The cash now.
        units: What it holds now: a plain float for a lone asset, and an array for a basket.
    """

    def __init__(
        self,
        market: Market,
        window: Window,
        costs: Costs,
        shown: Market | None = None,
        *,
        capital: float = CAPITAL,
        units: Any = None,
    ) -> None:
        self._market, self._costs, self._shown = market, costs, shown or market
        self._symbols = market.markets if market.is_basket else None
        self._prices: Any = market.table if self._symbols else market.prices
        self._span = market.span(market.window(*window))
        self._today = self._span.start
        if units is None:
            share = starting_share(market, costs)
            self.cash = capital * (1 - share)
            self.units: Any = capital * share / self._prices[self._today]
        else:
            self.cash, self.units = capital - market.value(units, self._today), units
        self._net_worth = capital
        self._steps: list[Step] = []
        self._entries: list[Entry] = []
        self._values: list[Any] = []

    @property
    def done(self) -> bool:
        """Whether every day of the window has its decision."""
        return self._today == self._span.stop

    def view(self) -> Any:
        """What the strategy is shown today: a `View`, or for a basket a `BasketView`."""
        i, units = self._today, self.units
        if self._shown is not self._market:
            units = units * (self._market.prices[i] / self._shown.prices[i])
        return self._shown.view_at(i, self.cash, units, self._steps, len(self._steps))

    def previews(self) -> list[Any]:
        """Each day's view without the account, for work that need not wait for earlier days."""
        return [self._shown.view_at(i, elapsed=n) for n, i in enumerate(self._span)]

    def trade(self, answer: Any) -> None:
        """Check a strategy's answer, fill it at today's prices, and go on to the next day."""
        decision = as_decision(answer, self._market.days[self._today], self._symbols)
        cash, units, prices, costs = self.cash, self.units, self._prices[self._today], self._costs
        if not isinstance(decision, Allocation):
            trade = rebalance if decision.target else fill
            self.book(decision, *trade(decision.action or 0.0, cash, units, prices, costs))
        elif decision.targets is None:
            self.book(decision, cash, units)
        else:
            cash, held, traded, cost = reweigh(
                decision.targets, cash, units * prices, prices, costs
            )
            self.book(decision, cash, held / prices, traded, cost, held)

    def book(
        self,
        decision: Decision,
        cash: float,
        units: Any,
        traded: float = 0.0,
        cost: float = 0.0,
        held: Floats | None = None,
    ) -> None:
        """Enter a day whose trades are made. If nothing is left by the next, the run is over.

        Args:
            decision: What led to them.
            cash: The cash after them.
            units: What is held after them.
            traded: Their value.
            cost: What they were charged.
            held: The value of `units` today, if it is known more exactly than their product.
        """
        i, before = self._today, self._net_worth
        held = units * self._prices[i] if held is None else held
        self._values.append(held)
        self._entries.append(self._entry(decision.action or 0.0, traded, cost, cash, units, held))
        after = max(0.0, cash + self._market.value(units, i + 1))
        gain = 100 * (after / before - 1) if before else 0.0
        self._steps.append(Step(self._shown.days[i], decision, gain))
        self._today, self._net_worth = i + 1, after
        self.cash, self.units = (cash, units) if after else (0.0, 0.0 * abs(units))
        while before and not after and not self.done:  # a ruined strategy is no longer asked
            self.trade(None if self._symbols else 0.0)

    def _entry(
        self, action: float, traded: float, cost: float, cash: float, units: Any, held: Any
    ) -> Entry:
        day, price = self._market.days[self._today], self._market.prices[self._today]
        holdings = float(held.sum()) / price if self._symbols else units
        return Entry(day, price, self._net_worth, action, traded, cost, cash, holdings)

    def play(self, strategy: Callable[[Any], Any]) -> Ledger:
        """Ask a function of a view on each day that is left, and close."""
        while not self.done:
            self.trade(strategy(self.view()))
        return self.close()

    def close(self) -> Ledger:
        """The ledger, once every day is decided. Its last entry only values what is held."""
        held = self.units * self._prices[self._today]
        entries = (*self._entries, self._entry(0.0, 0.0, 0.0, self.cash, self.units, held))
        values = np.array([*self._values, held]).reshape(len(entries), -1)
        return Ledger(entries, tuple(step.decision for step in self._steps), values)


def simulate(
    market: Market, strategy: Callable[[Any], Any], window: Window, costs: Costs
) -> Ledger:
    """The ledger of a function of a view, asked on each day of a window."""
    return Account(market, window, costs).play(strategy)
