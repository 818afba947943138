"""Verdicts, sweeps and the look-ahead check on portfolios, and the command line."""

import json

import numpy as np
import pytest
from helpers import FREE
from test_portfolios import basket_of, random_prices

import fsra
from fsra import evidence, report
from fsra.cli import main
from fsra.evidence import portfolio_rates
from fsra.evidence.portfolio import alpha_t


def test_a_return_splits_into_four_parts_by_hand():
    basket = basket_of([[100, 100], [120, 100], [108, 100]])  # A has a beta of 2, and B of 0
    split = evidence.split_portfolio(fsra.backtest(basket, lambda view: {"A": 1}, costs=FREE))
    assert split == pytest.approx((8, 0, 0, 0))
    run = fsra.backtest(basket_of(random_prices(0)), "cross_momentum")
    assert sum(evidence.split_portfolio(run)) == pytest.approx(run.metrics["total_return"])


def test_the_t_of_alpha_against_statsmodels():
    from statsmodels.api import OLS, add_constant

    index, noise = np.random.default_rng(0).normal(0.01, 0.02, (2, 40))
    returns = 0.7 * index + noise * np.abs(index)
    fit = OLS(returns, add_constant(index)).fit(cov_type="HC3")
    assert alpha_t(returns, index) == pytest.approx((fit.params[0], fit.tvalues[0]))


def test_a_lasting_edge_in_one_asset_is_selection_and_holding_it_all_is_no_skill():
    prices = random_prices(0, 120) * np.exp(np.outer(np.arange(120), [0.03, 0, 0]))
    runs = [fsra.backtest(basket_of(prices), s) for s in (lambda view: {"A": 1}, "equal_weight")]
    rows = evidence.portfolio_table(runs).records
    assert [row["verdict"] for row in rows] == ["selection beats chance", "exposure only"]
    assert "Its selection beats chance" in evidence.verdict(runs).sentences[1]


@pytest.mark.parametrize("manager", ["long losers, short winners", "buys the market's dips"])
def test_size_on_a_wide_universe_for_strategies_that_react(manager):
    rng = np.random.default_rng(0)
    found = portfolio_rates.rates(portfolio_rates.universe(20, 60, 150, rng), manager, rng, 39)
    assert max(found) <= 9


def test_power_on_a_wide_universe():
    rng = np.random.default_rng(0)
    planted = portfolio_rates.universe(20, 60, 30, rng, "timing")
    assert portfolio_rates.rates(planted, "follows the news", rng, 39).either > 80


@pytest.mark.parametrize(
    "strategy", ["buy_and_hold", "cross_momentum", lambda v: {"A": -0.3, "B": 0.5}]
)
def test_a_sweep_of_fees_equals_running_at_each(strategy):
    basket, fees = basket_of(random_prices(1)), [0, 0.004, 0.05]
    runs = [fsra.backtest(basket, strategy, costs=fsra.Costs(fee, gas=1)) for fee in fees]
    expected = [run.metrics["total_return"] for run in runs]
    assert evidence.rerun_with(runs[1], fees) == pytest.approx(expected)


def test_a_delay_and_the_break_even_fee():
    basket = basket_of([[100, 100], [110, 100], [121, 100]])
    run = fsra.backtest(basket, lambda view: {"A": 1}, costs=FREE)
    assert evidence.rerun_with(run, delay=1) == pytest.approx(10)
    assert evidence.break_even_fee(run) == float("inf")
    assert evidence.break_even_fee(fsra.backtest(basket, lambda view: {"B": 1})) is None


def test_the_look_ahead_check_finds_a_peek_at_any_asset():
    basket = basket_of(random_prices(2, 20))

    def peeking(data):
        ratios = data.table[1:] / data.table[:-1]
        return lambda view: {"ABC"[ratios[view.elapsed].argmax()]: 1}

    assert evidence.check_look_ahead(basket, "minimum_variance", cuts=3)
    assert not evidence.check_look_ahead(basket, build=peeking, cuts=3)


def test_two_portfolios_are_compared_and_their_weights_drawn():
    basket = basket_of(random_prices(3, 60, 8))
    ours, theirs = (fsra.backtest(basket, name) for name in ("cross_momentum", "equal_weight"))
    (row, *_) = evidence.compare(ours, theirs).table.records
    assert row["lead"] == pytest.approx(
        ours.metrics["total_return"] - theirs.metrics["total_return"]
    )
    assert report.allocation_plot(ours).lines["Cross-sectional momentum"] == pytest.approx(
        [100] * 60
    )


def test_several_files_or_one_with_several_tickers_give_the_same_run(file, capsys):
    prices = {"AAA": [10, 10, 20], "BBB": [10, 10, 5], "CCC": [1, 1, 1]}
    rows = [(f"2024-03-0{n + 1}", s, p) for s, own in prices.items() for n, p in enumerate(own)]
    long = file("date,ticker,open\n" + "".join(f"{d},{s},{p}\n" for d, s, p in rows))
    files = [
        file("date,open\n" + "".join(f"{d},{p}\n" for d, s, p in rows if s == own), f"{own}.csv")
        for own in ("AAA", "BBB")
    ]

    def result(*words):
        assert main(["backtest", *map(str, words), "--fee", "0", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    found = result(*files, "--strategy", "buy_and_hold")
    assert (found["total_return"], found["weights"]["BBB"]) == (25, [0.5, 0.5])
    assert result(long, "--strategy", "buy_and_hold", "--asset", "AAA,BBB") == found
    assert result(long, "--strategy", "equal_weight", "-p", "every", "2")["asset"] == "AAA+BBB+CCC"
    assert result(long, "--strategy", "buy_and_hold", "--basket")["asset"] == "AAA+BBB+CCC"
    assert main(["backtest", str(long), "--strategy", "buy_and_hold"]) == 1
    assert main(["backtest", str(files[0]), str(files[0]), "--strategy", "buy_and_hold"]) == 1
