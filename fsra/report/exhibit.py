"""What every table of a study carries: notes on its models, and a mark for synthetic data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fsra.report import names
from fsra.report.table import Table
from fsra.run import Run
from fsra.study import Study


def model_notes(runs: Sequence[Run]) -> list[str]:
    """What a reader should know of the models and the data behind these runs."""
    models = {call.request.model.name: call.request.model for run in runs for call in run.calls}
    notes = [f"{name} is {model.note}." for name, model in models.items() if model.note]
    notes += dict.fromkeys(run.cutoff_warning for run in runs if run.cutoff_warning)
    notes += dict.fromkeys(note for run in runs for note in run.notes)
    if withheld := sum(run.metrics["withheld"] for run in runs):
        notes.append(f"{withheld} replies were empty, refused or filtered.")
    return notes


def study_table(
    study: Study,
    name: str,
    title: str,
    records: Iterable[Mapping[str, Any]],
    notes: Sequence[str] = (),
    runs: Sequence[Run] = (),
) -> Table:
    """Make a table of your own records, labelled like the kit's.

    Args:
        study: Its name begins the table's file names. Synthetic data is marked as such.
        name: The rest of the file names.
        title: The caption.
        records: One mapping for each row, such as `run.record("asset", "strategy", **measures)`.
        notes: Sentences to go under it.
        runs: Those that it shows. Notes on their models are added.

    Returns:
        A table to display, or to pass to `Lab.save`.
    """
    labelled = [{"data": names.data_label(study), **record} for record in records]
    notes = [*notes, *model_notes(runs)]
    return Table.plain(f"{study.name}_{name}", names.titled(title, study), labelled, notes)
