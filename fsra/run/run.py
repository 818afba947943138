"""One result: its ledger, what it was, and its metrics."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from html import escape
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fsra.errors import InputError, NotRecorded
from fsra.market import PERIODS_PER_YEAR, Allocation, Decision, Market, Strategy, as_day
from fsra.protocol import Costs
from fsra.run import metrics
from fsra.run.identity import SLEEVES, Labels
from fsra.run.metrics import Yardstick
from fsra.run.trace import NO_MATHS, Trace, as_text
from fsra.run.track import Floats, Track

if TYPE_CHECKING:
    import pandas as pd

    from fsra.agents.trader import Call

NOT_RECORDED = "not recorded"
METRICS = (  # the keys of `Run.metrics`, for a table that has no run yet
    *metrics.PRINTED,
    *("annual_sharpe", "max_drawdown", "annual_return", "sortino", "calmar", "alpha", "beta"),
    *("mean_exposure", "turnover", "fees_paid", "buys", "holds", "sells", "unreadable", "withheld"),
)


class Entry(NamedTuple):
    """One day. Net worth is before that day's trade; cash and holdings are after it.

    A basket's price is its index at equal weights, and its holdings are in units of that.
    """

    day: date
    price: float
    net_worth: float
    action: float
    traded: float
    fees: float
    cash: float
    holdings: float

    @property
    def exposure(self) -> float:
        """The asset's share of the portfolio after the trade."""
        held = self.holdings * self.price
        return held / (held + self.cash) if held else 0.0


class Ledger(NamedTuple):
    """What an account did in a window. These are the first fields of a `Run`."""

    entries: Sequence[Entry]  # one more than the decisions: the last only values the portfolio
    decisions: Sequence[Decision]
    values: Floats  # of each asset after each entry's trade


def starting_share(market: Market, costs: Costs) -> float:
    """The share of the capital that an account starts with in assets. A basket's starts in cash."""
    return 0.0 if market.is_basket else costs.starting_share


@dataclass(frozen=True, repr=False)
class Missing:
    """A run whose replies are not recorded. It stands where the `Run` would.

    Args:
        labels: What the run would be.
        command: The command that records it.
        settings: All else that decides its requests.
        lack: For an outside agent, the first call that has no reply, and what changed in it.
        is_own: As for a `Run`.
    """

    labels: Labels
    command: str
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)
    lack: str = field(default="", compare=False)
    is_own: bool = False
    source = NOT_RECORDED

    def record(self, *labels: str, **measures: Any) -> dict[str, Any]:
        """A row for a table, as from `Run.record`. Its note is the command."""
        head = {name: getattr(self.labels, name) for name in labels}
        return {**head, "source": self.source, **measures, "note": self.command}

    def __repr__(self) -> str:
        lack = f"{self.lack} " if self.lack else ""
        return f"{self.labels} is not recorded. {lack}Record it with: {self.command}"

    @property
    def track(self) -> Track:
        """There is none, so this raises `NotRecorded` with the command that records it."""
        raise NotRecorded(str(self))

    def trace(self, day: date | str | int = 0, show_inputs: bool | None = None) -> Missing:
        """There is no trace, so a notebook shows how to record one."""
        return self


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One strategy's result in one window. `fsra.backtest` and `Lab.run` make these.

    Start with `metrics`, `ledger`, `actions`, `weights` and `trace(day)`. On a basket, `prices` are
    its index at equal weights, `positions` the sums of the weights and `actions` of the targets.

    Args:
        labels: The study, asset, window, strategy, model, protocol and repeat.
        entries: The ledger, with one more entry than there are decisions.
        decisions: One for each day, with an agent's calls.
        values: What is held of each asset after each entry's trade, of shape (days + 1, assets).
        market: The asset or the basket that it traded.
        leading_zero: Whether daily returns begin with an extra zero, as in the released rules.
        parameters: Those of a rule or a forecaster.
        note: How its strategy was set up, and whether it was ruined.
        manifest: Versions, settings, hashes of the data, and usage by role.
        costs: What each trade was charged.
        strategy: The strategy itself, if it can be run again without a model.
        supplied: Whether it was rebuilt from someone's log, as by `fsra.judge`.
        benchmark: The net worth of buying and holding, if it did not start as the kit's runs do.
        caveats: What else limits its numbers, such as a setting that its model ignored.
        yardstick: The benchmark and the risk-free rate that its `metrics` use.
        is_own: Whether a user made or edited its strategy, which may still have a kit's name.
    """

    labels: Labels
    entries: Sequence[Entry]
    decisions: Sequence[Decision]
    values: Floats
    market: Market
    leading_zero: bool = False
    parameters: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    manifest: Mapping[str, Any] = field(default_factory=dict)
    costs: Costs = field(default_factory=Costs)
    strategy: Strategy | None = None
    supplied: bool = False
    benchmark: Floats | None = None
    caveats: Sequence[str] = ()
    yardstick: Yardstick = field(default_factory=Yardstick)
    is_own: bool = False

    @property
    def source(self) -> str:
        """Where the numbers are from: "recorded" replies, a "supplied" log, or "recomputed"."""
        if self.supplied:
            return "supplied"
        return "recorded" if self.labels.model else "recomputed"

    @property
    def periods_per_year(self) -> int:
        """Its market's trading days in a year, for annual figures."""
        return PERIODS_PER_YEAR[self.market.kind]

    @property
    def synthetic(self) -> bool:
        """Whether its data is invented."""
        return self.market.synthetic

    @property
    def settings(self) -> Mapping[str, Any]:
        """All that decides the result beside its labels and its data, such as costs."""
        settings: Mapping[str, Any] = self.manifest.get("settings", {})
        return settings

    @property
    def notes(self) -> list[str]:
        """What a reader must know of its data and its model. Every form of the result has them."""
        return list(dict.fromkeys([*self.market.notes, *self.caveats]))

    @property
    def full_note(self) -> str:
        """Its `note` and its `notes`, as one text."""
        return " ".join(filter(None, [self.note, *self.notes]))

    @property
    def ruined_on(self) -> date | None:
        """The day on which nothing was left, so that trading stopped. None if it never came."""
        return next((entry.day for entry in self.entries if entry.net_worth <= 0), None)

    def record(self, *labels: str, **measures: Any) -> dict[str, Any]:
        """A row for a table: the named labels, the source, the measures, and any warnings."""
        head = {name: getattr(self.labels, name) for name in labels}
        cutoff = {"cutoff": self.cutoff} if self.calls else {}
        return {**head, "source": self.source, **measures, **cutoff, "note": self.full_note}

    @property
    def actions(self) -> list[float | None]:
        """One for each day. None marks an unreadable reply, which traded nothing."""
        return [None if d.action is None else float(d.action) for d in self.decisions]

    @cached_property
    def calls(self) -> list[Call]:
        """Every model call in order, each with its `role`, `prompt` and `reply`."""
        return [call for decision in self.decisions for call in decision.every_call]

    @cached_property
    def _cutoff(self) -> tuple[str, str]:
        models = {call.request.model.name: call.request.model for call in self.calls}
        if not models:
            return "", ""
        if self.synthetic:
            return "invented data", ""
        for name, model in models.items():
            if model.trained_until and self.entries[0].day <= model.trained_until:
                return "inside training", (
                    f"{name} was trained on data up to {model.cutoff}, so it may remember a window "
                    "that starts before then."
                )
        for name, model in models.items():
            if model.cutoff is None:
                warning = f"The training cut-off of {name} is unknown: it may remember these days."
                return "unknown", warning
        return "after training", ""

    @property
    def cutoff(self) -> str:
        """Where the window starts: "inside training", "after training" or "unknown"."""
        return self._cutoff[0]

    @property
    def cutoff_warning(self) -> str:
        """A sentence if the model may remember the window, and otherwise nothing."""
        return self._cutoff[1]

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The run's figures by name.

        Returns and drawdowns are in percent, and `sharpe` and `sortino` are daily. `alpha`, in
        percent a year, and `beta` are against the asset's price. `mean_exposure` is a share of
        net worth, `turnover` a multiple of it, and `fees_paid` is in the asset's currency. `buys`,
        `holds`, `sells` and `unreadable` count days, and `withheld` counts empty replies.
        A benchmark takes the asset's place in `alpha` and `beta`, and adds `benchmark_return` and
        `buy_and_hold_return`. A risk-free rate enters `alpha` and the Sharpe and Sortino ratios.
        """
        traded = self.entries[:-1]
        solvent = [entry for entry in traded if entry.net_worth > 0]
        actions = self.actions[: len(solvent)]
        read = [action for action in actions if action is not None]
        worth = [entry.net_worth for entry in self.entries]
        days, year = [entry.day for entry in self.entries], self.periods_per_year
        return {
            **self.yardstick.summarise(days, worth, year, self.leading_zero, self.prices),
            "mean_exposure": fmean(entry.exposure for entry in traded),
            "turnover": sum(entry.traded / entry.net_worth for entry in solvent),
            "fees_paid": sum(entry.fees for entry in traded),
            "buys": sum(action > 0 for action in read),
            "holds": read.count(0),
            "sells": sum(action < 0 for action in read),
            "unreadable": len(actions) - len(read),
            "withheld": sum(not call.reply.answer for call in self.calls),
        }

    @property
    def prices(self) -> list[float]:
        """The price on each day, and on the day that ends the window."""
        return [entry.price for entry in self.entries]

    @property
    def positions(self) -> list[float]:
        """The exposure from each decision until the next."""
        return [entry.exposure for entry in self.entries[:-1]]

    @property
    def asset_prices(self) -> Floats:
        """Each asset's price, of shape (days + 1, assets)."""
        first = self.market.index(self.entries[0].day)
        return self.market.table[first : first + len(self.entries)]

    @cached_property
    def shares(self) -> Floats:
        """The `weights` as an array of shape (days, assets)."""
        held = self.values[:-1]
        worth = held.sum(axis=1, keepdims=True) + [[entry.cash] for entry in self.entries[:-1]]
        return np.divide(held, worth, out=np.zeros_like(held), where=worth > 0)

    @property
    def weights(self) -> pd.DataFrame:
        """Each asset's share of net worth after each trade, by day and by symbol."""
        import pandas as pd

        days = pd.DatetimeIndex([entry.day for entry in self.entries[:-1]], name="day")
        return pd.DataFrame(self.shares, index=days, columns=list(self.market.markets))

    @property
    def starting_share(self) -> float:
        """The share of the capital that began in assets. A sleeve starts as a lone asset does."""
        if SLEEVES in self.labels.variant.split("+"):
            return self.costs.starting_share
        return starting_share(self.market, self.costs)

    @cached_property
    def track(self) -> Track:
        """Its days, net worth, prices and positions, which are what the statistics read."""
        costs = self.costs
        if self.market.is_basket and len(self.market.markets) == 1:  # it looks like a lone asset
            costs = replace(costs, invested=self.starting_share)
        return Track(
            days=[entry.day for entry in self.entries],
            worth=np.array([entry.net_worth for entry in self.entries]),
            prices=self.asset_prices,
            positions=self.shares,
            assets=list(self.market.markets),
            costs=costs,
            benchmark=self.benchmark,
            periods_per_year=self.periods_per_year,
            undecided=self.actions.count(None),
            source=self.source,
            synthetic=self.synthetic,
            origin=self.labels,
            notes=self.notes,
            yardstick=self.yardstick,
        )

    @property
    def ledger(self) -> pd.DataFrame:
        """A row a day. Net worth is before the day's trade; cash, holdings and exposure after."""
        import pandas as pd

        frame = pd.DataFrame(self.entries).assign(exposure=[e.exposure for e in self.entries])
        return frame.set_index(pd.DatetimeIndex(frame.pop("day")))

    @property
    def log(self) -> pd.DataFrame:
        """Its decisions as a plain log for `fsra.judge`. Save it with `run.log.to_csv(path)`.

        One column is headed "trades", "positions" or "holdings", which says how to read it.
        """
        return log_of([self])

    def days_changed(self, other: Run) -> int:
        """On how many days its action is not the other's, or a basket's weights are 1% apart."""
        if self.market.is_basket and other.market.is_basket:
            return int((np.abs(self.shares - other.shares).max(axis=1) >= 0.01).sum())
        return sum(a != b for a, b in zip(self.actions, other.actions, strict=True))

    def position_of(self, day: date | str | int) -> int:
        """The number of a decision, given as a date or as a position in the window."""
        days = [entry.day for entry in self.entries[:-1]]
        if isinstance(day, int):
            found = [range(len(days))[day]] if -len(days) <= day < len(days) else []
        else:
            found = [i for i, other in enumerate(days) if other == as_day(day)]
        if not found:
            raise InputError(f"No decision was made on day {day}. Choose {days[0]} to {days[-1]}.")
        return found[0]

    def trace(self, day: date | str | int = 0, show_inputs: bool | None = None) -> Trace:
        """Every role's input and reply on a day, given as a date or as a position in the window.

        Third-party prices, statistics and articles are hidden unless `show_inputs` is true.
        """
        n = self.position_of(day)
        title = f"{self.labels}: {self.entries[n].day}"
        if self.synthetic:
            title += ", synthetic data"
        return Trace(
            self.decisions[n], title, self.synthetic if show_inputs is None else show_inputs
        )

    def _activity(self) -> dict[str, str]:
        """How it traded: its actions by kind, or for a basket its largest mean weights."""
        m = self.metrics
        undecided = f", {m['unreadable']} unreadable"
        if m["unreadable"] and self.source == "recomputed":  # a function has only returned None
            undecided = f", {m['unreadable']} with nothing returned (return 0 to hold)"
        if not self.market.is_basket:
            counts = "{buys} buy, {holds} hold, {sells} sell"
            if any(decision.target for decision in self.decisions):
                counts = "{buys} long, {holds} flat, {sells} short"
            return {"Actions": counts.format(**m) + undecided}
        traded = sum(entry.traded > 0 for entry in self.entries)
        means = self.weights.mean().sort_values(key=abs, ascending=False, kind="stable")
        largest = [f"{symbol} {weight:z.0%}" for symbol, weight in means.head(6).items()]
        if len(means) > len(largest):
            largest.append(f"and {len(means) - len(largest)} more")
        return {
            "Actions": f"traded on {traded} of {len(self.decisions)} days{undecided}",
            "Mean weights": ", ".join(largest),
        }

    def _facts(self) -> dict[str, str]:
        m, calls, index = self.metrics, len(self.calls), self.yardstick.benchmark
        formats = {
            "Total return": "{total_return:z.2f}%",
            "Buy and hold": "{buy_and_hold_return:z.2f}%" if "buy_and_hold_return" in m else "",
            "Benchmark": "{benchmark_return:z.2f}%" if index else "",
            "Daily return": "{daily_mean:z.2f}% ± {daily_std:.2f}%",
            "Sharpe, daily": "{sharpe:z.2f}",
            "Sharpe, annual": "{annual_sharpe:z.2f}",
            "Sortino, daily": "{sortino:z.2f}",
            "Alpha a year, and beta": "{alpha:z.2f}%, {beta:z.2f}",
            "Maximum drawdown": "{max_drawdown:z.2f}%",
            "Mean exposure": "{mean_exposure:.0%}",
            "Turnover": "{turnover:.2f}",
        }
        facts = {key: re.sub("nan%?", "undefined", own.format(**m)) for key, own in formats.items()}
        facts["Benchmark"] += f" ({index.asset})" if index else ""
        facts |= {
            "Fees paid": f"{m['fees_paid']:,.0f} {self.market.currency}",
            **self._activity(),
            "Empty or refused replies": f"{m['withheld']} of {calls}" if calls else "",
            "Parameters": ", ".join(f"{name} {value}" for name, value in self.parameters.items()),
            "Note": self.full_note,
            "Cut-off": self.cutoff_warning,
            "Data": "synthetic" if self.synthetic else "",
            "Source": "supplied" if self.supplied else "",
        }
        return {name: text for name, text in facts.items() if text}

    def __repr__(self) -> str:
        return "\n".join(
            [str(self.labels), *(f"  {k + ':':26}{v}" for k, v in self._facts().items())]
        )

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left">'
        rows = "".join(
            f"<tr>{cell}{name}</td>{cell}{escape(text)}</td></tr>"
            for name, text in self._facts().items()
        )
        return f"<div {NO_MATHS}><b>{escape(str(self.labels))}</b><table>{rows}</table></div>"


def log_of(runs: Sequence[Run]) -> pd.DataFrame:
    """The runs of one window as a plain log, which `fsra.judge` reads like anyone else's.

    It has a row for each run, day and asset. Runs that decide in different forms give holdings.
    """
    import pandas as pd

    if not runs or not all(run.track.shares_window_with(runs[0].track) for run in runs):
        raise InputError("A log holds the runs of one window. Select its asset and its regime.")
    readings = set(map(_reading, runs))
    reading = readings.pop() if len(readings) == 1 else "holdings"
    rows = (row for run in runs for row in _rows(run, _name(run, runs), reading))
    return pd.DataFrame(rows).set_index("date")


def _rows(run: Run, name: str, reading: str) -> Iterator[dict[str, object]]:
    terms = {"fee_rate": run.costs.fee, "starting_share": run.starting_share}
    for day, entry in enumerate(run.entries):
        cash = {"cash": entry.cash if day < len(run.decisions) else None}
        for asset, value in zip(run.track.assets, _values(run, day, reading), strict=True):
            yield {
                "date": entry.day,
                "run": as_text(name),
                "repeat": run.labels.repeat,
                "asset": as_text(asset),
                reading: value,
                **(cash if reading == "holdings" else terms),
                "net_worth": entry.net_worth,
            }


def _reading(run: Run) -> str:
    """The form that says just what it decided. Holdings serve where neither of the others does."""
    traded = [d for d, entry in zip(run.decisions, run.entries, strict=False) if entry.traded]
    if run.market.is_basket:
        has_targets = all(isinstance(d, Allocation) and d.targets is not None for d in traded)
        return "positions" if has_targets else "holdings"
    if not any(decision.target for decision in run.decisions):
        return "trades"
    return "positions" if all(decision.target for decision in traded) else "holdings"


def _values(run: Run, day: int, reading: str) -> Sequence[float | str | None]:
    """One for each asset. An unreadable decision is blank, like the day that ends the window."""
    assets = run.track.assets
    if day == len(run.decisions):
        return [None] * len(assets)
    decision = run.decisions[day]
    if reading == "holdings":
        if run.market.is_basket:
            return [*map(float, run.values[day] / run.asset_prices[day])]
        return [run.entries[day].holdings]
    if decision.action is None:
        return [None] * len(assets)
    if isinstance(decision, Allocation):
        return ["hold"] * len(assets) if decision.targets is None else decision.targets.tolist()
    return [decision.action if decision.target or reading == "trades" else "hold"]


def _name(run: Run, runs: Sequence[Run]) -> str:
    """With its model, and with whichever other labels differ among the runs."""
    labels = run.labels
    differing = (
        getattr(labels, key)
        for key in ("protocol", "study", "regime")
        if any(getattr(other.labels, key) != getattr(labels, key) for other in runs)
    )
    about = ", ".join(filter(None, [labels.model, *differing]))
    return f"{labels.spec} ({about})" if about else str(labels.spec)
