"""Skill or luck, for the runs of one window: the measures, and words to quote."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from fsra.errors import InputError
from fsra.evidence.entrants import Entrant, Judged, by_window, entrants, listed, with_runs
from fsra.evidence.exhibits import cells, sentences
from fsra.evidence.exhibits.cells import Record
from fsra.evidence.exhibits.verdict import Verdict, verdict_table
from fsra.evidence.judgement import FEWEST_DAYS, STEADY, Judgement, judge_each
from fsra.evidence.placebos import FEWER_PLACEBOS
from fsra.evidence.standing import Standing, spa_p_value, standings
from fsra.run import Missing
from fsra.run.track import HasTrack

__all__ = ["FEWER_PLACEBOS", "FEWEST_DAYS", "STEADY"]  # released from here


def timing_record(found: Judgement) -> Record:
    """The columns of a judgement's timing test."""
    return {
        "timing_p": found.test and found.test.p_value,
        "approximate": found.test and found.test.approximate,
        "adjusted_p": found.adjusted_p,
        "days_needed": found.days_needed,
    }


def _selection_record(found: Judgement) -> Record:
    """A portfolio's exposure is its market and its selection."""
    if found.selection is None:
        return {}
    market, selection, *_ = found.selection.split
    return {"market": market, "selection": selection, "selection_p": found.selection.p_value}


def _record(entrant: Entrant, name: str, found: Judgement, standing: Standing) -> Record:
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
        **cells.interval_record("total_return", standing.total_return),
        "repeat_spread": found.repeat_spread,
        **cells.interval_record("sharpe", standing.sharpe),
        **cells.interval_record("lead", standing.lead),
        **standing.line._asdict(),
        **cells.split_record(found.split),
        **_selection_record(found),
        "constant_exposure": standing.constant_exposure,
        "constant_actions_better": standing.constant_actions_better,
        **timing_record(found),
        "deflated_sharpe": standing.deflated_sharpe,
        "in_confidence_set": standing.in_confidence_set,
    }


def verdict(
    runs: Judged,
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
    rerun: bool | None = None,
) -> Verdict:
    """Say whether the results of one window are skill or luck.

    Repeats of a strategy are pooled. Each strategy is measured against buying and holding with
    its own costs.

    Args:
        runs: A run or a track, or several of one window. Those not recorded get a note.
        placebos: For each timing test. The default is 1,999, or more with many strategies.
        trials: The number of strategies that were tried, if more than those given.
        seed: Of all the draws.
        rerun: As in `timing_test`. By default, no function of yours is called again.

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
    spa = spa_p_value(field, seed)
    rows = zip(field, names, judgements, standings(field, trials, seed), strict=True)
    records = [
        {**_record(entrant, name, found, standing), "spa_p": spa, "verdict": found.verdict}
        for entrant, name, found, standing in rows
    ]
    named = dict(zip(names, judgements, strict=True))
    words = [sentences.headline(named), *map(sentences.sentence, names, judgements)]
    if not math.isnan(spa) and judgements[0].days >= FEWEST_DAYS:
        words.append(
            f"For a higher mean return than buy and hold's, SPA p = {spa:.3f}. Exposure alone can "
            "make that small, so it is no test of skill."
        )
    words += dict.fromkeys(run.cutoff_warning for run in cells.runs_of(field) if run.cutoff_warning)
    missing = [item for item in items if isinstance(item, Missing)]
    return Verdict(words, verdict_table(records, ready, missing), spa, judgements)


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
