"""A strategy as it is named on the command line."""

from argparse import Namespace

from fsra.baselines.rules import DEFAULTS, Rule, variant_of
from fsra.batch.notebooks import typed
from fsra.errors import InputError
from fsra.lab.strategies import STRATEGIES, StrategyLike, from_file
from fsra.protocol import Protocol
from fsra.run import Spec

NAMES = (
    f"{', '.join(STRATEGIES)}; a variant such as fs_reasoning:no_reflection or sma:crossings; "
    "or your own, as in strategy.py:momentum"
)


named = from_file


def with_parameters(args: Namespace, protocol: Protocol) -> StrategyLike:
    """The rule that `-p` makes of the strategy's name, or else that name."""
    spec: str = args.strategy
    name = Spec.parse(spec).name
    if not args.parameter:
        return spec
    if name not in DEFAULTS:
        raise InputError(
            f"{args.strategy} takes no -p. Only these do: {', '.join(list(DEFAULTS)[1:])}."
        )
    values = {"inverted": protocol.inverted_macd} if name == "macd" else {}
    values |= {key: typed(key, value, DEFAULTS[name]) for key, value in args.parameter}
    return Rule(name, values, **variant_of(args.strategy))
