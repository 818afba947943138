"""Which commit of the kit is running, where that can be told."""

import json
import subprocess
from functools import cache
from importlib.metadata import distribution

from fsra import paths


def _git(*words: str) -> str | None:
    """What git prints in the kit's clone. None if this is no clone, or git is absent or fails."""
    if not (paths.ROOT / ".git").exists():
        return None
    try:
        command = ["git", "--no-optional-locks", "-C", str(paths.ROOT), *words]
        return subprocess.run(command, capture_output=True, check=True).stdout.decode().strip()
    except (OSError, subprocess.CalledProcessError):
        return None


@cache
def commit_here() -> str | None:
    return _git("rev-parse", "HEAD")


def commit() -> str | None:
    """The clone's commit, with "-modified" if the package differs, or the one pip installed."""
    if here := commit_here():
        return f"{here}-modified" if _git("status", "--porcelain", "--", "fsra") else here
    origin = json.loads(distribution("fsra").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")
