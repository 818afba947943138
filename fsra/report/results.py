"""The table of results: a row for each strategy, and a section for each window.

A paper's table has its printed numbers beside ours under each protocol. A user's has only theirs.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import starmap
from statistics import fmean, stdev
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

from fsra.baselines.forecasters import NETWORKS
from fsra.errors import unknown
from fsra.protocol import FULL, PROTOCOLS, Costs
from fsra.report import names, printed
from fsra.report.drawing import MATCH, UNDEFINED, Marked
from fsra.report.exhibit import Several, model_notes
from fsra.report.printed import KINDS, PAPERS, Row, where
from fsra.report.tables import Table, sectioned
from fsra.run import NOT_RECORDED, Run
from fsra.run.methods import settings_notes
from fsra.run.metrics import PRINTED, Yardstick
from fsra.run.results import Results
from fsra.study import Study
from fsra.study.file import load_study

if TYPE_CHECKING:
    import pandas as pd

_KEY = ("regime", "strategy", "variant", "model")
_HEAD = ("asset", *_KEY, "protocol", "repeat")  # the labels that begin a row of results
_ABLATIONS = ("agent_ablation", "reflection", "input_ablation")
_GROUPS = {"": "Printed", "released": "Ours, as released", "described": "Ours, as described"}
_HEADINGS = {
    "total_return": "Return %",
    "daily_mean": "Daily %",
    "sharpe": "Sharpe",
    "buys": "B/H/S/U",
    "days_changed": "Changed",
}
_EXPLAINED = {
    "total_return": "Bold is the best in its column and window, and underlined the runner-up.",
    MATCH: f"{MATCH} marks a row of ours that equals the print in every metric.",
    "buys": "B/H/S/U counts buys, holds, sells and unreadable replies, which trade nothing.",
    "days_changed": "Changed: on how many days the action is not the full agent's.",
    "repeat": "Repeated runs show the means of those that are recorded, and the standard "
    "deviation of their returns.",
}


def _values(repeats: Sequence[Row], name: str) -> list[float]:
    """Repeats that are not recorded have none, and must not hide those that are."""
    return [record[name] for record in repeats if record.get(name) is not None]


def _mean(repeats: Sequence[Row], name: str) -> float:
    return fmean(_values(repeats, name) or [math.nan])


def _matches(row: Row, repeats: Sequence[Row]) -> bool:
    """Whether our mean equals each metric that a printed row gives, at two decimals."""
    given = (name for name in PRINTED if row[name] is not None)
    return all(f"{_mean(repeats, name):z.2f}" == f"{row[name]:z.2f}" for name in given)


def _text(repeats: Sequence[Row], name: str) -> str:
    values, mean = _values(repeats, name), _mean(repeats, name)
    if not values:
        is_lacking = name == "total_return" and where(repeats, source=NOT_RECORDED)
        return NOT_RECORDED if is_lacking else ""
    if math.isnan(mean):
        return UNDEFINED
    if name in ("buys", "days_changed"):
        counts = ("buys", "holds", "sells", "unreadable") if name == "buys" else [name]
        return "/".join(f"{round(_mean(repeats, count), 1):g}" for count in counts)
    if name == "daily_mean":
        return f"{mean:z.2f} ± {_mean(repeats, 'daily_std'):.2f}"
    if name == "total_return" and len(values) > 1:
        return f"{mean:z.2f} (sd {stdev(values):.2f}, n={len(values)})"
    return f"{mean:z.2f}"


class _Pivot:
    """Sets records out with a line for each strategy, and gathers the notes that its cells cite.

    Args:
        records: One for each run or printed row. A printed one has no protocol.
        is_ablation: Whether the days that changed are shown, in place of daily returns.
        common: The notes that every run has, which no letter repeats.
    """

    def __init__(self, records: Sequence[Row], is_ablation: bool, common: Sequence[str]) -> None:
        self.records, self.common = records, common
        self.columns: list[tuple[str, str]] = []  # each a protocol and a measure
        for protocol in dict.fromkeys([*_GROUPS, *(record["protocol"] for record in records)]):
            own = where(records, protocol=protocol)
            shown = ["total_return", *([] if is_ablation else ["daily_mean"]), "sharpe"]
            if any(record["source"] == "recorded" or record.get("unreadable") for record in own):
                shown += ["buys", *(["days_changed"] if is_ablation else [])]
            self.columns += [(protocol, name) for name in shown if own]
        self._letters: dict[str, str] = {}
        self._command = ""
        self._to_explain = {name for _, name in self.columns}

    def section(self, regime: str) -> list[list[Marked]]:
        """The lines of one window."""
        records = where(self.records, regime=regime)
        order = ["buy_and_hold", "benchmark", *names.STRATEGIES, *(r["strategy"] for r in records)]
        lines: dict[tuple[str, str, str], list[Row]] = {}
        for record in sorted(records, key=lambda own: order.index(own["strategy"])):
            # A printed forecaster names no library, and belongs on the same line as ours.
            model = "" if record["strategy"] in NETWORKS else record["model"]
            lines.setdefault((record["strategy"], record["variant"], model), []).append(record)
        columns = [self._column([*lines.values()], *column) for column in self.columns]
        return [list(cells) for cells in zip(starmap(self._name, lines), *columns, strict=True)]

    def _name(self, strategy: str, variant: str, model: str) -> Marked:
        """The variants of a table's only agent do not repeat its name, so that rows stay short."""
        name = names.strategy_name(strategy, variant)
        is_only = all(record["strategy"] == strategy for record in self.records)
        if is_only and where(self.records, variant=FULL):
            name = name.removeprefix(f"{names.strategy_name(strategy)}, ")
        return Marked(name, more=model)

    def _column(self, lines: Sequence[Sequence[Row]], protocol: str, name: str) -> list[Marked]:
        cells = [where(line, protocol=protocol) for line in lines]
        ranked = [
            round(_mean(own, name), 2) if line[0]["variant"] != "decrease" else math.nan
            for line, own in zip(lines, cells, strict=True)
        ]
        top = sorted({value for value in ranked if not math.isnan(value)}, reverse=True)
        marks = {top[0]: "best", top[1]: "second"} if name in PRINTED and len(top) > 1 else {}
        column = []
        for line, own, value in zip(lines, cells, ranked, strict=True):
            note = ""
            if name == "total_return" and own:
                note = self._letter(own)
                if protocol and any(_matches(row, own) for row in where(line, source="printed")):
                    note = MATCH + note
                    self._to_explain.add(MATCH)
            column.append(Marked(_text(own, name), marks.get(value, ""), note))
        return column

    def _letter(self, repeats: Sequence[Row]) -> str:
        note = repeats[0]["note"]
        for sentence in self.common:
            note = note.replace(sentence, "").strip()
        if lacking := where(repeats, source=NOT_RECORDED):
            # One command stands for all. The last repeat's records the earlier ones too.
            self._command = self._command or lacking[-1]["note"]
            more = "(the CSV file has each one's command)"
            note = self._command and f"Record the first of these with: {self._command} {more}"
        laps, letter = divmod(len(self._letters), 26)
        return note and self._letters.setdefault(note, ascii_lowercase[letter] * (laps + 1))

    def notes(self) -> list[str]:
        """How to read the sections made so far, and then each letter's note."""
        if any(_values(self.records, "repeat")):
            self._to_explain.add("repeat")
        key = " ".join(text for name, text in _EXPLAINED.items() if name in self._to_explain)
        return [key, *(f"({letter}) {text}" for text, letter in self._letters.items())]


def our_records(results: Results) -> list[dict[str, Any]]:
    """One record for each run. An ablation is also compared, day by day, with its full agent."""
    records = []
    for item in results:
        measures = dict(item.metrics) if isinstance(item, Run) else {}
        if isinstance(item, Run) and item.calls and (full := results.full_agent_of(item)):
            measures["days_changed"] = item.days_changed(full)
        records.append(item.record(*_HEAD, **measures))
    return records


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


def _benchmarks(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """A record of the benchmark in each window, if the runs have one."""
    found = []
    for run in {(run.labels.regime, run.labels.protocol): run for run in runs}.values():
        if market := run.yardstick.benchmark:
            days, yardstick = run.track.days, Yardstick(risk_free=run.yardstick.risk_free)
            figures = yardstick.summarise(days, run.yardstick.prices(days), run.periods_per_year)
            head = {key: getattr(run.labels, key) for key in _HEAD}
            head |= {"strategy": "benchmark", "variant": market.asset, "model": "", "repeat": 0}
            found.append(head | {"source": "recomputed", **figures, "note": ""})
    return found


def _is_the_papers(results: Results, rows: Sequence[Row], asset: str, study: Study) -> bool:
    """Whether these are the printed rows' own strategies, in their windows and on their terms."""
    strategies = {(row["strategy"], row["variant"] or FULL) for row in rows}
    windows = load_study(study.paper).asset(asset).windows
    return not any(run.yardstick.stored() for run in results.runs) and all(
        not own.is_own
        and (own.labels.strategy, own.labels.variant or FULL) in strategies
        and [own.labels.start, own.labels.end] == [*map(str, windows.get(own.labels.regime, ()))]
        and own.settings.get("costs", {}).get("fee", Costs().fee) == Costs().fee
        for own in results
    )


def results_table(
    results: Results,
    study: Study,
    asset: str,
    kind: str = "main",
    *,
    beside_printed: bool | None = None,
) -> Table:
    """One asset's results. To give it a caption of your own, pass that to `Lab.save`.

    Args:
        results: From `Lab.run`. Repeats of a strategy are shown as their mean and spread.
        study: The study that they were run in.
        asset: The symbol.
        kind: "main", "single_llm", "agent_ablation", "reflection", "cryptotrade" or
            "input_ablation". It chooses the title, the columns and the printed table.
        beside_printed: Whether to add the rows and the number of the study's printed table, if it
            has one. By default only the paper's own strategies, windows and terms get them.

    Returns:
        A table with a section for each window. Returns are in percent, and Sharpe ratios daily.
    """
    results = results.select(asset=asset)
    ours = [*our_records(results), *_benchmarks(results.runs)]
    if kind == "reflection":
        ours += decreases(ours)
    windows = {item.labels.regime: f"{item.labels.start} to {item.labels.end}" for item in results}

    if kind not in KINDS:
        raise unknown("kind of table", kind, KINDS)
    about = KINDS[kind]
    number = about.numbers.get(asset) if study.paper == about.study else None
    rows = where(printed.published(), paper=about.paper, table=number)
    if beside_printed is None:
        beside_printed = bool(rows) and _is_the_papers(results, rows, asset, study)
    name, title, theirs = f"{study.name}_{kind}_{asset}", f"{about.title}, {asset}", []
    if rows and beside_printed:
        name = f"{about.paper}_table_{number}"
        title = f"{title} ({PAPERS[about.paper]}'s Table {number})"
        theirs = [
            {key: row[key] for key in (*_KEY, *PRINTED)}
            | {"asset": asset, "protocol": "", "source": "printed", "note": printed.reason(row)}
            for row in rows
            if row["regime"] in windows
        ]

    said = [*names.asset_notes(study, [asset]), *model_notes(results.runs)]
    common = [note for note in said if all(note in run.notes for run in results.runs)]
    pivot = _Pivot([*theirs, *ours], kind in _ABLATIONS, common)
    sections = {f"{own.capitalize()}, {days}": pivot.section(own) for own, days in windows.items()}
    notes = [*pivot.notes(), *said]
    groups = {protocol: _GROUPS.get(protocol, protocol) for protocol, _ in pivot.columns}
    if study.is_own or (rows and not beside_printed):
        groups = {protocol: f"As {protocol}" if len(groups) > 1 else "" for protocol in groups}
        notes += settings_notes(results.runs)
    else:
        notes[0] = f"Our numbers are recomputed, or recorded where a model is named. {notes[0]}"
    headings = [(groups[protocol], _HEADINGS[measure]) for protocol, measure in pivot.columns]

    # So that `frame` has the same columns even where no run is recorded.
    blank = dict.fromkeys((*_HEAD, "source")) | dict.fromkeys(PRINTED, math.nan)
    records = [blank | record for record in [*ours, *theirs]]
    if kind in _ABLATIONS:
        records = [{**own, "days_changed": own.get("days_changed", math.nan)} for own in records]
    return Table(
        name,
        title,
        records,
        notes,
        data=names.data_label(study),
        shown=sectioned(sections, ["Strategy", *headings]),
        # With several groups, the daily means would take the type on a page below 7 points.
        screen_only=["Daily %"] if len(groups) > 1 else [],
    )


def results_tables(results: Results, study: Study, kind: str = "main", **more: Any) -> Several:
    """A `results_table` for each asset in `results`. The arguments are those of that function."""
    return Several(results_table(results, study, asset, kind, **more) for asset in results.assets)


def reproduced(tables: Iterable[Table]) -> pd.DataFrame:
    """Which printed rows equal ours in every metric, at the two decimals that are printed.

    Args:
        tables: From `results_table`.

    Returns:
        A row for each printed one: its asset, regime and strategy, and under "released" and
        "described" whether it equals our row of that protocol.
    """
    import pandas as pd

    records = [record for table in tables for record in table.to_dicts()]
    keys = ("asset", "regime", "strategy")
    rows = []
    for theirs in where(records, source="printed"):
        same = {key: theirs[key] for key in keys}
        ours = {protocol: where(records, **same, protocol=protocol) for protocol in PROTOCOLS}
        rows.append(same | {protocol: _matches(theirs, own) for protocol, own in ours.items()})
    return pd.DataFrame(rows, columns=[*keys, *PROTOCOLS])
