"""The scorecard, the claims and the errata, which notebooks 10, 15, 18 and 19 compute.

nbval holds the committed tables to their notebooks, so known values are checked in those tables.
"""

import math
import re
import tomllib
from dataclasses import replace

import pandas as pd
import pytest
from helpers import ROOT, rows_of, run_cells

import fsra
from fsra import audit
from fsra.cli.notebooks import find
from fsra.evidence.preference import Preference, Probe, Weight
from fsra.report.plot import NO_IMAGES
from fsra.report.printed import KEYS, where


@pytest.fixture(autouse=True)
def no_images(monkeypatch):
    monkeypatch.setenv(NO_IMAGES, "1")


def saved(name):
    return rows_of(ROOT / "figures" / f"{name}.csv")


def claim(words):
    (found,) = [row for row in saved("claims") if words in row["claim"]]
    return found


def test_the_scorecard():
    rows = saved("scorecard")
    printed = [tuple(row[k] for k in KEYS) for row in rows_of(ROOT / "data/printed/published.csv")]
    assert list(dict.fromkeys(tuple(row[k] for k in KEYS) for row in rows)) == printed
    assert sum(int(row["printed"]) for row in saved("scorecard_summary")) == len(printed) == 268
    rules = [row for row in rows if row["strategy"] in fsra.RULES]
    assert (len(rules), len(where(rules, status="exact"))) == (105, 101)
    assert all("The printed" in row["reason"] for row in rules if row["status"] != "exact")
    assert all(row["reason"] for row in rows)
    departures = [row for row in where(rows, status="exact") if "Every" not in row["reason"]]
    runs = {(row["asset"], row["strategy"], row["total_return"]) for row in departures}
    assert (len(departures), len(runs)) == (10, 9)  # as the notebook's text says
    assert {row["status"] for row in rows} == {"exact", "differs", "other_model"}
    both = where(rows, paper="fsra", table="6", regime="bull", variant="full")
    assert [row["our_model"] for row in both] == ["SmolLM2-360M-Instruct", "SmolLM3-3B"]
    assert {row["table"] for row in rows if row["supplied_total_return"]} == {"1", "9", "10"}
    (row,) = where(saved("scorecard_other_runs"), asset="SOL", regime="bull")
    assert (row["printed"], row["supplied"]) == ("102.4500", "73.4013")


@pytest.mark.paper_data
def test_a_scorecard_row_without_replies_has_a_command_and_no_numbers():
    names = run_cells("10", study="fsra", models=["gpt-4o", "o1-mini"])
    card, described = names["card"], names["as_described"]
    assert (len(described), described.matches.sum()) == (30, 1)
    missing = card[card.status == "not_recorded"]
    assert len(card) == 268
    assert set(missing.strategy) == {"fs_reasoning", "cryptotrade"}
    assert missing.total_return.isna().all()
    assert missing.reason.str.contains("--model gpt-4o").all()
    assert set(card.status[card.paper == "cryptotrade"]) == {"not_run"}


def test_the_errata_against_known_values():
    assert len(where(saved("errata_sharpe"), paper="fsra", table="1")) == 6
    assert len(where(saved("errata_single_llm"), all_four_metrics_equal="yes")) == 8
    assert where(saved("errata_news"), study="fsra", news_for="SOL")[0]["naming_SOL"] == "53"
    assert sum(float(r["textbook"]) > float(r["printed"]) for r in saved("errata_macd")) == 12
    assert len(where(saved("errata_constant"), metrics_met_by_buying="4")) == 4
    own = [round(float(row["on_its_own"]), 2) for row in saved("errata_indicators")]
    assert own == [51.58, -7.52, 6.85, -22.99, 6.75, -18.21]
    cash = [round(float(row["cash_after_day_one"]), 2) for row in saved("errata_accounting")]
    assert cash == [-2058.62, -2039.64]


def test_claims_are_ruled_by_the_printed_tables_alone():
    """The sample has none of the papers' data."""
    table = run_cells("18", study="sample")["table"].fillna("")
    assert list(table.as_printed) == [row["as_printed"] for row in saved("claims")]
    assert dict(table.as_printed.value_counts()) == {"true": 12, "false": 1, "": 1}
    assert claim("favour facts")["as_printed"] == ""
    assert claim("most rules")["as_printed"] == "false"
    assert claim("most rules")["their_tables"].startswith("4 of 9 windows")
    assert claim("transformer")["their_tables"].startswith("59 of 72")
    assert f"ETH bull +{25.47 - 22.59:.2f}" in claim("by 3 points")["their_tables"]
    assert "19 of 24" in claim("every asset")["caveat"]
    assert "BTC's" in claim("full prompt")["caveat"]


def test_in_bear_markets_like_is_set_against_like():
    printed, ours = re.findall(r"ETH (\S+),", claim("bear markets")["caveat"])
    rows = where(saved("fsra_table_4"), regime="bear", protocol="described")
    agent, rule = (
        max(float(row["total_return"]) for row in rows if row["strategy"] in names)
        for names in (["fs_reasoning"], fsra.RULES)
    )
    assert (printed, ours) == (f"{-21.64 + 9.01:.2f}", f"{agent - rule:.2f}") == ("-12.63", "-4.55")


@pytest.mark.parametrize(
    ("words", "numbers", "finding"),
    [
        ("every asset", [-3.1, -9.5, 3.3, 4.2], "printed effect ruled out"),
        ("7, 2 and 10", [3.9, -2.1, 9.8, 3.7], "open"),
        ("without reflection", [-3.2, -8.2, 1.9, 3.7], "printed effect ruled out"),
        ("Opinions", [3.4, -14.4, 21.3, 3.7], "open"),
        ("Facts", [-7.8, -21.0, 5.4, 2.9], "open"),
    ],
)
def test_the_leads_of_the_3b_model(words, numbers, finding):
    """These were worked out apart from the kit, without its allowance for holding more."""
    (row,) = where(saved("claims_leads"), claim=claim(words)["claim"], model="SmolLM3-3B")
    lead, low, high, printed = (round(float(row[k]), 1) for k in ("lead", "low", "high", "printed"))
    assert (lead, printed) == (numbers[0], numbers[3])
    assert numbers[1] - 2 < low <= numbers[1] and numbers[2] <= high < numbers[2] + 2
    assert (row["claim_by_claim"], row["after_holm"]) == (finding, "open")


def test_a_ruling_agrees_with_notebook_15():
    (weight,) = where(saved("fsra_preference"), model="SmolLM3-3B", form="outlook")
    assert float(weight["revealed_low"]) < 0.5 < float(weight["revealed_high"])
    assert "SmolLM3-3B: not shown" in claim("favour facts")["our_runs"]
    (theirs,) = where(saved("fsra_thesis"), comparison="Stronger less weaker, with the split")
    (ours,) = where(saved("claims_leads"), claim=claim("With the split")["claim"])
    assert all(ours[key] == theirs[key] for key in ("lead", "low", "high"))


def test_a_claim_cites_a_table_that_its_notebook_shows():
    claims = tomllib.loads((ROOT / "data/printed/claims.toml").read_text("utf-8"))
    for number, table in (own["see"].split(": ") for own in claims.values()):
        assert f'data-table=\\"{table}\\"' in find(number).read_text("utf-8")
    cited = [claims[key]["see"] for key in ("alone", "opinions", "facts")]
    assert cited == ["02: fsra_table_1", "04: fsra_table_6", "04: fsra_table_6"]


@pytest.mark.parametrize(("right", "findings"), [(0.9, ["carries over"]), (0.5, [])])
def test_a_planted_lead_is_found_unless_its_model_fails_the_probe(monkeypatch, right, findings):
    """The larger model sees each next move, and the smaller one trades against it."""
    lab, runs = fsra.Lab(), []
    market = lab.study.market("SYN")
    real = lab.run("fs_reasoning", regimes="bull").one()
    rises = dict(zip(market.days, pd.Series(market.prices).diff(-1) < 0, strict=True))
    for model, sign in (("big-7B", 1), ("small-1B", -1)):
        made = fsra.backtest(market, lambda view, s=sign: s if rises[view.day] else -s)
        labels = replace(real.labels, asset="BTC", model=model)
        decisions = [replace(own, calls=real.decisions[0].calls) for own in made.decisions]
        runs.append(replace(made, labels=labels, decisions=decisions))
    small = Preference("small-1B", "text", 192, 0, right, 0, 0, Weight(0.7, 0.6, 0.8), None)
    results = {replace(lab.study, paper="fsra"): fsra.Results(runs)}
    monkeypatch.setattr(audit, "run_everything", lambda *_, **__: results)
    monkeypatch.setattr(fsra, "probe", lambda *_, **__: Probe([small]))
    models = [fsra.Model("big-7B"), fsra.Model("small-1B")]
    leads = run_cells("18", study="sample", models=models)["leads"]
    assert list(leads.after_holm) == findings


def test_models_are_ranked_as_in_the_paper_or_by_size():
    papers = audit.strengths(["gpt-4", "gpt-4o-2024-08-06", "gpt-4o-mini"])
    assert papers == {"gpt-4": "weaker", "gpt-4o-2024-08-06": "stronger"}
    sizes = audit.strengths(["SmolLM3-3B", "SmolLM2-360M-Instruct", "SmolLM2-1.7B", "other"])
    assert list(sizes.values()) == ["stronger", "weaker", "weaker"]
    assert audit.strengths(["SmolLM3-3B", "gpt-4o"]) == {}


def test_a_lead_from_daily_gaps_is_that_of_the_runs(sample):
    ours, theirs = (fsra.backtest(sample, name) for name in ("macd", "buy_and_hold"))
    daily = audit.daily_returns([ours, theirs])
    gaps = daily.pivot_table("value", ["asset", "day"], "name").eval("macd - buy_and_hold")
    lead = audit.lead(gaps, daily)
    ratio = ours.entries[-1].net_worth / theirs.entries[-1].net_worth
    assert lead.value == pytest.approx(100 * math.log(ratio))
    (row,) = fsra.evidence.compare(ours, theirs, placebos=9).table.records
    assert lead[:3] == pytest.approx([row[f"log_lead{end}"] for end in ("", "_low", "_high")])
    assert audit.lead(gaps[:19], daily) is None
