"""What notebooks 00 to 09 compute, with their cells run in this process."""

import json
import re
import shlex
import shutil

import matplotlib.pyplot as plt
import pytest
from helpers import ROOT, rows_of

import fsra
from fsra.cli import main
from fsra.cli.notebooks import find

NUMBERS = [f"{number:02}" for number in range(10)]


@pytest.fixture
def execute(monkeypatch):
    """Runs a notebook with other parameters. Gives its variables, and its `answer` as text."""
    monkeypatch.setattr(fsra.report.Plot, "save", lambda *_: None)  # drawing takes most of the time

    def execute(number, **parameters):
        shown = []
        names = {"display": shown.append, "shown_by_display": shown}
        with plt.rc_context():
            for cell in json.loads(find(number).read_text("utf-8"))["cells"]:
                code, tags = "".join(cell["source"]), cell["metadata"].get("tags", ())
                if cell["cell_type"] == "code":
                    exec(re.sub(r"(?m)^report\.answer", r"answer = \g<0>", code), names)
                if "parameters" in tags:
                    names |= parameters
        return names | {"answer": repr(names["answer"])}

    return execute


@pytest.fixture
def own_study(tmp_path):
    """One asset with no statistics, whose only window has none of the papers' names."""
    for name in ("prices.csv", "news.jsonl"):
        shutil.copy(ROOT / "data/sample" / name, tmp_path)
    (tmp_path / "mine.toml").write_text(
        'format = 1\n[assets.SYN]\nprices = "prices.csv"\nnews = "news.jsonl"\n'
        "windows.validation = [2025-03-25, 2025-03-31]\nwindows.spring = [2025-04-09, 2025-04-13]\n"
    )
    return str(tmp_path / "mine.toml")


@pytest.mark.parametrize("number", NUMBERS)
def test_no_committed_cell_says_not_recorded(number):
    assert "not recorded" not in find(number).read_text("utf-8")


@pytest.mark.parametrize("number", NUMBERS)
def test_a_dry_run_sends_nothing_and_ends_with_a_command(number, execute, own_study, server):
    live = {"models": ["fake"], "base_url": server.url}
    names = execute(number, study=own_study, **live, options={"dry_run": True})
    assert server.requests == []
    assert ("fsra run " in names["answer"]) == (number != "01")


@pytest.mark.parametrize("number", NUMBERS)
def test_base_url_gives_an_answer_on_an_own_study_which_then_replays(
    number, execute, own_study, server
):
    options = {"repeats": 2, "settings": {"embedder": "other"}}
    given = {"study": own_study, "models": ["fake"], "options": options}
    answer = execute(number, **given, base_url=server.url)["answer"]
    asked = len(server.requests)
    assert bool(asked) == (number != "01")
    assert not re.search(r"\bnan\b|--model fake", answer)
    assert execute(number, **given)["answer"] == answer
    assert len(server.requests) == asked


def test_the_command_that_a_notebook_gives_records_its_run(execute, server):
    command = execute("00", models=["fake"])["answer"].partition("with: fsra ")[2].splitlines()[0]
    assert main([*shlex.split(command), "--base-url", server.url]) == 0
    assert "fake returns" in execute("00", models=["fake"])["answer"]
    assert len(server.requests) == 7 * 8


def test_max_cost_stops_a_notebook_and_keeps_what_was_bought(execute, server):
    given = {
        "models": ["fake"],
        "base_url": server.url,
        "options": {"input_price": 10, "output_price": 0},
    }
    with pytest.raises(fsra.FsraError, match=r"max.cost"):
        execute("00", **given, max_cost=0.1)
    assert 0.05 < sum(10 * (len(prompt) // 3) for prompt in server.prompts) / 1e6 <= 0.1
    execute("00", **given, max_cost=1)
    assert len(server.requests) == 7 * 8


def test_the_quickstart_works_a_day_out_as_the_ledger_does(execute):
    names = execute("00")
    first = names["run"].entries[0]
    assert (names["cash"], names["coins"]) == pytest.approx((first.cash, first.holdings))
    assert names["trade"](0.5, 1000, 10, 100) == pytest.approx((500, 14.98))
    assert "buying and holding returns" in execute("00", protocol="released")["answer"].lower()


def test_a_roles_worth_is_the_return_that_is_lost_without_it(execute):
    names = execute("04", study="sample")
    worth = names["worth"].query("wiring == 'described'")
    assert len(worth) == 2 * 4
    assert worth.points.any()
    for row in worth.itertuples():
        runs = names["results"].select(protocol="described", regime=row.regime)
        full, less = (runs.one(variant=v).metrics["total_return"] for v in ("full", row.variant))
        assert row.points == pytest.approx(full - less)


def test_any_day_can_be_the_example_or_be_read(execute, server):
    models = [fsra.Model("fake"), fsra.Model("other", form="outlook")]
    days = {"day": "2025-04-10", "read_day": "2025-06-11"}
    names = execute("06", study="sample", models=models, base_url=server.url, **days)
    example, _, read = names["shown_by_display"]
    assert [str(each.frame.index[0][0].date()) for each in (example, read)] == [*days.values()]
    weights = names["weights"].groupby("model")[["with_weights", "fact_weight"]].max()
    assert weights.with_weights.to_dict() == {"fake": 8, "other": 0}
    assert weights.fact_weight["fake"] == pytest.approx(0.6)


def test_every_part_of_the_memory_acts_in_the_recorded_runs(execute):
    counts = execute("09", study="sample")["counts"].query("variant == 'full'")
    assert len(counts) == 3
    assert (counts.reflections_kept > 15).all()  # a model that copies its reflections keeps three
    assert counts[["rewards", "penalties", "promotions", "demotions", "forgotten"]].sum().all()


@pytest.mark.parametrize("show_inputs", [False, True])
def test_the_memory_hides_third_party_text_until_asked(execute, own_study, server, show_inputs):
    live = {"base_url": server.url, "options": {"settings": {"embedder": "other"}}}
    names = execute("09", study=own_study, models=["fake"], **live, show_inputs=show_inputs)
    news = names["items"].query("layer == 'short_term'").text
    assert set(news.str.startswith("[news, ")) == {not show_inputs}


@pytest.mark.paper_data
def test_buy_and_hold_reproduces_investorbenchs_printed_rows(execute):
    card = execute("09", assets=["MSFT"], models=["nobody"])["card"]
    card = card.set_index(["printed_in", "asset", "model"]).sort_index()
    assert card.status["review", "BTC", ""] == "exact"
    assert card.status["FLAG-Trader", "HON", "GPT-4"] == "always_long"
    stocks = [r for r in rows_of(ROOT / "data/printed/investorbench.csv") if r["days_short"] == "1"]
    assert len(stocks) == 4
    for row in stocks:
        ours = card.loc["FLAG-Trader", row["asset"], ""]
        assert all(f"{ours[m]:.3f}" == row[m] for m in ("cr", "sr", "av", "mdd"))
