"""Anyone's log, rebuilt. The expected values are worked out by hand, or are another run's."""

import json
import re
import shlex
from datetime import date, timedelta

import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

import fsra
from fsra.cli import main
from fsra.errors import InputError
from fsra.judging.logs import SOLE, Log
from fsra.judging.rebuild import Rebuild, Terms

DAYS = [date(2024, 1, 15) + timedelta(days=n) for n in range(5)]
A = fsra.Market("AAA", DAYS, [100, 110, 99, 120, 60])
B = fsra.Market("COST", DAYS, [10, 10, 20, 20, 30])  # a ticker that is also a word
PRICES = ROOT / "data/sample/prices.csv"


def dated(text):
    """D0 is the first day."""
    return re.sub(r"D(\d)", lambda found: str(DAYS[int(found[1])]), text).replace("|", "\n") + "\n"


@pytest.fixture
def judged(file):
    def judge(text, reading, prices=A, fee=0, **options):
        return fsra.judge(file(dated(text)), prices, reading, fee=fee, placebos=19, **options)

    return judge


def totals(review):
    return [run.track.total_return for run in review.runs]


@pytest.mark.parametrize(
    ("text", "reading", "options", "total"),
    [
        ("date,action|D0,BUY|D1,sell|D2,Hold", "trades", {}, 10),
        ("date,action|D0,0.5", "trades", {}, 7.5),
        ("date,action|D0,0.5", "trades", {"invested": 0}, 5),
        ("date,action|D0,0.5", "positions", {}, 5),
        ("date,side,size|D0,BUY,0.5|D1,SELL,1|D2,HOLD,", "trades", {}, 7.5),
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
        ("time,position|D0 09:00,1|D0 08:00,0", "positions", {}, 10),
        ("date,position|D0,1|D4,-1", "positions", {}, -40),
        ("date,shares,cash|D0,5,500|D1,0,1050|D2,0,1050", "holdings", {}, 5),
        ("date,units,cash|D0,20,-1000", "holdings", {}, 20),
        ("date,units,cash|D0,10,0", "holdings", {"fee": 0.01}, 9),
        ("date,units,cash|D0,10,0|D1,10,0", "holdings", {"delay": 1}, -11),
        ("date,units,cash|D2,30,-1970|D3,30,-1970", "holdings", {}, -100),
        ("date,portfolio_value|D0,200|D1,190|D3,230", "equity", {}, 15),
        ("date,x|D0,200|D1,190|D3,230", "equity", {"prices": None}, 15),
    ],
)
def test_one_asset(judged, text, reading, options, total):
    review = judged(text, reading, **options)
    assert totals(review) == [pytest.approx(total, abs=1e-9)]
    assert review.runs[0].source == review.verdict.table.records[0]["source"] == "supplied"


@pytest.mark.parametrize(
    ("text", "reading", "total"),
    [
        ("date,AAA,COST|D0,0.5,0.5|D1,0,1", "positions", 110),
        ("date,w_aaa,COST weight,note|D0,0.5,0.5,7|D1,,1,8", "positions", 110),
        ("date,ticker,weight|D0,aaa,0.5|D0,COST-USD,0.5|D1,COST,1", "positions", 110),
        ("date,AAA,COST|D0,0.505,0.505", "positions", 5),
        ("date,symbol,action|D0,AAA,BUY|D0,COST,BUY|D1,AAA,SELL|D1,COST,0.5", "trades", 82.5),
        ("date,AAA,COST,cash|D0,5,0,500|D1,0,100,50", "holdings", 105),
        ("date,asset,qty|D0,AAA,5|D0,CASH,500|D1,COST,100|D1,Cash,50", "holdings", 105),
    ],
)
def test_several_assets(judged, text, reading, total):
    assert totals(judged(text, reading, [A, B])) == [pytest.approx(total)]


def test_trades_of_several_assets_pay_only_for_what_they_trade(judged):
    (run,) = judged("date,AAA,COST|D0,0.5,0|D1,0,1", "trades", [A, B], fee=0.25).runs
    assert [entry.fees for entry in run.entries] == pytest.approx([1e5, 1e5, 0])
    assert run.track.worth[-1] == pytest.approx(4e5 * 0.99 + 4e5 * 2)


def test_price_files_go_by_their_names(judged, file):
    paths = [
        file(dated(f"date,open|D0,{first}|D1,{second}"), f"{name}.csv")
        for name, first, second in (("aaa", 100, 110), ("BBB", 10, 8))
    ]
    assert totals(judged("date,AAA,BBB|D0,0.5,-0.5", "positions", paths)) == [pytest.approx(15)]
    assert totals(judged("date,X,Y|D0,0,1", "positions", paths, asset="X,Y")) == [
        pytest.approx(-20)
    ]


@pytest.mark.parametrize(
    "text", ["date,x,y|D0,1,0|D1,0,1", "date,model,position|D0,x,1|D0,y,0|D1,,1|D1,X.,0"]
)
def test_runs_are_told_apart_and_counted(judged, text):
    review = judged(text, "positions", claimed={"x": 10, "y": "-9.9"})
    assert totals(review) == pytest.approx([10, -10])
    assert [(j.labels.strategy, j.tried) for j in review.verdict.judgements] == [("x", 2), ("y", 2)]
    assert [checks.claim_holds for checks in review.checks] == [True, False]


def test_a_weekend_entry_waits_for_the_next_price(file):
    market = fsra.Market("S", ["2024-01-05", "2024-01-08", "2024-01-09"], [1, 2, 3], kind="stock")
    log = file("date,action\n2024-01-05,hold\n2024-01-06,buy\n2024-01-08,hold\n")
    review = fsra.judge(log, market, "trades", fee=0, invested=0, placebos=19)
    assert totals(review) == [pytest.approx(50)]
    assert "1 of the log's days lack a price" in repr(review)


def test_the_first_day_apart_is_named(judged, file):
    log = "date,position,net_worth|D0,1,50|D1,1,55|D2,1,49.5|D3,1,{}|D4,,30"
    assert judged(log.format(60), "positions").checks[0].curve.parts_on is None
    assert "part on 2024-01-18" in repr(judged(log.format(61), "positions"))
    curve = file(dated("date,value|D0,1|D1,1.1|D2,1.5"), "curve.csv")
    review = judged("date,position|D0,1|D1,1", "positions", curve=curve)
    assert review.checks[0].curve.parts_on == DAYS[2]


def test_late_fills_and_the_fee_that_ends_the_lead(judged):
    (checks,) = judged("date,action|D0,buy|D1,sell", "trades", invested=0).checks
    assert checks.late_return == pytest.approx(-10)
    (checks,) = judged(
        "date,action|D0,buy|D1,-0.5|D2,hold", "trades", invested=0, end=DAYS[3]
    ).checks
    assert checks.break_even_fee is None
    market = fsra.Market("A", DAYS[:3], [100, 110, 107.8])  # selling saves 2%
    (checks,) = judged("date,action|D0,buy|D1,sell", "trades", market, invested=0).checks
    assert checks.break_even_fee == pytest.approx(0.02, abs=1e-6)


def test_holdings_that_appear_from_nowhere_are_named(judged):
    review = judged("date,units,cash|D0,5,500|D1,6,500|D2,6,500", "holdings")
    assert review.checks[0].unpaid_days == (DAYS[1],)
    assert totals(review) == [pytest.approx(22)]


def test_the_reading_is_never_guessed(judged):
    with pytest.raises(InputError, match=r"(?s)trades.*\+7\.50%.*positions.*\+5\.00%.*no cash"):
        judged("date,action|D0,0.5", None)


@pytest.mark.parametrize(
    ("text", "reading", "options", "message"),
    [
        ("date,position|D0,50", "positions", {}, "come to 50 on 2024-01-15.*`scale`"),
        ("date,side,qty|D0,buy,10", "trades", {}, "holdings with cash"),
        ("date,position|D0,long", "trades", {}, "line 2: 'long' has no meaning"),
        ("date,action|D0,buy|D1,perhaps", "trades", {}, "line 3: 'perhaps'.*words are buy"),
        ("date,action|01/02/2024,1|01/03/2024,0", "trades", {}, "day or the month first"),
        ("date,action|D0,1|D0,-1", "trades", {}, "appears twice"),
        ("date,action|D0 08:00,1|D0 09:00,-1", "trades", {}, "second trade"),
        ("date,action|D0,1|2024-03-01,1", "trades", {}, "prices that cover it"),
        ("date,AAA,COST,ZZZ|D0,0,0,1", "positions", {"prices": [A, B]}, "given for ZZZ"),
        ("date,symbol,weight|D0,ZZZ,1", "positions", {}, "given for ZZZ"),
        ("date,weight|D0,1", "positions", {"prices": [A, B]}, "`asset`"),
        ("date,action|D0,1", "trades", {"prices": None}, "`prices`"),
        ("date,x,y|D0,1,1", "trades", {"claimed": 3}, "whose return"),
        ("date,action|D0,1", "trades", {"claimed": "much"}, "percentage"),
        ("date,action|D0,1", "trades", {"delay": -1}, "0 days or more"),
        ("date,action|D0,1", "trade", {}, "Did you mean 'trades'"),
        ("date,x|D0,0|D1,2", "equity", {}, "add 100"),
        ("date,x|D0,1|D1,2", "equity", {"delay": 1}, "does not apply"),
    ],
)
def test_refusals(judged, text, reading, options, message):
    with pytest.raises(InputError, match=message):
        judged(text, reading, **options)


@given(st.lists(st.floats(-1, 1), min_size=4, max_size=4), st.booleans(), st.floats(0, 0.02))
def test_a_log_and_its_holdings_give_the_backtests_net_worth(actions, target, fee):
    costs = fsra.Costs(fee)
    run = fsra.backtest(
        A, lambda view: fsra.Decision(actions[view.elapsed], target=target), costs=costs
    )
    worth = {DAYS[0]: run.entries[0].net_worth}
    decided = {SOLE: dict(zip(DAYS, actions, strict=False))}
    units = {SOLE: {entry.day: entry.holdings for entry in run.entries}}
    cash = {entry.day: entry.cash for entry in run.entries}
    for log, terms in (
        (Log("x", "positions" if target else "trades", decided), Terms(costs)),
        (Log("x", "holdings", units, cash, worth), Terms(fsra.Costs(0))),
    ):
        assert Rebuild(log, A, A.window(), terms).run.track.worth == pytest.approx(run.track.worth)


def mixed(view):
    return [None, fsra.Decision(-0.7, target=True), 0.0, fsra.Decision(0.123, target=True)][
        view.elapsed % 4
    ]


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
    assert review.checks[0].curve.days == 31
    (ours,) = fsra.evidence.judge(run, placebos=99, rerun=False)
    (theirs,) = review.verdict.judgements
    assert (theirs.verdict, theirs.undecided) == (ours.verdict, ours.undecided)
    assert theirs.adjusted_p == pytest.approx(ours.adjusted_p)
    assert theirs.split == pytest.approx(ours.split)


def test_a_released_run_needs_its_own_costs():
    run = fsra.Lab("sample", protocol="released").run("slma", regimes="bear").one()
    costs = {"gas": run.costs.gas, "overdraft": run.costs.overdraft}
    (checks,) = fsra.judge(run.log, run.market, "trades", placebos=19, **costs).checks
    assert checks.curve.largest_gap == 0
    (checks,) = fsra.judge(run.log, run.market, "trades", placebos=19, fee=0).checks
    assert checks.curve.parts_on


def test_the_log_of_several_runs_keeps_them_apart():
    results = fsra.Lab("sample").run(["sma", "fs_reasoning"], regimes="bull")
    review = fsra.judge(results.log, results.runs[0].market, "trades", placebos=19)
    assert totals(review) == pytest.approx([run.metrics["total_return"] for run in results])
    with pytest.raises(InputError, match="one window"):
        _ = fsra.Lab("sample").run("sma").log


def test_json_is_the_object_of_a_backtest(tmp_path, capsys):
    def printed(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    window = ["--start", "2025-03-01", "--end", "2025-03-31"]
    ours = printed("backtest", PRICES, "--strategy", "macd", *window, "--verdict")
    days = pd.date_range("2025-03-01", periods=30, name="date")
    pd.DataFrame({"action": ours["actions"]}, days).to_csv(log := tmp_path / "log.csv")
    theirs = printed("judge", log, "--as", "trades", "--prices", PRICES, "--claimed", "-99")
    assert list(theirs) == list(ours)
    assert list(theirs["verdict"]["rows"][0]) == list(ours["verdict"]["rows"][0])
    assert (theirs["total_return"], theirs["source"]) == (ours["total_return"], "supplied")
    assert theirs["parameters"]["claim_holds"] is False
    pd.DataFrame({"equity": range(100, 130)}, days).to_csv(log)
    curve = printed("judge", log, "--as", "equity", "--prices", PRICES)
    assert curve.keys() == ours.keys()
    assert (curve["total_return"], curve["turnover"]) == (pytest.approx(29), None)
    assert curve["verdict"]["rows"][0]["verdict"] == "positions unknown"


def test_the_page_stands_alone_and_keeps_text_as_text(judged, tmp_path):
    judged("date,model,action|D0,<script>$x$,1|D1,<script>$x$,-1", "trades").save(tmp_path)
    page = (tmp_path / "review.html").read_text("utf-8")
    assert "&lt;script&gt;$x$" in page
    assert "supplied" in page
    assert not re.search(r'<script|(src|href)="(?!data:)', page)


def test_the_documented_commands_give_a_verdict(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    text = "".join((ROOT / page).read_text("utf-8") for page in ("README.md", "docs/judging.md"))
    commands = set(re.findall(r"^fsra (judge data/sample.*)", text, re.MULTILINE))
    assert commands
    for command in commands:
        assert main(shlex.split(command, comments=True)) == 0
        assert "no evidence of skill" in capsys.readouterr().out
