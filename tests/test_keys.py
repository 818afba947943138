"""A key goes only where its owner sent it. Hosted addresses are only ever compared as text."""

import shlex

import pytest
from fake_server import FakeServer

import fsra
from fsra import paths
from fsra.cli import main
from fsra.errors import InputError, ModelError
from fsra.llm.credentials import Credential

NONE = {"Bearer none"}
VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY", "VLLM_API_KEY", "MINE")
ONE_DAY = ["run", "news_only", "--regime", "reasoning"]


@pytest.fixture(autouse=True)
def at_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "theirs").mkdir()
    for name in VARIABLES:
        monkeypatch.setenv(name, f"secret-of-{name}")


def profile(path, name="fake", **keys):
    lines = (f'{key} = "{value}"' for key, value in {"name": name, **keys}.items())
    paths.locate(path).write_text("\n".join(lines) + "\n")
    return path


def run(model, strategy="news_only", **options):
    lab = fsra.Lab("sample", model, **{"live": True, **options})
    return lab.run(strategy, regimes="bull").one()


def test_a_bare_address_gets_no_key_until_one_is_named(server):
    run("fake", base_url=server.url)
    assert server.keys == NONE
    run("fake", "single_llm", base_url=server.url, api_key_env="OPENAI_API_KEY")
    assert server.keys - NONE == {"Bearer secret-of-OPENAI_API_KEY"}


def test_openai_s_key_goes_to_the_user_s_own_base_url(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/")
    run("fake")
    assert server.keys == {"Bearer secret-of-OPENAI_API_KEY"}


@pytest.mark.parametrize(
    ("line", "sent"),
    [("", "none"), ("OPENAI_API_KEY=in-file", "in-file"), ("OPENAI_API_KEY=${MINE}", "${MINE}")],
)
def test_the_address_in_an_env_file_gets_only_that_file_s_key(server, line, sent):
    paths.env_file().write_text(f"OPENAI_BASE_URL={server.url}\n{line}\n")
    run("fake")
    assert server.keys == {f"Bearer {sent}"}


def test_openai_s_other_variables_reach_no_other_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-lab")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-lab")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: pass-lab\nAuthorization: Bearer lab")
    run("fake", provider="groq", base_url=server.url, api_key_env="MINE")
    assert "lab" not in str(server.last_headers)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    run("fake", "single_llm", api_key_env="MINE")
    assert server.last_headers["OpenAI-Organization"] == "org-lab"
    assert server.keys == {"Bearer secret-of-MINE"}


def test_your_own_profile_pairs_a_key_with_its_address_and_no_other(server):
    mine = profile("mine.toml", base_url=server.url, api_key_env="MINE")
    run(mine)
    assert server.keys == {"Bearer secret-of-MINE"}
    with FakeServer() as other:
        run(mine, "single_llm", base_url=other.url)
        assert other.keys == NONE


def test_a_key_for_one_model_does_not_reach_a_role_s_server(server, monkeypatch):
    with FakeServer() as default:
        monkeypatch.setenv("OPENAI_BASE_URL", default.url)
        team = fsra.Model("fake", base_url=server.url, roles={"trade": fsra.Model("other")})
        run(team, "news_split", api_key_env="MINE")
        assert server.keys == {"Bearer secret-of-MINE"}
        assert default.keys == {"Bearer secret-of-OPENAI_API_KEY"}


@pytest.mark.parametrize("where", ["model", "role", "embedder"])
def test_someone_else_s_profile_cannot_name_a_key(server, where):
    theirs = profile("theirs/m.toml", "other", base_url=server.url, api_key_env="ANTHROPIC_API_KEY")
    model, strategy = {
        "model": (theirs, "news_only"),
        "role": (fsra.load_model("fake", roles={"trade": theirs}), "news_only"),
        "embedder": (fsra.Model("fake", base_url=server.url, embedder=theirs), "investorbench"),
    }[where]
    with pytest.raises(InputError, match=f"ANTHROPIC_API_KEY would go to {server.url}"):
        run(model, strategy)
    assert (server.requests, server.embedded) == ([], [])


def test_the_user_may_agree_to_the_pair_that_a_profile_names(server, capsys):
    theirs = profile("theirs/m.toml", base_url=server.url, api_key_env="MINE")
    words = [*ONE_DAY, "--model", theirs, "--live"]
    assert main(words) == 1
    assert "give --api-key-env MINE" in capsys.readouterr().err
    assert main([*words, "--api-key-env", "OPENAI_API_KEY"]) == 1
    assert f"give --base-url {server.url}" in capsys.readouterr().err
    lab = fsra.Lab("sample", theirs, api_key_env="MINE")
    (missing,) = lab.run("news_only", regimes="reasoning").missing
    assert main(shlex.split(missing.command)[1:]) == 0
    assert server.keys == {"Bearer secret-of-MINE"}


@pytest.mark.parametrize("provider", ["openai", "azure", "vllm"])
@pytest.mark.parametrize("chooser", ["they", "the user"])
def test_someone_else_s_profile_cannot_draw_a_key_by_naming_a_provider(server, provider, chooser):
    address = {"base_url": server.url}
    keys, options = (address, {}) if chooser == "they" else ({}, address)
    theirs = profile("theirs/m.toml", provider=provider, embedder="other", **keys)
    run(theirs, "investorbench", **options)
    assert server.embedded
    assert server.keys == NONE


def test_someone_else_s_profile_reaches_a_provider_but_not_a_customer_s_address():
    theirs = profile("theirs/m.toml", provider="anthropic", api_key_env="ANTHROPIC_API_KEY")
    assert Credential(fsra.load_model(theirs)).key == "secret-of-ANTHROPIC_API_KEY"
    theirs = profile("theirs/m.toml", base_url="https://theirs.openai.azure.com/openai/v1")
    with pytest.raises(ModelError, match="needs an API key"):
        Credential(fsra.load_model(theirs))
