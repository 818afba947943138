"""Write docs/calibration.csv: how often each test finds skill, and each interval holds the truth.

Many invented markets are tested at once, by the functions that verdicts use.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import invented
import numpy as np
import pandas as pd
from invented import HINDSIGHT, MANAGERS, NO_SIGNAL, PLANTED, RULES, TRADERS, WARM_UP, World

from fsra.evidence import anytime
from fsra.evidence.contrast import lead_test
from fsra.evidence.intervals import LEVEL, holm, log_lead
from fsra.evidence.judgement import alpha_p, alpha_t, either, hedged, without_factors
from fsra.evidence.stand_in import Panel, Tail, highest_gain, hurdles_p, p_value, scores, two_sided
from fsra.evidence.timing import edge, reordered, rule_paths
from fsra.market import Floats
from fsra.protocol import Costs
from fsra.simulator.many import Paths, buy_and_hold, replay

COSTS = Costs(fee=0.004)
PLACEBOS = 39  # with the run itself that makes 40, so levels of 5% and 2.5% are met exactly
BOTH = "low to high, then high to low"  # two windows, as in FS-ReasoningAgent's design
NULL = [*NO_SIGNAL, *HINDSIGHT]
FOUND, COVERED = "found", "covered"
_AT_ONCE = 15_000  # days of one series. Markets of one batch share their draws of days.

Rng = np.random.Generator
Outcomes = dict[tuple[str, str], Floats]  # for a measure and a test: yes or no, in each market


class Row(NamedTuple):
    measure: str
    test: str
    strategy: str
    assets: int
    days: int
    market: str
    percent: float


@cache
def _worlds(market: str, days: int, count: int, assets: int) -> list[World]:
    rng = np.random.default_rng([days, assets, *market.encode()])
    return [invented.world(own, days, count, rng, assets) for own in market.split(", then ")]


def _played(name: str, world: World, rng: Rng) -> Paths:
    if name == "buys and holds":
        return buy_and_hold(world.window, COSTS)
    return replay(world.window, TRADERS[name].acts(world, rng), COSTS, TRADERS[name].targets)


def _panels(positions: Sequence[Floats], worlds: Sequence[World]) -> list[Panel]:
    """One for each asset in each window. Windows follow one another."""
    panels = []
    for number, (held, world) in enumerate(zip(positions, worlds, strict=True)):
        days = number * len(held) + np.arange(len(held))
        moves = world.window[1:] / world.window[:-1] - 1
        panels += [Panel(days, held[..., [n]], moves[..., [n]]) for n in range(held.shape[-1])]
    return panels


def _hurdled(p: Floats, panels: Sequence[Panel], rng: Rng, tail: Tail = p_value) -> Floats:
    """Hurdles only raise a p-value, so they are tried only where it is small."""
    if (small := p <= LEVEL).any():
        some = [Panel(days, held[:, small], moves[:, small]) for days, held, moves in panels]
        p[small] = np.maximum(p[small], hurdles_p(some, 2 * PLACEBOS + 1, rng, tail))
    return p


def timing(name: str, worlds: Sequence[World], rng: Rng, repeats: int = 1) -> Outcomes:
    """The true edge is what the positions earn from the foreseeable part of the moves."""
    held = [np.mean([_played(name, w, rng).positions for _ in range(repeats)], 0) for w in worlds]
    pairs = zip(held, worlds, strict=True)
    truth = sum(((own - own.mean(0)) * w.foreseeable).sum((0, 2)) for own, w in pairs)
    panels = _panels(held, worlds)
    found = scores(panels, PLACEBOS, rng)
    return {
        (FOUND, "timing"): _hurdled(found.p_value, panels, rng) <= LEVEL,
        (COVERED, "bound"): highest_gain(panels, found) >= truth - 1e-12,
    }


def rerun(name: str, worlds: Sequence[World], rng: Rng) -> Outcomes:
    (world,) = worlds
    own = rule_paths(RULES[name], world.prices, WARM_UP, COSTS)
    others = reordered(world.prices[..., 0], WARM_UP, PLACEBOS, rng)
    p = p_value(edge(own)[:, 0], edge(rule_paths(RULES[name], others, WARM_UP, COSTS)))
    return {(FOUND, "timing, rerun"): _hurdled(p, _panels([own.positions], worlds), rng) <= LEVEL}


def compared(names: str, worlds: Sequence[World], rng: Rng, repeats: int = 1) -> Outcomes:
    """The verdict of `compare`: on the timing alone, or with the lead if repeats should agree."""
    (world,), (first, second) = worlds, names.split(" / ")
    ours, theirs = ([_played(name, world, rng) for _ in range(repeats)] for name in (first, second))
    gaps = np.mean([a.positions - b.positions for a, b in zip(ours, theirs, strict=True)], axis=0)
    panels = _panels([gaps], worlds)
    found = scores(panels, 2 * PLACEBOS + 1, rng)
    p = _hurdled(two_sided(found.z, found.placebos), panels, rng, two_sided)
    if repeats > 1 and first == second:  # two different traders really do earn differently
        a, b = (np.stack([run.total for run in side], axis=-1) for side in (ours, theirs))
        totals = ([*zip(*market, strict=True)] for market in zip(a, b, strict=True))
        others = (lead_test(own, 2 * PLACEBOS + 1, rng)["lead_p"] for own in totals)
        p = np.array([min(holm(both)) for both in zip(p, others, strict=True)])
    return {(FOUND, "compare"): p <= LEVEL}


def lead(names: str, worlds: Sequence[World], rng: Rng) -> Outcomes:
    """The true lead is the mean over all these markets."""
    sides = [[_played(name, w, rng).returns for w in worlds] for name in names.split(" / ")]
    ours, theirs = (np.log1p(np.concatenate(side)).mean(axis=-1) for side in sides)
    moves = np.concatenate([np.diff(np.log(w.window), axis=0) for w in worlds]).mean(axis=-1)
    found = log_lead(ours - theirs, moves)
    return {
        (COVERED, "lead, lower end"): found.low <= np.mean(found.value),
        (COVERED, "lead, upper end"): found.high >= np.mean(found.value),
    }


def _ever_enough(positions: Floats, moves: Floats, earlier: Floats) -> Floats:
    """Whether the e-value, a mean over the assets, shows skill on any day."""
    values = anytime.e_values(positions, moves, np.sqrt((earlier**2).mean(axis=0)))
    return values.mean(axis=-1).max(axis=0) >= anytime.ENOUGH


def daily_looks(name: str, worlds: Sequence[World], rng: Rng) -> Outcomes:
    (world,) = worlds
    run = _played(name, world, rng)
    earlier = world.prices[1 : WARM_UP + 1] / world.prices[:WARM_UP] - 1
    return {(FOUND, "e-value, daily looks"): _ever_enough(run.positions, run.moves, earlier)}


def rates(
    test: Callable[..., Outcomes], name: str, market: str, days: int, count: int, assets: int = 1
) -> list[Row]:
    """What a test gives for one strategy, in `count` markets of one kind."""
    rng = np.random.default_rng([days, assets, *f"{name}{market}".encode()])
    worlds = _worlds(market, days, count, assets)
    step = count if test is lead else max(1, _AT_ONCE // days // assets)
    batches = [
        test(name, [World(*(part[:, n : n + step] for part in w)) for w in worlds], rng)
        for n in range(0, count, step)
    ]
    return [
        Row(
            *key, name, assets, days, market, 100 * np.concatenate([b[key] for b in batches]).mean()
        )
        for key in batches[0]
    ]


NOISY = ("fades a week, with noise", "like a small model")
POOLED = (*NOISY, "follows the news", "buys below its first price", "always buys 0.3")
TWINS = tuple(f"{name} / {name}" for name in NOISY)
RIVALS = ("follows a week / fades a week", "follows the news / tosses a coin")
LEADS = (
    *TWINS,
    *RIVALS,
    "like a small model / tosses a coin",
    "like a small model / buys and holds",
)
WATCHED = ("like a small model", "fades a day", "buys below its first price", "follows the news")


def single_assets(days: int, count: int = 1000) -> Iterator[Row]:
    for market in [*NULL, *PLANTED] if days == 60 else NULL:
        for name in RULES:
            yield from rates(rerun, name, market, days, count)
        for name in TRADERS:
            yield from rates(timing, name, market, days, count)


def pooled(days: int, count: int = 1000) -> Iterator[Row]:
    for market in [*NULL, BOTH, *PLANTED] if days == 60 else NULL:
        for name in POOLED:
            yield from rates(partial(timing, repeats=3), name, market, days, count, 3)


def comparisons(days: int, count: int = 1000) -> Iterator[Row]:
    for market in [*NULL, "planted news"]:
        for names in (*TWINS, *RIVALS):
            yield from rates(compared, names, market, days, count)
        yield from rates(partial(compared, repeats=3), TWINS[0], market, days, count, 3)


def lead_intervals(days: int, count: int = 2000) -> Iterator[Row]:
    for market, assets in [*((own, 1) for own in [*NULL, "planted news"]), (BOTH, 3)]:
        for names in LEADS:
            yield from rates(lead, names, market, days, count, assets)


def journals(days: int, count: int = 500) -> Iterator[Row]:
    for market in [*NO_SIGNAL, "planted news"]:
        for name in WATCHED:
            yield from rates(daily_looks, name, market, days, count)


def _selection_p(weights: Floats, moves: Floats) -> Floats:
    returns = hedged(weights, moves), without_factors(weights, moves)[0]
    ts = [alpha_t(own, moves.mean(axis=-1)) for own in returns]
    return alpha_p(np.minimum(*ts), len(moves))


def managed(name: str, assets: int, count: int, planted: str = "", days: int = 60) -> list[Row]:
    """A portfolio's verdict, which allows for its two tests, and its bound."""
    rng = np.random.default_rng([assets, *f"{name}{planted}".encode()])
    universe = invented.universe(assets, days, count, rng, planted)
    weights, moves = MANAGERS[name](universe), universe.moves[WARM_UP:]
    panels = [Panel(np.arange(days), weights, moves)]
    found = scores(panels, PLACEBOS, rng)
    timed = _hurdled(found.p_value, panels, rng)
    outcomes = {(FOUND, "portfolio"): either(timed, _selection_p(weights, moves)) <= LEVEL}
    if not planted:
        outcomes[COVERED, "portfolio's bound"] = highest_gain(panels, found) >= -1e-12
    market = f"planted {planted}" if planted else "no signal"
    return [
        Row(*key, name, assets, days, market, 100 * own.mean()) for key, own in outcomes.items()
    ]


def portfolios() -> Iterator[Row]:
    for assets, count in {3: 1000, 10: 1000, 30: 400, 100: 200}.items():
        for name in MANAGERS:
            yield from managed(name, assets, count)
        yield from managed("holds the first third", assets, 100, "selection")
        yield from managed("follows the news", assets, 100, "news")


def watched(name: str, assets: int, days: int, count: int, planted: str = "") -> Row:
    """A portfolio's e-value, read every day."""
    rng = np.random.default_rng([assets, days, *f"{name}{planted}".encode()])
    found = []
    for _ in range(count // 20):
        universe = invented.universe(assets, days, 20, rng, planted)
        earlier, moves = np.split(universe.moves, [WARM_UP])
        found.append(_ever_enough(MANAGERS[name](universe), moves, earlier))
    market, test = f"planted {planted}" if planted else "no signal", "portfolio's e-value"
    return Row(FOUND, test, name, assets, days, market, 100 * float(np.mean(found)))


def portfolio_journals(days: int) -> Iterator[Row]:
    for assets, count in {3: 500, 10: 200, 30: 100}.items():
        for name in ("long losers, short winners", "buys the market's dips", "follows the news"):
            yield watched(name, assets, days, count)
        yield watched("follows the news", assets, days, 100, "news")


def tilted(assets: int, days: int, count: int = 1000) -> Row:
    """Fixed weights in the third of the stocks that load most on a factor. It has no timing."""
    rng = np.random.default_rng([assets, days])
    weights = (np.arange(assets) >= 2 * assets / 3) / (assets // 3)
    batches = (invented.factor_moves(assets, days, 100, rng) for _ in range(count // 100))
    p = either(1.0, np.concatenate([_selection_p(weights, own) for own in batches]))
    name = "tilts to a factor"
    return Row(FOUND, "portfolio", name, assets, days, "no signal", 100 * np.mean(p <= LEVEL))


PARTS = {
    "single assets": lambda: [row for days in (20, 60, 250) for row in single_assets(days)],
    "pooled": lambda: [row for days in (20, 60) for row in pooled(days)],
    "comparisons": lambda: [row for days in (20, 60) for row in comparisons(days)],
    "leads": lambda: [row for days in (20, 60, 250) for row in lead_intervals(days)],
    "journals": lambda: [row for days in (90, 365) for row in journals(days)],
    "portfolios": lambda: [*portfolios()],
    "portfolio journals": lambda: [row for days in (90, 365) for row in portfolio_journals(days)],
    "tilts": lambda: [tilted(assets, days) for assets in (10, 30) for days in (60, 250, 750)],
}


def write(rows: Sequence[Row]) -> None:
    """A row for each test and strategy, and a column for each kind of market."""
    table = pd.DataFrame(rows).pivot_table("percent", [*Row._fields[:5]], "market", sort=False)
    markets = [*NULL, BOTH, *PLANTED, "planted selection"]
    path = Path(__file__).parent.parent / "docs/calibration.csv"
    table[markets].sort_index(level=["measure", "test"], sort_remaining=False).to_csv(
        path, float_format="%.1f", lineterminator="\n"
    )


if __name__ == "__main__":
    write([row for part in PARTS.values() for row in part()])
