"""Published figures of large models, rebuilt from their logs and tested for skill."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from fsra.audit import log_sources
from fsra.audit.log_sources import Figure
from fsra.evidence.judgement import Judgement, judge
from fsra.evidence.supplied import Claim, CurveCheck, check_curve
from fsra.lab.rebuilding import Rebuild
from fsra.run import Run, metrics
from fsra.run.portfolio import PortfolioRun

PLACEBOS = 19_999  # for one asset. Ten tries put the smallest p-value close to the threshold.


@dataclass(frozen=True)
class Audited:
    """A published figure beside what its log gives. Returns are in percent, in its own measure."""

    figure: Figure
    run: Run
    rebuilt_return: float
    late_return: float
    judgement: Judgement
    curve: CurveCheck | None
    alpha_t: float | None

    @property
    def agrees(self) -> bool:
        return Claim.of(self.figure.published_return).agrees(self.rebuilt_return)


def is_log_return(figure: Figure) -> bool:
    """FinMem's figures are sums of position x log return, like InvestorBench's."""
    return figure.source == "finmem"


def _measured(figure: Figure, run: Run) -> float:
    if is_log_return(figure):
        year = run.periods_per_year
        return metrics.investorbench(run.prices, run.positions, year, year)["cr"]
    return run.track.total_return


def _alpha_t(figure: Figure, run: PortfolioRun) -> float:
    """From close to close, as the leaderboard values it, against equal amounts bought at first."""
    by_symbol = log_sources.closes(figure)
    closes = np.array([list(by_symbol[symbol].values()) for symbol in run.track.assets]).T
    units = (run.values / run.asset_prices)[:-1]
    cash = np.array([entry.cash for entry in run.entries[:-1]])
    worth = [run.entries[0].net_worth, *(cash + (units * closes).sum(axis=1))]
    held = [1, *(closes / run.asset_prices[0]).mean(axis=1)]
    return metrics.regression(metrics.daily_returns(worth), metrics.daily_returns(held)).alpha_t


def _judged(runs: Sequence[Run], tries: int, placebos: int | None) -> list[Judgement]:
    """Runs of one window. One that fills several rows of a table is tried only once."""
    distinct = {run.track.held.tobytes(): run for run in reversed(runs)}
    found = judge(distinct.values(), placebos=placebos, trials=tries)
    by_positions = dict(zip(distinct, found, strict=True))
    return [by_positions[run.track.held.tobytes()] for run in runs]


def _audited(figure: Figure, rebuild: Rebuild, judgement: Judgement) -> Audited:
    run, logged = rebuild.run, rebuild.log.worth
    return Audited(
        figure=figure,
        run=run,
        rebuilt_return=_measured(figure, run),
        late_return=_measured(figure, rebuild.a_day_later().run),
        judgement=judgement,
        curve=check_curve(run, logged) if logged else None,
        alpha_t=_alpha_t(figure, run) if isinstance(run, PortfolioRun) else None,
    )


def audit_logs(placebos: int = PLACEBOS) -> list[Audited]:
    """Rebuild the figures that three groups published with their logs, and test each for skill.

    The logs are downloaded, about 18 MB. A figure's tries are the runs of its window, or the
    windows of a lone agent.

    Args:
        placebos: How many the timing test of a single asset draws.

    Returns:
        For each `figure`, its rebuilt `run` and `rebuilt_return`, whether that `agrees`, the
        `late_return` if every entry fills a day later, and its `judgement`.
    """
    log_sources.download_logs()
    figures = log_sources.figures()
    found: list[Audited] = []
    for (source, *_), group in groupby(figures, lambda f: (f.source, f.asset, f.window)):
        own = list(group)
        rebuilds = [log_sources.rebuild_of(figure) for figure in own]
        runs = [rebuild.run for rebuild in rebuilds]
        tries = sum(figure.source == source for figure in figures) if len(own) == 1 else 1
        count = None if isinstance(runs[0], PortfolioRun) else placebos
        found += map(_audited, own, rebuilds, _judged(runs, tries, count))
    return found
