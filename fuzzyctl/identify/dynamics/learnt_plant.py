"""What every identified plant offers, and what is known of how good it is."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, finite_array, interval, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify._labels import as_named
from fuzzyctl.loop import Plant
from fuzzyctl.loop.channels import Channels

MOST_ERROR = 0.5  # of the output's spread: a model that misses by more fails
ARX_MARGIN = 1.1  # A model with so many times the error of plain ARX in validation gives way to it.
FIRST_ROWS = 50  # beyond the dead time, from which a free run finds its state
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


@dataclass(frozen=True, kw_only=True)
class LearntPlant(Plant):
    """A plant that was identified from a log.

    Parameters
    ----------
    covered : (low, high) of each output in the log, outside which the model is a guess
    quality : what its validation found, or None if that is not known
    """

    covered: tuple[tuple[float, float], ...] = ()
    quality: Quality | None = None

    @property
    @abstractmethod
    def dead_samples(self) -> int:
        """The most samples that an input takes to show."""

    @property
    def needs_feedback(self) -> bool:
        """Whether it is unstable or a double integrator, so that it is judged by prediction and not by a free run."""
        return False

    @abstractmethod
    def signal_names(self) -> tuple[list[str], list[str]]:
        """The names that the outputs and the inputs had in the log."""

    @abstractmethod
    def run(self, u: Array, given: Array) -> Array:
        """`simulate` on arrays of (samples, channels), unchecked. The first rows are the model's own fit to `given`."""

    def fitted_run(self, u: Array, y: Array) -> Array:
        """The `run` over a recording to which the model was fitted, by which it is validated."""
        return np.nan_to_num(self.run(u, y[: min(FIRST_ROWS + self.dead_samples, len(y) // 4)]))

    @abstractmethod
    def from_standstill(self, u: Array, y: Array) -> Array:
        """The outputs under some inputs, from a state in which they have been standing at `y`."""

    @property
    def named_channels(self) -> Channels:
        """With several channels, they have the names of the log's columns unless given others."""
        if self.n_outputs == self.n_inputs == 1:
            return super().named_channels
        outputs, inputs = map(tuple, self.signal_names())
        return Channels.of(self.n_outputs, self.n_inputs, self.output_names or outputs, self.input_names or inputs)

    def simulate(self, u: ArrayLike, y_first: ArrayLike) -> Array:
        """A free run as long as `u`, which starts with the given outputs and sees no later ones.

        The model's state is fitted to those outputs, so that their noise does not throw it. Before the record, the
        inputs are taken to have been constant. The columns of a DataFrame are matched to the signals by name.

        Parameters
        ----------
        u : the inputs, (samples,) or (samples, channels)
        y_first : the first outputs, likewise; at least one

        Returns
        -------
        the outputs, with as many rows as `u`
        """
        output_names, input_names = self.signal_names()
        inputs = finite_array("u", as_named("u", u, input_names, "u"))
        given = finite_array("the first outputs", as_named("y_first", y_first, output_names, "y"))
        is_flat = given.ndim < 2 and self.n_outputs == 1
        inputs, given = (np.reshape(values, (-1, 1)) if values.ndim < 2 else values for values in (inputs, given))
        has_columns = (inputs.shape[1:], given.shape[1:]) == ((self.n_inputs,), (self.n_outputs,))
        if not has_columns or not 0 < len(given) <= len(inputs):
            raise FuzzyctlError(
                f"give u with {self.n_inputs} column(s), and from 1 to len(u) first outputs with {self.n_outputs}."
            )
        result = self.run(inputs, given)
        result[: len(given)] = given
        return result[:, 0] if is_flat else result
