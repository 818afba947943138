"""The pairs of results behind a claim, and whether their gaps are beyond chance."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import NormalDist, median
from typing import NamedTuple

import numpy as np

from fsra.audit.strength import by_strength
from fsra.audit.tallies import ACTIVE_RULES, Key, Returns, windows_of
from fsra.evidence import contrast
from fsra.evidence.contrast import Contrast, Pairing
from fsra.evidence.entrants import Repeats
from fsra.evidence.placebos import placebos_for
from fsra.evidence.uncertainty import LEVEL, holm
from fsra.protocol import Spec


class Result(NamedTuple):
    key: Key
    model: str


Pair = tuple[Result, Result]  # the claim puts the first ahead
Pairs = Callable[[Returns], list[Pair]]
Runs = Mapping[Result, Repeats]


class Directions(NamedTuple):
    """1 where a gap is beyond chance and as claimed, -1 where it is the other way, and else 0."""

    pooled: int
    each: Sequence[int]  # allowing for their number


def against(
    study: str,
    ours: str,
    theirs: Iterable[str],
    asset: str = "",
    regime: str = "",
    model: str = "",
) -> Pairs:
    """One strategy against others, as "name:variant". A rival agent has the same model.

    An asset or a regime narrows the windows. A `model` is the only one taken where it is present.
    """

    def key(where: Key, spec: str) -> Key:
        name, variant = Spec.parse(spec)
        return *where[:3], name, variant

    def pairs(returns: Returns) -> list[Pair]:
        found = []
        for own, models in returns.items():
            inside = own[0] == study and asset in ("", own[1]) and regime in ("", own[2])
            if not inside or own != key(own, ours):
                continue
            for name in [model] if model in models else models:
                for other in (key(own, spec) for spec in theirs):
                    rivals = [rival for rival in returns.get(other, ()) if rival in ("", name)]
                    found += [(Result(own, name), Result(other, rival)) for rival in rivals]
        return found

    return pairs


def stronger_first(study: str, strategy: str) -> Pairs:
    def pairs(returns: Returns) -> list[Pair]:
        found = []
        for asset, regime, models in windows_of(returns, study, strategy):
            key = study, asset, regime, strategy, ""
            stronger, weaker = by_strength(models)
            found += [(Result(key, a), Result(key, b)) for a in stronger for b in weaker]
        return found

    return pairs


def reversed_pairs(pairs: Pairs) -> Pairs:
    return lambda returns: [(b, a) for a, b in pairs(returns)]


def reflection_pairs(returns: Returns) -> list[Pair]:
    """Their gaps add up to how much less FS-ReasoningAgent loses without reflection."""
    ours = against("fsra", "fs_reasoning:no_reflection", ["fs_reasoning"], "BTC")(returns)
    theirs = against("fsra", "cryptotrade", ["cryptotrade:no_reflection"], "BTC")(returns)
    return [
        pair
        for a in ours
        for b in theirs
        if (a[0].key[:3], a[0].model) == (b[0].key[:3], b[0].model)
        for pair in (a, b)
    ]


def _direction(found: Contrast, margin: float) -> int:
    signs = {contrast.BETTER: 1, contrast.WORSE: -1}
    lead = found.over_repeats
    if margin:  # only repeats can show that a lead is on one side of a margin
        return 0 if lead is None else int(lead.low > -margin) - int(lead.high < -margin)
    if (found.adjusted_lead_p or 1) <= LEVEL:
        return int(np.sign(found.lead))
    # Timing decides a claim about returns only if the returns lie the same way.
    sign = signs.get(found.verdict, 0)
    return sign if sign * found.lead > 0 else 0


def tested(pairs: Sequence[Pair], runs: Runs, margin: float) -> Directions:
    """For our runs, by the tests of `evidence.compare`."""
    pairings = [Pairing(runs[a], runs[b]) for a, b in pairs]
    count = placebos_for(2 * len(pairs))
    each = contrast.adjusted([contrast.contrast([own], count, 0) for own in pairings])
    pooled = contrast.contrast(pairings, count, 0)
    return Directions(_direction(pooled, margin), [_direction(own, margin) for own in each])


def _luck(window: Sequence[str], runs: Runs) -> float | None:
    """The standard deviation of a gap by luck, in points: that of the median rule's timing."""
    study, asset, regime = window
    spreads = []
    for rule in ACTIVE_RULES:
        if own := runs.get(Result((study, asset, regime, rule, ""), "")):
            track = own.first
            gains = (track.held - track.held.mean()) * (track.moves - track.moves.mean())
            spreads.append(math.sqrt((gains**2).sum()) * (100 + track.total_return))
    return median(spreads) if spreads and median(spreads) > 0 else None


def gauged(pairs: Sequence[Pair], returns: Returns, runs: Runs, margin: float) -> Directions | None:
    """For printed returns, which come without daily positions. Our rules' runs gauge the luck.

    Gaps of one regime share their days, so their luck is taken to move as one. None if a window
    has no runs of the rules.
    """
    spreads = [spread for a, _ in pairs if (spread := _luck(a.key[:3], runs))]
    if len(spreads) < len(pairs):
        return None
    gaps = [returns[a.key][a.model] - returns[b.key][b.model] + margin for a, b in pairs]
    by_regime: dict[str, float] = {}
    for (a, _), spread in zip(pairs, spreads, strict=True):
        by_regime[a.key[2]] = by_regime.get(a.key[2], 0) + spread

    def p_value(gap: float, spread: float) -> float:
        return 2 * NormalDist().cdf(-abs(gap) / spread)

    def direction(gap: float, p: float) -> int:
        return int(np.sign(gap)) if p <= LEVEL else 0

    pooled = direction(sum(gaps), p_value(sum(gaps), math.hypot(*by_regime.values())))
    return Directions(pooled, [*map(direction, gaps, holm([*map(p_value, gaps, spreads)]))])
