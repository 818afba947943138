"""Every way to name a strategy or an option, and that different runs are never taken for one."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
from helpers import FREE, column, market_of, playing

import fsra
from fsra import report
from fsra.cli import main
from fsra.cli.reproduce import default_out, plan
from fsra.errors import InputError
from fsra.lab.setting import LIVE_CALL
from fsra.simulator.many import replay

OWN = """
import fsra

def half(view):
    return 0.5

quick = fsra.Rule("sma", {"window": 2})
reader = fsra.Agent("reader", [fsra.Role("trade", "news_trade", "news")])
"""


def shown_returns(results, lab):
    table = report.results_table(results, lab.study, "SYN")
    cells = zip(column(table, "Strategy"), column(table, "Return %"), strict=True)
    return {name.text: total.text for name, total in cells}


def test_two_rules_of_one_name_are_two_rows():
    lab = fsra.Lab()
    quick, slow = (fsra.Rule("sma", {"window": window}) for window in (2, 30))
    expected = {"SMA, window=2": "1.61", "SMA, window=30": "-0.52"}
    regime = "bull"
    assert shown_returns(lab.run([quick, slow], regimes=regime), lab) == expected
    joined = lab.run(quick, regimes=regime) + lab.run(slow, regimes=regime)
    assert shown_returns(joined, lab) == expected
    assert joined.one(strategy="sma:window=30").parameters == {"window": 30}


def test_two_lambdas_are_two_rows_and_one_strategy_twice_is_not():
    lab = fsra.Lab()
    results = lab.run([lambda view: 1, lambda view: -1, "macd", "macd"], regimes="bull")
    assert list(shown_returns(results, lab)) == ["MACD", "<lambda>, #1", "<lambda>, #2"]


def test_two_wirings_under_one_protocol_are_told_apart(live):
    both = ["fs_reasoning", fsra.load_agent("fs_reasoning")]
    for lab in (fsra.Lab(models="fake"), live()):
        results = lab.run(both, regimes="bull", protocol="released")
        variants = [item.labels.variant for item in results]
        assert variants == ["released_inputs=yes", "released_inputs=no"]


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0.7},
        {"settings": {"form": "json", "context": 2000, "input_price": 1, "output_price": 2}},
        {"repeats": 2, "conventions": 1},
    ],
)
@pytest.mark.parametrize("strategy", ["news_only", "own.py:reader"])
def test_the_command_records_that_very_run(server, file, monkeypatch, options, strategy):
    monkeypatch.chdir(file(OWN, "own.py").parent)

    def results():
        lab = fsra.Lab(models="fake", base_url=server.url, live=False, cache="mine", **options)
        return lab.run(strategy, regimes="bull")

    assert main(shlex.split(results().missing[-1].command)[1:]) == 0
    assert results().missing == []


def test_a_single_day_pays_the_labs_fee():
    lab = fsra.Lab(fee=0.01)
    days = (lab.study.case("reasoning").day, "2025-05-05")
    runs = lab.results([("buy_and_hold", lab.day("SYN", day)) for day in days])
    assert [run.metrics["fees_paid"] for run in runs] == [0.01 * 500_000] * 2


def test_labs_that_differ_write_to_different_folders():
    changes = [{}, {"temperature": 0.7}, {"repeats": 2}, {"settings": {"news_chars": 300}}]
    assert len({fsra.Lab(**change).out for change in changes}) == len(changes)
    assert fsra.Lab(timeout=5, concurrency=2).out == fsra.Lab().out


def test_no_command_is_given_for_a_run_that_flags_cannot_make():
    short = fsra.Lab(models="fake", settings={"report_tokens": 9}).run("news_only", regimes="bull")
    rewired = fsra.Lab(models="fake").run(fsra.load_agent("cryptotrade"), protocol="released")
    assert {item.command for item in short + rewired} == {LIVE_CALL}


def test_a_file_names_a_strategy_in_python_too(file, sample):
    path = file(OWN, "own.py")
    results = fsra.Lab().run([f"{path}:half", f"{path}:quick"], regimes="bull")
    assert results.one(strategy="half").actions == [0.5] * 8
    assert results.one(strategy="sma").parameters == {"window": 2}
    assert fsra.backtest(sample, f"{path}:half", end=sample.days[2]).actions == [0.5, 0.5]


def test_a_short_that_loses_everything_is_ruined():
    asked = []

    def short(view):
        asked.append(view.day)
        return fsra.Decision(-1.0, target=True)

    market = market_of([100, 300, 150, 50])
    run = fsra.backtest(market, short, costs=FREE)
    assert [entry.net_worth for entry in run.entries] == [1e6, 0, 0, 0]
    assert asked == [market.days[0]]
    assert run.ruined_on == market.days[1]
    assert "Ruined on 2024-03-02" in repr(run)
    assert (run.metrics["total_return"], run.metrics["turnover"]) == (-100, 1.5)
    assert (run.metrics["sells"], run.metrics["holds"]) == (1, 0)
    paths = replay(np.array(market.prices), -np.ones(3), FREE, targets=True)
    assert paths.worth.tolist() == [1e6, 0, 0, 0]
    assert paths.returns.tolist() == [-1, 0, 0]


def test_an_array_of_one_number_is_an_action():
    market = market_of([100, 110, 120])
    assert fsra.backtest(market, playing([np.where(True, 0.5, 0), np.int64(-1)])).actions == [
        0.5,
        -1,
    ]
    with pytest.raises(InputError, match="Return a number"):
        fsra.backtest(market, lambda view: np.array([0.5, 0.5]))


@pytest.mark.paper_data
def test_a_mask_changes_no_rule_that_reads_another_asset():
    lab = fsra.Lab("fsra", protocol="released")
    plain, masked = (
        lab.run(["macd", "slma", "bollinger"], "ETH", "bull", control=control)
        for control in ("", "masked")
    )
    assert [run.actions for run in masked] == [run.actions for run in plain]


def test_a_mask_hides_the_name_that_the_released_agent_gives_every_asset(live, server):
    live().run("cryptotrade", regimes="bull", protocol="released", control="masked")
    assert server.prompts
    assert not any("ETH" in prompt for prompt in server.prompts)


def test_options_reach_the_models_of_all_roles(live, server, file):
    profile = file('name = "fake"\n[roles]\nfact = "other"\n', "team.toml")
    lab = live(profile, temperature=0.7, settings={"context": 2000})
    lab.run("news_split", regimes="bull")
    sent = {(body["model"], body["temperature"]) for body in server.requests}
    assert sent == {("fake", 0.7), ("other", 0.7)}
    assert lab.models[0].for_role("fact").context == 2000


def test_a_label_names_a_model_in_tables_and_changes_no_key(live, server):
    plain = live().run("news_only", regimes="bull").one()
    bought = len(server.requests)
    labelled = live(fsra.load_model("fake", label="Mine")).run("news_only", regimes="bull").one()
    assert (plain.labels.model, labelled.labels.model) == ("fake", "Mine")
    assert len(server.requests) == bought
    assert sum(record["kind"] == "run" for _, record in fsra.Client().store.scan()) == 1
    assert replace(fsra.Model("a"), name="b").label == "b"


def test_two_quantisations_of_one_model_are_two_models():
    models = [fsra.Model("m", quantisation=size) for size in ("q4", "q8")]
    assert [model.label for model in fsra.Lab(models=models).models] == ["m q4", "m q8"]
    with pytest.raises(InputError, match="`label`"):
        fsra.Lab(models=["m", "m"])


def test_selecting_by_a_variants_name_or_by_an_unknown_label():
    results = fsra.Lab(models="fake").run(fsra.variants("fs_reasoning"), regimes="bull")
    assert results.one(strategy="fs_reasoning:no_reflection").labels.variant == "no_reflection"
    with pytest.raises(InputError, match="A window's name is its regime"):
        results.select(window="bull")


def test_a_study_may_be_named_and_a_misspelt_option_is_corrected():
    assert len(fsra.Lab("fsra").run("sma", study="sample")) == 3
    with pytest.raises(InputError, match="Did you mean 'repeats'"):
        fsra.Lab(repeat=3)


def test_only_options_that_change_results_get_a_folder_of_their_own():
    def folder(**options):
        return default_out(plan(["03"], {"options": options})).name

    assert folder(concurrency=2, settings={"timeout": 5, "input_price": 1}) == "figures"
    assert folder(temperature=0.7) == folder(settings={"temperature": 0.7}) == "temperature_0-7"


def test_roles_that_each_read_all_earlier_ones():
    names = [f"role_{n}" for n in range(200)]  # visiting every route would never end
    roles = [fsra.Role(name, "t", ("news", *names[:n])) for n, name in enumerate(names)]
    assert fsra.Agent("dense", roles).upstream(names[-1]) == {"news", *names[:-1]}


def test_changed_data_is_named_before_a_run_is_bought_again(server, sample):
    def run(market):
        client = fsra.Client(server.url)
        return fsra.backtest(market, "single_llm", end=market.days[2], model="fake", client=client)

    run(sample)
    with pytest.warns(match="is now read differently.*buys the new replies"):
        run(replace(sample, prices=[2 * price for price in sample.prices]))
