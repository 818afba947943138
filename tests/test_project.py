"""Promises about the repository itself."""

import ast
import re
import shlex
import tomllib

import pytest
from helpers import ROOT, rows_of

import fsra
from fsra.cli import main
from fsra.llm.records import needs
from fsra.llm.store import Store
from fsra.report.printed import published, splits, where

ORDER = [
    *("errors", "paths", "files", "progress", "protocol", "_moved"),
    *("market", "llm", "data", "baselines", "agents", "study", "run", "simulator", "lab"),
    *("report", "evidence", "audit", "collect", "batch", "cli", "__init__", "__main__"),
]


def test_each_part_imports_only_those_before_it():
    parts = set()
    for path in (ROOT / "fsra").rglob("*.py"):
        own = path.relative_to(ROOT / "fsra").parts[0].removesuffix(".py")
        parts.add(own)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fsra"):
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert ORDER.index(name) <= ORDER.index(own), f"{path.name} imports {name}"
    assert parts == set(ORDER)


def test_pip_and_conda_share_their_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    conda = re.findall(
        r"^ +- (?!python>)(\S+>=\S+)$", (ROOT / "environment.yml").read_text(), re.MULTILINE
    )
    wanted = project["dependencies"] + project["optional-dependencies"]["test"]
    assert sorted(re.sub("-base|python-", "", spec) for spec in conda) == sorted(wanted)


def test_the_sample_and_the_recordings_are_intact():
    assert main(["data", "verify"]) == 0
    assert main(["cache", "verify"]) == 0


def test_recordings_hold_only_replies_that_a_listed_run_uses():
    records = Store().recorded.values()
    used = {key for record in records for key in needs(record)}
    replies = [record for record in records if record["kind"] == "reply"]
    assert {r["key"] for r in records if r["kind"] in ("reply", "similarity")} == used
    origins = [record["provenance"] for record in replies]
    builds = {origin["fingerprint"] for origin in origins if origin["server"] == "llama.cpp"}
    assert {origin["fingerprint"] for origin in origins} == builds
    profiles = map(fsra.load_model, (ROOT / "data/models").glob("*.toml"))
    served_as = {model.name: model.served_as for model in profiles}
    assert all(reply["provenance"]["served_as"] == served_as[reply["model"]] for reply in replies)


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{p.name}" for p in sorted((ROOT / "docs").glob("*.md")))]
)
def test_the_docs_links_and_examples_work(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = (ROOT / page).read_text("utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert ((ROOT / page).parent / target).exists(), target
    names = {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    for line in re.findall(
        r"^fsra ((?:backtest data/sample|run .*--study sample).*)", text, re.MULTILINE
    ):
        assert main(shlex.split(line, comments=True)) == 0


def test_the_readme_maps_every_printed_table_to_a_file():
    listed = set(
        re.findall(r"`(\w+)`", (ROOT / "README.md").read_text("utf-8").partition("## Where")[2])
    )
    tables = {f"{row['paper']}_table_{row['table']}" for row in [*published(), *splits()]}
    assert len(tables) == 15
    assert tables <= listed <= {path.stem for path in (ROOT / "figures").iterdir()}


def described(*tables):
    rows = [row for table in tables for row in rows_of(ROOT / f"figures/{table}.csv")]
    return where(rows, protocol="described")


def shown(row):
    actions = "{buys}/{holds}/{sells}/{unreadable}".format(**row)
    return f"{float(row['total_return']):.2f} | {actions}"


@pytest.mark.parametrize(
    ("tables", "agents", "windows"),
    [
        ("fsra_table_3 fsra_table_4 fsra_table_5", ("fs_reasoning", "cryptotrade"), 6),
        (
            "cryptotrade_table_2 cryptotrade_table_3 cryptotrade_table_4 "
            "fsra_table_1 fsra_table_9 fsra_table_10",
            ("cryptotrade", "single_llm"),
            9,
        ),
    ],
)
def test_the_readme_shows_the_recorded_results(tables, agents, windows):
    readme = (ROOT / "README.md").read_text("utf-8")
    rows = described(*tables.split())
    held = {(row["asset"], row["regime"]): row for row in where(rows, strategy="buy_and_hold")}
    assert len(held) == windows
    for (asset, regime), window in held.items():
        cells = [f"{asset} {regime}", f"{float(window['total_return']):.2f}"]
        for agent in agents:
            if (agent, regime) != ("single_llm", "sideways"):  # the paper has no such table
                (row,) = where(rows, asset=asset, regime=regime, strategy=agent)
                cells.append(shown(row))
        assert f"| {' | '.join(cells)} |" in readme


@pytest.mark.parametrize("asset", ["BTC", "MSFT", "SPX"])
def test_the_readme_shows_the_memory_agent(asset):
    rows = where(described("investorbench_positions"), asset=asset)
    (held,) = where(rows, strategy="buy_and_hold")
    (agent,) = where(rows, strategy="investorbench", variant="full")
    cells = [asset, f"{float(held['total_return']):.2f}", shown(agent)]
    cells += [f"{float(row['cr']):.2f}" for row in (held, agent)]
    assert f"| {' | '.join(cells)} |" in (ROOT / "README.md").read_text("utf-8")


def test_only_the_cells_that_the_readme_names_are_not_recorded():
    missing = {
        (path.stem, row.get("asset"))
        for path in (ROOT / "figures").glob("*.csv")
        for row in rows_of(path)
        if {"not recorded", "not_recorded"} & set(row.values())
    }
    assert missing == {("investorbench_positions", a) for a in ("ETH", "HON", "JNJ", "UVV")}
