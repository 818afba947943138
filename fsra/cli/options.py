"""The flags that every command which can call a model shares. They come from lab/options.py."""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from fsra.lab.options import OPTIONS, Option, placed, refuse_slips
from fsra.llm.store import Store


def note(text: object) -> None:
    print(text, file=sys.stderr, flush=True)


def add_command(commands: Any, name: str, handler: Any, summary: str) -> ArgumentParser:
    # An abbreviated flag would stop working when a later one begins the same way.
    parser: ArgumentParser = commands.add_parser(
        name, help=summary, description=summary, allow_abbrev=False
    )
    parser.set_defaults(handler=handler)
    return parser


def _how_read(option: Option) -> dict[str, Any]:
    if option.kind is bool:
        return {"action": "store_true"}
    if option.kind is list:
        return {"action": "append", "metavar": option.metavar}
    if option.keys:
        shown = tuple(option.metavar.split())
        return {"type": option.kind, "nargs": len(option.keys), "metavar": shown}
    return {
        "type": option.kind,
        "choices": option.choices or None,
        "metavar": option.metavar or None,
    }


def add_model_flags(parser: ArgumentParser, without: tuple[str, ...] = ()) -> None:
    group = parser.add_argument_group(
        "model", "Replies are replayed unless --live, --base-url or --max-cost is given."
    )
    for option in OPTIONS:
        if option.name not in without:
            group.add_argument(option.flag, help=option.help, **_how_read(option))


def _values(args: Namespace, place: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for option in placed(place):
        value = getattr(args, option.flag.lstrip("-").replace("-", "_"), None)
        if value is None or value is False:
            continue
        if option.keys:
            values.update(zip(option.keys, value, strict=True))
        else:
            values[option.name] = value
    return values


def lab_options(args: Namespace) -> dict[str, Any]:
    """What the flags set in a notebook's `options`."""
    return given({**_values(args, "lab"), "settings": _values(args, "profile") or None})


def lab_parameters(args: Namespace) -> dict[str, Any]:
    """What the flags set among a notebook's other parameters."""
    flags = vars(args)
    # With an endpoint it may be a real name, which the server will know.
    if not any(flags.get(name) for name in ("live", "base_url", "max_cost", "dry_run", "provider")):
        refuse_slips(flags.get("model") or (), Store(flags.get("cache")))
    return _values(args, "parameter")


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
