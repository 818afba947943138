"""Choose a forecaster's look-back on validation, train its seeds, and record what they forecast.

A network is trained once, on the days before the validation window: those of the study's `history`
file, or else its own prices. A look-back that it rejects is skipped and noted. Forecasts are
recorded under a hash of their input, so replay needs no PyTorch.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

from fsra import progress
from fsra.baselines.forecasters import (
    FEWEST_RETURNS,
    LOOKBACKS,
    SEEDS,
    Forecaster,
    Network,
    Rejected,
    name_of,
    returns,
    shown,
)
from fsra.errors import InputError
from fsra.files import digest
from fsra.lab.jobs import Job
from fsra.lab.setting import Setting
from fsra.llm.records import Record
from fsra.llm.store import Store
from fsra.market import Market, View, Window
from fsra.run import Missing
from fsra.study import Study

MODEL = "neuralforecast"


@dataclass(frozen=True)
class Task:
    """One network's forecasts for one window."""

    network: Network
    inputs: Sequence[Sequence[float]]

    @classmethod
    def of(cls, network: Network, market: Market, window: Window) -> Task:
        """The task of forecasting each day of a window that has enough returns before it."""
        known = (shown(View(market, i), network.lookback) for i in market.span(window))
        return cls(network, [values for values in known if len(values) == network.lookback])

    @cached_property
    def key(self) -> str:
        """Names its record in the store."""
        return digest([self.network.settings, self.network.training, self.inputs])


def _train(tasks: Sequence[Task]) -> list[Record]:
    """Train one network once, for all its windows."""
    network = tasks[0].network
    rejected = ""
    try:
        forecasts = network.forecast([values for task in tasks for values in task.inputs])
    except Rejected as error:
        forecasts, rejected = {}, str(error)
    found = []
    for task in tasks:
        own = {key: forecasts[key] for v in task.inputs if (key := name_of(v)) in forecasts}
        record = Record(
            kind="forecast",
            key=task.key,
            model=MODEL,
            settings=network.settings,
            returns=own,
            rejected=rejected,
        )
        found.append(record)
    return found


class Trainer:
    """Finds forecasts in the store, and makes those that are not there.

    Args:
        store: Holds the forecasts.
        train: Whether to train a network that is not recorded.
        executor: Takes the training of each network, if there is one.
        grid: The strategies and settings that will be asked for. A network is trained once for
            all the windows of an asset among them.
    """

    def __init__(
        self, store: Store, train: bool, executor: Executor | None, grid: Sequence[Any]
    ) -> None:
        self._store, self._train, self._executor, self._grid = store, train, executor, grid
        self._training = cache(_training)  # it may read a file, and every network needs it
        self._trials = cache(self._records)

    def jobs(self, name: str, setting: Setting) -> Sequence[Job | Missing]:
        """A forecaster's job for each seed, or one `Missing` if it is not recorded."""
        if setting.control:
            raise InputError(f"{name} reads only returns. Run it without a control.")
        market, validation = place = setting.market, setting.validation
        labels, training = setting.labels(name, "", MODEL), self._training(setting.study, *place)
        if validation is None or len(training) < FEWEST_RETURNS:
            needs = f"a validation window with {FEWEST_RETURNS} days of {market.asset} before it"
            if self._train:
                raise InputError(
                    f"A forecaster needs {needs} to train on. Start later, or give longer prices "
                    "(`history` in a study)."
                )
            return [Missing(labels, f"{needs}, and --train")]
        networks = tuple(Network(name, lookback, 0, training) for lookback in LOOKBACKS)
        trials, found = self._trials(networks, market, validation), []
        if usable := [_strategy(record) for record in trials if not record["rejected"]]:
            lookback = setting.best(usable, validation).lookback
            seeds = [Network(name, lookback, seed, training) for seed in range(SEEDS)]
            alike = (s for own, s in self._grid if (own, s.market, s.validation) == (name, *place))
            found = self._records(seeds, market, setting.window, *(s.window for s in alike))
        if not found:
            return [Missing(labels, setting.command(name, "--train"))]
        note = f"Look-back {lookback}, chosen on validation."
        if skipped := ", ".join(str(r["settings"]["lookback"]) for r in trials if r["rejected"]):
            note += f" The network rejects look-back {skipped}."
        job = partial(setting.job, note=note)
        return [
            job(replace(labels, repeat=seed), _strategy(record), parameters=record["settings"])
            for seed, record in enumerate(found)
        ]

    def _records(
        self, networks: Sequence[Network], market: Market, *windows: Window
    ) -> list[Record]:
        """Each one's for the first window, or none if any lacks it. Training serves them all."""
        keys = {network: Task.of(network, market, windows[0]).key for network in networks}
        if lacking := [network for network in networks if not self._store.get(keys[network])]:
            if not self._train:
                return []
            work = [[Task.of(own, market, w) for w in dict.fromkeys(windows)] for own in lacking]
            with progress.bar(f"Training {lacking[0].name}", len(lacking), "networks") as bar:
                for found in (self._executor.map if self._executor else map)(_train, work):
                    for record in found:
                        self._store.add(record)
                    bar.update()
        return [kept for key in keys.values() if (kept := self._store.get(key))]


def _strategy(record: Record) -> Forecaster:
    return Forecaster(record["settings"]["lookback"], record["returns"])


def _training(study: Study | None, market: Market, validation: Window | None) -> tuple[float, ...]:
    """The returns from before the validation window."""
    long = study.history(market.asset) if study else market
    days = zip(long.days, long.prices, strict=True)
    return tuple(returns([p for day, p in days if validation and day < validation.start]))
