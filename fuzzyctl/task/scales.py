"""Natural sizes of a control problem, found by probing the plant, so that no gain is set by hand."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError, ImpossibleTaskError
from fuzzyctl.loop import Limits, Plant, limit_rows, respond
from fuzzyctl.loop.batch import count_samples
from fuzzyctl.loop.equilibrium import equilibrium
from fuzzyctl.task.cases import Kind
from fuzzyctl.task.coupling import Coupling, coupling_of
from fuzzyctl.task.specification import Task

MAX_INPUTS, MAX_OUTPUTS = 6, 8
_UNMOVED = 1e-4  # of a large command or a step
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
    kinds : of the task's cases
    schedule : over the task's set-points, pairs (output, the plant's gain there over that at `origin`)
    signals : what a law may read, by the names that `FuzzyController` gives them
    coupling : with several sensors or actuators, how they act on each other. The fields above are then those of the
        first input and the first tracked output, and `command` is that of the input with the least range.
    commands : the size of a large command of each input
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
    coupling: Coupling | None = None
    commands: tuple[float, ...] = ()

    def setting(self) -> Setting:
        """The keyword arguments that place a PID or a fuzzy controller in this loop."""
        if self.coupling:
            raise FuzzyctlError("this controller is for one input and one output; tune PID, LinearRule or PDFLC.")
        return {"dt": self.dt, "limits": self.limits, "bias": self.bias, "origin": self.origin}

    @property
    def command_weights(self) -> tuple[float, ...]:
        """The factors that bring each input to the range of `command`."""
        return tuple(self.command / own for own in self.commands or (self.command,))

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
    sizes = [load / gain for load in task.sizes(Kind.UPSET) or ()]
    if task.moves:
        sizes += [task.moves.acceleration * time**2 / 2, task.moves.speed * time]
    return min(sizes), max(sizes)


def open_loop(plant: Plant, commands: Iterable[float], n_samples: int, gain: float = 1.0, load: float = 0.0) -> Array:
    """The change in output under each constant change in input: (commands, samples)."""
    inputs = (np.full(n_samples, plant.rest_input()[0] + command) for command in commands)
    y = np.array([respond(plant, u, gain=gain, disturbance=load, forgiving=True) for u in inputs])
    return y - y[:, :1]


def rooms(plant: Plant) -> Array:
    """How far each command can go down and up from rest: (inputs, 2)."""
    return limit_rows(plant.input_limits, plant.n_inputs) - plant.rest_input()[:, None]


def room(plant: Plant) -> Array:
    """The same for the only command."""
    return rooms(plant)[0]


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


def _horizons(sizes: Array, n_samples: int, dt: float) -> tuple[tuple[float, float], ...]:
    """From the size of the response to a unit step, which may end before the run does."""
    size, last = np.maximum.accumulate(sizes), len(sizes) - 1
    first = int(np.argmax(size > 1e-12 * size[min(last, int(np.argmax(size > 0)) + 20)]))
    samples = np.unique(np.geomspace(first, max(min(n_samples // 4, last), first), 10).round().astype(int))
    return tuple((float(k * dt), float(1 / size[k])) for k in samples)


def _is_disturbed(task: Task) -> bool:
    """Whether a loop without integral action would be left with an error, even on a plant that integrates."""
    return bool(task.load or {Kind.UPSET, Kind.MOVE} & set(task.kinds))


def _no_response(task: Task) -> ImpossibleTaskError:
    return ImpossibleTaskError(
        f"the plant's output does not respond to its input within the task's duration ({task.duration:g} s). "
        "Check the plant and its delay, or lengthen the duration."
    )


def _probe_several(plant: Plant, task: Task, n_samples: int) -> Scales:
    if plant.n_inputs > MAX_INPUTS or plant.n_outputs > MAX_OUTPUTS:
        raise FuzzyctlError(
            f"design takes at most {MAX_INPUTS} inputs and {MAX_OUTPUTS} outputs, not {plant.n_inputs} and "
            f"{plant.n_outputs}. Split the plant into parts that hardly act on each other."
        )
    reach = np.abs(rooms(plant)).max(axis=1)
    coupling = coupling_of(plant, task, n_samples, reach)
    channels, weights = coupling.channels, reach / reach.min() if np.isfinite(reach).all() else 1.0
    slowest = (np.abs(coupling.responses[:, list(channels.tracked)]) * weights).max(axis=2).min(axis=1)
    if not slowest.any():
        raise _no_response(task)
    horizons = _horizons(slowest, n_samples, plant.dt)
    errors = _errors(task, horizons)
    time, gain = horizons[len(horizons) // 2]
    strengths = np.abs(coupling.responses[: round(time / plant.dt) + 1, list(channels.tracked)]).max(axis=0)
    shares = (strengths / strengths.max(axis=1, keepdims=True)).max(
        axis=0
    )  # An input that is weak gets large commands.
    commands = np.where(np.isfinite(reach), reach, errors[1] * gain / np.where(shares > 0, shares, 1.0) + task.load)
    integrates = bool((np.abs(coupling.holding) * errors[1] <= _UNMOVED * commands[:, None]).all())
    others_move = (np.abs(coupling.resting[list(channels.untracked)]) > _UNMOVED).any()
    start = np.ravel(plant.initial_state())
    drifts = not np.allclose(np.ravel(plant.step(start.copy(), plant.rest_input())), start, rtol=1e-9, atol=1e-12)
    return Scales(
        plant.dt,
        plant.input_limits,
        coupling.setting["bias"][0],
        coupling.setting["origin"][channels.tracked[0]],
        1.0,
        float(commands.min()),
        horizons,
        needs_integral=bool(_is_disturbed(task) or not integrates or others_move or drifts),
        integrates=integrates,
        steps=errors,
        kinds=tuple(task.kinds),
        coupling=coupling,
        commands=tuple(commands.tolist()),
    )


def probe(plant: Plant, task: Task) -> Scales:
    """Measure the plant's response to a small step of its input."""
    n = count_samples(task.duration, plant.dt)
    for rest, (down, up) in zip(plant.rest_input(), rooms(plant), strict=True):
        if down > 0 or up < 0:
            raise FuzzyctlError(
                f"the plant rests at an input of {rest:g}, outside its limits; give an operating point."
            )
    if not plant.named_channels.is_single:
        return _probe_several(plant, task, n)
    bias, reaches = float(plant.rest_input()[0]), room(plant)
    reach = float(reaches[np.argmax(np.abs(reaches))])
    nudge = 0.05 * reach if np.isfinite(reach) else float(np.sign(reach))
    for _ in range(2):  # A dead zone or stiction swallows a small step.
        drift, pushed = open_loop(plant, [0.0, nudge], n)
        response, nudge = np.nan_to_num((pushed - drift) / nudge, nan=1e150), 14 * nudge
        if response.any():
            break
    else:
        raise _no_response(task)
    horizons = _horizons(np.abs(response), n, plant.dt)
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
        needs_integral=bool(_is_disturbed(task) or not integrates or drift.any()),
        integrates=integrates,
        steps=errors,
        kinds=tuple(task.kinds),
    )
