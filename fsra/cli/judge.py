"""`fsra judge`: rebuild anyone's results from their log, and test them."""

from __future__ import annotations

import json
import math
from argparse import Namespace
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from fsra.cli.options import add_command, add_market_flags, add_term_flags, market_options, note
from fsra.cli.run import print_backtest, run_json, verdict_json
from fsra.errors import InputError
from fsra.run import Run, Track
from fsra.simulator.many import benchmark_of

if TYPE_CHECKING:  # the other commands work without this folder
    from fsra.judging.review import Review

_TERMS = {  # each flag's type, the name of its value, and its help
    "capital": (float, "N", "the money at the start, which fills need"),
    "start": (str, "DAY", "the first decision (default: the log's first day)"),
    "end": (str, "DAY", "the day that values it (default: after the last decision)"),
    "fee": (float, "F", "a share of each trade, on top of the log's own costs (default: 0)"),
    "gas": (float, "G", "units of the asset a trade"),
    "delay": (int, "N", "trading days from an entry to its fill"),
    "missing": (str, "HOW", "a day with no row: hold (default), repeat or flat"),
    "invested": (float, "SHARE", "how much starts in a lone asset (default: 0, all in cash)"),
    "scale": (float, "F", "multiplies trades, positions and returns"),
}
_PASSED_ON = (
    *_TERMS,
    "overdraft",
    "prices",
    "reading",
    "curve",
    "trials",
    "benchmark",
    "risk_free",
)
_CHECKS = (
    *("claimed_return", "claim_holds", "curve_holds", "parts_on"),
    *("late_return", "break_even_fee"),
)
_NEED_DECISIONS = (
    *("alpha", "beta", "mean_exposure", "turnover", "fees_paid"),
    *("buys", "holds", "sells", "unreadable", "withheld", "actions"),
)


def register(commands: Any) -> None:
    """Add the command and its flags."""
    parser = add_command(commands, "judge", judge, "say whether anyone's log shows skill or luck")
    add = parser.add_argument
    add("log", metavar="LOG", help="dated entries, as CSV, Excel, Parquet or JSON")
    add(
        "--as",
        dest="reading",
        metavar="KIND",
        help="what its entries are: trades, positions, holdings, values, fills, equity or returns; "
        "without this, each is tried and shown",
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
    add_term_flags(parser, without=("fee",))
    add = parser.add_argument_group("what the log does not say").add_argument
    for name, (kind, value, text) in _TERMS.items():
        add(f"--{name}", type=kind, metavar=value, help=text)
    add("--overdraft", action="store_true", help="purchases pay their costs on top, as released")
    add_market_flags(parser)
    parser.set_defaults(timing=None)  # it follows from the reading and the prices


def _claimed(texts: list[str] | None) -> str | dict[str, str]:
    claims = {name: value for name, _, value in (text.rpartition("=") for text in texts or ())}
    if len(claims) < len(texts or ()) or ("" in claims and len(claims) > 1):
        raise InputError("Give one --claimed for each run, as in --claimed gpt-4=12.5.")
    return claims.get("", claims)


def judge(args: Namespace) -> None:
    """Print the review, and save its page if that is asked for."""
    from fsra.judging import judge as judging
    from fsra.judging.review import page_path

    page = args.out and page_path(args.out)
    terms = {name: value for name in _PASSED_ON if (value := getattr(args, name)) is not None}
    review = judging.judge(
        args.log, claimed=_claimed(args.claimed), **terms, **market_options(args)
    )
    if page:
        review.save(page)
    if args.json:
        note("\n".join(review.terms))
        _print_json(review, args.reading)
    else:
        print(review)
    if page:
        note(f"The page is {page}.")


def _curve_json(track: Track, parameters: dict[str, Any], review: Review) -> dict[str, Any]:
    """The keys of a run, with null for what a curve cannot show."""
    held = benchmark_of(track)
    known = track.yardstick.summarise(track.days, track.worth, track.periods_per_year, prices=held)
    return {
        **dict.fromkeys(_NEED_DECISIONS),
        **{name: value if math.isfinite(value) else None for name, value in known.items()},
        **asdict(track.labels),
        **track.yardstick.stored(),
        "source": track.source,
        "synthetic": track.synthetic,
        "parameters": parameters,
        "costs": None,
        "cutoff": "",
        "note": "",
        "verdict": verdict_json(review.verdict),
    }


def _print_json(review: Review, reading: str) -> None:
    """One object, as from `backtest`. Several strategies give a list, as from `run`."""
    runs, curves = [], []
    for result, checks in zip(review.runs, review.checks, strict=True):
        found = {"reading": reading, **{name: getattr(checks, name) for name in _CHECKS}}
        if found["break_even_fee"] == math.inf:
            found["break_even_fee"] = "never"
        if isinstance(result, Run):
            runs.append(replace(result, parameters=found))
        else:
            curves.append(_curve_json(result, found, review))
    if curves:
        print(json.dumps(curves if len(curves) > 1 else curves[0]))
    elif len(review.verdict.judgements) == 1:
        print_backtest(runs, [review.verdict], as_json=True)
    else:
        print(json.dumps([run_json(run, [review.verdict]) for run in runs]))
