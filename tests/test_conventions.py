"""What conventions 2 put in a prompt. test_released.py shows that older runs keep theirs."""

import pytest
from fake_server import completion
from helpers import market_of
from hypothesis import given
from hypothesis import strategies as st

import fsra
from fsra.agents.inputs import amounts, move_in_words
from fsra.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")
EURUSD = [1.1012, 1.1034, 1.1021, 1.1008, 1.1015]


def prompts(server, strategy="single_llm", market=None, **profile):
    market = market or market_of(EURUSD, name="Euro", currency="CHF")
    model = fsra.load_model("fake", embedder="other", **profile)
    run = fsra.backtest(market, strategy, model=model, client=fsra.Client(server.url))
    return [call.prompt for call in run.calls]


@pytest.mark.parametrize(
    ("prices", "shown"),
    [
        ([61240.5, 62011.257], "61240.50 62011.26"),
        ([1.1012, 1.1034, 1.1021], "1.1012 1.1034 1.1021"),
        ([1.00001, 1.00003], "1.000010 1.000030"),
        ([0.00001234, 0.00001302], "0.00001234 0.00001302"),
        ([100, 100], "100.00 100.00"),
        ([0.3, 0.1 + 0.2], "0.30000000 0.30000000"),
    ],
)
def test_prices_show_their_moves(prices, shown):
    assert " ".join(amounts(prices)) == shown


@given(st.lists(st.integers(10**5, 10**6), min_size=1, max_size=7), st.integers(-12, 0))
def test_prices_that_differ_are_written_differently(digits, exponent):
    prices = [number * 10.0**exponent for number in digits]
    assert len(set(amounts(prices))) == len(set(prices))


def test_a_small_move_is_still_a_move():
    assert [move_in_words(-0.031, n) for n in (1, 2)] == ["did not move", "fell 0.031%"]


@pytest.mark.parametrize("strategy", ["single_llm", "investorbench"])
def test_the_name_the_currency_and_the_digits_reach_the_prompt(server, strategy):
    last = prompts(server, strategy)[-1]
    assert "Euro (X)" in last
    assert "prices in CHF, oldest first, ending today: 1.1012, 1.1034, 1.1021, 1.1008." in last
    assert "USD" not in last


def test_the_recall_probe_asks_in_the_assets_currency(server):
    assert "Euro (X) in CHF on 2024-03-01" in prompts(server, "recall_probe")[0]


def test_conventions_1_can_be_asked_for(server):
    last = prompts(server, market=market_of(EURUSD, name="Euro"), conventions=1)[-1]
    assert "1.10, 1.10, 1.10, 1.10." in last
    assert "Euro" not in last


def test_asking_for_the_newest_conventions_buys_an_older_run_anew(server):
    old = prompts(server, conventions=1)
    assert prompts(server) == old
    assert prompts(server, conventions=2) != old


def saying(text):
    return lambda body, number: completion(body, text)


def traded(server, days, **profile):
    market = market_of([*EURUSD, 1.1019][: days + 1], name="Euro")
    model = fsra.load_model("fake", **profile)
    return fsra.backtest(market, "single_llm", model=model, client=fsra.Client(server.url))


def test_old_conventions_decide_a_new_day_only_when_asked(server):
    server.respond = saying("Action: 0.3\nAn action of 1.0 would be reckless.")
    traded(server, 1, conventions=1)
    stored = traded(server, 1)
    assert stored.actions == [1.0]
    assert any("today's parser" in note for note in stored.notes)
    with pytest.raises(InputError, match=r"`conventions=2`.*`conventions=1`"):
        traded(server, 3)
    assert len(server.requests) == 1
    assert traded(server, 3, conventions=1).actions == [1.0] * 3
    assert traded(server, 3, conventions=2).actions == [0.3] * 3


@pytest.mark.parametrize("profile", [{}, {"conventions": 2}])
def test_stored_days_keep_their_reading_and_new_days_get_the_strict_one(server, profile):
    server.respond = saying("Action: 0.4\nSide: sell")
    traded(server, 1, **profile)
    store = fsra.Client().store
    for _, record in list(store.scan()):  # as it was stored before replies had these marks
        for mark in ("strict", "host"):
            record.get("provenance", {}).pop(mark, None)
        store.replace(record)
    longer = traded(server, 3, **profile)
    assert longer.actions == [0.4, None, None]
    assert len(server.requests) == 3
    assert any(note.startswith("On 1 of 3 days, first 2024-03-01") for note in longer.notes)


def test_a_run_that_is_bought_again_after_its_data_changed_says_so(server):
    traded(server, 3)
    market = market_of([1.2, *EURUSD[1:4]], name="Euro")
    run = fsra.backtest(market, "single_llm", model="fake", client=fsra.Client(server.url))
    assert any("data has changed" in note for note in run.notes)


def test_a_profile_may_ask_for_lengths(server):
    fact, _, trade, *_ = prompts(server, "news_split", report_words=40, decision_words=90)
    assert fact.endswith("Use at most 40 words.")
    assert trade.endswith("Use at most 90 words in all.")


@pytest.mark.parametrize(
    "reply",
    [
        "[THINK]A secret.[/THINK]A report.",
        "<|channel|>analysis<|message|>A secret.<|end|><|start|>assistant<|channel|>final"
        "<|message|>A report.<|return|>",
    ],
)
def test_thinking_never_reaches_a_later_prompt(server, reply):
    server.respond = lambda body, number: completion(body, reply)
    asked = prompts(server, "fs_reasoning")
    assert "Facts in the news: A report.\n" in asked[-1]
    assert not any("secret" in prompt for prompt in asked)
