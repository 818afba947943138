"""Prices, news and statistics in the containers, languages and time zones that people use."""

import gzip
import json
import zipfile
from datetime import date, datetime, timedelta

import openpyxl
import pandas as pd
import pytest
from helpers import EXPECTED, FIXTURES, OPENS, market_of

import fsra
from fsra.cli import main
from fsra.data.news import read_filings, read_news
from fsra.data.prices import read_prices
from fsra.data.sniff import cells
from fsra.data.sniff.sources import LIMITS
from fsra.data.statistics import read_statistics
from fsra.errors import DataWarning, InputError

PRICES = FIXTURES / "prices"
YAHOO = (PRICES / "yahoo.csv").read_text()
pytestmark = pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")
MARCH = [date(2024, 3, 1) + timedelta(days=n) for n in range(31)]


def frame():
    return pd.read_csv(PRICES / "yahoo.csv", parse_dates=["Date"])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def derived_layouts():
    """The layouts that have no fixture, made from those that differ from them in one way."""
    cmc, yf, binance, investing = (
        (PRICES / f"{name}.csv").read_text("utf-8-sig").splitlines()
        for name in ("coinmarketcap", "yfinance_multiindex", "binance_ms", "investing_us")
    )
    names = "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume"
    return {
        "supply": [f"{cmc[0]};circulatingSupply", *(f"{row};19650000" for row in cmc[1:])],
        "reset_index": [
            yf[0].replace("Price", "Price,Date"),
            yf[1].replace("Ticker", "Ticker,"),
            *(f"{n},{row}" for n, row in enumerate(yf[3:])),
        ],
        "microseconds": [row.replace(",", "000,", 1) for row in binance],
        "futures": [f"{names},taker_buy_quote_volume,ignore", *binance],
        "month_names": [
            row.replace('"03/', '"Mar ').replace("/2024", ", 2024") for row in investing
        ],
    }


@pytest.mark.parametrize("name", derived_layouts())
def test_layouts_without_a_fixture(file, name):
    assert read_prices(file("\r\n".join(derived_layouts()[name]))).by_day == EXPECTED


@pytest.mark.parametrize(
    "header",
    [
        "Fecha,Apertura,Máximo,Mínimo,Último,x,Vol.",
        "日付,始値,高値,安値,終値,x,出来高",
        "day,1. open (USD),2. high,3. low,4. close (USD),Open Interest,Prev Close",
        "When,BTC_OPEN_PRICE,Open Time,Low,BTC_CLOSE_PRICE,Close %,Adj. Open Volume",
        "t,o,h,l,c,vw,v",
    ],
)
def test_columns_are_known_by_meaning(file, header):
    assert read_prices(file("\n".join([header, *YAHOO.splitlines()[1:]]))).by_day == EXPECTED


WRITERS = {
    "a.xlsx": lambda f, path: f.to_excel(path, startrow=2, startcol=1),
    "renamed.csv": lambda f, path: f.to_parquet(path),
    "a.parquet": lambda f, path: f.set_index("Date").to_parquet(path),
    "a.json": lambda f, path: f.to_json(path, orient="records", date_format="iso"),
    "columns.json": lambda f, path: f.set_index("Date").to_json(path, date_format="iso"),
    "a.jsonl": lambda f, path: f.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.csv.gz": lambda f, path: f.to_csv(path),
    "a.zip": lambda f, path: f.to_csv(path),
    "pasted.xlsx": lambda _, path: workbook(
        path, Notes=[["Mine"]], P=[[r] for r in YAHOO.split("\n")]
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_prices(tmp_path, name):
    WRITERS[name](frame(), tmp_path / name)
    assert read_prices(tmp_path / name).by_day == EXPECTED


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f,
        lambda f: f.iloc[::-1],
        lambda f: f.set_index("Date").tz_localize("UTC").tz_convert("America/New_York"),
        lambda f: pd.concat({"BTC-USD": f.set_index("Date")}, axis=1).swaplevel(axis=1),
        lambda f: f.astype({"Open": "float32", "Close": "Float64"}),
        lambda f: f.astype(str),
        lambda _: pd.read_csv(PRICES / "binance_ms.csv", header=None),
        lambda _: pd.Series(OPENS, list(EXPECTED), name="open"),
    ],
)
def test_a_data_frame_gives_the_same_prices(change):
    market = fsra.read_market(change(frame()))
    assert dict(zip(market.days, market.prices, strict=True)) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "1. März 2024",
        "1 de marzo de 2024",
        "2024年3月1日",
        "Friday, March 1st 2024",
        "20240301T000000",
    ],
)
def test_dates_in_other_languages(text):
    assert cells.moment(text).date() == MARCH[0]


TWO_TICKERS = "Price,Open,Open\nTicker,BTC-USD,ETH-USD\nDate,,\n2024-03-01,1,5\n2024-03-02,2,6\n"


@pytest.mark.parametrize(
    ("text", "problem", "flags", "gain"),
    [
        (TWO_TICKERS, "BTC-USD, ETH-USD.*--asset", ["--asset", "ETH"], 20),
        (TWO_TICKERS, "BTC-USD, ETH-USD", ["--price-column", "Open ETH-USD"], 20),
        (
            "date,open\n2024-03-01,1\n2024-03-02,2\n2024-03-02,3",
            "line 4.*line 3.*--keep",
            ["--keep", "last"],
            200,
        ),
        (
            "date,open\n2024-03-01,1\n2024-03-02,2\n2024-03-04,4",
            "03-03.*line 4.*--allow-gaps",
            ["--allow-gaps"],
            300,
        ),
        (
            "date,open\n2024-03-01,1\n2024-03-02,0\n2024-03-03,4",
            "line 3.*--allow-gaps",
            ["--allow-gaps"],
            300,
        ),
        (
            "date,open\n2024-03-01,1\n2024-03-04,2\n2024-03-05,4",
            "--kind stock",
            ["--kind", "stock"],
            300,
        ),
        ("date,BTC\n2024-03-01,1\n2024-03-02,2", "--price-at", ["--price-at", "close"], 100),
    ],
)
def test_the_option_that_an_error_names_settles_it(file, capsys, text, problem, flags, gain):
    words = ["backtest", str(file(text)), "--strategy", "buy_and_hold", "--fee", "0", "--json"]
    assert main(words) == 1
    assert pd.Series([capsys.readouterr().err]).str.contains(problem).all()
    assert main(words + flags) == 0
    assert json.loads(capsys.readouterr().out)["total_return"] == pytest.approx(gain)


def test_a_workbook_with_two_tables_asks_which(tmp_path):
    rows = [
        [["Date", "Open"], [datetime(2024, 3, 1), n], [datetime(2024, 3, 2), 1.234]] for n in (1, 2)
    ]
    path = workbook(tmp_path / "two.xlsx", BTC=rows[0], ETH=rows[1])
    with pytest.raises(InputError, match=r"BTC, ETH.*`sheet`"):
        fsra.read_market(path)
    assert fsra.read_market(path, sheet="ETH").prices == (2, 1.234)


def test_a_workbook_with_a_cell_far_out_is_refused_before_it_fills_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active.cell(2000, 16_000, "stray")
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="1,000 columns"):
        fsra.read_market(tmp_path / "far.xlsx")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz"])
def test_a_damaged_file_says_so(tmp_path, name):
    WRITERS[name](frame(), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        read_prices(path)


def test_weekly_prices_are_refused(file):
    with pytest.raises(InputError, match="every 7 days"):
        fsra.read_market(file("date,open\n2024-03-01,1\n2024-03-08,2\n2024-03-15,3"), kind="stock")


@pytest.mark.parametrize(
    ("stamp", "bars", "options", "seen"),
    [
        ("2024-03-05T23:59:00Z", "", {}, 6),
        ("Tue, 05 Mar 2024 20:00:00 EST", "", {}, 7),
        ("2024-03-06T08:00+09:00", "", {}, 6),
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
    market = fsra.read_market(prices, news=news, **options)
    assert [day.day for day in market.days if market.view(day).news] == [seen]


def test_statistics_of_a_western_day_wait_until_it_is_over(file):
    path = file("day,fees\n2024-03-01 00:00-05:00,1\n2024-03-02 00:00-05:00,2")
    assert read_statistics(path) == {MARCH[1]: {"fees": 1}, MARCH[2]: {"fees": 2}}


def test_daily_files_of_every_kind(file, tmp_path):
    late = {"title": "Late", "published_at": "2024-03-09T10:00Z"}
    file(json.dumps([{"title": "A"}, late]), "2024-03-01.json")
    file("Headline;Text\nB;b", "news_20240302.csv")
    file("C\nc", "btc 2024-03-03.txt")
    file("not news", "README.txt")
    found = {day.day: [(a.title, a.body) for a in own] for day, own in read_news(tmp_path).items()}
    assert found == {1: [("A", "")], 2: [("B", "b")], 3: [("C", "c")], 9: [("Late", "")]}


def test_statistics_in_any_container(file, tmp_path):
    rows = [{"day": "2024-03-01 00:00:00.000 UTC", "fees": 1.234}, {"day": "2024-03-02", "fees": 2}]
    (tmp_path / "daily").mkdir()
    file('{"fees": 1.234}', "daily/2024-03-01.json")
    file("fees\n2\n", "daily/2024-03-02.csv")
    for source in (
        tmp_path / "daily",
        file(json.dumps({"state": "done", "result": {"rows": rows}}), "dune.json"),
        file(json.dumps({"2024-03-01": {"fees": 1.234}, "2024-03-02": {"fees": 2}}), "keyed.json"),
        pd.DataFrame(rows),
    ):
        assert read_statistics(source) == {MARCH[0]: {"fees": 1.234}, MARCH[1]: {"fees": 2}}


def test_investorbench_s_layout(file):
    days = {
        "2024-03-01": {
            "prices": 1.5,
            "news": ["Up. (Sentiment:Positive)"],
            "10k": [],
            "10q": ["Q"],
        },
        "2024-03-04": {"prices": 2.5, "news": [], "10k": ["K"], "10q": []},
    }
    path = file(json.dumps(days), "x.json")
    market = fsra.read_market(path, news=path, kind="stock", timing="close")
    assert market.prices == (1.5, 2.5)
    assert market.view(MARCH[3]).news == [fsra.Article("", "Up.", "positive")]
    assert [(f.period, f.text) for f in read_filings(path)] == [("quarterly", "Q"), ("annual", "K")]


def test_an_unclosed_quote_does_not_swallow_later_articles(file):
    with pytest.raises(InputError, match="Close each quote"):
        read_news(file('date,title\n2024-03-01,"Up\n2024-03-09,From the future\n'))


def test_an_agent_warns_of_thin_or_foreign_news(server):
    news = {day: [fsra.Article("Ethereum rises")] for day in MARCH[:2]}
    market = fsra.Market("BTC", MARCH[:5], [1] * 5, news=news)
    with pytest.warns(DataWarning) as caught:
        fsra.backtest(market, "news_only", model="fake", client=fsra.Client(server.url))
    assert "2 of 4 days had no news" in str(caught[0].message)
    assert "Only 0% of the 2 articles" in str(caught[1].message)


@pytest.mark.parametrize(
    ("read", "text", "what"),
    [
        (read_prices, "date,open\n" + "2024-03-01,1\n" * 200_001, "200,000 rows"),
        (read_prices, "2024-03-01" + ",1" * 1000, "1,000 columns"),
        (read_news, json.dumps({"date": "2024-03-01", "text": "x" * 1_000_001}), "1,000,000 char"),
        (read_news, "[" * 100_000, "too deep"),
        (read_news, "[" + "0," * 10_000_001, "10,000,000 cells"),
    ],
    ids=["rows", "columns", "characters", "depth", "values"],
)
def test_input_beyond_a_limit_is_refused(file, read, text, what):
    with pytest.raises(InputError, match=what):
        read(file(text))


def test_too_many_articles_or_bytes_are_refused_however_they_are_packed(
    file, tmp_path, monkeypatch
):
    monkeypatch.setitem(LIMITS, "articles", 2)
    with pytest.raises(InputError, match="more than 2 articles"):
        read_news(file("date,title\n" + "2024-03-01,a\n" * 3))
    monkeypatch.setattr("fsra.files.MOST_BYTES", 10**6)
    big = "0" * (10**6 + 1)
    (tmp_path / "a.gz").write_bytes(gzip.compress(big.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", big)
    for path in (file(big), tmp_path / "a.gz", tmp_path / "a.zip"):
        with pytest.raises(InputError, match="more than 1 MB"):
            read_prices(path)


def test_a_hostile_name_stays_text_and_stays_in_its_folder(tmp_path):
    market = fsra.Market("=../../<b>$x", market_of(OPENS).days, OPENS)
    verdict = fsra.evidence.verdict(fsra.backtest(market, "macd"))
    verdict.save(tmp_path / "a/b/out")
    assert {path.parent for path in tmp_path.rglob("*.*")} == {tmp_path / "a/b/out"}
    assert "<b>$x" not in verdict._repr_html_()
    assert ",'=../" in verdict.table.to_csv()
