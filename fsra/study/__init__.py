"""What to run, and its TOML file."""

from fsra.study.study import CASES, PINNED, VALIDATION, Asset, Case, Departure, Study, fetch_news

__all__ = ["CASES", "PINNED", "VALIDATION", "Asset", "Case", "Departure", "Study", "fetch_news"]
