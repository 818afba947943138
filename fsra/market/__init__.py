"""What is known, and when."""

from fsra.market.basket import Basket, BasketView
from fsra.market.decision import Allocation, Decision, Step, as_decision
from fsra.market.market import (
    DEFAULTS,
    LONGEST_CLOSURE,
    PERIODS_PER_YEAR,
    TIMINGS,
    UNNAMED,
    Market,
    Strategy,
    View,
    check_kind_and_timing,
)
from fsra.market.records import DAY, Article, Bar, Filing, Flaw, Floats, Window, as_day

__all__ = [
    "DAY",
    "DEFAULTS",
    "LONGEST_CLOSURE",
    "PERIODS_PER_YEAR",
    "TIMINGS",
    "UNNAMED",
    "Allocation",
    "Article",
    "Bar",
    "Basket",
    "BasketView",
    "Decision",
    "Filing",
    "Flaw",
    "Floats",
    "Market",
    "Step",
    "Strategy",
    "View",
    "Window",
    "as_day",
    "as_decision",
    "check_kind_and_timing",
]
