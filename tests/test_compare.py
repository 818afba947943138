"""Is A better than B? And the papers' claims, which ask the same."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from helpers import market_of
from tracks import days_of, prices_of, repeats_of, track_of

import fsra
from fsra import evidence
from fsra.errors import InputError
from fsra.evidence.contrast import lead_test


def study_of(strength, name, count, seed=0):
    """Three windows, one after the other."""
    return [
        track
        for n in range(3)
        for track in repeats_of(
            prices_of(40, n), strength, name, count, 10 * seed + n, first=40 * n
        )
    ]


def pooled(ours, theirs, **options):
    return evidence.compare(ours, theirs, **options).table.frame.iloc[-1]


def test_a_lead_is_the_difference_of_returns_in_each_window_and_pooled():
    results = fsra.Lab().run(["sma", "macd"])
    *windows, last = evidence.compare(results, "macd").table.records
    totals = [run.metrics["total_return"] for run in results]
    leads = np.subtract(totals[:3], totals[3:])
    assert [row["lead"] for row in windows] == pytest.approx(leads)
    assert last["exposure"] + last["timing"] + last["fees"] == pytest.approx(leads.mean())
    back = pooled(results, "sma")
    assert (back.lead, back.timing_p) == pytest.approx((-leads.mean(), last["timing_p"]))


def test_better_timing_is_found_and_a_table_raises_the_bar():
    skilled, coin = study_of(0.3, "A", 3), study_of(0, "B", 3, seed=1)
    found = pooled(skilled, coin)
    assert (found.verdict, found.repeats, found.their_repeats) == ("better timing", 3, 3)
    assert 0 < found.timing_low < found.timing < found.timing_high
    assert pooled(coin, skilled).verdict == "worse timing"
    tried = pooled(skilled, coin, placebos=199, trials=10)
    assert tried.adjusted_timing_p >= 19 * tried.timing_p  # ten rows of two tests each


@pytest.mark.parametrize("count", [1, 3])
def test_repeats_of_one_agent_are_seldom_told_apart(count):
    sides = (
        [study_of(0.2, name, count, 2 * n + k) for k, name in enumerate("AB")] for n in range(60)
    )
    found = [pooled(a, b, placebos=159).verdict for a, b in sides]
    assert sum("within chance" not in verdict for verdict in found) <= 6


def test_holding_less_in_a_fall_is_a_difference_of_exposure():
    prices = prices_of(40, drift=-0.02)
    rng = np.random.default_rng(0)
    low, high = (
        [track_of(prices, level + rng.normal(0, 0.03, 40), name, repeat=n) for n in range(6)]
        for name, level in (("A", 0.1), ("B", 0.9))
    )
    assert pooled(low, high).verdict == "differs in exposure"
    once = evidence.compare(low[0], high[0])
    assert once.table.frame.verdict[0] == "timing within chance"
    assert "unmeasured" in once.sentences[0]


def test_the_lead_s_p_value_and_interval_are_those_of_all_reassignments():
    ours, theirs = np.array([5.0, 7, 3, 9, 6]), np.array([1.0, 4, 2, 3.5, 0])

    def exact(shift):
        every = [*(ours - shift), *theirs]
        sums = np.array([sum(some) for some in itertools.combinations(every, 5)])
        return 2 * min(np.mean(sums >= sum(every[:5])), np.mean(sums <= sum(every[:5])))

    found = lead_test([(ours, theirs)], 19_999, np.random.default_rng(0))
    assert found["lead_p"] == pytest.approx(exact(0), abs=0.005)
    assert exact(found["lead_low"] - 0.3) <= 0.05 < exact(found["lead_low"] + 0.3)
    assert exact(found["lead_high"] + 0.3) <= 0.05 < exact(found["lead_high"] - 0.3)
    assert "lead_high" not in lead_test([(ours[:3], theirs[:3])], 1999, np.random.default_rng(0))


def test_two_rules_of_one_name_are_told_apart_and_a_run_equals_itself():
    market = market_of(prices_of(40))
    a, b = (fsra.backtest(market, fsra.Rule("sma", {"window": n})) for n in (2, 9))
    assert pooled(a, b).against == "SMA, window=9"
    assert pooled(a, a).verdict == "the same positions"
    assert pooled(evidence.Track(days_of(41), a.track.worth), b).timing is None
    with pytest.raises(InputError, match="no window in common"):
        evidence.compare(a, fsra.backtest(market, "macd", "2024-03-05"))
    with pytest.raises(InputError, match="Did you mean 'macd'"):
        evidence.compare([a, fsra.backtest(market, "macd")], "macdd")


def test_each_model_meets_its_own_and_what_is_not_recorded_is_said():
    lab = fsra.Lab(models=["smollm2-360m", "nobody"])
    results = lab.run(["fs_reasoning", "cryptotrade"])
    rows = evidence.compare(results, "cryptotrade").table.records
    assert [row["against"] for row in rows[-2:]] == [
        "CryptoTrade (SmolLM2-360M-Instruct)",
        "CryptoTrade (nobody)",
    ]
    assert [row.get("window") for row in rows[-2:]] == ["pooled", None]
    verdicts = [row["verdict"] for row in evidence.summary(results).records]
    assert verdicts.count("not recorded") == 2 == len(verdicts) - 2
    assert all("(nobody) is not recorded" in repr(v.table) for v in evidence.verdicts(results))


@pytest.mark.paper_data
def test_a_paper_s_printed_lead_is_set_against_the_interval():
    lab = fsra.Lab("fsra", "smollm3-3b")
    results = lab.run(["fs_reasoning", "cryptotrade"])
    found = evidence.compare(results, "cryptotrade", placebos=39)
    first, *_, last = found.table.records
    assert first["printed_lead"] == pytest.approx(100 * np.log(177.47 / 170.83))  # Table 3's best
    assert (last["log_lead"], last["printed_lead"]) == pytest.approx((-3.1, 4.2), abs=0.05)
    assert (first["printed_ruled_out"], last["printed_ruled_out"]) == (False, True)
    assert "printed lead of 4.2 lies outside" in found.sentences[0]
    namesakes = [replace(run, is_own=True) for run in results]
    assert "printed" not in evidence.compare(namesakes, "cryptotrade", placebos=39).sentences[0]


def test_a_variant_on_other_days_than_its_full_agent_is_refused():
    lab = fsra.Lab()
    full = lab.run("sma", regimes="bear").one()
    other = lab.run("sma", regimes="bull").one()
    runs = [
        replace(r, labels=replace(full.labels, variant=v))
        for r, v in ((full, "full"), (other, "x"))
    ]
    with pytest.raises(InputError, match="cover other days"):
        evidence.differences_table(fsra.Results(runs), lab.study)
