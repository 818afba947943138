"""Executed notebooks as static pages, under a first page that gives their answers."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from fsra.files import check_ours, write_text
from fsra.report.page import page

# What reproduces, whether any of it is skill, and which claims hold.
_LEADING = ("10_scorecard", "11_skill_or_luck", "18_claims")
_MARK = b".anchor-link"  # in the style of every page that the kit has written
_LEAD_FIGURE = "scorecard.png"
_MOST_POINTS = 3  # of an answer, on the first page
_LONG = 3  # the sections from which a page has contents
_KINDS = {".csv": "CSV", ".tex": "LaTeX", ".png": "PNG", ".pdf": "PDF"}
_IN_JUPYTER = (
    "JupyterLab's viewer refuses the links between these pages. Open this file in a browser, or "
    "run <code>python -m http.server --bind 127.0.0.1</code> in the folder above it."
)


class _Notebook(NamedTuple):
    stem: str
    heading: str
    question: str
    answer: Sequence[str]
    cells: Sequence[Any]
    failed: bool


def _tags(cell: Any) -> set[str]:
    return set(cell.metadata.get("tags", ()))


def _read(path: Path) -> _Notebook:
    import nbformat

    cells = nbformat.read(path, as_version=4).cells
    opening = next((cell.source for cell in cells if cell.cell_type == "markdown"), path.stem)
    heading, question, *_ = [*re.split(r"\n\n+", opening.lstrip("# ")), ""]
    answers = [o for cell in cells if "answer" in _tags(cell) for o in cell.outputs if "data" in o]
    answer = answers[-1].data["text/plain"].partition("\n\n")[0].splitlines() if answers else []
    # papermill marks each cell, so an error and an interruption both show.
    states = {cell.metadata.get("papermill", {}).get("status", "completed") for cell in cells}
    return _Notebook(
        path.stem, heading, question.strip("*"), answer, cells, states != {"completed"}
    )


def _downloads(out: Path, stem: str) -> str:
    links = [
        f'<a href="../{escape(stem)}{suffix}" download>{label}</a>'
        for suffix, label in _KINDS.items()
        if (out / f"{stem}{suffix}").is_file()
    ]
    return f'<span class="files">{" · ".join(links)}</span>' if links else ""


def _output(output: Any, out: Path) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        caption = r'(<p data-table="([\w-]+)">.*?)</p>'
        return re.sub(caption, lambda m: f"{m[1]} {_downloads(out, m[2])}</p>", data["text/html"])
    if "image/png" in data:
        alt = escape(data.get("text/plain", ""))
        return f'<img alt="{alt}" src="data:image/png;base64,{data["image/png"]}">'
    text = output.get("text", "") if output.get("name") == "stdout" else data.get("text/plain", "")
    return f"<pre>{escape(text)}</pre>" if text else ""


def _cell(cell: Any, out: Path) -> str:
    from nbconvert.filters.markdown import markdown2html_mistune

    if cell.cell_type == "markdown":
        linked = re.sub(r"\]\((\d\d_\w+)\.ipynb", r"](\1.html", cell.source)
        # The manual is not part of the report, so a link to it is left as its words.
        return str(markdown2html_mistune(re.sub(r"\[([^]]*)\]\(\.\./[^)]*\)", r"\1", linked)))
    if {"parameters", "injected-parameters"} & _tags(cell):
        return ""  # the next cell shows the lab that they made
    outputs = (f'<div class="output">{_output(o, out)}</div>' for o in cell.get("outputs", ()))
    code = (
        f'<details class="code"><summary>code</summary><pre>{escape(cell.source)}</pre></details>'
    )
    return code + "".join(outputs)


def _body(notebook: _Notebook, out: Path, published: Sequence[str]) -> str:
    opening, *rest = [_cell(cell, out) for cell in notebook.cells] or [""]
    sections = re.findall(r'<h2 id="([^"]*)">(.*?)<a class="anchor-link"', "".join(rest))
    contents = " · ".join(f'<a href="#{anchor}">{title}</a>' for anchor, title in sections)
    body = "\n".join(
        [opening, f"<nav>Contents: {contents}</nav>" if len(sections) >= _LONG else "", *rest]
    )

    stems = {stem[:2]: stem for stem in published}

    def linked(cell: re.Match[str]) -> str:
        return (
            f'><a href="{stems[cell[1]]}.html">notebook {cell[1]}</a></td>'
            if cell[1] in stems
            else cell[0]
        )

    def unless_unpublished(link: re.Match[str]) -> str:
        return link[0] if link[1] in published else link[2]

    body = re.sub(r">notebook (\d\d)</td>", linked, body)  # as in the table of claims
    return re.sub(r'<a href="(\d\d_\w+)\.html[^"]*">(.*?)</a>', unless_unpublished, body)


def _entry(notebook: _Notebook) -> str:
    if notebook.failed:
        return f"<p><b>{escape(notebook.heading)}</b> did not finish, so it has no page.</p>"
    link = f'<a href="{escape(notebook.stem)}.html">{escape(notebook.heading)}</a>'
    answer = "".join(f"<li>{escape(point)}</li>" for point in notebook.answer[:_MOST_POINTS])
    return f"<p><b>{escape(notebook.question)}</b> ({link})</p><ul>{answer}</ul>"


def _index(notebooks: Sequence[_Notebook], out: Path, title: str) -> str:
    leading = [notebook for notebook in notebooks if notebook.stem in _LEADING]
    figure = ""
    if leading and (out / _LEAD_FIGURE).is_file():
        figure = f'<p><img alt="What reproduces" src="../{_LEAD_FIGURE}"></p>'
    stems = dict.fromkeys(path.stem for path in sorted(out.iterdir()) if path.suffix in _KINDS)
    files = "".join(f"<li>{escape(stem)}{_downloads(out, stem)}</li>" for stem in stems)
    first, *second = [*map(_entry, leading)] or [""]
    return "\n".join(
        [
            f"<h1>{escape(title)}</h1>",
            f'<div class="lead"><div>{first}</div>{figure}</div>',
            *second,
            "<h2>Each question, with its answer</h2>",
            *(_entry(notebook) for notebook in notebooks if notebook not in leading),
            f"<details><summary>All tables and figures</summary><ul>{files}</ul></details>",
            f"<p><small>{_IN_JUPYTER}</small></p>",
        ]
    )


def write_report(out: Path, title: str) -> Path:
    """A page for each finished notebook in `out`/notebooks, and a first page. Returns that one."""
    notebooks = [_read(path) for path in sorted((out / "notebooks").glob("*.ipynb"))]
    published = [notebook.stem for notebook in notebooks if not notebook.failed]
    index = out / "report" / "index.html"
    pages = [index.with_stem(notebook.stem) for notebook in notebooks]
    for path in [index, *pages]:
        check_ours(path, _MARK)
    for notebook, path in zip(notebooks, pages, strict=True):
        if notebook.failed:
            path.unlink(missing_ok=True)
        else:
            body = f'<a href="index.html">{escape(title)}</a>\n{_body(notebook, out, published)}'
            write_text(path, page(notebook.heading, body))
    write_text(index, page(title, _index(notebooks, out, title)))
    return index
