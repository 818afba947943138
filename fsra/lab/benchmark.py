"""`--benchmark` and `--risk-free`: read them, and give each result its yardstick."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from fsra.data.market import read_market
from fsra.errors import InputError
from fsra.market import Market, Window
from fsra.run import Missing, Run, Track, metrics
from fsra.run.metrics import Yardstick, yearly_rate
from fsra.simulator.many import benchmark_of

Result = TypeVar("Result", bound=Run | Track | Missing)
_FOR_ANY_FILE = ("day_first", "decimal", "timezone", "keep", "real_moves")
_CURE = (
    " Most options apply only to the traded prices, so it is simplest to save the benchmark alone, "
    "with the columns date (as 2024-03-05), open and close."
)


class Measure:
    """A benchmark and a risk-free rate, to measure results against.

    Args:
        benchmark: A file or a DataFrame of prices, or a `Market`. A file is read like the traded
            asset's, so that both are priced at the open or both at the close.
        risk_free: A yearly rate, as "4%" or 0.04. It enters the Sharpe and Sortino ratios, and
            alpha.
        **hints: Those of `read_market`. The few that hold for any file serve the benchmark's.
    """

    def __init__(
        self, benchmark: Any = None, risk_free: float | str | None = None, **hints: Any
    ) -> None:
        self.benchmark = Path(benchmark) if isinstance(benchmark, str) else benchmark
        self.risk_free = 0.0 if risk_free is None else yearly_rate(risk_free)
        self._hints = {name: own for name, own in hints.items() if name in _FOR_ANY_FILE}
        self._read: dict[tuple[str, str], Market] = {}

    @property
    def name(self) -> str:
        """A word for the benchmark, for the name of a folder."""
        own = self.benchmark
        if isinstance(own, Market):
            return own.asset
        return own.stem if isinstance(own, Path) else "prices"

    def _yardstick(self, kind: str, timing: str) -> Yardstick:
        if self.benchmark is None or isinstance(self.benchmark, Market):
            return Yardstick(self.benchmark, self.risk_free)
        if (kind, timing) not in self._read:
            source = self.benchmark
            try:
                market = read_market(source, kind=kind, timing=timing, **self._hints)
            except InputError as error:
                is_absent = isinstance(source, Path) and not source.exists()
                raise InputError(f"The benchmark: {error}{'' if is_absent else _CURE}") from None
            self._read[kind, timing] = market
        return Yardstick(self._read[kind, timing], self.risk_free)

    def check(self, market: Market, window: Window) -> None:
        """Refuse a benchmark that does not cover a window, before anything is paid for."""
        if self.benchmark is not None:
            days = market.days[market.index(window.start) : market.index(window.end) + 1]
            self._yardstick(market.kind, market.timing).prices(days)

    def of(self, result: Result, timing: str = "close") -> Result:
        """The same result, measured against these.

        Args:
            result: A run or a track. One that is missing is returned as it is.
            timing: When in the day a track is valued. A run knows that.
        """
        own: Any = result
        if isinstance(own, Missing) or (self.benchmark is None and not self.risk_free):
            return result
        track = own.track
        kind = "cryptocurrency" if track.periods_per_year == 365 else "index"
        yardstick = self._yardstick(kind, own.market.timing if isinstance(own, Run) else timing)
        if yardstick.benchmark:
            yardstick.prices(track.days)
            if (held := benchmark_of(track)) is not None:
                yardstick = replace(yardstick, held_return=metrics.total_return(held))
        if isinstance(own, Run):
            manifest = {**own.manifest, **yardstick.stored()}
            own = replace(own, manifest=manifest, caveats=(*own.caveats, *yardstick.notes))
        else:
            own = replace(own, notes=(*own.notes, *yardstick.notes))
        measured: Result = replace(own, yardstick=yardstick)
        return measured
