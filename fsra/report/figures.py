"""What several notebooks draw: returns above positions, and an agent's graph with its ablations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fsra.agents.catalog import load_agent, variants
from fsra.agents.graph import Agent, levels
from fsra.errors import InputError, unknown
from fsra.market import as_day
from fsra.report import names
from fsra.report.exhibit import Several
from fsra.report.plot import COLOURS, DASHES, Plot, canvas, legend
from fsra.report.results import windows_of
from fsra.report.tables import Table, titled
from fsra.run import Labels, Run
from fsra.run.results import Results
from fsra.study import Study

_PROTOCOLS = ("described", "released")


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

    if asset not in results.assets:
        raise unknown("asset of these results", asset, results.assets)
    results = results.select(asset=asset)
    windows, styles = windows_of(results), _styles(results.runs)
    lanes = _lane_names([style["label"] for style in styles.values()])
    low = -100 if any(d.target for run in results.runs for d in run.decisions) else 0
    protocols = " and ".join(dict.fromkeys(item.labels.protocol for item in results))
    title = [titled(f"{asset}, {study.title}: {protocols} protocol", study.synthetic)]
    title += names.asset_notes(study, [asset])
    if len({replace(run.labels, repeat=0) for run in results.runs}) < len(results.runs):
        title.append("Thin lines are repeats, and the full line is their mean")
    height = (2 + max((name.count("\n") for name in lanes), default=0)) / 10 * max(len(lanes), 3)
    with canvas("\n".join(title), 3.5 + 1.3 * height) as figure:
        grid = figure.subplots(
            2, len(windows), sharex="col", squeeze=False, height_ratios=(2.4, height)
        )
        handles = {}
        for (regime, window), top, bottom in zip(windows.items(), *grid, strict=True):
            own = results.select(regime=regime)
            for lane, (line, style) in enumerate(styles.items()):
                if runs := [run for run in own.runs if _line_of(run) == line]:
                    handles[style["label"]] = _draw_returns(top, runs, style)
                    _draw_lane(bottom, runs, lane, style["color"], low)
            if not own.runs:
                top.set_yticks([])
            elif market := (first := own.runs[0]).yardstick.benchmark:
                prices = first.yardstick.prices(first.track.days)
                drawn = top.plot(first.track.days, 100 * (prices / prices[0] - 1), "k:")
                handles[f"Benchmark, {market.asset}"] = drawn[0]
            lacking = f"\n{len(own.missing)} not recorded" if own.missing else ""
            top.set_title(f"{regime.capitalize()}, from {window.start}{lacking}")
            bottom.set(xlim=(as_day(window.start), as_day(window.end)), yticks=[])
            bottom.set(ylim=(-max(len(lanes), 1), 0), xlabel=f"Held in {asset}, {low} to 100%")
            bottom.xaxis.set_major_locator(AutoDateLocator(minticks=2, maxticks=4))
            bottom.xaxis.set_major_formatter(DateFormatter("%d %b"))
        grid[0, 0].set_ylabel("Return (%)")
        grid[1, 0].set_yticks([-0.6 - lane for lane in range(len(lanes))], lanes, fontsize=7)
        grid[1, 0].grid(False, axis="y")
        legend(figure, handles, fontsize=7)
    return Plot(f"{study.name}_{kind}_{asset}_equity", figure)


def equity_plots(results: Results, study: Study, kind: str = "main") -> Several:
    """An `equity_plot` for each asset in `results`. The arguments are those of that function."""
    return Several(equity_plot(results, study, asset, kind) for asset in results.assets)


def _line_of(run: Run) -> Labels:
    """What a strategy's repeats share in every window."""
    return replace(run.labels, regime="", start="", end="", repeat=0)


def _styles(runs: Sequence[Run]) -> dict[Labels, dict[str, Any]]:
    """A colour for each strategy, and a dash for each model and protocol. Only agents are thick."""
    by_need = sorted(runs, key=lambda run: (not run.calls, run.labels.strategy == "buy_and_hold"))
    strategies = list(dict.fromkeys(run.labels.spec for run in by_need))
    models = list(dict.fromkeys(run.labels.model for run in runs if run.calls))
    protocols = list(dict.fromkeys(run.labels.protocol for run in runs))
    styles = {}
    for run in runs:
        line = _line_of(run)
        lap, colour = divmod(strategies.index(line.spec), len(COLOURS))
        dash = lap * max(len(models), 1) + (models.index(line.model) if run.calls else 0)
        if line.strategy == "buy_and_hold":
            dash = 0
        dash = dash * len(protocols) + protocols.index(line.protocol)
        name = names.run_name(line).replace(", long short", "")
        styles[line] = {
            "label": f"{name} as {line.protocol}" if len(protocols) > 1 else name,
            "color": "black" if line.strategy == "buy_and_hold" else COLOURS[colour],
            "linestyle": DASHES[dash % len(DASHES)],
            "linewidth": 1.7 if run.calls else 0.9,
        }
    return styles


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
        axes.plot(days, gains.T, **style | {"linewidth": 0.5, "alpha": 0.25, "label": None})
    return axes.plot(days, gains.mean(axis=0), **style)[0]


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


def graph_plot(agents: Mapping[str, Agent], name: str = "graph") -> Plot:
    """Draw agents as graphs. A role that never reaches the trader is dashed.

    Args:
        agents: Each agent by the title to draw it under.
        name: The stem of the figure's files.

    Returns:
        One panel for each agent.
    """
    with canvas("", 3.1 * len(agents)) as figure:
        panels = figure.subplots(len(agents), squeeze=False).flat
        for (title, agent), axes in zip(agents.items(), panels, strict=True):
            _draw_graph(axes, agent)
            axes.set_title(title)
    return Plot(name, figure)


def wirings_plot(agent: str | Agent, protocols: Sequence[str] = _PROTOCOLS) -> Plot:
    """The `graph_plot` of an agent or its name under each protocol, or one if they are the same."""
    graphs = {f"As {protocol}": _graph(agent, protocol) for protocol in sorted(protocols)}
    first, *others = graphs.values()
    if all(other == first for other in others):
        graphs = {names.strategy_name(first.name): first}
    return graph_plot(graphs, f"{first.name}_graph")


def _graph(agent: str | Agent, protocol: str) -> Agent:
    graph = load_agent(agent, protocol) if isinstance(agent, str) else agent
    if isinstance(graph, Agent):
        return graph
    raise InputError(f"{agent} has no roles. Give an agent, or its .toml file.")


def _reading(agent: Agent) -> dict[str, list[str]]:
    """What each role reads. All the rounds of a role count as one."""
    speakers = {role.name: role.speaker for role in agent.roles}
    reading: dict[str, list[str]] = {}
    for role in agent.roles:
        own = reading.setdefault(role.speaker, [])
        sources = dict.fromkeys(speakers.get(name, name) for name in role.inputs)
        own += [name for name in sources if name not in (*own, role.speaker)]
    return reading


def _places(reading: dict[str, list[str]], trader: str) -> dict[str, tuple[float, float]]:
    """Inputs on the left, the trader on the right, and each role level with its inputs."""
    inputs: dict[str, list[str]] = {}
    for role, own in reading.items():  # those who debate with each other share a column
        before = (name for name in own if name in inputs or name not in reading)
        inputs[role] = [name for name in before if role not in reading.get(name, ())]
    sources = list(dict.fromkeys(n for own in inputs.values() for n in own if n not in inputs))
    places = {source: (0.0, -float(row)) for row, source in enumerate(sources)}
    advisers = levels({name: own for name, own in inputs.items() if name != trader})
    for column, level in enumerate([*advisers, [trader]], start=1):
        wanted = {r: sum(places[n][1] for n in inputs[r]) / max(1, len(inputs[r])) for r in level}
        ceiling = 0.0
        for role in sorted(level, key=wanted.__getitem__, reverse=True):
            rivals = list(wanted.values()).count(wanted[role]) - 1  # they spread around that height
            places[role] = (column, min(wanted[role] + 0.45 * rivals, ceiling))
            ceiling = places[role][1] - 0.9
    return places


def _draw_graph(axes: Any, agent: Agent) -> None:
    reading, trader = _reading(agent), agent.trader.name
    places = _places(reading, trader)
    rounds = Counter(role.speaker for role in agent.roles)
    alive = agent.upstream(trader) | {role.speaker for role in agent.active}
    boxes = {}
    for name, place in places.items():
        edge = COLOURS[name == trader] if name in reading else "#777777"
        ink, line = ("black", "-") if name in alive else ("#999999", "--")
        box = {"boxstyle": "round,pad=0.45", "fc": "white", "ec": edge, "ls": line}
        label = name.replace("_", "\n") + (f"\n{rounds[name]} rounds" if rounds[name] > 1 else "")
        text = axes.text(*place, label, ha="center", va="center", color=ink, bbox=box, zorder=3)
        boxes[name] = text.get_bbox_patch()
    for role, sources in reading.items():
        for source in sources:
            (x0, y0), (x1, y1) = places[source], places[role]
            # An arrow that skips a column bends around it.
            bend = 0.22 * ((y0 < y1 - 1) - (y0 > y1 + 0.5)) if x1 - x0 > 1 else 0
            arrow = {
                "arrowstyle": "-|>",
                "color": "#444444" if role in alive else "#BBBBBB",
                "patchA": boxes[source],
                "patchB": boxes[role],
                "connectionstyle": f"arc3,rad={bend}",
            }
            axes.annotate("", (x1, y1), (x0, y0), arrowprops=arrow, zorder=4)
    xs, ys = zip(*places.values(), strict=True)
    axes.set(xlim=(-0.4, max(xs) + 0.4), ylim=(min(ys) - 0.6, 0.6))
    axes.axis("off")


def removals_table(
    agent: str | Agent | list[str | Agent], protocols: Sequence[str] = _PROTOCOLS
) -> Table:
    """Work out from an agent's graph what each of its ablations takes from the trader.

    Args:
        agent: One of the kit's by name, a file or an `Agent`. Or the list from `Lab.ablations`.
        protocols: The wirings to show.

    Returns:
        A row for each ablation under each wiring, with whether it can change a decision at all.
    """
    whole, *ablations = agent if isinstance(agent, list) else variants(agent)
    name = _graph(whole, protocols[0]).name
    records = [
        _removal(_graph(whole, protocol), _graph(ablation, protocol), protocol)
        for ablation in ablations
        for protocol in sorted(protocols)
    ]
    caption = f"What each ablation of {names.strategy_name(name)} takes from the trader"
    return Table(f"{name}_removals", caption, records)


def _removal(full: Agent, less: Agent, protocol: str) -> dict[str, Any]:
    trader, removed = full.trader, {role.name: role.removed for role in full.roles}
    unread = [name for name in trader.inputs if name not in less.trader.inputs]
    behind = full.upstream(trader.name) - less.upstream(trader.name) - set(unread)
    altered = [r.name for r in less.active if r is not less.trader and r.removed != removed[r.name]]
    return {
        "variant": less.variant,
        "wiring": protocol,
        "trader_no_longer_reads": ", ".join(unread),
        "no_longer_reaches_it_indirectly": ", ".join(sorted(behind)),
        "other_prompts_shortened": ", ".join(altered),
        "can_change_a_decision": full.active != less.active,
    }
