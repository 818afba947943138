"""What a supplied log shows besides its verdict: whether it adds up, and how fragile it is."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal, InvalidOperation

from fsra.errors import InputError
from fsra.evidence import break_even_fee
from fsra.judging.rebuild import Rebuild
from fsra.run import Run, Track

_CLOSE_ENOUGH = 1e-4  # of net worth: two ledgers may round their prices and units apart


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
        break_even_fee=break_even_fee(run),
        unpaid_days=tuple(unpaid),
    )
