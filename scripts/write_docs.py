"""Write the generated parts of the docs: the README's results, and the reference of the API.

`make notebooks` runs this, and a test fails when either is out of date.
"""

import csv
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import fsra
from fsra import audit, evidence, report
from fsra.report.names import strategy_name
from fsra.report.printed import where

ROOT = Path(__file__).resolve().parents[1]
RESULTS = re.compile(r"(?<=<!-- results -->\n).*?(?=<!-- /results -->)", re.DOTALL)
SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n", re.MULTILINE)


def _rows(*names: str) -> list[dict[str, str]]:
    files = ((ROOT / "figures" / f"{name}.csv").read_text("utf-8") for name in names)
    return [row for text in files for row in csv.DictReader(text.splitlines())]


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---", *["--:"] * (len(headings) - 1)], *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _cell(row: dict[str, str]) -> str:
    if not row["total_return"]:
        return row["source"]
    return f"{float(row['total_return']):.1f} ({float(row['mean_exposure']):.0%})"


def results() -> str:
    """FS-ReasoningAgent's six windows, with each recorded model."""
    ours = where(_rows("fsra_table_3", "fsra_table_4", "fsra_table_5"), protocol="described")
    held = where(ours, strategy="buy_and_hold")
    agents = dict.fromkeys((row["model"], row["strategy"]) for row in ours if row["model"])
    rows = [["Buy and hold", *map(_cell, held)]]
    for model, strategy in sorted(agents, reverse=True):
        own = where(ours, model=model, strategy=strategy)
        rows.append([f"{strategy_name(strategy)}, {model}", *map(_cell, own)])
    return _table(["2024", *(f"{row['asset']} {row['regime']}" for row in held)], rows)


def _signature(name: str, value: Any) -> str:
    """Without annotations, which the docstring gives in words."""
    words = []
    for argument in inspect.signature(value).parameters.values():
        if argument.name == "self":
            continue
        plain = argument.replace(annotation=argument.empty)
        is_simple = (
            isinstance(plain.default, str | int | float | None) or plain.default is plain.empty
        )
        words.append(str(plain) if is_simple else f"{plain.name}=...")
    return f"{name}({', '.join(words)})"


def _prose(value: Any) -> str:
    """A docstring in Markdown."""
    summary, *sections = SECTION.split((inspect.getdoc(value) or "") + "\n")
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Returns":
            parts.append(f"*Returns:* {' '.join(body.split())}")
        else:
            entries = re.findall(r"^    (\S+): (.*(?:\n     +.*)*)", body, re.MULTILINE)
            parts.append("\n".join(f"- `{key}`: {' '.join(text.split())}" for key, text in entries))
    return "\n\n".join(parts)


def _members(name: str, kind: type) -> Iterator[str]:
    for member, value in vars(kind).items():
        if member.startswith("_") or not getattr(value, "__doc__", None):
            continue
        if isinstance(value, property | cached_property):
            yield f"**`{name}.{member}`**: {_prose(value)}"
        elif inspect.isroutine(value):
            method = getattr(kind, member)
            yield f"**`{_signature(f'{name}.{member}', method)}`**: {_prose(method)}"


def reference() -> str:
    parts = [
        "# Reference",
        "Every exported name, from its docstring. Shift+Tab shows the same in Jupyter. "
        "[From Python](python.md) has examples.",
    ]
    for module in (fsra, report, evidence, audit):
        parts.append(f"## `{module.__name__}`")
        for name in sorted(module.__all__, key=str.lower):
            value = getattr(module, name)
            if not callable(value):
                continue
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            parts += [
                f"### {name}",
                f"`{name if is_error else _signature(name, value)}`",
                _prose(value),
            ]
            parts += _members(name, value) if inspect.isclass(value) else []
    return "\n\n".join(parts) + "\n"


def pages() -> dict[Path, str]:
    readme = ROOT / "README.md"
    return {
        readme: RESULTS.sub(lambda _: results(), readme.read_text("utf-8")),
        ROOT / "docs" / "reference.md": reference(),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
