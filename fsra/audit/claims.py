"""The papers' claims: supported, contradicted or undecided, by their tables and by our runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fsra.audit import gaps
from fsra.audit.gaps import Directions, Result, Runs
from fsra.audit.scorecard import home
from fsra.audit.statements import ALWAYS, SOMETIMES, STATEMENTS, Claim
from fsra.audit.strength import STRONGER, favour_facts
from fsra.audit.tallies import (
    Finding,
    Returns,
    always_beats_cryptotrade,
    beats_forecasters,
    beats_holding_eth,
    beats_most_rules,
    comparable_to_holding,
    every_input_helps,
    gains_over_cryptotrade,
    needs_reflection_less,
    stronger_models_win_with_the_split,
    weaker_models_can_win,
)
from fsra.evidence.entrants import Repeats
from fsra.evidence.exhibits import probe as probing
from fsra.evidence.exhibits.probe import Probe
from fsra.llm.profile import Model
from fsra.report import printed
from fsra.report.results import model_notes
from fsra.report.table import Table
from fsra.run import Run
from fsra.run.identity import FULL
from fsra.run.results import Results
from fsra.study import Study

# These were released from here.
__all__ = [
    "STRONGER",
    "Finding",
    "always_beats_cryptotrade",
    "beats_forecasters",
    "beats_holding_eth",
    "beats_most_rules",
    "comparable_to_holding",
    "every_input_helps",
    "gains_over_cryptotrade",
    "needs_reflection_less",
    "stronger_models_win_with_the_split",
    "weaker_models_can_win",
]
CLAIMS = [(claim.paper, claim.text, claim.tally) for claim in STATEMENTS]

SUPPORTED, CONTRADICTED, UNDECIDED = "supported", "contradicted", "undecided"
_NOTE = (
    "A claim is supported or contradicted only if the numbers lie that way and the gap is beyond "
    "chance. The wording of each is ours. Our runs are tested as by evidence.compare, so without "
    "repeats only their timing can decide. The papers print single returns without daily "
    "positions, so their luck is taken to be that of the median rule's timing in the same window. "
    "Each claim is tested by itself, at the 5% level."
)
_EVIDENCE = {  # the notebook that shows the runs behind the claims of each place
    ("fsra", "Finding 1"): "03",
    ("fsra", "Finding 2"): "03",
    ("fsra", "Insight 1"): "05",
    **{("fsra", place): "15" for place in ("Introduction", "Finding 3", "Insight 2", "Insight 3")},
    ("cryptotrade", "Section 3.2"): "07",
    ("cryptotrade", "Section 3.3"): "08",
}


class Ruling(NamedTuple):
    verdict: str
    reason: str

    def __str__(self) -> str:
        return f"{self.verdict.capitalize()}: {self.reason}"


def ruling(scope: str, finding: Finding, directions: Directions | None) -> Ruling:
    """The verdict that a tally and the tests of its gaps give together."""
    if finding is None:
        return Ruling(UNDECIDED, "the runs are lacking")
    agrees, evidence = finding
    if directions is None:
        return Ruling(UNDECIDED, f"{evidence}; chance is not gauged without this study's prices")
    pooled, each = directions
    shown, refuted = pooled > 0, pooled < 0
    if scope == ALWAYS:  # it takes every case to show this, and one to refute it
        shown, refuted = set(each) == {1}, refuted or -1 in each
    elif scope == SOMETIMES:
        shown, refuted = shown or 1 in each, set(each) == {-1}
    if agrees and shown:
        return Ruling(SUPPORTED, evidence)
    if refuted and not agrees:
        return Ruling(CONTRADICTED, evidence)
    side = "agrees" if agrees else "disagrees"
    return Ruling(UNDECIDED, f"{evidence}; that {side}, but not beyond chance")


def _variant(variant: str) -> str:
    return "" if variant == FULL else variant


def _printed_returns() -> Returns:
    returns: Returns = {}
    for row in printed.published():
        key = (*home(row), row["regime"], row["strategy"], _variant(row["variant"]))
        returns.setdefault(key, {})[row["model"]] = row["total_return"]
    return returns


def _our_runs(results: Mapping[Study, Results]) -> Runs:
    groups: dict[Result, list[Run]] = {}
    for study, own in results.items():
        for run in own.runs:
            labels = run.labels
            window = study.paper, labels.asset, labels.regime
            key = (*window, labels.strategy, _variant(labels.variant))
            groups.setdefault(Result(key, labels.model if run.calls else ""), []).append(run)
    return {result: Repeats(runs) for result, runs in groups.items() if result.key[0]}


def _returns_of(runs: Runs) -> Returns:
    returns: Returns = {}
    for result, repeats in runs.items():
        returns.setdefault(result.key, {})[result.model] = float(repeats.totals.mean())
    return returns


def _theirs(claim: Claim, returns: Returns, runs: Runs) -> Ruling:
    directions = gaps.gauged(claim.pairs(returns), returns, runs, claim.margin)
    return ruling(claim.scope, claim.tally(returns), directions)


def _ours(claim: Claim, runs: Runs, failed: Sequence[str]) -> Ruling:
    returns = _returns_of({own: runs[own] for own in runs if own.model not in failed})
    if pairs := claim.pairs(returns):
        return ruling(claim.scope, claim.tally(returns), gaps.tested(pairs, runs, claim.margin))
    if claim.pairs(_returns_of(runs)):
        return Ruling(UNDECIDED, "it would rest on a model that fails the probe")
    return ruling(claim.scope, None, None)


def _on_preference(probe: Probe) -> Ruling:
    found = favour_facts(probe.preferences)
    if found is None:
        return Ruling(UNDECIDED, "it takes two models of known strength that pass the probe")
    direction, evidence = found
    if direction == 0:
        return Ruling(UNDECIDED, f"{evidence}; the gap is within chance")
    return Ruling(SUPPORTED if direction > 0 else CONTRADICTED, evidence)


def _record(paper: str, place: str, text: str, theirs: Ruling, ours: Ruling) -> dict[str, str]:
    return {
        "paper": printed.PAPERS[paper],
        "where": place,
        "claim": text,
        "their_tables": str(theirs),
        "our_runs": str(ours),
        "see": f"notebook {_EVIDENCE[paper, place]}",
        "their_verdict": theirs.verdict,
        "our_verdict": ours.verdict,
    }


def _traders(runs: Sequence[Run]) -> dict[str, Model]:
    """The model that makes the trades, by its label."""
    return {
        run.labels.model: replace(run.calls[-1].request.model, label=run.labels.model)
        for run in runs
        if run.calls
    }


def claims_table(results: dict[Study, Results], probe: Probe | None = None) -> Table:
    """Rule on each claim of the papers, by their own tables and by our runs.

    Args:
        results: From `run_everything`, with any models. Runs that are not recorded are left out.
        probe: From `fsra.probe(lab)`. The runs of a model that fails it decide nothing. The
            default replays the recorded probes of the models that have runs.

    Returns:
        A row for each claim: supported, contradicted or undecided, with the evidence.
    """
    every = [run for own in results.values() for run in own.runs]
    models = _traders(every)
    if probe is None:
        probe = probing.probe(list(models.values()), also_in=["outlook"]) if models else Probe([])
    passes = {(own.model, own.form): own.can_trade for own in probe.preferences}
    failed = [name for name, model in models.items() if passes.get((name, model.form)) is False]
    unprobed = [name for name, model in models.items() if (name, model.form) not in passes]
    runs, returns = _our_runs(results), _printed_returns()
    records = [
        _record(c.paper, c.place, c.text, _theirs(c, returns, runs), _ours(c, runs, failed))
        for c in STATEMENTS
    ]
    unprinted = Ruling(UNDECIDED, "no printed table measures it")
    text = "Stronger models favour facts."
    last = sum(claim.paper == "fsra" for claim in STATEMENTS)
    records.insert(last, _record("fsra", "Introduction", text, unprinted, _on_preference(probe)))
    notes = [_NOTE, f"Our runs are on the papers' data, with: {', '.join(models) or 'no model'}."]
    notes += [f"{name} fails the probe, so its runs decide nothing." for name in failed]
    notes += [f"{name} has not been probed, so it may be unable to trade." for name in unprobed]
    hidden = ("their_verdict", "our_verdict")
    notes += model_notes(every)
    return Table.plain("claims", "The papers' headline claims", records, notes, hidden)
