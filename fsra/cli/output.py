"""Runs and verdicts on standard output, as text or as JSON."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean, stdev
from typing import Any

from fsra.evidence import Comparison, Verdict
from fsra.report import Table
from fsra.run import Run
from fsra.run.portfolio import PortfolioRun


def _finite(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values.items()
    }


def _as_json(run: Run) -> dict[str, Any]:
    about = {**asdict(run.labels), "source": run.source, "synthetic": run.synthetic}
    return {
        **_finite(run.metrics),
        "actions": run.actions,
        **about,
        "parameters": dict(run.parameters),
        "costs": run.costs.stored(),
        "cutoff": run.cutoff,
        "note": run.full_note,
        **({"weights": run.weights.to_dict("list")} if isinstance(run, PortfolioRun) else {}),
    }


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    return {"sentences": verdict.sentences, "rows": [*map(_finite, verdict.table.records)]}


def _judged(run: Run, verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """The run with the verdict on its window, if there is one."""
    for verdict in verdicts:
        first = verdict.table.records[0]
        if (first["asset"], first["regime"]) == (run.labels.asset, run.labels.regime):
            return {**_as_json(run), "verdict": verdict_json(verdict)}
    return _as_json(run)


def print_runs(runs: Sequence[Run], verdicts: Sequence[Verdict], as_json: bool) -> None:
    if as_json:
        print(json.dumps([_judged(run, verdicts) for run in runs]))
    elif runs:
        print(*runs, *verdicts, sep="\n\n")


def _rows_about(run: Run, table: Table) -> list[dict[str, Any]]:
    keys = ("strategy", "variant", "model")
    rows = (row for row in table.records if all(row[k] == getattr(run.labels, k) for k in keys))
    return [*map(_finite, rows)]


def print_study_json(
    runs: Sequence[Run],
    verdicts: Sequence[Verdict],
    comparison: Comparison | None,
    summary: Table | None,
) -> None:
    """A list of runs, each with its strategy's row of the summary and rows of the comparison."""
    found = []
    for run in runs:
        own = _judged(run, verdicts)
        if summary:
            own["summary"] = _rows_about(run, summary)[0]
        if comparison:
            own["comparison"] = _rows_about(run, comparison.table)
        found.append(own)
    print(json.dumps(found))


def print_backtest(runs: Sequence[Run], verdicts: Sequence[Verdict], as_json: bool) -> None:
    """One run, or its repeats with their means and spread."""
    summary = _judged(runs[0], verdicts)
    if len(runs) > 1:
        columns = {name: [run.metrics[name] for run in runs] for name in runs[0].metrics}
        summary |= _finite({name: fmean(values) for name, values in columns.items()})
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
