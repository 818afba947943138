"""What a journal's first entry fixes, and the check that each later morning keeps to it."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from fsra import paths
from fsra.errors import InputError, NotRecorded
from fsra.files import canonical, digest, read_text
from fsra.lab.jobs import Job
from fsra.lab.setting import Setting
from fsra.lab.sleeves import SleevesJob
from fsra.lab.strategies import StrategyLike, check_roles, jobs_of
from fsra.run import Missing
from fsra.study.experiment import NamedFile

if TYPE_CHECKING:
    from fsra.lab.lab import Lab

_LABELS = ("strategy", "variant", "model", "protocol", "repeat")
Fixed = Mapping[str, Mapping[str, Any]]  # each strategy's labels, settings and code, by its name


class Entered(NamedTuple):
    """One strategy with one model and repeat."""

    job: Job
    code: str  # a hash of the user's own Python, if it is that

    def fixed(self) -> dict[str, Any]:
        labels = {name: getattr(self.job.labels, name) for name in _LABELS}
        settings = json.loads(canonical(self.job.settings))
        return {"labels": labels, "settings": settings, "code": self.code}


def enter(strategies: Sequence[StrategyLike], setting: Setting, lab: Lab) -> dict[str, Entered]:
    """Each strategy's jobs, by their names in the journal."""
    found = {}
    for strategy in strategies:
        for job in jobs_of([(strategy, setting)], lab):
            if isinstance(job, Missing):
                raise NotRecorded(f"{job.labels.spec} is not trained for this day. Give --train.")
            if isinstance(job, SleevesJob):
                raise InputError(
                    f"{strategy} trades one asset at a time. Run it forward on the assets of "
                    f"{setting.market.asset}, in a journal of its own."
                )
            if (name := _name(job)) in found:
                raise InputError(f"Two strategies are named {name}. Rename one of them.")
            found[name] = Entered(job, _code(strategy))
    check_roles([own.job for own in found.values()], lab.study.experiment.strategies)
    return found


def _name(job: Job) -> str:
    labels = job.labels
    name = f"{labels.spec} with {labels.model}" if labels.model else str(labels.spec)
    return f"{name}, repeat {labels.repeat + 1}" if labels.repeat else name


def _code(strategy: StrategyLike) -> str:
    named = NamedFile.of(strategy) if isinstance(strategy, str) else None
    if named and named.path.suffix == ".py":
        return digest(read_text(paths.locate(named.path)).strip())
    if inspect.isfunction(strategy):
        with suppress(OSError):  # it was typed at a prompt
            return digest(inspect.getsource(strategy))
    return ""


def check_unchanged(fixed: Fixed, entered: Mapping[str, Entered]) -> None:
    cure = "Run it as on the first day, or start a new journal in another folder."
    if fixed.keys() != entered.keys():
        raise InputError(
            f"The journal's first entry fixed these strategies: {'; '.join(fixed)}. Now they are: "
            f"{'; '.join(entered)}. {cure}"
        )
    for name, own in entered.items():
        if changed := _differences(fixed[name], own.fixed()):
            raise InputError(
                f"The journal's first entry fixed {name}, and these have changed since: "
                f"{', '.join(dict.fromkeys(changed))}. {cure}"
            )


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    found = []
    for key in {**then, **now}:
        before, after = then.get(key), now.get(key)
        if isinstance(before, Mapping) and isinstance(after, Mapping) and key != "prompts":
            found += _differences(before, after)
        elif before != after:
            found.append(key)
    return found
