"""The notebooks. nbval runs each once, against its committed outputs and the tables in figures/.

The other tests run cells in this process, on a few days and with no images.
"""

import json
import random
import re
import shlex
import shutil
import subprocess
import sys

import matplotlib.pyplot as plt
import nbformat
import pytest
from helpers import ROOT, market_of, rows_of

import fsra
from fsra.cli import main
from fsra.cli.notebooks import every, find
from fsra.cli.reproduce import defaults, differences, tables
from fsra.errors import BudgetExceeded, InputError
from fsra.report.plot import NO_IMAGES

QUICKSTART, *PAPER_NOTEBOOKS = every()


def nbval(notebook):
    words = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-q", notebook]
    words += ["-p", "no:cacheprovider", "-p", "no:hypothesispytest", "-p", "no:xdist"]
    for _ in range(2):  # another test may take a port between nbval choosing it and the kernel
        result = subprocess.run(words, capture_output=True, text=True, cwd=notebook.parent)
        if "kernel_info" not in result.stdout:
            break
    return result


def outputs(path):
    return [out for cell in nbformat.read(path, 4).cells for out in cell.get("outputs", ())]


@pytest.mark.parametrize("path", every(), ids=lambda path: path.stem)
def test_a_notebook_is_committed_with_its_outputs_and_ends_with_its_answer(path):
    """nbval compares nothing in a notebook that was never run."""
    code = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not any(output.get("name") == "stderr" for output in outputs(path))
    assert re.findall(r"(?i).{0,60}not recorded", str(outputs(path))) == []
    assert defaults(path).keys() >= {"study", "models", "protocol"}
    assert "answer" in code[-1].metadata["tags"]
    assert "files are in figures/" in code[-1].outputs[0].data["text/plain"]
    assert not any(re.search(r"^\s*assert ", cell.source, re.M) for cell in code)


@pytest.mark.parametrize(
    "path",
    [QUICKSTART, *(pytest.param(path, marks=pytest.mark.paper_data) for path in PAPER_NOTEBOOKS)],
    ids=lambda path: path.stem,
)
def test_nbval_strict(path, tmp_path):
    result = nbval(path)
    assert result.returncode == 0, result.stdout[-4000:]
    out = next((tmp_path / "figures/runs").iterdir())
    assert differences(tables(out), tables(ROOT / "figures")) == []
    assert all((ROOT / "figures" / image.name).exists() for image in out.glob("*.png"))


def test_every_saved_table_is_displayed():
    shown = "".join(str(out.get("data")) for path in every() for out in outputs(path))
    saved = {name.partition(".")[0] for name in tables(ROOT / "figures")}
    saved.remove("published_logs")  # which joins the four tables that its notebook shows
    assert sorted(saved - set(re.findall(r'data-table="([\w-]+)"', shown))) == []


def test_a_changed_number_fails_nbval(tmp_path, monkeypatch):
    """In a table, and in a plot, whose text form has a checksum of what it draws."""
    monkeypatch.setenv(NO_IMAGES, "1")
    notebook = nbformat.read(QUICKSTART, 4)
    shown = [o.data for cell in notebook.cells for o in cell.get("outputs", ()) if "data" in o]
    table = next(data for data in shown if re.search(r"<td.*\d", data.get("text/html", "")))
    table["text/html"] = re.sub(r"\d", "9", table["text/html"])
    plot = next(data for data in shown if "image/png" in data)
    plot["text/plain"] = plot["text/plain"][:-1]
    nbformat.write(notebook, tmp_path / "changed.ipynb")
    assert "2 failed" in nbval(tmp_path / "changed.ipynb").stdout


@pytest.fixture
def execute(monkeypatch):
    """Runs a notebook with other parameters. Gives its variables, and its `answer` as text."""
    monkeypatch.setenv(NO_IMAGES, "1")

    def execute(number, strategy=None, **parameters):
        shown = []
        names = {"display": shown.append, "shown_by_display": shown}
        with plt.rc_context():
            for cell in json.loads(find(number).read_text("utf-8"))["cells"]:
                code, tags = "".join(cell["source"]), cell["metadata"].get("tags", ())
                if cell["cell_type"] == "code":
                    exec(re.sub(r"(?m)^report\.answer", r"answer = \g<0>", code), names)
                if "parameters" in tags:
                    names |= parameters
                names |= {"strategy": strategy} if strategy else {}
        plt.close("all")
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


@pytest.mark.extras
@pytest.mark.parametrize("number", [f"{number:02}" for number in range(2, 10)])
def test_base_url_gives_an_answer_on_an_own_study(number, execute, own_study, server):
    options = {"repeats": 2, "settings": {"embedder": "other"}}
    names = execute(number, study=own_study, models=["fake"], options=options, base_url=server.url)
    assert server.requests and not re.search(r"\bnan\b|--model fake", names["answer"])


@pytest.mark.parametrize("price", ["", "input_price = 1\noutput_price = 2"])
def test_the_command_that_a_notebook_gives_records_its_run(
    execute, server, file, monkeypatch, price
):
    profile = file(f'name = "fake"\nbase_url = "{server.url}"\n{price}', "model.toml")
    monkeypatch.chdir(profile.parent)
    (command,) = re.findall(r"fsra (run .*?--live)", execute("00", models=[profile.name])["answer"])
    assert server.requests == []
    assert main(shlex.split(command)) == 0
    assert "fake returns" in execute("00", models=[profile.name])["answer"]
    assert len(server.requests) == 7 * 8


def test_max_cost_is_needed_holds_and_resumes_and_no_key_is_sent(execute, server, monkeypatch):
    def billed():
        return sum(10 * (len(prompt) // 3) for prompt in server.prompts) / 1e6

    monkeypatch.setenv("OPENAI_API_KEY", "made-up-0123456789")
    options = {"input_price": 10, "output_price": 0}
    given = {"models": ["fake"], "base_url": server.url, "options": options}
    with pytest.raises(InputError, match="`max_cost=1`"):
        execute("00", **given)
    assert server.requests == []
    with pytest.raises(BudgetExceeded, match="Raise `max_cost`"):
        execute("00", **given, max_cost=0.1)
    assert 0.05 < (first := billed()) <= 0.1
    lab = execute("00", **given, max_cost=1)["lab"]
    assert len(set(server.prompts)) == len(server.prompts) == 7 * 8
    assert server.keys == {"Bearer none"}
    assert lab.client.budget.spent == pytest.approx(billed() - first)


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


def export(path, seed):
    rng, prices = random.Random(seed), [100.0]
    for _ in range(59):
        prices.append(round(prices[-1] * rng.uniform(0.97, 1.03), 2))
    path.parent.mkdir(exist_ok=True)
    market_of(prices).series().rename("open").to_csv(path)
    return str(path)


@pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")
def test_own_prices_reach_every_section_under_the_protocol_and_keep_their_files(execute, tmp_path):
    first = execute("14", prices=export(tmp_path / "a/btc.csv", 1))
    second = execute("14", prices=export(tmp_path / "b/btc.csv", 2), protocol="released")
    assert first["lab"].study.name != second["lab"].study.name
    assert second["mine"].costs.overdraft and not first["mine"].costs.overdraft
    assert all(run.prices == second["mine"].prices[-31:] for run in second["results"].runs)
    (table,) = first["lab"].out.glob("*verdict_btc_*.csv")
    assert rows_of(table)[0]["data"] != "synthetic"


@pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")
def test_a_strategy_that_looks_ahead_gets_no_verdict(execute, tmp_path):
    path = export(tmp_path / "btc.csv", 1)
    market = fsra.read_market(path)

    def peeking(view):
        return 1 if market.prices[market.index(view.day) + 1] > view.price else -1

    names = execute("14", peeking, prices=path)
    assert "Look-ahead found" in names["found"][0] and "chance" not in " ".join(names["found"])
    assert not list(names["lab"].out.glob("*verdict*"))
