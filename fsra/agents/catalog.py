"""The papers' agents: as their text describes them, and as their released code wires them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fsra.agents.agent_file import read_agent
from fsra.agents.graph import Agent, Role
from fsra.agents.investorbench import MemoryAgent
from fsra.agents.memory import Rules
from fsra.agents.portfolio import MemoryPortfolioAgent, PortfolioAgent
from fsra.errors import unknown
from fsra.files import is_settings_file
from fsra.protocol import FULL, Protocol, Spec, get_protocol

KitAgent = Agent | MemoryAgent | PortfolioAgent

_FACT = Role("fact", "fs_fact", ("news",))
_SUBJECTIVITY = Role("subjectivity", "fs_subjectivity", ("news",))
_FS_ADVISERS = (
    Role("statistics", "fs_statistics", ("prices", "chain")),
    _FACT,
    _SUBJECTIVITY,
    Role("fact_reasoning", "fs_fact_reasoning", ("fact", "statistics")),
    Role("subjectivity_reasoning", "fs_subjectivity_reasoning", ("subjectivity",)),
    Role("reflection", "fs_reflection", ("history",)),
)
_FS_REPORTS = ("statistics", "fact", "fact_reasoning", "subjectivity_reasoning", "reflection")

FS_REASONING = Agent(
    "fs_reasoning", (*_FS_ADVISERS, Role("trade", "fs_trade", _FS_REPORTS)), weighs=True
)
CRYPTOTRADE = Agent(
    "cryptotrade",
    (
        Role("market_analyst", "ct_market_analyst", ("prices", "chain", "indicators")),
        Role("news_analyst", "ct_news_analyst", ("news",)),
        Role("reflection", "ct_reflection", ("history",)),
        Role("trade", "ct_trade", ("portfolio", "market_analyst", "news_analyst", "reflection")),
    ),
    history_days=7,
)
SINGLE_LLM = Agent(
    "single_llm",
    (Role("trade", "single_trade", ("news", "portfolio", "prices", "chain", "indicators")),),
)
NEWS_ONLY = Agent("news_only", (Role("trade", "news_trade", ("news",)),))
NEWS_SPLIT = Agent(
    "news_split",
    (_FACT, _SUBJECTIVITY, Role("trade", "news_split_trade", ("fact", "subjectivity"))),
    weighs=True,
)
AGENTS = {a.name: a for a in (FS_REASONING, CRYPTOTRADE, SINGLE_LLM, NEWS_ONLY, NEWS_SPLIT)}
RECALL_PROBE = Agent("recall_probe", (Role("recall", "recall_price", ()),), probe=True)
_MANAGER_READS = ("statistics", "fact_reasoning", "subjectivity_reasoning")
FS_PORTFOLIO = PortfolioAgent(
    "fs_portfolio",
    Agent("fs_portfolio", (*_FS_ADVISERS[:-1], Role("trade", "portfolio_asset", _MANAGER_READS))),
)
MEMORY_AGENT = MemoryAgent()
_OTHERS = (MEMORY_AGENT, RECALL_PROBE, FS_PORTFOLIO, MemoryPortfolioAgent())
DESCRIBED: dict[str, Any] = {**AGENTS, **{agent.name: agent for agent in _OTHERS}}
PORTFOLIO_AGENT_NAMES = tuple(name for name, own in DESCRIBED.items() if own.trades == "basket")

# The released template has three slots for six reports, so the first three fill them.
_RELEASED_TRADER = Role("trade", "fs_trade_released", ("statistics", "fact", "subjectivity"))
_RELEASED_RULES = Rules(
    spans=(3, 90, 365, 365),
    lifetime=round(-math.log(0.05), 6),  # until recency is below 0.05
    calendar_days=False,
    filings=False,
    corrected_label=False,
    corrected_feedback=False,
)
RELEASED: dict[str, Any] = DESCRIBED | {
    "fs_reasoning": replace(
        FS_REASONING, roles=(*_FS_ADVISERS, _RELEASED_TRADER), released_inputs=True
    ),
    "cryptotrade": replace(
        CRYPTOTRADE.without("portfolio", variant="full"),
        history_days=3,
        released_inputs=True,
        asset_called="ETH",
    ),
    "investorbench": MemoryAgent(rules=_RELEASED_RULES, released_inputs=True),
    "investorbench_portfolio": MemoryPortfolioAgent(rules=_RELEASED_RULES, released_inputs=True),
}

# The papers' ablations: the memory's rules that each changes, or else what it removes.
_OF_MEMORY = {"similarity_only": {"layered": False}, "no_memory": {"remembers": False}}
_OF_REASONING = {
    "no_fact_reasoning": ("fact_reasoning",),
    "no_subjectivity_reasoning": ("subjectivity_reasoning",),
}
VARIANTS: dict[str, Mapping[str, Any]] = {
    "fs_reasoning": {
        "no_reflection": ("reflection",),
        **_OF_REASONING,
        "no_statistics": ("statistics",),
    },
    "fs_portfolio": _OF_REASONING,
    "investorbench": _OF_MEMORY,
    "investorbench_portfolio": _OF_MEMORY,
    "cryptotrade": {
        "no_reflection": ("reflection",),
        "no_news": ("news_analyst",),
        "no_txn_stats": ("chain",),
        "no_technical": ("indicators",),
        "base": ("reflection", "news_analyst", "chain", "indicators"),
    },
}


def for_currency(agent: Agent, currency: str) -> Agent:
    """The recall probe's own template asks for US dollars, and recorded runs need it as it is."""
    if agent.roles == RECALL_PROBE.roles and currency != "USD":
        return replace(agent, roles=(Role("recall", "recall_price_in", ()),))
    return agent


def variants(name: str | Agent) -> list[Any]:
    """List an agent with its ablations, ready for `Lab.run`.

    Args:
        name: One of the kit's agents by name, an agent's .toml file, or an `Agent`.

    Returns:
        For the kit's, that name and one like "fs_reasoning:no_reflection" for each ablation in the
        papers. For your own, the agent and then the agent without each of its roles in turn.
    """
    if isinstance(name, Agent):
        return [name, *map(name.without, _advisers(name))]
    if is_settings_file(name):
        return [name, *(f"{name}:no_{role}" for role in _advisers(read_agent(Path(name))))]
    return [name, *(f"{name}:{variant}" for variant in VARIANTS.get(name, ()))]


def _advisers(agent: Agent) -> list[str]:
    return list(dict.fromkeys(role.speaker for role in agent.roles[:-1]))


def load_agent(
    name: str, protocol: str | Protocol = "described", prompts: str | Path | None = None
) -> KitAgent:
    """Load one of the kit's agents, or your own from its file.

    Args:
        name: "fs_reasoning", "cryptotrade", "single_llm", "news_only", "news_split",
            "investorbench" or "recall_probe"; for a basket, "fs_portfolio" or
            "investorbench_portfolio"; or the path of a .toml file. Any role or input can be
            ablated, as in "fs_reasoning:no_reflection" or "debate.toml:no_bear+no_news".
        protocol: "described" wires it as the paper's text does, and "released" as its code does.
        prompts: A folder of templates to use in place of the kit's.

    Returns:
        The agent, which has no model yet.
    """
    name, variant = spec = Spec.parse(str(name))
    if spec.is_agent_file:
        return _ablated(replace(read_agent(Path(name)), prompts=prompts), variant, {})
    wired = RELEASED if get_protocol(protocol).released_agents else DESCRIBED
    if name not in wired:
        raise unknown("agent", name, wired)
    return _ablated(replace(wired[name], prompts=prompts), variant, VARIANTS.get(name, {}))


def _ablated(agent: KitAgent, variant: str, papers: Mapping[str, Any]) -> KitAgent:
    """A variant is one of the papers', or "no_" and a role or input. Several are joined by "+"."""
    if variant in ("", FULL):
        return agent
    if isinstance(agent, MemoryAgent):
        if variant not in papers:
            raise unknown(f"variant of {agent.name}:", variant, [FULL, *papers])
        return replace(agent, rules=replace(agent.rules, **papers[variant]), variant=variant)
    graph = agent if isinstance(agent, Agent) else agent.advisers
    known = {**{f"no_{name}": [name] for name in graph.removable}, **papers}
    for part in variant.split("+"):
        if part not in known:
            raise unknown(f"variant of {agent.name}:", part, [FULL, *known])
    removed = [name for part in variant.split("+") for name in known[part]]
    return agent.without(*removed, variant=variant)
