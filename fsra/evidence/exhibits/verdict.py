"""A verdict as a table, a plot and sentences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fsra.evidence.entrants import entrants
from fsra.evidence.exhibits.cells import BOUND_COLUMNS, BOUND_NOTE, Record, notes_on, table_of
from fsra.evidence.judgement import Judgement
from fsra.report import names
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.table import Table
from fsra.run import Missing
from fsra.run.trace import bullets
from fsra.run.track import HasTrack

_COLUMNS = {
    "name": ("", "Strategy"),
    "verdict": ("", "Verdict"),
    "total_return": ("", "Return % [95%]"),
    "repeat_spread": ("", "Sd of repeats"),
    "exposure": ("Points from", "Exposure"),
    "selection": ("Points from", "Of it, selection"),
    "timing": ("Points from", "Timing"),
    "fees": ("Points from", "Fees"),
    **BOUND_COLUMNS,
    "adjusted_p": ("", "Adjusted p"),
    "lead": ("", "Lead over buy and hold [95%]"),
    "sharpe": ("", "Daily Sharpe [95%]"),
}
_NOTE = (
    "Exposure is what the mean position earns if it is held throughout, and is no skill. "
    f"{BOUND_NOTE} The intervals of returns do not allow for how the window was chosen."
)
_UNSHOWN = [_COLUMNS["lead"], _COLUMNS["sharpe"]]  # in HTML and LaTeX, which have the plot


@dataclass(frozen=True, repr=False)
class Verdict:
    """Skill or luck in one window. In Jupyter it shows its table, its sentences and its plot.

    Args:
        sentences: The headline, then one for each strategy, then any notes on the data.
        table: A row for each strategy, with its repeats pooled.
        judgements: What was found of each strategy, in the order of the rows.
    """

    sentences: Sequence[str]
    table: Table
    judgements: Sequence[Judgement] = ()

    @property
    def plot(self) -> Plot:
        """The parts of each return, beside its lead over buy and hold."""
        return _plot(self.table)

    def save(self, folder: Path) -> None:
        """Write the table as CSV and LaTeX, and the plot as PNG and PDF."""
        self.table.save(folder)
        self.plot.save(folder)

    def __repr__(self) -> str:
        return "\n".join([self.table.caption, *self.sentences])

    def _repr_html_(self) -> str:
        return self.table.to_html() + bullets(self.sentences) + self.plot.to_html()


def verdict_table(
    records: Sequence[Record], ready: Sequence[HasTrack], missing: Sequence[Missing]
) -> Table:
    labels = ready[0].track.labels
    name = f"{labels.study}_verdict_{labels.asset}_{labels.regime or labels.start}"
    place = f"{labels.asset} {labels.regime}".strip()
    title = f"Skill or luck: {place}, {labels.start} to {labels.end}".replace(": , ", ": ")
    notes = [_NOTE, *notes_on(entrants([*ready, *missing]))]
    table = table_of(name, title, records, _COLUMNS, notes)
    unshown = [number for number, column in enumerate(table.columns) if column in _UNSHOWN]
    return replace(table, unshown=unshown)


def _plot(table: Table) -> Plot:
    records = table.records
    lanes = range(len(records))
    with canvas(table.caption, 1.5 + 0.3 * len(records)) as figure:
        left, right = figure.subplots(1, 2, sharey=True)
        for step, part in enumerate(("exposure", "timing", "fees")):
            places = [lane + 0.27 * (step - 1) for lane in lanes]
            widths = [record[part] or 0 for record in records]
            left.barh(places, widths, 0.27, color=COLOURS[step], label=part.capitalize())
        right.hlines(
            lanes, *([r[f"lead_{end}"] for r in records] for end in ("low", "high")), "black"
        )
        leads = [record["lead"] for record in records]
        right.plot(leads, lanes, "o", color="black", markersize=4)
        left.set_yticks(lanes, [names.stacked(record["name"]) for record in records], fontsize=7)
        left.set(xlabel="Parts of the return (points)", ylim=(len(records) - 0.4, -0.6))
        right.set_xlabel("Lead over buy and hold, 95% interval (points)")
        for axes in (left, right):
            axes.axvline(0, color="#777777", linewidth=0.8)
            axes.grid(False, axis="y")
        figure.legend(loc="outside lower center", ncols=3)
    return Plot(table.name, figure)
