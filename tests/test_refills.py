"""The same decisions filled again, and the same strategies in every window."""

import pytest
from helpers import market_of, playing
from hypothesis import given
from hypothesis import strategies as st

import fsra
from fsra import evidence
from fsra.errors import InputError

PRICES = [100 + n + 4 * (n % 3) for n in range(12)]
MARKET = market_of(PRICES)
BASKET = fsra.Basket({"A": MARKET, "B": market_of(PRICES[::-1])})


def judged(file, heading, values, reading, **terms):
    rows = (f"{day},{value}" for day, value in zip(MARKET.days, values, strict=False))
    path = file("\n".join([f"date,{heading}", *rows, ""]))
    return fsra.judge(path, MARKET, reading, placebos=19, **terms).runs[0]


@pytest.mark.parametrize("invested", [0, 0.3, 1])
def test_a_refill_starts_as_the_run_did(file, invested):
    def run(fee):
        actions = ["BUY", "HOLD", "SELL", "HOLD"]
        return judged(file, "action", actions, "trades", invested=invested, fee=fee)

    expected = [run(fee).metrics["total_return"] for fee in (0, 0.004, 0.02)]
    assert evidence.rerun_with(run(0.004), [0, 0.004, 0.02]) == pytest.approx(expected)
    at_fee = run(evidence.break_even_fee(run(0.004), "zero"))
    assert at_fee.metrics["total_return"] == pytest.approx(0, abs=1e-3)


def test_a_refill_keeps_the_costs_inside_a_log_s_cash(file):
    rows = ["0,1000", "5,460", "5,460", "0,960"]  # each trade loses 15 beyond its price
    run = judged(file, "shares,cash", rows, "holdings", fee=0)
    assert evidence.rerun_with(run) == pytest.approx(run.metrics["total_return"])


@given(
    st.lists(st.none() | st.integers(-4, 4), min_size=11, max_size=11), st.sampled_from([0, 0.5])
)
def test_a_sweep_of_fees_on_targets_equals_running_at_each(quarters, invested):
    steps = [0 if own is None else fsra.Decision(own / 4, target=True) for own in quarters]
    fees = [0, 0.004, 0.3]
    runs = [
        fsra.backtest(MARKET, playing(steps), costs=fsra.Costs(fee, invested=invested))
        for fee in fees
    ]
    expected = [run.metrics["total_return"] for run in runs]
    assert evidence.rerun_with(runs[1], fees) == pytest.approx(expected, abs=1e-6)


def test_sleeves_pay_no_fee_on_what_they_start_with():
    run = fsra.backtest(BASKET, fsra.Sleeves(lambda view: 0))
    expected = 25 * (PRICES[-1] / PRICES[0] + PRICES[0] / PRICES[-1] - 2)
    assert evidence.rerun_with(run, [0, 0.05], delay=1) == pytest.approx([expected] * 2)


def study_of(file, prices):
    for name, own in (("a", prices), ("b", prices[::-1])):
        rows = (f"{day},{price}" for day, price in zip(MARKET.days, own, strict=True))
        file("\n".join(["date,open", *rows, ""]), f"{name}.csv")
    window = "windows.w = [2024-03-01, 2024-03-04]"
    text = f'format = 2\n[assets.A]\nprices = "a.csv"\n{window}\n[assets.B]\nprices = "b.csv"\n'
    return fsra.Lab(file(f'{text}[baskets.both]\nassets = ["A", "B"]\n{window}', "study.toml"))


def test_a_basket_walks_forward(file):
    walk = evidence.WalkForward(study_of(file, PRICES), "both", days=4, step=4, validation=0)
    rolling = walk.run(["equal_weight", "sma"])
    for strategy, found in (
        ("equal_weight", rolling.frame().iloc[1, 2]),
        ("buy_and_hold", rolling.held[1]),
    ):
        run = fsra.backtest(BASKET, strategy, MARKET.days[4], MARKET.days[8])
        assert found == pytest.approx(run.metrics["total_return"])
    assert rolling.table().records


def test_a_basket_of_one_walks_as_its_asset_does(file):
    path = study_of(file, PRICES).study.path
    text = path.read_text().replace('["A", "B"]', '["A"]').replace("\n", "\n[costs]\nfee = 0\n", 1)
    lab = fsra.Lab(file(text, "one.toml"))
    walks = (evidence.WalkForward(lab, name, 4, 2, validation=0) for name in ("A", "both"))
    alone, basket = (walk.run(["buy_and_hold", "macd"]).frame() for walk in walks)
    trends = [100 * (PRICES[n + 4] / PRICES[n] - 1) for n in (0, 2, 4, 6)]
    assert list(alone.trend) == pytest.approx(trends) == list(basket["Buy and hold"])
    assert basket.iloc[:, 1:].to_numpy() == pytest.approx(alone.iloc[:, 1:].to_numpy())


def test_a_walk_pays_the_lab_s_fee(file):
    lab = fsra.Lab(study_of(file, PRICES).study, fee=0)
    frame = evidence.WalkForward(lab, "A", days=4, validation=0).run("buy_and_hold").frame()
    assert list(frame["Buy and hold"]) == pytest.approx(list(frame.trend))


def test_rules_do_not_walk_across_a_split(file):
    lab = study_of(file, [*PRICES[:8], *(price / 4 for price in PRICES[8:])])
    with pytest.raises(InputError, match="2024-03-09"):
        evidence.WalkForward(lab, "A", days=4, validation=0).run("sma")
