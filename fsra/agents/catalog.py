"""The papers' agents: as their text describes them, and as their released code wires them."""

import math
from dataclasses import replace
from pathlib import Path

from fsra.agents.graph import Agent, Role
from fsra.agents.memory.agent import MemoryAgent
from fsra.agents.memory.layers import Rules
from fsra.agents.memory.portfolio import MemoryPortfolioAgent
from fsra.agents.portfolio import PortfolioAgent
from fsra.errors import unknown
from fsra.protocol import Protocol, Spec, get_protocol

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

RELEASED = {
    # The released template has three slots for six reports, so the first three fill them.
    "fs_reasoning": replace(
        FS_REASONING,
        roles=(
            *_FS_ADVISERS,
            Role("trade", "fs_trade_released", ("statistics", "fact", "subjectivity")),
        ),
        released_inputs=True,
    ),
    "cryptotrade": replace(
        CRYPTOTRADE.without("portfolio", variant="full"),
        history_days=3,
        released_inputs=True,
        asset_called="ETH",
    ),
}

VARIANTS: dict[str, dict[str, tuple[str, ...]]] = {
    "fs_reasoning": {
        "no_reflection": ("reflection",),
        "no_fact_reasoning": ("fact_reasoning",),
        "no_subjectivity_reasoning": ("subjectivity_reasoning",),
        "no_statistics": ("statistics",),
    },
    "fs_portfolio": {
        "no_fact_reasoning": ("fact_reasoning",),
        "no_subjectivity_reasoning": ("subjectivity_reasoning",),
    },
    "cryptotrade": {
        "no_reflection": ("reflection",),
        "no_news": ("news_analyst",),
        "no_txn_stats": ("chain",),
        "no_technical": ("indicators",),
        "base": ("reflection", "news_analyst", "chain", "indicators"),
    },
}


MEMORY_AGENT = MemoryAgent()
RELEASED_MEMORY_AGENT = MemoryAgent(
    rules=Rules(
        spans=(3, 90, 365, 365),
        lifetime=round(-math.log(0.05), 6),  # until recency is below 0.05
        calendar_days=False,
        filings=False,
        corrected_label=False,
        corrected_feedback=False,
    ),
    released_inputs=True,
)
MEMORY_VARIANTS = {"similarity_only": {"layered": False}, "no_memory": {"remembers": False}}
RECALL_PROBE = Agent("recall_probe", (Role("recall", "recall_price", ()),), probe=True)
AGENT_NAMES = (*AGENTS, MEMORY_AGENT.name, RECALL_PROBE.name)

_MANAGER_READS = ("statistics", "fact_reasoning", "subjectivity_reasoning")
FS_PORTFOLIO = PortfolioAgent(
    "fs_portfolio",
    Agent("fs_portfolio", (*_FS_ADVISERS[:-1], Role("trade", "portfolio_asset", _MANAGER_READS))),
)
_REMEMBERING = (MEMORY_AGENT.name, MemoryPortfolioAgent.name)
PORTFOLIO_AGENT_NAMES = (FS_PORTFOLIO.name, MemoryPortfolioAgent.name)


def for_currency(agent: Agent, currency: str) -> Agent:
    """The recall probe's own template asks for US dollars, and recorded runs need it as it is."""
    if agent.roles == RECALL_PROBE.roles and currency != "USD":
        return replace(agent, roles=(Role("recall", "recall_price_in", ()),))
    return agent


def variants(name: str) -> list[str]:
    """List an agent with its ablations, ready for `Lab.run`.

    Args:
        name: An agent's name, such as "fs_reasoning".

    Returns:
        That name, then one like "fs_reasoning:no_reflection" for each ablation in the papers.
    """
    known = MEMORY_VARIANTS if name in _REMEMBERING else VARIANTS.get(name, {})
    return [name, *(f"{name}:{variant}" for variant in known)]


def load_agent(
    name: str, protocol: str | Protocol = "described", prompts: str | Path | None = None
) -> Agent | MemoryAgent | PortfolioAgent:
    """Load one of the kit's agents.

    Args:
        name: "fs_reasoning", "cryptotrade", "single_llm", "news_only", "news_split",
            "investorbench" or "recall_probe"; for a basket, "fs_portfolio" or
            "investorbench_portfolio". An ablation is like "fs_reasoning:no_reflection".
        protocol: "described" wires it as the paper's text does, and "released" as its code does.
        prompts: A folder of templates to use in place of the kit's.

    Returns:
        The agent, which has no model yet.
    """
    name, variant = Spec.parse(name)
    if name not in (names := (*AGENT_NAMES, *PORTFOLIO_AGENT_NAMES)):
        raise unknown("agent", name, names)
    variant = variant or "full"
    known = [Spec.parse(spec).variant or "full" for spec in variants(name)]
    if variant not in known:
        raise unknown(f"variant of {name}:", variant, known)
    if name == RECALL_PROBE.name:
        return replace(RECALL_PROBE, prompts=prompts)
    if name in AGENTS:
        return load_graph(name, variant, protocol, prompts)
    if name == FS_PORTFOLIO.name:
        manager = replace(FS_PORTFOLIO, prompts=prompts)
        if variant == "full":
            return manager
        return manager.without(*VARIANTS[name][variant], variant=variant)
    agent = RELEASED_MEMORY_AGENT if get_protocol(protocol).released_agents else MEMORY_AGENT
    if name == MemoryPortfolioAgent.name:
        agent = MemoryPortfolioAgent(name, agent.rules, released_inputs=agent.released_inputs)
    return replace(agent, prompts=prompts).with_rules(variant, **MEMORY_VARIANTS.get(variant, {}))


def load_graph(
    name: str, variant: str, protocol: str | Protocol, prompts: str | Path | None = None
) -> Agent:
    wirings = AGENTS | RELEASED if get_protocol(protocol).released_agents else AGENTS
    agent = replace(wirings[name], prompts=prompts)
    return agent if variant == "full" else agent.without(*VARIANTS[name][variant], variant=variant)
