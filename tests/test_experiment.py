"""A study file that holds its experiment."""

import json
import shlex

import pytest
from experiments import write_experiment
from helpers import FIXTURES, rows_of

import fsra
from fsra import report
from fsra.cli import main
from fsra.cli.reproduce import plan
from fsra.errors import InputError


def test_the_file_gives_everything_and_its_paths_are_its_own(tmp_path, server, monkeypatch, capsys):
    write_experiment(tmp_path / "mine")
    monkeypatch.chdir(tmp_path)
    assert main(["run", "--study", "mine/study.toml", "--base-url", server.url, "--json"]) == 0
    runs = json.loads(capsys.readouterr().out)
    assert [(run["strategy"], run["model"], run["repeat"]) for run in runs] == [
        ("debate", "fake", 0),
        ("debate", "fake", 1),
        ("sma", "", 0),
    ]
    assert runs[0]["summary"]["against"] == "SMA"
    assert {body["temperature"] for body in server.requests} == {0.7}
    assert len(server.requests) == 2 * 3 * 5  # repeats, days and turns
    assert main(["run", "--study", "mine/study.toml"]) == 0


def test_flags_override_it_and_the_command_that_records_keeps_them(tmp_path, server, capsys):
    study = str(write_experiment(tmp_path))
    lab = fsra.Lab(study, "other", repeats=1, temperature=0.0)
    (missing,) = lab.run("news_only")
    words = shlex.split(missing.command)[1:]
    assert main([*words, "--base-url", server.url, "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)) == 1  # the study's rival is not added
    assert [(body["model"], body["temperature"]) for body in server.requests] == [("other", 0)] * 3
    assert lab.run("news_only").runs


def test_the_debate_runs_through_run_against_and_notebooks_03_and_04(tmp_path, server, capsys):
    study = str(write_experiment(tmp_path))
    live = ["--study", study, "--base-url", server.url, "--repeats", "1"]
    assert main(["run", str(tmp_path / "debate.toml"), "--against", "macd", *live, "--json"]) == 0
    debate, _ = json.loads(capsys.readouterr().out)
    assert debate["summary"]["against"] == "MACD"
    assert main(["reproduce", "03", "04", *live, "--out", str(tmp_path / "out")]) == 0
    rows = rows_of(tmp_path / "out/study_main_syn.csv")
    (ours,) = [row for row in rows if row["model"]]
    assert (ours["strategy"], ours["model"]) == ("debate", "fake")
    assert float(ours["total_return"]) == pytest.approx(debate["total_return"], abs=1e-4)
    ablated = rows_of(tmp_path / "out/study_agent_ablation_syn.csv")
    assert [row["variant"] for row in ablated] == ["full", "no_bull", "no_bear"]
    for table in (tmp_path / "out").glob("*.tex"):
        assert "released" not in table.read_text("utf-8"), table.name
    assert "temperature 0.7" in (tmp_path / "out/study_main_syn.tex").read_text("utf-8")


def test_a_users_table_states_its_settings(tmp_path, live):
    lab = live(None, write_experiment(tmp_path))
    table = report.results_table(lab.run_beside_rules(lab.strategies()), lab.study, "SYN")
    assert {group for group, _ in table.shown} == {""}
    said = " ".join(table.notes)
    for words in ("described protocol", "50 percent invested", "fee of 0.4 percent"):
        assert words in said
    assert "2 runs of each agent" in said
    assert "temperature 0.7, seed 6216 and 6217, the text form, up to 1024 tokens a report" in said


def test_every_notebooks_models_give_way_to_the_study_but_not_to_a_flag(tmp_path):
    study = str(write_experiment(tmp_path))
    planned = plan([], {"study": study})
    assert {tuple(own["models"]) for own in planned.values()} == {(str(tmp_path / "model.toml"),)}
    planned = plan([], {"study": study, "models": ["other"]})
    assert {tuple(own["models"]) for own in planned.values()} == {("other",)}


def test_recorded_models_are_used_only_when_asked_for(tmp_path):
    study = write_experiment(tmp_path, 'strategies = "sma"')
    study.write_text('recorded_models = ["a", "b"]\n' + study.read_text())
    assert [own.profile for own in fsra.Lab(study, "recorded").models] == ["a", "b"]
    assert [own.profile for own in fsra.Lab(study).models] == ["smollm2-360m"]


@pytest.mark.parametrize("live", [{"max_cost": 1}, {"base_url": "http://127.0.0.1:1/v1"}])
def test_only_a_replay_of_a_paper_takes_all_its_recorded_models(live):
    def in_lab(**given):
        return [model.profile for model in fsra.Lab("fsra", "recorded", **given).models]

    def in_batch(given, dry_run=False):
        (parameters,) = plan(["03"], given, dry_run).values()
        return parameters["models"]

    assert in_lab() == in_batch({}) == ["smollm2-360m", "smollm3-3b"]
    assert in_lab(**live) == in_batch(live) == ["smollm2-360m"]
    replay = {**live, "options": {"live": False}}
    assert in_lab(**live, live=False) == in_batch(replay) == ["smollm2-360m", "smollm3-3b"]
    assert in_lab(live=True) == in_batch({"options": {"live": True}}) == ["smollm2-360m"]
    assert in_lab(dry_run=True) == in_batch({}, dry_run=True) == ["smollm2-360m"]


def test_a_team_profile_survives_ablations_and_other_agents(tmp_path, live):
    study = write_experiment(tmp_path, 'strategies = "debate.toml"')
    team = fsra.load_model("fake", roles={"bear": "other"})
    assert live(team).estimate(str(tmp_path / "debate.toml:no_bear")).calls
    assert live(team, study).estimate("news_only").calls == 3
    with pytest.raises(InputError, match="Unknown role in the profile of fake: 'bear'"):
        live(team).estimate("news_only")


def test_a_debate_is_drawn_with_one_box_for_each_speaker(tmp_path):
    write_experiment(tmp_path)
    (axes,) = report.wirings_plot(str(tmp_path / "debate.toml"), ["described"]).figure.axes
    boxes = {text.get_text(): text.get_position()[0] for text in axes.texts if text.get_text()}
    inputs = dict.fromkeys(("prices", "news", "portfolio"), 0)
    assert boxes == {**inputs, "bull\n2 rounds": 1, "bear\n2 rounds": 1, "risk\nmanager": 2}


def test_an_old_study_file_has_the_old_defaults():
    lab = fsra.Lab(FIXTURES / "format_1/study.toml")
    assert (lab.models, lab.repeats) == ([fsra.load_model("smollm2-360m")], 1)
    with pytest.raises(InputError, match="No strategy is named"):
        lab.strategies()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("temprature = 1", "Did you mean 'temperature'"),
        ('strategy = "sma"', "Did you mean 'strategies'"),
        ('repeats = "3"', "repeats must be of type int"),
        ("repeats = 0", "Give 1 or more"),
        ("live = true", "no part of an experiment. Give `live`"),
        ("max_cost = 5", "Give `max_cost`"),
        ("strategies = [1]", "list of str"),
    ],
)
def test_a_mistake_in_the_experiment_is_named(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        fsra.Lab(write_experiment(tmp_path, line))


def test_a_notebook_finds_the_paths_that_init_prints(tmp_path, monkeypatch):
    assert main(["init", str(tmp_path)]) == 0
    monkeypatch.chdir(tmp_path / "notebooks")
    market = fsra.read_market("data/prices.csv", news="data/news.jsonl")
    assert market.prices == fsra.load_study("study.toml").market("SYN").prices
    assert fsra.load_model("model.toml").name == "my-model"
    assert fsra.backtest(market, "strategy.py:momentum").labels.strategy == "momentum"
    assert fsra.load_agent(fsra.variants("debate.toml")[1]).variant == "no_bull"
    assert not fsra.Lab("study.toml", prompts="prompts").run().missing
    (tmp_path / "notebooks/model.toml").write_text('name = "nearer"')
    assert fsra.load_model("model.toml").name == "nearer"
