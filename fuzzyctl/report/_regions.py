"""Where each rule of a tree of regions leads, over the teacher's samples."""

from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import literal
from fuzzyctl.design.samples import Samples
from fuzzyctl.loop.mimo import rule_inputs, signal_kind
from fuzzyctl.report.drawing import picture
from fuzzyctl.report.page import Picture
from fuzzyctl.report.rules import ReadableLaw

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID = 160
_MOST_DOTS = 1500
_ROOM = 0.06  # of each axis, beyond the samples
_PASTELS = ("#cfe2f3", "#fce5cd", "#d9ead3", "#ead1dc", "#fff2cc", "#d0e0e3", "#d9d2e9", "#f4cccc", "#e6e6e6")


def _axes_of(law: ReadableLaw) -> list[str]:
    """Two signals with sets, as far as there are any; and then another output's error, or the change of the error."""
    names = rule_inputs(law.named_channels)
    split = [variable.name for variable in law.system.inputs if variable.terms]
    shown = {name.partition("_")[2] for name in split if signal_kind(name) in ("e", "y")}
    errors = [name for name in names["e"] if name.partition("_")[2] not in shown]
    return list(dict.fromkeys([*split, *errors, *names["de"]]))[:2]


def regions_over_samples(law: ReadableLaw, samples: Samples) -> Picture:
    """In the plane of two signals, with any others at rest. Each region has the number of its rule."""
    system = law.system
    signals = _axes_of(law)
    values = np.column_stack([samples.signal(name) for name in signals])
    room = _ROOM * np.ptp(values, axis=0)
    across, up = np.linspace(values.min(axis=0) - room, values.max(axis=0) + room, _GRID).T
    plane = dict(zip(signals, np.meshgrid(across, up), strict=True))
    inputs = [plane.get(own.name, np.full((_GRID, _GRID), np.mean(own.range))).ravel() for own in system.inputs]
    leading = system.firing_strengths(np.column_stack(inputs)).argmax(axis=1).reshape(_GRID, _GRID)
    every = 1 + len(values) // _MOST_DOTS
    commands = samples.u[::every, 0] + law.rest_command()[0]

    def draw(axes: "Axes") -> None:
        for rule in np.unique(leading):
            is_own = leading == rule
            axes.contourf(across, up, is_own, [0.5, 1.5], colors=[_PASTELS[rule % len(_PASTELS)]])
            x, y = (float(np.median(own[is_own])) for own in plane.values())
            box = {"boxstyle": "circle", "facecolor": "white", "edgecolor": "#1c2430"}
            axes.text(x, y, str(rule + 1), ha="center", va="center", bbox=box, zorder=5)
        dots = axes.scatter(values[::every, 0], values[::every, 1], c=commands, s=5, cmap="coolwarm", linewidths=0)
        axes.figure.colorbar(dots, ax=axes, label=literal(law.named_channels.inputs[0]))
        axes.grid(visible=False)

    caption = "Where each rule leads, by its place in the table. The dots are the teacher's samples, with its command."
    return picture(caption, draw, *signals)
