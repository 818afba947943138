import numpy as np
import pytest
from helpers import FIXTURES, market_of, rows_of

import fsra
from fsra.run.metrics import PRINTED


def signals(market, rule):
    return fsra.backtest(market, rule).actions


def test_rules_agree_with_pandas(sample):
    price = sample.series()
    mean, std = price.rolling(20).mean(), price.rolling(20).std()
    line = price.ewm(span=12, adjust=False).mean() - price.ewm(span=26, adjust=False).mean()
    expected = {
        "sma": np.sign(price - price.rolling(15).mean()),
        "slma": np.sign(price.rolling(15).mean() - price.rolling(30).mean()),
        "macd": np.sign(line - line.ewm(span=9, adjust=False).mean()),
        "bollinger": (price < mean - 2 * std) * 1 - (price > mean + 2 * std),
    }
    for name, sides in expected.items():
        assert signals(sample, fsra.Rule(name)) == list(sides.fillna(0)[:-1] / 2), name


@pytest.mark.parametrize("name", ["sma", "slma", "macd", "bollinger"])
def test_a_flat_price_is_a_tie(name):
    assert set(signals(market_of([0.1] * 40), name)) == {0}


def test_crossings_trade_only_when_the_signal_changes():
    market = market_of([1, 2, 3, 4, 3, 2, 1, 5, 5])
    assert signals(market, fsra.Rule("sma", {"window": 2})) == [
        0,
        0.5,
        0.5,
        0.5,
        -0.5,
        -0.5,
        -0.5,
        0.5,
    ]
    assert signals(market, fsra.Rule("sma", {"window": 2}, crossings=True)) == [
        0,
        0.5,
        0,
        0,
        -0.5,
        0,
        0,
        0.5,
    ]


@pytest.fixture(scope="module")
def labs():
    return {paper: fsra.Lab(paper) for paper in ("fsra", "cryptotrade")}


def rerun(labs, row, protocol):
    return labs[row["paper"]].run(row["strategy"], row["asset"], row["regime"], protocol).one()


@pytest.mark.paper_data
def test_released_rules_equal_those_of_the_authors_environment(labs):
    rows = rows_of(FIXTURES / "released_rules.csv")
    assert len(rows) == 75
    for row in rows:
        metrics = rerun(labs, row, "released").metrics
        expected = [float(row[f"reproduced_{name}"]) for name in PRINTED]
        assert [metrics[name] for name in PRINTED] == pytest.approx(expected, abs=1e-5), row


@pytest.mark.paper_data
def test_described_rules_are_chosen_on_validation_with_the_textbook_macd(labs):
    rows = rows_of(FIXTURES / "described_rules.csv")
    assert len(rows) == 45
    for row in rows:
        run = rerun(labs, row, "described")
        assert run.metrics["total_return"] == pytest.approx(float(row["total_return"]), abs=1e-5), (
            row
        )
        assert not run.leading_zero
