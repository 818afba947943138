"""Other people's logs: read, checked against themselves, rebuilt and reviewed.

In reading order: `judge` has the steps. `columns` finds what a log's columns mean. `entries` and
`fills` make one frame of any log, which `logs` gathers into each run's lines. `prices` gives the
market that goes with them. `rebuild` plays a log through the account, and `curves` makes a track of
one that has only net worth. `review` checks the result and shows it. `published` adapts the logs
of notebook 17.
"""
