"""What is known, and when."""

from fsra.market.bars import Bar
from fsra.market.series import (
    DAY,
    DEFAULTS,
    LONGEST_CLOSURE,
    PERIODS_PER_YEAR,
    TIMINGS,
    UNNAMED,
    Article,
    Filing,
    Market,
    Window,
    as_day,
)
from fsra.market.view import Decision, Step, Strategy, View

__all__ = [
    "DAY",
    "DEFAULTS",
    "LONGEST_CLOSURE",
    "PERIODS_PER_YEAR",
    "TIMINGS",
    "UNNAMED",
    "Article",
    "Bar",
    "Decision",
    "Filing",
    "Market",
    "Step",
    "Strategy",
    "View",
    "Window",
    "as_day",
]
