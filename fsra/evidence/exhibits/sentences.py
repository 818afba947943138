"""Judgements in a few sentences that can be quoted. Every edge is in points a year."""

from collections.abc import Mapping

from fsra.evidence import judgement
from fsra.evidence.judgement import Judgement
from fsra.evidence.uncertainty import FEWEST_DAYS

_UNTESTED = {
    judgement.NEVER_DECIDED: "It never gave a readable decision, so it kept its first position.",
    judgement.RUINED: "It was ruined: nothing was left, and trading stopped.",
    judgement.NO_POSITIONS: "Without its positions, timing cannot be told from exposure.",
    judgement.EXPOSURE_ONLY: "It hardly changes its position, so it has no edge from timing.",
}
_TRIMMED = (
    "The window starts or ends at its high or low, as one chosen with hindsight does. So timing "
    "had to pass without the first and last tenth of the days too."
)


def _headline(named: Mapping[str, Judgement]) -> str:
    """Whether anything in one window shows skill."""
    days = max(found.days for found in named.values())
    if days < FEWEST_DAYS:
        return f"This window is too short to tell skill from luck: that takes {FEWEST_DAYS} days."
    tested = {name: found for name, found in named.items() if found.adjusted_p is not None}
    if not tested:
        return "There is no evidence of skill: nothing here has timing that can be tested."
    skilled = {name: found for name, found in tested.items() if found.shows_skill}
    shown = skilled or tested
    who = " and of ".join(shown)
    if not skilled and len(tested) > 1:
        who = f"any of the {len(tested)} strategies tested"
    what = "selection or timing" if any(own.selection for own in shown.values()) else "timing"
    text = f"There is {'' if skilled else 'no '}evidence of skill in the {what} of {who}"
    best = min(shown.values(), key=lambda found: found.adjusted_p or 0)
    if best.verdict == judgement.TILTS:  # its p-value is of alpha, which is not skill
        return f"{text} over these {days} days."
    p = f"{'smallest ' if len(shown) > 1 else ''}p = {best.adjusted_p:.3f}"
    allowing = f", allowing for {best.tried} strategies" if best.tried > 1 else ""
    return f"{text} over these {days} days ({p}{allowing})."


def _earned(name: str, found: Judgement) -> str:
    mean = f" on average over {found.repeats} repeats" if found.repeats > 1 else ""
    text = f"{name} returned {found.total_return:z.2f}%{mean}"
    if found.benchmark_return is None or found.labels.strategy == "buy_and_hold":
        return f"{text}."
    return f"{text}, against {found.benchmark_return:z.2f}% for buy and hold."


def _selected(found: Judgement) -> str:
    if found.verdict == judgement.TILTS:
        return (
            "Its fixed weights earn alpha against equal weights. Among so few assets, that cannot "
            "be told from the premium of a common factor."
        )
    if found.verdict == judgement.SELECTS:
        return "Its selection beats chance, as alpha against equal weights and common factors."
    return ""


def _timed(found: Judgement) -> str:
    if found.bound is None:
        return ""
    beats = "beats chance, and " if found.verdict == judgement.SKILL else ""
    edge = found.bound.edge
    text = f"Its timing {beats}{'lost' if edge < 0 else 'earned'} {abs(edge):,.0f} points a year"
    unpaid = beats and found.split and found.split.timing + found.split.fees <= 0
    return f"{text}{', which does not cover its fees' if unpaid else ' before fees'}. {found.bound}"


def _lead_from_exposure(found: Judgement) -> bool:
    if found.split is None or found.benchmark_return is None or found.benchmark_return >= 0:
        return False
    lead = found.total_return - found.benchmark_return
    return lead > 0.5 and found.split.timing + found.split.fees < lead / 2 and not found.shows_skill


def _paragraph(name: str, found: Judgement) -> str:
    """What a strategy earned, and what that rules out."""
    parts = [_earned(name, found), _UNTESTED.get(found.verdict), _selected(found), _timed(found)]
    if found.ruined and found.repeats > 1:
        parts.append(f"That happened in {found.ruined} of the repeats.")
    if _lead_from_exposure(found):
        parts.append("It lost less mainly by holding less, which is not skill.")
    if 0 < found.undecided < 1:
        parts.append(f"{100 * found.undecided:.3g}% of its decisions were unreadable.")
    return " ".join(filter(None, parts))


def of_verdict(named: Mapping[str, Judgement]) -> list[str]:
    """The headline, then a paragraph for each strategy of one window."""
    trimmed = any(found.bound and found.test and found.test.trimmed for found in named.values())
    return [_headline(named), *map(_paragraph, named, named.values()), *[_TRIMMED] * trimmed]
