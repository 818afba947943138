"""Is A better than B? The answer as a table and as sentences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from fsra.errors import InputError, unknown
from fsra.evidence import contrast as words
from fsra.evidence.contrast import Contrast, adjusted, contrast, log_points, pairings
from fsra.evidence.intervals import difference
from fsra.evidence.strategy_runs import Judged, StrategyRuns, entrants, listed, with_runs
from fsra.evidence.timing import check_count, placebos_for
from fsra.evidence.wording import (
    Record,
    data_of,
    name_of,
    note_of,
    notes_on,
    place_of,
    runs_of,
    split_record,
    table_of,
)
from fsra.market.controls import CONTROLS
from fsra.report import names, printed
from fsra.report.exhibit import model_notes
from fsra.report.table import Table
from fsra.run import NOT_RECORDED, Labels, Spec
from fsra.run.identity import FULL
from fsra.run.results import Results
from fsra.run.trace import bullets
from fsra.study import VALIDATION, Study


class Match(NamedTuple):
    ours: StrategyRuns
    theirs: StrategyRuns


class Outcome(NamedTuple):
    """A match over the windows that both sides have a run in. There may be none."""

    match: Match
    pooled: Contrast | None
    by_window: Sequence[Contrast]


def named(field: Sequence[StrategyRuns], name: str) -> list[StrategyRuns]:
    """Those with this strategy, as in "fs_reasoning:no_reflection", or else with this model."""
    wanted = str(Spec.parse(name))
    found = [own for own in field if str(own.labels.spec) == wanted]
    found = found or [own for own in field if name and own.labels.model == name]
    if not found:
        known = (text for own in field for text in (str(own.labels.spec), own.labels.model) if text)
        raise unknown("strategy or model to compare against:", name, dict.fromkeys(known))
    return found


def matches(challengers: Sequence[StrategyRuns], rivals: Sequence[StrategyRuns]) -> list[Match]:
    """Each challenger with the rivals that are most like it: in model, strategy and protocol."""
    found = []
    for own in challengers:
        nearest = list(rivals)
        for label in ("model", "spec", "protocol"):
            same = [r for r in nearest if getattr(r.labels, label) == getattr(own.labels, label)]
            nearest = same or nearest
        found += [Match(own, rival) for rival in nearest]
    if not found:
        raise InputError("There is only one strategy. Give another to compare it with.")
    return found


def outcomes(
    table: Sequence[Match], placebos: int | None, trials: int | None, seed: int
) -> list[Outcome]:
    """Pooled contrasts are adjusted for each other, and a window's for every row of the table."""
    check_count(placebos, trials)
    shared = [pairings(*match) for match in table]
    rows = sum(len(pairs) + 1 if len(pairs) > 1 else len(pairs) for pairs in shared)
    count = placebos or placebos_for(2 * max(rows, trials or 0))
    pooled = [contrast(pairs, count, seed) for pairs in shared if pairs]
    single = [contrast([pair], count, seed) for pairs in shared if len(pairs) > 1 for pair in pairs]
    unseen = max(0, (trials or 0) - len(pooled))
    each_pooled = iter(adjusted(pooled, trials))
    each_single = iter(adjusted([*single, *pooled], rows + unseen))
    return [
        Outcome(
            match,
            next(each_pooled) if pairs else None,
            [next(each_single) for _ in pairs] if len(pairs) > 1 else [],
        )
        for match, pairs in zip(table, shared, strict=True)
    ]


POOLED = "pooled"
COLUMNS = {
    "lead": ("Points", "Lead"),
    "exposure": ("Points", "Exposure"),
    "timing": ("Points", "Timing [95%]"),
    "fees": ("Points", "Fees"),
    "log_lead": ("Log points", "Log lead [90%]"),
    "printed_lead": ("Log points", "Printed"),
    "adjusted_timing_p": ("Adjusted", "Timing p"),
    "adjusted_lead_p": ("Adjusted", "Repeats p"),
}
NOTE = (
    "A lead is exposure + timing + fees, in points of total return. Only timing can be skill. Log "
    "points are 100 times the log of the ratio of final net worths, and each end of their interval "
    "is a one-sided 95% bound. The test over repeats, and any interval of the lead in points, "
    "speak of these days alone. Adjusted p-values allow for the other tests in the table, and "
    "intervals do not."
)
_READINGS = {
    words.BETTER: "Its timing is better than chance would make it.",
    words.WORSE: "Its timing is worse than chance would make it.",
    words.AHEAD: "That is beyond the spread of repeats, but is no evidence about other days.",
    words.BEHIND: "That is beyond the spread of repeats, but is no evidence about other days.",
    words.EXPOSURE: "They differ in how much they hold, which is not skill.",
    words.FEES: "They differ in the fees that they pay, which is not skill.",
    words.WITHIN_CHANCE: "There is no evidence that either is more skilled.",
    words.TIMING_WITHIN_CHANCE: "There is no evidence that either is more skilled.",
}


@dataclass(frozen=True, repr=False)
class Comparison:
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

    def save(self, folder: Path) -> None:
        """Write the table, as CSV and LaTeX."""
        self.table.save(folder)

    def __repr__(self) -> str:
        return "\n".join([repr(self.table), *self.sentences])

    def _repr_html_(self) -> str:
        return self.table.to_html() + bullets(self.sentences)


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
    leads = [lead for own in windows if (lead := _printed_in(own.ours, own.theirs)) is not None]
    return fmean(leads) if len(leads) == len(windows) else None


def contrast_record(found: Contrast, windows: Sequence[Contrast] = ()) -> Record:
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


def _records(outcome: Outcome, field: Sequence[StrategyRuns], data: str) -> list[Record]:
    ours, theirs = (side.labels for side in outcome.match)
    head = {"data": data, "name": name_of(ours, field)}
    head |= {key: getattr(ours, key) for key in ("strategy", "variant", "model")}
    head["against"] = name_of(theirs, field)
    if outcome.pooled is None:
        return [{**head, "verdict": NOT_RECORDED}]
    return [
        head
        | {"window": POOLED if own.windows > 1 else place_of(own.ours)}
        | contrast_record(own, outcome.by_window if own.windows > 1 else ())
        | {"verdict": own.verdict, "note": note_of(*outcome.match)}
        for own in (*outcome.by_window, outcome.pooled)
    ]


def _sentence(outcome: Outcome, field: Sequence[StrategyRuns]) -> str:
    ours, theirs = (name_of(side.labels, field) for side in outcome.match)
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


def _sides(runs: Judged, against: Judged | str) -> tuple[list[StrategyRuns], list[StrategyRuns]]:
    if isinstance(against, str):
        field = entrants(runs)
        theirs = named(field, against)
        return [own for own in field if own not in theirs], theirs
    # Both sides are named together, so that two SMAs are told apart by what differs.
    ours = listed(runs)
    both = listed([*ours, *listed(against)])
    return entrants(both[: len(ours)]), entrants(both[len(ours) :])


def compare(
    runs: Judged,
    against: Judged | str,
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
) -> Comparison:
    """Say whether A is better than B, over repeats, windows and assets.

    `compare(results, "cryptotrade")` sets every other strategy in the results against that one.
    Where B has several models, each strategy meets the one with its own model.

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
    field = [*ours, *theirs]
    first = with_runs(field)[0].tracks[0]
    found = outcomes(matches(ours, theirs), placebos, trials, seed)
    if not any(own.pooled for own in found) and not any(own.missing for own in field):
        raise InputError(
            "These runs have no window in common. Run both on the same days and prices."
        )
    records = [record for own in found for record in _records(own, field, data_of(first))]
    columns = {"name": ("", "Strategy"), "against": ("", "Against"), "window": ("", "Window")}
    columns |= {**COLUMNS, "verdict": ("", "Verdict")}
    name = f"{first.labels.study}_comparison"
    notes = [NOTE, *notes_on(field)]
    table = table_of(name, "One strategy against another", records, columns, notes)
    return Comparison([_sentence(own, field) for own in found], table, found)


_COLUMNS = {
    "asset": ("", "Asset"),
    "regime": ("", "Regime"),
    "variant": ("", "Variant"),
    "days_changed": ("", "Days changed"),
    "total_return": ("", "Return %"),
    **{key: text for key, text in COLUMNS.items() if key not in ("exposure", "fees")},
    "reading": ("", "Reading"),
}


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


def _matches(results: Results) -> list[Match]:
    """In each window, every variant with the full agent of the same model and protocol."""
    found = []
    for asset, regime in dict.fromkeys((item.labels.asset, item.labels.regime) for item in results):
        field = entrants(results.select(asset=asset, regime=regime))
        by_labels = {own.labels: own for own in field}
        for own in field:
            full = by_labels.get(replace(own.labels, variant=FULL), own)
            if full is not own:
                found.append(Match(own, full))
    return found


def _first_runs(ours: StrategyRuns, full: StrategyRuns, seed: int) -> Record:
    """What is measured on the first repeat alone. The intervals are those of `difference`."""
    run, other = runs_of([ours])[0], runs_of([full])[0]
    found = difference(run, other, seed=seed)
    measures: Record = {"days_changed": run.days_changed(other)}
    measures |= zip(("low", "high"), found["total_return"][1:], strict=True)
    measures |= zip(("sharpe_change", "sharpe_low", "sharpe_high"), found["sharpe"], strict=True)
    return run.record(**measures)


def _record(outcome: Outcome, name: str, seed: int) -> Record:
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
        **contrast_record(found),
        **_first_runs(ours, full, seed),
        "reading": "the same decisions" if found.verdict == words.SAME else found.verdict,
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
    matches = _matches(results)
    field = [match.ours for match in matches]
    records = [
        {"data": names.data_label(study)}
        | _record(own, name_of(own.match.ours.labels, field), seed)
        for own in outcomes(matches, None, None, seed)
    ]
    note = "Each lead is the variant's over the full agent. Days changed counts the first repeat."
    notes = [f"{note} {NOTE}", *model_notes(results.runs)]
    title = f"{kind.capitalize()} against the full agent"
    return table_of(f"{study.name}_{kind}", title, records, _COLUMNS, notes)
