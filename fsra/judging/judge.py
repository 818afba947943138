"""`fsra.judge`: from anyone's log and the prices to a review."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from fsra.data.cells import plain
from fsra.data.hints import columns_option
from fsra.data.sheet import Sheet, read_sheet
from fsra.data.tables import Source
from fsra.errors import InputError, noting, option, unknown
from fsra.evidence import verdict
from fsra.evidence.timing import check_count
from fsra.judging.columns import CURVES, DECISIONS, READINGS, Layout
from fsra.judging.curves import track_of
from fsra.judging.fills import without_coins
from fsra.judging.logs import MISSING, Log, Terms, read_logs
from fsra.judging.prices import Priced, PriceFiles, Prices
from fsra.judging.rebuild import Rebuild
from fsra.judging.review import Review, check, claim_of
from fsra.lab.benchmark import Measure
from fsra.market import as_day
from fsra.run import Run, Track

Claimed = float | str | Mapping[str, float | str] | None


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
        The `findings`, the `verdict`, the `terms` and the rebuilt `runs`. `save` writes one page.
    """
    check_count(placebos, trials)
    measure = Measure(benchmark, risk_free, **options)
    files = PriceFiles(prices, options)
    with noting() as warned:
        sheet = read_sheet(log, files.hints, "log")
    first, last = (as_day(day) if day else None for day in (start, end))
    terms = Terms(
        fee, gas, overdraft, delay, missing, invested, scale, capital, first, last, files.hints
    )
    if reading is None:
        question = f"What are the entries of {sheet.name}? Say with --as (`reading` in Python):"
        tried = (_tried(sheet, each, files, terms) for each in READINGS)
        raise InputError("\n  ".join([question, *tried]))
    layout, logs, market, items = _rebuilt(sheet, reading, files, terms)
    timing = market.market.timing if market else "close"
    runs = _told_apart([measure.of(_result(item), timing) for item in items])
    curves = _curves(curve, logs, files)
    checks = [*map(check, runs, items, _claims(claimed, logs), curves)]
    said = [f"{sheet.name} has {layout}.", *_stated(logs, terms, market), *warned]
    said = [sentence.replace(sheet.name, Path(sheet.name).name) for sentence in said]
    return Review(verdict(runs, trials=trials, placebos=placebos, seed=seed), runs, checks, said)


def _result(item: Rebuild | Track) -> Run | Track:
    return item if isinstance(item, Track) else item.run


def _rebuilt(
    sheet: Sheet, reading: str, files: PriceFiles, terms: Terms
) -> tuple[Layout, list[Log], Prices | None, Sequence[Rebuild | Track]]:
    """The columns, each run's log, the market at the timing that fits best, and what each gives."""
    layout = Layout(without_coins(sheet) if reading == "fills" else sheet, reading, files.symbols)
    terms.check(reading)
    logs = read_logs(layout, terms.fee is not None)
    if reading in CURVES:
        prices = files.of(logs, files.timings(reading)[0], terms) if files.symbols else None
        tracks = [track_of(log, layout, prices, terms, files.kind) for log in logs]
        return layout, logs, prices, tracks
    found, errors = [], []
    for timing in files.timings(reading):
        try:
            prices = files.of(logs, timing, terms)
            terms.check(reading, prices.market.is_basket)
            found.append([Rebuild.of(log, prices, terms) for log in logs])
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    rebuilds = min(found, key=lambda own: round(sum(r.book.misfit for r in own if r.book), 6))
    if reading == "fills" or (terms.capital and not layout.used.get("cash")):
        for rebuild in rebuilds:
            _check_capital(rebuild.run, layout)
    return layout, logs, rebuilds[0].prices, rebuilds


def _check_capital(run: Run, layout: Layout) -> None:
    """A log may borrow. But where that looks like a slip of the user's, they must confirm it."""
    name, named, used = run.labels.strategy, layout.sheet.named, layout.used
    if run.ruined_on:
        raise InputError(
            f"With this capital, {name} has nothing left on {run.ruined_on}. Check "
            f"{option('capital')}, and that its sizes are units. If it was ruined, judge the "
            "days before."
        )
    peak = np.abs(run.shares).sum(axis=1).max()
    size = layout.sheet.heading((used.get("size") or used["values"])[0])
    has_sides = used.get("side") or "side" in named or layout.reading != "fills"
    sells = (np.diff(run.values / run.asset_prices, axis=0) < -1e-9).any()
    firsts = np.array([own[own > 0][0] for own in np.abs(run.values.T) if own.any()])
    are_all_in = len(firsts) > 1 and (abs(firsts / run.entries[0].net_worth - 1) < 0.03).all()
    if peak > 2 and plain(size) == "amount" and "size" not in named and not used.get("money"):
        doubt = f"{size!r} may be money. Give its sizes in units, in a column 'quantity'"
    elif peak > 1.05 and not (has_sides or sells):
        doubt = "with no side or sign it never sells. Add a column 'side'"
    elif peak > 1.8 and are_all_in and "run" not in named:
        tickers = [f"run={layout.sheet.heading(i)}" for i in used["ticker"]]
        doubt = (
            "each asset begins with the whole capital. If each had an account of its own, judge "
            f"each, as in {columns_option('log: ' + [*tickers, f'value={size}'][0])}. If they "
            "shared one, name the run as none"
        )
    else:
        return
    raise InputError(
        f"{name} holds up to {peak:.1f} times its net worth, and {doubt}. Check "
        f"{option('capital')} too."
    )


def _tried(sheet: Sheet, reading: str, files: PriceFiles, terms: Terms) -> str:
    """What one reading would give, or why it gives nothing."""
    head = f"--as {reading} ({READINGS[reading]})"
    try:
        tracks = [_result(item).track for item in _rebuilt(sheet, reading, files, terms)[-1][:6]]
    except InputError as error:
        return f"{head} does not fit. {str(error).partition('. ')[0].rstrip('.')}."
    totals = [f"{track.total_return:+z.2f}% for {track.labels.strategy}" for track in tracks]
    return f"{head} gives {', '.join(totals)}."


def _curves(source: Source | None, logs: list[Log], files: PriceFiles) -> list[dict[date, float]]:
    """Each run's logged net worth, from a file of its own if there is one."""
    if source is None:
        return [log.by_day("worth") for log in logs]
    sheet = read_sheet(source, replace(files.hints, columns=None), "log")
    found = read_logs(Layout(sheet, "equity"))
    names = logs if len(logs) == len(found) == 1 else found
    curves = {(a.name, a.repeat): b.by_day("amount") for a, b in zip(names, found, strict=True)}
    for log in (own for own in logs if (own.name, own.repeat) not in curves):
        raise unknown("run in the curves:", log.name, (curve.name for curve in found))
    return [curves[log.name, log.repeat] for log in logs]


def _claims(claimed: Claimed, logs: Sequence[Log]) -> list[Decimal | None]:
    names = list(dict.fromkeys(log.name for log in logs))
    if not isinstance(claimed, Mapping):
        if claimed is not None and len(names) > 1:
            raise InputError(f"Say whose return is claimed, as in --claimed {names[0]}={claimed}.")
        claimed = {} if claimed is None else {names[0]: claimed}
    if strangers := claimed.keys() - set(names):
        raise unknown("run", min(strangers), names)
    return [claim_of(claimed[log.name]) if log.name in claimed else None for log in logs]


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


def _stated(logs: Sequence[Log], terms: Terms, prices: Prices | None) -> list[str]:
    """The terms in words, each with the option that changes it."""
    reading, costs = logs[0].reading, [*map(terms.costs, logs)]
    times = "" if terms.scale == 1 else f", times {terms.scale:g}"
    found = [f"It is taken as {reading}: {READINGS[reading]}{times}."]
    if terms.capital:
        found.append(f"It starts with {terms.capital:,.10g} in cash (--capital).")
    if any(np.nan_to_num(log.lines.deposit[1:]).any() for log in logs):
        found.append("Its return is time-weighted: money paid in or out is no gain or loss.")
    if prices is None:
        return [*found, "With no prices (--prices), it is not compared with buy and hold."]
    fees = {f"a fee of {100 * own.fee:g}%" if own.fee else "no fee" for own in costs}
    market, fee = prices.market, " or ".join(sorted(fees))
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
        starts = {f"with {c.invested:.0%} in the asset" if c.invested else "in cash" for c in costs}
        found += [
            f"An entry fills at {when} (--timing, --delay). One that is stamped after "
            f"{prices.clock} (--timezone), or on a day with no price, waits for the next.",
            f"A day with no row {MISSING[terms.missing]} (--missing).",
            f"Each trade pays {fee}{gas}{', with an overdraft' * terms.overdraft} (--fee, --gas).",
            f"It starts {' or '.join(sorted(starts))} (--invested).",
        ]
    return [*found, *[f"The prices are {market.detected}."] * bool(market.detected), *prices.notes]
