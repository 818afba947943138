"""Promises about the repository itself."""

import ast
import re
import shlex
import tomllib
from graphlib import TopologicalSorter

import pytest
from helpers import ROOT, rows_of

import fsra
from fsra.cli import main
from fsra.llm.records import needs
from fsra.llm.store import Store
from fsra.report.printed import published, splits, where

ORDER = [
    *("errors", "paths", "files", "progress", "protocol"),
    *("market", "llm", "data", "baselines", "agents", "study", "run", "simulator", "report"),
    *("lab", "evidence", "judging", "sharing", "audit", "cli", "__init__", "__main__"),
]


MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "fsra").rglob("*.py")
}


def imports_of(module):
    """The kit's modules that one imports, also late or for types alone."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fsra"):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in MODULES else node.module


def test_imports_run_down_the_folders_and_never_in_a_cycle():
    def rank(module):
        return ORDER.index(f"{module}.__init__".split(".")[1])

    graph = {module: set(imports_of(module)) for module in MODULES}
    upwards = [(own, other) for own in graph for other in graph[own] if rank(other) > rank(own)]
    assert upwards == []
    TopologicalSorter(graph).prepare()  # raises at a cycle, and names it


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
    "page",
    [
        "README.md",
        "cache/README.md",
        "CHANGELOG.md",
        *(f"docs/{p.name}" for p in sorted((ROOT / "docs").glob("*.md"))),
    ],
)
def test_the_docs_links_and_examples_work(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = (ROOT / page).read_text("utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    names = {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    for line in re.findall(
        r"^fsra ((?:(?:backtest|judge) data/sample|run .*--study sample).*)", text, re.MULTILINE
    ):
        assert main(shlex.split(line, comments=True)) == 0


def test_the_manual_maps_every_printed_table_to_a_file():
    page = (ROOT / "docs/reproducing.md").read_text("utf-8")
    listed = set(re.findall(r"`(\w+)`", page.partition("## Where")[2].partition("##")[0]))
    tables = {f"{row['paper']}_table_{row['table']}" for row in [*published(), *splits()]}
    assert len(tables) == 15
    assert tables <= listed <= {path.stem for path in (ROOT / "figures").iterdir()}


def test_the_readme_s_findings_are_those_of_the_saved_tables():
    def one(file, **keys):
        (row,) = where(rows_of(ROOT / f"figures/{file}.csv"), **keys)
        return {key: float(text) for key, text in row.items() if re.fullmatch(r"[-\d.]+", text)}

    agent = "FS-ReasoningAgent (SmolLM3-3B)"
    bound = one("fsra_summary", name=agent)
    claim = "It beats CryptoTrade on every asset and regime."
    lead = one("claims_leads", model="SmolLM3-3B", claim=claim)
    trend = one("fsra_behaviour", strategy=agent, driver="sign of the week's move")
    large = one("published_behaviour", strategy="CryptoTrade, GPT-3.5", driver="technical signals")
    reworded = one("fsra_rewording", variant="reworded")
    cue = one("planted_slopes", strategy=agent, cue="fact")
    readme = " ".join((ROOT / "README.md").read_text("utf-8").replace("−", "-").split())
    for words, row in {
        "at most {upper:.0f} points a year,** or {upper_after_fees:.0f} after": bound,
        "{lead:.1f} log points a window (90% interval {low:.1f} to {high:.1f})": lead,
        "{r2:.0%} of the variance of its actions (95% interval {low:.0%} to {high:.0%})": trend,
        "{r2:.0%} ({low:.0%} to {high:.0%}) of GPT-3.5's": large,
        "rewording one question changes {actions_changed:.0f}.": reworded,
        "a slope of {slope:.2f} (90% interval {low:.2f} to {high:.2f})": cue,
    }.items():
        assert words.format(**row) in readme


def test_each_row_that_is_not_recorded_has_no_number_and_gives_a_command():
    rows = [row for path in (ROOT / "figures").glob("*_table_*.csv") for row in rows_of(path)]
    rows += rows_of(ROOT / "figures/investorbench_positions.csv")
    for row in where(rows, source="not recorded"):
        assert (row["total_return"], row["note"][:9]) == ("", "fsra run ")
