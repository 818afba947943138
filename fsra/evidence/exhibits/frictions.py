"""The same decisions under other fees, with slippage, and a day late."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fsra.errors import InputError
from fsra.report import names
from fsra.report.results import cutoff_flag, model_notes
from fsra.report.table import NoNumber, Table
from fsra.run import Run
from fsra.run.results import Results
from fsra.simulator.paths import Floats, Paths, buy_and_hold, orders, replay
from fsra.study import Study

HIGHEST_FEE = 0.1


def rerun_with(run: Run, fee: Any = None, slippage: float = 0, delay: int = 0) -> Floats:
    """The total return, for one fee or an array of them. No strategy is asked again.

    Slippage moves each fill against the trade by that share of the price, like a higher fee.
    """
    prices, (actions, targets) = Paths.of(run).prices, orders(run)
    fee = np.asarray(run.costs.fee if fee is None else fee) + slippage
    if delay < 0 or slippage < 0 or not ((fee >= 0) & (fee < 1)).all():
        raise InputError(
            "Give a delay of 0 days or more, and costs from 0 to below 1: 0.004 is 0.4%."
        )
    late = np.concatenate([np.full(delay, np.nan), actions])[: len(actions)]
    return replay(prices, late, run.costs, ([False] * delay + targets)[: len(actions)], fee).total


def break_even_fee(run: Run, against: str = "buy_and_hold") -> float | None:
    """The fee at which a run stops beating "buy_and_hold", at the same fee, or "zero".

    None if it does not beat it even for free, and infinity if it still does at 10%.
    """
    if against not in ("buy_and_hold", "zero"):
        raise InputError(f"against is {against!r}. Give 'buy_and_hold' or 'zero'.")
    fees = np.linspace(0, HIGHEST_FEE, 1001)
    lead = rerun_with(run, fees)
    if against == "buy_and_hold":
        lead = lead - buy_and_hold(Paths.of(run).prices, run.costs, fees).total
    if lead[0] <= 1e-9 or lead.min() > 0:
        return None if lead[0] <= 1e-9 else math.inf
    n = int(np.argmax(lead <= 0))
    return float(np.interp(0, [lead[n], lead[n - 1]], [fees[n], fees[n - 1]]))


def _percent(fee: float | None) -> float | str:
    if fee is None:
        return NoNumber("never ahead")
    return NoNumber("above 10") if fee == math.inf else 100 * fee


def frictions_table(
    results: Results,
    study: Study,
    fees: Sequence[float] = (0, 0.001, 0.004, 0.01),
    slippages: Sequence[float] = (0.001, 0.005),
) -> Table:
    records = []
    for run in results.runs:
        record: dict[str, Any] = {"data": names.data_label(study), "asset": run.labels.asset}
        record |= {"regime": run.labels.regime, "strategy": names.run_name(run.labels)}
        record |= {"source": run.source, "return": run.metrics["total_return"]}
        record |= {f"fee_{100 * fee:g}%": float(rerun_with(run, fee)) for fee in fees}
        record |= {f"slippage_{100 * s:g}%": float(rerun_with(run, slippage=s)) for s in slippages}
        record["a_day_late"] = float(rerun_with(run, delay=1))
        record["fee_to_zero"] = _percent(break_even_fee(run, "zero"))
        record["fee_to_buy_and_hold"] = _percent(break_even_fee(run))
        records.append({**record, **cutoff_flag(run)})
    note = (
        "Returns and fees are in percent. Slippage and the delay come on top of the run's costs. "
        "The last two columns are break-even fees: where the return falls to zero, and to that of "
        "buying and holding. The decisions stay as they were made."
    )
    notes = [note, *model_notes(results.runs)]
    notes += [f"Not recorded, and left out: {len(results.missing)} runs."] * bool(results.missing)
    title = names.titled("Fees, slippage and delay", study)
    return Table.plain(
        f"{study.name}_frictions", title, records, notes, ("data", "cutoff", "source")
    )
