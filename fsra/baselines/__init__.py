"""Strategies that need no language model."""
