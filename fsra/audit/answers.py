"""Sentences for the answers of notebooks, from the scorecard and the claims."""

from collections import Counter

from fsra.report.table import Table


def rows(summary: Table) -> list[str]:
    """What reproduces, from `summary_table`."""

    def total(family: str, column: str) -> int:
        return sum(record[column] for record in summary.records if record["rows"] == family)

    if not any(record["printed"] > record["not_run"] for record in summary.records):
        return ["No printed row was run, since this is not one of the papers' studies."]
    return [
        f"{total('Rules', 'exact')} of the {total('Rules', 'printed')} printed rule rows reproduce "
        f"to the printed digit, as the released code runs; {total('Rules', 'differs')} differ.",
        f"{total('Forecasters', 'exact')} of the {total('Forecasters', 'printed')} forecaster rows "
        f"and {total('LLM agents', 'exact')} of the {total('LLM agents', 'printed')} LLM rows "
        "reproduce: the authors released no replies, and few of their networks.",
    ]


def claims(table: Table) -> list[str]:
    """How the claims stand, from `claims_table`."""

    def tally(column: str) -> str:
        counts = Counter(record[column] for record in table.records)
        verdicts = ("supported", "contradicted", "undecided")
        return "{} supported, {} contradicted and {} undecided".format(
            *map(counts.__getitem__, verdicts)
        )

    return [
        f"Of {len(table.records)} claims, the papers' own tables leave {tally('their_verdict')}. "
        f"Our runs leave {tally('our_verdict')}."
    ]


def each_claim(table: Table) -> list[str]:
    """Each claim of a `claims_table`, with what our runs say of it."""
    return [f'"{record["claim"]}" {record["our_runs"]}.' for record in table.records]
