"""Linear systems as one matrix, [[A, B], [C, D]], from the states and the inputs to the next states and the outputs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuzzyctl._jit import Array, Indices

MAX_STATES = 2000


def blocks(system: Array, n_inputs: int = 1) -> tuple[Array, Array, Array, Array]:
    """A, B, C and D."""
    n = system.shape[1] - n_inputs
    return system[:n, :n], system[:n, n:], system[n:, :n], system[n:, n:]


def _reached(links: NDArray[np.bool_], first: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The `first` states, and all that they lead to. `links[i, j]` is whether j leads to i."""
    reached = first.copy()
    fresh = first
    while fresh.any():
        fresh = links[:, fresh].any(axis=1) & ~reached
        reached |= fresh
    return reached


def on_path(system: Array, n_states: int) -> Indices:
    """The states of a system that matter: those that an input drives and an output shows."""
    links = system != 0
    between = links[:n_states, :n_states]
    driven = _reached(between, links[:n_states, n_states:].any(axis=1))
    seen = _reached(between.T, links[n_states:, :n_states].any(axis=0))
    return np.flatnonzero(driven & seen)


def connected(system: Array, n_inputs: int = 1) -> Array:
    """A system without the states that are off its signals' paths."""
    n = system.shape[1] - n_inputs
    states = on_path(system, n)
    rows, columns = (np.append(states, np.arange(n, size)) for size in system.shape)
    return system[np.ix_(rows, columns)]


def lqr_gains(a: Array, b: Array, q: Array, r: Array) -> Array:
    """K of the law u = -K x that minimises the sum of x'Qx + u'Ru."""
    from scipy.linalg import solve_discrete_are

    cost_to_go = solve_discrete_are(a, b, q, r)
    return np.linalg.solve(b.T @ cost_to_go @ b + r, b.T @ cost_to_go @ a)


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
