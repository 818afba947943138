"""What a result rules out: the bound on timing, the interval of a lead, and the e-value."""

import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import market_of
from tracks import informed, prices_of, track_of

import fsra
from fsra import evidence
from fsra.errors import InputError
from fsra.evidence.intervals import lead_of


def test_a_lead_s_interval_written_out_slowly():
    prices = prices_of(50)
    a, b = track_of(prices, informed(prices, 0.3, 0)), track_of(prices, [1] * 50, "B")
    gaps = 100 * np.diff(np.log(a.worth / b.worth))
    waves = [
        math.sqrt(2) * sum(d * math.cos(math.pi * j * (t + 0.5) / 50) for t, d in enumerate(gaps))
        for j in range(1, 6)
    ]
    moves = np.diff(np.log(prices))
    exposure = np.linalg.lstsq(moves[:, None], gaps)[0] * moves
    half = 2.015 * math.sqrt(np.mean(np.square(waves)) + sum(exposure**2))  # t, with 5 degrees
    value, lead = 100 * math.log(a.worth[-1] / b.worth[-1]), lead_of(gaps, 100 * moves)
    (row,) = evidence.compare(a, b, placebos=9).table.records
    ends = [row[f"log_lead{end}"] for end in ("", "_low", "_high")]
    assert ends == pytest.approx([value, value - half, value + half], abs=1e-3)
    assert lead.p_value(lead.high) == pytest.approx(0.05)
    assert lead.excludes(lead.high + 0.1) and not lead.excludes(lead.high - 0.1)


@pytest.mark.parametrize("year", [365, 252])
def test_a_bound_by_hand(year):
    prices = prices_of(400)
    positions, moves = informed(prices, 0, 0), prices[1:] / prices[:-1] - 1
    free = track_of(prices, positions, periods_per_year=year)
    costly = replace(free, worth=np.cumprod([1, *(1 + positions * moves - 0.001)]))
    gains = 100 * year * (positions - positions.mean()) * (moves - moves.mean())
    found = evidence.bound(costly)
    assert found.edge == pytest.approx(gains.mean())
    assert found.upper - found.edge == pytest.approx(1.645 * gains.std() / 20, rel=0.1)
    assert found.upper - found.upper_after_fees == pytest.approx(year / 10)
    assert evidence.bound(free) == pytest.approx((found.edge, found.upper, found.upper))


def test_every_verdict_gives_the_bound_and_more_windows_tighten_it():
    windows = [(prices_of(50, n), 50 * n) for n in range(4)]
    tracks = [track_of(prices, informed(prices, 0, n), first=n) for prices, n in windows]
    one, pooled = evidence.bound(tracks[0]), evidence.bound(tracks)
    assert f"above {one.upper:z.0f} points a year is ruled out" in repr(evidence.verdict(tracks[0]))
    assert evidence.summary(tracks).records[0]["upper"] == pooled.upper
    assert pooled.upper - pooled.edge < 0.8 * (one.upper - one.edge)
    with pytest.raises(InputError, match="needs 20 days, and there are 19"):
        evidence.bound(track_of(prices_of(19), [0, 1] * 9 + [0]))


@pytest.mark.paper_data
def test_the_bound_of_the_3b_agent():
    found = evidence.bound(fsra.Lab("fsra", "smollm3-3b").run("fs_reasoning"))
    assert found == pytest.approx((-18, 25, 14), abs=1.5)


def test_the_e_value_grows_with_skill_alone_and_a_track_s_first_ten_days_make_no_bet():
    prices = prices_of(100)

    def e_value(positions):
        return evidence.e_value(track_of(prices[: len(positions) + 1], positions))

    assert [e_value(informed(prices, 3, 0)[:days]) for days in (1, 10)] == [1, 1]
    assert e_value(informed(prices, 1, 0)) > 20
    assert e_value(informed(prices, -1, 0)) < 1
    assert e_value([0.5] * 100) < 1.1


def test_a_track_with_its_market_gets_its_run_s_e_value():
    market = market_of(prices_of(90))
    run = fsra.backtest(market, "macd", market.days[40])
    assert evidence.e_value(run.track, market=market) == evidence.e_value(run)
    assert evidence.e_value(run.track) != evidence.e_value(run)


def test_an_e_value_is_of_one_window_and_a_portfolio_s_is_the_mean_of_its_assets():
    prices = np.column_stack([prices_of(90, seed) for seed in range(3)])
    weights = informed(prices, 3, 0) / 3
    each = [evidence.e_value(track_of(prices[:, n], weights[:, n])) for n in range(3)]
    assert 20 < evidence.e_value(track_of(prices, weights)) == pytest.approx(np.mean(each))
    with pytest.raises(InputError, match="several windows"):
        evidence.e_value(fsra.Lab().run("sma"))
