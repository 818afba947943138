import math
from itertools import pairwise

import numpy as np
import pytest
from helpers import FREE, OPENS, market_of, playing
from hypothesis import given
from hypothesis import strategies as st

import fsra
from fsra.errors import InputError
from fsra.run import metrics
from fsra.simulator import Account
from fsra.simulator.many import buy_and_hold

paths = st.lists(
    st.tuples(st.floats(-1, 1) | st.sampled_from([-1.0, 0.0, 1.0]), st.floats(0.7, 1.4)),
    min_size=1,
    max_size=30,
)
any_costs = st.builds(
    fsra.Costs, st.sampled_from([0, 0.004, 0.05]), st.sampled_from([0, 0.00147, 3.0]), st.booleans()
)


def play(path, costs):
    prices = 100 * np.cumprod([1, *(move for _, move in path)])
    actions = [round(action, 3) for action, _ in path]
    return prices, actions, fsra.backtest(market_of(prices), playing(actions), costs=costs)


def test_plain_fee_comes_out_of_the_trade():
    run = fsra.backtest(market_of([100, 200, 100]), playing([0.5, -0.25]))
    bought, sold, last = run.entries
    # 250,000 USD less 1,000 buys 2,490 units. A quarter of 7,490 sells for 374,500 less 1,498.
    assert (bought.cash, bought.holdings) == pytest.approx((250_000, 7490))
    assert (sold.cash, sold.holdings) == pytest.approx((623_002, 5617.5))
    assert last.net_worth == pytest.approx(1_184_752)
    assert run.metrics["fees_paid"] == pytest.approx(2498)
    assert run.metrics["turnover"] == pytest.approx(0.25 + 374_500 / 1_748_000)
    assert run.metrics["mean_exposure"] == pytest.approx((749 / 999 + 1_123_500 / 1_746_502) / 2)


def test_released_costs_overdraw_and_then_skip_purchases():
    run = fsra.backtest(market_of([1000, 1000, 1000]), playing([1, 1]), protocol="released")
    assert [entry.cash for entry in run.entries] == pytest.approx([-2001.47] * 3)
    assert run.entries[1].fees == 0


def test_a_lone_asset_has_weights_like_a_basket_of_one():
    market, costs = market_of([100, 200, 100]), fsra.Costs(invested=0)
    alone = fsra.backtest(market, lambda view: fsra.Decision(0.4, target=True), costs=costs)
    basket = fsra.backtest(fsra.Basket({"X": market}), lambda view: {"X": 0.4}, costs=costs)
    assert alone.weights.X.tolist() == pytest.approx([0.4, 0.4])
    assert alone.values == pytest.approx(basket.values)
    assert alone.track.worth == pytest.approx(basket.track.worth)


def test_trades_made_elsewhere_are_valued_until_they_ruin():
    market = market_of([10, 12, 40, 5, 6])
    account = Account(market, market.window(), FREE, capital=100, units=3.0)
    assert account.cash == 70
    account.book(fsra.Decision(None), cash=49.0, units=5.0, traded=20.0, cost=1.0)
    account.book(fsra.Decision(None), cash=229.0, units=-10.0, traded=180.0)
    assert account.done
    assert [entry.net_worth for entry in account.close().entries] == [100, 109, 0, 0, 0]


def test_metrics_against_worked_values():
    run = fsra.backtest(market_of(OPENS), "buy_and_hold", costs=FREE)
    assert run.metrics["total_return"] == pytest.approx(7.946027, abs=1e-6)
    assert run.metrics["max_drawdown"] == pytest.approx(-0.519673, abs=1e-6)
    assert run.metrics["sharpe"] == pytest.approx(0.780471, abs=1e-6)
    assert run.metrics["annual_sharpe"] == pytest.approx(0.780471 * 365**0.5, abs=1e-4)


def test_drawdown_counts_from_the_initial_capital_and_flat_sharpe_is_undefined():
    assert metrics.max_drawdown([100, 80, 90]) == pytest.approx(-20)
    assert math.isnan(metrics.sharpe([0, 0, 0]))


def test_no_decision_trades_nothing_and_is_not_a_hold():
    run = fsra.backtest(market_of([1, 2, 3]), playing([None, 0]))
    assert run.actions == [None, 0]
    assert (run.metrics["unreadable"], run.metrics["holds"], run.metrics["turnover"]) == (1, 1, 0)


@pytest.mark.parametrize("action", [1.5, math.nan, "buy", True])
def test_a_bad_action_names_the_day(action):
    with pytest.raises(InputError, match="2024-03-01"):
        fsra.backtest(market_of([1, 2]), lambda view: action)


@given(paths, any_costs)
def test_only_prices_and_fees_change_net_worth(path, costs):
    entries = play(path, costs)[2].entries
    for today, tomorrow in pairwise(entries):
        gain = today.holdings * (tomorrow.price - today.price)
        assert tomorrow.net_worth == pytest.approx(today.net_worth + gain - today.fees)
        assert today.holdings >= 0
        assert costs.overdraft or today.cash >= 0


@given(paths, any_costs)
def test_a_matrix_of_actions_gives_the_same_ledger(path, costs):
    prices, actions, run = play(path, costs)
    worth = fsra.simulate_many(prices, [[0] * len(actions), actions], costs)
    assert worth[1] == pytest.approx([entry.net_worth for entry in run.entries], rel=1e-10)
    assert worth[0] == pytest.approx(500_000 * (1 + prices / 100))


@given(paths, any_costs)
def test_buying_and_holding_in_arrays_gives_the_same_ledger(path, costs):
    prices, _, run = play([(float(not n), move) for n, (_, move) in enumerate(path)], costs)
    held = buy_and_hold(prices, costs)
    assert held.worth == pytest.approx(run.track.worth, rel=1e-10)
    assert held.positions == pytest.approx(run.positions, rel=1e-10)


def test_every_tile_of_a_large_matrix_is_filled():
    actions = np.random.default_rng(0).uniform(-1, 1, (40_001, 3))
    worth = fsra.simulate_many([1, 2, 3, 2], actions)
    for row in (0, 20_000, 40_000):
        run = fsra.backtest(market_of([1, 2, 3, 2]), playing(actions[row]))
        assert worth[row, -1] == pytest.approx(run.entries[-1].net_worth)


@pytest.mark.parametrize(
    ("prices", "actions"),
    [([1, 2], [[0, 0]]), ([1, 0], [[0]]), ([1, 2], [[2]]), ([1, 2], [[math.nan]])],
)
def test_a_bad_matrix_is_refused(prices, actions):
    with pytest.raises(InputError):
        fsra.simulate_many(prices, actions)
