"""Natural sizes of a control problem, found by probing the plant, so that no gain is set by hand."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis._task import Task
from fuzzyctl.errors import FuzzyctlError, ImpossibleTaskError
from fuzzyctl.loop import Limits, Plant, equilibrium, limit_rows, respond
from fuzzyctl.loop.internals import count_samples


class Setting(TypedDict):
    """The keyword arguments that place a PID or a fuzzy controller in a loop."""

    dt: float
    limits: Limits
    bias: float
    origin: float


@dataclass(frozen=True)
class Scales:
    """What a controller's `search_space` needs to know of a plant and a task.

    Attributes
    ----------
    dt, limits : the plant's sample time and input limits
    bias, origin : its input and output at rest
    sign : -1 if the output falls when the input rises, else 1
    command : the size of a large command
    horizons : pairs (time, gain), from the sample time up: a command of `gain` moves the output by 1 in `time`.
        A loop that answers in about `time` has a proportional gain of about `gain`.
    needs_integral : whether the command must come to rest somewhere else than at `bias`
    steps : the task's smallest and largest step
    signals : what a law may read, by the names that `FuzzyController` gives them
    """

    dt: float
    limits: Limits
    bias: float
    origin: float
    sign: float
    command: float
    horizons: tuple[tuple[float, float], ...]
    needs_integral: bool
    steps: tuple[float, float]
    signals: tuple[str, ...] = ("e", "de", "u_prev", "dr")

    def setting(self) -> Setting:
        """The keyword arguments that place a PID or a fuzzy controller in this loop."""
        return {"dt": self.dt, "limits": self.limits, "bias": self.bias, "origin": self.origin}


def open_loop(plant: Plant, commands: Iterable[float], n_samples: int, gain: float = 1.0, load: float = 0.0) -> Array:
    """The change in output under each constant change in input: (commands, samples)."""
    inputs = (np.full(n_samples, plant.rest_input()[0] + command) for command in commands)
    y = np.array([respond(plant, u, gain=gain, disturbance=load) for u in inputs])
    return y - y[:, :1]


def room(plant: Plant) -> Array:
    """How far the command can go down and up from rest."""
    return limit_rows(plant.input_limits, 1)[0] - plant.rest_input()[0]


def holding_command(plant: Plant, origin: float, step: float) -> float | None:
    """The change in input that holds the output `step` from its start, if the plant can rest there."""
    found = equilibrium(plant, output=origin + step)
    return None if found is None else found[1] - float(plant.rest_input()[0])


def _sign(response: Array) -> float:
    """The way that the output ends up going. For an oscillating or unstable plant, the way of its first big move."""
    finite = response[: np.argmax(np.append(np.abs(response) > 1e100, True))]
    if not finite.any():
        raise FuzzyctlError("the plant's output is not finite as soon as its input moves; check its equations and x0.")
    return float(np.sign(finite[np.argmax(np.abs(finite) >= 0.9 * np.abs(finite).max())]))


def probe(plant: Plant, task: Task) -> Scales:
    """Measure the plant's response to a small step of its input."""
    if (plant.n_inputs, plant.n_outputs) != (1, 1):
        raise FuzzyctlError(
            f"design needs a plant with one input and one output, not {plant.n_inputs} and {plant.n_outputs}."
        )
    n, bias, reaches = count_samples(task.duration, plant.dt), float(plant.rest_input()[0]), room(plant)
    if reaches[0] > 0 or reaches[1] < 0:
        raise FuzzyctlError(f"the plant rests at an input of {bias:g}, outside its limits; give an operating point.")
    reach = float(reaches[np.argmax(np.abs(reaches))])
    nudge = 0.05 * reach if np.isfinite(reach) else float(np.sign(reach))
    for _ in range(2):  # A dead zone or stiction swallows a small step.
        drift, pushed = open_loop(plant, [0.0, nudge], n)
        response, nudge = np.nan_to_num((pushed - drift) / nudge, nan=1e150), 14 * nudge
        if response.any():
            break
    else:
        raise ImpossibleTaskError(
            f"the plant's output does not respond to its input within the task's duration ({task.duration:g} s). "
            "Check the plant and its delay, or lengthen the duration."
        )
    size = np.maximum.accumulate(np.abs(response))
    first = int(np.argmax(size > 1e-12 * size[min(n - 1, int(np.argmax(size > 0)) + 20)]))
    samples = np.unique(np.geomspace(first, max(n // 4, first), 10).round().astype(int))
    horizons = tuple((float(k * plant.dt), float(1 / size[k])) for k in samples)
    command = abs(reach) if np.isfinite(reach) else task.steps[1] * horizons[len(horizons) // 2][1] + task.load
    origin = float(respond(plant, [bias])[0])
    held = holding_command(plant, origin, task.directions[0] * task.steps[1])
    integral = bool(task.load or held is None or abs(held) > 1e-6 * command or drift.any())
    return Scales(plant.dt, plant.input_limits, bias, origin, _sign(response), command, horizons, integral, task.steps)


def _obstacle(plant: Plant, task: Task, scales: Scales, direction: int) -> str | None:
    """Why no controller can do the task's steps in one direction, if that is plain."""
    reaches = room(plant)
    loaded = f" and a load of {task.load:g}" if task.load else ""
    for size in task.steps:
        if (held := holding_command(plant, scales.origin, direction * size)) is None:
            continue
        for needed in (held / gain + load for gain in task.gain for load in (-task.load, task.load)):
            if not reaches[0] - 1e-9 * scales.command <= needed <= reaches[1] + 1e-9 * scales.command:
                low, high = scales.bias + reaches
                return (
                    f"to hold a step of {direction * size:g} over the range of gain{loaded} takes a command of "
                    f"{scales.bias + needed:.4g}, and the actuator's limits are {low:g} to {high:g}"
                )
    push = direction * scales.sign
    if np.isfinite(full := reaches[int(push > 0)]):
        n = count_samples(task.duration, plant.dt)
        moved = direction * open_loop(plant, [full], n, task.gain[0], -push * task.load)[0]
        if np.isfinite(moved).all() and moved.max() < task.steps[1] - task.bands(np.array(task.steps[1])):
            return (
                f"with the lowest gain{loaded}, a full command moves the output by only {direction * moved.max():.4g} "
                f"within {task.duration:g} s, short of the step of {direction * task.steps[1]:g}"
            )
    return None


def possible_directions(plant: Plant, task: Task, scales: Scales) -> tuple[int, ...]:
    """The task's directions that the actuator allows. If there is none, the task is impossible."""
    obstacles = {direction: _obstacle(plant, task, scales, direction) for direction in task.directions}
    if all(obstacles.values()):
        reason = obstacles[max(task.directions, key=lambda d: abs(room(plant)[int(d * scales.sign > 0)]))]
        raise ImpossibleTaskError(
            f"the task is impossible: {reason}. Ask for smaller steps, less load or more time, or widen the limits."
        )
    return tuple(direction for direction, obstacle in obstacles.items() if obstacle is None)
