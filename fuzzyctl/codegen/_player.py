"""A controller on given signals, in compiled code, so that a check can afford long runs."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numba import typeof

from fuzzyctl._jit import Array, Indices, compiled, contiguous
from fuzzyctl.loop import Controller
from fuzzyctl.loop.engine import guard_of, guarded_step
from fuzzyctl.loop.kernels import KERNEL, Kernel, as_pointer, controller_kernel, start_state
from fuzzyctl.loop.tick import FOLLOW, GIVEN, MODE, state_names


def _play(
    kernel: Kernel, p: Array, x: Array, guard: Array, at: Indices, signals: Array, manual: Array, u: Array, repeats: int
) -> None:
    """`at` has the places of the given commands in the state, and then that of the mode."""
    for _ in range(repeats):
        for k in range(len(signals)):
            if not math.isnan(manual[k, 0]):
                x[at[-1]] = FOLLOW
                for i in range(len(guard)):
                    x[at[i]] = manual[k, i]
            guarded_step(kernel, p, x, signals[k], u[k], guard)


@cache
def _compiled_play() -> Callable[..., None]:
    vector = np.zeros(1)
    matrix = np.zeros((1, 1))
    examples = (vector, vector, matrix, np.zeros(1, np.int64), matrix, matrix, matrix, 1)
    return compiled(_play).compile((KERNEL, *map(typeof, examples)))  # type: ignore[attr-defined]


class Player:
    """A law, or the twin of its export, with a state."""

    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self._parameters = np.array(controller.parameters(), dtype=np.float64)
        self._memory = start_state(controller)
        self._guard = guard_of(controller)

    @property
    def states(self) -> dict[str, float]:
        return {name: self._memory[place].item() for name, place in self.controller.state_places.items()}

    def play(self, r: Array, y: Array, manual: Array | None = None, repeats: int = 1) -> Array:
        """The commands of the last repeat, as (samples, commands). It follows each row of `manual` that is not NaN."""
        controller = self.controller
        places = controller.state_places
        at = np.array([places[name] for name in (*state_names(controller, GIVEN), MODE)], dtype=np.int64)
        u = np.empty((len(y), controller.n_commands))
        given = np.full_like(u, np.nan) if manual is None else contiguous(manual)
        kernel = as_pointer(controller_kernel(controller))
        signals = contiguous(np.hstack([r, y]))
        _compiled_play()(kernel, self._parameters, self._memory, self._guard, at, signals, given, u, repeats)
        return u
