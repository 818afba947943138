"""Run strategies over windows. All agents share one batch of model calls."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from fsra.agents.trader import Call, ModelStrategy, alternatives, replies_held
from fsra.errors import FsraError, InputError, NotRecorded, option, warn
from fsra.llm.batch import Batch
from fsra.llm.client import Client
from fsra.llm.origins import caveats
from fsra.llm.records import Record
from fsra.llm.request import PROMPT_FILTERED
from fsra.llm.spend import Planned
from fsra.market import PERIODS_PER_YEAR, Decision, Market, Window
from fsra.protocol import Costs
from fsra.run import Labels, Ledger, Missing, Run, manifest
from fsra.run.identity import run_key
from fsra.simulator import Account
from fsra.study import fetch_news

_SHORT = 250  # prices, which is more than most look-backs need


def ask(strategy: Callable[[Any], Any], view: Any) -> Any:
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


_OLDER_CONVENTIONS = "Under conventions 1, as it was recorded."
_SAME_DRAW = "At temperature 0, repeats differ only as far as the server does."
_BOUGHT_AGAIN = "Its data has changed since it was first recorded, so replies were bought again."


def _is_greedy(calls: Sequence[Call]) -> bool:
    return {call.reply.provenance.get("sent", {}).get("temperature") for call in calls} == {0}


@dataclass(frozen=True, eq=False)
class Job:
    """One run that is ready to be made: a strategy, with all that it will be run on."""

    labels: Labels
    market: Market
    window: Window
    strategy: Callable[[Any], Any]  # of one asset's view, or of a basket's
    costs: Costs
    leading_zero: bool = False
    parameters: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    command: str = ""  # records this run
    shown: Market | None = None  # in a control
    caveats: Sequence[str] = ()

    @cached_property
    def trader(self) -> ModelStrategy | None:
        """The strategy, if it calls a model."""
        return self.strategy if isinstance(self.strategy, ModelStrategy) else None

    @cached_property
    def settings(self) -> dict[str, Any]:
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
        return [*(self.trader.earlier_windows if self.trader else ()), self.window]

    def account(self) -> Account:
        return Account(self.market, self.window, self.costs, self.shown)

    def _data_digests(self, with_text: bool) -> Mapping[str, Any]:
        if with_text and self.market.is_basket:
            markets = self.market.markets.items()
            return {s: manifest.data_digests(own, self.windows, True) for s, own in markets}
        return manifest.data_digests(self.market, self.windows, with_text)

    def _misread(self, ledger: Ledger) -> list[str]:
        """A stored run keeps its readings, so it must say where today's rules would differ."""
        misreads = getattr(self.trader, "misreads", lambda decision: False)
        pairs = zip(ledger.entries, ledger.decisions, strict=False)
        if not (days := [entry.day for entry, decision in pairs if misreads(decision)]):
            return []
        return [
            f"On {len(days)} of {len(ledger.decisions)} days, first {days[0]}, the reply keeps a "
            "reading that today's parser would not give."
        ]

    def finish(self, ledger: Ledger, bought: Collection[str] = ()) -> Run:
        calls = [call for decision in ledger.decisions for call in decision.every_call]
        needs_no_model = not (self.labels.model or calls or self.shown)
        run = Run(
            labels=self.labels,
            **ledger._asdict(),
            periods_per_year=PERIODS_PER_YEAR[self.market.kind],
            leading_zero=self.leading_zero,
            synthetic=self.market.synthetic,
            parameters=self.parameters,
            note=self.note,
            caveats=(
                *self.caveats,
                *caveats((call.request.model, call.reply) for call in calls),
                *self._misread(ledger),
                *([_SAME_DRAW] if self.labels.repeat and _is_greedy(calls) else []),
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
        )
        if run.ruined_on:
            ruin = f"Ruined on {run.ruined_on}: nothing was left, and trading stopped."
            return replace(run, note=f"{ruin} {self.note}".strip())
        return run


class _Play:
    """An agent's way through one window, moved on by each decision as it arrives."""

    def __init__(self, job: Job, batch: Batch) -> None:
        assert job.trader is not None
        self.job = job
        self.run: Run | None = None
        self._batch = batch
        self._account = job.account()
        self._listed = batch.client.store.get(job.key) is not None
        if batch.client.live or batch.dry_run or self._listed:
            for market in job.market.markets.values():
                fetch_news(market, job.windows)
        self._player = job.trader.player(batch, self._account.previews())
        self._next()

    def _next(self) -> None:
        self._player.decide(self._account.view(), self._trade)

    def _trade(self, decision: Decision) -> None:
        self._account.trade(decision)
        if not self._account.done:
            self._next()
        elif not self._batch.dry_run:
            self.run = self.job.finish(self._account.close(), self._batch.bought)
            if self._batch.client.live:
                self._keep(self.run)

    def _keep(self, run: Run) -> None:
        store = self._batch.client.store
        if all(call.reply.finish_reason != PROMPT_FILTERED for call in run.calls):
            listing: Record = {
                "kind": "run",
                "key": self.job.key,
                "model": run.calls[-1].request.model.name,
                "labels": run.labels.stored(),
                "replies": sorted({call.request.key for call in run.calls}),
            }
            if self._player.records:
                listing["similarities"] = sorted(self._player.records)
            store.replace(listing)
        manifest.save(run, store.folder / "manifests")

    @property
    def change(self) -> str:
        """Why a run that is listed as complete does not replay, if that is so."""
        if self.run or not self._listed:
            return ""
        return (
            f"{self._player.lack} Yet {self.job.labels} is listed as recorded, so its data has "
            "changed, is now read differently, or a reply is lost."
        )

    def result(self) -> Run | Missing:
        if self.change:
            raise NotRecorded(f"{self.change} Restore them, or record it again: {self.job.command}")
        return self.run or Missing(self.job.labels, self.job.command, self.job.settings)


def _as_recorded(job: Job, client: Client, buys: bool) -> Job:
    """The job under the conventions that its replies were bought under, or else the newest."""
    choices = {replace(job, strategy=trader): trader for trader in alternatives(job.trader)}
    newest, *older = choices
    if not older:
        return job
    chosen = next((choice for choice in choices if client.store.get(choice.key)), None)
    if chosen is None:  # an unfinished run is known by the replies of its first day
        view = job.account().view()
        chosen = max(choices, key=lambda choice: replies_held(choices[choice], view))
    if chosen is newest:
        return newest
    if buys and not _replays(chosen, client):
        raise InputError(
            f"{job.labels} was begun under conventions 1, which misread some replies, and needs "
            f"new ones. Give {option('conventions', 2)} to buy it anew, or "
            f"{option('conventions', 1)} to go on under the old ones."
        )
    return replace(chosen, note=f"{job.note} {_OLDER_CONVENTIONS}".strip())


def _replays(job: Job, client: Client) -> bool:
    for market in job.market.markets.values():
        fetch_news(market, job.windows)
    (play,) = _play([job], Batch(client.replaying()))
    return play.run is not None


def _noting_change(job: Job, client: Client) -> Job:
    """Say that a recorded run no longer replays, before anything is bought a second time."""
    if not client.store.get(job.key):
        return job
    (play,) = _play([job], Batch(client.replaying()))
    if not play.change:
        return job
    warn(f"{play.change} A live run buys the new replies, and keeps the old ones.")
    return replace(job, caveats=(*job.caveats, _BOUGHT_AGAIN))


def _play(jobs: Sequence[Job], batch: Batch) -> list[_Play]:
    plays = [_Play(job, batch) for job in jobs]
    batch.drain()
    return plays


def _play_agents(jobs: Sequence[Job], client: Client, dry_run: bool) -> tuple[Batch, list[_Play]]:
    buys = client.live or dry_run
    jobs = [_as_recorded(job, client, buys) for job in jobs]
    if buys:
        jobs = [_noting_change(job, client) for job in jobs]
    calls = sum(j.trader.expected_calls(len(j.market.span(j.window))) for j in jobs if j.trader)
    batch = Batch(client, expected=calls, dry_run=dry_run)
    return batch, _play(jobs, batch)


def _simulate(job: Job) -> Run:
    account = job.account()
    while not account.done:
        account.trade(ask(job.strategy, account.view()))
    return job.finish(account.close())


def run_jobs(
    jobs: Sequence[Job], client: Client, executor: Executor | None = None
) -> list[Run | Missing]:
    """One result for each job, in order. `executor` takes the jobs that call no model."""
    plain = [job for job in jobs if not job.trader]
    agents = [job for job in jobs if job.trader]
    runs = (executor.map if executor else map)(_simulate, plain)
    results: dict[Job, Run | Missing] = dict(zip(plain, runs, strict=True))
    _, plays = _play_agents(agents, client, dry_run=False)
    results |= {job: play.result() for job, play in zip(agents, plays, strict=True)}
    return [results[job] for job in jobs]


def plan_jobs(jobs: Sequence[Job], client: Client) -> list[Planned]:
    """The calls that running these jobs live would buy. Nothing is sent."""
    batch, _ = _play_agents([job for job in jobs if job.trader], client, dry_run=True)
    return batch.planned
