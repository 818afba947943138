"""A forward journal, judged on the decisions that were made on time."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from html import escape
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from fsra.evidence.exhibits.judging import verdict
from fsra.evidence.exhibits.verdict import Verdict
from fsra.lab.journal import Entry, Journal
from fsra.market import DAY
from fsra.report import names
from fsra.report.figures import equity_plot
from fsra.report.plot import Plot
from fsra.report.several import Several
from fsra.report.table import Table
from fsra.run import Run, Track
from fsra.run.results import Results
from fsra.run.trace import NO_MATHS
from fsra.study import Asset, Study

_LONG_WEEKEND = 4 * DAY


@dataclass(frozen=True, repr=False)
class JournalReview:
    """What a journal shows so far. In Jupyter it shows its sentences, verdicts and plots.

    Args:
        sentences: How far the test has come, and what is kept out of its clean record.
        table: Every decision, with its time and whether it was late.
        verdicts: One for each asset whose clean record has begun.
        finished: Whether every asset has reached the planned length.
        journal: The journal itself.
    """

    sentences: Sequence[str]
    table: Table
    verdicts: Sequence[Verdict]
    finished: bool
    journal: Journal

    @property
    def plots(self) -> list[Plot]:
        """Each asset's returns and positions through all its decisions. Late days are grey."""
        results = self.journal.results()
        return [_plot(self.journal, results, asset) for asset in results.assets]

    def save(self, folder: Path) -> None:
        """Write the decisions, the verdicts and the plots."""
        Several([self.table, *self.verdicts, *self.plots]).save(folder)

    def __repr__(self) -> str:
        return "\n\n".join(["\n".join(self.sentences), *map(repr, self.verdicts)])

    def _repr_html_(self) -> str:
        points = "".join(f"<li>{escape(sentence)}</li>" for sentence in self.sentences)
        verdicts = "".join(own._repr_html_() for own in self.verdicts)
        return f"<ul {NO_MATHS}>{points}</ul>{verdicts}{''.join(p.to_html() for p in self.plots)}"


def review_journal(journal: Journal | str | Path, **options: Any) -> JournalReview:
    """Judge a forward journal, at any time. Nothing is decided, and no model is called.

    Args:
        journal: A `Journal`, or its folder.
        **options: Arguments of `verdict`, such as `trials`.

    Returns:
        The `sentences`, a `table` of decisions, `verdicts` on the clean record, and `plots`.
    """
    journal = journal if isinstance(journal, Journal) else Journal(journal)
    results = journal.results()
    planned = journal.plan["days"]
    sentences = []
    verdicts = []
    for asset in journal.plan["strategies"]:
        entries = journal.of(asset)
        runs = results.select(asset=asset).runs
        late = {entry.day for entry in entries if entry.late}
        sentences += _progress(asset, entries, planned)
        if tracks := [track for run in runs if (track := clean_track(run, late))]:
            found = verdict(tracks, **options)
            verdicts.append(_as_early(found, len(entries) - 1, planned))
    sentences.append(f"All {len(journal.entries)} hashes hold. The last is {journal.head}.")
    finished = all(len(journal.of(asset)) > planned for asset in journal.plan["strategies"])
    return JournalReview(sentences, _decisions(journal), verdicts, finished, journal)


def clean_track(run: Run, late: Collection[date]) -> Track | None:
    """A run's track with the late days cut out, and the others joined. None if none is left."""
    track = run.track
    kept = [n for n, day in enumerate(track.days[:-1]) if day not in late]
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


def _progress(asset: str, entries: Sequence[Entry], planned: int) -> list[str]:
    decided = [entry for entry in entries if entry.decisions]
    if len(entries) > planned:
        found = [f"{asset}: the {planned} planned days are complete, and this verdict is final."]
    elif len(entries) < 2:
        found = [f"{asset}: {len(decided)} of {planned} days decided. None has an outcome yet."]
    else:
        found = [f"{asset}: {len(decided)} of {planned} days decided, so this is an early look."]
    if late := [entry.day for entry in decided if entry.late]:
        found.append(
            f"{asset}: {len(late)} missed and decided late, first {late[0]}. Late days are kept "
            "out of the clean record, which is what the verdict judges."
        )
    if stale := _after_the_fact(entries):
        found.append(
            f"{asset}: {stale} of the clean decisions were written after their outcome could be "
            "known, by this machine's clock. Those are a rehearsal, and no forward test."
        )
    return found


def _after_the_fact(entries: Sequence[Entry]) -> int:
    """How many clean decisions were written when their outcome could already be known."""
    if not entries:
        return 0
    about = next(iter(entries[0].seen.values()))["about"]
    next_day = entries[-1].day + (DAY if about["kind"] == "cryptocurrency" else _LONG_WEEKEND)
    outcomes = [*(entry.day for entry in entries[1:]), next_day]
    if about["timing"] == "close":
        outcomes = [day + DAY for day in outcomes]
    pairs = zip(entries, outcomes, strict=True)
    return sum(own.time.date() >= day for own, day in pairs if own.decisions and not own.late)


def _as_early(found: Verdict, days: int, planned: int) -> Verdict:
    if days >= planned:
        return found
    warning = (
        f"This is an early look, after {days} of {planned} planned days. Its p-values hold only "
        "if you look once, so do not stop because of them."
    )
    table = replace(
        found.table,
        caption=f"{found.table.caption} (early look)",
        notes=[warning, *found.table.notes],
    )
    return replace(found, sentences=[warning, *found.sentences], table=table)


def _study(journal: Journal) -> Study:
    name = journal.plan["study"]
    assets = {asset: Asset(asset, "", {}) for asset in journal.plan["strategies"]}
    synthetic = any(seen["about"]["synthetic"] for seen in journal.entries[0].seen.values())
    return Study(name, assets, title=f"forward test of {name}", synthetic=synthetic)


def _decisions(journal: Journal) -> Table:
    study = _study(journal)
    records = [
        {"data": names.data_label(study), "asset": entry.asset, "day": str(entry.day)}
        | {"strategy": decided.strategy, "action": decided.action}
        | {f"weight_{symbol}": weight for symbol, weight in (decided.weights or {}).items()}
        | {"late": entry.late, "time": entry.time.isoformat(), "hash": entry.hash}
        for entry in journal.entries
        for decided in entry.decisions
    ]
    caption = names.titled("Forward decisions", study)
    return Table.plain(f"{study.name}_forward_decisions", caption, records, hide=("data", "hash"))


def _plot(journal: Journal, results: Results, asset: str) -> Plot:
    plot = equity_plot(results, _study(journal), asset, "forward")
    pairs = pairwise(journal.of(asset))
    spans: list[Any] = [(own.day, then.day) for own, then in pairs if own.late]
    for axes in plot.figure.axes:
        for span in spans:
            axes.axvspan(*span, color="#999999", alpha=0.25, linewidth=0)
    if spans:
        plot.figure.suptitle(f"{plot.figure.get_suptitle()}\nGrey days were decided late")
    return plot
