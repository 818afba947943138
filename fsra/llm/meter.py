"""What one model's attempts may cost, and what they did cost."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from fsra.llm.appetite import Appetite
from fsra.llm.faults import Fault
from fsra.llm.profile import Model
from fsra.llm.request import Reply
from fsra.llm.spend import Budget, Charge

HEADROOM = 2  # times the longest output of a model whose thinking the limit does not bound


class Meter:
    """Reserves each attempt's worst case, and raises it when a bill shows that it was too low."""

    def __init__(self, model: Model, budget: Budget, appetite: Appetite) -> None:
        budget.check_priced(model)
        self._model, self._budget, self._appetite = model, budget, appetite
        self._markup = 1.0  # the most that a stated cost has been, over that at our prices
        self._trusted = budget.cap is None or not model.cost(1, 1)
        self._trial = threading.Lock()

    def _worst(self, most_input: int, limit: int) -> float | None:
        most_output = max(limit, HEADROOM * self._appetite.longest_overrun)
        cost = self._model.cost(most_input, most_output, written_tokens=most_input)
        return None if cost is None else cost * self._markup

    @contextmanager
    def _alone_at_first(self) -> Iterator[None]:
        """Under a cap, calls go one at a time until a bill has shown how this model is charged."""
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
        self._trusted = self._trusted or not reply.withheld
