"""One asset's strategies, taken through a journal a morning at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fsra.errors import InputError, NotRecorded, option
from fsra.lab.jobs import Job
from fsra.lab.journal import Decided, Entry
from fsra.llm.batch import Batch
from fsra.llm.client import Client
from fsra.llm.kept import portable, replaying
from fsra.llm.records import Record, record_of
from fsra.market import Decision, Market, View
from fsra.market.basket import Basket, BasketView


class Answers(NamedTuple):
    by_name: dict[str, Any]
    replies: list[Record]


class Desk:
    """Holds an account for each job. Each morning's view is of the market as it was seen then."""

    def __init__(self, jobs: Mapping[str, Job]) -> None:
        self._accounts = {name: job.account() for name, job in jobs.items()}

    def _view(self, name: str, seen: Market) -> View | BasketView:
        own = self._accounts[name].view()
        position = seen.index(own.day)
        steps = own.steps(own.elapsed)
        if isinstance(own, View):
            return View(seen, position, own.cash, own.holdings, steps, own.elapsed)
        assert isinstance(seen, Basket)
        units = np.array([asset.holdings for asset in own.values()])
        return BasketView(seen, position, own.cash, units, steps, own.elapsed)

    def ask(self, jobs: Mapping[str, Job], seen: Market, batch: Batch) -> Answers:
        """Each job's answer today, with all model calls side by side. The ruined are not asked."""
        answers: dict[str, Any] = {}
        players = {}
        for name, job in jobs.items():
            if self._accounts[name].done:
                continue
            view = self._view(name, seen)
            if job.trader:
                players[name] = job.trader.player(batch, [view])
                players[name].decide(view, partial(answers.__setitem__, name))
            else:
                answers[name] = job.strategy(view)
        batch.drain()
        replies: dict[str, Record] = {}
        for name, player in players.items():
            if name not in answers:
                raise NotRecorded(f"{player.lack} Give {option('live', True)} to call the model.")
            for call in answers[name].every_call:
                replies[call.request.key] = portable(record_of(call.request, call.reply))
            for record in filter(None, map(batch.client.store.get, player.records)):
                replies[record["key"]] = record
        return Answers(answers, [replies[key] for key in sorted(replies)])

    def trade(self, answers: Mapping[str, Any], market: Market) -> list[Decided]:
        """Fill the day's answers, and give them as the ledger read them."""
        decided = []
        for name, account in self._accounts.items():
            decision = Decision(0.0)  # once it is ruined
            if not account.done:
                today = account.view().elapsed
                account.trade(answers[name])
                if account.done:
                    decision = account.close().decisions[today]
                else:
                    decision = account.view().steps(1)[0].decision
            decided.append(Decided.of(name, decision, market))
        return decided

    def relive(self, jobs: Mapping[str, Job], seen: Market, entry: Entry) -> None:
        """Pass through a day that is in the journal. Agents regain their reports and memories."""
        answers = {decided.strategy: decided.decision(seen) for decided in entry.decisions}
        agents = {name: job for name, job in jobs.items() if job.trader}
        cure = "Use the version of fsra that began the journal, or start a new one."
        try:
            again = self.ask(agents, seen, Batch(replaying(entry.replies))).by_name
        except NotRecorded:
            raise InputError(f"The prompts of {entry.day} are not the journal's. {cure}") from None
        if any(decision.action != answers[name].action for name, decision in again.items()):
            raise InputError(f"The replies of {entry.day} are now read differently. {cure}")
        self.trade(answers | again, seen)


def batch_for(jobs: Sequence[Job], client: Client, dry_run: bool) -> Batch:
    calls = sum(job.trader.expected_calls(1) for job in jobs if job.trader)
    return Batch(client, expected=calls, dry_run=dry_run)
