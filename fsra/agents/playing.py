"""What every kind of agent offers to a run, and which conventions it plays under."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

from fsra.errors import NotRecorded
from fsra.llm.client import Batch, Client
from fsra.llm.profile import CONVENTIONS, Model
from fsra.market import Decision, Window

Then = Callable[[Decision], None]


class Player(Protocol):
    """An agent's way through the days of one run. A view is one asset's, or a basket's."""

    @property
    def lack(self) -> str:
        """Why no decision came."""

    @property
    def records(self) -> Collection[str]:
        """The keys of what it used from the store, other than replies."""

    def decide(self, view: Any, then: Then) -> None: ...


@runtime_checkable
class ModelStrategy(Protocol):
    """An agent with its model. It says what it needs, so that one runner serves every kind."""

    @property
    def agent(self) -> Any: ...

    @property
    def model(self) -> Model: ...

    @property
    def client(self) -> Client: ...

    @property
    def repeat(self) -> int: ...

    @property
    def settings(self) -> dict[str, Any]:
        """Everything but the data that decides its requests."""

    @property
    def note(self) -> str:
        """What a reader of its results should know."""

    @property
    def role_names(self) -> set[str]: ...

    @property
    def reads_news(self) -> bool: ...

    @property
    def earlier_windows(self) -> list[Window]:
        """Those whose news it reads before the run's own."""

    def expected_calls(self, days: int) -> int: ...

    def player(self, batch: Batch, views: Sequence[Any]) -> Player: ...

    def __call__(self, view: Any) -> Decision: ...


def no_reply(model: Model, role: str, view: Any) -> str:
    return f"No reply of {model.name} is recorded for the role {role} on {view.day}."


def conventions_of(model: Model) -> dict[str, int]:
    """The entry in a run's settings. Runs under conventions 1 were listed without one."""
    return {"conventions": model.follows} if model.follows > 1 else {}


def alternatives(trader: Any) -> list[ModelStrategy]:
    """The trader under each of the conventions that its profile leaves open, newest first."""
    if trader.model.conventions is not None:
        return [trader]
    older = (replace(trader.model, conventions=n) for n in reversed(CONVENTIONS[:-1]))
    return [trader, *(replace(trader, model=model) for model in older)]


def replies_held(trader: ModelStrategy, view: Any) -> int:
    """How many of the replies that lead to a decision are in the store."""
    client = trader.client.replaying()
    batch = Batch(client)
    trader.player(batch, [view]).decide(view, lambda decision: None)
    batch.drain()
    return client.hits


def decide_now(trader: ModelStrategy, view: Any) -> Decision:
    """One day's decision, in a batch of its own."""
    if len(choices := alternatives(trader)) > 1:
        trader = max(choices, key=lambda choice: replies_held(choice, view))
    batch = Batch(trader.client, expected=trader.expected_calls(1))
    decisions: list[Decision] = []
    player = trader.player(batch, [view])
    player.decide(view, decisions.append)
    batch.drain()
    if not decisions:
        raise NotRecorded(f"{player.lack} Give the client a base_url to call the model.")
    return decisions[0]
