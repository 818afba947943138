"""How often the tests reject on synthetic markets, with no signal and with a planted one."""

import math
from collections.abc import Sequence
from typing import Any

from fsra.errors import InputError
from fsra.evidence.error_rates import (
    CASES,
    PLACEBOS,
    Case,
    rejections,
    table_rate,
    timing_rates,
)
from fsra.evidence.synthetic import (
    MARKETS,
    NO_SIGNAL,
    RULES,
    VOLATILITY,
    WARM_UP,
    synthetic_prices,
)
from fsra.evidence.uncertainty import LEVEL
from fsra.protocol import Costs
from fsra.report.table import Cell, Table

# These were released from here.
__all__ = ["PLACEBOS", "VOLATILITY", "WARM_UP", "synthetic_prices", "table_rate", "timing_rates"]

STAND_INS = {
    "trend-following": (RULES["SMA 3"], RULES["SMA 15"], RULES["MACD"]),
    "contrarian": (RULES["Bollinger 3"], RULES["Bollinger 20"]),
}
_SHOWN = {"test": "Test", "family": "Kind", "rule": "Strategy"}


def _heading(market: str) -> tuple[str, str]:
    if market in NO_SIGNAL:
        return "No signal", (market.partition(", ")[2] or "normal").split()[0].capitalize()
    return "Planted", market.split()[-1].capitalize()


def _record(case: Case, markets: int, days: int, costs: Costs, seed: int) -> dict[str, Any]:
    record: dict[str, Any] = {"data": "synthetic", "test": case.test, "family": case.family}
    record |= {"rule": case.name, "days": days, "markets": markets}
    for market in MARKETS:
        # A rate of 50% needs less precision than one of 5%.
        count = markets if market in NO_SIGNAL else math.ceil(markets / 4)
        record[market] = rejections(case, market, count, days, costs, seed)
    return record


def calibration_table(
    markets: int = 200,
    days: int = 60,
    fee: float = 0.004,
    seed: int = 0,
    *,
    cases: Sequence[Case] = tuple(CASES),
) -> Table:
    """Measure each test's false findings and its power, at the 5% level.

    Args:
        markets: The number of seeded markets of each kind with no signal. Each kind with a
            planted signal gets a quarter as many.
        days: The length of each.
        fee: A share of each trade.
        seed: Of the markets and the placebos.
        cases: The tests and strategies to try.

    Returns:
        A row for each test and strategy, with the percentage of rejections in each kind of market.
    """
    if markets < 1 or days < 3:
        raise InputError(f"{markets} markets of {days} days are too few. Give at least 1 and 3.")
    records = [_record(case, markets, days, Costs(fee), seed) for case in cases]
    error = 200 * math.sqrt(LEVEL * (1 - LEVEL) / markets)
    note = (
        f"With no signal a test should reject in 5% of markets, give or take {error:.1f}. A "
        "planted trend or reversal repeats or undoes 60% of each move, which is far more than a "
        "real market offers. Planted news has a correlation of 0.3 with the next move. In a turn, "
        "a drift of 1% a day changes sign halfway. Each planted kind has a quarter as many "
        f"markets. The fee is {100 * fee:g}%."
    )
    title = f"Rejections in percent, of {markets} markets of {days} days (synthetic data)"
    columns = [*(("", heading) for heading in _SHOWN.values()), *map(_heading, MARKETS)]
    rows = [
        [*(Cell(record[key]) for key in _SHOWN), *(Cell(f"{record[m]:.1f}") for m in MARKETS)]
        for record in records
    ]
    return Table("calibration", title, records, columns, rows, [note])
