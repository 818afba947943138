"""FS-ReasoningAgent's thesis: its claims about strength, facts and regimes, with their runs."""

from fsra.audit.claims import claims_table
from fsra.evidence.exhibits.probe import Probe
from fsra.lab import Lab
from fsra.report.table import Table
from fsra.run.results import Results
from fsra.study import Study

_NOTEBOOK = "notebook 15"
_WITHOUT = ["fs_reasoning:no_fact_reasoning", "fs_reasoning:no_subjectivity_reasoning"]


def thesis_runs(lab: Lab) -> dict[Study, Results]:
    """Run what the thesis is tested on, with each of the lab's models.

    Args:
        lab: Its first study gets both agents, and two ablations on its first asset. CryptoTrade's
            study, if the lab has it, gets the single LLM on ETH.

    Returns:
        The results of each study, for `thesis_table`.
    """
    first, regimes = lab.study, lab.study.preferred("bull", "bear")
    found = {first: lab.run(["cryptotrade", "fs_reasoning"], regimes=regimes)}
    found[first] += lab.run(_WITHOUT, next(iter(first.assets)), regimes)
    for study in lab.studies[1:]:
        if study.paper == "cryptotrade":
            found[study] = lab.run("single_llm", "ETH", ["bull", "bear"], study=study)
    return found


def thesis_table(results: dict[Study, Results], probe: Probe) -> Table:
    """Put the claims about strength, facts and regimes beside our measurements.

    Args:
        results: From `thesis_runs`.
        probe: From `fsra.probe`.

    Returns:
        A row for each claim: supported, contradicted or undecided, with the evidence.
    """
    claims = claims_table(results, probe)
    keys = ("where", "claim", "our_runs", "our_verdict")
    records = [{key: row[key] for key in keys} for row in claims.records if row["see"] == _NOTEBOOK]
    title = "The thesis of FS-ReasoningAgent, by our runs"
    return Table.plain("fsra_thesis", title, records, claims.notes, hide=("our_verdict",))
