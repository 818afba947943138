"""Skill or luck, for the runs of one window: the measures, and words to quote."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from fsra.baselines.rules import Rule
from fsra.errors import InputError, NotRecorded
from fsra.evidence import uncertainty
from fsra.evidence.display import Verdict, verdict_table
from fsra.evidence.placebos import (
    PLACEBOS,
    constant_actions,
    constant_exposure,
    split_return,
    timing_test,
)
from fsra.evidence.uncertainty import LEVEL
from fsra.report import names
from fsra.run import Missing, Run
from fsra.simulator.paths import Paths, buy_and_hold, recorded

FEWEST_DAYS = 20
FEWER_PLACEBOS = 399
STEADY = 0.02  # a position whose standard deviation is below this hardly changes
_Record = dict[str, Any]


def _measure(run: Run, held: Paths, placebos: int | None, seed: int, rerun: bool) -> _Record:
    own, labels = Paths.of(run), run.labels
    record: _Record = {"data": names.run_data(run), "name": names.run_name(run.labels)}
    record |= {
        key: getattr(labels, key) for key in ("asset", "regime", "strategy", "variant", "model")
    }
    record |= {"source": run.source, "cutoff": run.cutoff, "days": len(run.decisions)}
    lead = uncertainty.bootstrap(own.returns, held.returns, seed=seed)["total_return"]
    for name, found in {**uncertainty.intervals(run, seed=seed), "lead": lead}.items():
        record |= dict(zip((name, f"{name}_low", f"{name}_high"), found, strict=True))
    record |= split_return(run)._asdict()
    record["constant_exposure"] = constant_exposure(run)
    record["constant_actions_better"] = sum(
        value > float(own.total) + 1e-9 for value in constant_actions(run).values()
    )
    record |= dict.fromkeys(("timing_p", "approximate", "adjusted_p", "days_needed"))
    if own.positions.std() >= STEADY or len(own.positions) == 1:
        if placebos is None:  # a function is run a day at a time, and a rule as a matrix
            slow = rerun and run.strategy and not isinstance(run.strategy, Rule)
            placebos = FEWER_PLACEBOS if slow else PLACEBOS
        test = timing_test(run, placebos, seed=seed, rerun=rerun)
        days, lead_over_chance = len(run.decisions), test.edge - test.placebos.mean()
        needed = uncertainty.days_needed(lead_over_chance / days, test.placebos.std() / days**0.5)
        record |= {"timing_p": test.p_value, "approximate": test.approximate}
        record["days_needed"] = needed if test.edge > 0 else None
    return record


def _judge(r: _Record, tested: int) -> tuple[str, str]:
    """A verdict, and the sentence that backs it."""
    earned = (
        "{name} returned {total_return:z.2f}%: {exposure:+z.2f} points from exposure, "
        "{timing:+z.2f} from timing and {fees:+z.2f} from fees."
    ).format(**r)
    if r["timing_p"] is None:
        return "exposure only", f"{earned} Its position hardly changes, so it shows no timing."
    if r["days"] < FEWEST_DAYS:
        return "too short to tell", f"{earned} The sample is too short to tell skill from luck."
    p = f"{'approximate ' * r['approximate']}p = {r['timing_p']:.3f}"
    p += f", or {r['adjusted_p']:.3f} allowing for {tested} strategies" if tested > 1 else ""
    if r["adjusted_p"] <= LEVEL:
        gain = "" if r["timing"] + r["fees"] > 0 else ", but does not cover its fees"
        if r["approximate"]:
            caution = "This test is too generous to a strategy that buys falls and sells rises."
            return (
                "timing may beat chance",
                f"{earned} Its timing may beat chance ({p}){gain}. {caution}",
            )
        return "timing beats chance", f"{earned} Its timing beats chance ({p}){gain}."
    if (r["days_needed"] or 0) > r["days"]:
        return "too short to tell", (
            f"{earned} The sample is too short to tell skill from luck ({p}): an edge of this size "
            f"takes about {r['days_needed']:,} days to detect, and there are {r['days']}."
        )
    return "no evidence of skill", f"{earned} There is no evidence of skill in its timing ({p})."


def _overall(p: float, rows: int, days: int) -> str:
    if math.isnan(p) or days < FEWEST_DAYS:
        short = f"With fewer than {FEWEST_DAYS} days, no comparison with buy and hold is reliable."
        return short if days < FEWEST_DAYS else "Nothing here differs from buy and hold."
    who = "it" if rows == 1 else f"any of these {rows} strategies"
    found = "There is evidence" if p <= LEVEL else "There is no evidence"
    return f"{found} that {who} beats buy and hold over these {days} days (SPA p = {p:.3f})."


def verdict(
    runs: Run | Iterable[Run | Missing],
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
    rerun: bool = True,
) -> Verdict:
    """Judge one run, or several of one window together.

    `trials` is the number of strategies that were tried, if more than those given. With
    `rerun=False` no strategy is called again, as suits one that is slow or costs money.
    """
    items = [runs] if isinstance(runs, Run | Missing) else list(runs)
    missing = [item for item in items if isinstance(item, Missing)]
    if len(missing) == len(items):
        raise NotRecorded(str(missing[0])) if items else InputError("There is no run. Give one.")
    ready = [recorded(item) for item in items if not isinstance(item, Missing)]
    first = ready[0]
    if any(run.prices != first.prices for run in ready):
        raise InputError("These runs cover several windows. Use `verdicts`, or select one window.")
    held = buy_and_hold(Paths.of(first).prices, first.costs)
    returns = [Paths.of(run).returns for run in ready]
    records = [_measure(run, held, placebos, seed, rerun) for run in ready]
    tested = [record for record in records if record["timing_p"] is not None]
    count = max(trials or 0, len(tested))
    p_values = [record["timing_p"] for record in tested] + [1.0] * (count - len(tested))
    for record, p in zip(tested, uncertainty.holm(p_values), strict=False):
        record["adjusted_p"] = p
    spa, days = uncertainty.spa(held.returns, returns, seed=seed), len(first.decisions)
    best = uncertainty.confidence_set([*returns, held.returns], seed=seed)
    sentences = [_overall(spa, len(ready), days)]
    for record, deflated, p in zip(
        records, uncertainty.deflated_sharpes(returns, trials), best, strict=False
    ):
        word, sentence = _judge(record, count)
        record |= {"deflated_sharpe": deflated, "in_confidence_set": p >= LEVEL, "spa_p": spa}
        record["verdict"] = word
        sentences.append(sentence)
    sentences += dict.fromkeys(run.cutoff_warning for run in ready if run.cutoff_warning)
    return Verdict(sentences, verdict_table(records, ready, missing), spa)


def verdicts(runs: Iterable[Run | Missing], **options: Any) -> list[Verdict]:
    """A verdict for each window that has a run."""
    windows: dict[tuple[str, ...], list[Run | Missing]] = {}
    for item in runs:
        labels = item.labels
        windows.setdefault((labels.study, labels.asset, labels.start, labels.end), []).append(item)
    usable = (own for own in windows.values() if any(isinstance(item, Run) for item in own))
    return [verdict(own, **options) for own in usable]
