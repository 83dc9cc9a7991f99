"""What the plots have in common: their look, and names drawn literally, never as formulas. pyplot is not used."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from coachable._utils.text import printable
from coachable.evaluation.results import Evaluation
from coachable.scoring.metrics import METRIC_NAMES

INK, GREY, PALE = "#1d2733", "#5f6b7a", "#e4e8ee"
BEFORE, SOME, LEAD = "#d9822b", "#45c4a8", "#1a63c7"
"""With no questions, with some, and with all."""
COLOURS = ("#d9822b", "#14907c", "#a44fb8", "#cf4455", "#54a9dd", "#8a6d3b", "#86a523", "#e07fb0", "#34447c")
_SHADES = LinearSegmentedColormap.from_list("shades", ["#f5f8fc", "#8fb6ea", "#14498f"])
_WIDTH, _NARROW_WIDTH = 9.2, 4.0
_IS_NARROW = ContextVar("is_narrow", default=False)
_SIGNED = LinearSegmentedColormap.from_list("signed", ["#a85a10", "#f0bd85", "#f7f8fa", "#8fb6ea", "#14498f"])
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.size": 10,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "axes.axisbelow": True,
    "axes.edgecolor": "#b8c0cb",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "grid.color": PALE,
    "legend.frameon": False,
    "lines.linewidth": 1.7,
    "lines.markersize": 4.5,
    "xtick.color": GREY,
    "ytick.color": GREY,
}
_SVG: dict[Any, Any] = {
    "svg.fonttype": "none",  # The browser sets the text, in whatever script it is written.
    "svg.hashsalt": "coachable",
    "svg.image_inline": True,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
}


class Plot(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


@contextmanager
def narrow() -> Iterator[None]:
    """Plots that are drawn in the block fit a phone: their panels are stacked, and their names wrap sooner."""
    token = _IS_NARROW.set(True)
    try:
        yield
    finally:
        _IS_NARROW.reset(token)


def is_narrow() -> bool:
    return _IS_NARROW.get()


@contextmanager
def canvas(height: float, panels: int = 1, *, sharey: bool = False) -> Iterator[tuple[Figure, list[Axes]]]:
    with rc_context(_STYLE):
        size, grid = ((_NARROW_WIDTH, height * panels), (panels, 1)) if is_narrow() else ((_WIDTH, height), (1, panels))
        figure = Plot(figsize=size, layout="constrained")
        yield figure, list(figure.subplots(*grid, sharey=sharey, squeeze=False, gridspec_kw={"wspace": 0.06}).flat)


def as_svg(figure: Figure) -> bytes:
    picture = io.BytesIO()
    with rc_context(_STYLE | _SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(picture, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return picture.getvalue()


def short(name: str, width: int = 32) -> str:
    """Wrapped at spaces and underscores. Only a name of over three lines is cut, in the middle."""
    name, width = printable(" ".join(name.split())), width * 2 // 3 if is_narrow() else width
    name = name if len(name) <= 3 * width else f"{name[: 3 * width // 2]}…{name[1 - 3 * width // 2 :]}"
    lines = [""]
    for word in re.findall(rf"[^ _]{{0,{2 * width}}}[ _]?", name):
        lines[-1:] = [lines[-1], word] if lines[-1] and len(lines[-1] + word.rstrip()) > width else [lines[-1] + word]
    return "\n".join(line.rstrip() for line in lines if line)


def lines_of(names: Sequence[str]) -> int:
    return 1 + max((name.count("\n") for name in names), default=0)


def name_ticks(axis: Axis, names: Sequence[str], *, slanted: bool = False) -> None:
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axis.set_ticks(range(len(names)), names, parse_math=False, usetex=False, color=INK, **slant)


def as_shares(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):zg}%")


def count_questions(panel: Axes) -> None:
    panel.set_xlabel("Questions asked")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def show_metric(panel: Axes, evaluation: Evaluation) -> None:
    panel.set_ylabel(METRIC_NAMES[evaluation.metric] + " (lower is better)" * (evaluation.metric == "rmse"))
    if evaluation.metric == "rmse":
        panel.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        panel.yaxis.set_major_formatter(lambda rmse, _: f"{rmse:z,.6g}")
    else:
        as_shares(panel.yaxis)
        low, high = panel.get_ylim()
        panel.set_ylim(low, min(high, 1 + 0.04 * (1 - low)))


def heat_map(panel: Axes, shades: NDArray[Any], texts: list[list[str]], size: float, is_signed: bool = False) -> None:
    down, across = (np.arange(length + 1) - 0.5 for length in shades.shape)
    panel.grid(False)
    colours, lowest = (_SIGNED, -1) if is_signed else (_SHADES, 0)
    panel.pcolormesh(across, down, shades, cmap=colours, vmin=lowest, vmax=1, edgecolors="white", linewidth=1)
    for (row, column), shade in np.ndenumerate(shades):
        if text := texts[row][column]:
            colour = "white" if abs(shade) > 0.65 else INK
            panel.text(column, row, text, ha="center", va="center", size=size, color=colour, in_layout=False)
    panel.set_ylim(down[-1], down[0])
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)
