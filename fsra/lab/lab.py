"""A notebook's parameters in one object: what to run, with which models, and where to write."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from fsra import paths
from fsra.errors import InputError
from fsra.lab.experiment import Experiment, ModelLike, Pair, StrategyLike
from fsra.lab.setting import Setting
from fsra.llm.client import Client
from fsra.llm.estimate import Estimate
from fsra.llm.profile import REFERENCE_MODEL, load_model
from fsra.llm.tally import Tally
from fsra.protocol import Protocol, get_protocol
from fsra.run import manifest
from fsra.run.results import Results
from fsra.study import Study
from fsra.study.file import load_study

StudyLike = str | Path | Study
Names = str | Iterable[str] | None


class Saved(typing.Protocol):
    def save(self, folder: Path) -> None: ...


Exhibit = TypeVar("Exhibit", bound=Saved)


def listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def _pairs(strategies: Any, settings: Sequence[Setting]) -> list[Pair]:
    return list(product(listed(strategies), settings))


class Lab:
    """Replays recordings, unless `base_url`, `max_cost` or `live=True` asks for a live model.

    `study` may be several, which then share one cache and one cap; the first is the default.
    `settings` overrides keys of the models' profiles. `train` allows forecasters to be trained.
    """

    def __init__(
        self,
        study: StudyLike | Sequence[StudyLike] = "sample",
        models: ModelLike | Sequence[ModelLike] = REFERENCE_MODEL,
        protocol: str | Protocol = "described",
        *,
        base_url: str | None = None,
        max_cost: float | None = None,
        live: bool | None = None,
        concurrency: int = 8,
        cache: str | Path | None = None,
        repeats: int = 1,
        prompts: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        train: bool = False,
        executor: Executor | None = None,
        out: str | Path | None = None,
        dry_run: bool = False,
        tally: str | Path | None = None,
    ) -> None:
        self.studies = [load_study(each) for each in listed(study)]
        self.models = [load_model(model, **(settings or {})) for model in listed(models)]
        if not (self.studies and self.models):
            raise InputError("The list of studies or of models is empty. Name at least one.")
        self.study, self.protocol, self.dry_run = self.studies[0], get_protocol(protocol), dry_run
        self.client = Client(
            base_url,
            live=False if dry_run else live,
            max_cost=max_cost,
            concurrency=concurrency,
            cache=cache,
        )
        train = train and not dry_run
        self._experiment = Experiment(self.models, self.client, repeats, prompts, train, executor)
        label = paths.slug(self.study.name, *(m.label for m in self.models), self.protocol.name)
        self.out = Path(out) if out else paths.figures() / "runs" / label
        self._tally = Tally(tally) if tally else None
        if self._tally:
            self._tally.restore(self.client)

    def __repr__(self) -> str:
        studies = ", ".join(study.title for study in self.studies)
        models = ", ".join(model.label for model in self.models)
        mode = "live" if self.client.live else "replay"
        return f"Lab: {studies}; {models}; {self.protocol.name} protocol; {mode}"

    def settings(
        self,
        assets: Names = None,
        regimes: Names = None,
        protocol: str | Protocol | None = None,
        study: Study | None = None,
        control: str = "",
    ) -> list[Setting]:
        """Each asset in each window. The default is every asset and every test window.

        A `control` is "other_news" or "masked", and changes what strategies are shown.
        """
        study = study or self.study
        return [
            replace(
                Setting.in_study(study, symbol, regime, protocol or self.protocol), control=control
            )
            for symbol in listed(assets or study.assets)
            for regime in listed(regimes or study.regimes(symbol))
        ]

    def run(
        self,
        strategies: StrategyLike | Iterable[StrategyLike],
        assets: Names = None,
        regimes: Names = None,
        protocol: str | Protocol | None = None,
        study: Study | None = None,
        control: str = "",
    ) -> Results:
        """Run each strategy in each of `settings`, with all their model calls side by side."""
        return self.run_pairs(
            _pairs(strategies, self.settings(assets, regimes, protocol, study, control))
        )

    def run_pairs(self, pairs: Sequence[Pair]) -> Results:
        """Like `run`, for pairs of a strategy and a setting that do not form a grid."""
        try:
            if self.dry_run and self._tally:
                self._tally.planned += self._experiment.plan(pairs)
            results = self._experiment.run(pairs)
        finally:
            if self._tally:
                self._tally.save(self.client)
        for run in results.runs:
            if run.labels.model:
                manifest.save(run, self.out / "manifests")
        return results

    def estimate(
        self,
        strategies: StrategyLike | Iterable[StrategyLike],
        assets: Names = None,
        regimes: Names = None,
        protocol: str | Protocol | None = None,
        study: Study | None = None,
        control: str = "",
    ) -> Estimate:
        """The calls, tokens and cost of the same `run`, less what is cached. Nothing is sent."""
        settings = self.settings(assets, regimes, protocol, study, control)
        return self.estimate_pairs(_pairs(strategies, settings))

    def estimate_pairs(self, pairs: Sequence[Pair]) -> Estimate:
        return Estimate.of(self._experiment.plan(pairs))

    def save(self, exhibit: Exhibit) -> Exhibit:
        """Write a table, a plot or a verdict to the output folder, and hand it back for display."""
        exhibit.save(self.out)
        return exhibit
