"""InvestorBench's printed figures beside ours, each under the convention that gives it."""

import csv
from statistics import fmean
from typing import Any

from fsra import paths
from fsra.report import names
from fsra.report.positions import investorbench_metrics
from fsra.report.table import Cell, Table, as_text
from fsra.run import metrics
from fsra.run.results import Results
from fsra.study import Study

METRICS = ("cr", "sr", "av", "mdd")
STOCKS = ("MSFT", "JNJ", "UVV", "HON")
_NOTE = (
    "The review is a public summary of the paper (arXiv:2412.18174), whose own tables could not be "
    "had. The figures for single assets are from the FLAG-Trader paper, which cites InvestorBench "
    "and lists the same 13 models. TSLA, AAPL, NIO and the ETF data were never released."
)
_Score = tuple[dict[str, float], str, str]  # our values, a status and a reason


def _printed() -> list[dict[str, str]]:
    with (paths.DATA / "printed" / "investorbench.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _always_long(row: dict[str, str], results: Results) -> _Score:
    held = results.select(asset=row["asset"], strategy="buy_and_hold", variant="long_short").runs
    if not held:
        return {}, "not_run", f"This row needs buy_and_hold:long_short on {row['asset']}."
    entries = held[0].entries[: len(held[0].entries) - int(row["days_short"])]
    years = int(row["mean_periods"]), int(row["volatility_periods"])
    ours = metrics.investorbench(
        [e.price for e in entries], held[0].positions[: len(entries) - 1], *years
    )
    how = f"Always long until {entries[-1].day}, with a year of {years[0]} days"
    how += f" for the mean and {years[1]} for the volatility." if years[0] != years[1] else "."
    # In units of the last printed digit.
    gap = max(abs(ours[m] - float(row[m])) * 10 ** _decimals(row[m]) for m in METRICS if row[m])
    if gap <= 0.5:
        return ours, "always_long" if row["model"] else "exact", how
    return ours, "last_digit" if gap < 1 else "differs", how


def _decimals(printed: str) -> int:
    return len(printed.partition(".")[2])


def _score(row: dict[str, str], results: Results, four: list[dict[str, float]]) -> _Score:
    if row["mean_periods"]:
        return _always_long(row, results)
    if row["asset"] == "BTC":
        own = results.select(asset="BTC", strategy="investorbench", variant="full")
        if own.runs:
            reason = f"No replies were released. Ours is {own.runs[0].labels.model}."
            return investorbench_metrics(own.runs[0]), "other_model", reason
        if own.missing:
            return {}, "not_recorded", f"Record it with: {own.missing[0].command}"
        return {}, "not_run", "This row needs the memory agent on BTC."
    if (row["asset"], row["model"]) == ("seven stocks", "") and len(four) == len(STOCKS):
        means = {m: fmean(values[m] for values in four) for m in METRICS}
        return means, "not_released", "Three stocks are withheld. Ours is the other four's mean."
    return {}, "not_released", "Some or all of its data was never released."


def investorbench_scorecard(results: Results, study: Study) -> Table:
    """Put InvestorBench's printed figures beside ours, each under the convention that gives it.

    Args:
        results: Runs of "buy_and_hold:long_short" and of "investorbench".
        study: The study that they were run in.

    Returns:
        A row for each printed one. In any study but InvestorBench's, they are all "not run".
    """
    rows = _printed()
    if study.paper != "investorbench":
        results = Results()
    stocks = (row for row in rows if row["asset"] in STOCKS and not row["model"])
    four = [values for row in stocks if (values := _always_long(row, results)[0])]
    records: list[dict[str, Any]] = []
    shown = []
    for row in rows:
        ours, status, reason = _score(row, results, four)
        about = {"printed_in": row["source"], **{k: row[k] for k in ("asset", "strategy", "model")}}
        theirs = {f"printed_{m}": float(row[m]) if row[m] else None for m in METRICS}
        values = {m: value for m, value in ours.items() if row[m]}
        records.append(
            {
                **about,
                **theirs,
                **dict.fromkeys(METRICS),
                **values,
                "status": status,
                "reason": reason,
            }
        )
        texts = [row["source"], row["asset"], row["model"] or names.strategy_name(row["strategy"])]
        texts += [*(row[m] for m in METRICS), *(as_text(values.get(m), 3) for m in METRICS)]
        shown.append([Cell(text) for text in (*texts, status.replace("_", " "), reason)])
    columns = [("", "Printed in"), ("", "Asset"), ("", "Row")]
    columns += [(group, m.upper()) for group in ("Printed", "Ours") for m in METRICS]
    columns += [("", "Status"), ("", "Convention or reason")]
    caption = "InvestorBench: printed figures beside ours"
    return Table("investorbench_scorecard", caption, records, columns, shown, [_NOTE])
