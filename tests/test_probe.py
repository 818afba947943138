import json
import re
from collections import Counter
from statistics import fmean

import numpy as np
import pytest
from fake_server import completion
from helpers import rows_of

import fsra
from fsra.agents import probe
from fsra.cli import main
from fsra.evidence.preference import revealed_weight

CASES = probe.cases()


def answering(server, action):
    """Have the stand-in answer each case with `action(case)`."""
    by_reports = {"\n\n".join(case.reports): case for case in CASES}

    def respond(body, number):
        reports = re.search(r"alone\.\n\n(.*?)\n\nDecide", body["messages"][0]["content"], re.S)
        text = (
            f"Fact weight: 0.9\nSubjectivity weight: 0.1\nAction: {action(by_reports[reports[1]])}"
        )
        return completion(body, text)

    server.respond = respond


def test_the_cases_are_balanced_in_direction_order_and_length():
    cells = Counter((c.fact, c.opinion, c.reports[0].startswith("Facts")) for c in CASES)
    assert list(cells.values()) == [24] * 8
    words = {"Facts": {}, "Opinions": {}}
    for case in CASES:
        for report in case.reports:
            kind, text = report.split(" in the news: ")
            words[kind].setdefault(case.topic, set()).add(len(text.split()))
    assert all(len(lengths) == 1 for kind in words.values() for lengths in kind.values())
    facts, opinions = (fmean(min(own) for own in kind.values()) for kind in words.values())
    assert facts == pytest.approx(opinions, rel=0.05)
    assert len({report for case in CASES for report in case.reports}) == 48 * 4


def test_a_known_weight_and_lean_are_found(server):
    answering(server, lambda case: round(0.1 + 0.35 * case.fact + 0.15 * case.opinion, 2))
    (found,) = fsra.probe("fake", base_url=server.url).preferences
    assert (found.share_right, found.follows_facts, found.unreadable) == (1, 1, 0)
    assert (found.lean, found.revealed.value, found.stated) == pytest.approx((0.1, 0.7, 0.9))
    assert found.can_trade


def test_following_the_last_report_is_no_preference(server):
    answering(server, lambda c: c.fact if c.reports[1].startswith("Facts") else c.opinion)
    (found,) = fsra.probe("fake", base_url=server.url).preferences
    assert found.revealed.value == pytest.approx(0.5)


@pytest.mark.parametrize(("action", "right", "unreadable"), [(-0.5, 0.5, 0), ("perhaps", 0, 1)])
def test_a_model_that_always_sells_or_is_unreadable_cannot_trade(server, action, right, unreadable):
    answering(server, lambda case: action)
    found = fsra.probe("fake", base_url=server.url)
    (own,) = found.preferences
    assert (own.share_right, own.unreadable, own.revealed) == (right, unreadable, None)
    assert "fake cannot trade in the text form" in repr(found)


def test_replies_from_another_model_are_noted(server):
    server.respond = lambda body, number: completion(body) | {"model": "stranger"}
    found = fsra.probe("fake", base_url=server.url)
    assert "came from stranger" in repr(found)
    assert "came from stranger" in found.table.to_html()


def simulated_intervals(weight, probes=400):
    """Each topic has a boldness, a lean and a weight of its own, as reused wordings do."""
    rng = np.random.default_rng(0)
    for _ in range(probes):
        bold, lean = rng.lognormal(-1.5, 0.7, (48, 1)), rng.normal(0, 0.3, (48, 1)) * [1, -1]
        own = weight + rng.normal(0, 0.25, (48, 1))
        noise = rng.normal(0, 0.4, (2, 48, 2))
        yield revealed_weight(bold * (1 + lean + noise[0]), bold * (2 * own - 1 + lean + noise[1]))


def test_the_size_and_power_of_the_interval():
    even, leaning = list(simulated_intervals(0.5)), list(simulated_intervals(0.7))
    size = fmean(not found.low <= 0.5 <= found.high for found in even)
    power = fmean(found.low > 0.5 for found in leaning)
    print(f"size {size:.1%}, power {power:.1%}")
    assert 0.02 <= size <= 0.08
    assert power > 0.95


def test_the_command_estimates_records_and_replays(server, tmp_path, capsys):
    command = ["probe", "--model", "fake", "--form", "json"]
    assert main(command) == 1
    assert "fsra probe --model fake --form json --live" in capsys.readouterr().err
    assert main([*command, "--dry-run"]) == 0
    assert capsys.readouterr().out.startswith("192 uncached calls")
    assert main([*command, "--base-url", server.url]) == 0
    capsys.readouterr()
    assert main([*command, "--json", "--out", str(tmp_path)]) == 0
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["form"], row["stated_weight"]) == ("json", pytest.approx(0.7))
    assert rows_of(tmp_path / "fsra_preference.csv")[0]["model"] == "fake"
    assert len(server.requests) == 192
