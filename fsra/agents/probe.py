"""Ask a model to trade on invented reports, whose facts and opinions are each good or bad.

There are 48 topics, half mild and half strong. The good and the bad version of a report differ only
in the words that give its direction, and facts and opinions both average 15 words. A model wrote
the reports and judged their strength, so the probe compares models better than it describes news.
"""

import re
import tomllib
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from fsra.agents import forms, templates
from fsra.agents.graph import Agent, Role
from fsra.files import digest, read_text
from fsra.llm.batch import Batch
from fsra.llm.model import Model
from fsra.llm.records import Record
from fsra.llm.request import PROMPT_FILTERED, Reply, Request

GOOD, BAD = 1, -1
_TRADER = Agent("probe", (Role("trade", "probe_trade", ()),), weighs=True)
_CHOICE = re.compile(r"\[([^|\]]*)\|([^\]]*)\]")


class Case(NamedTuple):
    """One question. The four cases of a `topic` share their wording, but for its direction."""

    topic: int
    fact: int  # GOOD or BAD
    opinion: int
    reports: tuple[str, str]  # in the order in which they are shown


class Answer(NamedTuple):
    """A case, with what a model was asked and what it replied."""

    case: Case
    request: Request
    reply: Reply


def _worded(text: str, direction: int) -> str:
    return _CHOICE.sub(r"\1" if direction == GOOD else r"\2", text)


@cache
def cases() -> list[Case]:
    """Every topic with good and bad facts, crossed with good and bad opinions."""
    topics = tomllib.loads(read_text(templates.BUILT_IN / "probe_topics.toml"))
    found = []
    for topic, (fact_text, opinion_text) in enumerate([*topics["mild"], *topics["strong"]]):
        for fact, opinion in product((GOOD, BAD), repeat=2):
            facts = f"Facts in the news: {_worded(fact_text, fact)}"
            opinions = f"Opinions in the news: {_worded(opinion_text, opinion)}"
            # Both orders occur within a topic, so a taste for the last report cancels there.
            facts_first = (fact == GOOD) == (topic % 2 == 0)
            reports = (facts, opinions) if facts_first else (opinions, facts)
            found.append(Case(topic, fact, opinion, reports))
    return found


def request_of(case: Case, model: Model) -> Request:
    """The question as FS-ReasoningAgent's trader would be asked it, in the model's form."""
    values = {
        "asset": "XYZ",
        "kind": "cryptocurrency",
        "first": case.reports[0],
        "second": case.reports[1],
        "answer": _TRADER.instruction(model.form),
    }
    template = _TRADER.template(_TRADER.trader.template) + forms.length(model, decides=True)
    schema = _TRADER.schema(model.form)
    return Request(model, templates.fill(template, values), model.decision_tokens, schema)


def requests(model: Model) -> dict[Case, Request]:
    """Each case's request to the model that plays the trader."""
    return {case: request_of(case, model.for_role("trade")) for case in cases()}


def ask(model: Model, batch: Batch) -> list[Answer]:
    """The model's answers to all the cases, or to none if a replay lacks any."""
    asked = requests(model)
    replies: dict[Case, Reply | None] = {}
    for case, request in asked.items():
        batch.ask(request, partial(replies.__setitem__, case))
    batch.drain()
    answers = [Answer(case, asked[case], reply) for case in asked if (reply := replies[case])]
    if len(answers) < len(asked):
        return []
    if batch.client.live and all(a.reply.finish_reason != PROMPT_FILTERED for a in answers):
        batch.client.store.replace(_listing(answers))
    return answers


def _listing(answers: list[Answer]) -> Record:
    """Lists the probe as a complete run, so that its replies are exported with the others."""
    model = answers[0].request.model
    keys = sorted(answer.request.key for answer in answers)
    labels = {"strategy": "probe", "variant": model.form}
    return {
        "kind": "run",
        "key": digest(keys),
        "model": model.name,
        "labels": labels,
        "replies": keys,
    }
