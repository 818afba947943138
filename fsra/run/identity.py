"""What names a run: its labels for people, and its key in the store."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fsra.files import digest
from fsra.market.controls import CONTROLS
from fsra.protocol import FULL, Spec

SLEEVES = "sleeves"  # in the variant of a portfolio that gives each asset an account of its own


@dataclass(frozen=True)
class Labels:
    """What a run is. Runs that differ only in `repeat` are repeats of one strategy."""

    study: str
    asset: str
    regime: str  # the name of its window in the study
    start: str
    end: str
    strategy: str
    variant: str = ""  # parts joined by "+", such as an ablation and a control
    model: str = ""
    protocol: str = "described"
    repeat: int = 0

    @property
    def spec(self) -> Spec:
        """Its strategy's name with its variant."""
        return Spec(self.strategy, self.variant)

    @property
    def control(self) -> str:
        """The control that changed what the strategy was shown, if there was one."""
        return next((part for part in self.variant.split("+") if part in CONTROLS), "")

    def stored(self) -> dict[str, Any]:
        """The labels in keys, listings and manifests.

        This is a stored format. A new label must be left out of it while at its default.
        """
        return dict(vars(self))

    def __str__(self) -> str:
        who = f" with {self.model}" if self.model else ""
        how = "" if self.protocol == "described" else f" ({self.protocol})"
        return f"{self.spec}{who} on {self.asset}, {self.start} to {self.end}{how}"


def extended(variant: str, part: str) -> str:
    """A variant with one more part."""
    return part if variant in ("", FULL) else f"{variant}+{part}"


def run_key(labels: Labels, settings: Mapping[str, Any]) -> str:
    """The key under which a completely recorded run is listed."""
    return digest([labels.stored(), settings])
