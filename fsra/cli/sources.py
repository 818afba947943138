from fsra.cli.options import add_market_flags, market_options

__all__ = ["add_market_flags", "market_options"]
