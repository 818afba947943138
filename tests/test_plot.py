"""A plot with awkward names, and what it costs to save and show one."""

import io

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.figure import Figure

from fsra.report import plot as plots
from fsra.report.plot import captioned

LONG = "a strategy whose name goes on " * 6


def pixels(plot):
    return plt.imread(io.BytesIO(plot._repr_png_()))[..., :3]


def frame(*names):
    return pd.DataFrame({name: [1, n + 2] for n, name in enumerate(names)})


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


def test_a_long_name_on_an_axis_leaves_room_for_the_bars():
    axes = frame(LONG, "short").T[0].plot.barh()
    assert (pixels(captioned(axes, "bars", "Returns"))[:, [0, -1]] == 1).all()
    assert axes.get_position().width > 0.35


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


def test_a_saved_plot_is_not_drawn_again_to_be_shown_unless_it_changed(tmp_path, monkeypatch):
    draws, draw = [], Figure.draw
    monkeypatch.setattr(Figure, "draw", lambda *args: draws.append(draw(*args)))
    axes = frame("a").plot()
    plot = captioned(axes, "once", "Returns")
    plot.save(tmp_path)
    before = pixels(plot)
    assert len(draws) == 2
    plot.save(tmp_path)
    axes.set_facecolor("black")
    assert pixels(plot).mean() < before.mean() - 0.3


def test_the_alt_text_says_what_is_drawn():
    plot = captioned(frame("SMA", "<MACD>").plot(ylabel="Return (%)"), "alt", "BTC in 2024")
    said = "BTC in 2024. Axes: Return (%). Legend: SMA; &lt;MACD&gt;."
    assert plot.to_html().startswith(f'<img alt="{said}" ')


def test_a_batch_that_keeps_no_images_draws_none(tmp_path, monkeypatch):
    monkeypatch.setenv(plots.NO_IMAGES, "1")
    plot = captioned(frame("a").plot(), "none", "Returns")
    plot.save(tmp_path)
    assert (plot._repr_png_(), list(tmp_path.iterdir())) == (None, [])


def test_the_powers_on_a_logarithmic_axis_are_the_only_formulas():
    with plt.style.context(plots.STYLE):
        axes = frame("$5 to $6").plot(logy=True)
    plot = captioned(axes, "log", "Returns")
    pixels(plot)
    assert all(label.get_parse_math() for label in axes.get_yticklabels())
    assert not plot.figure.legends[0].texts[0].get_parse_math()
