"""Skill or luck, for the runs of one window: the measures, and words to quote."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from fsra.errors import InputError
from fsra.evidence.bounds import Bound
from fsra.evidence.entrants import Entrant, Judged, Repeats, by_window, entrants, listed, with_runs
from fsra.evidence.exhibits import cells, sentences
from fsra.evidence.exhibits.cells import Record
from fsra.evidence.exhibits.verdict import Verdict, verdict_table
from fsra.evidence.judgement import Judgement, judge_each
from fsra.evidence.placebos import constant_actions
from fsra.evidence.uncertainty import Interval, bootstrap
from fsra.run import Missing, metrics
from fsra.run.track import HasTrack
from fsra.simulator.paths import benchmark_of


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
        **cells.interval_record("total_return", own["total_return"]),
        **cells.interval_record("sharpe", own["sharpe"]),
        **cells.interval_record("lead", lead),
        **line._replace(alpha=100 * line.alpha * window.first.periods_per_year)._asdict(),
        "constant_actions_better": better,
    }


def _selection_record(found: Judgement) -> Record:
    """A portfolio's exposure is its market and its selection."""
    if found.selection is None:
        return {}
    market, selection, *_ = found.selection.split
    return {"market": market, "selection": selection, "selection_p": found.selection.p_value}


def _record(entrant: Entrant, name: str, found: Judgement, seed: int) -> Record:
    first, labels = entrant.tracks[0], found.labels
    head = ("asset", "regime", "strategy", "variant", "model", "protocol")
    return {
        "data": cells.data_of(first),
        "name": name,
        **{key: getattr(labels, key) for key in head},
        "source": first.source,
        "cutoff": next((run.cutoff for run in cells.runs_of([entrant])), ""),
        "fee": first.costs.fee,
        "days": found.days,
        "repeats": found.repeats,
        "repeat_spread": found.repeat_spread,
        **_return_record(entrant.windows[0], seed),
        **cells.split_record(found.split),
        **_selection_record(found),
        **timing_record(found),
        "verdict": found.verdict,
        "note": cells.note_of(entrant),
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
    names = [cells.name_of(entrant.labels, field) for entrant in field]
    rows = zip(field, names, judgements, strict=True)
    records = [_record(entrant, name, found, seed) for entrant, name, found in rows]
    words = sentences.of_verdict(dict(zip(names, judgements, strict=True)))
    words += dict.fromkeys(run.cutoff_warning for run in cells.runs_of(field) if run.cutoff_warning)
    words += cells.caveats(*field)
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
