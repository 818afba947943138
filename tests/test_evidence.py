"""The statistics, against published examples and formulas written out slowly."""

import itertools
import math
import statistics
from dataclasses import replace

import numpy as np
import pytest
from helpers import FREE, market_of, playing
from hypothesis import given
from hypothesis import strategies as st

import fsra
from fsra import evidence
from fsra.baselines.signals import rule_actions
from fsra.errors import InputError, NotRecorded
from fsra.evidence import uncertainty
from fsra.evidence.exhibits import calibration
from fsra.evidence.placebos import shuffled
from fsra.lab.setting import Setting
from fsra.simulator.paths import Paths, orders, replay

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
    return calibration.synthetic_prices(market, days - 30, 1, np.random.default_rng(seed))[:, 0]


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
    prices = np.concatenate([walk(100), np.full(25, 70.0)])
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
    assert evidence.constant_exposure(replace(run, costs=FREE)) == pytest.approx(exposure)
    assert evidence.constant_actions(run)[0] == pytest.approx(-0.5)


@pytest.mark.parametrize("plain", [False, True])
def test_the_timing_p_value_is_the_share_of_all_orders_that_do_as_well(plain):
    past, moves, rule = [100, 104], [1.05, 1.04, 0.93, 0.98, 1.03], fsra.Rule("sma", {"window": 2})

    def run_on(order):
        market = market_of([*past, *(past[-1] * np.cumprod(order))])
        return fsra.backtest(market, (lambda view: rule(view)) if plain else rule, "2024-03-02")

    def edge(order):
        run = run_on(order)
        steady = math.prod(1 + run.metrics["mean_exposure"] * (move - 1) for move in order)
        return run.metrics["total_return"] - 100 * (steady - 1)

    exact = statistics.fmean(edge(o) >= edge(moves) - 1e-9 for o in itertools.permutations(moves))
    test = evidence.timing_test(run_on(moves), 1999, rerun=True if plain else None)
    assert (test.p_value, test.approximate) == (pytest.approx(exact, abs=0.035), False)
    assert test.edge == pytest.approx(edge(moves))


def test_shuffled_positions_are_the_same_ones_in_blocks_and_pay_their_costs():
    ramp = playing([fsra.Decision(n / 50, target=True) for n in range(50)])
    own = Paths.of(fsra.backtest(market_of([100] * 51), ramp))
    found = shuffled(own, fsra.Costs(), 200, np.random.default_rng(0))
    assert np.sort(found.positions, axis=0) == pytest.approx(np.tile(own.positions, (200, 1)).T)
    seams = (np.abs(np.diff(found.positions, axis=0) - 0.02) > 1e-6).sum(axis=0)
    assert 4 < seams.mean() <= seams.max() <= 8
    assert found.total.mean() < own.total < 0


def test_size_and_power():
    rng, costs = np.random.default_rng(1), fsra.Costs()
    null, trend, reversal = (
        calibration.synthetic_prices(market, 60, count, rng)
        for market, count in (("no signal", 300), ("planted trend", 60), ("planted reversal", 60))
    )
    for rules, planted in zip(calibration.STAND_INS.values(), (trend, reversal), strict=True):
        for rule in (rules[0], rules[-1]):
            assert 2 <= calibration.timing_rates(rule, null, costs, rng)[0] <= 8.5, rule
        assert 1 <= calibration.table_rate(rules, null, costs, 0) <= 10
        assert calibration.timing_rates(rules[0], planted, costs, rng)[0] > 35
        assert calibration.table_rate(rules, planted, costs, 0) > 15


def test_the_deflated_sharpe_ratio_of_bailey_and_lopez_de_prado_s_example():
    daily = 2.5 / math.sqrt(250)
    found = [evidence.deflated_sharpe(daily, 1250, n, 0.5 / 250, -3, 10) for n in (100, 46)]
    assert found == pytest.approx([0.9004, 0.9505], abs=5e-5)


def test_a_test_of_the_days_needed_has_the_stated_power():
    days = evidence.days_needed(0.002, 0.02)
    means = np.random.default_rng(0).normal(0.002, 0.02, (4000, days)).mean(axis=1)
    assert days == 619
    assert np.mean(means * math.sqrt(days) / 0.02 > 1.645) == pytest.approx(0.8, abs=0.02)
    assert evidence.days_needed(-0.001, 0.02) is None


def test_holm_by_hand():
    assert uncertainty.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_intervals_match_the_normal_formulas_on_a_long_run():
    run = fsra.backtest(market_of(walk(2000)), "buy_and_hold", costs=FREE)
    found, logs = evidence.intervals(run), np.diff(np.log(run.prices))
    assert found["sharpe"].value == pytest.approx(run.metrics["sharpe"])
    assert found["sharpe"].high - found["sharpe"].low == pytest.approx(3.92 / 2000**0.5, rel=0.15)
    _, low, high = (math.log(1 + value / 100) for value in found["total_return"])
    assert high - low == pytest.approx(3.92 * logs.std() * 2000**0.5, rel=0.15)


def test_a_difference_is_paired():
    market = market_of(walk(60))
    a, b = (fsra.backtest(market, "sma", costs=fsra.Costs(fee)) for fee in (0, 0.004))
    gap, own = evidence.difference(a, b)["total_return"], evidence.intervals(a)["total_return"]
    assert gap.value == pytest.approx(a.metrics["total_return"] - b.metrics["total_return"])
    assert 0 < gap.low < gap.high < (own.high - own.low) / 4
    with pytest.raises(InputError, match="cover other days"):
        evidence.difference(a, fsra.backtest(market, "sma", "2024-03-05"))


def test_spa_of_one_rival_is_a_t_test_and_the_set_drops_a_loser():
    base, noise, other = np.random.default_rng(3).normal(0, 0.02, (3, 500))
    gap = noise - noise.mean() + 1.5 * noise.std() / 500**0.5
    assert evidence.spa(base, [base + gap, base]) == pytest.approx(0.0668, abs=0.02)
    best, loser, twin = evidence.confidence_set([base, other - 0.01, base])
    assert (best, twin) == (1, 1) and loser < 0.01


@pytest.mark.parametrize(
    ("days", "strategy", "word"),
    [
        (60, "buy_and_hold", "exposure only"),
        (10, seer, "too short to tell"),
        (60, seer, "timing beats chance"),
        (60, lambda market: lambda view: -seer(market)(view), "no evidence of skill"),
        (200, fsra.Rule("sma", {"window": 3}), "timing beats chance"),
    ],
)
def test_verdicts(days, strategy, word):
    market = market_of(walk(200, 2, "planted trend" if days > 60 else "no signal")[: days + 1])
    named = isinstance(strategy, str | fsra.Rule)
    run = fsra.backtest(market, strategy if named else strategy(market))
    found = evidence.verdict(run)
    assert found.table.records[0]["verdict"] == word
    assert bool(found.table.records[0]["approximate"]) == (not named)
    assert repr(found) == repr(evidence.verdict(run))
    assert found.plot.lines["timing"] == [evidence.split_return(run).timing]


def test_a_verdict_gives_the_p_value_that_it_quotes():
    found = evidence.verdict(fsra.backtest(market_of(walk(100)), "macd"), placebos=9)
    assert f"(p = {found.table.records[0]['timing_p']:.3f})" in found.sentences[0]


def test_more_trials_raise_the_bar():
    run = fsra.backtest(market_of(walk(100)), "macd")
    one, many = (evidence.verdict(run, trials=n).table.records[0] for n in (None, 3))
    assert many["adjusted_p"] == pytest.approx(min(1, 3 * one["timing_p"]))
    assert many["deflated_sharpe"] < one["deflated_sharpe"]


def test_a_verdict_needs_one_recorded_window():
    with pytest.raises(InputError, match="several windows"):
        evidence.verdict(fsra.Lab().run("sma"))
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
    rows = evidence.printed_table(lab, lab.study).records
    bull = [r for r in rows if (r["regime"], r["agent"]) == ("bull", "FS-ReasoningAgent")]
    assert [round(row["always_0.3"], 1) for row in bull[::4]] == [76.8, 76.8, 73.8]
    assert sum(row["always_0.3"] > row["printed_return"] for row in bull) == 9
