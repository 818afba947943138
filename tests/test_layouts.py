"""The same prices come out of any container, language and layout, or the error says why not."""

import gzip
import json
import re
import zipfile
from datetime import UTC, date, datetime

import openpyxl
import pandas as pd
import pytest
from helpers import EXPECTED, FIXTURES
from hypothesis import given
from hypothesis import strategies as st
from readings import (
    BARS,
    DAYS,
    EXPORTS,
    FRAME,
    MARCH_5,
    OPENS,
    opens,
    read_news,
    read_opens,
    read_statistics,
    stock,
)

import fsra
from fsra.cli import main
from fsra.data import cells
from fsra.data.sheet import read_sheet
from fsra.errors import DataWarning, InputError
from fsra.files import LIMITS

pytestmark = pytest.mark.filterwarnings("ignore:.*the price jumps")
PRICES = FIXTURES / "prices"
YAHOO = (PRICES / "yahoo.csv").read_text()
CMC, YFINANCE, BINANCE, INVESTING, GECKO = (
    (PRICES / f"{name}.csv").read_text("utf-8-sig").splitlines()
    for name in (
        "coinmarketcap",
        "yfinance_multiindex",
        "binance_ms",
        "investing_us",
        "coingecko_snapped_at",
    )
)
FUTURES = "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume"
HEADERS = [
    "Fecha,Apertura,Máximo,Mínimo,Último,x,Vol.",
    "日付,始値,高値,安値,終値,x,出来高",
    "day,1. open (USD),2. high,3. low,4. close (USD),Open Interest,Prev Close",
    "When,BTC_OPEN_PRICE,Open Time,Low,BTC_CLOSE_PRICE,Close %,Adj. Open Volume",
    "t,o,h,l,c,vw,v",
]
LINES = [
    [f"{CMC[0]};circulatingSupply", *(f"{row};19650000" for row in CMC[1:])],
    [YFINANCE[0].replace("Price", "Price,Date"), YFINANCE[1].replace("Ticker", "Ticker,")]
    + [f"{n},{row}" for n, row in enumerate(YFINANCE[3:])],
    [row.replace(",", "000,", 1) for row in BINANCE],
    [f"{FUTURES},taker_buy_quote_volume,ignore", *BINANCE],
    [row.replace('"03/', '"Mar ').replace("/2024", ", 2024") for row in INVESTING],
    [*GECKO, "2024-03-13 09:41:07 UTC,999,1,1"],  # a quote from the unfinished day
    *([header, *YAHOO.splitlines()[1:]] for header in HEADERS),
]
TEXTS = [
    *(path.read_text("utf-8-sig") for path in sorted(PRICES.iterdir())),
    *map("\r\n".join, LINES),
    YAHOO.replace(",", ";").replace(".", ","),
    YAHOO.replace(",", "\t").upper(),
    f"My prices\nExported,2024-03-14\n\n{YAHOO}\n,,,\nSource: somewhere\n",
    YAHOO.replace("\n", ",\r\n\r\n"),
    YAHOO + YAHOO,
    YAHOO + YAHOO.replace("\n", ",\n"),
    YAHOO.translate({ord(digit): ord(digit) + 0xFEE0 for digit in "0123456789"}),
    YAHOO.replace("2024-03-", "2024/3/"),
    re.sub(r"2024-03-(\d\d)", r"202403\1.0", YAHOO),
]


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_every_export_gives_the_same_prices(file, text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert read_opens(file(text, encoding=encoding)) == EXPECTED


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


def zipped(path, *names):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, YAHOO)
    return path


WRITERS = {
    "a.xlsx": lambda f, path: f.to_excel(path, startrow=2, startcol=1),
    "renamed.csv": lambda f, path: f.to_parquet(path),
    "a.parquet": lambda f, path: f.set_index("Date").to_parquet(path),
    "a.json": lambda f, path: f.to_json(path, orient="records", date_format="iso"),
    "columns.json": lambda f, path: f.set_index("Date").to_json(path, date_format="iso"),
    "a.jsonl": lambda f, path: f.to_json(path, orient="records", lines=True, date_format="iso"),
    "a.csv.gz": lambda f, path: f.to_csv(path),
    "a.zip": lambda f, path: f.to_csv(path),
    "mac.zip": lambda _, path: zipped(path, "a.csv", "__MACOSX/._a.csv"),
    "pasted.xlsx": lambda _, path: workbook(
        path, Notes=[["Mine"]], P=[[r] for r in YAHOO.split("\n")]
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_prices(tmp_path, name):
    WRITERS[name](frame(), tmp_path / name)
    assert read_opens(tmp_path / name) == EXPECTED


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
        lambda _: pd.Series(EXPECTED, name="open"),
    ],
)
def test_a_data_frame_gives_the_same_prices(change):
    assert read_opens(change(frame())) == EXPECTED


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.zip"])
def test_a_damaged_file_says_so(tmp_path, name):
    WRITERS[name](frame(), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        read_opens(path)


def test_an_archive_is_named_so_and_holds_one_sound_file(tmp_path):
    (bad := tmp_path / "bad.zip").write_bytes(
        zipped(bad, "é").read_bytes().replace("é".encode(), b"\xff\xff")
    )
    (tmp_path / "gz.csv").write_bytes(gzip.compress(YAHOO.encode()))
    zipped(tmp_path / "two.zip", "a.csv", "b.csv")
    zipped(tmp_path / "zip.csv", "a.csv")
    for name, problem in {
        "bad.zip": "damaged",
        "two.zip": "2 files",
        "zip.csv": r"in \.zip",
        "gz.csv": r"in \.gz",
    }.items():
        with pytest.raises(InputError, match=problem):
            read_opens(tmp_path / name)


def test_a_workbook_with_two_tables_asks_which(tmp_path):
    rows = [
        [["Date", "Open"], [datetime(2024, 3, 1), n], [datetime(2024, 3, 2), 1.234]] for n in (1, 2)
    ]
    path = workbook(tmp_path / "two.xlsx", BTC=rows[0], ETH=rows[1])
    with pytest.raises(InputError, match=r"BTC, ETH.*`sheet`"):
        fsra.read_market(path)
    assert fsra.read_market(path, sheet="ETH").prices == (2, 1.234)


EPOCHS = [int(datetime(*day.timetuple()[:3], tzinfo=UTC).timestamp()) for day in DAYS]

RECORDS = FRAME.rename(columns=str.lower).to_dict("records")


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


def example_in(read, *arguments, **options):
    """The value of `columns` that a refusal shows."""
    with pytest.raises(InputError, match=r"Its columns are 1|several lists") as caught:
        read(*arguments, **options)
    return re.search(r'columns="(.*?)"', str(caught.value))[1]


def test_the_example_in_a_refusal_reads_the_file(file):
    path = file(FRAME.to_csv(index=False, header=["Pvm", "Avaus", "Ylin", "Alin", "Loppu", "Kpl"]))
    assert opens(stock(path, columns=example_in(stock, path))) == OPENS
    path = file("when,who,what\n2024-03-05,me,The kiln is open\n")
    found = read_news(path, columns=example_in(read_news, path))
    assert found == {MARCH_5: [fsra.Article("", "The kiln is open")]}
    path = file("2024-03-05,7\n2024-03-06,8\n")
    found = read_statistics(path, columns=example_in(read_statistics, path))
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


def test_a_table_with_lists_or_with_no_numbers_is_refused():
    with pytest.raises(InputError, match="'Close' and 'close' could each be the close"):
        stock(FRAME.assign(close=[[1, 2]] * len(FRAME)))
    with pytest.raises(InputError, match="fewer than two days"):
        stock(FRAME[["Date"]].assign(Open="", Dividends="", note="a"))


def test_what_is_not_named_or_not_a_price_is_told_from_the_rest():
    assert list(stock(FRAME.rename(columns={"Close": "End"}), columns="close=End").bars) == BARS
    two_dates = FRAME[["Date"]].assign(as_of="2024-04-01", value=FRAME["Open"])
    assert opens(stock(two_dates, timing="close")) == OPENS


def test_a_bad_volume_does_not_stop_the_prices():
    with pytest.warns(DataWarning, match="'Volume' .* count as empty.*'halted' is not a number"):
        market = stock(FRAME.assign(Volume=["halted", *FRAME["Volume"][1:]]))
    assert (opens(market), list(market.bars)[1:]) == (OPENS, BARS[1:])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no rows"),
        ("date,open\n2024-03-01,1\n2024-03-08,2\n2024-03-15,3", "every 7 days"),
        ("date,open\n2022-01,1\n2022-02,2\n", "line 2: '2022-01' is a month"),
        ("date,open\n2022-01-31,1\nFeb 2022,2\n", "line 3: 'Feb 2022' is a month"),
        (
            "date,open\n2024-03-01,1\n2024-13-45,2\n2024-03-03,2",
            "line 3: '2024-13-45' is not a date",
        ),
        ("date,open\n2024-03-01,1\n2024-03-02,abc\n", "line 3: 'abc' is not a number"),
        ("date,open\n2024-03-01,1,000.5\n2024-03-02,2\n", "more cells than the header"),
        ("date,open\n2024-03-01 00:00,1\n2024-03-01 01:00,2\n", "fewer than two days"),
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


TWO_TICKERS = "Price,Open,Open\nTicker,BTC-USD,ETH-USD\nDate,,\n2024-03-01,1,5\n2024-03-02,2,6\n"
FIRST = "date,open\n2024-03-01,1\n2024-03-0"


@pytest.mark.parametrize(
    ("text", "problem", "flags", "gain"),
    [
        (TWO_TICKERS, "BTC-USD, ETH-USD.*--asset", ["--asset", "ETH"], 20),
        (TWO_TICKERS, "BTC-USD, ETH-USD", ["--price-column", "Open ETH-USD"], 20),
        (f"{FIRST}2,2\n2024-03-02,3", "line 4.*line 3.*--keep", ["--keep", "last"], 200),
        (f"{FIRST}2,2\n2024-03-04,4", "03-03.*line 4.*--allow-gaps", ["--allow-gaps"], 300),
        (f"{FIRST}2,0\n2024-03-03,4", "line 3.*--allow-gaps", ["--allow-gaps"], 300),
        (f"{FIRST}4,2\n2024-03-05,4", "--kind stock", ["--kind", "stock"], 300),
        ("date,BTC\n2024-03-01,1\n2024-03-02,2", "--price-at", ["--price-at", "close"], 100),
    ],
)
def test_the_option_that_an_error_names_settles_it(file, capsys, text, problem, flags, gain):
    words = ["backtest", str(file(text)), "--strategy", "buy_and_hold", "--fee", "0", "--json"]
    assert main(words) == 1
    assert re.search(problem, capsys.readouterr().err)
    assert main(words + flags) == 0
    assert json.loads(capsys.readouterr().out)["total_return"] == pytest.approx(gain)


FORMS = ["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%y 0:00", "%b %d, %Y", "%a, %d %B %Y 08:00:00 GMT"]


@given(st.dates(date(1990, 1, 1), date(2060, 1, 1)), st.sampled_from([*FORMS, "%Y%m%d"]))
def test_days_in_any_spelling(day, form):
    assert cells.moment(day.strftime(form), day_first=True).date() == day


def test_dates_in_other_languages():
    texts = ["1. März 2024", "1 de marzo de 2024", "2024年3月1日", "Friday, March 1st 2024"]
    assert {cells.moment(text).date() for text in [*texts, "20240301T000000"]} == {date(2024, 3, 1)}


@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_in_any_spelling(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert cells.number(text, cells.decimal_mark([text])) == cents / 100


@pytest.mark.parametrize("value", ["1e308", "1e-308", "1e999", "1.05E+12"])
def test_an_absurd_or_rounded_amount_is_refused(file, value):
    sheet = read_sheet(file(f"date,equity\n2025-01-06,1.25E+02\n2025-01-07,{value}\n"), file="log")
    with pytest.raises(InputError, match="line 3"):
        sheet.amounts(1)


def test_only_a_log_has_its_listed_holdings_as_columns(file):
    held = {"symbol": "A", "qty": 3, "entry_date": "2024-02-01"}
    days = [
        {"date": "2024-03-01", "cash": 9, "holdings": [held]},
        {"date": "2024-03-04", "cash": 12, "holdings": []},
    ]
    sheet = read_sheet(file("\n".join(map(json.dumps, days))), file="log")
    assert sheet.values(sheet.locate("holdings.A.qty")) == [3, ""]
    assert [moment.day for moment in sheet.moments] == [1, 4]
    del held["entry_date"]
    assert read_sheet(file(json.dumps(days))).header == ["date", "cash"]
    days[0]["holdings"] *= 2
    with pytest.raises(InputError, match="lists a symbol twice"):
        read_sheet(file(json.dumps(days)), file="log")


@pytest.mark.parametrize(
    ("read", "text", "what"),
    [
        (read_opens, "date,open\n" + "2024-03-01,1\n" * 200_001, "200,000 rows"),
        (read_opens, "2024-03-01" + ",1" * 1000, "1,000 columns"),
        (read_news, json.dumps({"date": "2024-03-01", "text": "x" * 1_000_001}), "1,000,000 char"),
        (read_news, "[" * 100_000, "too deep"),
        (read_news, "[" + "0," * 10_000_001, "10,000,000 cells"),
        (read_news, "date,title\n" + "2024-03-01,a\n" * 3, "more than 2 articles"),
        (read_news, '{"date": "2024-03-01", "title": "a"}\n' * 3, "more than 2 articles"),
        (read_news, json.dumps({"a": {"data": [{"day": "2024-03-01"}] * 3}}), "than 2 articles"),
        (read_news, json.dumps([{"day": "2024-03-01", "tags": []}] * 3), "than 2 articles"),
    ],
    ids=range(9),
)
def test_input_beyond_a_limit_is_refused(file, monkeypatch, read, text, what):
    monkeypatch.setitem(LIMITS, "articles", 2)
    with pytest.raises(InputError, match=what):
        read(file(text))


def test_a_workbook_with_a_cell_far_out_is_refused_before_it_fills_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active.cell(2000, 16_000, "stray")
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="1,000 columns"):
        fsra.read_market(tmp_path / "far.xlsx")


def test_too_many_bytes_are_refused_however_they_are_packed(file, tmp_path, monkeypatch):
    monkeypatch.setattr("fsra.files.MOST_BYTES", len(YAHOO) - 1)
    (tmp_path / "a.gz").write_bytes(gzip.compress(YAHOO.encode()))
    for path in (file(YAHOO), tmp_path / "a.gz", zipped(tmp_path / "a.zip", "a.csv")):
        with pytest.raises(InputError, match="MB, which is the limit"):
            read_opens(path)
