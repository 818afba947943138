"""Give an agent its models: a job for each model and repeat, with the command that records it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fsra import paths
from fsra.agents.catalog import (
    AGENT_NAMES,
    PORTFOLIO_AGENT_NAMES,
    for_currency,
    load_agent,
    variants,
)
from fsra.agents.graph import Agent
from fsra.agents.memory.agent import MemoryAgent
from fsra.agents.memory.trader import MemoryTrader, WarmUp
from fsra.agents.playing import ModelStrategy
from fsra.agents.portfolio import PortfolioAgent, PortfolioTrader
from fsra.agents.runner import Trader
from fsra.errors import InputError
from fsra.lab.jobs import Job
from fsra.lab.options import model_flags
from fsra.lab.setting import LIVE_CALL, Setting
from fsra.lab.stated import stated_options
from fsra.llm.client import Client
from fsra.llm.profile import Model
from fsra.llm.spend import FIRST_CAP
from fsra.market.controls import REWORDED
from fsra.run import Spec

if TYPE_CHECKING:
    from fsra.lab.lab import Lab


def graph_jobs(setting: Setting, lab: Lab, agent: Agent, spelled: str = "") -> list[Job]:
    spelled = spelled or _kit_name(agent, setting)
    agent = for_currency(agent, setting.market.currency)
    agent = replace(agent, prompts=agent.prompts or lab.prompts)
    if setting.shown and setting.shown.asset != setting.market.asset:
        agent = replace(agent, asset_called="")  # a mask hides that name too
    if setting.control == REWORDED:
        agent = replace(agent, reworded=True)
    released_parser = setting.protocol.released_agents
    return [
        _job(setting, Trader(agent, model, lab.client, repeat, released_parser), spelled)
        for model in lab.models
        for repeat in range(lab.repeats)
    ]


def memory_jobs(
    setting: Setting,
    lab: Lab,
    agent: MemoryAgent,
    spelled: str = "",
    kind: type[MemoryTrader] = MemoryTrader,
) -> list[Job]:
    spelled = spelled or _kit_name(agent, setting)
    agent = replace(agent, prompts=agent.prompts or lab.prompts)
    warm_up = _warm_up(setting, agent)
    return [
        _job(setting, kind(agent, model, lab.client, repeat, warm_up), spelled)
        for model in lab.models
        for repeat in range(lab.repeats)
    ]


def portfolio_jobs(
    setting: Setting, lab: Lab, agent: PortfolioAgent, spelled: str = ""
) -> list[Job]:
    spelled = spelled or _kit_name(agent, setting)
    agent = replace(agent, prompts=agent.prompts or lab.prompts)
    assets = len(setting.basket.markets)
    return [
        _job(setting, PortfolioTrader(agent, model, lab.client, repeat, assets), spelled)
        for model in lab.models
        for repeat in range(lab.repeats)
    ]


def trader_jobs(setting: Setting, lab: Lab, trader: ModelStrategy) -> list[Job]:
    """A trader has its model already, and only Python can name it."""
    return [_job(setting, trader, spelled="")]


def _kit_name(agent: Agent | MemoryAgent | PortfolioAgent, setting: Setting) -> str:
    """The name that gives this very agent under the setting's protocol, if one does."""
    spec = str(Spec(agent.name, agent.variant))
    is_listed = agent.name in (*AGENT_NAMES, *PORTFOLIO_AGENT_NAMES) and spec in variants(
        agent.name
    )
    return spec if is_listed and load_agent(spec, setting.protocol, agent.prompts) == agent else ""


def _warm_up(setting: Setting, agent: MemoryAgent) -> WarmUp | None:
    """The memory agent warms up on the validation window."""
    window = setting.validation
    if window is None or not agent.rules.remembers:
        return None
    if departure := setting.departure(agent.name):
        start = departure.parameters.get("warm_up_start", window.start)
        window = setting.market.window(start, window.end)
    return WarmUp.of(setting.market, window, setting.shown)


def _job(setting: Setting, trader: ModelStrategy, spelled: str) -> Job:
    agent, model = trader.agent, trader.model
    if setting.control == REWORDED and not getattr(agent, "reworded", False):
        raise InputError(
            f"The control {REWORDED} cannot change the prompts of {agent.name}. Give an agent made "
            "of roles, by its name, its file or as an Agent."
        )
    return setting.job(
        setting.labels(agent.name, agent.variant, model.label, trader.repeat),
        trader,
        note=trader.note,
        command=_command(setting, trader, spelled),
    )


def live_flags(
    model: Model, client: Client, stated: Mapping[str, Any] | None = None
) -> list[str] | None:
    """The flags that buy this model's replies into this client's cache, if any flags do."""
    served = replace(model, base_url=client.base_url) if client.base_url else model
    flags = model_flags(served, stated)
    if flags is None:
        return None
    if client.budget.cap is not None:
        flags += ["--max-cost", f"{client.budget.cap:g}"]
    elif any(own.input_price or own.output_price for own in (model, *model.roles.values())):
        flags += ["--max-cost", str(FIRST_CAP)]
    if client.same_model:
        flags += ["--same-model"]
    if client.store.folder != paths.working_cache():
        flags += ["--cache", str(client.store.folder)]
    return [*flags, "--live"]


def _command(setting: Setting, trader: ModelStrategy, spelled: str) -> str:
    stated = stated_options(setting.study) if setting.study else {}
    flags = live_flags(trader.model, trader.client, stated) if spelled else None
    if flags is None:
        return LIVE_CALL
    if trader.repeat or "repeats" in stated:
        flags += ["--repeats", str(trader.repeat + 1)]
    if trader.agent.prompts:
        flags += ["--prompts", str(trader.agent.prompts)]
    return setting.command(spelled, *flags)
