"""What came out: a run, what names it, its metrics and its manifest."""

from fsra.run.run import Entry, Labels, Ledger, Missing, Run

__all__ = ["Entry", "Labels", "Ledger", "Missing", "Run"]
