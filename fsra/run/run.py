"""One result: its ledger, what it was, and its metrics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from fsra.errors import InputError
from fsra.market import Decision, Market, Strategy, as_day
from fsra.protocol import Costs
from fsra.run import metrics
from fsra.run.trace import Trace, facts_html

if TYPE_CHECKING:
    import pandas as pd


class Entry(NamedTuple):
    """One day. Net worth is before that day's trade; cash and holdings are after it."""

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
        return held / (held + self.cash)


class Ledger(NamedTuple):
    entries: Sequence[Entry]  # one more than the decisions: the last only values the portfolio
    decisions: Sequence[Decision]


@dataclass(frozen=True)
class Labels:
    """What a run is. `regime` is the name of its window in the study."""

    study: str
    asset: str
    regime: str
    start: str
    end: str
    strategy: str
    variant: str = ""
    model: str = ""
    protocol: str = "described"
    repeat: int = 0

    def __str__(self) -> str:
        what = self.strategy + ("" if self.variant in ("", "full") else f":{self.variant}")
        who = f" with {self.model}" if self.model else ""
        return f"{what}{who} on {self.asset}, {self.start} to {self.end} ({self.protocol})"


@dataclass(frozen=True, repr=False)
class Missing:
    """A run whose replies are not recorded, with the command that records them."""

    labels: Labels
    command: str

    def __repr__(self) -> str:
        return f"{self.labels} is not recorded. Record it with: {self.command}"

    def trace(self, day: date | str | int = 0, show_inputs: bool | None = None) -> Missing:
        """There is no trace, so a notebook shows how to record one."""
        return self


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    labels: Labels
    entries: Sequence[Entry]
    decisions: Sequence[Decision]
    periods_per_year: int = 365
    leading_zero: bool = False
    synthetic: bool = False
    parameters: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    manifest: Mapping[str, Any] = field(default_factory=dict)
    costs: Costs = field(default_factory=Costs)
    market: Market | None = None
    strategy: Strategy | None = None  # if it can be run again without a model

    @property
    def source(self) -> str:
        return "recorded" if self.labels.model else "recomputed"

    @property
    def actions(self) -> list[float | None]:
        """One for each day. None marks an unreadable reply, which traded nothing."""
        return [None if d.action is None else float(d.action) for d in self.decisions]

    @property
    def calls(self) -> list[Any]:
        return [call for decision in self.decisions for call in decision.every_call]

    @cached_property
    def _cutoff(self) -> tuple[str, str]:
        models = {call.request.model.name: call.request.model for call in self.calls}
        start = self.entries[0].day
        for name, model in models.items():
            if model.trained_until and start <= model.trained_until and not self.synthetic:
                return "inside training", (
                    f"{name} was trained on data up to {model.cutoff}, so it may remember a window "
                    "that starts before then."
                )
        for name, model in models.items():
            if model.cutoff is None and not self.synthetic:
                return (
                    "unknown",
                    f"The training cut-off of {name} is unknown: it may remember these days.",
                )
        return ("invented data" if self.synthetic else "after training") * bool(models), ""

    @property
    def cutoff(self) -> str:
        """Where the window starts: "inside training", "after training" or "unknown"."""
        return self._cutoff[0]

    @property
    def cutoff_warning(self) -> str:
        return self._cutoff[1]

    @cached_property
    def metrics(self) -> dict[str, float]:
        traded, read = self.entries[:-1], [action for action in self.actions if action is not None]
        worth = [entry.net_worth for entry in self.entries]
        return {
            **metrics.summarise(worth, self.periods_per_year, self.leading_zero),
            "mean_exposure": fmean(entry.exposure for entry in traded),
            "turnover": sum(entry.traded / entry.net_worth for entry in traded),
            "fees_paid": sum(entry.fees for entry in traded),
            "buys": sum(action > 0 for action in read),
            "holds": read.count(0),
            "sells": sum(action < 0 for action in read),
            "unreadable": len(traded) - len(read),
            "withheld": sum(not call.reply.answer for call in self.calls),
        }

    @property
    def prices(self) -> list[float]:
        return [entry.price for entry in self.entries]

    @property
    def positions(self) -> list[float]:
        """The exposure from each decision until the next."""
        return [entry.exposure for entry in self.entries[:-1]]

    @property
    def ledger(self) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.entries).assign(exposure=[e.exposure for e in self.entries])
        return frame.set_index(pd.DatetimeIndex(frame.pop("day")))

    def days_changed(self, other: Run) -> int:
        """On how many days this run's action is not the other's."""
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
        return Trace(
            self.decisions[n],
            f"{self.labels}: {self.entries[n].day}" + ", synthetic data" * self.synthetic,
            self.synthetic if show_inputs is None else show_inputs,
        )

    def _facts(self) -> dict[str, str]:
        m, counts = self.metrics, "{buys} buy, {holds} hold, {sells} sell"
        if any(decision.target for decision in self.decisions):
            counts = "{buys} long, {holds} flat, {sells} short"
        facts = {
            "Total return": f"{m['total_return']:z.2f}%",
            "Daily return": f"{m['daily_mean']:z.2f}% ± {m['daily_std']:.2f}%",
            "Sharpe, daily": f"{m['sharpe']:z.2f}",
            "Sharpe, annual": f"{m['annual_sharpe']:z.2f}",
            "Maximum drawdown": f"{m['max_drawdown']:z.2f}%",
            "Mean exposure": f"{m['mean_exposure']:.0%}",
            "Turnover": f"{m['turnover']:.2f}",
            "Fees paid": f"{m['fees_paid']:,.0f} {self.market.currency if self.market else 'USD'}",
            "Actions": (counts + ", {unreadable} unreadable").format(**m),
        }
        if self.calls:
            facts["Empty or refused replies"] = f"{m['withheld']} of {len(self.calls)}"
        notes = {
            "Parameters": ", ".join(f"{name} {value}" for name, value in self.parameters.items()),
            "Note": self.note,
            "Cut-off": self.cutoff_warning,
            "Data": "synthetic" if self.synthetic else "",
        }
        facts = {name: text.replace("nan", "undefined") for name, text in facts.items()}
        return facts | {name: text for name, text in notes.items() if text}

    def __repr__(self) -> str:
        return "\n".join(
            [str(self.labels), *(f"  {k + ':':26}{v}" for k, v in self._facts().items())]
        )

    def _repr_html_(self) -> str:
        return facts_html(str(self.labels), self._facts())
