"""A key goes only where its owner sent it. Hosted addresses are only ever compared as text."""

import json
import shlex
import traceback
from urllib.parse import quote

import pytest
from fake_server import FakeServer, completion

import fsra
from fsra import paths
from fsra.cli import main
from fsra.errors import InputError, ModelError
from fsra.llm.credentials import Credential

KEY = "sk-test/0123+456789=abcdef"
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
    assert server.last_headers["OpenAI-Project"] == "proj-lab"
    assert server.last_headers.get_all("Content-Type") == ["application/json"]
    assert len(server.last_headers.get_all("Authorization")) == 1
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_is_read_from_the_env_file_after_the_environment(ask, server, monkeypatch, encoding):
    monkeypatch.delenv("MINE")
    paths.env_file().write_text(f'export MINE="{KEY}"  # a note\r\n', encoding=encoding)
    ask(api_key_env="MINE")
    monkeypatch.setenv("MINE", "set-by-hand")
    ask("single_llm", api_key_env="MINE")
    assert server.keys == {f"Bearer {KEY}", "Bearer set-by-hand"}


def test_a_workspace_keeps_its_env_file_out_of_git(tmp_path, monkeypatch):
    main(["init", str(tmp_path)])
    monkeypatch.delenv("FSRA_ENV_FILE")
    monkeypatch.chdir(tmp_path / "notebooks")
    assert paths.env_file() == tmp_path / ".env"
    assert ".env" in (tmp_path / ".gitignore").read_text().split()


SPELLINGS = {
    "plain": KEY,
    "slashes": KEY.replace("/", r"\/"),
    "unicode": "".join(rf"\u{ord(c):04X}" for c in KEY),
    "twice": KEY.replace("/", r"\\\/").replace("+", r"\\u002b"),
    "url": quote(KEY, safe=""),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_key_goes_to_the_server_and_no_echo_of_it_is_kept(
    ask, server, tmp_path, monkeypatch, capfd, caplog, spelling
):
    def echo(status, content):
        return status, json.dumps(content).replace("ECHO", SPELLINGS[spelling]).encode()

    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/")
    caplog.set_level("DEBUG")
    server.respond = lambda body, _: echo(200, completion(body, "You sent ECHO."))
    assert ask().calls[0].reply.text == "You sent [API key]."
    server.respond = lambda *_: echo(401, {"error": {"message": "Bad: ECHO."}})
    with pytest.raises(ModelError, match=r"Bad: \[API key\]\.") as caught:
        ask("single_llm")
    assert server.keys == {f"Bearer {KEY}"}
    shown = [*traceback.format_exception(caught.value), *capfd.readouterr(), caplog.text]
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert files
    assert KEY not in str([shown, files])


@pytest.mark.parametrize(
    "key", [KEY, "gsk_" + "a1B2" * 12, "AIza_xY1-" * 4, "0a1b" * 8, "abcd1234" * 4, "aB3_" * 8]
)
def test_a_key_in_place_of_a_name_is_refused_and_not_repeated(file, capsys, key):
    with pytest.raises(InputError, match="seems to hold a key") as caught:
        fsra.load_model(file(f'name = "m"\napi_key_env = "{key}"', "model.toml"))
    assert main([*ONE_DAY, "--model", "fake", "--api-key-env", key]) == 1
    assert main(["reproduce", "00", "--api-key-env", key]) == 1
    assert key not in "".join([*traceback.format_exception(caught.value), *capsys.readouterr()])
    assert not paths.figures().exists()


@pytest.mark.parametrize("name", ["AZURE_OPENAI_API_KEY_EASTUS2", "my_key", "OpenAiKey", ""])
def test_real_names_of_variables_pass(name):
    assert fsra.Model("m", api_key_env=name).api_key_env == name


@pytest.mark.parametrize(
    "url", ["localhost:8080", "http://me:secret@localhost/v1", "http://localhost/v1?key=secret"]
)
def test_an_unusable_url_is_refused_without_repeating_it(url):
    with pytest.raises(InputError) as caught:
        fsra.Client(url)
    assert "secret" not in str(caught.value)
