"""The papers checked by computation: their rows, their claims and their errors."""

from fsra.audit import answers
from fsra.audit.claims import claims_table
from fsra.audit.errata import printed_errata
from fsra.audit.investorbench import investorbench_scorecard
from fsra.audit.rechecks import data_errata
from fsra.audit.scorecard import run_everything, scorecard, scorecard_plot, summary_table
from fsra.audit.thesis import thesis_runs, thesis_table

__all__ = [
    "answers",
    "claims_table",
    "data_errata",
    "investorbench_scorecard",
    "printed_errata",
    "run_everything",
    "scorecard",
    "scorecard_plot",
    "summary_table",
    "thesis_runs",
    "thesis_table",
]
