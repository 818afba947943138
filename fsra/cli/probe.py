def register(commands: object) -> None:
    """run.py registers it."""
