"""A page that loads nothing from anywhere else, and can be read on a phone."""

from html import escape

_STYLE = """
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; overflow-wrap: break-word; }
body { max-width: 64rem; margin: .5rem auto; padding: 0 1rem; }
h1 { font-size: 1.7em; line-height: 1.2; margin: .4em 0; }
section > h2 { font-size: 1.1em; margin: 1em 0 .4em; }
section > .links { margin: 0; }
table { border-collapse: collapse; font-size: 13px; }
th, td { padding: .2em .6em; border-bottom: 1px solid #8883; vertical-align: top; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; }
pre { background: #8881; padding: .6em; font-size: 13px; }
img { max-width: 100%; height: auto; }
a { padding: .3em 0; }  /* room for a finger, which takes none from the text */
td a { display: inline-block; padding: 14px 0; margin-top: -14px; }
.links a { display: inline-block; padding: .3em 0; margin-right: 1.2em; font-size: 14px; }
summary { cursor: pointer; }
.code > summary { opacity: .7; font-size: 13px; }
.anchor-link, .fsra-saved { display: none; }
.answer { margin: 0; padding: .4em .6em .4em 1.4em; background: #8881; }
.output_area, .text_cell_render { overflow-x: auto; }
.output_area { margin: 1em 0; }
[data-table], [data-figure] { margin-bottom: 0; scroll-margin-top: .5em; }
.lead { display: flex; flex-wrap: wrap; gap: 0 1.5rem; align-items: center; }
.lead > * { flex: 1 1 24rem; min-width: 0; }
@media (max-width: 700px) {
  .links a, .code > summary { padding: 12px 0; }
  .fsra-scroll { max-height: 80vh; }  /* so that the headings stay in view */
  .fsra-scroll table { width: max-content; }  /* or a sentence gets one word to a line */
  .fsra-scroll td { max-width: 50vw; }
  .fsra-scroll td:first-child { max-width: 32vw; }
  [data-table] > .links { display: block; }
}
"""
# The history keeps what was searched for and which days were open, so that Back finds them again.
_REMEMBER = """<script>
const boxes = [...document.querySelectorAll('[type=search]')];
const days = [...document.querySelectorAll('[data-day]')];
history.state?.words.forEach((words, n) => { boxes[n].value = words; boxes[n].oninput(); });
history.state?.open.forEach((open, n) => { days[n].open = open; });
const keep = () => history.replaceState(
  {words: boxes.map(box => box.value), open: days.map(day => day.open)}, '');
for (const event of ['input', 'toggle', 'hashchange']) addEventListener(event, keep, true);
</script>"""


def page(title: str, body: str) -> str:
    """A whole HTML document, from its title as text and its body as HTML."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n{body}\n"
        f"{_REMEMBER if '<details data-day' in body else ''}</html>\n"
    )
