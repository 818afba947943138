"""Choose a forecaster's look-back on validation, train its seeds, and record what they forecast.

A network is trained once, on the days before the validation window: those of the study's `history`
file, or else its own prices. A look-back that it rejects is skipped and noted. Forecasts are
recorded under a hash of their input, so replay needs no PyTorch.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache, cached_property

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
        grid: The strategies and settings that will be asked for. One asset's windows among them
            share their training and their look-back.
    """

    def __init__(
        self,
        store: Store,
        train: bool = False,
        executor: Executor | None = None,
        grid: Sequence[tuple[object, Setting]] = (),
    ) -> None:
        self._store, self._train, self._executor, self._grid = store, train, executor, grid
        self._training = cache(_training)  # it may read a file, and every network needs it
        self._found: dict[tuple[str, Setting], list[Job | Missing]] = {}

    def jobs(self, name: str, setting: Setting) -> list[Job | Missing]:
        """A forecaster's job for each seed, or one `Missing` if it is not recorded."""
        if setting.control:
            raise InputError(f"{name} reads only returns. Run it without a control.")
        if (name, setting) not in self._found:
            place = setting.market, setting.validation
            alike = (
                s for own, s in self._grid if own == name and (s.market, s.validation) == place
            )
            settings = list(dict.fromkeys([setting, *alike]))
            jobs = self._jobs(name, settings)
            each = len(jobs) // len(settings)
            for n, own in enumerate(settings):
                self._found[name, own] = jobs[n * each : (n + 1) * each]
        return self._found[name, setting]

    def _records(self, tasks: Sequence[Task]) -> list[Record]:
        """One for each task, or none at all if any is not recorded."""
        lacking: dict[Network, list[Task]] = {}
        for task in tasks:
            if self._store.get(task.key) is None:
                lacking.setdefault(task.network, []).append(task)
        if lacking and not self._train:
            return []
        if lacking:
            with progress.bar(f"Training {tasks[0].network.name}", len(lacking), "networks") as bar:
                for found in (self._executor.map if self._executor else map)(
                    _train, list(lacking.values())
                ):
                    for record in found:
                        self._store.add(record)
                    bar.update()
        return [kept for task in tasks if (kept := self._store.get(task.key))]

    def _jobs(self, name: str, settings: Sequence[Setting]) -> list[Job | Missing]:
        """A job for each seed in each of one asset's windows."""
        first = settings[0]
        market = first.market
        training = self._training(first.study, market, first.validation)
        validation = first.validation
        if validation is None or len(training) < FEWEST_RETURNS:
            needs = f"a validation window with {FEWEST_RETURNS} days of {market.asset} before it"
            if self._train:
                raise InputError(
                    f"A forecaster needs {needs} to train on. Start later, or give longer prices "
                    "(`history` in a study)."
                )
            return [Missing(s.labels(name, "", MODEL), f"{needs}, and --train") for s in settings]
        networks = [Network(name, lookback, 0, training) for lookback in LOOKBACKS]
        trials = self._records([Task.of(network, market, validation) for network in networks])
        usable = [_strategy(record) for record in trials if not record["rejected"]]
        places = [(setting, seed) for setting in settings for seed in range(SEEDS)]
        found = []
        if usable:
            lookback = first.best(usable, validation).lookback
            found = self._records(
                [
                    Task.of(Network(name, lookback, seed, training), market, s.window)
                    for s, seed in places
                ]
            )
        if not found:
            return [
                Missing(s.labels(name, "", MODEL), s.command(name, "--train")) for s in settings
            ]
        skipped = ", ".join(str(r["settings"]["lookback"]) for r in trials if r["rejected"])
        note = f"Look-back {lookback}, chosen on validation."
        if skipped:
            note += f" The network rejects look-back {skipped}."
        return [
            s.job(
                s.labels(name, "", MODEL, seed),
                _strategy(record),
                parameters=record["settings"],
                note=note,
            )
            for (s, seed), record in zip(places, found, strict=True)
        ]


def _strategy(record: Record) -> Forecaster:
    return Forecaster(record["settings"]["lookback"], record["returns"])


def _training(study: Study | None, market: Market, validation: Window | None) -> tuple[float, ...]:
    """The returns from before the validation window."""
    long = study.history(market.asset) if study else market
    days = zip(long.days, long.prices, strict=True)
    return tuple(returns([p for day, p in days if validation and day < validation.start]))
