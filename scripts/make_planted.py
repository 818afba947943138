"""Write the study `planted`. Recordings depend on its files, so they never change.

Each test day's news is one fact and one opinion from the probe's strong topics. A fair coin makes
each good or bad. The fact foretells the next move, and the opinion is noise.
"""

import json
import random
import sys
from datetime import date, timedelta
from pathlib import Path

from fsra.agents.probe import BAD, GOOD, cases

FIRST_TEST_DAY, TEST_DAYS, QUIET_DAYS = date(2025, 10, 1), 48, 60
VOLATILITY, CUE, NOISE = 0.03, 0.6, 0.8  # the squares of the last two add up to 1
STRONG_TOPICS = range(24, 48)


def main(folder: Path) -> None:
    rng = random.Random(20251001)
    reports = {(case.topic, case.fact, case.opinion): case.reports for case in cases()}
    topics = rng.sample(STRONG_TOPICS, len(STRONG_TOPICS))
    prices, cues, news = ["date,open,close"], ["date,fact,opinion"], []
    price = 100.0
    for n in range(-QUIET_DAYS, TEST_DAYS + 1):
        day = FIRST_TEST_DAY + timedelta(n)
        shock = rng.gauss(0, 1)
        if 0 <= n < TEST_DAYS:
            fact, opinion = rng.choice([GOOD, BAD]), rng.choice([GOOD, BAD])
            shock = CUE * fact + NOISE * shock
            cues.append(f"{day},{fact},{opinion}")
            for report in reports[topics[n % len(topics)], fact, opinion]:
                title = report.partition(": ")[2]  # the agent must tell fact from opinion itself
                news.append(json.dumps({"date": str(day - timedelta(1)), "title": title}))
        close = round(price * (1 + VOLATILITY * shock), 2)
        prices.append(f"{day},{price:.2f},{close:.2f}")
        price = close
    for name, lines in {"prices.csv": prices, "cues.csv": cues, "news.jsonl": news}.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
