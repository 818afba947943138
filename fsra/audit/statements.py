"""What the papers claim, where they claim it, and how each claim is checked."""

from collections.abc import Callable
from typing import NamedTuple

from fsra.audit import tallies
from fsra.audit.gaps import Pairs, against, reflection_pairs, reversed_pairs, stronger_first
from fsra.audit.tallies import ABLATIONS, ACTIVE_RULES, MARGIN, Finding, Returns
from fsra.lab.strategies import FORECASTERS, RULES

ON_AVERAGE, ALWAYS, SOMETIMES = "on average", "always", "sometimes"


class Claim(NamedTuple):
    paper: str
    place: str  # in the paper
    text: str
    tally: Callable[[Returns], Finding]
    pairs: Pairs
    scope: str = ON_AVERAGE
    margin: float = 0  # the points by which the first of a pair may trail


def _matters_more(place: str, text: str, regime: str, more: str, less: str) -> Claim:
    keeps, lacks = (f"fs_reasoning:no_{part}_reasoning" for part in (less, more))
    pairs = against("fsra", keeps, [lacks], "BTC", regime)
    return Claim("fsra", place, text, tallies.matters_more(regime, more, less), pairs)


STATEMENTS = [
    Claim(
        "fsra",
        "Finding 2",
        "It gains 7, 2 and 10 points on BTC, ETH and SOL.",
        tallies.gains_over_cryptotrade,
        against("fsra", "fs_reasoning", ["cryptotrade"], regime="bull"),
    ),
    Claim(
        "fsra",
        "Finding 2",
        "It beats CryptoTrade on every asset and regime.",
        tallies.always_beats_cryptotrade,
        against("fsra", "fs_reasoning", ["cryptotrade"]),
        ALWAYS,
    ),
    Claim(
        "fsra",
        "Finding 1",
        "It is comparable to buying and holding.",
        tallies.comparable_to_holding,
        against("fsra", "fs_reasoning", ["buy_and_hold"]),
        margin=MARGIN,
    ),
    Claim(
        "fsra",
        "Finding 1",
        "In bear markets it does at least as well as the rules.",
        tallies.matches_the_rules_in_bears,
        against("fsra", "fs_reasoning", ACTIVE_RULES, regime="bear"),
        ALWAYS,
    ),
    Claim(
        "fsra",
        "Introduction",
        "Alone, a stronger model does not always earn more.",
        tallies.weaker_models_can_win,
        reversed_pairs(stronger_first("cryptotrade", "single_llm")),
        SOMETIMES,
    ),
    Claim(
        "fsra",
        "Finding 3",
        "With the split, stronger models earn more.",
        tallies.stronger_models_win_with_the_split,
        stronger_first("fsra", "fs_reasoning"),
    ),
    Claim(
        "fsra",
        "Insight 1",
        "It loses less than CryptoTrade without reflection.",
        tallies.needs_reflection_less,
        reflection_pairs,
    ),
    _matters_more(
        "Insight 2", "Opinions matter more in a bull market.", "bull", "subjectivity", "fact"
    ),
    _matters_more(
        "Insight 3", "Facts matter more in a bear market.", "bear", "fact", "subjectivity"
    ),
    Claim(
        "cryptotrade",
        "Section 3.2",
        "It mostly beats the transformer forecasters.",
        tallies.beats_forecasters,
        against("cryptotrade", "cryptotrade", FORECASTERS[1:]),
    ),
    Claim(
        "cryptotrade",
        "Section 3.2",
        "It beats holding ETH in the bull window by 3 points.",
        tallies.beats_holding_eth,
        against("cryptotrade", "cryptotrade", ["buy_and_hold"], "ETH", "bull", "gpt-4o"),
    ),
    Claim(
        "cryptotrade",
        "Section 3.2",
        "With GPT-4o it beats most rules in every window.",
        tallies.beats_most_rules,
        against("cryptotrade", "cryptotrade", RULES, model="gpt-4o"),
    ),
    Claim(
        "cryptotrade",
        "Section 3.3",
        "The full prompt beats every ablation.",
        tallies.every_input_helps,
        against(
            "cryptotrade", "cryptotrade", [f"cryptotrade:{v}" for v in ABLATIONS], "BTC", "bull"
        ),
        ALWAYS,
    ),
]
