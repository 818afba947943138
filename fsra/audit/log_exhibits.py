"""The audit of published logs as tables, a plot and sentences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from fsra.audit.log_figures import Audited, audit_logs, is_log_return
from fsra.errors import unknown
from fsra.evidence.exhibits.cells import Record, split_record, table_of
from fsra.evidence.judgement import TOO_SHORT
from fsra.evidence.uncertainty import LEVEL
from fsra.lab import Lab
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.table import Table

NAME = "published_logs"
TITLES = {
    "cryptotrade": "CryptoTrade with GPT-3.5",
    "finmem": "FinMem on TSLA",
    "ai_trader_us": "AI-Trader on US stocks",
    "ai_trader_crypto": "AI-Trader on coins",
}
NOT_READ = "The published logs are third-party files, so they are read only with a paper's study."
_COLUMNS = {
    "label": ("", "Run"),
    "published_return": ("Return %", "Published"),
    "rebuilt_return": ("Return %", "Rebuilt"),
    "late_return": ("Return %", "A day late"),
    "benchmark_return": ("Compounded", "Buy and hold"),
    "exposure": ("Compounded", "Exposure"),
    "selection": ("Compounded", "Of it, selection"),
    "timing": ("Compounded", "Timing"),
    "fees": ("Compounded", "Fees"),
    "alpha_t": ("Tests", "Alpha's t"),
    "timing_p": ("Tests", "Timing p"),
    "selection_p": ("Tests", "Selection p"),
    "adjusted_p": ("Tests", "Adjusted p"),
    "verdict": ("", "Verdict"),
}
_NOTE = (
    "These numbers are supplied: each model's name is the word of the log's owner. Exposure, "
    "timing and fees are points that add up to the compounded return. Adjusted allows for the "
    "tries. A day late, each entry fills on the next trading day."
)


def _label(row: Audited) -> str:
    figure = row.figure
    if figure.source == "cryptotrade":
        return Path(figure.file).stem.replace(figure.asset.lower() + "-", f"{figure.asset} ")
    return f"{figure.run}, from {figure.start}" if figure.source == "finmem" else figure.run


def _record(row: Audited) -> Record:
    figure, found = row.figure, row.judgement
    return {
        "log": figure.source,
        "source": row.run.source,
        **{key: getattr(figure, key) for key in ("file", "run", "asset", "start", "end")},
        "measure": "sum of log returns" if is_log_return(figure) else "total return",
        "published_return": float(figure.published_return),
        "rebuilt_return": row.rebuilt_return,
        "agrees": row.agrees,
        "largest_gap": row.curve and row.curve.largest_gap,
        "late_return": row.late_return,
        "total_return": found.total_return,
        "benchmark_return": found.benchmark_return,
        **split_record(found.split),
        "selection": found.selection and found.selection.split.selection,
        "alpha_t": row.alpha_t,
        "timing_p": found.test and found.test.p_value,
        "selection_p": found.selection and found.selection.p_value,
        "tried": found.tried,
        "adjusted_p": found.adjusted_p,
        "verdict": found.verdict,
    }


def _summary(title: str, rows: Sequence[Audited]) -> str:
    tested = [row for row in rows if row.judgement.adjusted_p is not None]
    ahead = sum(r.judgement.total_return > (r.judgement.benchmark_return or 0) for r in tested)
    best = min(tested, key=lambda row: row.judgement.adjusted_p or 1)
    records = [*map(_record, tested)]
    total, exposure = (fmean(r[key] for r in records) for key in ("total_return", "exposure"))
    found = (
        f"{title}: {ahead} of {len(tested)} rows lead buy and hold. They average {total:z.1f}% "
        f"compounded, and their mean positions alone give {exposure:z.1f}%"
    )
    if best.judgement.adjusted_p == 1:
        return f"{found}. Allowing for {best.judgement.tried} tries, every p is 1."
    return (
        f"{found}. The smallest p, allowing for {best.judgement.tried} tries, is "
        f"{best.judgement.adjusted_p:.3f} ({_label(best)}). That run's {best.rebuilt_return:z.2f}% "
        f"is {best.late_return:z.2f}% a day late."
    )


@dataclass(frozen=True, repr=False)
class PublishedLogs:
    """What `published_logs` finds. Index it by a source's name for that source's table.

    Args:
        rows: One for each published figure, with its rebuilt `run` and its `judgement`.
    """

    rows: Sequence[Audited]

    def _table(self, name: str, title: str, rows: Sequence[Audited]) -> Table:
        shown = [{"label": _label(row), **_record(row)} for row in rows]
        table = table_of(name, title, shown, _COLUMNS, [_NOTE])
        return replace(table, records=[*map(_record, rows)])

    @property
    def table(self) -> Table:
        """A row for each published figure. Returns are in percent."""
        return self._table(NAME, "Published figures, rebuilt from their logs", self.rows)

    def _from(self, source: str) -> list[Audited]:
        return [row for row in self.rows if row.figure.source == source]

    def __getitem__(self, source: str) -> Table | str:
        if source not in TITLES:
            raise unknown("source of logs", source, TITLES)
        return self._table(NAME, TITLES[source], self._from(source)) if self.rows else NOT_READ

    @property
    def plot(self) -> Plot | str:
        """Each compounded return, beside what its mean position earns with no timing."""
        if not self.rows:
            return NOT_READ
        with canvas("How much of each supplied return is exposure", 3.8) as figure:
            axes = figure.subplots()
            for (source, title), colour, mark in zip(TITLES.items(), COLOURS, "os^D", strict=False):
                records = [*map(_record, self._from(source))]
                points = (
                    [record[key] for record in records] for key in ("exposure", "total_return")
                )
                axes.plot(*points, mark, color=colour, markersize=4, label=title, gid=source)
            axes.axline((0, 0), slope=1, color="#777777", linewidth=0.8, label="Exposure alone")
            axes.set(xlabel="Return of the mean position, held throughout (%)", ylabel="Return (%)")
            figure.legend(loc="outside lower center", ncols=3)
        return Plot(NAME, figure)

    @property
    def sentences(self) -> list[str]:
        """Whether the figures follow from the logs, and whether any shows skill."""
        if not self.rows:
            return [NOT_READ]
        skilled = [_label(row) for row in self.rows if (row.judgement.adjusted_p or 1) <= LEVEL]
        skill = f"Skill survives in {'; '.join(skilled)}" if skilled else "No skill survives"
        undecided = sum(row.judgement.verdict == TOO_SHORT for row in self.rows)
        return [
            f"{sum(row.agrees for row in self.rows)} of the {len(self.rows)} published figures "
            f"follow from their logs, to the last digit. {skill} once the tries are counted, "
            f"though {undecided} rows are too short to tell.",
            *(_summary(title, self._from(source)) for source, title in TITLES.items()),
        ]

    def save(self, folder: Path) -> None:
        """Write the table as CSV and LaTeX, and the plot as PNG and PDF."""
        if isinstance(plot := self.plot, Plot):
            self.table.save(folder)
            plot.save(folder)

    def __repr__(self) -> str:
        if not self.rows:
            return NOT_READ
        return f"{len(self.rows)} published figures, from: {', '.join(TITLES)}"


def published_logs(lab: Lab) -> PublishedLogs:
    """Rebuild the figures that three groups published with their logs, and test each for skill.

    Args:
        lab: If one of its studies is a paper's, the logs are downloaded, about 18 MB. Otherwise
            nothing is read, and each exhibit says so.

    Returns:
        Its `table`, `plot` and `sentences`, and a table for each source.
    """
    return PublishedLogs(audit_logs() if any(study.paper for study in lab.studies) else [])
