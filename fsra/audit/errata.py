"""Discrepancies that follow from the printed tables and the released code alone."""

import math
from collections.abc import Iterator
from itertools import product

from fsra.agents.parse import parse_action, parse_released
from fsra.audit.scorecard import home
from fsra.llm.profile import load_model
from fsra.report.printed import KEYS, Row, published, splits, where
from fsra.report.table import Table
from fsra.run.metrics import PRINTED

HALF_DIGIT = 0.005
_REPLIES = (
    "Action: 1",
    "Action: 0.75",
    "Action: −0.4",
    "Action: -0.4 with weights 0.7/0.3",
    "Action: -0.5 after a 10.8% drop",
    "Action: 0.5 (range 0.2-0.6)",
    "Action: 0.5, stop at $2,240.15",
)
# The CryptoTrade README shows that its "GPT-4" was gpt-4-turbo.
_CUTOFFS = {
    "gpt-3.5-turbo": "gpt-3.5-turbo",
    "gpt-4": "gpt-4-turbo",
    "gpt-4o": "gpt-4o",
    "o1-mini": "o1-mini",
}


def _keys(row: Row) -> dict[str, object]:
    return {key: row[key] for key in KEYS if key != "variant"}


def impossible_sharpe_ratios() -> Table:
    records = []
    for row in published():
        if row["daily_mean"] is not None:
            mean, std = row["daily_mean"], row["daily_std"]
            ratios = [
                (mean + a) / (std + b) for a, b in product((-HALF_DIGIT, HALF_DIGIT), repeat=2)
            ]
            if not min(ratios) - HALF_DIGIT <= row["sharpe"] <= max(ratios) + HALF_DIGIT:
                records.append(
                    {**_keys(row), "printed_sharpe": row["sharpe"], "mean_over_std": mean / std}
                )
    caption = "Printed Sharpe ratios that are not mean over deviation, allowing for rounding"
    return Table.plain("errata_sharpe", caption, records)


def repeated_rows() -> Table:
    records = [
        {
            **_keys(row),
            "total_return": row["total_return"],
            "cryptotrade_return": twin["total_return"],
        }
        | {"all_four_metrics_equal": all(row[m] == twin[m] for m in PRINTED)}
        for row in where(published(), strategy="single_llm")
        for twin in where(
            published(), paper="cryptotrade", **{k: row[k] for k in ("asset", "regime", "model")}
        )
        if twin["table"] != 5
    ]
    caption = "FS-ReasoningAgent's single-LLM rows against CryptoTrade's rows for its four agents"
    return Table.plain("errata_single_llm", caption, records)


def ablation_asset() -> Table:
    (full,) = where(published(), paper="cryptotrade", table=5, variant="full")
    shown = ("total_return", "sharpe")
    records = [
        {
            **_keys(row),
            **{m: row[m] for m in shown},
            "equals_table_5": all(row[m] == full[m] for m in shown),
        }
        for row in where(
            published(), paper="cryptotrade", regime="bull", model="gpt-4o", variant="full"
        )
    ]
    return Table.plain(
        "errata_ablation_asset", "Whose numbers are in CryptoTrade's Table 5", records
    )


def best_models() -> Table:
    records = []
    for regime, strategy in product(("bull", "bear"), ("cryptotrade", "fs_reasoning")):
        rows = where(published(), paper="fsra", table=3, regime=regime, strategy=strategy)
        best = max(rows, key=lambda row: row["total_return"])
        records.append({**_keys(best), "total_return": best["total_return"]})
    note = (
        "The text credits -13.94 to GPT-4, and names GPT-3.5-turbo as CryptoTrade's best in the "
        "bull window."
    )
    return Table.plain(
        "errata_best_models", "Each agent's best printed model on BTC", records, [note]
    )


def implied_lengths() -> Table:
    """N returns of mean m and deviation s compound to about N x (m - (m^2 + s^2) / 2) in logs."""
    records = []
    for split in where(splits(), paper="fsra", table=2, split="bear"):
        days = (split["end"] - split["start"]).days
        rows = [
            r
            for r in where(published(), paper="fsra", asset=split["asset"], regime="bear")
            if r["model"] and r["table"] in (3, 4, 5)
        ]
        lengths = [
            math.log1p(r["total_return"] / 100)
            / (r["daily_mean"] / 100 - (r["daily_mean"] ** 2 + r["daily_std"] ** 2) / 2e4)
            for r in rows
        ]
        records.append(
            {
                "asset": split["asset"],
                "days_in_table_2": days,
                "rows": len(rows),
                "shortest_implied": min(lengths),
                "longest_implied": max(lengths),
            }
        )
    caption = (
        "Window lengths implied by the return, mean and deviation of the printed LLM bear rows"
    )
    return Table.plain("errata_lengths", caption, records)


def training_overlap() -> Table:
    records = []
    for study, model in dict.fromkeys(
        (home(row)[0], row["model"]) for row in published() if row["model"]
    ):
        profile = load_model(_CUTOFFS[model])
        tests = [
            s
            for s in where(splits(), paper=study, table=1 if study == "cryptotrade" else 2)
            if s["split"] != "validation"
        ]
        inside = sum(f"{s['start']:%Y-%m}" <= str(profile.cutoff) for s in tests)
        records.append(
            {
                "study": study,
                "model": profile.name,
                "cutoff": profile.cutoff,
                "test_windows": len(tests),
                "starting_before_it": inside,
            }
        )
    note = "Cut-offs are from third-party copies of OpenAI's table; o1-mini's is unconfirmed."
    return Table.plain(
        "errata_cutoffs",
        "Test windows that start inside a model's training period",
        records,
        [note],
    )


def parsers() -> Table:
    records = [
        {"reply": r, "released_parser": parse_released(r) or 0.0, "careful_parser": parse_action(r)}
        for r in _REPLIES
    ]
    return Table.plain(
        "errata_parser", "What the released parser trades for some invented replies", records
    )


def printed_errata() -> Iterator[Table]:
    """Tables of where the printed numbers disagree with each other. They need no data."""
    checks = (
        impossible_sharpe_ratios,
        repeated_rows,
        ablation_asset,
        best_models,
        implied_lengths,
        training_overlap,
        parsers,
    )
    return (check() for check in checks)
