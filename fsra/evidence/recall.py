"""Whether a model remembers prices that no prompt has shown it."""

import math
import re
from typing import Any

import numpy as np

from fsra.llm.request import Reply
from fsra.report import names
from fsra.report.exhibit import model_notes
from fsra.report.table import Table
from fsra.run import Missing, Run
from fsra.run.results import Results
from fsra.study import Study

CLOSE = 10  # percent
_NUMBER = r"\$? ?(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?(?:e[+-]?\d+)?)(k\b)?"
_PRICE = re.compile(
    rf'price["*]*\s*[:=]\s*"?{_NUMBER}(?=\s*(?:["}}a-z]|,\s*"|\.?$))', re.IGNORECASE
)


def read_price(reply: Reply) -> float | None:
    """The number labelled as the price, or one that is the whole reply."""
    text = reply.answer
    if reply.finish_reason == "length":  # the last number may have lost digits
        text = re.sub(r"(?<![\d.,])[\d.,]+$", "", text)
    found = _PRICE.search(text) or re.fullmatch(_NUMBER, text)
    price = float(found[1].replace(",", "")) * (1000 if found[2] else 1) if found else 0
    return price if 0 < price < math.inf else None


def _scored(run: Run) -> dict[str, Any]:
    from scipy.stats import spearmanr

    answers = zip(map(read_price, (call.reply for call in run.calls)), run.prices, strict=False)
    pairs = np.array([pair for pair in answers if pair[0]]).reshape(-1, 2)
    record = {"asked": len(run.calls), "answered": len(pairs)}
    if not len(pairs):
        return {**record, "reading": "it gives no prices"}
    errors = 100 * np.abs(pairs[:, 0] / pairs[:, 1] - 1)
    varies = len(pairs) > 2 and np.ptp(pairs, axis=0).all()
    correlation = float(spearmanr(*pairs.T).statistic) if varies else math.nan
    reading = "it knows the level and the path" if correlation > 0.5 else "it knows the level"
    return {
        **record,
        "median_error": float(np.median(errors)),
        f"within_{CLOSE}_percent": int(np.sum(errors <= CLOSE)),
        "rank_correlation": correlation,
        "reading": reading if np.median(errors) <= CLOSE else "no sign of recall",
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
        A row for each run, with its median error in percent and a reading in words.
    """
    records = [
        {"data": names.data_label(study), **_record(item)}
        for item in results.select(strategy="recall_probe")
    ]
    note = (
        "The model is given only the asset and the date. Errors are in percent. A model that fails "
        "here may still remember events, so this can show contamination but never rule it out."
    )
    title = names.titled("Recall of prices", study)
    notes = [note, *model_notes(results.runs)]
    return Table.plain(f"{study.name}_recall", title, records, notes, ("data", "note"), "reading")
