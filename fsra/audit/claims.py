"""The papers' headline claims, checked against their own tables and against our runs.

Each check reads total returns by (study, asset, regime, strategy, variant) and then by model.
It returns whether the claim holds and the evidence, or None if the runs that it needs are absent.
"""

from collections.abc import Callable, Iterator
from statistics import fmean

from fsra.audit.scorecard import home
from fsra.lab.strategies import FORECASTERS, RULES
from fsra.report import printed
from fsra.report.results import model_notes
from fsra.report.table import Table
from fsra.run.results import Results
from fsra.study import Study

Returns = dict[tuple[str, str, str, str, str], dict[str, float]]
Finding = tuple[bool, str] | None
STRONGER = ("gpt-4o", "o1-mini")  # as FS-ReasoningAgent's introduction ranks its four models


def _windows(
    returns: Returns, study: str, strategy: str
) -> Iterator[tuple[str, str, dict[str, float]]]:
    for (paper, asset, regime, name, variant), models in returns.items():
        if (paper, name, variant) == (study, strategy, ""):
            yield asset, regime, models


def _tally(wins: list[bool], what: str, needed: float) -> Finding:
    """Holds if more than the share `needed` are wins, or all of them if that is 1."""
    if not wins:
        return None
    return all(wins) or sum(wins) > needed * len(wins), f"{sum(wins)} of {len(wins)} {what}"


def _beats(returns: Returns, study: str, strategy: str, rivals: tuple[str, ...]) -> list[bool]:
    """One result for each model, window and rival. A rival agent must have the same model."""
    return [
        value > other
        for asset, regime, models in _windows(returns, study, strategy)
        for model, value in models.items()
        for rival in rivals
        for rival_model, other in returns.get((study, asset, regime, rival, ""), {}).items()
        if rival_model in ("", model)
    ]


def gains_over_cryptotrade(returns: Returns) -> Finding:
    gains = {
        asset: max(models.values()) - max(rival.values())
        for asset, regime, models in _windows(returns, "fsra", "fs_reasoning")
        if regime == "bull" and (rival := returns.get(("fsra", asset, regime, "cryptotrade", "")))
    }
    claimed = {"BTC": 7, "ETH": 2, "SOL": 10}
    evidence = ", ".join(f"{asset} {gain:+z.2f}" for asset, gain in gains.items())
    holds = all(round(gain) >= claimed[asset] for asset, gain in gains.items())
    return (holds, f"best against best in the bull window: {evidence} points") if gains else None


def always_beats_cryptotrade(returns: Returns) -> Finding:
    return _tally(
        _beats(returns, "fsra", "fs_reasoning", ("cryptotrade",)), "with the same model", 1
    )


def comparable_to_holding(returns: Returns) -> Finding:
    close = [
        max(models.values()) >= holding[""] - 5
        for asset, regime, models in _windows(returns, "fsra", "fs_reasoning")
        if (holding := returns.get(("fsra", asset, regime, "buy_and_hold", "")))
    ]
    return _tally(close, "windows have a model no more than 5 points behind", 1)


def _stronger_wins(returns: Returns, study: str, strategy: str) -> list[bool]:
    return [
        max(models, key=models.__getitem__) in STRONGER
        for _, _, models in _windows(returns, study, strategy)
        if models.keys() & STRONGER and models.keys() - STRONGER
    ]


def weaker_models_can_win(returns: Returns) -> Finding:
    wins = _stronger_wins(returns, "cryptotrade", "single_llm")
    return _tally([not win for win in wins], "windows are won by a weaker model", 0)


def stronger_models_win_with_the_split(returns: Returns) -> Finding:
    wins = _stronger_wins(returns, "fsra", "fs_reasoning")
    return _tally(wins, "windows are won by GPT-4o or o1-mini", 0.5)


def _loss(returns: Returns, study: str, regime: str, strategy: str, variant: str) -> float | None:
    """What removing a part costs on BTC, on average over the models that were run both ways."""
    full, less = (returns.get((study, "BTC", regime, strategy, v), {}) for v in ("", variant))
    losses = [full[model] - less[model] for model in less if model in full]
    return fmean(losses) if losses else None


def _matters_more(regime: str, more: str, less: str) -> Callable[[Returns], Finding]:
    def check(returns: Returns) -> Finding:
        a, b = (
            _loss(returns, "fsra", regime, "fs_reasoning", f"no_{r}_reasoning")
            for r in (more, less)
        )
        if a is None or b is None:
            return None
        return (
            a > b,
            f"removing {more} reasoning costs {a:z.2f} points, and {less} reasoning {b:z.2f}",
        )

    return check


def needs_reflection_less(returns: Returns) -> Finding:
    pairs = [
        [
            _loss(returns, "fsra", regime, s, "no_reflection")
            for s in ("fs_reasoning", "cryptotrade")
        ]
        for regime in ("bull", "bear")
    ]
    return _tally([a < b for a, b in pairs if a is not None and b is not None], "windows", 1)


def beats_forecasters(returns: Returns) -> Finding:
    wins = _beats(returns, "cryptotrade", "cryptotrade", FORECASTERS[1:])
    return _tally(wins, "pairings with Informer, Autoformer, TimesNet and PatchTST", 0.5)


def beats_holding_eth(returns: Returns) -> Finding:
    agent, holding = (
        returns.get(("cryptotrade", "ETH", "bull", s, "")) for s in ("cryptotrade", "buy_and_hold")
    )
    if not (agent and holding):
        return None
    gain = max(agent.values()) - holding[""]
    return round(gain) >= 3, f"{gain:+z.2f} points for the best model"


def beats_most_rules(returns: Returns) -> Finding:
    wins = [
        sum(value > returns["cryptotrade", asset, regime, rule, ""][""] for rule in RULES)
        > len(RULES) / 2
        for asset, regime, models in _windows(returns, "cryptotrade", "cryptotrade")
        for value in ([models["gpt-4o"]] if "gpt-4o" in models else models.values())
    ]
    return _tally(wins, "windows", 1)


def every_input_helps(returns: Returns) -> Finding:
    variants = ("no_reflection", "no_news", "no_txn_stats", "no_technical", "base")
    losses = [_loss(returns, "cryptotrade", "bull", "cryptotrade", variant) for variant in variants]
    return _tally([loss > 0 for loss in losses if loss is not None], "ablations earn less", 1)


CLAIMS: list[tuple[str, str, Callable[[Returns], Finding]]] = [
    ("fsra", "It gains 7, 2 and 10 points on BTC, ETH and SOL.", gains_over_cryptotrade),
    ("fsra", "It beats CryptoTrade on every asset and regime.", always_beats_cryptotrade),
    ("fsra", "It is comparable to buying and holding.", comparable_to_holding),
    ("fsra", "Alone, a stronger model does not always earn more.", weaker_models_can_win),
    ("fsra", "With the split, stronger models earn more.", stronger_models_win_with_the_split),
    (
        "fsra",
        "Opinions matter more in a bull market.",
        _matters_more("bull", "subjectivity", "fact"),
    ),
    ("fsra", "Facts matter more in a bear market.", _matters_more("bear", "fact", "subjectivity")),
    ("fsra", "It loses less than CryptoTrade without reflection.", needs_reflection_less),
    ("cryptotrade", "It mostly beats the transformer forecasters.", beats_forecasters),
    ("cryptotrade", "It beats holding ETH in the bull window by 3 points.", beats_holding_eth),
    ("cryptotrade", "With GPT-4o it beats most rules in every window.", beats_most_rules),
    ("cryptotrade", "The full prompt beats every ablation.", every_input_helps),
]


def _printed_returns() -> Returns:
    returns: Returns = {}
    for row in printed.published():
        variant = "" if row["variant"] == "full" else row["variant"]
        key = (*home(row), row["regime"], row["strategy"], variant)
        returns.setdefault(key, {})[row["model"]] = row["total_return"]
    return returns


def _our_returns(results: dict[Study, Results]) -> Returns:
    repeats: dict[tuple[tuple[str, str, str, str, str], str], list[float]] = {}
    for study, own in results.items():
        for run in own.runs:
            labels = run.labels
            variant = "" if labels.variant == "full" else labels.variant
            key = (study.paper, labels.asset, labels.regime, labels.strategy, variant)
            repeats.setdefault((key, labels.model if run.calls else ""), []).append(
                run.metrics["total_return"]
            )
    returns: Returns = {}
    for (key, model), values in repeats.items():
        returns.setdefault(key, {})[model] = fmean(values)
    return returns


def claims_table(results: dict[Study, Results]) -> Table:
    sources = {"their_tables": _printed_returns(), "our_runs": _our_returns(results)}
    records = []
    for paper, claim, check in CLAIMS:
        record = {"paper": printed.PAPERS[paper], "claim": claim}
        for name, returns in sources.items():
            found = check(returns)
            record[name] = (
                f"{'Holds' if found[0] else 'Fails'}: {found[1]}" if found else "Lacks the runs"
            )
        records.append(record)
    models = sorted({r.labels.model for own in results.values() for r in own.runs if r.calls})
    notes = [
        "A claim that holds here agrees with single runs. That is no test against luck.",
        f"Our runs are on the papers' data, with: {', '.join(models) or 'no model'}.",
        *model_notes([run for own in results.values() for run in own.runs]),
        "That stronger models favour facts rests on no printed table. Notebook 06 measures it.",
    ]
    return Table.plain("claims", "The papers' headline claims", records, notes)
