"""The review of a supplied log: whether it adds up, how fragile it is, and its page."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal, InvalidOperation
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from fsra.errors import InputError
from fsra.evidence import Verdict, break_even_fee
from fsra.evidence.frictions import HIGHEST_FEE
from fsra.files import check_ours, write_text
from fsra.judging.rebuild import Rebuild
from fsra.report import Findings, Table, names
from fsra.report.exhibit import page
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.run import Run, Track
from fsra.run.trace import NO_MATHS, bullets
from fsra.simulator.many import benchmark_of

TITLE = "Review of a supplied log"
_SUPPLIED = (
    "These numbers are supplied: they follow from the log as it was given, on the terms below. "
    "Nothing here shows who made its entries, or that each was made before its fill."
)
_COLUMNS: dict[str, str | tuple[str, str]] = {
    "name": "Run",
    "start": "From",
    "end": "To",
    "periods_per_year": "Rows a year",
    "total_return": ("Return %", "Rebuilt"),
    "claimed_return": ("Return %", "Claimed"),
    "late_return": ("Return %", "A day late"),
    "annual_sharpe": "Sharpe, annual",
    "max_drawdown": "Largest drawdown %",
    "claim_holds": ("Agrees with", "The claim"),
    "curve_holds": ("Agrees with", "Its curve"),
    "lead_gone_at": "Fee that ends the lead",
}
_CLOSE_ENOUGH = 1e-4  # of net worth: two ledgers may round their prices and units apart
_MOST_NAMED = 5  # runs in one sentence
_FAINT = "#bbbbbb"  # among many runs, only the best have a colour each
_BORROWS = 1.05  # times its net worth: less may be only its fees


def claim_of(given: float | str) -> Decimal:
    """A claimed return in percent, from a number or a text such as "9.80%", with its digits."""
    try:
        if (claim := Decimal(str(given).strip().removesuffix("%").replace("−", "-"))).is_finite():
            return claim
    except InvalidOperation:
        pass
    raise InputError(f"The claimed return is {given!r}. Give a percentage, such as 12.5.")


def agrees(claim: Decimal, total_return: float) -> bool:
    """Whether a return in percent rounds to a claim."""
    return abs(total_return - float(claim)) <= 0.5 * 0.1 ** _digits(claim) + 1e-9


def _digits(value: Decimal) -> int:
    return max(0, -int(value.as_tuple().exponent))


def check_curve(run: Run, logged: Mapping[date, float]) -> tuple[int, float | None, str | None]:
    """Compare a run with its logged net worth, which may be before each day's costs or after.

    Returns:
        The number of days that were compared, the largest gap at the log's scale, and the first
        day on which they differ by more than 0.01% and the log's rounding.
    """
    entries = [entry for entry in run.entries if entry.day in logged]
    theirs = np.array([logged[entry.day] for entry in entries])
    ours = np.array([(entry.net_worth, entry.net_worth - entry.fees) for entry in entries])
    if len(entries) < 2 or min(*ours[0], theirs[0]) <= 0:
        return 0, None, None
    gaps = np.abs(theirs[0] / ours[0] * ours - theirs[:, None]).T
    rounding = 0.1 ** max(_digits(Decimal(repr(own)).normalize()) for own in theirs.tolist())
    apart = gaps > _CLOSE_ENOUGH * theirs + rounding
    best = int(apart[0].any() and not apart[1].any())
    days = (str(entries[n].day) for n in np.flatnonzero(apart[best]))
    return len(entries), float(gaps[best].max()), next(days, None)


@dataclass
class Checks:
    """One run's row of the review's table, and the same in words. What is unknown is None."""

    name: str
    source: str
    start: str
    end: str
    total_return: float
    annual_sharpe: float
    max_drawdown: float
    periods_per_year: int | None = None  # of a curve
    claimed_return: float | None = None
    claim_holds: bool | None = None
    curve_holds: bool | None = None
    parts_on: str | None = None  # the first day on which it does not
    late_return: float | None = None  # if every entry fills one day later
    break_even_fee: float | None = None  # as from `evidence.break_even_fee`
    lead_gone_at: str | None = None  # that fee in words
    doubts: list[str] = field(default_factory=list)  # the claim, and what puts its return in doubt
    details: list[str] = field(default_factory=list)


def check(
    result: Run | Track, item: Rebuild | Track, claim: Decimal | None, logged: Mapping[date, float]
) -> Checks:
    """Check a result, made from `item`, against any claim and any logged net worth by day."""
    track, name = result.track, names.run_name(result.labels)
    total, start, end = track.total_return, str(track.days[0]), str(track.days[-1])
    risk = track.yardstick.summarise(track.days, track.worth, track.periods_per_year)
    found = Checks(name, "supplied", start, end, total, risk["annual_sharpe"], risk["max_drawdown"])
    if claim is not None:
        found.claimed_return, found.claim_holds = float(claim), agrees(claim, total)
        found.doubts.append(
            f"The claimed {claim}% {'follows' if found.claim_holds else 'does not follow'} from "
            f"the log of {name}, which gives {total:z.{min(max(2, _digits(claim)), 12)}f}% from "
            f"{start} to {end}."
        )
    if isinstance(item, Track):
        found.periods_per_year = track.periods_per_year
    else:
        _check_ledger(item, logged, found)
    return found


def _check_ledger(rebuild: Rebuild, logged: Mapping[date, float], found: Checks) -> None:
    """Add the checks that need its trades."""
    run, book, track = rebuild.run, rebuild.book, rebuild.run.track
    name, doubts, details = found.name, found.doubts, found.details
    if logged and not (book and book.deposits.any()):  # which its net worth includes
        days, gap, found.parts_on = check_curve(run, logged)
        found.curve_holds = not found.parts_on if days else None
        if not days:
            details.append(f"The logged net worth of {name} has too few of these days to compare.")
        elif found.curve_holds:
            details.append(f"The ledger of {name} equals its logged net worth on all {days} days.")
        else:
            doubts.append(
                f"The ledger of {name} and its logged net worth part on {found.parts_on}, and "
                f"differ by up to {gap:,.2f}. Other costs, prices or fills would do that."
            )
    if (exposures := track.held.sum(axis=1)).max() > _BORROWS:
        doubts.append(
            f"{name} borrows: on {track.days[exposures.argmax()]} it holds {exposures.max():.1f} "
            "times its net worth. Check its capital."
        )
    if book and book.log.reading != "fills":
        gains = book.log.lines.day[book.gaps > _CLOSE_ENOUGH * book.worth]
        if unpaid := sorted({day for day in gains if track.days[0] <= day <= track.days[-1]}):
            details.append(
                f"{name} gains more than its trades at these prices explain on {len(unpaid)} of "
                f"its days, first on {unpaid[0]}. Income or better fills would do that, and the "
                "gain counts."
            )
    held = benchmark_of(track)
    leads = held is not None and track.worth[-1] / track.worth[0] > held[-1] / held[0]
    found.break_even_fee = fee = break_even_fee(run) if leads or run.costs.fee else None
    found.lead_gone_at, lead = "no lead", "Even with no fee, it does not lead buy and hold."
    if fee is not None:
        found.lead_gone_at = f"over {HIGHEST_FEE:.0%}" if math.isinf(fee) else f"{fee:.2%}"
        lead = f"The fee that ends its lead over buy and hold is {found.lead_gone_at}."
    found.late_return = rebuild.a_day_later().run.track.total_return
    details.append(f"A day late, {name} returns {found.late_return:z.2f}%. {lead}")


def _figure(tracks: Sequence[Track]) -> str:
    """Each return so far, as HTML. The legend is text, so that the reader's fonts draw any name."""
    ranked = sorted(tracks, key=lambda track: -track.total_return)
    longest, coloured = max(tracks, key=lambda track: len(track.days)), len(COLOURS) - 1
    lines = [
        (names.run_name(track.labels), track.days, track.worth, colour, "solid")
        for track, colour in zip(ranked[:coloured], COLOURS, strict=False)
    ]
    for track in (others := ranked[coloured:]):
        lines.append((f"{len(others)} more", track.days, track.worth, _FAINT, "solid"))
    if (held := benchmark_of(longest)) is not None:
        ours = " (ours)" * any(name == "Buy and hold" for name, *_ in lines)
        lines.append((f"Buy and hold{ours}", longest.days, held, "#555555", "dashed"))
    if market := longest.yardstick.benchmark:
        index = longest.yardstick.prices(longest.days)
        lines.append((f"Benchmark, {market.asset}", longest.days, index, "black", "dashed"))
    with canvas("Supplied results" + " (synthetic data)" * longest.synthetic, 3) as figure:
        axes = figure.subplots()
        for _, days, worth, colour, dash in lines:
            faint: Any = {"linewidth": 0.5, "zorder": 1} if colour == _FAINT else {}
            gains = 100 * (worth / worth[0] - 1)
            axes.plot(np.array(days, "datetime64[D]"), gains, color=colour, ls=dash, **faint)
        axes.set_ylabel("Return so far (%)")
    keys = dict.fromkeys(
        f'<span style="display:inline-block;width:1.6em;vertical-align:middle;border-top:3px '
        f'{dash} {colour}"></span>&nbsp;{escape(name)}'
        for name, *_, colour, dash in lines
    )
    return f"{Plot('review', figure).to_html()}<p {NO_MATHS}>{' &emsp; '.join(keys)}</p>"


@dataclass(frozen=True, repr=False)
class Review(Findings):
    """What `fsra.judge` finds. It shows itself in Jupyter, with the answer first.

    Args:
        verdict: Skill or luck, allowing for the number of runs.
        runs: The rebuilt runs, for any other statistic. A curve gives a `Track`.
        checks: For each run, how it compares with what was claimed, and how fragile it is.
        terms: Sentences on how the log was read and filled.
    """

    verdict: Verdict
    runs: Sequence[Run | Track]
    checks: Sequence[Checks]
    terms: Sequence[str]

    @property
    def sentences(self) -> list[str]:
        """The answer: any claim, with those that fail first, the returns, and skill or luck."""
        ordered = sorted(self.checks, key=lambda own: own.claim_holds is not False)
        found = [sentence for own in ordered for sentence in own.doubts]
        ranked = sorted(self.checks, key=lambda own: -own.total_return)
        totals = [f"{own.total_return:z.2f}% for {own.name}" for own in ranked]
        if len(totals) > _MOST_NAMED:
            found.append(f"Its {len(totals)} runs return from {totals[-1]} to {totals[0]}.")
        elif any(own.claim_holds is None for own in ranked):
            found.append(f"The log gives {', '.join(totals)}.")
        synthetic = ["The prices are synthetic."] * self.runs[0].synthetic
        return [*found, self.verdict.sentences[0], *synthetic]

    @property
    def findings(self) -> list[str]:
        """All the checks in words."""
        return [sentence for own in self.checks for sentence in (*own.doubts, *own.details)]

    @property
    def _details(self) -> list[str]:
        return [*self.verdict.sentences[1:], *(text for own in self.checks for text in own.details)]

    @cached_property
    def table(self) -> Table:
        """The checks, with a row for each run. Returns are in percent."""
        keys = [*_COLUMNS, "source", "parts_on", "break_even_fee"]
        rows = [{key: getattr(own, key) for key in keys} for own in self.checks]
        data = "synthetic" * self.runs[0].synthetic
        return Table(
            "review", "The log, rebuilt", rows, columns=_COLUMNS, drop_empty=True, data=data
        )

    @property
    def parts(self) -> list[Any]:
        """As text: the answer, the table, the details, and how the log was read."""
        return [self.sentences, self.table, self._details, [_SUPPLIED, *self.terms]]

    def to_html(self) -> str:
        """The answer, the plot and the tables, and then the details and the terms."""
        return (
            f'<div style="font-weight:600">{bullets(self.sentences)}</div><p>{_SUPPLIED}</p>'
            f"{_figure([run.track for run in self.runs])}"
            f"{self.table.to_html()}{self.verdict.table.to_html()}"
            f"<h3>Each run</h3>{bullets(self._details)}"
            f"<h3>How the log was read</h3>{bullets(self.terms)}"
        )

    def save(self, folder: str | Path) -> None:
        """Write one self-contained page: `folder`/review.html, or the file if it ends in .html."""
        check_ours(path := page_path(folder), f"<title>{TITLE}</title>".encode())
        write_text(path, page(TITLE, f"<h1>{TITLE}</h1>{self.to_html()}"))


def page_path(out: str | Path) -> Path:
    """Where the page goes, given its own name or a folder's. Another kind of file is refused."""
    path = Path(out)
    if path.is_dir() or not path.suffix[1:2].isalpha():
        return path / "review.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"The review is an HTML page, so it cannot be saved as {path.name}. Give "
            f"{path.with_suffix('.html').name}, which a browser can print as PDF."
        )
    return path
