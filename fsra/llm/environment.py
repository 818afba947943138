"""Moved to `fsra.llm.credentials`."""

from fsra.llm.credentials import variable

__all__ = ["variable"]
