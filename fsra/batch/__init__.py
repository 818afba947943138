"""Run notebooks through papermill, and publish what they wrote."""

from fsra.batch.planning import (
    EXECUTED,
    MOST_WORKERS,
    Plan,
    compared_with,
    default_out,
    differences,
    edited,
    execute,
    plan,
    studies,
    tables,
    workers,
)

__all__ = [
    "EXECUTED",
    "MOST_WORKERS",
    "Plan",
    "compared_with",
    "default_out",
    "differences",
    "edited",
    "execute",
    "plan",
    "studies",
    "tables",
    "workers",
]
