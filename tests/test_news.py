"""Articles, filings and statistics, in the forms that feeds and exports give them."""

import json
from datetime import date, timedelta

import pandas as pd
import pytest
from readings import MARCH_5, read_news, read_statistics

import fsra
from fsra.data.news import Texts
from fsra.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")
MARCH = [date(2024, 3, 1) + timedelta(days=n) for n in range(31)]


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
    assert [filing.text for filing in Texts(path, file="filings").filings("A")] == ["Ours"]


def test_news_that_is_empty_or_has_wide_letters(file):
    with pytest.warns(DataWarning, match="holds no news"):
        read_news(file("date,title\n"))
    path = file("date,symbol,title\n2024-03-05,\uff22,\x1b[32mUp\x1b[0m\n2024-03-05,A,Down\n")
    assert read_news(path, asset="B") == {MARCH_5: [fsra.Article("Up")]}


def test_posts_one_level_down_and_tickers_under_a_loose_heading(file):
    posts = [{"title": name, "created_utc": 1709600400, "company": name} for name in "AB"]
    path = file(json.dumps({"data": {"children": [{"data": post} for post in posts]}}))
    assert read_news(path, asset="B") == {MARCH_5: [fsra.Article("B")]}


def test_a_date_in_three_columns(file):
    path = file("y,m,d,title\n2024,3,5,Up\n")
    assert read_news(path, columns="news: date=y+m+d") == {MARCH_5: [fsra.Article("Up")]}


def test_daily_files_of_every_kind(file, tmp_path):
    late = {"title": "Late", "published_at": "2024-03-09T10:00Z"}
    file(json.dumps([{"title": "A"}, late]), "2024-03-01.json")
    file("Headline;Text\nB;b", "news_20240302.csv")
    file("C\nc", "btc 2024-03-03.txt")
    file("not news", "README.txt")
    found = {day.day: [(a.title, a.body) for a in own] for day, own in read_news(tmp_path).items()}
    assert found == {1: [("A", "")], 2: [("B", "b")], 3: [("C", "c")], 9: [("Late", "")]}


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
    assert [(f.period, f.text) for f in Texts(path, file="filings").filings()] == [
        ("quarterly", "Q"),
        ("annual", "K"),
    ]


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


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("Date(UTC),Value\n[date],[-]\n2024-03-05,7\n", {MARCH_5: {"value": 7}}),
        ("day,fees\n2024-03-04 00:00-05:00,1", {MARCH_5: {"fees": 1}}),  # over only then, in UTC
        (
            "\ufeffDay,Asset,Total Value\r\n1/3/24 0:00,eth,5.1E+23\r\n2/3/24 0:00,eth,\r\n"
            "3/3/24 0:00,eth,1635704924163317883383576",
            {
                MARCH[0]: {"total_value": 5.1e23},
                MARCH[1]: {},
                MARCH[2]: {"total_value": 1.635704924163318e24},
            },
        ),
    ],
)
def test_statistics(file, text, right):
    assert read_statistics(file(text)) == right
