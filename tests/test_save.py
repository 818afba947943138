"""`lab.save` of a DataFrame or a figure, and the answer that ends a notebook."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import rows_of

import fsra
from fsra import report


@pytest.fixture
def lab(tmp_path):
    with plt.style.context(report.STYLE):
        yield fsra.Lab("sample", out=tmp_path)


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


def test_a_users_text_stays_text(lab):
    text = "=<script>$_$</script>"
    table = lab.save(pd.DataFrame({text: [text]}), "text", text, text)
    assert "<script>" not in table.to_html()
    assert "$_" not in table.to_latex()
    assert rows_of(lab.out / "text.csv")[0]["'" + text] == "'" + text
    with plt.style.context("default"):
        lab.save(pd.Series([1], [r"$\nosuch$"]).plot.barh(), "text", r"$\nosuch$")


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


def test_twenty_lines_differ_and_are_each_named_once(lab):
    plot = lab.save(pd.DataFrame(np.eye(20)).add_prefix("line ").plot(), "lines")
    (axes,), (legend,) = plot.figure.axes, plot.figure.legends
    assert len({(line.get_color(), line.get_linestyle()) for line in axes.lines}) == 20
    assert (len(legend.texts), axes.get_legend(), plt.get_fignums()) == (20, None, [])
    assert "synthetic data" in plot.figure.get_suptitle()


def test_a_label_longer_than_the_figure_is_whole(lab):
    axes = pd.Series([1, 2]).plot(xlabel="A long label " * 20)
    image = plt.imread(io.BytesIO(lab.save(axes, "long")._repr_png_()))
    assert (image[:, [0, -1]] == 1).all()  # no ink at either edge


def test_the_axes_the_legend_and_a_note_lie_one_under_another(lab):
    figure, axes = plt.subplots()
    axes.plot([1, 2], color="#FF0000", label="A line")
    axes.set(facecolor="#00FF00")
    plot = lab.save(figure, "stacked", notes="A note.")
    figure.texts[-1].set_color("#0000FF")
    image = plt.imread(io.BytesIO(plot._repr_png_()))[..., :3]
    red, green, blue = (np.nonzero((abs(image - pure) < 0.3).all(axis=2))[0] for pure in np.eye(3))
    assert green.max() + 20 < red.max() < blue.min() - 8  # the lowest red is the legend's


@pytest.mark.parametrize("kind", ["line", "barh", "area", "scatter"])
def test_a_plots_text_changes_with_any_number_that_it_draws(lab, kind):
    def text(last):
        frame = pd.DataFrame({"x": [1, 2], "y": [3, last]})
        return repr(report.Plot("p", frame.plot("x", "y", kind=kind).figure))

    assert text(4) == text(4) != text(4.01)
    plt.close("all")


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


def test_an_answer_drops_empty_sentences(lab):
    said = report.answer(
        lab, "One.", "", [f"{report.listing('ABA')}.", report.listing([])], data="printed"
    )
    assert said.sentences == ["One.", "A and B."]


def test_a_table_with_nothing_to_show_keeps_its_caption():
    table = report.Table("empty", "Nothing to show", [])
    assert all(
        "Nothing to show" in text for text in (table.to_html(), table.to_latex(), repr(table))
    )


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


def test_a_table_is_the_same_whatever_options_pandas_has():
    def drawn():
        frame = pd.DataFrame({"name": ["a & b " * 20] * 30, "gain": np.arange(30) / 7})
        table = report.Table("t", "T", frame, columns={"name": ("G", "N"), "gain": ("G", "V")})
        return table.to_html(), table.to_latex(), table.to_csv(), repr(table)

    usual = drawn()
    options = ["display.max_rows", 4, "display.max_colwidth", 9, "display.multi_sparse", False]
    with pd.option_context(*options):
        assert drawn() == usual
