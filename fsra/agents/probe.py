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
from fsra.agents.catalog import FS_REASONING
from fsra.files import digest, read_text
from fsra.llm.batch import Batch
from fsra.llm.model import Model
from fsra.llm.records import Record
from fsra.llm.request import PROMPT_FILTERED, Reply, Request

GOOD, BAD = 1, -1
_CHOICE = re.compile(r"\[([^|\]]*)\|([^\]]*)\]")  # as in "[rose|fell]"
_WORDING = {GOOD: r"\1", BAD: r"\2"}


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


@cache
def cases() -> list[Case]:
    """Every topic with good and bad facts, crossed with good and bad opinions."""
    topics = tomllib.loads(read_text(templates.BUILT_IN / "probe_topics.toml"))
    found = []
    for topic, (fact_text, opinion_text) in enumerate([*topics["mild"], *topics["strong"]]):
        for fact, opinion in product((GOOD, BAD), repeat=2):
            facts = f"Facts in the news: {_CHOICE.sub(_WORDING[fact], fact_text)}"
            opinions = f"Opinions in the news: {_CHOICE.sub(_WORDING[opinion], opinion_text)}"
            # Both orders occur within a topic, so a taste for the last report cancels there.
            facts_first = (fact == GOOD) == (topic % 2 == 0)
            reports = (facts, opinions) if facts_first else (opinions, facts)
            found.append(Case(topic, fact, opinion, reports))
    return found


def requests(model: Model) -> dict[Case, Request]:
    """Each case as FS-ReasoningAgent's trader would be asked it, by the model that plays that."""
    model = model.for_role("trade")
    template = templates.read("probe_trade") + forms.length(model, decides=True)
    answer, schema = FS_REASONING.instruction(model.form), forms.schema(model.form, weighs=True)
    values = {"asset": "XYZ", "kind": "cryptocurrency", "answer": answer}

    def prompt(first: str, second: str) -> str:
        return templates.fill(template, {**values, "first": first, "second": second})

    return {c: Request(model, prompt(*c.reports), model.decision_tokens, schema) for c in cases()}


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
        # Listed as a complete run, its replies are exported with the others.
        own, keys = model.for_role("trade"), sorted(request.key for request in asked.values())
        labels = {"strategy": "probe", "variant": own.form}
        listing = Record(kind="run", key=digest(keys), model=own.name, labels=labels, replies=keys)
        batch.client.store.replace(listing)
    return answers
