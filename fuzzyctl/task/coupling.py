"""What design must know of a plant with several sensors or actuators, from its linearisation."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import ImpossibleTaskError
from fuzzyctl.loop import Limits, Plant
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.equilibrium import origin_of
from fuzzyctl.loop.hardware import rest_command
from fuzzyctl.loop.plant_linearisation import LinearisedPlant, linearise_plant
from fuzzyctl.loop.state_space import Response, blocks
from fuzzyctl.task.specification import Task

_SLOW = (1e-2, 1e-3)  # radians in a whole run: two frequencies that stand for rest
_GROWTH = 3.0  # If the slower takes this many times the input, then rest takes an infinite one.
_SETTLED = 0.1  # the rate, in a whole run, of the exponential at which `gain` is taken
_OVERFLOW = 1e100


class MultiSetting(TypedDict):
    """The keyword arguments that place a `MultiLaw` in a loop."""

    dt: float
    limits: Limits
    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    track: tuple[str, ...]
    bias: tuple[float, ...]
    origin: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Coupling:
    """How each input acts on each output, where the plant rests.

    Attributes
    ----------
    gain : (tracked outputs, inputs), for inputs that change very slowly
    responses : (samples, outputs, inputs): the linearisation's response to a unit step, until it overflows
    holding, resting : (inputs, tracked) and (outputs, tracked): at rest, for a unit change in each tracked output
    bounds : for each output, how far the task lets it go; inf if it has no bound
    """

    channels: Channels
    setting: MultiSetting
    linear: LinearisedPlant
    gain: Array
    responses: Array
    holding: Array
    resting: Array
    bounds: Array
    is_unstable: bool


def _step_responses(linear: LinearisedPlant, n_samples: int) -> Array:
    a, b, c, _ = blocks(linear.system, linear.n_inputs)
    x = np.zeros(b.shape)
    found = [np.zeros((len(c), linear.n_inputs))] * (linear.delay + 1)
    while len(found) < n_samples and np.abs(x).max() < _OVERFLOW:
        x = a @ x + b
        found.append(c @ x)
    return np.array(found[:n_samples])


def _at_rest(response: Response, channels: Channels, n_samples: int, weights: Array) -> tuple[Array, Array]:
    """`holding` and `resting`. With inputs to spare, each is used in proportion to its weight."""
    gains = response.matrices(np.exp(1j * np.array(_SLOW) / n_samples))
    tracked = gains[:, list(channels.tracked)] * weights
    rows = np.maximum(np.abs(tracked).max(axis=2, keepdims=True), np.finfo(float).tiny)
    inverses = np.linalg.pinv(tracked / rows, 1e-12) / rows.transpose(0, 2, 1)
    slow, slower = np.abs(inverses).max(axis=1)
    is_inverse = np.allclose(tracked / rows @ inverses * rows.transpose(0, 2, 1), np.eye(len(rows[0])), atol=1e-3)
    if not is_inverse or (slower > _GROWTH * slow).any():
        what = " and ".join(channels.track) + (
            " each at a value of its own" if len(channels.track) > 1 else " at a new value"
        )
        raise ImpossibleTaskError(
            f"the plant's gain matrix is singular at rest: no steady {' or '.join(channels.inputs)} can hold {what}. "
            "Name fewer or other outputs in track, or check the plant's gains."
        )
    holding = weights[:, None] * inverses[-1]
    return holding.real, (gains[-1] @ holding).real


def coupling_of(plant: Plant, task: Task, n_samples: int, reach: Array) -> Coupling:
    """`reach` is how far each command can go from rest. Outputs that cannot each be held give an error."""
    channels = plant.named_channels.tracking(task.track)
    if len(channels.tracked) > len(channels.inputs):
        raise ImpossibleTaskError(
            f"there are more tracked outputs ({', '.join(channels.track)}) than actuators "
            f"({', '.join(channels.inputs)}). Name at most {len(channels.inputs)} in the task's track, such as "
            f'track = ["{channels.track[0]}"]; the others are still measured and fed back.'
        )
    linear = linearise_plant(plant)
    origin = np.array(origin_of(plant))
    response = Response(linear.system, linear.n_inputs)
    weights = reach if np.isfinite(reach).all() else np.ones(reach.size)
    holding, resting = _at_rest(response, channels, n_samples, weights)
    setting: MultiSetting = {
        "dt": plant.dt,
        "limits": plant.input_limits,
        "output_names": channels.outputs,
        "input_names": channels.inputs,
        "track": channels.track,
        "bias": tuple(rest_command(plant).tolist()),
        "origin": tuple(origin.tolist()),
    }
    gain = response.matrices(np.exp(_SETTLED / n_samples))[0, list(channels.tracked)].real
    ends = np.array([task.bounds.get(name, (-np.inf, np.inf)) for name in channels.outputs])
    bounds = np.abs(ends - origin[:, None]).min(axis=1)
    responses = _step_responses(linear, n_samples)
    is_unstable = np.abs(response.poles).max() > np.exp(_SETTLED / n_samples)
    return Coupling(channels, setting, linear, gain, responses, holding, resting, bounds, bool(is_unstable))
