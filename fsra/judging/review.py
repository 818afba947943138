"""The review of a supplied log: whether it adds up, how fragile it is, and its page."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
from fsra.report.page import page
from fsra.report.plot import COLOURS, Plot, canvas, legend
from fsra.run import Run, Track
from fsra.run.trace import bullets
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
_BORROWS = 1.05  # times its net worth: less may be only its fees


@dataclass(frozen=True)
class ClaimedReturn:
    """A claimed total return in percent, with as many digits as it was given."""

    value: Decimal

    @classmethod
    def of(cls, given: float | str) -> ClaimedReturn:
        """From a number or a text such as "9.80%"."""
        try:
            value = Decimal(str(given).strip().removesuffix("%").replace("−", "-"))
        except InvalidOperation:
            value = Decimal("NaN")
        if not value.is_finite():
            raise InputError(f"The claimed return is {given!r}. Give a percentage, such as 12.5.")
        return cls(value)

    def agrees(self, total_return: float) -> bool:
        """Whether a return in percent rounds to it."""
        return abs(total_return - float(self.value)) <= _half_a_digit(self.value) + 1e-9


def _half_a_digit(value: Decimal) -> float:
    return 0.5 * 10.0 ** min(0, int(value.as_tuple().exponent))


@dataclass(frozen=True)
class CurveCheck:
    """A rebuilt net worth beside the logged one, which sets the scale on their first common day.

    Args:
        days: How many days both have.
        largest_gap: In the log's own currency.
        parts_on: The first day on which they differ by more than 0.01% and the log's rounding.
    """

    days: int
    largest_gap: float
    parts_on: date | None


def _compared(ours: Mapping[date, float], logged: Mapping[date, float]) -> CurveCheck:
    days = sorted(ours.keys() & logged.keys())
    if len(days) < 2 or min(ours[days[0]], logged[days[0]]) <= 0:
        return CurveCheck(0, math.nan, None)
    scale = logged[days[0]] / ours[days[0]]
    gaps = {day: abs(scale * ours[day] - logged[day]) for day in days}
    rounding = 2 * min(_half_a_digit(Decimal(repr(logged[day])).normalize()) for day in days)
    apart = (day for day in days if gaps[day] > _CLOSE_ENOUGH * logged[day] + rounding)
    return CurveCheck(len(days), max(gaps.values()), next(apart, None))


def check_curve(run: Run, logged: Mapping[date, float]) -> CurveCheck:
    """Compare a run with its logged net worth, which may be before each day's costs or after."""
    before = _compared({entry.day: entry.net_worth for entry in run.entries}, logged)
    after = _compared({entry.day: entry.net_worth - entry.fees for entry in run.entries}, logged)
    return after if before.parts_on and after.days and not after.parts_on else before


@dataclass(frozen=True)
class Checks:
    """One supplied run, checked. What its log cannot show is None.

    Args:
        result: The rebuilt `Run`, or the `Track` of an equity curve.
        claim: The return that was claimed for it.
        curve: How its net worth compares with the logged one.
        late_return: The total return in percent, if every entry fills one day later.
        break_even_fee: The share of each trade at which its lead over buy and hold is gone. None
            if it has no lead even for free, and infinity if it still has one at 10%.
        unpaid_days: Days on which logged holdings gain value by trading, at the given prices.
    """

    result: Run | Track
    claim: ClaimedReturn | None = None
    curve: CurveCheck | None = None
    late_return: float | None = None
    break_even_fee: float | None = None
    unpaid_days: tuple[date, ...] = ()

    @property
    def claim_holds(self) -> bool | None:
        """Whether the rebuilt return rounds to the claimed one."""
        return self.claim.agrees(self.result.track.total_return) if self.claim else None


def _leads(track: Track) -> bool:
    held = benchmark_of(track)
    return held is not None and track.worth[-1] / track.worth[0] > held[-1] / held[0]


def check(rebuild: Rebuild, claim: ClaimedReturn | None, logged: Mapping[date, float]) -> Checks:
    """Check a rebuilt log against the return that is claimed, and the net worth that is logged."""
    run, book = rebuild.run, rebuild.book
    unpaid: list[date] = []
    if book and book.log.reading != "fills":
        gains = zip(book.log.lines, book.gaps > _CLOSE_ENOUGH * book.worth, strict=True)
        days = dict.fromkeys(line.at.date() for line, is_gain in gains if is_gain)
        unpaid = [day for day in days if rebuild.window.start <= day <= rebuild.window.end]
    has_deposits = book is not None and book.deposits.any()  # which its net worth includes
    return Checks(
        result=run,
        claim=claim,
        curve=check_curve(run, logged) if logged and not has_deposits else None,
        late_return=rebuild.a_day_later().run.track.total_return,
        break_even_fee=break_even_fee(run) if run.costs.fee or _leads(run.track) else None,
        unpaid_days=tuple(unpaid),
    )


def _name(result: Run | Track) -> str:
    return names.run_name(result.labels)


def _fee_in_words(fee: float | None) -> str:
    if fee is None:
        return "no lead"
    return f"over {HIGHEST_FEE:.0%}" if math.isinf(fee) else f"{fee:.2%}"


def checks_record(checks: Checks) -> dict[str, Any]:
    """One run's checks as a row of a table."""
    curve = checks.curve if checks.curve and checks.curve.days else None
    track = checks.result.track
    risk = track.yardstick.summarise(track.days, track.worth, track.periods_per_year)
    return {
        "name": _name(checks.result),
        "source": track.source,
        "start": str(track.days[0]),
        "end": str(track.days[-1]),
        "periods_per_year": None if track.positions is not None else track.periods_per_year,
        "total_return": track.total_return,
        **{key: risk[key] for key in ("annual_sharpe", "max_drawdown")},
        "claimed_return": float(checks.claim.value) if checks.claim else None,
        "claim_holds": checks.claim_holds,
        "curve_holds": curve and not curve.parts_on,
        "parts_on": str(curve.parts_on) if curve and curve.parts_on else None,
        "largest_gap": curve and curve.largest_gap,
        "late_return": checks.late_return,
        "break_even_fee": checks.break_even_fee,
        "lead_gone_at": None
        if checks.late_return is None
        else _fee_in_words(checks.break_even_fee),
    }


def _main_points(checks: Checks) -> list[str]:
    """The claim, and whatever puts the rebuilt return in doubt."""
    name, curve, track = _name(checks.result), checks.curve, checks.result.track
    found = []
    if claim := checks.claim:
        verb = "follows" if checks.claim_holds else "does not follow"
        digits = max(2, -int(claim.value.as_tuple().exponent))
        found.append(
            f"The claimed {claim.value}% {verb} from the log of {name}, which gives "
            f"{track.total_return:z.{min(digits, 12)}f}% from {track.days[0]} to {track.days[-1]}."
        )
    if curve and curve.parts_on:
        found.append(
            f"The ledger of {name} and its logged net worth part on {curve.parts_on}, and differ "
            f"by up to {curve.largest_gap:,.2f}. Other costs, prices or fills would do that."
        )
    if track.positions is not None and track.held.sum(axis=1).max() > _BORROWS:
        exposures = track.held.sum(axis=1)
        found.append(
            f"{name} borrows: on {track.days[exposures.argmax()]} it holds {exposures.max():.1f} "
            "times its net worth. Check its capital."
        )
    return found


def _other_points(checks: Checks) -> list[str]:
    name, curve, fee = _name(checks.result), checks.curve, checks.break_even_fee
    found = []
    if curve and not curve.days:
        found.append(f"The logged net worth of {name} has too few of these days to be compared.")
    elif curve and not curve.parts_on:
        found.append(f"The ledger of {name} equals its logged net worth on all {curve.days} days.")
    if checks.unpaid_days:
        found.append(
            f"{name} gains more than its trades at these prices explain on "
            f"{len(checks.unpaid_days)} of its days, first on {checks.unpaid_days[0]}. Income or "
            "better fills would do that, and the gain counts."
        )
    if checks.late_return is None:
        return found
    lead = "Even with no fee, it does not lead buy and hold."
    if fee is not None:
        lead = f"The fee that ends its lead over buy and hold is {_fee_in_words(fee)}."
    return [*found, f"A day late, {name} returns {checks.late_return:z.2f}%. {lead}"]


def _draw(tracks: Sequence[Track], with_legend: bool) -> tuple[Plot, dict[str, Any]]:
    """The plot, and its lines by name. Among many runs, only the best have a colour each."""
    ranked = sorted(tracks, key=lambda track: -track.total_return)
    longest = max(tracks, key=lambda track: len(track.days))
    title = "Supplied results (synthetic data)" if longest.synthetic else "Supplied results"
    with canvas(title, 3) as figure:
        axes = figure.subplots()

        def line(days: Sequence[Any], worth: np.ndarray, **style: Any) -> Any:
            gains = 100 * (worth / worth[0] - 1)
            return axes.plot(np.array(days, dtype="datetime64[D]"), gains, **style)[0]

        named = zip(ranked, COLOURS[:-1], strict=False)
        lines = {_name(t): line(t.days, t.worth, color=c, linestyle="-") for t, c in named}
        for track in (others := ranked[len(COLOURS) - 1 :]):
            faint = {"color": "#bbbbbb", "linestyle": "-", "linewidth": 0.5, "zorder": 1}
            lines[f"{len(others)} more"] = line(track.days, track.worth, **faint)
        if (held := benchmark_of(longest)) is not None:
            label = "Buy and hold" + " (ours)" * ("Buy and hold" in lines)
            lines[label] = line(longest.days, held, color="#555555", linestyle="--")
        if market := longest.yardstick.benchmark:
            index = longest.yardstick.prices(longest.days)
            lines[f"Benchmark, {market.asset}"] = line(
                longest.days, index, color="black", linestyle="--"
            )
        axes.set_ylabel("Return so far (%)")
        if with_legend:
            legend(figure, lines)
    return Plot("review", figure), lines


def _key(lines: dict[str, Any]) -> str:
    """A legend as text, so that the reader's own fonts draw any name."""
    items = (
        f'<span style="display:inline-block;width:1.6em;vertical-align:middle;border-top:3px '
        f'{"solid" if line.get_linestyle() == "-" else "dashed"} {line.get_color()}"></span>'
        f"&nbsp;{escape(name)}"
        for name, line in lines.items()
    )
    return f'<p class="tex2jax_ignore mathjax_ignore">{" &emsp; ".join(items)}</p>'


@dataclass(frozen=True, repr=False)
class Review(Findings):
    """What `fsra.judge` finds. It shows itself in Jupyter, with the answer first.

    Args:
        verdict: Skill or luck, allowing for the number of runs.
        checks: For each run, how it compares with what was claimed, and how fragile it is.
        terms: Sentences on how the log was read and filled.
    """

    verdict: Verdict
    checks: Sequence[Checks]
    terms: Sequence[str]

    @property
    def runs(self) -> list[Run | Track]:
        """The rebuilt runs, for any other statistic. A curve gives a `Track`."""
        return [checks.result for checks in self.checks]

    @property
    def sentences(self) -> list[str]:
        """The answer: any claim, with those that fail first, the returns, and skill or luck."""
        ordered = sorted(self.checks, key=lambda checks: checks.claim_holds is not False)
        found = [sentence for checks in ordered for sentence in _main_points(checks)]
        runs = sorted(self.runs, key=lambda run: -run.track.total_return)
        totals = [f"{run.track.total_return:z.2f}% for {_name(run)}" for run in runs]
        if len(totals) > _MOST_NAMED:
            found.append(f"Its {len(runs)} runs return from {totals[-1]} to {totals[0]}.")
        elif not all(checks.claim for checks in self.checks):
            found.append(f"The log gives {', '.join(totals)}.")
        synthetic = ["The prices are synthetic."] if runs[0].synthetic else []
        return [*found, self.verdict.sentences[0], *synthetic]

    @property
    def findings(self) -> list[str]:
        """All the checks in words."""
        return [s for own in self.checks for s in (*_main_points(own), *_other_points(own))]

    @property
    def _details(self) -> list[str]:
        others = (sentence for checks in self.checks for sentence in _other_points(checks))
        return [*self.verdict.sentences[1:], *others]

    @cached_property
    def table(self) -> Table:
        """The checks, with a row for each run. Returns are in percent."""
        records = map(checks_record, self.checks)
        data = "synthetic" if self.runs[0].synthetic else ""
        return Table(
            "review", "The log, rebuilt", [*records], columns=_COLUMNS, drop_empty=True, data=data
        )

    @cached_property
    def plot(self) -> Plot:
        """Each run's return so far, beside that of buying and holding."""
        return _draw([run.track for run in self.runs], with_legend=True)[0]

    @property
    def parts(self) -> list[Any]:
        """As text: the answer, the table, the details, and how the log was read."""
        return [self.sentences, self.table, self._details, [_SUPPLIED, *self.terms]]

    def to_html(self) -> str:
        """The answer, the plot and the tables, and then the details and the terms."""
        plot, lines = _draw([run.track for run in self.runs], with_legend=False)

        return (
            f'<div style="font-weight:600">{bullets(self.sentences)}</div><p>{_SUPPLIED}</p>'
            f"{plot.to_html()}{_key(lines)}{self.table.to_html()}{self.verdict.table.to_html()}"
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
