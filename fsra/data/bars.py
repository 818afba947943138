"""The old path, until its users have moved."""
# ruff: noqa
# mypy: ignore-errors

from fsra.data.splits import SMALLEST_SPLIT
