"""A notebook's parameters in one object: what to run, with which models, and where to write."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import product, takewhile
from pathlib import Path
from typing import Any, TypeVar

from fsra import paths
from fsra.agents.outside import CallsModel
from fsra.errors import InputError, NotRecorded, worded_for
from fsra.lab import options
from fsra.lab.benchmark import Measure
from fsra.lab.jobs import Job, plan_jobs, run_jobs
from fsra.lab.options import RECORDED, default_models, refuse_slips, stated_options
from fsra.lab.setting import Setting, terms
from fsra.lab.sleeves import SleevesJob
from fsra.lab.strategies import (
    RULES,
    Jobs,
    Pair,
    StrategyLike,
    ablations_among,
    check_roles,
    jobs_of,
)
from fsra.llm.client import Client, Tally
from fsra.llm.model import REFERENCE_MODEL, Model, labelled_apart, load_model
from fsra.llm.spend import Estimate, Planned
from fsra.market import Market, as_day
from fsra.protocol import PROTOCOLS, Costs, Protocol, get_protocol
from fsra.report.exhibit import as_exhibit
from fsra.run import Missing, Run, manifest
from fsra.run.results import Results
from fsra.study import Study
from fsra.study.file import load_study

MOST_REPEATS = 1000

T = TypeVar("T")
StudyLike = str | Path | Study
ModelLike = str | Path | Model
Names = str | Iterable[str] | None
Strategies = StrategyLike | Iterable[StrategyLike] | None


def listed(values: Any) -> list[Any]:
    """One value or several, as a list."""
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def _single_jobs(found: Jobs, study: Study) -> list[Job]:
    parts = (job.parts if isinstance(job, SleevesJob) else [job] for job in found)
    jobs = [job for own in parts for job in own if isinstance(job, Job)]
    check_roles(jobs, study.experiment.strategies)
    return jobs


class Lab:
    """Runs strategies in a study's windows. It only replays, unless you ask for a live model.

    What you leave out is taken from the study's `[experiment]`, if it says.

    Args:
        study: A shipped study's name or a .toml file. Several share one cache and one cap, and
            the first is the default.
        models: Profile names, .toml files or any model names. Each plays every agent. The default
            is the reference model, and "recorded" replays all whose replies ship with the study.
        protocol: "described", the default, follows the papers' text, and "released" their code.
        fee: The share of each trade that it costs, in place of the study's or the protocol's.
        benchmark: A file of prices, a DataFrame or a `Market`. Its return over the same days
            stands beside buy and hold's. One that does not cover a window is refused.
        risk_free: A yearly rate for the Sharpe ratio, as "4%" or 0.04.
        base_url: An OpenAI-compatible endpoint. Giving one makes the lab live.
        max_cost: A cap on spending, in USD. Giving one makes the lab live. A model that costs
            money needs one.
        live: Whether to call the model for replies that are not cached.
        concurrency: The number of calls in flight.
        cache: The folder of the working cache.
        same_model: Whether to use cached replies that came from another server or served name.
        repeats: The number of independent runs of each agent. The default is 1.
        prompts: A folder of templates to use in place of the kit's.
        settings: Keys that override the models' profiles, such as `{"report_tokens": 300}`.
        train: Whether to train forecasters that are not recorded.
        allow_python: Whether a study that is not in the folder where you work may run Python, and
            read files outside its own folder.
        executor: Takes the runs that call no model, such as a process pool or Dask.
        out: Where `save` writes. The default is a folder under figures/runs/.
        dry_run: Whether to send and train nothing, whatever else is given.
        tally: A folder through which several processes share one cap.
        client: A `Client` to use, in place of the arguments from `base_url` to `same_model`.
        **more: Flags that change the profiles, by name, such as `temperature=0.7`.
    """

    def __init__(
        self,
        study: StudyLike | Sequence[StudyLike] = "sample",
        models: ModelLike | Sequence[ModelLike] | None = None,
        protocol: str | Protocol | None = None,
        *,
        fee: float | None = None,
        benchmark: Any = None,
        risk_free: float | str | None = None,
        base_url: str | None = None,
        max_cost: float | None = None,
        live: bool | None = None,
        concurrency: int = 8,
        cache: str | Path | None = None,
        same_model: bool = False,
        repeats: int | None = None,
        prompts: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        train: bool = False,
        allow_python: bool = False,
        executor: Executor | None = None,
        out: str | Path | None = None,
        dry_run: bool = False,
        tally: str | Path | None = None,
        client: Client | None = None,
        **more: Any,
    ) -> None:
        options.check(more, "The lab's options")
        self.allow_python = allow_python
        self.studies = [load_study(each, allow_python) for each in listed(study)]
        if not self.studies:
            raise InputError("The list of studies is empty. Name at least one.")
        self.study = self.studies[0]
        stated = stated_options(self.study)
        given = options.profile_changes({**more, "settings": settings or {}})
        changes = options.profile_changes(stated) | given
        own = {"base_url": base_url, "max_cost": max_cost, "live": live, "cache": cache}
        if client and (clash := [name for name, value in own.items() if value is not None]):
            raise InputError(
                f"A lab with a `client` cannot use `{clash[0]}`. Give it to the Client."
            )
        self.client = client or Client(
            base_url,
            live=live,
            max_cost=max_cost,
            concurrency=concurrency,
            cache=cache,
            same_model=same_model,
        )
        if dry_run and self.client.live:
            self.client = self.client.replaying()
        asks = self.client.live or dry_run
        if models is None or listed(models) == [RECORDED]:
            models = default_models(self.study, models is not None, asks)
        if not (asks or changes.get("provider") or changes.get("base_url")):
            refuse_slips(listed(models), self.client.store)
        self.models = labelled_apart([load_model(model, **changes) for model in listed(models)])
        if not self.models:
            raise InputError("The list of models is empty. Name at least one.")
        self.repeats: int = stated.get("repeats", 1) if repeats is None else repeats
        if not 1 <= self.repeats <= MOST_REPEATS:
            raise InputError(
                f"The number of repeats is {self.repeats}. Give 1 or more, up to {MOST_REPEATS}."
            )
        self.protocol = get_protocol(protocol or stated.get("protocol", "described"))
        self.prompts = paths.locate(prompts) if prompts else stated.get("prompts")
        self.fee = stated.get("fee") if fee is None else fee
        self.measure = Measure(
            stated.get("benchmark") if benchmark is None else benchmark,
            stated.get("risk_free") if risk_free is None else risk_free,
        )
        self.executor = executor
        self.outside: dict[str, list[str]] = {}  # functions that call a model, and a first prompt
        self.dry_run = dry_run
        self.train = train and not dry_run
        given |= {"repeats": repeats, "prompts": prompts and Path(prompts).name}
        given |= {"fee": fee, "risk_free": risk_free}
        given["benchmark"] = None if benchmark is None else self.measure.name
        self.out = Path(out) if out else paths.figures() / "runs" / self._label(given)
        self._tally = Tally(tally) if tally else None
        if self._tally:
            self._tally.restore(self.client)

    def _label(self, given: Mapping[str, Any]) -> str:
        """Names the output folder for what it holds, so that no other lab writes over it."""
        path = self.study.path if self.study.is_own else None
        folder = path.resolve().parent.name if path and not paths.is_own(path) else ""
        file = path.stem if path and path.stem != self.study.name else ""  # a copy keeps its name
        changed = (
            f"{name} {value}"
            for name, value in given.items()
            if value is not None and options.changes_results(name)
        )
        models = (model.label for model in self.models)
        return paths.slug(folder, file, self.study.name, *models, self.protocol.name, *changed)

    def __repr__(self) -> str:
        studies = ", ".join(study.title for study in self.studies)
        models = ", ".join(model.label for model in self.models)
        mode = "live" if self.client.live else "replay"
        return f"Lab: {studies}; {models}; {self.protocol.name} protocol; {mode}"

    @property
    def protocols(self) -> list[str]:
        """Those that tables show: both for the kit's studies, and only the lab's for your own."""
        return [self.protocol.name] if self.study.is_own else list(PROTOCOLS)

    def strategies(self, given: Strategies = None, otherwise: Strategies = None) -> list[Any]:
        """The strategies that are `given`, or else the study's, or else those in `otherwise`."""
        found = listed(given or self.study.experiment.strategies or otherwise or ())
        if not found:
            raise InputError(
                "No strategy is named. Give one, or list them in the study file, as in: "
                '[experiment] strategies = ["sma", "debate.toml"]'
            )
        return found

    def ablations(self, agent: StrategyLike | None = None) -> list[Any]:
        """An agent and its ablations, with any others of it that the study lists.

        Args:
            agent: A name, a file or an `Agent`. The default is the study's first agent of several
                roles, or else FS-ReasoningAgent.

        Returns:
            Strategies for `run`, with the full agent first.
        """
        return ablations_among(self.study.experiment.strategies, agent)

    def settings(
        self,
        assets: Names = None,
        regimes: Names = None,
        protocol: str | Protocol | None = None,
        study: StudyLike | None = None,
        control: str = "",
    ) -> list[Setting]:
        """The places where `run` would try a strategy: each asset in each window."""
        study = load_study(study or self.study, self.allow_python)
        protocol = get_protocol(protocol or self.protocol)
        return [
            replace(Setting.in_study(study, symbol, regime, protocol, self.fee), control=control)
            for symbol in listed(assets or study.experiment.assets or study.assets)
            for regime in listed(regimes or study.regimes(symbol))
        ]

    def day(self, asset: str, day: date | str) -> Setting:
        """A setting of one decision, for `run_pairs`. On the study's case day, it is the case."""
        case = self.study.case("reasoning")
        if (case.asset, case.day) == (asset, as_day(day)):
            return Setting.in_study(self.study, asset, "reasoning", self.protocol, self.fee)
        market = self.study.market(asset)
        following = market.days[market.index(day) + 1 :] or [as_day(day)]
        costs = terms(market, self.protocol, self.study.costs_of(asset), self.fee)
        setting = Setting.in_market(market, day, following[0], self.protocol, costs)
        return replace(setting, study=self.study)

    def run(
        self,
        strategies: Strategies = None,
        assets: Names = None,
        regimes: Names = None,
        protocol: str | Protocol | None = None,
        study: StudyLike | None = None,
        control: str = "",
    ) -> Results:
        """Run each strategy on each asset in each window, with all model calls side by side.

        Args:
            strategies: One or several. Each is a name, "name:variant", "file.py:name", an `Agent`,
                a `Rule` or a function of a `View`. The default is the study's experiment.
            assets: Symbols. The default is all of the study's.
            regimes: Names of windows. The default is every test window.
            protocol: Another protocol than the lab's.
            study: Another study than the lab's first.
            control: "other_news" or "masked", which changes what strategies are shown.

        Returns:
            A `Run` for each, or a `Missing` with the command that records it.
        """
        settings = self.settings(assets, regimes, protocol, study, control)
        return self.run_pairs(self._pairs(strategies, settings))

    def _pairs(self, strategies: Strategies, settings: Sequence[Setting]) -> list[Pair]:
        chosen = self.strategies() if strategies is None else listed(strategies)
        return list(product(chosen, settings))

    def run_beside_rules(
        self, strategies: Strategies, assets: Names = None, regimes: Names = None
    ) -> Results:
        """Like `run`, with the papers' rules first, under each of the lab's `protocols`."""
        results = Results()
        for protocol in self.protocols:
            results += self.run(RULES, assets, regimes, protocol)
        others = [strategy for strategy in listed(strategies) if strategy not in RULES]
        return results + self.run(others, assets, regimes)

    def run_pairs(self, pairs: Sequence[Pair]) -> Results:
        """Like `run`, for pairs of a strategy and a setting that do not form a grid."""
        with self.tallied(lambda: self._planned(pairs)):
            results = self.results(pairs)
        for run in results.runs:
            if run.labels.model:
                manifest.save(run, self.out / "manifests")
        return results

    @contextmanager
    def tallied(self, plan: Callable[[], list[Planned]]) -> Iterator[None]:
        """Tell the other notebooks of a batch what is spent in this block, or would be."""
        if self._tally is None:
            yield
            return
        try:
            if self.dry_run:
                self._tally.planned += plan()
            with worded_for("command"):  # only a command runs a batch
                yield
        finally:
            self._tally.save(self.client)

    def results(self, pairs: Sequence[Pair]) -> Results:
        """Like `run_pairs`, without writing to the output folder."""
        for setting in dict.fromkeys(setting for _, setting in pairs):
            self.measure.check(setting.market, setting.window)
        return self.finding_agents(partial(self._results, pairs, {}))

    def finding_agents(self, work: Callable[[], T]) -> T:
        """The result of `work`, which starts again whenever a function turns out to be an agent."""
        while True:
            try:
                return work()
            except CallsModel as found:
                source, *first_prompt = found.args
                if source in self.outside:  # it is no strategy of this lab's
                    raise
                self.outside[source] = first_prompt

    def _results(self, pairs: Sequence[Pair], made: dict[Any, Run]) -> Results:
        found = jobs_of(pairs, self)
        runs = run_jobs(_single_jobs(found, self.study), self.client, self.executor, made)

        def result(job: Job | SleevesJob | Missing) -> Run | Missing:
            if isinstance(job, SleevesJob):
                return job.join([result(part) for part in job.parts])
            return runs[job] if isinstance(job, Job) else job

        return Results(tuple(self.measure.of(result(job)) for job in found))

    def estimate(
        self,
        strategies: Strategies = None,
        assets: Names = None,
        regimes: Names = None,
        protocol: str | Protocol | None = None,
        study: StudyLike | None = None,
        control: str = "",
    ) -> Estimate:
        """The calls, tokens and cost in USD of the same `run`, less what is cached.

        Nothing is sent. The arguments are those of `run`.
        """
        settings = self.settings(assets, regimes, protocol, study, control)
        return self.estimate_pairs(self._pairs(strategies, settings))

    def estimate_pairs(self, pairs: Sequence[Pair]) -> Estimate:
        """Like `estimate`, for the pairs of `run_pairs`."""
        return Estimate.of(self._planned(pairs))

    def _planned(self, pairs: Sequence[Pair]) -> list[Planned]:
        """Each call that a live run of these pairs would buy."""
        idle = copy(self)
        idle.train = False
        return self.finding_agents(
            lambda: plan_jobs(_single_jobs(jobs_of(pairs, idle), self.study), self.client)
        )

    def save(
        self,
        exhibit: Any,
        name: str = "",
        caption: str = "",
        notes: str | Sequence[str] = (),
        *,
        data: Study | str | None = None,
        runs: Sequence[Run] = (),
        **layout: Any,
    ) -> Any:
        """Write a table or a plot to the output folder, and hand it back for display.

        Args:
            exhibit: A DataFrame or a Series, saved as CSV and LaTeX; a matplotlib figure or its
                axes, saved as PNG and PDF; or one of the kit's exhibits, which needs nothing more.
            name: The stem of the files.
            caption: The title.
            notes: Sentences to go under it.
            data: The study that it shows, if not the lab's first, or a word such as "printed".
                The CSV file names it, and the caption marks synthetic data.
            runs: Those that it shows. What a reader should know of their models joins the notes.
            **layout: How a DataFrame is shown; its CSV file always holds all of it. `columns`
                lists those to show, or maps each to a heading or to a group and a heading.
                `sections` names a column whose values head groups of rows. `formats` maps a
                column to a format such as ".3f". `rows` says, for each row, whether to show it.
        """
        exhibit = as_exhibit(exhibit, name, caption, notes, data or self.study, runs, **layout)
        exhibit.save(self.out)
        return exhibit


def backtest(
    market: Market,
    strategy: StrategyLike,
    start: date | str | None = None,
    end: date | str | None = None,
    *,
    protocol: str | Protocol = "described",
    costs: Costs | None = None,
    benchmark: Any = None,
    risk_free: float | str | None = None,
    model: ModelLike = REFERENCE_MODEL,
    client: Client | None = None,
) -> Run:
    """Run one strategy on one market.

    It starts with 1,000,000: a coin with half of it in the asset, and a stock in cash.

    Args:
        market: From `read_market`. Or a `Basket` of several, which starts in cash; a function
            then gets a `BasketView` and returns target weights by symbol.
        strategy: A name, "name:variant", "file.py:name", an `Agent`, a `Rule` or a function of a
            `View`. A forecaster is trained if need be, and its first seed is returned.
        start: The day of the first decision. The default is the market's first day.
        end: The day that values the portfolio. The default is the market's last day.
        protocol: "described" follows the papers' text, and "released" their code.
        costs: What each trade is charged. The default is the protocol's for a coin, and a fee of
            0.05% for a stock.
        benchmark: Prices to stand beside buy and hold: a file, a DataFrame or a `Market`.
        risk_free: A yearly rate for the Sharpe ratio, as "4%" or 0.04.
        model: The model that plays an agent.
        client: A live `Client` calls the model. The default only replays.

    Returns:
        The run, with its `metrics` and its `ledger`.
    """
    own_client = getattr(strategy, "client", None)  # a trader brings one
    if client is None and isinstance(own_client, Client):
        client = own_client
    setting = Setting.in_market(market, start, end, protocol, costs)
    lab = Lab(models=model, client=client, train=True, benchmark=benchmark, risk_free=risk_free)
    result, *_ = lab.results([(strategy, setting)])
    if isinstance(result, Missing):
        raise NotRecorded(str(result))
    return result


def _models(lab: Lab) -> dict[str, str]:
    """Each model's label, by the names that a user may call it."""
    return {name: own.label for own in lab.models for name in (own.profile, own.label) if name}


def line_up(lab: Lab, given: Sequence[str], against: str | None) -> tuple[list[str], str]:
    """The strategies to run, and what they are compared against. The study fills in either."""
    strategies = list(dict.fromkeys(lab.strategies(given)))
    if against is None:
        against = _stated_rival(lab, strategies, overridden=bool(given))
    if against in _models(lab):
        if len(lab.models) < 2:
            raise InputError("--against names the only model. Give another with --model.")
    elif against:
        if against not in strategies:
            strategies.append(against)
        if len(strategies) < 2:
            raise InputError("--against names the only strategy. Give another to compare with it.")
    return strategies, against


def _stated_rival(lab: Lab, strategies: Sequence[str], overridden: bool) -> str:
    """The study's, unless flags have left it out. It must not add runs that nobody asked for."""
    stated = lab.study.experiment.against
    if stated in _models(lab):
        return stated if len(lab.models) > 1 else ""
    if stated in default_models(lab.study):
        return ""
    if stated in strategies:
        return stated if len(strategies) > 1 else ""
    return "" if overridden else stated


def rival_name(lab: Lab, against: str, pairs: Sequence[Pair], results: Results) -> str:
    """What the results call it. A strategy from a file has the name of its function or agent."""
    if label := _models(lab).get(against):
        return label
    earlier = takewhile(lambda pair: pair[0] != against, pairs)
    return str(results.items[len(jobs_of(list(earlier), lab))].labels.spec)
