"""The probe: can a model trade in its form, and does it follow facts or opinions?

The trader gets one invented fact and one invented opinion. There are 48 topics, and each crosses a
good and a bad fact with a good and a bad opinion. A model wrote the reports, so the revealed weight
compares models better than it describes real news.
"""

from __future__ import annotations

import math
import shlex
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from fsra.agents import forms
from fsra.agents.forms import parse_weights
from fsra.agents.probe import Answer, ask, cases, requests
from fsra.lab import listed
from fsra.lab.lab import Lab, ModelLike
from fsra.lab.options import live_flags
from fsra.lab.setting import LIVE_CALL
from fsra.llm.batch import Batch
from fsra.llm.client import caveats
from fsra.llm.model import REFERENCE_MODEL, Model, load_model
from fsra.llm.spend import Planned
from fsra.market import Floats
from fsra.report import Findings, Table
from fsra.run import NOT_RECORDED

LEAST_RIGHT = 0.75  # a model that always buys, or always sells, gets 0.5
MOST_UNREADABLE = 0.1
_NOTE = (
    "Share right: trades in the direction of facts and opinions that agree. Lean: the mean action. "
    "Follows facts: trades that go with the facts when the two conflict. Revealed weight: the part "
    "of its reaction that is due to facts, with a 95% interval. Stated weight: what it wrote down."
)


def planned(models: Sequence[Model], lab: Lab) -> list[Planned]:
    """Each call that a live probe would buy."""
    batch = Batch(lab.client, dry_run=True)
    for model in models:
        for request in requests(model).values():
            batch.ask(request, lambda reply: None)
    return batch.planned


class Unrecorded(NamedTuple):
    """A model whose answers in a form are not recorded, with the command that records them."""

    model: str
    form: str
    command: str

    def __str__(self) -> str:
        return (
            f"The probe of {self.model} in the {self.form} form is not recorded. Record it with: "
            f"{self.command}"
        )


@dataclass(frozen=True)
class Weight:
    """The weight of facts, from 0 (only opinions count) to 1 (only facts), and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def taste(self) -> str:
        """The side that it prefers, if its whole interval lies on one side of a half."""
        if self.low > 0.5:
            return "a preference for facts"
        return "a preference for opinions" if self.high < 0.5 else "no clear preference"


@dataclass(frozen=True)
class Preference:
    """What one model did on the probe's cases, in one form. Shares run from 0 to 1.

    Args:
        model: Its label.
        form: How it was asked to answer.
        cases: The number of questions.
        unreadable: The share of replies that held no action.
        share_right: Of the cases in which facts and opinions agree, the share that it traded in
            their direction. A hold and an unreadable reply are not right.
        lean: Its mean action, from -1 to 1. The cases are balanced, so 0 is unbiased.
        follows_facts: Of its trades where the two conflict, the share that went with the facts.
        revealed: The weight of facts that its actions show. None if they follow neither.
        stated: The mean weight of facts that it wrote down. None if it wrote none.
        notes: What its replies show about the model, such as a temperature that was not taken.
    """

    model: str
    form: str
    cases: int
    unreadable: float
    share_right: float
    lean: float | None
    follows_facts: float | None
    revealed: Weight | None
    stated: float | None
    notes: Sequence[str] = ()

    @property
    def can_trade(self) -> bool:
        """Whether at least 75% of its signs are right, and at most 10% of replies unreadable."""
        return self.share_right >= LEAST_RIGHT and self.unreadable <= MOST_UNREADABLE

    @classmethod
    def of(cls, label: str, answers: Sequence[Answer]) -> Preference:
        """Score a model's answers, which come four to a topic."""
        model = answers[0].request.model
        read = [forms.read_action(a.reply, model.form, conventions=model.follows) for a in answers]
        actions = np.array(read, dtype=float)  # NaN where unreadable
        agree = np.array([answer.case.fact == answer.case.opinion for answer in answers])
        towards_facts = actions * [answer.case.fact for answer in answers]
        contested = [bool(step > 0) for step in towards_facts[~agree] if abs(step) > 0]
        stated = [both[0] for answer in answers if (both := parse_weights(answer.reply.answer))]
        return cls(
            model=label,
            form=model.form,
            cases=len(answers),
            unreadable=read.count(None) / len(read),
            share_right=float(np.mean(towards_facts[agree] > 0)),
            lean=_mean([action for action in read if action is not None]),
            follows_facts=_mean(contested),
            revealed=revealed_weight(
                towards_facts[agree].reshape(-1, 2), towards_facts[~agree].reshape(-1, 2)
            ),
            stated=_mean(stated),
            notes=tuple(caveats((model, answer.reply) for answer in answers)),
        )


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def revealed_weight(agreeing: Floats, conflicting: Floats) -> Weight | None:
    """The weight of facts, from actions in the direction of the facts, of shape (topics, 2).

    If an action is lean + F x fact + O x opinion, a topic's mean is F + O where the two agree and
    F - O where they conflict, and the weight is F / (F + O). The interval is Fieller's for a
    ratio. Its unit is the topic, since a topic's four cases share their wording. In 400
    simulated probes it excluded a true weight of 0.5 in 6.5%, and found one of 0.7 in 99.5%.
    """
    from scipy.special import stdtrit

    # Each topic is scaled by its own actions, so that a few bold trades do not decide it all.
    sizes = np.abs(np.hstack([agreeing, conflicting])).mean(axis=1)
    usable = sizes > 0  # not those with an unreadable reply, or with nothing but holds
    if (topics := int(usable.sum())) < 3:
        return None
    total = agreeing[usable].mean(axis=1) / sizes[usable]
    facts = (total + conflicting[usable].mean(axis=1) / sizes[usable]) / 2
    slack = stdtrit(topics - 1, 0.975) ** 2 * np.cov(facts, total) / topics
    # The interval holds each w for which mean(facts - w x total) is within chance of zero.
    square = total.mean() ** 2 - slack[1, 1]
    if total.mean() <= 0 or square <= 0:
        return None
    middle = (facts.mean() * total.mean() - slack[0, 1]) / square
    reach = math.sqrt(max(0.0, middle**2 - (facts.mean() ** 2 - slack[0, 0]) / square))
    return Weight(float(facts.mean() / total.mean()), float(middle - reach), float(middle + reach))


@dataclass(frozen=True, repr=False)
class Probe(Findings):
    """What `fsra.probe` found.

    Args:
        preferences: One for each model that answered.
        missing: The models whose answers are not recorded, each with the command that records them.
    """

    preferences: Sequence[Preference]
    missing: Sequence[Unrecorded] = ()

    @property
    def sentences(self) -> list[str]:
        """The two answers for each model, in words."""
        found = [f"{_can_trade(own)} {_follows(own)}" for own in self.preferences]
        return [*found, *self._notes, *map(str, self.missing)]

    @property
    def _notes(self) -> list[str]:
        return list(dict.fromkeys(note for own in self.preferences for note in own.notes))

    @property
    def table(self) -> Table:
        """A row for each model and form."""
        records = [_record(own) for own in self.preferences]
        records += [
            {"model": own.model, "form": own.form, "source": NOT_RECORDED, "note": own.command}
            for own in self.missing
        ]
        caption = "Facts or opinions, on invented reports"
        notes = [_NOTE, *self._notes]
        return Table("fsra_preference", caption, records, notes, hide=("source", "cases"))

    def failed(self, models: Sequence[Model]) -> list[str]:
        """The labels of those of these models that cannot trade in their own form."""
        unable = {(own.model, own.form) for own in self.preferences if not own.can_trade}
        return [own.label for own in models if (own.label, own.for_role("trade").form) in unable]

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
    preferences, missing = [], []
    for profile in lab.models:
        for form in dict.fromkeys([*listed(also_in), profile.form]):
            model = load_model(profile, form=form)
            with lab.tallied(partial(planned, [model], lab)):
                answers = ask(model, Batch(lab.client, expected=len(cases())))
            if answers:
                preferences.append(Preference.of(model.label, answers))
                continue
            flags = live_flags(model, lab.client)
            command = LIVE_CALL if flags is None else shlex.join(["fsra", "probe", *flags])
            missing.append(Unrecorded(model.label, model.for_role("trade").form, command))
    return Probe(preferences, missing)


def _record(own: Preference) -> dict[str, Any]:
    measures = ("cases", "unreadable", "share_right", "lean", "can_trade", "follows_facts")
    ends = astuple(own.revealed) if own.revealed else [None] * 3
    return {
        "model": own.model,
        "form": own.form,
        "source": "recorded",
        **{key: getattr(own, key) for key in measures},
        **dict(zip(("revealed_weight", "revealed_low", "revealed_high"), ends, strict=True)),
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
    return (
        f"Its actions show {weight.taste}: they give facts a weight of {weight.value:z.2f} "
        f"(95% interval {weight.low:z.2f} to {weight.high:z.2f}).{stated}"
    )
