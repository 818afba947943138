"""A bundle, made in one folder and replayed in another."""

import csv
import io
import json
import re
import shutil
import zipfile

import pytest
from experiments import EXPERIMENT, write_experiment
from fake_server import completion
from helpers import FIXTURES, rows_of

import fsra
from fsra.cli import main
from fsra.errors import InputError, NotRecorded
from fsra.files import checksum
from fsra.sharing.replay import unpack

STORED = FIXTURES / "format_1/bundle.zip"
SUMMARY, LATEX = "tables/study_summary.csv", "tables/study_summary.tex"


def check(path, *flags):
    return main(["reproduce", "--study", str(path), "--check", *map(str, flags)])


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repacked(path, changes, relist=True, of=STORED):
    """The stored bundle with other files, as a zip program or a careless hand would leave it."""
    files = contents(of) | changes
    if relist:
        index = json.loads(files["bundle.json"])
        index["files"] |= {name: checksum(own) for name, own in changes.items()}
        files["bundle.json"] = json.dumps(index)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def test_it_holds_just_the_replies_used_and_replays_elsewhere(live, tmp_path, capsys):
    study, there = write_experiment(tmp_path / "mine"), tmp_path / "there/b.zip"
    expected = live(None, study).run()
    live(None, study).run("news_only")  # in the cache, and not in the experiment
    assert main(["bundle", str(study), str(there), "--with-data"]) == 0
    lines = map(json.loads, contents(there)["replies.jsonl"].splitlines())
    keys = {call.request.key for run in expected.runs for call in run.calls}
    assert {own["key"] for own in lines if own["kind"] == "reply"} == keys
    fsra.bundle(study, tmp_path / "again.zip", with_data=True)
    assert (tmp_path / "again.zip").read_bytes() == there.read_bytes()
    for folder in ("mine", "cache"):
        shutil.rmtree(tmp_path / folder)
    replay = fsra.replay_bundle(there)
    assert [run.entries for run in replay.results] == [run.entries for run in expected]
    capsys.readouterr()
    assert check(there, "--json", "--out", tmp_path / "o") == 0
    assert json.loads(capsys.readouterr().out)["reproduced"]
    assert rows_of(tmp_path / "o/study_summary.csv")[0]["against"] == "SMA"


def test_without_data_it_holds_checksums(tmp_path):
    path = tmp_path / "there/b.zip"
    index = fsra.bundle(write_experiment(tmp_path / "mine", 'strategies = "sma"'), path)
    assert not any(name.startswith("data") for name in contents(path))
    assert list(index.data) == ["data/prices.csv", "data/statistics.csv", "data/news.jsonl"]
    with pytest.raises(InputError, match=r"only the checksum of prices\.csv.*`data`"):
        fsra.replay_bundle(path)
    assert fsra.replay_bundle(path, data=tmp_path / "mine/data").differences == []
    write(tmp_path, {"mine/data/news.jsonl": ""})
    with pytest.raises(InputError, match=r"news\.jsonl is not the file"):
        fsra.replay_bundle(path, data=tmp_path / "mine")


def test_flags_prompts_templates_and_teams_travel_with_it(tmp_path, live):
    study = write_experiment(tmp_path, 'prompts = "my prompts"')
    texts = {
        "my prompts/news_trade.txt": "Mine: {news}\n\n{answer}",
        "agents/own.toml": '[roles.a]\ntemplate = "texts/a"\n[roles.b]\nprompt = "{a}"',
        "agents/texts/a.txt": "Look: {prices}",
        "team.toml": 'name = "fake"\nlabel = "Team"\nroles.a = "other"',
    }
    write(tmp_path, texts)
    lab = live([str(tmp_path / "team.toml"), "other"], study, max_tokens=77)
    strategies = ["news_only", str(tmp_path / "agents/own.toml")]
    expected = lab.run(strategies)
    fsra.bundle(lab, tmp_path / "b.zip", strategies, against=str(tmp_path / "team.toml"))
    shutil.rmtree(tmp_path / "agents")
    replay = fsra.replay_bundle(tmp_path / "b.zip")
    assert [run.actions for run in replay.results] == [run.actions for run in expected]
    assert replay.results.runs[0].calls[0].prompt.startswith("Mine:")


def test_the_fee_the_rate_and_the_benchmark_travel_with_it(tmp_path):
    study, path = write_experiment(tmp_path, 'strategies = ["buy_and_hold"]'), tmp_path / "b.zip"
    (tmp_path / "index.csv").write_text(
        "date,open\n2025-04-09,100\n2025-04-10,102\n2025-04-11,101\n2025-04-12,110\n"
    )
    flags = ["--fee", "0", "--risk-free", "4%", "--benchmark", str(tmp_path / "index.csv")]
    assert main(["bundle", str(study), str(path), *flags]) == 0
    assert "data/index.csv" not in contents(path)
    replay = fsra.replay_bundle(path)
    run = replay.results.one()
    assert replay.differences == [] and run.costs.fee == 0 and run.yardstick.risk_free == 0.04
    assert run.yardstick.benchmark.prices == (100, 102, 101, 110)


def test_it_holds_no_secret_or_absolute_path(tmp_path, server, monkeypatch):
    study = write_experiment(tmp_path, EXPERIMENT.replace('"debate', f'"{tmp_path}/debate'))
    study.write_text(study.read_text().replace('"data/', f'"{tmp_path}/data/'))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MY_KEY", "invented-0123456789")
    (tmp_path / "model.toml").write_text(
        f'name = "fake"\nbase_url = "{server.url}"\napi_key_env = "MY_KEY"'
    )
    server.respond = lambda body, _: {**completion(body), "model": f"{tmp_path}/fake"}
    fsra.Lab(study, live=True).run()
    fsra.bundle(study, tmp_path / "b.zip", with_data=True)
    text = b"".join(contents(tmp_path / "b.zip").values()).decode()
    assert [own for own in (str(tmp_path), "invented-0", server.root) if own in text] == []
    debate = (tmp_path / "debate.toml").read_text()
    for comment, message in (("invented-0123456789", "API key"), (tmp_path / "x", "absolute path")):
        (tmp_path / "debate.toml").write_text(f"# {comment}\n{debate}")
        with pytest.raises(InputError, match=message):
            fsra.bundle(study, tmp_path / "c.zip")
    assert not (tmp_path / "c.zip").exists()


def test_each_bundle_s_python_gets_its_own_modules_and_runs_only_if_allowed(tmp_path, capsys):
    mine = "import math\nfrom own_parts.sizes import SIZE\nprint('ran')\nf = lambda view: SIZE"
    for size in (0.25, 0.5):
        study = write_experiment(tmp_path / str(size), 'strategies = ["mine.py"]')
        write(study.parent, {"mine.py": mine, "own_parts/sizes.py": f"SIZE = {size}"})
        index = fsra.bundle(fsra.Lab(study, allow_python=True), tmp_path / f"{size}.zip")
        assert index.python == ["strategies/mine.py", "strategies/own_parts/sizes.py"]
    capsys.readouterr()
    assert check(tmp_path / "0.5.zip", "--data", study.parent) == 1
    out, err = capsys.readouterr()
    assert "ran" not in out and "--allow-python" in err
    assert check(tmp_path / "0.5.zip", "--data", study.parent, "--allow-python") == 0
    replay = fsra.replay_bundle(tmp_path / "0.25.zip", data=study.parent, allow_python=True)
    assert set(replay.results.one().actions) == {0.25}


def test_it_replaces_only_a_bundle_that_nobody_has_edited(tmp_path):
    study, path = write_experiment(tmp_path, 'strategies = ["sma"]'), tmp_path / "b.zip"
    fsra.bundle(study, shutil.copy(STORED, path))
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(tmp_path / "prices.zip", "w") as prices:
        assert {member.create_system for member in archive.infolist()} == {3}
        prices.write(tmp_path / "data/prices.csv", "prices.csv")
    write(tmp_path, {"text.zip": "No archive"})
    edited = [repacked(tmp_path / f"{n}.zip", {n: b"Mine"}, False) for n in ("a.md", "study.toml")]
    for other in (*edited, tmp_path / "prices.zip", tmp_path / "text.zip"):
        before = other.read_bytes()
        with pytest.raises(InputError, match="not replaced"):
            fsra.bundle(study, other)
        assert other.read_bytes() == before


def test_an_unfinished_or_random_experiment_is_refused(tmp_path):
    study = write_experiment(tmp_path)
    with pytest.raises(NotRecorded, match="Record it with: fsra run"):
        fsra.bundle(study, tmp_path / "b.zip")
    (tmp_path / "dice.py").write_text("import random\ndef dice(view):\n    return random.random()")
    with pytest.raises(InputError, match="decides differently"):
        fsra.bundle(study, tmp_path / "b.zip", str(tmp_path / "dice.py"))


def test_a_bundle_of_format_1_replays_also_when_it_was_zipped_again(tmp_path):
    with zipfile.ZipFile(tmp_path / "again.zip", "w") as archive:
        for name, content in {**contents(STORED), ".DS_Store": b""}.items():
            archive.writestr(f"my bundle/{name}", content)
    replay = fsra.replay_bundle(tmp_path / "again.zip")
    assert replay.differences == []
    rows = csv.DictReader(contents(STORED)["tables/study_main_syn.csv"].decode().splitlines())
    returns = {run.labels.strategy: run.metrics["total_return"] for run in replay.results}
    assert list(returns) == ["debate", "sma"]
    stored = {row["strategy"]: float(row["total_return"]) for row in rows}
    assert returns == pytest.approx(stored, abs=1e-4)


def test_a_notebook_runs_on_a_bundle(tmp_path):
    assert main(["reproduce", "03", "--study", str(STORED), "--out", str(tmp_path)]) == 0
    rows = rows_of(tmp_path / "study_main_syn.csv")
    assert [row["source"] for row in rows if row["strategy"] == "debate"] == ["recorded"]
    assert "macd" in {row["strategy"] for row in rows}


def test_a_stock_s_bundle_of_format_1_keeps_its_numbers_and_names_what_has_gone(capsys):
    path = FIXTURES / "format_1/stock_bundle.zip"
    returns = [run.metrics["total_return"] for run in fsra.replay_bundle(path).results]
    assert returns == pytest.approx([-3.4296, -0.5116, 1.4733], abs=1e-4)
    assert check(path) == 0
    assert "Dropped since the bundle was made: days_needed" in capsys.readouterr().out


def test_a_bundle_of_format_1_replays_a_prompt_that_is_now_refused(tmp_path):
    path = FIXTURES / "format_1/spaced_slot_bundle.zip"
    replay = fsra.replay_bundle(path)
    assert replay.differences == [] and "{ prices }" in replay.results.one().calls[0].prompt
    (name,) = (name for name in contents(path) if name.endswith("spaced.toml"))
    (tmp_path / "spaced.toml").write_bytes(contents(path)[name])
    with pytest.raises(InputError, match="no slot"):
        fsra.Lab("sample").run(str(tmp_path / "spaced.toml"))


def test_a_bundle_of_format_2_passes_its_check():
    """If a statistic is corrected, raise the format and list its column in sharing/replay.py."""
    assert fsra.replay_bundle(FIXTURES / "format_2/bundle.zip").differences == []


def test_check_compares_values_and_forgives_only_an_earlier_format(tmp_path):
    head, *rows = csv.reader(contents(STORED)[SUMMARY].decode().splitlines())
    rows[0][head.index("timing_p")] = "0.001"
    rows[0][head.index("total_return")] += "000"
    table = io.StringIO()
    csv.writer(table).writerows([[*head, "old"], *([*row, 1] for row in rows)])
    replay = fsra.replay_bundle(repacked(tmp_path / "b.zip", {SUMMARY: table.getvalue().encode()}))
    assert replay.differences == []
    assert re.search(r"Corrected.*timing_p.*\nDropped.*old", repr(replay))


def test_check_of_this_version_s_bundle_forgives_nothing(tmp_path):
    new = tmp_path / "new.zip"
    fsra.bundle(write_experiment(tmp_path, 'strategies = ["sma"]'), new)
    for name, old, told in ((SUMMARY, b"verdict", "no column"), (LATEX, b"SMA", "tex differs")):
        changes = {name: contents(new)[name].replace(old, b"other")}
        (found,) = fsra.replay_bundle(repacked(tmp_path / "b.zip", changes, of=new)).differences
        assert told in found


@pytest.mark.parametrize("relist", [False, True])
@pytest.mark.parametrize("name", [SUMMARY, "tables/headline.csv", "tables/more/headline.html"])
def test_check_names_a_table_that_was_changed_or_added(tmp_path, capsys, name, relist):
    changed = contents(STORED)[SUMMARY].replace(b"SMA", b"AMS")
    assert check(repacked(tmp_path / "b.zip", {name: changed}, relist)) == 1
    assert name in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "old", "new", "told"),
    [
        ("study.toml", rb"data/prices.csv", b"../prices.csv", "outside the bundle"),
        ("study.toml", rb"strategies/debate.toml", b"../mine.py", "outside the bundle"),
        ("study.toml", rb"model_1.toml", b"../model.toml", "outside the bundle"),
        ("study.toml", rb"synthetic = true", b'source = ".."', "outside the bundle"),
        ("study.toml", rb"repeats = \d+", b'benchmark = "../index.csv"', "outside the bundle"),
        ("study.toml", rb"repeats = \d+", b"repeats = 100000000", "repeats"),
        ("bundle.json", rb'"format": 1', b'"format": 3', "Upgrade"),
        ("bundle.json", rb'"replies":', b'"replys":', "bundle.json is not whole"),
        ("bundle.json", rb'"data": {', b'"data": {"../x": "",', "plain file inside"),
        ("bundle.json", rb'"files": {', b'"files": {"lost": "",', "damaged.*lost"),
        pytest.param("bundle.json", rb"^", b"[]," * 4_000_000, "too large", id="huge index"),
        pytest.param("replies.jsonl", rb"^", b"[]," * 8_000_000, "too large", id="dense replies"),
    ],
)
def test_one_that_is_unsafe_newer_or_too_large_is_refused(tmp_path, name, old, new, told):
    changes = {name: re.sub(old, new, contents(STORED)[name])}
    path = repacked(tmp_path / "b.zip", changes, relist=name != "bundle.json")
    with pytest.raises(InputError, match=told):
        fsra.replay_bundle(path, allow_python=True)


def test_a_damaged_archive_is_refused(tmp_path, monkeypatch):
    path = repacked(tmp_path / "b.zip", {"tables/é.csv": b"", "study.tomL": b""}, relist=False)
    whole = path.read_bytes()
    bad_name, doubled = whole.replace("é".encode(), b"\xff\xfe"), whole.replace(b"tomL", b"toml")
    for content, told in ((whole[:999], "damaged"), (bad_name, "damaged"), (doubled, "twice")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=told):
            fsra.replay_bundle(path)
    monkeypatch.setattr("fsra.sharing.replay.MOST_UNPACKED", 1000)
    with pytest.raises(InputError, match="too large"):
        fsra.replay_bundle(STORED)


@pytest.mark.parametrize("name", ["../x", "a/../../x", "ABSOLUTE", "..\\x", "C:x", "nul.txt"])
def test_it_unpacks_only_inside_its_folder(tmp_path, name):
    path = repacked(tmp_path / "b.zip", {name.replace("ABSOLUTE", str(tmp_path / "x")): b"x"})
    with pytest.raises(InputError, match="plain file inside"):
        unpack(path, tmp_path / "folder")
    assert list(tmp_path.iterdir()) == [path]
