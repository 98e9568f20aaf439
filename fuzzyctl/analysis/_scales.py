"""Natural sizes of a control problem, found by probing the plant, so that no gain is set by hand."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis._goals import Kind
from fuzzyctl.analysis._task import Task
from fuzzyctl.errors import FuzzyctlError, ImpossibleTaskError
from fuzzyctl.loop import Limits, Plant, equilibrium, limit_rows, respond
from fuzzyctl.loop.internals import count_samples

_QUICK = 2.0  # times as long as the plant takes to start moving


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
    integrates : whether the plant rests at any output under the same command
    steps : the task's smallest and largest step; with none, about the errors that it brings
    kinds : of the task's episodes
    schedule : over the task's set-points, pairs (output, the plant's gain there over that at `origin`)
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
    integrates: bool
    steps: tuple[float, float]
    kinds: tuple[Kind, ...]
    schedule: tuple[tuple[float, float], ...] = ()
    signals: tuple[str, ...] = ("e", "de", "u_prev", "dr")

    def setting(self) -> Setting:
        """The keyword arguments that place a PID or a fuzzy controller in this loop."""
        return {"dt": self.dt, "limits": self.limits, "bias": self.bias, "origin": self.origin}

    @property
    def quick(self) -> tuple[float, float]:
        """The horizon in which a well-tuned loop answers."""
        return _quick(self.horizons)

    @property
    def feedforward(self) -> tuple[float, float]:
        """About the command that a unit of speed takes, and a unit of acceleration."""
        (time, gain), (long_time, long_gain) = self.quick, self.horizons[-1]
        return long_gain * long_time, gain * time**2 / 2

    def operating_points(self, n: int) -> tuple[Array, Array]:
        """So many outputs from the `schedule`, closer together where the gain changes fast; and the gains there."""
        outputs, gains = np.array(self.schedule).T
        distances = np.hypot(np.diff(outputs) / np.ptp(outputs), np.diff(np.log(gains)))
        along = np.append(0, np.cumsum(distances))
        points = np.interp(np.linspace(0, along[-1], n), along, outputs)
        return points, np.interp(points, outputs, gains)


def _quick(horizons: tuple[tuple[float, float], ...]) -> tuple[float, float]:
    return next((pair for pair in horizons if pair[0] >= _QUICK * horizons[0][0]), horizons[-1])


def _errors(task: Task, horizons: tuple[tuple[float, float], ...]) -> tuple[float, float]:
    """The task's steps, or else the errors that its upsets and moves bring about before a loop can answer."""
    if task.steps:
        return task.steps
    time, gain = _quick(horizons)
    sizes = [load / gain for load in task.upsets or ()]
    if task.moves:
        sizes += [task.moves.acceleration * time**2 / 2, task.moves.speed * time]
    return min(sizes), max(sizes)


def open_loop(plant: Plant, commands: Iterable[float], n_samples: int, gain: float = 1.0, load: float = 0.0) -> Array:
    """The change in output under each constant change in input: (commands, samples)."""
    inputs = (np.full(n_samples, plant.rest_input()[0] + command) for command in commands)
    y = np.array([respond(plant, u, gain=gain, disturbance=load, forgiving=True) for u in inputs])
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
    errors, origin = _errors(task, horizons), float(respond(plant, [bias])[0])
    command = abs(reach) if np.isfinite(reach) else errors[1] * horizons[len(horizons) // 2][1] + task.load
    held = holding_command(plant, origin, task.directions[0] * errors[1])
    integrates = held is not None and abs(held) <= 1e-6 * command
    return Scales(
        plant.dt,
        plant.input_limits,
        bias,
        origin,
        _sign(response),
        command,
        horizons,
        needs_integral=bool(task.load or task.upsets or task.moves or not integrates or drift.any()),
        integrates=integrates,
        steps=errors,
        kinds=tuple(task.kinds),
    )
