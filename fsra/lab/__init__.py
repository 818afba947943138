"""Put strategies in settings, and collect the runs."""

from fsra.lab.lab import Exhibit, Lab, Names, Saved, StudyLike, listed

__all__ = ["Exhibit", "Lab", "Names", "Saved", "StudyLike", "listed"]
