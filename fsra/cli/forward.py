"""`fsra forward`: decide the newest day, append it to a journal, and judge the journal."""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fsra.cli.options import NAMES, add_command, add_model_flags, lab_options, lab_parameters, note
from fsra.cli.run import verdict_json
from fsra.errors import InputError
from fsra.evidence.timing import check_count
from fsra.lab import Lab
from fsra.llm.spend import Estimate


def register(commands: Any) -> None:
    """Add the command and its flags."""
    summary = "decide the newest day and append it to a journal; it places no orders"
    parser = add_command(commands, "forward", run_forward, summary)
    add = parser.add_argument
    add("strategies", nargs="*", metavar="STRATEGY", help=f"{NAMES} (default: the study's)")
    add("--study", metavar="S", help="a .toml file; without one, the journal is only judged")
    add("--journal", required=True, metavar="DIR", help="its folder; the first run starts it")
    add("--asset", action="append", metavar="SYMBOL", help="may be repeated (default: all)")
    add("--days", type=int, metavar="N", help="the planned length (default: 90)")
    add("--trials", type=int, metavar="N", help="how many strategies you tried in all")
    add("--json", action="store_true", help="print JSON")
    add("--out", type=Path, metavar="DIR", help="write the tables and plots here")
    add_model_flags(parser)


def run_forward(args: Namespace) -> None:
    """Decide the new days if a study is given, and print what the journal shows."""
    from fsra.sharing.forward import forward, update
    from fsra.sharing.journal import Journal
    from fsra.sharing.review import review_journal

    check_count(None, args.trials)
    if args.study:
        lab = Lab(args.study, **lab_parameters(args), **lab_options(args), dry_run=args.dry_run)
        if args.dry_run:
            calls = update(lab, Journal(args.journal), args.strategies, args.asset, args.days)
            estimate = Estimate.of(calls)
            print(json.dumps(asdict(estimate)) if args.json else estimate)
            return
        journal = forward(lab, args.journal, args.strategies, args.asset, days=args.days)
        note(f"{lab.client.calls} model calls, {lab.client.hits} cache hits, {lab.client.budget}.")
        if not journal.added:
            note(f"Nothing was added: the journal stands at {journal.entries[-1].day}.")
    elif args.strategies or args.days or args.asset or lab_parameters(args) or lab_options(args):
        raise InputError("Deciding needs --study. To judge the journal, give only --journal.")
    else:
        journal = Journal(args.journal)
    found = review_journal(journal, trials=args.trials)
    if args.out:
        found.save(args.out)
        note(f"The tables and plots are in {args.out}.")
    if args.json:
        summary = {
            "planned_days": journal.plan["days"],
            "finished": found.finished,
            "hash": journal.head,
            "added": [{"asset": entry.asset, "day": str(entry.day)} for entry in journal.added],
            "decisions": found.table.records,
            "record": found.record.records,
            "sentences": found.sentences,
            "verdicts": [verdict_json(verdict) for verdict in found.verdicts],
        }
        print(json.dumps(summary))
        return
    for entry in journal.added:
        mark = journal.marks(entry.asset).get(entry.day)
        for decided in entry.decisions:
            print(f"{entry.day} {entry.asset}, {decided}" + (f" ({mark})" if mark else ""))
    print(found)
