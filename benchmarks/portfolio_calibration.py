"""The size and power of a portfolio's verdict. It prints the table in docs/portfolios.md."""

import numpy as np

from fsra.evidence.portfolio_rates import MANAGERS, rates, universe

DAYS = 60
MARKETS = {3: 1000, 10: 1000, 30: 500, 100: 400}
PLANTED = {"selection": "holds one sector", "timing": "follows the news"}

if __name__ == "__main__":
    print("| Assets | Markets | Selection | Timing | Either | Planted selection | Planted timing |")
    print("|--:" * 7 + "|")
    for assets, count in MARKETS.items():
        rng = np.random.default_rng(assets)
        noise = universe(assets, DAYS, count, rng)
        false = np.array([rates(noise, manager, rng, 39) for manager in MANAGERS])
        cells = [f"{np.median(own):.1f} / {own.max():.1f}" for own in false.T]
        for skill, manager in PLANTED.items():
            planted = universe(assets, DAYS, 100, rng, skill)
            cells.append(f"{rates(planted, manager, rng, 39).either:.0f}")
        print(f"| {assets} | {count:,} | {' | '.join(cells)} |", flush=True)
