"""A figure for the notebook, a PNG file and a PDF file."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fsra import paths
from fsra.files import check_ours, digest, write_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = (  # Okabe and Ito's, which readers with colour blindness can tell apart, then Tol's
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#999933", "#882255", "#888888"),
)
_AT_200_DPI = b"pHYs\x00\x00\x1e\xc2"  # as a PNG file says it
DASHES = ("-", "--", ":", "-.")
# For `plt.style.use`. Lines take a new dash when the colours run out.
STYLE: Any = {
    "axes.prop_cycle": f"cycler(linestyle={DASHES}) * cycler(color={COLOURS})",
    "figure.figsize": (7.2, 3.2),
    "figure.constrained_layout.use": True,
    "axes.axisbelow": True,
    "font.size": 8,
    "axes.titlesize": 9,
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


@contextmanager
def _styled() -> Iterator[None]:
    from matplotlib import style

    with style.context(["default", STYLE]):
        yield


@contextmanager
def canvas(title: str, height: float) -> Iterator[Figure]:
    """A figure as wide as a page of a paper, in the kit's style."""
    from matplotlib.figure import Figure

    with _styled():
        figure = Figure(figsize=(7.2, height), layout="constrained")
        figure.suptitle(title)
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

    def _render(self, kind: str, dpi: int) -> bytes:
        out = io.BytesIO()
        figure = self.figure
        engine = figure.get_layout_engine()
        stamps = {"png": {"Software": None}, "pdf": {"CreationDate": None}}
        with _styled():
            if figure.stale:  # laying it out again would double the time
                figure.draw_without_rendering()
            # A tight box grows around a long label or a note. A legend must not move with its edge.
            loose = [own for own in figure.legends if own.get_bbox_to_anchor() is figure.bbox]
            # matplotlib 3.10 leaves the length of an axis' label out of that box.
            labels = [axis.label for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)]
            whole = [*figure.get_default_bbox_extra_artists(), *(x for x in labels if x.get_text())]
            box: dict[str, Any] = {"bbox_inches": "tight", "bbox_extra_artists": whole}
            figure.set_layout_engine("none")
            try:
                for legend in loose:
                    legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
                figure.savefig(out, format=kind, dpi=dpi, metadata=stamps[kind], **box)
            finally:
                figure.set_layout_engine(engine)
                for legend in loose:
                    legend.set_bbox_to_anchor(None)
        figure.stale = False
        return out.getvalue()

    def untitled(self) -> Plot:
        """A copy without the title, for a paper that has captions: `lab.save(plot.untitled())`."""
        figure = deepcopy(self.figure)
        figure.suptitle("").set_visible(False)
        return Plot(f"{self.name}_untitled", figure)

    def save(self, folder: Path) -> None:
        """Write NAME.png and NAME.pdf to a folder."""
        files = {kind: Path(folder) / f"{paths.slug(self.name)}.{kind}" for kind in ("png", "pdf")}
        check_ours(files["pdf"], b"Matplotlib")
        if not files["pdf"].exists():  # otherwise it vouches for both
            check_ours(files["png"], _AT_200_DPI)
        for kind, path in files.items():
            write_bytes(path, self._render(kind, 200))

    def _repr_png_(self) -> bytes:
        return self._render("png", 110)

    def to_html(self) -> str:
        """An image tag that holds the figure."""
        image = base64.b64encode(self._repr_png_()).decode()
        return f'<img alt="{escape(repr(self))}" src="data:image/png;base64,{image}">'

    def __repr__(self) -> str:
        # nbval skips images but compares this text, so a changed number in a plot fails it.
        drawn = [f"{number:z.6g}" for axes in self.figure.axes for number in _numbers(axes)]
        return f"Plot {self.name}: {len(drawn)} numbers, checksum {digest(drawn)[:12]}"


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
