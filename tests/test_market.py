"""What a market shows a strategy: its windows, its prices and its bars."""

import math
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
from helpers import market_of

import fsra
from fsra.errors import DataWarning, InputError
from fsra.files import read_text
from fsra.market import Bar
from fsra.market.controls import masked

DAYS = [date(2024, 3, 1) + timedelta(days=n) for n in range(4)]
BARS = [
    Bar(DAYS[0], 10, 22, 9, 20, 500),
    Bar(DAYS[1], 20, 21, 14, 15, 1000),
    Bar(DAYS[2], 15, 19, 12, 18, 250),
    Bar(DAYS[3], 18, 99, 1, 50, 9999),
]
WEEKDAYS = [date(2024, 3, n) for n in (4, 5, 6, 7, 8, 11, 12, 13, 14, 15)]


def test_a_short_name_for_a_kind_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'cryptocurrency'"):
        market_of([1, 2], kind="crypto")


def test_a_view_s_prices_share_no_memory_with_the_future():
    market = market_of([1, 2, 3, 4])
    prices = market.view(DAYS[1]).prices
    for array in (prices.to_numpy(), prices.index.to_numpy()):
        while isinstance(array.base, np.ndarray):
            array = array.base
        assert array.size == 2
    prices.iloc[:] = 0
    assert market.view(DAYS[2]).prices.tolist() == [1, 2, 3]
    assert list(market.series().index.date) == DAYS


def test_a_run_converts_each_price_for_view_prices_once():
    class Counted(float):
        conversions = 0

        def __float__(self):
            Counted.conversions += 1
            return 1.0

    market = market_of([1] * 200)
    object.__setattr__(market, "prices", tuple(Counted(1) for _ in range(200)))
    assert sum(len(market.view(day).prices) for day in market.days) == 200 * 201 / 2
    assert Counted.conversions <= 200


def test_bars_end_with_the_last_finished_one():
    assert market_of([10, 20, 15, 18], bars=BARS).view(DAYS[2]).bars(9) == BARS[:2]
    at_close = market_of([20, 15, 18, 50], bars=BARS, timing="close")
    assert at_close.view(DAYS[2]).bars(9) == BARS[:3]
    assert market_of([1, 2]).view(DAYS[1]).bars() == []


def test_reordered_moves_take_their_bars_along():
    placebo = replace(market_of([10, 20, 15, 18], bars=BARS), prices=[10, 12, 24, 18])
    first, second, third = placebo.view(DAYS[3]).bars(3)
    assert first[1:] == pytest.approx((10, 19 / 1.5, 8, 12, 250))
    assert second[1:] == pytest.approx((12, 26.4, 10.8, 24, 500))
    assert third[1:] == pytest.approx((24, 25.2, 16.8, 18, 1000))
    assert [first.day, second.day, third.day] == DAYS[:3]


def test_invented_prices_show_nothing_of_the_real_bars():
    (bar,) = (
        replace(market_of([10, 20, 15, 18], bars=BARS), prices=[7, 8, 9, 5]).view(DAYS[1]).bars()
    )
    assert bar[:5] == (DAYS[0], 7, 8, 7, 8)
    assert math.isnan(bar.volume)


def test_masked_bars_keep_no_level_or_date():
    market = market_of([10, 20, 15, 18], bars=BARS)
    shown = masked(market, market.window(DAYS[1]), None)
    first, second = shown.view(shown.days[2]).bars(5)
    assert first == pytest.approx((shown.days[0], 50, 110, 45, 100, 100))
    assert second == pytest.approx((shown.days[1], 100, 105, 70, 75, 200))


@pytest.mark.parametrize(
    ("asked", "used"), [((9, 14), (11, 14)), ((5, 10), (5, 8)), ((2, 17), (4, 15))]
)
def test_a_stock_s_window_shrinks_to_trading_days_and_says_so(asked, used):
    market = fsra.Market("X", WEEKDAYS, range(1, 11), kind="stock")
    with pytest.warns(DataWarning, match="did not trade on .* so the window"):
        window = market.window(*(date(2024, 3, n) for n in asked))
    assert (window.start.day, window.end.day) == used


@pytest.mark.parametrize(("kind", "end"), [("stock", 18), ("stock", 23), ("cryptocurrency", 9)])
def test_a_day_that_is_missing_and_not_closed_is_refused(kind, end):
    with pytest.raises(InputError, match="has no price for"):
        fsra.Market("X", WEEKDAYS, range(1, 11), kind=kind).window(None, date(2024, 3, end))


def test_statistics_that_miss_the_window_are_warned_of():
    market = market_of([1, 2, 3, 4], statistics={DAYS[0]: {"fees": 1}})
    with pytest.warns(DataWarning, match="1 of 3 days had no statistics, first 2024-03-03"):
        assert "had no statistics" in fsra.backtest(market, lambda view: 0).full_note


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("Clôture;Eröffn.\n1 €", name) for name in ("utf-8", "utf-16", "utf-32", "cp1252")),
        ("date,open\n", "utf-16-le"),
        ("", "utf-8"),
        ("é", "utf-8-sig"),
        ("Ã© â€™ \x1b[0m ▓▓░░ \ufffd" * 500, "utf-8"),
        ('<meta charset="cp1252"> é', "utf-8"),
        ("a" * 100_000 + "é" + "a" * 100_000, "cp1252"),
        ("caf\x81", "latin-1"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_text_is_read_exactly(file, text, encoding):
    assert read_text(file(text, encoding=encoding)) == text


def test_a_picture_is_not_text(file):
    with pytest.raises(InputError, match="not a text file"):
        read_text(file("\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01", encoding="latin-1"))
