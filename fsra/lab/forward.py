"""Decide the newest day in a study's files, and append it to a journal. It places no orders."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fsra.errors import InputError
from fsra.files import digest
from fsra.lab.journal import Journal
from fsra.lab.lab import Lab, Names, Strategies
from fsra.lab.morning import Morning
from fsra.llm.claims import claims_in
from fsra.llm.estimate import Estimate


def forward(
    lab: Lab,
    journal: str | Path,
    strategies: Strategies = None,
    assets: Names = None,
    *,
    days: int | None = None,
) -> Journal:
    """Decide the newest day in the study's files, and any days that were missed before it.

    Each morning, make a new `Lab`, so that it reads the new files, and call this again.

    Args:
        lab: Gives the study, the models and the client. The study needs no test window.
        journal: The folder of the journal. The first call starts it.
        strategies: As for `Lab.run`. The default is the study's experiment.
        assets: Symbols, or names of baskets. The default is the journal's, or else the study's.
        days: The planned number of decisions on each asset. The default is 90.

    Returns:
        The journal, with the new entries in `added`. `fsra.evidence.review_journal` judges it.
    """
    if lab.dry_run:
        raise InputError("This lab is a dry run. Use `estimate_forward`, which writes nothing.")
    with _alone_in(Path(journal)):
        opened = Journal(journal)
        Morning(lab, opened, lab.strategies(strategies), assets, days).run()
    return opened


def estimate_forward(
    lab: Lab,
    journal: str | Path,
    strategies: Strategies = None,
    assets: Names = None,
    *,
    days: int | None = None,
) -> Estimate:
    """The calls, tokens and cost in USD of the same `forward`. Nothing is sent or written."""
    chosen = lab.strategies(strategies)
    morning = Morning(lab, Journal(journal), chosen, assets, days, dry_run=True)
    morning.run()
    return Estimate.of(morning.planned)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Two runs at once would fork the chain. The system frees the lock if this one is killed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {folder}: {error.strerror}. Choose another.") from None
    claims, key = claims_in(folder), digest("journal")
    if not claims.take(key):
        raise InputError(f"Another run is writing to {folder}. Wait until it has finished.")
    try:
        yield
    finally:
        claims.release(key)
