"""The record of one closed-loop run."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._checks import positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.metrics import Metrics, metrics_of
from fuzzyctl.loop.status import Status


@dataclass(frozen=True, eq=False)
class Trace:
    """Signals at each sample: shape (samples,), or (samples, channels) where there are several.

    Attributes
    ----------
    t : time in seconds, both ends included
    r : the reference of each tracked output
    y : the plant's true output, without sensor noise; NaN once it has overflowed
    u : the command, within the limits, held until the next sample
    status : `Status` bits; 0 where nothing went wrong
    tracked : which outputs have a reference; () stands for all
    """

    t: Array
    r: Array
    y: Array
    u: Array
    status: NDArray[np.uint8]
    tracked: tuple[int, ...] = ()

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
        return replace(self, t=self.t[:n], r=self.r[:n], y=self.y[:n], u=self.u[:n], status=self.status[:n])

    def metrics(self, *, band: float = 0.02, tolerance: float | None = None, output: int | None = None) -> Metrics:
        """Measure the response.

        Parameters
        ----------
        band : half-width of the settling band, as a fraction of the step
        tolerance : the same in the output's units; it overrides `band`
        output : which output to measure, where several are tracked
        """
        r, y = self.r.reshape(self.t.size, -1), self.y.reshape(self.t.size, -1)
        tracked = self.tracked or range(y.shape[1])
        index = tracked[0] if output is None and len(tracked) == 1 else output
        if index is None or index not in tracked:
            choices = " or ".join(map(str, tracked))
            raise FuzzyctlError(f"choose an output that has a reference with metrics(output=i), where i is {choices}.")
        absolute = None if tolerance is None else positive("tolerance", tolerance)
        return metrics_of(self.t, r[:, tracked.index(index)], y[:, index], self.u, positive("band", band), absolute)

    def __repr__(self) -> str:
        return f"<Trace: {self.t.size} samples from {self.t[0]:g} to {self.t[-1]:g} s>"
