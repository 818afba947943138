"""The table of results: a row for each strategy, and a section for each window.

A paper's table has its printed numbers beside ours under each protocol. A user's has only theirs.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

from fsra.baselines.forecasters import NETWORKS
from fsra.llm.relay import Relayed
from fsra.protocol import PROTOCOLS, Costs
from fsra.report import names, printed
from fsra.report.drawing import MATCH, UNDEFINED, Marked
from fsra.report.exhibit import Several, model_notes
from fsra.report.printed import KINDS, PAPERS, Row, where
from fsra.report.tables import Table, sectioned
from fsra.run import NOT_RECORDED, Missing, Run
from fsra.run.identity import FULL
from fsra.run.metrics import PRINTED
from fsra.run.results import Results
from fsra.run.yardstick import Yardstick
from fsra.study import Study
from fsra.study.file import load_study

if TYPE_CHECKING:
    import pandas as pd


_BLOCKS = {"printed": "Printed", "released": "Ours, as released", "described": "Ours, as described"}
_HEADINGS = {
    "total_return": "Return %",
    "daily_mean": "Daily %",
    "sharpe": "Sharpe",
    "actions": "B/H/S/U",
    "days_changed": "Changed",
}
_COUNTS = ("buys", "holds", "sells", "unreadable")
_ABLATIONS = ("agent_ablation", "reflection", "input_ablation")
_KEY = ("regime", "strategy", "variant", "model")
_HEAD = ("asset", *_KEY, "protocol", "repeat")  # the labels that begin a row of results


def settings_notes(runs: Sequence[Run]) -> list[str]:
    """The protocol, the costs, the repeats and how each model was asked."""
    if not runs:
        return []
    parts = [f"{run.labels.protocol} protocol" for run in runs]
    parts += [_costs(run) for run in runs]
    agents = [run for run in runs if run.calls]
    if agents:
        repeats = 1 + max(run.labels.repeat for run in agents)
        parts.append(f"{repeats} run{'s' if repeats > 1 else ''} of each agent")
    days = (next(own for own in run.decisions if own.every_call) for run in agents)
    parts += [_model(call.request) for first in days for call in first.every_call]
    return [f"Settings: {'; '.join(dict.fromkeys(parts))}."]


def _costs(run: Run) -> str:
    text = f"a fee of {100 * run.costs.fee:g}%"
    if run.costs.gas:
        text += f" and a gas charge of {run.costs.gas:g}"
    if run.costs.overdraft:
        text += ", with overdraft"
    share = run.starting_share
    return f"{text}, starting {f'{share:.0%} invested' if share else 'in cash'}"


def _model(request: Any) -> str:
    model = request.model
    if isinstance(request, Relayed):
        return f"{model.label} with the agent's own prompts, sampling and limits"
    sampling = [f"{name} {value}" for name, value in sorted(model.sampling.items())]
    limits = f"up to {model.report_tokens} tokens a report and {model.decision_tokens} a decision"
    return f"{model.label} with {', '.join([*sampling, f'the {model.form} form', limits])}"


def _block(record: Row) -> str:
    return str(record["protocol"] or "printed")


@dataclass
class _Layout:
    """Pivots records into a line for each strategy, and gathers the notes that its cells cite."""

    records: Sequence[Row]
    ablation: bool
    is_own: bool  # a user's, and not a paper's
    said: Sequence[str]  # the notes on the whole table, which no letter repeats
    _notes: dict[str, str] = field(default_factory=dict)
    _command: str = ""
    _matched: bool = False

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
        groups = {block: _BLOCKS.get(block, block) for block in map(_block, self.records)}
        if self.is_own:
            groups = {block: f"As {block}" if len(groups) > 1 else "" for block in groups}
        measures = [(groups[block], _HEADINGS[name]) for block, name in self._fields()]
        return [("", "Strategy"), *measures]

    def section(self, regime: str) -> list[list[Marked]]:
        lines: dict[tuple[str, ...], list[Row]] = {}
        for record in where(self.records, regime=regime):
            # A printed forecaster names no library, and belongs on the same line as ours.
            model = "" if record["strategy"] in NETWORKS else record["model"]
            lines.setdefault((record["strategy"], record["variant"], model), []).append(record)
        order = ["buy_and_hold", "benchmark", *names.STRATEGIES, *(key[0] for key in lines)]
        keys = sorted(lines, key=lambda key: order.index(key[0]))
        columns = [self._column([lines[key] for key in keys], *place) for place in self._fields()]
        return [
            [Marked(self._name(strategy, variant), more=model), *cells]
            for (strategy, variant, model), *cells in zip(keys, *columns, strict=True)
        ]

    def _name(self, strategy: str, variant: str) -> str:
        """The variants of a table's only agent do not repeat its name, so that rows stay short."""
        name = names.strategy_name(strategy, variant)
        is_only = all(record["strategy"] == strategy for record in self.records)
        if is_only and where(self.records, variant="full"):
            return name.removeprefix(f"{names.strategy_name(strategy)}, ")
        return name

    def _column(self, lines: Sequence[Sequence[Row]], block: str, name: str) -> list[Marked]:
        asked = [[record for record in line if _block(record) == block] for line in lines]
        # Repeats that are not recorded must not hide those that are.
        groups = [[r for r in own if r["source"] != NOT_RECORDED] or own for own in asked]
        values = [_mean(group, name) for group in groups]
        ranked = [
            round(value, 2) if value is not None and group[0]["variant"] != "decrease" else math.nan
            for value, group in zip(values, groups, strict=True)
        ]
        top = sorted({value for value in ranked if not math.isnan(value)}, reverse=True)
        marks = {}
        if name in PRINTED and len(top) > 1:
            marks = {top[0]: "best", top[1]: "second"}
        return [
            Marked(
                _text(group, name),
                marks.get(value, ""),
                self._marks(line, own) if name == "total_return" else "",
            )
            for line, own, group, value in zip(lines, asked, groups, ranked, strict=True)
        ]

    def _marks(self, line: Sequence[Row], group: Sequence[Row]) -> str:
        theirs = where(line, source="printed")
        if theirs and group and _block(group[0]) != "printed" and _matches(theirs[0], group):
            self._matched = True
            return MATCH + self._note(group)
        return self._note(group)

    def _note(self, group: Sequence[Row]) -> str:
        lacking = where(group, source=NOT_RECORDED)
        note = group[0]["note"] if group else ""
        for sentence in self.said:
            note = note.replace(sentence, "").strip()
        if lacking:  # the last repeat's command records the earlier ones too
            note = lacking[-1]["note"]
        if not note:
            return ""
        if lacking:  # one command stands for them all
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
        if not self.is_own:
            general.insert(0, "Our numbers are recomputed, or recorded where a model is named.")
        if self._matched:
            general.append(f"{MATCH} marks a row of ours that equals the print in every metric.")
        if "actions" in shown:
            general.append(
                "B/H/S/U counts buys, holds, sells and unreadable replies, which trade nothing."
            )
        if "days_changed" in shown:
            general.append("Changed: on how many days the action is not the full agent's.")
        if any(record.get("repeat") for record in self.records):
            general.append(
                "Repeated runs show the means of those that are recorded, and the standard "
                "deviation of their returns."
            )
        return [" ".join(general), *(f"({mark}) {text}" for text, mark in self._notes.items())]


def _mean(group: Sequence[Row], name: str) -> float | None:
    values: list[Any] = [record.get(name) for record in group]
    return fmean(values) if values and None not in values else None


def _matches(row: Row, repeats: Sequence[Row]) -> bool:
    """Whether our mean equals each metric that a printed row gives, at two decimals."""
    ours = {metric: _mean(repeats, metric) for metric in PRINTED}
    given = [m for m in PRINTED if row[m] is not None]
    return all(ours[m] is not None and f"{ours[m]:z.2f}" == f"{row[m]:z.2f}" for m in given)


def _text(group: Sequence[Row], name: str) -> str:
    if any(record["source"] == NOT_RECORDED for record in group):
        return NOT_RECORDED if name == "total_return" else ""
    if name == "actions":
        counts = [_mean(group, count) for count in _COUNTS]
        return "/".join(f"{round(count, 1):g}" for count in counts if count is not None)
    value = _mean(group, name)
    if value is None or math.isnan(value):
        return "" if value is None else UNDEFINED
    if name == "daily_mean":
        return f"{value:z.2f} ± {_mean(group, 'daily_std'):.2f}"
    if name == "total_return" and len(group) > 1:
        return f"{value:z.2f} (sd {stdev(record[name] for record in group):.2f}, n={len(group)})"
    return f"{round(value, 1):g}" if name == "days_changed" else f"{value:z.2f}"


def our_records(results: Results) -> list[dict[str, Any]]:
    """One record for each run. An ablation is also compared, day by day, with its full agent."""
    return [
        item.record(*_HEAD)
        if isinstance(item, Missing)
        else item.record(*_HEAD, **item.metrics, **_days_changed(item, results))
        for item in results
    ]


def _days_changed(run: Run, results: Results) -> dict[str, int]:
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

    number, about = printed.table_number(kind, study, asset), KINDS[kind]
    rows = where(printed.published(), paper=about.paper, table=number) if number else []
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
    is_own = study.is_own or bool(rows and not beside_printed)

    said = [*names.asset_notes(study, [asset]), *model_notes(results.runs)]
    layout = _Layout([*theirs, *ours], kind in _ABLATIONS, is_own, said)
    sections = {f"{own.capitalize()}, {days}": layout.section(own) for own, days in windows.items()}
    # So that `frame` has the same columns even where no run is recorded.
    blank = dict.fromkeys((*_HEAD, "source")) | dict.fromkeys(PRINTED, math.nan)
    records = [blank | record for record in [*ours, *theirs]]
    if layout.ablation:
        records = [{**own, "days_changed": own.get("days_changed", math.nan)} for own in records]
    return Table(
        name,
        title,
        records,
        [*layout.notes(), *said, *settings_notes(results.runs if is_own else [])],
        data=names.data_label(study),
        shown=sectioned(sections, layout.columns()),
        # With several blocks, the daily means would take the type on a page below 7 points.
        screen_only=["Daily %"] if len({*map(_block, records)}) > 1 else [],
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
