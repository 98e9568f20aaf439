"""A process: gain, lags or an integrator, and perhaps a lead, from one input to one output."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fuzzyctl._checks import assign, finite, positive
from fuzzyctl._jit import Array, compiled
from fuzzyctl.errors import FuzzyctlError

_APART = 1e-4  # Equal poles have no partial fractions, so they are moved apart by this share.
_COMPLEX_STEP = 1e-12  # The poles of a double integrator are parted by an imaginary step, which loses no digits.
_NEGLIGIBLE = 1e-150  # A decay is cut off here, before it reaches the floats that are slow to compute with.


@compiled
def _held(pole: complex, time: float) -> complex:
    """What a unit input, held for some time, adds to a mode."""
    z = pole * time
    return time * (1 + z / 2 + z * z / 6) if abs(z) < 1e-4 else (cmath.exp(z) - 1) / pole


@compiled
def _respond(poles: Array, residues: Array, u: Array, delay: float, kick: float, out: Array) -> None:
    """Add to out[0] the response of some modes to an input and to a first impulse, and to out[1] its rate."""
    whole = int(delay)
    late = delay - whole
    for pole, residue in zip(poles, residues):  # noqa: B905
        decay = cmath.exp(pole)
        state = residue * kick
        new = residue * _held(pole, 1 - late)
        old = residue * _held(pole, 1.0) - new
        for k in range(out.shape[1]):
            out[0, k] += state.real
            out[1, k] += (pole * state).real
            state *= decay
            if k >= whole:
                state += new * u[k - whole]
            if k > whole:
                state += old * u[k - whole - 1]
            if abs(state.real) + abs(state.imag) < _NEGLIGIBLE:
                state = 0j


class Modes(NamedTuple):
    """A process of unit gain with no lead, as partial fractions. Time is in samples."""

    poles: Array
    residues: Array

    def forced(self, u: Array, delay: float) -> Array:
        """(2, samples): the exact response from rest to a held input; and, with two poles, its rate."""
        out = np.zeros((2, len(u)))
        _respond(self.poles, self.residues, np.ascontiguousarray(u), delay, 0.0, out)
        return out

    def bounded(self, u: Array, delay: float) -> Array:
        """As `forced`, but an unstable mode is solved backwards in time. No other response of it is bounded."""
        grows = self.poles.real > 0
        if not grows.any():
            return self.forced(u, delay)
        from scipy.signal import lfilter

        pole = self.poles[grows].real.item()
        whole = int(delay)
        new = math.expm1(pole * (1 + whole - delay))
        taps = np.array([new, math.expm1(pole) - new]) * self.residues[grows].real / pole
        drive = np.pad(np.convolve(u, taps), (whole, 0))[: len(u)]
        decay = math.exp(-pole)
        mode = lfilter([-decay], [1, -decay], drive[::-1])[::-1]
        return Modes(self.poles[~grows], self.residues[~grows]).forced(u, delay) + np.outer([1, pole], mode)

    def free(self, samples: int) -> Array:
        """(poles that decay, samples): the ways in which the output can come to rest."""
        decaying = self.poles[self.poles.real < 0]
        residues = self.residues if decaying.size == self.poles.size else np.ones(decaying.size, complex)
        out = np.zeros((2, samples))
        _respond(decaying, residues, np.zeros(samples), 0.0, 1.0, out)
        return out[: decaying.size]


def _term(time: float, sign: str = "+") -> str:
    return f"({time:.4g} s {sign} 1)"


@dataclass(frozen=True)
class Process:
    """gain (lead s + 1) / ((lags[0] s + 1) (lags[1] s + 1)), with two poles at most. Times are in seconds.

    With the dead time that a `ProcessModel` adds, one lag is first order plus dead time (FOPDT), and two lags or a
    resonance are second order plus dead time (SOPDT).

    Parameters
    ----------
    gain : the output's change for a unit of input; if it `integrates`, per second
    lags : time constants
    integrates : whether the denominator also has a factor s
    damping : if given, the one lag T is a resonance, T^2 s^2 + 2 damping T s + 1
    lead : needs two poles. It is negative for an inverse response.
    unstable : whether the first lag T is an unstable pole, T s - 1. With two equal lags it is an inverted pendulum.
    double : whether it `integrates` twice. The gain is then per second squared.

    Examples
    --------
    >>> Process(-2.0, (50.0, 30.0)).written(delay=60.0)
    '-2 e^(-60 s) / ((50 s + 1)(30 s + 1))'
    >>> Process(0.5, (0.2, 0.2), unstable=True).written()
    '12.5 / (s^2 - 25)'
    """

    gain: float
    lags: tuple[float, ...] = ()
    integrates: bool = False
    damping: float | None = None
    lead: float = 0.0
    unstable: bool = False
    double: bool = False

    def __post_init__(self) -> None:
        assign(self, gain=finite("gain", self.gain), lead=finite("lead", self.lead))
        assign(self, lags=tuple(positive("a lag", lag) for lag in self.lags))
        if self.damping is not None and (len(self.lags) != 1 or positive("damping", self.damping) >= 1):
            raise FuzzyctlError("a resonance has one lag, and a damping between 0 and 1.")
        if self.unstable and (not self.lags or self.integrates or self.damping is not None):
            raise FuzzyctlError("an unstable process has one or two lags, and no integrator or resonance.")
        if self.double and not self.integrates:
            raise FuzzyctlError("a double integrator needs integrates=True too.")
        if self.order not in (1, 2) or (self.lead and self.order == 1):
            raise FuzzyctlError("a process has one or two poles, and a lead only with two.")

    @property
    def order(self) -> int:
        """The number of poles."""
        return len(self.lags) + int(self.integrates) + int(self.double) + int(self.damping is not None)

    @property
    def needs_feedback(self) -> bool:
        """Whether it runs away so fast by itself that a free run says nothing of a model."""
        return self.unstable or self.double

    @property
    def steady_gain(self) -> float:
        """From one rest to another; for an integrator, its `gain`."""
        return -self.gain if self.unstable else self.gain

    def modes(self, dt: float) -> Modes:
        """For a sample time."""
        if self.double:
            step = np.array([1j, -1j]) * _COMPLEX_STEP
            return Modes(step, dt**2 / (2 * step))
        rates = [dt / lag for lag in self.lags]
        if self.unstable:
            poles = [complex(rates[0]), *(complex(-rate) for rate in rates[1:])]
        elif self.damping is not None:
            turning = max(np.sqrt(1 - self.damping**2), _APART)
            poles = [rates[0] * complex(-self.damping, sign * turning) for sign in (1, -1)]
        else:
            poles = [complex(-rate) for rate in rates]
            if len(rates) == 2 and abs(rates[0] / rates[1] - 1) < _APART:
                poles = [poles[0] * (1 + sign * _APART) for sign in (1, -1)]
        scale = np.prod([-pole for pole in poles]) * (-1 if self.unstable else 1)
        if self.integrates:
            poles = [*poles, 0j]
            scale = scale * dt
        residues = [scale] if len(poles) == 1 else [scale / (poles[0] - poles[1]), scale / (poles[1] - poles[0])]
        return Modes(np.array(poles, complex), np.array(residues, complex))

    def response(self, u: Array, delay: float, dt: float) -> Array:
        """To a held input, from rest at 0."""
        level, rate = self.modes(dt).forced(u, delay / dt)
        return self.gain * (level + self.lead / dt * rate)

    def matrices(self) -> tuple[Array, Array, Array]:
        """Continuous (A, B, C), whose states are in the units of the output."""
        if self.double:
            return np.eye(2, k=-1), np.array([[self.gain], [0]]), np.array([[self.lead, 1]])
        sign = 1 if self.unstable else -1  # of the first pole
        if self.order == 1:
            rate = 1 / self.lags[0] if self.lags else 1.0
            return (
                np.array([[0.0 if self.integrates else sign * rate]]),
                np.array([[self.gain * rate]]),
                np.ones((1, 1)),
            )
        first = 1 / self.lags[0]
        if self.damping is not None:
            a = first * np.array([[-2 * self.damping, -1], [1, 0]])
            drive = first
        elif self.integrates:
            a = np.array([[-first, 0], [first, 0]])
            drive = 1.0
        else:
            a = np.array([[sign * first, 0], [1 / self.lags[1], -1 / self.lags[1]]])
            drive = first
        return a, np.array([[self.gain * drive], [0]]), np.array([[0, 1] + self.lead * a[1]])

    def written(self, delay: float = 0.0) -> str:
        """As an engineer writes it."""
        is_pendulum = self.unstable and self.lags[:1] == self.lags[1:]
        above = f"{self.gain / self.lags[0] ** 2 if is_pendulum else self.gain:.4g}"
        if self.lead:
            above += f" {_term(self.lead)}"
        if delay:
            above += f" e^(-{delay:.4g} s)"
        factors = [_term(lag) for lag in self.lags]
        if self.damping is not None:
            factors = [f"({self.lags[0] ** 2:.4g} s^2 + {2 * self.damping * self.lags[0]:.4g} s + 1)"]
        if self.unstable:
            factors[0] = _term(self.lags[0], "-")
        if is_pendulum:
            factors = [f"(s^2 - {self.lags[0] ** -2:.4g})"]
        if self.double:
            factors = ["s^2"]
        elif self.integrates:
            factors.insert(0, "s " if factors else "s")
        return f"{above} / {factors[0]}" if len(factors) == 1 else f"{above} / ({''.join(factors)})"
