"""The same decisions under other fees, with slippage, and a day late.

No agent is asked again, and rules keep their parameters. Slippage is a fixed share of the price, so
it acts as a higher fee.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fsra.errors import InputError
from fsra.market import Floats
from fsra.report import Table, names
from fsra.report.exhibit import model_notes
from fsra.run import Run
from fsra.run.results import Results
from fsra.run.track import HasTrack, Track
from fsra.simulator.many import compounded, held, refilled
from fsra.study import Study

HIGHEST_FEE = 0.1


def _kept(track: Track, fees: Floats) -> Floats:
    """The share of net worth that each fee leaves, where one asset is traded to targets.

    A trade from the position d to w keeps (1 + s f d) / (1 + s f w), where s is the sign of w - d.
    """
    w, moves = track.held[:, 0], track.moves[:, 0]
    d = np.append(track.costs.starting_share, (w * (1 + moves) / (1 + w * moves))[:-1])
    before, after = (np.sign(w - d) * [d, w])[:, np.abs(w - d) > 1e-9]
    shares = (1 + np.outer(before, fees)) / (1 + np.outer(after, fees))
    kept: Floats = np.maximum(shares, 0).prod(axis=0)
    return kept


def _growths(run: HasTrack, fees: Floats) -> Floats:
    """The final net worth at each fee, from a start of 100. Targets need no loop over the days."""
    track = run.track
    decisions = run.decisions if isinstance(run, Run) else []
    by_targets = all(own.target or not own.action for own in decisions)
    is_plain = track.held.shape[1] == 1 and not (track.costs.gas or track.ruined_on)
    if by_targets and is_plain and np.abs(track.held).max() * fees.max() < 1:
        free = 100 + compounded(track.held[:, 0] * track.moves[:, 0])
        return free * _kept(track, fees)
    return 100 + refilled(run, fees)


def rerun_with(run: HasTrack, fee: Any = None, slippage: float = 0, delay: int = 0) -> Floats:
    """Fill the same decisions under other costs. No strategy is asked again.

    Args:
        run: A run of one asset or many, or a track, whose positions are then taken as targets.
        fee: A share of each trade, or an array of them. The default is the run's own.
        slippage: The share of the price by which each fill moves against the trade.
        delay: The days by which each decision is filled late.

    Returns:
        The total return in percent, in the shape of `fee`. At the run's own fee it is the run's.
    """
    track = Track.of(run)
    fee = np.asarray(track.costs.fee if fee is None else fee) + slippage
    if delay < 0 or slippage < 0 or not ((fee >= 0) & (fee < 1)).all():
        raise InputError(
            "Give a delay of 0 days or more, and costs from 0 to below 1: 0.004 is 0.4%."
        )
    growths = _growths(run, np.append(track.costs.fee, () if delay else fee))
    found = 100 + refilled(run, fee, delay) if delay else growths[1:].reshape(fee.shape)
    # What a refill cannot know, such as the costs inside a log's own cash, stays as it was.
    return found * ((100 + track.total_return) / growths[0] if growths[0] > 0 else 1.0) - 100


def break_even_fee(run: HasTrack, against: str = "buy_and_hold") -> float | None:
    """Find the fee at which a run's lead is gone.

    Args:
        run: A run, or a track with positions.
        against: "buy_and_hold", which pays the same fee, or "zero".

    Returns:
        A share of each trade. None if it has no lead even for free, and infinity if it still has
        one at 10%.
    """
    if against not in ("buy_and_hold", "zero"):
        raise InputError(f"against is {against!r}. Give 'buy_and_hold' or 'zero'.")
    fees = np.linspace(0, HIGHEST_FEE, 1001)
    lead = rerun_with(run, fees) - (held(run, fees) if against == "buy_and_hold" else 0)
    if lead[0] <= 1e-9:
        return None
    if lead.min() > 0:
        return math.inf
    n = int(np.argmax(lead <= 0))
    return float(np.interp(0, [lead[n], lead[n - 1]], [fees[n], fees[n - 1]]))


def _percent(fee: float | None) -> float | str:
    if fee is None:
        return "never ahead"
    return f"above {100 * HIGHEST_FEE:g}" if fee == math.inf else 100 * fee


def frictions_table(
    results: Results,
    study: Study,
    fees: Sequence[float] = (0, 0.001, 0.004, 0.01),
    slippages: Sequence[float] = (0.001, 0.005),
) -> Table:
    """Show each run's return at other fees, with slippage and a day late.

    Args:
        results: From `Lab.run`. Runs that are not recorded are left out, and counted in a note.
        study: The study that they were run in.
        fees: Shares of each trade.
        slippages: Shares of the price, on top of each run's own costs.

    Returns:
        A row for each run, with returns and break-even fees in percent.
    """
    costs = [f"fee_{100 * fee:g}%" for fee in fees]
    costs += [f"slippage_{100 * slippage:g}%" for slippage in slippages]
    records = []
    for run in results.runs:
        measures: dict[str, float | str] = {"return": run.metrics["total_return"]}
        totals = rerun_with(run, [*fees, *(run.costs.fee + own for own in slippages)])
        measures |= zip(costs, totals.tolist(), strict=True)
        measures["a_day_late"] = float(rerun_with(run, delay=1))
        measures["fee_to_zero"] = _percent(break_even_fee(run, "zero"))
        measures["fee_to_buy_and_hold"] = _percent(break_even_fee(run))
        record = run.record("asset", "regime", "strategy", **measures)
        records.append(record | {"strategy": names.run_name(run.labels)})
    note = (
        "Returns and fees are in percent. Slippage and the delay come on top of the run's costs. "
        "The last two columns are break-even fees: where the return falls to zero, and to that of "
        "buying and holding. The decisions stay as they were made."
    )
    notes = [note, *model_notes(results.runs)]
    if results.missing:
        notes.append(f"Not recorded, and left out: {len(results.missing)} runs.")
    name, title = f"{study.name}_frictions", "Fees, slippage and delay"
    hidden = ("cutoff", "source", "note")
    return Table(name, title, records, notes, data=names.data_label(study), hide=hidden)
