"""Each bar, statistic and article lands on its own day, and nothing is seen before its time."""

import json
import random
import warnings
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from readings import DAYS, EXPORTS, FRAME, MARCH_5, OPENS, opens, read_news, read_statistics, stock

import fsra
from fsra.errors import DataWarning, InputError
from fsra.market import Bar

pytestmark = pytest.mark.filterwarnings("error::fsra.errors.DataWarning")
MARCH = [date(2024, 3, 1) + timedelta(days=n) for n in range(31)]


def quietly(read, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return read(*arguments, **options)


def hourly(hours, zone="UTC", days=DAYS):
    """Bars whose prices are the number of the day and the hour, shuffled, and stamped in UTC."""
    rows = []
    for day in days:
        for hour in hours:
            at = datetime(*day.timetuple()[:3], tzinfo=ZoneInfo(zone)) + timedelta(hours=hour)
            price = 10_000 + 100 * day.day + hour
            rows.append([at.astimezone(UTC), price, price + 2, price - 1, price + 1, 1])
    random.Random(1).shuffle(rows)
    return pd.DataFrame(rows, columns=["time", "open", "high", "low", "close", "volume"])


@pytest.mark.parametrize("keep", [None, "first", "last"])
def test_intraday_rows_are_gathered_by_their_times(keep):
    market = fsra.read_market(hourly(range(24), days=DAYS[:3]), keep=keep)
    assert market.prices == (10400, 10500, 10600, 10624)
    assert market.view(MARCH_5).bars(5) == [Bar(DAYS[0], 10400, 10425, 10399, 10424, 24)]


def test_intraday_bars_stamped_at_their_end_or_in_two_columns_or_unfinished():
    frame = hourly(range(24), days=DAYS[:3])
    ends = frame.assign(time=frame["time"] + timedelta(hours=1))
    assert fsra.read_market(ends, stamped="end").prices == (10400, 10500, 10600, 10624)
    apart = frame.assign(date=frame["time"].dt.date, time=frame["time"].dt.strftime("%H%M%S"))
    assert fsra.read_market(apart).prices == (10400, 10500, 10600, 10624)
    assert fsra.read_market(frame.sort_values("time")[:-9]).prices == (10400, 10500, 10600)


def test_sessions_that_cross_midnight_stay_whole():
    late = hourly(range(4, 21), "America/New_York")
    with pytest.raises(InputError, match="timezone="):
        stock(late)
    closes = stock(late, timing="close", timezone="America/New_York")
    assert opens(closes) == {day: 10_021 + 100 * day.day for day in DAYS}
    sydney = stock(hourly(range(10, 16), "Australia/Sydney"))
    assert opens(sydney) == {day: 10_010 + 100 * day.day for day in DAYS}


def stamped(zone, hour=0, days=DAYS, frame=FRAME):
    local = (datetime(*day.timetuple()[:3], hour, tzinfo=ZoneInfo(zone)) for day in days)
    return frame.assign(Date=[at.astimezone(UTC) for at in local])


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Asia/Shanghai", "Pacific/Auckland"])
def test_a_stamp_that_could_be_a_close_is_refused_with_its_zone(zone):
    with pytest.raises(InputError, match=f'timezone="{zone}"'):
        stock(stamped(zone))
    assert opens(stock(stamped(zone), timezone=zone)) == OPENS
    assert opens(stock(stamped(zone), stamped="eve")) == OPENS


@pytest.mark.parametrize(
    ("zone", "hour"),
    [("Asia/Kolkata", 0), ("Australia/Sydney", 10), *(("America/New_York", h) for h in (0, 16))],
)
def test_daily_bars_in_utc_land_on_their_own_days(zone, hour):
    assert opens(quietly(stock, stamped(zone, hour))) == OPENS
    assert opens(stock(stamped(zone, hour), timezone=zone)) == OPENS


def test_a_bar_that_begins_on_the_eve_sees_no_news_from_after_that(file):
    news = file("time,title\n2024-03-04T22:30Z,Late\n2024-03-04T20:30Z,Early\n")
    market = quietly(stock, EXPORTS / "shift_tradingview_fx.csv", news=news)
    assert [a.title for a in market.view(MARCH_5).news] == ["Early"]


def test_a_coin_s_evening_stamps_need_an_option_or_an_epoch():
    days = [DAYS[0] + timedelta(days=n) for n in range(10)]
    frame = stamped("UTC", days=days)
    local = frame.assign(Date=frame["Date"].dt.tz_convert("America/Denver").dt.tz_localize(None))
    with pytest.raises(InputError, match='timezone="America/Denver"'):
        fsra.read_market(local)
    assert list(fsra.read_market(local, timezone="America/Denver").days[:-1]) == days
    with_epochs = local.assign(unix=[int(at.timestamp()) for at in frame["Date"]])
    assert list(fsra.read_market(with_epochs).days[:-1]) == days


@pytest.mark.parametrize(
    ("slip", "weeks", "stamped"),
    [(-1, "Sundays and no Fridays", "eve"), (1, "Saturdays and no Mondays", "end")],
)
def test_bare_dates_in_a_shifted_week_are_refused(slip, weeks, stamped):
    moved = FRAME.assign(Date=[day + timedelta(days=slip) for day in DAYS])
    with pytest.raises(InputError, match=f'{weeks}.*stamped="{stamped}".*stamped="start"'):
        stock(moved)
    assert opens(stock(moved, stamped=stamped)) == OPENS
    assert list(stock(moved, stamped="start").days) == list(moved["Date"])


def test_a_close_is_never_taken_for_that_day_s_open(file):
    path = file("date,price\n2024-03-01,1\n2024-03-04,2\n2024-03-05,3\n")
    assert opens(stock(path, price_at="close")) == {DAYS[0]: 1, MARCH_5: 2}


def test_statistics_are_never_seen_before_their_day_is_over(file):
    path = file("time,fees\n2024-03-04T05:00Z,1\n2024-03-05T05:00Z,2\n")
    with pytest.warns(DataWarning, match='timezone="America/New_York"'):
        assert read_statistics(path)[MARCH_5] == {"fees": 1}
    path = file("time,fees\n2024-03-05 18:00,2\n2024-03-05 06:00,1\n")
    with pytest.raises(InputError, match="`keep`"):
        read_statistics(path)
    assert read_statistics(path, keep="last") == {MARCH_5: {"fees": 2}}


def test_statistics_stay_on_their_day_in_summer_and_in_winter():
    days = pd.date_range("2024-03-25", "2024-04-05", tz="Europe/Berlin")
    frame = pd.DataFrame({"time": days.tz_convert(UTC), "open": 100 + days.day})
    market = fsra.read_market(frame, statistics=frame, timezone="Europe/Berlin")
    assert market.statistics == {day.date(): {"open": 100 + day.day} for day in days}
    at_the_close = stamped("America/New_York", 16)[["Date", "Volume"]]
    assert list(read_statistics(at_the_close)) == DAYS


def test_statistics_with_no_zone_wait_and_a_field_of_the_export_is_left_out():
    days = pd.date_range("2025-01-09", periods=5)
    prices = pd.DataFrame({"date": days, "open": 1})
    rows = {"time": days + pd.Timedelta("21:17:00"), "index_value": range(5)}
    numbers = pd.DataFrame(rows | {"seconds_to_next_update": [None] * 4 + [900]})[::-1]
    market = quietly(fsra.read_market, prices, statistics=numbers)
    assert market.statistics == {
        day.date() + timedelta(1): {"index_value": n} for n, day in enumerate(days)
    }


@pytest.mark.parametrize(
    ("stamp", "bars", "options", "seen"),
    [
        ("2024-03-05T23:59:00Z", "", {}, 6),
        ("Tue, 05 Mar 2024 20:00:00 EST", "", {}, 7),
        ("2024-03-06T08:00+09:00", "", {}, 6),
        ("2024-03-05T23:30:00-05:00", "", {}, 7),
        ("2024-03-05 20:00", "", {"timezone": "America/New_York"}, 7),
        ("2024-03-05", "", {"timezone": "America/New_York"}, 7),
        ("2024-03-05T17:00Z", " 00:00+08:00", {}, 7),
        ("2024-03-05T15:00Z", " 00:00+08:00", {}, 6),
        ("2024-03-05", "", {"timing": "close", "kind": "stock"}, 6),
        ("2024-03-05", "", {"timing": "close", "kind": "stock", "defaults": 1}, 5),
        ("2024-03-05 21:00", "", {}, 7),
        ("2024-03-05 11:00", "", {}, 6),
        ("2024-03-05 21:00", "", {"timezone": "UTC"}, 6),
        ("2024-03-05 21:00", "", {"defaults": 1}, 6),
        ("2024-03-05T21:30Z", "", {"timing": "close", "kind": "stock"}, 6),
    ],
)
def test_news_is_never_seen_before_it_is_published(file, stamp, bars, options, seen):
    prices = file("\n".join(["date,open,close", *(f"{day}{bars},1,1" for day in MARCH)]))
    news = file(json.dumps([{"published": stamp, "title": "Up"}]), "news.json")
    market = quietly(fsra.read_market, prices, news=news, **options)
    assert [day.day for day in market.days if market.view(day).news] == [seen]


def test_an_article_in_a_day_s_list_waits_for_its_own_time(file):
    listed = [{"title": "Late", "published": "2024-03-09T10:00Z"}, "Plain"]
    path = file(json.dumps([{"date": "2024-03-05", "articles": listed}]))
    assert read_news(path) == {
        MARCH_5: [fsra.Article("", "Plain")],
        MARCH[8]: [fsra.Article("Late")],
    }
    assert list(stock(FRAME, news=path, defaults=1).news) == [MARCH_5]
