"""The papers checked by computation: their rows, their claims and their errors."""

from fsra.audit import answers
from fsra.audit.claims import claims_table
from fsra.audit.errata import printed_errata
from fsra.audit.log_exhibits import PublishedLogs, published_logs
from fsra.audit.log_sources import download_logs
from fsra.audit.rechecks import data_errata
from fsra.audit.scorecard import (
    other_runs_table,
    run_everything,
    scorecard,
    scorecard_plot,
    summary_table,
)
from fsra.audit.thesis import thesis_runs, thesis_table

__all__ = [
    "PublishedLogs",
    "answers",
    "claims_table",
    "data_errata",
    "download_logs",
    "other_runs_table",
    "printed_errata",
    "published_logs",
    "run_everything",
    "scorecard",
    "scorecard_plot",
    "summary_table",
    "thesis_runs",
    "thesis_table",
]
