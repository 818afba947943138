"""An article's text without its markup."""

import html
import re

_BLOCKS = ("p", "div", "br", "li", "tr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "hr")
# Plain text may have "<my name>" or "a < b". Markup has a closing tag or one that needs none.
_TAG = re.compile(r"</[a-z][a-z\d:]*>|<(?:br|hr|p|li) ?/?>|<(?:img|a|p|div|span) [a-z-]+=", re.I)
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}\d?|#\d{1,7}|#x[\da-fA-F]{1,6});")
_WRAPPING = re.compile(r"^<!\[CDATA\[|\]\]>$|\x1b\[[\d;]*m")  # of a feed, or a terminal's colours
_PYTHON_BYTES = re.compile(r"""b(["'])(.*)\1""")


def plain_text(text: str) -> str:
    """Without HTML's tags, scripts and entities. Other text is left exactly as it is."""
    text = _WRAPPING.sub("", text)
    if printed := _PYTHON_BYTES.fullmatch(text):
        text = re.sub(r"\\(['\"])", r"\1", printed[2])
    if "&" in text and not _TAG.search(text):
        text = _ENTITY.sub(lambda found: html.unescape(found[0]).replace("\xa0", " "), text)
    return _without_tags(text) if _TAG.search(text) else text


def _without_tags(text: str) -> str:
    from bs4 import BeautifulSoup

    spaced = re.sub(rf"(?i)(?=</?(?:{'|'.join(_BLOCKS)})\b)", "\n", text)
    spaced = re.sub(r"(?i)(?=<t[dh]\b)", " ", spaced)
    spaced = re.sub(r"&(?!#?\w+;)", "&amp;", spaced)  # or the parser would drop that of AT&T
    lines = BeautifulSoup(spaced, "html.parser").get_text().split("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))
