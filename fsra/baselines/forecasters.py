"""The five neural forecasters, trained through neuralforecast to predict the next daily return.

They are far smaller than the paper recommends, so that a CPU can train them. A look-back of 1 can
leave a network nothing to learn: it then always buys, or follows the last move, under every seed.
"""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

from fsra.baselines.rules import SIZE
from fsra.errors import InputError
from fsra.files import digest
from fsra.market import View
from fsra.market.indicators import side

LOOKBACKS = (1, 3, 5, 10, 20, 30)
SEEDS = 3
FEWEST_RETURNS = 100  # to train on
TRAINING = {"max_steps": 100, "learning_rate": 1e-3, "windows_batch_size": 32}
_LAYERS = {"hidden_size": 16, "conv_hidden_size": 16, "encoder_layers": 2}
_TRANSFORMER = {**_LAYERS, "decoder_layers": 1, "n_head": 2, "dropout": 0.05}
# Each name's class in neuralforecast, and its size. These are small enough for a CPU.
NETWORKS: dict[str, tuple[str, dict[str, Any]]] = {
    "lstm": ("LSTM", {"encoder_hidden_size": 32, "encoder_n_layers": 2, "decoder_hidden_size": 32}),
    "informer": ("Informer", _TRANSFORMER),
    "autoformer": ("Autoformer", {**_TRANSFORMER, "MovingAvg_window": 3}),
    "timesnet": ("TimesNet", {**_LAYERS, "encoder_layers": 1, "top_k": 2, "num_kernels": 2}),
    "patchtst": (
        "PatchTST",
        {
            "hidden_size": 16,
            "linear_hidden_size": 32,
            "encoder_layers": 2,
            "n_heads": 2,
            "patch_len": 4,
            "stride": 2,
        },
    ),
}


class Rejected(Exception):
    """A network cannot work with this look-back."""


def returns(prices: Sequence[float]) -> list[float]:
    """Daily returns in percent, rounded so that they name the same recording on every machine."""
    usable = [price for price in prices if price > 0]
    return [round(100 * (after / before - 1), 4) + 0.0 for before, after in pairwise(usable)]


def shown(view: View, lookback: int) -> list[float]:
    """The last `lookback` returns, which are all that a forecaster reads of a view."""
    return returns(view.history(lookback + 1))


def name_of(known: Sequence[float]) -> str:
    """What a forecast is filed under: a hash of its input, which keeps third-party returns out."""
    return digest(known)[:16]


@dataclass(frozen=True)
class Forecaster:
    """Buys when the next return is forecast above zero, and sells when below.

    Forecasts are looked up by the returns that the view shows, so they cannot be out of step.
    """

    lookback: int
    forecasts: Mapping[str, float] = field(repr=False)

    def __call__(self, view: View) -> float:
        """The day's action, by the sign of its forecast."""
        known = shown(view, self.lookback)
        if len(known) < self.lookback:
            return 0.0
        return SIZE * side(self.forecasts[name_of(known)], 0.0)


@dataclass(frozen=True)
class Network:
    """One of `NETWORKS` with its look-back, its seed and the returns that it is trained on."""

    name: str
    lookback: int
    seed: int
    training: Sequence[float] = field(repr=False)  # returns, all from before any day it forecasts

    @property
    def settings(self) -> dict[str, Any]:
        """All but the data that decides its forecasts."""
        return {
            "name": self.name,
            "lookback": self.lookback,
            "seed": self.seed,
            "training_days": len(self.training),
            **TRAINING,
            **NETWORKS[self.name][1],
        }

    def forecast(self, inputs: Sequence[Sequence[float]]) -> dict[str, float]:
        """Train, then forecast the return that follows each of `inputs`, by its name."""
        if find_spec("neuralforecast") is None:
            raise InputError('Training needs neuralforecast. Run: pip install -e ".[forecast]"')
        with _quiet():
            from neuralforecast import NeuralForecast, models

            kind, size = NETWORKS[self.name]
            try:
                network = getattr(models, kind)(
                    h=1,
                    input_size=self.lookback,
                    random_seed=self.seed + 1,
                    scaler_type="identity",
                    # TimesNet picks its periods from the whole batch, which would hold later days.
                    inference_windows_batch_size=1,
                    accelerator="cpu",
                    logger=False,
                    enable_progress_bar=False,
                    enable_model_summary=False,
                    **TRAINING,
                    **size,
                )
                fitted = NeuralForecast([network], freq=1)
                fitted.fit(_frame([self.training]))
            except Exception as error:  # the networks raise bare Exceptions for short inputs
                if self.lookback > 3 or isinstance(error, MemoryError | OSError):
                    raise
                raise Rejected(" ".join(str(error).split())[:200]) from None
            predicted = fitted.predict(_frame(inputs))[kind] if inputs else []
        found: dict[str, float] = {}
        for known, value in zip(inputs, predicted, strict=True):
            found.setdefault(name_of(known), round(float(value), 4) + 0.0)
        return found


def _frame(series: Sequence[Sequence[float]]) -> Any:
    import pandas as pd

    rows = [(n, t, y) for n, values in enumerate(series) for t, y in enumerate(values)]
    return pd.DataFrame(rows, columns=["unique_id", "ds", "y"])


@contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
