"""The real yfinance and gnews, each pointed at a stand-in on loopback."""

import json
import re
import socket
from datetime import UTC, date, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest
from helpers import FIXTURES

import fsra
from fsra.cli import main
from fsra.data.public import read_chain_export
from fsra.errors import DataUnavailable, DataWarning, InputError
from fsra.study.collect import add_days, collect

DAYS = [date(2023, 12, 1) + timedelta(days=n) for n in range(110)]
ARGUMENTS = "BTC-USD", "2024-03-01", "2024-03-05"


def chart(symbol, scale=1):
    if symbol not in ("BTC-USD", "ADA-EUR"):
        return {"chart": {"result": None, "error": {"code": "Not Found", "description": "No data"}}}
    stamps = [int(datetime(*day.timetuple()[:3], tzinfo=UTC).timestamp()) for day in DAYS]
    opens = [scale * (100.123456 + n) for n in range(len(DAYS))]
    closes = [price + scale for price in opens]
    quote = {"open": opens, "high": closes, "low": opens, "close": closes}
    quote["volume"] = [1] * len(DAYS)
    period = {"timezone": "UTC", "start": stamps[-1], "end": stamps[-1] + 86340, "gmtoffset": 0}
    meta = {"currency": symbol[-3:], "longName": f"Cardano {symbol[-3:]}", "priceHint": 2}
    meta |= {"instrumentType": "CRYPTOCURRENCY", "exchangeTimezoneName": "UTC"}
    meta |= {"currentTradingPeriod": dict.fromkeys(("pre", "regular", "post"), period)}
    meta |= {"validRanges": ["1d", "max"]}
    indicators = {"quote": [quote], "adjclose": [{"adjclose": closes}]}
    result = {"meta": meta, "timestamp": stamps, "indicators": indicators}
    return {"chart": {"result": [result], "error": None}}


def feed(day, root):
    items = "".join(
        f"<item><title>Bitcoin on {day}, at {site}</title><link>{root}/page</link>"
        f"<pubDate>{day:%a, %d %b %Y} {hour}:00:00 GMT</pubDate>"
        f'<source url="https://{site}">S</source></item>'
        for site, hour in (("www.bloomberg.com", "08"), ("crypto.news", "15"), ("spam.test", "15"))
    )
    return f'<rss version="2.0"><channel>{items}</channel></rss>'.encode()


@pytest.fixture
def web(server, monkeypatch, tmp_path):
    """Set `trouble` to a function of a request's day and number that gives a status or None."""
    import requests
    import yfinance

    def get(path):
        server.requests.append(path)
        if "/chart/" in path:
            status = server.trouble(None, len(server.requests))
            symbol = urlsplit(path).path.split("/")[-1]
            return (status, b"") if status else (200, chart(symbol, server.scale))
        (query,) = parse_qs(urlsplit(path).query)["q"]
        server.query, day = query, date.fromisoformat(re.search(r"after:(\S+)", query)[1])
        status = server.trouble(day, len(server.requests))
        return (status, b"") if status else (200, feed(day, server.root))

    def yahoo(self, url, params=None, timeout=None):
        # In place of yfinance's session, which would first ask Yahoo for a cookie.
        response = requests.get(server.root + urlsplit(url).path, params, timeout=timeout)
        if response.status_code == 429:
            raise yfinance.exceptions.YFRateLimitError
        return response

    server.scale = 1
    server.get, server.trouble = get, lambda day, number: None
    yfinance.set_tz_cache_location(str(tmp_path / "zones"))
    for method in ("get", "cache_get"):
        monkeypatch.setattr(yfinance.data.YfData, method, yahoo)
    monkeypatch.setattr("gnews.gnews.BASE_URL", server.root)
    monkeypatch.setattr("fsra.data.public.FIRST_PAUSE", 0)
    monkeypatch.setattr("fsra.study.collect.PAUSE", 0)
    monkeypatch.setattr("fsra.study.collect.VALIDATION_DAYS", 3)
    return server


@pytest.mark.extras
def test_a_collected_study_runs(web, tmp_path):
    web.trouble = lambda day, number: 429 if number in (1, 6) else None
    words = ["BTC-USD", "--start", "2024-03-01", "--end", "2024-03-05", "--out", str(tmp_path)]
    words += ["--stats", str(FIXTURES / "prices/coinmetrics.csv")]
    assert main(["data", "collect", *words]) == 0
    assert web.query.startswith("Bitcoin (site:bloomberg.com OR site:finance.yahoo.com OR")
    run = fsra.Lab(tmp_path / "btc-usd.toml").run("buy_and_hold").one()
    assert run.prices == pytest.approx([100.123456 + n for n in range(91, 96)], abs=1e-9)
    view = run.market.view("2024-03-04")
    # Midnight in California stands for a whole day there, which ends on the next UTC day.
    assert [article.title for article in view.news] == [
        "Bitcoin on 2024-03-02, at www.bloomberg.com",
        "Bitcoin on 2024-03-03, at crypto.news",
    ]
    assert "unique_addresses" in view.statistics()[0]
    assert view.bars()[0][2:] == pytest.approx((194.123456, 193.123456, 194.123456, 1))


@pytest.mark.extras
@pytest.mark.parametrize("scale", [0.98, 0.25])
def test_collecting_again_keeps_the_stored_days(web, tmp_path, monkeypatch, scale):
    history = DAYS[:]
    monkeypatch.setitem(globals(), "DAYS", history[:96])
    first = collect(*ARGUMENTS, tmp_path, articles=0)
    first.write_text(first.read_text().replace("format = 2", "format = 1"))
    stored = (tmp_path / "btc-usd_prices.csv").read_text()
    monkeypatch.setitem(globals(), "DAYS", history)
    web.scale = scale  # as Yahoo's history after a dividend or a split
    study = fsra.load_study(collect(*ARGUMENTS[:2], "2024-03-15", tmp_path, articles=0))
    assert (tmp_path / "btc-usd_prices.csv").read_text().startswith(stored)
    assert study.market("BTC").prices == pytest.approx([100.123456 + n for n in range(111)])
    assert study.format == 1


@pytest.mark.extras
def test_links_are_followed_only_for_full_text_whose_lack_is_told(web, tmp_path, monkeypatch):
    followed = []
    monkeypatch.setattr("gnews.utils.utils.GOOGLE_NEWS_REGEX", re.escape(web.root))
    monkeypatch.setattr("requests.head", lambda url, **_: followed.append(url))
    monkeypatch.setattr("trafilatura.fetch_url", lambda url: None)
    collect(*ARGUMENTS, tmp_path / "headlines")
    assert followed == []
    with monkeypatch.context() as patch:
        patch.setattr("gnews.gnews.process_url", lambda *_: "https://news.google.com/rss/a")
        with pytest.raises(InputError, match="playwright install"):
            collect(*ARGUMENTS, tmp_path, full_text=True)
    assert list(tmp_path.glob("*_news/*")) == []
    with pytest.warns(DataWarning, match="16 of 16 articles have only their headline"):
        collect(*ARGUMENTS, tmp_path, full_text=True)
    assert len(followed) == 16  # of 24 results, since the others are from another outlet


def test_stored_cells_stay_and_an_unfinished_day_is_finished(file):
    path = file("date,open,close,note\n2024-03-01,1.50,2,NA\n2024-03-02,2,,\n")
    bar = {"open": 9.0, "high": 9.0, "close": 9.0}
    add_days(path, pd.DataFrame(bar, DAYS[91:94]))
    assert path.read_text().splitlines() == [
        "date,open,close,note,high",
        "2024-03-01,1.50,2,NA,",
        "2024-03-02,2,9.0,,9.0",
        "2024-03-03,9.0,9.0,,9.0",
    ]


@pytest.mark.parametrize("name", ["btc-usd_prices.csv", "btc-usd_statistics.csv"])
def test_a_user_s_file_is_not_replaced(file, tmp_path, name):
    path = file(text := "date,open\n2024-03-01,1\n2024-03-02,1\n", name)
    with pytest.raises(InputError, match="left alone"):
        collect(*ARGUMENTS, tmp_path, statistics=path)
    assert path.read_text() == text


@pytest.mark.extras
def test_the_daily_recipe_gives_each_forward_day_its_news(web, tmp_path, monkeypatch):
    titles = []
    history = DAYS[:]
    for today in (date(2024, 3, 5), date(2024, 3, 6)):
        monkeypatch.setitem(globals(), "DAYS", [day for day in history if day <= today])
        clock = datetime(2024, 3, today.day, 9, tzinfo=UTC)
        monkeypatch.setattr("fsra.sharing.forward.now", lambda clock=clock: clock)
        collect("BTC-USD", "2024-03-01", today, tmp_path)
        lab = fsra.Lab(tmp_path / "btc-usd.toml")
        fsra.forward(lab, tmp_path / "journal", lambda view: titles.append(view.news[-1].title))
    assert titles == [f"Bitcoin on 2024-03-0{day}, at crypto.news" for day in (4, 5)]


@pytest.mark.extras
def test_it_resumes_after_a_rate_limit_and_asks_again_for_empty_days(web, tmp_path):
    web.trouble = lambda day, _: {date(2024, 2, 28): 503, date(2024, 3, 2): 429}.get(day)
    with pytest.raises(DataUnavailable, match="to resume"):
        collect(*ARGUMENTS, tmp_path)
    web.trouble, web.requests = lambda day, _: 503 if day == date(2024, 2, 28) else None, []
    with pytest.warns(DataWarning, match="1 of 8 days had no news"):
        path = collect(*ARGUMENTS, tmp_path)
    asked = [re.search(r"after%3A2024-(.....)", url)[1] for url in web.requests]
    assert asked == ["02-28", "03-02", "03-03", "03-04"]
    path.write_text(edited := path.read_text() + "# mine\n")
    web.trouble, web.requests = lambda day, number: None, []
    assert collect(*ARGUMENTS, tmp_path).name == "btc-usd.toml"
    assert (len(web.requests), path.read_text()) == (1, edited)
    path.write_text(edited := f"synthetic = true\n{edited}")
    assert (collect(*ARGUMENTS, tmp_path).name, path.read_text()) == ("btc-usd_2.toml", edited)


@pytest.mark.extras
def test_full_text_and_a_name_that_needs_escaping(web, tmp_path, monkeypatch):
    page = f"<html><body><article><p>{'The whole story. ' * 30}</p></article></body></html>"
    monkeypatch.setattr("trafilatura.fetch_url", lambda url: page)  # it refuses local addresses
    collect(*ARGUMENTS, tmp_path, name="S&P #500", outlets=(), full_text=True)
    articles = json.loads((tmp_path / "btc-usd_news/2024-03-01.json").read_text())
    assert (len(articles), web.query.partition(" before")[0]) == (3, "S&P #500")
    assert articles[0]["content"].startswith("The whole story.")


@pytest.mark.extras
def test_the_study_has_the_name_and_the_currency_also_when_resumed(web, tmp_path):
    path = collect("ADA-EUR", *ARGUMENTS[1:], tmp_path)
    (asset,) = fsra.load_study(path).assets.values()
    assert (asset.name, asset.currency) == ("Cardano", "EUR")
    assert web.query.startswith("Cardano (")
    assert collect("ADA-EUR", *ARGUMENTS[1:], tmp_path) == path


@pytest.mark.extras
def test_a_silent_news_service_is_given_up_on(web, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr("gnews.gnews.BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr("fsra.data.public.TIMEOUT", 0.05)
        with pytest.raises(DataUnavailable, match=r"Google News did not answer.*timed out"):
            collect(*ARGUMENTS, tmp_path)
    assert socket.getdefaulttimeout() is None


@pytest.mark.extras
def test_an_unknown_symbol_says_so(web, tmp_path):
    with pytest.raises(DataUnavailable, match="no prices of NOPE"):
        collect("NOPE", *ARGUMENTS[1:], tmp_path)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [(("../x", *ARGUMENTS[1:]), "not a symbol"), (("X", "2024-03-05", "2024-03-01"), "End after")],
)
def test_bad_arguments_are_refused_before_anything_is_fetched(tmp_path, arguments, problem):
    with pytest.raises(InputError, match=problem):
        collect(*arguments, tmp_path)


def test_chain_exports(file):
    metrics = file("asset,time,TxCnt,PriceUSD\nbtc,2024-03-01,5,9\neth,2024-03-01,7,9\n")
    assert read_chain_export(metrics, "ETH-USD") == {DAYS[91]: {"total_transactions": 7}}
    with pytest.raises(InputError, match="about BTC, ETH"):
        read_chain_export(metrics, "SOL-USD")
    dune = file("day,gas_used\n2024-03-01 00:00:00.000 UTC,1.5e+11\n")
    assert read_chain_export(dune, "ETH") == {DAYS[91]: {"gas_used": 1.5e11}}


@pytest.mark.parametrize("more", ["", ",TxCnt"])
def test_prices_never_pass_for_a_chain_s_statistics(file, more):
    path = file(f"time,CapMrktEstUSD,ReferenceRateUSD{more}\n2024-03-01,5e10,130.5\n")
    with pytest.raises(InputError, match="no statistics of the chain"):
        read_chain_export(path, "SOL-USD")
