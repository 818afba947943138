"""What the notebooks need to check the papers: their printed rows, and others' published logs."""

from fsra.audit.log_figures import audit_logs
from fsra.audit.log_sources import download_logs
from fsra.audit.papers import daily_returns, lead, printed_rows, run_everything, strengths

__all__ = [
    "audit_logs",
    "daily_returns",
    "download_logs",
    "lead",
    "printed_rows",
    "run_everything",
    "strengths",
]
