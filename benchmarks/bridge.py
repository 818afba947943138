"""What the bridge adds to an outside agent's call: bought, and replayed.

One agent is run with its client pointed straight at the tests' stand-in server, and then through
the kit. The server answers at once, from a process of its own. On a busy machine, read CPU time.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from openai import OpenAI
from run import server

import fsra

DAYS, CALLS = 40, 5  # calls a day


def agent(client: OpenAI) -> Callable[[Any], float]:
    def decide(view: Any) -> float:
        for number in range(CALLS):
            prompt = f"{view.day} {number} {'word ' * 400}"
            client.chat.completions.create(
                model="fake", messages=[{"role": "user", "content": prompt}]
            )
        return 0.0

    return decide


def milliseconds(work: Callable[[], Any]) -> tuple[float, float]:
    """A call's share of the wall time and of this process's CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    scale = 1000 / (DAYS * CALLS)
    return (time.perf_counter() - wall) * scale, (time.process_time() - cpu) * scale


def main() -> None:
    market = fsra.load_study("sample").market("SYN")
    days = market.days[: DAYS + 1]
    with server(0) as url, tempfile.TemporaryDirectory() as cache:
        direct = agent(OpenAI(base_url=url, api_key="none"))
        direct(market.view(days[-1]))  # imports and connections are no part of a call
        base = milliseconds(lambda: [direct(market.view(day)) for day in days[:-1]])
        print(f"direct: {base[0]:.1f} ms a call, {base[1]:.1f} ms of CPU")
        fsra.bridge()
        run = partial(fsra.backtest, market, fsra.Outside(agent(OpenAI())), model="fake")
        live = fsra.Client(url, cache=cache, progress=False)
        run(*market.days[-2:], client=live)
        for name, client in (("bought", live), ("replayed", live.replaying())):
            wall, cpu = milliseconds(partial(run, days[0], days[-1], client=client))
            added = f"{wall - base[0]:+.1f} ms a call, {cpu - base[1]:+.1f} ms of CPU"
            print(f"{name}: {added} (target +20)")


if __name__ == "__main__":
    main()
