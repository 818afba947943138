"""Get many files of one commit in a few requests: from its archive, or through git."""

import os
import re
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fsra.files import MOST_BYTES

ARCHIVES = "https://codeload.github.com"
REPOSITORIES = "https://github.com"
LARGE = {"Persdre/FS-ReasoningAgent"}  # its archive has over 249 MB, of which 17 are wanted
FILES_AT_ONCE = 300  # through git; an interruption loses one such part at most

Files = Iterator[tuple[str, bytes]]


class Commit(NamedTuple):
    repository: str  # as owner/name
    sha: str


class Failure(Exception):
    """This way of getting the files did not work. The message says why."""

    @property
    def rate_limited(self) -> bool:
        return bool(re.search(r"(HTTP|error:) 429", str(self)))


def ways_to(commit: Commit) -> list[Callable[[Commit, set[str]], Files]]:
    """The ways to get a commit's files, with the cheapest first."""
    if not shutil.which("git"):
        return [from_archive]
    return [from_git, from_archive] if commit.repository in LARGE else [from_archive, from_git]


def from_archive(commit: Commit, wanted: set[str]) -> Files:
    """Each wanted path with its content, as the archive arrives. Nothing is unpacked to disk."""
    import requests
    from urllib3.exceptions import HTTPError

    url = f"{ARCHIVES}/{commit.repository}/tar.gz/{commit.sha}"
    try:
        with requests.get(url, stream=True, timeout=(10, 60)) as response:
            if not response.ok:
                raise Failure(f"HTTP {response.status_code}")
            with tarfile.open(fileobj=response.raw, mode="r|gz") as archive:
                yield from _members(archive, set(wanted))
    except (OSError, EOFError, HTTPError, tarfile.TarError):
        raise Failure("the connection failed") from None


def _members(archive: tarfile.TarFile, wanted: set[str]) -> Files:
    for member in archive:
        path = member.name.partition("/")[2]  # below the one folder at the top
        usable = path in wanted and member.isfile() and member.size <= MOST_BYTES
        if usable and (content := archive.extractfile(member)):
            yield path, content.read()
            wanted.remove(path)
        if not wanted:
            return


def from_git(commit: Commit, wanted: set[str]) -> Files:
    """The same, from a fetch with no file contents and a checkout of only the wanted paths."""
    with TemporaryDirectory(prefix="fsra-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        _git(folder, "init", "--template=")
        _git(folder, "remote", "add", "origin", f"{REPOSITORIES}/{commit.repository}.git")
        _git(folder, "fetch", "--depth=1", "--filter=blob:none", "--no-tags", "origin", commit.sha)
        info = folder / ".git" / "info"
        info.mkdir(exist_ok=True)
        (info / "attributes").write_bytes(b"* -text -filter -ident\n")  # the sums are of raw bytes
        ordered = sorted(wanted)
        for start in range(0, len(ordered), FILES_AT_ONCE):
            part = ordered[start : start + FILES_AT_ONCE]
            patterns = (re.sub(r"([\[\]*?\\])", r"\\\1", path) for path in part)
            (info / "sparse-checkout").write_bytes("".join(f"/{p}\n" for p in patterns).encode())
            _git(folder, "read-tree", "--reset", "-u", commit.sha)
            for path in part:
                if (folder / path).is_file():
                    yield path, (folder / path).read_bytes()


def _git(folder: Path, *words: str) -> None:
    settings = {
        "core.sparseCheckout": "true",
        "core.sparseCheckoutCone": "false",
        "core.longpaths": "true",
        "http.lowSpeedLimit": "1",  # with the next, gives up on a minute of silence
        "http.lowSpeedTime": "60",
    }
    flags = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
    # Under a git hook, these would point at the user's own repository.
    inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    result = subprocess.run(
        ["git", *flags, *words],
        cwd=folder,
        env={**environment, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
        capture_output=True,
        check=False,
    )
    if result.returncode:
        raise Failure(f"git said: {' '.join(result.stderr.decode(errors='replace').split())[:400]}")
