"""Agents written with LangGraph and the Agents SDK, each recorded and replayed in a new process."""

import json
import os
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import pytest
from fake_server import with_tools
from helpers import FSRA

pytestmark = pytest.mark.extras
# They need a newer openai than the kit's tests, so `make extras` keeps them in a folder apart.
FOLDER = str(Path(sys.prefix) / "frameworks")
LANGGRAPH = '''
from __future__ import annotations
from typing import Annotated, TypedDict
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition

class State(TypedDict):
    messages: Annotated[list, add_messages]

def decide(view):
    def prices(days: int) -> str:
        """The latest prices."""
        return str(view.history(days))

    newer = view.elapsed % 2 == 1
    model = ChatOpenAI(model="gpt-4o", use_responses_api=newer, streaming=view.elapsed > 1)
    model = model.bind_tools([prices])
    graph = StateGraph(State)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([prices]))
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    return float(graph.compile().invoke({"messages": [str(view.day)]})["messages"][-1].text)
'''
AGENTS_SDK = '''
import asyncio
from agents import Agent, Runner, function_tool
from pydantic import BaseModel

class Order(BaseModel):
    size: float

async def streamed(agent, task):
    result = Runner.run_streamed(agent, task)
    async for _ in result.stream_events():
        pass
    return result

def decide(view):
    @function_tool
    def prices(days: int) -> str:
        """The latest prices."""
        return str(view.history(days))

    job = Agent("Trader", instructions="Trade.", tools=[prices], output_type=Order), str(view.day)
    result = asyncio.run(streamed(*job)) if view.elapsed > 1 else Runner.run_sync(*job)
    return result.final_output.size
'''


@pytest.mark.parametrize(
    ("package", "code"),
    [("langgraph", LANGGRAPH), ("agents", AGENTS_SDK)],
    ids=["langgraph", "agents"],
)
def test_a_framework_s_agent_replays_exactly(server, tmp_path, package, code):
    if not PathFinder.find_spec(package, [FOLDER, *sys.path]):
        pytest.skip("It needs `make extras`.")
    server.respond = with_tools
    (tmp_path / "agent.py").write_text(code)
    path = os.pathsep.join(filter(None, [FOLDER, os.environ.get("PYTHONPATH")]))

    def actions(*flags):
        words = ["run", "agent.py:decide", "--model", "fake", "--regime", "bull", "--json", *flags]
        options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": path}}
        done = subprocess.run([*FSRA, *words], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)[0]["actions"]

    bought = actions("--base-url", server.url)
    assert (len(server.requests), len(set(bought)) > 2) == (16, True)
    assert (actions(), len(server.requests)) == (bought, 16)
