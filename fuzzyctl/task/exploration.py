"""The states and inputs that a good controller takes a plant through, found before any controller is known."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Plant, limit_rows
from fuzzyctl.loop.kernels import output_of
from fuzzyctl.loop.named_values import HeldInputs, changer, held_inputs, unheld
from fuzzyctl.loop.plant_linearisation import plant_system
from fuzzyctl.loop.state_space import blocks, lqr_gains
from fuzzyctl.task.cases import Cases
from fuzzyctl.task.runs import Bench
from fuzzyctl.task.scales import Scales

_NUDGE = 0.02  # of a large command, with which the plant is linearised
_DISCOUNT = 0.999  # It hides the modes that no input can move.
_COMMAND_PRICES = (-1.0, 4.0)  # powers of ten, for a change of the command
_OVERSHOOT = 1.25
_DITHER = 0.3  # of a large command, in a run with the largest step
_HOLDS = 20  # values of the dither in a run
_LEAST_SIZE = 0.03


class Visits(NamedTuple):
    """Some samples on one variant.

    Attributes
    ----------
    x, u, d : rows of states, of the actuators' inputs, and of the values of the bench's disturbances
    y : the outputs there, unwrapped
    size : how far that run goes, as a share of the task's largest step
    """

    variant: int
    x: Array
    u: Array
    d: Array
    y: Array
    size: float


def sampler_of(plant: Plant, bench: Bench) -> Callable[[Array, Array, Array], tuple[Array, Array]]:
    """From a state, inputs and disturbances to the next state and its outputs; NaN outside the plant's domain."""
    source = unheld(plant)
    names = list(bench.disturbances)
    held = [name for name in names if name in held_inputs(plant)]
    fields = {name: ends for name, ends in bench.disturbances.items() if name not in held}
    changed = changer(source, fields)
    places = [source.named_channels.inputs.index(name) for name in held]
    actuators = plant.actuators if isinstance(plant, HeldInputs) else slice(None)
    is_held = np.isin(names, held)
    rest = np.array(source.rest_input(), dtype=np.float64)

    def sample(x: Array, u: Array, d: Array) -> tuple[Array, Array]:
        inputs = rest.copy()
        inputs[actuators] = u
        inputs[places] = d[is_held]
        own = changed(d[~is_held].tolist())
        try:
            following = np.array(own.step(x.copy(), inputs), dtype=np.float64).ravel()
            return following, output_of(own, following)
        except FuzzyctlError:
            raise
        except (ValueError, ArithmeticError):
            return x * np.nan, np.full(plant.n_outputs, np.nan)

    return sample


def disturbances_of(bench: Bench, case: Cases) -> Array:
    """The values of the bench's disturbances in one case, (samples, disturbances)."""
    values = np.empty((case.n_samples, len(bench.disturbances)))
    for column, name in zip(values.T, bench.disturbances, strict=True):
        column[:] = bench.values(case, name)[0]
    return values


def _regulator(plant: Plant, tracked: Sequence[int], commands: Array, step: float, price: float) -> Array:
    """LQR gains from the state's change and the tracked outputs' error to the change of the inputs."""
    start = np.ravel(plant.initial_state()).astype(np.float64)
    n_tracked = len(tracked)
    with suppress(ValueError, ArithmeticError, np.linalg.LinAlgError):
        a, b, c, _ = blocks(
            plant_system(plant, plant.step, start, plant.rest_input(), _NUDGE * commands), commands.size
        )
        c = c[list(tracked)] / step
        a = _DISCOUNT * np.block([[a, np.zeros((start.size, n_tracked))], [c @ a, np.eye(n_tracked)]])
        b = np.vstack([b, c @ b]) * commands
        r = price * np.eye(commands.size)
        gains = commands[:, None] * lqr_gains(a, b, np.diag([0.0] * start.size + [1.0] * n_tracked), r)
        return gains / np.array([1.0] * start.size + [step] * n_tracked)
    return np.zeros((commands.size, start.size + n_tracked))


def explore(bench: Bench, scales: Scales, case: Cases, rng: np.random.Generator) -> Visits:
    """One case under state feedback of a random strength, with dither. A run that gets away starts again.

    The feedback sees every state and has no dead time, so it also holds an unstable plant.
    """
    variant = int(case.variant[0])
    plant = bench.plants[variant]
    sample = sampler_of(plant, bench)
    tracked = list(bench.channels.tracked)
    n = case.n_samples
    largest = scales.steps[1]
    commands = np.array(scales.commands)
    low, high = limit_rows(plant.input_limits, plant.n_inputs).T
    signals = bench.signals(case)
    origin = bench.rest_outputs[variant]
    moves = _OVERSHOOT * np.broadcast_to(signals.reference[0] - origin, (n, origin.size))[:, tracked]
    loads = np.broadcast_to(signals.load[0], (n, commands.size))
    d = disturbances_of(bench, case)
    size = float(np.clip(np.abs(moves).max() / largest or rng.uniform(), _LEAST_SIZE, 1.0))
    gains = _regulator(plant, tracked, commands, largest, 10 ** rng.uniform(*_COMMAND_PRICES))
    widest_error = largest * 10 ** rng.uniform(-1, 0.3)
    levels = rng.uniform(-1, 1, (_HOLDS, commands.size)) * (rng.uniform(size=(_HOLDS, 1)) < 0.5)
    dither = _DITHER * size * commands * levels[np.arange(n) * _HOLDS // n]
    bounds = moves.min(axis=0, initial=0.0) - largest, moves.max(axis=0, initial=0.0) + largest

    start = np.ravel(plant.initial_state()).astype(np.float64)
    rows = []
    x = last_x = start
    y = origin
    command = plant.rest_input()
    for k in range(n):
        error = np.clip((y - origin)[tracked] - moves[k], -widest_error, widest_error)
        command = np.clip(command - gains @ np.append(x - last_x, error), low, high)
        u = np.clip(command + dither[k], low, high) + loads[k]
        rows.append((x, u, y))
        last_x = x
        x, reading = sample(x, u, d[k])
        y = plant.unwrapped(reading, y)
        moved = (y - origin)[tracked]
        if not (np.isfinite(x).all() and (bounds[0] <= moved).all() and (moved <= bounds[1]).all()):
            x = last_x = start
            y = origin
            command = plant.rest_input()
    states, inputs, outputs = map(np.array, zip(*rows, strict=True))
    return Visits(variant, states, inputs, d, outputs, size)
