"""One run of each kind of strategy, in calls that every release takes.

Run it in a checkout of a release, with a folder as its argument, to store what that release keeps:
its cache, and the actions and keys that it gave. The replies come from the stand-in server.
"""

import json
import sqlite3
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from fake_server import FakeServer, completion, scripted

import fsra
from fsra.files import digest

AGENTS = ["fs_reasoning", "cryptotrade:no_news", "single_llm", "investorbench", "recall_probe"]


def runs(**options):
    """On three days of an asset whose name and prices the conventions write differently."""
    sample = fsra.load_study("sample").market("SYN")
    prices = [1.1 + price / 1e6 for price in sample.prices[-90:-80]]
    market = fsra.Market("EURUSD", sample.days[-90:-80], prices, news=sample.news, name="Euro")
    client, model = (
        fsra.Client(progress=False, **options),
        fsra.load_model("fake", embedder="other"),
    )
    return {
        f"{strategy} {protocol}": fsra.backtest(
            market, strategy, market.days[-4], protocol=protocol, model=model, client=client
        )
        for strategy in AGENTS
        for protocol in ("described", "released")
    }


def summary(run):
    return {"actions": run.actions, "requests": digest([call.request.key for call in run.calls])}


def _with_a_remark(body, number):
    text = scripted(body["messages"][0]["content"])
    remark = "\nAn action of 0.9 would be reckless." if "Action:" in text else ""
    return completion(body, f"[THINK]Hm.[/THINK]{text}{remark}")


if __name__ == "__main__":
    with FakeServer() as server, TemporaryDirectory() as cache:
        server.respond = _with_a_remark
        found = runs(base_url=server.url, cache=cache)
        rows = sqlite3.connect(Path(cache, "cache.db")).iterdump()
        Path(sys.argv[1], "cache.sql").write_text("\n".join(rows) + "\n")
    kept = {name: summary(run) for name, run in found.items()}
    Path(sys.argv[1], "runs.json").write_text(json.dumps(kept, indent=1) + "\n")
