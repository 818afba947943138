"""`fsra probe`: can a model trade, and does it follow facts or opinions?"""

import json
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from fsra.cli.options import add_command, add_model_flags, lab_options, lab_parameters, note
from fsra.errors import NotRecorded
from fsra.evidence.preference import Probe, planned, probe
from fsra.lab import Lab
from fsra.llm.spend import Estimate


def register(commands: Any) -> None:
    summary = "ask whether a model can trade, and whether it follows facts or opinions"
    parser = add_command(commands, "probe", run_probe, summary)
    parser.add_argument("--json", action="store_true", help="print JSON, with a row for each model")
    parser.add_argument("--out", metavar="DIR", help="write the table here, as CSV and LaTeX")
    add_model_flags(parser, without=("protocol", "repeats", "prompts", "embedder", "train"))


def run_probe(args: Namespace) -> None:
    lab = Lab(**lab_parameters(args), **lab_options(args), out=args.out, dry_run=args.dry_run)
    if lab.dry_run:
        estimate = Estimate.of(planned(lab.models, lab))
        print(json.dumps(asdict(estimate)) if args.json else estimate)
        return
    found = probe(lab)
    note(f"{lab.client.calls} model calls, {lab.client.hits} cache hits, {lab.client.budget}.")
    if found.preferences:
        answered = Probe(found.preferences)
        print(json.dumps(answered.table.records) if args.json else answered)
        if args.out:
            lab.save(answered)
    if found.missing:
        raise NotRecorded("\n".join(map(str, found.missing)))
