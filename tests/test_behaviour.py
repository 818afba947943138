"""What actions follow, the planted cue, and the rewording control."""

import csv
import runpy
from dataclasses import replace
from datetime import date, timedelta

import behaviour_calibration as calibration
import numpy as np
import pandas as pd
import pytest

import fsra
from fsra import paths
from fsra.errors import InputError
from fsra.evidence import Track
from fsra.evidence.behaviour import IMITATION, behaviour, cue_test, explained, signals, tone
from fsra.market import indicators

WEEK_SIGN = "sign of the week's move"


def drivers(runs):
    return behaviour(runs).frame.set_index("driver")


def follows_the_week(view):
    return 0.4 if view.price > view.history(7)[0] else -0.2


def test_a_known_rule_is_found_and_put_in_words(sample):
    found = drivers(fsra.backtest(sample, follows_the_week, "2025-02-01"))
    assert found.r2[WEEK_SIGN] == pytest.approx(1)
    assert found.high["sign of the last day's move"] < 0.5
    assert found.rule[IMITATION] == "buy 0.40 after an up week, and otherwise sell 0.20"
    assert set(found.data) == {"synthetic"}


def test_a_coin_follows_nothing(sample):
    rng = np.random.default_rng(0)
    found = drivers(fsra.backtest(sample, lambda view: rng.uniform(-1, 1), "2025-02-01"))
    assert (found.low <= 0).all() and (found.r2 < 0.05).all()
    assert found.rule[IMITATION].startswith("none")


def test_tone_is_measured_only_where_there_is_news(sample):
    def reader(view):
        return 0.5 * any("inflows" in article.body for article in view.news)

    assert drivers(fsra.backtest(sample, reader, "2025-02-01")).low["tone of the news"] > 0.05
    early = fsra.backtest(sample, follows_the_week, "2023-01-01", "2023-06-01")
    assert "tone of the news" not in drivers(early).index
    assert (tone("Prices soared."), tone("A bank was hacked."), tone("A bank.")) == (0.5, -0.5, 0)


def test_a_track_a_log_and_a_portfolio_are_read_by_their_positions(sample):
    prices = pd.Series(sample.prices, sample.days)[-200:]
    long = (prices.diff() > 0).astype(float)
    track = Track.from_positions(list(prices.index), prices, long[:-1])
    changes = long[long.diff() != 0]  # a position stands until the log changes it
    log = pd.DataFrame({"date": changes.index, "position": changes.to_numpy()})[1:]
    rebuilt = fsra.judge(log, sample, "positions", fee=0).runs
    rule = "take a position of 1.00 after an up day, and otherwise take a position of 0.00"
    assert drivers(track).rule[IMITATION] == drivers(rebuilt).rule[IMITATION] == rule

    other = fsra.Market("B", sample.days, sample.prices[::-1])
    basket = fsra.Basket({"SYN": sample, "B": other})

    def winners(view):
        return {name: 0.5 * (view[name].price > view[name].history(7)[0]) for name in ("SYN", "B")}

    assert drivers(fsra.backtest(basket, winners, "2025-02-01")).r2[WEEK_SIGN] > 0.999


def test_what_cannot_be_measured_is_left_out_with_its_reason(sample):
    short = behaviour(fsra.backtest(sample, follows_the_week, "2025-06-20"))
    steady = behaviour(fsra.backtest(sample, lambda view: 0.3, "2025-02-01"))
    assert short.frame.empty and "decided on 11 days" in " ".join(short.notes)
    assert steady.frame.empty and "the same action" in " ".join(steady.notes)
    with pytest.raises(InputError, match="no planted cues"):
        cue_test(fsra.backtest(sample, follows_the_week, "2025-06-20"))
    with pytest.raises(InputError, match="no positions"):
        behaviour(Track([date(2025, 1, 1) + timedelta(n) for n in range(30)], np.ones(30)))


def test_signals_are_those_that_agents_are_shown(sample):
    found = pd.DataFrame(signals(np.array(sample.prices[:80])))
    for day in range(20, 80):
        known = sample.prices[: day + 1]
        lower, upper = indicators.bollinger_bands(known)
        assert found.macd[day] == indicators.side(*indicators.macd(known))
        assert found.band[day] == (known[-1] < lower) - (known[-1] > upper)
        assert found.week[day] == pytest.approx(np.log(known[-1] / known[-7]))


def test_r2_is_that_of_fitting_without_each_block():
    rng = np.random.default_rng(1)
    x = rng.standard_normal(60)
    y, blocks = x + rng.standard_normal(60), np.arange(60) // 6
    by_line = by_mean = 0
    for held in (blocks == block for block in range(10)):
        by_line += ((np.polyval(np.polyfit(x[~held], y[~held], 1), x[held]) - y[held]) ** 2).sum()
        by_mean += ((y[~held].mean() - y[held]) ** 2).sum()
    assert explained(y, [x], np.arange(60)).r2 == pytest.approx(1 - by_line / by_mean)


def test_the_interval_covers_and_the_cue_test_has_its_size_and_power():
    rng = np.random.default_rng(2)
    played = calibration.history(calibration.TRADERS["has moods that last"], 30_000, rng)
    assert calibration.coverage(played, WEEK_SIGN, 50, 200) >= 90
    assert calibration.cue_rates(0, 400, rng)["used"] <= 8
    assert calibration.cue_rates(0.1, 400, rng)["used"] >= 80


@pytest.mark.paper_data
def test_the_recorded_3b_agent_follows_the_week():
    found = drivers(fsra.Lab("fsra", "smollm3-3b").run("fs_reasoning"))
    expected = {WEEK_SIGN: 0.40, "technical signals": 0.23, "last action": 0.17}
    assert found.r2[list(expected)].round(2).to_dict() == expected  # from a separate script


def test_the_planted_files_are_what_their_script_writes(tmp_path):
    runpy.run_path(str(paths.ROOT / "scripts" / "make_planted.py"))["main"](tmp_path)
    for written in tmp_path.iterdir():
        assert written.read_bytes() == (paths.DATA / "planted" / written.name).read_bytes()


def test_a_reader_of_facts_passes_on_facts_alone_and_profits():
    good = {
        report.partition(": ")[2]
        for case in fsra.agents.probe.cases()
        for report in case.reports
        if case.fact > 0 and report.startswith("Facts")
    }

    def reader(view):
        return fsra.Decision(float(any(own.title in good for own in view.news)), target=True)

    run = fsra.Lab("planted").results([(reader, *fsra.Lab("planted").settings())]).one()
    with (paths.DATA / "planted" / "cues.csv").open() as file:
        assert run.actions == [row["fact"] == "1" for row in csv.DictReader(file)]
    found = cue_test(run)
    assert found.slope.to_list() == pytest.approx([0.5, 0], abs=1e-9)
    assert found.reading.to_list() == ["used", "weak or unused"]
    assert fsra.evidence.timing_test(run).p_value < 0.05


@pytest.mark.parametrize("form", ["text", "json", "outlook"])
@pytest.mark.parametrize("name", ["fs_reasoning", "cryptotrade", "single_llm"])
def test_rewording_changes_the_question_in_every_form(name, form):
    agent = fsra.load_agent(name)
    plain, other = (own.instruction(form) for own in (agent, replace(agent, reworded=True)))
    assert plain != other and plain.split("\n\n")[1:] == other.split("\n\n")[1:]


def test_rewording_changes_only_the_traders_prompt_in_a_users_agent():
    lab, agent = fsra.Lab("sample"), str(paths.DATA / "workspace" / "debate.toml")
    plain, other = (
        lab.results([(agent, *lab.settings(regimes="bull", control=control))]).one().settings
        for control in ("", "reworded")
    )
    changed = [role for role, text in plain["prompts"].items() if other["prompts"][role] != text]
    assert changed == ["answer"]


def test_what_cannot_be_reworded_is_refused(tmp_path):
    (tmp_path / "answer_outlook.txt").write_text("Bullish or bearish?")
    with pytest.raises(InputError, match="no other words"):
        fsra.Lab("sample", prompts=tmp_path, out=tmp_path).run("single_llm", control="reworded")
    with pytest.raises(InputError, match="made of roles"):
        fsra.Lab("sample", out=tmp_path).run("investorbench", control="reworded")
