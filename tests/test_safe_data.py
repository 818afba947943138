"""Under default settings, prices and news give the right number or a refusal."""

import json
import math
import random
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest
from helpers import EXPECTED, FIXTURES, ROOT, market_of
from readings import EXPORTS, MARCH_5, stock
from shown import shown

import fsra
from fsra.cli import main
from fsra.data import tables
from fsra.data.market import list_tickers
from fsra.errors import DataWarning, InputError
from fsra.simulator import simulate_many
from fsra.simulator.many import buy_and_hold

pytestmark = pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")

DAYS = [day.date() for day in pd.bdate_range("2025-01-06", periods=130)]

FREE = fsra.Costs(fee=0)


def walk(seed=0, swing=0.01, first=100):
    rng, prices = random.Random(seed), [first]
    while len(prices) < len(DAYS):
        prices.append(prices[-1] * math.exp(rng.gauss(0, swing)))
    return pd.Series(prices)


def table(**columns):
    return pd.DataFrame({"Date": DAYS, **columns})


def held(market, *window):
    return fsra.backtest(market, "buy_and_hold", *window, costs=FREE).metrics["total_return"]


def gain(prices):
    return pytest.approx(100 * (prices.iloc[-1] / prices.iloc[0] - 1), abs=1e-6)


def from_day(number, value):
    return pd.Series([value if n >= number else 1 for n in range(len(DAYS))])


def on_day(number, value):
    return pd.Series([value if n == number else 0 for n in range(len(DAYS))])


def paying(true, share=0.02):
    """The prices as traded, and the dividends, of a stock whose holder earns `true`."""
    raw = true * from_day(40, 1 - share) * from_day(100, 1 - share)
    return raw, on_day(40, share * raw[39]) + on_day(100, share * raw[99])


@pytest.mark.parametrize("timing", ["open", "close"])
@pytest.mark.parametrize(
    "column",
    [
        *("Adj Close", "closeadj", "Adjusted Price"),
        *("Dividends", "divCash", "dividend_amount", "Distribution", "DPS", "Dividends Paid"),
    ],
)
def test_dividends_count(column, timing):
    true = walk(swing=0.002)
    raw, cash = paying(true)
    frame = table(
        Open=raw, Close=raw, **{column: 0.9604 * true if "adj" in column.lower() else cash}
    )
    assert held(stock(frame, timing=timing)) == gain(true)
    assert held(stock(frame, timing=timing, adjust=False)) == gain(raw)


def test_dividends_never_count_twice():
    true = walk()
    raw, cash = paying(true, 0.003)
    actions = {"Dividends": cash, "Stock Splits": on_day(70, 4)}
    adjusted = stock(table(Open=true, Close=true, **actions))
    assert held(adjusted) == gain(true)
    assert "include its dividends already" in adjusted.notes[0]
    in_cents = table(Open=raw.round(2), Close=raw.round(2), **actions)
    with pytest.raises(InputError, match=r"adjust=False.*adjust=True"):
        stock(in_cents)
    assert held(stock(in_cents, adjust=True)) == pytest.approx(true.iloc[-1] - 100, abs=0.02)
    plain, cash = paying(calm := walk(swing=0.001))
    assert held(stock(table(Open=plain, **actions | {"Dividends": cash}))) == gain(calm)


def test_adjusted_closes_beside_plain_opens_count_dividends_once():
    true = walk(swing=0.002)
    raw, cash = paying(true)
    frame = table(Open=raw, **{"Adj Close": 0.9604 * true})
    assert held(stock(frame.assign(Dividends=cash), timing="close")) == gain(true)
    with pytest.raises(InputError, match="Only the closes are adjusted"):
        stock(frame)
    assert held(stock(frame, adjust=False)) == gain(raw)


def test_a_dividend_that_is_filled_down_its_column_is_not_paid_daily():
    frame = table(Open=walk(), Dividend=0.24 * (1 - from_day(90, 0)))
    with pytest.raises(InputError, match=f"repeats on {DAYS[91]}"):
        stock(frame)
    assert held(stock(frame, adjust=False)) == gain(walk())


def test_each_ticker_of_a_wide_file_has_its_own_dividends():
    true = walk(swing=0.002)
    raw, cash = paying(true)
    wide = {"Open AAA": raw, "Open BBB": walk(1), "Dividends AAA": cash, "Dividends BBB": 0}
    assert held(stock(table(**wide), asset="AAA")) == gain(true)
    assert held(stock(table(**wide), asset="BBB")) == gain(walk(1))
    yfinance = wide | {"Open AAA": true, "Stock Splits AAA": 0, "Stock Splits BBB": 0}
    assert held(stock(table(**yfinance), asset="AAA")) == gain(true)


def test_one_named_column_does_not_lose_the_dividends_beside_it():
    raw, dividends = paying(walk())
    for beside in ({"Adj Close": walk()}, {"Dividends": dividends}):
        frame = table(Open=raw, Close=raw, **beside)
        with pytest.raises(InputError, match="'Open' alone leaves out"):
            stock(frame, price_column="Open")
        assert held(stock(frame, price_column="Open", adjust=False)) == gain(raw)
    for beside in ({"Adj Close": raw}, {"Dividends": 0.0}):
        assert held(stock(table(Open=raw, Close=raw, **beside), price_column="Open")) == gain(raw)


def test_a_split_that_a_column_states_either_way_is_worked_in():
    for column in (
        {"split_ratio": 1 - on_day(50, 0.2)},
        {"split_coefficient": on_day(50, 0.25) + 1},
    ):
        assert held(stock(table(Open=walk() / from_day(50, 1.25), **column))) == gain(walk())


def test_a_split_rescales_the_whole_bar_unless_that_is_declined():
    path = EXPORTS / "split_alpha_vantage.csv"
    with pytest.warns(DataWarning, match="shows a split"):
        (bar,) = stock(path).view(MARCH_5).bars()
    assert bar[1:] == pytest.approx((99.45, 102.64, 98.85, 102.03, 4 * 166172))
    raw = stock(path, adjust=False)
    assert raw.prices[0] == 397.8
    with pytest.raises(InputError, match=r"jumps from 399.32 to 100.12 on 2024-03-11"):
        raw.window()


def test_rounding_in_adjusted_cents_and_a_coin_s_crash_are_no_splits():
    frame = pd.DataFrame({"date": DAYS[:3], "close": [0.54, 0.55, 0.56], "adj": [0.05, 0.06, 0.06]})
    assert stock(frame, timing="close", columns="adjusted=adj").prices == (0.54, 0.55, 0.56)
    frame = pd.DataFrame({"date": DAYS[:4], "open": [9, 9, 4, 4], "close": [9, 4, 4, 4]})
    assert not fsra.read_market(frame).flaws


def test_a_column_of_adjustment_factors_is_not_passed_over():
    raw, _ = paying(walk())
    with pytest.raises(InputError, match="'adj_factor' shows that the prices need adjusting"):
        stock(table(Open=raw, adj_factor=walk() / raw))
    assert held(stock(table(Open=raw, adj_factor=1.0))) == gain(raw)


def test_what_cannot_be_adjusted_is_refused():
    true = walk()
    with pytest.raises(InputError, match="nothing to adjust by"):
        stock(table(Open=true, Close=true), adjust=True)
    with pytest.raises(InputError, match=f"dividend on {DAYS[9]} is more than the price"):
        stock(table(Open=true, Dividends=on_day(9, 200)))
    raw, _ = paying(true)
    half = table(Open=raw, High=raw, Low=raw, **{"Adj Close": 0.9604 * true})
    with pytest.raises(InputError, match="Only the closes are adjusted"):
        held(stock(half))
    assert held(stock(half, timing="close")) == gain(true)


@pytest.mark.parametrize("factor", [1 / 4, 1 / 100, 10, 2 / 3])
@pytest.mark.parametrize(("column", "timing"), [("Open", "open"), ("Close", "close")])
def test_a_jump_is_refused_only_in_a_window_across_it(factor, column, timing):
    prices = walk(swing=0.005) * from_day(60, factor)
    frame = table(**{column: prices})
    market = stock(frame, timing=timing)
    with pytest.raises(InputError, match=f'on {DAYS[60]}.*real_moves="{DAYS[60]}"'):
        held(market, DAYS[59], DAYS[60])
    assert held(market, None, DAYS[59]) == gain(prices[:60])
    assert held(market, DAYS[60]) == gain(prices[60:])
    assert "before the window" in fsra.backtest(market, "sma", DAYS[60]).full_note
    with pytest.raises(InputError):
        held(stock(frame, timing=timing, real_moves=[DAYS[61]]))
    for vouched in (True, DAYS[60], f"2020-01-01, {DAYS[60]}"):
        real = stock(frame, timing=timing, real_moves=vouched)
        assert (held(real), "stated to be real" in real.notes[0]) == (gain(prices), True)


def test_a_jump_in_closes_reaches_the_next_open():
    market = stock(table(Close=walk() * from_day(60, 0.25)))
    market.window(None, DAYS[60])
    with pytest.raises(InputError, match=str(DAYS[60])):
        market.window(DAYS[60], DAYS[61])


@pytest.mark.parametrize("factor", [1 / 100, 1 / 4, 1 / 2])
def test_a_unit_that_changes_within_a_day_is_refused(factor):
    frame = table(Open=walk() * from_day(61, factor), Close=walk() * from_day(60, factor))
    with pytest.raises(InputError, match=str(DAYS[60])):
        held(stock(frame))


def test_the_cure_is_worded_for_a_command_and_for_a_study(file, capsys):
    path = file(table(Open=walk() * from_day(60, 0.25)).to_csv(index=False), "p.csv")
    words = ["backtest", str(path), "--kind", "stock", "--strategy", "sma", "--json"]
    assert main(words) == 1
    assert f"--real-moves {DAYS[60]}" in capsys.readouterr().err
    assert main([*words, "--real-moves", str(DAYS[60])]) == 0
    assert json.loads(capsys.readouterr().out)["note"].count("p.csv, line 62: the price") == 1
    with pytest.raises(InputError, match=f'`real_moves = "{DAYS[60]}"` in the study'):
        fsra.Lab(study(file, "format = 2")).run("sma")
    assert fsra.Lab(study(file, "format = 2", f"real_moves = [{DAYS[60]}]")).run("sma").runs


@pytest.mark.parametrize(("column", "timing"), [("Open", "open"), ("Close", "close")])
def test_a_price_outside_its_bar_is_refused_if_it_is_traded(column, timing):
    frame = table(Open=100.0, High=101.0, Low=99.0, Close=100.0)
    frame.loc[9, column] = 82
    with pytest.raises(InputError, match=f"on {DAYS[9]}, 'Low' is above '{column}'"):
        held(stock(frame, timing=timing))
    other = stock(frame, timing={"open": "close", "close": "open"}[timing])
    assert (held(other), "1 of 130 bars" in other.notes[0]) == (0, True)


@pytest.mark.parametrize(
    ("stamp", "seen"),
    [("2025-01-08T16:30-05:00", 10), ("2025-01-08", 10), ("2025-01-11T12:00Z", 14)],
)
def test_with_closes_only_nothing_is_traded_at_a_close_that_came_before_it(stamp, seen):
    about = pd.DataFrame({"date": [stamp], "form": "10-K", "text": "Up"})
    numbers = table(number=[day.day for day in DAYS])
    market = stock(table(Close=walk()), news=about, filings=about, statistics=numbers)
    views = [market.view(day) for day in market.days]
    assert [view.day.day for view in views if view.news] == [seen]
    assert next(view.day.day for view in views if view.filings(9)) == seen
    friday = market.view("2025-01-10")  # which trades at Thursday's close
    assert (friday.price, friday.statistics()) == (walk()[3], [{"number": 8}])


@pytest.mark.parametrize(
    "names",
    [
        *("C O L", "C O", "C H L O V", "C V", "AAPL OPEN LOW", "AAPL MSFT OPEN"),
        *("600519.SH 000001.SZ", "7203.T 6758.T", "600519 000001"),
    ],
)
def test_wide_closes_are_tickers_whatever_they_spell(file, names):
    closes = {name: walk(n, first=50 + n) for n, name in enumerate(names.split())}
    path = file(table(**closes).to_csv(index=False))
    assert list_tickers(path) == sorted(closes)
    for name, prices in closes.items():
        assert held(stock(path, asset=name, timing="close")) == gain(prices)
    with pytest.raises(InputError, match="Choose one"):
        stock(path, timing="close")


@pytest.mark.parametrize("letters", ["OHLC", "OHLCV", "OC", "HLC", "CV"])
def test_a_bar_in_capital_letters_is_no_basket(letters):
    close = walk()
    opens = close.shift(fill_value=100)
    both = pd.concat([opens, close], axis=1)
    bar = {"O": opens, "H": both.max(axis=1), "L": both.min(axis=1), "C": close, "V": 1000}
    frame = table(**{letter: bar[letter] for letter in letters})
    assert held(stock(frame, timing="close")) == gain(close)


@pytest.mark.parametrize("heading", ["ts_code", "code", "证券代码", "stock"])
@pytest.mark.parametrize(
    "codes", [("600519.SH", "000001.SZ"), ("7203.T", "6758.T"), ("600519", "000001")]
)
def test_stacked_codes_give_the_asset_that_was_named(file, heading, codes):
    frames = [table(**{heading: code}, open=walk(n)) for n, code in enumerate(codes)]
    path = file(pd.concat(frames).to_csv(index=False))
    assert [held(stock(path, asset=code)) for code in codes] == [gain(walk(0)), gain(walk(1))]


def test_a_file_names_its_results_and_never_a_prompt(file):
    paths = [file(table(Open=walk(n)).to_csv(), f"BRK.{c}.csv") for n, c in enumerate("AB")]
    market = stock(paths[0])
    assert fsra.backtest(market, "sma").labels.asset == "BRK.A"
    assert market.view(DAYS[0]).asset == "ASSET"
    assert fsra.Basket({"BRK.A": market}).view(DAYS[0])["BRK.A"].asset == "BRK.A"
    assert list(fsra.read_basket(paths, kind="stock").markets) == ["BRK.A", "BRK.B"]


def test_a_basket_says_what_a_short_file_cost():
    long, short = stock(table(Open=walk())), stock(table(Open=walk(1))[10:30])
    basket = fsra.Basket({"LONG": long, "SHORT": short})
    note = fsra.backtest(basket, "equal_weight").record()["note"]
    assert f"SHORT has no price before {DAYS[10]}" in note
    assert f"SHORT has no price after {DAYS[29]}. LONG has prices until {DAYS[-1]}" in note
    assert fsra.backtest(basket, "equal_weight", DAYS[11], DAYS[28]).notes == []
    with pytest.raises(InputError, match="SHORT has no price after"):
        basket.window(None, DAYS[60])


def test_a_basket_parses_each_file_once(file, monkeypatch):
    names, parsed, parse = ["AA", "BB", "CC"], [], tables.open_source
    prices = pd.concat(table(symbol=name, open=walk(n)) for n, name in enumerate(names))
    news = pd.DataFrame({"date": DAYS[0], "symbol": names, "title": names})
    monkeypatch.setattr(tables, "open_source", lambda *a, **k: parsed.append(1) or parse(*a, **k))
    basket = fsra.read_basket(file(prices.to_csv()), news=news, kind="stock")
    assert [own.news[0].title for own in basket.view(DAYS[1]).values()] == names
    assert len(parsed) == 2


@pytest.mark.parametrize("protocol", ["described", "released"])
@pytest.mark.parametrize("kind", ["stock", "index"])
def test_a_stock_starts_in_cash_and_pays_a_stock_s_fee(kind, protocol):
    market = fsra.Market("X", DAYS, walk(), kind=kind)
    for costs in (None, FREE):
        idle = fsra.backtest(market, lambda view: 0, protocol=protocol, costs=costs)
        assert idle.metrics["total_return"] == 0
    run = fsra.backtest(market, lambda view: float(view.elapsed == 0), protocol=protocol)
    worth = pytest.approx(1e6 * 0.9995 * walk().iloc[-1] / 100)
    assert run.entries[-1].net_worth == worth
    assert buy_and_hold(walk().to_numpy(), run.costs).worth[-1] == worth
    assert simulate_many(walk(), [run.actions], run.costs)[0, -1] == worth


def test_a_coin_keeps_the_papers_terms_and_says_so():
    market = fsra.Market("X", [date(2025, 1, n) for n in (1, 2)], [100, 110])
    run = fsra.backtest(market, lambda view: 0)
    assert run.metrics["total_return"] == pytest.approx(5)
    assert "starts with half in the asset. Each trade pays 0.4%" in run.record()["note"]
    assert fsra.backtest(market, lambda view: 0, costs=fsra.Costs(invested=0)).notes == []


def study(file, top, more=""):
    asset = f'kind = "stock"\nprices = "p.csv"\nwindows.test = [{DAYS[0]}, {DAYS[-1]}]'
    return file(f"{top}\n[assets.X]\n{asset}\n{more}\n", "study.toml")


def test_a_study_s_format_chooses_its_defaults(file):
    true = walk()
    raw, _ = paying(true)
    file(table(Open=raw, Close=raw, **{"Adj Close": 0.9604 * true}).to_csv(), "p.csv")
    old, new, unstated = (
        fsra.Lab(study(file, top)).run("buy_and_hold").one()
        for top in ("format = 1", "format = 2", "")
    )
    assert old.entries[-1].net_worth == pytest.approx(1e4 * (1 - 0.004 / 2) * raw.iloc[-1])
    assert "dividends, which defaults 1 leave out" in old.full_note
    assert old.settings["costs"] == {"fee": 0.004, "gas": 0, "overdraft": False}
    assert new.entries[-1].net_worth == pytest.approx(1e4 * 0.9995 * true.iloc[-1])
    assert (new.notes, unstated.entries) == ([], new.entries)
    assert "states no format" in unstated.full_note
    with pytest.raises(InputError, match="lacks the key 'fee'"):
        fsra.load_study(study(file, "format = 2\ncosts = { invested = 0.5 }"))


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


def test_notes_name_no_folder(file, tmp_path):
    news = file("date,title\n2025-01-06 21:00,Up\n", "news.csv")
    prices = file(table(Close=walk()).to_csv(), "p.csv")
    run = fsra.backtest(stock(prices, news=news), lambda view: 0)
    assert [note[:n] for note, n in zip(run.notes, (16, 16, 30), strict=True)] == [
        "news.csv, line 2",
        "p.csv has closes",
        "p: 127 of 128 days had no news",
    ]


@pytest.mark.parametrize("price", [1e308, 1e-308])
def test_an_absurd_price_is_refused(price):
    with pytest.raises(InputError, match="has the price"):
        fsra.backtest(fsra.Market("X", DAYS[:3], [1, price, 1], kind="stock"), "buy_and_hold")


@pytest.mark.paper_data
def test_the_real_crashes_in_the_papers_files_pass():
    for name in ("fsra", "cryptotrade", "investorbench"):
        papers = replace(fsra.load_study(name), format=2)
        for symbol in papers.assets:
            assert [*papers.market(symbol).flaws, *papers.history(symbol).flaws] == []


def test_format_1_shows_and_earns_what_the_release_did():
    folder = FIXTURES / "format_1/readings"
    stored = fsra.load_study(folder / "study.toml", allow_python=True)
    assert shown(stored) == json.loads((folder / "released.json").read_text())


def test_the_fixture_of_format_2():
    stored = fsra.load_study(FIXTURES / "format_2/study.toml", allow_python=True)
    payer, crash = (run.entries[-1].net_worth for run in fsra.Lab(stored).run("buy_and_hold").runs)
    assert (payer, crash) == pytest.approx((999_000 * 1.11579158, 999_000 * 90.43 / 186.54))


def test_a_command_replays_what_it_recorded_under_defaults_1(file, server, capsys):
    path = file(table(Open=walk())[:4].to_csv(index=False), "p.csv")
    words = ["backtest", str(path), "--kind", "stock", "--strategy", "single_llm", "--json"]
    words += ["--model", "fake"]
    assert main([*words, "--base-url", server.url, "--defaults", "1"]) == 0
    recorded = json.loads(capsys.readouterr().out)
    assert main(words) == 0
    replayed = json.loads(capsys.readouterr().out)
    assert replayed["total_return"] == recorded["total_return"]
    assert "Under defaults 1" in replayed["note"]


def test_every_shipped_profile_loads_and_prices_are_dated():
    models = [fsra.load_model(path.stem) for path in (ROOT / "data/models").iterdir()]
    assert all(model.priced_on for model in models if model.input_price)
    assert fsra.load_model("gpt-4o").cost(1_000_000, 100_000, 400_000) == pytest.approx(
        1.5 + 0.5 + 1
    )
    assert fsra.load_model("anything").cost(1, 1) is None


def test_a_hostile_name_stays_text_and_stays_in_its_folder(tmp_path):
    market = fsra.Market("=../../<b>$x", market_of(range(1, 14)).days, list(EXPECTED.values()))
    verdict = fsra.evidence.verdict(fsra.backtest(market, "macd"))
    verdict.save(tmp_path / "a/b/out")
    assert {path.parent for path in tmp_path.rglob("*.*")} == {tmp_path / "a/b/out"}
    assert "<b>$x" not in verdict._repr_html_()
    assert ",'=../" in verdict.table.to_csv()
