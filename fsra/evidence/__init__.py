"""Skill or luck, and whether A is better than B, for any run or track. See docs/statistics.md."""

from importlib import import_module
from typing import Any

from fsra.evidence.anytime import e_value
from fsra.evidence.behaviour import behaviour, cue_test
from fsra.evidence.comparison import Comparison, compare, differences_table
from fsra.evidence.frictions import break_even_fee, frictions_table, rerun_with
from fsra.evidence.intervals import difference, intervals
from fsra.evidence.judgement import judgements, split_portfolio
from fsra.evidence.leaks import check_look_ahead, recall_table
from fsra.evidence.planning import Design, Plan, plan, plan_study
from fsra.evidence.timing import Bound, bound, constant_actions, split_return, timing_test
from fsra.evidence.verdict import Verdict, portfolio_table, summary, verdict, verdicts
from fsra.evidence.walk import WalkForward
from fsra.run import Track

__all__ = [
    "Bound",
    "Comparison",
    "Design",
    "Plan",
    "Track",
    "Verdict",
    "WalkForward",
    "behaviour",
    "bound",
    "break_even_fee",
    "check_look_ahead",
    "compare",
    "constant_actions",
    "cue_test",
    "difference",
    "differences_table",
    "e_value",
    "frictions_table",
    "intervals",
    "judgements",
    "plan",
    "plan_study",
    "portfolio_table",
    "recall_table",
    "rerun_with",
    "review_journal",
    "split_portfolio",
    "split_return",
    "summary",
    "timing_test",
    "verdict",
    "verdicts",
]


def __getattr__(name: str) -> Any:
    if name != "review_journal":  # it loads on first use, as all of `sharing` does
        raise AttributeError(f"module 'fsra.evidence' has no attribute {name!r}")
    return import_module("fsra.sharing.review").review_journal
