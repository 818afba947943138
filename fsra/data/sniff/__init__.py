"""The old path, until its users have moved."""
