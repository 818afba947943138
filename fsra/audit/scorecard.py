"""Every printed row beside ours, with a status and a reason."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fsra.lab import Lab
from fsra.lab.strategies import FORECASTERS, RULES
from fsra.report import printed
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.printed import KEYS, KINDS, PAPERS, Row, where
from fsra.report.results import NOT_RECORDED, decreases, mean_of, our_records
from fsra.report.table import Table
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
    plain = row["variant"] in ("", "full", "decrease")
    return str(row["strategy"] if plain else f"{row['strategy']}:{row['variant']}")


def run_everything(lab: Lab) -> dict[Study, Results]:
    """Run what the printed rows name: the rules as released, and the rest under the lab's protocol.

    Any other study gets the same strategies, in those of its windows that the rows name.
    """
    found = {}
    for study in lab.studies:
        wanted: dict[tuple[str, str], dict[str, None]] = {}
        for row in printed.published():
            paper, asset = home(row)
            for symbol in [asset] * (paper == study.paper) if study.paper else study.assets:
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


def _score(row: Row, ours: dict[str, list[Row]]) -> dict[str, Any]:
    paper, asset = home(row)
    same = where(ours.get(paper, ()), asset=asset, regime=row["regime"], strategy=row["strategy"])
    found = [r for r in same if (r["variant"] or "full") == (row["variant"] or "full")]
    ready = [record for record in found if record["source"] != NOT_RECORDED]
    # Of several models, the printed one is compared if it was run, and otherwise the first.
    model = row["model"] if where(ready, model=row["model"]) else ready[0]["model"] if ready else ""
    values = {
        m: mean_of(where(ready, model=model), m) if row[m] is not None else None for m in PRINTED
    }
    if not found:
        status, reason = "not_run", f"This row needs the {PAPERS[paper]} study, which was not run."
    elif not ready:
        status, reason = "not_recorded", f"Record it with: {found[0]['note']}"
    elif row["model"] and model != row["model"]:
        status, reason = "other_model", f"{_NO_REPLIES} Ours is {model}, not {row['model']}."
    elif printed.agrees(row, values):
        status, reason = "exact", ready[0]["note"] or "Every printed metric agrees at two decimals."
    else:
        status, reason = "differs", printed.reason(row) or _why(row)
    if asset != row["asset"]:
        reason = f"The caption says {row['asset']}, but the numbers are {asset}'s. {reason}"
    return {
        **{key: row[key] for key in KEYS},
        **{f"printed_{m}": row[m] for m in PRINTED},
        **values,
        "source": ready[0]["source"] if ready else "",
        "our_model": model,
        "unreadable": mean_of(where(ready, model=model), "unreadable") if row["model"] else None,
        "cutoff": where(ready, model=model)[0].get("cutoff") if ready else None,
        "status": status,
        "reason": reason,
    }


def _why(row: Row) -> str:
    if row["strategy"] in FORECASTERS:
        return _LEAKY_LSTM if row["strategy"] == "lstm" else _NO_NETWORK
    return _NO_REPLIES if row["model"] else "The cause is not known."


def scorecard(results: dict[Study, Results]) -> Table:
    """One record for each printed row. Only the rule rows that are not exact are displayed."""
    ours = _ours(results)
    records = [_score(row, ours) for row in printed.published()]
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
    caption = f"Rule rows that do not reproduce (scorecard.csv has all {len(records)} rows)"
    return Table("scorecard", caption, records, shown.columns, shown.rows)


def _family(record: Row) -> str:
    strategy = record["strategy"]
    return (
        "Rules" if strategy in RULES else "Forecasters" if strategy in FORECASTERS else "LLM agents"
    )


def _counts(records: Sequence[Row]) -> dict[tuple[str, str], Counter[str]]:
    counts: dict[tuple[str, str], Counter[str]] = {}
    for record in records:
        counts.setdefault((_family(record), PAPERS[record["paper"]]), Counter())[
            record["status"]
        ] += 1
    return dict(sorted(counts.items(), key=lambda item: item[0][0] != "Rules"))


def summary_table(card: Table) -> Table:
    records = [
        {"rows": family, "paper": paper, "printed": own.total(), **{s: own[s] for s in STATUSES}}
        for (family, paper), own in _counts(card.records).items()
    ]
    return Table.plain("scorecard_summary", "Printed rows by status", records)


def scorecard_plot(card: Table) -> Plot:
    counts = _counts(card.records)
    with canvas(f"What reproduces, of the {len(card.records)} printed rows", 2.7) as figure:
        axes, left = figure.subplots(), [0] * len(counts)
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
