"""What came out: a run, what names it, its metrics and its manifest."""

from fsra.run.identity import Labels
from fsra.run.run import NOT_RECORDED, Entry, Ledger, Missing, Run
from fsra.run.track import Track

__all__ = ["NOT_RECORDED", "Entry", "Labels", "Ledger", "Missing", "Run", "Track"]
