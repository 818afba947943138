"""What a user takes to a paper: their own tables, a benchmark, a risk-free rate and the methods."""

import json
import re
import shlex
from dataclasses import replace
from datetime import date, timedelta
from itertools import pairwise
from statistics import fmean, linear_regression, pstdev

import pandas as pd
import pytest
from helpers import FREE, ROOT, column, market_of, playing, rows_of

import fsra
from fsra import evidence, report
from fsra.cli import main
from fsra.errors import InputError

PRICES = [100, 102, 101, 105, 104, 108, 107, 111]  # from Friday, 1 March 2024
SAMPLE = ROOT / "data/sample/prices.csv"


def index_file(file, first=date(2024, 2, 26), days=19, without=(), name="SPX.csv"):
    """An exchange's opens, which are 1,000 and the square of the day of the month."""
    every = (first + timedelta(days=n) for n in range(days))
    lines = [f"{d},{1000 + d.day**2}\n" for d in every if d.weekday() < 5 and d.day not in without]
    return file("Date,Open\n" + "".join(lines), name)


def held(prices=PRICES, **options):
    return fsra.backtest(market_of(prices), playing([1] + [0] * 9), costs=FREE, **options)


def daily(values):
    return [after / before - 1 for before, after in pairwise(values)]


def test_a_benchmark_keeps_its_last_price_over_a_weekend(file):
    run = held(benchmark=index_file(file))
    index = [1001, 1001, 1001, 1016, 1025, 1036, 1049, 1064]
    assert run.metrics["benchmark_return"] == pytest.approx(100 * (1064 / 1001 - 1))
    assert run.metrics["buy_and_hold_return"] == pytest.approx(11)
    assert run.metrics["beta"] == pytest.approx(linear_regression(daily(index), daily(PRICES))[0])
    assert re.search(r"Buy and hold: +11.00%\n +Benchmark: +6.29% \(SPX\)", repr(run))
    assert run.entries == held().entries


@pytest.mark.parametrize(
    ("shape", "day"),
    [
        ({"first": date(2024, 3, 4)}, "2024-03-01"),
        ({"days": 11}, "2024-03-08"),
        ({"without": (26, 27, 28, 29, 1), "first": date(2024, 2, 19), "days": 26}, "2024-03-01"),
    ],
)
def test_a_benchmark_that_lacks_days_is_refused(file, shape, day):
    with pytest.raises(InputError, match=f"SPX has no price for {day}"):
        held(benchmark=index_file(file, **shape))


def test_a_window_may_end_on_the_weekend_after_a_benchmark_ends(file):
    run = held(PRICES[:3], benchmark=index_file(file, days=5))
    assert run.metrics["benchmark_return"] == 0


def test_a_benchmark_is_refused_before_a_reply_is_bought(live, server, file):
    with pytest.raises(InputError, match="does not cover"):
        live(benchmark=index_file(file)).run("news_only", regimes="bull")
    assert not server.requests


@pytest.mark.parametrize("rate", ["5%", " 5 % ", "0.05", 0.05])
def test_the_rate_is_yearly_and_enters_the_sharpe_ratio(rate):
    excess = [own - (1.05 ** (1 / 365) - 1) for own in daily(PRICES)]
    run = held(risk_free=rate)
    assert run.metrics["sharpe"] == pytest.approx(fmean(excess) / pstdev(excess))
    assert run.metrics["annual_sharpe"] == pytest.approx(run.metrics["sharpe"] * 365**0.5)
    assert run.metrics["alpha"] == pytest.approx(0, abs=1e-9)
    assert run.metrics.keys() == held().metrics.keys()
    assert "risk-free rate of 5% a year" in repr(run)


@pytest.mark.parametrize("rate", [4, "0.5", "four", "nan", "inf%", "-100%", ""])
def test_a_rate_in_doubt_is_refused(rate):
    with pytest.raises(InputError, match=r"percent sign|4% or 0\.04"):
        fsra.Lab(risk_free=rate)


def test_the_flags_and_a_study_give_the_same_numbers(file, capsys):
    file(SAMPLE.read_text(), "index.csv")
    head = f'format = 2\n[assets.X]\nprices = "{SAMPLE.as_posix()}"\n'
    head += "windows.test = [2025-04-01, 2025-05-01]\n"
    terms = '[experiment]\nfee = 0.001\nbenchmark = "index.csv"\nrisk_free = "4%"\n'
    plain, stated = file(head, "plain.toml"), file(head + terms, "stated.toml")
    flags = ["--fee", "0.001", "--benchmark", plain.with_name("index.csv"), "--risk-free", "0.04"]
    days = ["--start", "2025-04-01", "--end", "2025-05-01"]
    found = []
    for words in (
        ["run", "macd", "--study", stated],
        ["run", "macd", "--study", plain, *flags],
        ["backtest", SAMPLE, "--strategy", "macd", *days, *flags],
    ):
        assert main([*map(str, words), "--json"]) == 0
        printed = json.loads(capsys.readouterr().out)
        run = printed[0] if words[0] == "run" else printed
        found.append([run[key] for key in ("sharpe", "benchmark_return", "risk_free", "costs")])
    opens = pd.read_csv(SAMPLE, index_col="date").open
    assert found[0] == found[1] == found[2]
    assert found[0][1] == pytest.approx(100 * (opens["2025-05-01"] / opens["2025-04-01"] - 1))
    assert (found[0][2], found[0][3]["fee"]) == (0.04, 0.001)


def test_a_bundle_replays_with_its_benchmark_rate_and_fee(file, tmp_path):
    benchmark = file(SAMPLE.read_text(), "index.csv")
    lab = fsra.Lab(fee=0.001, benchmark=benchmark, risk_free="4%")
    fsra.bundle(lab, tmp_path / "b.zip", "sma", with_data=True)
    expected = [run.metrics for run in lab.run("sma")]
    benchmark.unlink()
    replay = fsra.replay_bundle(tmp_path / "b.zip")
    assert not replay.differences
    for run, metrics in zip(replay.results, expected, strict=True):
        assert run.metrics == pytest.approx(metrics, nan_ok=True)


def test_a_missing_run_is_recorded_under_the_same_fee():
    (missing,) = fsra.Lab(models="nobody", fee=0).run("news_only", regimes="bull")
    words = shlex.split(missing.command)
    assert float(words[words.index("--fee") + 1]) == 0


def test_a_table_and_a_plot_set_the_benchmark_beside_buy_and_hold(file):
    lab = fsra.Lab(benchmark=index_file(file, date(2025, 4, 1), 25), risk_free="4%")
    results = lab.run(["sma", "buy_and_hold"], regimes="bull")
    table = report.results_table(results, lab.study, "SYN")
    assert [*map(str, column(table, "Strategy"))] == ["Buy and hold", "Benchmark, SPX", "SMA"]
    assert column(table, "Return %")[1].text == f"{100 * (1289 / 1081 - 1):.2f}"
    assert "4\\% a year" in table.to_latex()
    line = report.equity_plot(results, lab.study, "SYN").figure.axes[0].lines[-1]
    assert line.get_ydata()[-1] == pytest.approx(100 * (1289 / 1081 - 1))
    assert lab.out != fsra.Lab().out


@pytest.mark.paper_data
@pytest.mark.parametrize(
    ("kind", "strategies", "options"),
    [
        ("main", ["sma", lambda view: 0.1], {}),
        ("main", ["sma"], {"fee": 0}),
        ("main", ["sma"], {"risk_free": "4%"}),
        ("agent_ablation", ["fs_reasoning", "fs_reasoning:no_news"], {}),
        ("agent_ablation", ["cryptotrade", "cryptotrade:no_reflection"], {}),
    ],
)
def test_a_users_table_has_no_printed_row_and_no_papers_name(kind, strategies, options):
    lab = fsra.Lab("fsra", "nobody", **options)
    results = lab.run(strategies, "BTC", "bull")
    table = report.results_table(results, lab.study, "BTC", kind)
    assert (table.name, len(table.frame)) == (f"fsra_{kind}_BTC", len(strategies))
    assert not re.search("'s Table|Printed|Ours", table.to_latex())
    asked = report.results_table(results, lab.study, "BTC", kind, beside_printed=True)
    assert "printed" in set(asked.frame.source)


@pytest.mark.paper_data
def test_a_kit_strategys_name_does_not_make_a_users_strategy_the_papers(file):
    def sma(view):
        return 0.1

    def name_of_table(strategy, **options):
        lab = fsra.Lab("fsra", "nobody", **options)
        return report.results_table(lab.run(strategy, "BTC", "bull"), lab.study, "BTC").name

    agent = fsra.load_agent("fs_reasoning")
    edited = file((ROOT / "fsra/agents/prompts/fs_trade.txt").read_text() + "!", "fs_trade.txt")
    assert name_of_table("fs_reasoning") == name_of_table(agent) == "fsra_table_3"
    assert name_of_table("fs_reasoning", prompts=edited.parent) == "fsra_main_BTC"
    for own in (replace(agent, history_days=9), sma, fsra.Rule("sma", {"window": 2})):
        assert name_of_table(own) == "fsra_main_BTC"


def test_a_kit_table_takes_the_users_name_and_caption():
    lab = fsra.Lab()
    table = report.results_table(lab.run("sma"), lab.study, "SYN")
    lab.save(table, "mine", "My results", "My note.")
    latex = (lab.out / "mine.tex").read_text()
    assert r"\caption{My results (synthetic data)}\label{tab:mine}" in latex
    assert "My note." in latex
    assert len(rows_of(lab.out / "mine.csv")) == 3


def test_the_methods_say_what_was_run(live):
    lab = live(repeats=2, temperature=0.7, fee=0.001, risk_free="3%")
    methods = lab.run(["news_only", "sma"], regimes="bull").methods()
    for words in (
        "news_only and sma on SYN from 2025-04-09 to 2025-04-17, on synthetic data",
        "a fee of 0.1 percent",
        "fake made 16 decisions in 2 runs of each agent and window (temperature 0.7",
        "risk-free rate of 3",
    ):
        assert words in methods.paragraph
    cited = (ROOT / "CITATION.cff").read_text()
    author, title = re.findall(r"\{\{(.+)\}\}", methods.bibtex)
    assert f"name: {author}\n" in cited and f'title: "{title}"' in cited


@pytest.mark.parametrize(
    ("strategy", "regimes", "cited"),
    [
        ("buy_and_hold", None, []),
        ("macd", "bull", ["phipson2010", "holm1979"]),
        ("macd", None, ["nelson1993", "holm1979"]),
    ],
)
def test_the_methods_cite_only_the_tests_that_were_made(strategy, regimes, cited):
    results = fsra.Lab().run(strategy, regimes=regimes)
    assert re.findall(r"@\w+\{(\w+),", results.methods()) == ["fsra", *cited]
    assert results.methods() == results.methods(evidence.summary(results))


def test_the_methods_cite_no_test_of_selection_for_a_basket_of_one(sample):
    results = fsra.Results((fsra.backtest(fsra.Basket({"SYN": sample}), "equal_weight"),))
    assert "MacKinnon" not in results.methods()


def test_the_methods_of_a_comparison_cite_its_interval():
    results = fsra.Lab().run(["sma", "macd"])
    assert "lazarus2018" in results.methods(evidence.compare(results, "sma")).bibtex
    with pytest.raises(InputError, match="No run has a result"):
        fsra.Results().methods()


def test_the_recall_probe_prints_its_score_and_no_return(server, capsys):
    words = ["run", "recall_probe", "--regime", "bull", "--model", "fake", "--base-url", server.url]
    assert main(words) == 0
    printed = capsys.readouterr().out
    assert "Recall of prices" in printed and "Total return" not in printed
    assert main([*words, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["recall"]["asked"] == 8
