"""InvestorBench's agent: its memory's arithmetic by hand, and what its prompts hold."""

import json
import math
from dataclasses import replace
from datetime import date, timedelta

import pytest
from fake_server import completion
from helpers import FREE, market_of, playing
from hypothesis import given
from hypothesis import strategies as st

import fsra
from fsra.agents.investorbench import read_answer
from fsra.agents.memory import LONG, MID, REFLECTION, SHORT, Memory, Rules
from fsra.errors import InputError
from fsra.llm.request import Reply
from fsra.llm.similarity import local_model
from fsra.run.metrics import investorbench

RELEASED = fsra.load_agent("investorbench", "released").rules
DAYS = [date(2024, 3, 1) + timedelta(days=n) for n in range(400)]


def with_item(rules, layer=SHORT, kind="news"):
    return Memory(rules).on(DAYS[0]).storing(DAYS[0], kind, "text", layer, 0.25)


def after(memory, days):
    for day in days:
        memory = memory.on(day)
    return memory


def test_a_worked_example():
    """One article, cited for a long position before two rises, and again before two falls."""
    memory, seen = with_item(RELEASED), []
    assert memory.items[0].score(RELEASED) == 0.25 + 0.5 + 1
    prices, cited = [100, 101, 102, 103, 104, 90, 80, 70], {1, 4}
    for n, price in enumerate(prices):
        memory = memory.trading(price, 1, [1] * (n in cited)).on(DAYS[n + 1])
        seen.append(memory.items[0])
    rewarded = (50 * 0.92**3 + 18) * 0.92  # at the fourth step, for the second one's evidence
    assert [item.importance for item in seen[:4]] == pytest.approx([46, 42.32, 38.9344, rewarded])
    assert seen[3].score(RELEASED) == round(0.25 + rewarded / 100 + math.exp(-4 / 3), 4)
    assert seen[6].importance == pytest.approx((rewarded * 0.92**2 - 18) * 0.92)
    assert [item.feedback for item in seen] == [0, 0, 0, 1, 1, 1, 0, 0]


def test_promotion_resets_the_age_and_demotion_does_not():
    memory = with_item(Rules())
    memory = Memory(Rules(), (memory.items[0]._replace(importance=62, age=5),), day=DAYS[0])
    steps = [after(memory, DAYS[1 : n + 1]).items[0] for n in (1, 2)]
    assert [(i.layer, i.age) for i in steps] == [(MID, 0), (SHORT, 1)]
    assert [i.importance for i in steps] == pytest.approx([57.04, 54.7584])
    high = Memory(Rules(), (memory.items[0]._replace(importance=120),), day=DAYS[0])
    (item,) = high.on(DAYS[1]).items
    assert (item.layer, item.score(Rules())) == (LONG, 0.25 + 1 + 1)


@pytest.mark.parametrize(
    ("rules", "layer", "kind", "days"),
    [
        (RELEASED, SHORT, "news", 9),
        (RELEASED, REFLECTION, "reflection", 138),
        (Rules(), SHORT, "news", 15),
        (Rules(), MID, "filing", 91),
        (Rules(), LONG, "filing", 366),
    ],
)
def test_when_an_item_is_forgotten(rules, layer, kind, days):
    memory = after(with_item(rules, layer, kind), DAYS[1:days])
    assert [item.layer for item in memory.items] == [layer]
    assert memory.on(DAYS[days]).items == ()


def test_a_weekend_ages_an_item_by_days_as_described_and_by_a_step_as_released():
    assert [with_item(rules).on(DAYS[3]).items[0].age for rules in (Rules(), RELEASED)] == [3, 1]


@pytest.mark.parametrize(("rules", "feedback"), [(Rules(), -1), (RELEASED, 1)])
def test_only_released_feedback_rewards_chasing_the_last_move(rules, feedback):
    memory = with_item(rules)
    for n, (price, position) in enumerate([(100, -1), (110, 1), (100, -1), (110, 1)]):
        memory = memory.trading(price, position, [1] * (n == 1))
    assert memory.items[0].feedback == feedback


def test_the_top_five_are_retrieved_and_the_newer_wins_a_tie():
    memory = Memory(Rules()).on(DAYS[0])
    for similarity in (0.9, 0.1, 0.5, 0.50001, 0.5, 0.5, 0.5):
        memory = memory.storing(DAYS[0], "news", "text", SHORT, similarity)
    assert [item.id for item in memory.retrieve()] == [1, 7, 6, 5, 4]


@pytest.fixture
def run(remembering):
    return lambda name="investorbench", **how: remembering().run(name, regimes="bull", **how).one()


@pytest.mark.parametrize(("protocol", "sign"), [("described", 1), ("released", -1)])
def test_the_warm_up_ends_before_the_test_and_only_it_shows_the_next_move(run, protocol, sign):
    result = run(protocol=protocol)
    market, lessons = result.market, result.decisions[0].warm_up
    assert len(lessons) == 30
    for n, lesson in enumerate(lessons):
        today, tomorrow = market.prices[market.index("2025-03-01") + n :][:2]
        assert lesson.action == math.copysign(1, sign * (tomorrow - today))
        assert f"{abs(100 * (tomorrow / today - 1)):.1f}%" in lesson.calls["warm_up"].prompt or (
            abs(tomorrow / today - 1) < 0.0005
        )
    assert not any("next trading day its" in d.calls["trade"].prompt for d in result.decisions)


def test_a_warm_up_that_reaches_into_the_test_is_refused(remembering, sample):
    lab = remembering()
    (setting,) = lab.settings(regimes="bull")
    late = type(setting)(
        **{**vars(setting), "validation": sample.window("2025-04-01", "2025-04-10")}
    )
    with pytest.raises(InputError, match="End the validation window earlier"):
        lab.run_pairs([("investorbench", late)])


def test_filings_are_stored_a_day_late_as_described_and_never_as_released(run, sample):
    def first_seen(result):
        steps = [d.recall.held for d in (*result.decisions[0].warm_up, *result.decisions)]
        filed = (
            (i.day, i.layer, held.day)
            for held in steps[::-1]
            for i in held.items
            if i.kind == "filing"
        )
        return {(day, layer): seen for day, layer, seen in filed}

    seen = first_seen(run())
    assert {layer for _, layer in seen} == {MID, LONG}
    inside = [
        (day, first)
        for (day, _), first in seen.items()
        if date(2025, 3, 1) < day < date(2025, 3, 30) or day > date(2025, 4, 8)
    ]
    assert inside and all(first == day + timedelta(days=1) for day, first in inside)
    assert first_seen(run(protocol="released")) == {}


def test_the_ablations_remove_what_they_say(run):
    plain, none = run("investorbench:similarity_only"), run("investorbench:no_memory")
    last = plain.decisions[-1].recall
    news = sorted((i.similarity for i in last.held.layer(SHORT)), reverse=True)
    assert [i.similarity for i in last.retrieved if i.layer == SHORT] == news[:5]
    assert min(i.day for i in last.held.layer(SHORT)) == date(2025, 3, 1)
    assert not any(item.feedback for item in last.held.items)
    for decision in none.decisions:
        held = decision.recall.held
        assert {item.day for item in held.items if item.kind != "filing"} <= {held.day}


def test_a_repeated_reflection_is_kept_once_and_an_unreadable_reply_is_counted(run, server):
    server.respond = lambda body, _: completion(body, '{"rationale": "The same.", "cited": [999]}')
    result = run()
    assert len(result.decisions[-1].recall.after.layer(REFLECTION)) == 1
    assert (result.metrics["unreadable"], result.metrics["fees_paid"]) == (8, 0)
    assert run(protocol="released").positions == [0] * 8


def test_only_the_ids_shown_can_be_cited(remembering, server):
    result = remembering(form="outlook").run("investorbench", regimes="bull").one()
    allowed = server.requests[-1]["response_format"]["json_schema"]["schema"]["properties"]["cited"]
    assert allowed["items"]["enum"] == sorted(i.id for i in result.decisions[-1].recall.retrieved)


@given(st.text(), st.lists(st.integers(0, 9)), st.sampled_from(["buy", "SELL", "hold.", "maybe"]))
def test_a_reply_is_read_from_its_last_object(prose, cited, word):
    text = json.dumps({"rationale": "r", "cited": cited, "decision": word})
    reply = Reply(f'{prose.replace("<", "")} {{"decision": "hold"}} {text}', "stop")
    position = {"buy": 1, "SELL": -1, "hold.": 0}.get(word)
    assert read_answer(reply, [2, 3]) == ("r", tuple(sorted({2, 3} & {*cited})), position)


def test_a_run_replays_with_no_server_and_no_embedder(remembering, run, server):
    first, asked = run(), (len(server.requests), len(server.embedded))
    again = remembering(live=False).run("investorbench", regimes="bull").one()
    assert [call.prompt for call in again.calls] == [call.prompt for call in first.calls]
    assert (len(server.requests), len(server.embedded)) == asked


def test_the_recorded_prompts_fit_the_reference_model():
    for call in fsra.Lab("sample").run("investorbench", regimes="bull").one().calls:
        assert call.reply.usage["prompt_tokens"] + call.request.max_tokens <= 4096


def test_investorbench_s_metrics_by_hand():
    up, down = math.log(1.1), -math.log(1.2)
    found = investorbench([100, 110, 132], [1, -1], 252, 365)
    volatility = 100 * abs(up - down) / math.sqrt(2) * math.sqrt(365)
    expected = {"cr": 100 * (up + down), "av": volatility, "mdd": -100 * down}
    assert found == pytest.approx({**expected, "sr": 100 * (up + down) * 252 / 3 / volatility})


def test_a_short_gains_from_a_fall_and_pays_on_each_change():
    short = playing([fsra.Decision(-1, target=True), fsra.Decision(0, target=True)])
    market = market_of([100, 80, 500])
    assert fsra.backtest(market, short, costs=FREE).metrics["total_return"] == pytest.approx(20)
    # From half long to fully short, 1.5 of the capital less the cost itself is sold.
    first = 0.01 * 1.5e6 / 1.01
    run = fsra.backtest(market, short, costs=fsra.Costs(fee=0.01))
    assert run.metrics["fees_paid"] == pytest.approx(first + 0.01 * 0.8 * (1e6 - first))


@pytest.mark.paper_data
def test_the_windows_have_the_printed_lengths():
    lab = fsra.Lab("investorbench")
    counts = {s.market.asset: len(s.market.span(s.window)) + 1 for s in lab.settings()}
    assert counts.items() >= {"BTC": 215, "ETH": 187, "MSFT": 150, "SPX": 179}.items()


@pytest.mark.paper_data
def test_any_agent_runs_on_any_study(remembering):
    lab = remembering(study="investorbench")
    (setting,) = lab.settings("MSFT")
    two_days = replace(setting, window=setting.market.window(setting.window.start, "2020-10-05"))
    stock = lab.run_pairs([("fs_reasoning", two_days)]).one()
    assert (len(stock.actions), stock.periods_per_year) == (2, 252)
    today = stock.market.news[stock.entries[0].day][0]
    assert today.sentiment and today.body[:20] in stock.decisions[0].calls["fact"].prompt
    coin = remembering(study="fsra").run("investorbench", "BTC", "bull").one()
    assert (len(coin.decisions[0].warm_up), len(coin.actions)) == (60, 49)


@pytest.mark.extras
def test_real_embeddings_rank_by_meaning():
    texts = ["The share price fell sharply.", "The stock dropped a lot.", "A recipe for soup."]
    first, close, far = local_model().embed(texts)
    assert first @ close > 0.5 > 0.2 > first @ far
