"""An agent as a graph of roles. Each is asked as soon as its inputs exist, and the last one trades.

An ablation removes a role or an input.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fsra.agents import forms, inputs, templates
from fsra.agents.trader import Asking, BaseAgent, Call, Day, Trader, conventions_of, settings_of
from fsra.errors import InputError, unknown
from fsra.files import digest
from fsra.llm.model import NEWEST_CONVENTIONS, Model
from fsra.market import Decision, View

MARKET_INPUTS = ("prices", "chain", "indicators", "news")
PORTFOLIO_INPUTS = ("portfolio", "history")  # these wait for the previous day's decision
INPUTS = (*MARKET_INPUTS, *PORTFOLIO_INPUTS)
_TAKEN = ("asset", "kind", "date", "answer")  # other slots, whose names no role may have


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
        gathered = {name for _, roles in self.gathers for name in roles}
        gathered -= set(templates.slots(text))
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
class Agent(BaseAgent):
    """A team of roles. Pass it to `Lab.run` or `backtest`, which give it a model.

    Args:
        name: Its name in tables.
        roles: In an order in which they can run. The last one trades.
        variant: "full", or the name of an ablation.
        weighs: Whether the trader states the weights of facts and opinions.
        market_days: How many days of prices and statistics a prompt shows.
        history_days: How many earlier trades a reflection is shown.
        released_inputs: Whether inputs are written as in the authors' code: nothing before the
            window is shown, the only indicator is the inverted MACD, and the reflection does not
            see the earlier reports.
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

    works_ahead = True

    def __post_init__(self) -> None:
        if not self.roles:
            raise InputError(f"The agent {self.name} has no roles. Give it at least a trader.")
        object.__setattr__(self, "roles", tuple(self.roles))
        templates.check_folder(self.prompts)
        known = [*INPUTS]
        for role in self.roles:
            for name in role.inputs:
                if name not in known:
                    raise unknown(f"input of the role {role.name}:", name, known)
            if role.name in (*known, *_TAKEN):
                raise InputError(f"The name {role.name!r} is taken. Give that role another.")
            known.append(role.name)

    @cached_property
    def trader(self) -> Role:
        """The role that decides."""
        return self.roles[-1]

    @cached_property
    def texts(self) -> dict[str, str]:
        """Each role's template, checked against its inputs."""
        texts = {}
        for role in self.roles:
            text = role.text or templates.read(role.template, self.prompts)
            text = templates.drop(text, role.removed)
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

    def decide(self, day: Day) -> Asking[Decision]:
        """Ask every active role, and read the action in the trader's reply."""
        (calls,) = (yield from self.consult(self.active, day)).values()
        if self.probe:
            return Decision(0.0, calls)
        trader = day.trader
        reply, form = calls[self.trader.name].reply, self._form(trader.model)
        action = forms.read_action(reply, form, trader.released_parser, trader.model.follows)
        return Decision(action, calls)

    def consult(
        self, roles: Sequence[Role], day: Day, symbols: Sequence[str] = ("",)
    ) -> Asking[dict[str, dict[str, Call]]]:
        """Ask each role as soon as its inputs exist, and wait until the day has come.

        Returns:
            The calls by symbol and by role. A lone asset's symbol is "".
        """
        heard: dict[str, dict[str, Call]] = {symbol: {} for symbol in symbols}
        waiting = {symbol: {role.name: role for role in roles} for symbol in symbols}
        due, unanswered = symbols, len(symbols) * len(roles)
        while unanswered or not day.has_come:
            asked = []
            for symbol in due:
                known = {*(INPUTS if day.has_come else MARKET_INPUTS), *heard[symbol]}
                for role in [*waiting[symbol].values()]:
                    if known.issuperset(role.inputs):
                        del waiting[symbol][role.name]
                        asked.append(self._call(role, day, heard[symbol], symbol))
            if call := (yield asked):
                heard[call.symbol][call.role] = call
                unanswered -= 1
            due = [call.symbol] if call else symbols
        return {symbol: {r.name: heard[symbol][r.name] for r in roles} for symbol in symbols}

    def _call(self, role: Role, day: Day, heard: Mapping[str, Call], symbol: str) -> Call:
        model, texts = self._model(role, day.trader.model), day.trader.texts
        values, news = self.slots(role, day.view[symbol] if symbol else day.view, heard, model)
        values["answer"] = texts["answer"]
        schema = forms.schema(model.form, self.weighs, self.probe) if role is self.trader else None
        asked = role.name, role.inputs, texts[role.name], values
        return day.call(*asked, model, self._max_tokens(role, model), schema, symbol=symbol, **news)

    def slots(
        self, role: Role, view: View, heard: Mapping[str, Call], model: Model, assets: int = 1
    ) -> tuple[dict[str, str], dict[str, Any]]:
        """What fills a role's slots, and how much news had no room. The `assets` share its room."""
        values, dropped = inputs.context(view, model.follows, self.asset_called), {}
        for name in role.inputs:
            if name == "news":
                room = inputs.budget(model, assets)
                news = inputs.fit(tuple(view.news), room, model.article_chars)
                dropped = news._asdict()
                values[name] = dropped.pop("text")
            elif name in INPUTS:
                values[name] = self.input(name, view, model)
            else:
                values[name] = heard[name].report
        for slot, names in role.gathers:
            reports = (f"{name.replace('_', ' ').capitalize()}: {values[name]}" for name in names)
            values[slot] = "\n".join(reports)
        return values, dropped

    def input(self, name: str, view: View, model: Model) -> str:
        """The text of "prices", "chain", "indicators", "portfolio" or "history"."""
        released = self.released_inputs
        days = min(self.market_days, view.elapsed + 1) if released else self.market_days
        match name:
            case "prices":
                return inputs.price_path(view, days, model.follows)
            case "chain":
                return inputs.chain(view, days)
            case "indicators":
                return inputs.inverted_macd(view, days) if released else inputs.technical(view)
            case "portfolio":
                return inputs.portfolio(view)
        # An earlier reflection is left out, or each would quote all those before it.
        read = (role for role in self.active if role.name in self.trader.inputs and not released)
        shown = [*(role.name for role in read if "history" not in role.inputs), self.trader.name]
        return inputs.history(view, self.history_days, shown, model.history_chars)

    def _model(self, role: Role, team: Model) -> Model:
        """The model of a profile that plays a role, or all the rounds of it."""
        return team.for_role(role.name if role.name in team.roles else role.speaker)

    def _form(self, team: Model) -> str:
        return self._model(self.trader, team).form

    def instruction(self, form: str) -> str:
        """What fills the slot {answer} of the trader's prompt."""
        weighted = "_weighted" if self.weighs and form != "outlook" else ""
        name = "answer_price" if self.probe else f"answer_{form}{weighted}"
        return forms.instruction(name, self.prompts, self.reworded)

    def _max_tokens(self, role: Role, model: Model) -> int:
        return model.decision_tokens if role is self.trader else model.report_tokens

    def texts_for(self, model: Model) -> dict[str, str]:
        """Each active role's template with the length that it is to keep to, and the answer's."""
        texts = {}
        for role in self.active:
            own, decides = self._model(role, model), role is self.trader
            length = "" if self.probe else forms.length(own, decides, self.prompts)
            texts[role.name] = self.texts[role.name] + length
        return {**texts, "answer": self.instruction(self._form(model))}

    def settings(self, trader: Trader) -> dict[str, Any]:
        """Its prompts' digests, its options, and each role's model and budgets."""
        gathers = {role.name: role.gathers for role in self.active if role.gathers}
        models = {role: self._model(role, trader.model) for role in self.active}
        return {
            "prompts": {
                name: digest([text, gathers[name]] if name in gathers else text)
                for name, text in trader.texts.items()
            },
            "form": self._form(trader.model),
            "market_days": self.market_days,
            "history_days": self.history_days,
            "released_inputs": self.released_inputs,
            "released_parser": trader.released_parser,
            "asset_called": self.asset_called,
            **conventions_of(trader.model),
            "roles": {
                role.name: settings_of(model, self._max_tokens(role, model), inputs.budget(model))
                for role, model in models.items()
            },
        }

    def calls_a_day(self, assets: int) -> int:
        """One for each active role."""
        return len(self.active)

    def note(self, trader: Trader) -> str:
        """Says so if the trader gives only an outlook."""
        if self._form(trader.model) == "outlook" and not self.probe:
            return "Outlook form, a departure: it trades +0.5, 0 or -0.5, not a size of its own."
        return ""

    def misreads(self, decision: Decision, trader: Trader) -> bool:
        """Whether today's parser would read another action in the trader's reply."""
        call = decision.calls.get(self.trader.name)
        if call is None or self.probe or trader.released_parser:
            return False
        if call.reply.is_strict and trader.model.follows == NEWEST_CONVENTIONS:
            return False
        strict = replace(call.reply, provenance={})
        return decision.action != forms.read_action(strict, self._form(trader.model))

    @property
    def role_names(self) -> set[str]:
        """Those of its roles, and of their rounds."""
        return {name for role in self.roles for name in (role.name, role.speaker)}

    @property
    def reads_news(self) -> bool:
        """Whether news reaches the trader."""
        return "news" in self.upstream(self.trader.name)


def levels(reads: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Roles in rows, each below every role that it reads."""
    depth: dict[str, int] = {}
    for role, sources in reads.items():
        depth[role] = 1 + max((depth.get(source, -1) for source in sources), default=-1)
    return [[role for role in depth if depth[role] == d] for d in sorted(set(depth.values()))]
