"""Plants linearised where they rest: linear ones exactly, and others by central differences of their own code."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.contracts import Plant, limit_rows, relays_of, split_delay
from fuzzyctl.loop.hardware import relay_lag
from fuzzyctl.loop.kernels import output_of, own_kernel
from fuzzyctl.loop.linear import LinearPlant
from fuzzyctl.loop.relay import Relay
from fuzzyctl.loop.state_space import MAX_STATES, Response, blocks, connected

_ALIKE = 1e-6  # of each entry
_PUSH = 0.5  # of the actuator's reach
_PUSHED_SAMPLES = 5


class LinearisedPlant(NamedTuple):
    """A plant where it rests: its system, the whole samples of dead time on top, and small changes in u and y.

    If it is `sliding`, it was linearised on the move, under a steady push.
    Its on/off actuators count as their mean, `relay_lag` samples late. That is part of the `delay`.
    """

    system: Array
    delay: int
    nudges: Array
    size: float
    sliding: bool = False
    n_inputs: int = 1
    relay_lag: int = 0

    def behind(self, relays: Sequence[Relay], dt: float) -> "LinearisedPlant":
        """Driven through some relays, as far as they are slower than its own."""
        lag = max(relay_lag(relays, dt), self.relay_lag)
        return self._replace(delay=self.delay + lag - self.relay_lag, relay_lag=lag)

    def times(self, gain: float) -> "LinearisedPlant":
        """With a factor on its inputs."""
        states, inputs = np.split(self.system, [-self.n_inputs], axis=1)
        return self._replace(system=np.hstack([states, gain * inputs]))

    def delayed(self, seconds: float, dt: float) -> "LinearisedPlant":
        """With more dead time. A part of a sample mixes the last two inputs, which is right to first order."""
        samples, rest = split_delay(seconds, dt)
        if not rest:
            return self._replace(delay=self.delay + samples)
        a, b, c, d = blocks(self.system, self.n_inputs)
        share = rest / dt
        keeping = np.eye(self.n_inputs, len(a) + 2 * self.n_inputs, len(a) + self.n_inputs)
        system = np.vstack([np.hstack([a, share * b, (1 - share) * b]), keeping, np.hstack([c, d, d])])
        return self._replace(system=system, delay=self.delay + samples)


def plant_system(
    plant: Plant, step: Callable[[Array, Array], ArrayLike], x: Array, u: Array, nudge: float | Array
) -> Array:
    """The slopes of a plant that advances by `step`, at the state `x` and input `u`, by central differences."""
    y = output_of(plant, x)
    n = x.size
    nudges = np.broadcast_to(nudge, u.size)

    def advance(z: Array) -> Array:
        return np.append(step(z[:n].copy(), z[n:].copy()), plant.unwrapped(output_of(plant, z[:n]), y))

    # Each state is nudged by about as much as a nudge of an input moves it.
    reach = np.zeros(n)
    for push in np.diag(nudges):
        moved = still = x
        for _ in range(min(n + 1, 50)):
            moved = advance(np.append(moved, u + push))[:n]
            still = advance(np.append(still, u))[:n]
            reach = np.maximum(reach, np.abs(moved - still))
    sizes = np.append(np.maximum(np.where(reach > 0, reach, nudges[0]), 1e-6 * np.abs(x)), nudges)
    z = np.append(x, u)
    return np.column_stack([(advance(z + h) - advance(z - h)) / (2 * h.sum()) for h in np.diag(sizes)])


def _nudges(plant: Plant) -> Array:
    spans = np.ptp(limit_rows(plant.input_limits, plant.n_inputs), axis=1)
    return 1e-6 * np.where(np.isfinite(spans), spans, 1.0)


def _exact_system(plant: Plant) -> Array | None:
    if not (isinstance(plant, LinearPlant) and own_kernel(plant) is LinearPlant.kernel):
        return None
    a, b, c = plant.sampled
    return np.block([[a, b], [c, np.zeros((plant.n_outputs, plant.n_inputs))]])


def whole_system(plant: Plant) -> Array:
    """At the plant's start, with the states that no input drives or no output shows."""
    if (exact := _exact_system(plant)) is not None:
        return exact
    x = np.ravel(plant.initial_state()).astype(np.float64)
    return plant_system(plant, plant.step, x, plant.rest_input(), _nudges(plant))


def _linearised(plant: Plant, x: Array, u: Array) -> LinearisedPlant:
    nudges = _nudges(plant)
    delay = split_delay(plant.delay, plant.dt)[0]
    m = plant.n_inputs
    relays = relays_of(plant)
    if x.size + m * (delay + relay_lag(relays, plant.dt)) > MAX_STATES:
        raise FuzzyctlError(f"the loop has over {MAX_STATES} states, too many to linearise.")
    if (exact := _exact_system(plant)) is not None:
        systems = [connected(exact, m)]
    else:
        systems = [connected(plant_system(plant, plant.step, x, u, size), m) for size in (nudges, 10 * nudges)]
    changes = np.full((1, 1), np.nan)
    if all(np.isfinite(system).all() for system in systems):
        changes = np.array([Response(system, m).matrices(np.exp(0.5j))[0] * nudges for system in systems])
    largest = float(np.abs(changes[0]).max())
    if not np.abs(changes[0] - changes[-1]).max() < 0.1 * largest:
        raise FuzzyctlError("the plant has no definite slope where it rests; choose another operating point.")
    size = max(largest, 1e-9 * np.abs(output_of(plant, x)).max())
    return LinearisedPlant(systems[0], delay, nudges, size, n_inputs=m).behind(relays, plant.dt)


def linearise_sliding(plant: Plant) -> LinearisedPlant:
    """A plant once a steady push has taken it past any friction or dead zone."""
    x = np.ravel(plant.initial_state()).astype(np.float64)
    u = plant.rest_input()
    reach = np.array([max(ends, key=abs) for ends in limit_rows(plant.input_limits, u.size) - u[:, None]])
    pushed = u + np.where(np.isfinite(reach), _PUSH * reach, 1.0)
    for _ in range(_PUSHED_SAMPLES):
        x = np.array(plant.step(x, pushed.copy()), dtype=np.float64).ravel()
    return _linearised(plant, x, pushed)._replace(sliding=True)


def linearise_plant(plant: Plant) -> LinearisedPlant:
    """A plant at its start, or sliding if it sticks there."""
    try:
        return _linearised(plant, np.ravel(plant.initial_state()).astype(np.float64), plant.rest_input())
    except FuzzyctlError:
        return linearise_sliding(plant)


def first_alike(plants: Sequence[LinearisedPlant]) -> list[int]:
    """For each, the place of the first one that differs from it only by the rounding of its slopes."""
    firsts: dict[tuple[object, ...], list[int]] = {}
    found = []
    for place, plant in enumerate(plants):
        known = firsts.setdefault((plant.delay, plant.system.shape), [])
        gaps = np.abs(np.array([plants[other].system for other in [*known, place]]) - plant.system)
        twin = int((gaps <= _ALIKE * np.abs(plant.system)).all(axis=(1, 2)).argmax())
        if twin == len(known):
            known.append(place)
        found.append(known[twin])
    return found
