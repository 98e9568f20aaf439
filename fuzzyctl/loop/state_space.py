"""Linear systems as one matrix, [[A, B], [C, D]], from the states and the inputs to the next states and the outputs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuzzyctl._jit import Array, compiled

MAX_STATES = 2000


def blocks(system: Array, n_inputs: int = 1) -> tuple[Array, Array, Array, Array]:
    """A, B, C and D."""
    n = system.shape[1] - n_inputs
    return system[:n, :n], system[:n, n:], system[n:, :n], system[n:, n:]


@compiled
def on_path(system: Array, n_states: int) -> NDArray[np.bool_]:
    """Which states of a system matter: those that an input drives and an output shows."""
    n_rows, n_columns = system.shape
    driven = np.arange(n_columns) >= n_states
    seen = np.arange(n_rows) >= n_states
    growing = True
    while growing:
        growing = False
        for i in range(n_rows):
            for j in range(n_columns):
                if system[i, j] != 0 and i < n_states and driven[j] and not driven[i]:
                    driven[i] = growing = True
                if system[i, j] != 0 and j < n_states and seen[i] and not seen[j]:
                    seen[j] = growing = True
    return driven[:n_states] & seen[:n_states]


def connected(system: Array, n_inputs: int = 1) -> Array:
    """A system without the states that are off its signals' paths."""
    n = system.shape[1] - n_inputs
    states = np.flatnonzero(on_path(np.ascontiguousarray(system), n))
    rows, columns = (np.append(states, np.arange(n, size)) for size in system.shape)
    return system[np.ix_(rows, columns)]


class Response:
    """A system's transfer function, through the Schur form, which is triangular and well conditioned."""

    def __init__(self, system: Array, n_inputs: int = 1) -> None:
        from scipy.linalg import matrix_balance, schur

        self._form, self._into, self._out, self._direct = a, b, c, _ = blocks(system, n_inputs)
        if a.size:
            balanced, (scale, _) = matrix_balance(a, permute=False, separate=True)
            self._form, basis = schur(balanced, output="complex")
            self._into = basis.conj().T @ (b / scale[:, None])
            self._out = (c * scale) @ basis
        self.poles = np.diag(self._form).astype(complex)

    def matrices(self, z: ArrayLike) -> Array:
        """C (zI - A)^-1 B + D at each z: (points, outputs, inputs)."""
        points = np.ravel(z)
        (n, m) = self._into.shape
        into = np.tile(self._into, points.size)
        each = np.repeat(points, m)
        states = np.zeros(into.shape, dtype=complex)
        for i in reversed(range(n)):
            states[i] = (into[i] + self._form[i, i + 1 :] @ states[i + 1 :]) / (each - self.poles[i])
        return (self._out @ states).reshape(len(self._out), points.size, m).transpose(1, 0, 2) + self._direct

    def __call__(self, z: ArrayLike) -> Array:
        """The same for one input and one output: (points,)."""
        return self.matrices(z)[:, 0, 0]
