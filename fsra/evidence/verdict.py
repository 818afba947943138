"""Skill or luck, for the runs of one window: the measures, and words to quote."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fsra.errors import InputError
from fsra.evidence.bounds import Bound
from fsra.evidence.intervals import Interval, bootstrap
from fsra.evidence.judgement import Judgement, judge_each
from fsra.evidence.strategy_runs import (
    Judged,
    Repeats,
    StrategyRuns,
    by_window,
    entrants,
    listed,
    with_runs,
)
from fsra.evidence.timing import constant_actions
from fsra.evidence.wording import (
    BOUND_COLUMNS,
    BOUND_NOTE,
    Record,
    caveats,
    data_of,
    interval_record,
    name_of,
    note_of,
    notes_on,
    of_verdict,
    runs_of,
    split_record,
    table_of,
)
from fsra.report import names
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.table import Table
from fsra.run import Missing, metrics
from fsra.run.trace import bullets
from fsra.run.track import HasTrack
from fsra.simulator.many import benchmark_of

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


def timing_record(found: Judgement) -> Record:
    """The columns of a judgement's timing test, and its bound in points a year."""
    return {
        **(found.bound._asdict() if found.bound else dict.fromkeys(Bound._fields)),
        "timing_p": found.test and found.test.p_value,
        "approximate": found.test and found.test.approximate,
        "trimmed": found.test and found.test.trimmed,
        "adjusted_p": found.adjusted_p,
    }


def _return_record(window: Repeats, seed: int) -> Record:
    """How sure the return is. Exposure alone can earn all of this. NaN needs a benchmark."""
    own = bootstrap(window.returns, seed=seed)
    lead, line = Interval(*[math.nan] * 3), metrics.Regression(*[math.nan] * 3)
    if (worth := benchmark_of(window.first)) is not None:
        held = metrics.daily_returns(worth) / 100
        lead = bootstrap(window.returns, held, seed=seed)["total_return"]
        line = metrics.regression(window.returns.mean(axis=1), held)
    better = None
    if window.has_positions and window.first.held.shape[1] == 1:
        constants = constant_actions(window.first).values()
        better = sum(total > own["total_return"].value + 1e-9 for total in constants)
    return {
        **interval_record("total_return", own["total_return"]),
        **interval_record("sharpe", own["sharpe"]),
        **interval_record("lead", lead),
        **line._replace(alpha=100 * line.alpha * window.first.periods_per_year)._asdict(),
        "constant_actions_better": better,
    }


def _selection_record(found: Judgement) -> Record:
    """A portfolio's exposure is its market and its selection."""
    if found.selection is None:
        return {}
    market, selection, *_ = found.selection.split
    return {"market": market, "selection": selection, "selection_p": found.selection.p_value}


def _record(entrant: StrategyRuns, name: str, found: Judgement, seed: int) -> Record:
    first, labels = entrant.tracks[0], found.labels
    head = ("asset", "regime", "strategy", "variant", "model", "protocol")
    return {
        "data": data_of(first),
        "name": name,
        **{key: getattr(labels, key) for key in head},
        "source": first.source,
        "cutoff": next((run.cutoff for run in runs_of([entrant])), ""),
        "fee": first.costs.fee,
        "days": found.days,
        "repeats": found.repeats,
        "repeat_spread": found.repeat_spread,
        **_return_record(entrant.windows[0], seed),
        **split_record(found.split),
        **_selection_record(found),
        **timing_record(found),
        "verdict": found.verdict,
        "note": note_of(entrant),
    }


def verdict(
    runs: Judged,
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
    rerun: bool = True,
) -> Verdict:
    """Say whether the results of one window are skill or luck, and what edge they rule out.

    Repeats of a strategy are pooled. Each strategy is measured against buying and holding with
    its own costs.

    Args:
        runs: A run or a track, or several of one window. Those not recorded get a note.
        placebos: For each timing test. The default is 1,999, or more with many strategies.
        trials: The number of strategies that were tried, if more than those given.
        seed: Of all the draws.
        rerun: As in `timing_test`.

    Returns:
        The `sentences`, a `table` with returns in percent, a `plot` and the `judgements`.
    """
    items = listed(runs)
    field = with_runs(entrants(items))
    ready = [item for item in items if not isinstance(item, Missing)]
    if len(by_window(ready)) > 1:
        raise InputError("These runs cover several windows. Use `verdicts`, or select one window.")
    judgements = judge_each(field, placebos, trials, seed, rerun)
    names = [name_of(entrant.labels, field) for entrant in field]
    rows = zip(field, names, judgements, strict=True)
    records = [_record(entrant, name, found, seed) for entrant, name, found in rows]
    words = of_verdict(dict(zip(names, judgements, strict=True)))
    words += dict.fromkeys(run.cutoff_warning for run in runs_of(field) if run.cutoff_warning)
    words += caveats(*field)
    missing = [item for item in items if isinstance(item, Missing)]
    return Verdict(words, verdict_table(records, ready, missing), judgements)


def _lacking(window: Sequence[HasTrack], missing: Sequence[Missing]) -> list[Missing]:
    own = window[0].track.labels
    place = own.study, own.asset, own.start, own.end
    return [
        m
        for m in missing
        if (m.labels.study, m.labels.asset, m.labels.start, m.labels.end) == place
    ]


def verdicts(runs: Judged, **options: Any) -> list[Verdict]:
    """Give a `verdict` for each window that has a run. `summary` pools the windows instead.

    Args:
        runs: Runs or tracks, such as the results of `Lab.run`.
        **options: Arguments of `verdict`.

    Returns:
        The verdicts, in the order of the runs.
    """
    items = listed(runs) if runs else []
    missing = [item for item in items if isinstance(item, Missing)]
    windows = by_window(item for item in items if not isinstance(item, Missing))
    return [verdict([*own, *_lacking(own, missing)], **options) for own in windows]
