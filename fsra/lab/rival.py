"""What `against` names: a strategy, which then runs too, or one of the lab's models."""

from collections.abc import Sequence
from itertools import takewhile

from fsra.errors import InputError
from fsra.lab.lab import Lab
from fsra.lab.stated import default_models
from fsra.lab.strategies import Pair, jobs_of
from fsra.run.results import Results


def _models(lab: Lab) -> dict[str, str]:
    """Each model's label, by the names that a user may call it."""
    return {name: own.label for own in lab.models for name in (own.profile, own.label) if name}


def line_up(lab: Lab, given: Sequence[str], against: str | None) -> tuple[list[str], str]:
    """The strategies to run, and what they are compared against. The study fills in either."""
    strategies = list(dict.fromkeys(lab.strategies(given)))
    if against is None:
        against = _stated_rival(lab, strategies, overridden=bool(given))
    if against in _models(lab):
        if len(lab.models) < 2:
            raise InputError("--against names the only model. Give another with --model.")
    elif against:
        if against not in strategies:
            strategies.append(against)
        if len(strategies) < 2:
            raise InputError("--against names the only strategy. Give another to compare with it.")
    return strategies, against


def _stated_rival(lab: Lab, strategies: Sequence[str], overridden: bool) -> str:
    """The study's, unless flags have left it out. It must not add runs that nobody asked for."""
    stated = lab.study.experiment.against
    if stated in _models(lab):
        return stated if len(lab.models) > 1 else ""
    if stated in default_models(lab.study):
        return ""
    if stated in strategies:
        return stated if len(strategies) > 1 else ""
    return "" if overridden else stated


def rival_name(lab: Lab, against: str, pairs: Sequence[Pair], results: Results) -> str:
    """What the results call it. A strategy from a file has the name of its function or agent."""
    if label := _models(lab).get(against):
        return label
    earlier = takewhile(lambda pair: pair[0] != against, pairs)
    return str(results.items[len(jobs_of(list(earlier), lab))].labels.spec)
