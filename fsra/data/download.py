"""Fetch pinned third-party files on demand. A file is used only if its SHA-256 matches.

A few files are downloaded one by one, with retries. GitHub limits anonymous requests, so many
files of one commit come together: from its archive in one request, or through a git fetch of just
those files. Each file is kept as it arrives, so the same command resumes.
"""

import os
import re
import shutil
import subprocess
import tarfile
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from fsra import paths, progress
from fsra.errors import DataUnavailable, RateLimited
from fsra.files import MOST_BYTES, checksum, write_bytes

GITHUB = "https://raw.githubusercontent.com"
ARCHIVES = "https://codeload.github.com"
REPOSITORIES = "https://github.com"
LARGE = {"Persdre/FS-ReasoningAgent"}  # its archive has over 249 MB, of which 17 are wanted
FILES_AT_ONCE = 300  # through git; an interruption loses one such part at most
ATTEMPTS = 6
FIRST_PAUSE = 1.0
MOST_SINGLY = 8  # for more files than this, all of a repository's are fetched together
_GIT_SETTINGS = (
    *("core.sparseCheckout=true", "core.sparseCheckoutCone=false", "core.longpaths=true"),
    *("http.lowSpeedLimit=1", "http.lowSpeedTime=60"),  # gives up on a minute of silence
)
_CURE = (
    "Check the connection and the disk, then run again to resume, or set FSRA_DATA_MIRROR to a "
    "folder or URL that has the files."
)

_Files = Iterator[tuple[str, bytes]]


class _Failure(Exception):
    """This way of getting the files did not work. The message says why."""


@cache
def registry() -> dict[str, str]:
    """The checksum of every pinned file, by owner/repository/commit/path."""
    sums: dict[str, str] = {}
    for listing in sorted((paths.DATA / "checksums").glob("*.sha256")):
        folder = listing.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        sums |= {f"{folder}/{name}": own for name, own in read_sums(listing).items()}
    return sums


def read_sums(listing: Path) -> dict[str, str]:
    """Each file's checksum by its name, from a listing as `sha256sum` writes it."""
    lines = (line.partition("  ") for line in listing.read_text(encoding="utf-8").splitlines())
    return {name: own for own, _, name in lines if name}


def is_intact(path: Path, expected: str) -> bool:
    """Whether a file is there, and has the `expected` SHA-256."""
    return path.is_file() and checksum(path.read_bytes()) == expected


def fetch(name: str) -> Path:
    """The local copy of a pinned file, downloaded first if it is absent or damaged."""
    if name not in registry():
        raise DataUnavailable(f"{name} is not a pinned file. Check its path in the study file.")
    if not is_intact(path := paths.downloads() / name, registry()[name]):
        _download(name)
    return path


def fetch_all(names: Iterable[str]) -> None:
    """Fetch those that are absent or damaged. Each is kept as it arrives, so a rerun resumes."""
    wanted = _missing(names)
    if not os.environ.get("FSRA_DATA_MIRROR"):
        for (owner, name, sha), count in Counter(tuple(n.split("/")[:3]) for n in wanted).items():
            if count > MOST_SINGLY:
                _fetch_together(f"{owner}/{name}", sha)
        wanted = _missing(wanted)
    if wanted:
        _download(wanted[0])  # no progress is shown for a source that is not there
        with progress.bar("Downloading", len(wanted), "files") as bar:
            for name in wanted:
                fetch(name)
                bar.update()


def _missing(names: Iterable[str]) -> list[str]:
    folder, sums = paths.downloads(), registry()
    return [name for name in dict.fromkeys(names) if not is_intact(folder / name, sums[name])]


def _fetch_together(repository: str, sha: str) -> None:
    """All of a commit's missing files, by the cheapest way that works."""
    folder = f"{repository}/{sha}/"
    missing = _missing(name for name in registry() if name.startswith(folder))
    sums = {name.removeprefix(folder): registry()[name] for name in missing}
    ways = [_from_archive, _from_git] if shutil.which("git") else [_from_archive]
    problem = "it lacks some pinned files"
    with progress.bar(f"Downloading {repository}", len(sums), "files") as bar:
        for way in reversed(ways) if repository in LARGE else ways:
            try:
                for path, content in way(repository, sha, set(sums)):
                    if checksum(content) == sums.get(path):
                        write_bytes(paths.downloads() / folder / path, content)
                        del sums[path]
                        bar.update()
            except _Failure as failure:
                problem = str(failure)
            if re.search(r"(HTTP|error:) 429", problem):
                raise _rate_limited("GitHub")
            if len(sums) <= MOST_SINGLY:
                return
    raise DataUnavailable(f"Cannot get {repository} from GitHub: {problem}. {_CURE}")


def _rate_limited(source: str) -> RateLimited:
    return RateLimited(
        f"The download reached the rate limit of {source} (HTTP 429), which can last half an "
        "hour. The files so far are kept: run the same command later to resume, or set "
        "FSRA_DATA_MIRROR to a folder or URL that has the files."
    )


@cache
def _pooch() -> ModuleType:
    with warnings.catch_warnings(action="ignore"):  # in Jupyter, its tqdm asks for ipywidgets
        return import_module("pooch")


def _download(name: str) -> None:
    """pooch checks a temporary file, and only then moves it into place."""
    from tenacity import Retrying

    pooch = _pooch()
    pooch.get_logger().setLevel("ERROR")
    source = os.environ.get("FSRA_DATA_MIRROR") or GITHUB
    remote = source.startswith(("http://", "https://"))
    url, target = f"{source.rstrip('/')}/{name}", paths.downloads() / name
    downloader = pooch.HTTPDownloader(timeout=(10, 60), chunk_size=2**16) if remote else _copy
    retrieve = partial(pooch.retrieve, fname=target.name, path=target.parent, downloader=downloader)
    try:
        Retrying(retry=lambda state: remote and _may_pass(state), wait=_pause)(
            retrieve, url, registry()[name]
        )
        return
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status == 429:
            raise _rate_limited(source) from None
        cause = f"HTTP {status}" if status else error.strerror or "the connection failed"
    except ValueError:
        cause = "its SHA-256 is not the pinned one"
    raise DataUnavailable(f"Cannot get {name.split('/', 3)[-1]} from {source}: {cause}. {_CURE}")


def _may_pass(state: Any) -> bool:
    error = state.outcome.exception()
    if (response := getattr(error, "response", None)) is None:  # offline users should hear soon
        return isinstance(error, OSError | ValueError) and state.attempt_number < 3
    is_busy = response.status_code == 429 or response.status_code >= 500
    return is_busy and state.attempt_number < ATTEMPTS


def _pause(state: Any) -> float:
    response = getattr(state.outcome.exception(), "response", None)
    asked = "" if response is None else response.headers.get("Retry-After", "")
    backoff = FIRST_PAUSE * 2.0 ** (state.attempt_number - 1)
    return min(float(asked), 120) if asked.isdigit() else backoff


def _copy(url: str, output: str, _: Any) -> None:
    shutil.copyfile(Path(url.removeprefix("file://")).expanduser(), output)


def _from_archive(repository: str, sha: str, wanted: set[str]) -> _Files:
    """Each wanted path with its content, as the archive arrives. Nothing is unpacked to disk."""
    import requests
    from urllib3.exceptions import HTTPError

    url = f"{ARCHIVES}/{repository}/tar.gz/{sha}"
    try:
        with requests.get(url, stream=True, timeout=(10, 60)) as response:
            if not response.ok:
                raise _Failure(f"HTTP {response.status_code}")
            with tarfile.open(fileobj=response.raw, mode="r|gz") as archive:
                for member in archive:
                    path = member.name.partition("/")[2]  # below the one folder at the top
                    usable = path in wanted and member.isfile() and member.size <= MOST_BYTES
                    if usable and (content := archive.extractfile(member)):
                        yield path, content.read()
                        wanted.remove(path)
                    if not wanted:
                        return
    except (OSError, EOFError, HTTPError, tarfile.TarError):
        raise _Failure("the connection failed") from None


def _from_git(repository: str, sha: str, wanted: set[str]) -> _Files:
    """The same, from a fetch with no file contents and a checkout of only the wanted paths."""
    with TemporaryDirectory(prefix="fsra-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        _git(folder, "init", "--template=")
        _git(folder, "remote", "add", "origin", f"{REPOSITORIES}/{repository}.git")
        _git(folder, "fetch", "--depth=1", "--filter=blob:none", "--no-tags", "origin", sha)
        info = folder / ".git" / "info"
        info.mkdir(exist_ok=True)
        (info / "attributes").write_bytes(b"* -text -filter -ident\n")  # the sums are of raw bytes
        ordered = sorted(wanted)
        for start in range(0, len(ordered), FILES_AT_ONCE):
            part = ordered[start : start + FILES_AT_ONCE]
            patterns = (re.sub(r"([\[\]*?\\])", r"\\\1", path) for path in part)
            (info / "sparse-checkout").write_bytes("".join(f"/{p}\n" for p in patterns).encode())
            _git(folder, "read-tree", "--reset", "-u", sha)
            for path in part:
                if (folder / path).is_file():
                    yield path, (folder / path).read_bytes()


def _git(folder: Path, *words: str) -> None:
    flags = [word for setting in _GIT_SETTINGS for word in ("-c", setting)]
    # Under a git hook, these would point at the user's own repository.
    inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    result = subprocess.run(
        ["git", *flags, *words],
        cwd=folder,
        env={**environment, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
        capture_output=True,
    )
    if result.returncode:
        raise _Failure(
            f"git said: {' '.join(result.stderr.decode(errors='replace').split())[:400]}"
        )
