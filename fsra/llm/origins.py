"""Moved."""

from fsra.llm.client import caveats
from fsra.llm.credentials import host_of

__all__ = ["caveats", "host_of"]
