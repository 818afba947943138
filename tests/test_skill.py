"""The timing test for strategies that cannot be run again, and what a verdict says."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import market_of, playing
from tracks import days_of, informed, prices_of, repeats_of, track_of

import fsra
from fsra import evidence, report
from fsra.errors import InputError
from fsra.evidence import stand_in
from fsra.run.metrics import Yardstick


def slow_z(w, r):
    s = (np.array(w) - np.mean(w)) * (np.array(r) - np.mean(r))
    return s.sum() / np.sqrt((s**2).sum())


def test_a_stand_in_follows_the_steps_written_out_slowly():
    rng = np.random.default_rng(0)
    w, r = rng.random(40), rng.normal(0.01, 0.03, 40)
    moves, residual_days = rng.integers(40, size=40), rng.integers(1, 40, size=40)
    e = r - r.mean()

    def causes(t, w, e):
        return [1, w[t - 1], *(sum(e[max(0, t - span) : t]) for span in (1, 5, 20, 999))]

    table = np.array([causes(t, w, e) for t in range(1, 40)])
    weights = np.linalg.lstsq(table, w[1:])[0]
    residuals, again = w[1:] - table @ weights, [w[0]]
    for t in range(1, 40):
        again.append(weights @ causes(t, again, e[moves]) + residuals[residual_days[t] - 1])
    panel = stand_in.Panel(np.arange(40), w[:, None], r[:, None])
    gains = stand_in.StandIn.fitted(panel).gains(moves[:, None], residual_days[:, None])
    assert gains.sum() / np.sqrt((gains**2).sum()) == pytest.approx(slow_z(again, e[moves]))
    assert stand_in.scores([panel], 1, rng).z == pytest.approx(slow_z(w, r) * (38 / 40) ** 0.5)


def test_the_same_days_twice_are_no_new_evidence_and_other_days_are():
    prices = prices_of(50)
    positions = informed(prices, 0.2, 0)
    one = track_of(prices, positions)
    twin, later = track_of(2 * prices, positions), track_of(prices, positions, first=50)
    overlapping = track_of(prices, positions, first=25)
    alone = evidence.timing_test(one).p_value
    assert 0.01 < alone == evidence.timing_test([one, twin]).p_value
    assert evidence.timing_test([one, later]).p_value < alone / 2
    assert evidence.timing_test([one, overlapping]).p_value < alone


def test_a_function_is_never_run_again():
    asked = []
    run = fsra.backtest(market_of(prices_of(30)), lambda v: asked.append(v) or v.elapsed % 2 - 0.5)
    assert evidence.verdict(run).judgements[0].approximate and len(asked) == 30


def test_no_p_value_is_shown_as_zero():
    prices = prices_of(200)
    found = evidence.verdict(track_of(prices, informed(prices, 5, 0)), placebos=2999)
    assert "(p < 0.001)" in found.sentences[0]
    assert "<0.001" in repr(found.table) and "0.000" not in repr(found.table)


def test_selling_everything_in_a_fall_is_not_worded_as_winning():
    market = market_of(prices_of(60, drift=-0.015))
    found = evidence.verdict([fsra.backtest(market, s) for s in (lambda v: -1, "buy_and_hold")])
    assert found.sentences[0].startswith("There is no evidence of skill")
    assert "by holding less, which is not skill" in found.sentences[1]
    assert "beats" not in repr(found)


def test_buy_and_hold_is_no_challenger():
    market = market_of(prices_of(60))
    runs = [fsra.backtest(market, name) for name in ("sma", "macd", "buy_and_hold")]
    with_it, without = evidence.verdict(runs), evidence.verdict(runs[:2])
    assert "any of the 2 strategies" in with_it.sentences[0] == without.sentences[0]
    assert with_it.table.records[0]["adjusted_p"] == without.table.records[0]["adjusted_p"]


@pytest.mark.parametrize(
    ("strategy", "word"),
    [
        (lambda view: None, "never decided"),
        (lambda view: 0, "exposure only"),
        (lambda view: fsra.Decision(-1, target=True), "ruined"),
    ],
)
def test_what_has_no_timing_is_reported_as_what_it_is(strategy, word):
    found = evidence.verdict(fsra.backtest(market_of([100, 300, *prices_of(30)]), strategy))
    assert (found.judgements[0].verdict, found.judgements[0].timing_p) == (word, None)


def test_the_edge_of_a_timing_test_is_before_fees():
    prices = prices_of(40)
    steps = playing([fsra.Decision(share, target=True) for share in informed(prices, 0.3, 0)])
    runs = [fsra.backtest(market_of(prices), steps, costs=fsra.Costs(fee)) for fee in (0, 0.02)]
    free, costly = (evidence.timing_test(run, 99) for run in runs)
    assert costly.edge == pytest.approx(free.edge) == evidence.split_return(runs[0]).timing


def test_timing_at_the_ends_of_a_window_from_a_high_to_a_low_is_no_finding():
    rng = np.random.default_rng(0)
    ends = -0.03 + 0.002 * rng.standard_normal(5)
    moves = np.concatenate([ends, np.tile([0.01, -0.01], 20), ends])
    positions = np.concatenate([[0] * 5, rng.uniform(0.8, 1, 40), [0] * 5])

    def judged(order):
        track = track_of(np.cumprod([1, *(1 + moves[order])]), positions[order])
        return evidence.verdict(track, placebos=199)

    chosen = judged(np.arange(50))
    assert chosen.judgements[0].verdict == "no evidence of skill"
    assert chosen.table.records[0]["trimmed"] and "hindsight" in chosen.sentences[-1]
    assert judged(rng.permutation(50)).judgements[0].verdict == "timing beats chance"


def test_notes_on_the_data_travel_with_every_form_of_a_result():
    prices, note = prices_of(30), "Ten days were left out."
    a, b = (track_of(prices, informed(prices, 0, n), "AB"[n], notes=[note]) for n in range(2))
    found = evidence.verdict(a)
    assert note in found.sentences
    for table in (found.table, evidence.summary(a), evidence.compare(a, b).table):
        assert note in table.notes and note in table.to_csv()


def test_repeats_are_one_strategy_and_sharpen_its_verdict():
    def found(count):
        sets = (repeats_of(prices_of(60, n), 0.15, "A", count, n) for n in range(40))
        return [evidence.judgements(tracks, placebos=99) for tracks in sets]

    assert {(len(own), own[0].tried, own[0].repeats) for own in found(5)} == {(1, 1, 5)}
    once, often = (sum(own[0].adjusted_p <= 0.05 for own in found(n)) for n in (1, 5))
    assert often > 1.5 * once


def test_tracks_that_only_share_a_name_are_not_repeats():
    prices = prices_of(30)
    found = evidence.verdict([track_of(prices, informed(prices, 0, n)) for n in range(2)])
    assert [row["name"] for row in found.table.records] == ["A", "A, #2"]


def test_runs_with_other_costs_or_protocols_meet_their_own_benchmarks():
    market = market_of(prices_of(60))
    runs = [fsra.backtest(market, "macd", costs=fsra.Costs(fee)) for fee in (0, 0.03)]
    runs.append(fsra.backtest(market, "macd", protocol="released"))
    forwards = evidence.verdict(runs)
    assert [row["name"] for row in forwards.table.records] == [
        "MACD, fee=0, as described",
        "MACD, fee=0.03, as described",
        "MACD, as released",
    ]
    for run, row in zip(runs, forwards.table.records, strict=True):
        held = fsra.backtest(market, "buy_and_hold", costs=run.costs).metrics["total_return"]
        assert row["lead"] == pytest.approx(run.metrics["total_return"] - held)


def test_a_plot_shows_every_repeat_and_the_mean_that_the_table_gives():
    lab = fsra.Lab()
    runs = lab.run(["sma", "macd"], regimes="bull").runs
    labels = [replace(runs[0].labels, repeat=n) for n in range(2)]
    results = fsra.Results([replace(r, labels=own) for r, own in zip(runs, labels, strict=True)])
    plot = report.equity_plot(results, lab.study, "SYN")
    mean = plot.figure.axes[0].lines[-1].get_ydata()
    assert mean[-1] == pytest.approx(np.mean([run.metrics["total_return"] for run in runs]))


def test_a_plan_has_the_power_that_the_test_then_shows():
    design = evidence.Design(0.0012, 0.03, assets=3, repeats=3, noise=0.9, correlation=0)
    rng, days = np.random.default_rng(0), design.days_needed
    moves, common = rng.standard_normal((2, days, 400, 3))
    told = design.edge / design.volatility
    shared = design.swing**2 * (1 - design.noise) - told**2
    noise = (design.swing**2 * design.noise / 3) ** 0.5 * rng.standard_normal(moves.shape)
    positions = told * moves + shared**0.5 * common + noise
    found = stand_in.scores([stand_in.Panel(np.arange(days), positions, 0.03 * moves)], 99, rng)
    assert np.mean(found.p_value <= 0.05) == pytest.approx(0.8, abs=0.06)
    assert replace(design, days=days).power == pytest.approx(0.8, abs=0.02)


def test_a_plan_prices_the_study_as_its_estimate_does():
    lab = fsra.Lab(models="gpt-4o", repeats=2)
    given, *enough = evidence.plan_study(lab, "cryptotrade", 0.001).table.records
    estimate = lab.estimate("cryptotrade")
    assert given["calls"] == 2 * 4 * 24  # repeats, roles and days
    assert given["cost"] == pytest.approx(estimate.cost, rel=0.03)
    assert all(row["power"] >= 80 for row in enough)
    with pytest.raises(InputError, match="Give a fraction"):
        evidence.plan(5, 0.03)


@pytest.mark.parametrize("assets", [1, 5])
def test_strategies_that_are_tested_together_get_what_each_gets_alone(assets):
    prices = np.column_stack([prices_of(40, n, drift=-0.02) for n in range(assets)])
    tracks = [track_of(prices, informed(prices, n / 9, n) / assets, "ABC"[n]) for n in range(3)]
    tracks.append(track_of(prices, np.outer(np.arange(40) > 38, [1 / assets] * assets), "once"))
    tracks.append(track_of(prices[::-1], tracks[0].held, "D"))
    for track, found in zip(tracks, evidence.judgements(tracks, placebos=99), strict=True):
        alone = evidence.timing_test(track, 99)
        assert found.trimmed and found.timing_p == pytest.approx(alone.p_value)
        assert found.upper == pytest.approx(evidence.judgements(track, placebos=99)[0].upper)


def test_a_verdict_judges_each_strategy_on_its_own_days():
    prices = prices_of(60)
    whole = track_of(prices, informed(prices, 0, 0))
    late = track_of(prices[30:], informed(prices[30:], 0, 1), "B", first=30)
    found = evidence.verdict([late, whole], placebos=99)
    assert "over up to 60 days" in found.sentences[0]
    assert found.table.caption.endswith("2024-03-01 to 2024-04-30")
    assert found.judgements[0].buy_and_hold_return == pytest.approx(
        100 * (prices[60] / prices[30] - 1), abs=0.01
    )


def test_a_summary_s_sharpe_ratio_and_drawdown_by_hand():
    first = evidence.Track(days_of(3), [100, 130, 117])  # 30% and -10%
    idle = evidence.Track(days_of(3, 10), [100, 100, 100])
    (alone,), (pooled,) = (evidence.summary(own).records for own in (first, [first, idle]))
    assert (alone["sharpe"], alone["max_drawdown"]) == pytest.approx((10 / 20, -10))
    assert alone["annual_sharpe"] == pytest.approx(365**0.5 / 2)
    assert (pooled["sharpe"], pooled["max_drawdown"]) == pytest.approx((5 / 15, -5))
    assert "Annual Sharpe  Max drawdown %" in repr(evidence.summary(first))


def test_a_benchmark_and_a_risk_free_rate_by_hand():
    index = market_of([100, 110, 99, 108.9])  # 10%, -10% and 10%
    worth = np.cumprod([1, 1.2, 0.8, 1.2])  # twice its moves
    yardstick = Yardstick(index, risk_free=1.001**365 - 1)
    track = evidence.Track(days_of(4), worth, [1, 1, 1, 1.5], yardstick=yardstick)
    sharpe = (0.2 / 3 - 0.001) / np.std([0.2, -0.2, 0.2])
    found, summary = evidence.verdict(track), evidence.summary(track)
    for (row,) in (found.table.records, summary.records):
        assert (row["benchmark_return"], row["sharpe"]) == pytest.approx((8.9, sharpe))
    assert (found.table.frame.beta[0], found.table.frame.alpha[0]) == pytest.approx((2, 36.5))
    assert "against 50.00% for buy and hold and 8.90% for the benchmark" in found.sentences[1]
    assert "Buy and hold %  Benchmark %" in repr(summary)
    assert evidence.intervals(track)["sharpe"].value == pytest.approx(sharpe)
