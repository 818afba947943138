"""The rules behind fixtures/exports hold for other files of each kind."""

import json
import random
import re
import warnings
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from helpers import FIXTURES

import fsra
from fsra.data.hints import Hints
from fsra.data.market import list_tickers
from fsra.data.news import read_filings, read_news
from fsra.data.prices import read_prices
from fsra.data.sniff.sheet import read_sheet
from fsra.data.sniff.sources import LIMITS
from fsra.data.statistics import read_statistics
from fsra.errors import DataWarning, InputError
from fsra.market import Bar

EXPORTS = FIXTURES / "exports"
FRAME = pd.read_csv(EXPORTS / "window_on_weekend.csv")
DAYS = [date.fromisoformat(day) for day in FRAME["Date"]]
EPOCHS = [int(datetime(*day.timetuple()[:3], tzinfo=UTC).timestamp()) for day in DAYS]
BARS = [Bar(day, *row[1:]) for day, row in zip(DAYS, FRAME.to_numpy().tolist(), strict=True)]
OPENS = {bar.day: bar.open for bar in BARS}
RECORDS = FRAME.rename(columns=str.lower).to_dict("records")
OTHER = FRAME.assign(**{name: FRAME[name] * 3 for name in ("Open", "High", "Low", "Close")})
MARCH_5 = date(2024, 3, 5)

pytestmark = pytest.mark.filterwarnings("error::fsra.errors.DataWarning")


def stock(source, **options):
    return fsra.read_market(source, kind="stock", **options)


def opens(market):
    return dict(zip(market.days, market.prices, strict=True))


def quietly(read, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return read(*arguments, **options)


def example_in(read, *arguments, **options):
    """The value of `columns` that a refusal shows."""
    with pytest.raises(InputError, match=r"Its columns are 1|several lists") as caught:
        read(*arguments, **options)
    return re.search(r'columns="(.*?)"', str(caught.value))[1]


def by_column(names):
    return dict(zip(names, (FRAME[name].tolist() for name in FRAME.columns[1:]), strict=True))


JSON = {
    "under a key beside a date": {"date": "2024-03-16", "count": 10, "history": RECORDS},
    "pages": [{"page": 1, "data": RECORDS[:4]}, {"page": 2, "data": RECORDS[4:]}],
    "beside other lists": {"prices": RECORDS, "dividends": [{"date": "2024-03-05", "amount": 1}]},
    "columns": {"s": "ok", "t": EPOCHS, **by_column("ohlcv")},
    "deep columns": {
        "chart": {
            "result": [
                {
                    "meta": {"symbol": "X", "firstTradeDate": 345479400, "ranges": ["1d"] * 10},
                    "timestamp": EPOCHS,
                    "indicators": {"quote": [by_column(FRAME.columns[1:])]},
                }
            ]
        }
    },
    "inner objects": [{"time": r["date"], "quote": {"USD": r | {"date": None}}} for r in RECORDS],
    "headings apart": {"set": {"column_names": list(FRAME), "data": FRAME.to_numpy().tolist()}},
    "keyed arrays": {str(bar.day): bar[1:] for bar in BARS},
    "arrays under a pair": {"result": {"XUSD": FRAME.to_numpy().tolist(), "last": EPOCHS[-1]}},
    **{
        f"{orient}, {name}": json.loads(frame.to_json(orient=orient))
        for orient in ("split", "index", "columns", "table", "values")
        for name, frame in (("numbered", FRAME), ("dated", FRAME.set_index("Date")))
        if (orient, name) != ("values", "dated")
    },
}


@pytest.mark.parametrize("name", JSON)
def test_json_in_any_wrapping(file, name):
    assert list(stock(file(json.dumps(JSON[name]), "a.json")).bars) == BARS


@pytest.mark.parametrize("order", ["ohlc", "lhoc", "ochl", "chlo", "hloc"])
def test_a_bare_bar_is_known_by_how_it_behaves(file, order):
    frame = pd.read_csv(EXPORTS / "prices_for_news.csv")
    names = {name[0].lower(): name for name in frame.columns}
    text = frame[["Date", *(names[letter] for letter in order)]].to_csv(header=False, index=False)
    assert fsra.read_market(file(text)).prices[:-1] == tuple(frame["Open"])


def test_the_example_in_a_refusal_reads_the_file(file):
    path = file(FRAME.to_csv(index=False, header=["Pvm", "Avaus", "Ylin", "Alin", "Loppu", "Kpl"]))
    assert opens(stock(path, columns=example_in(stock, path))) == OPENS
    path = file("when,who,what\n2024-03-05,me,The kiln is open\n")
    found = read_news(path, Hints(columns=example_in(read_news, path)))
    assert found == {MARCH_5: [fsra.Article("", "The kiln is open")]}
    path = file("2024-03-05,7\n2024-03-06,8\n")
    found = read_statistics(path, Hints(columns=example_in(read_statistics, path)))
    assert found[MARCH_5] == {"transactions": 7}
    path = file("y,m,d,open\n2024,3,5,7\n2024,3,6,8\n")
    assert opens(stock(path, columns=example_in(stock, path)))[MARCH_5] == 7
    path = file(json.dumps({"mine": RECORDS, "old": [{"day": "2024-03-05", "x": 1}]}), "a.json")
    assert opens(stock(path, columns=example_in(stock, path))) == OPENS


@pytest.mark.parametrize(
    "columns",
    [
        "date=1,open=e,close=2",
        "prices: open = 5; news: text=3",
        "time,close,_,_,open",
        ["date", "close", None, None, "open"],
        {"open": 5, "news": {"text": 3}},
        {"prices": "open=E"},
    ],
)
def test_columns_in_any_form(columns):
    frame = FRAME[["Date", "Close", "High", "Low", "Open"]].set_axis(list("abxde"), axis=1)
    assert opens(stock(frame, columns=columns)) == OPENS


@pytest.mark.parametrize(
    ("columns", "problem"),
    [("opn=2", "Did you mean 'open'"), ("open=Opn", "Did you mean 'Open'"), ("open=9", "'9'")],
)
def test_a_slip_in_columns_is_named(columns, problem):
    with pytest.raises(InputError, match=problem):
        stock(FRAME, columns=columns)


def test_a_study_takes_columns_and_a_window_on_a_weekend(file):
    file(FRAME.to_csv(index=False, header=list("abxdef")), "p.csv")
    file("a,b\n2024-03-11,Up\n", "n.csv")
    text = """format = 2
        [assets.X]
        kind = "stock"
        prices = "p.csv"
        news = "n.csv"
        adjust = false
        columns = {open = 2, news = {date = "a", title = "b"}}
        windows.test = [2024-03-09, 2024-03-16]"""
    study = fsra.load_study(file(text, "s.toml"))
    with pytest.warns(DataWarning, match="did not trade"):
        assert study.window("X", "test") == (DAYS[5], DAYS[9])
    assert opens(study.market("X")) == OPENS
    assert study.market("X").view(DAYS[6]).news == [fsra.Article("Up")]


def wide(names, swap=False):
    both = {"LOW": FRAME.set_index("Date"), "BRK.B": OTHER.set_index("Date")}
    frame = pd.concat(both, axis=1, names=names)
    return frame.swaplevel(axis=1) if swap else frame


def flat(form):
    return wide(None).set_axis([form.format(*label) for label in wide(None).columns], axis=1)


def long(heading):
    return pd.concat([OTHER.assign(**{heading: "BRK.B"}), FRAME.assign(**{heading: "LOW"})])


TICKERS = {
    "rows": lambda: long("Symbol").to_csv(index=False),
    "rows under any heading": lambda: long("Titre").sample(frac=1, random_state=1).to_csv(),
    "rows with no header": lambda: long("x").to_csv(index=False, header=False),
    "tickers above": lambda: wide(["Ticker", "Price"]).to_csv(),
    "tickers below": lambda: wide(None, swap=True).to_csv(),
    "suffixes": lambda: flat("{1}_{0}").to_csv(),
    "prefixes": lambda: flat("{0}.{1}").to_csv(),
    "tuples": lambda: flat("('{1}', '{0}')").to_csv(),
    "keys": lambda: json.dumps(
        {"LOW": FRAME.to_dict("records"), "BRK.B": OTHER.to_dict("records")}
    ),
    "a line each": lambda: "\n".join(
        json.dumps({"meta": {"symbol": name}, "values": frame.to_dict("records")})
        for name, frame in (("BRK.B", OTHER), ("LOW", FRAME))
    ),
}


@pytest.mark.parametrize("name", TICKERS)
def test_tickers_are_listed_and_never_spliced(file, name):
    path = file(TICKERS[name]())
    assert list_tickers(path) == ["BRK.B", "LOW"]
    assert list(stock(path, asset="low").bars) == BARS
    assert stock(path, asset="BRK-B").prices == pytest.approx(list(OTHER["Open"]))
    with pytest.raises(InputError, match=r"BRK\.B, LOW.*`asset`"):
        stock(path)


def test_frames_of_several_tickers():
    for frame in (wide(None), wide(None, swap=True), long("tic").set_index(["tic", "Date"])):
        assert opens(stock(frame, asset="LOW")) == OPENS
    assert list_tickers(FRAME) == []


def test_a_ticker_that_was_renamed_can_be_joined():
    frame = FRAME.assign(Ticker=["OLD"] * 5 + ["NEW"] * 5)
    with pytest.raises(InputError, match="ticker=none"):
        stock(frame)
    assert opens(stock(frame, columns="ticker=none")) == OPENS


@pytest.mark.parametrize("header", ["btc_fees,eth_fees", "fees ETH,fees BTC", "BTC,ETH"])
def test_wide_statistics(file, header):
    path = file(f"date,{header}\n2024-03-05,1,2\n2024-03-06,1,2\n")
    (value,) = read_statistics(path, asset="ETH-USD")[MARCH_5].values()
    assert value == (1 if header.startswith("fees ETH") else 2)
    with pytest.raises(InputError, match="`asset`"):
        read_statistics(path)


def test_statistics_in_several_units_are_not_several_assets(file):
    path = file("date,fees_btc,fees_usd,total_fees,NVT,TVL\n2024-03-05,1,2,3,4,5\n")
    assert len(read_statistics(path, asset="BTC")[MARCH_5]) == 5


@pytest.mark.parametrize(
    "tags",
    [
        {"symbols": ["AQUA", "BRIK"]},
        {"tickers": "['AQUA', 'BRIK']"},
        {"related": "AQUA,BRIK.US"},
        {"ticker_sentiment": [{"ticker": "NYSE:BRIK", "score": 0.1}]},
        {"symbol": ""},
    ],
)
def test_news_keeps_what_is_tagged_with_the_asset_or_with_nothing(file, tags):
    items = [{"title": "Ours", **tags}, {"title": "Theirs", "symbol": "AQUA"}]
    items.append({"title": "Also ours", "symbol": "brik"})
    path = file(json.dumps([{"date": "2024-03-05", **item} for item in items]))
    assert [a.title for a in read_news(path, asset="BRIK")[MARCH_5]] == ["Ours", "Also ours"]


def test_filings_are_selected_and_cleaned(file):
    path = file("ticker,date,form,text\nA,2024-03-05,10-K,<p>Ours</p>\nB,2024-03-05,10-K,Theirs\n")
    assert [filing.text for filing in read_filings(path, asset="A")] == ["Ours"]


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


def test_intraday_bars_stamped_at_their_end_or_in_two_columns():
    frame = hourly(range(24), days=DAYS[:3])
    ends = frame.assign(time=frame["time"] + timedelta(hours=1))
    assert fsra.read_market(ends, stamped="end").prices == (10400, 10500, 10600, 10624)
    apart = frame.assign(date=frame["time"].dt.date, time=frame["time"].dt.strftime("%H%M%S"))
    assert fsra.read_market(apart).prices == (10400, 10500, 10600, 10624)


def test_an_unfinished_day_has_no_close():
    frame = hourly(range(24), days=DAYS[:3]).sort_values("time")[:-9]
    assert fsra.read_market(frame).prices == (10400, 10500, 10600)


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


def test_statistics_are_never_seen_before_their_day_is_over(file):
    path = file("time,fees\n2024-03-04T05:00Z,1\n2024-03-05T05:00Z,2\n")
    with pytest.warns(DataWarning, match='timezone="America/New_York"'):
        assert read_statistics(path)[MARCH_5] == {"fees": 1}
    path = file("time,fees\n2024-03-05 18:00,2\n2024-03-05 06:00,1\n")
    with pytest.raises(InputError, match="`keep`"):
        read_statistics(path)
    assert read_statistics(path, Hints(keep="last")) == {MARCH_5: {"fees": 2}}


def test_a_split_rescales_the_whole_bar_unless_that_is_declined():
    path = EXPORTS / "split_alpha_vantage.csv"
    with pytest.warns(DataWarning, match="shows a split"):
        (bar,) = stock(path).view(MARCH_5).bars()
    assert bar[1:] == pytest.approx((99.45, 102.64, 98.85, 102.03, 4 * 166172))
    raw = stock(path, adjust=False)
    assert raw.prices[0] == 397.8
    with pytest.raises(InputError, match=r"jumps from 399.32 to 100.12 on 2024-03-11"):
        raw.window()


@pytest.mark.parametrize("factor", [100, 1 / 1.5, 1 / 10])
def test_a_change_of_unit_is_named(factor):
    frame = FRAME[["Date", "Close"]].assign(Close=FRAME["Close"] * ([1] * 5 + [factor] * 5))
    with pytest.raises(InputError, match=r"jumps .* on 2024-03-11"):
        stock(frame).window()


def test_a_crash_within_a_day_is_no_split():
    frame = pd.DataFrame({"date": DAYS[:4], "open": [9, 9, 4, 4], "close": [9, 4, 4, 4]})
    assert fsra.read_market(frame).prices[2] == 4


def test_a_bad_volume_does_not_stop_the_prices():
    with pytest.warns(DataWarning, match="'Volume' .* count as empty.*'halted' is not a number"):
        market = stock(FRAME.assign(Volume=["halted", *FRAME["Volume"][1:]]))
    assert (opens(market), list(market.bars)[1:]) == (OPENS, BARS[1:])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<p>Up &amp; on</p><script>x()</script><p>More<br>so</p>", "Up & on\nMore\nso"),
        ("&lt;b&gt;Up&lt;/b&gt; AT&amp;T", "Up AT&T"),
        ("It&#39;s up", "It's up"),
        ("b'It\\'s up'", "It's up"),
        ("a < b, <my name> at AT&T;  R&D", "a < b, <my name> at AT&T;  R&D"),
    ],
)
def test_markup_goes_and_text_stays(file, text, shown):
    path = file(json.dumps({"date": "2024-03-05", "title": text, "body": text}))
    assert read_news(path) == {MARCH_5: [fsra.Article(shown, shown)]}


@pytest.mark.parametrize(
    "record",
    [
        {"created_at": "Mon Mar 04 20:00:00 -0500 2024", "full_text": "Up"},
        {"time_published": "20240305T0000", "title": "Up"},
        {"date": "2024-03-04", "posted_utc": 1709600400, "headline": {"main": "Up"}},
        {"webPublicationDate": "March 4, 2024 at 8:00 p.m. EST", "webTitle": "Up"},
        {"updated": "2024-03-09T10:00Z", "releaseDate": "2024-03-05", "story_title": "Up"},
    ],
)
def test_news_under_other_names(file, record):
    ((day, (article,)),) = read_news(file(json.dumps({"hits": [record]}))).items()
    assert (day, article.title or article.body) == (MARCH_5, "Up")


def test_a_frame_keeps_its_types():
    sheet = read_sheet(pd.DataFrame({"day": pd.to_datetime(DAYS[:1]), "fee": [1.234]}))
    assert sheet.rows == [[datetime(2024, 3, 4), 1.234]]


@pytest.mark.parametrize("form", ["[%s]", '{"a": {"data": [%s]}, "b": "],\\"["}', "lines"])
def test_too_many_json_records_are_refused_before_their_dates_are_read(file, monkeypatch, form):
    def text(count):
        records = ['{"date": "2024-03-05", "open": 1, "note": ["a,b", "\\\\"]}'] * count
        return "\n".join(records) if form == "lines" else form % ",".join(records)

    monkeypatch.setitem(LIMITS, "rows", 9)
    assert len(read_sheet(file(text(9))).rows) == 9
    monkeypatch.setattr("fsra.data.sniff.cells.moments", None)
    with pytest.raises(InputError, match="more than 9 rows"):
        read_prices(file(text(10)))


def test_tables_side_by_side_keep_their_own_dates(file):
    text = ",AQUA,,,BRIK\nDates,PX_LAST,,Dates,PX_LAST\n"
    text += "2024-03-04,10,,2024-03-05,20\n2024-03-05,11,,2024-03-06,21\n2024-03-06,12,,,\n"
    market = stock(file(text), asset="BRIK", timing="close")
    assert opens(market) == {DAYS[1]: 20, DAYS[2]: 21}


def test_naming_one_column_leaves_the_others_to_their_headings():
    assert list(stock(FRAME.rename(columns={"Close": "End"}), columns="close=End").bars) == BARS


def test_rounding_in_adjusted_cents_is_no_split():
    frame = pd.DataFrame({"date": DAYS[:3], "close": [0.54, 0.55, 0.56], "adj": [0.05, 0.06, 0.06]})
    market = quietly(stock, frame, timing="close", columns="adjusted=adj")
    assert market.prices == (0.54, 0.55, 0.56)


def test_statistics_stay_on_their_day_in_summer_and_in_winter():
    days = pd.date_range("2024-03-25", "2024-04-05", tz="Europe/Berlin")
    frame = pd.DataFrame({"time": days.tz_convert(UTC), "open": 100 + days.day})
    market = fsra.read_market(frame, statistics=frame, timezone="Europe/Berlin")
    assert market.statistics == {day.date(): {"open": 100 + day.day} for day in days}
    at_the_close = stamped("America/New_York", 16)[["Date", "Volume"]]
    assert list(read_statistics(at_the_close)) == DAYS


def test_a_row_of_units_is_not_the_header(file):
    path = file("Date(UTC),Value\n[date],[-]\n2024-03-05,7\n")
    assert read_statistics(path) == {MARCH_5: {"value": 7}}


def test_news_that_is_empty_or_has_wide_letters(file):
    with pytest.warns(DataWarning, match="holds no news"):
        read_news(file("date,title\n"))
    path = file("date,symbol,title\n2024-03-05,\uff22,\x1b[32mUp\x1b[0m\n2024-03-05,A,Down\n")
    assert read_news(path, asset="B") == {MARCH_5: [fsra.Article("Up")]}


def test_other_assets_beside_a_file_s_own_columns_change_nothing(file):
    assert opens(stock(FRAME.assign(btc_close=5, eth_close=6), asset="X")) == OPENS
    path = file("date,eth_price,gas_price,eth_burnt,txs\n2024-03-05,1,2,3,4\n")
    assert len(read_statistics(path, asset="ETH")[MARCH_5]) == 4
    with pytest.warns(DataWarning, match="gas_price are taken as other assets'"):
        read_statistics(file("date,eth_price,gas_price\n2024-03-05,1,2\n"), asset="ETH")


def test_a_second_column_of_dates_is_no_price():
    frame = FRAME[["Date"]].assign(as_of="2024-04-01", value=FRAME["Open"])
    assert opens(stock(frame, timing="close")) == OPENS


def test_posts_one_level_down_and_tickers_under_a_loose_heading(file):
    posts = [{"title": name, "created_utc": 1709600400, "company": name} for name in "AB"]
    path = file(json.dumps({"data": {"children": [{"data": post} for post in posts]}}))
    assert read_news(path, asset="B") == {MARCH_5: [fsra.Article("B")]}


def test_only_a_log_has_its_listed_holdings_as_columns(file):
    held = {"symbol": "A", "qty": 3, "entry_date": "2024-02-01"}
    days = [
        {"date": "2024-03-01", "cash": 9, "holdings": [held]},
        {"date": "2024-03-04", "cash": 12, "holdings": []},
    ]
    sheet = read_sheet(file("\n".join(map(json.dumps, days))), is_log=True)
    assert sheet.values(sheet.locate("holdings.A.qty")) == [3, ""]
    assert [moment.day for moment in sheet.moments] == [1, 4]
    del held["entry_date"]
    assert read_sheet(file(json.dumps(days))).header == ["date", "cash"]
    days[0]["holdings"] *= 2
    with pytest.raises(InputError, match="lists a symbol twice"):
        read_sheet(file(json.dumps(days)), is_log=True)
