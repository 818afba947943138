"""The computed answer that ends a notebook, and the sentences that such answers are made of."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from fsra.baselines.forecasters import NETWORKS
from fsra.baselines.rules import DEFAULTS
from fsra.report import names
from fsra.report.layout import matches
from fsra.report.positions import investorbench_metrics
from fsra.report.printed import Row, where
from fsra.report.table import Table
from fsra.run import NOT_RECORDED, Run
from fsra.run.results import Results


def _listing(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _span(values: Sequence[float], form: str = "+z.1f") -> str:
    low, high = f"{min(values):{form}}", f"{max(values):{form}}"
    return low if low == high else f"{low} to {high}"


def _by_name(runs: Iterable[Run]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(names.run_name(replace(run.labels, repeat=0)), []).append(run)
    return groups


def not_recorded(results: Results) -> list[str]:
    if not results.missing:
        return []
    models = _listing(list(dict.fromkeys(item.labels.model for item in results.missing)))
    return [f"{len(results.missing)} runs of {models} are not recorded."]


def reproduction(tables: Iterable[Table]) -> list[str]:
    """How many printed rows of these results tables equal ours."""
    records = [record for table in tables for record in table.records]
    theirs = where(records, source="printed")
    if not theirs:
        return ["This study has no printed table to compare with."]

    def equal(rows: Sequence[Row], protocol: str) -> int:
        keys = ("asset", "regime", "strategy")
        ours = (
            (row, where(records, protocol=protocol, **{k: row[k] for k in keys})) for row in rows
        )
        return sum(matches(row, own) for row, own in ours)

    rules = [row for row in theirs if row["strategy"] in DEFAULTS]
    networks = [row for row in theirs if row["strategy"] in NETWORKS]
    found = []
    if rules:
        found.append(
            f"{equal(rules, 'released')} of the {len(rules)} printed rule rows reproduce to the "
            f"printed digit as the released code runs, and {equal(rules, 'described')} as the text "
            "describes them."
        )
    if networks:
        found.append(
            f"{equal(networks, 'described')} of the {len(networks)} printed forecaster rows equal "
            "ours, whose networks are not the authors'."
        )
    if agents := len(theirs) - len(rules) - len(networks):
        found.append(f"The {agents} printed LLM rows cannot be replayed: no replies were released.")
    return found


def beside_holding(results: Results) -> list[str]:
    """Each agent's return and exposure beside the asset's own move, as means over windows."""
    found = []
    for name, runs in _by_name(run for run in results.runs if run.calls).items():
        parts = []
        for word, rose in (("rising", True), ("falling", False)):
            own = [run for run in runs if (run.prices[-1] > run.prices[0]) == rose]
            if own:
                earned = fmean(run.metrics["total_return"] for run in own)
                moved = fmean(100 * (run.prices[-1] / run.prices[0] - 1) for run in own)
                held = fmean(run.metrics["mean_exposure"] for run in own)
                count = len({(run.labels.asset, run.labels.start) for run in own})
                place = f"a {word} window" if count == 1 else f"{count} {word} windows"
                parts.append(
                    f"{earned:+z.1f}% in {place} (the price: {moved:+z.1f}%; invested: {held:z.0%})"
                )
        found.append(f"{name} returns {' and '.join(parts)}.")
    return [*found, *not_recorded(results)]


def ablations(results: Results) -> list[str]:
    """What each ablation changes, by agent, model and wiring."""
    effects: dict[str, dict[str, list[tuple[Run, Run]]]] = {}
    protocols = {run.labels.protocol for run in results.runs}
    for run in results.runs:
        full = results.full_agent_of(run)
        if full and full is not run:
            name = names.run_name(replace(full.labels, repeat=0))
            if len(protocols) > 1:
                name = f"{name}, as {run.labels.protocol}"
            own = effects.setdefault(name, {})
            own.setdefault(run.labels.variant.replace("_", " "), []).append((run, full))
    found = []
    for agent, variants in effects.items():
        parts = [f'"{variant}" {_effect(pairs)}' for variant, pairs in variants.items()]
        found.append(f"{agent}: {'; '.join(parts)}.")
    return [*found, *not_recorded(results)]


def _effect(pairs: Sequence[tuple[Run, Run]]) -> str:
    changed = sum(run.days_changed(full) for run, full in pairs)
    if not changed:
        return "changes no decision"
    gaps = [run.metrics["total_return"] - full.metrics["total_return"] for run, full in pairs]
    days = sum(len(run.decisions) for run, _ in pairs)
    return f"changes {changed} of {days} decisions, and the return by {_span(gaps)} points"


def one_day(run: Any) -> list[str]:
    """How an agent came to its first trade, and what the window brought."""
    if not isinstance(run, Run):
        return [str(run)]
    *reports, _ = run.decisions[0].calls
    action = run.actions[0]
    did = "gives no readable action" if action is None else f"answers {action:+z.2f}"
    first = (
        f"On {run.entries[0].day}, {len(reports)} roles write reports on the day's news and "
        f"figures, and the trader reads them and {did}."
    )
    return [first, *beside_holding(Results((run,)))]


def windows(tables: Iterable[Table]) -> list[str]:
    """Whether the printed trends of `splits_tables` are the moves that a backtest trades."""
    rows = [r for table in tables for r in table.records if r.get("trend_printed") is not None]
    if not rows:
        return ["This study has no printed windows to compare with."]
    gaps = [abs(row["trend_printed"] - row["trend_recomputed"]) for row in rows]
    return [
        f"In {sum(gap < 0.01 for gap in gaps)} of the {len(rows)} printed windows, the printed "
        f"trend is the move that a backtest trades. The largest gap is {max(gaps):.1f} points."
    ]


def relevance(tables: Iterable[Table]) -> list[str]:
    """How much of each asset's news names it, from `news_table`s."""
    found = []
    for table in tables:
        shares: dict[str, list[float]] = {}
        for row in table.records:
            if row["articles_naming_it"] is not None:
                shares.setdefault(row["asset"], []).append(row["articles_naming_it"])
        parts = [f"{_span(own, '.0f')}% of {asset}'s" for asset, own in shares.items()]
        naming = f"{_listing(parts)} articles name that asset" if parts else "there is no news"
        found.append(f"In the windows of the {table.records[0]['data']} data, {naming}.")
    return found


def case(table: Table) -> list[str]:
    """Whether the split changed each model's action, from `case_table`."""
    found = []
    for model in dict.fromkeys(record["model"] for record in table.records):
        own = where(table.records, model=model)
        if any(record["source"] == NOT_RECORDED for record in own):
            found.append(f"The case is not recorded for {model}.")
            continue
        alone, apart = own[0]["action"], own[-1]["action"]
        change = "leaves" if alone == apart else "changes"
        how = f"at {alone}" if alone == apart else f"from {alone} to {apart}"
        found.append(f"On the case's day, the split {change} the action of {model} {how}.")
    return found


def stated_weights(table: Table) -> list[str]:
    """What each model says that it trusts, from `weights_table`."""
    found = []
    for model in dict.fromkeys(record["model"] for record in table.records):
        own = where(table.records, model=model)
        parts = [
            f"{r['fact_weight']:.2f} in {r['regime']} windows" for r in own if r["with_weights"]
        ]
        if not any(record["runs"] for record in own):
            found.append(f"The runs of {model} are not recorded.")
        elif parts:
            found.append(f"{model} says that it gives facts a mean weight of {_listing(parts)}.")
        else:
            reason = max((record["note"] for record in own), key=len) or "none can be read"
            found.append(f"{model} states no weights: {reason}.")
    return found


def memory(results: Results) -> list[str]:
    """The memory agent beside the best rule and beside its own mean position, by asset."""
    found = []
    for run in results.select(strategy="investorbench", variant="full", repeat=0).runs:
        same = results.select(asset=run.labels.asset, regime=run.labels.regime)
        rules = [own for own in same.runs if not own.labels.model]
        earned = investorbench_metrics(run)["cr"]
        ahead = sum(earned > investorbench_metrics(rule)["cr"] for rule in rules)
        found.append(
            f"On {names.window_name(run)}, {names.run_name(run.labels)} has a CR of {earned:z.1f}% "
            f"before fees, which is above {ahead} of the {len(rules)} rules. Its mean position is "
            f"{run.metrics['mean_exposure']:+z.2f}."
        )
    return [*found, *ablations(results)]
