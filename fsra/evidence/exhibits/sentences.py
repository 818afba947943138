"""Judgements in words that can be quoted."""

from collections.abc import Mapping

from fsra.evidence import judgement
from fsra.evidence.judgement import FEWEST_DAYS, Judgement
from fsra.evidence.placebos import TimingTest
from fsra.evidence.portfolio import Selection


def _earned(name: str, found: Judgement) -> str:
    mean = f" on average over {found.repeats} repeats" if found.repeats > 1 else ""
    text = f"{name} returned {found.total_return:z.2f}%{mean}"
    if found.split is None:
        return f"{text}."
    if found.selection:
        market, selection, timing, fees = found.selection.split
        return (
            f"{text}: {market:+z.2f} points from the market, {selection:+z.2f} from selection, "
            f"{timing:+z.2f} from timing and {fees:+z.2f} from fees."
        )
    exposure, timing, fees = found.split
    return (
        f"{text}: {exposure:+z.2f} points from exposure, {timing:+z.2f} from timing and "
        f"{fees:+z.2f} from fees."
    )


def _portfolio_tested(found: Judgement, timing: TimingTest, selection: Selection) -> str:
    others = f" and for {found.tried} strategies" if found.tried > 1 else ""
    tests = (
        f"selection: t = {selection.t:z.2f}, p = {selection.p_value:.3f}; timing: p = "
        f"{timing.p_value:.3f}; {found.adjusted_p:.3f} allowing for both{others}"
    )
    if found.verdict in (judgement.SKILL, judgement.SELECTS):
        return f"Its {found.verdict} ({tests})."
    return f"There is no evidence of skill ({tests})."


def _tested(found: Judgement) -> str:
    assert found.test is not None
    if found.days < FEWEST_DAYS:
        return "The sample is too short to tell skill from luck."
    if found.selection:
        return _portfolio_tested(found, found.test, found.selection)
    p = f"p = {found.test.p_value:.3f}"
    if found.tried > 1:
        p += f", or {found.adjusted_p:.3f} allowing for {found.tried} strategies"
    if found.verdict == judgement.SKILL:
        costly = "" if found.test.edge > 0 else ", but does not cover its fees"
        return f"Its timing beats chance ({p}){costly}."
    if found.verdict == judgement.TOO_SHORT:
        return (
            f"The sample is too short to tell skill from luck ({p}): an edge of this size takes "
            f"about {found.days_needed:,} days to detect, and there are {found.days}."
        )
    return f"There is no evidence of skill in its timing ({p})."


def _lead_from_exposure(found: Judgement) -> bool:
    if found.split is None or found.benchmark_return is None or found.benchmark_return >= 0:
        return False
    lead = found.total_return - found.benchmark_return
    return lead > 0.5 and found.split.timing + found.split.fees < lead / 2


def sentence(name: str, found: Judgement) -> str:
    """What a strategy earned, and the reason for its verdict."""
    if found.verdict == judgement.NEVER_DECIDED:
        return (
            f"{name} never gave a readable decision. Its {found.total_return:z.2f}% is the return "
            "of the position that it started with."
        )
    if found.verdict == judgement.RUINED:
        how_often = f" in {found.ruined} of {found.repeats} repeats" if found.repeats > 1 else ""
        return f"{name} was ruined{how_often}: nothing was left, and trading stopped."
    parts = [_earned(name, found)]
    if found.verdict == judgement.NO_POSITIONS:
        parts.append("Without its positions, timing cannot be told from exposure.")
    elif found.verdict == judgement.EXPOSURE_ONLY:
        parts.append("It hardly changes its position, so it shows no timing.")
    else:
        parts.append(_tested(found))
    if _lead_from_exposure(found):
        parts.append("It lost less than buy and hold mainly by holding less, which is not skill.")
    if found.undecided:
        parts.append(f"{100 * found.undecided:.3g}% of its decisions were unreadable.")
    return " ".join(parts)


def headline(named: Mapping[str, Judgement]) -> str:
    """Whether anything in one window shows skill."""
    tested = {name: found for name, found in named.items() if found.adjusted_p is not None}
    if not tested:
        return "There is no evidence of skill: nothing here has timing that can be tested."
    days = max(found.days for found in tested.values())
    if days < FEWEST_DAYS:
        return f"With fewer than {FEWEST_DAYS} days, skill cannot be told from luck."
    best = min(found.adjusted_p or 1 for found in tested.values())
    signs = (judgement.SKILL, judgement.SELECTS)
    skilled = [name for name, found in tested.items() if found.verdict in signs]
    what = "selection or timing" if any(own.selection for own in tested.values()) else "timing"
    if skilled:
        who = " and of ".join(skilled)
    elif len(tested) == 1:
        (who,) = tested
    else:
        who = f"any of the {len(tested)} strategies tested"
    kind = "p" if len(tested) == 1 else "smallest p"
    allowing = "" if all(own.tried == 1 for own in tested.values()) else ", adjusted"
    return (
        f"There is {'' if skilled else 'no '}evidence of skill in the {what} of {who} over "
        f"these {days} days ({kind} = {best:.3f}{allowing})."
    )
