"""How much a loop tolerates at rest: the margins of its linearisation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import Displayed, margin
from fuzzyctl._jit import Array, one_thread
from fuzzyctl.analysis._linear_loop import ON_CIRCLE, LinearLoop
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Sugeno
from fuzzyctl.loop import Controller, FuzzyController, MultiFuzzyController, Plant
from fuzzyctl.loop.batch import check_pair, handed_over
from fuzzyctl.loop.contracts import split_delay
from fuzzyctl.loop.controller_linearisation import (
    Linearisation,
    consequents,
    linearise_controller,
    with_rows,
)
from fuzzyctl.loop.drive import check_disturbance
from fuzzyctl.loop.equilibrium import origin_of
from fuzzyctl.loop.hardware import rest_command
from fuzzyctl.loop.kernels import flows
from fuzzyctl.loop.mimo import resting_value, signal_kind
from fuzzyctl.loop.named_values import value_of
from fuzzyctl.loop.plant_linearisation import LinearisedPlant, first_alike, linearise_plant, plant_system
from fuzzyctl.loop.simulation import ControllerLike, PlantLike, as_pair
from fuzzyctl.loop.state_space import blocks, connected
from fuzzyctl.task.cases import Cases
from fuzzyctl.task.operating_points import Point
from fuzzyctl.task.runs import Bench, still_moves
from fuzzyctl.task.scales import rooms
from fuzzyctl.task.stimuli import StepChange

if TYPE_CHECKING:
    from control import StateSpace

_MOST_STATES = 200  # With more samples of delay than this, part of a sample acts as the lag of whole ones does.
_SMALL_COMMANDS = (0.01, 0.03, 0.1)  # shares of the actuator's reach, at which the linearisation should still hold
_TRIAL_SAMPLES = 1000
_RUNAWAY = 100.0  # times the largest trial step


@dataclass(frozen=True, eq=False, repr=False)
class Margins(Displayed):
    """The loop linearised at rest. This proves stability for small signals only, and only if `smooth`.

    The loop is broken at the plant's input. With several inputs, `disk` is for all of them together. The other figures
    are then the worst of one loop at a time, with the others closed.

    Attributes
    ----------
    status : "stable"; "unstable"; "marginal", with a pole within 1e-7 of the unit circle; or "runs away", if the
        poles are stable but the loop as it runs is not. Unless it is "stable", every margin is NaN.
    poles : of the closed loop
    gain : the factors (lower, upper) on the loop's gain between which it stays stable
    phase, delay : the least extra lag in degrees, and dead time in seconds, that makes it unstable
    disk : the symmetric disk margin, 1 / max |S - 1/2|, which covers gain and phase changing together
    loop_disks : the disk margin at each input alone
    peak_sensitivity : max |S|, with S = 1 / (1 + L)
    smooth : False if the law has a kink at rest, as a Mamdani table has. The figures are then estimates.
    """

    linear: LinearLoop = field(repr=False)
    dt: float = field(repr=False)
    status: str
    smooth: bool
    gain: tuple[float, float] = (math.nan, math.nan)
    phase: float = math.nan
    delay: float = math.nan
    disk: float = math.nan
    peak_sensitivity: float = math.nan
    loop_disks: tuple[float, ...] = ()

    @property
    def stable(self) -> bool:
        """Whether the `status` is "stable", so that the margins are known."""
        return self.status == "stable"

    @property
    def poles(self) -> Array:
        return self.linear.poles

    @property
    def noise_gain(self) -> float:
        """The RMS of the command for white noise of RMS 1 at the sensor."""
        return self.linear.noise_gain if self.stable else math.nan

    @property
    def pole_radius(self) -> float:
        """The size of the largest pole."""
        return float(np.abs(self.poles).max(initial=0))

    @property
    def loop(self) -> "StateSpace":
        """The loop gain L, as a discrete python-control system, for negative feedback."""
        import control

        return control.ss(*blocks(self.linear.open, self.linear.n_inputs), self.dt)

    @property
    def frequencies(self) -> Array:
        """In Hz, for a Bode plot."""
        return self.linear.angles / (2 * np.pi * self.dt)

    @property
    def response(self) -> Array:
        """L at the `frequencies`; with several inputs, a column for each."""
        each = [self.linear.broken_at(i).gains for i in range(self.linear.n_inputs)]
        return each[0] if len(each) == 1 else np.column_stack(each)

    def withdrawn(self) -> "Margins":
        """The same loop without its margins, since it was seen to run away."""
        return Margins(self.linear, self.dt, "runs away", self.smooth) if self.stable else self

    def _headline(self) -> str:
        status = self.status if self.smooth else f"{self.status} (an estimate)"
        if not self.stable:
            return status
        gain = "gain {:.3g} to {:.3g}".format(*self.gain)
        return f"{status}, disk {margin(self.disk)}, {gain}, phase {self.phase:.3g} degrees, delay {self.delay:.3g} s"

    def _table(self) -> dict[str, object]:
        return self.summary()

    def summary(self) -> dict[str, object]:
        """The figures, as plain values."""
        names = (
            "stable",
            "status",
            "gain",
            "phase",
            "delay",
            "disk",
            "loop_disks",
            "peak_sensitivity",
            "smooth",
            "pole_radius",
            "noise_gain",
        )
        return {name: getattr(self, name) for name in names}


def _gain_range(loop: LinearLoop) -> tuple[float, float]:
    # The loop gain is also real at half the sampling rate, and at 0 unless the loop integrates.
    real = [*loop.crossings(np.imag), np.pi]
    if np.abs(loop.open_poles - 1).min(initial=1) > 1e-5:
        real.append(0.0)
    factors = [-1 / value for value in loop.gain(real).real.tolist() if value < 0]
    return max((f for f in factors if f < 1), default=0.0), min((f for f in factors if f >= 1), default=math.inf)


def _true_delay(plant: Plant, nudges: Array, law: Array, estimate: float) -> float:
    """The least extra dead time, at any one input, at which a continuous plant's loop is unstable.

    Part of a sample shifts that input's hold, so that its last command acts until the new one arrives.
    """
    u = plant.rest_input()
    dt = plant.dt
    after = plant.state_after
    x = np.ravel(plant.initial_state())[: after(np.ravel(plant.initial_state()), u, dt).size]
    a, b, c, _ = blocks(plant_system(plant, lambda state, push: after(state, push, dt), x, u, nudges), u.size)

    @cache
    def arriving(place: int, late: float) -> Array:
        """The column of B for a command that comes some seconds into the sample."""
        push = np.diag(nudges)[place]
        return (after(x, u + push, dt - late) - after(x, u - push, dt - late)) / (2 * nudges[place])

    def delayed(delays: Array) -> LinearLoop:
        """With a dead time for each input. Its past commands are states, beyond the samples that all inputs share."""
        splits = [split_delay(delay, dt) for delay in delays.tolist()]
        shared = min(whole for whole, _ in splits)
        starts = np.cumsum([x.size, *(whole - shared + 1 for whole, _ in splits)])
        n = starts[-1]
        system = np.zeros((n + len(c), n + u.size))
        system[: x.size, : x.size] = a
        system[n:, : x.size] = c
        for place, (_, late) in enumerate(splits):
            line = [n + place, *range(starts[place], starts[place + 1])]  # u[k], u[k - 1], ...
            system[line[1:], line[:-1]] = 1.0
            system[: x.size, line[-2]] = arriving(place, late)
            system[: x.size, line[-1]] = b[:, place] - arriving(place, late)
        return LinearLoop(connected(system, u.size), shared, law, u.size)

    def stable(extra: float) -> bool:
        return all(delayed(delays).stable for delays in plant.delay + extra * np.eye(u.size))

    # Aliasing can make some part of a sample worse than a whole one, even where the loop gain never reaches 1.
    trials = np.linspace(0, dt, 9)[1:]
    if estimate < _MOST_STATES * dt:
        trials = np.union1d(trials, np.linspace(0, 1.5 * estimate + dt, 13)[1:])
    first = next((i for i, extra in enumerate(trials) if not stable(extra)), None)
    if first is None:
        return estimate
    low = trials[first - 1] if first else 0.0
    high = trials[first]
    while high - low > 1e-5 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if stable(middle) else (low, middle)
    return float(low)


def _runs_away(plant: Plant, controller: Controller, law: Linearisation, measured: Mapping[str, float]) -> bool:
    """Whether the loop leaves for good after a small step, as it may if the law is not linear or not at rest."""
    resting = controller.unlimited().start(handed_over(plant, controller))
    channels = controller.named_channels
    origin = origin_of(plant)
    command = resting.command([origin[i] for i in channels.tracked], origin, **measured)
    reach = np.abs(rooms(plant)).max(axis=1).min()
    gain = np.abs(blocks(law.matrix, len(origin))[3]).max()
    if (law.is_linear and np.allclose(command, rest_command(plant))) or not gain:
        return False
    if not np.isfinite(reach):
        reach = 1 + np.abs(command - plant.rest_input()).max()
    sizes = np.outer([1, -1], _SMALL_COMMANDS).ravel() * reach / gain
    bench = Bench([plant], track=[plant.named_channels.outputs[i] for i in channels.tracked])
    steps = Cases.of(_TRIAL_SAMPLES, StepChange(), step=sizes, output=channels.tracked[0])
    errors = bench.run(controller, steps).errors
    last = errors[:, -_TRIAL_SAMPLES // 4 :]
    return bool((~(np.abs(last).max(axis=1) < _RUNAWAY * sizes.max()) & still_moves(last)).any())


def _closed(plant: LinearisedPlant, law: Array) -> LinearLoop:
    return LinearLoop(plant.system, plant.delay, law, plant.n_inputs)


def _phase_and_delay(loop: LinearLoop, dt: float) -> tuple[float, float]:
    unity = np.array(loop.crossings(lambda gains: np.abs(gains) - 1))
    if not unity.size:
        return math.inf, math.inf
    lags = np.angle(-loop.gain(unity))
    return float(np.degrees(np.abs(lags).min())), float((lags % (2 * np.pi) / unity * dt).min())


def disk_margins(points: Sequence[Point], controller: Controller) -> list[float]:
    """At each point; 0 where the loop is not stable."""
    feedback = controller.feedback_part
    origins = [point.origin_for(feedback) for point in points]
    sizes = {origin: point.plant.size for origin, point in zip(origins, points, strict=True)}
    laws = {origin: linearise_controller(feedback, origin, size).matrix for origin, size in sizes.items()}
    disks: dict[tuple[int, bytes], float] = {}
    found = []
    for twin, origin in zip(first_alike([point.plant for point in points]), origins, strict=True):
        if (key := (twin, laws[origin].tobytes())) not in disks:
            disks[key] = _closed(points[twin].plant.behind(controller.relays, controller.dt), laws[origin]).disk
        found.append(disks[key])
    return found


def linear_loop_at(point: Point, controller: Controller) -> LinearLoop:
    """The loop whose margin `disk_margins` gives at one point."""
    feedback = controller.feedback_part
    law = linearise_controller(feedback, point.origin_for(feedback), point.plant.size).matrix
    return _closed(point.plant.behind(controller.relays, controller.dt), law)


def rule_margins(points: Sequence[Point], controller: Controller) -> list[float]:
    """For each Takagi-Sugeno rule, the least disk margin that its own linear law has at some points.

    A rule that is chosen by the operating point answers only for the point where it is strongest.
    """
    law = controller.feedback_part.as_law
    system = controller.fuzzy_system
    core = controller.unfiltered
    found = []
    if not (law and isinstance(core, FuzzyController | MultiFuzzyController) and isinstance(system, Sugeno)):
        raise FuzzyctlError("only the rules of a Takagi-Sugeno controller have margins of their own.")
    levels = {}  # what each variable on the operating point reads, at each point
    for i, variable in enumerate(system.inputs):
        signal, gain = (core.signals[i], core.gains[i]) if isinstance(core, FuzzyController) else (variable.name, 1.0)
        if signal in core.measured:
            levels[variable.name] = variable, gain * np.array([point.measured[signal] for point in points])
        elif signal_kind(signal) in ("r", "y"):
            values = [resting_value(core.named_channels, signal, point.origin) for point in points]
            levels[variable.name] = variable, gain * np.array(values)
    for rule in range(system.n_rules):
        strengths = np.ones(len(points))  # A rule with "or", "not" or a hedge answers for every point.
        for clause in system.rules[rule].clauses if system.rules[rule].is_conjunction else ():
            if clause.variable in levels:
                variable, at_points = levels[clause.variable]
                strengths *= variable.sets[clause.term](at_points)
        held = [point for point, strength in zip(points, strengths, strict=True) if strength == strengths.max()]
        matrix = with_rows(law, held[0].origin_for(law), consequents(system, rule))
        found.append(
            min(_closed(held[twin].plant, matrix).disk for twin in set(first_alike([own.plant for own in held])))
        )
    return found


@one_thread()
def margins(plant: PlantLike, controller: ControllerLike, *, dt: float | None = None) -> Margins:
    """Linearise a plant and any controller where the plant rests, and measure the loop.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    controller : a `Controller`, or a linear python-control system that acts on the error
    dt : the sample time in seconds, needed only if plant and controller are both continuous

    Returns
    -------
    The `Margins`: gain as two factors, phase in degrees, delay in seconds, and the disk margin.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> found = margins(control.tf(1, [1, 0]), PID(5.0, dt=0.1))
    >>> round(found.gain[1], 3), round(found.phase)
    (4.0, 76)
    """
    plant, controller = as_pair(plant, controller, dt)
    check_pair(plant, controller)
    resting = linearise_plant(plant).behind(controller.relays, plant.dt)
    measured = {name: value_of(plant, check_disturbance(plant, name)) for name in controller.measured}
    law = linearise_controller(controller, (*origin_of(plant), *measured.values()), resting.size)
    loop = _closed(resting, law.matrix)
    if not loop.stable:
        status = "marginal" if np.abs(loop.poles).max() < 1 + ON_CIRCLE else "unstable"
        return Margins(loop, plant.dt, status, law.smooth)
    if _runs_away(plant, controller, law, measured):
        return Margins(loop, plant.dt, "runs away", law.smooth)
    each = [loop.broken_at(i) for i in range(plant.n_inputs)]
    phase, delay = np.min([_phase_and_delay(one, plant.dt) for one in each], axis=0).tolist()
    has_one_hold = not getattr(plant, "path_delays", ())  # A matrix of dead times shifts it for each output.
    if has_one_hold and flows(plant) and not (resting.sliding or resting.relay_lag) and len(loop.open) <= _MOST_STATES:
        delay = _true_delay(plant, resting.nudges, law.matrix, delay)
    lowers, uppers = zip(*map(_gain_range, each), strict=True)
    return Margins(
        loop,
        plant.dt,
        "stable",
        law.smooth,
        gain=(max(lowers), min(uppers)),
        phase=phase,
        delay=delay,
        disk=loop.disk,
        peak_sensitivity=max(float(np.abs(1 / (1 + one.gains)).max()) for one in each),
        loop_disks=tuple(one.own_disk for one in each),
    )
