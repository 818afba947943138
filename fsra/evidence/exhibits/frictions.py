"""The same decisions under other fees, with slippage, and a day late."""

import math
from collections.abc import Sequence

from fsra.evidence.refills import HIGHEST_FEE, break_even_fee, rerun_with
from fsra.report import names
from fsra.report.exhibit import model_notes
from fsra.report.table import NoNumber, Table
from fsra.run.results import Results
from fsra.study import Study


def _percent(fee: float | None) -> float | str:
    if fee is None:
        return NoNumber("never ahead")
    return NoNumber(f"above {100 * HIGHEST_FEE:g}") if fee == math.inf else 100 * fee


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
    records = []
    for run in results.runs:
        measures: dict[str, float | str] = {"return": run.metrics["total_return"]}
        measures |= {f"fee_{100 * fee:g}%": float(rerun_with(run, fee)) for fee in fees}
        measures |= {f"slippage_{100 * s:g}%": float(rerun_with(run, None, s)) for s in slippages}
        measures["a_day_late"] = float(rerun_with(run, delay=1))
        measures["fee_to_zero"] = _percent(break_even_fee(run, "zero"))
        measures["fee_to_buy_and_hold"] = _percent(break_even_fee(run))
        record = run.record("asset", "regime", "strategy", **measures)
        records.append(
            {"data": names.data_label(study), **record, "strategy": names.run_name(run.labels)}
        )
    note = (
        "Returns and fees are in percent. Slippage and the delay come on top of the run's costs. "
        "The last two columns are break-even fees: where the return falls to zero, and to that of "
        "buying and holding. The decisions stay as they were made."
    )
    notes = [note, *model_notes(results.runs)]
    if results.missing:
        notes.append(f"Not recorded, and left out: {len(results.missing)} runs.")
    title = names.titled("Fees, slippage and delay", study)
    hidden = ("data", "cutoff", "source", "note")
    return Table.plain(f"{study.name}_frictions", title, records, notes, hidden)
