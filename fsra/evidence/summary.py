"""A whole study in one table: a row for each strategy and model, over all its windows."""

from collections.abc import Sequence

from fsra.evidence.comparison import Comparison
from fsra.evidence.judgement import Judgement, judge_each
from fsra.evidence.strategy_runs import Runs, StrategyRuns, by_strategy
from fsra.evidence.wording import (
    BOUND_COLUMNS,
    BOUND_NOTE,
    Columns,
    Record,
    caveats,
    data_of,
    name_of,
    notes_on,
    place_of,
    split_record,
    table_of,
    timing_record,
)
from fsra.report import Table
from fsra.run import NOT_RECORDED

_COLUMNS: Columns = {
    "name": "Strategy",
    "windows": "Windows",
    "repeats": "Repeats",
    "total_return": ("Return %", "Mean"),
    "window_spread": ("Return %", "Spread of windows"),
    "repeat_spread": ("Return %", "Spread of repeats"),
    "buy_and_hold_return": ("Return %", "Buy and hold"),
    "benchmark_return": ("Return %", "Benchmark"),
    "annual_sharpe": "Annual Sharpe",
    "max_drawdown": "Max drawdown %",
    **BOUND_COLUMNS,
    "adjusted_p": "Adjusted p",
    "verdict": "Verdict",
    "lead": ("Against", "Lead"),
    "against": ("Against", "Rival"),
    "comparison": ("Against", "Comparison"),
}
_NOTE = (
    "Returns and drawdowns are means over repeats and windows, and spreads are standard "
    "deviations. Buy and hold pays the same costs. The Sharpe ratio and the timing test pool the "
    f"days of all repeats and windows. {BOUND_NOTE}"
)
_MEASURES = (
    *("windows", "repeats", "days", "total_return", "window_spread", "repeat_spread"),
    *("buy_and_hold_return", "benchmark_return", "sharpe", "annual_sharpe", "max_drawdown"),
)
_PORTFOLIO_COLUMNS: Columns = {
    "name": "Strategy",
    "total_return": "Return %",
    "market": ("Points from", "Market"),
    "selection": ("Points from", "Selection"),
    "timing": ("Points from", "Timing"),
    "fees": ("Points from", "Fees"),
    "upper": ("Timing, points a year", "At most"),
    "selection_p": ("p", "Selection"),
    "timing_p": ("p", "Timing"),
    "adjusted_p": ("p", "Adjusted"),
    "verdict": "Verdict",
}
_PORTFOLIO_NOTE = (
    "Market is all the assets at equal weights, held at the portfolio's mean beta. Selection is "
    "what its mean weights earn beyond that, and timing what its changes of weight earn. With "
    "several windows, these are means. At most is the one-sided 95% bound of timing, before fees. "
    "Selection is tested as alpha against equal weights and the assets' common factors. Adjusted "
    "allows for both tests, and for the number of strategies."
)


def _measures(found: Judgement) -> Record:
    record = {key: getattr(found, key) for key in _MEASURES}
    return record | split_record(found.split) | timing_record(found)


def _against(
    strategy: StrategyRuns, among: Sequence[StrategyRuns], comparison: Comparison | None
) -> Record:
    """Its pooled lead, if it met just one rival."""
    outcomes = comparison.outcomes if comparison else ()
    own = [o.pooled for o in outcomes if o.pooled and o.match.ours.labels == strategy.labels]
    if len(own) != 1:
        return {}
    rival = name_of(own[0].theirs, among)
    return {"lead": own[0].lead, "against": rival, "comparison": own[0].verdict}


def summary(
    runs: Runs,
    comparison: Comparison | None = None,
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
    rerun: bool = True,
) -> Table:
    """Sum up a study: each strategy's return and risk, and one bound and verdict for all its runs.

    Args:
        runs: Runs or tracks, such as the results of `Lab.run`.
        comparison: From `compare` on the same runs. It adds each strategy's pooled lead.
        placebos: For each timing test. The default is 1,999, or more with many strategies.
        trials: The number of strategies that were tried, if more than those given.
        seed: Of all the draws.
        rerun: As in `timing_test`.

    Returns:
        A row for each strategy and model, with returns and drawdowns in percent.
    """
    strategies = by_strategy(runs)
    judged = judge_each(strategies, placebos, trials, seed, rerun)
    first = next(iter(judged)).tracks[0]
    records = [
        {"data": data_of(first), "name": name_of(own.labels, strategies)}
        | {key: getattr(own.labels, key) for key in ("strategy", "variant", "model", "protocol")}
        | {"source": own.tracks[0].source if own.windows else NOT_RECORDED}
        | (_measures(judged[own]) if own.windows else {"verdict": NOT_RECORDED})
        | _against(own, strategies, comparison)
        | {"note": " ".join(caveats(own))}
        for own in strategies
    ]
    notes = [_NOTE, *notes_on(strategies)]
    columns = dict(_COLUMNS)
    if not any(found.has_own_benchmark for found in judged.values()):
        del columns["benchmark_return"]
    return table_of(f"{first.labels.study}_summary", "Summary", records, columns, notes)


def portfolio_table(runs: Runs, *, trials: int | None = None, seed: int = 0) -> Table:
    """Say where each portfolio's return came from, and whether any of it is skill.

    Args:
        runs: Runs on a basket, or tracks of several assets. Repeats and windows are pooled.
        trials: The number of strategies that were tried, if more than those given.
        seed: Of the timing test's draws.

    Returns:
        A row for each strategy, in percentage points that add up to its return.
    """
    strategies = by_strategy(runs)
    judged = judge_each(strategies, trials=trials, seed=seed)
    records = []
    for own, found in judged.items():
        record: Record = {"data": data_of(own.tracks[0]), "name": name_of(own.labels, [*judged])}
        record["source"] = own.tracks[0].source
        record |= {key: getattr(found, key) for key in ("windows", "total_return", "undecided")}
        if selection := found.selection:
            record |= selection.split._asdict()
            record |= {"alpha_t": selection.t, "selection_p": selection.p_value}
            record["factors"] = selection.factors
        records.append(record | timing_record(found) | {"note": " ".join(caveats(own))})
    first = next(iter(judged)).labels
    places = dict.fromkeys(place_of(track.labels) for own in judged for track in own.tracks)
    name, title = f"{first.study}_portfolios_{first.asset}", f"Portfolios: {' and '.join(places)}"
    notes = [_PORTFOLIO_NOTE, *notes_on(strategies)]
    return table_of(name, title, records, _PORTFOLIO_COLUMNS, notes)
