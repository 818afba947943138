"""Baskets, their ledger and their baselines. The agents are in test_portfolio_agents.py."""

from dataclasses import replace
from datetime import date, timedelta
from itertools import combinations

import numpy as np
import pytest
from helpers import FREE, market_of, playing
from hypothesis import given
from hypothesis import strategies as st

import fsra
from fsra.baselines.allocations import ALLOCATIONS, returns_of, shrunk_covariance
from fsra.errors import InputError
from fsra.simulator import rebalance

BULL, BEAR = ("2024-01-24", "2024-03-13"), ("2024-05-27", "2024-07-08")


def basket_of(prices):
    """Of prices of shape (days, assets), with the symbols A, B and so on."""
    columns = np.array(prices, dtype=float).T
    return fsra.Basket({chr(65 + n): market_of(column) for n, column in enumerate(columns)})


def random_prices(seed, days=60, assets=3):
    moves = np.random.default_rng(seed).normal(0, 0.02, (days, assets)) * np.arange(1, assets + 1)
    return 100 * np.exp(moves.cumsum(axis=0))


@pytest.mark.paper_data
@pytest.mark.parametrize(
    ("strategy", "returns"),
    [
        ("buy_and_hold", (77.9459, -20.7250)),
        ("equal_weight", (78.5085, -20.5304)),
        (lambda view: {"BTC": 0.6, "ETH": -0.4}, (12.3205, -2.2319)),
    ],
)
def test_known_returns_of_three_coins(strategy, returns):
    study = fsra.load_study("fsra")
    basket = fsra.Basket({symbol: study.market(symbol) for symbol in study.assets})
    found = [
        fsra.backtest(basket, strategy, *days).metrics["total_return"] for days in (BULL, BEAR)
    ]
    assert found == pytest.approx(returns, abs=5e-5)


def test_a_small_ledger_by_hand():
    basket = basket_of([[10, 20], [20, 10], [20, 20]])
    run = fsra.backtest(basket, playing([{"A": 0.5, "B": -0.25}, None]), costs=FREE)
    assert [entry.net_worth for entry in run.entries] == pytest.approx([1e6, 1.625e6, 1.5e6])
    assert run.weights.to_numpy() == pytest.approx(np.array([[0.5, -0.25], [8 / 13, -1 / 13]]))
    assert run.metrics["unreadable"] == 0
    assert "traded on 1 of 2 days" in repr(run)


@st.composite
def plans(draw, assets=3, days=6):
    def targets():
        weights = np.array([draw(st.integers(-100, 100)) for _ in range(assets)]) / 100
        weights /= max(1, np.abs(weights).sum())
        return dict(zip("ABC", weights.tolist(), strict=False))

    answers = [targets() if draw(st.integers(0, 3)) else None for _ in range(days)]
    costs = fsra.Costs(
        fee=draw(st.sampled_from([0, 0.004, 0.2])), gas=draw(st.sampled_from([0, 2]))
    )
    return random_prices(draw(st.integers(0, 99)), days + 1, assets), answers, costs


@given(plans())
def test_value_is_conserved_targets_hold_and_fees_equal_their_definition(plan):
    prices, answers, costs = plan
    run = fsra.backtest(basket_of(prices), playing(answers), costs=costs)
    before, cash = np.zeros(3), 1e6
    for day, (entry, answer) in enumerate(zip(run.entries, answers, strict=False)):
        after = run.values[day]
        assert entry.net_worth == pytest.approx(cash + before.sum())
        assert entry.cash + after.sum() == pytest.approx(entry.net_worth - entry.fees)
        gas = costs.gas * prices[day][(before != 0) | (after != 0)].sum() if entry.traded else 0
        assert entry.fees == pytest.approx(costs.fee * np.abs(after - before).sum() + gas, abs=1e-6)
        if answer:
            assert run.shares[day] == pytest.approx(list(answer.values()), abs=1e-8)
        before, cash = after * prices[day + 1] / prices[day], entry.cash


@given(plans(assets=1))
def test_a_basket_of_one_is_the_single_assets_ledger(plan):
    prices, answers, costs = plan
    run = fsra.backtest(basket_of(prices), playing(answers), costs=costs)
    cash, units = 1e6, 0.0
    for (price,), answer, entry in zip(prices, answers, run.entries, strict=False):
        assert entry.net_worth == pytest.approx(cash + units * price)
        if answer:
            cash, units, _, _ = rebalance(answer["A"], cash, units, price, costs)
        assert entry.cash == pytest.approx(cash, abs=1e-3)


def test_a_portfolio_can_be_ruined():
    run = fsra.backtest(basket_of([[1, 1], [4, 1], [1, 1], [1, 1]]), lambda view: {"A": -0.5})
    assert [entry.net_worth for entry in run.entries] == [1e6, 0, 0, 0]
    assert run.ruined_on == date(2024, 3, 2)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"A": 0.7, "B": -0.7}, "add up to 1.4"),
        ({"a": 0.5}, "Did you mean 'A'"),
        ({"A": float("nan")}, "not a number"),
        ({"A": "0.5"}, "not a number"),
        (0.5, "fsra.Sleeves"),
    ],
)
def test_a_decision_that_cannot_be_traded_is_explained(answer, message):
    with pytest.raises(InputError, match=message):
        fsra.backtest(basket_of([[1, 1], [1, 1]]), lambda view: answer)


def test_calendars_are_aligned_and_no_price_is_invented():
    friday = date(2024, 3, 1)
    weekend_news = {friday + timedelta(days=1): [fsra.Article("Saturday")]}
    coin = market_of(range(1, 9), news=weekend_news)
    days = [friday + timedelta(days=n) for n in (0, 3, 4, 5)]
    basket = fsra.Basket(
        {"COIN": coin, "STOCK": fsra.Market("S", days, [5, 6, 7, 8], kind="stock")}
    )
    assert list(basket.days) == days
    assert [day.day for day in basket.left_out["COIN"]] == [2, 3, 7, 8]
    monday = basket.view("2024-03-04")
    assert monday.history(5).tolist() == [[1, 5], [4, 6]]
    assert [article.title for article in monday["COIN"].news] == ["Saturday"]
    assert fsra.backtest(basket, "equal_weight").periods_per_year == 252


def test_a_late_listing_a_gap_and_another_currency_are_named():
    early = market_of(range(1, 21))
    late = replace(early, days=early.days[10:], prices=early.prices[10:])
    basket = fsra.Basket({"OLD": early, "NEW": late})
    assert fsra.backtest(basket, "buy_and_hold").labels.start == "2024-03-11"
    with pytest.raises(InputError, match="NEW has no price before 2024-03-11"):
        fsra.backtest(basket, "buy_and_hold", "2024-03-02")
    gappy = replace(early, asset="GAP", days=early.days[::2], prices=early.prices[::2])
    with pytest.raises(InputError, match="GAP has no price for 2024-03-02"):
        fsra.backtest(fsra.Basket({"OLD": early, "GAP": gappy}), "buy_and_hold")
    with pytest.raises(InputError, match="USD for A and EUR for B"):
        fsra.Basket({"A": early, "B": replace(early, currency="EUR")})


def first_weights(name, prices):
    basket = basket_of(prices)
    return fsra.backtest(basket, name, basket.days[30]).shares[0]


def test_the_baselines_against_their_definitions():
    prices = random_prices(1, 32, 6)
    returns = np.diff(prices[:31], axis=0) / prices[:30]
    calm = 1 / returns.std(axis=0)
    assert first_weights("inverse_volatility", prices) == pytest.approx(calm / calm.sum())
    best = np.argsort(prices[30] / prices[0])[-2:]
    assert first_weights("cross_momentum", prices)[best] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("seed", range(4))
def test_minimum_variance_against_every_subset_of_assets(seed):
    prices = random_prices(seed, 32, 4) * random_prices(seed + 9, 32, 1) ** np.arange(4)
    covariance = shrunk_covariance(returns_of(prices[:31]))
    candidates = []
    for held in (list(c) for size in range(1, 5) for c in combinations(range(4), size)):
        weights = np.zeros(4)
        weights[held] = np.linalg.solve(covariance[np.ix_(held, held)], np.ones(len(held)))
        if (weights >= 0).all():
            candidates.append(weights / weights.sum())
    best = min(candidates, key=lambda weights: weights @ covariance @ weights)
    assert first_weights("minimum_variance", prices) == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_minimum_variance_of_more_assets_than_days_meets_the_conditions_of_an_optimum(seed):
    prices = random_prices(seed, 32, 80) * random_prices(seed + 9, 32, 1) ** np.linspace(0, 3, 80)
    weights = first_weights("minimum_variance", prices)
    covariance = shrunk_covariance(returns_of(prices[:31]))
    # A little more of any asset that is held adds the same variance, and of any other adds more.
    marginal = covariance @ weights / (weights @ covariance @ weights)
    assert 0 < (weights > 0).sum() < 80 and weights.sum() == pytest.approx(1)
    assert marginal[weights > 0] == pytest.approx(1, abs=1e-9)
    assert (marginal[weights <= 0] > 1).all()


@pytest.mark.parametrize("strategy", [*ALLOCATIONS, "sma", "macd:long_short"])
@pytest.mark.parametrize("asset", range(3))
def test_rewriting_any_assets_future_changes_no_earlier_weight(strategy, asset):
    prices = random_prices(2)
    changed = prices.copy()
    changed[46:, asset] *= np.linspace(0.5, 2, 14)
    real, other = (fsra.backtest(basket_of(p), strategy, "2024-03-04") for p in (prices, changed))
    assert real.shares[:43].tolist() == other.shares[:43].tolist()
    assert real.prices[43] != other.prices[43]


@pytest.mark.parametrize("strategy", ["macd", fsra.Rule("sma", {"window": 3})])
def test_sleeves_earn_the_mean_of_their_assets(strategy):
    basket = basket_of(random_prices(3))
    alone = [fsra.backtest(market, strategy) for market in basket.markets.values()]
    run = fsra.backtest(basket, strategy)
    for name in ("total_return", "fees_paid"):
        assert run.metrics[name] == pytest.approx(np.mean([own.metrics[name] for own in alone]))
    assert run.labels.variant == "sleeves"


def test_a_function_of_one_asset_runs_as_sleeves_on_request():
    basket = basket_of([[10, 10], [20, 10]])
    run = fsra.backtest(
        basket, fsra.Sleeves(lambda view: 1 if view.asset == "A" else -1), costs=FREE
    )
    assert run.weights.iloc[0].to_dict() == {"A": 0.5, "B": 0}
    assert fsra.backtest(basket, "sleeves:buy_and_hold", costs=FREE).metrics["total_return"] == 50


@pytest.mark.parametrize("strategy", ["equal_weight", "fs_portfolio", "investorbench_portfolio"])
def test_a_portfolios_strategy_refuses_one_asset(sample, strategy):
    with pytest.raises(InputError, match="SYN is one asset"):
        fsra.backtest(sample, strategy)


STUDY = """
[assets.A]
prices = "a.csv"
windows.test = [2024-03-01, 2024-03-03]
[assets.B]
prices = "b.csv"
windows.test = [2024-03-01, 2024-03-03]
[baskets.both]
assets = ["A", "B"]
costs = { fee = 0 }
windows.test = [2024-03-01, 2024-03-03]
"""


def test_a_study_names_baskets_with_their_windows_and_costs(file):
    for name, last in (("a.csv", 17), ("b.csv", 8)):
        file(f"date,open\n2024-03-01,10\n2024-03-02,10\n2024-03-03,{last}\n", name)
    lab = fsra.Lab(file(STUDY, "study.toml"))
    assert lab.run("buy_and_hold").assets == ["A", "B"]
    assert lab.run("buy_and_hold", "both").one().metrics["total_return"] == pytest.approx(25)
    with pytest.raises(InputError, match=r"baskets\.both: Unknown asset 'C'"):
        fsra.load_study(file(STUDY.replace('"B"]', '"C"]'), "study.toml"))


@pytest.mark.paper_data
def test_the_recordings_of_single_assets_give_portfolios_at_no_cost():
    lab = fsra.Lab("fsra")
    bull, bear = lab.run("fs_reasoning", "coins").runs
    own = lab.run("fs_reasoning", "BTC", "bear").one()
    first = own.position_of(bear.entries[0].day)
    assert bear.decisions[0].calls["BTC trade"].reply == own.decisions[first].calls["trade"].reply
    assert "longer window" in bear.note
    assert "longer window" not in bull.note


@pytest.mark.paper_data
def test_the_two_recorded_managers_read_the_same_reports():
    lab = fsra.Lab("fsra", ["smollm2-360m", "smollm3-3b-manager"])
    small, large = lab.run("fs_portfolio", "coins", "bull").runs
    for one, other in zip(small.decisions, large.decisions, strict=True):
        assert other.calls["manager"].request.model.name == "SmolLM3-3B"
        differing = [role for role in one.calls if one.calls[role].reply != other.calls[role].reply]
        assert differing == ["manager"]
