"""What the notebooks need to check the papers: their printed rows, and others' published logs."""

from fsra.audit.log_sources import closes, download_logs, published_figures, rebuild_of
from fsra.audit.papers import daily_returns, lead, printed_rows, run_everything, strengths

__all__ = [
    "closes",
    "daily_returns",
    "download_logs",
    "lead",
    "printed_rows",
    "published_figures",
    "rebuild_of",
    "run_everything",
    "strengths",
]
