"""Executed notebooks as static pages with an index. They load nothing from anywhere else."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from fsra.files import write_text

_STYLE = """
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
p, li { max-width: 52rem; }
table { border-collapse: collapse; font-size: 13px; }
th, td { padding: .2em .6em; border-bottom: 1px solid #8883; vertical-align: top; }
pre { white-space: pre-wrap; background: #8881; padding: .6em; font-size: 13px; }
.anchor-link { display: none; }
img { max-width: 100%; }
summary { cursor: pointer; opacity: .7; font-size: 13px; }
.output { overflow-x: auto; margin: 1em 0; }
"""


def _page(title: str, body: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n{body}\n</html>\n"
    )


def _output(output: Any) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    if "image/png" in data:
        alt = escape(data.get("text/plain", ""))
        return f'<img alt="{alt}" src="data:image/png;base64,{data["image/png"]}">'
    text = output.get("text", "") if output.get("name") == "stdout" else data.get("text/plain", "")
    return f"<pre>{escape(text)}</pre>" if text else ""


def _cell(cell: Any) -> str:
    from nbconvert.filters.markdown import markdown2html_mistune

    tags = cell.metadata.get("tags", ())
    if cell.cell_type == "markdown":
        return str(markdown2html_mistune(cell.source))
    if {"parameters", "injected-parameters"} & set(tags):
        return ""  # the next cell shows the lab that they made
    outputs = "".join(f'<div class="output">{_output(o)}</div>' for o in cell.get("outputs", ()))
    return f"<details><summary>code</summary><pre>{escape(cell.source)}</pre></details>{outputs}"


def write_report(out: Path, title: str) -> Path:
    """A page for each notebook in `out`/notebooks, and an index that also lists the files."""
    import nbformat

    entries = []
    for path in sorted((out / "notebooks").glob("*.ipynb")):
        cells = nbformat.read(path, as_version=4).cells
        opening = next((cell.source for cell in cells if cell.cell_type == "markdown"), path.stem)
        heading, question, *_ = [*re.split(r"\n\n+", opening.lstrip("# ")), ""]
        body = "\n".join(map(_cell, cells))
        write_text(
            out / "report" / f"{path.stem}.html",
            _page(heading, f'<a href="index.html">{escape(title)}</a>\n{body}'),
        )
        entries.append(
            f'<li><a href="{escape(path.stem)}.html">{escape(heading)}</a><br>'
            f"{escape(question.strip('*'))}</li>"
        )
    index = out / "report" / "index.html"
    files = _links(
        sorted(path for path in out.iterdir() if path.suffix in (".csv", ".tex", ".png", ".pdf"))
    )
    write_text(
        index,
        _page(title, f"<h1>{escape(title)}</h1><ul>{''.join(entries)}</ul><h2>Files</h2>{files}"),
    )
    return index


def _links(files: Sequence[Path]) -> str:
    by_name: dict[str, list[str]] = {}
    for file in files:
        by_name.setdefault(file.stem, []).append(
            f'<a href="../{escape(file.name)}">{file.suffix[1:]}</a>'
        )
    rows = (
        f"<tr><td>{escape(name)}</td><td>{' '.join(links)}</td></tr>"
        for name, links in by_name.items()
    )
    return f"<table>{''.join(rows)}</table>"
