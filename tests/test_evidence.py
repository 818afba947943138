"""The statistics, against published examples and formulas written out slowly."""

import itertools
import math
import statistics

import numpy as np
import pytest
from helpers import FREE, market_of, playing
from hypothesis import given
from hypothesis import strategies as st
from invented import synthetic_prices

import fsra
from fsra import evidence
from fsra.baselines.rules import rule_actions
from fsra.errors import InputError, NotRecorded
from fsra.evidence.intervals import holm
from fsra.lab.setting import Setting
from fsra.report.printed import published, where
from fsra.simulator.many import orders, replay

COSTS = [fsra.Costs(), fsra.Costs(0.004, 0.00147, True), fsra.Costs(0.01, 50)]
RULES = [
    *(fsra.Rule(name) for name in fsra.RULES),
    fsra.Rule("macd", {"inverted": True}),
    fsra.Rule("sma", {"window": 3}, crossings=True),
    fsra.Rule("bollinger", {"window": 5, "k": 1.0}, long_short=True),
    fsra.Rule("slma", crossings=True, long_short=True),
    fsra.Rule("buy_and_hold", long_short=True),
]


def walk(days, seed=0, market="no signal"):
    return synthetic_prices(market, days - 30, 1, np.random.default_rng(seed))[:, 0]


def seer(market):
    return lambda view: 1 if market.prices[market.index(view.day) + 1] > view.price else -1


@given(
    st.lists(
        st.tuples(st.floats(0.7, 1.4), st.integers(-4, 4), st.booleans()), min_size=1, max_size=12
    ),
    st.sampled_from(COSTS),
)
def test_the_ledger_of_many_paths_is_the_simulator_s(days, costs):
    prices = 100 * np.cumprod([1, *(move for move, _, _ in days)])
    decisions = [fsra.Decision(quarters / 4, target=target) for _, quarters, target in days]
    run = fsra.backtest(market_of(prices), playing(decisions), costs=costs)
    actions, targets = orders(run)
    found = replay(prices, actions, costs, targets)
    assert found.worth == pytest.approx([e.net_worth for e in run.entries], rel=1e-9)
    assert found.positions == pytest.approx(run.positions, abs=1e-9)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: f"{rule.name} {rule.variant}")
def test_rules_act_on_a_matrix_as_they_do_on_views(rule):
    """Also where prices stand still, and after they have lost all but a millionth."""
    crash = walk(100, 1) * np.maximum(0.6 ** np.arange(101), 1e-8)
    prices = np.concatenate([walk(100), np.full(25, 70.0), crash, np.full(35, crash[-1])])
    run = fsra.backtest(market_of(prices), rule, "2024-03-11")
    assert np.nan_to_num(rule_actions(rule, prices[:-1], 10)).tolist() == run.actions


def test_dust_pays_the_gas_charge_in_both_ledgers():
    run = fsra.backtest(market_of([6e4] * 70), lambda view: -0.5, costs=COSTS[1])
    assert evidence.rerun_with(run) == pytest.approx(run.metrics["total_return"], abs=1e-9)


def test_a_return_splits_by_hand():
    run = fsra.backtest(market_of([100, 110, 99]), playing([1, -1]), costs=fsra.Costs(fee=0.01))
    exposure, gross = 100 * (1.05 * 0.95 - 1), 10
    total = 100 * (0.995 * 1.1 * 0.99 - 1)
    assert evidence.split_return(run) == pytest.approx((exposure, gross - exposure, total - gross))
    assert evidence.constant_actions(run)[0] == pytest.approx(-0.5)


def test_the_timing_p_value_is_the_share_of_all_orders_that_do_as_well():
    past, moves, rule = [100, 104], [1.05, 1.04, 0.93, 0.98, 1.03], fsra.Rule("sma", {"window": 2})

    def run_on(order):
        market = market_of([*past, *(past[-1] * np.cumprod(order))])
        return fsra.backtest(market, rule, "2024-03-02")

    def edge(order):
        run = run_on(order)
        steady = math.prod(1 + run.metrics["mean_exposure"] * (move - 1) for move in order)
        gross = math.prod(1 + w * (m - 1) for w, m in zip(run.positions, order, strict=True))
        return 100 * (gross - steady)

    exact = statistics.fmean(edge(o) >= edge(moves) - 1e-9 for o in itertools.permutations(moves))
    test = evidence.timing_test(run_on(moves), 1999)
    assert (test.p_value, test.approximate) == (pytest.approx(exact, abs=0.035), False)
    assert test.edge == pytest.approx(edge(moves))


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_intervals_match_the_normal_formulas_on_a_long_run():
    run = fsra.backtest(market_of(walk(2000)), "buy_and_hold", costs=FREE)
    found, logs = evidence.intervals(run), np.diff(np.log(run.prices))
    assert found["sharpe"].value == pytest.approx(run.metrics["sharpe"])
    assert found["sharpe"].high - found["sharpe"].low == pytest.approx(3.92 / 2000**0.5, rel=0.15)
    _, low, high = (math.log(1 + value / 100) for value in found["total_return"])
    assert high - low == pytest.approx(3.92 * logs.std() * 2000**0.5, rel=0.15)


def test_intervals_of_a_steady_gain_and_of_ruin():
    days = market_of([1] * 31).days
    steady = evidence.intervals(evidence.Track(days, 1.01 ** np.arange(31)))
    assert steady["total_return"] == pytest.approx([100 * (1.01**30 - 1)] * 3)
    assert all(map(math.isnan, steady["sharpe"]))
    ruined = evidence.intervals(evidence.Track(days, [1] * 15 + [0] * 16))
    assert ruined["total_return"] == (-100, -100, 0)


def test_a_difference_is_paired():
    market = market_of(walk(60))
    a, b = (fsra.backtest(market, "sma", costs=fsra.Costs(fee)) for fee in (0, 0.004))
    gap, own = evidence.difference(a, b)["total_return"], evidence.intervals(a)["total_return"]
    assert gap.value == pytest.approx(a.metrics["total_return"] - b.metrics["total_return"])
    assert 0 < gap.low < gap.high < (own.high - own.low) / 4
    with pytest.raises(InputError, match="cover other days"):
        evidence.difference(a, fsra.backtest(market, "sma", "2024-03-05"))


def test_there_is_no_interval_under_twenty_days():
    found = evidence.verdict([fsra.backtest(market_of(walk(60)[:20]), s) for s in ("sma", "macd")])
    for row in found.table.records:
        assert row["total_return_low"] is None and row["upper"] is None
    assert "too short" in repr(found) and "no evidence" not in repr(found)


@pytest.mark.parametrize(
    ("days", "strategy", "word"),
    [
        (60, "buy_and_hold", "exposure only"),
        (19, seer, "too short to tell"),
        (20, lambda market: lambda view: -seer(market)(view), "no evidence of skill"),
        (60, seer, "timing beats chance"),
        (200, fsra.Rule("sma", {"window": 3}), "timing beats chance"),
    ],
)
def test_verdicts(days, strategy, word):
    market = market_of(walk(200, 2, "planted trend" if days > 60 else "no signal")[: days + 1])
    named = isinstance(strategy, str | fsra.Rule)
    run = fsra.backtest(market, strategy if named else strategy(market))
    found = evidence.verdict(run)
    assert (found.judgements[0].verdict, bool(found.judgements[0].approximate)) == (word, not named)
    assert repr(found) == repr(evidence.verdict(run))
    drawn = [bar.get_width() for (bar,) in found.plot.figure.axes[0].containers]
    assert drawn == list(evidence.split_return(run))


def test_a_verdict_quotes_the_timing_test_s_p_value_and_more_trials_raise_it():
    run = fsra.backtest(market_of(walk(100)), "macd")
    one, many = (evidence.verdict(run, placebos=99, trials=n) for n in (None, 3))
    p = evidence.timing_test(run, 99).p_value
    assert f"(p = {p:.3f})" in one.sentences[0]
    assert many.judgements[0].adjusted_p == pytest.approx(min(1, 3 * p))


def test_a_verdict_needs_one_recorded_window_and_a_timing_test_one_strategy():
    with pytest.raises(InputError, match="several windows"):
        evidence.verdict(fsra.Lab().run("sma"))
    with pytest.raises(InputError, match="several strategies"):
        evidence.timing_test(fsra.Lab().run(["sma", "macd"]))
    with pytest.raises(NotRecorded, match="fsra run"):
        evidence.verdict(fsra.Lab(models="nobody").run("cryptotrade", regimes="bull"))
    assert len(evidence.verdicts(fsra.Lab().run("fs_reasoning"))) == 3


def test_frictions_agree_with_running_again():
    market = market_of(walk(80, 4, "planted trend"))
    run = fsra.backtest(market, "sma")

    def total(strategy, fee=0.004):
        return fsra.backtest(market, strategy, costs=fsra.Costs(fee)).metrics["total_return"]

    assert evidence.rerun_with(run, 0.01, slippage=0.002) == pytest.approx(total("sma", 0.012))
    assert evidence.rerun_with(run, delay=1) == pytest.approx(total(playing([0, *run.actions])))
    fee = evidence.break_even_fee(fsra.backtest(market, seer(market)))
    assert total(seer(market), fee) == pytest.approx(total("buy_and_hold", fee), abs=0.01)
    assert evidence.break_even_fee(fsra.backtest(market, "buy_and_hold")) is None


def test_walking_forward_is_backtesting_each_window_on_its_own_past(sample):
    lab = fsra.Lab()
    frame = evidence.WalkForward(lab, "SYN").run().frame()
    assert len(frame) == len(sample.days) - 110
    for first in (60, 411, len(sample.days) - 51):
        days = sample.days[first], sample.days[first + 50]
        setting = Setting.in_market(sample, *days, "described", None)
        runs = lab.run_pairs([(name, setting) for name in fsra.RULES])
        row = frame.loc[str(days[0])]
        assert list(row)[2:] == pytest.approx([run.metrics["total_return"] for run in runs])
        change = sample.prices[first + 50] / sample.prices[first]
        assert row["regime"] == ("bull" if change > 1.1 else "bear" if change < 0.9 else "sideways")


def test_an_agent_walks_forward_after_an_estimate(live, server, capsys):
    forward = evidence.WalkForward(live(), "SYN", 5, 5, "2025-04-01", "2025-04-16")
    assert str(forward.estimate("single_llm")).startswith("15 uncached calls")
    assert server.requests == []
    rolling = forward.run(["sma", "single_llm"])
    assert (len(server.requests), rolling.frame().notna().all(axis=None)) == (15, True)
    assert capsys.readouterr().err.startswith("15 uncached calls")


@pytest.mark.paper_data
def test_always_answering_three_tenths_beats_nine_of_twelve_printed_results():
    lab = fsra.Lab("fsra")
    runs = lab.run("buy_and_hold", regimes="bull").runs
    always = {run.labels.asset: evidence.constant_actions(run)[0.3] for run in runs}
    rows = where(published(), paper="fsra", strategy="fs_reasoning", regime="bull")
    assert [round(total, 1) for total in always.values()] == [76.8, 76.8, 73.8]
    assert sum(always[r["asset"]] > r["total_return"] for r in rows if r["table"] <= 5) == 9
