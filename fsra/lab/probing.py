"""Put the probe's questions to a lab's models, under its cap and into its cache."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from fsra.agents import probe
from fsra.lab.casting import live_flags
from fsra.lab.lab import Lab
from fsra.lab.setting import LIVE_CALL
from fsra.llm.batch import Batch
from fsra.llm.estimate import Planned
from fsra.llm.profile import Model


class Unrecorded(NamedTuple):
    model: str
    form: str
    command: str

    def __str__(self) -> str:
        return (
            f"The probe of {self.model} in the {self.form} form is not recorded. Record it with: "
            f"{self.command}"
        )


def planned(models: Sequence[Model], lab: Lab) -> list[Planned]:
    """Each call that a live probe would buy."""
    batch = Batch(lab.client, dry_run=True)
    for model in models:
        for request in probe.requests(model).values():
            batch.ask(request, lambda reply: None)
    return batch.planned


def answers_of(model: Model, lab: Lab) -> list[probe.Answer] | Unrecorded:
    with lab.tallied(lambda: planned([model], lab)):
        answers = probe.ask(model, Batch(lab.client, expected=len(probe.cases())))
    if answers:
        return answers
    flags = live_flags(model, lab.client)
    command = LIVE_CALL if flags is None else shlex.join(["fsra", "probe", *flags])
    return Unrecorded(model.label, model.for_role("trade").form, command)
