"""What the notebooks on the papers' rows and claims share: the printed results, and ours."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from fsra.evidence.intervals import LogLead, lead_of
from fsra.lab import Lab
from fsra.lab.strategies import RULES
from fsra.protocol import FULL, Spec
from fsra.report.printed import KINDS, published
from fsra.run import Run
from fsra.run.results import Results
from fsra.study import Study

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
        The columns of data/printed/published.csv, and three more. `name` joins the strategy and any
        ablation, as in fs_reasoning_no_reflection. `study` has the row's data. `traded` is its
        asset, except in CryptoTrade's Table 5, which says ETH and has the numbers of BTC.
    """
    import pandas as pd

    homes = {
        (kind.paper, number): {"study": kind.study, "traded": asset}
        for kind in KINDS.values()
        for asset, number in kind.numbers.items()
    }
    rows = pd.DataFrame([{**row, **homes[row["paper"], row["table"]]} for row in published()])
    return rows.assign(name=[*map(_name, rows.strategy, rows.variant)])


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


def run_everything(lab: Lab, rules: str = "released") -> dict[Study, Results]:
    """Run each strategy that a printed row names, in that row's window.

    Args:
        lab: Its models play the agents, under its protocol. Only the papers' studies are run.
        rules: The protocol of the rules. The printed ones were made as released.

    Returns:
        The results of each study.
    """
    rows = printed_rows().query("variant != 'decrease'")
    found = {}
    for study in lab.studies:
        own = rows[(rows.study == study.paper) & rows.traded.isin(list(study.assets))]
        wanted = own[["traded", "regime", "strategy", "variant"]].drop_duplicates()
        pairs = [
            (str(Spec(strategy, variant)), setting)
            for asset, regime, strategy, variant in wanted.to_numpy()
            if regime in study.regimes(asset)
            for setting in lab.settings(asset, regime, rules if strategy in RULES else None, study)
        ]
        if pairs:
            found[study] = lab.run_pairs(pairs)
    return found


def daily_returns(runs: Iterable[Run]) -> pd.DataFrame:
    """Each run's daily returns in log points, which add up over days.

    Returns:
        A row for each `study`, `asset`, `regime`, `strategy`, `name`, `model` and `day`. Its
        `value` is the mean return of the repeats, and `move` that of the asset. Names are those of
        `printed_rows`. Only an agent has a model.
    """
    import pandas as pd

    rows = []
    for run in runs:
        own, track = run.labels, run.track
        name, model = _name(own.strategy, own.variant), own.model if run.calls else ""
        head = own.study, own.asset, own.regime, own.strategy, name, model
        values, moves = 100 * np.log1p([track.returns, track.moves.mean(axis=1)])
        rows += [(*head, *day) for day in zip(track.days[:-1], values, moves, strict=True)]
    keys = ["study", "asset", "regime", "strategy", "name", "model", "day"]
    numbers = {"value": float, "move": float}
    table = pd.DataFrame(rows, columns=[*keys, *numbers]).astype(numbers)
    return table.groupby(keys, as_index=False, sort=False).mean()


def lead(gaps: pd.Series, daily: pd.DataFrame) -> LogLead | None:
    """The mean lead a window, with the interval of `evidence.compare`, from daily gaps.

    Args:
        gaps: In log points, indexed by `asset`, `day` and whatever else tells the windows apart.
            Blanks are left out.
        daily: The `daily_returns` that they come from, for the assets' moves.

    Returns:
        The lead with its one-sided 95% bounds, or None if there are under 20 days.
    """
    table = gaps.dropna().to_frame("gap")
    if table.empty:
        return None
    windows = table.index.droplevel("day").nunique()
    table = table.join(daily.groupby(["asset", "day"]).move.first(), on=["asset", "day"])
    by_day = table.groupby("day").sum() / windows
    return lead_of(by_day.gap.to_numpy(), by_day.move.to_numpy())


def _name(strategy: str, variant: str) -> str:
    return strategy if variant in ("", FULL) else f"{strategy}_{variant}"
