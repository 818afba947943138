"""Whole runs against a loopback server: concurrency, faults, crashes and money."""

import _thread
import json
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import nbformat
import pytest
from fake_server import DROP, completion, error
from helpers import FSRA, ROOT, command

import fsra
from fsra.errors import BudgetExceeded, InputError
from fsra.llm.batch import calls_in_flight

AGENTS = ["fs_reasoning", "cryptotrade"]
PRICED = {"input_price": 10, "output_price": 30, "report_tokens": 50, "decision_tokens": 50}


def ledgers(results):
    return [(run.entries, [call.prompt for call in run.calls]) for run in results]


def words(server, *more):
    return ["run", "fs_reasoning", "--model", "fake", "--base-url", server.url, "--json", *more]


@pytest.fixture(autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and so would every process that it starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_results_do_not_depend_on_concurrency_or_arrival(live, server, tmp_path):
    serial = live(concurrency=1).run(AGENTS)
    assert server.peak == 1
    server.respond = lambda _, n: time.sleep(random.Random(n).random() / 50)
    assert ledgers(live(concurrency=5, cache=tmp_path / "other").run(AGENTS)) == ledgers(serial)
    assert 1 < server.peak <= 5


def test_only_reflection_and_trade_wait_for_the_previous_day(live, server):
    others = threading.Event()

    def hold_back_the_trader(body, _):
        if sum("You trade" not in p and "You review" not in p for p in server.prompts) == 8 * 5:
            others.set()
        if "You trade" in body["messages"][0]["content"] and not others.wait(20):
            return error(400, "The other roles waited for the trader.")
        return None

    server.respond = hold_back_the_trader
    assert live().run("fs_reasoning", regimes="bull").runs


def test_ablations_pay_only_for_what_differs(live, server):
    results = live().run(["fs_reasoning", "fs_reasoning:no_reflection"], regimes="bull")
    assert len(server.prompts) == len(set(server.prompts)) == 8 * 7 + 8
    assert sum(len(run.calls) for run in results) == 8 * 7 + 8 * 6


def test_faults_give_the_same_ledger_as_a_clean_run(live, server, tmp_path):
    clean = live().run(AGENTS, regimes="bear")
    injected, tries = Counter(), Counter()

    def flaky(body, n):
        prompt = body["messages"][0]["content"]
        tries[prompt] += 1
        fault = random.Random(f"{prompt}{tries[prompt]}").randrange(16) if tries[prompt] < 4 else 9
        injected[fault] += 1
        if fault == 3:
            time.sleep(1.2)
        return {
            0: error(429, headers={"retry-after-ms": "5"}),
            1: error(500),
            2: DROP,
            3: completion(body, "Late"),
        }.get(fault)

    server.respond = flaky
    rough = live(cache=tmp_path / "other", settings={"timeout": 0.6}).run(AGENTS, regimes="bear")
    assert ledgers(rough) == ledgers(clean)
    assert all(injected[fault] for fault in range(4))


def test_a_killed_run_buys_again_only_what_was_in_flight(live, server, tmp_path):
    clean = live(cache=tmp_path / "clean").run("fs_reasoning")
    distinct, rng = len(server.requests), random.Random(0)
    server.requests.clear()
    for _ in range(3):
        reached, target = threading.Event(), len(server.requests) + rng.randint(5, 40)
        server.respond = lambda _, n, reached=reached, target=target: (
            reached.set() if n >= target else None
        )
        with subprocess.Popen(
            [*FSRA, *words(server, "--concurrency", "4")], stderr=subprocess.DEVNULL
        ) as process:
            assert reached.wait(120)
            time.sleep(rng.random() / 100)
            process.kill()
    kept = {record["key"] for _, record in fsra.Client().store.scan() if record["kind"] == "reply"}
    assert len(server.requests) - len(kept) <= 3 * 4
    lab = live()
    assert ledgers(lab.run("fs_reasoning")) == ledgers(clean)
    assert lab.client.calls == distinct - len(kept)


def test_two_processes_share_the_work_and_agree(server):
    # The server never repeats itself, so the runs agree only if each has the other's replies.
    both_at_work = threading.Event()

    def respond(body, n):
        if n > 8:  # more than one process has in flight
            both_at_work.set()
        if not both_at_work.wait(60):
            return error(400, "The second process only waited.")
        return completion(body, f"Reply {n}.\nAction: {n % 9 / 10}")

    server.respond = respond
    processes = [
        subprocess.Popen([*FSRA, *words(server)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        for _ in range(2)
    ]
    first, second = (json.loads(process.communicate()[0]) for process in processes)
    assert first == second
    assert len(server.prompts) == len(set(server.prompts))
    assert command("cache", "verify").returncode == 0


def test_an_interrupt_stops_new_calls_and_keeps_those_in_flight(live, server):
    release = threading.Event()

    def interrupt(_, n):
        if n == 4:
            _thread.interrupt_main()
        release.wait(30)

    server.respond = interrupt
    with pytest.raises(KeyboardInterrupt):
        live(concurrency=4).run("fs_reasoning")
    release.set()
    for worker in calls_in_flight():
        worker.join()
    assert len(server.requests) == len(list(fsra.Client().store.scan())) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("command", [["run", "fs_reasoning"], ["reproduce", "05"]], ids=str)
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_waits_for_calls_in_flight_and_a_second_drops_them(server, command, presses):
    in_flight, release = threading.Barrier(5), threading.Event()

    def hold(*_):
        in_flight.wait(120)
        release.wait(120)

    server.respond = hold
    flags = ["--study", "sample", "--model", "fake", "--base-url", server.url, "--concurrency", "4"]
    with subprocess.Popen([*FSRA, *command, *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            in_flight.wait(120)
            process.send_signal(signal.SIGINT)
            assert any("Ctrl-C again" in line for line in process.stderr)
            if presses == 2:
                process.send_signal(signal.SIGINT)
            else:
                release.set()
            assert process.wait(60) == 130
            assert "Traceback" not in process.stderr.read()
        finally:
            release.set()
            process.kill()
    assert len(server.requests) == 4
    assert len(list(fsra.Client().store.scan())) == (4 if presses == 1 else 0)


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
def test_ctrl_c_keeps_a_notebooks_own_calls_and_ends_a_kernel_that_will_not_exit(server, tmp_path):
    in_flight, release = threading.Barrier(2), threading.Event()

    def hold(*_):
        in_flight.wait(120)
        release.wait(120)

    server.respond = hold
    code = (
        "import atexit, time, fsra\n"
        "atexit.register(time.sleep, 3600)\n"
        f"fsra.Lab('sample', 'fake', base_url='{server.url}', concurrency=1).run('news_only')"
    )
    notebook = tmp_path / "own.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), notebook)
    words = [*FSRA, "reproduce", str(notebook)]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            in_flight.wait(120)
            process.send_signal(signal.SIGINT)
            assert any("Ctrl-C again" in line for line in process.stderr)
            time.sleep(6)  # Jupyter gives a kernel 5 seconds
            release.set()
            assert process.wait(60) == 130
        finally:
            release.set()
            process.kill()
    assert len(server.requests) == len(list(fsra.Client().store.scan())) == 1


def billed(server):
    return sum(10 * (len(prompt) // 3) + 30 * 20 for prompt in server.prompts) / 1e6


def test_the_cap_holds_and_the_run_resumes(live, server):
    server.latency = 0.01
    with pytest.raises(BudgetExceeded, match="Raise `max_cost`"):
        live(settings=PRICED, max_cost=0.1, concurrency=32).run(AGENTS, regimes="bull")
    assert 0.07 < billed(server) <= 0.1
    before, lab = billed(server), live(settings=PRICED, max_cost=5)
    results = lab.run(AGENTS, regimes="bull")
    assert len(server.prompts) == len(set(server.prompts)) == 8 * 11
    assert lab.client.budget.spent == pytest.approx(billed(server) - before)
    by_role = [role["cost"] for run in results for role in run.manifest["usage"].values()]
    assert sum(by_role) == pytest.approx(billed(server))


def test_lost_replies_count_against_the_cap(live, server):
    server.respond = lambda *_: DROP
    with pytest.raises(BudgetExceeded):
        live(settings=PRICED, max_cost=0.04).run("news_only", regimes="reasoning")
    assert len(server.requests) < 5


def test_an_unknown_price_is_not_zero(live, server):
    assert live().estimate("single_llm").cost is None
    with pytest.raises(InputError, match="price of fake is unknown"):
        live(max_cost=1).run("single_llm")
    assert server.requests == []


def test_an_estimate_counts_uncached_calls_and_sends_nothing(live, server):
    lab = live(settings=PRICED, max_cost=5)
    estimate = lab.estimate(AGENTS, regimes="bull")
    assert (estimate.calls, server.requests) == (8 * 11, [])
    lab.run("cryptotrade", regimes="bull")
    assert lab.estimate(AGENTS, regimes="bull").calls == 8 * 7
    lab.run("fs_reasoning", regimes="bull")
    assert lab.estimate(AGENTS, regimes="bull").calls == 0
    assert 0.5 < estimate.cost / billed(server) < 2


def test_nothing_is_sent_unless_asked(server):
    results = fsra.Lab("sample", fsra.Model("fake", base_url=server.url)).run(AGENTS)
    assert (len(results.missing), server.requests) == (6, [])


def test_a_dry_run_sends_nothing_through_a_live_client(server):
    client = fsra.Client(server.url)
    lab = fsra.Lab("sample", "fake", client=client, dry_run=True, embedder="other")
    assert not lab.run([*AGENTS, "investorbench"], regimes="bull").runs
    assert not lab.run(fsra.Trader(fsra.load_agent("news_only"), lab.models[0], client)).runs
    assert (server.requests, server.embedded, client.live) == ([], [], True)


@pytest.mark.parametrize("option", [{"max_cost": 1}, {"live": False}])
def test_a_lab_does_not_ignore_what_its_client_would_overrule(server, option):
    with pytest.raises(InputError, match="Give it to the Client"):
        fsra.Lab("sample", "fake", client=fsra.Client(server.url), **option)


def test_repeats_are_separate_calls(live, server):
    results = live(repeats=3).run("news_only", regimes="reasoning")
    assert [run.labels.repeat for run in results] == [0, 1, 2]
    assert sorted(body["seed"] for body in server.requests) == [6216, 6217, 6218]
    warm = live(repeats=2, temperature=0.7).run("news_only", regimes="reasoning")
    noted = ["temperature 0" in run.full_note for run in (results.runs[-1], warm.runs[-1])]
    assert noted == [True, False]


def test_progress_and_manifest(live, capsys):
    lab = live(settings={**PRICED, "news_chars": 200}, max_cost=5)
    lab.run("cryptotrade", regimes="bull")
    last = capsys.readouterr().err.split("\r")[-1]
    assert all(part in last for part in ("32/32 calls", "cache hits", "$0.", "left"))
    (path,) = (lab.out / "manifests").iterdir()
    manifest = json.loads(path.read_text())
    assert manifest["data"].keys() == {"prices", "statistics", "news", "filings"}
    assert manifest["versions"].keys() >= {"python", "fsra", "openai"}
    if (ROOT / ".git").exists():
        head = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
        assert manifest["versions"]["commit"] in (head, f"{head}-modified")
    assert manifest["settings"]["prompts"].keys() > manifest["usage"].keys()
    analyst = manifest["usage"]["news_analyst"]
    assert (analyst["bought_now"], analyst["output_tokens"]) == (8, 160)
    assert analyst["dropped_articles"] > 0


@pytest.fixture
def fitted(monkeypatch):
    """The news of each day that a prompt has been written for."""
    fit, days = fsra.agents.inputs.fit, []
    monkeypatch.setattr(fsra.agents.inputs, "fit", lambda *args: days.append(args[0]) or fit(*args))
    return days


def test_the_first_call_does_not_wait_for_the_prompts_of_later_days(live, fitted, monkeypatch):
    lab, written = live(concurrency=1), []
    endpoint = lab.client.endpoint
    monkeypatch.setattr(
        lab.client, "endpoint", lambda model: written.append(len(fitted)) or endpoint(model)
    )
    lab.run("fs_reasoning", regimes="bull")
    assert len(fitted) - written[0] == 2 * 7  # two roles, on all days but the first


def test_later_days_are_found_in_the_cache_while_a_slow_call_flies(live, server):
    live().run("fs_reasoning", regimes="bull")
    lab, hits = live(concurrency=1), []

    def slow_at_first(*_):
        deadline = time.monotonic() + 30
        while not hits and lab.client.hits < 5 * 8 and time.monotonic() < deadline:
            time.sleep(0.01)
        hits.append(lab.client.hits)

    server.respond = slow_at_first
    lab.run("fs_reasoning:no_reflection", regimes="bull")
    assert hits[0] >= 5 * 8  # the five advisers of each day


def test_many_calls_fly_at_once_and_keep_their_connections(live, server):
    all_flying, connections = threading.Barrier(32), set()

    def gather(_, number):
        connections.add(threading.current_thread())  # the server has one for each
        if number <= 32:
            all_flying.wait(60)

    server.respond = gather
    assert live(concurrency=32).run(AGENTS).runs
    assert server.peak == len(connections) == 32
    assert len(server.requests) > 5 * 32
