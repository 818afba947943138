"""Promises about the repository itself."""

import ast
import re
import runpy
import shlex
import tomllib

import pytest
from helpers import ROOT, rows_of

import fsra
import fsra.audit
from fsra.cli import main
from fsra.llm.records import needs
from fsra.llm.store import Store
from fsra.report.printed import published, splits, where

ORDER = [
    *("errors", "paths", "files", "progress", "protocol"),
    *("market", "llm", "data", "baselines", "agents", "study", "run", "simulator", "report"),
    *("lab", "evidence", "judging", "sharing", "audit", "cli", "__init__", "__main__"),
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
    assert sorted(re.sub("-base|python-(?=tzdata)", "", spec) for spec in conda) == sorted(wanted)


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
        r"^fsra ((?:(?:backtest|judge) data/sample|run .*--study sample).*)", text, re.MULTILINE
    ):
        assert main(shlex.split(line, comments=True)) == 0


def test_the_readme_maps_every_printed_table_to_a_file():
    listed = set(
        re.findall(r"`(\w+)`", (ROOT / "README.md").read_text("utf-8").partition("## Where")[2])
    )
    tables = {f"{row['paper']}_table_{row['table']}" for row in [*published(), *splits()]}
    assert len(tables) == 15
    assert tables <= listed <= {path.stem for path in (ROOT / "figures").iterdir()}


def test_the_generated_docs_are_up_to_date():
    pages = runpy.run_path(ROOT / "scripts/write_docs.py")["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert stale == [], "Run `python scripts/write_docs.py`."


@pytest.mark.parametrize("module", [fsra, fsra.report, fsra.evidence, fsra.audit])
def test_every_exported_name_has_a_docstring(module):
    exported = {name: getattr(module, name) for name in module.__all__}
    # A dataclass without one is given its signature instead.
    bare = [
        n for n, v in exported.items() if callable(v) and (v.__doc__ or f"{n}(").startswith(f"{n}(")
    ]
    assert bare == []


def test_each_row_that_is_not_recorded_has_no_number_and_gives_a_command():
    rows = [row for path in (ROOT / "figures").glob("*_table_*.csv") for row in rows_of(path)]
    rows += rows_of(ROOT / "figures/investorbench_positions.csv")
    for row in where(rows, source="not recorded"):
        assert (row["total_return"], row["note"][:9]) == ("", "fsra run ")
