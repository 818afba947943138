"""Write the synthetic sample. Recordings depend on its files, so they never change.

Prices are a seeded random walk with a drift in the bull and bear windows. Statistics and the tone
of the articles follow the move of the day that they describe, and hold no sign of later days.
"""

import json
import math
import random
import sys
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

FIRST, LAST, FIRST_NEWS = date(2022, 7, 1), date(2025, 6, 30), date(2025, 2, 1)
DRIFTS = {
    (date(2025, 4, 5), date(2025, 4, 18)): 0.020,
    (date(2025, 6, 4), date(2025, 6, 18)): -0.019,
}
CALM = (date(2025, 5, 1), date(2025, 5, 22))

FIRMS = ["Alder Quay", "Brightwater", "Cinder Row", "Dunlin Pay", "Eastmere", "Fernhollow"]
VOICES = ["A fund manager", "A chart analyst", "A newsletter writer", "A long-time holder"]
FACTS = {
    1: [
        ("{firm} adds SYN payments", "{firm} began to accept SYN at {n} shops on {weekday}."),
        ("Funds take in SYN", "Investment funds recorded net inflows of {n} million USD into SYN."),
        ("SYN upgrade goes live", "A network upgrade cut SYN transfer fees by {p} percent."),
        ("Licence for {firm}", "A regulator granted {firm} a licence to hold SYN for clients."),
    ],
    0: [
        ("SYN developers meet", "About {n} SYN developers met online. No changes were agreed."),
        ("{firm} moves office", "The SYN exchange {firm} moved office. Trading was not affected."),
        ("SYN supply on schedule", "The network issued {n} new SYN on {weekday}, as planned."),
    ],
    -1: [
        ("{firm} halts withdrawals", "The exchange {firm} froze SYN withdrawals for {p} hours."),
        ("Funds shed SYN", "Investment funds recorded net outflows of {n} million USD from SYN."),
        ("Theft at {firm}", "Thieves took SYN worth {n} million USD from wallets at {firm}."),
        ("Inquiry into {firm}", "A regulator opened an inquiry into SYN sales by {firm}."),
    ],
}
OPINIONS = {
    1: [
        ("Hopes rise for SYN", "{voice} believes that SYN could gain {p} percent within weeks."),
        ("SYN fans cheer", "{voice} calls SYN badly undervalued and urges readers to buy."),
        ("Talk of a big SYN buyer", "{voice} is excited by rumours that {firm} plans to buy SYN."),
    ],
    0: [
        ("Views on SYN divide", "{voice} sees no clear direction for SYN and prefers to wait."),
        ("SYN bores traders", "{voice} expects SYN to drift sideways for some time."),
    ],
    -1: [
        ("Fears grow over SYN", "{voice} warns that SYN could lose {p} percent within weeks."),
        ("SYN called a bubble", "{voice} thinks that SYN is overpriced and advises selling."),
        ("Rumours unsettle SYN", "{voice} worries about talk that {firm} may dump its SYN."),
    ],
}
ASIDES = [
    ("{firm} hires staff", "The payments firm {firm} hired {n} people for its card business."),
    ("Gold holds steady", "Gold ended {weekday} little changed in thin trading."),
]
FILINGS = [
    ("2025-01-21", "quarterly", "the last quarter of 2024"),
    ("2025-03-11", "annual", "the year 2024"),
    ("2025-04-11", "quarterly", "the first quarter of 2025"),
]


def tone(rng: random.Random, move: float) -> int:
    felt = move + rng.gauss(0, 0.012)
    return (felt > 0.007) - (felt < -0.007)


def articles(rng: random.Random, day: date, move: float) -> list[dict[str, str]]:
    items = {}
    for _ in range(rng.choice([2, 3, 3])):
        parts = [rng.choice(FACTS[tone(rng, move)]), rng.choice(OPINIONS[tone(rng, move)])]
        rng.shuffle(parts)
        if rng.random() < 0.08:
            parts = [rng.choice(ASIDES)]
        words = {
            "firm": rng.choice(FIRMS),
            "voice": rng.choice(VOICES),
            "n": rng.randint(12, 480),
            "p": rng.randint(8, 40),
            "weekday": f"{day:%A}",
        }
        title = parts[0][0].format(**words)
        items[title] = " ".join(sentence for _, sentence in parts).format(**words)
    return [{"date": str(day), "title": title, "content": body} for title, body in items.items()]


def filings() -> list[str]:
    """Reports of an invented foundation. Their own seed leaves the other files as they are."""
    rng, lines = random.Random(20250102), []
    for day, form, period in FILINGS:
        up = rng.random() < 0.5
        text = (
            f"The SYN Foundation's report for {period}: fee income {'rose' if up else 'fell'} "
            f"{rng.randint(3, 30)} percent, and reserves stood at {rng.randint(200, 900)} million "
            f"USD. Its board {'plans to hire developers' if up else 'warns of weaker demand'}."
        )
        lines.append(json.dumps({"date": day, "form": form, "text": text}))
    return lines


def decisions(prices: list[str]) -> list[str]:
    """A log of two invented traders: one follows the day before, and one tosses a coin."""
    rng = random.Random(20250103)
    lines = ["date,strategy,action"]
    for before, row in pairwise(line.split(",") for line in prices[1:]):
        if "2025-03-01" <= row[0] < "2025-06-29":
            move = float(before[4]) / float(before[1]) - 1
            follows = "BUY" if move > 0.01 else "SELL" if move < -0.01 else "HOLD"
            lines.append(f"{row[0]},follower,{follows}")
            toss = rng.choice(["BUY", "SELL", "HOLD"])
            lines.append(f"{row[0]},coin,{toss if len(lines) > 2 else 'BUY'}")  # it starts in cash
    return lines


def main(folder: Path) -> None:
    rng = random.Random(20250101)
    prices = ["date,open,high,low,close,volume"]
    statistics = ["date,active_addresses,transactions,average_fee"]
    news = []
    price = 100.0
    for n in range((LAST - FIRST).days + 1):
        day = FIRST + timedelta(days=n)
        drift = sum(size for (start, end), size in DRIFTS.items() if start <= day < end)
        move = drift + rng.gauss(0, 0.008 if CALM[0] <= day < CALM[1] else 0.022)
        close = round(price * math.exp(move), 2)
        high = max(price, close) * (1 + abs(rng.gauss(0, 0.006)))
        low = min(price, close) * (1 - abs(rng.gauss(0, 0.006)))
        volume = 4e7 * math.exp(12 * abs(move) + rng.gauss(0, 0.15))
        prices.append(f"{day},{price:.2f},{high:.2f},{low:.2f},{close:.2f},{volume:.0f}")
        if day >= FIRST_NEWS:
            busy = math.exp(3 * move + rng.gauss(0, 0.04))
            count = 210_000 * busy * math.exp(rng.gauss(0, 0.03))
            statistics.append(f"{day},{64_000 * busy:.0f},{count:.0f},{0.42 * busy**2:.3f}")
            if rng.random() > 0.04:
                news += [json.dumps(item) for item in articles(rng, day, move)]
        price = close
    files = {"prices.csv": prices, "statistics.csv": statistics, "news.jsonl": news}
    files |= {"filings.jsonl": filings(), "decisions.csv": decisions(prices)}
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
