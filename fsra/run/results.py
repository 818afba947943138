"""The runs of a grid, to select from and to show."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from fsra.errors import InputError
from fsra.run.run import Missing, Run

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Results:
    """The runs of a grid, and those of it that are not recorded."""

    items: tuple[Run | Missing, ...] = ()

    def __iter__(self) -> Iterator[Run | Missing]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __add__(self, other: Results) -> Results:
        return Results(self.items + other.items)

    @property
    def runs(self) -> list[Run]:
        return [item for item in self.items if isinstance(item, Run)]

    @property
    def assets(self) -> list[str]:
        return list(dict.fromkeys(item.labels.asset for item in self.items))

    @property
    def missing(self) -> list[Missing]:
        return [item for item in self.items if isinstance(item, Missing)]

    def select(self, **labels: Any) -> Results:
        """Those with the given labels, as in `select(asset="BTC", regime="bull")`."""
        return Results(
            tuple(
                i for i in self.items if all(getattr(i.labels, k) == v for k, v in labels.items())
            )
        )

    def one(self, **labels: Any) -> Run | Missing:
        found = self.select(**labels).items
        if len(found) != 1:
            raise InputError(f"{len(found)} runs match {labels}. Give labels that pick just one.")
        return found[0]

    def frame(self) -> pd.DataFrame:
        """One row for each run: its labels, its source and its metrics."""
        import pandas as pd

        rows = [
            {**asdict(item.labels), "source": item.source, **item.metrics}
            | {"cutoff": item.cutoff, "note": item.note}
            if isinstance(item, Run)
            else {**asdict(item.labels), "source": "not recorded", "note": item.command}
            for item in self.items
        ]
        return pd.DataFrame(rows)

    def _repr_html_(self) -> str:
        return self.frame().to_html(index=False, float_format="{:z.2f}".format, na_rep="")
