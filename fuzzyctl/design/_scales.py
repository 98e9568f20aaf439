"""Natural sizes of a control problem, found by probing the plant, so that no gain is set by hand."""

from dataclasses import dataclass

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Limits, Plant, count_samples, limit_rows, respond


@dataclass(frozen=True)
class Scales:
    """What a controller's `search_space` needs to know of a plant and a task.

    Attributes
    ----------
    dt, limits : the plant's sample time and input limits
    sign : -1 if the output falls when the input rises, else 1
    command : the size of a large command
    horizons : pairs (time, gain), from the sample time up: a command of `gain` moves the output by 1 in `time`.
        A loop that answers in about `time` has a proportional gain of about `gain`.
    """

    dt: float
    limits: Limits
    sign: float
    command: float
    horizons: tuple[tuple[float, float], ...]


def open_loop(plant: Plant, commands: Array, n_samples: int) -> Array:
    """The change in output under each constant change in input: (commands, samples)."""
    y = np.array([respond(plant, np.full(n_samples, plant.rest_input()[0] + command)) for command in commands])
    return y - y[:, :1]


def probe(plant: Plant, largest_step: float, duration: float) -> Scales:
    """Measure the plant's response to a small step of its input."""
    if (plant.n_inputs, plant.n_outputs) != (1, 1):
        raise FuzzyctlError(
            f"design needs a plant with one input and one output, not {plant.n_inputs} and {plant.n_outputs}."
        )
    n = count_samples(duration, plant.dt)
    room = limit_rows(plant.input_limits, 1)[0] - plant.rest_input()[0]
    reach = float(room[np.argmax(np.abs(room))])
    nudge = 0.05 * reach if np.isfinite(reach) else float(np.sign(reach))
    drift, pushed = open_loop(plant, np.array([0.0, nudge]), n)
    response = np.nan_to_num((pushed - drift) / nudge)
    if not response.any():
        raise FuzzyctlError(
            f"the plant's output does not respond to its input within the task's duration ({duration:g} s). "
            "Check the plant, or lengthen the duration."
        )
    size = np.maximum.accumulate(np.abs(response))
    first = int(np.argmax(size > 0))
    samples = np.unique(np.geomspace(first, max(n // 4, first), 10).round().astype(int))
    horizons = tuple((float(k * plant.dt), float(1 / size[k])) for k in samples)
    command = abs(reach) if np.isfinite(reach) else largest_step * horizons[len(horizons) // 2][1]
    sign = float(np.sign(response[np.argmax(np.abs(response))]))
    return Scales(plant.dt, plant.input_limits, sign, command, horizons)
