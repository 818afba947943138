"""One call, against a stand-in that sends what real services are reported to send."""

import gc
import json
import socket
import threading
import time
from email.utils import formatdate

import pytest
from fake_server import Drip, FakeServer, completion, error

import fsra
from fsra.errors import BudgetExceeded, ModelError
from fsra.llm import credentials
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


def complete(server, prompt="Hello", stop=None):
    model = fsra.Model("fake")
    endpoint = fsra.Client(server.url).endpoint(model)
    return endpoint.complete(Request(model, prompt, 50), stop or threading.Event())


# By the cure that they must name.
HOPELESS = {
    "out of credit": [
        error(402),
        error(200, code=402),
        error(429, type="insufficient_quota"),
        error(429, code="project_spend_limit_exceeded"),
        error(429, "Spent: 11", type="budget_exceeded"),  # LiteLLM
        error(403, "Key limit exceeded (total limit)"),  # OpenRouter
        error(400, "Your credit balance is too low."),  # Anthropic
        error(400, "You have reached your specified API usage limits."),
    ],
    "API key is missing.*`api_key_env`": [
        error(401, "Bad key"),
        gemini(400, "API key not valid.", {"reason": "API_KEY_INVALID"}),
        (400, {"error": "Incorrect API key provided: ab***cd."}),  # xAI
    ],
    r"quota is spent \(RequestsPerDay": [over_quota("RequestsPerDayPerProject-FreeTier", "45s")],
    "daily quota is spent": [error(429, "Rate limit reached on tokens per day (TPD)")],
    "plan's limit": [error(413, "Request too large on tokens per minute (TPM): Limit 6000")],
    "only through the Responses": [error(404, "This model is only supported in v1/responses.")],
    "Lower `max_tokens`": [error(400, "Invalid max_tokens value, the valid range is [1, 512]")],
    "does not serve 'fake'.*account may use it": [error(404, "No such model")],
    "`context`": [error(400, "Too long with max_tokens", type="exceed_context_size_error")],
    "pause of 7200 s": [error(429, headers={"Retry-After": "7200"})],
}


@pytest.mark.parametrize(("cure", "answer"), [(c, a) for c in HOPELESS for a in HOPELESS[c]])
def test_a_hopeless_error_stops_at_once_with_its_cure(server, cure, answer):
    server.respond = lambda *_: answer
    with pytest.raises(ModelError, match=cure):
        complete(server)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("answer", "attempts", "cure"),
    [
        (error(500), 10, "server is running"),
        (error(429, "Slow down"), 10, "rate limit.*`concurrency`"),
        (error(402, metadata={"reason": "in_flight_budget_exhausted"}), 10, "rate limit"),
        (over_quota("GenerateRequestsPerMinutePerProjectPerModel", "0.001s"), 10, "rate limit"),
        (error(498, code="capacity_exceeded"), 10, "short of capacity"),  # Groq
        (error(200, "Upstream failed"), 4, "Upstream failed"),
        ((200, b"<html>Sign in</html>"), 4, "an HTML page"),
        ((200, {"choices": None}), 4, "holds no reply"),
        ((200, {"choices": [{"message": {"content": "H"}, "finish_reason": "error"}]}), 4, "fail"),
    ],
)
def test_a_passing_error_is_retried_and_never_cached(ask, server, answer, attempts, cure):
    server.respond = lambda _, n: answer if n < attempts + 3 else None
    with pytest.raises(ModelError, match=cure):
        ask()
    assert (len(server.requests), cached()) == (attempts, [])
    assert ask().calls[0].reply.text.startswith("Scripted")


def test_retry_after_is_honoured(server, monkeypatch):
    waits, stop = [], threading.Event()
    monkeypatch.setattr(stop, "wait", waits.append)
    server.respond = lambda _, n: error(429, headers={"Retry-After": "300"}) if n == 1 else None
    complete(server, stop=stop)
    assert 300 <= waits[1] <= 375
    assert read_fault(429, {}, {"retry-after-ms": "1500"}).retry_after == 1.5
    assert read_fault(*over_quota("PerMinute", "45.5s"), {}).retry_after == 45.5
    dated = read_fault(429, {}, {"retry-after": formatdate(time.time() + 600, usegmt=True)})
    assert dated.retry_after == pytest.approx(600, abs=60)


@pytest.mark.parametrize(
    ("answer", "attempts"),
    [
        (error(400, code="content_filter"), 1),
        ((200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}), 1),
        (error(400, "Content Exists Risk", type="invalid_request_error"), 1),
        (error(400, "Provider returned error", metadata={"raw": '{"code":"content_filter"}'}), 1),
        (error(400, "Your prompt was flagged.", code="invalid_prompt"), 3),
    ],
)
def test_a_filtered_prompt_lets_the_run_go_on(ask, server, answer, attempts):
    server.respond = lambda *_: answer
    assert ask().metrics["withheld"] == 1
    assert (len(server.requests), cached()) == (attempts, [])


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


def test_thoughts_are_kept_but_not_passed_on(ask, server):
    server.respond = lambda body, _: completion(body, "<think>Secret</think>Action: 0.1")
    run = ask("news_split")
    assert "Secret" in run.calls[0].reply.text
    assert "Secret" not in run.calls[-1].prompt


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


def test_what_anthropic_ignores_is_neither_sent_nor_recorded(ask, server):
    run = ask(provider="anthropic", form="json")
    assert run.calls[0].reply.provenance["sent"] == {"temperature": 0, "max_tokens": 1024}
    assert server.requests[0].keys() == {"model", "messages", "temperature", "max_tokens"}
    for name, value in (("reasoning_effort", "low"), ("temperature", 1.5)):
        with pytest.raises(ModelError, match=f"does not take {name}"):
            ask(provider="anthropic", **{name: value})
    assert len(server.requests) == 1


def test_a_temperature_that_deepseek_ignores_in_thought_is_noted(ask, server):
    assert not any("temperature" in note for note in ask(provider="deepseek").notes)
    usage = tokens(completion_tokens_details={"reasoning_tokens": 2})
    server.respond = lambda body, _: completion(body, usage=usage)
    assert any("own temperature" in note for note in ask("single_llm", provider="deepseek").notes)


def stub(**how):
    return lambda body: completion(body, **{"text": "Action: 0", "finish": "length", **how})


def tokens(**counts):
    return {"prompt_tokens": 100, "completion_tokens": 4, **counts}


def bad_json(text):
    return error(
        400, "Failed to generate JSON.", code="json_validate_failed", failed_generation=text
    )


OUT_OF_ROOM = {
    "no text": stub(text=""),
    "an open thought": stub(text="<think>Let me"),
    "a stop": stub(text="", finish="stop", reasoning="Hm.", usage=tokens(completion_tokens=1024)),
    "thinking in the total": stub(usage=tokens(total_tokens=1124)),
    "in the details": stub(usage=tokens(completion_tokens_details={"reasoning_tokens": 1020})),
    "in a field": stub(reasoning_content="Hm."),
    "in the text": stub(text=f"<think>{'Hm. ' * 50}</think>Action: 0"),
    "an unknown finish": stub(finish="MAX_TOKENS", reasoning="Hm."),
    "OpenAI's 400": lambda _: error(400, "Could not finish the message because max_tokens ..."),
    "Groq's 400": lambda _: bad_json("max completion tokens reached before generating a valid"),
}


@pytest.mark.parametrize("case", OUT_OF_ROOM)
def test_a_stub_is_never_cached_and_the_limit_is_remembered(live, server, case):
    server.respond = lambda body, _: OUT_OF_ROOM[case](body) if body["max_tokens"] < 4000 else None
    with pytest.warns(UserWarning, match="raise `max_tokens`"):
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


def test_groq_s_plain_bad_json_is_the_model_s_reply_and_raises_no_limit(live, server):
    server.respond = lambda *_: bad_json("I would rather not say.")
    run = live(form="json").run("news_only", regimes="bull").one()
    assert run.actions == [None] * 8
    assert [body["max_tokens"] for body in server.requests] == [1024] * 8
    assert {record["text"] for record in cached()} == {"I would rather not say."}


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
    hosts = [credentials.host_of(fsra.Model("m"), f"https://{n}.example.org/v1") for n in "ab"]
    assert len(set(hosts)) == 2
    assert not any("example" in host for host in hosts)


def counting(tokens_of):
    def respond(body, _):
        count = sum(0.25 if c.isascii() else 1 for c in body["messages"][0]["content"])
        return completion(body, usage=tokens(prompt_tokens=int(tokens_of(count))))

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
    server.respond = counting(lambda count: count if count <= context else cut_to)
    with pytest.raises(ModelError, match=advice):
        complete(server, prompt)


@pytest.mark.parametrize(
    "respond",
    [
        counting(lambda count: count if count <= 4096 else 2051),
        counting(lambda count: count / 1.5),
        counting(lambda _: 256),
        lambda body, n: error(400) if n > 1 else counting(lambda _: 256)(body, n),
    ],
    ids=["just fits", "long tokens", "a constant", "a refused probe"],
)
def test_an_odd_token_count_is_no_false_alarm(server, respond):
    server.respond = respond
    assert complete(server, "word" * 4092).answer
    assert len(server.requests) > 1


def test_a_server_that_cuts_the_prompt_is_caught(ask, server):
    server.respond = counting(lambda count: min(count, 256))
    with pytest.raises(ModelError, match="cut a prompt"):
        ask("single_llm")
    assert cached() == []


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


def test_a_finished_lab_leaves_no_thread(ask):
    before = set(threading.enumerate())
    ask("fs_reasoning")
    ours = [own for own in set(threading.enumerate()) - before if own.name.startswith("fsra-")]
    gc.collect()
    for thread in ours:
        thread.join(30)
    assert not any(thread.is_alive() for thread in ours)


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
    server.get = lambda _: (200, {"data": [{"id": "other", "owned_by": "llamacpp"}]})
    assert "does not serve 'fake'" in problem(server.url)  # which would answer to any name
    answers = [error(503, "Loading model")] * 4 + [(200, {"data": [{"id": "another"}]})]
    server.get = lambda _: answers.pop(0)
    assert "does not serve 'smollm2-360m'" in problem(server.url, "smollm2-360m")
    assert server.requests == []


def test_a_key_need_not_list_models(server):
    server.get = lambda _: error(401)
    assert complete(server).answer


def test_a_shutdown_date_is_announced(ask, server):
    server.get = lambda _: (200, {"data": [{"id": "fake", "shutdown_date": "2027-01-14"}]})
    with pytest.warns(UserWarning, match="shutdown date 2027-01-14"):
        ask()
