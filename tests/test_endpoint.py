"""One call, through the HTTP client of `openai`, against a server that misbehaves."""

import socket
import threading
import time
import traceback
from email.utils import formatdate

import pytest
from fake_server import completion, error

import fsra
from fsra.errors import InputError, ModelError
from fsra.llm.request import Request
from fsra.llm.responses import read_fault

KEY = "sk-test-0123456789abcdef"


def cached():
    return [record for _, record in fsra.Client().store.scan()]


@pytest.mark.parametrize(
    ("answer", "cure"),
    [
        (error(401, "Bad key"), "`api_key_env`"),
        (error(402), "out of credit"),
        (error(429, type="insufficient_quota"), "out of credit"),
        (error(429, code="project_spend_limit_exceeded"), "out of credit"),
        (error(200, code=402), "out of credit"),
        (error(404, "The model does not exist"), "does not serve 'fake'"),
        (error(400, "Too long with max_tokens", type="exceed_context_size_error"), "`context`"),
        (error(429, headers={"Retry-After": "7200"}), "pause of 7200 s"),
    ],
)
def test_a_hopeless_error_stops_at_once(ask, server, answer, cure):
    server.respond = lambda *_: answer
    with pytest.raises(ModelError, match=cure):
        ask()
    assert (len(server.requests), cached()) == (1, [])


@pytest.mark.parametrize(
    "answer",
    [
        error(500),
        error(200, "Upstream failed"),
        (200, b"<html>Sign in</html>"),
        (200, {"choices": None}),
        (200, {"choices": [{"message": {"content": "Half"}, "finish_reason": "error"}]}),
    ],
)
def test_an_error_is_retried_and_never_cached(ask, server, answer):
    server.respond = lambda *_: answer
    with pytest.raises(ModelError):
        ask()
    assert 1 < len(server.requests) <= 10
    assert cached() == []
    server.requests.clear()
    server.respond = lambda _, n: answer if n < 3 else None
    assert ask().calls[0].reply.text.startswith("Scripted")


def test_retry_after_is_honoured(server, monkeypatch):
    waits, stop = [], threading.Event()
    monkeypatch.setattr(stop, "wait", waits.append)
    server.respond = lambda _, n: error(429, headers={"Retry-After": "300"}) if n == 1 else None
    model = fsra.Model("fake")
    fsra.Client(server.url).endpoint(model).complete(Request(model, "Hello", 9), stop)
    assert 300 <= waits[1] <= 375
    assert read_fault(429, {}, {"retry-after-ms": "1500"}).retry_after == 1.5
    dated = read_fault(429, {}, {"retry-after": formatdate(time.time() + 600, usegmt=True)})
    assert dated.retry_after == pytest.approx(600, abs=60)


def test_rejected_parameters_are_learnt_from_the_error(live, server):
    def picky(body, _):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if "temperature" in body:
            return error(400, "Only the default is supported.", param="temperature", code=None)
        if "seed" in body:
            return 422, {"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs"}]}
        if body.get("response_format", {}).get("type") == "json_schema":
            return error(400, "json_schema is unavailable")
        return None

    server.respond = picky
    with pytest.warns(UserWarning, match="does not take (temperature|seed)") as warned:
        run = live(settings={"form": "json"}, concurrency=1).run("news_only", regimes="bull").one()
    assert len(warned) == 2
    assert len(server.requests) == 8 + 4
    sent = {"max_completion_tokens": 1024, "response_format": "json_object"}
    assert run.calls[0].reply.provenance["sent"] == sent
    assert run.manifest["usage"]["trade"]["sent"] == [{"server": "other", "settings": sent}]
    note = "fake ran at its own temperature, since its server does not take 0."
    replayed = fsra.Lab("sample", "fake", form="json").run("news_only", regimes="bull").one()
    assert note in run.notes
    assert note in replayed.record()["note"]


@pytest.mark.parametrize(
    "spent",
    [
        {"text": "", "finish": "length"},
        {"text": "<think>Let me", "finish": "length"},
        {"text": "", "reasoning": "Hm", "usage": {"prompt_tokens": 9, "completion_tokens": 1024}},
    ],
)
def test_a_model_that_thinks_too_long_gets_more_room(ask, server, spent):
    server.respond = lambda body, _: (
        completion(body, **spent) if body["max_tokens"] < 4000 else None
    )
    with pytest.warns(UserWarning, match="raise `max_tokens`"):
        run = ask()
    assert run.actions != [None]
    assert run.calls[0].reply.provenance["sent"]["max_tokens"] == 4096


def test_endless_thinking_is_an_error(ask, server):
    server.respond = lambda body, _: completion(body, "", "length")
    with pytest.warns(UserWarning), pytest.raises(ModelError, match="without answering"):
        ask()
    assert cached() == []


def test_thoughts_are_kept_but_not_passed_on(ask, server):
    server.respond = lambda body, _: completion(body, "<think>Secret</think>Action: 0.1")
    run = ask("news_split")
    assert "Secret" in run.calls[0].reply.text
    assert "Secret" not in run.calls[-1].prompt


@pytest.mark.parametrize(
    "reply",
    [
        {"text": "", "refusal": "No. Action: 0.5"},
        {"text": "Action: 0.5", "finish": "content_filter"},
        {"text": ""},
    ],
)
def test_a_withheld_reply_is_counted_and_is_not_a_hold(ask, server, reply):
    server.respond = lambda body, _: completion(body, **reply)
    run = ask("news_split")
    assert run.actions == [None]
    assert (run.metrics["withheld"], run.metrics["unreadable"], run.metrics["holds"]) == (3, 1, 0)


def test_a_filtered_prompt_is_counted_but_not_cached(ask, server):
    server.respond = lambda *_: error(400, code="content_filter")
    assert ask().metrics["withheld"] == 1
    assert cached() == []


def counting(limit):
    def respond(body, _):
        tokens = limit(len(body["messages"][0]["content"]))
        return completion(body, usage={"prompt_tokens": tokens, "completion_tokens": 5})

    return respond


def test_a_server_that_cuts_the_prompt_is_caught(ask, server):
    server.respond = counting(lambda chars: min(chars // 4, 256))
    with pytest.raises(ModelError, match="cut a prompt"):
        ask("single_llm")
    assert cached() == []


@pytest.mark.parametrize("tokens", [lambda chars: chars // 6, lambda chars: 256])
def test_an_odd_token_count_is_no_false_alarm(ask, server, tokens):
    server.respond = counting(tokens)
    assert ask("single_llm").actions != [None]
    assert len(server.requests) > 1


def test_a_refused_probe_does_not_lose_the_reply(ask, server):
    server.respond = lambda body, n: error(400) if n > 1 else counting(lambda _: 256)(body, n)
    assert ask("single_llm").actions != [None]
    assert len(server.requests) == 2


def test_preflight_names_what_is_wrong(server):
    def problem(url, model="fake"):
        with pytest.raises(ModelError) as caught:
            fsra.Lab("sample", model, base_url=url).run("news_only")
        return str(caught.value)

    assert f"Use {server.url}." in problem(server.root)
    assert "Did you mean 'fake'" in problem(server.url, fsra.Model("fak", revision="1"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "server is running" in problem(f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
    assert server.requests == []


def test_a_key_that_cannot_list_models_is_judged_by_the_first_call(ask, server):
    server.get = lambda path: error(401)
    assert ask().actions != [None]
    server.respond = lambda *_: error(401)
    with pytest.raises(ModelError, match="API key is missing"):
        ask("single_llm")


def test_a_server_that_is_still_loading_is_checked_once_it_is_up(server):
    answers = [error(503, "Loading model")] * 4 + [(200, {"data": [{"id": "another"}]})]
    server.get = lambda path: answers.pop(0)
    with pytest.raises(ModelError, match="does not serve 'smollm2-360m'"):
        fsra.Lab(base_url=server.url).run("news_only", regimes="validation")
    assert server.requests == []


@pytest.mark.parametrize(
    "url", ["localhost:8080", "http://me:secret@localhost/v1", "http://localhost/v1?key=secret"]
)
def test_an_unusable_url_is_refused_without_repeating_it(url):
    with pytest.raises(InputError) as caught:
        fsra.Client(url)
    assert "secret" not in str(caught.value)


def test_the_key_goes_to_the_server_and_nowhere_else(
    ask, server, tmp_path, monkeypatch, capfd, caplog
):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    caplog.set_level("DEBUG")
    server.respond = lambda body, _: completion(body, f"You sent {KEY}")
    ask()
    server.respond = lambda *_: error(401, f"Incorrect API key: {KEY}")
    with pytest.raises(ModelError) as caught:
        ask("single_llm")
    assert server.keys == {f"Bearer {KEY}"}
    assert KEY not in "".join(
        [*traceback.format_exception(caught.value), *capfd.readouterr(), caplog.text]
    )
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(path.suffix == ".json" for path in files)
    assert not any(KEY.encode() in path.read_bytes() for path in files)


def test_calls_are_billed_to_the_project_that_the_environment_names(ask, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_ORG_ID", "org-lab")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj_thesis")
    ask()
    assert server.last_headers["OpenAI-Organization"] == "org-lab"
    assert server.last_headers["OpenAI-Project"] == "proj_thesis"
    assert server.last_headers.get_all("Content-Type") == ["application/json"]
    assert server.last_headers.get_all("Authorization") == ["Bearer none"]
