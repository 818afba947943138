"""What real services are reported to send, played by the loopback stand-in."""

import json
import threading

import pytest
from fake_server import Drip, FakeServer, completion, error

import fsra
from fsra.errors import BudgetExceeded, ModelError
from fsra.llm import credentials
from fsra.llm.credentials import host_of
from fsra.llm.request import Request
from fsra.llm.responses import read_fault

pytestmark = pytest.mark.filterwarnings("ignore:fake used up its token limit")


def cached():
    return [record for _, record in fsra.Client().store.scan() if record["kind"] == "reply"]


def gemini(status, message, *details):
    return status, [{"error": {"code": status, "message": message, "details": list(details)}}]


def over_quota(name, delay):
    message = "You exceeded your current quota, please check your plan and billing details."
    return gemini(429, message, {"violations": [{"quotaId": name}]}, {"retryDelay": delay})


STOPS = {
    "Gemini's daily quota": (
        over_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "45s"),
        r"daily quota is spent \(GenerateRequestsPerDay",
    ),
    "Gemini's key": (
        gemini(400, "API key not valid.", {"reason": "API_KEY_INVALID"}),
        "API key is",
    ),
    "xAI's key": ((400, {"error": "Incorrect API key provided: ab***cd."}), "API key is"),
    "LiteLLM's budget": (error(429, "Spent: 11", type="budget_exceeded"), "out of credit"),
    "OpenRouter's budget": (error(403, "Key limit exceeded (total limit)"), "out of credit"),
    "Anthropic's credit": (error(400, "Your credit balance is too low."), "out of credit"),
    "Anthropic's limit": (
        error(400, "You have reached your specified API usage limits. You will regain access on"),
        "over its spending limit",
    ),
    "Groq's daily quota": (
        error(429, "Rate limit reached on tokens per day (TPD): Limit 100000, Used 99950"),
        "daily quota is spent",
    ),
    "Groq's plan": (
        error(413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 15041"),
        "plan's limit",
    ),
    "the Responses API": (
        error(404, "This model is only supported in v1/responses.", param="model"),
        "only through the Responses API",
    ),
    "a limit that is too high": (
        error(400, "Invalid max_tokens value, the valid range of max_tokens is [1, 512]"),
        "Lower `max_tokens`",
    ),
    "a listed model that is not served": (error(404, "No such model"), "account may use it"),
}


@pytest.mark.parametrize("case", STOPS)
def test_it_stops_at_once_with_the_right_cure(ask, server, case):
    answer, cure = STOPS[case]
    server.respond = lambda *_: answer
    with pytest.raises(ModelError, match=cure):
        ask()
    assert (len(server.requests), cached()) == (1, [])


FALSE_ALARM = error(400, "Your prompt was flagged.", code="invalid_prompt")
PASSING = {
    "OpenRouter": error(
        402, "Wait", {"Retry-After": "0"}, metadata={"reason": "in_flight_budget_exhausted"}
    ),
    "Groq": error(498, code="capacity_exceeded"),
    "Gemini": over_quota("GenerateRequestsPerMinutePerProjectPerModel", "0.001s"),
    "OpenAI": FALSE_ALARM,
}


@pytest.mark.parametrize("service", PASSING)
def test_a_passing_fault_is_waited_out(ask, server, service):
    server.respond = lambda _, n: PASSING[service] if n < 3 else None
    assert ask().actions != [None]
    assert len(server.requests) == 3


def test_gemini_s_wait_is_read_from_its_body():
    assert read_fault(*over_quota("PerMinute", "45.5s"), {}).retry_after == 45.5


def test_a_lasting_rate_limit_is_called_one(ask, server):
    server.respond = lambda *_: error(429, "Slow down")
    with pytest.raises(ModelError, match=r"rate limit.*`concurrency`"):
        ask()
    assert len(server.requests) == 10


@pytest.mark.parametrize(
    ("answer", "attempts"),
    [
        ((200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}), 1),
        (error(400, "Content Exists Risk", type="invalid_request_error"), 1),
        (error(400, "Provider returned error", metadata={"raw": '{"code":"content_filter"}'}), 1),
        (FALSE_ALARM, 3),
    ],
)
def test_a_filtered_prompt_lets_the_run_go_on(ask, server, answer, attempts):
    server.respond = lambda *_: answer
    assert ask().metrics["withheld"] == 1
    assert (len(server.requests), cached()) == (attempts, [])


def stub(**how):
    return lambda body: completion(body, **{"text": "Action: 0", "finish": "length", **how})


def tokens(**counts):
    return {"prompt_tokens": 100, "completion_tokens": 4, **counts}


OUT_OF_ROOM = {
    "thinking in the total": stub(usage=tokens(total_tokens=1124)),
    "in the details": stub(usage=tokens(completion_tokens_details={"reasoning_tokens": 1020})),
    "in a field": stub(reasoning_content="Hm."),
    "in the text": stub(text=f"<think>{'Hm. ' * 50}</think>Action: 0"),
    "an unknown finish": stub(finish="MAX_TOKENS", reasoning="Hm."),
    "OpenAI's 400": lambda _: error(400, "Could not finish the message because max_tokens ..."),
    "Groq's 400": lambda _: bad_json("max completion tokens reached before generating a valid"),
}


def bad_json(text):
    return error(
        400, "Failed to generate JSON.", code="json_validate_failed", failed_generation=text
    )


def test_groq_s_plain_bad_json_is_the_model_s_reply_and_raises_no_limit(live, server):
    server.respond = lambda *_: bad_json("I would rather not say.")
    run = live(form="json").run("news_only", regimes="bull").one()
    assert run.actions == [None] * 8
    assert [body["max_tokens"] for body in server.requests] == [1024] * 8
    assert {record["text"] for record in cached()} == {"I would rather not say."}


def test_what_anthropic_ignores_is_neither_sent_nor_recorded(ask, server):
    run = ask(provider="anthropic", form="json")
    assert run.calls[0].reply.provenance["sent"] == {"temperature": 0, "max_tokens": 1024}
    assert server.requests[0].keys() == {"model", "messages", "temperature", "max_tokens"}


@pytest.mark.parametrize("setting", [{"reasoning_effort": "low"}, {"temperature": 1.5}])
def test_a_setting_that_anthropic_would_not_honour_is_refused(ask, server, setting):
    with pytest.raises(ModelError, match=f"does not take {next(iter(setting))}"):
        ask(provider="anthropic", **setting)
    assert server.requests == []


def test_a_temperature_that_deepseek_ignores_in_thought_is_noted(ask, server):
    assert not any("temperature" in note for note in ask(provider="deepseek").notes)
    usage = tokens(completion_tokens_details={"reasoning_tokens": 2})
    server.respond = lambda body, _: completion(body, usage=usage)
    assert any("own temperature" in note for note in ask("single_llm", provider="deepseek").notes)


@pytest.mark.parametrize("case", OUT_OF_ROOM)
def test_a_stub_is_never_cached_and_the_limit_is_remembered(live, server, case):
    server.respond = lambda body, _: OUT_OF_ROOM[case](body) if body["max_tokens"] < 4000 else None
    live(concurrency=1).run("news_only", regimes="bull")
    live().run("news_only", regimes="bear")
    assert [body["max_tokens"] for body in server.requests] == [1024] + [4096] * 16
    assert [record["text"][:8] for record in cached()] == ["Scripted"] * 16


def test_a_capped_rerun_does_not_pay_for_the_same_stub(live, server):
    server.respond = lambda body, _: stub(usage=tokens(total_tokens=1124))(body)
    for _ in range(2):
        with pytest.raises(BudgetExceeded):
            live(input_price=0, output_price=1000, max_cost=2).run("news_only", regimes="reasoning")
    assert len(server.requests) == 1


def test_more_room_stays_within_the_context(ask, server):
    server.respond = lambda body, _: stub(reasoning="Hm.")(body)
    with pytest.raises(ModelError, match="without answering"):
        ask(context=4096)
    first, last = (body["max_tokens"] for body in server.requests)
    assert first < last <= 4096 - len(server.prompts[0]) // 3
    assert cached() == []


@pytest.mark.parametrize(
    "reply", [{"finish": "whatever"}, {"text": "<think>\n\n</think>Action: 0"}]
)
def test_a_cut_reply_with_no_thinking_is_kept_as_cut(ask, server, reply):
    server.respond = lambda body, _: stub(**reply)(body)
    run = ask()
    assert (run.actions, run.manifest["usage"]["trade"]["cut"]) == ([None], 1)
    assert len(server.requests) == 1


@pytest.mark.parametrize("finish", ["insufficient_system_resource", "aborted"])
def test_a_reply_that_was_broken_off_is_charged_and_asked_again(live, server, finish):
    server.respond = lambda body, n: completion(
        body, *(("Action: 0", finish) if n == 1 else ("Action: 0.5", "stop"))
    )
    lab = live(input_price=0, output_price=1e6, max_cost=1e4)
    assert lab.run("news_only", regimes="reasoning").one().actions == [0.5]
    assert lab.client.budget.spent == 2 * 20


def only_without_reasoning(body, _):
    if "temperature" in body and body.get("reasoning_effort") != "none":
        return error(400, "Unsupported value", param="temperature")
    return None


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_a_temperature_that_the_user_set_is_never_dropped(ask, server, temperature):
    server.respond = only_without_reasoning
    with pytest.raises(ModelError, match='reasoning_effort="none"'):
        ask(temperature=temperature)
    assert cached() == []
    run = ask(temperature=temperature, reasoning_effort="none")
    assert run.calls[0].reply.provenance["sent"]["temperature"] == temperature


def answering_as(name):
    return lambda body, _: {**completion(body), "model": name}


@pytest.mark.parametrize("prefix", ["", "models/"])
def test_another_listed_model_s_reply_is_refused(ask, server, prefix):
    server.models = [f"{prefix}fake", f"{prefix}fake-large"]
    server.respond = answering_as("fake-large")
    with pytest.raises(ModelError, match="'fake-large' answered"):
        ask()
    assert cached() == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["models/fake", "fake-2024-08-06", "fake-0613", "fake:latest"])
def test_a_snapshot_of_the_same_model_is_welcome(ask, server, name):
    server.models = ["models/fake", name]
    server.respond = answering_as(name)
    assert ask().actions == ask().actions != [None]


def test_a_hosted_service_may_resolve_an_alias(ask, server):
    server.respond = answering_as("other")
    with pytest.warns(UserWarning, match="'other' answered"):
        assert "The replies of fake came from other." in ask(provider="deepseek").notes


def test_a_server_that_answers_to_any_name_must_list_the_model(ask, server):
    server.get = lambda _: (200, {"data": [{"id": "other", "owned_by": "llamacpp"}]})
    with pytest.raises(ModelError, match="does not serve 'fake'"):
        ask()
    assert server.requests == []


def test_an_alias_that_moves_stops_the_run_and_the_snapshot_finishes_it(live, server):
    first, second = "fake-2026-01-01", "fake-2026-06-01"
    server.models += [first, second]
    server.respond = lambda body, n: {
        **completion(body),
        "model": first if n < 4 or body["model"] == first else second,
    }
    for _ in range(2):  # in the run itself, and when it is resumed
        with pytest.raises(ModelError, match=f"both '{first}' and '{second}'"):
            live(concurrency=1).run("news_only", regimes="bull")
    assert len(cached()) == 3
    run = live(settings={"served_as": first}).run("news_only", regimes="bull").one()
    assert {call.reply.provenance["served_as"] for call in run.calls} == {first}


def test_replies_of_another_served_name_are_refused_live_and_noted_in_a_replay(live, ask, server):
    ask()
    with pytest.raises(ModelError, match=r"came from 'fake'.*asks for 'other'.*`same_model=True`"):
        ask(served_as="other")
    renamed = fsra.Model("fake", served_as="other")
    with pytest.warns(UserWarning, match="came from 'fake'"):
        replayed = fsra.Lab("sample", renamed).run("news_only", regimes="reasoning").one()
    agreed = live(renamed, same_model=True).run("news_only", regimes="reasoning").one()
    assert "The replies of fake came from fake." in {*replayed.notes} & {*agreed.notes}
    assert len(server.requests) == 1


@pytest.mark.parametrize("strategy", ["news_only", "investorbench"])
def test_replies_of_another_host_are_refused_unless_it_is_the_same_model(
    remembering, monkeypatch, strategy
):
    monkeypatch.setattr(credentials, "THIS_MACHINE", ())  # so each port is a remote host

    def run(url, **options):
        lab = fsra.Lab("sample", "fake", base_url=url, embedder="other", **options)
        return lab.run(strategy, regimes="bull").one()

    first = remembering().run(strategy, regimes="bull").one()
    with FakeServer() as second:
        with pytest.raises(ModelError, match=f"another server than {second.url}"):
            run(second.url)
        assert run(second.url, same_model=True).actions == run(None).actions == first.actions
        assert second.requests == []


def test_a_local_server_may_come_back_on_another_port(ask):
    first = ask()
    with FakeServer() as second:
        again = fsra.Lab("sample", "fake", base_url=second.url)
        assert again.run("news_only", regimes="reasoning").one().actions == first.actions


def test_a_remote_host_is_stored_only_as_a_hash():
    hosts = [host_of(fsra.Model("m"), f"https://{n}.example.org/v1") for n in ("a", "b")]
    assert len(set(hosts)) == 2
    assert not any("example" in host for host in hosts)


def complete(server, prompt):
    model = fsra.Model("fake")
    endpoint = fsra.Client(server.url).endpoint(model)
    return endpoint.complete(Request(model, prompt, 50), threading.Event())


def ollama(context, cut_to):
    def respond(body, _):
        prompt = body["messages"][0]["content"]
        count = sum(0.25 if character.isascii() else 1 for character in prompt)
        return completion(
            body, usage=tokens(prompt_tokens=int(count if count <= context else cut_to))
        )

    return respond


@pytest.mark.parametrize(
    ("prompt", "context", "cut_to", "advice"),
    [
        ("word" * 5000, 4096, 2051, r"context=4096`\."),
        ("word" * 5000, 4096, 4096, r"context=4096`\."),
        ("word" * 7000, 6000, 3003, r"context=600\d`\."),
        ("涨" * 5000, 4096, 2051, "context=4096` and news_chars = 2048"),
    ],
    ids=["half", "whole", "odd context", "Chinese"],
)
def test_ollama_s_true_context_is_found(server, prompt, context, cut_to, advice):
    server.respond = ollama(context, cut_to)
    with pytest.raises(ModelError, match=advice):
        complete(server, prompt)


def test_a_prompt_that_just_fits_ollama_is_no_false_alarm(server):
    server.respond = ollama(4096, 2051)
    assert complete(server, "word" * 4092).answer


@pytest.mark.parametrize("padded", ["headers", "body"])
def test_the_timeout_bounds_a_reply_that_drips(ask, server, padded):
    def drip(body, n):
        padding = " " * 2000  # four seconds of it
        content = (padding if padded == "body" else "") + json.dumps(completion(body, "Late"))
        extra = padding if padded == "headers" else ""
        head = f"HTTP/1.1 200 OK\r\nContent-Length: {extra}{len(content)}\r\n\r\n"
        return Drip((head + content).encode()) if n == 1 else None

    server.respond = drip
    assert ask(timeout=0.5).calls[0].reply.text.startswith("Scripted")


def test_a_shutdown_date_is_announced(ask, server):
    server.get = lambda _: (200, {"data": [{"id": "fake", "shutdown_date": "2027-01-14"}]})
    with pytest.warns(UserWarning, match="shutdown date 2027-01-14"):
        ask()
