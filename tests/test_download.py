import hashlib
from pathlib import PureWindowsPath

import pytest

import fsra
from fsra import paths
from fsra.cli import main
from fsra.data import download
from fsra.errors import DataUnavailable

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
