"""A strategy as it is named on the command line."""

import re
import runpy
import sys
from argparse import Namespace
from pathlib import Path

from fsra.agents.graph import Agent
from fsra.agents.memory.agent import MemoryAgent
from fsra.baselines.rules import DEFAULTS, Rule, variant_of
from fsra.batch.notebooks import typed
from fsra.errors import InputError, unknown
from fsra.lab.experiment import STRATEGIES, StrategyLike
from fsra.protocol import Protocol

NAMES = (
    f"{', '.join(STRATEGIES)}; a variant such as fs_reasoning:no_reflection or sma:crossings; "
    "or your own, as in strategy.py:momentum"
)


def named(spec: str) -> StrategyLike:
    """One of the kit's strategies, or a function or an agent from the user's own file."""
    found = re.fullmatch(r"(.+\.py)(?::(\w*))?", spec)
    if not found:
        return spec
    if not Path(found[1]).is_file():
        raise InputError(f"There is no file {found[1]}. Check the path.")
    sys.path.insert(0, str(Path(found[1]).resolve().parent))  # as for a script
    defined = runpy.run_path(found[1], run_name="strategy")
    own = [
        name
        for name, value in defined.items()
        if isinstance(value, Agent | MemoryAgent) or getattr(value, "__module__", "") == "strategy"
    ]
    name = found[2] or (own[0] if len(own) == 1 else "")
    if name not in defined:
        raise unknown(f"strategy in {found[1]}:", name, own)
    strategy: StrategyLike = defined[name]
    return strategy


def with_parameters(args: Namespace, protocol: Protocol) -> StrategyLike:
    name = args.strategy.partition(":")[0]
    if not args.parameter:
        return named(args.strategy)
    if name not in DEFAULTS:
        raise InputError(
            f"{args.strategy} takes no -p. Only these do: {', '.join(list(DEFAULTS)[1:])}."
        )
    values = {"inverted": protocol.inverted_macd} if name == "macd" else {}
    values |= {key: typed(key, value, DEFAULTS[name]) for key, value in args.parameter}
    return Rule(name, values, **variant_of(args.strategy))
