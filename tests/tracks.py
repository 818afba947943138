"""Invented tracks for the tests of evidence."""

from datetime import date, timedelta

import numpy as np

from fsra.evidence import Track


def days_of(count, first=0):
    return [date(2024, 3, 1) + timedelta(days=first + n) for n in range(count)]


def prices_of(days, seed=0, drift=0.0):
    moves = np.random.default_rng(seed).normal(drift, 0.03, days)
    return 100 * np.cumprod([1, *(1 + moves)])


def track_of(prices, positions, name="A", first=0, **more):
    return Track.from_positions(days_of(len(prices), first), prices, positions, name=name, **more)


def informed(prices, strength, seed):
    """Positions from 0 to 1 that follow a noisy view of the next move."""
    coming = (prices[1:] / prices[:-1] - 1) / 0.03
    noise = np.random.default_rng([1, seed]).standard_normal(coming.shape)
    return 0.5 + 0.5 * np.tanh(strength * coming + noise)


def repeats_of(prices, strength, name, count, seed=0, **more):
    return [
        track_of(prices, informed(prices, strength, 100 * seed + n), name, repeat=n, **more)
        for n in range(count)
    ]
