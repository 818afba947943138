"""Anyone's log, rebuilt. The expected values are worked out by hand, or are another run's."""

import json
import re
import shlex
from datetime import date, timedelta

import pandas as pd
import pytest
from helpers import FIXTURES, ROOT, rows_of
from hypothesis import given, settings
from hypothesis import strategies as st

import fsra
from fsra.cli import main
from fsra.errors import InputError

DAYS = [date(2024, 1, 15) + timedelta(days=n) for n in range(5)]
A = fsra.Market("AAA", DAYS, [100, 110, 99, 120, 60])
B = fsra.Market("COST", DAYS, [10, 10, 20, 20, 30])  # a ticker that is also a word
STOCK = fsra.Market("AAA", DAYS, A.prices, kind="stock")
LOGS = FIXTURES / "logs"
PRICES = ROOT / "data/sample/prices.csv"
ROUND_TRIPS = "exit_date,entry_date,qty,entry_price,exit_price,pnl|D1,D0,2,100,110,19|,D3,1,120,,"
IN_COINS = "date,pair,side,price,executed,amount,fee|D0,AAA,BUY,100,1AAA,100USDT,0.01AAA"
IN_COINS += "|D1,AAA,SELL,110,0.99AAA,108.9USDT,1USDT"


def dated(text):
    """D0 is the first day, a Monday."""
    text = re.sub(r"D(\d)", lambda found: f"2024-01-{15 + int(found[1])}", text)
    return text.replace("|", "\n") + "\n"


@pytest.fixture
def judged(file):
    def judge(text, reading, prices=A, **options):
        return fsra.judge(file(dated(text)), prices, reading, placebos=19, **options)

    return judge


def totals(review):
    return pytest.approx([run.track.total_return for run in review.runs], abs=1e-9)


@pytest.mark.parametrize(
    ("text", "reading", "options", "total"),
    [
        ("date,action|D0,BUY|D1,sell|D2,Hold", "trades", {}, 10),
        ("date,action|D0,0.5", "trades", {"invested": 0.5}, 7.5),
        ("date,action|D0,hold|D1,hold", "trades", {}, 0),
        ("date,action|D0,sell|D1,buy", "trades", {"invested": 0}, -10),
        ("date,action,fee_rate|D0,buy,0.1", "trades", {}, -1),
        ("date,action,Fee rate (%)|D0,buy,10", "trades", {}, -1),
        ("date,side,fraction|D0,buy,1|D1,sell,0.5", "trades", {}, 4.5),
        ("date,symbol,weight|D0,AAA,0.5|D0,ZZZ,0", "positions", {}, 5),
        ("date,side,weight|D0,short,0.5", "positions", {}, -5),
        ("time,action|D0 08:00,1|D0 09:00,-1", "trades", {}, 0),
        ("time,position|D0 23:00,1", "positions", {}, -10),
        ("time,position|D0 19:00-05:00,1", "positions", {}, -10),
        ("time,position|D0 09:30,1", "positions", {"prices": STOCK}, 10),
        ("time,position|D0 09:31,1", "positions", {"prices": STOCK}, -10),
        ("time,position|D0 14:00Z,1", "positions", {"prices": STOCK}, 10),
        ("time,position|D0 09:10,1", "positions", {"prices": STOCK, "timezone": "Asia/Tokyo"}, -10),
        ("date,position|D0,long|D1,short|D2,flat", "positions", {}, 21),
        ("date,position|D0,50%|D1,-100%", "positions", {}, 15.5),
        ("date,Weight (%)|D0,50|D1,-100", "positions", {}, 15.5),
        ("date,position|D0,50|D1,-100", "positions", {"scale": 0.01}, 15.5),
        ("Datum;Signal|16.01.2024;-1,0|15.01.2024;0,5", "positions", {}, 15.5),
        (",date,confidence,x|0,D0,0.9,0.5|1,D1,0.2,-1", "positions", {}, 15.5),
        ("date,a,b|D0,1,0.5", "positions", {"columns": "log: value=b"}, 5),
        ("date,position|D0,0.5|D2,0", "positions", {}, -0.5),
        ("date,position|D0,0.5|D2,0", "positions", {"missing": "repeat"}, -0.25),
        ("date,position|D0,0.5|D2,0", "positions", {"missing": "flat"}, 5),
        ("date,action|D0,buy|D1,hold", "positions", {}, -1),
        ("date,action|D0,buy|D1,hold", "positions", {"missing": "flat"}, 10),
        ("date,position|D0,1|D3,0", "positions", {"start": DAYS[1], "end": DAYS[2]}, -10),
        ("date,position|D0,1|D1,0", "positions", {"delay": 1, "invested": 0}, -10),
        ("date,position|D0,1", "positions", {"fee": 0.1, "invested": 0}, 0),
        ("date,position|D0,0|D0,1", "positions", {"keep": "last"}, 10),
        ("time,position|D0 09:00,1|D0 08:00,0", "positions", {}, -10),
        ("date,position|D0,1|D4,-1", "positions", {}, -40),
        ("date,shares,cash|D0,5,500|D1,0,1050|D2,0,1050", "holdings", {}, 5),
        ("date,units,cash|D0,20,-1000", "holdings", {}, 20),
        ("date,units,cash|D0,10,0", "holdings", {"fee": 0.01}, 9),
        ("date,units,cash|D0,10,0|D1,10,0", "holdings", {"delay": 1}, -11),
        ("date,units,cash|D2,30,-1970|D3,30,-1970", "holdings", {}, -100),
        ("date,units,cash|D0,0,1000|D0,5,490", "holdings", {}, 4),
        ("date,units,cash|D0,0,0|D1,10,0", "holdings", {}, -10),
        ("date,units,cash,deposit|D0,10,0,|D1,10,1100,1100", "holdings", {}, 4.5),
        ("date,units|D0,5|D1,0", "holdings", {"capital": 1000}, 5),
        ("date,side,qty,cash|D0,short,5,1500", "holdings", {}, -5),
        ("date,AAA,cash|D0,500,500|D1,550,500|D2,0,995", "values", {}, -0.5),
        ("date,qty,price|D0,5,101|D1,-5,109", "fills", {"capital": 1000}, 4),
        ("date,side,qty,price,fee|D3,BUY,5,120,-2", "fills", {"capital": 1000}, -30.2),
        ("date,qty,price|D0,5,100|D4,-5,62", "fills", {"capital": 1000}, -19),
        ("date,qty,price|D0,1,100|D0,1,100|D1,-2,110", "fills", {"capital": 100}, 20),
        ("date,qty,price,net amount|D0,5,100,-501|D1,-5,110,549", "fills", {"capital": 100}, 48),
        ("date,qty,fee|D2,0,0|D3,1,2|D4,0,0", "fills", {"capital": 200}, -31),
        ("date,type,qty|D0,Open short,1|D2,Close short,1", "fills", {"capital": 100}, 1),
        ("date,qty,filled,status|D3,9,1,canceled|D3,5,0,new", "fills", {"capital": 200}, -30),
        (ROUND_TRIPS, "fills", {"capital": 1000}, -4.1),
        ("date,what,qty,fill|D0,sell,1,101", "fills", {"capital": 100}, 41),
        ("date,qty,result|D3,1,ok|D3,1,rejected", "fills", {"capital": 200}, -30),
        ("date,qty,price,cost|D0,1,100,1|D1,-1,110,1", "fills", {"capital": 100}, 8),
        ("date,qty,price,IBCommission,Taxes|D3,1,120,-2,-1", "fills", {"capital": 200}, -31.5),
        ("date,qty,price,network fee,close fee|D3,1,120,2,1", "fills", {"capital": 200}, -31.5),
        ("date,qty,price,fee,swap|D3,1,120,-2,4", "fills", {"capital": 200}, -29),
        ("date,成交数量,成交价格,手续费,印花税|D3,1,120,2,1", "fills", {"capital": 200}, -31.5),
        ("date,qty,price,multiplier|D3,1,120,10", "fills", {"capital": 2000}, -30),
        ("date,vol,price,isBuyer|D0,1,100,true|D1,1,110,false", "fills", {"capital": 100}, 10),
        ("date,amount,filled,price,rate|D3,9,1,120,0.1", "fills", {"capital": 200}, -30),
        (IN_COINS, "fills", {"capital": 100}, 7.9),
        ("date,return_bps|D0,500|D1,-500", "returns", {}, -0.25),
        ("date,return_pct|D0,5|D1,-5", "returns", {}, -0.25),
        ("date,r|D0,5%|D1,(5.00%)", "returns", {}, -0.25),
        ("date,net_return,cost|D0,0.05,0.001|D1,-0.05,0", "returns", {}, -0.25),
        ("date,initial_capital,equity|D1,100,101|D2,100,103", "equity", {}, 3),
        ("date,starting_value,ending_value|D1,100,101|D2,101,103", "equity", {}, 3),
        ("date,initial_capital,nav|D0,90,99|D1,90,100|D2,90,103", "equity", {"start": DAYS[1]}, 3),
        ("date,equity,cash,total|D0,60,40,100|D1,66,40,106", "equity", {}, 6),
        ("date,Return (%)|D0,|D1,5|D2,-5", "returns", {"prices": None}, -0.25),
        ("date,log_return|D0,0.05|D1,-0.05", "returns", {}, 0),
        ("time,equity|D0 09:00,100|D0 16:00,98|D1 16:00,99", "equity", {}, -1),
        ("date,equity|D0,100|D1,|D2,103", "equity", {}, 3),
        ("date,equity,withdrawal|D0,100,|D1,50,50|D2,51,", "equity", {}, 2),
        ("date,nav,total_deposits|D0,100,100|D1,200,200|D2,204,200", "equity", {}, 2),
        ("date,cash,value|D0,100,100|D1,0,101|D2,0,104", "equity", {}, 4),
        ("date,balance,stock|D0,9,0|D1,1,9", "equity", {"columns": "log: worth=2+3"}, 100 / 9),
        ("date,strategy,nav|D0,up,100|D1,down,101|D2,up,102|D3,down,104", "equity", {}, 4),
        ("date,x|D0,100|D1,101|D2,0", "equity", {"real_moves": True}, -100),
        ("date,portfolio_value|D0,200|D1,190|D3,230", "equity", {}, 15),
    ],
)
def test_one_asset(judged, text, reading, options, total):
    review = judged(text, reading, **options)
    assert totals(review) == [total]
    assert review.runs[0].source == "supplied"


@pytest.mark.parametrize(
    ("text", "reading", "total"),
    [
        ("date,AAA,COST|D0,0.5,0.5|D1,0,1", "positions", 110),
        ("date,w_aaa,COST weight,note|D0,0.5,0.5,7|D1,,1,8", "positions", 110),
        ("date,ticker,weight|D0,aaa,0.5|D0,COST-USD,0.5|D1,COST,1", "positions", 110),
        ("date,s,s>AAA,s>COST|D0,1,0.5,0.5", "positions", 5),
        ("date,AAA,COST|D0,0.505,0.505", "positions", 5),
        ("date,symbol,action|D0,AAA,BUY|D0,COST,BUY|D1,AAA,SELL|D1,COST,0.5", "trades", 82.5),
        ("date,AAA,COST,cash|D0,5,0,500|D1,0,100,50", "holdings", 105),
        ("date,AAA_units,AAA_price,COST_units,cash|D0,5,100,0,500", "holdings", 5),
        ("time,asset,qty|D0 00:00,CASH,500|D0 00:00,AAA,5|D0 00:00,COST,0", "holdings", 5),
        (
            '{"date":"D0","cash":400,"holdings":[{"symbol":"AAA","qty":5,"price":100},'
            '{"symbol":"COST","qty":10,"price":10}]}',
            "holdings",
            5,
        ),
        (
            '{"date":"D0","book":{"cash":500,"positions":{"AAA":{"qty":5},"COST":{"qty":0}}}}',
            "holdings",
            5,
        ),
        ("date,asset,qty|D0,AAA,5|D0,CASH,500|D1,COST,100|D1,Cash,50", "holdings", 105),
    ],
)
def test_several_assets(judged, text, reading, total):
    assert totals(judged(text, reading, [A, B])) == [total]


def test_trades_of_several_assets_pay_only_for_what_they_trade(judged):
    (run,) = judged("date,AAA,COST|D0,0.5,0|D1,0,1", "trades", [A, B], fee=0.25).runs
    assert [entry.fees for entry in run.entries] == pytest.approx([1e5, 1e5, 0])
    assert run.track.worth[-1] == pytest.approx(4e5 * 0.99 + 4e5 * 2)


def test_price_files_go_by_their_names(judged, file):
    ends = {"aaa.csv": 11, "BBB.csv": 8}
    paths = [file(dated(f"date,open|D0,10|D1,{end}"), name) for name, end in ends.items()]
    assert totals(judged("date,AAA,BBB|D0,0.5,-0.5", "positions", paths)) == [15]
    assert totals(judged("date,X,Y|D0,0,1", "positions", paths, asset="X,Y")) == [-20]


@pytest.mark.parametrize(
    "text", ["date,x,y|D0,1,0|D1,0,1", "date,model,position|D0,x,1|D0,y,0|D1,,1|D1,X.,0"]
)
def test_runs_are_told_apart_and_counted(judged, text):
    review = judged(text, "positions", claimed={"x": 10, "y": "-9.9"})
    assert totals(review) == [10, -10]
    assert [(j.strategy, j.tried) for j in review.verdict.judgements] == [("x", 2), ("y", 2)]
    assert [checks.claim_holds for checks in review.checks] == [True, False]


def test_the_first_day_apart_is_named(judged, file):
    log = "date,position,net_worth|D0,1,50|D1,1,55|D2,1,49.5|D3,1,{}|D4,,30"
    assert "equals its logged net worth on all 5" in repr(judged(log.format(60), "positions"))
    assert "part on 2024-01-18" in repr(judged(log.format(61), "positions"))
    curve = file(dated("date,value|D0,1|D1,1.1|D2,1.5"), "curve.csv")
    assert "part on 2024-01-17" in repr(judged("date,position|D0,1|D1,1", "positions", curve=curve))


def test_late_fills_and_the_fee_that_ends_the_lead(judged):
    market = fsra.Market("A", DAYS[:3], [100, 110, 107.8])  # selling saves 2%
    (found,) = judged("date,action|D0,buy|D1,sell", "trades", market).checks
    assert (found.late_return, found.break_even_fee) == pytest.approx((-2, 0.02), abs=1e-6)
    assert "does not lead" in repr(judged("date,action|D0,buy|D1,-0.5", "trades", end=DAYS[3]))


def test_a_gain_that_prices_could_explain_counts_and_is_named(judged):
    review = judged("date,units,cash|D0,5,500|D1,6,394|D2,6,394", "holdings")
    assert "on 1 of its days, first on 2024-01-16" in repr(review) and totals(review) == [11.4]


@pytest.mark.parametrize(
    ("text", "reading", "expected"),
    [
        ("date,model,position|D0,x,1|D0,y,1|D1,y,1|D2,y,1|D3,y,1", "positions", [10, -40]),
        ("date,x,y|D0,1,|D1,,1|D2,,1|D3,,1", "positions", [10, -500 / 11]),
        ("date,x,y|D0,100,|D1,102,50|D2,,51|D3,,52", "equity", [2, 4]),
        ("date,seed,nav|D0,1,100|D1,1,101|D0,2,100|D2,2,103", "equity", [1, 3]),
        ("date,run,action,fee_rate|D0,x,buy,0.1|D0,y,buy,0", "trades", [-1, 10]),
        ("date,run,action,starting_share|D0,x,hold,0.5|D0,y,hold,0", "trades", [5, 0]),
        ("date,llm,strategy,nav|D0,x,a,10|D0,x,b,10|D1,x,a,11|D1,x,b,9", "equity", [10, -10]),
    ],
)
def test_each_run_has_its_own_days_and_terms(judged, text, reading, expected):
    review = judged(text, reading)
    assert totals(review) == expected
    assert [found.total_return for found in review.verdict.judgements] == pytest.approx(expected)


@pytest.mark.parametrize(("step", "periods"), [("D", 365), ("B", 252), ("7D", 52), ("MS", 12)])
def test_a_year_has_as_many_rows_as_the_dates_say(step, periods):
    log = pd.Series(range(100, 130), pd.date_range("2024-01-01", periods=30, freq=step), name="nav")
    assert fsra.judge(log, None, "equity").runs[0].periods_per_year == periods


SPLIT = "date,close,adj close|D0,300,100|D1,303,101|D2,102,102|D3,104,104|D4,105,105"
BARS = "date,open,close|D0,100,102|D1,103,104|D2,105,108"


@pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")
@pytest.mark.parametrize(
    ("prices", "text", "reading", "total"),
    [
        (SPLIT, "date,units,cash|D0,1,0|D2,3,0|D4,3,0", "holdings", 5),
        (SPLIT, "date,units,cash|D0,1,0|D1,1,0|D4,3,0", "holdings", 5),
        (SPLIT, "date,units,cash|D0,3,0|D2,3,0|D4,3,0", "holdings", 5),  # at adjusted prices
        (SPLIT, "date,qty,price|D0,1,300", "fills", 5),
        (SPLIT, "date,qty,price|D0,1,300|D4,-3,105", "fills", 5),
        (SPLIT, "date,qty,price|D0,3,100", "fills", 5),
        (BARS, "date,units,cash|D0,0,1000|D0,1,900|D2,1,900", "holdings", 0.5),  # it paid the open
        (BARS, "date,units,cash|D0,0,1000|D0,1,898|D2,1,898", "holdings", 0.6),
        (BARS, "date,units,cash|D0,1,98|D2,1,98", "holdings", 3),  # with no trade, at the close
        (BARS, "date,units,market_value,cash|D0,1,100,100|D2,1,105,100", "holdings", 2.5),
        ("date,open|D3,1|D4,1|D7,2|D8,3", "date,action|D4,hold|D5,buy|D7,hold", "trades", 50),
        ("date,close|D0,100|D1,110|D2,99|D3,120", "date,position|D1,1", "positions", -10),
    ],
)
def test_a_stock_counts_at_the_prices_that_fit_its_log(judged, file, prices, text, reading, total):
    prices, capital = file(dated(prices), "prices.csv"), 300 if reading == "fills" else None
    assert totals(judged(text, reading, prices, kind="stock", capital=capital)) == [total]


def test_a_delisted_asset_counts_only_while_it_has_prices(judged):
    prices = [A, fsra.Market("GONE", DAYS[:3], [10, 11, 12])]
    assert totals(judged("date,AAA,GONE|D0,0,1|D2,0,0|D3,1,0", "positions", prices)) == [-40]
    with pytest.raises(InputError, match="holds GONE from 2024-01-17"):
        judged("date,AAA,GONE|D0,0,1|D3,1,0", "positions", prices)


def printed(capsys, words, command="judge"):
    status = main([command, *shlex.split(words), "--json"])
    out, err = capsys.readouterr()
    found = json.loads(out) if status == 0 else err
    return found[0] if isinstance(found, list) else found


@pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")
@pytest.mark.parametrize(
    "case",
    json.loads((LOGS / "expected.json").read_text("utf-8")),
    ids=lambda case: case["args"].split()[0],
)
def test_logs_as_people_write_them(case, capsys, monkeypatch):
    monkeypatch.chdir(LOGS)
    found = printed(capsys, case["args"])
    if "refusal" in case:
        assert re.search(case["refusal"], found)
    else:
        assert found["total_return"] == pytest.approx(case["return"], abs=1e-4)
    if "annual_sharpe" in case:
        assert found["annual_sharpe"] == pytest.approx(case["annual_sharpe"], abs=0.01)


@pytest.mark.parametrize("case", rows_of(LOGS / "tools/totals.csv"), ids=lambda case: case["log"])
def test_each_backtester_s_own_total(case, capsys, monkeypatch):
    monkeypatch.chdir(LOGS / "tools")
    found = printed(capsys, f"{case['log']} {case['options']} --kind stock")
    assert found["total_return"] == pytest.approx(float(case["total_return"]), abs=1e-9)


@pytest.mark.parametrize(
    ("text", "reading", "options", "message"),
    [
        ("date,action|D0,0.5", None, {}, r"(?s)trades.*\+5\.00%.*positions.*\+5\.00%.*no cash"),
        ("date,position|D0,50", "positions", {}, "come to 50 on 2024-01-15.*`scale`"),
        ("date,side,qty|D0,1,10", "trades", {}, "'qty' is in units"),
        ("date,side,base|D0,buy,0.2|D1,hold,", "trades", {}, "size of each trade in 'base'"),
        ("date,nav,cash_flow|D0,100,0|D1,101,-6", "equity", {}, "does not show, from 2024-01-16"),
        ("date,units|D0,0.5", "positions", {}, "'units' is in units"),
        ("date,action|D0,hold|D1,sell", "trades", {}, "sells the asset on 2024-01-16.*invested"),
        ("date,asset,weight,fee|D0,AAA,1,2|D0,COST,0,0", "positions", {}, "column of fees"),
        ("date,action,status|D0,buy,partial", "trades", {}, "line 2: the status 'partial'"),
        ("date,action|D0,0.5|D0,0.5", "trades", {}, "give each its time"),
        ("date,units,cash|D0,5,500|D1,6,500", "holdings", {}, "2024-01-16.*gain 110.00"),
        ("date,units,cash|D0,5,500|D1,5,530", "holdings", {}, "2024-01-16.*gain 30.00"),
        ("date,units,cash|D0,5,500|D1,,500", "holdings", {}, "2024-01-16.*lose 550.00"),
        ("date,units,cash|D0,5,500|D1,5,", "holdings", {}, "no cash on 2024-01-16"),
        ("date,units,cash,nav|D0,5,500,1000|D1,5,500,550", "holdings", {}, "worth is 550.00"),
        ("date,AAA,cash|D0,5,500|D1,5,500|D2,5,500", "values", {}, "not money"),
        ("date,qty,price|D0,1,100", "fills", {}, "`capital`"),
        ("date,qty,price|D0,1,10", "fills", {"capital": 100}, "price 10 on 2024-01-15"),
        ("date,units,price,cash|D0,1,300,5", "holdings", {}, "price 300 on 2024-01-15"),
        ("date,qty,price|D3,9,120", "fills", {"capital": 100}, "nothing left on 2024-01-19"),
        ("date,amount|D0,5|D1,-5", "fills", {"capital": 100}, "'amount' may be money"),
        ("date,qty,price,notional|D0,1,100,5000", "fills", {"capital": 100}, "'notional' is 5,000"),
        ("date,qty,price,cash|D0,1,100,900", "fills", {"capital": 500}, "cash is 900.00"),
        ("date,side,qty|D0,buy,1|D1,dividend,1", "fills", {"capital": 100}, "line 3.*neither"),
        ("date,qty,up|D0,1,y|D1,1,n|D2,1,y", "fills", {"capital": 500}, "no clear side"),
        ("date,qty,fee,fee_asset|D0,1,2,BNB", "fills", {"capital": 100}, "the fee is in BNB"),
        ("in,out,side|D0,D2,long", "positions", {}, "other days in 'out'"),
        ("exit_time,entry_time,side|D0 16:00,D0 10:00,long", "positions", {}, "round trips"),
        ("date,qty,price,fee|D0,1,100,0.1%", "fills", {"capital": 100}, "no fees in money"),
        ("date,qty|D0,1|D1,1", "fills", {"capital": 100}, "never sells"),
        ("date,qty,paid|D0,1,100.5", "fills", {"capital": 100}, "no clear column for the price"),
        ("date,who,qty|D0,a,1|D0,b,1|D1,a,-1|D2,b,-1", "fills", {"capital": 500}, "run=who"),
        ("date,AAA,cash|D0,0.6,0.4|D1,0.6,0.4", "holdings", {}, "add up to 1"),
        ("date,cash,market_value|D0,40,60|D1,40,66", "equity", {}, "only a part"),
        ("date,pct_change|D0,0.01|D1,-0.02", "returns", {}, "as small as fractions"),
        ("date,position_pct|D0,0.5|D1,1", "positions", {}, "as small as fractions"),
        ("date,side,size_pct|D0,buy,0.5", "trades", {}, "as small as fractions"),
        ("date,return,cost|D0,0.01,0.001|D1,0.02,0", "returns", {}, "before the costs"),
        ("date,nav|D0,1000|D1,1012|D2,1031|D3,1000", "equity", {}, "first 1,000 on 2024-01-18"),
        ("date,r|D0,1.5|D1,-0.8", "returns", {}, "percentages"),
        ("date,r|D0,0.01|D1,|D2,0.01", "returns", {}, "no return on 2024-01-16"),
        ("date,x|D0,100|D1,101|D2,99|D3,99.5|D4,102", "returns", {}, "net worth as equity"),
        ("date,cumulative_return|D0,0.01|D1,0.02", "returns", {}, "cumulative"),
        ("date,x|D0,100|D1,101|D2,130|D3,131|D4,130", "equity", {"prices": None}, "2024-01-17"),
        ("date,x|D0,100|D1,101|D2,0", "equity", {}, "-100.0% on 2024-01-17"),
        ("date,nav,return|D0,100,0|D1,101,1|D2,103,3|D3,102,2|D4,106,2", "equity", {}, "01-19"),
        ("date,total_value,total_equity|D0,5,9|D1,0,9", "equity", {}, "value' and 'total_equity"),
        ("date,cash,portfolio_value|D0,90,10|D1,10,91", "equity", {}, "only a part"),
        ("date,who,nav|D0,a,1|D0,b,2|D1,a,3|D1,b,4", "equity", {"keep": "last"}, "run=who"),
        ("date,nav|D0,1|D0,2|D1,3|D1,4", "equity", {}, "appears twice(?!.*keep)"),
        ("date,position|D0,long", "trades", {}, "line 2: 'long'.*trades are buy"),
        ("date,action|01/02/2024,1|01/03/2024,0", "trades", {}, "day or the month first"),
        ("date,action|D0,1|D0,-1", "trades", {}, "appears twice"),
        ("date,action|D0,1|2024-03-01,1", "trades", {}, "prices that cover it"),
        ("date,AAA,COST,ZZZ|D0,0,0,1", "positions", {"prices": [A, B]}, "may hold ZZZ"),
        ("date,symbol,weight|D0,ZZZ,1", "positions", {}, "given for ZZZ"),
        ("date,weight|D0,1", "positions", {"prices": [A, B]}, "`asset`"),
        ("date,action|D0,1", "trades", {"prices": None}, "`prices`"),
        ("date,x,y|D0,1,1", "trades", {"claimed": 3}, "whose return"),
        ("date,action|D0,1", "trades", {"claimed": "much"}, "percentage"),
        ("date,action|D0,1", "trades", {"delay": -1}, "0 days or more"),
        ("date,action|D0,1", "trade", {}, "Did you mean 'trades'"),
        ("date,nav|D0,1.05E+12|D1,1.06E+12", "equity", {}, "a spreadsheet has rounded"),
        ("month,return|2022-01,0.01|2022-02,0.02", "returns", {}, "is a month"),
        ("date,x|D0,1|D1,-2", "equity", {}, "not net worth"),
        ("date,x|D0,1|D1,2", "equity", {"delay": 1}, "does not apply"),
    ],
)
def test_refusals(judged, text, reading, options, message):
    with pytest.raises(InputError, match=message):
        judged(text, reading, **options)


@settings(max_examples=15, deadline=None)
@given(st.lists(st.floats(-1, 1), min_size=4, max_size=4), st.booleans(), st.floats(0, 0.02))
def test_every_form_of_a_backtest_gives_its_net_worth(actions, target, fee):
    costs = fsra.Costs(round(fee, 5), invested=0)
    decisions = [fsra.Decision(round(action, 3), target=target) for action in actions]
    run = fsra.backtest(A, lambda view: decisions[view.elapsed], costs=costs)
    ledger = run.ledger.round(9)
    bought = ledger.holdings.diff().fillna(ledger.holdings)
    for log, reading, capital in [
        (run.log, "positions" if target else "trades", None),
        (ledger[["holdings", "cash"]], "holdings", 1e6),
        (ledger[["cash"]].assign(AAA=ledger.holdings * ledger.price), "values", 1e6),
    ]:
        review = fsra.judge(log, A, reading, capital=capital, placebos=19)
        assert review.runs[0].track.worth == pytest.approx(run.track.worth)
    if bought.any():
        fills = ledger[["price", "fees"]].assign(quantity=bought)
        review = fsra.judge(fills, A, "fills", capital=1e6, placebos=19)
        assert review.runs[0].track.worth[-1] == pytest.approx(run.track.worth[-1], rel=1e-8)


def mixed(view):
    short, long = (fsra.Decision(share, target=True) for share in (-0.7, 0.123))
    return [None, short, 0.0, long][view.elapsed % 4]


def weighted(view):
    return None if view.elapsed % 3 else {"SYN": 0.6, "TWO": -0.01 * view.elapsed}


@pytest.mark.parametrize(
    ("strategy", "reading"),
    [
        ("sma", "trades"),
        (lambda view: [0.3, None, -0.125][view.elapsed % 3], "trades"),
        (mixed, "positions"),
        (weighted, "positions"),
        (fsra.Sleeves("sma"), "holdings"),
    ],
)
def test_an_exported_run_gets_the_same_verdict(sample, tmp_path, strategy, reading):
    market = sample
    if strategy is weighted or reading == "holdings":
        other = fsra.Market("TWO", sample.days, sample.prices[::-1], synthetic=True)
        market = fsra.Basket({"SYN": sample, "TWO": other})
    run = fsra.backtest(market, strategy, start="2025-03-01", end="2025-03-31")
    run.log.to_csv(tmp_path / "log.csv")
    assert reading in run.log
    review = fsra.judge(tmp_path / "log.csv", market, reading, placebos=99)
    assert review.runs[0].track.worth == pytest.approx(run.track.worth, rel=1e-12)
    assert "equals its logged net worth on all 31 days" in repr(review)
    (ours,) = fsra.evidence.judgements(run, placebos=99, rerun=False)
    (theirs,) = review.verdict.judgements
    assert (theirs.verdict, theirs.undecided) == (ours.verdict, ours.undecided)
    assert theirs.adjusted_p == pytest.approx(ours.adjusted_p)
    assert (theirs.timing, theirs.fees) == pytest.approx((ours.timing, ours.fees))


def test_the_log_of_several_runs_keeps_them_apart_and_needs_their_gas():
    lab = fsra.Lab("sample", protocol="released")
    results = lab.run(["slma", "sma"], regimes="bear")
    log, market, costs = results.log, results.runs[0].market, results.runs[0].costs
    review = fsra.judge(log, market, "trades", placebos=19, gas=costs.gas, overdraft=True)
    assert totals(review) == [run.metrics["total_return"] for run in results]
    assert fsra.judge(log, market, "trades", placebos=19, fee=0).checks[0].parts_on
    with pytest.raises(InputError, match="one window"):
        _ = lab.run("sma").log


def test_json_is_the_object_of_a_backtest(tmp_path, capsys):
    window = "--start 2025-03-01 --end 2025-03-31"
    ours = printed(capsys, f"'{PRICES}' --strategy macd {window} --verdict", "backtest")
    days = pd.date_range("2025-03-01", periods=30, name="date")
    pd.DataFrame({"action": ours["actions"]}, days).to_csv(log := tmp_path / "log.csv")
    both = f"'{log}' --prices '{PRICES}'"
    theirs = printed(capsys, f"{both} --as trades --fee 0.004 --invested 0.5 --claimed -99")
    assert list(theirs) == list(ours)
    assert list(theirs["verdict"]["rows"][0]) == list(ours["verdict"]["rows"][0])
    assert (theirs["total_return"], theirs["source"]) == (ours["total_return"], "supplied")
    assert theirs["parameters"]["claim_holds"] is False
    pd.DataFrame({"equity": range(100, 130)}, days).to_csv(log)
    curve = printed(capsys, f"{both} --as equity")
    assert curve.keys() == ours.keys()
    assert (curve["total_return"], curve["turnover"]) == (pytest.approx(29), None)
    assert curve["verdict"]["rows"][0]["verdict"] == "positions unknown"


def test_the_page_stands_alone_and_leads_with_a_claim_that_fails(judged, tmp_path):
    text = "date,_x,动量,<script>$x$|D0,1,0,0|D1,0,1,0"
    review = judged(text, "positions", claimed={"_x": 10, "动量": 5})
    assert repr(review).startswith("The claimed 5% does not follow from the log of 动量")
    review.save(tmp_path)
    page = re.sub(r'src="data:[^"]*"', "", (tmp_path / "review.html").read_text("utf-8"))
    assert page.index("does not follow") < page.index("supplied:") < page.index("<img")
    assert "&nbsp;_x" in page and "&lt;script&gt;$x$" in page
    assert not re.search(r'<script|(src|href)="|CSV file|0\.000', page)
    with pytest.raises(InputError, match="HTML page"):
        review.save(tmp_path / "review.pdf")


def test_a_benchmark_and_a_rate_reach_runs_and_curves(judged):
    for text, reading in (("date,x|D0,1|D1,0", "positions"), ("date,x|D0,9|D1,10|D2,9", "equity")):
        review = judged(text, reading, benchmark=B, risk_free="4%")
        assert "Benchmark, COST" in review.to_html()
        assert "risk-free rate of 4%" in repr(review)


def test_the_documented_commands_give_a_verdict(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    text = "".join((ROOT / page).read_text("utf-8") for page in ("README.md", "docs/judging.md"))
    commands = set(re.findall(r"^fsra (judge data/sample.*)", text, re.MULTILINE))
    assert commands
    for command in commands:
        assert main(shlex.split(command, comments=True)) == 0
        assert "no evidence of skill" in capsys.readouterr().out
