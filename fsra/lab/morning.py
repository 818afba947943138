"""One run of a forward test: look at the files, check the plan, and decide each new day."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any

from fsra.data.sanity import is_jump
from fsra.errors import DataWarning, InputError, option, warn, worded_for
from fsra.lab.commitment import Entered, check_unchanged, enter
from fsra.lab.desk import Desk, batch_for
from fsra.lab.jobs import Job
from fsra.lab.journal import FORMAT, Entry, Journal, see
from fsra.lab.lab import Lab, Names, listed
from fsra.lab.setting import Setting, terms
from fsra.lab.sightings import Seen, Sighting, joined, members, padded, without_texts
from fsra.llm.estimate import Planned
from fsra.market import DAY, Market, Window
from fsra.run import manifest
from fsra.study import VALIDATION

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

    def _look(self, asset: str) -> list[Entry]:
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
        entries: list[Entry] = []
        for day in wanted[: self._days + 1 - len(past)]:  # one more values the last decision
            if past and (position := files.index(day)):
                files.window(files.previous(position), day)  # names a gap or a bad price
            sightings = _sightings(seen, files, day, warm_up)
            see(seen, sightings)
            if past or entries:
                self._check_moves(seen, day)
            late = day < begun[-1]
            entries.append(Entry(asset, day, now(), late, (), sightings, ()))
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

    def _desk(self, asset: str, new: Sequence[Entry]) -> Desk:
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

    def _decide(self, asset: str, new: Sequence[Entry]) -> None:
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

    def _append(self, entry: Entry) -> None:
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
