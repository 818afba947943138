"""Put strategies in settings, and collect the runs."""

from fsra.lab.lab import Lab, StudyLike, line_up, listed, rival_name

__all__ = ["Lab", "StudyLike", "line_up", "listed", "rival_name"]
