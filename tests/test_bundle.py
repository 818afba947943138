"""A bundle, made in one folder and replayed in another."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from experiments import EXPERIMENT, write_experiment
from fake_server import completion
from helpers import FIXTURES, ROOT, rows_of

import fsra
from fsra.cli import main
from fsra.errors import InputError, NotRecorded
from fsra.files import checksum
from fsra.sharing.replay import unpack

STORED = FIXTURES / "format_1/bundle.zip"
NAMES = ("prices.csv", "statistics.csv", "news.jsonl")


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


@pytest.fixture
def finished(tmp_path, live):
    """Runs an experiment in the folder `mine`, and gives its study file."""

    def run(experiment=EXPERIMENT):
        study = write_experiment(tmp_path / "mine", experiment)
        live(None, study).run()
        return study

    return run


def test_it_holds_just_the_replies_used_and_replays_elsewhere(finished, live, tmp_path, capsys):
    study = finished()
    expected = fsra.Lab(study).run()
    live(None, study).run("news_only")  # in the cache, and not in the experiment
    there = tmp_path / "there/b.zip"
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
    words = ["reproduce", "--study", str(there), "--check", "--json", "--out", str(tmp_path / "o")]
    assert main(words) == 0
    assert json.loads(capsys.readouterr().out)["reproduced"]
    assert rows_of(tmp_path / "o/study_summary.csv")[0]["against"] == "SMA"


@pytest.mark.extras
def test_it_replays_from_an_installed_wheel(finished, tmp_path):
    there, site = tmp_path / "there", tmp_path / "site"
    fsra.bundle(finished(), there / "b.zip", with_data=True)
    for folder in ("mine", "cache"):
        shutil.rmtree(tmp_path / folder)
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("FSRA", "PYTHONPATH"))}

    def run(*words, **env):
        done = subprocess.run(
            [sys.executable, *words], cwd=there, env=clean | env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("-m", "pip", "wheel", "--no-deps", ROOT)
    run("-m", "pip", "install", "--no-deps", "--target", site, *there.glob("*.whl"))
    assert str(site) in run("-c", "import fsra; print(fsra)", PYTHONPATH=str(site))
    words = ["reproduce", "--study", "b.zip", "--check"]
    assert "of all 3 tables equal" in run(site / "bin/fsra", *words, PYTHONPATH=str(site))


def test_without_data_it_holds_checksums(finished, tmp_path):
    path = tmp_path / "there/b.zip"
    index = fsra.bundle(finished(), path)
    assert not any(name.startswith("data") for name in contents(path))
    assert list(index.data) == [f"data/{name}" for name in NAMES]
    with pytest.raises(InputError, match=r"only the checksum of prices\.csv.*`data`"):
        fsra.replay_bundle(path)
    assert fsra.replay_bundle(path, data=tmp_path / "mine/data").differences == []
    with (tmp_path / "mine/data/news.jsonl").open("a") as file:
        file.write("\n")
    with pytest.raises(InputError, match=r"news\.jsonl is not the file"):
        fsra.replay_bundle(path, data=tmp_path / "mine")


def test_flags_prompts_templates_and_teams_travel_with_it(tmp_path, live):
    study = write_experiment(tmp_path, 'prompts = "my prompts"')
    for name, text in {
        "my prompts/news_trade.txt": "Mine: {news}\n\n{answer}",
        "agents/own.toml": '[roles.a]\ntemplate = "texts/a"\n[roles.b]\nprompt = "{a}"',
        "agents/texts/a.txt": "Look: {prices}",
        "team.toml": 'name = "fake"\nlabel = "Team"\nroles.a = "other"',
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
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


def test_python_runs_only_when_that_is_allowed(tmp_path, capsys):
    study = write_experiment(tmp_path, 'strategies = ["mine.py:half"]')
    (tmp_path / "my_sizes.py").write_text("HALF = 0.5")
    (tmp_path / "mine.py").write_text(
        "import math\nfrom my_sizes import HALF\nprint('ran')\ndef half(view):\n    return HALF"
    )
    index = fsra.bundle(fsra.Lab(study, allow_python=True), tmp_path / "b.zip")
    assert index.python == ["strategies/mine.py", "strategies/my_sizes.py"]
    capsys.readouterr()
    words = ["reproduce", "--study", str(tmp_path / "b.zip"), "--check"]
    assert main(words) == 1
    out, err = capsys.readouterr()
    assert "ran" not in out and "--allow-python" in err
    assert main([*words, "--allow-python"]) == 0


def test_each_bundle_s_python_gets_its_own_modules(tmp_path):
    for size in (0.25, 0.5):
        study = write_experiment(tmp_path / str(size), 'strategies = ["mine.py"]')
        (study.parent / "own_parts").mkdir()  # a package with no __init__.py
        (study.parent / "own_parts/sizes.py").write_text(f"SIZE = {size}")
        (study.parent / "mine.py").write_text(
            "from own_parts.sizes import SIZE\nf = lambda v: SIZE"
        )
        index = fsra.bundle(fsra.Lab(study, allow_python=True), tmp_path / f"{size}.zip")
        assert index.python == ["strategies/mine.py", "strategies/own_parts/sizes.py"]
    for size in (0.25, 0.5):
        replay = fsra.replay_bundle(tmp_path / f"{size}.zip", data=study.parent, allow_python=True)
        assert set(replay.results.one().actions) == {size}


def test_it_replaces_only_a_bundle(tmp_path):
    study, path = write_experiment(tmp_path, 'strategies = ["sma"]'), tmp_path / "b.zip"
    for _ in range(2):
        fsra.bundle(study, path)
    with zipfile.ZipFile(path, "a") as archive:
        assert {member.create_system for member in archive.infolist()} == {3}
        archive.writestr("my_notes.md", "Mine")
    with zipfile.ZipFile(tmp_path / "prices.zip", "w") as archive:
        archive.write(tmp_path / "data/prices.csv", "prices.csv")
    (tmp_path / "text.zip").write_text("No archive")
    for other in (path, tmp_path / "prices.zip", tmp_path / "text.zip"):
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
    assert returns == pytest.approx(
        {r["strategy"]: float(r["total_return"]) for r in rows}, abs=1e-4
    )


def test_a_notebook_runs_on_a_bundle(tmp_path):
    assert main(["reproduce", "03", "--study", str(STORED), "--out", str(tmp_path)]) == 0
    rows = rows_of(tmp_path / "study_main_syn.csv")
    assert [row["source"] for row in rows if row["strategy"] == "debate"] == ["recorded"]
    assert "macd" in {row["strategy"] for row in rows}


def test_check_fails_if_a_table_differs(tmp_path, capsys):
    name = "tables/study_summary.csv"
    path = repacked(tmp_path / "b.zip", {name: contents(STORED)[name].replace(b"SMA", b"AMS")})
    assert main(["reproduce", "--study", str(path), "--check"]) == 1
    assert "study_summary.csv differs" in capsys.readouterr().err


def test_a_stock_s_bundle_of_format_1_keeps_its_numbers_and_names_what_has_gone(capsys):
    path = FIXTURES / "format_1/stock_bundle.zip"
    returns = [run.metrics["total_return"] for run in fsra.replay_bundle(path).results]
    assert returns == pytest.approx([-3.4296, -0.5116, 1.4733], abs=1e-4)
    assert main(["reproduce", "--study", str(path), "--check"]) == 0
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
    name = "tables/study_summary.csv"
    head, *rows = csv.reader(contents(STORED)[name].decode().splitlines())
    rows[0][head.index("timing_p")] = "0.001"
    rows[0][head.index("total_return")] += "000"
    table = io.StringIO()
    csv.writer(table).writerows([[*head, "old"], *([*row, 1] for row in rows)])
    replay = fsra.replay_bundle(repacked(tmp_path / "b.zip", {name: table.getvalue().encode()}))
    assert replay.differences == []
    assert re.search(r"Corrected.*timing_p.*\nDropped.*old", repr(replay))

    new = tmp_path / "new.zip"
    fsra.bundle(write_experiment(tmp_path, 'strategies = ["sma"]'), new)
    for own, old, told in (
        (name, b"verdict", "no column"),
        (name[:-3] + "tex", b"SMA", "tex diff"),
    ):
        changes = {own: contents(new)[own].replace(old, b"other")}
        (found,) = fsra.replay_bundle(repacked(tmp_path / "b.zip", changes, of=new)).differences
        assert told in found


@pytest.mark.parametrize("relist", [False, True])
@pytest.mark.parametrize("name", ["tables/headline.csv", "tables/more/headline.html"])
def test_check_names_a_table_that_was_added(tmp_path, capsys, name, relist):
    path = repacked(tmp_path / "b.zip", {name: b"total_return\n999"}, relist)
    assert main(["reproduce", "--study", str(path), "--check"]) == 1
    assert name in capsys.readouterr().err


def test_a_bundle_past_the_limits_is_refused_at_once(tmp_path):
    study = re.sub(rb"repeats = \d+", b"repeats = 100000000", contents(STORED)["study.toml"])
    with pytest.raises(InputError, match="repeats"):
        fsra.replay_bundle(repacked(tmp_path / "b.zip", {"study.toml": study}))
    for name in ("bundle.json", "replies.jsonl"):
        with pytest.raises(InputError, match="too large"):
            fsra.replay_bundle(repacked(tmp_path / "b.zip", {name: b"[]," * 4_000_000}, False))


def test_a_damaged_or_doubled_name_is_refused(tmp_path):
    path = repacked(tmp_path / "b.zip", {"tables/é.csv": b"", "study.tomL": b""}, relist=False)
    whole = path.read_bytes()
    for old, new, told in (("é".encode(), b"\xff\xfe", "damaged"), (b".tomL", b".toml", "twice")):
        path.write_bytes(whole.replace(old, new))
        with pytest.raises(InputError, match=told):
            fsra.replay_bundle(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"data/prices.csv", b"../prices.csv"),
        (b"strategies/debate.toml", b"../mine.py"),
        (b"model_1.toml", b"../model.toml"),
        (b"synthetic = true", b'source = ".."'),
        (b"[experiment]", b'[experiment]\nbenchmark = "../index.csv"'),
    ],
)
def test_its_study_cannot_name_files_outside_it(tmp_path, old, new):
    study = contents(STORED)["study.toml"].replace(old, new)
    with pytest.raises(InputError, match="outside the bundle"):
        fsra.replay_bundle(repacked(tmp_path / "b.zip", {"study.toml": study}), allow_python=True)


@pytest.mark.parametrize("name", ["../x", "a/../../x", "ABSOLUTE", "..\\x", "C:x", "nul.txt"])
def test_it_unpacks_only_inside_its_folder(tmp_path, name):
    path = repacked(tmp_path / "b.zip", {name.replace("ABSOLUTE", str(tmp_path / "x")): b"x"})
    with pytest.raises(InputError, match="plain file inside"):
        unpack(path, tmp_path / "folder")
    assert list(tmp_path.iterdir()) == [path]


def test_a_damaged_newer_or_oversized_bundle_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "b.zip"
    newer = contents(STORED)["bundle.json"].replace(b'"format": 1', b'"format": 3')
    for changes, message in (
        ({"replies.jsonl": b""}, "was changed"),
        ({"bundle.json": newer}, "Upgrade"),
    ):
        with pytest.raises(InputError, match=message):
            fsra.replay_bundle(repacked(path, changes, relist=False))
    path.write_bytes(STORED.read_bytes()[:999])
    with pytest.raises(InputError, match="damaged"):
        fsra.replay_bundle(path)
    monkeypatch.setattr("fsra.sharing.replay.MOST_UNPACKED", 1000)
    with pytest.raises(InputError, match="too large"):
        fsra.replay_bundle(STORED)
