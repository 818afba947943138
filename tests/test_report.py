import csv
import io
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from itertools import pairwise

import pytest
from fake_server import completion
from helpers import column

import fsra
from fsra import report
from fsra.report.plot import canvas
from fsra.report.printed import where

HOSTILE = r"=1+1 <script>x</script> $a_b$ \input{x} 50% & ~ [é] 比特"


def tags_and_text(html):
    tags, text = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = text.append
    parser.feed(html)
    return tags, "".join(text)


def small_plot():
    with canvas("Small", 2) as figure:
        figure.subplots().plot([1, 2])
    return report.Plot("small", figure)


def test_best_and_runner_up_are_marked():
    lab = fsra.Lab()
    results = lab.run(fsra.RULES, regimes="bull")
    cells = column(report.results_table(results, lab.study, "SYN"), "Return %")
    marks = {cell.mark: float(cell.text) for cell in cells if cell.mark}
    best, second, *_ = sorted(
        {round(run.metrics["total_return"], 2) for run in results}, reverse=True
    )
    assert marks == {"best": best, "second": second}


def test_two_models_give_rows_for_both_and_ablations_count_changed_days(live):
    lab = live(["fake", "other"])
    results = lab.run(["cryptotrade", "cryptotrade:no_reflection"], regimes="bull")
    table = report.results_table(results, lab.study, "SYN", "reflection")
    assert [cell.more for cell in column(table, "Strategy")] == ["fake", "other"] * 3
    full, less = results.select(model="other")
    changed = sum(a != b for a, b in zip(full.actions, less.actions, strict=True))
    assert (
        where(table.to_dicts(), model="other", variant="no_reflection")[0]["days_changed"]
        == changed
        > 0
    )
    (decrease,) = where(table.to_dicts(), model="other", variant="decrease")
    assert decrease["total_return"] == full.metrics["total_return"] - less.metrics["total_return"]
    assert {record["data"] for record in table.to_dicts()} == {"synthetic"}


def test_a_missing_run_says_so_with_its_command():
    lab = fsra.Lab("sample", "nobody")
    table = report.results_table(lab.run(["sma", "single_llm"]), lab.study, "SYN")
    for text in (table.to_html(), table.to_latex(), table.to_csv()):
        assert "not recorded" in text
        assert "fsra run single" in text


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


def test_outside_text_stays_text(live, server):
    server.respond, server.models = (lambda body, _: completion(body, HOSTILE)), [HOSTILE]
    lab = live(HOSTILE)
    results = lab.run("news_split", regimes="reasoning")
    table, run = report.results_table(results, lab.study, "SYN"), results.one()
    for shown in (
        table,
        run,
        run.trace(0),
        results,
        report.explore(run),
    ):
        tags, text = tags_and_text(shown._repr_html_())
        assert "script" not in tags
        assert HOSTILE in text
    assert next(csv.DictReader(io.StringIO(table.to_csv())))["model"] == f"'{HOSTILE}"
    assert r"\input" not in table.to_latex()
    assert lab.out.parent.name == "runs"


@pytest.mark.extras
def test_any_text_in_any_layout_compiles(tmp_path):
    rows = [{"[a": "[b", HOSTILE: HOSTILE, "gap": "not recorded", "blank": None}] * 2
    grouped = {"[a": (HOSTILE, "[a"), HOSTILE: (HOSTILE, HOSTILE), "gap": "*", "blank": ("*", "")}
    layouts = [{}, {"columns": grouped}, {"sections": HOSTILE}, {"rows": [False, False]}]
    tables = [report.Table("x", HOSTILE, rows, [HOSTILE], **own).to_latex() for own in layouts]
    tables.append(report.Table("x", "Nothing", []).to_latex())
    body = "\\clearpage\n".join(tables)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{preamble}\n{body}\\end{{document}}", encoding="utf-8")
    words = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    result = subprocess.run(
        words, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False
    )
    assert result.returncode == 0, result.stdout[-2000:]


def test_a_trace_hides_third_party_inputs_until_asked(server, sample):
    market = fsra.Market("X", sample.days, sample.prices, sample.statistics, sample.news)
    run = fsra.backtest(
        market,
        "fs_reasoning",
        "2025-02-02",
        "2025-02-03",
        model="fake",
        client=fsra.Client(server.url),
    )
    hidden, shown = (run.trace("2025-02-02", show)._repr_html_() for show in (None, True))
    for private in ("Theft at Cinder Row", f"{run.entries[0].price:.2f}"):
        assert private in shown
        assert private not in hidden
    assert all(call.reply.text in hidden for call in run.calls)


def test_the_lanes_of_positions_have_names_that_differ_and_do_not_overlap():
    lab = fsra.Lab()
    agents = ["cryptotrade", "fs_reasoning"]
    results = lab.run([*agents, *(f"{agent}:no_reflection" for agent in agents)], regimes="bull")
    plot = report.equity_plot(results, lab.study, "SYN")
    plot.figure.draw_without_rendering()
    labels = plot.figure.axes[1].get_yticklabels()
    assert len({label.get_text() for label in labels}) == 4
    boxes = [label.get_window_extent() for label in labels]
    assert all(upper.y0 > lower.y1 for upper, lower in pairwise(boxes))


def test_a_figure_that_is_changed_after_saving_is_laid_out_again(tmp_path):
    plot = small_plot()
    plot.save(tmp_path)
    (axes,) = plot.figure.axes
    left = axes.get_position().x0
    axes.set_ylabel("A label\nof four\nshort\nlines")
    plot.save(tmp_path)
    assert axes.get_position().x0 > left + 0.03


@pytest.mark.parametrize("make", [small_plot, lambda: report.removals_table("cryptotrade")])
def test_saving_where_no_folder_can_be_gives_a_clear_error(make, file):
    with pytest.raises(fsra.errors.InputError, match=r"Cannot write .*choose another folder"):
        make().save(file("") / "out")


def test_a_figure_can_be_saved_without_its_title(tmp_path):
    plot = small_plot()
    plot.untitled().save(tmp_path)
    assert (plot.untitled().figure.get_suptitle(), plot.figure.get_suptitle()) == ("", "Small")
    assert (tmp_path / "small_untitled.pdf").exists()
