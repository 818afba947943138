"""What the memory agent's memory held and did."""

from collections import Counter
from datetime import date
from itertools import pairwise
from typing import Any

from fsra.agents.memory.layers import LAYERS, REFLECTION, Item, Recall
from fsra.agents.news import clip
from fsra.errors import InputError
from fsra.report.exhibit import study_table
from fsra.report.table import Cell, Table, as_text
from fsra.run import Missing, Run
from fsra.run.results import Results
from fsra.study import Study

_SHOWN = ("id", "day", "similarity", "importance", "recency", "score", "feedback", "cited", "text")


def _described(item: Item, recall: Recall, show_inputs: bool) -> dict[str, Any]:
    rules = recall.held.rules
    hidden = f"[{item.kind}, {len(item.text):,} characters]"
    return {
        **item._asdict(),
        "recency": item.recency(rules),
        "score": item.score(rules),
        "retrieved": item in recall.retrieved,
        "cited": item.id in recall.cited,
        "text": clip(item.text, 200) if show_inputs or item.layer == REFLECTION else hidden,
    }


def memory_table(
    run: Run | Missing, day: date | str | int = -1, show_inputs: bool | None = None
) -> Table | Missing:
    """Show what the memory agent retrieved on one day, layer by layer.

    Args:
        run: A run of the agent "investorbench".
        day: A date, or a position in the window. The default is the last decision.
        show_inputs: Whether to show third-party articles and filings. The default hides them.

    Returns:
        A table whose records hold all that was in the memory, or `run` if it is not recorded.
    """
    if isinstance(run, Missing):
        return run
    n = run.position_of(day)
    recall = run.decisions[n].recall
    shown = run.synthetic if show_inputs is None else show_inputs
    if recall is None:
        raise InputError(f"{run.labels} has no memory. Give a run of the agent investorbench.")
    records = [_described(item, recall, shown) for item in recall.held.items]
    rows: list[Any] = []
    for layer in LAYERS:
        held = [record for record in records if record["layer"] == layer]
        chosen = sorted((r for r in held if r["retrieved"]), key=lambda r: (-r["score"], -r["id"]))
        title = layer.replace("_", " ").capitalize()
        rows.append(f"{title}: {len(held)} held, {len(chosen)} retrieved")
        rows += [[Cell(as_text(record[key])) for key in _SHOWN] for record in chosen]
    caption = f"Memory on {run.entries[n].day}: {run.labels}"
    if run.synthetic:
        caption += ", synthetic data"
    note = "Score is similarity + importance / 100 + recency. Feedback is rewards less penalties."
    columns = [("", key.capitalize()) for key in _SHOWN]
    return Table(f"{run.labels.study}_memory", caption, records, columns, rows, [note])


def _activity(run: Run) -> Counter[str]:
    decisions = (*run.decisions[0].warm_up, *run.decisions)
    steps = [decision.recall for decision in decisions if decision.recall]  # none after ruin
    counts = Counter(warm_up_days=len(run.decisions[0].warm_up), test_days=len(run.decisions))
    for step in steps:
        before = {item.id: item.feedback for item in step.held.items}
        changes = [item.feedback - before.get(item.id, item.feedback) for item in step.after.items]
        counts.update(
            reflections_kept=step.after.next_id - step.held.next_id,
            citations=len(step.cited),
            rewards=changes.count(1),
            penalties=changes.count(-1),
        )
    for step, following in pairwise(steps):
        later = {item.id: LAYERS.index(item.layer) for item in following.held.items}
        kept = [i for i in step.after.items if i.id in later and step.held.rules.remembers]
        moves = [later[item.id] - LAYERS.index(item.layer) for item in kept]
        counts.update(
            promotions=sum(move > 0 for move in moves),
            demotions=sum(move < 0 for move in moves),
            forgotten=len(step.after.items) - len(kept),
        )
    return counts


def memory_activity_table(results: Results, study: Study) -> Table:
    """Count how often each part of the memory acted.

    Args:
        results: Runs of other agents than "investorbench" are passed over.
        study: The study that they were run in.

    Returns:
        A row for each run: its citations, rewards, promotions and what it forgot.
    """
    records = [
        {
            **{key: getattr(run.labels, key) for key in ("asset", "regime", "variant", "model")},
            **_activity(run),
        }
        for run in results.runs
        if run.decisions[0].recall
    ]
    title = "What the memory did, in the warm-up and the test"
    return study_table(study, "memory_activity", title, records or [{"runs": "none is recorded"}])
