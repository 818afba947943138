"""Nothing of the user's is replaced, and each output is named for what it holds."""

import pytest
from helpers import market_of, rows_of

import fsra
from fsra import paths
from fsra.cli import main


def test_two_runs_keep_a_summary_each(tmp_path):
    for words in (["sma"], ["macd"], ["macd", "--protocol", "released"], ["macd"]):
        assert main(["run", *words, "--regime", "bull"]) == 0
    found = sorted((tmp_path / "cache").rglob("sample_summary.csv"))
    assert [rows_of(path)[0]["strategy"] for path in found] == ["macd", "macd", "sma"]
    assert found[-1].parent.name.startswith("sample_syn_bull_sma_")


def test_a_study_and_its_copy_write_to_a_folder_each(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = 'name = "mine"\n[assets.X]\nprices = "p.csv"'
    assert fsra.Lab(file(text, "cheap.toml")).out != fsra.Lab(file(text, "dear.toml")).out


def test_a_user_s_file_with_a_table_s_name_is_left_alone(tmp_path, capsys):
    (tmp_path / "sample_summary.csv").write_text("date,open\n2025-01-01,5")
    assert main(["run", "sma", "--regime", "bull", "--out", str(tmp_path)]) == 1
    assert (tmp_path / "sample_summary.csv").read_text() == "date,open\n2025-01-01,5"
    assert "not written by fsra" in capsys.readouterr().err


def test_long_names_that_differ_only_at_the_end_stay_apart():
    assert paths.slug("x" * 200, "a") != paths.slug("x" * 200, "b")


def test_a_log_names_runs_by_what_differs():
    lab = fsra.Lab("sample")
    results = lab.run("macd", None, "bull") + lab.run("macd", None, "bull", "released")
    assert list(results.log["run"].unique()) == ["macd (described)", "macd (released)"]
    assert list(results.runs[0].log["run"].unique()) == ["macd"]


@pytest.mark.parametrize("name", ["=1+1", "@SUM(A1)", " -2+3"])
def test_a_log_holds_no_formula(name):
    def strategy(view):
        return 0.5

    strategy.__name__ = name
    prices = market_of([1, 1.1, 1.2])
    log = fsra.backtest(fsra.Market(name, prices.days, prices.prices), strategy).log
    assert {*log["asset"], *log["run"]} == {f"'{name}"}


def test_a_frame_has_the_same_columns_with_no_run():
    lab = fsra.Lab("sample", "a-new-model")
    run = lab.run("sma", None, "bull")
    frames = [own.frame() for own in (run, fsra.Results(), lab.run("single_llm", None, "bull"))]
    assert list(frames[0].columns[11:-2]) == list(run.one().metrics)
    assert all(list(frame) == list(frames[0]) for frame in frames)
    assert all(frame.total_return.dtype == float for frame in frames)
