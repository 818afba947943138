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


def _as_json(run: Run) -> dict[str, Any]:
    about = {**asdict(run.labels), "source": run.source, "synthetic": run.synthetic}
    return {
        **finite(run.metrics),
        "actions": run.actions,
        **about,
        "parameters": dict(run.parameters),
        "costs": run.costs.stored(),
        "cutoff": run.cutoff,
        "note": run.full_note,
        **({"weights": run.weights.to_dict("list")} if run.market.is_basket else {}),
        **run.yardstick.stored(),
    }


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    """A verdict's sentences and rows."""
    return {"sentences": verdict.sentences, "rows": verdict.table.to_dicts()}


def _judged(run: Run, verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """The run with the verdict on its window, if there is one."""
    for verdict in verdicts:
        first = verdict.table.to_dicts()[0]
        if (first["asset"], first["regime"]) == (run.labels.asset, run.labels.regime):
            return {**_as_json(run), "verdict": verdict_json(verdict)}
    return _as_json(run)


def print_runs(runs: Sequence[Run], verdicts: Sequence[Verdict], as_json: bool) -> None:
    """Print each run, and the verdicts on their windows."""
    if as_json:
        print(json.dumps([_judged(run, verdicts) for run in runs]))
    elif runs:
        print(*runs, *verdicts, sep="\n\n")


def _rows_about(run: Run, table: Table, *labels: str) -> list[dict[str, Any]]:
    rows = table.to_dicts()
    return [row for row in rows if all(row[key] == getattr(run.labels, key) for key in labels)]


def print_study_json(
    runs: Sequence[Run],
    verdicts: Sequence[Verdict],
    comparison: Comparison | None,
    summary: Table | None,
    recall: Table | None,
) -> None:
    """Print a list of runs, each with its rows of the summary and the comparison, or its score."""
    found = []
    for run in runs:
        own = _judged(run, verdicts)
        if summary and (rows := _rows_about(run, summary, *_STRATEGY)):
            own["summary"] = rows[0]
        if comparison:
            own["comparison"] = _rows_about(run, comparison.table, *_STRATEGY)
        if recall and run.labels.strategy == "recall_probe":
            repeats = _rows_about(run, recall, "asset", "regime", "model")
            own["recall"] = repeats[min(run.labels.repeat, len(repeats) - 1)]
        found.append(own)
    print(json.dumps(found))


def print_backtest(runs: Sequence[Run], verdicts: Sequence[Verdict], as_json: bool) -> None:
    """Print one run, or its repeats with their means and spread."""
    summary = _judged(runs[0], verdicts)
    if len(runs) > 1:
        columns = {name: [run.metrics[name] for run in runs] for name in runs[0].metrics}
        summary |= finite({name: fmean(values) for name, values in columns.items()})
        summary["spread"] = {
            n: None if summary[n] is None else stdev(v) for n, v in columns.items()
        }
        summary["repeats"] = [_as_json(run) for run in runs]
    if as_json:
        print(json.dumps(summary))
        return
    print_runs(runs, verdicts, as_json=False)
    if len(runs) > 1:
        mean, spread = summary["total_return"], summary["spread"]["total_return"]
        print(f"\nTotal return over {len(runs)} runs: mean {mean:z.2f}%, sd {spread:.2f}.")
