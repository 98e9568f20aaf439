"""The record of one closed-loop run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._checks import positive
from fuzzyctl._display import Displayed, literal
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.metrics import Metrics, metrics_of
from fuzzyctl.loop.status import Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Displayed):
    """Signals at each sample: shape (samples,), or (samples, channels) where there are several.

    Attributes
    ----------
    t : time in seconds, both ends included
    r : the reference of each tracked output
    y : the plant's true output, without sensor noise; NaN once it has overflowed
    u : the command, within the limits, held until the next sample
    status : `Status` bits; 0 where nothing went wrong
    tracked : which outputs have a reference; () stands for all
    output_names, input_names : the plant's, if it has any
    disturbances, states : those that were given by name, and the states that the plant names
    """

    t: Array
    r: Array
    y: Array
    u: Array
    status: NDArray[np.uint8]
    tracked: tuple[int, ...] = ()
    output_names: tuple[str, ...] = ()
    input_names: tuple[str, ...] = ()
    disturbances: Mapping[str, Array] = field(default_factory=dict)
    states: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, t: Array, r: Array, y: Array, u: Array, status: NDArray[np.uint8], tracked: tuple[int, ...]) -> Self:
        """From signals of shape (samples, channels), where `r` has a channel for every output."""
        some = tracked if len(tracked) < y.shape[1] else ()
        r, y, u = (signal[:, 0] if signal.shape[1] == 1 else signal for signal in (r[:, list(tracked)], y, u))
        return cls(t, r, y, u, status, some)

    @property
    def tracked_y(self) -> Array:
        """The outputs that have a reference, in the shape of `r`."""
        return self.y[:, list(self.tracked)].reshape(self.r.shape) if self.tracked else self.y

    def count(self, status: Status) -> int:
        """At how many samples `status` was raised."""
        return int(np.count_nonzero(self.status & int(status)))

    def until(self, time: float) -> "Trace":
        """The part up to `time`, included."""
        n = max(int(np.searchsorted(self.t, positive("time", time) * (1 + 1e-9), side="right")), 2)
        signals = {name: getattr(self, name)[:n] for name in ("t", "r", "y", "u", "status")}
        disturbances, states = ({name: own[name][:n] for name in own} for own in (self.disturbances, self.states))
        return replace(self, **signals, disturbances=disturbances, states=states)

    def with_disturbances(self, names: Sequence[str], values: Array) -> "Trace":
        """With some disturbances, which have a row for each of the controller's samples, or one for all."""
        points = (self.t.size - 1) // max(len(values) - 1, 1)
        held = values[np.minimum(np.arange(self.t.size) // points, len(values) - 1)]
        return replace(self, disturbances=dict(zip(names, held.T, strict=True)))

    def metrics(self, *, band: float = 0.02, tolerance: float | None = None, output: int | None = None) -> Metrics:
        """Measure the response.

        Parameters
        ----------
        band : half-width of the settling band, as a fraction of the step
        tolerance : the same in the output's units; it overrides `band`
        output : which output to measure, where several are tracked
        """
        r = self.r.reshape(self.t.size, -1)
        y = self.y.reshape(self.t.size, -1)
        tracked = self.tracked or range(y.shape[1])
        index = tracked[0] if output is None and len(tracked) == 1 else output
        if index is None or index not in tracked:
            choices = " or ".join(map(str, tracked))
            raise FuzzyctlError(f"choose an output that has a reference with metrics(output=i), where i is {choices}.")
        absolute = None if tolerance is None else positive("tolerance", tolerance)
        return metrics_of(self.t, r[:, tracked.index(index)], y[:, index], self.u, positive("band", band), absolute)

    @property
    def channels(self) -> Channels:
        """The names of its signals."""
        named = Channels.of(self.y[0].size, self.u[0].size, self.output_names, self.input_names)
        return named._replace(tracked=self.tracked or named.tracked)

    def to_frame(self) -> "DataFrame":
        """The signals as a table.

        Returns
        -------
        A pandas DataFrame with a row for each sample, and the columns t, r, y, u and status. Several channels have a
        column each, such as y1 and y2, or y_angle if the plant names them. A disturbance vin has the column d_vin.

        Examples
        --------
        >>> import control, fuzzyctl as fz
        >>> list(fz.simulate(control.tf(1, [1, 1]), control.tf(2, 1), 1.0, 3.0, dt=0.1).to_frame())
        ['t', 'r', 'y', 'u', 'status']
        """
        import pandas as pd

        names = ["t", *(label for labels in self.channels.labels for label in labels)]
        names += [f"d_{name}" for name in self.disturbances]
        columns = np.column_stack([self.t, self.r, self.y, self.u, *self.disturbances.values()])
        return pd.DataFrame(columns, columns=names).assign(status=self.status)

    def plot(self, figure: "Figure | None" = None, *, label: str = "") -> "Figure":
        """Draw each output with its reference, and below them each command and each disturbance, over time.

        Parameters
        ----------
        figure : that of an earlier `plot`, to draw this run over it; by default a new pyplot figure
        label : the name of this run in the legend

        Returns
        -------
        The matplotlib figure.

        Examples
        --------
        >>> import control, fuzzyctl as fz
        >>> len(fz.simulate(control.tf(1, [1, 1]), control.tf(2, 1), 1.0, 3.0, dt=0.1).plot().axes)
        2
        """
        import matplotlib.pyplot as plt

        channels = self.channels
        names = [*channels.outputs, *channels.inputs, *self.disturbances]
        if figure is None:
            figure, _ = plt.subplots(
                len(names), sharex=True, figsize=(6.4, 0.8 + 1.9 * len(names)), layout="constrained"
            )
        elif len(getattr(figure, "axes", ())) != len(names):
            raise FuzzyctlError(f"give a figure with {len(names)} axes, one for each of {', '.join(names)}.")
        signals = np.column_stack([self.y, self.u, *self.disturbances.values()]).T
        for place, (axes, name, values) in enumerate(zip(figure.axes, names, signals, strict=True)):
            drawstyle = "default" if place < len(channels.outputs) else "steps-post"
            axes.plot(self.t, values, drawstyle=drawstyle, label=literal(label or name))
            axes.set_ylabel(literal(name))
            axes.grid(True, alpha=0.3)
        for output, reference in zip(channels.tracked, self.r.reshape(self.t.size, -1).T, strict=True):
            axes = figure.axes[output]
            is_first = len(axes.lines) == 1
            axes.step(self.t, reference, "k--", where="post", linewidth=0.9, label="reference" if is_first else None)
            axes.legend(loc="best", frameon=False)
        figure.axes[-1].set_xlabel("time (s)")
        return figure

    def _headline(self) -> str:
        return f"{self.t.size} samples from {self.t[0]:g} to {self.t[-1]:g} s"

    def _table(self) -> "DataFrame":
        signals = self.to_frame().drop(columns=["t", "status"])
        return signals.agg(["min", "max"]).T.assign(first=signals.iloc[0], last=signals.iloc[-1])
