"""Natural sizes of a control problem, found by probing the plant, so that no gain is set by hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError, ImpossibleTaskError
from fuzzyctl.loop import Limits, Plant, respond
from fuzzyctl.loop.batch import count_samples
from fuzzyctl.loop.contracts import hardware_keys, relays_of
from fuzzyctl.loop.equilibrium import equilibrium, is_at_rest, origin_of
from fuzzyctl.loop.hardware import idealised, input_range, relay_lag, rest_command
from fuzzyctl.task.cases import Kind
from fuzzyctl.task.coupling import Coupling, coupling_of
from fuzzyctl.task.effects import Schedule, early_errors
from fuzzyctl.task.specification import Task

MAX_INPUTS = 6
MAX_OUTPUTS = 8
_TEST_STEPS = (0.05, 0.7)  # of the actuator's reach
_SAME_COMMAND = 1e-6  # of a large one
_UNMOVED = 1e-4  # of a large command or a step
UNEVEN = 1.3  #: From this ratio of the plant's gains along a signal, design tries a schedule on it.
_EVEN = 1.015  # Gains within this ratio count as one.
_JOLT = 0.2  # of a large command
_ANSWER = 2.0  # quick horizons, in which a loop has stopped an error from growing
_NEAR_REST = 0.05  # of the largest error after a start
_SMALL_CHANGE = 0.2  # of a disturbance's largest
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
    signs : for each output and input, 1 if the output ends up rising with it, and -1 if falling
    measured : for each measured disturbance by name, pairs like those of `schedule`
    disturbed : for each disturbance that changes, by name, about the error that it makes before a loop can answer
    excursions : in a task with starts, how far each output gets from its rest before a loop can answer
    weights : those of the task's cost, by name
    quantum : the steps in which the reference of a profile may arrive; 0 without one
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
    schedule: Schedule = ()
    signals: tuple[str, ...] = ("e", "de", "u_prev", "dr")
    coupling: Coupling | None = None
    commands: tuple[float, ...] = ()
    signs: tuple[tuple[float, ...], ...] = ()
    measured: tuple[tuple[str, Schedule], ...] = ()
    disturbed: tuple[tuple[str, float], ...] = ()
    quantum: float = 0.0
    excursions: tuple[float, ...] = ()
    weights: tuple[tuple[str, float], ...] = ()

    def setting(self) -> Setting:
        """The keyword arguments that place a PID or a fuzzy controller in this loop."""
        if self.coupling:
            raise FuzzyctlError("this controller is for one input and one output; tune PID, LinearRule or PDFLC.")
        return {"dt": self.dt, "limits": self.limits, "bias": self.bias, "origin": self.origin}

    @property
    def command_weights(self) -> tuple[float, ...]:
        """The factors that bring each input to the range of `command`."""
        return tuple(self.command / own for own in self.commands)

    @property
    def quick(self) -> tuple[float, float]:
        """The horizon in which a well-tuned loop answers."""
        return _quick(self.horizons)

    @property
    def feedforward(self) -> tuple[float, float]:
        """About the command that a unit of speed takes, and a unit of acceleration.

        A reference that arrives in steps has jolts of acceleration, which must not drive the command to its limit.
        """
        (time, gain) = self.quick
        (long_time, long_gain) = self.horizons[-1]
        bearable = _JOLT * self.command * self.dt**2 / self.quantum if self.quantum else np.inf
        return long_gain * long_time, min(gain * time**2 / 2, bearable)

    def schedule_on(self, signal: str) -> Schedule:
        """That of a measured disturbance; or for any other signal, `schedule`."""
        return dict(self.measured).get(signal, self.schedule)

    def unevenness(self, signal: str) -> float:
        """The plant's largest gain over its least, along `schedule_on` a signal."""
        gains = [gain for _, gain in self.schedule_on(signal)] or [1.0]
        return max(gains) / min(gains)

    @property
    def scheduling_signals(self) -> list[str]:
        """Of the output "y" and the measured disturbances, those on which the gain depends; the strongest first."""
        signals = [signal for signal in ("y", *dict(self.measured)) if self.unevenness(signal) > _EVEN]
        return sorted(signals, key=self.unevenness, reverse=True)

    def operating_points(self, n: int, signal: str = "y") -> tuple[Array, Array]:
        """So many values of a signal, closer together where the plant's gain changes fast; and the gains there."""
        outputs, gains = np.array(self.schedule_on(signal)).T
        distances = np.hypot(np.diff(outputs) / np.ptp(outputs), np.diff(np.log(gains)))
        along = np.append(0, np.cumsum(distances))
        points = np.interp(np.linspace(0, along[-1], n), along, outputs)
        return points, np.interp(points, outputs, gains)


def _quick(horizons: tuple[tuple[float, float], ...]) -> tuple[float, float]:
    return next((pair for pair in horizons if pair[0] >= _QUICK * horizons[0][0]), horizons[-1])


def _errors(
    task: Task, horizons: tuple[tuple[float, float], ...], disturbed: Sequence[float], started: float
) -> tuple[float, float]:
    """The task's steps, or else the errors that its other cases bring about before a loop can answer."""
    if task.steps:
        return task.steps[0], max(task.steps[1], started)
    time, gain = _quick(horizons)
    sizes = [load / gain for load in task.sizes(Kind.UPSET) or ()]
    if task.moves:
        sizes += [task.moves.acceleration * time**2 / 2, task.moves.speed * time]
    if task.followed:
        sizes += [task.followed.most_within(time) / 2, task.followed.most_within(_ANSWER * time)]
    if largest := max(disturbed, default=0.0):
        sizes += [_SMALL_CHANGE * largest, largest]
    if started:
        sizes += [_NEAR_REST * started, started]
    if not sizes and task.starts:
        raise ImpossibleTaskError("no tracked output moves from any of the starts; widen them, or track another.")
    if not sizes:
        raise ImpossibleTaskError(f"the output does not respond to {' or '.join(task.changing)}; add steps or upsets.")
    return min(sizes), max(sizes)


def open_loop(plant: Plant, change: ArrayLike, n_samples: int, gain: float = 1.0, load: ArrayLike = 0.0) -> Array:
    """The change in each output under a constant change in the inputs: (samples, outputs)."""
    u = np.tile(plant.rest_input() + change, (n_samples, 1))
    y = respond(idealised(plant), u, gain=gain, disturbance=load, forgiving=True).reshape(n_samples, -1)
    return y - y[0]


def rooms(plant: Plant) -> Array:
    """How far each input can go down and up from rest: (inputs, 2)."""
    return input_range(plant) - plant.rest_input()[:, None]


def _sign(response: Array) -> float:
    """The way that the output ends up going. For an oscillating or unstable plant, the way of its first big move."""
    finite = response[: np.argmax(np.append(np.abs(response) > 1e100, True))]
    if not finite.any():
        raise FuzzyctlError("the plant's output is not finite as soon as its input moves; check its equations and x0.")
    return float(np.sign(finite[np.argmax(np.abs(finite) >= 0.9 * np.abs(finite).max())]))


def _horizons(sizes: Array, n_samples: int, dt: float) -> tuple[tuple[float, float], ...]:
    """From the size of the response to a unit step, which may end before the run does."""
    size = np.maximum.accumulate(sizes)
    last = len(sizes) - 1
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


class _Reaction(NamedTuple):
    """How a plant answers its inputs.

    Attributes
    ----------
    responses : (samples, outputs, inputs): to a unit step of each input
    signs : (outputs, inputs): the way that each of those ends up going
    """

    responses: Array
    signs: Array


def _step_test(plant: Plant, drift: Array) -> _Reaction:
    """Of a SISO plant, from a small step; or from a large one, if a dead zone or stiction swallows that."""
    reach = max(rooms(plant)[0], key=abs)
    for share in _TEST_STEPS:
        size = share * (reach if np.isfinite(reach) else np.sign(reach) / _TEST_STEPS[0])
        response = np.nan_to_num((open_loop(plant, size, len(drift)) - drift) / size, nan=1e150)
        if response.any():
            return _Reaction(response[..., None], np.array([[_sign(response[:, 0])]]))
    return _Reaction(response[..., None], np.zeros((1, 1)))


def _integrates(plant: Plant, step: float, command: float) -> bool:
    """Whether a SISO plant rests a step away under the same command."""
    found = equilibrium(plant, output=origin_of(plant)[0] + step)
    return found is not None and abs(found[1] - plant.rest_input()[0]) <= _SAME_COMMAND * command


def _check(plant: Plant) -> None:
    for rest, (down, up) in zip(plant.rest_input(), rooms(plant), strict=True):
        if down > 0 or up < 0:
            raise FuzzyctlError(
                f"the plant rests at an input of {rest:g}, outside its limits; give an operating point."
            )
    if plant.n_inputs > MAX_INPUTS or plant.n_outputs > MAX_OUTPUTS:
        raise FuzzyctlError(
            f"design takes at most {MAX_INPUTS} inputs and {MAX_OUTPUTS} outputs, not {plant.n_inputs} and "
            f"{plant.n_outputs}. Split the plant into parts that hardly act on each other."
        )


def probe(plant: Plant, task: Task, variants: Sequence[Plant] = ()) -> Scales:
    """Measure how a plant answers a step of each input, and how it and its `variants` answer the disturbances.

    A SISO search starts from a step test, as a PID's tuning does. A MIMO search starts from the linearisation, since
    it must tell the couplings apart.
    """
    n_samples = count_samples(task.duration, plant.dt)
    _check(plant)
    channels = plant.named_channels.tracking(task.track)
    tracked = list(channels.tracked)
    reach = np.abs(rooms(plant)).max(axis=1)
    drift = open_loop(plant, 0.0, n_samples)
    coupling = None if channels.is_single else coupling_of(plant, task, n_samples, reach)
    reaction = _Reaction(coupling.responses, np.sign(coupling.responses[-1])) if coupling else _step_test(plant, drift)

    sizes = np.abs(reaction.responses[:, tracked])
    slowest = (sizes * (reach / reach.min() if np.isfinite(reach).all() else 1.0)).max(axis=2).min(axis=1)
    if not slowest.any():
        raise _no_response(task)
    lag = relay_lag(relays_of(plant), plant.dt)
    horizons = _horizons(np.append(np.zeros(lag), slowest), n_samples, plant.dt)
    disturbed = early_errors([plant, *variants], task, _ANSWER * _quick(horizons)[0])
    excursions = np.zeros(plant.n_outputs)
    if task.from_start:
        excursions = task.from_start.excursions(plant, round(_ANSWER * _quick(horizons)[0] / plant.dt) + 2)
    errors = _errors(task, horizons, [error for _, error in disturbed], float(excursions[tracked].max()))
    time, gain = horizons[len(horizons) // 2]
    strengths = sizes[: round(time / plant.dt) + 1].max(axis=0)
    shares = (strengths / strengths.max(axis=1, keepdims=True)).max(axis=0)  # A weak input gets large commands.
    commands = np.where(np.isfinite(reach), reach, errors[1] * gain / np.where(shares > 0, shares, 1.0) + task.load)

    if coupling:
        integrates = bool((np.abs(coupling.holding) * errors[1] <= _UNMOVED * commands[:, None]).all())
    else:
        integrates = _integrates(plant, task.directions[0] * errors[1], commands[0])
    others_move = coupling is not None and (np.abs(coupling.resting[list(channels.untracked)]) > _UNMOVED).any()
    drifts = drift.any() and not is_at_rest(plant)
    rests = (variant.rest_input() for variant in variants if task.disturbances)
    rests_vary = any((np.abs(rest - plant.rest_input()) > _SAME_COMMAND * commands).any() for rest in rests)
    has_one_rest = task.kinds == [Kind.START] and not task.setpoints
    leaves_offset = (not has_one_rest and (not integrates or others_move)) or "deadband" in hardware_keys(plant)
    return Scales(
        dt=plant.dt,
        limits=plant.input_limits,
        bias=float(rest_command(plant)[0]),
        origin=origin_of(plant)[tracked[0]],
        sign=1.0 if coupling else float(reaction.signs.item()),
        command=float(commands.min()),
        horizons=horizons,
        needs_integral=bool(_is_disturbed(task) or leaves_offset or drifts or rests_vary),
        integrates=bool(integrates),
        steps=errors,
        kinds=tuple(task.kinds),
        coupling=coupling,
        commands=tuple(commands.tolist()),
        signs=tuple(map(tuple, reaction.signs.tolist())),
        disturbed=disturbed,
        quantum=task.followed.quantum if task.followed else 0.0,
        excursions=tuple(excursions.tolist()) if task.starts else (),
        weights=tuple(task.weights.items()),
    )
