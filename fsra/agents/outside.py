"""Someone's own agent: a function of a view that makes its own OpenAI calls.

Each day it runs in a `Session` of the bridge, which answers from the kit's store under its cap.
Nothing tells such a function from a plain strategy until it makes a call. So every function is run
under a `Watch`, and one that calls is run again from the start, as an `Outside` agent.
"""

from __future__ import annotations

import inspect
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from fsra.agents.trader import Asking, BaseAgent, Call, Day, Trader
from fsra.errors import FsraError, InputError, NotRecorded, warn
from fsra.llm.bridge import Session
from fsra.llm.model import Model
from fsra.llm.relay import Relayed
from fsra.llm.request import Reply
from fsra.market import Decision, as_decision
from fsra.protocol import FULL

if TYPE_CHECKING:
    import asyncio

Function = Callable[[Any], Any]
_running: dict[tuple[Any, ...], _Runner] = {}  # a forward test takes turns among its runs


@dataclass(frozen=True, eq=False)
class Outside(BaseAgent):
    """An agent that calls a model by itself, with the openai client or anything built on it.

    The lab's model answers whichever model it names, and the agent chooses the sampling. Equal
    requests that several threads send at once may swap replies in a replay: give each a `seed`.
    A lab makes one of these from any function that calls a model, so you need it only for `fresh`.

    Args:
        function: Takes a view and returns a decision, like any strategy. It may be async.
        fresh: Whether `function` takes nothing and builds that function, which is then done for
            each run. An agent with a memory needs this, unless it is named as "agent.py:decide".
        name: Its name in tables. The default is the function's.
    """

    function: Callable[..., Any]
    fresh: bool = False
    name: str = ""
    variant: str = FULL
    prompts: str | Path | None = None
    source: str = ""  # its file's name, as in "agent.py:decide"
    code: str = ""  # a hash of that file and its modules, which tells two of one name apart
    first_prompt: list[str] = field(default_factory=list)  # what it asked under a `Watch`
    trades = "either"
    allows_trials = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"{self.function!r} is not a function. Give a function of a view.")
        object.__setattr__(self, "name", self.name or name_of(self.function))

    def settings(self, trader: Trader) -> dict[str, Any]:
        """The agent and its models. Its code decides all else."""
        roles = {name: model.identity for name, model in trader.model.roles.items()}
        named = {"outside": self.source or self.name} | ({"code": self.code} if self.code else {})
        return {**named, "model": trader.model.identity, "roles": roles}

    def calls_a_day(self, assets: int) -> int:
        """It does not say, so none is expected."""
        return 0

    def decide(self, day: Day) -> Asking[Decision]:
        """One day. It yields no request, since it waits for each reply itself."""
        yield from ()
        view, trader, batch = day.view, day.trader, day.batch
        symbols = view if isinstance(view, Mapping) else None
        asset = " ".join(symbols) if symbols else view.asset
        about = f"{self.name}, {asset}, {view.day}, repeat {trader.repeat}"
        try:
            with batch.answering() as reply_to:

                def answer(request: Relayed) -> Reply:
                    if reply := reply_to(request):
                        return reply
                    raise _Lacking(request)

                session = Session(trader.model, answer, batch.client.base_url, trader.repeat, about)
                with session.open():
                    found = self._runner(trader, asset, view.elapsed).ask(view)
        except _Lacking as lack:
            if not batch.dry_run:
                raise NotRecorded(_lacked(lack.args[0], session, day)) from None
            warn(
                f"The estimate for {self.name} is a floor: it counts the first new call of each "
                "day, since the rest depend on replies. Run a day under a cap to see the cost."
            )
            found = None
        self._check(session)
        decision = as_decision(found, view.day, symbols)
        return replace(decision, calls=_calls(session))

    def _runner(self, trader: Trader, asset: str, elapsed: int) -> _Runner:
        run = self.source, self.code, self.name, trader.model.label, trader.repeat, asset
        if elapsed == 0 or run not in _running:
            _running[run] = _Runner(self.function() if self.fresh else self.function)
        return _running[run]

    def _check(self, session: Session) -> None:
        prompts = [request.prompt for request in session.asked.values()]
        if prompts and self.first_prompt and self.first_prompt.pop() not in prompts:
            raise InputError(
                f"{self.name} asks otherwise when it starts again, so it has a memory or reads the "
                'clock. Name it as "agent.py:decide", or give fsra.Outside(build, fresh=True), '
                "where build() makes it anew. Each run then starts clean."
            )
        for host in sorted(session.hosts):
            warn(
                f"{self.name} reaches {host} by itself. What it reads there is neither cached nor "
                "held to the day, so it may see the future."
            )


class _Lacking(Exception):
    """A replay has no reply to this request."""


def _lacked(request: Relayed, session: Session, day: Day) -> str:
    name = request.model.name
    unused = (
        own for own in day.batch.client.store.of_model(name) if own["key"] not in session.replies
    )
    lack = f"No reply of {name} is recorded for call {len(session.replies) + 1} on {day.view.day}."
    return f"{lack} {request.change_from(unused)}".strip()


def _calls(session: Session) -> dict[str, Call]:
    """Shortest first, which is a conversation's order and does not depend on timing."""
    answered = (session.asked[key] for key in session.replies)
    calls = {}
    for number, own in enumerate(sorted(answered, key=lambda r: (len(r.prompt), r.key)), start=1):
        # A prompt may hold licensed news, so a trace hides it as it hides that.
        role, inputs = f"call {number}", {"news": own.prompt}
        calls[role] = Call(role, (), "{news}", inputs, own, session.replies[own.key])
    return calls


class _Runner:
    """Calls one run's function. An async one keeps one event loop, as its clients expect."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def ask(self, view: Any) -> Any:
        _keep_first_calls_in_order()
        # Jupyter's own thread runs an event loop, under which an agent could start none.
        with _as_module(self._function):
            return _beside().submit(self._call, view).result() if _in_loop() else self._call(view)

    @cached_property
    def _events(self) -> asyncio.Runner:
        import asyncio

        events = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        weakref.finalize(self, events.get_loop().close)
        return events

    def _call(self, view: Any) -> Any:
        answer = self._function(view)
        if not inspect.iscoroutine(answer):
            return answer
        try:
            return self._events.run(answer)
        except BaseException:
            self._events.close()  # which cancels the tasks that it left
            del self._events
            raise


def _keep_first_calls_in_order() -> None:
    """A new async client of openai's asks a thread for the platform's name before each first call.

    That shuffles the calls of an `asyncio.gather`, and equal ones would swap replies in a replay.
    """
    sdk: Any = sys.modules.get("openai._base_client")
    in_thread = getattr(sdk, "asyncify", None)
    if in_thread is None or in_thread.__module__ == __name__:
        return

    async def platform() -> Any:
        return sdk.get_platform()

    sdk.asyncify = lambda work: platform if work is sdk.get_platform else in_thread(work)


@contextmanager
def _as_module(function: Function) -> Iterator[None]:
    """A file that was run is in no module, where LangGraph and pydantic look for its type hints."""
    names = getattr(function, "__globals__", {})
    module = ModuleType(names.get("__name__", __name__))
    if is_new := sys.modules.setdefault(module.__name__, module) is module:
        vars(module).update(names)
    try:
        yield
    finally:
        if is_new:
            sys.modules.pop(module.__name__, None)


@cache
def _beside() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, thread_name_prefix="agent")


def _in_loop() -> bool:
    import asyncio

    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


def name_of(function: Any) -> str:
    """What tables call a function, or an object that can be called."""
    return str(getattr(function, "__name__", type(function).__name__))


class CallsModel(FsraError):
    """A function that was run as a plain strategy turned out to be an agent.

    Its arguments are the `source` of its `Watch`, and the prompt that it sent, if it got so far.
    """

    def __str__(self) -> str:
        return "The strategy calls a model. Give it as fsra.Outside(function)."


@dataclass(frozen=True)
class Watch:
    """Runs a plain function where it can reach no model, and raises `CallsModel` if it tries.

    Args:
        source: Tells the function from the lab's others.
        team: A model of the lab's, whose key and address are guarded with the usual ones.
        base_url: The lab's endpoint, which is guarded too.
    """

    source: str
    team: Model
    base_url: str | None

    @contextmanager
    def __call__(self, function: Function) -> Iterator[Function]:
        """Gives the function to call within the block."""

        def refuse(request: Relayed) -> NoReturn:
            raise CallsModel(self.source, request.prompt)

        def watched(view: Any) -> Any:
            try:
                answer = function(view)
            except RuntimeError as error:
                if "event loop" in str(error) and _in_loop():
                    raise CallsModel(self.source) from None
                raise
            if inspect.iscoroutine(answer):
                answer.close()
                raise CallsModel(self.source)
            if session.error:
                raise session.error
            return answer

        watched.__name__ = name_of(function)
        session = Session(self.team, refuse, self.base_url)
        with session.open(), _as_module(function):
            yield watched
