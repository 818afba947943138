"""Each file of fixtures/exports gives the reading that expected.json there states."""

import json
import re
import warnings
from datetime import date

import pytest
from readings import EXPORTS, read_news, read_statistics

import fsra
from fsra.agents.inputs import price_path
from fsra.cli import main
from fsra.errors import InputError

CASES = json.loads((EXPORTS / "expected.json").read_text("utf-8"))
# The only files that are not read rightly without help, and the flags that they take.
HELP = {
    "shift_bitmex_close_stamped.json": ["--stamped", "end"],
    "coingecko_market_chart.json": ["--columns", "open=2"],
}
OTHERS = {"subscript.csv", "stats_dupe.csv", "news_nested.jsonl", "prompt_prices_fx.csv"}

pytestmark = pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")


def cases(kind, key="right"):
    found = [case for case in CASES if case["kind"] == kind and key in case]
    return pytest.mark.parametrize("case", found, ids=lambda case: case["file"])


def with_prices(case):
    source = {case["kind"]: EXPORTS / case["file"]}
    return fsra.read_market(EXPORTS / "prices_for_news.csv", **source, **case["options"])


def test_no_file_is_left_untested():
    tested = {case["file"] for case in CASES} | OTHERS
    unlisted = {path.name for path in EXPORTS.iterdir()} - tested
    assert unlisted == {"README.md", "expected.json", "prices_for_news.csv"}


@cases("prices")
def test_prices(case, capsys):
    flags = [word for name, value in case["options"].items() for word in (f"--{name}", value)]
    flags += HELP.get(case["file"], [])
    flags += ["--end", case["right"]["end"]]
    if "start" not in case["options"]:
        flags += ["--start", case["right"]["start"]]
    words = ["backtest", str(EXPORTS / case["file"]), "--strategy", "buy_and_hold", "--json"]
    assert main([*words, "--fee", "0", *flags]) == 0, capsys.readouterr().err
    result = json.loads(capsys.readouterr().out)
    assert result["total_return"] == pytest.approx(case["right"]["total_return"], abs=1e-5)


@cases("prices")
def test_only_a_doubtful_file_is_warned_of(case):
    options = {name: value for name, value in case["options"].items() if name != "start"}
    if case["file"] == "coingecko_market_chart.json":
        with pytest.raises(InputError, match="`price_at`"):
            fsra.read_market(EXPORTS / case["file"], **options)
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        fsra.read_market(EXPORTS / case["file"], **options)
    said = {"split": "shows a split on 2024-03-11"}.get(case["fault"])
    if case["fault"] == "day shifted":
        said = case.get("or_names", "").lstrip("-")
    assert [said in str(warning.message) for warning in caught] == ([True] if said else [])


@cases("prices", "names")
def test_prices_with_no_right_reading_are_refused_or_noted(case):
    market = fsra.read_market(EXPORTS / case["file"], **case["options"])
    if case["fault"] == "cut file":
        message = fsra.backtest(market, "buy_and_hold").full_note
    else:
        with pytest.raises(InputError) as caught:
            fsra.backtest(market, "buy_and_hold")
        message = str(caught.value)
    message = message.partition(case["file"])[2]
    assert [name for name in case["names"] if name not in message] == []


@cases("news")
def test_news(case):
    market = with_prices(case)
    articles = [(day, article) for day in market.days for article in market.view(day).news]
    seen = {article.title or article.body: str(day) for day, article in articles}
    assert seen == {text: day for text, day in case["right"].items() if day}
    assert not any("href" in article.body for _, article in articles)


@cases("statistics")
def test_statistics(case):
    wanted = case["right"]["values"]
    if "(any one name)" in wanted:
        wanted = {"transactions": wanted["(any one name)"]}
    assert with_prices(case).statistics[date.fromisoformat(case["right"]["day"])] == wanted


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if "ticker" in case["fault"] or "several" in case["file"]],
    ids=lambda case: case["file"],
)
def test_several_tickers_are_listed_unless_one_is_chosen(case):
    sources = {"prices": EXPORTS / "prices_for_news.csv", case["kind"]: EXPORTS / case["file"]}
    for options in ({}, {"asset": "ELSE"}):
        with pytest.raises(InputError, match=r"is about (AQUA, )?BRIK.*`asset`"):
            fsra.read_market(**sources, **options)


def test_the_files_outside_the_list():
    assert fsra.read_market(EXPORTS / "subscript.csv").prices == (0.00001234, 0.0000125)
    assert read_statistics(EXPORTS / "stats_dupe.csv")[date(2025, 3, 6)] == {"fee": 1, "fee_3": 2}
    nested = read_news(EXPORTS / "news_nested.jsonl")
    assert nested == {date(2025, 3, 6): [fsra.Article("Hi", "p1\n\np2")]}
    view = fsra.read_market(EXPORTS / "prompt_prices_fx.csv").view("2024-03-08")
    assert len(set(re.findall(r"1\.1\d+", price_path(view, 7)))) == 7
