"""Other people's logs: read, checked against themselves, rebuilt and reviewed.

In reading order: `judge` has the steps. `columns` and `rows` find what a log's cells mean, and
`logs` and `fills` gather them into each run's lines. `prices` gives the market that goes with
them. `rebuild` plays a log through the account, with `books` for one in units or money, and
`curves` makes a track of one that has only net worth. `review` checks the result and shows it.
`published` adapts the logs of notebook 17.
"""
