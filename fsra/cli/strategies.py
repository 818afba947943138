from fsra.cli.options import NAMES

__all__ = ["NAMES"]
