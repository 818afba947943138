"""Put strategies in settings, and collect the runs."""

from fsra.lab.lab import Lab, StudyLike, listed

__all__ = ["Lab", "StudyLike", "listed"]
