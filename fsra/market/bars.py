"""Moved."""

from fsra.market import Bar

__all__ = ["Bar"]
