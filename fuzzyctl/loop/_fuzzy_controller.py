"""The controller that wraps a fuzzy system."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuzzyctl._checks import assign, choice, finite, finite_array
from fuzzyctl._jit import Array, compiled, index
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import FuzzySystem, infer, midpoint
from fuzzyctl.loop._contracts import Controller, limit_rows
from fuzzyctl.loop._engine import BAD_COMMAND, NO_RULE

SIGNALS = ("e", "de", "u_prev", "r", "y")
_N_SIGNALS = len(SIGNALS)

_LOW, _HIGH, _OUTPUT_GAIN, _N_INPUTS, _WIRES = range(5)  # parameters; then (signal, gain) per input, and the system
_STARTED, _Y_PREV, _U_PREV, _N_STATES = range(4)


@dataclass(frozen=True)
class FuzzyController(Controller):
    """u = output_gain * system(gains * signals), within the limits.

    Parameters
    ----------
    system : a `Mamdani` or `Sugeno` system with one output
    signals : what feeds each input of the system; by default the inputs' own names. One of
        "e" (r - y), "de" (-(y(k) - y(k-1)), so that a reference step gives no kick; 0 at the first sample),
        "u_prev" (the last command, after the limits), "r" or "y".
    gains : a factor for each input; 1 by default
    output_gain : a factor for the output

    If no rule fires, the system's output is the middle of its range, and the status says so.
    """

    system: FuzzySystem
    signals: Sequence[str] = ()
    gains: Sequence[float] = ()
    output_gain: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.system, FuzzySystem) or len(self.system.outputs) != 1:
            raise FuzzyctlError(f"a FuzzyController needs a fuzzy system with one output, not {self.system!r}.")
        names = [variable.name for variable in self.system.inputs]
        assign(
            self,
            signals=tuple(choice("signal", name, SIGNALS) for name in tuple(self.signals) or names),
            gains=tuple(finite_array("gains", self.gains).ravel().tolist()) or (1.0,) * len(names),
            output_gain=finite("output_gain", self.output_gain),
        )
        if not len(self.signals) == len(self.gains) == len(names):
            raise FuzzyctlError(f"give one signal and one gain for each of the system's inputs: {', '.join(names)}.")

    @property
    def n_states(self) -> int:
        return _N_STATES

    @property
    def work_size(self) -> int:
        return _N_SIGNALS + len(self.signals) + self.system.work_size

    def wiring(self) -> Array:
        """The kernel's parameters up to the packed system, which follows them."""
        wires = zip(map(SIGNALS.index, self.signals), self.gains, strict=True)
        return np.array([*limit_rows(self.limits, 1)[0], self.output_gain, len(self.signals), *sum(wires, ())])

    def parameters(self) -> Array:
        return np.concatenate([self.wiring(), self.system.packed])

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, ry: Array, u: Array) -> int:
        n, r, y = index(p[_N_INPUTS]), ry[0], ry[1]
        signals, work = x[_N_STATES : _N_STATES + _N_SIGNALS], x[_N_STATES + _N_SIGNALS :]
        signals[0] = r - y
        signals[1] = x[_Y_PREV] - y if x[_STARTED] else 0.0
        signals[2], signals[3], signals[4] = x[_U_PREV], r, y
        for i in range(n):
            work[i] = p[_WIRES + 2 * i + 1] * signals[index(p[_WIRES + 2 * i])]
            if not math.isfinite(work[i]):
                return BAD_COMMAND
        system, status = p[_WIRES + 2 * n :], 0
        infer(system, work[:n], u, work[n:])
        if math.isnan(u[0]):
            u[0], status = midpoint(system, 0), NO_RULE
        u[0] = min(max(p[_OUTPUT_GAIN] * u[0], p[_LOW]), p[_HIGH])
        x[_STARTED], x[_Y_PREV], x[_U_PREV] = 1.0, y, u[0]
        return status
