"""Run strategies over windows. All agents share one batch of model calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from fsra.agents.memory.trader import MemoryTrader
from fsra.agents.runner import Player, Trader, alternatives, replies_held
from fsra.errors import NotRecorded
from fsra.files import digest
from fsra.llm.client import Batch, Client
from fsra.llm.estimate import Planned
from fsra.llm.request import PROMPT_FILTERED
from fsra.market import PERIODS_PER_YEAR, Decision, Market, Strategy, Window
from fsra.protocol import Costs
from fsra.run import Labels, Ledger, Missing, Run, manifest
from fsra.simulator import Account, simulate
from fsra.study import fetch_news

AnyTrader = Trader | MemoryTrader
_OLDER = (
    "Under conventions 1, as it was recorded. To buy it anew under the newest, give "
    "--conventions 2."
)


@dataclass(frozen=True, eq=False)
class Job:
    labels: Labels
    market: Market
    window: Window
    strategy: Strategy
    costs: Costs
    leading_zero: bool = False
    parameters: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    command: str = ""  # records this run
    shown: Market | None = None  # in a control

    @cached_property
    def settings(self) -> dict[str, Any]:
        own = self.strategy.settings if isinstance(self.strategy, AnyTrader) else self.parameters
        return {"costs": asdict(self.costs), "leading_zero": self.leading_zero, **own}

    @cached_property
    def key(self) -> str:
        """Names this run in the list of those that are completely recorded."""
        return digest([asdict(self.labels), self.settings])

    @property
    def windows(self) -> list[Window]:
        """All those whose news the strategy reads."""
        warm_up = self.strategy.warm_up if isinstance(self.strategy, MemoryTrader) else None
        return [warm_up.window, self.window] if warm_up else [self.window]

    def finish(self, ledger: Ledger, bought: set[str] | frozenset[str] = frozenset()) -> Run:
        calls = [call for decision in ledger.decisions for call in decision.every_call]
        return Run(
            self.labels,
            *ledger,
            PERIODS_PER_YEAR[self.market.kind],
            self.leading_zero,
            self.market.synthetic,
            self.parameters,
            self.note,
            manifest.describe(
                self.labels,
                self.settings,
                data=manifest.data_digests(self.market, self.windows, with_text=bool(calls)),
                usage=manifest.usage_by_role(calls, bought),
            ),
            self.costs,
            self.market,
            None if self.labels.model or calls or self.shown else self.strategy,
        )


class _Play:
    """An agent's way through one window, moved on by each decision as it arrives."""

    def __init__(self, job: Job, trader: AnyTrader, batch: Batch) -> None:
        self.job, self._batch = job, batch
        self.run: Run | None = None
        self._account = Account(job.market, job.window, job.costs, job.shown)
        client = batch.client
        self._listed = client.store.get(job.key) is not None
        if client.live or batch.dry_run or self._listed:
            fetch_news(job.market, job.windows)
        self._player: Player = trader.player(batch, self._account.previews())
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
            replies = sorted({call.request.key for call in run.calls})
            listing = {"labels": asdict(run.labels), "replies": replies}
            if self._player.records:
                listing["similarities"] = sorted(self._player.records)
            store.replace(
                {
                    "kind": "run",
                    "key": self.job.key,
                    "model": run.calls[-1].request.model.name,
                    **listing,
                }
            )
        manifest.save(run, store.folder / "manifests")

    def result(self) -> Run | Missing:
        if self.run is None and self._listed:
            raise NotRecorded(
                f"{self._player.lack} Yet {self.job.labels} is listed as recorded, so its data "
                f"has changed or a reply is lost. Restore them, or record it again: "
                f"{self.job.command}"
            )
        return self.run or Missing(self.job.labels, self.job.command)


def _as_recorded(job: Job, client: Client) -> Job:
    """The job under the conventions that its replies were bought under, or else the newest."""
    choices = [replace(job, strategy=trader) for trader in alternatives(job.strategy)]
    if len(choices) == 1:
        return job
    chosen = next((choice for choice in choices if client.store.get(choice.key)), None)
    if chosen is None:  # an unfinished run is known by the replies of its first day
        view = Account(job.market, job.window, job.costs, job.shown).view()
        chosen = max(choices, key=lambda choice: replies_held(choice.strategy, view))
    if chosen is choices[0]:
        return job
    return replace(chosen, note=f"{job.note} {_OLDER}".strip())


def _play(jobs: Sequence[Job], client: Client, dry_run: bool) -> tuple[Batch, dict[Job, _Play]]:
    traders = {job: job.strategy for job in jobs if isinstance(job.strategy, AnyTrader)}
    calls = sum(t.expected_calls(len(j.market.span(j.window))) for j, t in traders.items())
    batch = Batch(client, expected=calls, dry_run=dry_run)
    chosen = {job: _as_recorded(job, client) for job in traders}
    plays = {job: _Play(own, own.strategy, batch) for job, own in chosen.items()}  # type: ignore[arg-type]
    batch.drain()
    return batch, plays


def _simulate(job: Job) -> Run:
    return job.finish(simulate(job.market, job.strategy, job.window, job.costs, job.shown))


def run_jobs(
    jobs: Sequence[Job], client: Client, executor: Executor | None = None
) -> list[Run | Missing]:
    """One result for each job, in order. `executor` takes the jobs that call no model."""
    plain = [job for job in jobs if not isinstance(job.strategy, AnyTrader)]
    runs = dict(zip(plain, (executor.map if executor else map)(_simulate, plain), strict=True))
    _, plays = _play(jobs, client, dry_run=False)
    return [runs[job] if job in runs else plays[job].result() for job in jobs]


def plan_jobs(jobs: Sequence[Job], client: Client) -> list[Planned]:
    """The calls that running these jobs live would buy. Nothing is sent."""
    return _play(jobs, client, dry_run=True)[0].planned
