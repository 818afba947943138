"""Decide the newest day in a study's files, and append it to a journal. It places no orders.

Missed days are decided too, and marked late. Everything is checked before anything is bought, and
a run that was killed resumes from the cache.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from typing import Any

from fsra.agents.outside import CallsModel, name_of
from fsra.agents.trader import Driver
from fsra.data.splits import is_jump
from fsra.errors import DataWarning, InputError, NotRecorded, option, warn, worded_for
from fsra.files import digest
from fsra.lab.jobs import Job
from fsra.lab.lab import Lab, Names, Strategies, listed
from fsra.lab.setting import Setting, terms
from fsra.lab.strategies import source_of
from fsra.llm.batch import Batch
from fsra.llm.client import portable, replaying
from fsra.llm.locks import locks_in
from fsra.llm.records import Record, record_of
from fsra.llm.spend import Planned
from fsra.market import DAY, Basket, Decision, Market, Window, as_decision
from fsra.run import manifest
from fsra.sharing.forward_plan import Pins, check_unchanged, planned_jobs
from fsra.sharing.journal import (
    FORMAT,
    NOTHING,
    Decided,
    Journal,
    JournalEntry,
    Seen,
    joined,
    market_of,
)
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
    try:
        Path(journal).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write in {journal}: {error.strerror}. Choose another.") from None
    with locks_in(Path(journal)).claim(digest("journal")) as is_ours:
        if not is_ours:  # two runs at once would fork the chain
            raise InputError(f"Another run is writing to {journal}. Wait until it ends.")
        opened = Journal(journal)
        update(lab, opened, strategies, assets, days)
    return opened


def update(
    lab: Lab, journal: Journal, given: Strategies, assets: Names, days: int | None
) -> list[Planned]:
    """The work of `forward`. A dry run's lab writes nothing, and gives the calls it would buy."""
    lab, strategies = copy(lab), lab.strategies(given)
    fixed = journal.plan if journal.entries else {}
    if fixed and lab.study.path:  # it keeps the defaults that it began under
        lab.study = replace(lab.study, format=fixed.get("study_format", 1), states_format=True)
    study = lab.study
    assets = listed(assets or fixed.get("strategies") or study.experiment.assets or study.assets)
    days = int(fixed.get("days", PLANNED_DAYS)) if days is None else days
    if days < 1:
        raise InputError(f"The planned length is {days} days. Give 1 or more.")
    if fixed and (days, set(assets)) != (fixed["days"], set(fixed["strategies"])):
        raise InputError(
            f"The journal's first entry fixed {fixed['days']} days of "
            f"{', '.join(fixed['strategies'])}. Keep to that, or start a new journal."
        )
    # The first day shows which functions call a model, and after that the plan says.
    pins = [own for jobs in fixed.get("strategies", {}).values() for own in jobs.values()]
    agents = {own["settings"].get("outside") for own in pins}
    for own in strategies:
        if (Path(own).name if isinstance(own, str) else name_of(own)) in agents:
            lab.outside.setdefault(source_of(own), [])
    plan = {"study": fixed.get("study", study.name), "study_format": study.format, "days": days}

    def attempt() -> list[Planned]:
        try:
            return _append_days(lab, journal, strategies, assets, plan)
        except CallsModel:
            if not journal.entries:
                raise
            raise InputError(
                "A function that called no model on the journal's first day now calls one. Start "
                "a new journal, and give it as fsra.Outside(decide), which a file can define too."
            ) from None

    return lab.finding_agents(attempt)


def _append_days(
    lab: Lab, journal: Journal, strategies: Sequence[Any], assets: list[str], plan: dict[str, Any]
) -> list[Planned]:
    """Check every asset's new days and jobs, and only then decide them."""
    new = {asset: _new_entries(lab.study, journal, asset, plan["days"]) for asset in assets}
    entries = {asset: journal.of(asset) + new[asset] for asset in assets}
    jobs, pins = {}, {}  # as of the first day, on which rules chose their parameters
    for asset, (first, *_) in entries.items():
        jobs[asset], pins[asset] = _jobs(lab, strategies, market_of(asset, first.seen))
        if journal.entries:
            check_unchanged(journal.plan["strategies"][asset], pins[asset])
    planned = []
    for asset in filter(new.get, new):
        traders = [job.trader for job in jobs[asset].values() if job.trader]
        for entry, calls in _decided(lab, strategies, jobs[asset], entries[asset], plan["days"]):
            planned += calls
            if not any(trader.agent.reads_news for trader in traders):
                entry.seen = {symbol: own.without_texts() for symbol, own in entry.seen.items()}
            if not any(own.format == FORMAT for own in journal.entries):
                entry.plan = {**plan, "strategies": pins, "versions": manifest.versions()}
            if not lab.dry_run:
                entry.time = now()
                journal.append(entry)
    return planned


def _jobs(lab: Lab, strategies: Sequence[Any], seen: Market) -> tuple[dict[str, Job], Pins]:
    """The `planned_jobs` that decide the last day of a market."""
    study, asset, day = lab.study, seen.asset, seen.days[-1]
    costs = terms(study.market(asset), lab.protocol, study.costs_of(asset), lab.fee)
    validation = study.asset(asset).windows.get(VALIDATION)
    setting = Setting(_padded(seen), Window(day, day + DAY), lab.protocol, costs, validation, study)
    # Notes on a made-up window of one day would only mislead. The journal makes its own.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return planned_jobs(strategies, setting, lab)


def _decided(
    lab: Lab,
    strategies: Sequence[Any],
    first_jobs: Mapping[str, Job],
    entries: Sequence[JournalEntry],
    days: int,
) -> Iterator[tuple[JournalEntry, list[Planned]]]:
    """Trade through one asset's entries, and give each new one with the calls of a dry run.

    Each day's view is of the market as it was seen on that day.
    """
    asset = entries[0].asset
    seen_by_day = list(accumulate((entry.seen for entry in entries), joined))
    whole = _padded(market_of(asset, seen_by_day[-1]))
    window = Window(entries[0].day, whole.days[-1])
    accounts = {name: Account(whole, window, job.costs) for name, job in first_jobs.items()}
    agents = {name: job for name, job in first_jobs.items() if job.trader}
    for entry, seen in zip(entries[:days], seen_by_day, strict=False):
        if entry.hash:  # it is in the journal already
            answers = {own.strategy: own.decision(whole) for own in entry.decisions}
            if agents:  # they regain their reports and memories
                answers |= _replayed(agents, accounts, market_of(asset, seen), entry)
            _trade(answers, accounts, whole, entry.day)
            continue
        market = market_of(asset, seen)
        jobs, _ = _jobs(lab, strategies, market)
        expected = sum(job.expected_calls(1) for job in jobs.values())
        batch = Batch(lab.client, expected=expected, dry_run=lab.dry_run)
        answers, entry.replies = _ask(jobs, accounts, market, batch)
        entry.decisions = _trade(answers, accounts, whole, entry.day)
        yield entry, batch.planned
    yield from ((closing, []) for closing in entries[days:])


def _ask(
    jobs: Mapping[str, Job], accounts: Mapping[str, Account], seen: Market, batch: Batch
) -> tuple[dict[str, Any], list[Record]]:
    """Each job's answer today, and the records behind them. The ruined are not asked."""
    answers: dict[str, Any] = {}
    drivers, records = {}, {}
    for name, job in jobs.items():
        if accounts[name].done:
            continue
        own = accounts[name].view()
        steps = own.steps(own.elapsed)
        view = seen.view_at(seen.index(own.day), own.cash, own.units, steps, own.elapsed)
        if job.trader:
            drivers[name] = Driver(job.trader, batch, [view])
            drivers[name].decide(view, partial(answers.__setitem__, name))
        else:
            with job.watched() as strategy:
                answers[name] = strategy(view)
    batch.drain()
    for name, driver in drivers.items():
        if name not in answers:
            raise NotRecorded(f"{driver.lack} Give {option('live', True)} to call the model.")
        for call in answers[name].every_call:
            records[call.request.key] = portable(record_of(call.request, call.reply))
        for record in filter(None, map(batch.client.store.get, driver.records)):
            records[record["key"]] = record
    return answers, [records[key] for key in sorted(records)]


def _replayed(
    agents: Mapping[str, Job], accounts: Mapping[str, Account], seen: Market, entry: JournalEntry
) -> dict[str, Any]:
    """The agents' answers on a day that is in the journal, from its replies alone."""
    cure = "Use the version of fsra that began the journal, or start a new one."
    try:
        answers, _ = _ask(agents, accounts, seen, Batch(replaying(entry.replies)))
    except NotRecorded:
        raise InputError(f"The prompts of {entry.day} are not the journal's. {cure}") from None
    stored = {own.strategy: own.decision(seen).action for own in entry.decisions}
    if any(answer.action != stored[name] for name, answer in answers.items()):
        raise InputError(f"The replies of {entry.day} are now read differently. {cure}")
    return answers


def _trade(
    answers: Mapping[str, Any], accounts: Mapping[str, Account], market: Market, day: date
) -> list[Decided]:
    """Fill a day's answers, and give them as the ledger read them."""
    decided = []
    for name, account in accounts.items():
        decision = Decision(0.0)  # once it is ruined
        if not account.done:
            decision = as_decision(answers[name], day, market.markets if market.is_basket else None)
            account.trade(decision)
        decided.append(Decided.of(name, decision, market))
    return decided


def _padded(market: Market) -> Market:
    """With two more days at the last price, since a ledger needs a day after each trade.

    No strategy is shown them, and no result counts them.
    """
    if market.is_basket:
        return Basket({name: _padded(own) for name, own in market.markets.items()}, market.asset)
    days = (*market.days, market.days[-1] + DAY, market.days[-1] + 2 * DAY)
    return replace(market, days=days, prices=(*market.prices, *[market.prices[-1]] * 2))


def _new_entries(study: Study, journal: Journal, asset: str, days: int) -> list[JournalEntry]:
    """An entry without decisions for each day that the journal lacks, of the planned `days`."""
    files, past, seen = study.market(asset), journal.of(asset), journal.seen(asset)
    _check_same_assets(seen, files)
    # A coin's unfinished close would pass for tomorrow's open, so the clock has a say.
    today = max(now().date(), now().astimezone().date())
    begun = [day for day in files.days if day <= today or files.synthetic]
    if len(begun) < 2:
        raise InputError(f"{asset} needs two prices up to today, {today}. Check its dates.")
    if len(begun) < len(files.days):
        warn(f"{asset} has a price for {files.days[-1]}, which has not begun. It is left out.")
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
        new = {
            s: seen.get(s, NOTHING).new_in(own, day, warm_up) for s, own in files.markets.items()
        }
        seen = joined(seen, new)
        if past:
            _check_moves(study, seen, day)
        entries.append(
            JournalEntry(asset=asset, day=day, time=now(), late=day < begun[-1], seen=new)
        )
    return entries


def _check_same_assets(seen: Seen, files: Market) -> None:
    if seen and seen.keys() != files.markets.keys():
        raise InputError(f"The journal's {files.asset} holds {', '.join(seen)}. Keep to those.")
    for (symbol, own), key in product(seen.items(), ("timing", "currency")):
        if own.about[key] != getattr(files.markets[symbol], key):
            raise InputError(
                f"The journal began with the {key} {own.about[key]} for {symbol}. Keep to that, "
                "or start a new journal."
            )


def _check_moves(study: Study, seen: Seen, day: date) -> None:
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
