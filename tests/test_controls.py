"""Swapped and masked news, the recall probe and the cut-off flag."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from fake_server import completion
from helpers import market_of

import fsra
from fsra import evidence, report
from fsra.evidence.leaks import constant_error, read_price
from fsra.llm.request import Reply
from fsra.market import DAY
from fsra.market.controls import masked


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
    (row,) = evidence.recall_table(lab.run("recall_probe", None, "bear"), lab.study).records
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
    assert table.records[0]["cutoff"] == flag
    for shown in (table.to_latex(), repr(results.one()), repr(evidence.verdict(results))):
        assert ("may remember" in shown) == (flag != "after training")
