"""The same exhibit for each asset, as one thing to show and to save."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsra.report.figures import equity_plot
from fsra.report.results import results_table
from fsra.run.results import Results
from fsra.study import Study


@dataclass(frozen=True)
class Several:
    """Tables or plots that show one after another, and are saved together.

    Args:
        exhibits: Any that can be displayed and saved.
    """

    exhibits: Sequence[Any]

    def __post_init__(self) -> None:
        object.__setattr__(self, "exhibits", tuple(self.exhibits))  # a generator serves only once

    def __iter__(self) -> Iterator[Any]:
        return iter(self.exhibits)

    def save(self, folder: Path) -> None:
        """Save each of them."""
        for exhibit in self.exhibits:
            exhibit.save(folder)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(*self.exhibits)


def results_tables(results: Results, study: Study, kind: str = "main") -> Several:
    """A `results_table` for each asset in `results`. The arguments are those of that function."""
    return Several([results_table(results, study, asset, kind) for asset in results.assets])


def equity_plots(results: Results, study: Study, kind: str = "main") -> Several:
    """An `equity_plot` for each asset in `results`. The arguments are those of that function."""
    return Several([equity_plot(results, study, asset, kind) for asset in results.assets])
