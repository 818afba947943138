"""Names that the first release had here. `Lab` now does the work of its `Experiment`."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from fsra.lab.lab import Lab, ModelLike, backtest
from fsra.lab.strategies import FORECASTERS, RULES, STRATEGIES, Pair, StrategyLike
from fsra.llm.client import Client
from fsra.llm.estimate import Planned
from fsra.llm.profile import Model
from fsra.run.results import Results

__all__ = [
    "FORECASTERS",
    "RULES",
    "STRATEGIES",
    "Experiment",
    "ModelLike",
    "Pair",
    "StrategyLike",
    "backtest",
]


@dataclass(frozen=True)
class Experiment:
    """A `Lab` without a study, which writes no manifests."""

    models: Sequence[Model]
    client: Client
    repeats: int = 1
    prompts: str | Path | None = None
    train: bool = False
    executor: Executor | None = None

    def run(self, pairs: Sequence[Pair]) -> Results:
        return Lab(**vars(self)).results(pairs)

    def plan(self, pairs: Sequence[Pair]) -> list[Planned]:
        return Lab(**vars(self)).planned(pairs)
