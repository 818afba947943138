"""The table of results: a row for each strategy, and a section for each window.

A paper's table has its printed numbers beside ours under each protocol. A user's has only theirs.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

from fsra.baselines.forecasters import NETWORKS
from fsra.errors import InputError, unknown
from fsra.protocol import FULL, PROTOCOLS, Costs
from fsra.report import names, printed
from fsra.report.exhibit import Several, model_notes
from fsra.report.printed import KINDS, PAPERS, Row, where
from fsra.report.tables import MATCH, UNDEFINED, Marked, Table, sectioned
from fsra.run import NOT_RECORDED, Labels, Run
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
    if kind not in KINDS:
        raise unknown("kind of table", kind, KINDS)
    about, results = KINDS[kind], results.select(asset=asset)
    windows = windows_of(results)
    ours = [*our_records(results), *_benchmarks(results.runs)]
    ours += decreases(ours) if kind == "reflection" else []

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
    columns = _columns([*theirs, *ours], kind in _ABLATIONS)
    sections, notes = _pivot(_with_notes([*theirs, *ours], common), windows, columns)
    notes += said
    groups = {protocol: _GROUPS.get(protocol, protocol) for protocol, _ in columns}
    if study.is_own or (rows and not beside_printed):
        groups = {protocol: f"As {protocol}" if len(groups) > 1 else "" for protocol in groups}
        notes += settings_notes(results.runs)
    else:
        notes[0] = f"Our numbers are recomputed, or recorded where a model is named. {notes[0]}"
    shown = sectioned(sections, ["Strategy", *((groups[p], _HEADINGS[m]) for p, m in columns)])

    # So that `frame` has the same columns even where no run is recorded.
    blank = dict.fromkeys((*_HEAD, "source")) | dict.fromkeys(PRINTED, math.nan)
    records = [blank | record for record in [*ours, *theirs]]
    if kind in _ABLATIONS:
        records = [{**own, "days_changed": own.get("days_changed", math.nan)} for own in records]
    # With several groups, the daily means would take the type on a page below 7 points.
    wide = ["Daily %"] if len(groups) > 1 else []
    data = names.data_label(study)
    return Table(name, title, records, notes, data=data, shown=shown, screen_only=wide)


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

    records = [record for table in tables for record in table.records]
    keys, rows = ("asset", "regime", "strategy"), []
    for theirs in where(records, source="printed"):
        same = {key: theirs[key] for key in keys}
        ours = {protocol: where(records, **same, protocol=protocol) for protocol in PROTOCOLS}
        rows.append(same | {protocol: _matches(theirs, own) for protocol, own in ours.items()})
    return pd.DataFrame(rows, columns=[*keys, *PROTOCOLS])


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
    """A record of what each full agent loses without reflection, as in the paper's Table 7."""
    found = []
    for full in where(records, variant=FULL):
        same = {key: full[key] for key in _HEAD if key != "variant"}
        for less in where(records, **same, variant="no_reflection"):
            lacking = where([less, full], source=NOT_RECORDED)
            about = {key: [*lacking, less][0][key] for key in ("source", "note")}
            lost = {} if lacking else {m: full[m] - less[m] for m in ("total_return", "sharpe")}
            found.append({**same, "variant": "decrease", **about, **lost})
    return found


def windows_of(results: Results) -> dict[str, Labels]:
    """The labels of a run in each window, by the window's name."""
    labels = [item.labels for item in results]
    windows = {own.regime: own for own in labels}
    # Otherwise they would pass for repeats, and be averaged.
    if len({(own.study, own.regime, own.start, own.end) for own in labels}) > len(windows):
        raise InputError(
            "These runs have one name for different windows, or are from several studies. Show "
            "them apart, as with results.select(study=...) or results.select(start=...)."
        )
    return windows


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


def _columns(records: Sequence[Row], is_ablation: bool) -> list[tuple[str, str]]:
    """Each column's protocol and measure. Printed records have no protocol."""
    columns = []
    for protocol in dict.fromkeys([*_GROUPS, *(record["protocol"] for record in records)]):
        own = where(records, protocol=protocol)
        measures = ["total_return", *([] if is_ablation else ["daily_mean"]), "sharpe"]
        if any(record["source"] == "recorded" or record.get("unreadable") for record in own):
            measures += ["buys", *(["days_changed"] if is_ablation else [])]
        columns += [(protocol, measure) for measure in measures if own]
    return columns


def _with_notes(records: Sequence[Row], common: Sequence[str]) -> list[Row]:
    """Each with the note that its cell cites: one command for all that lack, and nothing common."""
    command = ""
    if lacking := where(records, source=NOT_RECORDED):
        # The last repeat's command records the earlier ones too.
        last = where(lacking, **{key: lacking[0][key] for key in (*_KEY, "protocol")})[-1]["note"]
        more = "(the CSV file has each one's command)"
        command = last and f"Record the first of these with: {last} {more}"

    def note(text: str) -> str:
        for sentence in common:
            text = text.replace(sentence, "").strip()
        return text

    return [
        {**own, "note": command if own["source"] == NOT_RECORDED else note(own["note"])}
        for own in records
    ]


def _pivot(
    records: Sequence[Row], windows: Mapping[str, Labels], columns: Sequence[tuple[str, str]]
) -> tuple[dict[str, Any], list[str]]:
    """Each window's lines, one for each strategy and model, and the notes on how to read them."""
    order = ["buy_and_hold", "benchmark", *names.STRATEGIES, *(own["strategy"] for own in records)]
    # The variants of a table's only agent do not repeat its name, so that lines stay short.
    is_lone = len({own["strategy"] for own in records}) == 1 and where(records, variant=FULL)
    prefix = f"{names.strategy_name(order[-1])}, " if is_lone else ""
    sections: dict[str, Any] = {}
    letters: dict[str, str] = {}
    explained = {measure for _, measure in columns}
    for regime, window in windows.items():
        lines: dict[tuple[str, str, str], list[Row]] = {}
        for own in sorted(where(records, regime=regime), key=lambda r: order.index(r["strategy"])):
            # A printed forecaster names no library, and belongs on the same line as ours.
            model = "" if own["strategy"] in NETWORKS else own["model"]
            lines.setdefault((own["strategy"], own["variant"], model), []).append(own)
        first = [Marked(names.strategy_name(*k[:2]).removeprefix(prefix), more=k[2]) for k in lines]
        cells = [_cells([*lines.values()], *column, letters) for column in columns]
        explained |= {cell.note[:1] for column in cells for cell in column}
        title = f"{regime.capitalize()}, {window.start} to {window.end}"
        sections[title] = [*zip(first, *cells, strict=True)]
    explained |= {"repeat" for own in records if own.get("repeat")}
    key = " ".join(text for name, text in _EXPLAINED.items() if name in explained)
    return sections, [key, *(f"({letter}) {text}" for text, letter in letters.items())]


def _cells(
    lines: Sequence[Sequence[Row]], protocol: str, measure: str, letters: dict[str, str]
) -> list[Marked]:
    """One column of a window. Each note that it is the first to cite joins `letters`."""
    repeats = [where(line, protocol=protocol) for line in lines]
    means = [
        math.nan if where(own, variant="decrease") else round(_mean(own, measure), 2)
        for own in repeats
    ]
    top = sorted({mean for mean in means if not math.isnan(mean)}, reverse=True)
    marks = {top[0]: "best", top[1]: "second"} if measure in PRINTED and len(top) > 1 else {}
    cells = []
    for line, own, mean in zip(lines, repeats, means, strict=True):
        note = ""
        if measure == "total_return" and own:
            if protocol and any(_matches(row, own) for row in where(line, source="printed")):
                note = MATCH
            if text := (where(own, source=NOT_RECORDED) or own)[0]["note"]:
                laps, letter = divmod(len(letters), 26)
                note += letters.setdefault(text, ascii_lowercase[letter] * (laps + 1))
        cells.append(Marked(_text(own, measure), marks.get(mean, ""), note))
    return cells


def _values(repeats: Sequence[Row], measure: str) -> list[float]:
    """Repeats that are not recorded have none, and must not hide those that are."""
    return [record[measure] for record in repeats if record.get(measure) is not None]


def _mean(repeats: Sequence[Row], measure: str) -> float:
    return fmean(_values(repeats, measure) or [math.nan])


def _matches(row: Row, repeats: Sequence[Row]) -> bool:
    """Whether our mean equals each metric that a printed row gives, at two decimals."""
    given = (name for name in PRINTED if row[name] is not None)
    return all(f"{_mean(repeats, name):z.2f}" == f"{row[name]:z.2f}" for name in given)


def _text(repeats: Sequence[Row], measure: str) -> str:
    values, mean = _values(repeats, measure), _mean(repeats, measure)
    if not values:
        is_lacking = measure == "total_return" and where(repeats, source=NOT_RECORDED)
        return NOT_RECORDED if is_lacking else ""
    if math.isnan(mean):
        return UNDEFINED
    if measure in ("buys", "days_changed"):
        counts = ("buys", "holds", "sells", "unreadable") if measure == "buys" else [measure]
        return "/".join(f"{round(_mean(repeats, count), 1):g}" for count in counts)
    if measure == "daily_mean":
        return f"{mean:z.2f} ± {_mean(repeats, 'daily_std'):.2f}"
    if measure == "total_return" and len(values) > 1:
        return f"{mean:z.2f} (sd {stdev(values):.2f}, n={len(values)})"
    return f"{mean:z.2f}"
