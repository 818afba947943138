"""Whether the numbers agree with each claim as it is worded. None of this allows for chance.

Each check reads total returns by (study, asset, regime, strategy, variant) and then by model.
It returns whether they agree and the evidence, or None if the runs that it needs are absent.
"""

from collections.abc import Callable, Iterable, Iterator
from statistics import fmean

from fsra.audit.strength import by_strength
from fsra.lab.strategies import FORECASTERS, RULES

Key = tuple[str, str, str, str, str]
Returns = dict[Key, dict[str, float]]
Finding = tuple[bool, str] | None
MARGIN = 5  # the points by which a result may trail, and still be comparable
ACTIVE_RULES = tuple(rule for rule in RULES if rule != "buy_and_hold")
ABLATIONS = ("no_reflection", "no_news", "no_txn_stats", "no_technical", "base")


def windows_of(
    returns: Returns, study: str, strategy: str
) -> Iterator[tuple[str, str, dict[str, float]]]:
    for (paper, asset, regime, name, variant), models in returns.items():
        if (paper, name, variant) == (study, strategy, ""):
            yield asset, regime, models


def _tally(wins: list[bool], template: str, needed: float) -> Finding:
    """Holds if more than the share `needed` are wins, or all of them if that is 1."""
    if not wins:
        return None
    return all(wins) or sum(wins) > needed * len(wins), template.format(
        f"{sum(wins)} of {len(wins)}"
    )


def _beats(returns: Returns, study: str, strategy: str, rivals: tuple[str, ...]) -> list[bool]:
    """One result for each model, window and rival. A rival agent must have the same model."""
    return [
        value > other
        for asset, regime, models in windows_of(returns, study, strategy)
        for model, value in models.items()
        for rival in rivals
        for rival_model, other in returns.get((study, asset, regime, rival, ""), {}).items()
        if rival_model in ("", model)
    ]


def gains_over_cryptotrade(returns: Returns) -> Finding:
    gains = {
        asset: max(models.values()) - max(rival.values())
        for asset, regime, models in windows_of(returns, "fsra", "fs_reasoning")
        if regime == "bull" and (rival := returns.get(("fsra", asset, regime, "cryptotrade", "")))
    }
    claimed = {"BTC": 7, "ETH": 2, "SOL": 10}
    evidence = ", ".join(f"{asset} {gain:+z.2f}" for asset, gain in gains.items())
    holds = all(round(gain) >= claimed[asset] for asset, gain in gains.items())
    return (holds, f"best against best in the bull window: {evidence} points") if gains else None


def always_beats_cryptotrade(returns: Returns) -> Finding:
    return _tally(
        _beats(returns, "fsra", "fs_reasoning", ("cryptotrade",)),
        "ahead in {} pairings with the same model",
        1,
    )


def comparable_to_holding(returns: Returns) -> Finding:
    close = [
        max(models.values()) >= holding[""] - MARGIN
        for asset, regime, models in windows_of(returns, "fsra", "fs_reasoning")
        if (holding := returns.get(("fsra", asset, regime, "buy_and_hold", "")))
    ]
    return _tally(close, f"its best model is at most {MARGIN} points behind in {{}} windows", 1)


def _stronger_wins(returns: Returns, study: str, strategy: str) -> list[bool]:
    wins = []
    for _, _, models in windows_of(returns, study, strategy):
        stronger, weaker = by_strength(models)
        if stronger and weaker:
            wins.append(
                max(map(models.__getitem__, stronger)) > max(map(models.__getitem__, weaker))
            )
    return wins


def weaker_models_can_win(returns: Returns) -> Finding:
    wins = _stronger_wins(returns, "cryptotrade", "single_llm")
    return _tally([not win for win in wins], "a weaker model is best in {} windows", 0)


def stronger_models_win_with_the_split(returns: Returns) -> Finding:
    wins = _stronger_wins(returns, "fsra", "fs_reasoning")
    return _tally(wins, "a stronger model is best in {} windows", 0.5)


def _loss(returns: Returns, study: str, regime: str, strategy: str, variant: str) -> float | None:
    """What removing a part costs on BTC, on average over the models that were run both ways."""
    full, less = (returns.get((study, "BTC", regime, strategy, v), {}) for v in ("", variant))
    losses = [full[model] - less[model] for model in less if model in full]
    return fmean(losses) if losses else None


def matters_more(regime: str, more: str, less: str) -> Callable[[Returns], Finding]:
    def check(returns: Returns) -> Finding:
        a, b = (
            _loss(returns, "fsra", regime, "fs_reasoning", f"no_{r}_reasoning")
            for r in (more, less)
        )
        if a is None or b is None:
            return None
        costs = f"removing {more} reasoning costs {a:z.2f} points, and {less} reasoning {b:z.2f}"
        return a > b, f"{costs}, as a mean over the models"

    return check


def needs_reflection_less(returns: Returns) -> Finding:
    pairs = [
        [
            _loss(returns, "fsra", regime, s, "no_reflection")
            for s in ("fs_reasoning", "cryptotrade")
        ]
        for regime in ("bull", "bear")
    ]
    less = [a < b for a, b in pairs if a is not None and b is not None]
    return _tally(less, "it loses less in {} windows", 1)


def beats_forecasters(returns: Returns) -> Finding:
    wins = _beats(returns, "cryptotrade", "cryptotrade", FORECASTERS[1:])
    return _tally(wins, "ahead in {} pairings with the four transformers", 0.5)


def beats_holding_eth(returns: Returns) -> Finding:
    agent, holding = (
        returns.get(("cryptotrade", "ETH", "bull", s, "")) for s in ("cryptotrade", "buy_and_hold")
    )
    if not (agent and holding):
        return None
    gain = max(agent.values()) - holding[""]
    return round(gain) >= 3, f"{gain:+z.2f} points for the best model"


def _rules(
    returns: Returns, study: str, asset: str, regime: str, names: Iterable[str]
) -> list[float]:
    keys = ((study, asset, regime, name, "") for name in names)
    return [returns[key][""] for key in keys if key in returns]


def matches_the_rules_in_bears(returns: Returns) -> Finding:
    gaps = {
        asset: max(models.values()) - max(rules)
        for asset, regime, models in windows_of(returns, "fsra", "fs_reasoning")
        if regime == "bear" and (rules := _rules(returns, "fsra", asset, regime, ACTIVE_RULES))
    }
    evidence = ", ".join(f"{asset} {gap:+z.2f}" for asset, gap in gaps.items())
    holds = all(gap >= 0 for gap in gaps.values())
    return (holds, f"its best model against the best rule: {evidence} points") if gaps else None


def beats_most_rules(returns: Returns) -> Finding:
    wins = [
        sum(value > rule for rule in rules) > len(rules) / 2
        for asset, regime, models in windows_of(returns, "cryptotrade", "cryptotrade")
        if (rules := _rules(returns, "cryptotrade", asset, regime, RULES))
        for value in ([models["gpt-4o"]] if "gpt-4o" in models else models.values())
    ]
    return _tally(wins, "ahead of most rules in {} pairings of a window and a model", 1)


def every_input_helps(returns: Returns) -> Finding:
    losses = [
        _loss(returns, "cryptotrade", "bull", "cryptotrade", variant) for variant in ABLATIONS
    ]
    return _tally([loss > 0 for loss in losses if loss is not None], "{} ablations earn less", 1)
