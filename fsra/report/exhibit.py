"""What every table of a study carries: notes on its models, and a mark for synthetic data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from textwrap import fill
from typing import TYPE_CHECKING, Any

from fsra.errors import InputError, unknown
from fsra.report import names
from fsra.report.grid import Cell
from fsra.report.plot import Plot
from fsra.report.table import Table, as_text, heading
from fsra.run import Run
from fsra.study import Study

if TYPE_CHECKING:
    import pandas as pd


def model_notes(runs: Sequence[Run]) -> list[str]:
    """What a reader should know of the models and the data behind these runs."""
    models = {call.request.model.name: call.request.model for run in runs for call in run.calls}
    notes = [f"{name} is {model.note}." for name, model in models.items() if model.note]
    notes += dict.fromkeys(run.cutoff_warning for run in runs if run.cutoff_warning)
    notes += dict.fromkeys(note for run in runs for note in run.notes)
    if withheld := sum(run.metrics["withheld"] for run in runs):
        notes.append(f"{withheld} replies were empty, refused or filtered.")
    return notes


def study_table(
    study: Study,
    name: str,
    title: str,
    records: Iterable[Mapping[str, Any]],
    notes: Sequence[str] = (),
    runs: Sequence[Run] = (),
) -> Table:
    """Make a table of your own records, labelled like the kit's.

    Args:
        study: Its name begins the table's file names. Synthetic data is marked as such.
        name: The rest of the file names.
        title: The caption.
        records: One mapping for each row, such as `run.record("asset", "strategy", **measures)`.
        notes: Sentences to go under it.
        runs: Those that it shows. Notes on their models are added.

    Returns:
        A table to display, or to pass to `Lab.save`.
    """
    labelled = [{"data": names.data_label(study), **record} for record in records]
    notes = [*notes, *model_notes(runs)]
    return Table.plain(f"{study.name}_{name}", names.titled(title, study), labelled, notes)


Heading = str | tuple[str, str]  # or a group and the heading under it
Columns = Sequence[str] | Mapping[str, Heading]


def as_exhibit(
    thing: Any,
    name: str,
    caption: str,
    notes: str | Sequence[str],
    data: Study | str,
    runs: Sequence[Run] = (),
    **layout: Any,
) -> Any:
    """`thing` as something that shows and saves itself. The arguments are those of `Lab.save`."""
    if not name and hasattr(type(thing), "save"):
        return thing
    import pandas as pd

    if not name or hasattr(type(thing), "save"):
        raise InputError(
            'Give a DataFrame or a figure a name, as in lab.save(frame, "returns"). The kit\'s own '
            "tables and plots have theirs, and take none."
        )
    label = data if isinstance(data, str) else names.data_label(data)
    caption = caption or heading(name)
    if label == "synthetic" and "synthetic data" not in caption:
        caption += " (synthetic data)"
    notes = [*filter(None, [notes] if isinstance(notes, str) else notes), *model_notes(runs)]
    if isinstance(thing, pd.Series | pd.DataFrame):
        return _table(pd.DataFrame(thing), name, caption, notes, label, **layout)
    return _plot(thing, name, caption, notes)


def _plain(value: Any) -> Any:
    """Python's own value for one of pandas' or NumPy's."""
    import numpy as np
    import pandas as pd

    if pd.isna(value) is True:
        return None
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return value.date()
    return value.item() if isinstance(value, np.generic) else value


def _flattened(frame: pd.DataFrame) -> tuple[dict[str, Heading], list[dict[str, Any]]]:
    """Each column's key and heading, and the rows. An index that only numbers rows is dropped."""
    is_count = frame.index.names == [None] and (frame.index.dtype.kind == "i" or frame.empty)
    frame = frame.reset_index(drop=is_count)
    headings: dict[str, Heading] = {}
    for column in frame.columns:
        parts = [str(p) for p in (column if isinstance(column, tuple) else [column]) if p != ""]
        *group, last = map(heading, parts or [""])
        headings["_".join(parts)] = (", ".join(group), last)
    if len(headings) < frame.shape[1]:
        raise InputError("Two columns of this DataFrame have the same name. Rename one.")
    rows = frame.itertuples(index=False, name=None)
    return headings, [dict(zip(headings, map(_plain, row), strict=True)) for row in rows]


def _table(
    frame: pd.DataFrame,
    name: str,
    caption: str,
    notes: Sequence[str],
    label: str,
    columns: Columns | None = None,
    rows: Iterable[bool] | None = None,
    sections: str = "",
    formats: Mapping[str, str] | None = None,
) -> Table:
    headings, records = _flattened(frame)
    formats = formats or {}
    if columns is None:
        columns = [key for key in headings if key not in ("data", sections)]
    for key in filter(None, (*columns, *formats, sections)):
        if records and key not in headings:
            raise unknown("column", key, headings)
    if not isinstance(columns, Mapping):
        columns = {key: headings.get(key) or heading(key) for key in columns}

    def cell(key: str, value: Any) -> Cell:
        has_format = key in formats and isinstance(value, int | float)
        return Cell(format(value, formats[key]) if has_format else as_text(value))

    parts: dict[str, list[list[Cell]]] = {}
    for record in records if rows is None else compress(records, rows):
        title = as_text(record[sections]) if sections else ""
        parts.setdefault(title, []).append([cell(key, record[key]) for key in columns])
    laid_out: list[Any] = [row for title, own in parts.items() for row in (title, *own) if row]
    shown = [("", text) if isinstance(text, str) else text for text in columns.values()]
    labelled = [{"data": label, **record} for record in records]
    return Table(name, caption, labelled, shown or [("", "")], laid_out, notes)


def _plot(drawn: Any, name: str, caption: str, notes: Sequence[str]) -> Plot:
    import matplotlib.pyplot as plt
    import numpy as np
    from matplotlib.text import Text

    first = drawn.flat[0] if isinstance(drawn, np.ndarray) and drawn.size else drawn
    figure = getattr(first, "figure", None)  # a figure, or the axes that pandas gives
    if figure is None:
        raise InputError(f"Cannot save a {type(drawn).__name__}. Give a DataFrame or a figure.")
    plt.close(figure)  # or Jupyter would show it twice
    figure.set_layout_engine("constrained")
    letters = int(12 * figure.get_figwidth())
    figure.suptitle(fill(caption, letters))
    if notes:
        text = "\n".join(fill(note, int(1.5 * letters)) for note in notes)
        figure.text(0.01, -0.01, text, va="top", fontsize=7, color="#555555")
    _one_legend(figure)
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return Plot(name, figure)


def _one_legend(figure: Any) -> None:
    """Name whatever has a label, once, under the figure, where it can hide no line."""
    if figure.legends:
        return
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        found, labels = axes.get_legend_handles_labels()
        handles |= dict(zip(labels, found, strict=True))
        if legend := axes.get_legend():
            legend.remove()
    handles.pop("None", None)  # pandas' label for a Series without a name
    if handles:
        columns = max(1, int(15 * figure.get_figwidth()) // (8 + max(map(len, handles))))
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=columns)
