"""What it takes to trace a result back: versions, hashes, settings, and usage by role."""

import json
import platform
import subprocess
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.agents.trader import Call
from fsra.errors import InputError, option, warn
from fsra.files import digest, write_text
from fsra.market import Market, Window
from fsra.run.identity import Labels
from fsra.run.run import Run

FORMAT = 1


def _git(*words: str) -> str:
    """What git prints in the kit's clone. Nothing if this is none, or git is absent or fails."""
    command = ["git", "--no-optional-locks", "-C", str(paths.ROOT), *words]
    with suppress(OSError, subprocess.CalledProcessError):
        if (paths.ROOT / ".git").exists():
            return subprocess.run(command, capture_output=True, check=True).stdout.decode().strip()
    return ""


def current_commit() -> str | None:
    """The clone's commit, with "-modified" if the package differs, or the one pip installed."""
    if here := _git("rev-parse", "HEAD"):
        return f"{here}-modified" if _git("status", "--porcelain", "--", "fsra") else here
    origin = json.loads(distribution("fsra").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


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


def usage_by_role(calls: Sequence[Call], bought: Collection[str]) -> dict[str, dict[str, Any]]:
    """What each role's calls took. `bought` has the keys of those that were paid for just now.

    `cost` is in USD when they were made, or None if unknown. `sent` lists each kind of server that
    answered, with the parameters that it accepted.
    """
    by_role: dict[str, list[Call]] = {}
    for call in calls:
        by_role.setdefault(call.role, []).append(call)
    return {role: _usage(own, bought) for role, own in by_role.items()}


def _usage(calls: Sequence[Call], bought: Collection[str]) -> dict[str, Any]:
    replies = [call.reply for call in calls]
    costs = [call.reply.cost(call.request.model) for call in calls]
    sent: list[dict[str, Any]] = []
    for reply in replies:
        how = {"server": reply.provenance.get("server"), "settings": reply.provenance.get("sent")}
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
    head = {"format": FORMAT, "versions": versions(), "labels": labels.stored()}
    return {**head, "settings": settings, **parts}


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
