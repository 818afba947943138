"""Ablations against their full agents, and the papers' printed returns against placebos."""

from statistics import median
from typing import Any

from fsra.evidence.judging import FEWEST_DAYS
from fsra.evidence.placebos import CONSTANTS, constant_actions
from fsra.evidence.uncertainty import days_needed, difference
from fsra.lab import Lab
from fsra.lab.strategies import RULES
from fsra.market.controls import CONTROLS
from fsra.report import names, printed
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.printed import Row, where
from fsra.report.results import NOT_RECORDED, cutoff_flag, model_notes
from fsra.report.table import Table
from fsra.run import Missing, Run
from fsra.run.results import Results
from fsra.simulator.paths import Paths, buy_and_hold
from fsra.study import VALIDATION, Study

SHOWN_ACTION = 0.3


def possible_controls(study: Study, asset: str) -> list[str]:
    """News can be swapped only if the validation window has some."""
    market, earlier = study.market(asset), study.asset(asset).windows.get(VALIDATION)
    swappable = earlier and any(market.news.get(day) for day in market.news_days(earlier))
    return [name for name in CONTROLS if swappable or name != "other_news"]


def _against(item: Run | Missing, full: Run | Missing, seed: int) -> dict[str, Any]:
    for each in (item, full):
        if isinstance(each, Missing):
            return {"source": NOT_RECORDED, "reading": each.command}
    assert isinstance(item, Run) and isinstance(full, Run)
    found, changed = difference(item, full, seed=seed), item.days_changed(full)
    gap = found["total_return"]
    reading = "within chance" if gap.low <= 0 <= gap.high else "beyond chance"
    reading = "too short to tell" if len(item.decisions) < FEWEST_DAYS else reading
    record = {"source": item.source, **cutoff_flag(item), "days": len(item.decisions)}
    record |= {"days_changed": changed, "total_return": item.metrics["total_return"]}
    record |= dict(zip(("return_change", "low", "high"), gap, strict=True))
    record |= dict(
        zip(("sharpe_change", "sharpe_low", "sharpe_high"), found["sharpe"], strict=True)
    )
    return {**record, "reading": reading if changed else "the same decisions"}


def differences_table(
    results: Results, study: Study, kind: str = "ablations", seed: int = 0
) -> Table:
    """Each variant of an agent less the full agent, with paired 95% intervals."""
    records = []
    for item in results:
        labels = item.labels
        for full in results.select(**{**vars(labels), "variant": "full"}):
            if full is not item:
                head = {"data": names.data_label(study), "asset": labels.asset}
                head |= {"regime": labels.regime, "variant": names.run_name(labels)}
                records.append({**head, **_against(item, full, seed)})
    note = (
        "Changes are the variant's less the full agent's, in percentage points, with the ends of "
        "their 95% intervals. They are not adjusted for the number of rows."
    )
    title = names.titled(f"{kind.capitalize()} against the full agent", study)
    notes = [note, *model_notes(results.runs)]
    return Table.plain(f"{study.name}_{kind}", title, records, notes, ("data", "cutoff"), "reading")


def _windows(lab: Lab, study: Study) -> list[tuple[Results, list[Row]]]:
    """Each window's rule runs, and the LLM rows that the study's main table prints for it."""
    results, found = lab.run(RULES, study=study, protocol="described"), []
    kind = "cryptotrade" if study.paper == "cryptotrade" else "main"
    for asset, regime in dict.fromkeys((i.labels.asset, i.labels.regime) for i in results):
        number = printed.table_number(kind, study, asset)
        rows = where(printed.published(), paper=study.paper, table=number, regime=regime)
        found.append((results.select(asset=asset, regime=regime), [r for r in rows if r["model"]]))
    return found


def printed_table(lab: Lab, study: Study) -> Table:
    """Each printed LLM return among the constant actions of its window."""
    records = []
    for rules, rows in _windows(lab, study):
        first = rules.runs[0]
        constants, held = constant_actions(first), buy_and_hold(Paths.of(first).prices, first.costs)
        # The papers give no daily returns, so the rules show how far a strategy strays each day.
        spread = median(float((Paths.of(r).returns - held.returns).std()) for r in rules.runs[1:])
        head = {"data": names.data_label(study), "asset": first.labels.asset}
        head |= {"regime": first.labels.regime}
        ours = {
            f"always_{SHOWN_ACTION}": constants[SHOWN_ACTION],
            "best_constant": max(constants.values()),
        }
        for row in rows:
            ratio = (100 + row["total_return"]) / (100 + float(held.total))
            lead = ratio ** (1 / len(first.decisions)) - 1
            theirs = {"agent": names.strategy_name(row["strategy"]), "model": row["model"]}
            records.append(
                {**head, **theirs, "printed_return": row["total_return"], **ours}
                | {"constants_better": sum(v > row["total_return"] for v in constants.values())}
                | {"days": len(first.decisions), "days_needed": days_needed(lead, spread)}
            )
        records += [] if rows else [{**head, **ours}]
    note = (
        f"A constant gives one answer every day; there are {len(CONSTANTS)}, from -1 to 1, and the "
        "best is known only in hindsight. Days needed would detect the printed lead over buy and "
        "hold, if there is one, four times in five, were its daily spread the median rule's."
    )
    title = names.titled(f"Printed LLM returns among constant actions: {study.title}", study)
    return Table.plain(f"{study.name}_constants", title, records, [note])


def printed_plot(lab: Lab, study: Study) -> Plot:
    windows = _windows(lab, study)
    assets = list(study.assets)
    rows = max(len(study.regimes(asset)) for asset in assets)
    title = names.titled(f"One answer every day, and the printed LLM returns: {study.title}", study)
    with canvas(title, 1 + 1.7 * rows, max(7.2, 1.5 * len(assets))) as figure:
        grid, handles = figure.subplots(rows, len(assets), sharex=True, squeeze=False), {}
        for rules, theirs in windows:
            labels = rules.runs[0].labels
            axes = grid[
                study.regimes(labels.asset).index(labels.regime), assets.index(labels.asset)
            ]
            returns, name = constant_actions(rules.runs[0]), f"{labels.asset} {labels.regime}"
            (handles["Constant action"],) = axes.plot(
                *zip(*returns.items(), strict=True), "k.-", gid=name
            )
            for row in theirs:
                colour = COLOURS[row["strategy"] == "fs_reasoning"]
                line = axes.axhline(row["total_return"], color=colour, linewidth=0.8)
                handles[f"Printed: {names.strategy_name(row['strategy'])}"] = line
            axes.set_title(name)
        for axes in grid[-1]:
            axes.set_xlabel("The action given every day")
        for axes in grid[:, 0]:
            axes.set_ylabel("Return (%)")
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=3)
    return Plot(f"{study.name}_constants", figure)
