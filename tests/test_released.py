"""What was written against a release, and what it stored, must go on working."""

import importlib
import json
import sqlite3
from contextlib import closing
from functools import reduce

import pytest
import released_runs
import surface
from helpers import FIXTURES

import fsra

RELEASED = FIXTURES / "released"
SURFACE = [json.loads(line) for line in (RELEASED / "surface.jsonl").read_text().splitlines()]

pytestmark = pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")


def released(part):
    return {name: entry for own, name, entry in SURFACE if own == part}


def takes_every_call_of(old, new):
    """Whether positions, names and defaults are kept, and any further argument is optional."""
    by_position = [name.strip("=") for name in old if not name.startswith("*")]
    names = {name.strip("*=") for name in new}
    needed_before = {name.strip("*") for name in old if not name.endswith("=")}
    return (
        [name.strip("=") for name in new[: len(by_position)]] == by_position
        and {name.strip("*=") for name in old} <= names
        and {name.strip("*") for name in new if not name.endswith("=")} <= needed_before
    )


@pytest.mark.parametrize(
    ("new", "kept"),
    [
        (["a", "b=", "c=", "*d="], True),
        (["a", "c=", "b="], False),
        (["a", "b", "*c="], False),
        (["a", "b="], False),
        (["a", "b=", "*c=", "*d"], False),
    ],
)
def test_the_check_of_arguments_finds_a_break(new, kept):
    assert takes_every_call_of(["a", "b=", "*c="], new) == kept


def test_every_module_name_and_argument_is_kept():
    broken = []
    for path, names in released("modules").items():
        module = importlib.import_module(path)
        for name, arguments in names.items():
            try:
                value = reduce(getattr, name.split("."), module)
            except AttributeError:
                broken.append(f"{path}.{name} is gone")
                continue
            if arguments and not takes_every_call_of(arguments, surface.arguments(value)):
                broken.append(f"{path}.{name} no longer takes {arguments}")
    assert broken == []


def test_an_old_path_gives_the_same_module_as_the_new_one():
    assert importlib.import_module("fsra.jobs") is importlib.import_module("fsra.lab.jobs")
    assert fsra.metrics is fsra.run.metrics


def test_every_flag_and_its_values_are_kept():
    now = surface.flags()
    for command, flags in released("flags").items():
        for flag, choices in flags.items():
            assert set(choices) <= set(now[command][flag] or choices), f"{command} {flag}"


def test_every_notebook_parameter_is_kept():
    now = surface.parameters()
    for notebook, names in released("parameters").items():
        assert set(names) <= set(now[notebook]), notebook


@pytest.fixture
def old_cache(tmp_path):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old/cache.db")) as database:
        database.executescript((RELEASED / "cache.sql").read_text())
    return tmp_path / "old"


def as_stored(runs):
    stored = json.loads((RELEASED / "runs.json").read_text())
    return {name: released_runs.summary(run) for name, run in runs.items()} == stored


def test_a_released_cache_replays_with_no_flag(old_cache):
    runs = released_runs.runs(cache=old_cache)
    assert as_stored(runs)
    assert all("conventions 1" in run.note for run in runs.values())


@pytest.mark.parametrize("listed", [True, False])
def test_a_live_run_buys_nothing_that_a_released_cache_holds(old_cache, server, listed):
    if not listed:  # as after an interruption
        with closing(sqlite3.connect(old_cache / "cache.db")) as database, database:
            database.execute("""DELETE FROM Cache WHERE value LIKE '%"kind":"run"%'""")
    runs = released_runs.runs(cache=old_cache, base_url=server.url)
    assert server.requests == []
    assert runs["fs_reasoning described"].actions == [0.9, 0.9, 0.9]


def test_runs_are_listed_under_the_keys_that_the_release_gave_them(old_cache, server):
    def keys():
        return {record["key"] for _, record in fsra.Client(cache=old_cache).store.scan()}

    before = keys()
    released_runs.runs(cache=old_cache, base_url=server.url)  # a live run lists itself again
    assert keys() == before
