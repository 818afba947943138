"""What portfolios held, day by day."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fsra.errors import InputError
from fsra.report import names
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.run.portfolio import PortfolioRun
from fsra.run.results import Results

_COLUMNS = 3
_OTHERS = "#AAAAAA"


def allocation_plot(results: Results | PortfolioRun) -> Plot:
    """Draw each portfolio's weights over time, stacked. Shorts go below zero, and cash is blank.

    Args:
        results: A run on a basket, or several in one window. Only the first repeat is drawn.

    Returns:
        A panel for each run. Beyond six assets, the smallest are drawn together.
    """
    items = [results] if isinstance(results, PortfolioRun) else results.select(repeat=0).runs
    runs = [run for run in items if isinstance(run, PortfolioRun)]
    if len({(run.labels.asset, run.labels.start, run.labels.end) for run in runs}) != 1:
        raise InputError('Give the runs of one basket in one window, as in select(regime="bull").')
    sizes = sum(np.abs(run.shares).mean(axis=0) for run in runs)
    drawn = np.sort(np.argsort(-sizes, kind="stable")[:6])
    columns = min(_COLUMNS, len(runs))
    rows = math.ceil(len(runs) / columns)
    with canvas(f"Weights: {names.window_name(runs[0])}", 1 + 1.5 * rows) as figure:
        panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
        for axes, run in zip(panels, runs, strict=False):
            _draw(axes, run, drawn)
        for axes in panels[len(runs) :]:
            axes.set_visible(False)
        figure.supylabel("Share of net worth (%)", fontsize=8)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    labels = runs[0].labels
    return Plot(f"{labels.study}_weights_{labels.asset}_{labels.regime}".strip("_"), figure)


def _draw(axes: Any, run: PortfolioRun, drawn: Any) -> None:
    from matplotlib import dates

    days = [entry.day for entry in run.entries]
    weights = 100 * np.vstack([run.shares, run.shares[-1]])  # each is held until the next day
    symbols = [list(run.basket.markets)[column] for column in drawn]
    for side in (np.maximum(weights, 0), np.minimum(weights, 0)):
        layers = dict(zip(symbols, side[:, drawn].T, strict=True))
        if len(drawn) < weights.shape[1]:
            layers["others"] = np.delete(side, drawn, axis=1).sum(axis=1)
        labels = [] if axes.collections else list(layers)
        colours = [*COLOURS[: len(drawn)], _OTHERS]
        axes.stackplot(days, *layers.values(), labels=labels, colors=colours, step="post")
    name = names.run_name(replace(run.labels, repeat=0))
    axes.plot(days, weights.sum(axis=1), drawstyle="steps-post", color="black", lw=0.6, gid=name)
    axes.set_title(names.stacked(name), fontsize=8)
    axes.xaxis.set_major_locator(dates.AutoDateLocator(minticks=2, maxticks=4))
    axes.xaxis.set_major_formatter(dates.DateFormatter("%d %b"))
    axes.tick_params(labelbottom=True)
    axes.grid(False)
