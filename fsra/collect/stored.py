"""Add days to a collected table. Replies were bought on the stored ones, so those never change."""

import csv
import io
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from statistics import median_low

from fsra.errors import InputError
from fsra.files import read_text, write_text

Rows = Mapping[date, Mapping[str, float]]
_PRICES = ("open", "high", "low", "close")
_SPLIT = 1.15  # a larger change of scale is no dividend, so it changed the volumes too


def stored_rows(path: Path) -> dict[date, dict[str, str]]:
    """Each day's cells as they are written. A file in another layout is someone else's."""
    if not path.exists():
        return {}
    rows = list(csv.DictReader(io.StringIO(read_text(path))))
    try:
        by_day = {date.fromisoformat(row["date"]): row for row in rows if None not in row}
    except (KeyError, TypeError, ValueError):
        by_day = {}
    if not rows or len(by_day) < len(rows):
        raise not_ours(path)
    return by_day


def not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} is not as collecting writes it, so it is left alone. Move it, or collect into "
        "another folder."
    )


def add_days(path: Path, fetched: Rows) -> None:
    """Add the days that the file lacks, and finish a last day that had only opened."""
    rows = stored_rows(path)
    unfinished = [day for day in sorted(rows)[-1:] if rows[day].get("close") == ""]
    for day, numbers in fetched.items():
        if day not in rows or day in unfinished:
            kept = {name: cell for name, cell in rows.get(day, {}).items() if cell}
            rows[day] = {"date": str(day), **{k: repr(v) for k, v in numbers.items()}, **kept}
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows[day] for day in sorted(rows))
    write_text(path, text.getvalue())


def on_stored_scale(path: Path, fetched: Rows) -> Rows:
    """Yahoo rescales its history after each dividend or split. New days take the file's scale."""
    stored = stored_rows(path)
    if not stored:
        return fetched
    try:
        scales = [
            float(row["open"]) / fetched[day]["open"]
            for day, row in sorted(stored.items())
            if row["open"] and fetched.get(day, {}).get("open", 0) > 0
        ]
    except (KeyError, ValueError):
        raise not_ours(path) from None
    if not scales:
        raise InputError(
            f"The new prices share no day with {path}, so they cannot be joined to it. Collect "
            "into another folder."
        )
    # A median, since a single day may have been corrected.
    first, before, after = min(stored), median_low(scales[:5]), median_low(scales[-5:])
    return {day: _scaled(bar, before if day < first else after) for day, bar in fetched.items()}


def _scaled(bar: Mapping[str, float], scale: float) -> dict[str, float]:
    shares = 1 / scale if max(scale, 1 / scale) > _SPLIT else 1
    return {name: value * (scale if name in _PRICES else shares) for name, value in bar.items()}
