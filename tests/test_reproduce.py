"""`fsra reproduce`: what it plans, where it writes, how it runs, and what `--check` notices."""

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
from fsra.cli.notebooks import every, execute
from fsra.cli.reproduce import default_out, is_replay, is_synthetic, plan, studies
from fsra.errors import FsraError, InputError
from fsra.llm.client import Tally
from fsra.report.plot import NO_IMAGES

QUICKSTART = every()[0]
WRITES_A_TABLE = "import pathlib; pathlib.Path(out, 'fsra_table_3.csv').write_text('mine')"


@pytest.fixture(autouse=True)
def no_images(monkeypatch):
    """nbval's run of each notebook draws them."""
    monkeypatch.setenv(NO_IMAGES, "1")


def write_notebook(path, code):
    cells = [nbformat.v4.new_code_cell("out = None\noptions = {}"), nbformat.v4.new_code_cell(code)]
    cells[0].metadata.tags = ["parameters"]
    notebook = nbformat.v4.new_notebook(cells=cells)
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def kit(monkeypatch, tmp_path):
    """Puts notebooks of one cell in place of the kit's, on one core. A replay starts at the end."""
    monkeypatch.setattr(paths, "NOTEBOOKS", tmp_path)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    return lambda *cells: [
        write_notebook(tmp_path / f"{number:02}_own.ipynb", code)
        for number, code in enumerate(cells)
    ]


@pytest.mark.parametrize("names", [["03"], pytest.param([], marks=pytest.mark.extras, id="all")])
def test_without_the_data_the_notebooks_run_on_the_sample(tmp_path, names):
    paths.figures().mkdir()
    (paths.figures() / "fsra_table_3.csv").write_text("kept")
    nowhere = {"FSRA_DATA_MIRROR": str(tmp_path / "none"), "FSRA_DOWNLOADS": str(tmp_path / "no")}
    result = command("reproduce", *names, cwd=tmp_path, **nowhere)
    assert result.returncode == 0, result.stderr
    assert "synthetic" in result.stderr and "synthetic" in result.stdout
    assert contents(paths.figures()) == {"fsra_table_3.csv": b"kept"}
    out = paths.figures() / "runs/sample"
    rows = [row for path in out.glob("sample_*.csv") for row in rows_of(path)]
    assert {row["data"] for row in rows} == {"synthetic"}
    sources = {row.get("source") for row in rows}
    assert {"recomputed", "recorded"} <= sources and "printed" not in sources
    pages = [path.read_text("utf-8") for path in (out / "report").glob("*.html")]
    assert len(pages) == len(names or every()) + 1
    assert all("synthetic" in page and 'src="http' not in page for page in pages)
    index = (out / "report/index.html").read_text("utf-8")
    main_results = next(part for part in index.split("<section") if "03_main" in part)
    assert main_results.count("<li>[Synthetic data]") == main_results.count("<li>") > 0
    assert command("reproduce", "--check", **nowhere).returncode == 1


def test_check_names_each_table_that_changed_appeared_or_vanished(kit, tmp_path, capsys):
    kit(f"{WRITES_A_TABLE}\nfor name in 'ab': pathlib.Path(out, name + '.csv').write_text('1')")
    kept, out = paths.figures(), tmp_path / "out"
    kept.mkdir()
    out.mkdir()
    for file in (kept / "fsra_table_3.csv", kept / "a.csv", kept / "gone.csv", out / "gone.csv"):
        file.write_text("1")
    (out / "latin.csv").write_bytes(b"\xe9")
    before = contents(kept)
    assert main(["reproduce", "--check", "--out", str(out)]) == 1
    found = re.findall(r"(\S+)\.csv (differs|is new|was not)", capsys.readouterr().err)
    assert found == [("b", "is new"), ("gone", "was not"), ("fsra_table_3", "differs")]
    assert (contents(kept), contents(out)["b.csv"]) == (before, b"1")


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


def test_studies_of_one_name_in_two_folders_get_two_folders(tmp_path):
    folders = set()
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "study.toml").write_text('[assets.X]\nprices = "p.csv"')
        planned = plan(["03"], {"study": str(tmp_path / name / "study.toml")})
        folders.add(default_out(planned).name)
    assert folders == {"a_study", "b_study"}


def test_a_report_with_any_real_data_is_not_called_synthetic():
    assert is_synthetic(plan(["00"], {}))
    assert is_synthetic(plan([], {"study": "sample"}))
    assert not is_synthetic(plan(["00", "04"], {}))
    assert not is_synthetic(plan(["00", "14"], {"prices": "acme.csv"}))


def test_own_prices_are_not_called_the_sample_and_their_reading_names_the_folder():
    planned = plan(["14"], {"prices": "acme.csv", "reading": {"kind": "stock"}})
    assert studies(planned) == []
    assert default_out(planned).name == "prices_acme-csv_reading_kind_stock"


def test_the_quickstart_keeps_the_model_that_its_text_names():
    assert plan(["00"], {})[QUICKSTART]["models"] is None
    for values in ({}, {"models": "smollm2-360m"}):
        assert default_out(plan(["08"], values)) == paths.figures()


def test_parameters_get_their_notebook_s_types():
    given = {"max_cost": "5", "show_inputs": "false", "assets": "BTC,ETH", "study": "20240301"}
    results, case = plan(["3", "reasoning_case_study"], given).values()
    assert results.items() >= {"max_cost": 5, "study": "20240301"}.items()
    assert results["assets"] == ["BTC", "ETH"]
    assert case["show_inputs"] is False
    assert "show_inputs" not in results


@pytest.mark.parametrize("name", ["03_main_results.ipynb", "03"])
def test_a_workspace_s_notebook_is_not_replaced_by_an_executed_copy(tmp_path, name):
    (tmp_path / "notebooks").mkdir()
    mine = shutil.copy(every()[3], tmp_path / "notebooks")
    with pytest.raises(InputError, match="replaced"):
        execute(plan([mine if name.endswith("ipynb") else name], {}), tmp_path)


def test_the_kernel_is_this_python_and_a_path_may_hold_braces(tmp_path, monkeypatch):
    other = tmp_path / "jupyter/kernels/python3"
    other.mkdir(parents=True)
    spec = {"argv": [str(tmp_path / "another_python")], "display_name": "", "language": "python"}
    (other / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    code = f"import sys; assert sys.executable == {sys.executable!r}"
    execute({write_notebook(tmp_path / "{a}.ipynb", code): {}}, tmp_path / "{b}")
    assert (tmp_path / "{b}/notebooks/{a}.ipynb").exists()


def test_a_notebook_of_a_replay_sees_nothing_of_the_one_before(kit, tmp_path):
    code = """
import os, matplotlib.pyplot as plt, pandas as pd, fsra.llm.store
recorded = fsra.llm.store.Store().recorded
assert recorded and "LEFT" not in os.environ and plt.rcParams["font.size"] == 10
assert pd.get_option("display.max_columns") == 20 and "inline" in plt.get_backend()
recorded.clear()
os.environ["LEFT"], plt.rcParams["font.size"] = "1", 3
"""
    kit(code, code)
    execute(plan([], {}), tmp_path / "out", is_replay=True)


@pytest.mark.parametrize("is_forked", [False, True])
@pytest.mark.parametrize(
    ("code", "said"),
    [("import os; os._exit(1)", "its kernel died"), ("1 / 0", r"ZeroDivisionError.*_own\.ipynb")],
)
def test_no_notebook_starts_after_a_failure(kit, tmp_path, capsys, code, said, is_forked):
    kit(code, code)
    with pytest.raises(FsraError, match=f"^0{is_forked:d}_own: .*{said}"):
        execute(plan([], {}), tmp_path / "out", is_replay=is_forked)
    assert capsys.readouterr().err.count("Running") == 1


@pytest.mark.parametrize("copies", [1, 2], ids=["launched", "forked"])
def test_a_killed_batch_leaves_no_process(kit, tmp_path, copies):
    started = tmp_path / "started"
    kit(*[f"open({str(started)!r}, 'w').close(); import time; time.sleep(3600)"] * copies)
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


def test_live_notebooks_share_one_estimate_and_one_cap(server):
    words = ["reproduce", "00", "05", "--study", "sample", "--model", "fake"]
    words += ["--base-url", server.url, "--price", "10", "0"]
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
