"""One look for every figure, drawn without pyplot so that no window or global state is involved."""

import base64
import io
import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from fuzzyctl._display import literal
from fuzzyctl.loop import Array, Trace
from fuzzyctl.report.page import Picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.typing import RcKeyType

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b6b6b", "#8c6d31")
LOG_COLOUR = "#b5bcc5"  #: of measurements, behind the lines of a model

_QUIET = 0.02  # of the largest error
_LEGEND_COLUMNS = 3
# Margins, as shares of a picture's width.
_LEFT = 0.15
_RIGHT = 0.96
_RIGHT_OF_BAR = 0.92
_BESIDE_TICKS = 0.075
_PER_DIGIT = 0.016
STYLE: "dict[RcKeyType, object]" = {
    "font.size": 10,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",
    "svg.hashsalt": "fuzzyctl",
}


class Style(TypedDict):
    """Of one controller's lines."""

    label: str
    color: str
    linewidth: float
    zorder: int


def plain_ticks(axis: "Axis") -> None:
    """Label a logarithmic axis with ordinary numbers, which read better and draw much faster than powers."""
    from matplotlib.ticker import NullLocator

    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def colour(i: int) -> str:
    """The i-th colour, going round."""
    return COLOURS[i % len(COLOURS)]


def busy_until(trace: Trace) -> float:
    """How much of a run is worth showing: somewhat past the last time that its error was large or its target moved."""
    errors = np.nan_to_num(np.abs(trace.r - trace.tracked_y), nan=np.inf).reshape(trace.t.size, -1).max(axis=1)
    is_busy = errors >= _QUIET * errors.max()
    is_busy[1:] |= np.diff(trace.r.reshape(trace.t.size, -1), axis=0).any(axis=1)
    return float(min(1.6 * trace.t[is_busy][-1] + 5 * trace.t[1], trace.t[-1]))


def thinned(t: Array, values: Array) -> tuple[Array, Array]:
    """A long signal as the least and greatest value of each of 1,500 stretches, which draws the same."""
    if len(t) <= 3000:
        return t, values
    starts = np.linspace(0, len(t), 1500, endpoint=False).astype(int)
    ends = np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)])
    return np.repeat(t[starts], 2), ends.ravel()


def picture(caption: str, draw: Callable[["Axes"], object], x: str = "", y: str = "") -> Picture:
    """Call `draw` on fresh axes, label them, and put a legend above if anything has a label."""
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context("default"), matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, with its own fonts.
        figure = Figure(figsize=(5.2, 3.7))
        axes = figure.add_subplot(xlabel=literal(x), ylabel=literal(y))
        draw(axes)
        # Set margins by hand: letting matplotlib find them draws every figure twice.
        legend_rows = math.ceil(len(axes.get_legend_handles_labels()[0]) / _LEGEND_COLUMNS)
        ticks = axes.yaxis.get_major_formatter().format_ticks(axes.get_yticks().tolist())
        left = max(_LEFT, _BESIDE_TICKS + _PER_DIGIT * max(map(len, ticks), default=0))
        right = _RIGHT_OF_BAR if len(figure.axes) > 1 else _RIGHT
        figure.subplots_adjust(left=min(left, 0.4), right=right, bottom=0.13, top=max(0.95 - 0.048 * legend_rows, 0.5))
        if legend_rows:
            axes.legend(
                loc="lower left", bbox_to_anchor=(-0.1, 1), ncols=_LEGEND_COLUMNS, borderaxespad=0.2, columnspacing=1.2
            )
        out = io.BytesIO()
        figure.savefig(out, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return Picture(caption, "data:image/svg+xml;base64," + base64.b64encode(out.getvalue()).decode())
