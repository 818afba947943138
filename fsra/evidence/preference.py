"""The probe's questions: can a model trade in its form, and does it follow facts or opinions?"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from fsra.agents import forms
from fsra.agents.probe import Answer
from fsra.agents.weights import parse_weights

LEAST_RIGHT = 0.75  # a model that always buys, or always sells, gets 0.5
MOST_UNREADABLE = 0.1


@dataclass(frozen=True)
class Weight:
    """The weight of facts, from 0 (only opinions count) to 1 (only facts), and its 95% interval."""

    value: float
    low: float
    high: float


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
        )


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def revealed_weight(
    agreeing: NDArray[np.float64], conflicting: NDArray[np.float64]
) -> Weight | None:
    """The weight of facts, from actions in the direction of the facts, of shape (topics, 2).

    If an action is lean + F x fact + O x opinion, a topic's mean is F + O where the two agree and
    F - O where they conflict, and the weight is F / (F + O). The interval is Fieller's for a
    ratio. Its unit is the topic, since a topic's four cases share their wording.
    """
    from scipy.stats import t

    # Each topic is scaled by its own actions, so that a few bold trades do not decide it all.
    sizes = np.abs(np.hstack([agreeing, conflicting])).mean(axis=1)
    usable = sizes > 0  # not those with an unreadable reply, or with nothing but holds
    if (topics := int(usable.sum())) < 3:
        return None
    total = agreeing[usable].mean(axis=1) / sizes[usable]
    facts = (total + conflicting[usable].mean(axis=1) / sizes[usable]) / 2
    slack = t.ppf(0.975, topics - 1) ** 2 * np.cov(facts, total) / topics
    # The interval holds each w for which mean(facts - w x total) is within chance of zero.
    square = total.mean() ** 2 - slack[1, 1]
    if total.mean() <= 0 or square <= 0:
        return None
    middle = (facts.mean() * total.mean() - slack[0, 1]) / square
    reach = math.sqrt(max(0.0, middle**2 - (facts.mean() ** 2 - slack[0, 0]) / square))
    return Weight(float(facts.mean() / total.mean()), float(middle - reach), float(middle + reach))
