"""The notebooks: through papermill in batch, and through nbval against their committed outputs."""

import json
import re
import shutil
import subprocess
import sys
from functools import partial

import nbformat
import pytest
from helpers import ROOT, command, rows_of

import fsra
from fsra import batch
from fsra.batch import kernels, notebooks
from fsra.errors import FsraError
from fsra.llm.tally import Tally

QUICKSTART, *PAPER_NOTEBOOKS = notebooks.every()


def nbval(*paths):
    words = [
        "-m",
        "pytest",
        "--nbval",
        "--nbval-current-env",
        "-q",
        "-p",
        "no:cacheprovider",
        *paths,
    ]
    run = partial(subprocess.run, capture_output=True, text=True, cwd=paths[0].parent, check=False)
    result = run([sys.executable, *words])
    # Another test may take a port between nbval choosing it and the kernel opening it.
    return run(result.args) if "kernel_info" in result.stdout else result


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("path", notebooks.every(), ids=lambda path: path.stem)
def test_a_notebook_is_committed_with_its_outputs(path):
    """nbval compares nothing in a notebook that was never run."""
    code = [
        cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"
    ]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    assert not any(output.get("name") == "stderr" for cell in code for output in cell["outputs"])
    assert notebooks.defaults(path).keys() >= {"study", "models", "protocol"}


@pytest.mark.parametrize(
    "path",
    [QUICKSTART, *(pytest.param(path, marks=pytest.mark.paper_data) for path in PAPER_NOTEBOOKS)],
    ids=lambda path: path.stem,
)
def test_nbval_strict(path, tmp_path):
    result = nbval(path)
    assert result.returncode == 0, result.stdout[-4000:]
    for name, lines in batch.tables(next((tmp_path / "figures/runs").iterdir())).items():
        assert lines == (ROOT / "figures" / name).read_text("utf-8").splitlines(), name


def test_a_changed_number_fails_nbval(tmp_path):
    text = QUICKSTART.read_text("utf-8")
    text, in_tables = re.subn(r"(Total return\D+)(\d)", r"\g<1>9\2", text, count=2)
    text, in_plots = re.subn(r"(equity: \d+ numbers, checksum )\w+", r"\g<1>0", text)
    assert (in_tables, in_plots) == (2, 1)
    (tmp_path / "changed.ipynb").write_text(text, encoding="utf-8")
    assert "2 failed" in nbval(tmp_path / "changed.ipynb").stdout


def test_without_the_data_every_notebook_runs_on_the_sample(tmp_path):
    figures = tmp_path / "figures"
    figures.mkdir()
    (figures / "fsra_table_3.csv").write_text("kept")
    nowhere = {
        "FSRA_DATA_MIRROR": str(tmp_path / "none"),
        "FSRA_DOWNLOADS": str(tmp_path / "empty"),
    }
    result = command("reproduce", cwd=tmp_path, **nowhere)
    assert result.returncode == 0, result.stderr
    assert "data cannot be had" in result.stderr
    assert "0 model calls" in result.stderr
    assert contents(figures) == {"fsra_table_3.csv": b"kept"}
    out = figures / "runs/sample"
    rows = [row for path in out.glob("sample_*.csv") for row in rows_of(path)]
    assert {row["data"] for row in rows} == {"synthetic"}
    assert {row.get("source") for row in rows} == {None, "recomputed", "recorded"}
    pages = [path.read_text("utf-8") for path in (out / "report").iterdir()]
    assert len(pages) == len(notebooks.every()) + 1
    assert all(
        "synthetic data" in page and not re.search(r'(src|href)="http|<script', page)
        for page in pages
    )
    assert command("reproduce", "--check", **nowhere).returncode == 1


def test_check_passes_on_equal_tables_and_fails_on_a_changed_one(tmp_path):
    words = ["reproduce", "03", "--study", "sample", "--out", tmp_path / "out"]
    assert command(*words, PYTHONHASHSEED="1").returncode == 0
    assert command(*words, "--check", PYTHONHASHSEED="2").returncode == 0
    table = tmp_path / "out/sample_main_syn.csv"
    table.write_text(re.sub(r"(recomputed,-?\d+\.\d{3})\d", r"\1x", table.read_text(), count=1))
    before, result = contents(tmp_path / "out"), command(*words, "--check")
    assert (result.returncode, "sample_main_syn.csv differs" in result.stderr) == (1, True)
    assert contents(tmp_path / "out") == before


def test_check_notices_a_table_that_appears_or_vanishes(tmp_path):
    for folder, name in (("new", "a.csv"), ("old", "b.csv")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).touch()
    assert len(batch.differences(tmp_path / "new", tmp_path / "old", whole=True)) == 2


@pytest.mark.paper_data
@pytest.mark.parametrize("seed", ["1", "2"])
def test_the_main_tables_replay_exactly(tmp_path, seed):
    shutil.copytree(ROOT / "figures", tmp_path / "figures", ignore=shutil.ignore_patterns("runs"))
    result = command("reproduce", "03", "--check", PYTHONHASHSEED=seed)
    assert result.returncode == 0, result.stderr
    bull = [row for row in rows_of(ROOT / "figures/fsra_table_3.csv") if row["regime"] == "bull"]
    assert {row["strategy"] for row in bull if row["source"] == "recorded"} == {
        "cryptotrade",
        "fs_reasoning",
    }


def test_live_notebooks_share_one_estimate_and_one_cap(server):
    words = [
        "reproduce",
        "00",
        "05",
        "--study",
        "sample",
        "--model",
        "fake",
        "--base-url",
        server.url,
        "--price",
        "10",
        "0",
    ]
    # Both agents in two windows, with and without reflection. The first reflections are the same.
    assert command(*words, "--dry-run").stdout.startswith(f"{16 * (11 + 2) - 2} uncached calls")
    assert server.requests == []
    result = command(*words, "--max-cost", "0.2")
    assert (result.returncode, "05_reflection_ablation: Stopped at" in result.stderr) == (
        1,
        True,
    ), result.stderr
    assert "cache hits" in result.stderr
    assert 0.17 < sum(10 * (len(prompt) // 3) for prompt in server.prompts) / 1e6 <= 0.2


def test_labs_that_run_at_once_all_count(server, tmp_path):
    def lab():
        return fsra.Lab("sample", "fake", base_url=server.url, tally=tmp_path / "tally")

    first, second = lab(), lab()
    first.run("single_llm", regimes="bull")
    second.run("single_llm", regimes="bear")
    lab().run("news_only", regimes="bull")
    assert Tally(tmp_path / "tally").calls == len(server.prompts) == 3 * 8


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, 2),
        ({"max_cost": 0}, 1),
        ({"base_url": "http://127.0.0.1:1/v1"}, 1),
        ({"options": {"live": True}}, 1),
        ({"options": {"train": True}}, 1),
    ],
)
def test_only_replays_run_side_by_side(monkeypatch, given, expected):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    assert batch.workers(batch.plan([], given)) == expected


def test_a_user_s_notebooks_run_in_their_order(monkeypatch, tmp_path):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    own = shutil.copy(QUICKSTART, tmp_path)
    assert batch.workers(batch.plan(["03", str(own)], {})) == 1


def test_no_notebook_starts_after_one_has_failed(tmp_path):
    def task(name, code):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
        notebook.metadata.language_info = {"name": "python"}
        nbformat.write(notebook, tmp_path / f"{name}.ipynb")
        return kernels.Task(tmp_path / f"{name}.ipynb", tmp_path / f"{name}_copy.ipynb", {})

    tasks = [task("first", "1 / 0"), task("second", "1 / 0"), task("third", "1")]
    with pytest.raises(FsraError, match=r"failed with ZeroDivisionError.*_copy\.ipynb"):
        kernels.run_together(tasks, 2)
    assert [task.copy.exists() for task in tasks] == [True, True, False]


def test_parameters_get_their_notebook_s_types():
    given = {"max_cost": "5", "show_inputs": "false", "assets": "BTC,ETH", "study": "20240301"}
    main, case = batch.plan(["3", "reasoning_case_study"], given).values()
    assert (main["max_cost"], main["assets"], main["study"]) == (5, ["BTC", "ETH"], "20240301")
    assert case["show_inputs"] is False
    assert "show_inputs" not in main
