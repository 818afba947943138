"""Every statistic on portfolios, and the command line."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import FREE
from invented import factor_moves
from test_portfolios import basket_of, random_prices
from tracks import track_of

import fsra
from fsra import evidence
from fsra.cli import main
from fsra.evidence.judgement import alpha_t, hedged
from fsra.market import DAY


def test_a_return_splits_into_four_parts_by_hand():
    basket = basket_of([[100, 100], [120, 100], [108, 100]])  # A has a beta of 2, and B of 0
    split = evidence.split_portfolio(fsra.backtest(basket, lambda view: {"A": 1}, costs=FREE))
    assert split == pytest.approx((8, 0, 0, 0))
    run = fsra.backtest(basket_of(random_prices(0)), "cross_momentum")
    assert sum(evidence.split_portfolio(run)) == pytest.approx(run.metrics["total_return"])


def test_the_t_of_alpha_against_the_sandwich_formula():
    index, noise = np.random.default_rng(0).normal(0.01, 0.02, (2, 40))
    returns = 0.7 * index + noise * np.abs(index)
    causes = np.column_stack([np.ones(40), index])
    solver = np.linalg.inv(causes.T @ causes) @ causes.T
    residuals = (returns - causes @ solver @ returns) / (1 - np.diag(causes @ solver))
    alpha, variance = (solver @ returns)[0], (solver @ np.diag(residuals**2) @ solver.T)[0, 0]
    assert alpha_t(returns, index) == pytest.approx(alpha / variance**0.5)


def judged(moves, weights):
    prices = np.cumprod([np.ones(moves.shape[1]), *(1 + moves)], axis=0)
    return evidence.verdict(track_of(prices, np.broadcast_to(weights, moves.shape)), placebos=99)


def test_a_tilt_to_a_factor_is_no_selection_and_a_stock_s_own_alpha_is():
    moves = factor_moves(30, 250, 1, np.random.default_rng(0))[:, 0]
    tilt, picks = (np.arange(30) >= 20) / 10, (np.arange(30) % 3 == 1) / 10
    premium = moves + 0.004 * np.linspace(-1, 1, 30)
    assert alpha_t(hedged(tilt, premium), premium.mean(axis=1)) > 4
    (found,) = judged(premium, tilt).judgements
    assert (found.verdict, found.factors) == ("no evidence of skill", 1)
    assert "Its selection beats chance" in judged(moves + 0.03 * picks, picks).sentences[1]


def test_a_fixed_tilt_among_few_assets_is_only_alpha_and_holding_them_all_is_exposure():
    prices = random_prices(0, 120) * np.exp(np.outer(np.arange(120), [0.03, 0, 0]))
    runs = [fsra.backtest(basket_of(prices), s) for s in (lambda view: {"A": 1}, "equal_weight")]
    rows = evidence.portfolio_table(runs).records
    assert [row["verdict"] for row in rows] == ["alpha against equal weights", "exposure only"]
    assert evidence.verdict(runs).sentences[0].startswith("There is no evidence of skill")
    (lead,) = evidence.compare(*runs).table.frame.lead
    assert lead == pytest.approx(runs[0].track.total_return - runs[1].track.total_return)


@pytest.mark.paper_data
def test_a_portfolio_that_passes_only_on_selection_is_not_said_to_time():
    run = fsra.Lab("fsra", "smollm3-3b-manager").run("fs_portfolio", "coins", "bull").one()
    (found,) = evidence.judgements(run)
    assert found.selection_p < 0.025 < 0.2 < found.timing_p
    assert found.timing > found.selection
    assert found.verdict == "selection beats chance"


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


def test_several_files_or_one_with_several_tickers_give_the_same_run(file, capsys):
    prices = {"AAA": [10, 10, 17.5], "BBB": [10, 10, 7.5], "CCC": [1, 1, 1]}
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


def alone_and_in_a_basket():
    """The same positions in the same asset, which has news. Both start in cash."""
    market = fsra.load_study("sample").market("SYN")
    basket = fsra.Basket({"SYN": market})

    tomorrow = dict(zip(market.days, market.prices[1:], strict=False))  # so that it has a lead

    def position(view):
        prices = market.view(view.day).history(3)
        return 0.9 if tomorrow[view.day] > prices[0] else 0.1 + view.elapsed % 3 / 10

    how = {"start": "2025-02-10", "end": "2025-05-10", "costs": fsra.Costs(invested=0)}
    alone = fsra.backtest(market, lambda view: fsra.Decision(position(view), target=True), **how)
    return alone, fsra.backtest(basket, lambda view: {"SYN": position(view)}, **how)


@pytest.mark.parametrize(
    "measure",
    [
        evidence.bound,
        evidence.e_value,
        lambda run: evidence.behaviour(run).frame[["r2", "low", "high"]].to_numpy(),
        lambda run: evidence.rerun_with(run, [0, 0.02], slippage=0.001, delay=1),
        lambda run: evidence.break_even_fee(run, "zero"),
    ],
)
def test_a_basket_of_one_is_judged_as_its_asset_is(measure):
    alone, in_a_basket = map(measure, alone_and_in_a_basket())
    assert in_a_basket == pytest.approx(alone, abs=1e-9)


def test_a_portfolio_s_edge_by_hand():
    """A rises 2% and B falls 1% on one day, and they swap on the next. It holds the winner."""
    moves = np.tile([[0.02, -0.01], [-0.01, 0.02]], (15, 1))
    basket = basket_of(100 * np.cumprod([[1, 1], *(1 + moves)], axis=0))
    run = fsra.backtest(basket, lambda view: {"AB"[view.elapsed % 2]: 1}, costs=FREE)
    assert evidence.bound(run).edge == pytest.approx(365 * 2 * 0.5 * 1.5)  # assets, weight, move
    assert evidence.rerun_with(run, delay=1) == pytest.approx(100 * (0.99**29 - 1))


def test_a_portfolio_is_seen_to_follow_each_asset_s_own_news():
    basket = basket_of(random_prices(5, 60))
    is_good = np.random.default_rng(0).random((len(basket.days), 3)) < 0.5
    markets = {}
    for (symbol, market), signs in zip(basket.markets.items(), is_good.T, strict=True):
        articles = ([fsra.Article(symbol + (" soars" if good else " slumps"))] for good in signs)
        news = {day - DAY: own for day, own in zip(market.days, articles, strict=True)}
        markets[symbol] = replace(market, news=news)
    run = fsra.backtest(
        fsra.Basket(markets), lambda view: dict(zip("ABC", is_good[view.elapsed] / 3, strict=True))
    )
    r2 = evidence.behaviour(run).frame.set_index("driver").r2
    assert r2["tone of the news"] == pytest.approx(1) and r2["week's move"] < 0.1


@pytest.mark.parametrize("assets", [1, 3])
def test_a_portfolio_with_its_own_copy_of_the_market_is_too_good_to_be_true(assets):
    basket = basket_of(random_prices(6, 40, assets))
    rises = (basket.table[1:] / basket.table[:-1]).mean(axis=1) > 1

    def knowing(view):
        return dict.fromkeys(basket.markets, rises[view.elapsed] / assets)

    found = evidence.check_look_ahead(basket, knowing, cuts=2)
    assert f"right side of {len(rises)} of {len(rises)} moves" in found.problem
