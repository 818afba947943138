"""How strategies are built, drawn and tabulated from their definitions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from fsra.agents.catalog import load_agent, variants
from fsra.agents.graph import Agent, levels
from fsra.errors import InputError
from fsra.report import names
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.tables import Table

_PROTOCOLS = ("described", "released")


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
            _draw(axes, agent)
            axes.set_title(title)
    return Plot(name, figure)


def wirings_plot(agent: str | Agent, protocols: Sequence[str] = _PROTOCOLS) -> Plot:
    """Draw an agent as each protocol wires it.

    Args:
        agent: One of the kit's by name, a file or an `Agent`.
        protocols: Their names, such as a lab's `protocols`.

    Returns:
        A panel for each, saved under the agent's name.
    """
    graphs = {f"As {protocol}": _graph(agent, protocol) for protocol in sorted(protocols)}
    first = next(iter(graphs.values()))
    panels = graphs if len(graphs) > 1 else {names.strategy_name(first.name): first}
    return graph_plot(panels, f"{first.name}_graph")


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


def _places(agent: Agent) -> dict[str, tuple[float, float]]:
    """Inputs on the left, the trader on the right, and each role level with its inputs."""
    reading = _reading(agent)
    inputs: dict[str, list[str]] = {}
    for role, own in reading.items():  # those who debate with each other share a column
        before = (name for name in own if name in inputs or name not in reading)
        inputs[role] = [name for name in before if role not in reading.get(name, ())]
    sources = list(dict.fromkeys(n for own in inputs.values() for n in own if n not in inputs))
    places = {source: (0.0, -float(row)) for row, source in enumerate(sources)}
    advisers = levels({name: own for name, own in inputs.items() if name != agent.trader.name})
    for column, level in enumerate([*advisers, [agent.trader.name]], start=1):
        wanted = {r: sum(places[n][1] for n in inputs[r]) / max(1, len(inputs[r])) for r in level}
        ceiling = 0.0
        for role in sorted(level, key=wanted.__getitem__, reverse=True):
            rivals = list(wanted.values()).count(wanted[role]) - 1  # they spread around that height
            places[role] = (column, min(wanted[role] + 0.45 * rivals, ceiling))
            ceiling = places[role][1] - 0.9
    return places


def _draw(axes: Any, agent: Agent) -> None:
    places = _places(agent)
    roles = _reading(agent)
    rounds = Counter(role.speaker for role in agent.roles)
    alive = agent.upstream(agent.trader.name) | {role.speaker for role in agent.active}
    boxes = {}
    for name, place in places.items():
        colour = COLOURS[1 if name == agent.trader.name else 0] if name in roles else "#777777"
        box = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": colour}
        box["linestyle"] = "-" if name in alive else "--"
        ink = "black" if name in alive else "#999999"
        label = name.replace("_", "\n")
        if rounds[name] > 1:
            label += f"\n{rounds[name]} rounds"
        boxes[name] = axes.text(
            *place, label, ha="center", va="center", color=ink, bbox=box, zorder=3
        )
    for role, sources in roles.items():
        for source in sources:
            (x0, y0), (x1, y1) = places[source], places[role]
            # An arrow that skips a column bends around it.
            bend = 0.0
            if x1 - x0 > 1 and y0 < y1 - 1:
                bend = 0.22
            elif x1 - x0 > 1 and y0 > y1 + 0.5:
                bend = -0.22
            arrow = {
                "arrowstyle": "-|>",
                "color": "#444444" if role in alive else "#BBBBBB",
                "patchA": boxes[source].get_bbox_patch(),
                "patchB": boxes[role].get_bbox_patch(),
                "connectionstyle": f"arc3,rad={bend}",
            }
            axes.annotate("", (x1, y1), (x0, y0), arrowprops=arrow, zorder=4)
    xs, ys = zip(*places.values(), strict=True)
    axes.set(xlim=(-0.4, max(xs) + 0.4), ylim=(min(ys) - 0.6, 0.6))
    axes.axis("off")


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
