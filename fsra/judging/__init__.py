"""Other people's logs: read, rebuilt through the one account, and reviewed."""
