"""Providers, names and pacing. A provider's own address is only ever compared as text."""

import sys
import threading
from types import SimpleNamespace

import pytest
from fake_server import completion, error
from helpers import ROOT

import fsra
from fsra.cli import main
from fsra.errors import InputError, ModelError
from fsra.lab.options import model_flags
from fsra.llm import endpoint, similarity
from fsra.llm.credentials import Credential, url_of
from fsra.llm.providers import PROVIDERS
from fsra.llm.request import Request
from fsra.llm.server import Server

KEY = "sk-test/0123+456789=abcdef"
ONE_DAY = ["run", "news_only", "--regime", "reasoning", "--model"]
EXPECTED = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "azure": (None, "AZURE_OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "gemini": ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "ollama": ("http://127.0.0.1:11434/v1", None),
    "vllm": ("http://127.0.0.1:8000/v1", "VLLM_API_KEY"),
    "llama.cpp": ("http://127.0.0.1:8080/v1", "LLAMA_API_KEY"),
    "lmstudio": ("http://127.0.0.1:1234/v1", None),
}


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_provider_gives_its_address_and_gets_only_its_own_key(server, monkeypatch, name):
    url, variable = EXPECTED[name]
    model = fsra.load_model("fake", provider=name)
    for _, each in EXPECTED.values():
        monkeypatch.setenv(each or "UNUSED", f"key-in-{each}")
    if url:
        assert url_of(model) == url
        assert Credential(model).key == (f"key-in-{variable}" if variable else "")
    else:
        with pytest.raises(ModelError, match="base_url"):
            url_of(model)
    assert main([*ONE_DAY, "fake", "--provider", name, "--base-url", server.url]) == 0
    follows = name in ("azure", "vllm", "llama.cpp")  # the others have one address
    assert server.keys == {f"Bearer key-in-{variable}" if follows else "Bearer none"}


def test_a_provider_replaces_a_profile_s_address_and_reaches_roles_that_have_none():
    roles = {"a": "plain", "b": "ollama"}
    model = fsra.load_model("vllm", provider="groq", roles=roles)
    assert model.address == model.roles["a"].address == EXPECTED["groq"][0]
    assert model.roles["b"].address == EXPECTED["ollama"][0]


def test_a_known_host_gets_its_own_key_and_a_look_alike_is_unknown(monkeypatch):
    model, url = fsra.Model("m"), EXPECTED["groq"][0]
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(ModelError, match="Set GROQ_API_KEY"):
        Credential(model, url)
    monkeypatch.setenv("GROQ_API_KEY", "its-own")
    assert Credential(model, url).key == "its-own"
    assert Credential(model, "https://notgroq.com/v1").key == ""
    with pytest.raises(ModelError, match="needs an API key"):
        Credential(model, url.replace("https", "http"))


def test_how_a_model_is_reached_changes_no_key(live, server):
    how = {"provider": "groq", "service_tier": "flex", "api_key_env": "MINE", "timeout": 5}
    how |= {"requests_per_minute": 10**6, "tokens_per_minute": 10**9}
    live(**how).run("cryptotrade", regimes="bull")
    before = {record["key"] for _, record in fsra.Client().store.scan()}
    live(temperature=0).run("cryptotrade", regimes="bull")
    assert {record["key"] for _, record in fsra.Client().store.scan()} == before
    assert len(server.requests) == 32


def test_the_command_for_a_missing_run_keeps_the_new_flags(server):
    flags = ["--provider", "xai", "--api-key-env", "MINE", "--reasoning-effort", "low"]
    flags += ["--max-tokens", "77", "--service-tier", "flex", "--requests-per-minute", "600"]
    settings = {"provider": "xai", "api_key_env": "MINE", "reasoning_effort": "low"}
    settings |= {"max_tokens": 77, "service_tier": "flex", "requests_per_minute": 600}
    assert model_flags(fsra.load_model("fake", **settings)) == ["--model", "fake", *flags]
    assert main([*ONE_DAY, "fake", *flags, "--base-url", server.url]) == 0
    sent = {"reasoning_effort": "low", "max_tokens": 77, "service_tier": "flex"}
    assert server.requests[0].items() >= sent.items()
    assert fsra.Lab("sample", "fake", **settings).run("news_only", regimes="reasoning").runs


@pytest.mark.parametrize(
    ("provider", "served", "share"),
    [("openai", "flex", 0.5), ("azure", "flex", 0.5), ("openai", "auto", 1), ("groq", "flex", 1)],
)
def test_flex_is_half_price_where_it_was_granted(live, server, provider, served, share):
    server.respond = lambda body, _: {**completion(body), "service_tier": served}
    lab = live(
        provider=provider, service_tier="flex", input_price=0, output_price=1e6, max_cost=1e4
    )
    run = lab.run("news_only", regimes="reasoning").one()
    assert lab.client.budget.spent == run.manifest["usage"]["trade"]["cost"] == 20 * share


def test_flex_halves_the_estimate_waits_longer_and_is_never_dropped(ask, server):
    full, flex = (fsra.Lab("sample", "gpt-4o", service_tier=tier) for tier in ("", "flex"))
    assert flex.estimate("news_only").cost == pytest.approx(full.estimate("news_only").cost / 2)
    models = (*full.models, *flex.models, fsra.load_model(*flex.models, timeout=60))
    assert [Server(model, server.url).timeout for model in models] == [600, 900, 60]
    server.respond = lambda *_: error(400, "Invalid service_tier argument")
    with pytest.raises(ModelError, match="does not take service_tier"):
        ask(service_tier="flex")


def test_calls_are_paced_by_requests_and_by_tokens(monkeypatch):
    monkeypatch.setattr(endpoint, "time", SimpleNamespace(monotonic=lambda: 1000.0))
    assert [*map(endpoint.Pace(30, None).book, [1] * 4)] == [0, 2, 4, 6]
    sizes = [400, 400, 400, 400, 2000, 10]
    assert [*map(endpoint.Pace(None, 1000).book, sizes)] == [0, 0, 60, 60, 120, 180]


def test_the_pace_counts_the_reply_limit(server, monkeypatch):
    waits, stop = [], threading.Event()
    monkeypatch.setattr(stop, "wait", waits.append)
    model = fsra.Model("fake", tokens_per_minute=2500)
    endpoint = fsra.Client(server.url).endpoint(model)
    for _ in range(3):
        endpoint.complete(Request(model, "Hello", 1000), stop)
    assert [wait > 0 for wait in waits] == [False, False, True]


def test_the_name_in_tables_works_as_a_name():
    assert fsra.load_model(fsra.load_model().label) == fsra.load_model()
    assert fsra.load_model("llama3.2").base_url is None  # only the example in ollama.toml
    assert fsra.Lab("fsra", ["recorded"]).models == fsra.Lab("fsra", "recorded").models


SLIPS = {"smollm3": "smollm3-3b", "smolm3-3b": "smollm3-3b", "SmolLM3": "smollm3-3b"}
SLIPS |= {"smollm2-360": "smollm2-360m", "gpt4o": "gpt-4o", "GPT-6-Luna": "gpt-6-luna"}
SLIPS |= {"recoded": "recorded", "Recorded": "recorded"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_in_a_name_fails_a_replay_with_one_message(capsys, slip):
    with pytest.raises(InputError, match=f"Did you mean '{SLIPS[slip]}'.*`base_url`"):
        fsra.Lab("sample", ["smollm2-360m", slip])
    for words in ([*ONE_DAY, slip], ["reproduce", "00", "--model", slip]):
        assert main(words) == 1
        assert f"Did you mean '{SLIPS[slip]}'?" in capsys.readouterr().err


def test_a_real_name_that_looks_like_a_slip_runs_and_replays(server):
    with pytest.warns(UserWarning, match="Did you mean 'smollm2-360m'"):
        fsra.load_model("smollm2:360m")
    assert main([*ONE_DAY, "smollm2:360m", "--base-url", server.url]) == 0
    assert main([*ONE_DAY, "smollm2:360m"]) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["llama3.2", "gpt-4o-mini", "gpt-4.1", "o3-mini", "gpt-5.6-luna", "gpt-5"]
)
def test_a_sibling_model_is_no_slip(name):
    assert fsra.Lab("sample", name).models[0].name == name


def test_a_named_embedder_has_the_profile_s_address_and_the_given_price(server):
    model = fsra.Model("fake", base_url=server.url, embedder="other")
    lab = fsra.Lab("sample", model, input_price=1, output_price=0, max_cost=5)
    assert lab.estimate("investorbench", regimes="bull").cost > 0
    embedder = similarity.embedder_of(lab.models[0])
    assert url_of(embedder) == server.url  # before anything can be sent elsewhere
    lab.run("investorbench", regimes="bull")
    tokens = sum(len(prompt) // 3 for prompt in server.prompts) + len(server.embedded)
    assert server.embedded
    assert lab.client.budget.spent == pytest.approx(tokens / 1e6)


def test_the_local_embedder_can_be_tried_twice(monkeypatch):
    class Offline:
        known = ()

        def __init__(self, *_, **__):
            raise ValueError("no connection")

        @classmethod
        def list_supported_models(cls):
            return [{"model": name} for name in cls.known]

        @classmethod
        def add_custom_model(cls, name, *_, **__):
            assert name not in cls.known, "fastembed refuses this"
            cls.known += (name,)

    parts = SimpleNamespace(ModelSource=dict, PoolingType=SimpleNamespace(MEAN="mean"))
    monkeypatch.setitem(sys.modules, "fastembed", SimpleNamespace(TextEmbedding=Offline))
    monkeypatch.setitem(sys.modules, "fastembed.common.model_description", parts)
    for _ in range(2):
        with pytest.raises(ModelError, match="no connection"):
            similarity.local_model.__wrapped__()


def test_the_version_is_the_one_to_cite(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    version = capsys.readouterr().out.removeprefix("fsra ")
    assert f"\nversion: {version}" in (ROOT / "CITATION.cff").read_text()
