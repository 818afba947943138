"""Try it with: fsra backtest data/prices.csv --strategy strategy.py:momentum --verdict"""


def momentum(view):
    """Spend half the cash after a week that rose, and sell half the holdings otherwise."""
    week = view.history(8)
    return 0.5 if week[-1] > week[0] else -0.5
