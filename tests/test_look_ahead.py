"""Rewrite all that the files hold beyond a day's open: nothing up to that day may change."""

import json
import random
import shutil
from dataclasses import fields, replace
from datetime import timedelta

import pytest
from helpers import ROOT, market_of

import fsra
from fsra.agents.catalog import AGENTS, MEMORY_AGENT
from fsra.baselines import forecasters
from fsra.errors import InputError
from fsra.evidence import check_look_ahead
from fsra.market import DAY as DAY_LONG
from fsra.market import Bar, Filing

DAY, DECISIONS = "2025-04-12", 4  # the fourth day of the sample's bull window
NAMED = [*fsra.RULES, "sma:crossings", "sma:long_short"]
NAMED += [spec for name in (*AGENTS, MEMORY_AGENT.name) for spec in fsra.variants(name)]


@pytest.fixture(scope="module")
def rewritten(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("future"), random.Random(1)
    for name in ("sample", "studies"):
        shutil.copytree(ROOT / "data" / name, folder / name)
    for name in ("prices.csv", "statistics.csv"):
        header, *rows = [line.split(",") for line in (folder / "sample" / name).read_text().split()]
        for row in rows:
            for column in range(1, len(row)):
                if row[0] > DAY or (row[0] == DAY and header[column] != "open"):
                    row[column] = f"{float(row[column]) * rng.uniform(0.3, 3):.2f}"
        (folder / "sample" / name).write_text("\n".join(map(",".join, [header, *rows])))
    articles = map(json.loads, (folder / "sample/news.jsonl").read_text().splitlines())
    articles = [a if a["date"] < DAY else {**a, "title": "From the future"} for a in articles]
    (folder / "sample/news.jsonl").write_text("\n".join(map(json.dumps, articles)))
    with (folder / "sample/filings.jsonl").open("a") as file:
        print(json.dumps({"date": DAY, "form": "10-Q", "text": "From the future"}), file=file)
    study = folder / "studies/sample.toml"
    wild = study.read_text().replace("[assets.SYN]", "[assets.SYN]\nreal_moves = true")
    study.write_text(wild)
    return study


def story(run, days):
    return [(d.action, [call.prompt for call in d.every_call]) for d in run.decisions[:days]]


@pytest.mark.filterwarnings("ignore:.*is listed as recorded")  # its data has indeed changed
@pytest.mark.parametrize("protocol", ["described", "released"])
def test_no_rule_or_agent_sees_the_future(remembering, rewritten, protocol):
    real, changed = (
        remembering(study=s, allow_python=True).run(NAMED, None, "bull", protocol)
        for s in ("sample", rewritten)
    )
    assert len(real.runs) == len(NAMED)
    for a, b in zip(real, changed, strict=True):
        assert story(a, DECISIONS) == story(b, DECISIONS), a.labels
        assert a.entries[DECISIONS] != b.entries[DECISIONS]
        assert not a.calls or story(a, DECISIONS + 2) != story(b, DECISIONS + 2)


@pytest.mark.parametrize("name", fsra.FORECASTERS)
@pytest.mark.extras
def test_no_forecaster_sees_the_future(rewritten, name, monkeypatch):
    """Each is really trained, briefly. Returns are compared, since signs hide small leaks."""
    monkeypatch.setitem(forecasters.TRAINING, "max_steps", 3)
    monkeypatch.setattr("fsra.lab.forecasting.LOOKBACKS", (20,))
    monkeypatch.setattr("fsra.lab.forecasting.SEEDS", 1)
    forecasts = []
    for study in ("sample", rewritten):
        lab = fsra.Lab(study, train=True, allow_python=True)
        assert lab.run(name, regimes="bull").runs
        found = [record["returns"] for _, record in lab.client.store.scan()]
        market = lab.study.market("SYN")
        views = [fsra.View(market, i) for i in market.span(lab.study.window("SYN", "bull"))]
        keys = [forecasters.name_of(forecasters.shown(view, 20)) for view in views]
        (own,) = [returns for returns in found if returns.keys() == set(keys)]
        forecasts.append([own[key] for key in keys])
    assert forecasts[0][:DECISIONS] == forecasts[1][:DECISIONS]
    assert forecasts[0][DECISIONS:] != forecasts[1][DECISIONS:]


def test_a_view_shows_today_s_open_and_yesterday_s_news(sample):
    view = sample.view("2025-02-02")
    assert view.prices.index[-1].date() == view.day
    assert view.history(10_000)[-1] == view.price
    assert view.news[0].title == "Theft at Cinder Row"
    assert view.statistics(2) == [{}, sample.statistics[sample.days[sample.index("2025-02-01")]]]


def test_each_field_of_a_market_is_rewritten_or_holds_no_future():
    calendar = {"days", "places"}  # known in advance
    about = {"asset", "name", "named_after", "kind", "timing", "currency", "synthetic"}
    reading = {"detected", "notes", "allow_gaps", "defaults"}
    rewritten = {"prices", "bars", "statistics", "news", "filings", "flaws"}
    assert {own.name for own in fields(fsra.Market)} == {*rewritten, *calendar, *about, *reading}


def full_market(timing):
    """Twelve days with every kind of data. All that a leak could read is steady."""
    days = market_of([1] * 12).days
    return market_of(
        [100] * 12,
        timing=timing,
        bars=[Bar(day, 100, 101, 99, 100, 5) for day in days],
        statistics={day: {"flow": 2 if n else -1, "users": 9} for n, day in enumerate(days)},
        news={day + timedelta(n): [fsra.Article("Calm", "X")] for day in days for n in (-1, 0, 60)},
        filings=[Filing(days[-1], "annual", "Calm")],
    )


def bar_of(market, day):
    return next(bar for bar in market.bars if bar.day == day)


LEAKS = {
    "price": lambda market, day: market.prices[market.index(day) + 1] > 100,
    "mean price": lambda market, day: sum(market.prices) > 1200,
    "open": lambda market, day: bar_of(market, day + DAY_LONG).open > 100,
    "high": lambda market, day: bar_of(market, day + DAY_LONG).high > 101,
    "low": lambda market, day: bar_of(market, day + DAY_LONG).low < 99,
    "close": lambda market, day: bar_of(market, day + DAY_LONG).close > 100,
    "volume": lambda market, day: bar_of(market, day + DAY_LONG).volume > 5,
    "a level": lambda market, day: market.statistics[day]["users"] > 9,
    "a sign": lambda market, day: market.statistics[day + DAY_LONG]["flow"] > 0,
    "sentiment": lambda market, day: market.news[day + DAY_LONG][0].sentiment == "positive",
    "far news": lambda market, day: market.news[day + timedelta(60)][0].title == "Calm",
    "filings": lambda market, day: any(own.day == day for own in market.filings),
}


@pytest.mark.parametrize("timing", ["open", "close"])
@pytest.mark.parametrize("leak", LEAKS)
def test_the_check_finds_a_leak_through_any_field(timing, leak):
    def build(market):
        return lambda view: float(LEAKS[leak](market, view.day))

    found = check_look_ahead(full_market(timing), build=build, cuts=2)
    assert "when only what follows is rewritten" in found.problem


@pytest.mark.parametrize("timing", ["open", "close"])
@pytest.mark.parametrize(
    "read",
    [
        lambda market, day: bar_of(market, day).close > 100,
        lambda market, day: market.news[day][0].title == "Calm",
    ],
)
def test_today_s_close_and_news_are_known_only_at_the_close(timing, read):
    def build(market):
        return lambda view: float(read(market, view.day))

    def honest(view):
        return sum(bar.high + bar.volume for bar in view.bars(3) if bar.high > 0) / 1000

    assert bool(check_look_ahead(full_market(timing), build=build)) == (timing == "close")
    passed = check_look_ahead(full_market(timing), honest)
    assert passed and "covers only what comes through the view" in repr(passed)


def test_a_copy_of_the_future_is_too_good_and_an_unseeded_strategy_is_no_leak(sample):
    def knowing(view):
        return 0.1 * (sample.prices[sample.index(view.day) + 1] > view.price)

    assert (
        "44 of 44" in check_look_ahead(sample, knowing, "2025-04-01", "2025-05-15", cuts=2).problem
    )
    with pytest.raises(InputError, match="Seed it"):
        check_look_ahead(sample, lambda view: random.random(), "2025-06-01")


@pytest.mark.parametrize("timing", ["open", "close"])
@pytest.mark.parametrize("strategy", ["sma", "macd", "cryptotrade", "investorbench"])
def test_honest_strategies_pass_and_cost_one_run(sample, remembering, server, strategy, timing):
    lab, market = remembering(), replace(sample, timing=timing)
    how = {"model": lab.models[0], "client": lab.client}
    fsra.backtest(market, strategy, "2025-02-10", "2025-02-15", **how)
    bought = len(server.requests)
    assert check_look_ahead(market, strategy, "2025-02-10", "2025-02-15", **how)
    assert len(server.requests) == bought
