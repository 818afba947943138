"""The notebooks: through papermill in batch, and through nbval against their committed outputs."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import nbformat
import psutil
import pytest
from helpers import FSRA, ROOT, command, rows_of

import fsra
from fsra import paths
from fsra.cli import kernels, main
from fsra.cli.batch import default_out, differences, execute, plan, tables, workers
from fsra.cli.notebooks import defaults, every
from fsra.errors import FsraError, InputError
from fsra.llm.client import Tally

QUICKSTART, *PAPER_NOTEBOOKS = every()


def nbval(notebook):
    words = [
        "-m",
        "pytest",
        "--nbval",
        "--nbval-current-env",
        "-q",
        "-p",
        "no:cacheprovider",
        notebook,
    ]
    run = partial(subprocess.run, capture_output=True, text=True, cwd=notebook.parent, check=False)
    result = run([sys.executable, *words])
    # Another test may take a port between nbval choosing it and the kernel opening it.
    return run(result.args) if "kernel_info" in result.stdout else result


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("path", every(), ids=lambda path: path.stem)
def test_a_notebook_is_committed_with_its_outputs(path):
    """nbval compares nothing in a notebook that was never run."""
    code = [
        cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"
    ]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    assert not any(output.get("name") == "stderr" for cell in code for output in cell["outputs"])
    assert defaults(path).keys() >= {"study", "models", "protocol"}


@pytest.mark.parametrize(
    "path",
    [QUICKSTART, *(pytest.param(path, marks=pytest.mark.paper_data) for path in PAPER_NOTEBOOKS)],
    ids=lambda path: path.stem,
)
def test_nbval_strict(path, tmp_path):
    result = nbval(path)
    assert result.returncode == 0, result.stdout[-4000:]
    for name, lines in tables(next((tmp_path / "figures/runs").iterdir())).items():
        assert lines == (ROOT / "figures" / name).read_text("utf-8").splitlines(), name


def test_a_changed_number_fails_nbval(tmp_path):
    """In a table, and in a plot, whose text form has a checksum of what it draws."""
    notebook = nbformat.read(QUICKSTART, 4)
    shown = [o.data for cell in notebook.cells for o in cell.get("outputs", ()) if "data" in o]
    table = next(data for data in shown if re.search(r"<td.*\d", data.get("text/html", "")))
    table["text/html"] = re.sub(r"\d", "9", table["text/html"])
    plot = next(data for data in shown if "image/png" in data)
    plot["text/plain"] = plot["text/plain"][:-1]
    nbformat.write(notebook, tmp_path / "changed.ipynb")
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
    assert "synthetic" in result.stderr
    assert "synthetic" in result.stdout
    assert contents(figures) == {"fsra_table_3.csv": b"kept"}
    out = figures / "runs/sample"
    rows = [row for path in out.glob("sample_*.csv") for row in rows_of(path)]
    assert {row["data"] for row in rows} == {"synthetic"}
    sources = {row.get("source") for row in rows}
    assert {"recomputed", "recorded"} <= sources
    assert "printed" not in sources
    pages = [path.read_text("utf-8") for path in (out / "report").glob("*.html")]
    assert len(pages) > len(every())
    assert all("synthetic" in page and not re.search(r'src="http', page) for page in pages)
    assert command("reproduce", "--check", **nowhere).returncode == 1


def test_check_passes_on_equal_tables_and_fails_on_a_changed_one(tmp_path):
    words = ["reproduce", "03", "--study", "sample", "--out", tmp_path / "out"]
    assert command(*words, PYTHONHASHSEED="1").returncode == 0
    assert command(*words, "--check", PYTHONHASHSEED="2").returncode == 0
    table = tmp_path / "out/sample_main_syn.csv"
    rows = rows_of(table)
    rows[0]["total_return"] += "1"
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    before, result = contents(tmp_path / "out"), command(*words, "--check")
    assert (result.returncode, table.name in result.stderr) == (1, True)
    assert contents(tmp_path / "out") == before


def write_notebook(path, code):
    cells = [nbformat.v4.new_code_cell("out = None\noptions = {}"), nbformat.v4.new_code_cell(code)]
    cells[0].metadata.tags = ["parameters"]
    notebook = nbformat.v4.new_notebook(cells=cells)
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)
    return path


WRITES_A_TABLE = "import pathlib; pathlib.Path(out, 'fsra_table_3.csv').write_text('mine')"


def test_check_with_no_tables_yet_says_that(tmp_path, capsys):
    assert main(["reproduce", "00", "--check"]) == 1
    own = write_notebook(tmp_path / "own.ipynb", WRITES_A_TABLE)
    (tmp_path / "another_notebook_s.csv").touch()
    assert main(["reproduce", str(own), "--check", "--out", str(tmp_path)]) == 1
    said = capsys.readouterr().err
    assert said.count("without --check") == 2
    assert "not reproduce" not in said


def test_a_user_s_notebook_leaves_the_reference_tables_alone(tmp_path):
    paths.figures().mkdir()
    (paths.figures() / "fsra_table_3.csv").write_text("kept")
    own = write_notebook(tmp_path / "03_main_results.ipynb", WRITES_A_TABLE)
    assert main(["reproduce", str(own)]) == 0
    assert contents(paths.figures()) == {"fsra_table_3.csv": b"kept"}
    assert [p.read_text() for p in paths.figures().glob("runs/*/*.csv")] == ["mine"]
    assert main(["reproduce", str(own), "--check"]) == 0


def test_a_copy_is_the_reference_until_its_code_is_edited(tmp_path):
    copy = shutil.copy(QUICKSTART, tmp_path)
    assert default_out(plan([copy], {})) == paths.figures()
    write_notebook(tmp_path / QUICKSTART.name, "fee = 2")
    assert default_out(plan([copy], {})).parent == paths.figures() / "runs"


def test_a_table_that_a_spreadsheet_holds_is_named_before_the_work(tmp_path, monkeypatch):
    def held(*_, **__):
        raise PermissionError  # as on Windows

    planned = plan(["00"], {})
    (tmp_path / "open.csv").touch()
    monkeypatch.setattr("pathlib.Path.open", held)
    with pytest.raises(InputError, match=r"open\.csv.*spreadsheet"):
        execute(planned, tmp_path, {})


def test_the_kernel_is_this_python_and_a_path_may_hold_braces(tmp_path, monkeypatch):
    other = tmp_path / "jupyter/kernels/python3"
    other.mkdir(parents=True)
    spec = {"argv": [str(tmp_path / "another_python")], "display_name": "", "language": "python"}
    (other / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    code = f"import sys; assert sys.executable == {sys.executable!r}"
    task = kernels.Task(write_notebook(tmp_path / "{a}.ipynb", code), tmp_path / "{b}.ipynb", {})
    kernels.run(task)
    assert task.copy.exists()


def test_a_killed_batch_leaves_no_process():
    words = [*FSRA, "reproduce", "03", "11", "--study", "sample"]
    with psutil.Popen(words, stderr=subprocess.DEVNULL) as process:
        kernel_count = min(2, os.cpu_count())
        while sum(map(is_kernel, left := process.children(recursive=True))) < kernel_count:
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    for _ in range(600):
        if not any(map(is_alive, left)):
            return
        time.sleep(0.1)
    for child in filter(is_alive, left):
        child.kill()
    pytest.fail("Some processes outlived the batch.")


def is_kernel(process):
    with suppress(psutil.Error):
        return "ipykernel_launcher" in process.cmdline()
    return False


def is_alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_check_notices_a_table_that_appears_or_vanishes(tmp_path):
    for folder, name in (("new", "a.csv"), ("old", "b.csv")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).touch()
    assert len(differences(tmp_path / "new", tmp_path / "old", whole=True)) == 2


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
    assert command(*words, "--dry-run").stdout.split()[0] == str(16 * (11 + 2) - 2)
    assert server.requests == []
    result = command(*words, "--max-cost", "0.2")
    assert (result.returncode, "--max-cost" in result.stderr) == (1, True), result.stderr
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
        ({"max_cost": 0, "options": {"live": False}}, 2),
        ({"options": {"train": True}}, 1),
    ],
)
def test_only_replays_run_side_by_side(monkeypatch, given, expected):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    assert workers(plan([], given)) == expected


def test_a_user_s_notebooks_run_in_their_order(monkeypatch, tmp_path):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    own = shutil.copy(QUICKSTART, tmp_path)
    assert workers(plan(["03", str(own)], {})) == 1


def test_no_notebook_starts_after_one_has_failed(tmp_path):
    def task(name, code):
        notebook = write_notebook(tmp_path / f"{name}.ipynb", code)
        return kernels.Task(notebook, tmp_path / f"{name}_copy.ipynb", {})

    tasks = [task("first", "1 / 0"), task("second", "1 / 0"), task("third", "1")]
    with pytest.raises(FsraError, match=r"failed with ZeroDivisionError.*_copy\.ipynb"):
        kernels.run_together(tasks, 2)
    assert [task.copy.exists() for task in tasks] == [True, True, False]


def test_parameters_get_their_notebook_s_types():
    given = {"max_cost": "5", "show_inputs": "false", "assets": "BTC,ETH", "study": "20240301"}
    results, case = plan(["3", "reasoning_case_study"], given).values()
    assert results.items() >= {"max_cost": 5, "study": "20240301"}.items()
    assert results["assets"] == ["BTC", "ETH"]
    assert case["show_inputs"] is False
    assert "show_inputs" not in results
