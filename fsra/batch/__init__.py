"""Run notebooks through papermill, and publish what they wrote."""

from fsra.batch.planning import (
    MOST_WORKERS,
    Plan,
    default_out,
    differences,
    execute,
    plan,
    studies,
    tables,
    workers,
)

__all__ = [
    "MOST_WORKERS",
    "Plan",
    "default_out",
    "differences",
    "execute",
    "plan",
    "studies",
    "tables",
    "workers",
]
