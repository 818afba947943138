"""What every kind of agent offers to a run, and which conventions it plays under."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

from fsra.errors import NotRecorded
from fsra.llm.batch import Batch
from fsra.llm.client import Client
from fsra.llm.model import CONVENTIONS, Model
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


def _play(trader: ModelStrategy, view: Any, client: Client) -> Decision | str:
    """One day's decision, or else what it lacks."""
    batch = Batch(client, expected=trader.expected_calls(1))
    decisions: list[Decision] = []
    player = trader.player(batch, [view])
    player.decide(view, decisions.append)
    batch.drain()
    return decisions[0] if decisions else player.lack


def replies_held(trader: ModelStrategy, view: Any) -> int:
    """How many of the replies that lead to a decision are in the store."""
    client = trader.client.replaying()
    _play(trader, view, client)
    return client.hits


def decide_now(trader: ModelStrategy, view: Any) -> Decision:
    """One day's decision, in a batch of its own. Older conventions only replay."""
    if len(choices := alternatives(trader)) > 1:
        held = max(choices, key=lambda choice: replies_held(choice, view))
        if isinstance(_play(held, view, trader.client.replaying()), Decision):
            trader = held
    found = _play(trader, view, trader.client)
    if isinstance(found, str):
        raise NotRecorded(f"{found} Give the client a base_url to call the model.")
    return found
