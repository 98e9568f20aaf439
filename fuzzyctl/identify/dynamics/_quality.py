"""What is known of how good an identified model is."""

import math
from dataclasses import dataclass, replace
from typing import Self

from fuzzyctl._checks import assign, interval, non_negative, positive
from fuzzyctl.errors import FuzzyctlError

MOST_ERROR = 0.5  # of the output's spread: a model that misses by more fails
ARX_MARGIN = 1.1  # A model with so many times the error of plain ARX in validation gives way to it.
ROUNDING = 1 / math.sqrt(12)  # the deviation of the error of rounding to whole numbers


@dataclass(frozen=True, kw_only=True)
class Quality:
    """It is saved with the model. A task takes in its gain, delay, noise and resolution; the verdict reads `faults`.

    Parameters
    ----------
    error : the RMS error of a free run, less the sensor's noise, as a share of the output's spread
    method : on what that was measured, such as "held-out blocks"
    gain : the plant's gain lies within these factors of the model's
    delay : the plant's dead time may be this many seconds longer
    noise, resolution : for each output, the standard deviation of its sensor's noise, and the step between its
        readings or 0. Both are empty if they are not known.
    in_loop : whether it was fitted under feedback. Its `error` then leaves the disturbances out.
    inputs : (low, high) of each input in the log. The outputs' are the model's `covered`.
    faults : why the model must not be used, with the remedies
    notes : what else its user should know
    """

    error: float
    method: str
    gain: tuple[float, float] = (1.0, 1.0)
    delay: float = 0.0
    noise: tuple[float, ...] = ()
    resolution: tuple[float, ...] = ()
    in_loop: bool = False
    inputs: tuple[tuple[float, float], ...] = ()
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        assign(self, error=non_negative("error", self.error), delay=non_negative("delay", self.delay))
        assign(self, gain=interval("gain", self.gain, point=True), faults=tuple(self.faults), notes=tuple(self.notes))
        positive("the lowest gain", self.gain[0])
        for name in ("noise", "resolution"):
            assign(self, **{name: tuple(non_negative(name, size) for size in getattr(self, name))})
        if len(self.noise) != len(self.resolution):
            raise FuzzyctlError("noise and resolution must each have one number for each output.")

    def deviation(self, output: int, *, rounding: bool = True) -> float:
        """Of the error in the readings of an output, by its place: its noise, and its `rounding` as further noise."""
        if output >= len(self.noise):
            raise FuzzyctlError("the model's quality must have a noise and a resolution for each output.")
        return float(f"{math.hypot(self.noise[output], rounding * ROUNDING * self.resolution[output]):.3g}")

    @property
    def passed(self) -> bool:
        """Whether the model passed its validation."""
        return not self.faults

    def tested(self, error: float, method: str) -> Self:
        """With the error of a free run on some data, if that is worse. One that is too large is a fault."""
        if error < self.error:
            return self
        fault = (
            f"Its free run on {method} misses by {error:.0%} of the output's spread. Something that was not logged "
            "may move the output: log it as an input, or move the input further."
        )
        is_new_fault = error > MOST_ERROR >= self.error
        return replace(self, error=error, method=method, faults=(*self.faults, fault) if is_new_fault else self.faults)
