"""Runs and verdicts on standard output, as text or as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean, stdev
from typing import Any

from fsra.evidence import Comparison, Verdict
from fsra.report.tables import Table, finite
from fsra.run import Run

_STRATEGY = ("strategy", "variant", "model")


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    """A verdict's sentences and rows."""
    return {"sentences": verdict.sentences, "rows": verdict.table.to_dicts()}


def _rows_about(run: Run, table: Table, *labels: str) -> list[dict[str, Any]]:
    rows = table.to_dicts()
    return [row for row in rows if all(row[key] == getattr(run.labels, key) for key in labels)]


def run_json(
    run: Run,
    verdicts: Sequence[Verdict] = (),
    summary: Table | None = None,
    comparison: Comparison | None = None,
    recall: Table | None = None,
) -> dict[str, Any]:
    """A run's figures, actions and labels, with what each of the findings says of it."""
    found = {
        **finite(run.metrics),
        "actions": run.actions,
        **asdict(run.labels),
        "source": run.source,
        "synthetic": run.synthetic,
        "parameters": dict(run.parameters),
        "costs": run.costs.stored(),
        "cutoff": run.cutoff,
        "note": run.full_note,
        **({"weights": run.weights.to_dict("list")} if run.market.is_basket else {}),
        **run.yardstick.stored(),
    }
    for verdict in verdicts:
        if _rows_about(run, verdict.table, "asset", "regime"):
            found.setdefault("verdict", verdict_json(verdict))
    if summary and (rows := _rows_about(run, summary, *_STRATEGY)):
        found["summary"] = rows[0]
    if comparison:
        found["comparison"] = _rows_about(run, comparison.table, *_STRATEGY)
    if recall and run.labels.strategy == "recall_probe":
        repeats = _rows_about(run, recall, "asset", "regime", "model")
        found["recall"] = repeats[min(run.labels.repeat, len(repeats) - 1)]
    return found


def print_backtest(runs: Sequence[Run], verdicts: Sequence[Verdict], as_json: bool) -> None:
    """Print one run, or its repeats with their means and spread."""
    summary = run_json(runs[0], verdicts)
    if len(runs) > 1:
        columns = {name: [run.metrics[name] for run in runs] for name in runs[0].metrics}
        summary |= finite({name: fmean(values) for name, values in columns.items()})
        spreads = {name: stdev(own) for name, own in columns.items() if summary[name] is not None}
        summary["spread"] = dict.fromkeys(columns) | spreads
        summary["repeats"] = [run_json(run) for run in runs]
    if as_json:
        print(json.dumps(summary))
        return
    print(*runs, *verdicts, sep="\n\n")
    if len(runs) > 1:
        mean, spread = summary["total_return"], summary["spread"]["total_return"]
        print(f"\nTotal return over {len(runs)} runs: mean {mean:z.2f}%, sd {spread:.2f}.")
