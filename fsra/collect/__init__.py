"""Build a study from public sources, as the papers did."""

from fsra.collect.study import collect

__all__ = ["collect"]
