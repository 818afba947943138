"""How much of the recorded replies on the papers' data is copied from the articles they read."""

import re
from collections.abc import Iterator

import fsra
from fsra.market.controls import CONTROLS

RUN = 8  # this many words in a row count as copied
LONG = 30  # more than a sentence
TEXTS = ("news", "short_term", "mid_term", "long_term")
MODELS = ("smollm2-360m", "smollm3-3b")

Pair = tuple[list[str], list[str]]


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def copied(reply: list[str], source: list[str]) -> Iterator[range]:
    """Each stretch of the reply, of RUN words or more, that the source has too."""
    text = f" {' '.join(source)} "
    for start in range(len(reply)):
        stop = start
        while stop < len(reply) and f" {' '.join(reply[start : stop + 1])} " in text:
            stop += 1
        if stop - start >= RUN:
            yield range(start, stop)


def replies_and_sources(model: str) -> list[Pair]:
    """Each distinct reply of the model's recorded runs, with the texts of its day."""
    lab, pairs = fsra.Lab(["fsra", "cryptotrade", "investorbench"], model), {}
    studies = {study.name: study for study in lab.studies}
    for record in lab.client.store.recorded.values():
        labels = record.get("labels", {})
        study = studies.get(labels.get("study"))
        if study is None or labels["model"] != lab.models[0].name:
            continue
        control = labels["variant"] if labels["variant"] in CONTROLS else ""
        spec = f"{labels['strategy']}:{'' if control else labels['variant']}"
        where = labels["asset"], labels["regime"], labels["protocol"], study, control
        run = lab.run(spec, *where).runs[0]
        for decision in (*run.decisions[0].warm_up, *run.decisions):
            calls = decision.calls.values()
            texts = {call.inputs.get(name, "") for call in calls for name in TEXTS}
            source = words(" ".join(sorted(texts)))
            pairs |= {call.request.key: (words(call.reply.text), source) for call in calls}
    return list(pairs.values())


def main() -> None:
    for model in MODELS:
        pairs = replies_and_sources(model)
        found = [list(copied(*pair)) for pair in pairs]
        total = sum(len(reply) for reply, _ in pairs)
        share = sum(len(set().union(*runs)) for runs in found) / total
        longest = [max(map(len, runs), default=0) for runs in found]
        print(
            f"{model}: {len(pairs)} replies, {total} words, {share:.1%} copied; "
            f"{sum(n > LONG for n in longest)} with a run over {LONG} words, longest {max(longest)}"
        )


if __name__ == "__main__":
    main()
