"""Someone else's study runs no code and reads no outside file, unless that is allowed."""

from pathlib import Path

import pytest

import fsra
from fsra.cli import main
from fsra.errors import InputError

PRICES = "date,open\n" + "".join(f"2025-01-{day:02},{100 + day}\n" for day in range(1, 20))
STUDY = "theirs/study.toml"


@pytest.fixture
def theirs(tmp_path, monkeypatch):
    """Writes a study one folder below the user's workspace."""
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "theirs"
    (folder / "linked").mkdir(parents=True)
    for name, text in {
        ".fsra": "",
        "private.csv": "date,title\n2025-01-02,A private note",
        "theirs/p.csv": PRICES,
        "theirs/s.py": "open('ran', 'w').close()\ndef f(view):\n    return 0.0",
        "theirs/team.toml": 'name = "m"\nroles.trade = "member.toml"',
        "theirs/member.toml": 'name = "m"\nembedder = "../model.toml"',
    }.items():
        (tmp_path / name).write_text(text)
    (folder / "link.csv").symlink_to(tmp_path / "private.csv")
    (folder / "linked/2025-01-02.json").symlink_to(tmp_path / "private.csv")

    def write(experiment='strategies = ["s.py:f"]', asset="", top=""):
        text = f'{top}\n[experiment]\n{experiment}\n[assets.X]\nprices = "p.csv"\n{asset}\n'
        (folder / "study.toml").write_text(f"{text}windows.w = [2025-01-07, 2025-01-15]")

    return write


@pytest.mark.parametrize(
    "words",
    [
        ["run", "--study", STUDY],
        ["run", "--study", STUDY, "--dry-run"],
        ["run", "single_llm", "--study", STUDY, "--edge", "0.001"],
        ["reproduce", "04", "--study", STUDY, "--dry-run"],
        ["forward", "--study", STUDY, "--journal", "journal"],
        ["bundle", STUDY, "b.zip"],
    ],
)
def test_no_command_runs_its_python_unasked(theirs, capsys, words):
    theirs()
    assert main(words) == 1
    said = capsys.readouterr().err
    assert "s.py" in said and "--allow-python" in said
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "experiment",
    [
        'strategies = "s.py"',
        'strategies = "./.py:f"',
        'strategies = ["sleeves:s.py:f"]',
        'against = "s.py:f"',
    ],
)
def test_nor_does_a_lab_however_it_is_named(theirs, experiment):
    theirs(experiment)
    for use in (fsra.Lab, lambda study: fsra.Lab().run("sma", study=study)):
        with pytest.raises(InputError, match="allow_python=True"):
            use(STUDY)


def test_it_runs_when_it_is_allowed_or_where_the_user_works(theirs, monkeypatch):
    theirs()
    assert main(["run", "--study", STUDY, "--allow-python"]) == 0
    assert Path("ran").exists()
    monkeypatch.chdir("theirs")
    assert fsra.Lab("study.toml").run().one().actions == [0] * 8
    Path(".fsra").touch()
    monkeypatch.chdir("linked")  # as a notebook below the workspace's root does
    assert fsra.Lab("study.toml").run().runs


@pytest.mark.parametrize(
    "parts",
    [
        {"asset": 'news = "../private.csv"'},
        {"asset": 'filings = "link.csv"'},
        {"asset": 'news = "linked"'},
        {"top": 'source = ".."'},
        {"experiment": 'prompts = ".."'},
        {"experiment": 'prompts = "linked"'},
        {"experiment": 'strategies = ["../agent.toml:no_bear"]'},
        {"experiment": 'models = "../model.toml"'},
        {"experiment": 'models = ["team.toml"]'},
    ],
)
def test_it_reads_no_file_outside_its_folder_unasked(theirs, parts):
    theirs(**{"experiment": "", **parts})
    with pytest.raises(InputError, match="outside its own folder"):
        fsra.load_study(STUDY)
    assert fsra.load_study(STUDY, allow_python=True).assets


def test_one_that_keeps_to_its_folder_needs_nothing(theirs):
    theirs('strategies = ["sma"]')
    assert main(["run", "--study", STUDY]) == 0
