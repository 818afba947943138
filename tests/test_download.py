"""Downloads, from a mirror and from a local server with a git repository in place of GitHub."""

import hashlib
import os
import random
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PureWindowsPath

import pytest

import fsra
from fsra import paths
from fsra.cli import main
from fsra.data import download
from fsra.errors import DataUnavailable, RateLimited

NAME, CONTENT = "owner/repository/commit/data/a.csv", b"date,open\n" * 1000


@pytest.fixture
def mirror(server, monkeypatch, tmp_path):
    """Serves the answers in its list, and then the file."""
    monkeypatch.setattr(download, "registry", lambda: {NAME: hashlib.sha256(CONTENT).hexdigest()})
    monkeypatch.setenv("FSRA_DOWNLOADS", str(tmp_path / "downloads"))
    monkeypatch.setenv("FSRA_DATA_MIRROR", f"{server.root}/")
    server.answers, server.asked = [], []

    def get(path):
        server.asked.append(path)
        return server.answers.pop(0) if server.answers else (200, CONTENT)

    server.get = get
    return server


HALF = (200, CONTENT[:5000], {"Content-Length": len(CONTENT), "Connection": "close"})


def test_a_file_is_downloaded_once_with_progress(mirror, capsys):
    download.fetch_all([NAME, NAME])
    assert download.fetch(NAME).read_bytes() == CONTENT
    assert mirror.asked == [f"/{NAME}"]
    assert "1/1 files" in capsys.readouterr().err


@pytest.mark.parametrize(
    "fault", [(429, b"", {"Retry-After": "0"}), (503, b""), (200, b"<html>"), HALF]
)
def test_a_passing_fault_is_retried(mirror, fault):
    mirror.answers = [fault, fault]
    assert download.fetch(NAME).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("fault", "cause"), [((404, b""), "HTTP 404"), ((200, b"x"), "SHA-256"), (HALF, "connection")]
)
def test_a_bad_download_leaves_nothing(mirror, fault, cause):
    mirror.answers = [fault] * 10
    with pytest.raises(DataUnavailable, match=f"{cause}.*FSRA_DATA_MIRROR"):
        download.fetch(NAME)
    assert not [path for path in paths.downloads().rglob("*") if path.is_file()]


def test_a_damaged_copy_is_reported_and_replaced(mirror):
    download.fetch(NAME).write_bytes(CONTENT[:-1])
    assert main(["data", "verify"]) == 1
    assert download.fetch(NAME).read_bytes() == CONTENT
    assert main(["data", "verify"]) == 0


def test_a_folder_is_a_mirror_and_is_checked_too(mirror, monkeypatch, tmp_path):
    monkeypatch.setenv("FSRA_DATA_MIRROR", str(tmp_path))
    (tmp_path / NAME).parent.mkdir(parents=True)
    (tmp_path / NAME).write_bytes(b"Wrong")
    with pytest.raises(DataUnavailable, match="SHA-256"):
        download.fetch(NAME)
    (tmp_path / NAME).write_bytes(CONTENT)
    assert download.fetch(NAME).read_bytes() == CONTENT


def test_after_a_rate_limit_the_sample_is_not_run_instead(server, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("FSRA_DOWNLOADS", str(tmp_path / "downloads"))
    monkeypatch.setenv("FSRA_DATA_MIRROR", server.root)
    server.get = lambda path: (429, b"")
    assert main(["reproduce", "03"]) == 1
    assert "rate limit" in capsys.readouterr().err
    assert not paths.figures().exists()


@pytest.mark.parametrize(
    ("path", "long"),
    [
        (r"C:\Users\me", r"\\?\C:\Users\me"),
        (r"\\host\share\me", r"\\?\UNC\host\share\me"),
        (r"\\?\C:\me", r"\\?\C:\me"),
    ],
)
def test_windows_paths_may_be_long(path, long):
    assert paths.past_windows_limit(PureWindowsPath(path)) == long


@pytest.mark.paper_data
def test_a_run_downloads_only_what_it_needs(monkeypatch, tmp_path):
    monkeypatch.setenv("FSRA_DATA_MIRROR", str(paths.downloads()))
    monkeypatch.setenv("FSRA_DOWNLOADS", str(tmp_path / "new"))
    fsra.Lab("fsra").run("sma", "SOL")
    assert sorted(p.name for p in (tmp_path / "new").rglob("*.*")) == [
        "Solana_31_10_2023-22_07_2024.csv",
        "solana.csv",
    ]


rng = random.Random(0)

FILES = {f"data/news [a]/{n}.json": rng.randbytes(300).hex().encode() + b"\n" for n in range(700)}


def git(folder, *words):
    who = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(["git", "-C", folder, *who, *words], stderr=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):

    if not shutil.which("git"):
        pytest.skip("needs git")
    folder = tmp_path_factory.mktemp("hub") / "owner/name.git"
    for name, content in {**FILES, "weights.bin": rng.randbytes(3_000_000)}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    git(folder, "init")
    git(folder, "config", "uploadpack.allowFilter", "true")
    git(folder, "add", ".")
    git(folder, "commit", "--message", "Add")
    return folder


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub = self.server
        hub.asked.append(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers, content = self.answer(body)
        status, content = hub.spoil(self.path, content)
        hub.sent += len(content)
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def answer(self, body):
        folder = self.server.repository
        path, _, query = self.path.partition("?")
        if "/tar.gz/" in path:
            return [], git(folder, "archive", "--format=tar.gz", "--prefix=top/", "HEAD")
        request = {
            "GIT_PROJECT_ROOT": str(folder.parent.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        answer = subprocess.check_output(
            ["git", "http-backend"], input=body, env=os.environ | request
        )
        head, _, content = answer.partition(b"\r\n\r\n")
        return [line.split(": ", 1) for line in head.decode().splitlines()], content


@pytest.fixture
def hub(repository, monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.repository, hub.asked, hub.sent = repository, [], 0
        hub.spoil = lambda path, content: (200, content)
        sha = git(repository, "rev-parse", "HEAD").decode().strip()
        hub.sums = {
            f"owner/name/{sha}/{n}": hashlib.sha256(c).hexdigest() for n, c in FILES.items()
        }
        monkeypatch.setattr(download, "registry", lambda: hub.sums)
        for name in ("GITHUB", "ARCHIVES", "REPOSITORIES"):
            monkeypatch.setattr(download, name, f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.delenv("FSRA_DATA_MIRROR", raising=False)
        monkeypatch.setenv("FSRA_DOWNLOADS", str(tmp_path / "downloads"))
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(download, "LARGE", {"owner/name"})


def kept():
    return sorted(path.read_bytes() for path in paths.downloads().rglob("*") if path.is_file())


def test_an_archive_gives_every_pinned_file_in_one_request(hub, capsys):
    download.fetch_all(list(hub.sums)[:20])
    download.fetch_all(hub.sums)
    assert (len(hub.asked), kept()) == (1, sorted(FILES.values()))
    assert "700/700 files" in capsys.readouterr().err


def test_git_gives_only_the_pinned_files_of_a_large_tree(hub, large, monkeypatch, tmp_path):
    (tmp_path / "gitconfig").write_text("[core]\nautocrlf = true\n")  # as on Windows
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    download.fetch_all(hub.sums)
    assert kept() == sorted(FILES.values())
    assert len(hub.asked) <= 12
    assert hub.sent < 1_000_000


def test_without_git_the_archive_serves(hub, large, monkeypatch):
    monkeypatch.setattr(download.shutil, "which", lambda _: None)
    download.fetch_all(hub.sums)
    assert (len(hub.asked), len(kept())) == (1, 700)


def test_a_broken_archive_is_finished_through_git(hub):
    hub.spoil = lambda path, content: (200, content[:100_000] if "tar.gz" in path else content)
    download.fetch_all(hub.sums)
    assert kept() == sorted(FILES.values())


def test_a_rate_limit_is_named_and_not_pressed(hub):
    hub.spoil = lambda *_: (429, b"")
    with pytest.raises(RateLimited, match="rate limit"):
        download.fetch_all(hub.sums)
    assert len(hub.asked) == 1


def test_a_download_resumes_after_a_rate_limit(hub, large):
    hub.spoil = lambda _, content: (429, b"") if kept() else (200, content)
    with pytest.raises(RateLimited):
        download.fetch_all(hub.sums)
    assert len(kept()) == download.FILES_AT_ONCE
    hub.spoil = lambda _, content: (200, content)
    first, hub.sent = hub.sent, 0
    download.fetch_all(hub.sums)
    assert kept() == sorted(FILES.values())
    assert hub.sent < 1.5 * first  # 400 files after 300, and not all 700


def test_a_file_with_another_sum_is_never_kept(hub):
    hub.sums.update(dict.fromkeys(list(hub.sums)[:20], "0" * 64))
    with pytest.raises(DataUnavailable, match="lacks some pinned files"):
        download.fetch_all(hub.sums)
    assert len(kept()) == 680
