"""Fetch pinned third-party files on demand. A file is used only if its SHA-256 matches."""

from __future__ import annotations

import hashlib
import os
import shutil
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from fsra import paths, progress
from fsra.data import bulk
from fsra.errors import DataUnavailable, RateLimited
from fsra.files import write_bytes

if TYPE_CHECKING:
    from tenacity import RetryCallState

GITHUB = "https://raw.githubusercontent.com"
ATTEMPTS = 6
FIRST_PAUSE = 1.0
MOST_SINGLY = 8  # for more files than this, all of a repository's are fetched together
_CURE = (
    "Check the connection and the disk, then run again to resume, or set FSRA_DATA_MIRROR to a "
    "folder or URL that has the files."
)


@cache
def registry() -> dict[str, str]:
    """The checksum of every pinned file, by owner/repository/commit/path."""
    sums: dict[str, str] = {}
    for listing in sorted((paths.DATA / "checksums").glob("*.sha256")):
        folder = listing.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        sums |= {f"{folder}/{name}": checksum for name, checksum in read_sums(listing).items()}
    return sums


def read_sums(listing: Path) -> dict[str, str]:
    lines = (line.partition("  ") for line in listing.read_text(encoding="utf-8").splitlines())
    return {name: checksum for checksum, _, name in lines if name}


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def is_intact(name: str) -> bool:
    path = paths.downloads() / name
    return path.is_file() and sha256(path) == registry()[name]


def fetch(name: str) -> Path:
    """The local copy of a pinned file, downloaded first if it is absent or damaged."""
    if name not in registry():
        raise DataUnavailable(f"{name} is not a pinned file. Check its path in the study file.")
    if not is_intact(name):
        _download(name)
    return paths.downloads() / name


def fetch_all(names: Iterable[str]) -> None:
    """Fetch those that are absent or damaged. Each is kept as it arrives, so a rerun resumes."""
    wanted = _missing(names)
    if not os.environ.get("FSRA_DATA_MIRROR"):
        for commit, count in Counter(map(_commit_of, wanted)).items():
            if count > MOST_SINGLY:
                _fetch_together(commit)
        wanted = _missing(wanted)
    if wanted:
        _download(wanted[0])  # no progress is shown for a source that is not there
        with progress.bar("Downloading", len(wanted), "files") as bar:
            for name in wanted:
                fetch(name)
                bar.update()


def _missing(names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if not is_intact(name)]


def _commit_of(name: str) -> bulk.Commit:
    owner, repository, commit, _ = name.split("/", 3)
    return bulk.Commit(f"{owner}/{repository}", commit)


def _fetch_together(commit: bulk.Commit) -> None:
    """GitHub limits anonymous requests, so hundreds of files must not take one each."""
    folder = f"{commit.repository}/{commit.sha}/"
    missing = _missing(name for name in registry() if name.startswith(folder))
    sums = {name.removeprefix(folder): registry()[name] for name in missing}
    problem = "it lacks some pinned files"
    with progress.bar(f"Downloading {commit.repository}", len(sums), "files") as bar:
        for way in bulk.ways_to(commit):
            try:
                for path, content in way(commit, set(sums)):
                    if hashlib.sha256(content).hexdigest() == sums.get(path):
                        write_bytes(paths.downloads() / folder / path, content)
                        del sums[path]
                        bar.update()
            except bulk.Failure as failure:
                if failure.rate_limited:
                    raise _rate_limited("GitHub") from None
                problem = str(failure)
            if len(sums) <= MOST_SINGLY:
                return
    raise DataUnavailable(f"Cannot get {commit.repository} from GitHub: {problem}. {_CURE}")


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
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

    pooch = _pooch()
    pooch.get_logger().setLevel("ERROR")
    source = os.environ.get("FSRA_DATA_MIRROR") or GITHUB
    remote = source.startswith(("http://", "https://"))
    target = paths.downloads() / name
    downloader = pooch.HTTPDownloader(timeout=(10, 60), chunk_size=2**16) if remote else _copy
    retrying = Retrying(
        retry=retry_if_exception_type((OSError, ValueError)),
        stop=_used_up if remote else stop_after_attempt(1),
        wait=_pause,
        reraise=True,
    )
    try:
        # pooch checks a temporary file, and only then moves it into place.
        retrying(
            pooch.retrieve,
            f"{source.rstrip('/')}/{name}",
            known_hash=registry()[name],
            fname=target.name,
            path=target.parent,
            downloader=downloader,
        )
    except (OSError, ValueError) as error:
        if _status(error) == 429:
            raise _rate_limited(source) from None
        path = name.split("/", 3)[-1]
        raise DataUnavailable(
            f"Cannot get {path} from {source}: {_cause(error)}. {_CURE}"
        ) from None


def _copy(url: str, output: str, _: Any) -> None:
    shutil.copyfile(Path(url.removeprefix("file://")).expanduser(), output)


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _error(state: RetryCallState) -> Any:
    return state.outcome.exception() if state.outcome else None


def _used_up(state: RetryCallState) -> bool:
    status = _status(_error(state))
    if status is None:
        return state.attempt_number >= 3  # offline users should hear so within seconds
    passing = status == 429 or status >= 500
    return not passing or state.attempt_number >= ATTEMPTS


def _pause(state: RetryCallState) -> float:
    error = _error(state)
    asked = error.response.headers.get("Retry-After", "") if _status(error) else ""
    if asked.isdigit():
        return min(float(asked), 120)
    return FIRST_PAUSE * 2.0 ** (state.attempt_number - 1)


def _cause(error: Exception) -> str:
    if status := _status(error):
        return f"HTTP {status}"
    if isinstance(error, OSError):
        return error.strerror or "the connection failed"
    return "its SHA-256 is not the pinned one"
