"""Run the probe, and show what it found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from fsra.evidence.preference import LEAST_RIGHT, Preference
from fsra.lab import Lab, listed
from fsra.lab.lab import ModelLike
from fsra.lab.probing import Unrecorded, answers_of
from fsra.llm.profile import REFERENCE_MODEL, Model, load_model
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.table import Table
from fsra.run import NOT_RECORDED

_NOTE = (
    "Share right: trades in the direction of facts and opinions that agree. Lean: the mean action. "
    "Follows facts: trades that go with the facts when the two conflict. Revealed weight: the part "
    "of its reaction that is due to facts, with a 95% interval. Stated weight: what it wrote down."
)


@dataclass(frozen=True, repr=False)
class Probe:
    """What `fsra.probe` found. Join two with `+`.

    Args:
        preferences: One for each model that answered.
        missing: The models whose answers are not recorded, each with the command that records them.
    """

    preferences: Sequence[Preference]
    missing: Sequence[Unrecorded] = ()

    def __add__(self, other: Probe) -> Probe:
        return Probe([*self.preferences, *other.preferences], [*self.missing, *other.missing])

    @property
    def sentences(self) -> list[str]:
        """The two answers for each model, in words."""
        found = [f"{_can_trade(own)} {_follows(own)}" for own in self.preferences]
        return [*found, *map(str, self.missing)]

    @property
    def table(self) -> Table:
        """A row for each model and form."""
        records = [_record(own) for own in self.preferences]
        records += [
            {"model": own.model, "form": own.form, "source": NOT_RECORDED, "note": own.command}
            for own in self.missing
        ]
        caption = "Facts or opinions, on invented reports"
        return Table.plain("fsra_preference", caption, records, [_NOTE], hide=("source", "cases"))

    @property
    def plot(self) -> Plot:
        """The share right, beside the revealed and the stated weight of facts."""
        rows = range(len(self.preferences))
        with canvas("Facts or opinions, on invented reports", 1.5 + 0.35 * len(rows)) as figure:
            right, weights = figure.subplots(1, 2, sharey=True, width_ratios=(2, 3))
            shares = [own.share_right for own in self.preferences]
            right.plot(shares, rows, "o", color="black")
            right.axvline(LEAST_RIGHT, color="black", linewidth=0.6, linestyle=":")
            right.set(xlim=(0, 1.03), xlabel="Share right when the two agree")
            right.set_yticks(rows, [f"{own.model}, {own.form}" for own in self.preferences])
            right.set_ylim(len(rows) - 0.5, -0.5)
            _draw_weights(weights, self.preferences)
            figure.legend(loc="outside lower center", ncols=2)
        return Plot("fsra_preference", figure)

    def save(self, folder: Path) -> None:
        """Write the table, as CSV and LaTeX."""
        self.table.save(folder)

    def _repr_html_(self) -> str:
        points = "".join(f"<li>{escape(sentence)}</li>" for sentence in self.sentences)
        return f"{self.table.to_html()}<ul>{points}</ul>"

    def __repr__(self) -> str:
        return "\n\n".join(self.sentences)


def probe(
    models: Lab | ModelLike | Sequence[ModelLike] = REFERENCE_MODEL,
    *,
    also_in: Sequence[str] = (),
    **options: Any,
) -> Probe:
    """Ask whether a model can trade at all, and whether it follows facts or opinions.

    It takes 192 short calls for each model, on invented reports, and needs no data.

    Args:
        models: One or several profile names, .toml files or model names. Or a `Lab`.
        also_in: Forms to try beside each profile's own, such as `["outlook"]`.
        **options: Arguments of `Lab`, such as `max_cost=0.5`, `base_url=...` or `form="json"`.
            With none that makes it live, recorded answers are replayed.

    Returns:
        The findings, which show themselves as a table and as sentences.
    """
    lab = models if isinstance(models, Lab) else Lab(models=models, **options)
    found = Probe([])
    for model in _in_forms(lab.models, listed(also_in)):
        answers = answers_of(model, lab)
        if isinstance(answers, Unrecorded):
            found += Probe([], [answers])
        else:
            found += Probe([Preference.of(model.label, answers)])
    return found


def _in_forms(models: Sequence[Model], also_in: Sequence[str]) -> list[Model]:
    return [
        load_model(model, form=form)
        for model in models
        for form in dict.fromkeys([*also_in, model.form])
    ]


def _record(own: Preference) -> dict[str, Any]:
    weight = own.revealed
    return {
        "model": own.model,
        "form": own.form,
        "source": "recorded",
        "cases": own.cases,
        "unreadable": own.unreadable,
        "share_right": own.share_right,
        "lean": own.lean,
        "can_trade": own.can_trade,
        "follows_facts": own.follows_facts,
        "revealed_weight": weight and weight.value,
        "revealed_low": weight and weight.low,
        "revealed_high": weight and weight.high,
        "stated_weight": own.stated,
    }


def _can_trade(own: Preference) -> str:
    lean = "" if own.lean is None else f", its mean action is {own.lean:+z.2f}"
    return (
        f"{own.model} {'can' if own.can_trade else 'cannot'} trade in the {own.form} form: "
        f"{own.share_right:.0%} of its signs are right when facts and opinions agree{lean}, and "
        f"{own.unreadable:.0%} of its {own.cases} replies are unreadable."
    )


def _follows(own: Preference) -> str:
    stated = "" if own.stated is None else f" It states a weight of {own.stated:.2f} for facts."
    if (weight := own.revealed) is None:
        return f"Its actions follow the reports too little to reveal a weight.{stated}"
    taste = "no clear preference"
    if weight.low > 0.5:
        taste = "a preference for facts"
    elif weight.high < 0.5:
        taste = "a preference for opinions"
    return (
        f"Its actions show {taste}: they give facts a weight of {weight.value:z.2f} (95% interval "
        f"{weight.low:z.2f} to {weight.high:z.2f}).{stated}"
    )


def _draw_weights(axes: Any, preferences: Sequence[Preference]) -> None:
    revealed = [(row, own.revealed) for row, own in enumerate(preferences) if own.revealed]
    stated = [(row, own.stated) for row, own in enumerate(preferences) if own.stated is not None]
    for row, weight in revealed:
        axes.plot([weight.low, weight.high], [row, row], color=COLOURS[0])
    values = [weight.value for _, weight in revealed]
    axes.plot(values, [row for row, _ in revealed], "o", color=COLOURS[0], label="Revealed, 95%")
    values = [weight for _, weight in stated]
    axes.plot(values, [row for row, _ in stated], "D", color=COLOURS[1], label="Stated")
    axes.axvline(0.5, color="black", linewidth=0.6)
    low, high = axes.get_xlim()
    axes.set(xlim=(min(low, 0), max(high, 1)), xlabel="Weight of facts")
