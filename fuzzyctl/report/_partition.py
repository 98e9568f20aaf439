"""The membership functions of distilled rules, drawn over the teacher's samples and over a run of their own."""

from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import literal
from fuzzyctl.design.initial_rules import InitialRules
from fuzzyctl.design.samples import Samples
from fuzzyctl.fuzzy import Variable
from fuzzyctl.loop import Array, Trace
from fuzzyctl.loop.mimo import LARGEST_ERROR, signal_kind
from fuzzyctl.report.comparison import Units
from fuzzyctl.report.drawing import busy_until, colour, picture, plain_ticks, thinned
from fuzzyctl.report.page import Picture, time_unit, with_unit
from fuzzyctl.report.rules import ReadableLaw, scheduling_variable, signal_unit, where_full

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDE_RANGE = 8.0  # Samples that reach this many times past the middle set are drawn on a logarithmic scale.
_GREYS = ("#1c2430", "#9aa5b1")  # Neighbouring clusters take turns.


def _knee(law: ReadableLaw, signal: Variable, values: Array) -> float | None:
    """Where the scale turns logarithmic, if it should."""
    middle = list(signal.sets.values())[0 if signal.name == LARGEST_ERROR else len(signal.sets) // 2]
    end = middle.params[-1]
    is_schedule = law.measured or signal_kind(signal.name) in ("y", "r")
    return None if is_schedule or np.abs(values).max() < _WIDE_RANGE * end else end


def _places(signal: Variable, values: Array) -> Array:
    """Points that span some values and every knot, close enough to draw the sets on either scale."""
    knots = [end for term in signal.sets.values() for end in where_full(term) if np.isfinite(end)]
    low = min(values.min(), *knots)
    high = max(values.max(), *knots)
    ends = np.unique([low - 0.05 * (high - low), *knots, high + 0.05 * (high - low)])
    places = np.unique(np.linspace(ends[:-1], ends[1:], 31))
    return places[places >= 0] if signal.name == LARGEST_ERROR else places


def partition_over_samples(law: ReadableLaw, initial: InitialRules, units: Units) -> Picture:
    """The membership functions, over the clustered samples that proposed them."""
    signal = scheduling_variable(law)
    values, commands = initial.points.T
    places = _places(signal, values)

    def draw(axes: "Axes") -> None:
        for i, (name, term) in enumerate(signal.sets.items()):
            degrees = 0.98 * term(places)
            across = axes.get_xaxis_transform()
            axes.plot(
                places, np.where(degrees > 0, degrees, np.nan), color=colour(i), transform=across, label=literal(name)
            )
            axes.fill_between(places, degrees, color=colour(i), alpha=0.13, linewidth=0, transform=across)
        for turn, grey in enumerate(_GREYS):
            own = initial.labels % len(_GREYS) == turn
            axes.plot(
                values[own], commands[own] + law.rest_command()[0], ".", markersize=2.5, color=grey, markeredgewidth=0
            )
        if knee := _knee(law, signal, values):
            axes.set_xscale("symlog", linthresh=knee)
            plain_ticks(axes.xaxis)
        axes.set_xlim(places[0], places[-1])

    command = "command" if law.named_channels.is_single else law.named_channels.inputs[0]
    caption = (
        "The membership functions, from 0 to 1, over the clustered samples. Neighbouring clusters alternate in shade."
    )
    return picture(caption, draw, with_unit(signal.name, signal_unit(law, units)), with_unit(command, units.input))


def partition_over_run(law: ReadableLaw, run: Trace, units: Units) -> Picture:
    """Which rule acts when, in one run."""
    signal = scheduling_variable(law)
    shown = run.until(busy_until(run))
    with np.errstate(invalid="ignore"):
        values = Samples.of(law.named_channels, shown.r, shown.y, shown.u, measured=shown.disturbances).signal(
            signal.name
        )
    values = np.nan_to_num(values, posinf=0.0, neginf=0.0)
    places = _places(signal, values)
    size, unit = time_unit(shown.t[-1])

    def draw(axes: "Axes") -> None:
        for i, (name, term) in enumerate(signal.sets.items()):
            leading = places[term(places) >= 0.5 - 1e-9]
            axes.axhspan(leading.min(), leading.max(), color=colour(i), alpha=0.2, linewidth=0, label=literal(name))
        axes.plot(*thinned(shown.t / size, values), "k.-" if values.size < 100 else "k-", markersize=4)
        if knee := _knee(law, signal, values):
            axes.set_yscale("symlog", linthresh=knee)
            plain_ticks(axes.yaxis)
        axes.set_ylim(places[0], places[-1])

    caption = "The rule that leads at each moment of one of the task's largest cases."
    return picture(caption, draw, f"time ({unit})", with_unit(signal.name, signal_unit(law, units)))
