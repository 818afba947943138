"""The runs of a grid, to select from and to show."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

from fsra.errors import InputError, unknown
from fsra.protocol import FULL, Spec
from fsra.run.identity import Labels, extended
from fsra.run.methods import Methods, methods
from fsra.run.run import METRICS, Missing, Run, log_of
from fsra.run.trace import NO_MATHS

if TYPE_CHECKING:
    import pandas as pd

Item = TypeVar("Item", bound=Run | Missing)
_LABELS = [*(label.name for label in fields(Labels)), "control"]


def _same_strategy(one: Run | Missing, other: Run | Missing) -> bool:
    if one.settings != other.settings:
        return False
    if isinstance(one, Missing) or isinstance(other, Missing):
        return True
    if one.strategy is None:
        return one.actions == other.actions
    return one.strategy == other.strategy


def _flattened(settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if name == "prompts":  # digests tell a reader nothing
            continue
        if isinstance(value, Mapping):
            yield from _flattened(value)
        elif isinstance(value, bool):
            yield name, "yes" if value else "no"
        else:
            yield name, f"{value:g}" if isinstance(value, float) else str(value)


def _distinction(item: Run | Missing, rivals: Sequence[Run | Missing]) -> str:
    """As few settings as tell the rivals apart, such as "window=2", or else its number."""
    flat = [dict(_flattened(rival.settings)) for rival in rivals]
    names: list[tuple[str, ...]] = [()] * len(flat)
    for key in dict.fromkeys(key for own in flat for key in own):
        longer = [(*name, f"{key}={own.get(key)}") for name, own in zip(names, flat, strict=True)]
        if len(set(longer)) > len(set(names)):
            names = longer
    n = next(n for n, rival in enumerate(rivals) if _same_strategy(item, rival))
    return "+".join(names[n] if len(set(names)) == len(names) else [*names[n], f"#{n + 1}"])


def told_apart(items: Iterable[Item]) -> list[Item]:
    """The same runs, with what differs added to the variant of any that share their labels.

    Otherwise two different SMAs, or two lambdas, would pass for repeats of one strategy.
    """
    found: list[Any] = list(items)
    rivals: dict[Labels, list[Item]] = {}
    for item in found:
        known = rivals.setdefault(item.labels, [])
        if not any(_same_strategy(item, other) for other in known):
            known.append(item)
    for n, item in enumerate(found):
        if len(known := rivals[item.labels]) > 1:
            variant = extended(item.labels.variant, _distinction(item, known))
            found[n] = replace(item, labels=replace(item.labels, variant=variant))
    return found


@dataclass(frozen=True)
class Results:
    """The runs of a grid, and those of it that are not recorded. Join two with `+`.

    Args:
        items: Each a `Run` or a `Missing`. Different strategies with the same labels are renamed
            by what differs, as in "sma:window=2".
    """

    items: tuple[Run | Missing, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "items", tuple(told_apart(self.items)))

    def __iter__(self) -> Iterator[Run | Missing]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __add__(self, other: Results) -> Results:
        return Results(self.items + other.items)

    @property
    def runs(self) -> list[Run]:
        """Those that have a result."""
        return [item for item in self.items if isinstance(item, Run)]

    @property
    def assets(self) -> list[str]:
        """The symbols of the assets, in order."""
        return list(dict.fromkeys(item.labels.asset for item in self.items))

    @property
    def missing(self) -> list[Missing]:
        """Those that are not recorded, each with the command that records it."""
        return [item for item in self.items if isinstance(item, Missing)]

    @property
    def log(self) -> pd.DataFrame:
        """The decisions of one window's runs in one plain log, like `Run.log`."""
        return log_of(self.runs)

    def select(self, **labels: Any) -> Results:
        """Keep the runs that have the given labels, as in `select(asset="BTC", regime="bull")`.

        Args:
            **labels: Any of study, asset, regime, start, end, strategy, variant, model, protocol,
                repeat and control. A strategy may name its variant: "fs_reasoning:no_reflection".

        Returns:
            The matching runs, in the same order.
        """
        if strangers := labels.keys() - set(_LABELS):
            hint = " A window's name is its regime." if "window" in strangers else ""
            raise InputError(f"{unknown('label', min(strangers), _LABELS)}{hint}")
        if (spec := Spec.parse(labels.get("strategy", ""))).variant:
            labels |= {"strategy": spec.name, "variant": spec.variant}

        def matches(item: Run | Missing) -> bool:
            return all(getattr(item.labels, name) == value for name, value in labels.items())

        return Results(tuple(filter(matches, self.items)))

    def one(self, **labels: Any) -> Run | Missing:
        """The only run with these labels, which are those of `select`. Otherwise it is an error."""
        found = self.select(**labels).items
        if len(found) != 1:
            raise InputError(f"{len(found)} runs match {labels}. Give labels that pick just one.")
        return found[0]

    def full_agent_of(self, run: Run) -> Run | None:
        """The run that an agent's ablation or control is compared with, if it is here."""
        wanted = replace(run.labels, variant=FULL)
        return next((other for other in self.runs if other.labels == wanted), None)

    def frame(self) -> pd.DataFrame:
        """A DataFrame with a row for each run: its labels, its source and its metrics."""
        import pandas as pd

        labels = [label.name for label in fields(Labels)]
        rows = [item.record(*labels, **getattr(item, "metrics", {})) for item in self.items]
        figures = dict.fromkeys([*METRICS, *(key for run in self.runs for key in run.metrics)])
        frame = pd.DataFrame(rows, columns=[*labels, "source", *figures, "cutoff", "note"])
        frame["cutoff"] = [getattr(item, "cutoff", "") for item in self.items]
        return frame if self.runs else frame.astype(dict.fromkeys(METRICS, float))

    def methods(self, *findings: Any) -> Methods:
        """Write a methods paragraph for a paper from the runs' manifests, with BibTeX.

        Args:
            *findings: Those that the paper reports, such as a summary, verdicts and a comparison.
                Only their tests are described and cited. The default is those of the summary.

        Returns:
            Text to print or to write to a file. Its parts are `paragraph` and `bibtex`.
        """
        return methods(self.runs, len(self.missing), findings)

    def _repr_html_(self) -> str:
        table = self.frame().to_html(index=False, float_format="{:z.2f}".format, na_rep="")
        return f"<div {NO_MATHS}>{table}</div>"
