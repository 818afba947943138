"""Skill or luck: placebos, intervals, controls and walk-forward tests, for any run."""

from fsra.evidence.calibration import calibration_table
from fsra.evidence.comparisons import (
    differences_table,
    possible_controls,
    printed_plot,
    printed_table,
)
from fsra.evidence.display import Verdict
from fsra.evidence.frictions import break_even_fee, frictions_table, rerun_with
from fsra.evidence.judging import verdict, verdicts
from fsra.evidence.look_ahead import check_look_ahead
from fsra.evidence.placebos import constant_actions, constant_exposure, split_return, timing_test
from fsra.evidence.recall import recall_table
from fsra.evidence.uncertainty import (
    confidence_set,
    days_needed,
    deflated_sharpe,
    difference,
    intervals,
    spa,
)
from fsra.evidence.walk import WalkForward

__all__ = [
    "Verdict",
    "WalkForward",
    "break_even_fee",
    "calibration_table",
    "check_look_ahead",
    "confidence_set",
    "constant_actions",
    "constant_exposure",
    "days_needed",
    "deflated_sharpe",
    "difference",
    "differences_table",
    "frictions_table",
    "intervals",
    "possible_controls",
    "printed_plot",
    "printed_table",
    "recall_table",
    "rerun_with",
    "spa",
    "split_return",
    "timing_test",
    "verdict",
    "verdicts",
]
