"""Put strategies in settings, and collect the runs."""

from fsra.lab.lab import Lab, Names, StudyLike, listed

__all__ = ["Lab", "Names", "StudyLike", "listed"]
