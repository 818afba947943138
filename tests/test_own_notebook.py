"""Notebook 14 on a user's own prices, and the messages that a first strategy meets."""

import json
import random

import pytest
from helpers import ROOT, market_of, rows_of

import fsra
from fsra.errors import InputError

CELLS = json.loads((ROOT / "notebooks/14_your_own_study.ipynb").read_text("utf-8"))["cells"]
pytestmark = pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")


def export(path, seed):
    rng, prices = random.Random(seed), [100.0]
    for _ in range(59):
        prices.append(round(prices[-1] * rng.uniform(0.97, 1.03), 2))
    path.parent.mkdir(exist_ok=True)
    market_of(prices).series().rename("open").to_csv(path)
    return str(path)


def run_notebook(strategy=None, **parameters):
    """Its cells in this process, with the user's parameters and strategy put in."""
    import matplotlib.pyplot as plt

    names = {"display": print}
    with plt.rc_context():
        for cell in (cell for cell in CELLS if cell["cell_type"] == "code"):
            exec("".join(cell["source"]), names)
            names |= parameters if "parameters" in cell["metadata"].get("tags", ()) else {}
            names |= {"strategy": strategy} if strategy else {}
    plt.close("all")
    return names


def test_own_prices_reach_every_section_under_the_protocol_and_keep_their_files(tmp_path):
    first = run_notebook(prices=export(tmp_path / "a/btc.csv", 1))
    second = run_notebook(prices=export(tmp_path / "b/btc.csv", 2), protocol="released")
    assert first["lab"].study.name != second["lab"].study.name
    assert second["mine"].costs.overdraft and not first["mine"].costs.overdraft
    assert all(run.prices == second["mine"].prices[-31:] for run in second["results"].runs)
    (table,) = first["lab"].out.glob("*verdict_btc_*.csv")
    assert rows_of(table)[0]["data"] != "synthetic"


def test_a_strategy_that_looks_ahead_gets_no_verdict(tmp_path):
    path = export(tmp_path / "btc.csv", 1)
    market = fsra.read_market(path)

    def peeking(view):
        return 1 if market.prices[market.index(view.day) + 1] > view.price else -1

    names = run_notebook(peeking, prices=path)
    assert "Look-ahead found" in names["found"][0] and "chance" not in " ".join(names["found"])
    assert not list(names["lab"].out.glob("*verdict*"))


def test_a_short_history_is_explained():
    market = market_of([1, 1.1, 1.2, 1.3])
    with pytest.raises(InputError, match="short at first, and had 1 of its prices"):
        fsra.backtest(market, lambda view: view.history(3)[-3] / 10)
    with pytest.raises(ZeroDivisionError):  # which no later start would cure
        fsra.backtest(market, lambda view: 1 / (1 - view.elapsed))


def test_a_function_that_returns_nothing_is_not_called_unreadable():
    said = repr(fsra.backtest(market_of([1, 1.1, 1.2]), lambda view: None))
    assert "2 with nothing returned" in said and "unreadable" not in said


def test_a_relative_path_says_where_it_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError) as refusal:
        fsra.read_market("data/absent.csv")
    assert str(tmp_path) in str(refusal.value)
