"""Ablations and controls against their full agents."""

from dataclasses import replace

from fsra.evidence import contrast, rivals
from fsra.evidence.entrants import Entrant, entrants
from fsra.evidence.exhibits import cells, comparison
from fsra.evidence.exhibits.cells import Record
from fsra.evidence.rivals import Match, Outcome
from fsra.evidence.uncertainty import difference
from fsra.market.controls import CONTROLS
from fsra.report import names
from fsra.report.exhibit import model_notes
from fsra.report.table import Table
from fsra.run.identity import FULL
from fsra.run.results import Results
from fsra.study import VALIDATION, Study

_COLUMNS = {
    "asset": ("", "Asset"),
    "regime": ("", "Regime"),
    "variant": ("", "Variant"),
    "days_changed": ("", "Days changed"),
    "total_return": ("", "Return %"),
    **{key: text for key, text in comparison.COLUMNS.items() if key not in ("exposure", "fees")},
    "reading": ("", "Reading"),
}


def possible_controls(study: Study, asset: str) -> list[str]:
    """List the controls that an asset's data allows.

    Args:
        study: The study.
        asset: The symbol.

    Returns:
        Names for `Lab.run(control=...)`. "other_news" needs news in the validation window.
    """
    market = study.market(asset)
    earlier = study.asset(asset).windows.get(VALIDATION)
    swappable = earlier and any(market.news.get(day) for day in market.news_days(earlier))
    return [name for name in CONTROLS if swappable or name != "other_news"]


def _matches(results: Results) -> list[Match]:
    """In each window, every variant with the full agent of the same model and protocol."""
    found = []
    for asset, regime in dict.fromkeys((item.labels.asset, item.labels.regime) for item in results):
        field = entrants(results.select(asset=asset, regime=regime))
        by_labels = {own.labels: own for own in field}
        for own in field:
            full = by_labels.get(replace(own.labels, variant=FULL), own)
            if full is not own:
                found.append(Match(own, full))
    return found


def _first_runs(ours: Entrant, full: Entrant, seed: int) -> Record:
    """What is measured on the first repeat alone. The intervals are those of `difference`."""
    run, other = cells.runs_of([ours])[0], cells.runs_of([full])[0]
    found = difference(run, other, seed=seed)
    measures: Record = {"days_changed": run.days_changed(other)}
    measures |= zip(("low", "high"), found["total_return"][1:], strict=True)
    measures |= zip(("sharpe_change", "sharpe_low", "sharpe_high"), found["sharpe"], strict=True)
    return run.record(**measures)


def _record(outcome: Outcome, name: str, seed: int) -> Record:
    ours, full = outcome.match
    head = {"asset": ours.labels.asset, "regime": ours.labels.regime, "variant": name}
    found = outcome.pooled
    if found is None:
        lacking = (full if ours.windows else ours).missing[0]
        return {**head, **lacking.record(), "reading": lacking.command}
    return {
        **head,
        "total_return": float(ours.windows[0].totals.mean()),
        "return_change": found.lead,
        **comparison.contrast_record(found),
        **_first_runs(ours, full, seed),
        "reading": "the same decisions" if found.verdict == contrast.SAME else found.verdict,
    }


def differences_table(
    results: Results, study: Study, kind: str = "ablations", seed: int = 0
) -> Table:
    """Set each variant of an agent against the full agent, by the tests of `compare`.

    Args:
        results: The full agent's runs and its variants', with any models and repeats.
        study: The study that they were run in.
        kind: A word for the variants, in the title and the file's name.
        seed: Of all the draws.

    Returns:
        A row for each variant, model and window, with its lead in percentage points.
    """
    matches = _matches(results)
    field = [match.ours for match in matches]
    records = [
        {"data": names.data_label(study)}
        | _record(own, cells.name_of(own.match.ours.labels, field), seed)
        for own in rivals.outcomes(matches, None, None, seed)
    ]
    note = "Each lead is the variant's over the full agent. Days changed counts the first repeat."
    notes = [f"{note} {comparison.NOTE}", *model_notes(results.runs)]
    title = f"{kind.capitalize()} against the full agent"
    return cells.table_of(f"{study.name}_{kind}", title, records, _COLUMNS, notes)
