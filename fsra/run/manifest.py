"""What it takes to trace a result back: versions, hashes, settings, and usage by role."""

import json
import platform
import subprocess
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any, TypedDict

from fsra import paths
from fsra.agents.trader import Call
from fsra.errors import InputError, option, warn
from fsra.files import digest, write_text
from fsra.market import Market, Window
from fsra.run.identity import Labels
from fsra.run.run import Run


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
    """The commit of the kit's clone, or None if it is no clone."""
    return _git("rev-parse", "HEAD")


def current_commit() -> str | None:
    """The clone's commit, with "-modified" if the package differs, or the one pip installed."""
    if here := commit_here():
        return f"{here}-modified" if _git("status", "--porcelain", "--", "fsra") else here
    origin = json.loads(distribution("fsra").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


FORMAT = 1


class Sent(TypedDict):
    """To which kind of server a call went, and the parameters that it accepted."""

    server: str | None
    settings: dict[str, Any] | None


class RoleUsage(TypedDict):
    """What one role's calls took, over a whole run."""

    calls: int
    bought_now: int
    input_tokens: int
    output_tokens: int
    cost: float | None  # USD when they were made, or None if unknown
    cut: int
    withheld: int
    dropped_articles: int
    dropped_chars: int
    sent: list[Sent]


@cache
def versions() -> dict[str, str]:
    """Those of Python, the kit and its main libraries, with the kit's commit if it is known."""
    packages = {name: version(name) for name in ("fsra", "numpy", "openai", "pandas")}
    found = {"python": platform.python_version(), **packages}
    if commit := current_commit():
        found["commit"] = commit
    return found


def data_digests(market: Market, windows: Sequence[Window], with_text: bool) -> dict[str, str]:
    """Hashes of the data as read, so that the layout of the files makes no difference."""
    if not with_text:
        return {"prices": market.price_digest}
    days = market.news_days(*windows)
    filings = [(str(filing.day), filing.period, filing.text) for filing in market.filings]
    return {
        **({"filings": digest(filings)} if filings else {}),
        "prices": market.price_digest,
        "statistics": market.statistics_digest,
        "news": digest([[(a.title, a.body) for a in market.news.get(day, ())] for day in days]),
    }


def usage_by_role(calls: Sequence[Call], bought: Collection[str]) -> dict[str, RoleUsage]:
    """What each role's calls took. `bought` has the keys of those that were paid for just now."""
    roles: dict[str, list[Call]] = {}
    for call in calls:
        roles.setdefault(call.role, []).append(call)
    return {role: _usage(own, bought) for role, own in roles.items()}


def _usage(calls: Sequence[Call], bought: Collection[str]) -> RoleUsage:
    replies = [call.reply for call in calls]
    costs = [call.reply.cost(call.request.model) for call in calls]
    sent: list[Sent] = []
    for reply in replies:
        how = Sent(server=reply.provenance.get("server"), settings=reply.provenance.get("sent"))
        if how not in sent:
            sent.append(how)
    return {
        "calls": len(calls),
        "bought_now": sum(call.request.key in bought for call in calls),
        "input_tokens": sum(reply.usage.get("prompt_tokens", 0) for reply in replies),
        "output_tokens": sum(reply.usage.get("completion_tokens", 0) for reply in replies),
        "cost": None if None in costs else sum(filter(None, costs)),
        "cut": sum(reply.finish_reason == "length" for reply in replies),
        "withheld": sum(not reply.answer for reply in replies),
        "dropped_articles": sum(call.dropped_articles for call in calls),
        "dropped_chars": sum(call.dropped_chars for call in calls),
        "sent": sent,
    }


def describe(labels: Labels, settings: Mapping[str, Any], **parts: Any) -> dict[str, Any]:
    """A run's manifest, with further `parts` such as its data's hashes."""
    return {
        "format": FORMAT,
        "versions": versions(),
        "labels": labels.stored(),
        "settings": settings,
        **parts,
    }


def save(run: Run, folder: Path) -> Path:
    """Write a run's manifest with its actions, under a name that only the same run shares."""
    labels = run.labels
    manifest = run.manifest
    unique = digest([manifest["labels"], manifest["settings"], manifest["data"]])[:8]
    stem = paths.slug(labels.asset, labels.regime, labels.strategy, labels.variant, labels.model)
    path = folder / f"{stem}_{unique}.json"
    outcome = {"actions": run.actions, **({"notes": run.notes} if run.notes else {})}
    try:
        write_text(path, json.dumps({**manifest, **outcome}, indent=1) + "\n")
    except InputError:  # a replay from a read-only cache must still give its result
        warn(
            f"Manifests were not saved, since {folder} is full or read-only. Give {option('out')}."
        )
    return path
