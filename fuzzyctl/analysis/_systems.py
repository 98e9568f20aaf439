"""Linear systems as one matrix, [[A, B], [C, D]], from the states and the input to the next states and the output."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuzzyctl._jit import Array, compiled

MAX_STATES = 2000


@compiled
def on_path(system: Array) -> NDArray[np.bool_]:
    """Which rows and columns of a system matter: the states that its input drives and its output shows, and those."""
    n = len(system)
    driven, seen = np.zeros(n, np.bool_), np.zeros(n, np.bool_)
    driven[-1] = seen[-1] = growing = True
    while growing:
        growing = False
        for i in range(n):
            for j in range(n):
                if system[i, j] != 0 and driven[j] and not driven[i]:
                    driven[i] = growing = True
                if system[i, j] != 0 and seen[i] and not seen[j]:
                    seen[j] = growing = True
    for i in range(n):
        driven[i] = driven[i] and seen[i]
    return driven


def connected(system: Array) -> Array:
    """A system without the states that are off its signal's path."""
    keep = on_path(np.ascontiguousarray(system))
    return system[np.ix_(keep, keep)]


class Response:
    """A system's transfer function, through the Schur form, which is triangular and well conditioned."""

    def __init__(self, system: Array) -> None:
        from scipy.linalg import matrix_balance, schur

        self._direct, self._form = system[-1, -1], np.zeros((0, 0), dtype=complex)
        self._into, self._out = np.zeros((2, 0))
        if len(system) > 1:
            balanced, (scale, _) = matrix_balance(system[:-1, :-1], permute=False, separate=True)
            self._form, basis = schur(balanced, output="complex")
            self._into, self._out = basis.conj().T @ (system[:-1, -1] / scale), (system[-1, :-1] * scale) @ basis
        self.poles = np.diag(self._form)

    def __call__(self, z: ArrayLike) -> Array:
        """C (zI - A)^-1 B + D at each z."""
        states = np.zeros((self.poles.size, np.size(z)), dtype=complex)
        for i in reversed(range(self.poles.size)):
            states[i] = (self._into[i] + self._form[i, i + 1 :] @ states[i + 1 :]) / (z - self.poles[i])
        return self._out @ states + self._direct
