"""A strategy as it is named on the command line."""

from argparse import Namespace

from fsra.baselines.allocations import ALLOCATIONS, Allocator
from fsra.baselines.rules import DEFAULTS, Rule, variant_of
from fsra.cli.notebooks import typed
from fsra.errors import InputError
from fsra.lab.strategies import CATALOGUE, StrategyLike
from fsra.protocol import Protocol
from fsra.run import Spec

NAMES = (
    f"{', '.join(CATALOGUE)}; a variant such as fs_reasoning:no_reflection or sma:crossings; "
    "or your own, as in strategy.py:momentum or agent.toml"
)


def with_parameters(args: Namespace, protocol: Protocol) -> StrategyLike:
    """The rule that `-p` makes of the strategy's name, or else that name."""
    spec: str = args.strategy
    name = Spec.parse(spec).name
    if not args.parameter:
        return spec
    tunable = DEFAULTS | {own: baseline.defaults for own, baseline in ALLOCATIONS.items()}
    if not tunable.get(name):
        choices = ", ".join(own for own, defaults in tunable.items() if defaults)
        raise InputError(f"{args.strategy} takes no -p. Only these do: {choices}.")
    given = {key: typed(key, value, tunable[name]) for key, value in args.parameter}
    if name in ALLOCATIONS:
        return Allocator(name, given)
    values = {"inverted": protocol.inverted_macd} if name == "macd" else {}
    return Rule(name, values | given, **variant_of(args.strategy))
