"""The flags that every command which can call a model shares."""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from fsra.llm.profile import CONVENTIONS, FORMS, REFERENCE_MODEL
from fsra.protocol import PROTOCOLS


def note(text: object) -> None:
    print(text, file=sys.stderr, flush=True)


def add_command(commands: Any, name: str, handler: Any, summary: str) -> ArgumentParser:
    # An abbreviated flag would stop working when a later one begins the same way.
    parser: ArgumentParser = commands.add_parser(
        name, help=summary, description=summary, allow_abbrev=False
    )
    parser.set_defaults(handler=handler)
    return parser


def add_model_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--protocol", choices=PROTOCOLS, help="default: described")
    add = parser.add_argument_group(
        "model", "Replies are replayed unless --live, --base-url or --max-cost is given."
    ).add_argument
    add(
        "--model",
        action="append",
        metavar="M",
        help=f"a profile, a .toml file or any name; may be repeated (default: {REFERENCE_MODEL})",
    )
    add("--live", action="store_true", help="call the model for replies that are not cached")
    add(
        "--base-url",
        metavar="U",
        help="an OpenAI-compatible endpoint, such as http://localhost:8080/v1",
    )
    add("--max-cost", type=float, metavar="USD", help="a hard cap on what this command spends")
    add(
        "--dry-run",
        action="store_true",
        help="count the uncached calls, tokens and cost, and send nothing",
    )
    add("--concurrency", type=int, metavar="N", help="calls in flight (default: 8)")
    add("--cache", metavar="DIR", help="the working cache (default: cache/work)")
    add("--repeats", type=int, metavar="N", help="independent runs of each agent")
    add("--prompts", metavar="DIR", help="a folder of templates to use in place of the kit's")
    add("--embedder", metavar="M", help="an embeddings model at an endpoint (default: fastembed)")
    add("--conventions", type=int, choices=CONVENTIONS, help="default: the newest")
    add("--form", choices=FORMS, help="how the trader answers")
    add(
        "--context", type=int, metavar="TOKENS", help="the model's context size, to fit the news to"
    )
    add("--temperature", type=float, metavar="T", help="default: 0")
    add("--timeout", type=float, metavar="SECONDS", help="for one call (default: 600)")
    add("--price", type=float, nargs=2, metavar=("INPUT", "OUTPUT"), help="USD per million tokens")
    add("--train", action="store_true", help="train forecasters that are not recorded")


def lab_options(args: Namespace) -> dict[str, Any]:
    """Those of a Lab's options that the flags set."""
    names = ("form", "context", "timeout", "temperature", "embedder", "conventions")
    settings = {name: getattr(args, name) for name in names}
    if args.price:
        settings["input_price"], settings["output_price"] = args.price
    options = {name: getattr(args, name) for name in ("concurrency", "cache", "repeats", "prompts")}
    options |= {"live": args.live or None, "train": args.train or None}
    return given({**options, "settings": given(settings) or None})


def lab_parameters(args: Namespace) -> dict[str, Any]:
    names = {"models": args.model, "protocol": args.protocol}
    return given({**names, "base_url": args.base_url, "max_cost": args.max_cost})


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
