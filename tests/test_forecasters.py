import numpy as np
import pytest
from helpers import column

import fsra
from fsra import report
from fsra.baselines import forecasters
from fsra.lab.forecasting import Task


@pytest.mark.extras
def test_a_network_really_learns():
    zigzag = tuple(2.0 * (-1) ** np.arange(300))
    inputs = [list(zigzag[:5]), list(zigzag[1:6])]
    after_a_rise, after_a_fall = forecasters.Network("lstm", 5, 0, zigzag).forecast(inputs).values()
    assert after_a_rise < -1 < 1 < after_a_fall


def test_recorded_forecasts_are_chosen_on_validation_and_trained_before_it(sample):
    lab = fsra.Lab()
    results = lab.run(fsra.FORECASTERS, regimes="bear")
    assert len(results.runs) == 5 * 3
    assert {run.parameters["training_days"] for run in results} == {sample.index("2025-03-01") - 1}
    returns = column(report.results_table(results, lab.study, "SYN"), "Return %")
    assert ["n=3" in str(cell) for cell in returns] == [True] * 5
    assert "rejects look-back 1" in results.one(strategy="informer", repeat=0).note

    training = tuple(forecasters.returns(sample.prices[: sample.index("2025-03-01")]))
    window, earned = lab.study.window("SYN", "validation"), {}
    for lookback in forecasters.LOOKBACKS:
        task = Task.of(forecasters.Network("lstm", lookback, 0, training), sample, window)
        forecasts = lab.client.store.get(task.key)["returns"]
        actions = [np.sign(forecasts[forecasters.name_of(known)]) / 2 for known in task.inputs]
        prices = sample.prices[sample.index(window.start) : sample.index(window.end) + 1]
        earned[lookback] = fsra.simulate_many(prices, [actions])[0, -1]
    assert results.one(strategy="lstm", repeat=2).parameters["lookback"] == max(
        earned, key=earned.get
    )


def test_a_network_is_trained_once_for_all_windows_and_then_replays(monkeypatch, tmp_path):
    trained = []

    def last_move(network, inputs):
        trained.append((network.lookback, network.seed))
        return {forecasters.name_of(known): known[-1] for known in inputs}

    monkeypatch.setenv("FSRA_RECORDINGS", str(tmp_path / "none"))
    monkeypatch.setattr(forecasters.Network, "forecast", last_move)
    runs = fsra.Lab(train=True).run("lstm").runs
    # All look-backs tie on validation, so the first gets the three seeds.
    assert trained == [(days, 0) for days in forecasters.LOOKBACKS] + [(1, 0), (1, 1), (1, 2)]
    assert len(runs) == 3 * 3
    for run in runs:
        assert run.actions[1:] == list(np.sign(np.diff(run.prices[:-1])) / 2)
    assert [run.entries for run in fsra.Lab().run("lstm")] == [run.entries for run in runs]


@pytest.mark.extras
def test_a_grid_runs_on_a_dask_cluster(monkeypatch, tmp_path):
    import distributed

    monkeypatch.setenv("FSRA_RECORDINGS", str(tmp_path / "none"))
    monkeypatch.setattr("fsra.lab.forecasting.LOOKBACKS", (3,))
    monkeypatch.setattr("fsra.lab.forecasting.SEEDS", 2)
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.Client(n_workers=2, threads_per_worker=1, **local) as cluster:
        lab = fsra.Lab(train=True, executor=cluster.get_executor())
        spread = lab.run([*fsra.RULES, "lstm"])
        busy = cluster.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(busy) == 2
    assert all(busy.values())
    alone = fsra.Lab().run([*fsra.RULES, "lstm"])
    assert len(alone.runs) == 3 * (5 + 2)
    assert [run.entries for run in spread] == [run.entries for run in alone]


def test_without_recordings_a_forecaster_says_how_to_train_it(monkeypatch, tmp_path):
    monkeypatch.setenv("FSRA_RECORDINGS", str(tmp_path))
    assert fsra.Lab().run("timesnet", regimes="bull").one().command.endswith("--train")
    monkeypatch.setattr(forecasters, "find_spec", lambda name: None)
    with pytest.raises(fsra.FsraError, match="pip install"):
        fsra.Lab(train=True).run("timesnet")
