"""Reading what an agent thought: the explorer, and the trace of one day."""

import re

import pytest
from fake_server import completion

import fsra
from fsra import report
from fsra.errors import InputError


def test_the_explorer_has_every_day_and_role_and_can_be_searched(live, tmp_path):
    results = live(["fake", "other"]).run("news_split", regimes="bull")
    run = results.runs[0]
    frame = report.explore(run).frame
    assert " ".join(frame) == "price next_move position action fact subjectivity trade"
    assert frame["action"].tolist() == run.actions
    assert frame["next_move"].iloc[0] == pytest.approx(100 * (run.prices[1] / run.prices[0] - 1))
    words = run.decisions[3].calls["trade"].reply.text[:20].upper()
    assert report.explore(run, search=words).frame.index.tolist() == [frame.index[3]]
    assert report.explore(run, search="nowhere").frame.empty
    assert len(report.explore(results).frame) == 16
    for own in results:
        report.explore(own).save(tmp_path)
    assert len([*tmp_path.glob("*.html")]) == 2
    with pytest.raises(InputError, match="Pick one window"):
        report.explore(fsra.Lab().run("sma"))


def test_the_explorer_leads_with_the_decision_and_marks_cuts_news_and_matches(live, server):
    def respond(body, _):
        if '"Action:"' in body["messages"][0]["content"]:
            return completion(body, "A Ripe & fine day. Action: 1")
        return completion(body, "So far", "length")

    server.respond = respond
    run = live(settings={"report_tokens": 20}).run("news_split", regimes="bull").one()
    html = report.explore(run, search="ripe &", day="2025-04-09")._repr_html_()
    assert re.findall(r"<b>(\w+)</b> <small>(.*?)<", html) == [
        ("trade", ""),
        ("fact", "cut at the token limit"),
        ("subjectivity", "cut at the token limit"),
        ("news", ""),
    ]
    assert "<mark>Ripe &amp;</mark>" in html
    assert "Inquiry into Fernhollow" in html
    assert "Fernhollow" not in report.explore(run, show_inputs=False)._repr_html_()
    assert "0 of 8 days mention" in report.explore(run, search="subjectivity")._repr_html_()


def test_the_explorer_renders_markdown_and_loads_nothing(live, server):
    reply = "**Bold** ![x](http://a.test/i.png) [y](javascript:alert(1)) <img src=x onerror=z>"
    server.respond = lambda body, _: completion(body, reply)
    html = report.explore(live().run("news_only", regimes="reasoning"))._repr_html_()
    assert "<strong>Bold</strong>" in html
    assert not re.search("<img|<a ", html)


def test_a_trace_hides_third_party_inputs_until_asked(server, sample):
    market = fsra.Market("X", sample.days, sample.prices, sample.statistics, sample.news)
    model = {"model": "fake", "client": fsra.Client(server.url)}
    run = fsra.backtest(market, "fs_reasoning", "2025-02-02", "2025-02-03", **model)
    hidden, shown = (run.trace("2025-02-02", show)._repr_html_() for show in (None, True))
    for private in ("Theft at Cinder Row", f"{run.entries[0].price:.2f}"):
        assert private in shown
        assert private not in hidden
    assert all(call.reply.text in hidden for call in run.calls)
