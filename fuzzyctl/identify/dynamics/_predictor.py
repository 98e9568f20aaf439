"""Predict the output of a linear plant that cannot run freely: an unstable one, or a double integrator.

The plant is A(q) y = B(q) u + c. Its observer has the poles M(q): those of the plant, with each unstable one mirrored
into the unit circle. The observer's errors (A y - B u - c) / M then stay bounded.
"""

from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array

_MARGINAL_POLE = 0.9  # where the observer has the poles of a double integrator
_ON_CIRCLE = 1e-9
_START_ROWS = 2000  # the most from which the observer's start is fitted
_ROWS_PER_STATE = 5
_FARTHEST = 1e100  # where a free run is stopped


class Predictor(NamedTuple):
    """For one output, over one record. `forcing` is B u + c, and its first `unknown` rows read inputs before that."""

    denominator: Array
    observer: Array
    forcing: Array
    unknown: int

    @classmethod
    def of(cls, poles: Array, forcing: Array, dead_samples: int) -> Self:
        """From the poles of the sampled plant."""
        mirrored = np.where(np.abs(poles) > 1, 1 / np.conj(poles), poles)
        mirrored = np.where(np.abs(poles - 1) < _ON_CIRCLE, _MARGINAL_POLE, mirrored)
        return cls(np.poly(poles).real, np.poly(mirrored).real, forcing, len(poles) + dead_samples)

    def stabilised(self, y: Array) -> Array:
        """An output through A / M, as the observer's errors see it."""
        from scipy.signal import lfilter

        return lfilter(self.denominator, self.observer, y - y[0])

    def errors(self, y: Array, first: int = _START_ROWS) -> Array:
        """Of the observer, whose start is fitted to the `first` outputs."""
        from scipy.signal import lfilter

        misfit = np.convolve(self.denominator, y)[: len(y)] - self.forcing[: len(y)]
        misfit[: self.unknown] = 0.0
        errors = lfilter([1.0], self.observer, misfit)
        order = len(self.observer) - 1
        first = min(first, len(y), _START_ROWS)
        if first - self.unknown < _ROWS_PER_STATE * order:
            return errors
        kicks = np.eye(len(y), order, -self.unknown)
        starts = lfilter([1.0], self.observer, kicks, axis=0)
        return errors - starts @ np.linalg.lstsq(starts[:first], errors[:first])[0]

    def run(self, given: Array) -> Array:
        """The free run that goes on from some outputs."""
        from scipy.signal import lfilter, lfiltic

        order = len(self.observer) - 1
        errors = np.append(self.errors(given), np.zeros(order))
        carried = np.append(np.convolve(self.observer, errors)[len(given) :], np.zeros(len(self.forcing)))
        forcing = self.forcing[len(given) :] + carried[: len(self.forcing) - len(given)]
        state = lfiltic([1.0], self.denominator, np.pad(given, (order, 0), "edge")[::-1][:order])
        later = lfilter([1.0], self.denominator, forcing, zi=state)[0] if forcing.size else forcing
        return np.append(given, np.clip(np.nan_to_num(later, nan=_FARTHEST), -_FARTHEST, _FARTHEST))

    def ahead(self, y: Array, whitener: Array, steps: int, first: int) -> Array:
        """Each output as foreseen `steps` samples earlier: itself, less what the innovations since then have added."""
        from scipy.signal import lfilter

        innovations = lfilter(whitener, [1.0], self.errors(y, first))
        pulse = np.eye(1, min(steps, len(y)))[0]
        effects = lfilter(self.observer, np.convolve(self.denominator, whitener), pulse)
        foreseen = y - np.convolve(innovations, effects)[: len(y)]
        foreseen[:first] = y[:first]
        return np.clip(np.nan_to_num(foreseen, nan=_FARTHEST), -_FARTHEST, _FARTHEST)
