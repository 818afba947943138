"""Moved."""

from fsra.report.exhibit import page

__all__ = ["page"]
