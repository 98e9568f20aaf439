"""Plants linearised where they rest: linear ones exactly, and others by central differences of their own code."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.analysis._systems import MAX_STATES, Response, connected
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import LinearPlant, Plant, limit_rows
from fuzzyctl.loop.internals import (
    output_of,
    own_kernel,
    split_delay,
)

_PUSH, _PUSHED_SAMPLES = 0.5, 5  # The first is a share of the actuator's reach.


class LinearisedPlant(NamedTuple):
    """A plant where it rests: its system, the whole samples of dead time on top, and small changes in u and y.

    If it is `sliding`, it was linearised on the move, under a steady push.
    """

    system: Array
    delay: int
    nudge: float
    size: float
    sliding: bool = False

    def times(self, gain: float) -> "LinearisedPlant":
        """With a factor on its input."""
        return self._replace(system=np.column_stack([self.system[:, :-1], gain * self.system[:, -1]]))


def plant_system(plant: Plant, step: Callable[[Array, Array], ArrayLike], x: Array, u: Array, nudge: float) -> Array:
    """The slopes of a plant that advances by `step`, at the state `x` and input `u`, by central differences."""
    y = output_of(plant, x)

    def advance(z: Array) -> Array:
        return np.append(step(z[:-1].copy(), z[-1:].copy()), plant.unwrapped(output_of(plant, z[:-1]), y))

    # Each state is nudged by about as much as a nudge of the input moves it.
    moved, still, reach = x, x, np.zeros(x.size)
    for _ in range(min(x.size + 1, 50)):
        moved, still = advance(np.append(moved, u + nudge))[:-1], advance(np.append(still, u))[:-1]
        reach = np.maximum(reach, np.abs(moved - still))
    sizes, z = np.append(np.maximum(np.where(reach > 0, reach, nudge), 1e-6 * np.abs(x)), nudge), np.append(x, u)
    return np.column_stack([(advance(z + h) - advance(z - h)) / (2 * h.sum()) for h in np.diag(sizes)])


def _linearised(plant: Plant, x: Array, u: Array) -> LinearisedPlant:
    span = float(np.ptp(limit_rows(plant.input_limits, 1)))
    nudge, delay = 1e-6 * (span if np.isfinite(span) else 1.0), split_delay(plant.delay, plant.dt)[0]
    if x.size + delay > MAX_STATES:
        raise FuzzyctlError(f"the loop has over {MAX_STATES} states, too many to linearise.")
    if isinstance(plant, LinearPlant) and own_kernel(plant) is LinearPlant.kernel:
        a, b, c = plant.sampled
        systems = [connected(np.block([[a, b], [c, np.zeros((1, 1))]]))]
    else:
        systems = [connected(plant_system(plant, plant.step, x, u, size)) for size in (nudge, 10 * nudge)]
    finite = all(np.isfinite(system).all() for system in systems)
    gains = [Response(system)(np.exp(0.5j)).item() if finite else np.nan for system in systems]
    if not abs(gains[0] - gains[-1]) < 0.1 * abs(gains[0]):
        raise FuzzyctlError("the plant has no definite slope where it rests; choose another operating point.")
    size = max(nudge * abs(gains[0]), 1e-9 * abs(output_of(plant, x)[0]))
    return LinearisedPlant(systems[0], delay, nudge, size)


def linearise_sliding(plant: Plant) -> LinearisedPlant:
    """A plant once a steady push has taken it past any friction or dead zone."""
    x, u = np.ravel(plant.initial_state()).astype(np.float64), plant.rest_input()
    reach = max(limit_rows(plant.input_limits, 1)[0] - u[0], key=abs)
    pushed = u + (_PUSH * reach if np.isfinite(reach) else 1.0)
    for _ in range(_PUSHED_SAMPLES):
        x = np.array(plant.step(x, pushed.copy()), dtype=np.float64).ravel()
    return _linearised(plant, x, pushed)._replace(sliding=True)


def linearise_plant(plant: Plant) -> LinearisedPlant:
    """A plant with one input and one output: at its start, or sliding if it sticks there."""
    try:
        return _linearised(plant, np.ravel(plant.initial_state()).astype(np.float64), plant.rest_input())
    except FuzzyctlError:
        return linearise_sliding(plant)
