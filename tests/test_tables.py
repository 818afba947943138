"""Tables: a saved DataFrame, the table of results, and their LaTeX."""

import csv
import io
import re
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from fake_server import completion
from helpers import ROOT, column, rows_of

import fsra
from fsra import report
from fsra.errors import InputError
from fsra.report.printed import where
from fsra.report.tables import MATCH

HOSTILE = r"=1+1 <script>x</script> $a_b$ \input{x} 50% & ~ [é] 比特"


@pytest.fixture
def lab(tmp_path):
    return fsra.Lab("sample", out=tmp_path)


def test_a_frame_keeps_its_index_and_values_and_is_marked_as_synthetic(lab):
    frame = pd.DataFrame(
        {
            "gain": [1.23456, np.nan],
            "days": pd.array([3, None], "Int64"),
            "won": [True, False],
            "start": pd.to_datetime(["2024-01-02", None]),
        },
        pd.Index(["a", "b"], name="rule"),
    )
    table = lab.save(frame, "gains", "Gains", "A note.")
    assert (lab.out / "gains.csv").read_text().splitlines() == [
        "data,rule,gain,days,won,start",
        "synthetic,a,1.2346,3,yes,2024-01-02",
        "synthetic,b,,,no,",
    ]
    for text in (table.to_html(), (lab.out / "gains.tex").read_text()):
        assert all(part in text for part in ("Gains (synthetic data)", "A note.", "1.23"))
    assert lab.save(frame, "gains", "Gains", data="printed").caption == "Gains"


def test_the_layout_changes_what_is_shown_and_never_the_file(lab):
    frame = pd.DataFrame({"asset": ["A", "B", "A"], "p": [0.0123, 0.5, 1.0], "more": [1, 2, 3]})
    layout = {"columns": {"p": ("Test", "P")}, "sections": "asset", "formats": {"p": ".3f"}}
    table = lab.save(frame, "p", **layout)
    assert repr(table).split()[3:] == ["Test", "P", "A", "0.012", "1.000", "B", "0.500"]
    assert [row["more"] for row in rows_of(lab.out / "p.csv")] == ["1", "2", "3"]
    some = lab.save(frame, "p", rows=frame.more > 2)
    assert (len(some.shown), len(some.frame)) == (1, 3)
    pivot = lab.save(frame.pivot_table(["p"], "more", "asset"), "pivot")
    assert list(pivot.shown) == [("", "More"), ("P", "A"), ("P", "B")]
    assert list(pivot.frame) == ["data", "more", "p_A", "p_B"]


def test_a_count_stays_whole_and_a_p_value_is_never_zero():
    rows = [{"days": 3, "gain": 1.0, "gain_low": -1.0, "gain_high": 2.0, "gain_p": 1e-5}]
    rows.append({"gain": np.nan})
    formats = {"gain": "interval", "gain_p": "p"}
    shown = {"columns": ["days", "gain", "gain_p", "absent"], "drop_empty": True}
    table = report.Table("t", "T", rows, formats=formats, **shown)
    assert table.to_csv().splitlines()[1:] == ["3,1.0000,-1.0000,2.0000,1.0e-05", ",,,,"]
    assert table.shown.to_numpy().tolist() == [
        ["3", "1.00 [-1.00, 2.00]", "<0.001"],
        ["", "undefined", ""],
    ]


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame(columns=["gain"])])
def test_an_empty_frame_is_saved(lab, frame):
    assert "Gains" in lab.save(frame, "gains").to_html()
    assert "Gain<" in lab.save(frame, "gains", columns=["gain"], sections="asset").to_html()


@pytest.mark.parametrize(
    ("thing", "more", "message"),
    [
        (pd.DataFrame({"gain": [1]}), {}, "a name"),
        (pd.DataFrame({"gain": [1]}), {"name": "x", "columns": ["gian"]}, "gain"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {"name": "x"}, "same name"),
        ([1, 2], {"name": "x"}, "Cannot save a list"),
    ],
)
def test_what_cannot_be_saved_is_refused_with_the_cure(lab, thing, more, message):
    with pytest.raises(fsra.FsraError, match=message):
        lab.save(thing, **more)


def test_saving_where_no_folder_can_be_gives_a_clear_error(file):
    with pytest.raises(InputError, match=r"Cannot write .*choose another folder"):
        report.Table("x", "Nothing", []).save(file("") / "out")


def test_outside_text_stays_text(live, server):
    server.respond, server.models = (lambda body, _: completion(body, HOSTILE)), [HOSTILE]
    lab = live(HOSTILE)
    results = lab.run("news_split", regimes="reasoning")
    table, run = report.results_table(results, lab.study, "SYN"), results.one()
    own = lab.save(pd.DataFrame({HOSTILE: [HOSTILE]}), "text", HOSTILE, HOSTILE)
    for shown in (table, own, run, run.trace(0), results, report.explore(run)):
        page = BeautifulSoup(shown._repr_html_(), "html.parser")
        assert HOSTILE in page.get_text() and not page.script
    assert next(csv.DictReader(io.StringIO(table.to_csv())))["model"] == f"'{HOSTILE}"
    assert rows_of(lab.out / "text.csv")[0][f"'{HOSTILE}"] == f"'{HOSTILE}"
    assert r"\input" not in table.to_latex() + own.to_latex()
    assert lab.out.parent.name == "runs"


def test_best_and_runner_up_are_marked(lab):
    results = lab.run(fsra.RULES, regimes="bull")
    cells = column(report.results_table(results, lab.study, "SYN"), "Return %")
    *_, second, best = sorted({round(run.metrics["total_return"], 2) for run in results})
    assert {c.mark: float(c.text) for c in cells if c.mark} == {"best": best, "second": second}


def test_two_models_give_rows_for_both_and_ablations_count_changed_days(live):
    lab = live(["fake", "other"])
    results = lab.run(["cryptotrade", "cryptotrade:no_reflection"], regimes="bull")
    table = report.results_table(results, lab.study, "SYN", "reflection")
    assert [cell.more for cell in column(table, "Strategy")] == ["fake", "other"] * 3
    full, less = results.select(model="other")
    _, ablation, decrease = where(table.records, model="other", data="synthetic")
    changed = sum(a != b for a, b in zip(full.actions, less.actions, strict=True))
    assert ablation["days_changed"] == changed > 0
    assert decrease["total_return"] == full.metrics["total_return"] - less.metrics["total_return"]


def test_what_is_not_recorded_says_so_with_its_command_and_hides_no_repeat():
    lab = fsra.Lab(repeats=3)
    results = lab.run(["fs_reasoning", "fs_reasoning:no_news"], regimes="bull")
    table = report.results_table(results, lab.study, "SYN")
    recorded = f"{results.runs[0].metrics['total_return']:.2f}"
    assert [cell.text for cell in column(table, "Return %")] == [recorded, "not recorded"]
    assert any("--repeats 3" in note for note in table.notes)
    for text in (table.to_html(), table.to_latex(), table.to_csv()):
        assert "not recorded" in text and "fsra run fs" in text


def test_two_windows_of_one_name_are_never_averaged(lab):
    bull, bear = lab.run("sma", regimes=["bull", "bear"])
    both = fsra.Results((bull, replace(bear, labels=replace(bear.labels, regime="bull"))))
    for show in (report.results_table, report.equity_plot):
        with pytest.raises(InputError, match="one name for different windows"):
            show(both, lab.study, "SYN")


def test_a_caveat_of_one_run_has_a_letter_and_one_of_every_run_has_none():
    lab = fsra.Lab()
    first, second = lab.run(["buy_and_hold", "macd"], regimes="bull")
    runs = replace(first, caveats=["Both."]), replace(second, caveats=["Both.", "One."])
    table = report.results_table(fsra.Results(runs), lab.study, "SYN")
    assert [cell.note for cell in column(table, "Return %")] == ["", "a"]
    assert {"(a) One.", "Both."} <= set(table.notes)


def test_unreadable_replies_and_spread_are_shown(live, server):
    server.respond = lambda body, _: completion(body, "Action: 1" if body["seed"] % 2 else "Hm")
    lab = live(repeats=2)
    table = report.results_table(lab.run("news_only", regimes="bull"), lab.study, "SYN")
    assert column(table, "B/H/S/U")[0].text == "4/0/0/4"
    assert "n=2" in column(table, "Return %")[0].text


def test_three_released_ablations_cannot_change_a_decision():
    records = report.removals_table("fs_reasoning").records
    assert [r["wiring"] for r in records if not r["can_change_a_decision"]] == ["released"] * 3


def test_a_models_gaps_are_left_out_and_said_once(lab):
    results = lab.run("fs_reasoning", regimes="bull")
    assert report.recorded(results) == (results, "")
    for model, kept in (("smollm2-360m", 1), ("gpt-4o", 2)):
        found = fsra.Lab("sample", model, repeats=2, out=lab.out).run(
            "news_only", None, "reasoning"
        )
        rest, gaps = report.recorded(found)
        assert len(rest) == kept
        assert gaps.endswith(found.missing[0].command)


@pytest.mark.paper_data
def test_rows_that_equal_the_print_are_marked_and_columns_can_be_chosen():
    lab = fsra.Lab("fsra")
    table = report.results_table(lab.run_beside_rules([], "BTC"), lab.study, "BTC")
    printed, ours = (column(table, "Return %", g) for g in ("Printed", "Ours, as released"))
    marked = [MATCH in cell.note for cell in ours]
    assert marked == [bool(b.text) and a.text == b.text for a, b in zip(printed, ours, strict=True)]
    rules = report.reproduced([table]).query("strategy in @fsra.RULES")
    assert (len(rules), rules.released.sum()) == (10, sum(marked))
    latex = table.only("Printed", "Ours, as released", "Return %").to_latex()
    assert r"BTC (FS-ReasoningAgent's Table 3)}\label{tab:fsra_table_3}" in latex
    assert r"Strategy & Return \% & Return \% \\" in latex
    with pytest.raises(InputError, match="Did you mean 'Sharpe'"):
        table.only("Sharp")


def compiled(tables, folder, start=""):
    """pdfLaTeX's log, for a paper of two columns with a page for each table."""
    first = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    pages = "\n\\clearpage\n".join([first + start, *tables, r"\end{document}"])
    (folder / "all.tex").write_text(pages, "utf-8")
    words = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "all.tex"]
    done = subprocess.run(words, cwd=folder, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


@pytest.mark.extras
def test_every_saved_table_compiles_and_so_does_any_text_in_any_layout(tmp_path):
    rows = [{"[a": "[b", HOSTILE: HOSTILE, "gap": "not recorded", "blank": None}] * 2
    grouped = {"[a": (HOSTILE, "[a"), HOSTILE: (HOSTILE, HOSTILE), "gap": "*", "blank": ("*", "")}
    layouts = [{}, {"columns": grouped}, {"sections": HOSTILE}, {"rows": [False, False]}]
    tables = [report.Table("x", HOSTILE, rows, [HOSTILE], **own).to_latex() for own in layouts]
    tables.append(report.Table("x", "Nothing", []).to_latex())
    tables += [path.read_text("utf-8") for path in ROOT.glob("figures/*.tex")]
    compiled(tables, tmp_path)
    assert (tmp_path / "all.aux").read_text().count(r"\newlabel{tab:") == len(tables) > 50


@pytest.mark.extras
def test_the_main_tables_keep_7_points_and_fit_a_page(tmp_path):
    names = [f"fsra_table_{n}" for n in (1, 3, 4, 5, 6, 7, 9, 10)]
    names += [f"cryptotrade_table_{n}" for n in (2, 3, 4, 5)]
    tables = [(ROOT / f"figures/{name}.tex").read_text("utf-8") for name in names]
    measure = r"\renewcommand\resizebox[3]{\sbox0{#3}\typeout{SIZE \the\wd0\space\the\linewidth}#3}"
    log = compiled(tables, tmp_path, measure)
    sizes = zip(names, re.findall(r"SIZE (\S+?)pt ?(\S+)pt", log), strict=True)
    assert [name for name, (width, room) in sizes if 8 * float(room) / float(width) < 7] == []
    assert "Float too large" not in log
