"""An OpenAI-compatible address on this computer, through which outside agents call their model.

Clients find it in the environment, where stand-ins also hide the user's keys. It listens on
loopback, under a path that other users cannot guess, and answers only during a `Session`.

A session also watches this process's connections, and stops those to a model service. It cannot
see those of a subprocess or of compiled code, nor where one goes through a proxy.
"""

from __future__ import annotations

import gc
import json
import os
import secrets
import socket
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, ClassVar, NoReturn
from urllib.parse import urlsplit

from fsra.errors import FsraError, InputError, ModelError
from fsra.llm.credentials import HIDDEN, exported, variable
from fsra.llm.model import Model
from fsra.llm.providers import OPENAI_KEY, OPENAI_URL, PROVIDERS, THIS_MACHINE, provider_at
from fsra.llm.relay import Relayed, as_stream
from fsra.llm.request import Reply

_NO_KEY = "sk-held-by-fsra"
_NO_UPLOADS = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}
_ENVIRON, _PLAIN = os.environ, type(os.environ)
_MOST_TRIES, _MOST_REFUSALS = 5, 100  # of one request, and of all, in a session that has failed
_PORTS = {"http": 80, "https": 443}
_SDKS = ("openai", "anthropic", "groq")
_IDLE = (
    "After `fsra.bridge()`, fsra answers a model call only while a strategy that it runs is "
    "deciding a day. Make other calls, and run live commands, from another shell or kernel."
)


class _Halt(BaseException):
    """Ends an agent that keeps calling after a failure. Its `except Exception` lets this pass."""


class Session:
    """The calls that an agent makes for one answer. The first that fails is the last.

    Args:
        team: The model that plays those that the agent names.
        answer: Gives a request's reply, or raises. It is called in several threads at once.
        base_url: Where the kit itself sends the calls, if not to the model's own address.
        repeat: The number of the repeat, from 0.
        about: Names the run and the day.

    Attributes:
        asked: Each request by its key, in the order of arrival.
        replies: Those that reached the agent, by key.
        error: The first failure, which the agent may have swallowed.
        refusals: How often each request has been refused since.
        hosts: The other computers that the agent looked up.
    """

    def __init__(
        self,
        team: Model,
        answer: Callable[[Relayed], Reply],
        base_url: str | None = None,
        repeat: int = 0,
        about: str = "",
    ) -> None:
        self.team, self.answer = team, answer
        self.models = [team, *team.roles.values()]
        self._base_url, self._repeat, self._about = base_url, repeat, about
        self.asked: dict[str, Relayed] = {}
        self.replies: dict[str, Reply] = {}
        self.error: Exception | None = None
        self.refusals = Counter[object]()
        self.hosts: set[str] = set()
        self._equal = Counter[str]()
        self._allowed: set[tuple[str, Any]] = set()
        self._lock = threading.Lock()

    @contextmanager
    def open(self) -> Iterator[None]:
        """Take this block's calls. It ends with the first one's error, whatever the agent did."""
        try:
            with _server().serving(self):
                yield
        except (Exception, _Halt, BaseExceptionGroup):
            if self.error is None:
                raise
        if self.error:
            raise self.error from None
        if self.asked.keys() - self.replies.keys():  # a replay would give it what it never saw
            raise ModelError(
                "The agent stopped waiting for a reply, so its decision could not be replayed. "
                "Raise its timeout, or have it wait for each call, and run again to resume."
            )

    def number(self, path: str, body: dict[str, Any], is_retry: bool) -> Relayed:
        """The request for a body. Equal ones get replies of their own, but a retry does not."""
        if self.error:
            raise self.error
        try:
            request = Relayed.of(path, body, self.team, self._repeat, self._about)
        except FsraError:
            raise
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"The agent's request is not in OpenAI's format: {error}.") from None
        with self._lock:
            if not (is_retry and self._equal[request.key]):
                self._equal[request.key] += 1
            if nth := self._equal[request.key] - 1:
                request = replace(request, nth=nth)
            self.asked[request.key] = request
        return request

    def check_connection(self, host: str, port: Any, is_bridge: bool) -> None:
        """Refuse a connection to a model service, and end an agent that will not give up."""
        if not is_bridge and not self._is_service(host, port):
            return
        refused = [*self.refusals.values()]
        if max(refused, default=0) >= _MOST_TRIES or sum(refused) >= _MOST_REFUSALS:
            raise _Halt
        if not is_bridge:
            self.refusals[host] += 1
            self.error = self.error or ModelError(
                f"The agent tried to call a model at {host}:{port} by itself, outside the cache "
                "and the cap, and was stopped. Make its client an OpenAI one with no address of "
                "its own, and name the service in the model's profile. In Python, call "
                "`fsra.bridge()` before the client is made."
            )
            raise ConnectionRefusedError(str(self.error))

    def _is_service(self, host: str, port: Any) -> bool:
        if (place := _place(host, port)) in self._allowed:
            return False
        urls = [self._base_url, variable(OPENAI_URL), *_addresses_of_clients()]
        urls += [model.address for model in self.models]
        urls += [PROVIDERS[name].url for name in ("ollama", "lmstudio")]  # ports of their own
        known = (urlsplit(url) for url in urls if url)
        places = {_place(own.hostname, own.port or _PORTS.get(own.scheme)) for own in known}
        if place in places or provider_at(f"//{host}").url:
            return True
        self._allowed.add(place)
        return False


def _place(host: str | None, port: Any) -> tuple[str, Any]:
    return "localhost" if host in THIS_MACHINE else str(host).lower(), str(port)


def _addresses_of_clients() -> list[str]:
    """Where the live clients of model SDKs point. An async connection shows no trace of its own."""
    sdks = filter(None, map(sys.modules.get, _SDKS))
    kinds = tuple(getattr(sdk, name, ()) for sdk in sdks for name in ("Client", "AsyncClient"))
    clients = (own for own in gc.get_objects() if issubclass(type(own), kinds))
    return [str(getattr(client, "base_url", "")) for client in clients]


class _Handler(BaseHTTPRequestHandler):
    """Each call has a connection of its own, which shows the order in which they were made."""

    server: _Server
    timeout = 60
    disable_nagle_algorithm = True

    def _own_path(self) -> str | None:
        """The path below the base URL, or None after turning a stranger away."""
        prefix = self.server.prefix
        if secrets.compare_digest(self.path[: len(prefix)].encode(), prefix.encode()):
            return urlsplit(self.path).path.removeprefix(prefix)
        self.send_error(404)
        return None

    def do_GET(self) -> None:
        session, path = self.server.session, self._own_path()
        if session and path == "/models":
            names = [session.team.asked_as, *session.team.roles]
            self._send(json.dumps({"data": [{"id": name, "object": "model"} for name in names]}))
        elif path is not None:
            self._refuse(f"fsra does not answer GET {path}.")

    def do_POST(self) -> None:
        session, path = self.server.session, self._own_path()
        if path is None:
            return
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if session is None:
            return self._refuse(_IDLE)
        try:
            body = {}
            with suppress(ValueError):  # an upload is refused for its path
                body = json.loads(raw)
            earlier, own = self.server.turns[self.request]
            earlier.wait(1)  # so `asyncio.gather` numbers equal requests alike in each run
            is_retry = self.headers.get("X-Stainless-Retry-Count", "0") != "0"
            request = session.number(path, body, is_retry)
            own.set()
            reply = session.answer(request)
            text, kind = reply.body, "application/json"
            if body.get("stream"):
                text = as_stream(path, text, body.get("stream_options") or {})
                kind = "text/event-stream"
        except Exception as error:
            session.error = session.error or error
            session.refusals[raw] += 1
            return self._refuse(str(session.error))
        if not self._has_hung_up():
            session.replies[request.key] = reply
            self._send(text, kind)

    def _has_hung_up(self) -> bool:
        self.request.setblocking(False)
        try:
            return not self.request.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        finally:
            self.request.settimeout(self.timeout)

    def _refuse(self, message: str) -> None:
        """With status 400, which no client tries again."""
        self._send(json.dumps({"error": {"message": message, "type": "fsra"}}), status=400)

    def _send(self, text: str, kind: str = "application/json", status: int = 200) -> None:
        content = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: Any) -> None:
        pass


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.prefix = f"/{secrets.token_hex(16)}/v1"
        self.url = f"http://127.0.0.1:{self.port}{self.prefix}"
        # By connection, what is set once the one before it has its number, and once it has its own.
        self.turns: dict[Any, tuple[threading.Event, threading.Event]] = {}
        self._numbered = threading.Event()
        self._numbered.set()
        self._sessions: list[Session] = []  # a strategy may run another, or share an executor
        self._before: dict[str, str | None] = {}
        self._lock = threading.Lock()

    @property
    def session(self) -> Session | None:
        return next(reversed(self._sessions), None)

    @contextmanager
    def serving(self, session: Session) -> Iterator[None]:
        """Give a session the calls of this block, and the environment its stand-ins."""
        with self._lock:
            values = _stand_ins(session.models)
            self._before = {name: os.environ.get(name) for name in values} | self._before
            self._sessions.append(session)
            _Holding.names = set()
            os.environ.update(values)
            _Holding.names = self._before.keys() - {"no_proxy", "NO_PROXY"}
            _ENVIRON.__class__ = _Holding
        try:
            yield
        finally:
            with self._lock:
                self._sessions.remove(session)
                if not self._sessions:
                    _ENVIRON.__class__ = _PLAIN
                    _restore(self._before)
                    self._before = {}

    def process_request(self, request: Any, client_address: Any) -> None:
        earlier, self._numbered = self._numbered, threading.Event()
        self.turns[request] = earlier, self._numbered
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self.turns.pop(request)[1].set()
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        pass  # a client that hangs up is the session's to report

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Show the session each connection but the kit's own, whose threads bear its name."""
        if event not in ("socket.getaddrinfo", "socket.connect") or not (session := self.session):
            return
        address = arguments[1] if event == "socket.connect" else arguments
        if not isinstance(address, tuple) or threading.current_thread().name.startswith("fsra-"):
            return
        host = address[0].decode() if isinstance(address[0], bytes) else address[0]
        if host:
            is_bridge = _place(host, address[1]) == _place("localhost", self.port)
            session.check_connection(host, address[1], is_bridge)
            if event == "socket.getaddrinfo" and host not in THIS_MACHINE:
                session.hosts.add(host)


@cache
def _server() -> _Server:
    server = _Server()
    threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
    sys.addaudithook(server.audit)
    if hasattr(os, "register_at_fork"):  # a child has none of this process's threads
        os.register_at_fork(after_in_child=_server.cache_clear)
    return server


class _Holding(_PLAIN):  # type: ignore[misc,valid-type]
    """The environment in a session, where `load_dotenv(override=True)` must not undo a stand-in.

    That would give an agent the real key and address, and the kit a key meant for another server.
    """

    names: ClassVar[set[str]] = set()

    def __setitem__(self, name: str, value: str) -> None:
        if name not in self.names:
            super().__setitem__(name, value)


def _stand_ins(models: Iterable[Model]) -> dict[str, str]:
    """The variables that point clients at the bridge. The kit keeps the user's keys and address."""
    keys = {own.key_variable for own in PROVIDERS.values()} | {own.api_key_env for own in models}
    values = dict.fromkeys([OPENAI_KEY, *filter(variable, keys)], _NO_KEY)
    values |= dict.fromkeys([OPENAI_URL, "OPENAI_API_BASE"], _server().url)
    HIDDEN.update({(name, value): exported(name) for name, value in values.items()})
    direct = exported("no_proxy") or exported("NO_PROXY")
    if direct != "*" and "127.0.0.1" not in direct.split(","):  # or calls leave through a proxy
        direct = f"{direct},127.0.0.1".lstrip(",")
    return {**values, "no_proxy": direct, "NO_PROXY": direct, **_NO_UPLOADS}


def _restore(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def bridge() -> None:
    """Point every OpenAI client that is made from now on at the kit's cache and cap.

    Call it before an agent makes its clients, and run the agent's function like any strategy. The
    clients get a stand-in for your key, and work only while the kit runs the agent. An agent that
    is named as "agent.py:decide" needs no such call. Subprocesses inherit the stand-in, so that
    an agent's workers cannot spend outside the cap.
    """
    if _server().session is None:
        os.environ.update(_stand_ins(()))


def is_bridged() -> bool:
    """Whether clients that are made now would call the kit."""
    return os.environ.get(OPENAI_KEY) == _NO_KEY


@contextmanager
def loading(file: object) -> Iterator[None]:
    """While an agent's file is run, its clients are pointed at the kit, and may not call yet."""

    def refuse(request: Relayed) -> NoReturn:
        raise InputError(
            f"{file} calls a model as it is loaded. Move that call into the function that decides, "
            'or under `if __name__ == "__main__":`.'
        )

    with Session(Model("any"), refuse).open():
        yield
