"""What calls cost: the cap, each attempt's reserve under it, and estimates.

An attempt reserves its worst case at the full price: a token for each byte of the prompt, and the
whole reply limit. A timeout or a lost reply is charged at that reserve. A service that bills
thinking beyond the limit, and any model that has once passed it, reserves `MOST_TOKENS`.

So only what no bill has yet shown can pass the cap, by the excess of the calls then in flight: one
at the start, and later at most the concurrency. The cost is then printed as "over the cap".
"""

import json
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fsra.errors import BudgetExceeded, InputError, ModelError, option
from fsra.files import canonical, digest, write_text
from fsra.llm.credentials import OWN_FOLDER
from fsra.llm.model import Model, is_foreign
from fsra.llm.providers import PROVIDERS, Provider, provider_at
from fsra.llm.request import CHARS_PER_TOKEN, Reply, Request
from fsra.llm.responses import Fault

FIRST_CAP = 1  # USD, where the kit must suggest one
TYPICAL_REPLY_TOKENS = 300
MOST_TOKENS = 32_768  # what a reasoning model may need: the most that a limit is raised to
_LIMITS_FORMAT = 1
_HEADROOM = 2  # times the largest output or bill so far, where nothing else bounds the next


def _price_options() -> str:
    """How the user gives a price, where they are."""
    flag = "--price INPUT OUTPUT"
    names = dict.fromkeys(option(name, flag=flag) for name in ("input_price", "output_price"))
    return f"{' and '.join(names)} in USD per million tokens"


def _ask_for_cap() -> str:
    return (
        f"A live run then needs a cap in USD, such as {option('max_cost', FIRST_CAP)}. "
        f"{option('dry_run', True)} estimates the cost."
    )


class Budget:
    """Each attempt reserves its worst case before it is sent, so calls in flight count too."""

    def __init__(self, cap: float | None = None, spent: float = 0.0, unpriced: int = 0) -> None:
        if cap is not None and not cap >= 0:
            raise InputError(f"The spending cap is {cap}. Give zero or more US dollars.")
        self.cap = cap
        self.spent = spent
        self.unpriced = unpriced  # attempts whose cost is unknown
        self._held: list[float] = []
        self._changed = threading.Condition()

    def check(self, model: Model, hosted: bool, moved: bool = False) -> None:
        """Refuse a model that would spend without a cap, or under one that cannot be kept.

        A `hosted` service bills the user's own account, so there an unknown price is a price.
        So may the user's OPENAI_BASE_URL, which serves a model that has no address and is not
        `moved` to one.
        """
        if self.cap == math.inf:
            return
        price = _price_options()
        is_known = model.cost(0, 0) is not None
        is_theirs = is_foreign(model.input_price) or is_foreign(model.output_price)
        if is_theirs and (hosted or (model.address is None and not moved)):
            raise InputError(
                f"The price of {model.name} is from someone else's profile, so no cap can rest on "
                f"it. Give {price}, or check it and {OWN_FOLDER}."
            )
        if self.cap is None and (
            model.input_price or model.output_price or (hosted and not is_known)
        ):
            cure = "" if is_known else f" The cap needs its price: {price}."
            raise InputError(f"{model.name} costs money. {_ask_for_cap()}{cure}")
        if self.cap is not None and not is_known:
            raise InputError(
                f"The price of {model.name} is unknown, so a spending cap cannot be kept. Give "
                f"{price}, or state it in the model's profile."
            )

    def reserve(self, worst: Callable[[], float | None]) -> float | None:
        """Wait until the worst case fits under the cap, and give it. None is unknown."""
        with self._changed:
            while (held := worst()) and self.spent + sum(self._held) + held > (self.cap or 0):
                if self.cap is None:
                    raise BudgetExceeded(f"The server has billed {self}. {_ask_for_cap()}")
                if not self._held:
                    raise BudgetExceeded(
                        f"Stopped at {self}: the next call could cost up to ${held:.4f} "
                        f"and pass the cap of ${self.cap:g}. Every reply so far is cached. Raise "
                        f"{option('max_cost')} and run again to resume."
                    )
                self._changed.wait()
            self._held.append(held or 0.0)
            return held

    def settle(self, held: float | None, cost: float | None) -> None:
        """Put an attempt's cost in the place of what `reserve` held for it."""
        with self._changed:
            self._held.remove(held or 0.0)
            self.spent += cost or 0.0
            self.unpriced += cost is None
            self._changed.notify_all()

    def __str__(self) -> str:
        if self.cap is not None and self.spent > self.cap:
            return f"${self.spent:.4f}, which is over the cap"
        if not self.unpriced:
            return f"${self.spent:.4f}"
        return f"${self.spent:.4f} + unknown" if self.spent else "cost unknown"


class TokenLimits:
    """The room that one model needs under one sampling, so that a rerun need not pay to learn it.

    It is kept in the folder `appetites` of the `cache`. Delete that to start anew.

    Attributes:
        raised: The limit to send in place of each that was too low.
        overrun: The most output that was billed for a call with a lower limit.
    """

    def __init__(self, model: Model, cache: Path) -> None:
        name = digest([model.identity, dict(model.sampling)])[:16]
        self._path, self._lock = cache / "appetites" / f"{name}.json", threading.Lock()
        self.raised: dict[int, int] = {}
        self.overrun = 0
        with suppress(OSError, ValueError, KeyError, TypeError):  # it can all be learnt again
            kept = json.loads(self._path.read_bytes())
            if kept["format"] == _LIMITS_FORMAT:
                self.raised = {int(asked): int(limit) for asked, limit in kept["raised"]}
                self.overrun = int(kept["longest_overrun"])

    def learn(self, *, asked: int = 0, needed: int = 0, overrun: int = 0) -> None:
        """Remember that the limit `asked` must be raised to `needed`, or an `overrun`."""
        with self._lock, suppress(InputError):  # a full disk must not cost the reply in hand
            if needed > self.raised.get(asked, asked):
                self.raised[asked] = needed
            self.overrun = max(self.overrun, overrun)
            kept = {"raised": sorted(self.raised.items()), "longest_overrun": self.overrun}
            write_text(self._path, json.dumps({"format": _LIMITS_FORMAT, **kept}))


class Stopped(Exception):
    """The run was interrupted, or another call failed."""


class Meter:
    """Charges one model's attempts, and raises their reserve when a bill shows it to be too low."""

    def __init__(self, model: Model, budget: Budget, cache: Path, service: Provider) -> None:
        self._model, self._budget = model, budget
        self.limits = TokenLimits(model, cache)
        self._thinks_apart = service.thinks_apart
        self._markup = 1.0  # the most that a stated cost has been, over that at our prices
        self._dearest = 0.0  # the most that was billed for a call that we took to be free
        self._dearer_tier = ""
        self._trusted = not (model.cost(1, 1) or service.domain)
        self._trial = threading.Lock()

    def charge(
        self, send: Callable[[], Reply], most_input: int, limit: int, stop: threading.Event
    ) -> Reply:
        """Call `send` once so many tokens in and out fit under the cap, unless `stop` is set."""
        with self._alone_at_first():
            worst = self._budget.reserve(lambda: self._worst(most_input, limit))
            cost: float | None = 0.0
            try:
                self._check(stop)
                cost = worst  # which stands, unless the server says what it really was
                reply = send()
                if (billed := self._learn_from(reply, limit)) is not None:
                    cost = billed
                return reply
            except Fault as fault:
                cost = worst if fault.maybe_billed else 0.0
                raise
            finally:
                self._budget.settle(worst, cost)

    @contextmanager
    def _alone_at_first(self) -> Iterator[None]:
        """Paid calls go one at a time until a bill has shown how this model is charged."""
        with self._trial:
            if not self._trusted:
                yield
                return
        yield

    def _worst(self, most_input: int, limit: int) -> float | None:
        if self._dearest:
            return _HEADROOM * self._dearest
        if limit and (self._thinks_apart or self.limits.overrun):
            room = min(MOST_TOKENS, self._model.context or MOST_TOKENS)
            limit = max(limit, room, _HEADROOM * self.limits.overrun)
        cost = self._model.cost(most_input, limit, written_tokens=most_input)
        return None if cost is None else cost * self._markup

    def _check(self, stop: threading.Event) -> None:
        if stop.is_set():
            raise Stopped
        if self._dearer_tier and self._model.cost(1, 1):
            raise ModelError(
                f"{self._model.name} answered in the {self._dearer_tier} tier, which costs more "
                "than is counted, so the cap cannot be kept. Set the project to the default tier."
            )

    def _learn_from(self, reply: Reply, limit: int) -> float | None:
        """Its cost, if that is known."""
        cost, tier = reply.cost(self._model), reply.provenance.get("service_tier", "flex")
        if tier != "flex" and "cost" not in reply.usage:
            self._dearer_tier = tier
        if (output := reply.usage.get("completion_tokens", 0)) > max(limit, self.limits.overrun):
            self.limits.learn(overrun=output)
        if cost and (listed := reply.listed_cost(self._model)):
            self._markup = max(self._markup, cost / listed)
        elif cost and not self._model.cost(1, 1):
            self._dearest = max(self._dearest, cost)
        self._trusted = self._trusted or not reply.withheld
        return cost


class Planned(NamedTuple):
    """One call that is not cached yet."""

    key: str
    input_tokens: int
    output_tokens: int
    cost: float | None
    cost_at_limit: float | None


def plan(request: Request) -> Planned:
    """The tokens and the cost that a request is expected to take."""
    text = request.prompt + (canonical(request.schema) if request.schema else "")
    tokens = len(text) // CHARS_PER_TOKEN + 8
    reply = min(request.max_tokens, TYPICAL_REPLY_TOKENS)
    costs = (_cost(request.model, tokens, output) for output in (reply, request.max_tokens))
    return Planned(request.key, tokens, reply, *costs)


def _cost(model: Model, input_tokens: int, output_tokens: int) -> float | None:
    # Where a service caches prompts unasked, a new one is billed as a write.
    written = input_tokens if model.cache_write_price else 0
    cost = model.cost(input_tokens, output_tokens, written_tokens=written)
    if not cost or model.service_tier != "flex":
        return cost
    url = model.base_url or PROVIDERS["openai"].url
    return cost * (PROVIDERS.get(model.provider) or provider_at(url)).flex_share


@dataclass(frozen=True)
class Estimate:
    """What a live run would buy, less what is cached. Print it for a sentence.

    Attributes:
        calls: The number of distinct model calls.
        input_tokens: Their prompts, at four characters a token.
        output_tokens: Their replies, at up to 300 tokens each.
        cost: In USD, or None if a model's price is unknown.
        cost_at_limit: The same if every reply runs to its token limit, which is nearer the truth
            for a reasoning model.
    """

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    cost_at_limit: float | None

    @classmethod
    def of(cls, planned: Iterable[Planned]) -> "Estimate":
        """The sum of these calls. One that several runs share counts once."""
        calls = {call.key: call for call in planned}.values()
        priced = all(call.cost is not None for call in calls)
        return cls(
            calls=len(calls),
            input_tokens=sum(call.input_tokens for call in calls),
            output_tokens=sum(call.output_tokens for call in calls),
            cost=sum(call.cost or 0.0 for call in calls) if priced else None,
            cost_at_limit=sum(call.cost_at_limit or 0.0 for call in calls) if priced else None,
        )

    def __str__(self) -> str:
        cost = f"Cost unknown: give {_price_options()}, or state it in the model's profile."
        if self.cost is not None:
            cost = (
                f"About ${self.cost:,.2f}, or ${self.cost_at_limit:,.2f} if every reply runs to "
                "its token limit."
            )
        return (
            f"{self.calls:,} uncached calls, about {self.input_tokens:,} input and "
            f"{self.output_tokens:,} output tokens. {cost}"
        )
