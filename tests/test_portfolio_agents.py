import json
import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from fake_server import completion
from hypothesis import given
from hypothesis import strategies as st

import fsra
from fsra.agents.portfolio import read_targets
from fsra.baselines.allocations import optimal_weights
from fsra.llm.request import Reply

WINDOW = "2025-04-09", "2025-04-13"
SYMBOLS = dict.fromkeys(["SYN", "TWO"])


@pytest.fixture
def basket(sample):
    prices = [price * (1 + 0.02 * np.sin(n)) for n, price in enumerate(sample.prices)]
    return fsra.Basket({"SYN": sample, "TWO": replace(sample, asset="TWO", prices=prices)})


@pytest.fixture
def run(server):
    def backtest(market, strategy, **profile):
        model = fsra.load_model("fake", embedder="other", **profile)
        return fsra.backtest(market, strategy, *WINDOW, model=model, client=fsra.Client(server.url))

    return backtest


def managing(server, answer):
    def respond(body, number):
        prompt = body["messages"][0]["content"]
        if "SYN, TWO" in prompt:
            return completion(body, json.dumps(answer(prompt) if callable(answer) else answer))
        return None

    server.respond = respond


def test_the_manager_reuses_each_assets_advisers_and_trades_its_weights(server, run, basket):
    for market in basket.markets.values():
        run(market, "fs_reasoning")
    bought = len(server.requests)
    managing(server, {"reasoning": "...", "weights": {"SYN": 0.5, "TWO": -0.2}})
    result = run(basket, "fs_portfolio")
    assert len(server.requests) == bought + 4
    assert result.shares == pytest.approx(np.array([[0.5, -0.2]] * 4))
    calls = result.decisions[1].calls
    assert calls["TWO fact_reasoning"].report in calls["manager"].prompt
    assert "Reports on TWO, whose weight is now -0.2" in calls["manager"].prompt
    assert "TWO statistics" in result.trace(1)._repr_html_()


def test_infeasible_weights_trade_nothing_and_are_counted(server, run, basket):
    managing(server, {"weights": {"SYN": 0.9, "TWO": 0.9}})
    metrics = run(basket, "fs_portfolio").metrics
    assert (metrics["unreadable"], metrics["total_return"]) == (4, 0)


def test_an_outlook_gives_each_bullish_asset_its_share(server, run, basket):
    managing(server, {"SYN": "bearish", "TWO": "bullish"})
    assert run(basket, "fs_portfolio", form="outlook").shares[0] == pytest.approx([0, 0.5])


def test_an_agent_of_one_asset_runs_as_sleeves_from_its_own_replies(server, run, basket):
    alone = [run(market, "cryptotrade") for market in basket.markets.values()]
    bought = len(server.requests)
    together = run(basket, "cryptotrade")
    assert len(server.requests) == bought
    expected = np.mean([own.metrics["total_return"] for own in alone])
    assert together.metrics["total_return"] == pytest.approx(expected)
    assert len(together.calls) == sum(len(own.calls) for own in alone)


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ('```json\n{"reasoning": "{x}", "weights": {"SYN": 0.4, "two": -0.1}}\n```', [0.4, -0.1]),
        ('{"SYN": 0.3, "cash": 0.7}', [0.3, 0]),
        ('<think>{"weights": {"SYN": 1}}</think>{"weights": {"TWO": 1}}', [0, 1]),
        ('{"weights": {"SYN": 1}} or else {"weights": {"TWO": 1}}', None),
        ('{"weights": {"SYN": 40, "TWO": 60}}', None),
        ('{"weights": {"SYN": 0.2, "DOGE": 0.2}}', None),
        ('{"weights": {"SYN": true}}', None),
        ('{"weights": {"SYN": [0.1, 0.3]}}', None),
        ('{"weights": {"SYN": NaN}}', None),
        ('{"weights": {"SYN": 0.2, "TWO": 0.', None),
        ("Half in SYN.", None),
    ],
)
def test_reading_a_managers_reply(text, weights):
    targets = read_targets(Reply(text, "stop"), SYMBOLS, "text").targets
    assert (None if targets is None else targets.tolist()) == weights


@given(
    st.dictionaries(st.sampled_from(["SYN", "TWO", "cash"]), st.floats() | st.text() | st.none())
)
def test_any_weights_are_feasible_or_unreadable(weights):
    targets = read_targets(Reply(json.dumps({"weights": weights}), "stop"), SYMBOLS, "json").targets
    assert targets is None or np.abs(targets).sum() <= 1 + 1e-9


def by_trying_every_bound(prices, directions):
    """Each weight is at zero, at its limit or free. The best feasible choice is the optimum."""
    returns = np.diff(prices, axis=0) / prices[:-1]
    mean, covariance = returns.mean(axis=0), np.cov(returns.T)
    mean = 0.9 * mean + 0.1 * mean.mean()
    covariance = 0.9 * covariance + 0.1 * np.trace(covariance) / 4 * np.eye(4)
    candidates = []
    for states in product((0, 1, np.nan), repeat=4):
        weights = np.array(states) * directions
        free = np.isnan(weights)
        rest = mean[free] / 2 - covariance[np.ix_(free, ~free)] @ weights[~free]
        weights[free] = np.linalg.solve(covariance[np.ix_(free, free)], rest)
        if ((np.minimum(directions, 0) <= weights) & (weights <= np.maximum(directions, 0))).all():
            candidates.append(weights)
    best = max(candidates, key=lambda w: mean @ w - w @ covariance @ w).round(4)
    return best / np.abs(best).sum() if best.any() else best


@given(st.integers(0, 999), st.lists(st.sampled_from([1, -1, 0]), min_size=4, max_size=4))
def test_the_optimiser_against_an_independent_solution(seed, directions):
    prices = np.exp(np.random.default_rng(seed).normal(0, 0.05, (40, 4)).cumsum(axis=0))
    expected = by_trying_every_bound(prices, np.array(directions))
    assert optimal_weights(prices, directions) == pytest.approx(expected, abs=1e-6)


def test_the_memory_agent_makes_one_call_a_day_and_only_bounds_the_weights(server, run, basket):
    managing(server, {"SYN": {"cited": [1], "decision": "buy"}, "TWO": {"decision": "hold"}})
    result = run(basket, "investorbench_portfolio")
    assert len(server.requests) == 60 + 4
    for day, weights in zip(result.weights.index, result.shares, strict=True):
        prices = basket.table[basket.index(WINDOW[0]) - 7 : basket.index(day) + 1]
        assert weights == pytest.approx(optimal_weights(prices, [1, 0]))
    memories = result.decisions[-1].recall
    assert {item.kind for item in memories["SYN"].after.items} == {"news", "filing"}


def test_the_notes_of_all_assets_and_the_reply_fit_the_context(server, run, sample):
    story = "The market is to grow from USD 1,320.3 billion in 2019 by 12.8% a year. " * 5
    news = {day: [fsra.Article(f"{day} {n}", story) for n in range(5)] for day in sample.days}
    basket = fsra.Basket({s: replace(sample, asset=s, news=news) for s in ("A", "B", "C", "D")})
    small = {"context": 4096, "report_tokens": 72, "decision_tokens": 24}
    result = run(basket, "investorbench_portfolio", **small)
    for day in result.decisions:
        call = day.calls["trade"]
        tokens = re.findall(r"[A-Za-z]+| (?=\d)|\S", call.prompt)  # roughly as SmolLM splits it
        assert 2000 < len(tokens) + call.request.max_tokens <= 4096


@pytest.mark.parametrize("agent", ["fs_portfolio", "investorbench_portfolio"])
def test_rewriting_an_assets_future_changes_no_earlier_prompt(run, basket, agent):
    two, cut = basket.markets["TWO"], basket.index("2025-04-11")
    prices = [*two.prices[: cut + 1], *(3 * price for price in two.prices[cut + 1 :])]
    news = {d: [fsra.Article("Later")] if d >= two.days[cut] else a for d, a in two.news.items()}
    changed = fsra.Basket({**basket.markets, "TWO": replace(two, prices=prices, news=news)})
    real, other = (
        [[call.prompt for call in day.every_call] for day in run(each, agent).decisions]
        for each in (basket, changed)
    )
    assert real[:3] == other[:3]
    assert real[3] != other[3]
