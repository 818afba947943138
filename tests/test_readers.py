import json
from datetime import date

import pytest
from helpers import EXPECTED, FIXTURES, ROOT
from hypothesis import given
from hypothesis import strategies as st

import fsra
from fsra.data.hints import Hints
from fsra.data.news import read_news
from fsra.data.prices import read_prices
from fsra.data.sniff import cells
from fsra.data.statistics import read_statistics
from fsra.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*the price jumps")
YAHOO = (FIXTURES / "prices/yahoo.csv").read_text()


@pytest.mark.parametrize(
    "path", sorted((FIXTURES / "prices").iterdir()), ids=lambda path: path.stem
)
def test_every_export_gives_the_same_prices(path):
    assert read_prices(path).by_day == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        YAHOO.replace(",", ";").replace(".", ","),
        YAHOO.replace(",", "\t").upper(),
        f"My prices\nExported,2024-03-14\n\n{YAHOO}\n,,,\nSource: somewhere\n",
        YAHOO.replace("\n", ",\r\n\r\n"),
        YAHOO + YAHOO,
        YAHOO.translate({ord(digit): ord(digit) + 0xFEE0 for digit in "0123456789"}),
        YAHOO.replace("2024-03-", "2024/3/"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_gives_the_same_prices(file, text, encoding):
    assert read_prices(file(text, encoding=encoding)).by_day == EXPECTED


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no rows"),
        ("date,open\n2024-03-01,1\n2024-03-01,2\n", "line 3: 2024-03-01 appears twice"),
        (
            "date,open\n2024-03-01,1\n2024-13-45,2\n2024-03-03,2",
            "line 3: '2024-13-45' is not a date",
        ),
        ("date,open\n2024-03-01,1\n2024-03-02,abc\n", "line 3: 'abc' is not a number"),
        ("date,open\n2024-03-01,1,000.5\n2024-03-02,2\n", "more cells than the header"),
        ("date,open\n2024-03-01 00:00,1\n2024-03-01 01:00,2\n", "fewer than two days"),
        ("date,price\n2024-03-01,1\n2024-03-02,2\n", "`price_at`"),
        ("date,open\n01/02/2024,1\n03/04/2024,2\n", "day_first=True"),
        ("date;open\n2024-03-01;1,234\n2024-03-02;1,250\n", "`decimal`"),
        ("date,high,low\n2024-03-01,1,1\n2024-03-02,2,2\n", "no opens or closes"),
        ("date,open\n2024-03-01,1\n2024-03-03,2\n", "no price for 2024-03-02"),
        ("date,open\n2024-03-01,1\n2024-03-02,0\n", "price 0.0 on 2024-03-02"),
    ],
)
def test_a_bad_or_ambiguous_file_says_why(file, text, problem):
    with pytest.raises(InputError, match=problem):
        fsra.backtest(fsra.read_market(file(text)), "buy_and_hold")


def test_a_close_is_never_taken_for_that_day_s_open(file):
    path = file("date,price\n2024-03-01,1\n2024-03-04,2\n2024-03-05,3\n")
    assert read_prices(path, Hints(price_at="close"), trades_daily=False).by_day == {
        date(2024, 3, 4): 1,
        date(2024, 3, 5): 2,
    }


@given(
    st.dates(date(1990, 1, 1), date(2060, 1, 1)),
    st.sampled_from(
        [
            "%Y-%m-%d",
            "%d.%m.%Y",
            "%d/%m/%y 0:00",
            "%b %d, %Y",
            "%a, %d %B %Y 08:00:00 GMT",
            "%Y%m%d",
        ]
    ),
)
def test_days_in_any_spelling(day, form):
    assert cells.moment(day.strftime(form), day_first=True).date() == day


@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_in_any_spelling(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert cells.number(text, cells.decimal_mark([text]), "here") == cents / 100


def test_statistics_with_day_first_dates_and_huge_values(file):
    text = "\ufeffDay,Asset,Total Value\r\n1/2/23 0:00,eth,5.1E+23\r\n"
    text += "2/2/23 0:00,eth,\r\n3/2/23 0:00,eth,1635704924163317883383576"
    assert read_statistics(file(text)) == {
        date(2023, 2, 1): {"total_value": 5.1e23},
        date(2023, 2, 2): {},
        date(2023, 2, 3): {"total_value": 1.635704924163318e24},
    }


def test_news_in_any_container_is_dated_in_utc(file):
    item = {"Published at": "2024-03-01T23:30:00-05:00", "Headline": "Up", "Text": "A, b"}
    table = 'Published at,Headline,Text\n2024-03-01T23:30:00-05:00,Up,"A, b"\n'
    for path in (
        file(json.dumps([item], indent=1), "a.json"),
        file(json.dumps(item), "a.jsonl"),
        file(table),
    ):
        assert read_news(path) == {date(2024, 3, 2): [fsra.Article("Up", "A, b")]}
    folder = file(json.dumps([item]), "2024-03-02.json").parent
    assert dict(read_news(folder)) == {date(2024, 3, 2): [fsra.Article("Up", "A, b")]}


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("statistics =", "statistic =", "Did you mean 'statistics'"),
        ("synthetic = true", 'synthetic = "yes"', "must be of type bool"),
        ("format = 2", "format = 3", "Upgrade fsra"),
        ("2025-03-31", "2025-04-30", "validation ends after"),
        ("[2025-06-09, 2025-06-17]", "[2025-06-09]", r"windows\.bear"),
        ("title =", "title", "not valid TOML"),
        ("statistics =", "timezone =", r"assets\.SYN: Unknown time zone"),
        ("statistics =", "kind =", r"assets\.SYN: Unknown kind"),
        ("prices =", "# ", r"assets\.SYN: It lacks the key 'prices'"),
        ("synthetic = true", "costs = 0.1", "costs: This must be a table"),
        ("synthetic = true", "costs.fee = 4", "costs: The fee is 4"),
        ("synthetic = true", "baskets.B.assets = ['SYM']", "Did you mean 'SYN'"),
    ],
)
def test_a_bad_study_names_the_key(file, old, new, problem):
    text = (ROOT / "data/studies/sample.toml").read_text().replace(old, new)
    with pytest.raises(InputError, match=problem):
        fsra.load_study(file(text, "study.toml"))


def test_every_shipped_profile_loads_and_prices_are_dated():
    models = [fsra.load_model(path.stem) for path in (ROOT / "data/models").iterdir()]
    assert all(model.priced_on for model in models if model.input_price)
    assert fsra.load_model("gpt-4o").cost(1_000_000, 100_000, 400_000) == pytest.approx(
        1.5 + 0.5 + 1
    )
    assert fsra.load_model("anything").cost(1, 1) is None


def test_a_quote_from_the_unfinished_day_is_left_out(file):
    text = (FIXTURES / "prices/coingecko_snapped_at.csv").read_text().strip()
    assert read_prices(file(f"{text}\n2024-03-13 09:41:07 UTC,999,1,1")).by_day == EXPECTED
