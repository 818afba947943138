"""Figures of runs: equity and positions, and a position against the price."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import cycle
from statistics import fmean
from textwrap import fill
from typing import Any

import numpy as np

from fsra.market import as_day
from fsra.report import names
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.run import Labels, Missing, Run
from fsra.run.results import Results
from fsra.study import VALIDATION, Study

_REGIME_COLOURS = {
    VALIDATION: "#999999",
    "bull": COLOURS[2],
    "bear": COLOURS[1],
    "sideways": COLOURS[0],
}
_DASHES = ((), (3, 1.2), (1, 1), (5, 1.2, 1, 1.2), (2.5, 2.5))


def line_name(labels: Labels) -> str:
    return names.run_name(labels).replace(", long short", "")


def _strategy_name(labels: Labels) -> str:
    """What all repeats of a strategy are called."""
    return line_name(replace(labels, repeat=0))


def _repeats(results: Results) -> list[list[Run | Missing]]:
    groups: dict[Labels, list[Run | Missing]] = {}
    for item in results:
        groups.setdefault(replace(item.labels, repeat=0), []).append(item)
    return list(groups.values())


def _recorded(items: Sequence[Run | Missing]) -> list[Run]:
    return [item for item in items if isinstance(item, Run)]


def line_id(run: Run, what: str) -> str:
    labels = run.labels
    return f"{what}: {line_name(labels)}, {labels.regime}, {labels.protocol}, {labels.repeat}"


def _dates(axes: Any) -> None:
    from matplotlib import dates

    locator = dates.AutoDateLocator(minticks=2, maxticks=4)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.DateFormatter("%d %b"))


def _styles(runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """A colour for each strategy and a dash for each model. Only agents are thick."""
    by_need = sorted(runs, key=lambda run: (not run.calls, run.labels.strategy == "buy_and_hold"))
    strategies = list(dict.fromkeys(run.labels.spec for run in by_need))
    models = list(dict.fromkeys(run.labels.model for run in runs if run.calls))
    styles: dict[str, dict[str, Any]] = {}
    for run in runs:
        lap, colour = divmod(strategies.index(run.labels.spec), len(COLOURS))
        dash = lap * len(models) + models.index(run.labels.model) if run.calls else lap
        style = {"color": COLOURS[colour], "dashes": _DASHES[dash % len(_DASHES)]}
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
    results = results.select(asset=asset)
    windows = {item.labels.regime: item.labels for item in results}
    protocols = " and ".join(dict.fromkeys(item.labels.protocol for item in results))
    styles = _styles(results.runs)
    handles = {}
    low = -100 if any(d.target for run in results.runs for d in run.decisions) else 0
    short = _lane_names(list(styles))
    breaks = max((name.count("\n") for name in short), default=0)
    lanes = (2 + breaks) / 10 * max(len(styles), 3)
    title = names.titled(f"{asset}, {study.title}: {protocols} protocol", study)
    title += "".join(f"\n{fill(note, 90)}" for note in names.asset_notes(study, [asset]))
    if any(len(_recorded(own)) > 1 for own in _repeats(results)):
        title += "\nThin lines are repeats, and the full line is their mean"
    with canvas(title, 3.5 + 1.3 * lanes) as figure:
        grid = figure.subplots(
            2, len(windows), sharex="col", squeeze=False, height_ratios=(2.4, lanes)
        )
        for (regime, labels), top, bottom in zip(windows.items(), *grid, strict=True):
            own = results.select(regime=regime)
            for runs in filter(None, map(_recorded, _repeats(own))):
                name = _strategy_name(runs[0].labels)
                handles[name] = _draw_returns(top, runs, styles[name])
                _draw_lane(bottom, runs, list(styles).index(name), styles[name]["color"], low)
            lacking = f"\n{len(own.missing)} not recorded" if own.missing else ""
            top.set_title(f"{regime.capitalize()}, from {labels.start}{lacking}")
            if not own.runs:
                top.set_yticks([])
            bottom.set(xlim=(as_day(labels.start), as_day(labels.end)), yticks=[])
            bottom.set(ylim=(-max(len(styles), 1), 0), xlabel=f"Held in {asset}, {low} to 100%")
            _dates(bottom)
        grid[0, 0].set_ylabel("Return (%)")
        grid[1, 0].set_yticks([-0.6 - lane for lane in range(len(styles))], short, fontsize=7)
        grid[1, 0].grid(False, axis="y")
        if handles:
            columns = 2 if max(map(len, handles)) > 45 else 3
            figure.legend(
                handles.values(), handles, loc="outside lower center", ncols=columns, fontsize=7
            )
    return Plot(f"{study.name}_{kind}_{asset}_equity", figure)


def _lane_names(full: Sequence[str]) -> list[str]:
    """Each strategy or variant, or the whole names if those do not tell the lanes apart."""
    short = [name.partition(" (")[0].split(", ")[-1] for name in full]
    if len(set(short)) == len(short):
        return short
    return list(map(names.stacked, full))


def _draw_returns(axes: Any, runs: Sequence[Run], style: dict[str, Any]) -> Any:
    """Every repeat, and their mean. It gives the line for the legend."""
    days = runs[0].track.days
    gains = [100 * (run.track.worth / run.track.worth[0] - 1) for run in runs]
    thin = {"linewidth": 0.5, "alpha": 0.5} if len(runs) > 1 else {}
    for run, own in zip(runs, gains, strict=True):
        (line,) = axes.plot(days, own, gid=line_id(run, "return"), **style | thin)
    if len(runs) > 1:
        (line,) = axes.plot(days, np.mean(gains, axis=0), gid=line_id(runs[0], "mean"), **style)
    return line


def _held(run: Run) -> list[float]:
    return [100 * entry.exposure for entry in run.entries]


def _draw_lane(axes: Any, runs: Sequence[Run], lane: int, colour: str, low: int) -> None:
    """A strategy's positions in a strip of its own, since many in one frame cannot be read."""
    from matplotlib.dates import date2num
    from matplotlib.transforms import Affine2D

    days = date2num(runs[0].track.days)
    mean = np.mean([_held(run) for run in runs], axis=0)
    fitted = Affine2D().translate(0, -low).scale(1, 0.8 / (100 - low)).translate(0, -1 - lane)
    strip = {"transform": fitted + axes.transData}
    axes.fill_between(days, low, 100, color="#F0F0F0", linewidth=0, **strip)
    axes.fill_between(days, mean, step="post", color=colour, alpha=0.45, linewidth=0, **strip)
    line = {"drawstyle": "steps-post", "color": colour, "linewidth": 0.6 if len(runs) == 1 else 0.3}
    for run in runs:
        axes.plot(days, _held(run), gid=line_id(run, "position"), **line, **strip)


def positions_agree(plot: Plot, results: Results) -> bool:
    """Check a plot's positions against the numbers in tables.

    Args:
        plot: From `equity_plot` or `position_plot`.
        results: The runs that it shows.

    Returns:
        Whether every run's drawn position averages to its mean exposure.
    """
    lines = plot.lines
    return all(
        abs(fmean(lines[line_id(run, "position")][:-1]) / 100 - run.metrics["mean_exposure"]) < 1e-9
        for run in results.runs
    )


def ends_agree(plot: Plot, results: Results) -> bool:
    """Check a plot's curves against the numbers in tables.

    Args:
        plot: From `equity_plot`.
        results: The runs that it shows.

    Returns:
        Whether every run's curve ends at its total return, and its position agrees too.
    """
    lines = plot.lines
    return positions_agree(plot, results) and all(
        abs(lines[line_id(run, "return")][-1] - run.metrics["total_return"]) < 1e-9
        for run in results.runs
    )


def position_plot(results: Results, study: Study, number: int | None = None) -> Plot:
    """Draw each run's position against the price, with its trades. A case's day is marked.

    Args:
        results: From `Lab.run`. Each run, and so each repeat, gets a panel.
        study: The study that they were run in.
        number: That of the figure in CryptoTrade which this is, on that paper's data.

    Returns:
        The plot, with prices in the market's currency and positions in percent.
    """
    items = results.items
    title = "Position against price"
    name = f"{study.name}_position_{items[0].labels.asset}_{items[0].labels.regime}"
    if number and study.paper == "cryptotrade":
        name = f"cryptotrade_figure_{number}"
        title = f"CryptoTrade Figure {number}: {title}"
    with canvas(names.titled(title, study), 0.6 + 2.4 * len(items)) as figure:
        for item, (axes,) in zip(items, figure.subplots(len(items), squeeze=False), strict=True):
            labels = item.labels
            market = study.market(labels.asset)
            shown = slice(market.index(labels.start), market.index(labels.end) + 1)
            days, prices = market.days[shown], market.prices[shown]
            axes.plot(days, prices, color="black", label=market.timing.capitalize(), gid="price")
            lacking = ": not recorded" if isinstance(item, Missing) else ""
            axes.set(
                title=f"{line_name(labels)}, from {labels.start}{lacking}",
                ylabel=f"{labels.asset} ({market.currency})",
            )
            if labels.regime in study.cases:
                event = study.cases[labels.regime]
                axes.axvline(
                    event.day, color=COLOURS[3], linestyle=":", label=event.title or str(event.day)
                )
            if isinstance(item, Run):
                _draw_trades(axes, item)
            _dates(axes)
        found = {
            str(a.get_label()): a
            for axes in figure.axes
            for a in axes.get_legend_handles_labels()[0]
        }
        figure.legend(found.values(), found, loc="outside lower center", ncols=5)
    return Plot(name, figure)


def _draw_trades(axes: Any, run: Run) -> None:
    for label, sign, marker, colour in (("Buy", 1, "^", COLOURS[2]), ("Sell", -1, "v", COLOURS[1])):
        trades = [entry for entry in run.entries if sign * entry.action > 0]
        days, prices = [e.day for e in trades], [e.price for e in trades]
        axes.plot(
            days, prices, marker, color=colour, markersize=4.5, label=label, gid=line_id(run, label)
        )
    right = axes.twinx()
    right.plot(
        [entry.day for entry in run.entries],
        _held(run),
        drawstyle="steps-post",
        color=COLOURS[0],
        label="Position",
        gid=line_id(run, "position"),
    )
    right.set(
        ylim=(-106 if min(run.positions) < 0 else -4, 106), ylabel=f"Held in {run.labels.asset} (%)"
    )
    right.grid(False)
    right.spines.right.set_visible(True)


def splits_plot(study: Study) -> Plot:
    """Draw each asset's price, with its windows shaded.

    Args:
        study: The study.

    Returns:
        A panel for each asset, with prices in its market's currency.
    """
    title = names.titled(f"Windows of the study: {study.title}", study)
    with canvas(title, 0.9 + 1.6 * len(study.assets)) as figure:
        grid = figure.subplots(len(study.assets), sharex=True, squeeze=False)
        margin = timedelta(days=10)
        handles = {}
        for (symbol, asset), (axes,) in zip(study.assets.items(), grid, strict=True):
            market = study.market(symbol)
            edges = [day for window in asset.windows.values() for day in window]
            shown = [
                i
                for i, d in enumerate(market.days)
                if min(edges) - margin <= d <= max(edges) + margin
            ]
            days, prices = [market.days[i] for i in shown], [market.prices[i] for i in shown]
            axes.plot(days, prices, color="black", linewidth=0.9)
            for (regime, window), spare in zip(asset.windows.items(), cycle(COLOURS[3:])):
                colour = _REGIME_COLOURS.get(regime, spare)
                handles[regime.capitalize()] = axes.axvspan(
                    *window, color=colour, alpha=0.2, linewidth=0
                )
                ends = [market.prices[market.index(day)] for day in window]
                axes.plot(window, ends, "o", color=colour, markersize=3, gid=f"{symbol} {regime}")
            axes.set_ylabel(f"{symbol} {market.timing} ({market.currency})")
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=4)
    return Plot(f"{study.name}_splits", figure)
