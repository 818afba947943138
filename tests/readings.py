"""Ten days of a stock, and short ways to read a file, for the tests of the readers."""

from datetime import date

import pandas as pd
from helpers import FIXTURES

import fsra
from fsra.data import statistics
from fsra.data.hints import Hints
from fsra.data.news import Texts
from fsra.data.sheet import read_sheet
from fsra.market import Bar

EXPORTS = FIXTURES / "exports"

FRAME = pd.read_csv(EXPORTS / "window_on_weekend.csv")

DAYS = [date.fromisoformat(day) for day in FRAME["Date"]]

BARS = [Bar(day, *row[1:]) for day, row in zip(DAYS, FRAME.to_numpy().tolist(), strict=True)]

OPENS = {bar.day: bar.open for bar in BARS}

MARCH_5 = date(2024, 3, 5)


def stock(source, **options):
    return fsra.read_market(source, kind="stock", **options)


def opens(market):
    return dict(zip(market.days, market.prices, strict=True))


def read_opens(source, **options):
    return opens(fsra.read_market(source, **options))


def read_news(source, asset="ASSET", **hints):
    return Texts(source, Hints(**hints)).news(asset)


def read_statistics(source, asset="ASSET", **hints):
    return statistics.read_statistics(read_sheet(source, Hints(**hints), "statistics"), asset)
