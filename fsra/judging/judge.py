"""`fsra.judge`: from anyone's log and the prices to a review."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from fsra.data.sniff.headings import columns_option, plain
from fsra.data.sniff.sheet import Sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, noting, option, unknown
from fsra.evidence import verdict
from fsra.evidence.timing import check_count
from fsra.judging.columns import CURVES, DECISIONS, READINGS, SOLE, Layout
from fsra.judging.curves import track_of
from fsra.judging.fills import read_fills
from fsra.judging.logs import MISSING, Log, Terms, log_sheet, read_logs
from fsra.judging.prices import Priced, PriceFiles, Prices
from fsra.judging.rebuild import Rebuild
from fsra.judging.review import Checks, ClaimedReturn, Review, check
from fsra.lab.benchmark import Measure
from fsra.market import as_day
from fsra.run import Run, Track

Claimed = float | str | Mapping[str, float | str] | None
_BENCHMARK_HINTS = ("day_first", "decimal", "timezone", "keep", "real_moves")


def judge(
    log: Source,
    prices: Priced | None = None,
    reading: str | None = None,
    *,
    capital: float | None = None,
    fee: float | None = None,
    gas: float = 0.0,
    overdraft: bool = False,
    delay: int = 0,
    missing: str = "hold",
    invested: float | None = None,
    scale: float = 1.0,
    start: date | str | None = None,
    end: date | str | None = None,
    claimed: Claimed = None,
    curve: Source | None = None,
    benchmark: Any = None,
    risk_free: float | str | None = None,
    trials: int | None = None,
    placebos: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Review:
    """Rebuild anyone's results from their log, and say whether they are skill or luck.

    A log whose own figures contradict one another is refused, with the day.

    Args:
        log: A file or a DataFrame of dated entries, for one asset or many, long or wide. A column
            such as "model" tells several runs apart. docs/judging.md has the layouts.
        prices: A file, a DataFrame or a `Market`, or a list of them, or a dictionary by symbol.
            Only equity and returns can do without.
        reading: What the entries are: "trades", "positions", "holdings", "values", "fills",
            "equity" or "returns". It is never guessed. Without it, an error shows what each gives.
        capital: The money at the start. Fills need it, as do holdings with no cash beside them.
        fee: A share of each trade, on top of the log's own costs. The default is none.
        gas: A fixed charge for each trade, in units of the asset.
        overdraft: Whether a purchase pays its costs on top, as in the papers' released code.
        delay: The trading days by which each entry fills later.
        missing: What a day with no row means: "hold" trades nothing, "repeat" repeats the last
            decision, and "flat" sells everything.
        invested: The share of the capital that starts in a lone asset. The default is none.
        scale: Multiplies each trade, position or return: 0.01 for percentages with no % sign.
        start: The day of the first decision. The default is each run's first.
        end: The day that values the portfolio. The default follows each run's last decision.
        claimed: A total return in percent to check, or one for each run by name. It must agree
            to its last digit, so give "9.80" as text.
        curve: A file or a DataFrame of logged net worth to check, if the log has no such column.
        benchmark: Prices to measure it against, in place of buying and holding its own assets.
        risk_free: A yearly rate, as "4%" or 0.04, for the Sharpe and Sortino ratios and alpha.
        trials: The number of runs that were tried, if more than those in the log.
        placebos: For each timing test. The default is 1,999, or more with many runs.
        seed: Of all the draws.
        **options: Arguments of `read_market`, such as `kind="stock"` and `timing="close"`. Those
            on dates, decimals, jumps and repeated rows serve the log too, as does
            `columns="log: ..."`.

    Returns:
        The `verdict`, the `checks`, the `terms` and the rebuilt `runs`. `save` writes one page.
    """
    check_count(placebos, trials)
    measure = Measure(benchmark, risk_free, **{k: options.get(k) for k in _BENCHMARK_HINTS})
    files = PriceFiles(prices, options)
    with noting() as warned:
        sheet = log_sheet(log, files.hints)
    first, last = (as_day(day) if day else None for day in (start, end))
    terms = Terms(
        fee, gas, overdraft, delay, missing, invested, scale, capital, first, last, files.hints
    )
    if reading is None:
        question = f"What are the entries of {sheet.name}? Say with --as (`reading` in Python):"
        tried = (_tried(sheet, each, files, terms) for each in READINGS)
        raise InputError("\n  ".join([question, *tried]))
    layout = Layout(sheet, reading, files.symbols)
    logs, market, items = _rebuilt(layout, files, terms)
    curves = _curves(curve, logs, files) if curve is not None else [own.worth for own in logs]
    timing = market.market.timing if market else "close"
    checks = []
    for item, claim, logged in zip(items, _claims(claimed, logs), curves, strict=True):
        found = Checks(item, claim) if isinstance(item, Track) else check(item, claim, logged)
        checks.append(replace(found, result=measure.of(found.result, timing)))
    results = _told_apart([own.result for own in checks])
    checks = [replace(own, result=result) for own, result in zip(checks, results, strict=True)]
    said = [f"{Path(sheet.name).name} has {layout}.", *_stated(logs[0], terms, market)]
    said += [note.replace(sheet.name, Path(sheet.name).name) for note in warned]
    return Review(verdict(results, trials=trials, placebos=placebos, seed=seed), checks, said)


def _rebuilt(
    layout: Layout, files: PriceFiles, terms: Terms
) -> tuple[list[Log], Prices | None, Sequence[Rebuild | Track]]:
    """Each run's log, their market at the timing that fits them best, and what each log gives."""
    reading = layout.reading
    terms.check(reading)
    logs = (read_fills if reading == "fills" else read_logs)(layout, terms.fee is not None)
    if reading in CURVES and not files.symbols:
        return logs, None, [track_of(log, layout, None, terms, files.kind) for log in logs]
    first = terms.start or min(log.lines[0].at.date() for log in logs)
    last = terms.end or max(log.lines[-1].at.date() for log in logs)
    found, errors = [], []
    for timing in files.timings(reading):
        try:
            prices = files.of(logs, timing, first, last)
            terms.check(reading, prices.market.is_basket)
            if reading in CURVES:
                return logs, prices, [track_of(log, layout, prices, terms, None) for log in logs]
            found.append([Rebuild.of(log, prices, terms) for log in logs])
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[-1]
    rebuilds = min(found, key=lambda own: round(sum(r.book.misfit for r in own if r.book), 6))
    if reading == "fills" or (terms.capital and not layout.used.get("cash")):
        for rebuild in rebuilds:
            _check_capital(rebuild.run, layout)
    return logs, rebuilds[0].prices, rebuilds


def _check_capital(run: Run, layout: Layout) -> None:
    """A log may borrow. But where that looks like a slip of the user's, they must confirm it."""
    sheet, name, weights = layout.sheet, run.labels.strategy, np.abs(run.shares)
    if run.ruined_on:
        raise InputError(
            f"With this capital, {name} has nothing left on {run.ruined_on}. Check "
            f"{option('capital')}, and that its sizes are units. If it was ruined, judge the "
            "days before."
        )
    peak = weights.sum(axis=1).max()
    borrows = f"{name} holds up to {peak:.1f} times its net worth"
    size = sheet.heading(layout.used.get("size", layout.used.get("values", []))[0])
    is_doubtful = (
        plain(size) == "amount" and "size" not in sheet.named and not layout.used.get("money")
    )
    if peak > 2 and is_doubtful:
        raise InputError(
            f"{borrows}, so {size!r} may be money. Check {option('capital')}, and give its sizes "
            "in units, in a column 'quantity'."
        )
    only_buys = (
        not layout.used.get("side")
        and (np.diff(run.values / run.asset_prices, axis=0) > -1e-9).all()
    )
    if peak > 1.05 and only_buys and layout.reading == "fills" and "side" not in sheet.named:
        raise InputError(
            f"{borrows}, and with no side or sign it never sells. Add a column 'side', and check "
            f"{option('capital')}."
        )
    first_bought = [own[own > 0][0] for own in np.abs(run.values.T) if own.any()]
    is_all_in = np.abs(np.array(first_bought) / run.entries[0].net_worth - 1) < 0.03
    if peak > 1.8 and len(is_all_in) > 1 and is_all_in.all() and "run" not in sheet.named:
        tickers = layout.used.get("ticker")
        each = f"run={sheet.heading(tickers[0])}" if tickers else f"value={size}"
        raise InputError(
            f"{borrows}, and each asset begins with the whole capital. If each had an account of "
            f"its own, judge each, as in {columns_option(f'log: {each}')}. If they shared one, "
            "name the run as none."
        )


def _tried(sheet: Sheet, reading: str, files: PriceFiles, terms: Terms) -> str:
    """What one reading would give, or why it gives nothing."""
    head = f"--as {reading} ({READINGS[reading]})"
    try:
        items = _rebuilt(Layout(sheet, reading, files.symbols), files, terms)[-1]
    except InputError as error:
        return f"{head} does not fit. {str(error).partition('. ')[0].rstrip('.')}."
    tracks = [item if isinstance(item, Track) else item.run.track for item in items[:6]]
    totals = [f"{track.total_return:+z.2f}% for {track.labels.strategy}" for track in tracks]
    return f"{head} gives {', '.join(totals)}."


def _curves(source: Source, logs: Sequence[Log], files: PriceFiles) -> list[dict[date, float]]:
    """Each run's logged net worth, from a file of its own."""
    curves = read_logs(Layout(log_sheet(source, files.hints, with_columns=False), "equity"))
    by_run = {(curve.name, curve.repeat): curve for curve in curves}
    if len(logs) == len(curves) == 1:
        by_run = {(logs[0].name, logs[0].repeat): curves[0]}
    for log in logs:
        if (log.name, log.repeat) not in by_run:
            raise unknown("run in the curves:", log.name, (curve.name for curve in curves))
    own = (by_run[log.name, log.repeat].lines for log in logs)
    return [{line.at.date(): line.values[SOLE] for line in lines if line.values} for lines in own]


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


def _told_apart(results: Sequence[Run | Track]) -> list[Run | Track]:
    """Repeats are pooled only if they share their days. Others count as runs of their own."""
    windows = Counter(name for name, _ in {(r.labels.strategy, r.track.days) for r in results})
    found = []
    for result in results:
        if windows[(labels := result.labels).strategy] > 1:
            labels = replace(labels, strategy=f"{labels.strategy} #{labels.repeat + 1}", repeat=0)
            key = "labels" if isinstance(result, Run) else "origin"
            result = replace(result, **{key: labels})  # type: ignore[arg-type]
        found.append(result)
    return found


def _stated(log: Log, terms: Terms, prices: Prices | None) -> list[str]:
    """The terms in words, each with the option that changes it."""
    reading, costs = log.reading, terms.costs(log)
    times = "" if terms.scale == 1 else f", times {terms.scale:g}"
    found = [f"It is taken as {reading}: {READINGS[reading]}{times}."]
    if terms.capital:
        found.append(f"It starts with {terms.capital:,.10g} in cash (--capital).")
    if any(abs(line.deposit) > 0 for line in log.lines[1:]):
        found.append("Its return is time-weighted: money paid in or out is no gain or loss.")
    if prices is None:
        return [*found, "With no prices (--prices), it is not compared with buy and hold."]
    market, fee = prices.market, f"a fee of {100 * costs.fee:g}%" if costs.fee else "no fee"
    when = f"the {market.timing} of its own day" + f", plus {terms.delay}" * bool(terms.delay)
    if reading in CURVES:
        found.append(f"Each row is as of {when} (--timing). Buy and hold pays {fee} (--fee).")
    elif reading not in DECISIONS:
        found += [
            f"Each row is valued at {when} (--timing, --delay), and trades there if it has no "
            "price or cash. What a trade gains or loses against that price stands under fees.",
            f"On top of its own costs, it pays {fee} (--fee).",
        ]
    else:
        gas = f" and {terms.gas:g} units of the asset" if terms.gas else ""
        start = f"with {costs.invested:.0%} in the asset" if costs.invested else "in cash"
        found += [
            f"An entry fills at {when} (--timing, --delay). One that is stamped after "
            f"{prices.clock} (--timezone), or on a day with no price, waits for the next.",
            f"A day with no row {MISSING[terms.missing]} (--missing).",
            f"Each trade pays {fee}{gas}{', with an overdraft' * terms.overdraft} (--fee, --gas).",
            f"It starts {start} (--invested).",
        ]
    return [*found, *[f"The prices are {market.detected}."] * bool(market.detected), *prices.notes]
