"""InvestorBench's table: its metrics without fees, beside the same decisions with ours."""

from typing import Any

from fsra.report import names
from fsra.report.results import HEAD, NOT_RECORDED, days_changed, model_notes
from fsra.report.table import Cell, Table, as_text
from fsra.run import Missing, Run, metrics
from fsra.run.results import Results
from fsra.study import Study

_THEIRS, _OURS, _HELD = "InvestorBench's metrics, no fees", "With fees", "Position"
_COLUMNS = {
    "cr": (_THEIRS, "CR %"),
    "sr": (_THEIRS, "SR"),
    "av": (_THEIRS, "AV %"),
    "mdd": (_THEIRS, "MDD %"),
    "total_return": (_OURS, "Return %"),
    "turnover": (_OURS, "Turnover"),
    "mean_exposure": (_HELD, "Mean"),
    "cr_from_exposure": (_HELD, "CR of the mean"),
    "actions": (_HELD, "L/F/S/U"),
    "days_changed": (_HELD, "Days changed"),
}
_NOTE = (
    "Numbers are recomputed, or recorded where a model is named. "
    "CR is a sum of log returns, and Return a simple one. CR of the mean is what the mean position "
    "earns if it is held throughout; the rest is timing. L/F/S/U counts long, flat, short and "
    "unreadable decisions. Days changed: on how many days the decision is not the full agent's."
)


def investorbench_metrics(run: Run) -> dict[str, float]:
    """As the released evaluator computes them."""
    year = run.periods_per_year
    return metrics.investorbench(run.prices, run.positions, year, year)


def _record(item: Run | Missing, results: Results) -> dict[str, Any]:
    if isinstance(item, Missing):
        return item.record(*HEAD)
    steady = [item.metrics["mean_exposure"]] * len(item.decisions)
    return item.record(
        *HEAD,
        **investorbench_metrics(item),
        **item.metrics,
        cr_from_exposure=metrics.investorbench(item.prices, steady, 1, 1)["cr"],
        **days_changed(item, results),
    )


def _cells(record: dict[str, Any]) -> list[Cell]:
    shown = dict(record)
    if record["source"] == NOT_RECORDED:
        shown["cr"] = NOT_RECORDED
    else:
        shown["actions"] = "{buys}/{holds}/{sells}/{unreadable}".format(**record)
    name = names.strategy_name(record["strategy"], record["variant"].replace("long_short", ""))
    texts = (name, record["model"], record["source"], *(as_text(shown.get(k)) for k in _COLUMNS))
    return [Cell(text) for text in texts]


def investorbench_table(results: Results, study: Study) -> Table:
    """Show long, flat or short strategies under InvestorBench's metrics and under ours.

    Args:
        results: From `Lab.run`.
        study: The study that they were run in.

    Returns:
        A section for each asset and window. Its metrics leave fees out, and ours charge them.
    """
    records, rows = [], list[Any]()
    for asset, regime in dict.fromkeys((i.labels.asset, i.labels.regime) for i in results):
        own = results.select(asset=asset, regime=regime)
        found, first = [_record(item, own) for item in own], own.items[0].labels
        title = names.asset_name(study, asset)
        rows += [f"{title}, {regime}, {first.start} to {first.end}", *map(_cells, found)]
        records += [{"data": names.data_label(study), **record} for record in found]
    notes = [_NOTE, *names.asset_notes(study, results.assets), *model_notes(results.runs)]
    if results.missing:
        command = results.missing[0].command
        notes.append(f"Record the first that is missing with: {command} (the CSV has each one's)")
    columns = [("", "Strategy"), ("", "Model"), ("", "Ours"), *_COLUMNS.values()]
    title = names.titled(f"Long, flat or short: {study.title}", study)
    return Table(
        f"{study.name}_positions", title, records, columns, rows, notes, joined=[1], unshown=[2]
    )
