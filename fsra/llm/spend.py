"""What a session has spent, and the cap on it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fsra.errors import BudgetExceeded, InputError
from fsra.llm.profile import Model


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

    def check_priced(self, model: Model) -> None:
        if self.cap is not None and model.cost(0, 0) is None:
            raise InputError(
                f"The price of {model.name} is unknown, so a spending cap cannot be kept. Give "
                "--price INPUT OUTPUT in USD per million tokens, or input_price and output_price "
                "in a model profile."
            )

    @contextmanager
    def reserve(self, worst: float | Callable[[], float | None] | None) -> Iterator[Charge]:
        """Wait until `worst` fits under the cap. A function is asked again after each wait."""
        with self._changed:
            while True:
                charge = Charge(worst() if callable(worst) else worst)
                held = charge.amount or 0.0
                if self.cap is None or not held or self.spent + sum(self._held) + held <= self.cap:
                    break
                if not self._held:
                    raise BudgetExceeded(
                        f"Stopped at ${self.spent:.4f}: the next call could cost up to ${held:.4f} "
                        f"and pass the cap of ${self.cap:g}. Every reply so far is cached. Raise "
                        "--max-cost (max_cost in a notebook) and run again to resume."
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
        if not self.unpriced:
            return f"${self.spent:.4f}"
        return f"${self.spent:.4f} + unknown" if self.spent else "cost unknown"
