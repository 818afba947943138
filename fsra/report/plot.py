"""A figure for the notebook, a PNG file and a PDF file, in which any name can be read."""

from __future__ import annotations

import base64
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from html import escape
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from fsra import paths
from fsra.errors import InputError, warn
from fsra.files import check_ours, digest, write_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = (  # Okabe and Ito's, which readers with colour blindness can tell apart, then Tol's
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#999933", "#882255", "#888888"),
)
DASHES = ("-", "--", ":", "-.")
# For `plt.style.use`. Lines take a new dash when the colours run out.
STYLE: Any = {
    "axes.prop_cycle": f"cycler(linestyle={DASHES}) * cycler(color={COLOURS})",
    "figure.figsize": (7.2, 3.2),
    "figure.constrained_layout.use": True,
    "axes.axisbelow": True,
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # finding a title's place takes a sixth of the time of drawing
    "figure.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "date.converter": "concise",
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "pdf.fonttype": 42,
}
NO_IMAGES = "FSRA_NO_IMAGES"  # set by a batch that would throw its images away, as `--check` does
_FILE_DPI, _SCREEN_DPI = 200, 110
_AT_FILE_DPI = b"pHYs\x00\x00\x1e\xc2"  # as a PNG file says it
_NO_STAMPS = {"png": {"Software": None}, "pdf": {"CreationDate": None}}
_LEGEND_LETTERS, _TICK_LETTERS = 70, 50  # in one line of a name
# What matplotlib and pandas call an artist that was given no label.
_UNLABELLED = re.compile(r"None|_|_no_?legend_|_(child|container)\d+|")
_POWER = re.compile(
    r"\$\\mathdefault\{[-\d.]*(\\times)?\d+\^\{-?\d+\}\}\$"
)  # on a logarithmic axis


@contextmanager
def canvas(title: str, height: float) -> Iterator[Figure]:
    """A figure in the kit's style, as wide as a page of a paper and `height` inches high."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", STYLE]):
        figure = Figure(figsize=(7.2, height), layout="constrained")
        figure.suptitle(_wrapped(title, 95))
        yield figure


@dataclass(frozen=True, repr=False)
class Plot:
    """A figure that shows itself in Jupyter, and saves itself as PNG and PDF.

    Args:
        name: The stem of its files.
        figure: The matplotlib figure, which you may change before it is saved.
    """

    name: str
    figure: Figure
    _just_saved: list[bytes] = field(default_factory=list, init=False, compare=False)

    def untitled(self) -> Plot:
        """A copy without the title, for a paper that has captions: `lab.save(plot.untitled())`."""
        figure = deepcopy(self.figure)
        figure.suptitle("").set_visible(False)
        return Plot(f"{self.name}_untitled", figure)

    def save(self, folder: Path) -> None:
        """Write NAME.png and NAME.pdf to a folder."""
        if os.environ.get(NO_IMAGES):
            return
        png, pdf = (Path(folder) / f"{paths.slug(self.name)}.{kind}" for kind in ("png", "pdf"))
        check_ours(pdf, b"Matplotlib")
        if not pdf.exists():  # otherwise it vouches for both
            check_ours(png, _AT_FILE_DPI)
        images = _render(self.figure, ["png", "pdf"], _FILE_DPI)
        for path, image in zip((png, pdf), images, strict=True):
            write_bytes(path, image)
        self._just_saved[:] = images[:1]

    @property
    def description(self) -> str:
        """Its titles, axes and legend in words, for a reader who cannot see it."""
        figure = self.figure
        legends = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
        parts = {
            "Panels": [axes.get_title() for axes in figure.axes],
            "Axes": [text for a in figure.axes for text in (a.get_xlabel(), a.get_ylabel())],
            "Legend": [text.get_text() for own in legends for text in own.texts],
        }
        title = figure.get_suptitle() or self.name.replace("_", " ").capitalize()
        listed = {kind: "; ".join(dict.fromkeys(filter(None, own))) for kind, own in parts.items()}
        sentences = [title, *(f"{kind}: {text}" for kind, text in listed.items() if text)]
        return " ".join(f"{'. '.join(sentences)}.".split())

    def to_html(self) -> str:
        """An image tag that holds the figure."""
        image = base64.b64encode(self._for_screen()).decode()
        return f'<img alt="{escape(self.description)}" src="data:image/png;base64,{image}">'

    def _for_screen(self) -> bytes:
        """Drawing takes most of a notebook's time, so the image that was saved is scaled down."""
        from PIL import Image

        if self.figure.stale or not self._just_saved:
            return _render(self.figure, ["png"], _SCREEN_DPI)[0]
        image, out = Image.open(io.BytesIO(self._just_saved.pop())), io.BytesIO()
        width, height = (side * _SCREEN_DPI // _FILE_DPI for side in image.size)
        image.resize((width, height), Image.Resampling.HAMMING).save(out, "png")
        return out.getvalue()

    def _repr_png_(self) -> bytes | None:
        return None if os.environ.get(NO_IMAGES) else self._for_screen()

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Only what the report needs to know of the image."""
        return {}, {"image/png": {"alt": self.description, "stem": paths.slug(self.name)}}

    def __repr__(self) -> str:
        # nbval skips images but compares this text, so a changed number in a plot fails it.
        drawn = [f"{number:z.6g}" for axes in self.figure.axes for number in _numbers(axes)]
        return f"Plot {self.name}: {len(drawn)} numbers, checksum {digest(drawn)[:12]}"


def captioned(drawn: Any, name: str, caption: str, notes: Sequence[str] = ()) -> Plot:
    """Give a figure of your own a title, notes and one legend, where it can hide no line.

    Args:
        drawn: A matplotlib figure, or the axes that pandas gives.
        name: The stem of its files.
        caption: Its title.
        notes: Sentences to go under it.

    Returns:
        The plot.
    """
    import matplotlib.pyplot as plt

    first = drawn.flat[0] if isinstance(drawn, np.ndarray) and drawn.size else drawn
    figure = getattr(first, "figure", None)
    if figure is None:
        raise InputError(f"Cannot save a {type(drawn).__name__}. Give a DataFrame or a figure.")
    plt.close(figure)  # or Jupyter would show it twice
    figure.set_layout_engine("constrained")
    letters = int(12 * figure.get_figwidth())
    figure.suptitle(fill(caption, letters))
    if notes:
        text = "\n".join(fill(note, int(1.5 * letters)) for note in notes)
        figure.text(0.01, -0.01, text, va="top", fontsize=7, color="#555555")
    if not figure.legends:
        legend(figure)
    return Plot(name, figure)


def legend(figure: Figure, handles: Mapping[str, Any] | None = None, **style: Any) -> None:
    """Put one legend under a figure, in as many columns as fit. A long one makes the figure taller.

    Args:
        figure: One with the constrained layout.
        handles: The artist for each name. The default is all that has a label, even "_x".
        **style: More arguments of matplotlib's legend, such as `fontsize`.
    """
    handles = _labelled(figure) if handles is None else handles
    if not handles:
        return
    labels = [_wrapped(_drawable(name), _LEGEND_LETTERS) for name in handles]
    lines = [line for label in labels for line in label.splitlines()]
    widest = max(len(line) + sum(ord(letter) >= 0x2E80 for letter in line) for line in lines)
    letters = 120 * figure.get_figwidth() / style.get("fontsize", 8)
    columns = max(1, int(letters) // (8 + widest))
    figure.set_figheight(figure.get_figheight() + 0.16 * max(0, len(lines) / columns - 5))
    figure.legend(handles.values(), labels, loc="outside lower center", ncols=columns, **style)


def _labelled(figure: Figure) -> dict[str, Any]:
    """What has a label, taken from the legends of the axes. matplotlib would skip "_x"."""
    from matplotlib.collections import Collection
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    found: dict[str, Any] = {}
    for axes in figure.axes:
        drawn = [own for own in axes.get_children() if isinstance(own, Line2D | Patch | Collection)]
        found |= {str(own.get_label()): own for own in [*drawn, *axes.containers]}
        if own_legend := axes.get_legend():
            own_legend.remove()
    return {name: own for name, own in found.items() if not _UNLABELLED.fullmatch(name)}


def _wrapped(text: str, letters: int) -> str:
    return "\n".join(fill(line, letters) for line in text.split("\n"))


@cache
def _font_with(letter: str) -> str | None:
    """An installed font that has a letter, and matplotlib's own if that does."""
    from matplotlib.font_manager import fontManager, get_font

    for font in sorted(fontManager.ttflist, key=lambda own: (own.name != "DejaVu Sans", own.name)):
        with suppress(OSError, RuntimeError):  # a font that was removed, or holds only bitmaps
            if "Last Resort" not in font.name and get_font(font.fname).get_char_index(ord(letter)):
                return font.name
    return None


def _drawable(text: str) -> str:
    """A letter that no font has is written as its escape, since all empty boxes look alike."""
    lacking = {letter for letter in text if not letter.isascii() and not _font_with(letter)}
    if lacking:
        warn(
            "No installed font has some letters of a name, so plots show their codes.",
            "Install one, such as Noto Sans CJK, and delete matplotlib's fontlist cache file.",
        )
    return "".join(ascii(letter)[1:-1] if letter in lacking else letter for letter in text)


def _make_legible(figure: Figure) -> None:
    """Wrap long names on the axes, give each letter a font, and take no name for a formula."""
    from matplotlib.text import Text

    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        axis.get_minorticklabels()  # which gives them their texts
        names = [label.get_text() for label in axis.get_majorticklabels()]
        if (legible := [_wrapped(_drawable(name), _TICK_LETTERS) for name in names]) != names:
            axis.set_ticks(axis.get_majorticklocs(), legible)
    for text in figure.findobj(Text):
        text.set_parse_math(bool(_POWER.fullmatch(text.get_text())))
        if not text.get_text().isascii():
            text.set_text(_drawable(text.get_text()))
            fonts = (_font_with(letter) for letter in text.get_text() if not letter.isascii())
            text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), *filter(None, fonts)])])


def _render(figure: Figure, kinds: Sequence[str], dpi: int) -> list[bytes]:
    """The figure in each format. It is laid out once, and drawn once for each."""
    from matplotlib import style

    engine, own_dpi = figure.get_layout_engine(), figure.dpi
    # The saved box grows around a long label or a note. A legend must not move with its edge.
    loose = [own for own in figure.legends if own.get_bbox_to_anchor() is figure.bbox]
    files = {kind: io.BytesIO() for kind in kinds}
    with style.context(["default", STYLE, {"figure.constrained_layout.use": False}]):
        _make_legible(figure)
        try:
            figure.set_dpi(dpi)
            if engine:
                engine.execute(figure)
            figure.set_layout_engine(None)  # with any engine, savefig would draw twice
            # matplotlib 3.10 leaves the length of an axis' label out of that box.
            labels = [axis.label for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)]
            whole = [*figure.get_default_bbox_extra_artists(), *(x for x in labels if x.get_text())]
            box = figure.get_tightbbox(bbox_extra_artists=whole).padded(0.1)
            for own in loose:
                own.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
            for kind, file in files.items():
                stamps = _NO_STAMPS[kind]
                figure.savefig(file, format=kind, dpi=dpi, bbox_inches=box, metadata=stamps)
        finally:
            figure.set_dpi(own_dpi)
            figure.set_layout_engine(engine)
            for own in loose:
                own.set_bbox_to_anchor(None)
    figure.stale = False
    return [file.getvalue() for file in files.values()]


def _numbers(axes: Any) -> Iterator[float]:
    """The coordinates of all lines, bars, points and areas, and the values of images."""
    parts = [line.get_xydata() for line in axes.lines]
    bars = (bar for group in axes.containers for bar in group if hasattr(bar, "get_bbox"))
    parts += [bar.get_bbox().get_points() for bar in bars]
    for shapes in axes.collections:
        parts += [shapes.get_offsets(), *(path.vertices for path in shapes.get_paths())]
    parts += [image.get_array() for image in axes.images]
    # Rounding hides the last bits, which differ between processors.
    return (round(float(n), 8) for part in parts for n in np.ma.filled(part, 0).ravel())
