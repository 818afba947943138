"""Plots: that they draw the right numbers, and that any name can be read."""

import io
from itertools import pairwise
from statistics import fmean

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fsra
from fsra import report
from fsra.report.plot import NO_IMAGES, captioned

LONG = "a strategy whose name goes on " * 6


@pytest.fixture(autouse=True)
def lab(tmp_path):
    with plt.style.context(report.STYLE):
        yield fsra.Lab("sample", out=tmp_path)


def pixels(plot):
    return plt.imread(io.BytesIO(plot._repr_png_()))[..., :3]


def frame(*names):
    return pd.DataFrame({name: [1, n + 2] for n, name in enumerate(names)})


def test_a_plot_draws_the_numbers_of_its_table(lab):
    results = lab.run([*fsra.RULES, "cryptotrade"])
    panels = report.equity_plot(results, lab.study, "SYN").figure.axes
    regimes = lab.study.regimes("SYN")
    for regime, top, bottom in zip(regimes, panels, panels[len(regimes) :], strict=False):
        own = results.select(regime=regime)
        for run, gains, held in zip(own, top.lines, bottom.lines, strict=True):
            assert gains.get_ydata()[-1] == pytest.approx(run.metrics["total_return"])
            assert fmean(held.get_ydata()[:-1]) == pytest.approx(100 * run.metrics["mean_exposure"])


def test_the_lanes_of_positions_have_names_that_differ_and_do_not_overlap(lab):
    agents = ["cryptotrade", "fs_reasoning"]
    results = lab.run([*agents, *(f"{agent}:no_reflection" for agent in agents)], regimes="bull")
    plot = report.equity_plot(results, lab.study, "SYN")
    plot.figure.draw_without_rendering()
    labels = plot.figure.axes[1].get_yticklabels()
    assert len({label.get_text() for label in labels}) == 4
    boxes = [label.get_window_extent() for label in labels]
    assert all(upper.y0 > lower.y1 for upper, lower in pairwise(boxes))


def test_more_lines_than_colours_are_told_apart_and_so_are_protocols(live):
    lab = live(["fake", "other"])
    rules = [fsra.Rule("sma", {"window": n}) for n in range(2, 13)]
    many = lab.run([*rules, "news_only", "single_llm"], regimes="reasoning")
    for results, count in ((many, 15), (lab.run_beside_rules([], regimes="bull"), 10)):
        (legend,) = report.equity_plot(results, lab.study, "SYN").figure.legends
        assert len({(own.get_color(), own.get_linestyle()) for own in legend.get_lines()}) == count
    with pytest.raises(fsra.FsraError, match="Did you mean 'SYN'"):
        report.equity_plot(many, lab.study, "SYM")


def test_a_graph_has_a_panel_for_each_wiring_that_differs():
    agents = "fs_reasoning", fsra.load_agent("fs_reasoning")
    titles = [[axes.get_title() for axes in report.wirings_plot(own).figure.axes] for own in agents]
    assert titles == [["As described", "As released"], ["FS-ReasoningAgent"]]


def test_twenty_lines_differ_and_are_each_named_once(lab):
    plot = lab.save(pd.DataFrame(np.eye(20)).add_prefix("line ").plot(), "lines")
    (axes,), (legend,) = plot.figure.axes, plot.figure.legends
    assert len({(line.get_color(), line.get_linestyle()) for line in axes.lines}) == 20
    assert (len(legend.texts), axes.get_legend(), plt.get_fignums()) == (20, None, [])
    assert "synthetic data" in plot.figure.get_suptitle()


def test_every_name_is_in_the_legend_and_a_long_one_leaves_room_for_the_lines(tmp_path):
    axes = frame("_x", LONG, "$5 to $6").plot()
    axes.axhline(0)
    plot = captioned(axes, "names", "Returns")
    plot.save(tmp_path)
    (legend,) = plot.figure.legends
    named = {" ".join(text.get_text().split()) for text in legend.texts}
    assert named == {"_x", LONG.strip(), "$5 to $6"}
    assert legend.get_window_extent().width < plot.figure.bbox.width
    assert axes.get_position().height > 0.5


def test_the_axes_the_legend_and_a_note_lie_one_under_another(lab):
    figure, axes = plt.subplots()
    axes.plot([1, 2], color="#FF0000", label="A line")
    axes.set(facecolor="#00FF00")
    plot = lab.save(figure, "stacked", notes="A note.")
    figure.texts[-1].set_color("#0000FF")
    image = pixels(plot)
    red, green, blue = (np.nonzero((abs(image - pure) < 0.3).all(axis=2))[0] for pure in np.eye(3))
    assert green.max() + 20 < red.max() < blue.min() - 8  # the lowest red is the legend's


@pytest.mark.parametrize("kind", ["line", "barh", "area", "scatter"])
def test_a_plots_text_changes_with_any_number_that_it_draws(lab, kind):
    def text(last):
        frame = pd.DataFrame({"x": [1, 2], "y": [3, last]})
        return repr(report.Plot("p", frame.plot("x", "y", kind=kind).figure))

    assert text(4) == text(4) != text(4.01)
    plt.close("all")


@pytest.mark.filterwarnings("ignore:No installed font", "error:Glyph")
@pytest.mark.parametrize("kind", ["line", "barh"])
def test_chinese_names_are_never_boxes(kind):
    def drawn(name):
        axes = frame(name).plot() if kind == "line" else frame(name).T[0].plot.barh()
        return pixels(captioned(axes, "names", "Returns")).tobytes()

    assert drawn("动量") != drawn("均线")


@pytest.mark.filterwarnings("error")
def test_a_letter_that_the_usual_font_lacks_comes_from_another():
    plot = captioned(frame("\N{SCRIPT SMALL G}").plot(), "names", "Returns")
    pixels(plot)
    assert plot.figure.legends[0].texts[0].get_text() == "\N{SCRIPT SMALL G}"


def test_the_alt_text_says_what_is_drawn():
    plot = captioned(frame("SMA", "<MACD>").plot(ylabel="Return (%)"), "alt", "BTC in 2024")
    said = "BTC in 2024. Axes: Return (%). Legend: SMA; &lt;MACD&gt;."
    assert plot.to_html().startswith(f'<img alt="{said}" ')


def test_long_names_on_the_axes_are_whole_and_leave_room_for_the_bars():
    axes = frame(LONG, "short").T[0].plot.barh(xlabel="A long label " * 20)
    assert (pixels(captioned(axes, "bars", "Returns"))[:, [0, -1]] == 1).all()  # no ink at an edge
    assert axes.get_position().width > 0.35


def test_the_powers_on_a_logarithmic_axis_are_the_only_formulas():
    with plt.style.context("default"):
        axes = frame(r"$\nosuch$").plot(logy=True)
        pixels(captioned(axes, "log", r"$\nosuch$"))
    assert all(label.get_parse_math() for label in axes.get_yticklabels())


def test_a_saved_plot_is_drawn_and_laid_out_again_only_if_it_changed(lab, monkeypatch):
    draws, draw = [], Figure.draw
    monkeypatch.setattr(Figure, "draw", lambda *args: draws.append(draw(*args)))
    axes = frame("a").plot()
    plot = lab.save(axes, "once")
    before, left = pixels(plot), axes.get_position().x0
    assert len(draws) == 2
    lab.save(plot)
    axes.set(facecolor="black", ylabel="A label\nof four\nshort\nlines")
    assert pixels(plot).mean() < before.mean() - 0.3
    assert axes.get_position().x0 > left + 0.03


def test_a_plot_is_saved_without_its_title_or_if_asked_not_at_all(lab, monkeypatch):
    plot = captioned(frame("a").plot(), "small", "Small")
    bare = lab.save(plot.untitled())
    assert (bare.figure.get_suptitle(), plot.figure.get_suptitle()) == ("", "Small")
    monkeypatch.setenv(NO_IMAGES, "1")
    assert lab.save(plot)._repr_png_() is None
    assert {file.name for file in lab.out.iterdir()} == {"small_untitled.png", "small_untitled.pdf"}
