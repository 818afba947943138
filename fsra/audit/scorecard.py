"""Every printed row beside ours, with a status and a reason."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from fsra.audit.log_sources import figures
from fsra.lab import Lab
from fsra.lab.strategies import FORECASTERS, RULES
from fsra.report import printed
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.printed import KEYS, KINDS, PAPERS, Row, where
from fsra.report.results import NOT_RECORDED, decreases, mean_of, our_records
from fsra.report.table import Table
from fsra.run import Spec
from fsra.run.metrics import PRINTED
from fsra.run.results import Results
from fsra.study import Study

STATUSES = {
    "exact": ("Exact", COLOURS[2]),
    "differs": ("Differs", COLOURS[1]),
    "other_model": ("Run with another model", COLOURS[0]),
    "not_recorded": ("Not recorded", "#BBBBBB"),
    "not_run": ("Not run", "#E5E5E5"),
}
_NO_REPLIES = "The authors released no replies, so the printed run cannot be replayed."
_OTHER_RUN = (
    "The supplied runs are Yuan-Mao/CSE517_final_project's, of CryptoTrade's agent. They replay no "
    "printed row. The paper calls these rows a single LLM, but those for GPT-4 and GPT-4o in its "
    "Tables 9 and 10 equal CryptoTrade's agent's."
)
_NO_NETWORK = (
    "The authors released no code or sizes for this network; ours is the mean of three seeds."
)
_LEAKY_LSTM = (
    "The released LSTM trains on the test window; ours does not, and is the mean of three seeds."
)


def home(row: Row) -> tuple[str, str]:
    """The study and the asset behind a printed row."""
    return next(
        (kind.study, asset)
        for kind in KINDS.values()
        for asset, number in kind.numbers.items()
        if (kind.paper, number) == (row["paper"], row["table"])
    )


def _spec(row: Row) -> str:
    return str(Spec(row["strategy"], "" if row["variant"] == "decrease" else row["variant"]))


def run_everything(lab: Lab) -> dict[Study, Results]:
    """Run what the printed rows name: the rules as released, and the rest under the lab's protocol.

    Args:
        lab: Each of its studies is run with each of its models. A study that is not a paper's gets
            the same strategies, in those of its windows that the rows name.

    Returns:
        The results of each study, for `scorecard` and `claims_table`.
    """
    found = {}
    for study in lab.studies:
        wanted: dict[tuple[str, str], dict[str, None]] = {}
        for row in printed.published():
            paper, asset = home(row)
            if study.paper and study.paper != paper:
                continue
            for symbol in [asset] if study.paper else study.assets:
                if symbol in study.assets and row["regime"] in study.regimes(symbol):
                    wanted.setdefault((symbol, row["regime"]), {})[_spec(row)] = None
        pairs = [
            (spec, setting)
            for (symbol, regime), specs in wanted.items()
            for spec in specs
            for setting in lab.settings(
                symbol, regime, "released" if spec in RULES else None, study
            )
        ]
        found[study] = lab.run_pairs(pairs)
    return found


def _ours(results: dict[Study, Results]) -> dict[str, list[Row]]:
    records = {study.paper: our_records(own) for study, own in results.items()}
    return {paper: [*own, *decreases(own)] for paper, own in records.items()}


def _scores(row: Row, ours: dict[str, list[Row]]) -> list[dict[str, Any]]:
    """A printed row beside each of our models that ran it, or else one record of why none did."""
    paper, asset = home(row)
    same = where(ours.get(paper, ()), asset=asset, regime=row["regime"], strategy=row["strategy"])
    found = [r for r in same if (r["variant"] or "full") == (row["variant"] or "full")]
    ready = [record for record in found if record["source"] != NOT_RECORDED]
    if not found:
        reason = f"This row needs the {PAPERS[paper]} study, which was not run."
        return [_record(row, [], "not_run", reason)]
    if not ready:
        return [_record(row, [], "not_recorded", f"Record it with: {found[0]['note']}")]
    models = dict.fromkeys(record["model"] for record in ready)
    return [_compared(row, where(ready, model=model)) for model in models]


def _means(row: Row, repeats: Sequence[Row]) -> dict[str, float | None]:
    """Ours, for the metrics that the row prints."""
    return {m: None if row[m] is None else mean_of(repeats, m) for m in PRINTED}


def _compared(row: Row, repeats: Sequence[Row]) -> dict[str, Any]:
    model = repeats[0]["model"]
    if row["model"] and model != row["model"]:
        reason = f"{_NO_REPLIES} Ours is {model}, not {row['model']}."
        return _record(row, repeats, "other_model", reason)
    if printed.agrees(row, _means(row, repeats)):
        reason = repeats[0]["note"] or "Every printed metric agrees at two decimals."
        return _record(row, repeats, "exact", reason)
    return _record(row, repeats, "differs", printed.reason(row) or _why(row))


def _other_run(row: Row) -> float | None:
    """The return of a replication's published run with the same model, in the same window."""
    study, asset = home(row)
    file = f"logs/{asset.lower()}-{row['regime']}.out"
    same = (f for f in figures() if (f.source, f.file, f.run) == (study, file, row["model"]))
    return next((float(figure.published_return) for figure in same), None)


def other_runs_table() -> Table:
    """Put a replication's GPT-3.5 runs beside the printed GPT-3.5 rows of the same windows.

    Returns:
        A table of total returns in percent. Notebook 17 rebuilds each run from its log.
    """
    records = [
        {
            **{key: row[key] for key in ("paper", "table", "asset", "regime", "model")},
            "printed": row["total_return"],
            "supplied": other,
            "difference": other - row["total_return"],
        }
        for row in printed.published()
        if (other := _other_run(row)) is not None
    ]
    caption = "Printed GPT-3.5 returns, and another group's run of that model (%)"
    return Table.plain("scorecard_other_runs", caption, records, [_OTHER_RUN])


def _record(row: Row, repeats: Sequence[Row], status: str, reason: str) -> dict[str, Any]:
    _, asset = home(row)
    if asset != row["asset"]:
        reason = f"The caption says {row['asset']}, but the numbers are {asset}'s. {reason}"
    first = repeats[0] if repeats else {}
    return {
        **{key: row[key] for key in KEYS},
        **{f"printed_{m}": row[m] for m in PRINTED},
        **_means(row, repeats),
        "source": first.get("source", ""),
        "our_model": first.get("model", ""),
        "unreadable": mean_of(repeats, "unreadable") if row["model"] else None,
        "cutoff": first.get("cutoff"),
        "status": status,
        "reason": reason,
        "supplied_total_return": _other_run(row),
    }


def _why(row: Row) -> str:
    if row["strategy"] in FORECASTERS:
        return _LEAKY_LSTM if row["strategy"] == "lstm" else _NO_NETWORK
    return _NO_REPLIES if row["model"] else "The cause is not known."


def scorecard(results: dict[Study, Results]) -> Table:
    """Put every printed row of both papers beside ours.

    Args:
        results: From `run_everything`.

    Returns:
        A table whose records hold each printed row, once for each of our models that ran it, with
        a status and a reason. `supplied_total_return` is as in `other_runs_table`, and changes no
        status. It displays only the rule rows that do not reproduce.
    """
    ours = _ours(results)
    records = [record for row in printed.published() for record in _scores(row, ours)]
    keys = (
        "paper",
        "table",
        "asset",
        "regime",
        "strategy",
        "printed_total_return",
        "total_return",
        "reason",
    )
    odd = [
        {k: r[k] for k in keys} for r in where(records, status="differs") if r["strategy"] in RULES
    ]
    shown = Table.plain("", "", odd or [{"rule_rows_that_differ": "none of those that were run"}])
    caption = (
        f"Rule rows that do not reproduce (scorecard.csv has all {len(printed.published())} rows)"
    )
    return Table("scorecard", caption, records, shown.columns, shown.rows)


def _family(record: Row) -> str:
    strategy = record["strategy"]
    if strategy in RULES:
        return "Rules"
    return "Forecasters" if strategy in FORECASTERS else "LLM agents"


def _counts(records: Sequence[Row]) -> dict[tuple[str, str], Counter[str]]:
    """Each printed row counts once, under the best status that any of our models gives it."""
    best: dict[tuple[Any, ...], Row] = {}
    for record in records:
        row = tuple(record[key] for key in KEYS)
        best[row] = min(best.get(row, record), record, key=lambda r: [*STATUSES].index(r["status"]))
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for record in best.values():
        counts[_family(record), PAPERS[record["paper"]]][record["status"]] += 1
    return dict(sorted(counts.items(), key=lambda item: item[0][0] != "Rules"))


def summary_table(card: Table) -> Table:
    """Count the printed rows of a `scorecard` by paper, kind of strategy and status."""
    records = [
        {"rows": family, "paper": paper, "printed": own.total(), **{s: own[s] for s in STATUSES}}
        for (family, paper), own in _counts(card.records).items()
    ]
    return Table.plain("scorecard_summary", "Printed rows by status", records)


def scorecard_plot(card: Table) -> Plot:
    """Draw the counts of `summary_table` for a `scorecard`, as stacked bars."""
    counts = _counts(card.records)
    total = sum(own.total() for own in counts.values())
    with canvas(f"What reproduces, of the {total} printed rows", 2.7) as figure:
        axes = figure.subplots()
        left = [0] * len(counts)
        rows = [f"{family}, {paper}" for family, paper in counts]
        for status, (label, colour) in STATUSES.items():
            widths = [own[status] for own in counts.values()]
            if any(widths):
                bars = axes.barh(rows, widths, left=left, color=colour, label=label, gid=status)
                ink = "white" if colour in COLOURS else "black"
                axes.bar_label(
                    bars, [str(w or "") for w in widths], label_type="center", color=ink, fontsize=7
                )
                left = [a + b for a, b in zip(left, widths, strict=True)]
        axes.invert_yaxis()
        axes.set_xlabel("Rows")
        axes.grid(False)
        figure.legend(loc="outside lower center", ncols=5)
    return Plot("scorecard", figure)
