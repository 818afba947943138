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
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fsra.errors import BudgetExceeded, InputError, option
from fsra.files import canonical, digest, write_text
from fsra.llm.credentials import OWN_FOLDER
from fsra.llm.faults import Fault
from fsra.llm.model import Model, is_foreign
from fsra.llm.providers import Provider, price_share, provider_at
from fsra.llm.request import CHARS_PER_TOKEN, Reply, Request

FIRST_CAP = 1  # USD, where the kit must suggest one
TYPICAL_REPLY_TOKENS = 300
MOST_TOKENS = 32_768  # what a reasoning model may need: the most that a limit is raised to
_LIMITS_FORMAT = 1
_HEADROOM = 2  # times the largest output or bill so far, where nothing else bounds the next


def price_options() -> str:
    """How the user gives a price, where they are."""
    flag = "--price INPUT OUTPUT"
    names = dict.fromkeys(option(name, flag=flag) for name in ("input_price", "output_price"))
    return f"{' and '.join(names)} in USD per million tokens"


def _ask_for_cap() -> str:
    return (
        f"A live run then needs a cap in USD, such as {option('max_cost', FIRST_CAP)}. "
        f"{option('dry_run', True)} estimates the cost."
    )


@dataclass
class Charge:
    """One attempt's cost. It stays at the worst case unless the server says what it really was."""

    amount: float | None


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
        price = price_options()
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

    @contextmanager
    def reserve(self, worst: Callable[[], float | None]) -> Iterator[Charge]:
        """Wait until the worst case fits under the cap. It is asked for again after each wait."""
        with self._changed:
            while True:
                charge = Charge(worst())
                held = charge.amount or 0.0
                if held and self.cap is None:
                    raise BudgetExceeded(f"The server has billed {self}. {_ask_for_cap()}")
                if self.cap is None or not held or self.spent + sum(self._held) + held <= self.cap:
                    break
                if not self._held:
                    raise BudgetExceeded(
                        f"Stopped at {self}: the next call could cost up to ${held:.4f} "
                        f"and pass the cap of ${self.cap:g}. Every reply so far is cached. Raise "
                        f"{option('max_cost')} and run again to resume."
                    )
                self._changed.wait()
            self._held.append(held)
        try:
            yield charge
        finally:
            with self._changed:
                self._held.remove(held)
                if charge.amount is None:
                    self.unpriced += 1
                else:
                    self.spent += charge.amount
                self._changed.notify_all()

    def __str__(self) -> str:
        if self.cap is not None and self.spent > self.cap:
            return f"${self.spent:.4f}, which is over the cap"
        if not self.unpriced:
            return f"${self.spent:.4f}"
        return f"${self.spent:.4f} + unknown" if self.spent else "cost unknown"


class TokenLimits:
    """The room that one model needs under one sampling, so that a rerun need not pay to learn it.

    It is kept in the folder `appetites` of the `cache`, if there is one. Delete that to start anew.
    """

    def __init__(self, model: Model, cache: Path | None) -> None:
        name = digest([model.identity, dict(model.sampling)])[:16]
        self._path = cache / "appetites" / f"{name}.json" if cache else None
        self._raised: dict[int, int] = {}  # the limit to send in place of each that was too low
        self.longest_overrun = 0  # the most output that was billed for a call with a lower limit
        self._lock = threading.Lock()
        if self._path:
            self._load(self._path)

    def limit_for(self, asked: int) -> int:
        """The limit to send in place of the one that a request asks for."""
        return self._raised.get(asked, asked)

    def raise_limit(self, asked: int, limit: int) -> None:
        """Remember that requests with the limit `asked` need this higher one."""
        with self._lock:
            self._raised[asked] = max(limit, self.limit_for(asked))
            self._save()

    def note_output(self, tokens: int, limit: int) -> None:
        """Remember a bill for more tokens than the limit allowed."""
        with self._lock:
            if tokens > max(limit, self.longest_overrun):
                self.longest_overrun = tokens
                self._save()

    def _load(self, path: Path) -> None:
        with suppress(OSError, ValueError, KeyError, TypeError):  # it can all be learnt again
            kept = json.loads(path.read_bytes())
            if kept["format"] == _LIMITS_FORMAT:
                self._raised = {int(asked): int(limit) for asked, limit in kept["raised"]}
                self.longest_overrun = int(kept["longest_overrun"])

    def _save(self) -> None:
        kept = {
            "format": _LIMITS_FORMAT,
            "raised": sorted(self._raised.items()),
            "longest_overrun": self.longest_overrun,
        }
        if self._path:
            with suppress(InputError):  # a full disk must not cost the reply in hand
                write_text(self._path, json.dumps(kept))


class Meter:
    """Reserves each attempt's worst case, and raises it when a bill shows that it was too low."""

    def __init__(
        self, model: Model, budget: Budget, limits: TokenLimits, service: Provider
    ) -> None:
        self._model, self._budget, self._limits = model, budget, limits
        self._thinks_apart = service.thinks_apart
        self._markup = 1.0  # the most that a stated cost has been, over that at our prices
        self._dearest = 0.0  # the most that was billed for a call that we took to be free
        self._trusted = not (model.cost(1, 1) or service.domain)
        self._trial = threading.Lock()

    def _worst(self, most_input: int, limit: int) -> float | None:
        if self._dearest:
            return _HEADROOM * self._dearest
        overrun = self._limits.longest_overrun
        if limit and (self._thinks_apart or overrun):
            room = min(MOST_TOKENS, self._model.context or MOST_TOKENS)
            limit = max(limit, room, _HEADROOM * overrun)
        cost = self._model.cost(most_input, limit, written_tokens=most_input)
        return None if cost is None else cost * self._markup

    @contextmanager
    def _alone_at_first(self) -> Iterator[None]:
        """Paid calls go one at a time until a bill has shown how this model is charged."""
        with self._trial:
            if not self._trusted:
                yield
                return
        yield

    @contextmanager
    def attempt(self, most_input: int, limit: int, go_on: Callable[[], None]) -> Iterator[Charge]:
        """Wait for room under the cap. `go_on` may then still raise, at no cost."""
        worst_now = partial(self._worst, most_input, limit)
        with self._alone_at_first(), self._budget.reserve(worst_now) as charge:
            worst = charge.amount
            charge.amount = 0.0
            go_on()
            charge.amount = worst
            try:
                yield charge
            except Fault as fault:
                if not fault.maybe_billed:
                    charge.amount = 0.0
                raise

    def settle(self, charge: Charge, reply: Reply, limit: int) -> None:
        """Charge what the reply cost. If it does not say, the worst case stands."""
        cost = reply.cost(self._model)
        self._limits.note_output(reply.usage.get("completion_tokens", 0), limit)
        if cost is not None:
            charge.amount = cost
            if listed := reply.listed_cost(self._model):
                self._markup = max(self._markup, cost / listed)
            elif not self._model.cost(1, 1):
                self._dearest = max(self._dearest, cost)
        self._trusted = self._trusted or not reply.withheld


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
    return Planned(
        key=request.key,
        input_tokens=tokens,
        output_tokens=reply,
        cost=_cost(request.model, tokens, reply),
        cost_at_limit=_cost(request.model, tokens, request.max_tokens),
    )


def _cost(model: Model, input_tokens: int, output_tokens: int) -> float | None:
    # Where a service caches prompts unasked, a new one is billed as a write.
    written = input_tokens if model.cache_write_price else 0
    cost = model.cost(input_tokens, output_tokens, written_tokens=written)
    provider = model.provider or (provider_at(model.base_url).name if model.base_url else "openai")
    return None if cost is None else cost * price_share(provider, model.service_tier)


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
        cost = f"Cost unknown: give {price_options()}, or state it in the model's profile."
        if self.cost is not None:
            cost = (
                f"About ${self.cost:,.2f}, or ${self.cost_at_limit:,.2f} if every reply runs to "
                "its token limit."
            )
        return (
            f"{self.calls:,} uncached calls, about {self.input_tokens:,} input and "
            f"{self.output_tokens:,} output tokens. {cost}"
        )
