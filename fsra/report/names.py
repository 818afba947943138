"""How strategies, variants and studies are named in tables and figures."""

from fsra.study import Study

STRATEGIES = {
    "buy_and_hold": "Buy and hold",
    "sma": "SMA",
    "slma": "SLMA",
    "macd": "MACD",
    "bollinger": "Bollinger",
    "lstm": "LSTM",
    "informer": "Informer",
    "autoformer": "Autoformer",
    "timesnet": "TimesNet",
    "patchtst": "PatchTST",
    "single_llm": "Single LLM",
    "cryptotrade": "CryptoTrade",
    "fs_reasoning": "FS-ReasoningAgent",
    "news_only": "News alone",
    "news_split": "Facts and opinions apart",
}


def strategy_name(strategy: str, variant: str = "") -> str:
    name = STRATEGIES.get(strategy, strategy)
    return name if variant in ("", "full") else f"{name}, {variant.replace('_', ' ')}"


def data_label(study: Study) -> str:
    """For a column of every file, so that synthetic results can never pass for real ones."""
    return "synthetic" if study.synthetic else study.name


def titled(title: str, study: Study) -> str:
    return f"{title} (synthetic data)" if study.synthetic else title
