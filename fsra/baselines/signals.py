"""Moved."""

from fsra.baselines.rules import rule_actions

__all__ = ["rule_actions"]
