"""Tracks, and the metrics of net worth."""

import inspect
import math

import numpy as np
import pytest
from helpers import FREE, market_of
from scipy.stats import linregress
from tracks import days_of, informed, prices_of, track_of

import fsra
from fsra import evidence
from fsra.errors import InputError, NotRecorded
from fsra.evidence import Track
from fsra.run import metrics


def test_sortino_calmar_and_the_annual_return_by_hand():
    found = metrics.summarise([100, 110, 99, 108.9, 103.455], periods_per_year=8)
    assert found["sortino"] == pytest.approx(1.25 / math.sqrt((100 + 25) / 4))
    assert found["annual_return"] == pytest.approx(7.02937, abs=1e-5)
    assert found["calmar"] == pytest.approx(0.702937, abs=1e-6)


def test_ratios_over_nothing_are_undefined():
    found = metrics.summarise([1, 2, 3000], benchmark=[5, 5, 5])
    assert all(math.isnan(found[name]) for name in ("sortino", "calmar", "alpha", "beta"))
    assert found["annual_return"] == math.inf


def test_alpha_and_beta_are_scipy_s():
    run = fsra.backtest(market_of(prices_of(80)), "sma")
    moves = 100 * run.track.moves[:, 0]
    line = linregress(moves, 100 * run.track.returns)
    assert run.metrics["beta"] == pytest.approx(line.slope)
    assert run.metrics["alpha"] == pytest.approx(365 * line.intercept)
    t = metrics.regression(100 * run.track.returns, moves).alpha_t
    assert t == pytest.approx(line.intercept / line.intercept_stderr)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((days_of(1), [1]), "two days or more"),
        ((days_of(2)[::-1], [1, 2]), "in order"),
        ((days_of(3), [1, 2]), "need 3 rows"),
        ((days_of(2), [1, None]), "missing"),
        ((days_of(2), [1, "x"]), "not every value is a number"),
        ((days_of(2), [0, 1]), "start above zero"),
        ((days_of(2), [1, 2], [1, 0]), "not above zero"),
        ((days_of(2), [1, 2], None, [1]), "a column of prices"),
    ],
)
def test_a_bad_track_is_refused(arguments, problem):
    with pytest.raises(InputError, match=problem):
        Track(*arguments)


def test_only_a_recorded_run_has_a_track():
    results = fsra.Lab(models="nobody").run("cryptotrade", regimes="bull")
    with pytest.raises(NotRecorded, match="fsra run"):
        evidence.intervals(results.one())
    with pytest.raises(InputError, match="is not a run"):
        evidence.intervals(results)


def test_a_log_of_a_run_gives_the_run_s_statistics():
    run = fsra.backtest(market_of(prices_of(60)), "macd", costs=FREE)
    log = track_of(run.prices, run.positions)
    assert evidence.split_return(log) == pytest.approx(evidence.split_return(run))
    assert evidence.timing_test(log).p_value == evidence.timing_test(run, rerun=False).p_value
    assert evidence.intervals(log)["sharpe"] == pytest.approx(evidence.intervals(run)["sharpe"])
    assert evidence.constant_actions(log) == evidence.constant_actions(run)
    assert evidence.rerun_with(log) == pytest.approx(run.metrics["total_return"])


@pytest.mark.parametrize("priced", [False, True])
def test_a_bare_equity_curve_gets_what_can_be_said_of_it(priced, tmp_path):
    prices = prices_of(40) if priced else None
    found = evidence.verdict(Track(days_of(41), prices_of(40, seed=1), prices, name="Fund"))
    (row,) = found.table.records
    assert (row["name"], row["verdict"], row["timing_p"]) == ("Fund", "positions unknown", None)
    assert row["total_return_low"] < row["total_return"] < row["total_return_high"]
    assert (row["lead"] is None) != priced
    found.save(tmp_path)
    assert len([*tmp_path.glob("verdict*")]) == 4


def test_a_portfolio_splits_by_hand_and_is_measured_against_equal_amounts():
    track = track_of([[100, 50], [110, 45], [99, 54]], [[1, 0], [0, 1]], assets=["X", "Y"])
    assert evidence.split_return(track) == pytest.approx((5, 27, 0))
    assert evidence.judgements(track)[0].benchmark_return == pytest.approx(3.5)


def test_a_portfolio_s_timing_is_found():
    prices = np.column_stack([prices_of(60, seed) for seed in range(10)])
    found = evidence.verdict(track_of(prices, informed(prices, 0.3, 0) / 10))
    assert found.judgements[0].verdict == "timing beats chance"


@pytest.mark.parametrize("name", evidence.__all__)
def test_every_export_explains_its_arguments(name):
    value = getattr(evidence, name)
    for argument in inspect.signature(value).parameters:
        assert f"{argument}:" in value.__doc__
