"""The old path, until its users have moved."""
# ruff: noqa
# mypy: ignore-errors

from fsra.data import tables
from fsra.data.tables import Source


def daily_files(folder, hints):
    return tables.daily_files(folder)
