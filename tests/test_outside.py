"""Agents that make their own OpenAI calls, with the real client, against the stand-in server."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from textwrap import dedent, indent

import openai
import pytest
from fake_server import FakeServer, error, with_tools
from helpers import command

import fsra
from fsra.cli import main
from fsra.errors import BudgetExceeded, InputError, ModelError

KEY = "sk-the-real-key-of-the-user"
DAYS = 8  # of the sample's bull window
HEAD = """\
import asyncio, contextlib, json, os, pydantic
from openai import AsyncOpenAI, OpenAI

client, aclient, memory = OpenAI(), AsyncOpenAI(), []
TOOL = {"name": "price", "parameters": {"type": "object", "properties": {}}}

class Order(pydantic.BaseModel):
    size: float

def say(text, **more):
    messages = [{"role": "system", "content": "Trade."}, {"role": "user", "content": str(text)}]
    return {"model": "gpt-4o", "messages": messages, **more}

def chat(text, to=client, **more):
    return float(to.chat.completions.create(**say(text, **more)).choices[0].message.content)
"""
# Each agent's body, and its calls a day.
AGENTS = {
    "memory": ("memory.append(view.price); memory.append(chat(memory)); return memory[-1]", 1),
    "equal_requests": ("return (chat(view.day) - chat(view.day)) / 2", 2),
    "schema": (
        "reply = client.chat.completions.parse(**say(view.day), response_format=Order)\n"
        "return reply.choices[0].message.parsed.size",
        1,
    ),
    "streamed_tools": (
        """
        asked = say(view.day, tools=[{"type": "function", "function": {**TOOL, "strict": True}}])
        with client.chat.completions.stream(**asked) as stream:
            call = stream.get_final_completion().choices[0].message.tool_calls[0]
        asked["messages"].append({"role": "tool", "tool_call_id": call.id, "content": "1"})
        chunks = client.chat.completions.create(**asked, stream=True)
        return float("".join(chunk.choices[0].delta.content or "" for chunk in chunks))
        """,
        2,
    ),
    "responses": (
        """
        asked = {"model": "o3", "tools": [{"type": "function", **TOOL}], "instructions": "Secret."}
        with client.responses.stream(**asked, input=str(view.day)) as stream:
            call = stream.get_final_response().output[0]
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "1"}
        with client.responses.stream(**asked, input=[result]) as stream:
            return float("".join(e.delta for e in stream if e.type.endswith("text.delta")))
        """,
        2,
    ),
    "async": (
        "asked = (aclient.chat.completions.create(**say([view.day, n])) for n in range(4))\n"
        "return float((await asyncio.gather(*asked))[2].choices[0].message.content)",
        4,
    ),
}
SWALLOWS = "try:\n    return {}\nexcept Exception:\n    return 0"
RETRIES = "while True:\n    with contextlib.suppress(Exception):\n        return {}"


@pytest.fixture
def agent(tmp_path):
    def write(body, name="agent.py", first="", last=""):
        body = indent(dedent(body).strip(), "    ")
        kind = "async def" if "await " in body else "def"
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{first}\n{HEAD}\n{kind} decide(view):\n{body}\n{last}")
        return f"{tmp_path / name}:decide"

    return write


@pytest.fixture
def paid(server, monkeypatch):
    """Makes a live lab whose calls cost $0.0003 each."""
    server.respond = with_tools
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    prices = {"input_price": 1, "output_price": 10, "max_tokens": 50}
    return lambda max_cost=1, **more: fsra.Lab(
        "sample", "fake", max_cost=max_cost, settings=prices, **more
    )


def bull(lab, strategy):
    return lab.run(strategy, regimes="bull")


@pytest.mark.parametrize("name", AGENTS)
def test_an_unchanged_agent_is_recorded_and_replayed(paid, server, agent, name):
    body, calls = AGENTS[name]
    lab = paid()
    run = bull(lab, agent(body)).one()
    assert len(server.requests) == len(run.calls) == lab.client.calls == DAYS * calls
    assert lab.client.budget.spent == pytest.approx(0.0003 * DAYS * calls)
    assert (run.labels.model, server.keys) == ("fake", {f"Bearer {KEY}"})
    assert all(body["model"] == "fake" and "stream" not in body for body in server.requests)
    assert len(set(run.actions)) > 2
    assert bull(fsra.Lab("sample", "fake"), agent(body)).one().actions == run.actions
    assert len(server.requests) == DAYS * calls
    assert "Secret." not in str(list(lab.client.store.scan()))


def test_the_agent_gets_the_reply_that_the_server_gave(paid, server, agent):
    given = []
    server.respond = lambda body, _: given.append(with_tools(body)) or given[-1]
    run = bull(paid(), agent("return chat(view.day)")).one()
    assert list(run.actions) == [float(own["choices"][0]["message"]["content"]) for own in given]
    assert "2025-04-09" not in run.trace(0, show_inputs=False).prompt("call 1")
    assert "[message 2 (user)]\n2025-04-09" in run.trace(0, show_inputs=True).prompt("call 1")


def test_equal_requests_that_are_gathered_keep_their_replies(paid, server, agent, monkeypatch):
    def platform():
        assert "asyncio" not in threading.current_thread().name  # those end in any order
        return "Linux"

    monkeypatch.setattr("openai._base_client.get_platform", platform)
    strategy = agent("""
        asked = (aclient.chat.completions.create(**say(view.day)) for _ in range(3))
        replies = [own.choices[0].message.content for own in await asyncio.gather(*asked)]
        return chat(replies)
    """)
    run = bull(paid(), strategy).one()
    assert bull(fsra.Lab("sample", "fake"), strategy).one().actions == run.actions
    assert len(server.requests) == DAYS * 4


def test_a_function_that_calls_nothing_stays_a_plain_strategy_and_runs_once(paid, agent):
    days = []
    runs = bull(paid(repeats=2), [lambda view: days.append(0) or 0, agent("return chat(1)")]).runs
    assert ([run.labels.model for run in runs], len(days)) == (["", "fake", "fake"], DAYS)
    assert os.environ["OPENAI_API_KEY"] == KEY


def test_each_repeat_starts_with_no_memory_and_has_its_own_replies(paid, server, agent, tmp_path):
    (tmp_path / "notes.py").write_text("days = []")
    body = """
        import notes
        notes.days.append(0)
        return chat(len(notes.days), seed=7) if len(notes.days) > 2 else 0
    """
    runs = bull(paid(repeats=2), agent(body)).runs
    asked = [(body["seed"], body["messages"][1]["content"]) for body in server.requests]
    assert asked == [(seed, str(n)) for seed in (7, 8) for n in range(3, DAYS + 1)]
    assert runs[0].actions != runs[1].actions


@pytest.mark.parametrize(
    "body",
    [
        SWALLOWS.format("chat(view.day)"),
        RETRIES.format("chat(view.day)"),
        RETRIES.format("len((await aclient.chat.completions.create(**say(view.day))).choices)"),
    ],
)
def test_the_cap_stops_an_agent_that_catches_errors_and_nothing_is_bought_twice(
    paid, server, agent, body
):
    strategy = agent(body)
    with pytest.raises(BudgetExceeded):  # the reserve counts each choice
        bull(paid(0.002), agent("return chat(view.day, n=4)", "choices.py"))
    assert not server.requests
    with pytest.raises(BudgetExceeded):
        bull(paid(0.002), strategy)
    assert 0 < 0.0003 * len(server.requests) <= 0.002
    assert {body["max_tokens"] for body in server.requests} == {50}
    bull(paid(), strategy)
    assert len(server.requests) == DAYS


def test_a_busy_server_is_asked_again_and_a_refusal_stops_the_run(paid, server, agent):
    server.respond = lambda body, n: {1: error(503), 3: error(400, "No top_p.")}.get(
        n, with_tools(body)
    )
    with pytest.raises(ModelError, match=r"No top_p.*agent's request"):
        bull(paid(), agent(SWALLOWS.format("chat(view.day, top_p=0.5)")))
    assert len(server.requests) == 3


@pytest.mark.filterwarnings("ignore:fake used up its token limit")
def test_only_the_agent_s_own_limit_cuts_a_reply(paid, server, agent):
    def needs_100(body, _):
        answer = with_tools(body)
        answer["choices"][0]["finish_reason"] = "stop" if body["max_tokens"] > 100 else "length"
        return answer

    server.respond = needs_100
    bull(paid(), agent("return chat(view.day) * chat(view.day, max_tokens=9)"))
    assert [body["max_tokens"] for body in server.requests[:5]] == [50, 200, 9, 200, 9]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("client.responses.create(input='x', previous_response_id='r')", "previous_response_id"),
        ("client.responses.create(input='x', tools=[{'type': 'web_search'}])", "web_search"),
        ("client.responses.create(input=[{'content': [{'file_id': 'f'}]}])", "a file"),
        ("client.embeddings.create(model='e', input='x')", "/embeddings"),
        ("chat('x', max_tokens=-1)", "max_tokens=-1"),
    ],
)
def test_what_no_cap_can_bound_is_refused(paid, server, agent, call, named):
    with pytest.raises(InputError, match=named):
        bull(paid(), agent(SWALLOWS.format(call)))
    assert not server.requests


def test_a_call_while_the_file_is_loaded_is_refused(paid, server, agent):
    with pytest.raises(InputError, match="as it is loaded"):
        bull(paid(), agent("return 0", last="chat(1)"))
    assert not server.requests


@pytest.mark.parametrize("given", [{"temperature": 0}, {"reasoning_effort": "none"}])
def test_a_sampling_option_is_refused_unless_the_agent_sends_it(paid, server, agent, given):
    with pytest.raises(InputError, match=f"{next(iter(given))}=.* is not sent.*agent's calls"):
        bull(paid(**given), agent("return chat(view.day)"))
    run = bull(paid(**given), agent(f"return chat(view.day, **{given})")).one()
    assert all(body.items() >= given.items() for body in server.requests)
    assert bull(fsra.Lab("sample", "fake"), agent(f"return chat(view.day, **{given})")).runs
    assert len(run.calls) == len(server.requests)


def test_the_agent_sees_no_key_and_cannot_change_one(paid, server, agent, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", KEY)
    (tmp_path / ".env").write_text(f"GEMINI_API_KEY={KEY}")
    with FakeServer() as other:
        its = f"OPENAI_API_KEY={KEY}2\nGEMINI_API_KEY={KEY}\nOPENAI_BASE_URL={other.url}\nITS=1"
        load = f"import dotenv, io\ndotenv.load_dotenv(stream=io.StringIO({its!r}), override=True)"
        body = f"assert {KEY!r} not in str([os.environ, client.api_key])\nreturn chat(view.day)"
        bull(paid(api_key_env="MY_KEY"), agent(body, first=load, last="os.environ.pop('ITS')"))
    assert (server.keys, other.requests) == ({f"Bearer {KEY}"}, [])
    os.environ["OPENAI_API_KEY"] = "sk-set-afterwards"
    assert os.environ["OPENAI_API_KEY"] == "sk-set-afterwards"


def test_a_stranger_cannot_spend_through_the_bridge(paid, server):
    def decide(view):
        url = os.environ["OPENAI_BASE_URL"]
        assert url.startswith("http://127.0.0.1:")
        guess = f"{url.rsplit('/', 2)[0]}/v1/chat/completions"
        with pytest.raises(urllib.error.URLError):
            urllib.request.urlopen(guess, json.dumps({"messages": []}).encode())
        clients.append(openai.OpenAI())
        return 0

    clients = []
    bull(paid(), fsra.Outside(decide))
    with pytest.raises(openai.BadRequestError, match="only while"):
        clients[0].responses.create(model="m", input="Late.")
    assert not server.requests


@pytest.mark.parametrize("kind", ["OpenAI", "AsyncOpenAI"])
def test_an_agent_that_goes_around_the_bridge_is_stopped(paid, agent, kind):
    with FakeServer() as other:
        call = f"{kind}(base_url={other.url!r}, max_retries=0).responses.create(input='x')"
        with pytest.raises(ModelError, match="outside the cache and the cap"):
            bull(paid(), agent(RETRIES.format(f"await {call}" if kind != "OpenAI" else call)))
        assert not other.requests


def test_a_reply_that_the_agent_did_not_wait_for_stops_the_run(paid, server):
    asked, left = threading.Event(), threading.Event()
    server.respond = lambda body, _: asked.set() or (left.wait(60) and with_tools(body))

    async def decide(view):
        call = asyncio.ensure_future(openai.AsyncOpenAI().responses.create(input="x"))
        await asyncio.to_thread(asked.wait, 60)
        call.cancel()
        await asyncio.wait([call])
        await asyncio.sleep(0)  # in which the socket is closed
        left.set()
        return 0

    with pytest.raises(ModelError, match="stopped waiting"):
        bull(paid(), decide)


def test_a_miss_shows_the_message_that_changed(paid, server, agent):
    with pytest.raises(BudgetExceeded):
        bull(paid(0.002), agent("return chat(view.day)"))
    (same,) = bull(fsra.Lab("sample", "fake"), agent("return chat(view.day)")).missing
    assert ("agent.py:decide" in str(same), "has changed" in str(same)) == (True, False)
    edited, shown = "return chat(f'On {view.day}')", "message 2 (user) has changed"
    (missing,) = bull(fsra.Lab("sample", "fake"), agent(edited)).missing
    assert f"{shown}, and now reads 'On 2025-04-09'." in str(missing)


def test_two_files_of_one_name_are_listed_apart_and_a_comment_orphans_nothing(paid, server, agent):
    one, two = (agent(f"return chat([view.day, {n}])", f"{n}/agent.py") for n in (1, 2))
    lab = paid()
    actions = bull(lab, one).one().actions
    assert bull(fsra.Lab("sample", "fake"), two).missing
    bull(lab, two)
    assert sum(record["kind"] == "run" for _, record in lab.client.store.scan()) == 2
    edited = agent("return chat([view.day, 1])", "1/agent.py", first="# A comment\r")
    assert bull(fsra.Lab("sample", "fake"), edited).one().actions == actions


def test_an_estimate_says_that_it_is_a_floor(paid, server, agent):
    with pytest.warns(UserWarning, match="is a floor"):
        estimate = paid().estimate(agent(AGENTS["async"][0]), regimes="bull")
    assert (estimate.calls, server.requests) == (DAYS, [])


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_in_a_notebook_one_call_is_enough(paid, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", "")  # so that it is restored, like the other two
    early = openai.OpenAI(max_retries=0)
    fsra.bridge()
    client, memory = openai.AsyncOpenAI(), []

    def inherited():
        show = "import os; print(os.environ['OPENAI_API_KEY'], end='')"
        return subprocess.check_output([sys.executable, "-S", "-c", show], text=True)

    def decide(view):
        return float(asyncio.run(client.responses.create(input=str(view.day))).output_text)

    def remembers(view):
        memory.append(view.price)
        return float(openai.OpenAI().responses.create(input=str(memory)).output_text)

    async def cell():
        return bull(paid(), decide).one()

    assert inherited() != KEY  # or a worker that is started now could spend outside the cap
    assert len(asyncio.run(cell()).calls) == DAYS
    assert inherited() != KEY
    assert server.keys == {f"Bearer {KEY}"}
    with pytest.raises(ModelError, match=r"fsra\.bridge\(\)"):
        bull(paid(), lambda view: early.responses.create(input="x"))
    with pytest.raises(InputError, match="has a memory"):
        bull(paid(), remembers)


def test_the_look_ahead_check_says_what_it_covers(paid, agent, sample):
    lab = paid()
    job = sample, agent("return chat(view.price)"), "2025-04-09", "2025-04-11"
    check = fsra.evidence.check_look_ahead(*job, cuts=1, model=lab.models[0], client=lab.client)
    assert check
    assert "only what comes through the view" in str(check)


def test_a_colleague_replays_a_bundle_with_no_key(
    paid, server, agent, tmp_path, monkeypatch, capsys
):
    def output(*words):
        status, shown = main(list(words)), "".join(capsys.readouterr())
        assert status == 0, shown
        return shown

    monkeypatch.chdir(tmp_path)
    agent(AGENTS["memory"][0])
    (tmp_path / "prices.csv").write_bytes((fsra.paths.DATA / "sample/prices.csv").read_bytes())
    (tmp_path / "study.toml").write_text(
        'format = 2\n[assets.SYN]\nprices = "prices.csv"\nwindows.test = [2025-04-09, 2025-04-12]\n'
        '[experiment]\nstrategies = ["agent.py:decide"]\nmodels = ["fake"]'
    )
    output("run", "--study", "study.toml", "--price", "1", "10", "--max-cost", "1")
    assert "3 replies" in output("bundle", "study.toml", "out.zip", "--with-data")
    bare = {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": "", "FSRA_CACHE": str(tmp_path / "empty")}
    checked = command("reproduce", "--study", "out.zip", "--check", "--allow-python", **bare)
    assert (checked.returncode, len(server.requests)) == (0, 3), checked.stderr
    assert "equal" in checked.stdout + checked.stderr
