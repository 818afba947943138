"""One line of progress for live calls. It is plain text, which suits terminals and notebooks."""

import sys

from tqdm import tqdm


def bar(description: str, total: int, unit: str) -> tqdm:
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        file=sys.stderr,
        mininterval=0.5 if watched else 15,
        miniters=0,
        smoothing=0,
        bar_format="{desc}: {n}/{total} {unit}{postfix}, {elapsed} gone, {remaining} left",
    )
