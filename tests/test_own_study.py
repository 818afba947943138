"""A newcomer's way: a workspace, their own files, the installed package and JupyterLab."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from browser import chromium, jupyterlab
from experiments import write_experiment
from fake_server import with_tools
from helpers import ROOT, command, market_of, rows_of

import fsra
from fsra import paths
from fsra.cli import main
from fsra.cli.notebooks import every, find
from fsra.errors import InputError
from fsra.report.plot import NO_IMAGES


def test_init_overwrites_nothing_and_notebooks_share_the_workspace(tmp_path, monkeypatch):
    (tmp_path / "study.toml").write_text("mine")
    assert main(["init", str(tmp_path)]) == main(["init", str(tmp_path)]) == 0
    assert (tmp_path / "study.toml").read_text() == "mine"
    assert len(list((tmp_path / "notebooks").iterdir())) == len(every())
    monkeypatch.delenv("FSRA_CACHE")
    monkeypatch.chdir(tmp_path / "notebooks")
    assert paths.working_cache() == tmp_path.resolve() / "cache/work"


def test_the_readme_leads_from_an_empty_folder_to_a_verdict(tmp_path, monkeypatch, capsys):
    section = (ROOT / "README.md").read_text("utf-8").partition("## Your own")[2]
    lines = re.findall(r"^fsra (.*)", section.split("```")[1], re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    for line in lines:
        assert main(shlex.split(line, comments=True)) == 0, line
    assert "points a year is ruled out" in capsys.readouterr().out


def test_an_own_agent_in_a_few_lines(tmp_path, server, capsys):
    (tmp_path / "sceptic.txt").write_text("Doubt this about {asset}.\n\n{news}\n\n{answer}")
    (tmp_path / "mine.py").write_text(
        "from fsra import Agent, Role\n"
        "sceptic = Agent('sceptic', [Role('trade', 'sceptic', ['news'])])"
    )
    words = ["run", str(tmp_path / "mine.py"), "--regime", "bull", "--model", "fake", "--json"]
    words += ["--prompts", str(tmp_path)]
    assert main([*words, "--base-url", server.url]) == 0
    assert json.loads(capsys.readouterr().out)[0]["strategy"] == "sceptic"
    assert [prompt[:21] for prompt in server.prompts] == ["Doubt this about SYN."] * 8


def test_a_short_history_is_explained():
    market = market_of([1, 1.1, 1.2, 1.3])
    with pytest.raises(InputError, match="short at first, and had 1 of its prices"):
        fsra.backtest(market, lambda view: view.history(3)[-3] / 10)
    with pytest.raises(ZeroDivisionError):  # which no later start would cure
        fsra.backtest(market, lambda view: 1 / (1 - view.elapsed))


def test_a_function_that_returns_nothing_is_not_called_unreadable():
    said = repr(fsra.backtest(market_of([1, 1.1, 1.2]), lambda view: None))
    assert "2 with nothing returned" in said and "unreadable" not in said


def test_a_relative_path_says_where_it_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError) as refusal:
        fsra.read_market("data/absent.csv")
    assert str(tmp_path) in str(refusal.value)


@pytest.mark.extras
def test_a_study_of_prices_alone_runs_through_every_notebook(tmp_path):
    header, *rows = (ROOT / "data/sample/prices.csv").read_text().splitlines()
    weekdays = [row for n, row in enumerate(rows[-98:]) if n % 7 not in (4, 5)]
    (tmp_path / "my prices.csv").write_text("\n".join([header, *weekdays]))
    first, last = weekdays[20][:10], weekdays[-1][:10]
    (tmp_path / "mine.toml").write_text(
        f'[assets."A&B/C"]\nkind = "stock"\nprices = "my prices.csv"\n'
        f"windows.spring = [{first}, {last}]"
    )
    words = ["reproduce", "--study", "mine.toml", "-p", "markets", "2"]
    result = command(*words, cwd=tmp_path, **{NO_IMAGES: "1"})
    assert result.returncode == 0, result.stderr
    rows = rows_of(tmp_path / "figures/runs/mine_markets_2/mine_main_a-b-c.csv")
    assert {row["source"] for row in rows} == {"recomputed", "not recorded"}


@pytest.mark.extras
def test_the_installed_package_works_outside_the_checkout(tmp_path, live):
    """pip builds the wheel from a git address, so it has only the files that git keeps."""

    def run(*words, cwd=tmp_path, **env):
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("FSRA", "PYTHONPATH"))}
        done = subprocess.run(
            words, cwd=cwd, env=clean | env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done

    pip, site, empty = [sys.executable, "-m", "pip"], tmp_path / "site", tmp_path / "empty"
    repository = tmp_path / "repository"
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns(".*", "downloads", "work"))
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *words, cwd=repository)
    wanted = f"git+{repository.as_uri()}"
    run(*pip, "install", "--no-deps", "--target", site, wanted)
    empty.mkdir()
    outside = {"cwd": empty, "PYTHONPATH": str(site), "FSRA_DATA_MIRROR": os.devnull}
    assert str(site) in run(sys.executable, "-c", "import fsra; print(fsra)", **outside).stdout
    before = set(site.rglob("bundle/**/*"))
    run(sys.executable, site / "bin/fsra", "reproduce", "03", "09", **outside, **{NO_IMAGES: "1"})
    rows = rows_of(empty / "figures/runs/sample/sample_main_syn.csv")
    assert {row["source"] for row in rows} == {"recomputed", "recorded"}
    finished = live(None, write_experiment(tmp_path / "mine"))
    finished.run()
    fsra.bundle(finished, empty / "b.zip", with_data=True)
    words = ["reproduce", "--study", "b.zip", "--check"]
    assert "tables equal" in run(sys.executable, site / "bin/fsra", *words, **outside).stdout
    run(sys.executable, site / "bin/fsra", "init", **outside)
    assert (empty / "prompts/fs_trade.txt").exists()
    said = run(sys.executable, site / "bin/fsra", "--help", **outside).stdout
    assert str(site / "fsra/bundle/README.md") in said
    assert {site / "fsra/bundle/README.md", site / "fsra/bundle/docs/reproducing.md"} <= before
    assert set(site.rglob("bundle/**/*")) == before


@pytest.fixture
def jupyter(tmp_path, server):
    """The address of the quickstart in JupyterLab. Its model is live, so that progress shows."""
    text = find("00").read_text("utf-8").replace("smollm3-3b", "fake")
    notebook = json.loads(text.replace("base_url = None", f"base_url = '{server.url}'"))
    for cell in notebook["cells"]:
        cell |= {"outputs": [], "execution_count": None} if cell["cell_type"] == "code" else {}
    (tmp_path / "quickstart.ipynb").write_text(json.dumps(notebook))
    with jupyterlab(tmp_path) as address:
        yield address("quickstart.ipynb")


@pytest.mark.extras
def test_the_quickstart_renders_in_jupyterlab(jupyter):
    from playwright.sync_api import expect

    with chromium() as browser:
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.set_default_timeout(120_000)
        page.goto(jupyter)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        errors.clear()  # those of JupyterLab's own start are not the notebook's
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        outputs = page.locator(".jp-OutputArea-output")
        expect(outputs.last).to_contain_text("files are in figures/", timeout=120_000)
        text = "\n".join(outputs.all_inner_texts())
        assert "uncached calls" in text and "Traceback" not in text and not errors
        assert re.search(r"Model: (\d+)/\1 calls", text)
        assert outputs.locator("table", has_text="Total return").count() == 1
        widths = outputs.locator("img").evaluate_all("all => all.map(img => img.naturalWidth)")
        assert len(widths) == 2 and min(widths) > 300
        day = outputs.locator("details:has(> summary)").filter(has_text="Scripted").first
        expect(day.get_by_text("Scripted").last).to_be_hidden()
        day.locator("summary").first.click()
        expect(day.get_by_text("Scripted").first).to_be_visible()


def test_the_readme_s_agent_is_bought_once_and_then_replayed(tmp_path, monkeypatch, server):
    readme = (ROOT / "README.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agent.py").write_text(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    (line,) = re.findall(r"^fsra (run agent.py.*)", readme, re.MULTILINE)
    words = shlex.split(line.replace("gpt-6-luna", "fake"), comments=True)
    server.respond = with_tools
    assert main(["init"]) == 0
    assert main([*words, "--base-url", server.url, "--price", "1", "1"]) == 0
    assert main(words[:-2]) == 0  # without the cap, nothing may be bought
    assert len(server.requests) == 16  # two windows of eight days
