"""The papers' printed rows as a DataFrame, and which models count as the stronger ones."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fsra.report.printed import KINDS, published

if TYPE_CHECKING:
    import pandas as pd

# As FS-ReasoningAgent's introduction ranks its four models. CryptoTrade's GPT-4 is gpt-4-turbo.
_RANKS = {
    "gpt-4o": "stronger",
    "o1-mini": "stronger",
    "gpt-3.5-turbo": "weaker",
    "gpt-4": "weaker",
    "gpt-4-turbo": "weaker",
}
_DATED = re.compile(r"-\d{4}[-\d]*$")
_SIZE = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([mb])(?![a-z])")


def printed_rows() -> pd.DataFrame:
    """Every row of results that FS-ReasoningAgent and CryptoTrade print.

    Returns:
        The columns of data/printed/published.csv, and two more: `study`, whose data the row is
        from, and `traded`, the asset that its numbers belong to. That is `asset` everywhere but
        in CryptoTrade's Table 5, which says ETH and has the numbers of BTC.
    """
    import pandas as pd

    homes = {
        (kind.paper, number): {"study": kind.study, "traded": asset}
        for kind in KINDS.values()
        for asset, number in kind.numbers.items()
    }
    return pd.DataFrame([{**row, **homes[row["paper"], row["table"]]} for row in published()])


def strengths(models: Iterable[str]) -> dict[str, str]:
    """Rank models as "stronger" or "weaker", for the claims that speak of strength.

    Args:
        models: Their names. The paper's models have its ranking. Others are halved by the size in
            their names, such as 3B, and the middle one of an odd number is weaker.

    Returns:
        The rank of each model that has one. It is empty unless both ranks occur.
    """
    names = list(dict.fromkeys(models))
    ranks = {name: rank for name in names if (rank := _RANKS.get(_DATED.sub("", name)))}
    if len(set(ranks.values())) == 2:
        return ranks
    sizes = {
        name: float(size[1]) * {"m": 1e6, "b": 1e9}[size[2]]
        for name in names
        if (size := _SIZE.search(name.lower()))
    }
    distinct = sorted(set(sizes.values()))
    larger = distinct[math.ceil(len(distinct) / 2) :]
    ranks = {name: "stronger" if size in larger else "weaker" for name, size in sizes.items()}
    return ranks if larger else {}
