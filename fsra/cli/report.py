"""The report: each executed notebook as a static page, and a first page with their answers."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from fsra.files import check_ours, write_text
from fsra.report.exhibit import page

_ABOUT = (
    "fsra checks three papers in which a language model reads the news and trades: "
    "<b>FS-ReasoningAgent</b> (arXiv:2410.12464), <b>CryptoTrade</b> (arXiv:2407.09546) and "
    "<b>InvestorBench</b> (arXiv:2412.18174)."
)
_IN_JUPYTER = (
    "JupyterLab's viewer refuses the links between these pages. Open this file in a browser, or "
    "run <code>python -m http.server --bind 127.0.0.1</code> in the folder above it."
)
# What reproduces, whether any of it is skill, and which claims hold.
_LEADING = ("10_scorecard", "11_skill_or_luck", "18_claims")
_MARK = b".anchor-link"  # in the style of every page that the kit has written
_LONG = 3  # the sections from which a page has contents
_FILES = {"table": {"csv": "CSV", "tex": "LaTeX"}, "figure": {"png": "PNG", "pdf": "PDF"}}
_EXHIBIT = re.compile(r'<p data-(table|figure)="([\w-]+)">(.*?)</p>', re.DOTALL)
# nbconvert's bare template, which has no script. The code is folded, and progress is left out.
_TEMPLATE = """{% extends "classic/base.html.j2" %}
{% block input_group %}<details class="code"><summary>Code</summary>
<pre>{{ cell.source | escape_html }}</pre></details>{% endblock %}
{% block stream_stderr %}{% endblock %}
{% block data_png scoped %}{% set stem = output | get_metadata("stem", "image/png") %}
{% if stem %}<p data-figure="{{ stem | escape_html }}"></p>{% endif %}{{ super() }}{% endblock %}
"""


class _Notebook(NamedTuple):
    stem: str
    heading: str
    question: str
    answer: str  # as HTML, like the body
    body: str
    failed: bool


@cache
def _exporter() -> Any:
    from nbconvert import HTMLExporter

    no_prompts = {"exclude_input_prompt": True, "exclude_output_prompt": True}
    return HTMLExporter(template_name="basic", raw_template=_TEMPLATE, **no_prompts)


def _tagged(cell: Any, *tags: str) -> bool:
    return not set(tags).isdisjoint(cell.metadata.get("tags", ()))


def _read(path: Path) -> _Notebook:
    """Its first cell has a heading and then a question, and a tagged cell has the answer."""
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    cells = notebook.cells
    # papermill marks each cell, so an error and an interruption both show.
    states = {cell.metadata.get("papermill", {}).get("status", "completed") for cell in cells}
    heading, question = path.stem, ""
    if opening := next((cell for cell in cells if cell.cell_type == "markdown"), None):
        heading, question, *rest = [*re.split(r"\n\n+", opening.source.lstrip("# ")), ""]
        opening.source = "\n\n".join(rest)
    shown = [out for cell in cells if _tagged(cell, "answer") for out in cell.get("outputs", ())]
    text = next((out.data.get("text/plain", "") for out in shown[::-1] if "data" in out), "")
    points = "".join(f"<li>{escape(line)}</li>" for line in text.partition("\n\n")[0].splitlines())
    # The cell after the parameters shows the lab that they made.
    notebook.cells = [own for own in cells if not _tagged(own, "parameters", "injected-parameters")]
    body, _ = _exporter().from_notebook_node(notebook)
    answer = f'<ul class="answer">{points}</ul>' if points else ""
    return _Notebook(path.stem, heading, question.strip("*"), answer, body, states != {"completed"})


def _linked(body: str, out: Path, pages: Sequence[str]) -> str:
    """Give each exhibit an address and its downloads, and lead each link to a page or drop it."""

    def exhibit(found: re.Match[str]) -> str:
        kind, stem, caption = found.groups()
        anchor = stem if kind == "table" else f"{stem}-figure"  # the two may share a name
        links = "".join(
            f'<a href="../{quote(stem)}.{suffix}" download>{label}</a>'
            for suffix, label in _FILES[kind].items()
            if (out / f"{stem}.{suffix}").is_file()
        )
        start = f'<p data-{kind}="{stem}" id="{anchor}">'
        return f'{start}{caption} <span class="links">{links}</span></p>'

    def to_page(number: str, anchor: str, words: str) -> str:
        stem = next((stem for stem in pages if stem.startswith(f"{number}_")), None)
        return f'<a href="{quote(stem)}.html{anchor}">{words}</a>' if stem else words

    body = _EXHIBIT.sub(exhibit, body)
    body = re.sub(r'<a href="\.\./[^"]*">(.*?)</a>', r"\1", body)  # the manual is no part of it
    link = r'<a href="(\d\d)_\w+\.ipynb([^"]*)">(.*?)</a>'
    body = re.sub(link, lambda found: to_page(*found.groups()), body)
    cited = r"(?<=>)notebook (\d\d): (\w+)(?=<)"  # a cell that names an exhibit, as a claim's does
    return re.sub(cited, lambda m: to_page(m[1], f"#{m[2]}", f"notebook&nbsp;{m[1]}"), body)


def _page(notebook: _Notebook, out: Path, title: str, pages: Sequence[str]) -> str:
    sections = re.findall(r'<h2 id="([^"]*)">(.*?)<a class="anchor-link"', notebook.body)
    contents = "".join(f'<a href="#{anchor}">{words}</a>' for anchor, words in sections)
    parts = [
        f'<nav class="links"><a href="index.html">{escape(title)}</a></nav>',
        f"<h1>{escape(notebook.heading)}</h1>",
        f"<p><b>{escape(notebook.question)}</b></p>{notebook.answer}",
        f'<nav class="links">{contents}</nav>' if len(sections) >= _LONG else "",
        _linked(notebook.body, out, pages),
    ]
    return page(notebook.heading, "\n".join(parts))


def _entry(notebook: _Notebook) -> str:
    if notebook.failed:
        return f"<p><b>{escape(notebook.heading)}</b> did not finish, so it has no page.</p>"
    link = f'<a href="{quote(notebook.stem)}.html">{escape(notebook.heading)}</a>'
    return (
        f"<section><h2>{escape(notebook.question)}</h2>{notebook.answer}"
        f'<p class="links">{link}</p></section>'
    )


def _index(notebooks: Sequence[_Notebook], title: str) -> str:
    ordered = sorted(notebooks, key=lambda notebook: notebook.stem not in _LEADING)
    entries = [_entry(notebook) for notebook in ordered]
    if ordered and ordered[0].stem == _LEADING[0]:
        figure = re.search(r"<img [^>]*>", ordered[0].body)
        entries[0] = f'<div class="lead">{entries[0]}<p>{figure[0] if figure else ""}</p></div>'
    parts = [
        f"<h1>{escape(title)}</h1><p>{_ABOUT}</p>",
        *entries,
        f"<p><small>{_IN_JUPYTER}</small></p>",
    ]
    return page(title, "\n".join(parts))


def write_report(out: Path, title: str) -> Path:
    """A page for each finished notebook in `out`/notebooks, and a first page. Returns that one."""
    notebooks = [_read(path) for path in sorted((out / "notebooks").glob("*.ipynb"))]
    finished = [notebook.stem for notebook in notebooks if not notebook.failed]
    index = out / "report" / "index.html"
    files = [index.with_stem(notebook.stem) for notebook in notebooks]
    for file in [index, *files]:
        check_ours(file, _MARK)
    for notebook, file in zip(notebooks, files, strict=True):
        if notebook.failed:
            file.unlink(missing_ok=True)
        else:
            write_text(file, _page(notebook, out, title, finished))
    write_text(index, _index(notebooks, title))
    return index
