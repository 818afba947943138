"""Skill or luck, and whether A is better than B, for any run or track. See docs/statistics.md."""

from fsra.evidence.anytime import e_value
from fsra.evidence.behaviour import behaviour
from fsra.evidence.bounds import Bound, bound
from fsra.evidence.contrast import Contrast
from fsra.evidence.exhibits.ablations import differences_table, possible_controls
from fsra.evidence.exhibits.comparison import Comparison, compare
from fsra.evidence.exhibits.frictions import frictions_table
from fsra.evidence.exhibits.journal import JournalReview, review_journal
from fsra.evidence.exhibits.judging import verdict, verdicts
from fsra.evidence.exhibits.planning import Plan, plan, plan_study
from fsra.evidence.exhibits.portfolios import portfolio_table
from fsra.evidence.exhibits.recall import recall_table
from fsra.evidence.exhibits.summary import summary
from fsra.evidence.exhibits.verdict import Verdict
from fsra.evidence.exhibits.walk import WalkForward
from fsra.evidence.judgement import Judgement, judge
from fsra.evidence.look_ahead import check_look_ahead
from fsra.evidence.placebos import constant_actions, split_return, timing_test
from fsra.evidence.planted import cue_test
from fsra.evidence.portfolio import split_portfolio
from fsra.evidence.power import Design
from fsra.evidence.refills import break_even_fee, rerun_with
from fsra.evidence.uncertainty import difference, intervals
from fsra.run import Track

__all__ = [
    "Bound",
    "Comparison",
    "Contrast",
    "Design",
    "JournalReview",
    "Judgement",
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
    "judge",
    "plan",
    "plan_study",
    "portfolio_table",
    "possible_controls",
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
