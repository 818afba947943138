"""Skill or luck as a reader sees it: a verdict for one window, and summaries over all of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fsra.errors import InputError
from fsra.evidence import judgement
from fsra.evidence.comparison import Comparison
from fsra.evidence.intervals import FEWEST_DAYS, Interval, bootstrap, daily_rate
from fsra.evidence.judgement import Judgement, judge_each
from fsra.evidence.strategy_runs import (
    Columns,
    Record,
    Runs,
    StrategyRuns,
    by_strategy,
    by_window,
    caveats,
    data_of,
    labelled,
    notes_on,
    place_of,
    table_of,
    with_runs,
)
from fsra.evidence.timing import Bound, Split, constant_actions
from fsra.report import Findings, Plot, Table, names
from fsra.report.plot import COLOURS, canvas
from fsra.report.tables import heading, p_text
from fsra.run import NOT_RECORDED, Labels, Missing, metrics

_BOUND = {"edge": "Edge", "upper": "At most", "upper_after_fees": "After fees"}
_HEADINGS: Columns = {
    "name": "Strategy",
    "total_return": "Return %",
    "window_spread": ("Std of returns", "Across windows"),
    "repeat_spread": ("Std of returns", "Across repeats"),
    "buy_and_hold_return": "Buy and hold %",
    "benchmark_return": "Benchmark %",
    "annual_sharpe": "Annual Sharpe",
    "max_drawdown": "Max drawdown %",
    **{key: ("Points from", key.capitalize()) for key in (*Split._fields, "market", "selection")},
    **{key: ("Timing, points a year", text) for key, text in _BOUND.items()},
    **{key: ("Against a rival", key.capitalize()) for key in ("lead", "comparison")},
    "against": ("Against a rival", "Rival"),
}
# The columns that each table shows. Its CSV file has them all.
_VERDICT = (
    *("name", "verdict", "total_return", "repeat_spread", "benchmark_return"),
    *(*Split._fields, *_BOUND, "adjusted_p"),
)
_SUMMARY = (
    *("name", "windows", "repeats", "total_return", "window_spread", "repeat_spread"),
    *("buy_and_hold_return", "benchmark_return", "annual_sharpe", "max_drawdown"),
    *(*_BOUND, "adjusted_p", "verdict", "lead", "against", "comparison"),
)
_PORTFOLIOS = (
    *("name", "total_return", "benchmark_return", "market", "selection", "timing", "fees"),
    *(*_BOUND, "adjusted_p", "verdict"),
)
_BOUND_NOTE = (
    "Edge is what timing earned before fees, in points a year, not compounded. At most is its "
    "one-sided 95% bound, and After fees is that bound less the fees. Adjusted p allows for the "
    "strategies tested, but not for any that were tried and left out."
)
_INTERVAL_NOTE = "Brackets hold 95% intervals, which do not allow for how the window was chosen."
_VERDICT_NOTE = "Exposure is what the mean position earns if held throughout, and is no skill."
_READINGS = {
    judgement.NEVER_DECIDED: "It never gave a readable decision, so it kept its first position.",
    judgement.RUINED: "It was ruined: nothing was left, and trading stopped.",
    judgement.NO_POSITIONS: "Without its positions, timing cannot be told from exposure.",
    judgement.EXPOSURE_ONLY: "It hardly changes its position, so it has no edge from timing.",
    judgement.TILTS: (
        "Its fixed weights earn alpha against equal weights. Among so few assets, that cannot be "
        "told from the premium of a common factor."
    ),
    judgement.SELECTS: (
        "Its selection beats chance, as alpha against equal weights and common factors."
    ),
}
_TRIMMED = (
    "The window starts or ends at its high or low, as one chosen with hindsight does. So timing "
    "had to pass without the first and last tenth of the days too."
)

_SUMMARY_NOTE = (
    "Returns and drawdowns are means over repeats and windows. Buy and hold pays the same costs. "
    "The Sharpe ratio and the timing test pool the days of all repeats and windows."
)
_PORTFOLIO_NOTE = (
    "Market is all the assets at equal weights, held at the portfolio's mean beta. Selection is "
    "what its mean weights earn beyond that, and timing what its changes of weight earn. With "
    "several windows, these are means. Selection is tested as alpha against equal weights and the "
    "assets' common factors, and Adjusted p allows for both tests."
)


@dataclass(frozen=True, repr=False)
class Verdict(Findings):
    """Skill or luck in one window. In Jupyter it shows its table, its sentences and its plot.

    Args:
        sentences: The headline, then one for each strategy, then any notes on the data.
        table: A row for each strategy, with its repeats pooled.
        judgements: What was found of each strategy, in the order of the rows.
    """

    sentences: Sequence[str]
    table: Table
    judgements: Sequence[Judgement] = ()

    @cached_property
    def plot(self) -> Plot:
        """The parts of each return, beside its lead over buy and hold."""
        rows = self.table.frame
        lanes, top_down = np.arange(len(rows)), (len(rows) - 0.4, -0.6)
        with canvas(self.table.caption, 1.5 + 0.3 * len(rows)) as figure:
            left, right = figure.subplots(1, 2)
            for step, part in enumerate(("exposure", "timing", "fees")):
                places, widths = lanes + 0.27 * (step - 1), rows[part].astype(float).fillna(0)
                left.barh(places, widths, 0.27, color=COLOURS[step], label=part.capitalize())
            left.set_yticks(lanes, [*map(names.stacked, rows.name)], fontsize=7)
            left.set_xlabel("Parts of the return (points)")
            right.hlines(lanes, rows.lead_low, rows.lead_high, "black")
            right.plot(rows.lead, lanes, "o", color="black", markersize=4)
            right.set(xlabel="Lead over buy and hold, 95% interval (points)", yticks=[])
            for axes in (left, right):
                axes.axvline(0, color="#777777", linewidth=0.8)
                axes.grid(False, axis="y")
                axes.locator_params(axis="x", nbins=4)
                axes.set_ylim(top_down)
            figure.legend(loc="outside lower center", ncols=3)
        return Plot(self.table.name, figure)

    @property
    def plots(self) -> list[Plot]:
        """Its one `plot`."""
        return [self.plot]

    def __repr__(self) -> str:
        return "\n".join([self.table.caption, *self.sentences])


def _is_portfolio(found: Judgement) -> bool:
    return found.selection is not None


def _headline(named: Mapping[str, Judgement]) -> str:
    """Whether anything in one window shows skill."""
    lengths = {found.days for found in named.values()}
    if max(lengths) < FEWEST_DAYS:
        return f"This window is too short to tell skill from luck: that takes {FEWEST_DAYS} days."
    tested = {name: found for name, found in named.items() if found.adjusted_p is not None}
    if not tested:
        return "There is no evidence of skill: nothing here has timing that can be tested."
    skilled = {name: found for name, found in tested.items() if found.shows_skill}
    shown = skilled or tested
    who = " and of ".join(shown)
    if not skilled and len(tested) > 1:
        who = f"any of the {len(tested)} strategies tested"
    what = "selection or timing" if any(map(_is_portfolio, shown.values())) else "timing"
    days = f"{'these' if len(lengths) == 1 else 'up to'} {max(lengths)} days"
    text = f"There is {'' if skilled else 'no '}evidence of skill in the {what} of {who}"
    best = min(shown.values(), key=lambda found: found.adjusted_p)
    if best.verdict == judgement.TILTS:  # its p-value is of alpha, which is not skill
        return f"{text} over {days}."
    p = f"p = {p_text(best.adjusted_p)}".replace("= <", "< ")
    allowing = f", allowing for {best.tried} strategies" if best.tried > 1 else ""
    return f"{text} over {days} ({'smallest ' if len(shown) > 1 else ''}{p}{allowing})."


def _earned(name: str, found: Judgement) -> str:
    mean = f" on average over {found.repeats} repeats" if found.repeats > 1 else ""
    text = f"{name} returned {found.total_return:z.2f}%{mean}"
    others = []
    if found.buy_and_hold_return is not None and found.strategy != "buy_and_hold":
        others.append(f"{found.buy_and_hold_return:z.2f}% for buy and hold")
    if found.benchmark_return != found.buy_and_hold_return:
        others.append(f"{found.benchmark_return:z.2f}% for the benchmark")
    return f"{text}, against {' and '.join(others)}." if others else f"{text}."


def _timed(found: Judgement) -> str:
    if found.edge is None:
        return ""
    beats = "beats chance, and " if found.verdict == judgement.SKILL else ""
    gain = f"{'lost' if found.edge < 0 else 'earned'} {abs(found.edge):,.0f} points a year"
    unpaid = beats and found.timing + found.fees <= 0
    fees = ", which does not cover its fees" if unpaid else " before fees"
    return (
        f"Its timing {beats}{gain}{fees}. {Bound(found.edge, found.upper, found.upper_after_fees)}"
    )


def _leads_by_holding_less(found: Judgement) -> bool:
    if found.timing is None or (found.buy_and_hold_return or 0) >= 0 or found.shows_skill:
        return False
    lead = found.total_return - found.buy_and_hold_return
    return bool(lead > 0.5 and found.timing + found.fees < lead / 2)


def _paragraph(name: str, strategy: StrategyRuns, found: Judgement) -> str:
    """What a strategy earned, and what that rules out."""
    parts = [_earned(name, found), _READINGS.get(found.verdict), _timed(found)]
    if (ruined := sum(bool(track.ruined_on) for track in strategy.tracks)) and found.repeats > 1:
        parts.append(f"That happened in {ruined} of the repeats.")
    if _leads_by_holding_less(found):
        parts.append("It lost less mainly by holding less, which is not skill.")
    if 0 < found.undecided < 1:
        parts.append(f"{100 * found.undecided:.3g}% of its decisions were unreadable.")
    return " ".join(filter(None, parts))


def _record(own: StrategyRuns, among: Sequence[StrategyRuns], found: Judgement | None) -> Record:
    """All that is known of a strategy, which may not be recorded."""
    head = {"data": data_of(with_runs([own, *among])[0].tracks[0]), "name": own.name(among)}
    if found is None:
        keys = ("strategy", "variant", "model", "protocol")
        head |= {key: getattr(own.labels, key) for key in keys}
        return head | {"source": NOT_RECORDED, "verdict": NOT_RECORDED}
    measures = {key: value for key, value in vars(found).items() if key != "tried"}
    return head | measures | {"note": " ".join(caveats(own))}


def _window_record(strategy: StrategyRuns, seed: int) -> Record:
    """How sure the return of its one window is. Exposure alone can earn all of this."""
    (window,), first = strategy.windows, strategy.tracks[0]
    rate = daily_rate(first)
    intervals = bootstrap(window.returns, None, rate, seed)
    intervals["lead"], line = Interval(*[math.nan] * 3), metrics.Regression(*[math.nan] * 3)
    if window.benchmark is not None:
        held = metrics.daily_returns(window.benchmark) / 100
        intervals["lead"] = bootstrap(window.returns, held, rate, seed)["total_return"]
    market = first.yardstick.prices(first.days) if first.yardstick.benchmark else window.benchmark
    if market is not None:
        moves = metrics.daily_returns(market) / 100
        line = metrics.regression(window.returns.mean(axis=1) - rate, moves - rate)
    record: Record = {"asset": first.labels.asset, "regime": first.labels.regime}
    record |= {"cutoff": next((run.cutoff for run in strategy.runs), ""), "fee": first.costs.fee}
    for name, interval in intervals.items():
        record |= zip((name, f"{name}_low", f"{name}_high"), interval, strict=True)
    record |= line._replace(alpha=100 * line.alpha * first.periods_per_year)._asdict()
    record["constant_actions_better"] = None
    if strategy.has_positions and first.held.shape[1] == 1:
        constants = np.array([*constant_actions(first).values()])
        record["constant_actions_better"] = np.sum(constants > record["total_return"] + 1e-9)
    return record


def _table(
    name: str,
    title: str,
    records: Sequence[Record],
    shown: Sequence[str],
    note: str,
    strategies: Sequence[StrategyRuns],
) -> Table:
    columns = {key: _HEADINGS.get(key, heading(key)) for key in shown}
    if all(own.get("benchmark_return") == own.get("buy_and_hold_return") for own in records):
        columns.pop("benchmark_return", None)
    return table_of(name, title, records, columns, [f"{note} {_BOUND_NOTE}", *notes_on(strategies)])


def verdict(
    runs: Runs,
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
    rerun: bool = True,
) -> Verdict:
    """Say whether the results of one window are skill or luck, and what edge they rule out.

    Repeats of a strategy are pooled. Each strategy is measured against buying and holding with
    its own costs, and on its own days.

    Args:
        runs: A run or a track, or several with one window for each strategy. Those that are not
            recorded get a note.
        placebos: For each timing test. The default is 1,999, or more with many strategies.
        trials: The number of strategies that were tried, if more than those given.
        seed: Of all the draws.
        rerun: As in `timing_test`.

    Returns:
        The `sentences`, a `table` with returns in percent, a `plot` and the `judgements`.
    """
    strategies = by_strategy(runs)
    if any(len(strategy.windows) > 1 for strategy in strategies):
        raise InputError("These runs cover several windows. Use `verdicts`, or select one window.")
    judged = judge_each(strategies, placebos, trials, seed, rerun)
    records = [_record(own, [*judged], judged[own]) | _window_record(own, seed) for own in judged]
    titles, found = [record["name"] for record in records], [*judged.values()]

    sentences = [_headline(dict(zip(titles, found, strict=True)))]
    sentences += map(_paragraph, titles, judged, found)
    if any(own.trimmed and own.edge is not None for own in found):
        sentences.append(_TRIMMED)
    warnings = (run.cutoff_warning for strategy in judged for run in strategy.runs)
    sentences += [*dict.fromkeys(filter(None, warnings)), *caveats(*judged)]

    first, *_ = labels = [own.labels for own in judged]
    start, end = min(own.start for own in labels), max(own.end for own in labels)
    place = f"{first.asset} {first.regime}".strip()
    name = f"{first.study}_verdict_{first.asset}_{first.regime or start}"
    title = f"Skill or luck: {place}{', ' if place else ''}{start} to {end}"
    shown: Sequence[str] = _VERDICT
    note = _VERDICT_NOTE
    if all(map(_is_portfolio, found)):  # a portfolio's exposure is its market and selection
        shown, note = _PORTFOLIOS, _PORTFOLIO_NOTE
    table = _table(name, title, records, shown, f"{note} {_INTERVAL_NOTE}", strategies)
    return Verdict(sentences, table, found)


def verdicts(runs: Runs, **options: Any) -> list[Verdict]:
    """Give a `verdict` for each window that has a run. `summary` pools the windows instead.

    Args:
        runs: Runs or tracks, such as the results of `Lab.run`.
        **options: Arguments of `verdict`.

    Returns:
        The verdicts, in the order of the runs.
    """

    def place(labels: Labels) -> tuple[str, ...]:
        return labels.study, labels.asset, labels.start, labels.end

    items = labelled(runs) if runs else []
    missing = [item for item in items if isinstance(item, Missing)]
    found = []
    for window in by_window(items):
        lacking = [own for own in missing if place(own.labels) == place(window[0].track.labels)]
        found.append(verdict([*window, *lacking], **options))
    return found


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
    records = [_record(own, strategies, judged.get(own)) for own in strategies]
    for own, record in zip(strategies, records, strict=True):
        if comparison and (row := comparison.pooled.get(own.labels)):
            record |= {"lead": row["lead"], "against": row["against"], "comparison": row["verdict"]}
    shown, note = list(_SUMMARY), _SUMMARY_NOTE
    if len(sizes := {(found.windows, found.repeats) for found in judged.values()}) == 1:
        shown = [key for key in shown if key not in ("windows", "repeats")]
        note = "Windows: {}. Runs in each: {}. {}".format(*sizes.pop(), note)
    name = f"{strategies[0].labels.study}_summary"
    return _table(name, "Summary", records, shown, note, strategies)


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
    records = [_record(own, strategies, found) for own, found in judged.items()]
    first = next(iter(judged)).labels
    places = dict.fromkeys(place_of(track.labels) for own in judged for track in own.tracks)
    name, title = f"{first.study}_portfolios_{first.asset}", f"Portfolios: {' and '.join(places)}"
    return _table(name, title, records, _PORTFOLIOS, _PORTFOLIO_NOTE, strategies)
