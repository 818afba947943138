"""A table as it is laid out, which HTML and LaTeX both draw."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from fsra.run.metrics import NoNumber

MATCH = "✓"  # the note of a number that equals the printed one
_NUMERIC = re.compile(r"[-+~]?\d[\d.,%/± ]*([(\[].*[)\]])?|")


@dataclass(frozen=True)
class Cell:
    text: str = ""
    mark: str = ""  # "best" or "second"
    note: str = ""  # the letter of a note, or MATCH
    beneath: str = ""  # a second line, in smaller type


@dataclass(frozen=True)
class Grid:
    columns: Sequence[tuple[str, str]]  # each one's group and heading
    rows: Sequence[Sequence[Cell] | str]  # a string is the heading of a section

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each group's name and number of columns, or nothing if no column is in a group."""
        groups = [(name, len(list(own))) for name, own in groupby(g for g, _ in self.columns)]
        return groups if any(name for name, _ in groups) else []

    @property
    def texts(self) -> list[list[str]]:
        """By column."""
        rows = [row for row in self.rows if not isinstance(row, str)]
        return [[row[i].text for row in rows] for i in range(len(self.columns))]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        return [
            all(isinstance(text, NoNumber) or _NUMERIC.fullmatch(text) for text in texts)
            for texts in self.texts
        ]
