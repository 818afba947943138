"""Other people's logs: read, checked against themselves, rebuilt and reviewed.

In reading order: `judge` has the steps. `columns` finds what a log's columns mean, and `logs` and
`fills` turn its rows into each run's lines. `prices` gives the market that goes with them.
`rebuild` plays a log through the account, with `books` for those in units or money, and `curves`
makes a track of one that has only net worth. `review` shows the result, and `published` adapts
the logs of notebook 17.
"""
