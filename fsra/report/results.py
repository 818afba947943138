"""A paper's table of results: printed numbers beside ours under each protocol."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fsra.protocol import PROTOCOLS
from fsra.report import names, printed
from fsra.report.exhibit import model_notes
from fsra.report.layout import Layout, matches
from fsra.report.printed import KINDS, PAPERS, Row, where
from fsra.report.settings import settings_notes
from fsra.report.table import Cell, Table
from fsra.run import NOT_RECORDED, Missing, Run
from fsra.run.metrics import PRINTED
from fsra.run.results import Results
from fsra.study import Study

if TYPE_CHECKING:
    import pandas as pd

_ABLATIONS = ("agent_ablation", "reflection", "input_ablation")
_KEY = ("regime", "strategy", "variant", "model")
HEAD = ("asset", *_KEY, "protocol", "repeat")  # the labels that begin a row of results


def our_records(results: Results) -> list[dict[str, Any]]:
    """One record for each run. An ablation is also compared, day by day, with its full agent."""
    return [
        item.record(*HEAD)
        if isinstance(item, Missing)
        else item.record(*HEAD, **item.metrics, **days_changed(item, results))
        for item in results
    ]


def days_changed(run: Run, results: Results) -> dict[str, int]:
    full = results.full_agent_of(run) if run.calls else None
    return {"days_changed": run.days_changed(full)} if full else {}


def decreases(records: Sequence[Row]) -> list[dict[str, Any]]:
    """What each full agent loses without reflection, as in the paper's Table 7."""
    found = []
    for full in where(records, variant="full"):
        same = {k: full[k] for k in ("asset", "regime", "strategy", "model", "protocol", "repeat")}
        for less in where(records, **same, variant="no_reflection"):
            record = {**same, "variant": "decrease", "source": NOT_RECORDED, "note": less["note"]}
            if NOT_RECORDED not in (full["source"], less["source"]):
                record |= {m: full[m] - less[m] for m in ("total_return", "sharpe")}
                record["source"] = full["source"]
            found.append(record)
    return found


def results_table(results: Results, study: Study, asset: str, kind: str = "main") -> Table:
    """One asset's results, beside the paper's printed table if the study has one.

    Args:
        results: From `Lab.run`. Repeats of a strategy are shown as their mean and spread.
        study: The study that they were run in.
        asset: The symbol.
        kind: Which printed table it is: "main", "single_llm", "agent_ablation", "reflection",
            "cryptotrade" or "input_ablation".

    Returns:
        A table with a section for each window. Returns are in percent, and Sharpe ratios daily.
    """
    results = results.select(asset=asset)
    ours = our_records(results)
    if kind == "reflection":
        ours += decreases(ours)
    number = printed.table_number(kind, study, asset)
    about = KINDS[kind]
    regimes = list(dict.fromkeys(record["regime"] for record in ours))
    theirs = [
        {**{k: row[k] for k in _KEY}, "asset": asset, "protocol": "", "source": "printed"}
        | {m: row[m] for m in PRINTED}
        | {"note": printed.reason(row)}
        for row in where(printed.published(), paper=about.paper, table=number)
        if row["regime"] in regimes
    ]
    name = f"{study.name}_{kind}_{asset}"
    title = f"{about.title}, {asset}"
    if number:
        name = f"{about.paper}_table_{number}"
        title = f"{title} ({PAPERS[about.paper]}'s Table {number})"
    alone = study.is_own and len({record["protocol"] for record in ours}) == 1
    layout = Layout([*theirs, *ours], kind in _ABLATIONS, alone)
    windows = {item.labels.regime: f"{item.labels.start} to {item.labels.end}" for item in results}
    rows: list[Sequence[Cell] | str] = []
    for regime in regimes:
        rows += [f"{regime.capitalize()}, {windows[regime]}", *layout.section(regime)]
    head = {"data": names.data_label(study), "asset": asset}
    blank = dict.fromkeys((*HEAD, "source")) | dict.fromkeys(PRINTED, math.nan)
    records = [{**head, **blank, **record} for record in [*ours, *theirs]]
    if layout.ablation:  # so that `frame` has this column even where no run is recorded
        records = [{**r, "days_changed": r.get("days_changed", math.nan)} for r in records]
    notes = [*layout.notes(), *names.asset_notes(study, [asset]), *model_notes(results.runs)]
    if study.is_own:
        notes += settings_notes(results.runs)
    caption = names.titled(title, study)
    columns = layout.columns()
    daily = [number for number, (_, heading) in enumerate(columns) if heading == "Daily %"]
    return Table(
        name,
        caption,
        records,
        columns,
        rows,
        notes,
        joined=[1],
        unshown=[2],
        unprinted=daily if len(daily) > 1 else (),
    )


def reproduced(tables: Iterable[Table]) -> pd.DataFrame:
    """Which printed rows equal ours in every metric, at the two decimals that are printed.

    Args:
        tables: From `results_table`.

    Returns:
        A row for each printed one: its asset, regime and strategy, and under "released" and
        "described" whether it equals our row of that protocol.
    """
    import pandas as pd

    records = [record for table in tables for record in table.records]
    keys = ("asset", "regime", "strategy")
    rows = []
    for theirs in where(records, source="printed"):
        same = {key: theirs[key] for key in keys}
        ours = {protocol: where(records, **same, protocol=protocol) for protocol in PROTOCOLS}
        rows.append(same | {protocol: matches(theirs, own) for protocol, own in ours.items()})
    return pd.DataFrame(rows, columns=[*keys, *PROTOCOLS])
