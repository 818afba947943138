"""Moved."""

from fsra.run.run import log_of

__all__ = ["log_of"]
