"""The computed answer that ends a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from fsra import paths
from fsra.run import Run
from fsra.run.methods import listing
from fsra.run.results import Results
from fsra.run.trace import NO_MATHS


@dataclass(frozen=True, repr=False)
class Answer:
    """A notebook's answer to its question. The report shows it first, and on its first page.

    Args:
        sentences: The answer, with the main point first.
        saved: Where the notebook's files are.
        synthetic: Whether it comes from synthetic data, which each point then says.
    """

    sentences: Sequence[str]
    saved: str = ""
    synthetic: bool = False

    @property
    def _points(self) -> list[str]:
        return [f"[Synthetic data] {own}" if self.synthetic else own for own in self.sentences]

    def _repr_html_(self) -> str:
        points = "".join(f"<li>{escape(point)}</li>" for point in self._points)
        saved = f'<p class="fsra-saved" style="opacity:.7">{escape(self.saved)}</p>'
        return f"<div {NO_MATHS}><ul>{points}</ul>{saved}</div>"

    def __repr__(self) -> str:
        return "\n".join([*self._points, "", self.saved])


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
    sentences = [" ".join(text.split()) for text in given if text]
    return Answer(sentences, f"This notebook's files are in {folder.as_posix()}/.", synthetic)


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
