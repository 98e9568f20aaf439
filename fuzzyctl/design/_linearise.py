"""Plants and controllers linearised at rest, by central differences of their own steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.loop import Controller, Plant, split_delay, stepper

Matrices = tuple[Array, Array, Array, Array]


def _jacobian(function: Callable[[Array], Array], z: Array, steps: Array) -> Array:
    return np.column_stack([(function(z + h) - function(z - h)) / (2 * h.sum()) for h in np.diag(steps)])


def _connected(jacobian: Array) -> Matrices:
    """(A, B, C, D) from the slopes of (next state, output) in (state, input), without states off the signal's path."""
    a, b, c, d = jacobian[:-1, :-1], jacobian[:-1, -1:], jacobian[-1:, :-1], jacobian[-1:, -1:]
    driven, seen = b[:, 0] != 0, c[0] != 0
    for _ in range(len(a)):
        driven, seen, before = (
            driven | (a[:, driven] != 0).any(axis=1),
            seen | (a[seen] != 0).any(axis=0),
            driven.sum() + seen.sum(),
        )
        if driven.sum() + seen.sum() == before:
            break
    keep = driven & seen
    return a[keep][:, keep], b[keep], c[:, keep], d


class Linearised:
    """Controllers like the given one, at rest with r = y = `origin`. `size` is a small change in y."""

    def __init__(self, controller: Controller, origin: float, size: float) -> None:
        self._step, self._start = stepper(controller), controller.initial_state()
        self.origin, self.size = origin, size

    def _around(self, p: Array) -> tuple[Callable[[Array], Array], Array, Array]:
        def advance(z: Array) -> Array:
            return self._step(p, z[:-1], self.origin, z[-1])

        z = np.append(self._start, self.origin)
        for _ in range(3):  # Past any first-sample special case.
            z[:-1] = advance(z)[:-1]
        # Each state is nudged by about as much as a nudge of y moves it.
        moved = z.copy()
        moved[-1] += self.size
        reach = np.zeros(z.size - 1)
        for _ in range(3):
            moved[:-1] = advance(moved)[:-1]
            reach = np.maximum(reach, np.abs(moved - z)[:-1])
        return advance, z, np.append(np.where(reach > 0, reach, 1e-3 * self.size), self.size)

    def matrices(self, p: Array) -> Matrices:
        """From y to u, for the controller with the kernel parameters `p`."""
        return _connected(_jacobian(*self._around(p)))

    def is_smooth(self, p: Array) -> bool:
        """Whether its slopes along the axes also predict its change in other directions, as they do at no kink."""
        advance, z, steps = self._around(p)
        row = _jacobian(advance, z, steps)[-1]
        changes = steps * np.random.default_rng(0).uniform(-1, 1, (12, z.size))
        errors = [advance(z + change)[-1] - advance(z)[-1] - row @ change for change in changes]
        return bool(np.abs(errors).max() <= 1e-3 * np.abs(row) @ steps)


def plant_matrices(plant: Plant, nudge: float) -> tuple[Matrices, int]:
    """From u to y at the plant's start, and the whole samples of dead time that come on top."""
    x, u = np.ravel(plant.initial_state()).astype(np.float64), plant.rest_input()

    def advance(z: Array) -> Array:
        return np.append(
            plant.step(z[:-1].copy(), z[-1:].copy()), plant.output(z[:-1][: plant.n_states or None].copy())
        )

    moved, reach = x, np.zeros(x.size)
    for _ in range(min(x.size + 1, 50)):
        moved = advance(np.append(moved, u + nudge))[:-1]
        reach = np.maximum(reach, np.abs(moved - x))
    steps = np.append(np.maximum(np.where(reach > 0, reach, nudge), 1e-6 * np.abs(x)), nudge)
    return _connected(_jacobian(advance, np.append(x, u), steps)), split_delay(plant.delay, plant.dt)[0]


def response(matrices: Matrices, z: Any) -> Array:
    """C (zI - A)^-1 B + D at each z, through the Schur form, which is triangular and well conditioned."""
    from scipy.linalg import matrix_balance, schur

    a, b, c, d = matrices
    if not a.size:
        return np.full(np.size(z), d.item(), dtype=complex)
    a, (scale, _) = matrix_balance(a, permute=False, separate=True)
    t, q = schur(a, output="complex")
    right, states = q.conj().T @ (b[:, 0] / scale), np.zeros((len(a), np.size(z)), dtype=complex)
    for i in reversed(range(len(a))):
        states[i] = (right[i] + t[i, i + 1 :] @ states[i + 1 :]) / (z - t[i, i])
    return (c[0] * scale) @ q @ states + d.item()
