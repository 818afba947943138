import json
import subprocess
import sys

import pytest
from fake_server import completion
from helpers import FIXTURES, FSRA, ROOT, rows_of

from fsra.cli import main

YAHOO, SAMPLE = str(FIXTURES / "prices/yahoo.csv"), ROOT / "data/sample"
AGENT = [f"{SAMPLE}/prices.csv", "--news", f"{SAMPLE}/news.jsonl", "--strategy", "cryptotrade"]
AGENT += ["--stats", f"{SAMPLE}/statistics.csv", "--start", "2025-04-09", "--end", "2025-04-17"]


@pytest.fixture
def backtest(capsys):
    def run(*words):
        assert main(["backtest", *words, "--json"]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


def test_buy_and_hold(backtest):
    result = backtest(YAHOO, "--strategy", "buy_and_hold", "--fee", "0", "--end", "2024-03-12")
    assert result["total_return"] == pytest.approx(6.946527, abs=1e-6)
    assert result["actions"] == [1] + [0] * 10
    assert result.keys() >= {"daily_mean", "daily_std", "sharpe", "max_drawdown", "fees_paid"}


def test_a_fixed_parameter_and_an_undefined_sharpe_ratio(backtest):
    sma = [YAHOO, "--strategy", "sma"]
    assert backtest(*sma, "-p", "window", "2")["actions"][:3] == [0, 0.5, -0.5]
    assert backtest(*sma, "--end", "2024-03-02")["sharpe"] is None


def test_an_agent_is_estimated_run_and_replayed(backtest, server):
    assert backtest(*AGENT, "--model", "fake", "--base-url", server.url, "--dry-run")["calls"] == 32
    assert server.requests == []
    bought = backtest(*AGENT, "--model", "fake", "--base-url", server.url)
    assert backtest(*AGENT, "--model", "fake") == bought
    assert len(server.requests) == 32


def test_repeats_give_their_spread(backtest, server):
    server.respond = lambda body, _: completion(body, f"Action: {body['seed'] % 2}")
    result = backtest(*AGENT, "--model", "fake", "--base-url", server.url, "--repeats", "2")
    a, b = (run["total_return"] for run in result["repeats"])
    assert a != b
    assert result["total_return"] == pytest.approx((a + b) / 2)
    assert result["spread"]["total_return"] == pytest.approx(abs(a - b) / 2**0.5)


def test_trials_reach_the_verdict(backtest):
    words = [AGENT[0], "--strategy", "macd", "--start", "2025-04-01", "--verdict", "--trials", "2"]
    (row,) = backtest(*words)["verdict"]["rows"]
    assert row["adjusted_p"] == pytest.approx(min(1, 2 * row["timing_p"]))


def test_a_study_ends_with_one_table_that_is_saved(tmp_path, capsys):
    assert main(["run", "sma", "macd", "fs_reasoning", "--out", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Summary (synthetic data)" and len(lines) < 10
    rows = rows_of(tmp_path / "sample_summary.csv")
    assert main(["run", "sma", "--json"]) == 0
    totals = [run["total_return"] for run in json.loads(capsys.readouterr().out)]
    assert [row["strategy"] for row in rows] == ["sma", "macd", "fs_reasoning"]
    assert float(rows[0]["total_return"]) == pytest.approx(sum(totals) / 3, abs=1e-4)
    assert "MACD" in (tmp_path / "sample_summary.tex").read_text()


def test_against_takes_a_function_from_a_file(file, capsys):
    mine = file("def steady(view):\n    return 0.1\n", "mine.py")
    assert main(["run", "sma", "--against", str(mine), "--regime", "bull", "--json"]) == 0
    sma, steady = json.loads(capsys.readouterr().out)
    (row,) = sma["comparison"]
    assert row["against"] == "steady"
    assert row["lead"] == pytest.approx(sma["total_return"] - steady["total_return"])


def test_against_takes_a_model(server, capsys):
    server.respond = lambda body, _: completion(body, f"Action: {int(body['model'] == 'a')}")
    words = ["run", "single_llm", "--regime", "bull", "--base-url", server.url, "--json"]
    assert main([*words, "--model", "a", "--model", "b", "--against", "b"]) == 0
    a, b = json.loads(capsys.readouterr().out)
    assert a["summary"]["lead"] == pytest.approx(a["total_return"] - b["total_return"])


def test_a_plan_buys_nothing(backtest, server):
    found = backtest(*AGENT, "--model", "fake", "--base-url", server.url, "--edge", "0.002")
    assert (found["calls"], found["plan"]["rows"][0]["calls"], server.requests) == (32, 32, [])


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["backtest", YAHOO, "--strategy", "macdd"], "Did you mean 'macd'"),
        (["backtest", "absent.csv", "--strategy", "sma"], "Cannot read absent.csv"),
        (["backtest", YAHOO, "--strategy", "sma", "--start", "2030-01-01"], "no price for 2030"),
        (["backtest", YAHOO, "--strategy", "sma", "--start", "1 March"], "YYYY-MM-DD"),
        (["backtest", YAHOO, "--strategy", "sma", "--fee", "4"], "0.004 is 0.4%"),
        (["backtest", YAHOO, "--strategy", "sma", "-p", "window", "2.5"], "whole number"),
        (["backtest", YAHOO, "--strategy", "lstm"], "needs a validation window"),
        (["backtest", YAHOO, "--strategy", "fs_reasoning"], "is not recorded"),
        (["run", "sma", "--regime", "bul"], "Did you mean 'bull'"),
        (["run", "sma", "--trials", "0"], "Give 1 or more"),
        (["run", "sma", "--against", "sma"], "the only strategy"),
        (["run", "sma", "--against", "macdd"], "Did you mean 'macd'"),
        (["run", "sma", "--edge", "5"], "0.001 is 0.1%"),
        (["run", "sma", "--volatility", "0.02"], "Give --edge"),
        (["reproduce", "42"], "Unknown notebook"),
        (["reproduce", "03", "-p", "protcol", "released"], "Did you mean 'protocol'"),
        (["reproduce", "03", "-p", "protocol", "release"], "Did you mean 'released'"),
        (["reproduce", "03", "-p", "max_cost", "ten"], "must be a number"),
        (["reproduce", "06", "-p", "show_inputs", "nope"], "true or false"),
        (["reproduce", "03", "-p", "options", '{"repeat": 2}'], "Did you mean 'repeats'"),
        (["reproduce", "03", "-p", "options", '{"live": "false"}'], "live must be of type bool"),
        (["reproduce", "--study", "smaple"], "Did you mean 'sample'"),
    ],
)
def test_bad_input_gets_a_message_and_no_output(capsys, words, problem):
    assert main(words) == 1
    out, err = capsys.readouterr()
    assert (out, problem in err) == ("", True), err


def test_starting_imports_nothing_heavy():
    code = "import sys, fsra.cli; print(*{'pandas', 'openai', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_reader_that_stops_early_causes_no_traceback():
    words = [*FSRA, "backtest", YAHOO, "--strategy", "sma"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"BrokenPipe" not in process.stderr.read()


def test_a_mistake_in_a_notebook_is_one_line():
    code = "import fsra; fsra.Lab(repeat=3)"
    words = [sys.executable, "-m", "IPython", "--colors=nocolor", "--HistoryManager.enabled=False"]
    shown = subprocess.run([*words, "-c", code], capture_output=True, text=True, check=False)
    (line,) = (shown.stdout + shown.stderr).strip().splitlines()
    assert "Did you mean 'repeats'" in line
