"""How much of the recorded replies on the papers' data is copied from the articles they read."""

import re
from collections.abc import Iterator

import fsra
from fsra.market.controls import CONTROLS

RUN = 8  # this many words in a row count as copied
LONG = 30  # more than a sentence
TEXTS = ("news", "short_term", "mid_term", "long_term")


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


def main() -> None:
    lab, pairs = fsra.Lab(["fsra", "cryptotrade", "investorbench"]), {}
    studies = {study.name: study for study in lab.studies}
    for record in lab.client.store.recorded.values():
        labels = record.get("labels", {})
        if study := studies.get(labels.get("study")):
            control = labels["variant"] if labels["variant"] in CONTROLS else ""
            spec = f"{labels['strategy']}:{'' if control else labels['variant']}"
            where = labels["asset"], labels["regime"], labels["protocol"], study, control
            run = lab.run(spec, *where).runs[0]
            for decision in (*run.decisions[0].warm_up, *run.decisions):
                calls = decision.calls.values()
                news = max(" ".join(call.inputs.get(name, "") for name in TEXTS) for call in calls)
                pairs |= {call.request.key: (words(call.reply.text), words(news)) for call in calls}
    found = [list(copied(*pair)) for pair in pairs.values()]
    total = sum(len(reply) for reply, _ in pairs.values())
    share = sum(len(set().union(*runs)) for runs in found) / total
    longest = [max(map(len, runs), default=0) for runs in found]
    print(f"{len(pairs)} replies, {total} words, {share:.1%} copied")
    print(f"{sum(n > LONG for n in longest)} with a run over {LONG} words, longest {max(longest)}")


if __name__ == "__main__":
    main()
