"""`fsra reproduce`: what it plans, how it runs a batch, and what `--check` notices."""

import csv
import json
import re
import shutil
import sys
import time
from contextlib import suppress

import nbformat
import psutil
import pytest
from helpers import command, rows_of

import fsra
from fsra import paths
from fsra.cli import main
from fsra.cli.batch import execute
from fsra.cli.notebooks import default_out, every, is_replay, plan
from fsra.cli.reproduce import differences
from fsra.errors import FsraError, InputError
from fsra.llm.client import Tally
from fsra.report.plot import NO_IMAGES

QUICKSTART = every()[0]


@pytest.fixture(autouse=True)
def no_images(monkeypatch):
    """nbval's run of each notebook draws them."""
    monkeypatch.setenv(NO_IMAGES, "1")


@pytest.fixture
def replay(monkeypatch, tmp_path):
    """Runs notebooks of one cell as if they were the kit's, so that their kernels are forked."""
    monkeypatch.setattr(paths, "NOTEBOOKS", tmp_path)

    def replay(*cells, cores):
        monkeypatch.setattr("os.cpu_count", lambda: cores)
        for number, code in enumerate(reversed(cells)):  # a replay starts with the last
            write_notebook(tmp_path / f"{number:02}_own.ipynb", code)
        execute(plan([], {}), tmp_path / "out", {})

    return replay


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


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
    index = (out / "report/index.html").read_text("utf-8")
    (skill,) = [part for part in index.split("<section") if "11_skill_or_luck" in part][:1]
    assert skill.count("<li>[Synthetic data]") == skill.count("<li>") > 0
    assert command("reproduce", "--check", **nowhere).returncode == 1


def test_check_names_the_one_table_that_changed(tmp_path):
    words = ["reproduce", "03", "--study", "sample", "--out", tmp_path / "out"]
    assert command(*words, PYTHONHASHSEED="1").returncode == 0
    table = tmp_path / "out/sample_main_syn.csv"
    rows = rows_of(table)
    rows[0]["total_return"] += "1"
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    before, result = contents(tmp_path / "out"), command(*words, "--check", PYTHONHASHSEED="2")
    assert result.returncode == 1
    assert re.findall(r"(\S+) (?:differs|is not|was not)", result.stderr) == [table.name]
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
    execute({write_notebook(tmp_path / "{a}.ipynb", code): {}}, tmp_path / "{b}", {})
    assert (tmp_path / "{b}/notebooks/{a}.ipynb").exists()


def test_a_notebook_of_a_replay_sees_nothing_of_the_one_before(replay):
    code = """
import os, matplotlib.pyplot as plt, pandas as pd, fsra.llm.store
recorded = fsra.llm.store.Store().recorded
assert recorded and "LEFT" not in os.environ and plt.rcParams["font.size"] == 10
assert pd.get_option("display.max_columns") == 20 and "inline" in plt.get_backend()
recorded.clear()
os.environ["LEFT"], plt.rcParams["font.size"] = "1", 3
"""
    replay(code, code, cores=1)


def test_a_kernel_that_dies_is_reported(replay):
    with pytest.raises(FsraError, match="01_own: its kernel died"):
        replay("import os; os._exit(1)", "1", cores=1)


@pytest.mark.parametrize("copies", [1, 2], ids=["launched", "forked"])
def test_a_killed_batch_leaves_no_process(tmp_path, copies):
    started = tmp_path / "started"
    for number in range(copies):
        code = f"open({str(started)!r}, 'w').close(); import time; time.sleep(3600)"
        write_notebook(tmp_path / f"{number:02}_own.ipynb", code)
    run = f"import fsra.cli; fsra.paths.NOTEBOOKS = fsra.paths.Path({str(tmp_path)!r})"
    with psutil.Popen([sys.executable, "-c", f"{run}; fsra.cli.main(['reproduce'])"]) as process:
        while not started.exists():
            assert process.poll() is None
            time.sleep(0.05)
        left = process.children(recursive=True)
        process.kill()
    assert len(left) >= copies
    for _ in range(600):
        if not any(map(is_alive, left)):
            return
        time.sleep(0.1)
    for child in filter(is_alive, left):
        child.kill()
    pytest.fail("Some processes outlived the batch.")


def is_alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_check_notices_a_table_that_appears_or_vanishes(tmp_path):
    for folder, name in (("new", "a.csv"), ("old", "b.csv")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).touch()
    assert len(differences(tmp_path / "new", tmp_path / "old", whole=True)) == 2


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
        ({}, True),
        ({"max_cost": 0}, False),
        ({"base_url": "http://127.0.0.1:1/v1"}, False),
        ({"options": {"live": True}}, False),
        ({"max_cost": 0, "options": {"live": False}}, True),
        ({"options": {"train": True}}, False),
    ],
)
def test_only_replays_run_side_by_side(given, expected):
    assert is_replay(plan(["03", "07"], given)) == expected


def test_a_user_s_notebooks_run_in_their_order(tmp_path):
    assert not is_replay(plan(["03", shutil.copy(QUICKSTART, tmp_path)], {}))


def test_no_notebook_starts_after_one_has_failed(replay, tmp_path):
    with pytest.raises(FsraError, match=r"failed with ZeroDivisionError.*_own\.ipynb"):
        replay("1 / 0", "1", cores=1)
    assert [path.stem for path in tmp_path.glob("out/notebooks/*")] == ["01_own"]


def test_parameters_get_their_notebook_s_types():
    given = {"max_cost": "5", "show_inputs": "false", "assets": "BTC,ETH", "study": "20240301"}
    results, case = plan(["3", "reasoning_case_study"], given).values()
    assert results.items() >= {"max_cost": 5, "study": "20240301"}.items()
    assert results["assets"] == ["BTC", "ETH"]
    assert case["show_inputs"] is False
    assert "show_inputs" not in results
