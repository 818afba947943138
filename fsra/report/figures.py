"""The plot that several notebooks share: returns above positions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from textwrap import fill
from typing import Any

import numpy as np

from fsra.market import as_day
from fsra.report import names
from fsra.report.exhibit import Several
from fsra.report.plot import COLOURS, DASHES, Plot, canvas, legend
from fsra.report.tables import titled
from fsra.run import Labels, Run
from fsra.run.results import Results
from fsra.study import Study


def _strategy_name(labels: Labels) -> str:
    """What all repeats of a strategy are called."""
    return names.run_name(replace(labels, repeat=0)).replace(", long short", "")


def _repeats(runs: Sequence[Run]) -> list[list[Run]]:
    groups: dict[Labels, list[Run]] = {}
    for run in runs:
        groups.setdefault(replace(run.labels, repeat=0), []).append(run)
    return list(groups.values())


def _styles(runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """A colour for each strategy and a dash for each model. Only agents are thick."""
    by_need = sorted(runs, key=lambda run: (not run.calls, run.labels.strategy == "buy_and_hold"))
    strategies = list(dict.fromkeys(run.labels.spec for run in by_need))
    models = list(dict.fromkeys(run.labels.model for run in runs if run.calls))
    styles: dict[str, dict[str, Any]] = {}
    for run in runs:
        lap, colour = divmod(strategies.index(run.labels.spec), len(COLOURS))
        dash = lap * max(len(models), 1) + (models.index(run.labels.model) if run.calls else 0)
        style = {"color": COLOURS[colour], "linestyle": DASHES[dash % len(DASHES)]}
        if run.labels.strategy == "buy_and_hold":
            style = {"color": "black"}
        styles[_strategy_name(run.labels)] = {**style, "linewidth": 1.7 if run.calls else 0.9}
    return styles


def equity_plot(results: Results, study: Study, asset: str, kind: str = "main") -> Plot:
    """Draw each strategy's return above its position, with a column for each window.

    Args:
        results: From `Lab.run`. Repeats are drawn as thin lines, and their mean in full.
        study: The study that they were run in.
        asset: The symbol.
        kind: A word for the file's name.

    Returns:
        The plot, with returns and positions in percent.
    """
    from matplotlib.dates import AutoDateLocator, DateFormatter

    results = results.select(asset=asset)
    windows = {item.labels.regime: item.labels for item in results}
    protocols = " and ".join(dict.fromkeys(item.labels.protocol for item in results))
    styles = _styles(results.runs)
    handles = {}
    low = -100 if any(d.target for run in results.runs for d in run.decisions) else 0
    short = _lane_names(list(styles))
    breaks = max((name.count("\n") for name in short), default=0)
    lanes = (2 + breaks) / 10 * max(len(styles), 3)
    title = titled(f"{asset}, {study.title}: {protocols} protocol", study.synthetic)
    title += "".join(f"\n{fill(note, 90)}" for note in names.asset_notes(study, [asset]))
    if any(len(own) > 1 for own in _repeats(results.runs)):
        title += "\nThin lines are repeats, and the full line is their mean"
    with canvas(title, 3.5 + 1.3 * lanes) as figure:
        grid = figure.subplots(
            2, len(windows), sharex="col", squeeze=False, height_ratios=(2.4, lanes)
        )
        for (regime, labels), top, bottom in zip(windows.items(), *grid, strict=True):
            own = results.select(regime=regime)
            for runs in _repeats(own.runs):
                name = _strategy_name(runs[0].labels)
                handles[name] = _draw_returns(top, runs, styles[name])
                _draw_lane(bottom, runs, list(styles).index(name), styles[name]["color"], low)
            if own.runs and (market := own.runs[0].yardstick.benchmark):
                handles[f"Benchmark, {market.asset}"] = _draw_benchmark(top, own.runs[0])
            lacking = f"\n{len(own.missing)} not recorded" if own.missing else ""
            top.set_title(f"{regime.capitalize()}, from {labels.start}{lacking}")
            if not own.runs:
                top.set_yticks([])
            bottom.set(xlim=(as_day(labels.start), as_day(labels.end)), yticks=[])
            bottom.set(ylim=(-max(len(styles), 1), 0), xlabel=f"Held in {asset}, {low} to 100%")
            bottom.xaxis.set_major_locator(AutoDateLocator(minticks=2, maxticks=4))
            bottom.xaxis.set_major_formatter(DateFormatter("%d %b"))
        grid[0, 0].set_ylabel("Return (%)")
        grid[1, 0].set_yticks([-0.6 - lane for lane in range(len(styles))], short, fontsize=7)
        grid[1, 0].grid(False, axis="y")
        legend(figure, handles, fontsize=7)
    return Plot(f"{study.name}_{kind}_{asset}_equity", figure)


def equity_plots(results: Results, study: Study, kind: str = "main") -> Several:
    """An `equity_plot` for each asset in `results`. The arguments are those of that function."""
    return Several(equity_plot(results, study, asset, kind) for asset in results.assets)


def _lane_names(full: Sequence[str]) -> list[str]:
    """Each strategy or variant, or the whole names if those do not tell the lanes apart."""
    short = [name.partition(" (")[0].split(", ")[-1] for name in full]
    with_model = [name.split(", ", 1)[-1] for name in full]
    distinct = (own for own in (short, with_model) if len(set(own)) == len(own))
    return [*map(names.stacked, next(distinct, full))]


def _draw_returns(axes: Any, runs: Sequence[Run], style: dict[str, Any]) -> Any:
    """Every repeat, and their mean. It gives the line for the legend."""
    days = runs[0].track.days
    gains = np.array([100 * (run.track.worth / run.track.worth[0] - 1) for run in runs])
    if len(runs) > 1:
        axes.plot(days, gains.T, **style | {"linewidth": 0.5, "alpha": 0.25})
    return axes.plot(days, gains.mean(axis=0), **style)[0]


def _draw_benchmark(axes: Any, run: Run) -> Any:
    prices = run.yardstick.prices(run.track.days)
    return axes.plot(run.track.days, 100 * (prices / prices[0] - 1), ":", color="black")[0]


def _draw_lane(axes: Any, runs: Sequence[Run], lane: int, colour: str, low: int) -> None:
    """A strategy's positions in a strip of its own, since many in one frame cannot be read."""
    from matplotlib.dates import date2num
    from matplotlib.transforms import Affine2D

    days = date2num(runs[0].track.days)
    held = np.array([[100 * entry.exposure for entry in run.entries] for run in runs])
    mean = held.mean(axis=0)
    fitted = Affine2D().translate(0, -low).scale(1, 0.8 / (100 - low)).translate(0, -1 - lane)
    strip = {"transform": fitted + axes.transData}
    axes.fill_between(days, low, 100, color="#F0F0F0", linewidth=0, **strip)
    axes.fill_between(days, mean, step="post", color=colour, alpha=0.45, linewidth=0, **strip)
    line = {"drawstyle": "steps-post", "color": colour, "linewidth": 0.6 if len(runs) == 1 else 0.3}
    axes.plot(days, held.T, **line, **strip)
