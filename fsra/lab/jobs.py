"""Run strategies over windows. All agents share one batch of model calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from fsra.agents.outside import Outside, Watch
from fsra.agents.trader import Driver, Trader
from fsra.errors import FsraError, InputError, NotRecorded, option, warn
from fsra.llm.batch import Batch
from fsra.llm.bridge import is_bridged
from fsra.llm.client import Client, caveats
from fsra.llm.records import Record
from fsra.llm.request import PROMPT_FILTERED
from fsra.llm.spend import Planned
from fsra.market import Decision, Market, Window
from fsra.protocol import Costs, Spec
from fsra.run import Labels, Ledger, Missing, Run, manifest
from fsra.run.identity import run_key
from fsra.simulator import Account
from fsra.study import fetch_news

_SHORT = 250  # prices, which is more than most look-backs need
_OLDER_CONVENTIONS = "Under conventions 1, as it was recorded."
_SAME_DRAW = "At temperature 0, repeats differ only as far as the server does."
_BOUGHT_AGAIN = "Its data has changed since it was first recorded, so replies were bought again."


def _ask(strategy: Callable[[Any], Any], view: Any) -> Any:
    """Its answer. An error that too few prices would explain says so, and keeps its cause."""
    try:
        return strategy(view)
    except (IndexError, ValueError, ZeroDivisionError) as error:
        known = len(view.history(_SHORT))
        is_short = known == 1 or (isinstance(error, IndexError) and known < _SHORT)
        if isinstance(error, FsraError) or view.elapsed or not is_short:
            raise
        name = getattr(strategy, "__name__", type(strategy).__name__)
        raise InputError(
            f"{name} failed on its first day, {view.day}, with {type(error).__name__}: {error}. "
            f"History is short at first, and had {known} of its prices then. If it needs more, "
            "return 0 until `view.history` gives enough, or start on a later day."
        ) from error


@dataclass(frozen=True, eq=False)
class Job:
    """One run that is ready to be made: a strategy, with all that it will be run on.

    Args:
        labels: What the run is.
        market: The asset or the basket that it trades.
        window: Its days.
        strategy: A function of a view, or a `Trader`.
        costs: What each trade is charged.
        leading_zero: See `Run`, which also takes `parameters`, `note`, `caveats` and `is_own`.
        command: The command that records it.
        shown: In a control, the market that the strategy sees.
        watch: For a user's function, what keeps it from calling a model unseen.
    """

    labels: Labels
    market: Market
    window: Window
    strategy: Callable[[Any], Any]
    costs: Costs
    leading_zero: bool = False
    parameters: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    command: str = ""
    shown: Market | None = None
    caveats: Sequence[str] = ()
    watch: Watch | None = None
    is_own: bool = False

    @cached_property
    def trader(self) -> Trader | None:
        """The strategy, if it calls a model."""
        return self.strategy if isinstance(self.strategy, Trader) else None

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that decides the result beside its labels and its data."""
        own = self.trader.settings if self.trader else self.parameters
        return {"costs": self.costs.stored(), "leading_zero": self.leading_zero, **own}

    @cached_property
    def key(self) -> str:
        """Names this run in the list of those that are completely recorded."""
        model = self.trader.model.team if self.trader else self.labels.model
        return run_key(replace(self.labels, model=model), self.settings)

    @property
    def windows(self) -> list[Window]:
        """All those whose news the strategy reads."""
        warm_up = self.trader and self.trader.warm_up
        return [warm_up.window, self.window] if warm_up else [self.window]

    def expected_calls(self, days: int | None = None) -> int:
        """How many model calls it makes in so many days, or else in its window."""
        days = len(self.market.span(self.window)) if days is None else days
        return self.trader.expected_calls(days, len(self.market.markets)) if self.trader else 0

    def watched(self) -> AbstractContextManager[Callable[[Any], Any]]:
        """Gives the strategy to call within the block, if it is no trader."""
        return self.watch(self.strategy) if self.watch else nullcontext(self.strategy)

    def account(self) -> Account:
        """A new account at the start of its window."""
        return Account(self.market, self.window, self.costs, self.shown)

    def fetch_news(self) -> None:
        """Download any news of its windows that is not here yet."""
        for market in self.market.markets.values():
            fetch_news(market, self.windows)

    def _data_digests(self, with_text: bool) -> Mapping[str, Any]:
        if with_text and self.market.is_basket:
            markets = self.market.markets.items()
            return {s: manifest.data_digests(own, self.windows, True) for s, own in markets}
        return manifest.data_digests(self.market, self.windows, with_text)

    def _misread(self, ledger: Ledger) -> list[str]:
        """A stored run keeps its readings, so it must say where today's rules would differ."""
        if (trader := self.trader) is None:
            return []
        pairs = zip(ledger.entries, ledger.decisions, strict=False)
        if not (days := [entry.day for entry, own in pairs if trader.agent.misreads(own, trader)]):
            return []
        return [
            f"On {len(days)} of {len(ledger.decisions)} days, first {days[0]}, the reply keeps a "
            "reading that today's parser would not give."
        ]

    def finish(self, ledger: Ledger, bought: Collection[str] = ()) -> Run:
        """The run of a ledger. `bought` has the keys of the replies that were paid for just now."""
        calls = [call for decision in ledger.decisions for call in decision.every_call]
        temperatures = (call.reply.provenance.get("sent", {}).get("temperature") for call in calls)
        needs_no_model = not (self.labels.model or calls or self.shown)
        run = Run(
            labels=self.labels,
            **ledger._asdict(),
            leading_zero=self.leading_zero,
            parameters=self.parameters,
            note=self.note,
            caveats=(
                *self.caveats,
                *caveats((call.request.model, call.reply) for call in calls),
                *self._misread(ledger),
                *([_SAME_DRAW] if self.labels.repeat and set(temperatures) == {0} else []),
            ),
            manifest=manifest.describe(
                self.labels,
                self.settings,
                data=self._data_digests(with_text=bool(calls)),
                usage=manifest.usage_by_role(calls, bought),
            ),
            costs=self.costs,
            market=self.market,
            strategy=self.strategy if needs_no_model else None,
            is_own=self.is_own,
        )
        if run.ruined_on:
            ruin = f"Ruined on {run.ruined_on}: nothing was left, and trading stopped."
            return replace(run, note=f"{ruin} {self.note}".strip())
        return run


class _Play:
    """An agent's way through one window, moved on by each decision as it arrives."""

    def __init__(self, job: Job, batch: Batch) -> None:
        assert job.trader is not None
        self.job, self._batch = job, batch
        self.account = job.account()
        self._listed = batch.client.store.get(job.key) is not None
        if batch.client.live or batch.dry_run or self._listed:
            job.fetch_news()
        self._driver = Driver(job.trader, batch, self.account.previews())
        self._driver.decide(self.account.view(), self._trade)

    def _trade(self, decision: Decision) -> None:
        self.account.trade(decision)
        if not self.account.done:
            self._driver.decide(self.account.view(), self._trade)
        elif self._batch.client.live and not self._batch.dry_run:
            self._keep(self._run)  # at once, since a later run may reach the cap

    @cached_property
    def _run(self) -> Run:
        return self.job.finish(self.account.close(), self._batch.bought)

    def _keep(self, run: Run) -> None:
        """List the run as completely recorded, and save its manifest."""
        store = self._batch.client.store
        if run.calls and all(call.reply.finish_reason != PROMPT_FILTERED for call in run.calls):
            listing: Record = {
                "kind": "run",
                "key": self.job.key,
                "model": run.calls[-1].request.model.name,
                "labels": run.labels.stored(),
                "replies": sorted({call.request.key for call in run.calls}),
            }
            if self._driver.records:
                listing["similarities"] = sorted(self._driver.records)
            store.replace(listing)
        manifest.save(run, store.folder / "manifests")

    @property
    def change(self) -> str:
        """Why a run that is listed as complete does not replay, if that is so."""
        if self.account.done or not self._listed:
            return ""
        return (
            f"{self._driver.lack} Yet {self.job.labels} is listed as recorded, so its data has "
            "changed, is now read differently, or a reply is lost."
        )

    def result(self) -> Run | Missing:
        job = self.job
        if self.change:
            raise NotRecorded(f"{self.change} Restore them, or record it again: {job.command}")
        if self.account.done:
            return self._run
        lack = self._driver.lack if isinstance(self._driver.trader.agent, Outside) else ""
        return Missing(job.labels, job.command, job.settings, lack, is_own=job.is_own)


def _play(jobs: Sequence[Job], batch: Batch) -> list[_Play]:
    plays = [_Play(job, batch) for job in jobs]
    batch.drain()
    return plays


def _trial(job: Job, client: Client) -> _Play:
    """Replay a job before anything is bought for it."""
    job.fetch_news()
    return _play([job], Batch(client.replaying()))[0]


def _as_recorded(job: Job, client: Client, buys: bool) -> Job:
    """The job under the conventions that its replies were bought under, or else the newest."""
    assert job.trader is not None
    if len(job.trader.alternatives) == 1:
        return job
    choices = {trader: replace(job, strategy=trader) for trader in job.trader.alternatives}
    listed = (trader for trader, own in choices.items() if client.store.get(own.key))
    # An unfinished run is known by the replies of its first day.
    trader = next(listed, None) or job.trader.as_recorded(job.account().view())
    if trader is job.trader:
        return job
    if buys and not _trial(choices[trader], client).account.done:
        raise InputError(
            f"{job.labels} was begun under conventions 1, which misread some replies, and needs "
            f"new ones. Give {option('conventions', 2)} to buy it anew, or "
            f"{option('conventions', 1)} to go on under the old ones."
        )
    return replace(choices[trader], note=f"{job.note} {_OLDER_CONVENTIONS}".strip())


def _still_replays(job: Job, client: Client) -> bool | None:
    """Whether a run that is listed as recorded replays, with a warning if not. None if unknown."""
    if not (job.trader and job.trader.agent.allows_trials and client.store.get(job.key)):
        return None
    if change := _trial(job, client).change:
        warn(f"{change} A live run buys the new replies, and keeps the old ones.")
    return not change


def _simulate(job: Job) -> Run:
    with job.watched() as strategy:
        ledger = job.account().play(partial(_ask, strategy))
    return job.finish(ledger)


def run_jobs(
    jobs: Sequence[Job], client: Client, executor: Executor | None, made: dict[Any, Run]
) -> dict[Job, Run | Missing]:
    """The result of each job. `executor` takes the jobs that call no model.

    `made` keeps the runs of users' functions. If one raises `CallsModel` and the jobs are planned
    again, the others, which may have state, are then not run twice.
    """
    names: dict[Job, Any] = {job: job for job in jobs if not job.trader}
    counts = Counter[str]()
    for job in jobs:
        if job.watch:
            counts[job.watch.source] += 1
            names[job] = job.watch.source, counts[job.watch.source]
    plain = [job for job, name in names.items() if name not in made]
    for job, run in zip(plain, (executor.map if executor else map)(_simulate, plain), strict=True):
        made[names[job]] = run
    agents = {job: _as_recorded(job, client, buys=client.live) for job in jobs if job.trader}
    for job, own in agents.items():
        if client.live and _still_replays(own, client) is False:
            agents[job] = replace(own, caveats=(*own.caveats, _BOUGHT_AGAIN))
    batch = Batch(client, expected=sum(job.expected_calls() for job in agents))
    plays = dict(zip(agents, _play([*agents.values()], batch), strict=True))
    return {job: plays[job].result() if job.trader else made[names[job]] for job in jobs}


def plan_jobs(jobs: Sequence[Job], client: Client) -> list[Planned]:
    """The calls that running these jobs live would buy. Nothing is sent."""
    for job in jobs:  # only running a function shows whether it calls a model
        if job.watch and (Spec.parse(job.watch.source).is_python or is_bridged()):
            _simulate(job)
    agents = [_as_recorded(job, client, buys=True) for job in jobs if job.trader]
    batch = Batch(client, dry_run=True)
    _play([job for job in agents if not _still_replays(job, client)], batch)
    return batch.planned
