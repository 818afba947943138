"""One line of progress on standard error. Plain text suits terminals and notebooks alike."""

import sys
from typing import Any

FINISHING = "Waiting for calls in flight, to cache them. Ctrl-C again drops them."
WAKE_EVERY = 0.2  # seconds; a wait with no limit can sleep through a Ctrl-C that comes as it begins


def bar(description: str, total: int, unit: str) -> Any:
    """A tqdm bar that counts to `total`. Where nobody watches, it writes only every 15 seconds."""
    from tqdm import tqdm

    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        file=sys.stderr,
        mininterval=1 if watched else 15,
        miniters=0,
        smoothing=0,
        bar_format="{desc}: {n}/{total} {unit}{postfix}, {elapsed} gone, {remaining} left",
    )
