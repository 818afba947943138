"""The review of a supplied log: as text, in a notebook, and as one page to attach."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np

from fsra.evidence.frictions import HIGHEST_FEE
from fsra.evidence.verdict import Verdict
from fsra.evidence.wording import Record, table_of
from fsra.files import check_ours, write_text
from fsra.judging.checks import Checks
from fsra.report import names
from fsra.report.page import page
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.table import Table
from fsra.run import Run, Track
from fsra.run.trace import NO_MATHS, bullets
from fsra.simulator.many import benchmark_of

TITLE = "Review of a supplied log"
_SUPPLIED = (
    "These numbers are supplied: they follow from the log as it was given. Nothing here shows who "
    "made its entries, or that each was made before its fill."
)
_LINES = ("-", ":", "-.")
_COLUMNS = {
    "name": ("", "Run"),
    "source": ("", "Source"),
    "total_return": ("Return %", "Rebuilt"),
    "claimed_return": ("Return %", "Claimed"),
    "late_return": ("Return %", "A day late"),
    "claim_holds": ("Agrees with", "The claim"),
    "curve_holds": ("Agrees with", "Its curve"),
    "parts_on": ("", "Parts on"),
    "lead_gone_at": ("", "Fee that ends the lead"),
}


def _name(checks: Checks) -> str:
    return names.run_name(checks.result.track.labels)


def _fee_in_words(fee: float | None) -> str:
    if fee is None:
        return "no lead"
    return f"over {HIGHEST_FEE:.0%}" if math.isinf(fee) else f"{fee:.2%}"


def checks_record(checks: Checks) -> Record:
    curve = checks.curve if checks.curve and checks.curve.days else None
    is_run = isinstance(checks.result, Run)
    return {
        "name": _name(checks),
        "source": checks.result.source,
        "total_return": checks.result.track.total_return,
        "claimed_return": float(checks.claim.value) if checks.claim else None,
        "claim_holds": checks.claim_holds,
        "curve_holds": curve and not curve.parts_on,
        "parts_on": str(curve.parts_on) if curve and curve.parts_on else None,
        "largest_gap": curve and curve.largest_gap,
        "late_return": checks.late_return,
        "break_even_fee": checks.break_even_fee,
        "lead_gone_at": _fee_in_words(checks.break_even_fee) if is_run else None,
    }


def _sentences(checks: Checks) -> list[str]:
    name, curve, fee = _name(checks), checks.curve, checks.break_even_fee
    found = []
    if checks.claim:
        verb = "follows" if checks.claim_holds else "does not follow"
        found.append(
            f"The claimed {checks.claim.value}% {verb} from the log of {name}, which gives "
            f"{checks.result.track.total_return:z.4f}%."
        )
    if curve and not curve.days:
        found.append(f"The logged net worth of {name} has too few of these days to be compared.")
    elif curve and curve.parts_on:
        found.append(
            f"The ledger of {name} and its logged net worth part on {curve.parts_on}, and differ "
            f"by up to {curve.largest_gap:,.2f}. Other costs, prices or fills would do that."
        )
    elif curve:
        found.append(f"The ledger of {name} equals its logged net worth on all {curve.days} days.")
    if checks.unpaid_days:
        found.append(
            f"The holdings of {name} do not follow from trades at these prices on "
            f"{len(checks.unpaid_days)} of its days, first on {checks.unpaid_days[0]}."
        )
    if checks.late_return is None:
        return [*found, f"{name} is only a curve, so its timing cannot be tested."]
    lead = "Even with no fee, it does not lead buy and hold."
    if fee is not None:
        lead = f"The fee that ends its lead over buy and hold is {_fee_in_words(fee)}."
    return [*found, f"A day late, {name} returns {checks.late_return:z.2f}%. {lead}"]


def _plot(tracks: Sequence[Track]) -> Plot:
    first = tracks[0]
    days = np.array(first.days, dtype="datetime64[D]")
    title = "Supplied results (synthetic data)" if first.synthetic else "Supplied results"
    with canvas(title, 3) as figure:
        axes = figure.subplots()
        for number, track in enumerate(tracks):
            lap, colour = divmod(number, len(COLOURS))
            name = names.run_name(track.labels)
            gains = 100 * (track.worth / track.worth[0] - 1)
            axes.plot(days, gains, _LINES[lap % len(_LINES)], c=COLOURS[colour], label=name)
        if (held := benchmark_of(first)) is not None:
            axes.plot(days, 100 * (held / held[0] - 1), "--", c="#777777", label="Buy and hold")
        axes.set_ylabel("Return so far (%)")
        figure.legend(loc="outside lower center", ncols=4)
    return Plot("review", figure)


@dataclass(frozen=True, repr=False)
class Review:
    """What `fsra.judge` finds. It shows itself in Jupyter.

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
        """The rebuilt runs, for any other statistic. An equity curve gives a `Track`."""
        return [checks.result for checks in self.checks]

    @property
    def findings(self) -> list[str]:
        """The checks in words."""
        return [sentence for checks in self.checks for sentence in _sentences(checks)]

    @property
    def table(self) -> Table:
        """The checks, with a row for each run. Returns are in percent."""
        records = [checks_record(checks) for checks in self.checks]
        return table_of("review", "The log, rebuilt", records, _COLUMNS, [])

    @property
    def plot(self) -> Plot:
        """Each run's return so far, beside that of buying and holding."""
        return _plot([run.track for run in self.runs])

    def save(self, folder: str | Path) -> None:
        """Write one self-contained page: `folder`/review.html, or the file if it ends in .html."""
        check_ours(page_path(folder), f"<title>{TITLE}</title>".encode())
        write_text(page_path(folder), page(TITLE, f"<h1>{TITLE}</h1>{self._repr_html_()}"))

    def __repr__(self) -> str:
        parts = [self.terms, self.findings, [repr(self.verdict)], [_SUPPLIED]]
        return "\n\n".join("\n".join(part) for part in parts)

    def _repr_html_(self) -> str:
        return (
            f"<p {NO_MATHS}><b>{escape(self.verdict.sentences[0])}</b> {_SUPPLIED}</p>"
            f"{self.plot.to_html()}{self.table.to_html()}{bullets(self.findings)}"
            f"{self.verdict._repr_html_()}<p><b>How the log was read</b></p>{bullets(self.terms)}"
        )


def page_path(out: str | Path) -> Path:
    return Path(out) if Path(out).suffix.lower() in (".html", ".htm") else Path(out, "review.html")
