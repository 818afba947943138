"""`fsra judge`: rebuild anyone's results from their log, and test them."""

import json
import math
from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

from fsra.cli.options import add_command, note
from fsra.cli.output import print_backtest, print_runs, verdict_json
from fsra.cli.sources import add_market_flags, market_options
from fsra.errors import InputError
from fsra.judging import judge as reviewing
from fsra.judging.checks import Checks
from fsra.judging.logs import READINGS
from fsra.judging.rebuild import MISSING
from fsra.judging.review import Review, checks_record, page_path
from fsra.run import Run, metrics
from fsra.simulator.many import benchmark_of

_PASSED_ON = (
    *("reading", "fee", "gas", "overdraft", "delay", "missing", "invested", "scale"),
    *("start", "end", "curve", "trials"),
)
_CHECKS = ("claimed_return", "claim_holds", "curve_holds", "parts_on", "late_return")
_NEED_DECISIONS = (
    *("alpha", "beta", "mean_exposure", "turnover", "fees_paid"),
    *("buys", "holds", "sells", "unreadable", "withheld", "actions"),
)


def register(commands: Any) -> None:
    parser = add_command(commands, "judge", judge, "say whether anyone's log shows skill or luck")
    add = parser.add_argument
    add("log", metavar="LOG", help="dated entries, as CSV, Excel, Parquet or JSON")
    add(
        "--as",
        dest="reading",
        choices=READINGS,
        help="what its entries are; without this, each reading is tried and shown",
    )
    add("--prices", nargs="+", action="extend", metavar="FILE", help="of its assets")
    add("--trials", type=int, metavar="N", help="how many runs were tried, if more than it holds")
    add(
        "--claimed",
        action="append",
        metavar="PERCENT",
        help="a total return to check, or RUN=PERCENT for each of several",
    )
    add("--curve", metavar="FILE", help="logged net worth to check, if the log has no such column")
    add("--json", action="store_true", help="print JSON, like backtest --verdict --json")
    add("--out", metavar="PATH", help="write one page to attach: an .html file, or a folder")
    add = parser.add_argument_group("what the log does not say").add_argument
    add("--start", metavar="DAY", help="the first decision (default: the log's first day)")
    add("--end", metavar="DAY", help="the day that values it (default: after the last decision)")
    add(
        "--fee",
        type=float,
        metavar="F",
        help="a share of each trade (default: 0.004, or 0 for holdings and equity)",
    )
    add("--gas", type=float, default=0.0, metavar="G", help="units of the asset a trade")
    add("--overdraft", action="store_true", help="purchases pay their costs on top, as released")
    add("--delay", type=int, default=0, metavar="N", help="trading days from an entry to its fill")
    add("--missing", choices=MISSING, default="hold", help="a day with no row (default: hold)")
    add(
        "--invested",
        type=float,
        metavar="SHARE",
        help="how much starts in a lone asset; 0 starts in cash (default: 0.5, as in backtest)",
    )
    add("--scale", type=float, default=1.0, metavar="F", help="multiplies trades and positions")
    add_market_flags(parser)


def _claimed(texts: list[str] | None) -> reviewing.Claimed:
    claims = {name: value for name, _, value in (text.rpartition("=") for text in texts or ())}
    if len(claims) < len(texts or ()) or ("" in claims and len(claims) > 1):
        raise InputError("Give one --claimed for each run, as in --claimed gpt-4=12.5.")
    return claims.get("", claims)


def judge(args: Namespace) -> None:
    review = reviewing.judge(
        args.log,
        args.prices,
        claimed=_claimed(args.claimed),
        **{name: getattr(args, name) for name in _PASSED_ON},
        **market_options(args),
    )
    if args.out:
        review.save(args.out)
    if args.json:
        note("\n".join(review.terms))
        _print_json(review, args.reading)
    else:
        print(review)
    if args.out:
        note(f"The page is {page_path(args.out)}.")


def _parameters(checks: Checks, reading: str) -> dict[str, Any]:
    record = checks_record(checks)
    fee = checks.break_even_fee
    return {
        "reading": reading,
        **{name: record[name] for name in _CHECKS},
        "break_even_fee": "never" if fee == math.inf else fee,
    }


def _curve_json(checks: Checks, review: Review) -> dict[str, Any]:
    """The keys of a run, with null for what a curve cannot show."""
    track = checks.result.track
    known = metrics.summarise(track.worth, track.periods_per_year, benchmark=benchmark_of(track))
    return {
        **dict.fromkeys(_NEED_DECISIONS),
        **{name: value if math.isfinite(value) else None for name, value in known.items()},
        **asdict(track.labels),
        "source": track.source,
        "synthetic": track.synthetic,
        "parameters": _parameters(checks, "equity"),
        "costs": None,
        "cutoff": "",
        "note": "",
        "verdict": verdict_json(review.verdict),
    }


def _print_json(review: Review, reading: str) -> None:
    """One object, as from `backtest`. Several strategies give a list, as from `run`."""
    runs = [
        replace(checks.result, parameters=_parameters(checks, reading))
        for checks in review.checks
        if isinstance(checks.result, Run)
    ]
    if not runs:
        curves = [_curve_json(checks, review) for checks in review.checks]
        print(json.dumps(curves if len(curves) > 1 else curves[0]))
    elif len(review.verdict.judgements) == 1:
        print_backtest(runs, [review.verdict], as_json=True)
    else:
        print_runs(runs, [review.verdict], as_json=True)
