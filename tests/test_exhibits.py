"""That figures draw what their tables say, and that tables, answers and the explorer are right."""

import re
import subprocess
import sys
from statistics import fmean

import pytest
from fake_server import completion
from helpers import ROOT, column

import fsra
from fsra import report
from fsra.errors import InputError
from fsra.report.tables import MATCH


def test_a_plot_draws_the_numbers_of_its_table():
    lab = fsra.Lab()
    results = lab.run([*fsra.RULES, "cryptotrade"])
    panels = report.equity_plot(results, lab.study, "SYN").figure.axes
    regimes = lab.study.regimes("SYN")
    for regime, top, bottom in zip(regimes, panels, panels[len(regimes) :], strict=False):
        own = results.select(regime=regime)
        for run, gains, held in zip(own, top.lines, bottom.lines, strict=True):
            assert gains.get_ydata()[-1] == pytest.approx(run.metrics["total_return"])
            assert fmean(held.get_ydata()[:-1]) == pytest.approx(100 * run.metrics["mean_exposure"])


def test_more_lines_than_colours_are_told_apart(live):
    lab = live(["fake", "other"])
    rules = [fsra.Rule("sma", {"window": n}) for n in range(2, 13)]
    results = lab.run([*rules, "news_only", "single_llm"], regimes="reasoning")
    (legend,) = report.equity_plot(results, lab.study, "SYN").figure.legends
    assert len({(line.get_color(), line.get_linestyle()) for line in legend.get_lines()}) == 15


def test_three_released_ablations_cannot_change_a_decision():
    records = report.removals_table("fs_reasoning").to_dicts()
    assert [r["wiring"] for r in records if not r["can_change_a_decision"]] == ["released"] * 3


@pytest.fixture
def table_3():
    lab = fsra.Lab("fsra")
    results = lab.run(fsra.RULES, "BTC", protocol="released") + lab.run(fsra.RULES, "BTC")
    return report.results_table(results, lab.study, "BTC")


@pytest.mark.paper_data
def test_rows_that_equal_the_print_are_marked_and_counted(table_3):
    printed, ours = (column(table_3, "Return %", g) for g in ("Printed", "Ours, as released"))
    marked = [MATCH in cell.note for cell in ours]
    assert marked == [bool(b.text) and a.text == b.text for a, b in zip(printed, ours, strict=True)]
    rules = report.reproduced([table_3]).query("strategy in @fsra.RULES")
    assert (len(rules), rules.released.sum()) == (10, sum(marked))


@pytest.mark.paper_data
def test_latex_has_a_label_one_number_and_a_choice_of_columns(table_3):
    latex = table_3.only("Printed", "Ours, as released", "Return %").to_latex()
    assert (
        r"\caption{Main results, BTC (FS-ReasoningAgent's Table 3)}\label{tab:fsra_table_3}"
        in latex
    )
    assert "Strategy & Return \\% & Return \\% \\\\" in latex
    with pytest.raises(InputError, match="Did you mean 'Sharpe'"):
        table_3.only("Sharp")


@pytest.mark.extras
def test_the_main_tables_keep_7_points_and_fit_a_page_of_two_columns(tmp_path):
    names = [f"fsra_table_{n}" for n in (1, 3, 4, 5, 6, 7, 9, 10)]
    names += [f"cryptotrade_table_{n}" for n in (2, 3, 4, 5)]
    tables = "\\clearpage\n".join((ROOT / f"figures/{n}.tex").read_text("utf-8") for n in names)
    measuring = (
        r"\renewcommand\resizebox[3]{\sbox0{#3}\typeout{SIZE \the\wd0\space\the\linewidth}#3}"
    )
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{preamble}{measuring}\n{tables}\\end{{document}}")
    words = ["pdflatex", "-interaction=nonstopmode", "all.tex"]
    log = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    sizes = [
        8 * float(room) / float(width) for width, room in re.findall(r"SIZE (\S+?)pt ?(\S+)pt", log)
    ]
    assert dict(zip(names, (size >= 7 for size in sizes), strict=True)) == dict.fromkeys(
        names, True
    )
    assert "Float too large" not in log


def test_repeats_that_are_not_recorded_do_not_hide_the_one_that_is():
    lab = fsra.Lab(repeats=3)
    results = lab.run("fs_reasoning", regimes="bull")
    table = report.results_table(results, lab.study, "SYN")
    assert column(table, "Return %")[0].text == f"{results.runs[0].metrics['total_return']:.2f}"
    assert any("--repeats 3" in note for note in table.notes)


def test_the_explorer_has_every_day_and_role_and_can_be_searched(live):
    results = live(["fake", "other"]).run("news_split", regimes="bull")
    run = results.runs[0]
    frame = report.explore(run).frame
    assert list(frame) == [
        "price",
        "next_move",
        "position",
        "action",
        "fact",
        "subjectivity",
        "trade",
    ]
    assert frame["action"].tolist() == run.actions
    assert frame["next_move"].iloc[0] == pytest.approx(100 * (run.prices[1] / run.prices[0] - 1))
    words = run.decisions[3].calls["trade"].reply.text[:20].upper()
    assert report.explore(run, search=words).frame.index.tolist() == [frame.index[3]]
    assert report.explore(run, search="nowhere").frame.empty
    assert len(report.explore(results).frame) == 16
    with pytest.raises(InputError, match="Pick one window"):
        report.explore(fsra.Lab().run("sma"))


def test_the_explorer_leads_with_the_decision_and_marks_cuts_news_and_matches(live, server):
    def respond(body, _):
        if '"Action:"' in body["messages"][0]["content"]:
            return completion(body, "A Ripe & fine day. Action: 1")
        return completion(body, "So far", "length")

    server.respond = respond
    run = live(settings={"report_tokens": 20}).run("news_split", regimes="bull").one()
    html = report.explore(run, search="ripe &", day="2025-04-09")._repr_html_()
    assert re.findall(r"<b>(\w+)</b> <small>(.*?)<", html) == [
        ("trade", ""),
        ("fact", "cut at the token limit"),
        ("subjectivity", "cut at the token limit"),
        ("news", ""),
    ]
    assert "<mark>Ripe &amp;</mark>" in html
    assert "Inquiry into Fernhollow" in html
    assert "Fernhollow" not in report.explore(run, show_inputs=False)._repr_html_()
    assert "0 of 8 days mention" in report.explore(run, search="subjectivity")._repr_html_()


def test_the_explorer_renders_markdown_and_loads_nothing(live, server):
    reply = "**Bold** ![x](http://a.test/i.png) [y](javascript:alert(1)) <img src=x onerror=z>"
    server.respond = lambda body, _: completion(body, reply)
    html = report.explore(live().run("news_only", regimes="reasoning"))._repr_html_()
    assert "<strong>Bold</strong>" in html
    assert not re.search("<img|<a ", html)


def test_a_mistake_in_a_notebook_is_one_line():
    code = "import fsra; fsra.Lab(repeat=3)"
    words = [sys.executable, "-m", "IPython", "--colors=nocolor", "--HistoryManager.enabled=False"]
    shown = subprocess.run([*words, "-c", code], capture_output=True, text=True, check=False)
    (line,) = (shown.stdout + shown.stderr).strip().splitlines()
    assert "Did you mean 'repeats'" in line
