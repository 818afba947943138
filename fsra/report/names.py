"""How strategies, variants and studies are named in tables and figures."""

from collections.abc import Iterable

from fsra.baselines.allocations import ALLOCATIONS
from fsra.baselines.rules import DEFINITIONS
from fsra.run import Labels, Run
from fsra.study import Study

STRATEGIES = {
    **{name: rule.title for name, rule in DEFINITIONS.items()},
    **{name: baseline.title for name, baseline in ALLOCATIONS.items()},
    "benchmark": "Benchmark",
    "lstm": "LSTM",
    "informer": "Informer",
    "autoformer": "Autoformer",
    "timesnet": "TimesNet",
    "patchtst": "PatchTST",
    "single_llm": "Single LLM",
    "cryptotrade": "CryptoTrade",
    "fs_reasoning": "FS-ReasoningAgent",
    "investorbench": "Memory agent",
    "fs_portfolio": "FS-ReasoningAgent's manager",
    "investorbench_portfolio": "Memory agent's optimiser",
    "news_only": "News alone",
    "news_split": "Facts and opinions apart",
}


def strategy_name(strategy: str, variant: str = "") -> str:
    """Its title and its variant: "CryptoTrade, no reflection". A user's keeps its own name."""
    name = STRATEGIES.get(strategy, strategy)
    if variant in ("", "full"):
        return name
    return f"{name}, {variant.replace('_', ' ').replace('+', ', ')}"


def run_name(labels: Labels) -> str:
    """A run's strategy, with its model and its repeat in brackets."""
    name = strategy_name(labels.strategy, labels.variant)
    who = [labels.model] if labels.model else []
    if labels.repeat:
        who.append(f"repeat {labels.repeat + 1}")
    return f"{name} ({', '.join(who)})" if who else name


def stacked(name: str) -> str:
    """A run's name with its model on a line of its own, for an axis."""
    return name.replace(" (", "\n(")


def window_name(run: Run) -> str:
    """A run's asset, window and days."""
    labels = run.labels
    where = " ".join(filter(None, (labels.asset, labels.regime)))
    name = f"{where}, {labels.start} to {labels.end}"
    return f"{name} (synthetic data)" if run.synthetic else name


def asset_notes(study: Study, symbols: Iterable[str]) -> list[str]:
    """What the study says of these assets' data."""
    return [f"{symbol}: {note}" for symbol in symbols if (note := study.asset(symbol).note)]


def data_label(study: Study) -> str:
    """For a column of every file, so that synthetic results can never pass for real ones."""
    return "synthetic" if study.synthetic else study.name
