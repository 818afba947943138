"""The cap, against a stand-in that keeps its own bill."""

import math
import random
import shutil
import threading
import time
from contextlib import suppress
from tempfile import TemporaryDirectory

import pytest
from fake_server import DROP, FakeServer, completion, error
from helpers import FIXTURES
from hypothesis import given, settings
from hypothesis import strategies as st

import fsra
from fsra.errors import BudgetExceeded, InputError, ModelError
from fsra.llm.batch import Batch
from fsra.llm.request import Request
from fsra.llm.spend import Budget

INPUT, OUTPUT, LIMIT = 100, 1000, 200  # USD per million tokens, and a reply's limit
MODEL = fsra.Model("fake", input_price=INPUT, output_price=OUTPUT)


def usage_and_bill(shape, prompt, answer, thinking):
    """What a kind of service reports for a call, and what it charges in USD."""
    bill = (prompt * INPUT + (answer + thinking) * OUTPUT) / 1e6
    plain = {"prompt_tokens": prompt, "completion_tokens": answer + thinking}
    apart = {**plain, "completion_tokens": answer, "total_tokens": prompt + answer + thinking}
    details = {"completion_tokens_details": {"reasoning_tokens": thinking}}
    written = {"prompt_tokens_details": {"cache_write_tokens": prompt}}
    return {
        "openai": ({**plain, **details, "total_tokens": apart["total_tokens"]}, bill),
        "cache write": ({**plain, **written}, bill + 0.25 * prompt * INPUT / 1e6),
        "gemini": (apart, bill),
        "xai": ({**apart, **details, "cost_in_usd_ticks": round(bill * 1e10)}, bill),
        "openrouter": ({**plain, "cost": 3 * bill}, 3 * bill),  # dearer than the profile says
        "silent": ({"note": "no counts"}, bill),
        "zeros": ({"prompt_tokens": 0, "completion_tokens": 0}, bill),
    }[shape]


COUNTED = ["openai", "cache write", "gemini", "xai", "openrouter"]
FAULTS = {
    "busy": error(429),
    "down": error(500),
    "lost": DROP,
    "room": error(400, code="json_validate_failed"),
}


class Service:
    """`thinking` gives a call's hidden tokens. The first call gets a reply; others may fail."""

    def __init__(self, shape, thinking, faults=(), seed=0):
        self.shape, self.thinking, self.faults = shape, thinking, faults
        self.bills, self.rng, self.lock = [], random.Random(seed), threading.Lock()

    def __call__(self, body, number):
        with self.lock:
            fault = self.rng.choice([*self.faults, None, None, None, None]) if self.bills else None
            prompt = len(body["messages"][0]["content"]) // 3
            usage, bill = usage_and_bill(self.shape, prompt, 20, self.thinking(self.rng))
            if fault not in ("busy", "down"):
                self.bills.append(bill)
            pause = self.rng.random() / 300
        time.sleep(pause)
        finish = "aborted" if fault == "aborted" else "stop"
        return FAULTS.get(fault) or completion(body, "Fine.", finish, usage)


def spend(server, service, cap=math.inf, concurrency=1, calls=60):
    server.respond = service
    with TemporaryDirectory() as cache:
        client = fsra.Client(server.url, max_cost=cap, concurrency=concurrency, cache=cache)
        batch = Batch(client)
        for n in range(calls):
            batch.ask(Request(MODEL, f"Question {n}. " * 10, LIMIT), lambda reply: None)
        with suppress(BudgetExceeded):
            batch.drain()
    return client.budget.spent


@pytest.fixture(scope="module")
def shared():
    with FakeServer() as server:
        yield server


@pytest.mark.parametrize("shape", COUNTED)
def test_the_cost_that_is_counted_is_the_bill(server, shape):
    service = Service(shape, lambda rng: rng.randrange(900))
    assert spend(server, service, calls=5) == pytest.approx(sum(service.bills))


pytestmark = pytest.mark.filterwarnings("ignore:fake used up its token limit")
CONDITIONS = {
    "cap": st.floats(0, 4),
    "concurrency": st.sampled_from([1, 3, 16]),
    "faults": st.lists(st.sampled_from([*FAULTS, "aborted"]), unique=True),
    "seed": st.integers(0, 1000),
}


@settings(max_examples=40)
@given(shape=st.sampled_from([*COUNTED, "silent", "zeros"]), **CONDITIONS)
def test_the_cap_holds_when_the_limit_bounds_a_call(shared, shape, cap, concurrency, faults, seed):
    service = Service(shape, lambda rng: rng.randrange(LIMIT - 20), faults, seed)
    counted = spend(shared, service, cap, concurrency)
    # A price above the profile's shows only in the first bill.
    first = service.bills[0] if shape == "openrouter" and service.bills else 0
    assert sum(service.bills) <= max(cap, first) + 1e-9
    assert sum(service.bills) <= counted + 1e-9


@settings(max_examples=20)
@given(shape=st.sampled_from(COUNTED), **CONDITIONS)
def test_thinking_past_the_limit_can_pass_the_cap_only_in_the_first_call(
    shared, shape, cap, concurrency, faults, seed
):
    service = Service(shape, lambda rng: rng.randrange(2 * LIMIT, 4 * LIMIT), faults, seed)
    spend(shared, service, 2 * cap, concurrency)
    assert sum(service.bills) <= max([2 * cap, *service.bills[:1]]) + 1e-9


@settings(max_examples=20)
@given(**{**CONDITIONS, "faults": st.lists(st.sampled_from(["busy", "down", "aborted"]))})
def test_any_thinking_passes_the_cap_by_less_than_the_calls_in_flight(
    shared, cap, concurrency, faults, seed
):
    service = Service("gemini", lambda rng: int(3 ** rng.uniform(0, 7)), faults[:3], seed)
    with suppress(ModelError):
        spend(shared, service, cap, concurrency)
    reserved = LIMIT * OUTPUT / 1e6
    excesses = sorted(max(0, bill - reserved) for bill in service.bills)
    assert sum(service.bills) <= cap + sum(excesses[-concurrency:]) + 1e-9


def one_day(lab):
    return lab.run("news_only", regimes="reasoning").one()


def test_a_cap_that_was_passed_says_so_and_a_rerun_starts_from_that_reserve(live, server):
    server.respond = service = Service("gemini", lambda _: 5000)
    for shown in ("which is over the cap", r"at \$0.0000"):
        with pytest.raises(BudgetExceeded, match=shown):
            live(MODEL, max_cost=2).run("news_only", regimes="bull")
    assert len(service.bills) == 1


@pytest.mark.parametrize("provider", ["gemini", "xai"])
def test_where_thinking_is_billed_apart_even_the_first_call_keeps_the_cap(live, server, provider):
    server.respond = service = Service("gemini", lambda rng: rng.choice([10, 30_000]))
    for cap in (20, 100):
        with pytest.raises(BudgetExceeded):
            live(MODEL, provider=provider, max_cost=cap).run("fs_reasoning", regimes="bull")
        assert sum(service.bills) <= cap
    assert service.bills


@pytest.mark.parametrize(
    "model", [MODEL, fsra.Model("fake", input_price=1), fsra.Model("fake", roles={"trade": MODEL})]
)
def test_a_priced_model_needs_a_cap(live, server, model):
    with pytest.raises(InputError, match=r"costs money.*`max_cost=1`"):
        one_day(live(model))
    assert server.requests == []
    assert one_day(live(model, max_cost=math.inf)).actions == one_day(live(model)).actions  # cached


def test_at_a_hosted_service_an_unknown_price_is_a_price():
    with pytest.raises(InputError, match=r"costs money.*`input_price` and `output_price`"):
        Budget().check(fsra.Model("m"), hosted=True)
    Budget().check(fsra.Model("m", input_price=0, output_price=0), hosted=True)


def test_someone_else_s_price_cannot_waive_the_cap(server, file, monkeypatch):
    theirs = file('name = "fake"\ninput_price = 0\noutput_price = 0', "theirs.toml")
    for budget in (Budget(), Budget(5)):
        with pytest.raises(InputError, match="someone else's profile"):
            budget.check(fsra.load_model(theirs), hosted=True)
    Budget(5).check(fsra.load_model(theirs, input_price=30, output_price=60), hosted=True)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(InputError, match="someone else's profile"):
        one_day(fsra.Lab("sample", theirs, live=True))


@pytest.mark.parametrize(("cap", "calls"), [(None, 1), (2.6, 4)])
def test_a_bill_for_a_model_that_was_taken_to_be_free_counts(live, server, cap, calls):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "cost": 0.5}
    server.respond = lambda body, _: completion(body, usage=usage)
    with pytest.raises(BudgetExceeded, match="max_cost"):
        live(input_price=0, output_price=0, max_cost=cap, concurrency=1).run("news_only")
    assert len(server.requests) == calls


def test_the_tier_that_is_priced_is_asked_for(live, server):
    server.respond = lambda body, _: {
        **completion(body),
        "service_tier": body.get("service_tier", "priority"),
    }
    live(MODEL, max_cost=50).run("news_only", regimes="bull")
    live(provider="openai").run("news_only", regimes="bear")
    assert [body["service_tier"] for body in server.requests] == ["default"] * 16


def test_a_server_may_know_no_tiers(live, server):
    server.respond = lambda body, _: error(400, "Extra: service_tier") if len(body) > 5 else None
    assert one_day(live(MODEL, max_cost=5)).actions != [None]
    assert ["service_tier" in body for body in server.requests] == [True, False]


def test_a_dearer_tier_stops_the_run(live, server):
    server.respond = lambda body, _: {**completion(body), "service_tier": "priority"}
    with pytest.raises(ModelError, match="priority tier"):
        live(MODEL, max_cost=50).run("news_only", regimes="bull")
    assert len(server.requests) == 1


@pytest.mark.parametrize("sampling", [{"n": 8}, {"service_tier": "priority"}, {"model": "dear"}])
def test_sampling_cannot_change_the_bill_or_the_model(live, server, sampling):
    with pytest.raises(ModelError, match="what a call costs"):
        one_day(live(MODEL, max_cost=5, settings={"sampling": sampling}))
    assert server.requests == []


def test_what_was_learnt_in_format_1_still_opens(live, server):
    lab = live()
    shutil.copytree(FIXTURES / "format_1/appetites", lab.client.store.folder / "appetites")
    lab.run("news_only", regimes="reasoning")
    assert server.requests[0]["max_tokens"] == 4096
