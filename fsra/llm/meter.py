"""What one model's attempts may cost, and what they did cost."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from fsra.llm.appetite import Appetite
from fsra.llm.faults import Fault
from fsra.llm.profile import Model
from fsra.llm.providers import Provider
from fsra.llm.request import Reply
from fsra.llm.spend import Budget, Charge

HEADROOM = 2  # times the largest output or bill so far, where nothing else bounds the next
MOST_TOKENS = 32_768  # what a reasoning model may need: the most that a limit is raised to


class Meter:
    """Reserves each attempt's worst case, and raises it when a bill shows that it was too low."""

    def __init__(self, model: Model, budget: Budget, appetite: Appetite, service: Provider) -> None:
        self._model, self._budget, self._appetite = model, budget, appetite
        self._thinks_apart = service.thinks_apart
        self._markup = 1.0  # the most that a stated cost has been, over that at our prices
        self._dearest = 0.0  # the most that was billed for a call that we took to be free
        self._trusted = not (model.cost(1, 1) or service.domain)
        self._trial = threading.Lock()

    def _worst(self, most_input: int, limit: int) -> float | None:
        if self._dearest:
            return HEADROOM * self._dearest
        overrun = self._appetite.longest_overrun
        if limit and (self._thinks_apart or overrun):
            room = min(MOST_TOKENS, self._model.context or MOST_TOKENS)
            limit = max(limit, room, HEADROOM * overrun)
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
        self._appetite.note_output(reply.usage.get("completion_tokens", 0), limit)
        if cost is not None:
            charge.amount = cost
            if listed := reply.listed_cost(self._model):
                self._markup = max(self._markup, cost / listed)
            elif not self._model.cost(1, 1):
                self._dearest = max(self._dearest, cost)
        self._trusted = self._trusted or not reply.withheld
