"""Decide the newest day in a study's files, and append it to a journal. It places no orders."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fsra.data.flaws import is_jump
from fsra.errors import DataWarning, InputError, NotRecorded, option, warn, worded_for
from fsra.lab.jobs import Job
from fsra.lab.lab import Lab, Names, Strategies, listed
from fsra.lab.setting import Setting, terms
from fsra.llm.batch import Batch
from fsra.llm.client import Client, portable, replaying
from fsra.llm.records import Record, record_of
from fsra.llm.spend import Estimate, Planned
from fsra.market import DAY, Decision, Market, View, Window
from fsra.market.basket import Basket, BasketView
from fsra.run import manifest
from fsra.sharing.forward_plan import Entered, check_unchanged, enter
from fsra.sharing.journal import FORMAT, Decided, Journal, JournalEntry, see
from fsra.sharing.snapshots import Seen, Sighting, joined, members, padded, without_texts
from fsra.study import VALIDATION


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

    def relive(self, jobs: Mapping[str, Job], seen: Market, entry: JournalEntry) -> None:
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


PLANNED_DAYS = 90


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def _jobs(entered: Mapping[str, Entered]) -> dict[str, Job]:
    return {name: own.job for name, own in entered.items()}


class Morning:
    """One call of `forward`. Everything is checked before anything is bought."""

    def __init__(
        self,
        lab: Lab,
        journal: Journal,
        strategies: Sequence[Any],
        assets: Names,
        days: int | None,
        dry_run: bool = False,
    ) -> None:
        self.planned: list[Planned] = []
        self._lab = lab
        self._journal = journal
        self._strategies = strategies
        self._dry_run = dry_run
        fixed = journal.plan if journal.entries else {}
        # A journal keeps the defaults that it began under, such as how a stock starts.
        study = self._study = lab.study.under(fixed.get("study_format", 1)) if fixed else lab.study
        chosen = listed(
            assets or fixed.get("strategies") or study.experiment.assets or study.assets
        )
        self._days: int = fixed.get("days", PLANNED_DAYS) if days is None else days
        if self._days < 1:
            raise InputError(f"The planned length is {self._days} days. Give 1 or more.")
        if fixed and (self._days, set(chosen)) != (fixed["days"], set(fixed["strategies"])):
            raise InputError(
                f"The journal's first entry fixed {fixed['days']} days of "
                f"{', '.join(fixed['strategies'])}. Keep to that, or start a new journal."
            )
        self._new = {asset: self._look(asset) for asset in chosen}
        self._entered = {asset: self._enter_first(asset) for asset in chosen}
        for asset, own in fixed.get("strategies", {}).items():
            check_unchanged(own, self._entered[asset])

    def _validation(self, asset: str) -> Window | None:
        return self._study.asset(asset).windows.get(VALIDATION)

    def _look(self, asset: str) -> list[JournalEntry]:
        """An entry without decisions for each day that the journal lacks."""
        files = self._study.market(asset)
        begun = _days_begun(files)
        past = self._journal.of(asset)
        wanted = [day for day in begun if day > past[-1].day] if past else begun[-1:]
        validation = None if past else self._validation(asset)
        if validation and validation.end > wanted[0]:
            raise InputError(
                f"The validation window of {asset} ends after {wanted[0]}, the first day to "
                "decide. End it earlier, or remove it."
            )
        warm_up = files.news_days(validation) if validation else []
        seen = self._journal.seen(asset)
        entries: list[JournalEntry] = []
        for day in wanted[: self._days + 1 - len(past)]:  # one more values the last decision
            if past and (position := files.index(day)):
                files.window(files.previous(position), day)  # names a gap or a bad price
            sightings = _sightings(seen, files, day, warm_up)
            see(seen, sightings)
            if past or entries:
                self._check_moves(seen, day)
            late = day < begun[-1]
            entries.append(JournalEntry(asset, day, now(), late, (), sightings, ()))
        return entries

    def _check_moves(self, seen: Mapping[str, Seen], day: date) -> None:
        """A price stays in the journal for good, so one that a split has moved must not enter."""
        for symbol, own in seen.items():
            *earlier, old, new = (price for price in own.prices.values() if price > 0)
            is_real = self._study.asset(symbol).hints.is_real(day)
            if not is_real and is_jump(old, new, [*earlier, old], own.about["kind"]):
                with worded_for("study"):
                    raise InputError(
                        f"{symbol} would move by {new / old - 1:+.0%} on {day}, as after a split "
                        "that its file has not adjusted for, so nothing was added. Run again once "
                        "the earlier prices are adjusted. If the move is real, give "
                        f"{option('real_moves', str(day))}."
                    )

    def _enter(self, asset: str, seen: Market) -> dict[str, Entered]:
        lab, day = self._lab, seen.days[-1]
        costs = terms(self._study.market(asset), lab.protocol, self._study.costs_of(asset))
        window = Window(day, day + DAY)
        validation = self._validation(asset)
        setting = Setting(padded(seen), window, lab.protocol, costs, validation, self._study)
        # Notes on a made-up window of one day would only mislead. The journal makes its own.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return enter(self._strategies, setting, lab)

    def _enter_first(self, asset: str) -> dict[str, Entered]:
        """The jobs as of the first day, on which rules chose their parameters."""
        first, *_ = *self._journal.of(asset), *self._new[asset]
        seen: dict[str, Seen] = {}
        see(seen, first.seen)
        return self._enter(asset, joined(asset, seen))

    def _plan(self) -> dict[str, Any]:
        return {
            "study": (self._journal.plan["study"] if self._journal.entries else self._study.name),
            "study_format": self._study.format,
            "days": self._days,
            "strategies": {
                asset: {name: own.fixed() for name, own in entered.items()}
                for asset, entered in self._entered.items()
            },
            "versions": manifest.versions(),
        }

    def run(self) -> None:
        for asset, new in self._new.items():
            if new:
                self._decide(asset, new)

    def _desk(self, asset: str, new: Sequence[JournalEntry]) -> Desk:
        seen = self._journal.seen(asset)
        for entry in new:
            see(seen, entry.seen)
        market = padded(joined(asset, seen))
        first, *_ = *self._journal.of(asset), *new
        window = Window(first.day, market.days[-1])
        jobs = _jobs(self._entered[asset])
        return Desk(
            {name: replace(job, market=market, window=window) for name, job in jobs.items()}
        )

    def _decide(self, asset: str, new: Sequence[JournalEntry]) -> None:
        desk = self._desk(asset, new)
        past = self._journal.of(asset)
        seen: dict[str, Seen] = {}
        for entry in past:
            see(seen, entry.seen)
            desk.relive(_jobs(self._entered[asset]), joined(asset, seen), entry)
        for number, entry in enumerate(new, start=len(past)):
            see(seen, entry.seen)
            if number < self._days:
                market = joined(asset, seen)
                jobs = _jobs(self._enter(asset, market))
                batch = batch_for(list(jobs.values()), self._lab.client, self._dry_run)
                answers, replies = desk.ask(jobs, market, batch)
                self.planned += batch.planned
                entry = replace(entry, decisions=desk.trade(answers, market), replies=replies)
            if not self._dry_run:
                self._append(entry)

    def _append(self, entry: JournalEntry) -> None:
        traders = (own.job.trader for own in self._entered[entry.asset].values())
        if not any(trader and trader.reads_news for trader in traders):
            kept = {symbol: without_texts(own) for symbol, own in entry.seen.items()}
            entry = replace(entry, seen=kept)
        is_planned = any(own.format == FORMAT for own in self._journal.entries)
        self._journal.append(replace(entry, time=now(), plan=None if is_planned else self._plan()))


def _days_begun(files: Market) -> Sequence[date]:
    """A coin's unfinished close would pass for tomorrow's open, so the clock has a say."""
    today = max(now().date(), now().astimezone().date())
    begun = [day for day in files.days if day <= today or files.synthetic]
    if len(begun) < 2:
        raise InputError(f"{files.asset} needs two prices up to today, {today}. Check its dates.")
    if len(begun) < len(files.days):
        warn(
            f"{files.asset} has a price for {files.days[-1]}, which has not begun. It is left out."
        )
    return begun


def _sightings(
    seen: Mapping[str, Seen], files: Market, day: date, warm_up: Sequence[date]
) -> dict[str, Sighting]:
    if seen and seen.keys() != members(files).keys():
        raise InputError(f"The journal's {files.asset} holds {', '.join(seen)}. Keep to those.")
    found = {}
    for symbol, market in members(files).items():
        before = seen.get(symbol, Seen(symbol))
        if changed := [key for key in ("timing", "currency") if _differs(before, market, key)]:
            raise InputError(
                f"The journal began with the {changed[0]} {before.about[changed[0]]} for {symbol}. "
                "Keep to that, or start a new journal."
            )
        found[symbol] = before.look(market, day, warm_up)
    return found


def _differs(seen: Seen, market: Market, key: str) -> bool:
    return key in seen.about and seen.about[key] != getattr(market, key)


def forward(
    lab: Lab,
    journal: str | Path,
    strategies: Strategies = None,
    assets: Names = None,
    *,
    days: int | None = None,
) -> Journal:
    """Decide the newest day in the study's files, and any days that were missed before it.

    Each morning, make a new `Lab`, so that it reads the new files, and call this again.

    Args:
        lab: Gives the study, the models and the client. The study needs no test window.
        journal: The folder of the journal. The first call starts it.
        strategies: As for `Lab.run`. The default is the study's experiment.
        assets: Symbols, or names of baskets. The default is the journal's, or else the study's.
        days: The planned number of decisions on each asset. The default is 90.

    Returns:
        The journal, with the new entries in `added`. `fsra.evidence.review_journal` judges it.
    """
    if lab.dry_run:
        raise InputError("This lab is a dry run. Use `estimate_forward`, which writes nothing.")
    with _alone_in(Path(journal)):
        opened = Journal(journal)
        Morning(lab, opened, lab.strategies(strategies), assets, days).run()
    return opened


def estimate_forward(
    lab: Lab,
    journal: str | Path,
    strategies: Strategies = None,
    assets: Names = None,
    *,
    days: int | None = None,
) -> Estimate:
    """The calls, tokens and cost in USD of the same `forward`. Nothing is sent or written."""
    chosen = lab.strategies(strategies)
    morning = Morning(lab, Journal(journal), chosen, assets, days, dry_run=True)
    morning.run()
    return Estimate.of(morning.planned)


def _alone_in(folder: Path) -> AbstractContextManager[Any]:
    """Two runs at once would fork the chain. The system frees the lock if this one is killed."""
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait until it ends.") from None
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another.") from None
