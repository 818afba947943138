"""Who is compared with whom, and the contrasts of a whole table, adjusted together."""

from collections.abc import Sequence
from typing import NamedTuple

from fsra.errors import InputError, unknown
from fsra.evidence.contrast import Contrast, adjusted, contrast, pairings
from fsra.evidence.entrants import Entrant
from fsra.evidence.placebos import check_count, placebos_for
from fsra.run import Spec


class Match(NamedTuple):
    ours: Entrant
    theirs: Entrant


class Outcome(NamedTuple):
    """A match over the windows that both sides have a run in. There may be none."""

    match: Match
    pooled: Contrast | None
    by_window: Sequence[Contrast]


def named(field: Sequence[Entrant], name: str) -> list[Entrant]:
    """Those with this strategy, as in "fs_reasoning:no_reflection", or else with this model."""
    wanted = str(Spec.parse(name))
    found = [own for own in field if str(own.labels.spec) == wanted]
    found = found or [own for own in field if name and own.labels.model == name]
    if not found:
        known = (text for own in field for text in (str(own.labels.spec), own.labels.model) if text)
        raise unknown("strategy or model to compare against:", name, dict.fromkeys(known))
    return found


def matches(challengers: Sequence[Entrant], rivals: Sequence[Entrant]) -> list[Match]:
    """Each challenger with the rivals that are most like it: in model, strategy and protocol."""
    found = []
    for own in challengers:
        nearest = list(rivals)
        for label in ("model", "spec", "protocol"):
            same = [r for r in nearest if getattr(r.labels, label) == getattr(own.labels, label)]
            nearest = same or nearest
        found += [Match(own, rival) for rival in nearest]
    if not found:
        raise InputError("There is only one strategy. Give another to compare it with.")
    return found


def outcomes(
    table: Sequence[Match], placebos: int | None, trials: int | None, seed: int
) -> list[Outcome]:
    """Pooled contrasts are adjusted for each other, and a window's for every row of the table."""
    check_count(placebos, trials)
    shared = [pairings(*match) for match in table]
    rows = sum(len(pairs) + 1 if len(pairs) > 1 else len(pairs) for pairs in shared)
    count = placebos or placebos_for(2 * max(rows, trials or 0))
    pooled = [contrast(pairs, count, seed) for pairs in shared if pairs]
    single = [contrast([pair], count, seed) for pairs in shared if len(pairs) > 1 for pair in pairs]
    unseen = max(0, (trials or 0) - len(pooled))
    each_pooled = iter(adjusted(pooled, trials))
    each_single = iter(adjusted([*single, *pooled], rows + unseen))
    return [
        Outcome(
            match,
            next(each_pooled) if pairs else None,
            [next(each_single) for _ in pairs] if len(pairs) > 1 else [],
        )
        for match, pairs in zip(table, shared, strict=True)
    ]
