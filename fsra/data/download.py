"""Fetch pinned third-party files on demand. A file is used only if its SHA-256 matches."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from fsra import paths, progress
from fsra.errors import DataUnavailable

GITHUB = "https://raw.githubusercontent.com"
ATTEMPTS = 6
FIRST_PAUSE = 1.0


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
    """One file at a time, because GitHub refuses bursts."""
    wanted = [name for name in dict.fromkeys(names) if not is_intact(name)]
    if wanted:
        _download(wanted[0])  # no progress is shown for a source that is not there
        with progress.bar("Downloading", len(wanted), "files") as bar:
            for name in wanted:
                fetch(name)
                bar.update()


def _download(name: str) -> None:
    import pooch

    pooch.get_logger().setLevel("ERROR")
    source = os.environ.get("FSRA_DATA_MIRROR") or GITHUB
    remote = source.startswith(("http://", "https://"))
    target = paths.downloads() / name
    for attempt in range(1, ATTEMPTS + 1):
        try:
            # pooch checks a temporary file, and only then moves it into place.
            pooch.retrieve(
                f"{source.rstrip('/')}/{name}",
                known_hash=registry()[name],
                fname=target.name,
                path=target.parent,
                downloader=pooch.HTTPDownloader(timeout=(10, 60), chunk_size=2**16)
                if remote
                else _copy,
            )
            return
        except (OSError, ValueError) as error:
            cause, pause = _diagnose(error, attempt)
            if not remote or pause is None or attempt == ATTEMPTS:
                raise DataUnavailable(
                    f"Cannot get {name.split('/', 3)[-1]} from {source}: {cause}. Check the "
                    "connection and the disk, or set FSRA_DATA_MIRROR to a folder or URL that has "
                    "the files."
                ) from None
            time.sleep(pause)


def _copy(url: str, output: str, _: Any) -> None:
    shutil.copyfile(Path(url.removeprefix("file://")).expanduser(), output)


def _diagnose(error: Exception, attempt: int) -> tuple[str, float | None]:
    """What went wrong, and how long to wait if it is worth trying again."""
    pause = FIRST_PAUSE * 2 ** (attempt - 1)
    response = getattr(error, "response", None)
    if response is not None:
        status, asked = response.status_code, response.headers.get("Retry-After", "")
        wait = min(float(asked), 120) if asked.isdigit() else pause
        return f"HTTP {status}", wait if status == 429 or status >= 500 else None
    # Offline users should hear so within seconds.
    again = pause if attempt < 3 else None
    if isinstance(error, OSError):
        return getattr(error, "strerror", None) or "the connection failed", again
    return "its SHA-256 is not the pinned one", again
