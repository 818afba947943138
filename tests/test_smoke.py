"""A real local model. Start it with `make serve`, then run `make smoke`."""

import os

import pytest

import fsra


@pytest.mark.live
def test_a_real_model_trades_one_day(sample):
    url = os.environ.get("FSRA_SMOKE_URL", "http://127.0.0.1:8080/v1")
    model = os.environ.get("FSRA_SMOKE_MODEL", "smollm2-360m")
    day, client = ("2025-03-20", "2025-03-21"), fsra.Client(url)
    run = fsra.backtest(sample, "cryptotrade", *day, model=model, client=client)
    assert client.calls >= 3  # the first day's reflection may be among the recordings
    assert run.actions != [None]
    assert run.metrics["withheld"] == 0
    assert fsra.backtest(sample, "cryptotrade", *day, model=model).entries == run.entries
