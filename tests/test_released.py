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


def test_a_released_cache_replays_with_no_flag(old_cache):
    runs = released_runs.runs(cache=old_cache)
    stored = json.loads((RELEASED / "runs.json").read_text())
    assert {name: released_runs.summary(run) for name, run in runs.items()} == stored
    assert all("conventions 1" in run.note for run in runs.values())


@pytest.mark.parametrize("listed", [True, False])
def test_a_live_run_buys_nothing_and_is_listed_as_the_release_listed_it(old_cache, server, listed):
    def keys():
        return {record["key"] for _, record in fsra.Client(cache=old_cache).store.scan()}

    before = keys()
    if not listed:  # as after an interruption
        with closing(sqlite3.connect(old_cache / "cache.db")) as database, database:
            database.execute("""DELETE FROM Cache WHERE value LIKE '%"kind":"run"%'""")
    runs = released_runs.runs(cache=old_cache, base_url=server.url)
    assert server.requests == [] and keys() == before
    assert runs["fs_reasoning described"].actions == [0.9, 0.9, 0.9]
