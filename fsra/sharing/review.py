"""A forward journal, judged on the decisions that were made on time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from fsra.evidence.anytime import ENOUGH, e_value
from fsra.evidence.intervals import FEWEST_DAYS
from fsra.evidence.verdict import Verdict, verdict
from fsra.report import Findings, Table, names
from fsra.report.figures import equity_plot
from fsra.report.plot import Plot
from fsra.run import Labels, Run, Track
from fsra.run.methods import settings_notes
from fsra.sharing.journal import REGIME, REHEARSAL, Journal
from fsra.study import Asset, Study

_RECORD_NOTE = (
    "Returns are in percent. The clean record leaves out days that were decided late or "
    "after their outcome. The e-value is its evidence of timing before fees, which starts near 1 "
    "and stays valid at every look. Here it shows skill from {} on."
)
_SKILL = (
    "{strategy} already has an e-value of {e-value:.0f}: its timing beats chance before fees, by a "
    "test that holds at every look."
)


@dataclass(frozen=True, repr=False)
class JournalReview(Findings):
    """What a journal shows so far. In Jupyter it shows its sentences, tables and plots.

    Args:
        sentences: How far the test has come, what it shows, and what its clean record lacks.
        table: Every decision, with its time and whether it was late or a rehearsal.
        record: Each strategy's return so far, and the e-value of its clean record.
        verdicts: One for each asset that has reached the planned length, with 20 clean days.
        finished: Whether every asset has reached the planned length.
        journal: The journal itself.
    """

    sentences: Sequence[str]
    table: Table
    record: Table
    verdicts: Sequence[Verdict]
    finished: bool
    journal: Journal

    @property
    def parts(self) -> list[Any]:
        """What it shows: the sentences, the record once it has rows, and the verdicts."""
        return [self.sentences, *([self.record] if len(self.record.shown) else []), *self.verdicts]

    @cached_property
    def plots(self) -> list[Plot]:
        """Each asset's returns and positions. Days that are not in the clean record are grey."""
        results, plots = self.journal.results(), []
        for asset in results.assets:
            plots.append(equity_plot(results, _study(self.journal), asset, REGIME))
            figure, marks = plots[-1].figure, self.journal.marks(asset)
            days: list[Any] = [entry.day for entry in self.journal.of(asset)]
            spans = [span for span in pairwise(days) if span[0] in marks]
            for axes, span in product(figure.axes, spans):
                axes.axvspan(*span, color="#999999", alpha=0.25, linewidth=0)
            if spans:
                why = "after their outcome: a rehearsal" if REHEARSAL in marks.values() else "late"
                figure.suptitle(f"{figure.get_suptitle()}\nGrey days were decided {why}")
        return plots

    def save(self, folder: Path) -> None:
        """Write the decisions, the record, the verdicts and the plots."""
        self.table.save(folder)
        super().save(folder)


def review_journal(journal: Journal | str | Path, **options: Any) -> JournalReview:
    """Judge a forward journal, at any time. Nothing is decided, and no model is called.

    Until the planned last day its only evidence is the e-value, since a p-value or an interval
    holds for one look.

    Args:
        journal: A `Journal`, or its folder.
        **options: Arguments of `verdict`, such as `trials`.

    Returns:
        The `sentences`, a `table` of decisions, the `record`, final `verdicts`, and `plots`.
    """
    journal = journal if isinstance(journal, Journal) else Journal(journal)
    runs, planned = journal.results().runs, journal.plan["days"]
    marks = {asset: journal.marks(asset) for asset in journal.plan["strategies"]}
    repeats: dict[Labels, list[Run]] = {}
    for run in runs:
        repeats.setdefault(replace(run.labels, repeat=0), []).append(run)
    rows = [_record(own, marks[labels.asset]) for labels, own in repeats.items()]
    enough = ENOUGH * max(len(rows), options.get("trials") or 1)
    sentences, verdicts = [], []
    for asset in marks:
        own, entries = [row for row in rows if row["asset"] == asset], journal.of(asset)
        head = f"{asset}: {min(len(entries), planned)} of {planned} days decided"
        if not (own and own[0]["clean_days"]):
            sentences.append(f"{head}. No clean day has an outcome, so there is no ruling.")
        elif len(entries) <= planned:
            sentences.append(f"{head}. The verdict waits for the last.")
            sentences += [_SKILL.format_map(row) for row in own if row["e-value"] >= enough]
        elif own[0]["clean_days"] < FEWEST_DAYS:
            sentences.append(f"{head}. A verdict needs {FEWEST_DAYS} clean days, so there is none.")
        else:
            sentences.append(f"{head}, and this verdict is final.")
            tracks = [_clean_track(run, marks[asset]) for run in runs if run.labels.asset == asset]
            verdicts.append(verdict([*filter(None, tracks)], **options))
        sentences += journal.notes(asset)
    sentences.append(f"All {len(journal.entries)} hashes hold. The last is {journal.head}.")
    decisions = [
        {"asset": entry.asset, "day": str(entry.day)}
        | {"strategy": decided.strategy, "action": decided.action}
        | {f"weight_{symbol}": weight for symbol, weight in (decided.weights or {}).items()}
        | {"late": entry.late, REHEARSAL: marks[entry.asset].get(entry.day) == REHEARSAL}
        | {"time": entry.time.isoformat(), "hash": entry.hash}
        for entry in journal.entries
        for decided in entry.decisions
    ]
    notes = [_RECORD_NOTE.format(enough), *filter(None, (run.full_note for run in runs))]
    notes = [*dict.fromkeys(notes), *settings_notes(runs)]
    name, data = f"{journal.plan['study']}_forward", names.data_label(_study(journal))
    record = Table(f"{name}_record", "Forward record", rows, notes, data=data, hide=["note"])
    table = Table(f"{name}_decisions", "Forward decisions", decisions, data=data, hide=["hash"])
    finished = all(len(journal.of(asset)) > planned for asset in marks)
    return JournalReview(sentences, table, record, verdicts, finished, journal)


def _record(repeats: Sequence[Run], left_out: Collection[date]) -> dict[str, Any]:
    first = repeats[0]
    tracks = [track for run in repeats if (track := _clean_track(run, left_out))]
    return {
        "asset": first.labels.asset,
        "strategy": names.run_name(first.labels),
        "days": len(first.decisions),
        "return": fmean(run.metrics["total_return"] for run in repeats),
        "clean_days": len(tracks[0].returns) if tracks else 0,
        "clean_return": fmean(track.total_return for track in tracks) if tracks else None,
        "e-value": e_value(tracks, market=first.market) if tracks else None,
        "note": first.full_note,
    }


def _clean_track(run: Run, left_out: Collection[date]) -> Track | None:
    """A run's track with some days cut out, and the others joined. None if none is left."""
    track = run.track
    kept = [n for n, day in enumerate(track.days[:-1]) if day not in left_out]
    if len(kept) == len(track.days) - 1:
        return track
    if not kept:
        return None
    moves = np.vstack([np.zeros(track.moves.shape[1]), track.moves[kept]])
    return replace(
        track,
        days=[*(track.days[n] for n in kept), track.days[kept[-1] + 1]],
        worth=track.worth[0] * np.cumprod([1, *(1 + track.returns[kept])]),
        prices=np.asarray(track.prices)[0] * np.cumprod(1 + moves, axis=0),
        positions=track.held[kept],
        undecided=sum(run.actions[n] is None for n in kept),
    )


def _study(journal: Journal) -> Study:
    """What tables and plots need to know of the study, which a journal outlives."""
    name = journal.plan["study"]
    assets = {asset: Asset(asset, "") for asset in journal.plan["strategies"]}
    synthetic = any(seen.about["synthetic"] for seen in journal.entries[0].seen.values())
    return Study(name, assets, title=f"forward test of {name}", synthetic=synthetic)
