"""The committed calibration meets its targets, and is what this code gives."""

import calibration
import pandas as pd
import pytest
from helpers import ROOT

TABLE = pd.read_csv(ROOT / "docs/calibration.csv", index_col=list(range(5))).sort_index()


def test_false_findings_are_at_most_8_percent_and_intervals_cover_at_least_90():
    assert TABLE.loc["found", [*calibration.NULL, calibration.BOTH]].max(axis=None) <= 8
    assert TABLE.loc["covered"].min(axis=None) >= 90


@pytest.mark.parametrize(
    ("test", "name", "market", "days", "count"),
    [
        (calibration.timing, "long, then short", "planted turn", 60, 1000),
        (calibration.timing, "buys below its first price", "high to low", 60, 1000),
        (calibration.rerun, "SMA 3", "planted trend", 60, 1000),
        (calibration.compared, calibration.RIVALS[1], "planted news", 20, 1000),
        (calibration.lead, "like a small model / buys and holds", "no signal, falling", 60, 2000),
        (calibration.daily_looks, "follows the news", "planted news", 90, 500),
        (calibration.daily_looks, "fades a day", "no signal, heavy tails", 90, 500),
    ],
)
def test_a_case_gives_its_committed_rates(test, name, market, days, count):
    for row in calibration.rates(test, name, market, days, count):
        assert row.percent == pytest.approx(TABLE.loc[row[:5], market], abs=0.5)


def test_portfolios_give_their_committed_rates():
    rows = calibration.managed("follows the news", 10, 100, "news")
    rows += calibration.managed("long losers, short winners", 10, 1000)
    for row in [
        *rows,
        calibration.tilted(10, 750),
        calibration.watched("follows the news", 3, 90, 500),
    ]:
        assert row.percent == pytest.approx(TABLE.loc[row[:5], row.market], abs=0.5)
