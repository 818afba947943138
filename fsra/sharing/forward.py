"""Decide the newest day in a study's files, and append it to a journal. It places no orders.

Missed days are decided too, and marked late. A price that is dated after today waits, and one that
jumps as by a split is refused. A run that was killed resumes from the cache.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from fsra.agents.outside import CallsModel, name_of
from fsra.agents.trader import Driver
from fsra.data.prices import is_jump
from fsra.errors import DataWarning, InputError, NotRecorded, option, warn, worded_for
from fsra.lab.jobs import Job
from fsra.lab.lab import Lab, Names, Strategies, listed
from fsra.lab.setting import Setting, terms
from fsra.lab.strategies import source_of
from fsra.llm.batch import Batch
from fsra.llm.client import portable, replaying
from fsra.llm.records import Record, record_of
from fsra.llm.spend import Planned
from fsra.market import DAY, Basket, Decision, Market, Window, as_decision
from fsra.run import manifest
from fsra.sharing.forward_plan import PlannedJob, check_unchanged, planned_jobs
from fsra.sharing.journal import FORMAT, Decided, Journal, JournalEntry
from fsra.sharing.snapshots import AllSeen, Seen, market_of, seen_in, without_texts
from fsra.simulator import Account
from fsra.study import VALIDATION, Study

PLANNED_DAYS = 90


def now() -> datetime:
    """The time in UTC, by this machine's clock."""
    return datetime.now(UTC).replace(microsecond=0)


def forward(
    lab: Lab,
    journal: str | Path,
    strategies: Strategies = None,
    assets: Names = None,
    *,
    days: int | None = None,
) -> Journal:
    """Decide the newest day in the study's files, and any days that were missed before it.

    Each day, make a new `Lab`, so that it reads the new files, and call this again.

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
        raise InputError("This lab is a dry run. For an estimate, run `fsra forward --dry-run`.")
    with _alone_in(Path(journal)):
        opened = Journal(journal)
        update(lab, opened, strategies, assets, days)
    return opened


def update(
    lab: Lab, journal: Journal, given: Strategies, assets: Names, days: int | None
) -> list[Planned]:
    """The work of `forward`. A dry run's lab writes nothing, and gives the calls it would buy."""
    strategies = lab.strategies(given)
    # The first day shows which functions call a model, and after that the plan says.
    fixed = journal.plan["strategies"].values() if journal.entries else ()
    agents = {own["settings"].get("outside") for jobs in fixed for own in jobs.values()}
    for own in strategies:
        if (Path(own).name if isinstance(own, str) else name_of(own)) in agents:
            lab.outside.setdefault(source_of(own), [])

    def attempt() -> list[Planned]:
        try:
            return _Update(lab, journal, strategies, assets, days).run()
        except CallsModel:
            if not journal.entries:
                raise
            raise InputError(
                "A function that called no model on the journal's first day now calls one. Start "
                "a new journal, and give it as fsra.Outside(decide), which a file can define too."
            ) from None

    return lab.finding_agents(attempt)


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


class _Update:
    """One call of `forward`. Everything is checked before anything is bought."""

    def __init__(
        self, lab: Lab, journal: Journal, strategies: Sequence[Any], assets: Names, days: int | None
    ) -> None:
        self._lab, self._journal, self._strategies = lab, journal, strategies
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
        self._new = {asset: _new_entries(study, journal, asset, self._days) for asset in chosen}
        self._first = {}  # the jobs as of the first day, on which rules chose their parameters
        for asset, new in self._new.items():
            first, *_ = *journal.of(asset), *new
            self._first[asset] = self._jobs(asset, market_of(asset, seen_in([first.seen])))
            if fixed:
                check_unchanged(fixed["strategies"][asset], self._first[asset])

    def run(self) -> list[Planned]:
        """Decide each new day. A dry run gives the calls that this would take."""
        return [call for asset, new in self._new.items() if new for call in self._decide(asset)]

    def _jobs(self, asset: str, seen: Market) -> dict[str, PlannedJob]:
        """Those that decide the last day of a market."""
        lab, study, day = self._lab, self._study, seen.days[-1]
        costs = terms(study.market(asset), lab.protocol, study.costs_of(asset), lab.fee)
        validation = study.asset(asset).windows.get(VALIDATION)
        window = Window(day, day + DAY)
        setting = Setting(_padded(seen), window, lab.protocol, costs, validation, study)
        # Notes on a made-up window of one day would only mislead. The journal makes its own.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return planned_jobs(self._strategies, setting, lab)

    def _decide(self, asset: str) -> Iterator[Planned]:
        past = self._journal.of(asset)
        entries = [*past, *self._new[asset]]
        whole = _padded(market_of(asset, seen_in(entry.seen for entry in entries)))
        first = {name: own.job for name, own in self._first[asset].items()}
        accounts = _Accounts(first, whole, Window(entries[0].day, whole.days[-1]))
        seen: AllSeen = {}
        for number, entry in enumerate(entries):
            market = market_of(asset, seen_in([entry.seen], seen))
            if number < len(past):
                accounts.replay(first, market, entry)
                continue
            if number < self._days:
                jobs = {name: own.job for name, own in self._jobs(asset, market).items()}
                calls = sum(job.expected_calls(1) for job in jobs.values())
                batch = Batch(self._lab.client, expected=calls, dry_run=self._lab.dry_run)
                answers, replies = accounts.ask(jobs, market, batch)
                entry = replace(entry, decisions=accounts.trade(answers, market), replies=replies)
                yield from batch.planned
            if not self._lab.dry_run:
                self._append(entry)

    def _append(self, entry: JournalEntry) -> None:
        traders = (own.job.trader for own in self._first[entry.asset].values())
        if not any(trader and trader.agent.reads_news for trader in traders):
            kept = {symbol: without_texts(own) for symbol, own in entry.seen.items()}
            entry = replace(entry, seen=kept)
        is_planned = any(own.format == FORMAT for own in self._journal.entries)
        self._journal.append(replace(entry, time=now(), plan=None if is_planned else self._plan()))

    def _plan(self) -> dict[str, Any]:
        return {
            "study": (self._journal.plan["study"] if self._journal.entries else self._study.name),
            "study_format": self._study.format,
            "days": self._days,
            "strategies": {
                asset: {name: own.fixed() for name, own in jobs.items()}
                for asset, jobs in self._first.items()
            },
            "versions": manifest.versions(),
        }


class _Accounts:
    """An account for each job. Each day's view is of the market as it was seen on that day."""

    def __init__(self, jobs: Mapping[str, Job], whole: Market, window: Window) -> None:
        self._accounts = {name: Account(whole, window, job.costs) for name, job in jobs.items()}

    def ask(
        self, jobs: Mapping[str, Job], seen: Market, batch: Batch
    ) -> tuple[dict[str, Any], list[Record]]:
        """Each job's answer today, and the replies behind them. The ruined are not asked."""
        answers: dict[str, Any] = {}
        drivers = {}
        for name, job in jobs.items():
            if (account := self._accounts[name]).done:
                continue
            own = account.view()
            steps = own.steps(own.elapsed)
            view = seen.view_at(seen.index(own.day), own.cash, own.units, steps, own.elapsed)
            if job.trader:
                drivers[name] = Driver(job.trader, batch, [view])
                drivers[name].decide(view, partial(answers.__setitem__, name))
            else:
                with job.watched() as strategy:
                    answers[name] = strategy(view)
        batch.drain()
        replies: dict[str, Record] = {}
        for name, driver in drivers.items():
            if name not in answers:
                raise NotRecorded(f"{driver.lack} Give {option('live', True)} to call the model.")
            for call in answers[name].every_call:
                replies[call.request.key] = portable(record_of(call.request, call.reply))
            for record in filter(None, map(batch.client.store.get, driver.records)):
                replies[record["key"]] = record
        return answers, [replies[key] for key in sorted(replies)]

    def trade(self, answers: Mapping[str, Any], seen: Market) -> list[Decided]:
        """Fill the day's answers, and give them as the ledger read them."""
        decided = []
        for name, account in self._accounts.items():
            decision = Decision(0.0)  # once it is ruined
            if not account.done:
                symbols = seen.markets if seen.is_basket else None
                decision = as_decision(answers[name], seen.days[-1], symbols)
                account.trade(decision)
            decided.append(Decided.of(name, decision, seen))
        return decided

    def replay(self, jobs: Mapping[str, Job], seen: Market, entry: JournalEntry) -> None:
        """Pass through a day that is in the journal. Agents regain their reports and memories."""
        answers = {decided.strategy: decided.decision(seen) for decided in entry.decisions}
        agents = {name: job for name, job in jobs.items() if job.trader}
        cure = "Use the version of fsra that began the journal, or start a new one."
        try:
            again, _ = self.ask(agents, seen, Batch(replaying(entry.replies)))
        except NotRecorded:
            raise InputError(f"The prompts of {entry.day} are not the journal's. {cure}") from None
        if any(decision.action != answers[name].action for name, decision in again.items()):
            raise InputError(f"The replies of {entry.day} are now read differently. {cure}")
        self.trade(answers | again, seen)


def _padded(market: Market) -> Market:
    """With two more days at the last price, since a ledger needs a day after each trade.

    No strategy is shown them, and no result counts them.
    """
    if market.is_basket:
        return Basket(
            {symbol: _padded(own) for symbol, own in market.markets.items()}, market.asset
        )
    last = market.days[-1]
    days = (*market.days, last + DAY, last + 2 * DAY)
    return replace(market, days=days, prices=(*market.prices, *[market.prices[-1]] * 2))


def _new_entries(study: Study, journal: Journal, asset: str, days: int) -> list[JournalEntry]:
    """An entry without decisions for each day that the journal lacks, of the planned `days`."""
    files, past, seen = study.market(asset), journal.of(asset), journal.seen(asset)
    _check_same_assets(seen, files)
    begun = _days_begun(files)
    wanted = [day for day in begun if day > past[-1].day] if past else begun[-1:]
    validation = None if past else study.asset(asset).windows.get(VALIDATION)
    if validation and validation.end > wanted[0]:
        raise InputError(
            f"The validation window of {asset} ends after {wanted[0]}, the first day to decide. "
            "End it earlier, or remove it."
        )
    warm_up = files.news_days(validation) if validation else []
    entries = []
    for day in wanted[: days + 1 - len(past)]:  # one more values the last decision
        if past and (position := files.index(day)):
            files.window(files.previous(position), day)  # names a gap or a bad price
        snapshots = {
            symbol: seen.get(symbol, Seen(symbol)).snapshot(market, day, warm_up)
            for symbol, market in files.markets.items()
        }
        seen_in([snapshots], seen)
        if past:
            _check_moves(study, seen, day)
        entries.append(JournalEntry(asset, day, now(), day < begun[-1], (), snapshots, ()))
    return entries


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


def _check_same_assets(seen: AllSeen, files: Market) -> None:
    if seen and seen.keys() != files.markets.keys():
        raise InputError(f"The journal's {files.asset} holds {', '.join(seen)}. Keep to those.")
    for (symbol, own), key in product(seen.items(), ("timing", "currency")):
        if own.about[key] != getattr(files.markets[symbol], key):
            raise InputError(
                f"The journal began with the {key} {own.about[key]} for {symbol}. Keep to that, "
                "or start a new journal."
            )


def _check_moves(study: Study, seen: AllSeen, day: date) -> None:
    """A price stays in the journal for good, so one that a split has moved must not enter."""
    for symbol, own in seen.items():
        *earlier, old, new = (price for price in own.prices.values() if price > 0)
        is_real = study.asset(symbol).hints.is_real(day)
        if not is_real and is_jump(old, new, [*earlier, old], own.about["kind"]):
            with worded_for("study"):
                raise InputError(
                    f"{symbol} would move by {new / old - 1:+.0%} on {day}, as after a split that "
                    "its file has not adjusted for, so nothing was added. Run again once the "
                    "earlier prices are adjusted. If the move is real, give "
                    f"{option('real_moves', str(day))}."
                )
