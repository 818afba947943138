"""Which models count as the stronger ones, and whether the probe finds that they favour facts."""

import math
import re
from collections.abc import Iterable, Sequence

from fsra.evidence.preference import Preference, Weight
from fsra.llm.profile import FORMS

STRONGER = ("gpt-4o", "o1-mini")  # as FS-ReasoningAgent's introduction ranks its four models
WEAKER = ("gpt-3.5-turbo", "gpt-4", "gpt-4-turbo")
_DATED = re.compile(r"-\d{4}[-\d]*$")
_SIZE = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([mb])(?![a-z])")


def _parameters(model: str) -> float | None:
    found = _SIZE.search(model.lower())
    return float(found[1]) * {"m": 1e6, "b": 1e9}[found[2]] if found else None


def by_strength(models: Iterable[str]) -> tuple[list[str], list[str]]:
    """The stronger models and the weaker ones. Those that cannot be ranked are in neither list.

    The paper's models have its ranking. Others are halved by the size in their names, as in "3B".
    """
    models = list(models)
    stronger = [model for model in models if _DATED.sub("", model) in STRONGER]
    weaker = [model for model in models if _DATED.sub("", model) in WEAKER]
    if stronger and weaker:
        return stronger, weaker
    sizes = {model: size for model in models if (size := _parameters(model))}
    distinct = sorted(set(sizes.values()))
    larger = distinct[math.ceil(len(distinct) / 2) :]
    return (
        [model for model, size in sizes.items() if size in larger],
        [model for model, size in sizes.items() if size not in larger],
    )


def favour_facts(preferences: Sequence[Preference]) -> tuple[int, str] | None:
    """1 if stronger models give facts more weight, -1 if less, 0 if within chance; and the weights.

    The form matters as much as the model, so only the form that most models pass in counts. None
    without two models that can trade in it and can be ranked.
    """
    by_form: dict[str, dict[str, Weight]] = {form: {} for form in FORMS}
    for own in preferences:
        if own.can_trade and own.revealed:
            by_form[own.form][own.model] = own.revealed
    form, weights = max(by_form.items(), key=lambda item: len(item[1]))
    sides = by_strength(weights)
    if not all(sides):
        return None
    gap = squares = 0.0
    for sign, side in zip((1, -1), sides, strict=True):
        for weight in (weights[model] for model in side):
            gap += sign * weight.value / len(side)
            squares += ((weight.high - weight.low) / 2 / len(side)) ** 2
    shown = ", ".join(f"{weights[m].value:z.2f} for {m}" for side in sides for m in side)
    direction = 0 if abs(gap) <= math.sqrt(squares) else int(math.copysign(1, gap))
    return direction, f"in the {form} form, the probe's weight of facts is {shown}"
