"""The papers' printed returns among those of constant actions."""

from statistics import median

from fsra.evidence.exhibits.ablations import differences_table, possible_controls
from fsra.evidence.judgement import MOST_DAYS
from fsra.evidence.placebos import CONSTANTS, constant_actions
from fsra.evidence.uncertainty import days_needed
from fsra.lab import Lab
from fsra.lab.strategies import RULES
from fsra.report import names, printed
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.printed import Row, where
from fsra.report.table import Table
from fsra.run.results import Results
from fsra.simulator.paths import Paths, buy_and_hold
from fsra.study import Study

__all__ = ["differences_table", "possible_controls"]  # released from here

SHOWN_ACTION = 0.3


def _windows(lab: Lab, study: Study) -> list[tuple[Results, list[Row]]]:
    """Each window's rule runs, and the LLM rows that the study's main table prints for it."""
    results = lab.run(RULES, study=study, protocol="described")
    found = []
    kind = "cryptotrade" if study.paper == "cryptotrade" else "main"
    for asset, regime in dict.fromkeys((i.labels.asset, i.labels.regime) for i in results):
        number = printed.table_number(kind, study, asset)
        rows = where(printed.published(), paper=study.paper, table=number, regime=regime)
        found.append((results.select(asset=asset, regime=regime), [r for r in rows if r["model"]]))
    return found


def printed_table(lab: Lab, study: Study) -> Table:
    """Set each printed LLM return among the constant actions of its window.

    Args:
        lab: Runs the rules, whose spread gives the days needed.
        study: One of the papers' studies. Any other gives only the constants.

    Returns:
        A row for each printed return, in percent, with the number of constants that beat it.
    """
    records = []
    for rules, rows in _windows(lab, study):
        first = rules.runs[0]
        constants = constant_actions(first)
        held = buy_and_hold(Paths.of(first).prices, first.costs)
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
            needed = days_needed(lead, spread)
            if needed and needed > MOST_DAYS:
                needed = None
            theirs = {"agent": names.strategy_name(row["strategy"]), "model": row["model"]}
            records.append(
                {**head, **theirs, "printed_return": row["total_return"], **ours}
                | {"constants_better": sum(v > row["total_return"] for v in constants.values())}
                | {"days": len(first.decisions), "days_needed": needed}
            )
        if not rows:
            records.append({**head, **ours})
    note = (
        f"A constant gives one answer every day; there are {len(CONSTANTS)}, from -1 to 1, and the "
        "best is known only in hindsight. Days needed would detect the printed lead over buy and "
        "hold four times in five, were its daily spread the median rule's. It is blank if there is "
        "no lead, or if that would take over ten years."
    )
    title = names.titled(f"Printed LLM returns among constant actions: {study.title}", study)
    return Table.plain(f"{study.name}_constants", title, records, [note])


def printed_plot(lab: Lab, study: Study) -> Plot:
    """Draw the return of each constant action, with the printed LLM returns as level lines.

    Args:
        lab: Runs the rules, which give each window's prices and costs.
        study: One of the papers' studies. Any other gives only the constants.

    Returns:
        A panel for each asset and window, with returns in percent.
    """
    windows = _windows(lab, study)
    assets = list(study.assets)
    rows = max(len(study.regimes(asset)) for asset in assets)
    title = names.titled(f"One answer every day, and the printed LLM returns: {study.title}", study)
    with canvas(title, 1 + 1.7 * rows, max(7.2, 1.5 * len(assets))) as figure:
        grid = figure.subplots(rows, len(assets), sharex=True, squeeze=False)
        handles = {}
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
