"""A file of several assets gives the one that was named, and never a mix."""

import json

import pandas as pd
import pytest
from readings import BARS, DAYS, FRAME, MARCH_5, OPENS, opens, read_statistics, stock

import fsra
from fsra.data.market import list_tickers
from fsra.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error::fsra.errors.DataWarning")
OTHER = FRAME.assign(**{name: FRAME[name] * 3 for name in ("Open", "High", "Low", "Close")})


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
    "dates last": lambda: wide(None, swap=True).reset_index().iloc[:, ::-1].to_csv(index=False),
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


def test_tables_side_by_side_keep_their_own_dates(file):
    text = ",AQUA,,,BRIK\nDates,PX_LAST,,Dates,PX_LAST\n"
    text += "2024-03-04,10,,2024-03-05,20\n2024-03-05,11,,2024-03-06,21\n2024-03-06,12,,,\n"
    market = stock(file(text), asset="BRIK", timing="close")
    assert opens(market) == {DAYS[1]: 20, DAYS[2]: 21}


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


def test_other_assets_beside_a_file_s_own_columns_change_nothing(file):
    assert opens(stock(FRAME.assign(btc_close=5, eth_close=6), asset="X")) == OPENS
    path = file("date,eth_price,gas_price,eth_burnt,txs\n2024-03-05,1,2,3,4\n")
    assert len(read_statistics(path, asset="ETH")[MARCH_5]) == 4
    with pytest.warns(DataWarning, match="gas_price are taken as other assets'"):
        read_statistics(file("date,eth_price,gas_price\n2024-03-05,1,2\n"), asset="ETH")


BTC = "2025-01-06,1,1\n2025-01-07,1,1\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", "date,open,symbol\n2025-01-06,1,BTCUSDT\n2025-01-07,1,BTCUSDT\n"),
        ("p.csv", "date,open,pair\n2025-01-06,1,XBT/EUR\n2025-01-07,1,XBT/EUR\n"),
        ("p.csv", f"Price,Close,Open\nTicker,BTC-USD,BTC-USD\nDate,,\n{BTC}"),
        ("p.csv", f"date,BTC-USD.Open,BTC-USD.Close\n{BTC}"),
        ("bitcoin_daily.csv", f"date,open,close\n{BTC}"),
        (
            "p.json",
            '{"symbol": "BTC", "bars": {"2025-01-06": {"open": 1}, "2025-01-07": {"open": 1}}}',
        ),
    ],
)
def test_one_asset_never_passes_for_another(file, name, text):
    path = file(text, name)
    with pytest.raises(InputError, match=r"not ETH.*ticker=none"):
        fsra.read_market(path, asset="ETH")
    assert fsra.read_market(path, asset="BTC").asset == "BTC"
    assert fsra.read_market(path, asset="ETH", columns="ticker=none").asset == "ETH"


def test_a_total_is_no_ticker_even_if_its_sum_looks_like_an_epoch(file):
    rows = "".join(f"SUM,{day:%Y%m%d},{price}\n" for day, price in OPENS.items())
    assert opens(stock(file(f"symbol,date,open\n{rows}Total,971564656,1279.67\n"))) == OPENS
