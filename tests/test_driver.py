"""The one driver, with a batch whose replies are handed out a round at a time."""

from dataclasses import dataclass, replace

import pytest
from helpers import FREE, market_of

import fsra
from fsra.agents.trader import BaseAgent, Driver
from fsra.errors import InputError
from fsra.llm.request import Reply
from fsra.simulator import Account


class Rounds:
    """Stands in for a live batch, and counts the requests that wait together."""

    def __init__(self):
        self.waiting, self.early = [], []

    def ask(self, request, then, priority):
        self.waiting.append(then)

    def ahead(self, work, priority):
        self.early.append(work)

    def sizes(self):
        found = []
        while self.waiting:
            due, self.waiting = self.waiting, []
            found.append(len(due))
            for then in due:
                then(Reply("Action: 0.3", "stop"))
        return found


def driven(agent, market):
    batch, account = Rounds(), Account(market, market.window(), FREE)
    driver = Driver(fsra.Trader(agent, fsra.load_model("fake")), batch, account.previews())

    def trade(decision):
        account.trade(decision)
        if not account.done:
            driver.decide(account.view(), trade)

    driver.decide(account.view(), trade)
    return batch, account


ONE = market_of([1, 2, 3])
THREE = fsra.Basket(dict.fromkeys("ABC", ONE))


@pytest.mark.parametrize(
    ("agent", "market", "day_by_day", "working_ahead"),
    [
        # Statistics, facts, opinions and reflection; then both reasonings; then the trader.
        ("fs_reasoning", ONE, [4, 2, 1] * 2, [4 + 3, 2 + 2, 1, 1, 1]),
        ("fs_portfolio", THREE, [9, 6, 1] * 2, [18, 12, 1, 1]),
        ("news_only", ONE, [1, 1], [2]),
    ],
)
def test_a_role_waits_only_for_what_it_reads(agent, market, day_by_day, working_ahead):
    plain, first = driven(fsra.load_agent(agent), market)
    eager, second = driven(fsra.load_agent(agent), market)
    for work in eager.early:
        work()
    assert (plain.sizes(), eager.sizes()) == (day_by_day, working_ahead)
    prompts = [
        [call.prompt for decision in account.close().decisions for call in decision.every_call]
        for account in (first, second)
    ]
    assert prompts[0] == prompts[1] and len(prompts[0]) == sum(day_by_day)


@dataclass(frozen=True)
class Silent(BaseAgent):
    name: str = "silent"
    variant: str = "full"
    prompts: None = None

    def decide(self, day):
        yield from ()
        return fsra.Decision(0.0)


def test_years_of_days_that_ask_nothing_do_not_nest():
    assert driven(Silent(), market_of([1] * 2000))[1].done


def test_a_slip_in_a_slot_is_refused_before_anything_is_bought(live, server):
    agent = fsra.load_agent("cryptotrade")
    slipped = replace(agent.trader, text=agent.texts["trade"] + " { prices }")
    with pytest.raises(InputError, match="no slot"):
        live().run(replace(agent, roles=(*agent.roles[:-1], slipped)), regimes="reasoning")
    assert server.peak == 0
