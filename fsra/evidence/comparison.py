"""Is A better than B? Which strategies meet, and the answer as a table and as sentences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fsra.errors import InputError, unknown
from fsra.evidence import contrast
from fsra.evidence.contrast import Match, contrasts
from fsra.evidence.intervals import difference
from fsra.evidence.strategy_runs import (
    Columns,
    Record,
    Runs,
    StrategyRuns,
    by_strategy,
    caveats,
    data_of,
    labelled,
    notes_on,
    place_of,
    table_of,
    with_runs,
)
from fsra.protocol import FULL, Spec
from fsra.report import Findings, Table, names
from fsra.report.exhibit import model_notes
from fsra.run import NOT_RECORDED, Labels
from fsra.run.results import Results
from fsra.study import Study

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
        pooled: For each strategy that met just one rival, the last of its rows.
    """

    sentences: Sequence[str]
    table: Table
    pooled: Mapping[Labels, Record]


def _records(match: Match, rows: Sequence[Record], among: Sequence[StrategyRuns]) -> list[Record]:
    head = {"data": data_of(with_runs(among)[0].tracks[0]), "name": match.ours.name(among)}
    head |= {key: getattr(match.ours.labels, key) for key in ("strategy", "variant", "model")}
    head["against"] = match.theirs.name(among)
    windows = [*(place_of(own.first.labels) for own, _ in match.pairs), "pooled"]
    return [
        {**head, "window": window, **row, "note": " ".join(caveats(*match))}
        for window, row in zip(windows, rows, strict=False)
    ] or [{**head, "verdict": NOT_RECORDED}]


def _sentence(match: Match, row: Record) -> str:
    ours, theirs, windows = row["name"], row["against"], len(match.pairs)
    if not windows:
        return f"{ours} and {theirs} have no recorded window in common."
    if (lead := row["log_lead"]) is None:
        mean = f" on average over {windows} windows" if windows > 1 else ""
        side = "less" if row["lead"] < 0 else "more"
        text = f"{ours} returned {abs(row['lead']):.1f} points {side} than {theirs}{mean}."
    else:
        mean = f" a window, over {windows} windows" if windows > 1 else ""
        text = (
            f"{ours} {'trails' if lead < 0 else 'leads'} {theirs} by {abs(lead):.1f} log points"
            f"{mean} (90% interval of its lead: {row['log_lead_low']:z.1f} to "
            f"{row['log_lead_high']:z.1f})."
        )
        if row["printed_lead"] is not None:
            outside = "outside, so it is ruled out for these runs"
            place = outside if row["printed_ruled_out"] else "inside"
            text += f" The paper's printed lead of {row['printed_lead']:z.1f} lies {place}."
    if row["verdict"] not in _READINGS:
        return f"{text} No test is made ({row['verdict']})."
    text += f" {_READINGS[row['verdict']]}"
    if row["lead_p"] is None and not all(own.is_rule for side in match for own in side.windows):
        text += " Without repeats, any randomness of the strategies themselves is unmeasured."
    return text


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
    study, matches = with_runs(strategies)[0].labels.study, _nearest(ours, theirs)
    found = contrasts(matches, placebos, trials, seed)
    if not any(found) and not any(own.missing for own in strategies):
        raise InputError(
            "These runs have no window in common. Run both on the same days and prices."
        )
    records, sentences, leads = [], [], {own.labels: list[Record]() for own in ours}
    for match, rows in zip(matches, found, strict=True):
        records += _records(match, rows, strategies)
        sentences.append(_sentence(match, records[-1]))
        leads[match.ours.labels] += records[-1:] if rows else []
    title, notes = "One strategy against another", [_NOTE, *notes_on(strategies)]
    table = table_of(f"{study}_comparison", title, records, _COLUMNS, notes)
    return Comparison(
        sentences, table, {key: own[0] for key, own in leads.items() if len(own) == 1}
    )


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


def _variant_record(match: Match, rows: Sequence[Record], name: str, seed: int) -> Record:
    """The days changed and the intervals of `difference` are of the first repeat alone."""
    ours, full = match
    head = {"asset": ours.labels.asset, "regime": ours.labels.regime, "variant": name}
    if not rows:
        lacking = (full if ours.windows else ours).missing
        if not lacking:
            raise InputError(
                f"{name} and its full agent cover other days. Select one study's runs."
            )
        return {**head, **lacking[0].record(), "reading": lacking[0].command}
    run, other, row = ours.runs[0], full.runs[0], dict(rows[-1])
    verdict, change = row.pop("verdict"), difference(run, other, seed=seed)
    measures: Record = {"days_changed": run.days_changed(other)}
    measures |= zip(("low", "high"), change["total_return"][1:], strict=True)
    measures |= zip(("sharpe_change", "sharpe_low", "sharpe_high"), change["sharpe"], strict=True)
    return {
        **head,
        "total_return": float(ours.windows[0].totals.mean()),
        "return_change": row["lead"],
        **row,
        **run.record(**measures),
        "reading": "the same decisions" if verdict == contrast.SAME else verdict,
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
        | _variant_record(match, rows, match.ours.name(strategies), seed)
        for match, rows in zip(matches, contrasts(matches, None, None, seed), strict=True)
    ]
    note = "Each lead is the variant's over the full agent. Days changed counts the first repeat."
    notes = [f"{note} {_NOTE}", *model_notes(results.runs)]
    title = f"{kind.capitalize()} against the full agent"
    return table_of(f"{study.name}_{kind}", title, records, _VARIANT_COLUMNS, notes)
