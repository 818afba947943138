"""A paper's table of results: printed numbers beside ours under each protocol."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from string import ascii_lowercase
from typing import Any

from fsra.baselines.forecasters import NETWORKS
from fsra.report import names, printed
from fsra.report.exhibit import model_notes
from fsra.report.printed import KINDS, PAPERS, Row, where
from fsra.report.table import Cell, NoNumber, Table
from fsra.run import NOT_RECORDED, Missing, Run
from fsra.run.metrics import PRINTED
from fsra.run.results import Results
from fsra.study import Study

_ABLATIONS = ("agent_ablation", "reflection", "input_ablation")
_BLOCKS = {"printed": "Printed", "released": "Ours, as released", "described": "Ours, as described"}
_HEADINGS = {
    "total_return": "Return %",
    "daily_mean": "Daily %",
    "sharpe": "Sharpe",
    "actions": "B/H/S/U",
    "days_changed": "Days changed",
}
_COUNTS = ("buys", "holds", "sells", "unreadable")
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


def cutoff_flag(run: Run) -> dict[str, str]:
    return {"cutoff": run.cutoff} if run.calls else {}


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
        title = f"{PAPERS[about.paper]} Table {number}: {title}"
    layout = _Layout([*theirs, *ours], kind in _ABLATIONS)
    windows = {item.labels.regime: f"{item.labels.start} to {item.labels.end}" for item in results}
    rows: list[Sequence[Cell] | str] = []
    for regime in regimes:
        rows += [f"{regime.capitalize()}, {windows[regime]}", *layout.section(regime)]
    head = {"data": names.data_label(study), "asset": asset}
    order = dict.fromkeys((*HEAD, "source"))
    records = [{**head, **order, **record} for record in [*ours, *theirs]]
    notes = [*layout.notes(), *names.asset_notes(study, [asset]), *model_notes(results.runs)]
    return Table(name, names.titled(title, study), records, layout.columns(), rows, notes)


def _block(record: Row) -> str:
    return str(record["protocol"] or "printed")


@dataclass
class _Layout:
    records: Sequence[Row]
    ablation: bool
    _notes: dict[str, str] = field(default_factory=dict)
    _command: str = ""

    def _fields(self) -> list[tuple[str, str]]:
        """Each column of numbers: its block, such as "printed", and its measure."""
        fields = []
        for block in dict.fromkeys([*_BLOCKS, *map(_block, self.records)]):
            own = [record for record in self.records if _block(record) == block]
            if not own:
                continue
            shown = ["total_return", *([] if self.ablation else ["daily_mean"]), "sharpe"]
            if any(record["source"] == "recorded" or record.get("unreadable") for record in own):
                shown += ["actions", *(["days_changed"] if self.ablation else [])]
            fields += [(block, name) for name in shown]
        return fields

    def columns(self) -> list[tuple[str, str]]:
        measures = [(_BLOCKS.get(block, block), _HEADINGS[name]) for block, name in self._fields()]
        return [("", "Strategy"), ("", "Model"), ("", "Ours"), *measures]

    def section(self, regime: str) -> list[list[Cell]]:
        lines: dict[tuple[str, ...], list[Row]] = {}
        for record in where(self.records, regime=regime):
            # A printed forecaster names no library, and belongs on the same line as ours.
            model = "" if record["strategy"] in NETWORKS else record["model"]
            lines.setdefault((record["strategy"], record["variant"], model), []).append(record)
        order = [*names.STRATEGIES, *(key[0] for key in lines)]
        keys = sorted(lines, key=lambda key: order.index(key[0]))
        columns = [self._column([lines[key] for key in keys], *place) for place in self._fields()]
        rows = []
        for (strategy, variant, model), *cells in zip(keys, *columns, strict=True):
            sources = {record["source"] for record in lines[strategy, variant, model]} - {"printed"}
            source = "recorded" if "recorded" in sources else min(sources, default="")
            rows.append(
                [Cell(names.strategy_name(strategy, variant)), Cell(model), Cell(source), *cells]
            )
        return rows

    def _column(self, lines: Sequence[Sequence[Row]], block: str, name: str) -> list[Cell]:
        groups = [[record for record in line if _block(record) == block] for line in lines]
        values = [mean_of(group, name) for group in groups]
        ranked = [
            round(value, 2) if value is not None and group[0]["variant"] != "decrease" else math.nan
            for value, group in zip(values, groups, strict=True)
        ]
        top = sorted({value for value in ranked if not math.isnan(value)}, reverse=True)
        marks = {}
        if name in PRINTED and len(top) > 1:
            marks = {top[0]: "best", top[1]: "second"}
        return [
            Cell(
                _text(group, name),
                marks.get(value, ""),
                self._note(group) if name == "total_return" else "",
            )
            for group, value in zip(groups, ranked, strict=True)
        ]

    def _note(self, group: Sequence[Row]) -> str:
        if not group or not group[0]["note"]:
            return ""
        note = group[0]["note"]
        if group[0]["source"] == NOT_RECORDED:  # one command stands for them all
            self._command = self._command or note
            note = (
                f"Record the first of these with: {self._command} (the CSV file has each one's "
                "command)"
            )
        laps, letter = divmod(len(self._notes), 26)
        return self._notes.setdefault(note, ascii_lowercase[letter] * (laps + 1))

    def notes(self) -> list[str]:
        shown = {name for _, name in self._fields()}
        general = ["Bold is the best in its column and window, and underlined the runner-up."]
        if "actions" in shown:
            general.append(
                "B/H/S/U counts buys, holds, sells and unreadable replies, which trade nothing."
            )
        if "days_changed" in shown:
            general.append("Days changed: on how many days the action is not the full agent's.")
        if any(record.get("repeat") for record in self.records):
            general.append(
                "Repeated runs show their means, and the standard deviation of their returns."
            )
        return [" ".join(general), *(f"({mark}) {text}" for text, mark in self._notes.items())]


def mean_of(group: Sequence[Row], name: str) -> float | None:
    values: list[Any] = [record.get(name) for record in group]
    return fmean(values) if values and None not in values else None


def _text(group: Sequence[Row], name: str) -> str:
    if any(record["source"] == NOT_RECORDED for record in group):
        return NOT_RECORDED if name == "total_return" else ""
    if name == "actions":
        counts = [mean_of(group, count) for count in _COUNTS]
        return "/".join(f"{round(count, 1):g}" for count in counts if count is not None)
    value = mean_of(group, name)
    if value is None or math.isnan(value):
        return "" if value is None else NoNumber("undefined")
    if name == "daily_mean":
        return f"{value:z.2f} ± {mean_of(group, 'daily_std'):.2f}"
    if name == "total_return" and len(group) > 1:
        return f"{value:z.2f} (sd {stdev(record[name] for record in group):.2f}, n={len(group)})"
    return f"{round(value, 1):g}" if name == "days_changed" else f"{value:z.2f}"
