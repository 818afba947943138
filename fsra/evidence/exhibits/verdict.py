"""A verdict as a table, a plot and sentences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from fsra.evidence.uncertainty import Interval
from fsra.report import names
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.printed import Row
from fsra.report.results import model_notes
from fsra.report.table import Cell, Table, as_text
from fsra.run import Missing, Run
from fsra.run.trace import NO_MATHS

_COLUMNS = {
    "name": ("", "Strategy"),
    "verdict": ("", "Verdict"),
    "total_return": ("", "Return % [95%]"),
    "exposure": ("Points from", "Exposure"),
    "timing": ("Points from", "Timing"),
    "fees": ("Points from", "Fees"),
    "timing_p": ("Timing test", "p"),
    "adjusted_p": ("Timing test", "Adjusted"),
    "days_needed": ("Timing test", "Days needed"),
    "lead": ("", "Lead over buy and hold [95%]"),
    "sharpe": ("", "Sharpe [95%]"),
    "deflated_sharpe": ("", "Deflated"),
    "in_confidence_set": ("", "May be best"),
}
_NOTE = (
    "Exposure is what the mean position earns if it is held throughout. The timing test asks "
    "whether timing less fees beats chance; ~ marks an approximate p-value, from shuffled "
    "positions. Adjusted allows for the number of rows. Days needed would detect a timing edge of "
    "this size four times in five. Deflated is the confidence that the Sharpe ratio is above the "
    "luckiest row's; exposure alone can earn it. May be best: in the 95% model confidence set."
)


@dataclass(frozen=True, repr=False)
class Verdict:
    sentences: Sequence[str]
    table: Table
    spa_p_value: float  # for: no strategy beats buying and holding

    @property
    def plot(self) -> Plot:
        return _plot(self.table)

    def save(self, folder: Path) -> None:
        self.table.save(folder)
        self.plot.save(folder)

    def __repr__(self) -> str:
        return "\n".join([self.table.caption, *self.sentences])

    def _repr_html_(self) -> str:
        words = "".join(f"<li>{escape(sentence)}</li>" for sentence in self.sentences)
        return f"{self.table.to_html()}<ul {NO_MATHS}>{words}</ul>{self.plot.to_html()}"


def _cell(record: Row, key: str) -> Cell:
    if f"{key}_low" in record:
        return Cell(str(Interval(record[key], record[f"{key}_low"], record[f"{key}_high"])))
    if key.endswith("_p") and record[key] is not None:
        return Cell(f"{'~' * record['approximate']}{record[key]:.3f}")
    return Cell(as_text(record[key]))


def verdict_table(
    records: Sequence[Row], ready: Sequence[Run], missing: Sequence[Missing]
) -> Table:
    first = ready[0]
    notes = [_NOTE, *model_notes(ready)]
    notes += [f"{names.run_name(item.labels)} is not recorded." for item in missing]
    labels, rows = first.labels, [[_cell(record, key) for key in _COLUMNS] for record in records]
    name = f"{labels.study}_verdict_{labels.asset}_{labels.regime or labels.start}".lstrip("_")
    title = f"Skill or luck: {names.window_name(first)}"
    return Table(name, title, records, [*_COLUMNS.values()], rows, notes)


def _plot(table: Table) -> Plot:
    records, lanes = table.records, range(len(table.records))
    with canvas(table.caption, 1.5 + 0.3 * len(records)) as figure:
        left, right = figure.subplots(1, 2, sharey=True)
        for step, part in enumerate(("exposure", "timing", "fees")):
            places, widths = [n + 0.27 * (step - 1) for n in lanes], [r[part] for r in records]
            left.barh(places, widths, 0.27, color=COLOURS[step], label=part.capitalize(), gid=part)
        right.hlines(
            lanes, *([r[f"lead_{end}"] for r in records] for end in ("low", "high")), "black"
        )
        leads = [record["lead"] for record in records]
        right.plot(leads, lanes, "o", color="black", markersize=4)
        left.set_yticks(
            lanes, [record["name"].replace(" (", "\n(") for record in records], fontsize=7
        )
        left.set(xlabel="Parts of the return (points)", ylim=(len(records) - 0.4, -0.6))
        right.set_xlabel("Lead over buy and hold, 95% interval (points)")
        for axes in (left, right):
            axes.axvline(0, color="#777777", linewidth=0.8)
            axes.grid(False, axis="y")
        figure.legend(loc="outside lower center", ncols=3)
    return Plot(table.name, figure)
