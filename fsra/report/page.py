"""A page that loads nothing from anywhere else."""

from html import escape

_STYLE = """
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; }
body { max-width: 64rem; margin: 1rem auto; padding: 0 1rem; }
h1 { line-height: 1.2; margin: .4em 0; }
p, li { overflow-wrap: break-word; }
table { border-collapse: collapse; font-size: 13px; }
th, td { padding: .2em .6em; border-bottom: 1px solid #8883; vertical-align: top; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; }
pre { background: #8881; padding: .6em; font-size: 13px; }
img { max-width: 100%; }
nav { font-size: 14px; }
.anchor-link { display: none; }
.code > summary { cursor: pointer; opacity: .7; font-size: 13px; }
.output { overflow-x: auto; margin: 1em 0; }
.files { font-size: 13px; margin-left: .6em; white-space: nowrap; }
.lead { display: flex; flex-wrap: wrap; gap: 0 1.5rem; align-items: start; }
.lead > * { flex: 1 1 24rem; min-width: 0; }
@media (max-width: 700px) {
  .fsra-scroll { max-height: 80vh; }  /* so that the headings stay in view */
  .fsra-scroll td:first-child { min-width: 7.5em; }
}
"""


def page(title: str, body: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n{body}\n</html>\n"
    )
