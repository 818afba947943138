"""That figures draw what their tables say, and that tables, answers and the explorer are right."""

import re
import subprocess
import sys

import pytest
from fake_server import completion
from helpers import ROOT, column

import fsra
from fsra import audit, report
from fsra.errors import InputError
from fsra.report import answers
from fsra.report.grid import MATCH


def test_each_figure_draws_its_own_numbers():
    lab = fsra.Lab()
    results = lab.run([*fsra.RULES, "cryptotrade"])
    assert report.ends_agree(report.equity_plot(results, lab.study, "SYN"), results)
    agent = results.select(strategy="cryptotrade", regime="bull")
    assert report.positions_agree(report.position_plot(agent, lab.study), agent)
    lines = report.splits_plot(lab.study).lines
    for row in report.splits_tables(lab.study)[0].records:
        first, last = lines[f"SYN {row['split']}"]
        assert 100 * (last / first - 1) == pytest.approx(row["trend_recomputed"])
    card = audit.scorecard({})
    assert {name: sum(bars) for name, bars in audit.scorecard_plot(card).lines.items()} == {
        "not_run": 268
    }


def test_more_agents_than_colours_are_told_apart():
    lab = fsra.Lab()
    removed = ["no_reflection", "no_fact_reasoning", "no_subjectivity_reasoning", "no_statistics"]
    agents = ["fs_reasoning", "cryptotrade", "single_llm", *(f"fs_reasoning:{r}" for r in removed)]
    (legend,) = report.equity_plot(lab.run(agents, regimes="bull"), lab.study, "SYN").figure.legends
    assert len({(line.get_color(), line.get_linestyle()) for line in legend.get_lines()}) == 7


def test_three_released_ablations_cannot_change_a_decision():
    records = report.removals_table("fs_reasoning").records
    assert [r["wiring"] for r in records if not r["can_change_a_decision"]] == ["released"] * 3


def test_a_figure_can_be_saved_without_its_title(tmp_path):
    plot = report.splits_plot(fsra.load_study("sample"))
    plot.untitled().save(tmp_path)
    assert (plot.untitled().figure.get_suptitle(), bool(plot.figure.get_suptitle())) == ("", True)
    assert (tmp_path / "sample_splits_untitled.pdf").exists()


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
    assert answers.reproduction([table_3])[0].startswith(
        f"{sum(marked)} of the 10 printed rule rows"
    )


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


def test_an_answer_is_computed_from_the_runs():
    lab = fsra.Lab()
    results = lab.run(["fs_reasoning", "fs_reasoning:no_reflection"], regimes="bear")
    full, less = results.runs
    changed = sum(a != b for a, b in zip(full.actions, less.actions, strict=True))
    text = repr(report.answer(lab, answers.ablations(results), answers.beside_holding(results)))
    assert (f"changes {changed} of 8 decisions" if changed else "changes no decision") in text
    assert f"returns {full.metrics['total_return']:+.1f}% in a falling window" in text
    assert text.endswith(f"files are in figures/runs/{lab.out.name}/.")


def test_any_day_can_be_a_case(live):
    lab = live()
    results = lab.run_pairs([("news_split", lab.day("SYN", "2025-04-10"))])
    assert [str(entry.day) for entry in results.one().entries] == ["2025-04-10", "2025-04-11"]
    assert "2025-04-10" in report.case_table(results, lab.study).caption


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
