"""`fsra.judge`: from anyone's log and the prices to a review."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from fsra.data.sniff.sheet import Sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, option, unknown
from fsra.evidence.timing import check_count
from fsra.evidence.verdict import verdict
from fsra.judging.checks import Checks, ClaimedReturn, check
from fsra.judging.logs import READINGS, SOLE, Log, Priced, PriceFiles, log_sheet, read_logs
from fsra.judging.rebuild import Rebuild, Terms, curve_of, window_of
from fsra.judging.review import Review
from fsra.market import Market
from fsra.protocol import Costs
from fsra.run import Track

Day = date | str | None
Claimed = float | str | Mapping[str, float | str] | None


def judge(
    log: Source,
    prices: Priced | None = None,
    reading: str | None = None,
    *,
    fee: float | None = None,
    gas: float = 0.0,
    overdraft: bool = False,
    delay: int = 0,
    missing: str = "hold",
    invested: float | None = None,
    scale: float = 1.0,
    start: Day = None,
    end: Day = None,
    claimed: Claimed = None,
    curve: Source | None = None,
    trials: int | None = None,
    placebos: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Review:
    """Rebuild anyone's results from their log, and say whether they are skill or luck.

    Args:
        log: A file or a DataFrame of dated entries, for one asset or many, long or wide. A column
            such as "model" tells several runs apart. docs/judging.md has the layouts.
        prices: A file, a DataFrame or a `Market`, or a list of them, or a dictionary by symbol.
            Only an equity curve can do without.
        reading: What the entries are: "trades", "positions", "holdings" or "equity". It is never
            guessed. Without it, an error shows what each reading would give.
        fee: A share of each trade. The default is 0.004, as in `backtest`, or 0 for holdings and
            equity, which are net of their own costs.
        gas: A fixed charge for each trade, in units of the asset.
        overdraft: Whether a purchase pays its costs on top, as in the papers' released code.
        delay: The trading days from an entry's date to its fill.
        missing: What a day with no row means: "hold" trades nothing, "repeat" repeats the last
            decision, and "flat" sells everything.
        invested: The share of the capital that starts in a lone asset. The default is half, as in
            `backtest`. Several assets start in cash.
        scale: Multiplies each trade or position: 0.01 for percentages that have no % sign.
        start: The day of the first decision. The default is the log's first.
        end: The day that values the portfolio. The default follows the last decision.
        claimed: A total return in percent to check, or one for each run by name. It must agree
            to its last digit, so give "9.80" as text.
        curve: A file or a DataFrame of logged net worth to check, if the log has no such column.
        trials: The number of runs that were tried, if more than those in the log.
        placebos: For each timing test. The default is 1,999, or more with many runs.
        seed: Of all the draws.
        **options: Arguments of `read_market`, such as `kind="stock"` and `timing="close"`. Those
            on dates, decimals and repeated rows serve the log too, as does `columns="log: ..."`.

    Returns:
        The `verdict`, the `checks`, the `terms` and the rebuilt `runs`. `save` writes one page.
    """
    check_count(placebos, trials)
    files = PriceFiles(prices, options)
    sheet = log_sheet(log, files.hints)

    def terms_for(reading: str) -> Terms:
        usual_fee = Costs().fee if reading in ("trades", "positions") else 0.0
        costs = Costs(usual_fee if fee is None else fee, gas, overdraft)
        return Terms(costs, delay, missing, invested, scale)

    if reading is None:
        tried = (_tried(sheet, files, each, terms_for(each), start, end) for each in READINGS)
        question = f"What are the entries of {sheet.name}? Say with --as (`reading` in Python):"
        raise InputError("\n  ".join([question, *tried]))
    terms = terms_for(reading)
    logs = read_logs(sheet, reading, files.symbols)
    if curve is not None:
        curves = read_logs(log_sheet(curve, files.hints, with_columns=False), "equity")
        logs = _with_curves(logs, curves)
    market = _market(logs, files)
    claims = _claims(claimed, logs)
    checks = [
        Checks(item, claim) if isinstance(item, Track) else check(item, claim)
        for item, claim in zip(_rebuilt(logs, market, terms, start, end), claims, strict=True)
    ]
    found = verdict([each.result for each in checks], trials=trials, placebos=placebos, seed=seed)
    said = [f"{Path(sheet.name).name} is read as {logs[0].detected}."]
    said += terms.sentences(reading, market)
    return Review(found, checks, [*said, *_cautions(logs, market, terms, checks[0].result.track)])


def _market(logs: Sequence[Log], files: PriceFiles) -> Market | None:
    if logs[0].reading == "equity":
        return files.benchmark() if files.symbols else None
    if not files.symbols:
        raise InputError(f"Its {logs[0].reading} need prices. Give them with {option('prices')}.")
    return files.market({asset for log in logs for asset in log.values})


def _rebuilt(
    logs: Sequence[Log], market: Market | None, terms: Terms, start: Day, end: Day
) -> Sequence[Rebuild | Track]:
    terms.check(logs[0].reading, market)
    if market is None or logs[0].reading == "equity":
        shared = set.intersection(*({day for day in log.days if log.on(day)} for log in logs))
        return [curve_of(log, shared, market, terms, start, end) for log in logs]
    window = window_of(logs, market, start, end)
    for log in logs:
        if log.days[0] >= window.end or log.days[-1] < window.start:
            raise InputError(f"{log.name} has no entry from {window.start} to {window.end}.")
    return [Rebuild(log, market, window, terms) for log in logs]


def _tried(sheet: Sheet, files: PriceFiles, reading: str, terms: Terms, *window: Day) -> str:
    """What one reading would give, or why it gives nothing."""
    head = f"--as {reading} ({READINGS[reading]})"
    try:
        logs = read_logs(sheet, reading, files.symbols)
        items = _rebuilt(logs, _market(logs, files), terms, *window)
        tracks = [item if isinstance(item, Track) else item.run.track for item in items]
    except InputError as error:
        return f"{head} does not fit. {str(error).partition('. ')[0].rstrip('.')}."
    totals = [f"{t.total_return:+z.2f}% for {t.labels.strategy}" for t in tracks[:6]]
    return f"{head} gives {', '.join(totals)}."


def _with_curves(logs: Sequence[Log], curves: Sequence[Log]) -> list[Log]:
    by_run = {(curve.name, curve.repeat): curve for curve in curves}
    if len(logs) == len(curves) == 1:
        by_run = {(logs[0].name, logs[0].repeat): curves[0]}
    found = []
    for log in logs:
        if (log.name, log.repeat) not in by_run:
            raise unknown("run in the curves:", log.name, (curve.name for curve in curves))
        worth = by_run[log.name, log.repeat].values[SOLE]
        found.append(replace(log, worth={d: v for d, v in worth.items() if not math.isnan(v)}))
    return found


def _claims(claimed: Claimed, logs: Sequence[Log]) -> list[ClaimedReturn | None]:
    names = list(dict.fromkeys(log.name for log in logs))
    if claimed is None:
        claimed = {}
    elif not isinstance(claimed, Mapping):
        if len(names) > 1:
            raise InputError(f"Say whose return is claimed, as in --claimed {names[0]}={claimed}.")
        claimed = {names[0]: claimed}
    if strangers := claimed.keys() - set(names):
        raise unknown("run", min(strangers), names)
    return [ClaimedReturn.of(claimed[log.name]) if log.name in claimed else None for log in logs]


def _cautions(logs: Sequence[Log], market: Market | None, terms: Terms, track: Track) -> list[str]:
    """The window, and whatever in the log does not fit it."""
    first, last = track.days[0], track.days[-1]
    found = [f"The window is {first} to {last} (--start, --end)."]
    if market and market.detected:
        found.append(f"The prices are {market.detected}.")
    logged = {day for log in logs for day in log.days if first <= day <= last}
    is_curve = logs[0].reading == "equity"
    if odd := sorted(logged - set(track.days)):
        fate = "They are left out" if is_curve else "Each waits for the next day that has one"
        lack = "a price or another run's entry" if is_curve else "a price"
        found.append(f"{len(odd)} of the log's days lack {lack}, from {odd[0]} on. {fate}.")
    if absent := max(len(set(track.days[:-1]) - set(log.days)) for log in logs):
        who = "A run" if len(logs) > 1 else "It"
        found.append(f"{who} has no row on {absent} of the {len(track.days) - 1} days.")
    at_open = market and market.timing == "open" and not terms.delay
    if at_open and not is_curve and any(log.has_times for log in logs):
        found.append(
            "The entries have times of day. One that was made after the open could not have "
            "filled at it: give --delay 1, or --timing close."
        )
    return found
