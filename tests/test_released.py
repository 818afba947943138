"""What a release stored must go on replaying."""

import json
import sqlite3
from contextlib import closing

import pytest
import released_runs
from helpers import FIXTURES

import fsra

RELEASED = FIXTURES / "released"

pytestmark = pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")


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
