"""Sentences for the answers of notebooks, from the tables of the evidence."""

from collections.abc import Iterable, Sequence

from fsra.evidence.judgement import SELECTS, SKILL
from fsra.report.printed import Row, where
from fsra.report.table import Table
from fsra.run import NOT_RECORDED


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def skill(table: Table) -> list[str]:
    """Whether any strategy of a `summary` or a `portfolio_table` shows skill."""
    tested = [row for row in table.records if row.get("adjusted_p") is not None]
    if not tested:
        return ["Nothing here trades enough for its skill to be tested."]
    skilled = [row["name"] for row in tested if row["verdict"] in (SKILL, SELECTS)]
    who = " and ".join(skilled) if skilled else "None"
    verb = "show" if len(skilled) > 1 else "shows"
    return [
        f"{who} of the {len(tested)} strategies tested {verb} skill beyond chance, over up to "
        f"{_counted(max(row['windows'] for row in tested), 'window')} (smallest adjusted p = "
        f"{min(row['adjusted_p'] for row in tested):.2f})."
    ]


def constants(tables: Iterable[Table]) -> list[str]:
    """How many printed bull-market results of FS-ReasoningAgent one fixed answer beats."""
    records = [record for table in tables for record in table.records]
    rows = where(records, regime="bull", agent="FS-ReasoningAgent")
    beaten = sum(row["always_0.3"] > row["printed_return"] for row in rows)
    sentence = (
        f"An agent that reads nothing and answers 0.3 every day beats {beaten} of "
        f"FS-ReasoningAgent's {len(rows)} printed bull-market results."
    )
    return [sentence] if rows else []


def controls(differences: Table, recall: Table) -> list[str]:
    """What the controls and the recall probe found."""
    found = [
        f"{row['variant']}: {row['reading']}."
        if row.get("source") == NOT_RECORDED or row.get("lead") is None
        else f"{row['variant']} changes the return by {row['lead']:+z.1f} points: {row['reading']}."
        for row in differences.records
        if "variant" in row
    ]
    for row in recall.records:
        reading = row["source"] if row["source"] == NOT_RECORDED else row["reading"]
        found.append(f"Asked for the prices from memory, {row['model']}: {reading}.")
    return found


def other_windows(tables: Iterable[Table]) -> list[str]:
    """How often the rules lead buying and holding, from the tables of walking forward."""
    found = []
    for table in tables:
        rows = [r for r in where(table.records, regime="all") if r["strategy"] != "Buy and hold"]
        shares = [row["percent_ahead"] for row in rows]
        found.append(
            f"Over {rows[0]['windows']:,} rolling windows of {rows[0]['asset']}, the rules end "
            f"ahead of buy and hold in {min(shares):.0f} to {max(shares):.0f}% of them."
        )
    return found


def frictions(table: Table) -> list[str]:
    """How many leads over buying and holding survive the highest fee, and a day's delay."""

    def ahead(rows: Sequence[Row], column: str) -> list[Row]:
        def held(row: Row) -> float:
            place = {"asset": row["asset"], "regime": row["regime"]}
            return float(where(table.records, strategy="Buy and hold", **place)[0][column])

        return [row for row in rows if row[column] > held(row) + 1e-9]

    if not where(table.records, strategy="Buy and hold"):
        return []
    leading = ahead(table.records, "return")
    return [
        f"Of the {len(leading)} runs that end above buy and hold, {len(ahead(leading, 'fee_1%'))} "
        f"still do at a fee of 1%, and {len(ahead(leading, 'a_day_late'))} a day late. Holding "
        "less of a falling market is enough for that."
    ]


def portfolios(tables: Iterable[Table]) -> list[str]:
    """For each `portfolio_table`, what the agents earned and why, and whether any is skill."""
    found = []
    for table in tables:
        found += [f"{table.caption}. {sentence}" for sentence in skill(table)]
        found += [
            f"{row['name']} returns {row['total_return']:+z.1f}%, of which {row['market']:+z.1f} "
            f"points come from the market and {row['fees']:+z.1f} from fees."
            for row in where(table.records, source="recorded")
            if "market" in row
        ]
    return found or ["This study has no basket. Add a table such as [baskets.mine] to its file."]
