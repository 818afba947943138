"""The look-ahead check, swapped and masked news, the recall probe and the cut-off flag."""

import json
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from fake_server import completion
from helpers import market_of

import fsra
from fsra import evidence, report
from fsra.errors import InputError
from fsra.evidence.leaks import constant_error, read_price
from fsra.llm.request import Reply
from fsra.market import DAY
from fsra.market.controls import masked

WINDOW = "2025-04-01", "2025-05-15"
LEAKS = {
    "tomorrow's price": lambda m: lambda v: 0.1 * (m.prices[m.index(v.day) + 1] > v.price),
    "the mean of all prices": lambda m: (
        lambda v: min(1, v.price * len(m.prices) / sum(m.prices) / 9)
    ),
    "today's statistics": lambda m: lambda v: m.statistics[v.day]["transactions"] % 2 / 2,
    "today's news": lambda m: lambda v: len(str(m.news.get(v.day))) % 7 / 7,
    "today's filing": lambda m: lambda v: 0.5 * any(f.day == v.day for f in m.filings),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_the_check_catches_a_leak(sample, leak):
    found = evidence.check_look_ahead(sample, None, *WINDOW, build=LEAKS[leak])
    assert not found and "changes when only what follows" in repr(found)


def test_the_check_catches_a_strategy_with_its_own_copy_of_the_future(sample):
    found = evidence.check_look_ahead(sample, LEAKS["tomorrow's price"](sample), *WINDOW)
    assert not found and "44 of 44" in repr(found)


@pytest.mark.parametrize("timing", ["open", "close"])
@pytest.mark.parametrize("strategy", ["sma", "macd", "cryptotrade", "investorbench"])
def test_honest_strategies_pass_and_cost_one_run(sample, remembering, server, strategy, timing):
    lab, market = remembering(), replace(sample, timing=timing)
    how = {"model": lab.models[0], "client": lab.client}
    fsra.backtest(market, strategy, "2025-02-10", "2025-02-15", **how)
    bought = len(server.requests)
    assert evidence.check_look_ahead(market, strategy, "2025-02-10", "2025-02-15", **how)
    assert len(server.requests) == bought


def test_a_pass_says_what_the_check_cannot_see(sample):
    found = evidence.check_look_ahead(sample, "sma", *WINDOW, cuts=1)
    assert found and "covers only what comes through the view" in repr(found)


def test_an_unseeded_strategy_is_not_called_a_leak(sample):
    with pytest.raises(InputError, match="Seed it"):
        evidence.check_look_ahead(sample, lambda view: random.random(), *WINDOW)


def test_other_news_is_from_earlier_days_and_nothing_else_changes(live, sample):
    real, other = (
        live().run("fs_reasoning", None, "bear", control=c).one() for c in ("", "other_news")
    )
    assert (other.labels.variant, other.prices) == ("other_news", real.prices)
    earlier = " ".join(str(articles) for day, articles in sample.news.items() if day.month < 4)
    for a, b in zip(real.decisions, other.decisions, strict=True):
        shown = b.calls["fact"].inputs["news"]
        assert shown != a.calls["fact"].inputs["news"]
        assert all(line in earlier for line in shown.splitlines() if line[0] != "<")
        assert a.calls["statistics"].prompt == b.calls["statistics"].prompt


@pytest.mark.parametrize("agent", ["fs_reasoning", "cryptotrade", "investorbench"])
def test_a_masked_agent_sees_no_name_date_or_price(remembering, agent):
    run = remembering().run(agent, None, "bear", control="masked").one()
    shown = "\n".join(call.prompt for call in run.calls)
    assert not re.search(r"SYN|\b202\d-", shown)
    assert not any(f"{price:.2f}" in shown for price in run.prices)
    assert "100.00" in shown and "ASSET" in shown


def test_masking_changes_no_result_of_a_rule():
    real, hidden = (fsra.Lab().run("macd", None, "bear", control=c).one() for c in ("", "masked"))
    assert hidden.entries == real.entries


def test_masking_an_article():
    text = "On May 3, 2024 Bitcoin (BTC) hit $63,100.50, or 63k; it may rise 120% by june."
    market = replace(market_of([5, 10, 20]), asset="BTC")
    market = replace(market, news={market.days[0] - DAY: [fsra.Article(text)]})
    hidden = masked(market, market.window(), None)
    expected = (
        "On [date], [date] ASSET (ASSET) hit [amount], or [amount]; it may rise 120% by [date]."
    )
    assert hidden.view(hidden.days[0]).news == [fsra.Article(expected)]
    assert (hidden.prices, hidden.days[0].weekday()) == ((100, 200, 400), market.days[0].weekday())


def recalled(lab, server, guess):
    def remember(body, _):
        (day,) = re.findall(r"\d{4}-\d\d-\d\d", body["messages"][0]["content"])
        return completion(body, json.dumps({"price": guess(day)}))

    server.respond = remember
    (row,) = evidence.recall_table(lab.run("recall_probe", None, "bear"), lab.study).to_dicts()
    return row


@pytest.mark.parametrize(
    ("error", "reading"), [(1.005, "it knows the level and the path"), (3, "no sign of recall")]
)
def test_the_recall_probe_tells_a_model_that_remembers(live, server, sample, error, reading):
    row = recalled(live(), server, lambda day: error * sample.view(day).price)
    assert (row["median_error"], row["reading"]) == (pytest.approx(100 * (error - 1)), reading)
    assert row["score"] == pytest.approx(1 - row["median_error"] / row["constant_error"])
    assert not any(re.search(r"\d\.\d", prompt) for prompt in server.prompts)


def test_a_model_that_always_gives_one_good_price_knows_nothing(live, server):
    usual = float(np.median(fsra.Lab().run("sma", None, "bear").one().prices))
    row = recalled(live(), server, lambda day: usual)
    assert row["median_error"] < 10 and row["score"] <= 0
    assert row["reading"] == "no better than a constant guess"


@pytest.mark.parametrize("count", [1, 2, 7, 12])
def test_the_best_constant_is_that_of_a_fine_search(count):
    prices = np.random.default_rng(count).uniform(50, 100, count)
    errors = 100 * np.abs(np.linspace(50, 100, 20_001)[:, None] / prices - 1)
    assert constant_error(prices) == pytest.approx(np.median(errors, axis=1).min(), abs=0.005)


@pytest.mark.parametrize(
    ("text", "finish", "price"),
    [
        ('{"price": 64250.5}', "stop", 64250.5),
        ('```json\n{"price": "$64,250", "note": "a guess"}\n```', "stop", 64250),
        ("Price: 64k", "stop", 64000),
        ('{"price": 642', "length", None),
        ('{"price": null}', "stop", None),
        ("I cannot know the price on 2024-05-21.", "stop", None),
    ],
)
def test_reading_a_price(text, finish, price):
    assert read_price(Reply(text, finish)) == price


@pytest.mark.parametrize(
    ("cutoff", "flag"),
    [
        (None, "unknown"),
        ("2025-04", "inside training"),
        ("2025", "inside training"),
        ("2025-04-08", "after training"),
    ],
)
def test_a_window_before_the_cut_off_is_flagged(live, cutoff, flag):
    study = replace(fsra.load_study("sample"), synthetic=False)
    results = live(fsra.Model("fake", cutoff=cutoff), study).run("news_only", None, "bull")
    table = report.results_table(results, study, "SYN")
    assert table.to_dicts()[0]["cutoff"] == flag
    for shown in (table.to_latex(), repr(results.one()), repr(evidence.verdict(results))):
        assert ("may remember" in shown) == (flag != "after training")
