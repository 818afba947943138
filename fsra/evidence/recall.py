"""Whether a model remembers prices that no prompt has shown it.

A price that stays in a narrow range is easy to guess, so the answers must beat the best constant.
"""

import math
import re
from typing import Any

import numpy as np

from fsra.llm.request import Reply
from fsra.market import Floats
from fsra.report import Table, names
from fsra.report.exhibit import model_notes
from fsra.run import Missing, Run
from fsra.run.results import Results
from fsra.study import Study

CLOSE = 10  # percent
_NUMBER = r"\$? ?(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?(?:e[+-]?\d+)?)(k\b)?"
_PRICE = re.compile(
    rf'price["*]*\s*[:=]\s*"?{_NUMBER}(?=\s*(?:["}}a-z]|,\s*"|\.?$))', re.IGNORECASE
)
_COLUMNS = {
    **{key: key.capitalize() for key in ("asset", "regime", "model", "asked", "answered")},
    "median_error": "Median error %",
    "constant_error": "Best constant's error %",
    "score": "Score",
    "rank_correlation": "Rank correlation",
    "reading": "Reading",
}
_NOTE = (
    "The model is given only the asset and the date. The best constant is the one price, chosen "
    "with hindsight, that has the least median error. The score is the share of that error which "
    "the model avoids: 1 is perfect, and 0 or less is no better. A model that fails here may still "
    "remember events, so this can show contamination but never rule it out."
)


def read_price(reply: Reply) -> float | None:
    """The number labelled as the price, or one that is the whole reply."""
    text = reply.answer
    if reply.finish_reason == "length":  # the last number may have lost digits
        text = re.sub(r"(?<![\d.,])[\d.,]+$", "", text)
    found = _PRICE.search(text) or re.fullmatch(_NUMBER, text)
    price = float(found[1].replace(",", "")) * (1000 if found[2] else 1) if found else 0
    return price if 0 < price < math.inf else None


def _errors(guesses: Floats | float, prices: Floats) -> Floats:
    return 100 * np.abs(guesses / prices - 1)


def constant_error(prices: Floats) -> float:
    """The least median error, in percent, of one guess for all these prices.

    That guess is equally wrong about the two ends of some half of the prices in order.
    """
    inverses, count = 1 / np.sort(prices), len(prices)
    spans = {(count - 1) // 2, count // 2}
    guesses = np.concatenate([2 / (inverses[: count - n] + inverses[n:]) for n in spans])
    return float(min(np.median(_errors(guess, prices)) for guess in guesses))


def _reading(error: float, constant: float, correlation: float) -> str:
    if error < constant - 1e-9:
        return "it knows the level and the path" if correlation > 0.5 else "it knows the level"
    return "no better than a constant guess" if error <= CLOSE else "no sign of recall"


def _scored(run: Run) -> dict[str, Any]:
    import pandas as pd

    guesses = [read_price(call.reply) for call in run.calls]
    pairs = pd.DataFrame(zip(guesses, run.prices, strict=False), columns=["guess", "price"])
    pairs = pairs.astype(float).dropna()
    record = {"asked": len(guesses), "answered": len(pairs)}
    if pairs.empty:
        return {**record, "reading": "it gives no prices"}
    errors = _errors(*pairs.to_numpy().T)
    error, constant = float(np.median(errors)), constant_error(pairs.price.to_numpy())
    correlation = float(pairs.corr("spearman", min_periods=3).to_numpy()[0, 1])
    return {
        **record,
        "median_error": error,
        "constant_error": constant,
        "score": 1 - error / constant if constant > 1e-9 else math.nan,
        f"within_{CLOSE}_percent": int(np.sum(errors <= CLOSE)),
        "rank_correlation": correlation,
        "reading": _reading(error, constant, correlation),
    }


def _record(item: Run | Missing) -> dict[str, Any]:
    head = ("asset", "regime", "model")
    if isinstance(item, Missing):
        return {**item.record(*head), "reading": item.command}
    return item.record(*head, **_scored(item))


def recall_table(results: Results, study: Study) -> Table:
    """Score the runs of the strategy `recall_probe`, which asks for each day's price.

    Args:
        results: From `lab.run("recall_probe")`. Other strategies are left out.
        study: The study that they were run in.

    Returns:
        A row for each run: its `median_error` in percent, the `constant_error` of the best single
        guess, its `score`, which is above 0 only if it beats that, and a `reading` in words.
    """
    return Table(
        f"{study.name}_recall",
        "Recall of prices",
        map(_record, results.select(strategy="recall_probe")),
        [_NOTE, *model_notes(results.runs)],
        data=names.data_label(study),
        columns=_COLUMNS,
        drop_empty=True,
    )
