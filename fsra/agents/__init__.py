"""Agents as data: graphs of roles, their prompts, and the one runner that serves them all."""
