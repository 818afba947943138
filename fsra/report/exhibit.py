"""Exhibits: whatever shows itself in a notebook, and saves itself to a folder.

`Findings` joins sentences to their tables and plots, and `Several` shows exhibits in a row.
`as_exhibit` makes one of a DataFrame or a figure, with notes on its models and a mark for
synthetic data. `answer` makes the one that ends a notebook, and `page` sets any in a document.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsra import paths
from fsra.errors import InputError
from fsra.report import names
from fsra.report.plot import Plot, captioned
from fsra.report.tables import Table, heading, titled
from fsra.run import Run
from fsra.run.methods import listing
from fsra.run.results import Results
from fsra.run.trace import NO_MATHS, bullets
from fsra.study import Study


class Findings:
    """Sentences with the table behind them, which show themselves and save themselves.

    A subclass has `sentences` and a `table`. One that holds more overrides `parts` or `plots`.
    """

    if TYPE_CHECKING:  # each may be a field or a property

        @property
        def sentences(self) -> Sequence[str]:
            """What was found, in words."""

        @property
        def table(self) -> Table:
            """The numbers behind them."""

    @property
    def parts(self) -> Sequence[Sequence[str] | Table | Plot | Findings]:
        """What it shows, in order: lists of sentences, tables, plots and other findings."""
        return [self.table, self.sentences]

    @property
    def plots(self) -> Sequence[Plot]:
        """Those that follow the `parts`, and that plain text never draws."""
        return []

    def save(self, folder: Path) -> None:
        """Write each table to a folder as CSV and LaTeX, and each plot as PNG and PDF."""
        for part in (*self.parts, *self.plots):
            if not isinstance(part, Sequence):
                part.save(folder)

    def to_html(self) -> str:
        """All of it, as it shows in Jupyter."""
        parts = filter(None, (*self.parts, *self.plots))
        return "".join(bullets(p) if isinstance(p, Sequence) else p.to_html() for p in parts)

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        parts = (part for part in self.parts if part and not isinstance(part, Plot))
        return "\n\n".join("\n".join(p) if isinstance(p, Sequence) else repr(p) for p in parts)


class Several(tuple[Any, ...]):
    """A tuple of exhibits, which show one after another and are saved together."""

    def save(self, folder: Path) -> None:
        """Save each of them to a folder."""
        for exhibit in self:
            exhibit.save(folder)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(*self)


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
    notes = [*notes, *model_notes(runs)]
    return Table(f"{study.name}_{name}", title, records, notes, data=names.data_label(study))


def as_exhibit(
    thing: Any,
    name: str,
    caption: str,
    notes: str | Sequence[str],
    data: Study | str,
    runs: Sequence[Run] = (),
    **layout: Any,
) -> Any:
    """`thing` as something that shows and saves itself. The arguments are those of `Lab.save`."""
    notes = [*filter(None, [notes] if isinstance(notes, str) else notes), *model_notes(runs)]
    if isinstance(thing, Table) and (name or caption or notes):
        return thing.retitled(name, caption, notes)
    if hasattr(type(thing), "save") and not (name or caption):
        return thing
    import pandas as pd

    if not name or hasattr(type(thing), "save"):
        raise InputError(
            'Give a DataFrame or a figure a name, as in lab.save(frame, "returns"). The kit\'s own '
            "plots and findings have theirs, and take none."
        )
    label = data if isinstance(data, str) else names.data_label(data)
    caption = caption or heading(name)
    if isinstance(thing, pd.Series | pd.DataFrame):
        return Table(name, caption, thing, notes, data=label, **layout)
    return captioned(thing, name, titled(caption, label == "synthetic"), notes)


@dataclass(frozen=True, repr=False)
class Answer:
    """What `answer` gives. The report shows it first on its page, and on the first page."""

    sentences: Sequence[str]
    saved: str  # where the notebook's files are

    def _repr_html_(self) -> str:
        points = "".join(f"<li>{escape(point)}</li>" for point in self.sentences)
        saved = f'<p class="fsra-saved" style="opacity:.7">{escape(self.saved)}</p>'
        return f"<div {NO_MATHS}><ul>{points}</ul>{saved}</div>"

    def __repr__(self) -> str:
        return "\n".join([*self.sentences, "", self.saved])


def answer(lab: Any, *parts: str | Iterable[str], data: str = "") -> Answer:
    """Join sentences into a notebook's answer, and say where its files are.

    Args:
        lab: The one that saved them. If a study of its is synthetic, the answer says so.
        *parts: Each a sentence or several, with the main point first. Empty ones are dropped.
        data: What it rests on, if not the lab's studies: a word such as "printed" or "synthetic".

    Returns:
        The answer, to show in the cell tagged `answer`.
    """
    synthetic = data == "synthetic" if data else any(study.synthetic for study in lab.studies)
    folder = lab.out.resolve()
    if folder.is_relative_to(figures := paths.figures().resolve()):
        folder = "figures" / folder.relative_to(figures)
    given = (text for part in parts for text in ([part] if isinstance(part, str) else part))
    label = "[Synthetic data] " if synthetic else ""
    sentences = [label + " ".join(text.split()) for text in given if text]
    return Answer(sentences, f"This notebook's files are in {folder.as_posix()}/.")


def recorded(results: Results) -> tuple[Results, str]:
    """Leave out the gaps of a model that has only some of its runs.

    Args:
        results: From `Lab.run`.

    Returns:
        The rest, and a sentence that says what is lacking and how to record it. The sentence is
        empty if nothing lacks. A model with no run at all stays, so that tables give its commands.
    """
    if not results.missing:
        return results, ""
    present = {run.labels.model for run in results.runs}
    kept = (item for item in results if isinstance(item, Run) or item.labels.model not in present)
    models = listing(item.labels.model for item in results.missing)
    assets = listing(item.labels.asset for item in results.missing)
    count = len(results.missing)
    return Results(tuple(kept)), (
        f"{count} {'run' if count == 1 else 'runs'} of {models} on {assets} had no stored replies, "
        f"and so no result. Record the first with: {results.missing[0].command}"
    )


_STYLE = """
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; overflow-wrap: break-word; }
body { max-width: 64rem; margin: .5rem auto; padding: 0 1rem; }
h1 { font-size: 1.7em; line-height: 1.2; margin: .4em 0; }
section > h2 { font-size: 1.1em; margin: 1em 0 .4em; }
section > .links { margin: 0; }
table { border-collapse: collapse; font-size: 13px; }
th, td { padding: .2em .6em; border-bottom: 1px solid #8883; vertical-align: top; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; }
pre { background: #8881; padding: .6em; font-size: 13px; }
img { max-width: 100%; height: auto; }
a { padding: .3em 0; }  /* room for a finger, which takes none from the text */
td a { display: inline-block; padding: 14px 0; margin-top: -14px; }
.links a { display: inline-block; padding: .3em 0; margin-right: 1.2em; font-size: 14px; }
summary { cursor: pointer; }
.code > summary { opacity: .7; font-size: 13px; }
.anchor-link, .fsra-saved { display: none; }
.answer { margin: 0; padding: .4em .6em .4em 1.4em; background: #8881; }
.output_area, .text_cell_render { overflow-x: auto; }
.output_area { margin: 1em 0; }
[data-table], [data-figure] { margin-bottom: 0; scroll-margin-top: .5em; }
.lead { display: flex; flex-wrap: wrap; gap: 0 1.5rem; align-items: center; }
.lead > * { flex: 1 1 24rem; min-width: 0; }
@media (max-width: 700px) {
  .links a, .code > summary { padding: 12px 0; }
  .fsra-scroll { max-height: 80vh; }  /* so that the headings stay in view */
  .fsra-scroll table { width: max-content; }  /* or a sentence gets one word to a line */
  .fsra-scroll td { max-width: 50vw; }
  .fsra-scroll td:first-child { max-width: 32vw; }
  [data-table] > .links { display: block; }
}
"""
# The history keeps what was searched for and which days were open, so that Back finds them again.
_REMEMBER = """<script>
const boxes = [...document.querySelectorAll('[type=search]')];
const days = [...document.querySelectorAll('[data-day]')];
history.state?.words.forEach((words, n) => { boxes[n].value = words; boxes[n].oninput(); });
history.state?.open.forEach((open, n) => { days[n].open = open; });
const keep = () => history.replaceState(
  {words: boxes.map(box => box.value), open: days.map(day => day.open)}, '');
for (const event of ['input', 'toggle', 'hashchange']) addEventListener(event, keep, true);
</script>"""


def page(title: str, body: str) -> str:
    """A document that loads nothing and suits a phone, from a title and a body in HTML."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n{body}\n"
        f"{_REMEMBER if '<details data-day' in body else ''}</html>\n"
    )
