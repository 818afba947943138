"""Bundles that replay anywhere, and journals of forward decisions."""
