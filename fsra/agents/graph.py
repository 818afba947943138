"""An agent is a graph of roles. An ablation removes a role or an input."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fsra.agents import templates
from fsra.errors import InputError, unknown

MARKET_INPUTS = ("prices", "chain", "indicators", "news")
PORTFOLIO_INPUTS = ("portfolio", "history")  # these wait for the previous day's decision
CONTEXT = ("asset", "kind", "date")  # slots whose names no role may take


@dataclass(frozen=True)
class Role:
    """One model call a day.

    Args:
        name: Later roles read its report in the slot of this name.
        template: The name of its prompt's file, less .txt.
        inputs: What fills its slots: earlier roles, or "prices", "chain", "indicators", "news",
            "portfolio" and "history".
        removed: Slots whose paragraphs are dropped from the template.
        text: The template itself, in place of a file.
        gathers: Slots that each take several roles' reports, as in `{"debate": ["bull", "bear"]}`.
        speaker: The name that the rounds of one role share, by which all are ablated.
    """

    name: str
    template: str
    inputs: tuple[str, ...]
    removed: tuple[str, ...] = ()
    text: str = ""
    gathers: Any = ()
    speaker: str = ""

    def __post_init__(self) -> None:
        for name in ("inputs", "removed"):  # a list or a lone name is as good as a tuple
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        gathers = tuple((slot, tuple(roles)) for slot, roles in dict(self.gathers).items())
        gathered = (name for _, roles in gathers for name in roles)
        object.__setattr__(self, "gathers", gathers)
        object.__setattr__(self, "inputs", tuple(dict.fromkeys((*self.inputs, *gathered))))
        object.__setattr__(self, "speaker", self.speaker or self.name)

    def _slots(self, text: str) -> list[str]:
        """Those that its inputs fill in a template."""
        gathered = {name for _, roles in self.gathers for name in roles} - templates.slots(text)
        return [*(name for name in self.inputs if name not in gathered), *dict(self.gathers)]

    def _without(self, names: Collection[str]) -> Role:
        gathers = {slot: [n for n in roles if n not in names] for slot, roles in self.gathers}
        emptied = [slot for slot, roles in gathers.items() if not roles]
        return replace(
            self,
            inputs=tuple(name for name in self.inputs if name not in names),
            removed=(*self.removed, *(name for name in self.inputs if name in names), *emptied),
            gathers={slot: roles for slot, roles in gathers.items() if roles},
        )


@dataclass(frozen=True)
class Agent:
    """A team of roles. Pass it to `Lab.run` or `backtest`, which give it a model.

    Args:
        name: Its name in tables.
        roles: In an order in which they can run. The last one trades.
        variant: "full", or the name of an ablation.
        weighs: Whether the trader states the weights of facts and opinions.
        market_days: How many days of prices and statistics a prompt shows.
        history_days: How many earlier trades a reflection is shown.
        released_inputs: Whether inputs are written as in the authors' code.
        asset_called: One name for every asset, as in CryptoTrade's code.
        prompts: A folder of templates to use in place of the kit's.
        probe: Whether the last role states a price, so that nothing is traded.
        reworded: Whether the trader is asked for its answer in other words, as a control.
    """

    name: str
    roles: tuple[Role, ...]
    variant: str = "full"
    weighs: bool = False
    market_days: int = 7
    history_days: int = 3
    released_inputs: bool = False
    asset_called: str = ""
    prompts: str | Path | None = None
    probe: bool = False
    reworded: bool = False

    def __post_init__(self) -> None:
        if not self.roles:
            raise InputError(f"The agent {self.name} has no roles. Give it at least a trader.")
        object.__setattr__(self, "roles", tuple(self.roles))
        templates.check_folder(self.prompts)
        known = [*MARKET_INPUTS, *PORTFOLIO_INPUTS]
        for role in self.roles:
            for name in role.inputs:
                if name not in known:
                    raise unknown(f"input of the role {role.name}:", name, known)
            if role.name in (*known, *CONTEXT, "answer"):
                raise InputError(f"The name {role.name!r} is taken. Give that role another.")
            known.append(role.name)

    @property
    def trader(self) -> Role:
        """The role that decides."""
        return self.roles[-1]

    def template(self, name: str) -> str:
        """A template's text, from this agent's folder or else the kit's."""
        return templates.read(name, self.prompts)

    @cached_property
    def texts(self) -> dict[str, str]:
        """Each role's template, checked against its inputs."""
        texts = {}
        for role in self.roles:
            text = templates.drop(role.text or self.template(role.template), role.removed)
            answer = ("answer",) if role is self.trader else ()
            templates.check_slots(role.template, text, (*role._slots(text), *answer))
            texts[role.name] = text
        return texts

    def upstream(self, name: str) -> set[str]:
        """Every role and input that can change what the named role reads."""
        reaching = {name}
        for role in reversed(self.roles):  # each role reads only those before it
            if role.name in reaching:
                reaching.update(role.inputs)
        return reaching - {name}

    @cached_property
    def active(self) -> tuple[Role, ...]:
        """The roles that reach the trader. The others cannot matter, so they are never called."""
        reaching = self.upstream(self.trader.name)
        return tuple(role for role in self.roles if role.name in reaching or role is self.trader)

    @property
    def removable(self) -> list[str]:
        """The names that `without` takes."""
        names = {name for role in self.roles for name in (role.name, role.speaker, *role.inputs)}
        return sorted(names - {self.trader.name})

    def without(self, *names: str, variant: str | None = None) -> Agent:
        """An ablation. Each prompt that read what is removed loses that paragraph and no more.

        Args:
            *names: The roles or inputs to remove.
            variant: Its name in tables. The default is like "no_reflection".

        Returns:
            A new agent.
        """
        for name in names:
            if name not in self.removable:
                raise unknown(f"role or input of {self.name}:", name, self.removable)
        gone = {*names, *(role.name for role in self.roles if role.speaker in names)}
        roles = tuple(role._without(gone) for role in self.roles if role.name not in gone)
        earlier = [] if self.variant == "full" else [self.variant]
        label = variant or "+".join([*earlier, *(f"no_{name}" for name in names)])
        return replace(self, roles=roles, variant=label)


def levels(inputs: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Roles in rows, each below every role that it reads."""
    depth: dict[str, int] = {}
    for role, sources in inputs.items():
        depth[role] = 1 + max((depth.get(source, -1) for source in sources), default=-1)
    return [[role for role in depth if depth[role] == d] for d in sorted(set(depth.values()))]
