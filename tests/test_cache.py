import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from fake_server import completion
from helpers import FIXTURES, FSRA

import fsra
from fsra.cli import main
from fsra.errors import CacheError, NotRecorded
from fsra.llm import records
from fsra.llm.store import Store

REPLY = {"kind": "reply", "model": "m", "finish_reason": "stop", "usage": {}, "provenance": {}}


def replay(**options):
    return fsra.Lab("sample", "fake", **options).run("cryptotrade", regimes="bull").one()


@pytest.fixture
def recorded(live):
    return live().run("cryptotrade", regimes="bull").one()


def sql(statement, *values):
    with closing(sqlite3.connect(Store().folder / "cache.db")) as database, database:
        database.execute(statement, values)


def test_export_then_import_replays_elsewhere(recorded, tmp_path):
    file, other = tmp_path / "replies.jsonl", tmp_path / "other"
    assert main(["cache", "export", str(file)]) == 0
    assert isinstance(replay(cache=other), fsra.Missing)
    text = file.read_text()
    assert "You trade" not in text
    assert "127.0.0.1" not in text
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").encode())
    assert main(["cache", "import", str(file), "--cache", str(other)]) == 0
    assert replay(cache=other).entries == recorded.entries
    main(["cache", "export", str(tmp_path / "again.jsonl"), "--cache", str(other)])
    assert (tmp_path / "again.jsonl").read_text() == text


def test_import_reports_conflicts_and_damage_and_takes_the_rest(recorded, tmp_path, capsys):
    first = Store().get(recorded.calls[0].request.key)
    new = records.encode({**first, "key": "new"})
    other, edited = records.encode({**first, "text": "Other"}), new.replace("Scripted", "Edited")
    lines = [other, new[:50], edited, "[]", new]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    assert main(["cache", "import", str(tmp_path / "in.jsonl")]) == 1
    problems = re.findall(r"(?m)^(\w+):.*line", capsys.readouterr().err)
    assert problems == ["conflict", "damaged", "damaged", "damaged"]
    assert Store().get(first["key"]) == first
    assert Store().get("new")["text"] == first["text"]


def test_export_adds_to_recordings_and_leaves_other_files_alone(recorded, file, tmp_path, capsys):
    news = file("{}", "news.jsonl")
    assert (main(["cache", "export", str(news)]), news.read_text()) == (1, "{}")
    assert "nothing was written" in capsys.readouterr().err
    old = Path(shutil.copy(FIXTURES / "format_1/recordings.jsonl", tmp_path))
    before = records.load(old)
    main(["cache", "export", str(old)])
    assert records.load(old) == {own["key"]: own for _, own in Store().scan()} | before


def test_a_miss_in_a_listed_run_names_the_role_and_day(recorded, capsys):
    sql("DELETE FROM Cache WHERE key = ?", recorded.decisions[2].calls["news_analyst"].request.key)
    with pytest.raises(NotRecorded, match="role news_analyst on 2025-04-11"):
        replay()
    assert main(["cache", "verify"]) == 1
    assert "lacks 1 of its replies" in capsys.readouterr().err


def test_the_command_shown_for_a_missing_run_records_it(server):
    program, *words = replay().command.split()
    assert program == "fsra"
    assert main([*words, "--base-url", server.url]) == 0
    assert isinstance(replay(), fsra.Run)


def test_a_pickled_row_is_refused_unread(recorded, tmp_path, capsys):
    trap = f"cos\nmkdir\n(V{(tmp_path / 'sprung').as_posix()}\ntR.".encode()  # a pickled call
    sql("UPDATE Cache SET mode = 4, value = ? WHERE key = ?", trap, recorded.calls[0].request.key)
    sql("INSERT INTO Cache (key, raw, mode, value) VALUES (?, 0, 4, ?)", trap, trap)
    with pytest.raises(CacheError, match="refused unread"):
        replay()
    for action in (["verify"], ["info"], ["export", str(tmp_path / "saved.jsonl")]):
        assert main(["cache", *action]) == 1
        assert "refused unread" in capsys.readouterr().err
    assert not (tmp_path / "sprung").exists()


@pytest.mark.filterwarnings("ignore:No reply of fake")
def test_a_corrupt_cache_is_explained_and_can_be_salvaged(live, server, tmp_path):
    live().run("fs_reasoning")
    sql("PRAGMA wal_checkpoint(TRUNCATE)")
    broken = Path(shutil.copytree(Store().folder, tmp_path / "broken"))
    data = bytearray((broken / "cache.db").read_bytes())
    page = data.index(b"Scripted report", len(data) // 2) // 4096 * 4096
    data[page : page + 4096] = b"\xff" * 4096
    (broken / "cache.db").write_bytes(data)
    server.requests.clear()
    with pytest.raises(CacheError, match="fsra cache export"):
        live(cache=broken).run("fs_reasoning")
    assert server.requests == []
    saved, fresh = str(tmp_path / "saved.jsonl"), tmp_path / "fresh"
    assert main(["cache", "export", saved, "--cache", str(broken)]) == 1
    assert main(["cache", "import", saved, "--cache", str(fresh)]) == 0
    live(cache=fresh).run("fs_reasoning")
    assert 0 < len(server.requests) < 12  # only the replies on the lost page


@pytest.mark.parametrize("length", [10, 9000], ids=["short", "longer than a page"])
@pytest.mark.parametrize("kept", [0.3, 0.75, 0.99])
def test_a_database_that_is_cut_short_gives_up_every_whole_reply(tmp_path, length, kept):
    store, made = Store(), {}
    for n in range(40 if length > 4096 else 400):
        text = f"Start {n}. {'x' * length} End {n}."
        made[str(n)] = store.add({**REPLY, "key": str(n), "text": text})
    sql("PRAGMA wal_checkpoint(TRUNCATE)")
    data = (store.folder / "cache.db").read_bytes()
    data = data[: int(kept * len(data)) // 4096 * 4096]
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut/cache.db").write_bytes(data)
    saved = tmp_path / "saved.jsonl"
    assert main(["cache", "export", str(saved), "--cache", str(tmp_path / "cut")]) == 1
    ends = {n for n in made if f"Start {n}.".encode() in data and f"End {n}.".encode() in data}
    assert len(ends) > 3
    assert records.load(saved) == {n: made[n] for n in ends}


def unprivileged(*words):
    """Run fsra where file permissions hold, which they do not for root."""
    limits = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    start = [*limits, *FSRA] if os.geteuid() == 0 else FSRA
    return subprocess.run([*start, *map(str, words)], capture_output=True, text=True, check=False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs read-only folders")
@pytest.mark.parametrize("in_the_log", [False, True])
def test_a_read_only_cache_replays_and_exports(live, server, tmp_path, in_the_log):
    lab = live()
    actions = lab.run("cryptotrade", regimes="bull").one().actions
    if not in_the_log:
        sql("PRAGMA wal_checkpoint(TRUNCATE)")
    frozen = tmp_path / "frozen"
    frozen.mkdir()
    for name in ["cache.db", "cache.db-wal"] if in_the_log else ["cache.db"]:
        Path(shutil.copy(lab.client.store.folder / name, frozen)).chmod(0o444)
    frozen.chmod(0o555)
    words = ["run", "cryptotrade", "--model", "fake", "--cache", frozen, "--json"]
    replayed = unprivileged(*words, "--regime", "bull")
    assert replayed.returncode == 0, replayed.stderr
    assert json.dumps(actions) in json.dumps(json.loads(replayed.stdout))
    exported = unprivileged("cache", "export", tmp_path / "all.jsonl", "--cache", frozen)
    assert (exported.returncode, len(records.load(tmp_path / "all.jsonl"))) == (0, 33)
    refused = unprivileged(*words, "--regime", "bear", "--base-url", server.url)
    assert (refused.returncode, "read-only" in refused.stderr) == (1, True)
    assert len(server.requests) == 32


def test_a_file_that_is_no_database_is_left_as_it_is(live, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/cache.db").write_text("Not a database. " * 100)
    with pytest.raises(CacheError, match="corrupt"):
        live().run("news_only")
    assert (tmp_path / "cache/cache.db").read_text() == "Not a database. " * 100


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk_is_explained_and_loses_no_reply(live, server):
    words = f"run fs_reasoning --model fake --base-url {server.url} --concurrency 2".split()
    limited = ["bash", "-c", 'ulimit -f 900; exec "$@"', "-", *FSRA, *words]
    result = subprocess.run(limited, capture_output=True, text=True, check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    assert "disk may be full" in result.stderr, result.stderr
    bought = len(server.requests)
    assert bought > 5
    live().run("fs_reasoning")
    assert len(server.prompts) == len(set(server.prompts))
    assert not list((Store().folder / "rescued").iterdir())


def test_a_reply_may_be_rescued_while_another_is_looked_up(monkeypatch):
    store = Store()
    paid = {"kind": "similarity", "key": "a" * 64, "model": "m", "values": [0.5]}

    def full(*_):
        try:
            raise OSError(28, "No space left on device")
        finally:  # as diskcache does, where SQLite has rolled back by itself
            raise sqlite3.OperationalError("cannot rollback - no transaction is active")

    def meanwhile(key):
        with pytest.raises(CacheError, match="disk may be full"):
            store.add_paid(paid)

    monkeypatch.setattr("diskcache.Cache.add", full)
    monkeypatch.setattr(store, "working", meanwhile)
    assert (store.get("b" * 64), store.get("a" * 64)) == (None, paid)


@pytest.mark.parametrize("room_elsewhere", [True, False])
def test_a_reply_that_the_cache_s_disk_cannot_take_is_kept_elsewhere(
    ask, server, tmp_path, monkeypatch, capsys, room_elsewhere
):
    def full(*_):
        raise OSError(28, "No space left on device")

    def fill_the_disk(body, _):
        monkeypatch.setattr("diskcache.Cache.add", full)
        (Store().folder / "rescued").touch()  # so that nothing can be written below it
        return completion(body, "Paid for.")

    if room_elsewhere:
        (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    server.respond = fill_the_disk
    with pytest.warns(UserWarning, match="fsra cache import"), pytest.raises(CacheError):
        ask()
    saved = [path.read_text() for path in tmp_path.glob("temp/*/*.jsonl")]
    (line,) = saved or re.findall(r'{"check".*', capsys.readouterr().err)
    assert bool(saved) == room_elsewhere
    assert records.decode(line)["text"] == "Paid for."


def test_damaged_recordings_are_an_error_and_not_a_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("FSRA_RECORDINGS", str(tmp_path))
    (tmp_path / "a.jsonl").write_text('{"format": 2}\n')
    with pytest.raises(CacheError, match=r"line 1 .* newer fsra"):
        replay()


def test_files_of_format_1_still_open(tmp_path, monkeypatch):
    """These fixtures never change. A new format adds a folder beside them."""
    old = FIXTURES / "format_1"
    manifest = json.loads((old / "manifest.json").read_text())
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old/cache.db")) as database:
        database.executescript((old / "working_cache.sql").read_text())
    for recordings, cache in ((old, tmp_path / "empty"), (tmp_path / "none", tmp_path / "old")):
        monkeypatch.setenv("FSRA_RECORDINGS", str(recordings))
        lab = fsra.Lab(old / "study.toml", old / "model.toml", cache=cache)
        run = lab.run("cryptotrade").one()
        assert run.actions == manifest["actions"]
        assert all(run.manifest[part] == manifest[part] for part in ("labels", "settings", "data"))
        assert len(lab.run("lstm").runs) == 3


def test_similarities_of_format_1_still_open(monkeypatch):
    monkeypatch.setenv("FSRA_RECORDINGS", str(FIXTURES / "format_1/memory"))
    run = fsra.Lab("sample").run("investorbench:no_memory", regimes="bull").one()
    assert run.actions == [1, -1, -1, 1, 1, -1, 1, -1]
