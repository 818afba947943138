"""A journal, kept morning by morning, against the backtest of the same days."""

import hashlib
import json
import math
import re
import runpy
import shutil
import subprocess
import sys
import threading
from datetime import UTC, date, datetime, time, timedelta

import pytest
from fake_server import completion, with_tools
from helpers import FIXTURES, FSRA, ROOT, rows_of

import fsra
from fsra.cli import main
from fsra.errors import InputError, NotRecorded
from fsra.evidence import review_journal

DEBATE = str(ROOT / "data/workspace/debate.toml")
SAMPLE = ROOT / "data/sample"
OPENS = {row["date"]: float(row["open"]) for row in rows_of(SAMPLE / "prices.csv")}
NEWS = (SAMPLE / "news.jsonl").read_text("utf-8").splitlines()
STATISTICS = (SAMPLE / "statistics.csv").read_text("utf-8").splitlines()
STUDY = """
[assets.SYN]
prices = "prices.csv"
news = "news.jsonl"
statistics = "statistics.csv"
windows.validation = [2025-04-03, 2025-04-08]
"""

pytestmark = pytest.mark.filterwarnings("ignore::fsra.errors.DataWarning")


def day(number):
    return date(2025, 4, 9) + timedelta(days=number)


def unchanged(on, price):
    return price


class Folder:
    """A folder whose files grow each morning, with the clock set to that morning."""

    def __init__(self, folder, server, monkeypatch):
        self.folder, self.server, self.monkeypatch = folder, server, monkeypatch
        self.study, self.journal = folder / "study.toml", folder / "journal"
        self.study.write_text(STUDY)

    def grow(self, number, price=unchanged, ahead=0):
        """`price` changes each day's, and the clock may be some days `ahead` of the files."""
        today = str(day(number))
        rows = [f"{on},{price(on, own)}" for on, own in OPENS.items() if "2025-02" < on <= today]
        (self.folder / "prices.csv").write_text("\n".join(["date,open", *rows, ""]))
        known = [line for line in NEWS if re.search(r"2025-..-..", line)[0] < today]
        (self.folder / "news.jsonl").write_text("\n".join(known), "utf-8")
        rows = [line for line in STATISTICS[1:] if line[:10] < today]
        (self.folder / "statistics.csv").write_text("\n".join([STATISTICS[0], *rows, ""]))
        now = datetime.combine(day(number + ahead), time(9), UTC)
        self.monkeypatch.setattr("fsra.sharing.forward.now", lambda: now)

    def lab(self, **options):
        return fsra.Lab(self.study, "fake", base_url=self.server.url, **options)

    def decide(self, number, strategies, days=None, price=unchanged, ahead=0, **options):
        self.grow(number, price, ahead)
        return fsra.forward(self.lab(**options), self.journal, strategies, days=days)

    def through(self, last, strategies, **options):
        return [self.decide(number, strategies, **options) for number in range(last + 1)][-1]

    def command(self, *words):
        return main(["forward", "--journal", str(self.journal), *map(str, words)])

    def files(self):
        return {path.name: path.read_bytes() for path in self.journal.glob("*.json")}


@pytest.fixture
def daily(tmp_path, server, monkeypatch):
    return Folder(tmp_path, server, monkeypatch)


def backtest(daily, strategies, last, **options):
    daily.grow(last)
    daily.study.write_text(f"{STUDY}windows.test = [{day(0)}, {day(last)}]")
    return fsra.Lab(daily.study, "fake", **options).run(strategies)


def test_its_mornings_give_one_backtest_and_buy_no_call_twice(daily, server):
    strategies = ["cryptotrade", "sma", str(ROOT / "data/workspace/strategy.py")]
    journal = daily.through(21, strategies, days=21)
    bought = server.prompts
    expected = backtest(daily, strategies, 21)  # a replay, so its prompts are the same too
    assert [run.entries for run in journal.results()] == [run.entries for run in expected]
    assert len(set(expected.runs[0].actions)) > 5
    assert sorted(bought) == sorted({call.prompt for call in expected.runs[0].calls})
    found = review_journal(daily.journal)
    assert found.finished
    assert "final" in found.sentences[0] and len(found.verdicts) == 1
    assert "rehearsal" not in repr(found)
    assert daily.decide(22, strategies).added == []


def test_the_memory_agent_remembers_from_the_journal_alone(daily, tmp_path):
    for number in range(4):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        journal = daily.decide(number, "investorbench", embedder="other")
    assert len(daily.server.requests) == 5 + 4  # the warm-up, then one a day
    expected = backtest(daily, "investorbench", 3, embedder="other", base_url=daily.server.url)
    assert journal.results().one().entries == expected.one().entries


def test_missed_days_are_late_and_too_few_clean_ones_get_no_verdict(daily):
    for number in (0, 1, 4, 5, 6):
        journal = daily.decide(number, "buy_and_hold", days=6)
    assert [entry.late for entry in journal.entries] == [0, 0, 1, 1, 0, 0, 0]
    run = journal.results().one()
    assert run.entries == backtest(daily, "buy_and_hold", 6).one().entries
    growth = math.prod(OPENS[str(day(n + 1))] / OPENS[str(day(n))] for n in (0, 1, 4, 5))
    found = review_journal(journal)
    assert found.record.records[0]["clean_return"] == pytest.approx(100 * (0.998 * growth - 1))
    assert "2 missed and decided late, first 2025-04-11" in repr(found)
    assert "2 missed" in run.track.notes[0]
    assert found.finished and found.verdicts == [] and "needs 20 clean days" in repr(found)


def test_a_second_run_or_a_revision_changes_no_past_decision(daily):
    daily.through(2, "cryptotrade")
    before, bought = daily.files(), len(daily.server.requests)
    assert daily.decide(2, "cryptotrade", price=lambda on, price: price + 1).added == []
    assert (daily.files(), len(daily.server.requests)) == (before, bought)
    daily.grow(3, lambda on, price: price * 1.3 if on in (str(day(0)), str(day(2))) else price)
    (daily.folder / "news.jsonl").write_text('{"date": "2025-04-09", "title": "SYN revised"}')
    journal = fsra.forward(daily.lab(), daily.journal, "cryptotrade")
    assert before.items() < daily.files().items()
    assert len(daily.server.requests) == bought + 4
    assert journal.results().one().prices == [OPENS[str(day(n))] for n in range(4)]


@pytest.mark.parametrize("moved", [day(1), day(0)])  # no earlier day is adjusted, or too few
def test_a_split_is_refused_until_it_is_adjusted_and_is_then_no_loss(daily, moved):
    daily.decide(0, "sma")
    with pytest.raises(InputError, match="real_moves"):
        daily.decide(1, "sma", price=lambda on, price: price / 4 if on >= str(moved) else price)
    assert len(daily.files()) == 1
    run = daily.decide(2, "sma", price=lambda on, price: price / 4).results().one()
    assert run.prices == [OPENS[str(day(n))] for n in range(3)]
    assert "the file's times 4." in run.record()["note"]


def test_statistics_that_come_late_count_from_when_they_came(daily):
    seen = []

    def watcher(view):
        seen.append([bool(row) for row in view.statistics(2)])

    daily.grow(0)
    path = daily.folder / "statistics.csv"
    path.write_text("\n".join(path.read_text().splitlines()[:-1]) + "\n")
    fsra.forward(daily.lab(), daily.journal, [watcher, "cryptotrade"])
    daily.decide(1, [watcher, "cryptotrade"])
    assert seen == [[True, False], [True, True]]


def test_a_killed_run_resumes(daily, server):
    daily.grow(0)
    words = ["forward", DEBATE, "--study", daily.study, "--journal", daily.journal]
    words = [*map(str, words), "--model", "fake", "--base-url", server.url]
    third, killed = threading.Event(), threading.Event()

    def hang(body, number):
        if number == 3:
            third.set()
            killed.wait(60)

    server.respond = hang
    with subprocess.Popen([*FSRA, *words], stderr=subprocess.DEVNULL) as process:
        try:
            assert third.wait(60)
            with pytest.raises(InputError, match="Another run is writing"):
                fsra.forward(daily.lab(), daily.journal, DEBATE)
        finally:
            process.kill()
            killed.set()
    assert daily.files() == {}
    assert main(words) == 0
    assert (len(daily.files()), len(server.requests)) == (1, 6)  # only the call in flight is lost


@pytest.mark.parametrize(
    ("strategies", "changes", "message"),
    [
        (["news_only", "sma"], {}, "fixed these strategies: news_only with fake. Now"),
        ("news_only", {"temperature": 1.0}, "changed since: temperature"),
        ("news_only", {"fee": 0.001}, "changed since: fee"),
        ("news_only", {"repeats": 2}, "repeat 2"),
        ("news_only", {"settings": {"served_as": "other"}}, "changed since: served_as"),
        ("news_only", {"days": 5}, "fixed 90 days of SYN"),
    ],
)
def test_the_first_entry_fixes_the_plan(daily, strategies, changes, message):
    daily.decide(0, "news_only")
    with pytest.raises(InputError, match=message):
        daily.decide(1, strategies, **changes)
    assert (len(daily.files()), len(daily.server.requests)) == (1, 1)


def test_the_first_entry_fixes_the_host(daily, monkeypatch):
    daily.decide(0, "news_only")
    monkeypatch.setattr("fsra.sharing.forward_plan.host_of", lambda *_: "another")
    with pytest.raises(InputError, match="changed since: host"):
        daily.decide(1, "news_only")


@pytest.mark.parametrize(
    "imports",
    [
        "import parts.outer as outer",
        "from parts import outer",
        "import importlib\nouter = importlib.import_module('parts.outer')",
    ],
)
def test_an_edit_to_its_file_or_to_a_module_that_it_imports_is_refused(daily, file, imports):
    (daily.folder / "parts").mkdir()
    file("", "parts/__init__.py")
    file("from .inner import SIZE", "parts/outer.py")
    file("SIZE = 0.1", "parts/inner.py")
    strategy = str(file(f"{imports}\ndef mine(view):\n    return outer.SIZE", "mine.py"))
    daily.decide(0, strategy)
    file("SIZE = -0.25", "parts/inner.py")
    file(f"{imports}\ndef mine(view):\n    return -outer.SIZE", "mine.py")
    with pytest.raises(InputError, match=r"changed since: code, parts/inner\.py"):
        daily.decide(1, strategy)


@pytest.mark.parametrize(
    "strategy",
    [
        "from sizing import Model\nmine = lambda view: Model().size()",
        "from sizing import Model\nmodel = Model()\nmine = lambda view: model.size()",
        "from sizing import Model\nmine = Model()",
        "from sizing import cached\nmine = lambda view: cached()",
        "from sizing import SIZE\nmine = (lambda size: lambda view: size)(SIZE)",
        "from sizing import SIZE\nmine = lambda view, *, size=SIZE: size",
        "import fsra, sizing\nmine = fsra.Outside(lambda view: sizing.SIZE)",
        "def mine(view):\n    import sizing\n    return sizing.cached()",
    ],
)
def test_so_is_an_edit_to_whatever_a_function_uses(daily, file, monkeypatch, strategy):
    monkeypatch.syspath_prepend(daily.folder)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    module = (
        "import functools\nSIZE = {0}\n@functools.cache\ndef cached():\n    return {0}\n"
        "class Base:\n    def size(self, view=None):\n        return {0}\n    __call__ = size\n"
        "class Model(Base):\n    pass"
    )

    def decide(number, size):
        file(module.format(size), "sizing.py")
        try:
            daily.decide(number, runpy.run_path(str(file(strategy, "mine.py")))["mine"])
        finally:
            sys.modules.pop("sizing", None)

    decide(0, 0.1)
    decide(1, 0.1)
    with pytest.raises(InputError, match="changed since"):
        decide(2, -0.25)


def test_only_an_agent_s_journal_holds_articles(daily):
    read = []

    def reader(view):
        read.extend(article.title for article in view.news)

    journal = daily.through(2, ["sma", reader])
    text = b"".join(daily.files().values()).decode()
    assert read and not any(title in text for title in read)
    assert all(entry.seen["SYN"].texts for entry in journal.entries)
    shutil.rmtree(daily.journal)
    daily.decide(0, "news_only")
    assert read[0] in b"".join(daily.files().values()).decode()


def foresight(view):
    rises = OPENS[str(view.day + timedelta(1))] > view.price
    return fsra.Decision(1.0 if rises else -1.0, target=True)


def test_before_its_last_day_a_journal_shows_only_the_e_value(daily):
    journal = daily.through(50, foresight)
    found = review_journal(journal)
    (row,) = found.record.records
    assert row["e-value"] == fsra.evidence.e_value(journal.results().one()) > 20
    assert "holds at every look" in repr(found)
    assert "beats chance" not in repr(review_journal(journal, trials=10**6))
    assert found.verdicts == [] and "p =" not in repr(found)


def test_hindsight_is_a_rehearsal_everywhere_and_gets_no_ruling(daily, tmp_path, capsys):
    journal = daily.through(22, foresight, days=22, ahead=100)
    assert "rehearsal" in journal.results().one().record()["note"]
    assert daily.command("--json", "--out", tmp_path / "o") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["verdicts"] == [] and found["record"][0]["e-value"] is None
    assert [own["rehearsal"] for own in found["decisions"]] == [True] * 22
    texts = [path.read_text().lower() for path in (tmp_path / "o").glob("*.[ct][se][vx]")]
    assert len(texts) == 4 and all("rehearsal" in own and "chance" not in own for own in texts)


@pytest.mark.parametrize("lost", ["000003*", "00000[23]*", "*.json", "last_hash.txt"])
def test_a_journal_that_lost_its_end_is_refused(daily, lost):
    journal = daily.through(2, "sma")
    (daily.journal / "last_hash.txt").write_text(journal.entries[-2].hash)  # killed between writes
    assert len(daily.decide(3, "sma").entries) == 4
    for path in [*daily.journal.glob(lost), *daily.journal.glob("000004*")]:
        path.unlink(missing_ok=True)
    with pytest.raises(InputError, match="missing"):
        fsra.Journal(daily.journal)


def test_a_failed_first_morning_or_a_dry_run_fixes_nothing(daily, capsys):
    with pytest.raises(NotRecorded, match="Give `live=True`"):
        daily.decide(0, DEBATE, live=False)
    with pytest.raises(NotRecorded, match="Give `train=True`"):
        daily.decide(0, "lstm")
    assert daily.command(DEBATE, "--study", daily.study, "--model=fake", "--dry-run", "--json") == 0
    assert json.loads(capsys.readouterr().out)["calls"] == 5
    assert (daily.files(), daily.server.requests) == ({}, [])


def test_the_clock_shows_a_rehearsal_and_a_day_that_has_not_begun(daily):
    daily.study.write_text(f"{STUDY}windows.test = [2025-04-09, 2099-01-01]")
    assert daily.decide(1, "sma", ahead=-1).added[0].day == day(0)
    journal = daily.decide(1, "sma", ahead=40)
    assert "1 of the days were decided after" in repr(review_journal(journal))


def test_a_study_with_no_file_goes_forward_too(daily):
    for number in range(2):
        daily.grow(number)
        study = fsra.Study.of(fsra.read_market(daily.folder / "prices.csv", asset="SYN"))
        journal = fsra.forward(fsra.Lab(study), daily.journal, "buy_and_hold")
    assert journal.results().one().prices == [OPENS[str(day(n))] for n in range(2)]


@pytest.mark.parametrize("members", [["COIN", "STOCK"], ["STOCK", "COIN"]])
def test_a_stock_s_close_ends_the_day_of_any_basket_that_holds_one(daily, file, members):
    text = '[assets.COIN]\n{0}[assets.STOCK]\n{0}kind = "stock"\n[baskets.both]\nassets = {1}'
    daily.study.write_text(text.format('prices = "p.csv"\ntiming = "close"\n', members))
    after_the_close = datetime(2025, 4, 10, 21, tzinfo=UTC)
    daily.monkeypatch.setattr("fsra.sharing.forward.now", lambda: after_the_close)
    for last in (9, 10):
        file(
            "date,close\n" + "".join(f"2025-04-{n:02},{99 + n}\n" for n in range(7, last + 1)),
            "p.csv",
        )
        journal = fsra.forward(daily.lab(), daily.journal, "equal_weight", "both")
    assert journal.marks("both") == {day(0): "rehearsal"}


def test_a_basket_goes_forward_too(daily, tmp_path):
    text = '[assets.A]\nprices = "prices.csv"\n[assets.B]\nprices = "b.csv"\n'
    text += f'[baskets.both]\nassets = ["A", "B"]\nwindows.test = [{day(0)}, {day(3)}]'
    daily.study.write_text(text)
    strategies = ["equal_weight", "fs_portfolio"]
    for number in range(4):
        daily.grow(number, price=lambda on, price: 1e6 / price)
        (tmp_path / "prices.csv").replace(tmp_path / "b.csv")
        daily.grow(number)
        journal = fsra.forward(daily.lab(form="outlook"), daily.journal, strategies, "both")
    expected = fsra.Lab(daily.study, "fake", form="outlook").run(strategies, "both")
    assert [run.entries for run in journal.results()] == [run.entries for run in expected]
    assert review_journal(journal).table.records[0]["weight_B"] == 0.5


def test_a_stock_at_the_close_passes_weekends_with_their_news(daily):
    text = '[assets.SYN]\nprices = "prices.csv"\nnews = "news.jsonl"\n'
    text += 'kind = "stock"\ntiming = "close"\n'
    daily.study.write_text(f"{text}windows.test = [{day(0)}, {day(7)}]")
    for number in range(8):  # every evening, whether or not it traded
        daily.grow(number + 1)
        known = (on for on in OPENS if "2025-03" < on <= str(day(number)))
        rows = [f"{on},{OPENS[on]}" for on in known if date.fromisoformat(on).weekday() < 5]
        (daily.folder / "prices.csv").write_text("\n".join(["date,close", *rows, ""]))
        journal = fsra.forward(daily.lab(), daily.journal, "single_llm")
    expected = fsra.Lab(daily.study, "fake").run("single_llm").one()
    assert journal.results().one().entries == expected.entries
    assert [entry.late for entry in journal.entries] == [False] * 6
    assert "rehearsal" not in repr(review_journal(journal))


def test_a_ruined_strategy_is_no_longer_asked(daily):
    asked = []

    def short(view):
        asked.append(view.day)
        return fsra.Decision(-1.0, target=True)

    daily.study.write_text(f"{STUDY}real_moves = [{day(1)}]")
    journal = daily.through(3, short, price=lambda on, own: own * 3 if on > str(day(0)) else own)
    assert asked == [day(0)]
    assert journal.results().one().ruined_on == day(1)
    assert "Ruined on" in repr(review_journal(journal))


def test_the_command_decides_judges_and_plots(daily, tmp_path, capsys):
    assert daily.command() == 1
    for number in (0, 2):
        daily.grow(number)
        assert daily.command("buy_and_hold", "--study", daily.study) == 0
    assert "2025-04-10 SYN, buy_and_hold: +0.00 (late)" in capsys.readouterr().out
    assert daily.command("--json", "--out", tmp_path / "out") == 0
    found = json.loads(capsys.readouterr().out)
    assert [(own["action"], own["late"]) for own in found["decisions"]] == [(1, 0), (0, 1), (0, 0)]
    assert (tmp_path / "out/study_forward_syn_equity.png").exists()


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURES / "format_1/journal", tmp_path / "journal")


def test_a_journal_of_format_1_opens_and_goes_on(daily, stored):
    first = json.loads(min(stored.glob("*.json")).read_text())
    stated = first.pop("hash")
    text = json.dumps(first, sort_keys=True, separators=(",", ":"))
    assert hashlib.sha256(text.encode()).hexdigest() == stated  # the recipe in the docs
    for path in stored.glob("*.json"):  # as Git on Windows checks them out
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    journal = daily.decide(3, ["news_only", "sma"])
    assert (len(journal.entries), len(daily.server.requests)) == (4, 1)
    expected = backtest(daily, ["news_only", "sma"], 3, base_url=daily.server.url)
    assert [run.entries for run in journal.results()] == [run.entries for run in expected]


def test_a_stock_s_journal_of_format_1_keeps_its_terms_and_is_guarded_from_then_on(daily, tmp_path):
    """The released version wrote it: half invested, at a coin's fee, without dividends."""
    folder = shutil.copytree(FIXTURES / "format_1/stock", tmp_path / "stock")
    old = fsra.Journal(folder / "journal").results()
    assert [run.metrics["total_return"] for run in old] == pytest.approx([2.0898463, 1.3162135])

    def decide(on):
        head, *rows = (FIXTURES / "format_1/stock/acme.csv").read_text().splitlines(True)
        (folder / "acme.csv").write_text(head + "".join(row for row in rows if row[:10] <= on))
        lab = fsra.Lab(folder / "stock.toml", allow_python=True)
        return fsra.forward(lab, folder / "journal", ["buy_and_hold", str(folder / "mine.py")])

    run, _ = decide("2025-03-20").results()
    opens = {row["Date"]: float(row["Open"]) for row in rows_of(folder / "acme.csv")}
    growth = opens["2025-03-20"] / opens["2025-03-13"]
    assert run.metrics["total_return"] == pytest.approx(100 * (0.998 * growth - 1))
    (folder / "sizes.py").write_text("STEP = -1")
    with pytest.raises(InputError, match=r"changed since: sizes\.py"):
        decide("2025-03-21")


def test_a_journal_of_format_2_opens():
    (run,) = fsra.Journal(FIXTURES / "format_2/journal").results()
    assert run.prices[1] / run.prices[0] == pytest.approx(110 / 97)  # with a dividend of 3%
    assert (run.costs.fee, run.entries[0].cash) == (0.0005, 0) and run.costs.starting_share == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace('"late": true', '"late": false'), "was changed after"),
        (lambda text: text[:100], "not a whole entry"),
        (lambda text: text.replace('"format": 1', '"format": 3'), "Upgrade fsra"),
        (None, "is missing or was replaced"),
    ],
)
def test_a_damaged_journal_is_refused(stored, damage, message):
    second = sorted(stored.glob("*.json"))[1]
    if damage:
        second.write_text(damage(second.read_text()))
    else:
        second.unlink()
    with pytest.raises(InputError, match=message):
        fsra.Journal(stored)


def test_an_outside_agent_regains_its_memory_each_day(daily, server):
    server.respond = with_tools
    (daily.folder / "agent.py").write_text(
        "from openai import OpenAI\nclient, memory = OpenAI(), []\ndef decide(view):\n"
        "    memory.append(float(client.responses.create(input=str(memory)).output_text))\n"
        "    return memory[-1]"
    )
    journal = daily.through(2, f"{daily.folder}/agent.py:decide", repeats=2)
    actions = [[own.action for own in entry.decisions] for entry in journal.entries]
    assert len(server.requests) == 6
    assert [json.loads(body["input"]) for body in server.requests[4:]] == [
        [today[repeat] for today in actions[:2]] for repeat in (0, 1)
    ]


def test_a_reply_that_ends_in_half_an_emoji_is_stored_as_it_came(daily, server):
    server.respond = lambda body, _: completion(body, "Up \ud83d\nAction: 0.3")
    daily.through(1, "news_only")
    assert fsra.Journal(daily.journal).results().one().actions == [0.3]
