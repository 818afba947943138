"""A journal, kept morning by morning, against the backtest of the same days."""

import hashlib
import json
import math
import shutil
import subprocess
import threading
from datetime import UTC, date, datetime, time, timedelta

import pytest
from helpers import FIXTURES, FSRA, ROOT, rows_of

import fsra
from fsra.cli import main
from fsra.errors import DataWarning, InputError, NotRecorded
from fsra.evidence.exhibits.journal import clean_track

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


class Desk:
    """A folder whose files grow each morning, with the clock set to that morning."""

    def __init__(self, folder, server, monkeypatch):
        self.folder, self.server, self.monkeypatch = folder, server, monkeypatch
        self.study, self.journal = folder / "study.toml", folder / "journal"
        self.study.write_text(STUDY)

    def wake(self, number, price=lambda on, price: price):
        today = str(day(number))
        rows = [f"{on},{price(on, own)}" for on, own in OPENS.items() if "2025-02" < on <= today]
        (self.folder / "prices.csv").write_text("\n".join(["date,open", *rows, ""]))
        known = [line for line in NEWS if any(v[:10] < today for v in dates_in(line))]
        (self.folder / "news.jsonl").write_text("\n".join(known), "utf-8")
        rows = [line for line in STATISTICS[1:] if line[:10] < today]
        (self.folder / "statistics.csv").write_text("\n".join([STATISTICS[0], *rows, ""]))
        self.set_clock(day(number))

    def set_clock(self, on):
        self.monkeypatch.setattr("fsra.lab.morning.now", lambda: datetime.combine(on, time(9), UTC))

    def lab(self, **options):
        return fsra.Lab(self.study, "fake", base_url=self.server.url, **options)

    def morning(self, number, strategies, days=None, **options):
        self.wake(number)
        return fsra.forward(self.lab(**options), self.journal, strategies, days=days)

    def files(self):
        return {path.name: path.read_bytes() for path in self.journal.glob("*.json")}


def dates_in(line):
    return [value for value in json.loads(line).values() if str(value).startswith("2025-")]


@pytest.fixture
def desk(tmp_path, server, monkeypatch):
    return Desk(tmp_path, server, monkeypatch)


def backtest(desk, strategies, last, **options):
    desk.wake(last)
    desk.study.write_text(f"{STUDY}windows.test = [{day(0)}, {day(last)}]")
    return fsra.Lab(desk.study, "fake", **options).run(strategies)


def test_thirty_mornings_give_one_backtest_and_buy_no_call_twice(desk, server):
    strategies = ["cryptotrade", "sma", str(ROOT / "data/workspace/strategy.py")]
    for number in range(31):
        journal = desk.morning(number, strategies, days=30)
    bought = server.prompts
    expected = backtest(desk, strategies, 30)  # a replay, so its prompts are the same too
    assert [run.entries for run in journal.results()] == [run.entries for run in expected]
    assert len(set(expected.runs[0].actions)) > 5
    assert sorted(bought) == sorted({call.prompt for call in expected.runs[0].calls})
    found = fsra.evidence.review_journal(desk.journal)
    assert found.finished
    assert "final" in found.sentences[0] and "early" not in repr(found)
    assert "rehearsal" not in repr(found)
    assert desk.morning(31, strategies).added == []


def test_the_memory_agent_remembers_from_the_journal_alone(desk, tmp_path):
    for number in range(4):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        journal = desk.morning(number, "investorbench", embedder="other")
    assert len(desk.server.requests) == 5 + 4  # the warm-up, then one a day
    expected = backtest(desk, "investorbench", 3, embedder="other", base_url=desk.server.url)
    assert journal.results().one().entries == expected.one().entries


def test_a_second_run_on_one_day_changes_nothing(desk):
    desk.morning(0, DEBATE)
    before = desk.files()
    desk.wake(0, price=lambda on, price: price + 1)
    assert fsra.forward(desk.lab(), desk.journal, DEBATE).added == []
    assert (desk.files(), len(desk.server.requests)) == (before, 5)


def test_missed_days_are_late_and_out_of_the_clean_record(desk):
    for number in (0, 1, 4, 5, 6):
        journal = desk.morning(number, "buy_and_hold")
    assert [entry.late for entry in journal.entries] == [0, 0, 1, 1, 0, 0, 0]
    run = journal.results().one()
    assert run.entries == backtest(desk, "buy_and_hold", 6).one().entries
    track = clean_track(run, {day(2), day(3)})
    growth = math.prod(OPENS[str(day(n + 1))] / OPENS[str(day(n))] for n in (0, 1, 4, 5))
    assert track.total_return == pytest.approx(100 * (0.998 * growth - 1))  # a fee on half
    found = fsra.evidence.review_journal(journal)
    assert found.verdicts[0].table.records[0]["total_return"] == pytest.approx(track.total_return)
    assert "2 missed and decided late, first 2025-04-11" in repr(found)
    assert "early look, after 6 of 90" in found.verdicts[0].sentences[0]


def test_revisions_never_change_a_past_decision(desk):
    for number in range(3):
        desk.morning(number, "cryptotrade")
    before, bought = desk.files(), len(desk.server.requests)
    corrected = {str(day(0)), str(day(2))}
    desk.wake(3, lambda on, price: price * 1.3 if on in corrected else price)
    (desk.folder / "news.jsonl").write_text('{"date": "2025-04-09", "title": "SYN revised"}')
    journal = fsra.forward(desk.lab(), desk.journal, "cryptotrade")
    assert before.items() < desk.files().items()
    assert len(desk.server.requests) == bought + 4
    assert journal.results().one().prices == [OPENS[str(day(n))] for n in range(4)]


def test_a_split_is_no_loss(desk):
    desk.morning(0, "buy_and_hold")
    desk.wake(1, price=lambda on, price: price / 4)
    with pytest.warns(DataWarning, match="rescaled"):
        journal = fsra.forward(desk.lab(), desk.journal, "buy_and_hold")
    assert journal.results().one().prices == [OPENS[str(day(n))] for n in range(2)]


def test_statistics_that_come_late_count_from_when_they_came(desk):
    seen = []

    def watcher(view):
        seen.append([bool(row) for row in view.statistics(2)])

    desk.wake(0)
    path = desk.folder / "statistics.csv"
    path.write_text("\n".join(path.read_text().splitlines()[:-1]) + "\n")
    fsra.forward(desk.lab(), desk.journal, [watcher, "cryptotrade"])
    desk.morning(1, [watcher, "cryptotrade"])
    assert seen == [[True, False], [True, True]]


def test_a_killed_run_resumes(desk, server):
    desk.wake(0)
    words = ["forward", DEBATE, "--study", desk.study, "--journal", desk.journal]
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
                fsra.forward(desk.lab(), desk.journal, DEBATE)
        finally:
            process.kill()
            killed.set()
    assert desk.files() == {}
    assert main(words) == 0
    assert (len(desk.files()), len(server.requests)) == (1, 6)  # only the call in flight is lost


@pytest.mark.parametrize(
    ("strategies", "changes", "message"),
    [
        (["news_only", "sma"], {}, "fixed these strategies: news_only with fake. Now"),
        ("news_only", {"temperature": 1.0}, "changed since: temperature"),
        ("news_only", {"repeats": 2}, "repeat 2"),
        ("news_only", {"days": 5}, "fixed 90 days of SYN"),
    ],
)
def test_the_first_entry_fixes_the_plan(desk, strategies, changes, message):
    desk.morning(0, "news_only")
    with pytest.raises(InputError, match=message):
        desk.morning(1, strategies, **changes)
    assert (len(desk.files()), len(desk.server.requests)) == (1, 1)


def test_an_edited_function_is_refused(desk, file):
    strategy = str(file("def mine(view):\n    return 0.1", "mine.py"))
    desk.morning(0, strategy)
    file("def mine(view):\n    return 0.2", "mine.py")
    with pytest.raises(InputError, match="changed since: code"):
        desk.morning(1, strategy)


def test_a_failed_first_morning_or_a_dry_run_fixes_nothing(desk, capsys):
    desk.wake(0)
    with pytest.raises(NotRecorded, match="Give --live"):
        fsra.forward(fsra.Lab(desk.study, "fake"), desk.journal, DEBATE)
    words = ["forward", DEBATE, "--study", str(desk.study), "--journal", str(desk.journal)]
    assert main([*words, "--model", "fake", "--dry-run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["calls"] == 5
    assert (desk.files(), desk.server.requests) == ({}, [])


def test_the_clock_shows_a_rehearsal_and_a_day_that_has_not_begun(desk):
    desk.wake(1)
    desk.set_clock(day(0))
    desk.study.write_text(f"{STUDY}windows.test = [2025-04-09, 2099-01-01]")
    assert fsra.forward(desk.lab(), desk.journal, "sma").added[0].day == day(0)
    desk.set_clock(day(40))
    journal = fsra.forward(desk.lab(), desk.journal, "sma")
    assert "1 of the clean decisions were written after" in repr(
        fsra.evidence.review_journal(journal)
    )


def test_a_basket_goes_forward_too(desk, tmp_path):
    text = '[assets.A]\nprices = "prices.csv"\n[assets.B]\nprices = "b.csv"\n'
    text += f'[baskets.both]\nassets = ["A", "B"]\nwindows.test = [{day(0)}, {day(3)}]'
    desk.study.write_text(text)
    strategies = ["equal_weight", "fs_portfolio"]
    for number in range(4):
        desk.wake(number, price=lambda on, price: 1e6 / price)
        (tmp_path / "prices.csv").replace(tmp_path / "b.csv")
        desk.wake(number)
        journal = fsra.forward(desk.lab(form="outlook"), desk.journal, strategies, "both")
    expected = fsra.Lab(desk.study, "fake", form="outlook").run(strategies, "both")
    assert [run.entries for run in journal.results()] == [run.entries for run in expected]
    assert fsra.evidence.review_journal(journal).table.records[0]["weight_B"] == 0.5


def test_a_stock_at_the_close_passes_weekends_with_their_news(desk):
    text = '[assets.SYN]\nprices = "prices.csv"\nnews = "news.jsonl"\n'
    text += 'kind = "stock"\ntiming = "close"\n'
    desk.study.write_text(f"{text}windows.test = [{day(0)}, {day(7)}]")
    for number in range(8):  # every evening, whether or not it traded
        desk.wake(number + 1)
        known = (on for on in OPENS if "2025-03" < on <= str(day(number)))
        rows = [f"{on},{OPENS[on]}" for on in known if date.fromisoformat(on).weekday() < 5]
        (desk.folder / "prices.csv").write_text("\n".join(["date,close", *rows, ""]))
        journal = fsra.forward(desk.lab(), desk.journal, "single_llm")
    expected = fsra.Lab(desk.study, "fake").run("single_llm").one()
    assert journal.results().one().entries == expected.entries
    assert [entry.late for entry in journal.entries] == [False] * 6
    assert "rehearsal" not in repr(fsra.evidence.review_journal(journal))


def test_a_ruined_strategy_is_no_longer_asked(desk):
    asked = []

    def short(view):
        asked.append(view.day)
        return fsra.Decision(-1.0, target=True)

    for number in range(4):
        desk.wake(number, price=lambda on, price: price * 3 if on > str(day(0)) else price)
        journal = fsra.forward(desk.lab(), desk.journal, short)
    assert asked == [day(0)]
    assert journal.results().one().ruined_on == day(1)
    assert "was ruined" in repr(fsra.evidence.review_journal(journal))


def test_a_forecaster_needs_training(desk):
    with pytest.raises(NotRecorded, match="Give --train"):
        desk.morning(0, "lstm")


def test_the_command_decides_judges_and_plots(desk, tmp_path, capsys):
    journal = ["--journal", str(desk.journal)]
    for number in (0, 2):
        desk.wake(number)
        assert main(["forward", "buy_and_hold", "--study", str(desk.study), *journal]) == 0
    assert "2025-04-10 SYN, buy_and_hold: +0.00 (late)" in capsys.readouterr().out
    assert main(["forward", *journal, "--json", "--out", str(tmp_path / "out")]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [(own["action"], own["late"]) for own in found["decisions"]] == [(1, 0), (0, 1), (0, 0)]
    assert (tmp_path / "out/study_forward_syn_equity.png").exists()
    assert main(["forward", "--journal", str(tmp_path / "absent")]) == 1


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURES / "format_1/journal", tmp_path / "journal")


def test_a_journal_of_format_1_opens_and_goes_on(desk, stored):
    first = json.loads(min(stored.glob("*.json")).read_text())
    stated = first.pop("hash")
    text = json.dumps(first, sort_keys=True, separators=(",", ":"))
    assert hashlib.sha256(text.encode()).hexdigest() == stated  # the recipe in the docs
    for path in stored.glob("*.json"):  # as Git on Windows checks them out
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    journal = desk.morning(3, ["news_only", "sma"])
    assert (len(journal.entries), len(desk.server.requests)) == (4, 1)
    expected = backtest(desk, ["news_only", "sma"], 3, base_url=desk.server.url)
    assert [run.entries for run in journal.results()] == [run.entries for run in expected]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace('"late": true', '"late": false'), "was changed after"),
        (lambda text: text[:100], "not a whole entry"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade fsra"),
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
