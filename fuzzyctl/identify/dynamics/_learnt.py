"""What every identified plant offers."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify._labels import as_named
from fuzzyctl.identify.dynamics._quality import Quality
from fuzzyctl.loop import Plant
from fuzzyctl.loop.channels import Channels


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
