"""Is A better than B? Which strategies meet, and the answer as a table and as sentences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from fsra.errors import InputError, unknown
from fsra.evidence import contrast
from fsra.evidence.contrast import Contrast, Match, Outcome, log_points, outcomes
from fsra.evidence.intervals import difference
from fsra.evidence.strategy_runs import Runs, StrategyRuns, by_strategy, labelled, with_runs
from fsra.evidence.wording import (
    Columns,
    Record,
    caveats,
    data_of,
    name_of,
    notes_on,
    place_of,
    split_record,
    table_of,
)
from fsra.market.controls import CONTROLS
from fsra.protocol import FULL, Spec
from fsra.report import Findings, Table, names, printed
from fsra.report.exhibit import model_notes
from fsra.run import NOT_RECORDED, Labels
from fsra.run.results import Results
from fsra.study import VALIDATION, Study

POOLED = "pooled"
_LEAD_COLUMNS: Columns = {
    "lead": ("Points", "Lead"),
    "exposure": ("Points", "Exposure"),
    "timing": ("Points", "Timing [95%]"),
    "fees": ("Points", "Fees"),
    "log_lead": ("Log points", "Log lead [90%]"),
    "printed_lead": ("Log points", "Printed"),
    "adjusted_timing_p": ("Adjusted", "Timing p"),
    "adjusted_lead_p": ("Adjusted", "Repeats p"),
}
_COLUMNS: Columns = {
    "name": "Strategy",
    "against": "Against",
    "window": "Window",
    **_LEAD_COLUMNS,
    "verdict": "Verdict",
}
_VARIANT_COLUMNS: Columns = {
    "asset": "Asset",
    "regime": "Regime",
    "variant": "Variant",
    "days_changed": "Days changed",
    "total_return": "Return %",
    **{key: text for key, text in _LEAD_COLUMNS.items() if key not in ("exposure", "fees")},
    "reading": "Reading",
}
_NOTE = (
    "A lead is exposure + timing + fees, in points of total return. Only timing can be skill. Log "
    "points are 100 times the log of the ratio of final net worths, and each end of their interval "
    "is a one-sided 95% bound. The test over repeats, and any interval of the lead in points, "
    "speak of these days alone. Adjusted p-values allow for the other tests in the table, and "
    "intervals do not."
)
_READINGS = {
    contrast.BETTER: "Its timing is better than chance would make it.",
    contrast.WORSE: "Its timing is worse than chance would make it.",
    contrast.AHEAD: "That is beyond the spread of repeats, but is no evidence about other days.",
    contrast.BEHIND: "That is beyond the spread of repeats, but is no evidence about other days.",
    contrast.EXPOSURE: "They differ in how much they hold, which is not skill.",
    contrast.FEES: "They differ in the fees that they pay, which is not skill.",
    contrast.WITHIN_CHANCE: "There is no evidence that either is more skilled.",
    contrast.TIMING_WITHIN_CHANCE: "There is no evidence that either is more skilled.",
}


@dataclass(frozen=True, repr=False)
class Comparison(Findings):
    """What `compare` found. In Jupyter it shows its table and its sentences.

    Args:
        sentences: One for each pair of strategies.
        table: A row for each pair in each window, and one that pools the windows.
        outcomes: The same as numbers: for each pair, a `pooled` contrast and those `by_window`.
    """

    sentences: Sequence[str]
    table: Table
    outcomes: Sequence[Outcome]

    @property
    def pooled(self) -> list[Contrast]:
        """The pooled result of each pair that shares a window."""
        return [outcome.pooled for outcome in self.outcomes if outcome.pooled]


def _printed_in(ours: Labels, theirs: Labels) -> float | None:
    """The paper's lead of one agent or rule over another in a window, in log points.

    Each side has its own model where the paper prints it, and else the paper's best.
    """
    window = {"asset": ours.asset, "regime": ours.regime}
    spans = printed.where(printed.splits(), asset=ours.asset, split=ours.regime)
    is_papers = any((str(s["start"]), str(s["end"])) == (ours.start, ours.end) for s in spans)
    if not is_papers or ours.spec == theirs.spec or not (ours.model or theirs.model):
        return None

    def returns(rows: Sequence[printed.Row], side: Labels) -> list[float]:
        own = printed.where(rows, strategy=side.strategy, variant=side.variant)
        return [row["total_return"] for row in printed.where(own, model=side.model) or own]

    for kind in (kind for kind in printed.KINDS.values() if kind.study == ours.study):
        number = kind.numbers.get(ours.asset)
        rows = printed.where(printed.published(), paper=kind.paper, table=number, **window)
        if (a := returns(rows, ours)) and (b := returns(rows, theirs)):
            return log_points(max(a), max(b))
    return None


def _printed_lead(windows: Sequence[Contrast]) -> float | None:
    """The mean over these windows, if the paper prints them all."""
    if any(own.is_own for own in windows):
        return None
    leads = [lead for own in windows if (lead := _printed_in(own.ours, own.theirs)) is not None]
    return fmean(leads) if len(leads) == len(windows) else None


def _contrast_record(found: Contrast, windows: Sequence[Contrast] = ()) -> Record:
    """The columns of a contrast. A pooled one is given with the `windows` that it pools."""
    logs, claimed = found.log_lead, _printed_lead(windows or [found])
    lead, timing = found.over_repeats, found.timing
    bounded = lead if lead and math.isfinite(lead.low) else None
    return {
        "days": found.days,
        "repeats": found.repeats[0],
        "their_repeats": found.repeats[1],
        "lead": found.lead,
        "lead_low": bounded and bounded.low,
        "lead_high": bounded and bounded.high,
        "log_lead": logs and logs.value,
        "log_lead_low": logs and logs.low,
        "log_lead_high": logs and logs.high,
        "printed_lead": claimed,
        "printed_ruled_out": logs.excludes(claimed) if logs and claimed is not None else None,
        **split_record(found.split),
        "timing_low": timing and timing.low,
        "timing_high": timing and timing.high,
        "timing_p": found.timing_p,
        "adjusted_timing_p": found.adjusted_timing_p,
        "lead_p": lead and lead.p_value,
        "adjusted_lead_p": found.adjusted_lead_p,
    }


def _records(outcome: Outcome, strategies: Sequence[StrategyRuns], data: str) -> list[Record]:
    ours, theirs = (side.labels for side in outcome.match)
    head = {"data": data, "name": name_of(ours, strategies)}
    head |= {key: getattr(ours, key) for key in ("strategy", "variant", "model")}
    head["against"] = name_of(theirs, strategies)
    if outcome.pooled is None:
        return [{**head, "verdict": NOT_RECORDED}]
    return [
        head
        | {"window": POOLED if own.windows > 1 else place_of(own.ours)}
        | _contrast_record(own, outcome.by_window if own.windows > 1 else ())
        | {"verdict": own.verdict, "note": " ".join(caveats(*outcome.match))}
        for own in (*outcome.by_window, outcome.pooled)
    ]


def _sentence(outcome: Outcome, strategies: Sequence[StrategyRuns]) -> str:
    ours, theirs = (name_of(side.labels, strategies) for side in outcome.match)
    found = outcome.pooled
    if found is None:
        return f"{ours} and {theirs} have no recorded window in common."
    if (logs := found.log_lead) is None:
        mean = f" on average over {found.windows} windows" if found.windows > 1 else ""
        side = "less" if found.lead < 0 else "more"
        text = f"{ours} returned {abs(found.lead):.1f} points {side} than {theirs}{mean}."
    else:
        mean = f" a window, over {found.windows} windows" if found.windows > 1 else ""
        text = (
            f"{ours} {'trails' if logs.value < 0 else 'leads'} {theirs} by {abs(logs.value):.1f} "
            f"log points{mean} (90% interval of its lead: {logs.low:z.1f} to {logs.high:z.1f})."
        )
        if (claimed := _printed_lead(outcome.by_window or [found])) is not None:
            place = (
                "outside, so it is ruled out for these runs" if logs.excludes(claimed) else "inside"
            )
            text += f" The paper's printed lead of {claimed:z.1f} lies {place}."
    text += f" {_READINGS.get(found.verdict, f'No test is made ({found.verdict}).')}"
    if not found.obstacle and found.over_repeats is None and _any_random(outcome.match):
        text += " Without repeats, any randomness of the strategies themselves is unmeasured."
    return text


def _any_random(match: Match) -> bool:
    return any(not window.is_rule for side in match for window in side.windows)


def _named(strategies: Sequence[StrategyRuns], name: str) -> list[StrategyRuns]:
    """Those with this strategy, as in "fs_reasoning:no_reflection", or else with this model."""
    wanted = str(Spec.parse(name))
    found = [own for own in strategies if str(own.labels.spec) == wanted]
    found = found or [own for own in strategies if name and own.labels.model == name]
    if not found:
        known = (text for own in strategies for text in (str(own.labels.spec), own.labels.model))
        raise unknown("strategy or model to compare against:", name, sorted({*known} - {""}))
    return found


def _sides(runs: Runs, against: Runs | str) -> tuple[list[StrategyRuns], list[StrategyRuns]]:
    if isinstance(against, str):
        strategies = by_strategy(runs)
        theirs = _named(strategies, against)
        return [own for own in strategies if own not in theirs], theirs
    # Both sides are named together, so that two SMAs are told apart by what differs.
    ours = labelled(runs)
    both = labelled([*ours, *labelled(against)])
    return by_strategy(both[: len(ours)]), by_strategy(both[len(ours) :])


def _nearest(ours: Sequence[StrategyRuns], rivals: Sequence[StrategyRuns]) -> list[Match]:
    """Each of ours with the rivals that are most like it: in model, strategy and protocol."""
    found = []
    for own in ours:
        nearest = list(rivals)
        for label in ("model", "spec", "protocol"):
            same = [r for r in nearest if getattr(r.labels, label) == getattr(own.labels, label)]
            nearest = same or nearest
        found += [Match(own, rival) for rival in nearest]
    if not found:
        raise InputError("There is only one strategy. Give another to compare it with.")
    return found


def compare(
    runs: Runs,
    against: Runs | str,
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
) -> Comparison:
    """Say whether A is better than B, over repeats, windows and assets.

    `compare(results, "cryptotrade")` sets every other strategy in the results against that one.
    Where B has several models, each strategy meets the one with its own model.

    Timing gets the stand-in test on A's position less B's. With repeats, the lead is tested by
    permuting them too. Holm's adjustment covers both tests, and no interval. The interval in log
    points allows for gaps that last: its variance comes from the slowest 0.4 N^(2/3) cosine waves
    in the N daily gaps (Lazarus, Lewis, Stock and Watson, 2018).

    Args:
        runs: A: runs or tracks, of one strategy or several.
        against: B: its runs or tracks, or the name of a strategy or a model among `runs`.
        placebos: For each test. The default is 1,999, or more for a long table.
        trials: The number of comparisons that were tried, if more than those shown.
        seed: Of all the draws.

    Returns:
        The lead in percentage points, split into exposure, timing and fees; and in log points,
        with its interval and any lead that a paper prints for the same pair and windows. Only
        windows in which both sides have a run count.
    """
    ours, theirs = _sides(runs, against)
    strategies = [*ours, *theirs]
    first = with_runs(strategies)[0].tracks[0]
    found = outcomes(_nearest(ours, theirs), placebos, trials, seed)
    if not any(own.pooled for own in found) and not any(own.missing for own in strategies):
        raise InputError(
            "These runs have no window in common. Run both on the same days and prices."
        )
    records = [record for own in found for record in _records(own, strategies, data_of(first))]
    name = f"{first.labels.study}_comparison"
    notes = [_NOTE, *notes_on(strategies)]
    table = table_of(name, "One strategy against another", records, _COLUMNS, notes)
    return Comparison([_sentence(own, strategies) for own in found], table, found)


def possible_controls(study: Study, asset: str) -> list[str]:
    """List the controls that an asset's data allows.

    Args:
        study: The study.
        asset: The symbol.

    Returns:
        Names for `Lab.run(control=...)`. "other_news" needs news in the validation window.
    """
    market = study.market(asset)
    earlier = study.asset(asset).windows.get(VALIDATION)
    swappable = earlier and any(market.news.get(day) for day in market.news_days(earlier))
    return [name for name in CONTROLS if swappable or name != "other_news"]


def _with_full_agent(results: Results) -> list[Match]:
    """In each window, every variant with the full agent of the same model and protocol."""
    found = []
    for asset, regime in dict.fromkeys((item.labels.asset, item.labels.regime) for item in results):
        strategies = by_strategy(results.select(asset=asset, regime=regime))
        by_labels = {own.labels: own for own in strategies}
        for own in strategies:
            full = by_labels.get(replace(own.labels, variant=FULL), own)
            if full is not own:
                found.append(Match(own, full))
    return found


def _first_runs(ours: StrategyRuns, full: StrategyRuns, seed: int) -> Record:
    """What is measured on the first repeat alone. The intervals are those of `difference`."""
    run, other = ours.runs[0], full.runs[0]
    found = difference(run, other, seed=seed)
    measures: Record = {"days_changed": run.days_changed(other)}
    measures |= zip(("low", "high"), found["total_return"][1:], strict=True)
    measures |= zip(("sharpe_change", "sharpe_low", "sharpe_high"), found["sharpe"], strict=True)
    return run.record(**measures)


def _variant_record(outcome: Outcome, name: str, seed: int) -> Record:
    ours, full = outcome.match
    head = {"asset": ours.labels.asset, "regime": ours.labels.regime, "variant": name}
    found = outcome.pooled
    if found is None:
        lacking = (full if ours.windows else ours).missing[0]
        return {**head, **lacking.record(), "reading": lacking.command}
    return {
        **head,
        "total_return": float(ours.windows[0].totals.mean()),
        "return_change": found.lead,
        **_contrast_record(found),
        **_first_runs(ours, full, seed),
        "reading": "the same decisions" if found.verdict == contrast.SAME else found.verdict,
    }


def differences_table(
    results: Results, study: Study, kind: str = "ablations", seed: int = 0
) -> Table:
    """Set each variant of an agent against the full agent, by the tests of `compare`.

    Args:
        results: The full agent's runs and its variants', with any models and repeats.
        study: The study that they were run in.
        kind: A word for the variants, in the title and the file's name.
        seed: Of all the draws.

    Returns:
        A row for each variant, model and window, with its lead in percentage points.
    """
    matches = _with_full_agent(results)
    strategies = [match.ours for match in matches]
    records = [
        {"data": names.data_label(study)}
        | _variant_record(own, name_of(own.match.ours.labels, strategies), seed)
        for own in outcomes(matches, None, None, seed)
    ]
    note = "Each lead is the variant's over the full agent. Days changed counts the first repeat."
    notes = [f"{note} {_NOTE}", *model_notes(results.runs)]
    title = f"{kind.capitalize()} against the full agent"
    return table_of(f"{study.name}_{kind}", title, records, _VARIANT_COLUMNS, notes)
