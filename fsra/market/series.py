"""Moved."""

from fsra.market import Filing, Flaw, check_kind_and_timing

__all__ = ["Filing", "Flaw", "check_kind_and_timing"]
