"""The reference engine: a plain loop that calls the plant's and the controller's own step, one case after another.

It shares no equation with `closed_loop`, and so checks it. The same source runs compiled, and as plain Python for
plugins without a kernel. `event_engine` runs the same actuator and sensor in continuous time.
"""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from numba import typeof
from numba.core.types import BaseTuple, Type
from numpy.typing import NDArray

from fuzzyctl._jit import Array, Indices, are_finite, compiled, contiguous, inlined, inner, is_compiled
from fuzzyctl._views import by_reference
from fuzzyctl.loop.contracts import Controller, Plant, by_channel, limit_rows
from fuzzyctl.loop.hardware import rest_command
from fuzzyctl.loop.kernels import KERNEL, Kernel, as_pointer, own_kernel
from fuzzyctl.loop.relay import IS_OFF, IS_ON, NOT_STARTED
from fuzzyctl.loop.status import BAD_COMMAND, BAD_SIGNAL, DIVERGED, DROPPED, LONG_FAILURE
from fuzzyctl.loop.tick import FORCED, MISSED, state_names

Signal = TypeVar("Signal", float, Array)

LOW, HIGH, SAFE, HOLDS, FORCED_AT, MISSED_AT = range(6)  # columns of a controller's guard
_NOWHERE = -1
# An actuator has LOW and HIGH, the command at rest, its most in a sample, the plant's input at rest, and its play.
REST, DOWN, UP, REST_INPUT, DEADBAND, BACKLASH = range(SAFE, SAFE + 6)
OFF, ON, CYCLE, MIN_ON, MIN_OFF = range(5)  # of a relay, as in `RelaySamples`
POSITION, LOCK, START_LOCK, DEBT, DUTY, N_RELAY_STATES = range(6)  # and as in `RelayState`
LOST, SKEW, LATE, QUANTUM, COMMAND_QUANTUM, N_FAULTS = range(6)  # columns of `Signals.faults`
COLUMN, PLACE = range(2)  # of a route: which disturbance, and where it goes
_LONGEST_PERIOD = 64  # samples. Rounding often keeps a loop that is at rest on a short cycle.
OVERFLOW = 1e150  #: Beyond this an output has diverged; its square is still finite.


class Signals(NamedTuple):
    """What drives some cases. Each signal is (cases, samples, channels), with 1 where it is the same for all.

    The reference has a channel for each output. A controller is given only those that it tracks.

    Attributes
    ----------
    gain : for each case, the factor on the plant's input
    faults : (cases, samples, N_FAULTS), or empty for ideal timing. It lets a search feel the event engine's timing.
        A sample is LOST or not, is taken SKEW samples late (along the last change), and its command acts LATE samples
        late (mixing two).
    rest_tolerance : for each case, or empty. A search may cut a run short once every tracked error has long stayed
        below this, and the remaining samples then repeat the last one.
    disturbances : the plant's values that change. One that changes at a sample shows in the output from the next.
    steady_from : for each case, or empty: the sample from which no signal changes. If the loop then comes back to
        exactly a state that it had, the remaining samples are copied.
    """

    n_samples: int
    gain: Array
    reference: Array
    load: Array
    noise: Array
    faults: Array = np.zeros((0, 0, N_FAULTS))
    rest_tolerance: Array = np.zeros(0)
    disturbances: Array = np.zeros((1, 1, 0))
    steady_from: Array = np.zeros(0)

    @classmethod
    def at_rest(cls, n_samples: int, plant: Plant, gain: float = 1.0, load: float | Array = 0.0) -> "Signals":
        """One case with a reference of 0, a constant load on every input, and no noise."""
        still = np.zeros((1, 1, plant.n_outputs))
        return cls(n_samples, np.array([gain]), still, np.full((1, 1, plant.n_inputs), load), still)

    def contiguous(self) -> "Signals":
        """As compiled code takes them."""
        return Signals(int(self.n_samples), *map(contiguous, self[1:]))

    def skipping_repeats(self) -> "Signals":
        """With `steady_from`. That needs a plant and a controller whose kernels depend on their arguments alone."""
        if self.faults.size:
            return self
        first = np.zeros(len(self.gain))
        for signal in (self.reference, self.load, self.noise, self.disturbances):
            if signal.shape[1] > 1:
                differs = (signal != signal[:, -1:]).any(axis=2)
                first = np.maximum(first, differs.any(axis=1) * (signal.shape[1] - differs[:, ::-1].argmax(axis=1)))
        return self._replace(steady_from=first)

    def select(self, cases: slice) -> "Signals":
        """Some of the cases."""
        return Signals(self.n_samples, *(a[cases] if len(a) > 1 else a for a in self[1:]))


class PlantData(NamedTuple):
    """A plant as the loop takes it. `states` and `outputs` have a row for each case's start, or one for all.

    The last three are those of a `Drive`.
    """

    parameters: Array
    states: Array
    outputs: Array
    resolutions: Array
    actuator: Array
    relays: Array
    delay: int
    actuated: Indices
    to_inputs: Indices
    to_parameters: Indices


class ControllerData(NamedTuple):
    """Controllers that share a kernel, a start, a guard and their signals, with parameters for each."""

    parameters: Array
    state: Array
    guard: Array
    tracked: Indices
    measured: Indices  #: columns of the disturbances


class Rollouts(NamedTuple):
    """Results, as (laws, cases, samples, ...). `visits` takes the plant's state and input, or has no columns."""

    y: Array
    u: Array
    status: NDArray[np.uint8]
    visits: Array


class Now(NamedTuple):
    """The loop's values at one sample."""

    p: Array  # the plant's parameters
    x: Array  # its state
    y: Array
    z: Array  # the controller's state
    ry: Array
    u: Array
    applied: Array
    last: Array  # the last commands, before any relay
    positions: Array  # of the actuators, behind their play
    relays: Array  # their states
    guard: Array
    state: Array  # holds all of those that a sample leaves to the next
    earlier: Array  # a copy of it


def guard_of(controller: Controller, given: Array | None = None) -> Array:
    """A row for each command: its limits, its safe value, and the places of the states that learn of a bad sample.

    For a command that HOLDS, each step writes SAFE. Before the first it is the one that was `given`, or 0.
    """
    n = controller.n_commands
    safe = controller.safe_commands
    holds = np.isnan(safe)
    places = controller.state_places if own_kernel(controller) else {}
    forced_at = [places.get(name, _NOWHERE) for name in state_names(controller, FORCED)]
    missed_at = np.full(n, places.get(MISSED, _NOWHERE))
    first = np.where(holds, 0.0 if given is None else given, safe)
    return np.column_stack([limit_rows(controller.limits, n), first, holds, forced_at, missed_at])


def actuator_of(plant: Plant) -> Array:
    """For each input, the columns from LOW to BACKLASH."""
    limits, rates = (limit_rows(pairs, plant.n_inputs) for pairs in (plant.input_limits, plant.rate_limits))
    play = by_channel(plant, "deadband"), by_channel(plant, "backlash")
    return np.column_stack([limits, rest_command(plant), plant.dt * rates, plant.rest_input(), *play])


@inlined
def patience(n_samples: int, delay: int) -> int:
    """For how many samples the error must stay small before a search takes a run to be at rest."""
    return 2 + delay + n_samples // 16


@inlined
def _fall_back(x: Array, u: Array, guard: Array) -> None:
    """Give the safe commands, and tell the controller's state `x` of that."""
    for i in range(u.size):
        u[i] = min(max(guard[i, SAFE], guard[i, LOW]), guard[i, HIGH])
        if guard[i, FORCED_AT] != _NOWHERE:
            x[int(guard[i, FORCED_AT])] = u[i]
    if guard[0, MISSED_AT] != _NOWHERE:
        missed_at = int(guard[0, MISSED_AT])
        x[missed_at] = min(x[missed_at] + 1, LONG_FAILURE)


@inlined
def guarded_step(kernel: Kernel, p: Array, x: Array, ry: Array, u: Array, guard: Array) -> int:
    """One controller step, whose command is always finite and within limits."""
    status = kernel(p, x, ry, u) if are_finite(ry) else BAD_SIGNAL
    for i in range(0 if status == BAD_SIGNAL else u.size):
        if math.isnan(u[i]) or math.isinf(min(max(u[i], guard[i, LOW]), guard[i, HIGH])):
            status |= BAD_COMMAND
            break
    if status & (BAD_SIGNAL | BAD_COMMAND):
        _fall_back(x, u, guard)
    for i in range(u.size):
        command = min(max(u[i], guard[i, LOW]), guard[i, HIGH])
        if guard[i, HOLDS]:
            guard[i, SAFE] = command
        u[i] = command
    return status


@inlined
def copy_into(source: Array, target: Array) -> None:
    for i in range(source.size):
        target[i] = source[i]


@inlined
def own_row(rows: Array, i: int) -> int:
    """The place of row `i`, or of the only one."""
    return min(i, len(rows) - 1)


@inlined
def quantised(value: Signal, quantum: float) -> Signal:
    """To the nearest multiple of a quantum, unless that is 0."""
    return quantum * np.floor(value / quantum + 0.5) if quantum else value


@inlined
def _sense(now: Now, k: int, reference: Array, tracked: Indices, noise: Array, y_out: Array) -> bool:
    """Record the output and give the controller its inputs. Returns whether the output is still finite."""
    n = now.y.size
    finite = True
    for i in range(n):
        finite = finite and abs(now.y[i]) < OVERFLOW
    for i in range(n):
        y_out[k, i] = now.y[i] if finite else math.nan
        now.ry[tracked.size + i] = y_out[k, i] + noise[min(k, len(noise) - 1), i]
    for i in range(tracked.size):
        now.ry[i] = reference[min(k, len(reference) - 1), tracked[i]]
    return finite


@inlined
def _disturb(now: Now, k: int, process: PlantData, measured: Indices, disturbances: Array) -> None:
    """Give the disturbances to the controller and to the plant, whose inputs all have its dead time."""
    present = min(k, len(disturbances) - 1)
    arriving = min(max(k - process.delay, 0), len(disturbances) - 1)
    for i in range(measured.size):
        now.ry[now.ry.size - measured.size + i] = disturbances[present, measured[i]]
    for i in range(len(process.to_inputs)):
        now.applied[process.to_inputs[i, PLACE]] = disturbances[arriving, process.to_inputs[i, COLUMN]]
    for i in range(len(process.to_parameters)):
        now.p[process.to_parameters[i, PLACE]] = disturbances[present, process.to_parameters[i, COLUMN]]


@inlined
def _mistime(now: Now, k: int, first: int, skew: float, y_out: Array) -> None:
    """Take the measurements late. They start at the `first` of the controller's signals."""
    for i in range(now.y.size):
        now.ry[first + i] += skew * (y_out[k, i] - y_out[max(k - 1, 0), i])


@inlined
def round_readings(readings: Array, first: int, resolutions: Array, quantum: float) -> None:
    """In place, from the `first` on. A timing's `quantum` replaces the plant's resolutions."""
    for i in range(resolutions.size):
        readings[first + i] = quantised(readings[first + i], quantum if quantum else resolutions[i])


@inlined
def _is_quiet(now: Now, tracked: Indices, tolerance: float) -> bool:
    quiet = True
    for i in range(tracked.size):
        quiet &= abs(now.ry[i] - now.y[tracked[i]]) < tolerance
    return quiet


@inlined
def _sent(u_out: Array, k: int, i: int, rest: float) -> float:
    """The command of sample `k`, which may lie before the run."""
    return u_out[k, i] if k >= 0 else rest


@inlined
def limited(command: float, last: float, samples: float, actuator: Array, i: int) -> float:
    """What actuator `i` makes of a command, so many `samples` after its `last` one: rate limits, and then limits."""
    reachable = min(max(command, last + samples * actuator[i, DOWN]), last + samples * actuator[i, UP])
    return min(max(reachable, actuator[i, LOW]), actuator[i, HIGH])


@inner
def switched(command: float, samples: float, relays: Array, states: Array, i: int) -> float:
    """What relay `i` sends for a command, so many `samples` after the last one. Its state is updated in place."""
    position = states[i, POSITION]
    lock = max(states[i, LOCK] - samples, 0.0)
    start_lock = max(states[i, START_LOCK] - samples, 0.0)
    debt = states[i, DEBT] + samples * (states[i, DUTY] - (1.0 if position == IS_ON else 0.0))
    duty = min(max((command - relays[i, OFF]) / (relays[i, ON] - relays[i, OFF]), 0.0), 1.0)
    idle = 1 - duty
    swing = max(relays[i, CYCLE] * duty * idle, relays[i, MIN_ON] * idle, relays[i, MIN_OFF] * duty) / 2
    if duty == 0 or idle == 0:
        debt = min(max(debt, -swing), swing)
        wants_on = idle == 0
    elif position == NOT_STARTED:
        wants_on = duty >= idle
    elif position == IS_ON:
        wants_on = debt + duty * max(start_lock, relays[i, MIN_OFF]) - 0.5 > swing
    else:
        wants_on = debt + duty / 2 + max(duty * relays[i, CYCLE] - relays[i, MIN_ON], 0.0) >= swing
    if lock == 0 and wants_on and position != IS_ON and start_lock == 0:
        position = IS_ON
        lock = relays[i, MIN_ON]
        start_lock = relays[i, CYCLE]
    elif lock == 0 and not wants_on and position != IS_OFF:
        position = IS_OFF
        lock = relays[i, MIN_OFF]
    states[i, POSITION] = position
    states[i, LOCK] = lock
    states[i, START_LOCK] = start_lock
    states[i, DEBT] = debt
    states[i, DUTY] = duty
    return relays[i, ON] if position == IS_ON else relays[i, OFF]


@inlined
def past_play(command: float, position: float, actuator: Array, i: int) -> float:
    """Where actuator `i` goes from its last `position`: through the dead band, and then the backlash."""
    if actuator[i, DEADBAND]:
        command = math.copysign(max(abs(command) - actuator[i, DEADBAND], 0.0), command)
    slack = actuator[i, BACKLASH] / 2
    if not slack:
        return command
    return position if abs(command - position) <= slack else command - math.copysign(slack, command - position)


@inlined
def plant_input(arriving: Signal, load: Signal, gain: float, rest: Signal) -> Signal:
    """From the command that has passed the dead time and the play. The gain acts about the input at rest."""
    return rest + gain * (arriving + load - rest)


@inlined
def _arriving(u_out: Array, k: int, late: float, i: int, rest: float) -> float:
    """The command that was sent `late` samples before sample `k`. Between two samples it is a mix of both."""
    whole = int(late)
    newer = _sent(u_out, k - whole, i, rest)
    return newer + (late - whole) * (_sent(u_out, k - whole - 1, i, rest) - newer) if late > whole else newer


@inlined
def _actuate(
    now: Now, k: int, process: PlantData, late: float, gain: float, load: Array, u_out: Array, is_plain: bool
) -> None:
    """Record each command after the limits and any relay. The plant gets it after the dead time and the play."""
    actuator = process.actuator
    for i in range(now.u.size):
        command = limited(now.u[i], now.last[i], 1.0, actuator, i)
        now.last[i] = command
        if not is_plain and process.relays[i, CYCLE]:
            command = switched(command, 1.0, process.relays, now.relays, i)
        u_out[k, i] = command
        if process.delay or late:
            command = _arriving(u_out, k - process.delay, late, i, actuator[i, REST])
        if not is_plain:
            command = past_play(command, now.positions[i], actuator, i)
            now.positions[i] = command
        added = load[min(k, len(load) - 1), i]
        now.applied[process.actuated[i]] = plant_input(command, added, gain, actuator[i, REST_INPUT])


@inlined
def begin(now: Now, process: PlantData, laws: ControllerData, n: int) -> None:
    """Put the loop at the start of case `n`."""
    copy_into(process.states[own_row(process.states, n)], now.x)
    copy_into(process.outputs[own_row(process.outputs, n)], now.y)
    copy_into(laws.state, now.z)
    for i in range(len(now.guard)):
        copy_into(laws.guard[i], now.guard[i])
        now.last[i] = process.actuator[i, REST]
        now.positions[i] = process.actuator[i, REST_INPUT]
        for state in range(N_RELAY_STATES):
            now.relays[i, state] = 0.0


@inlined
def record_visit(now: Now, visit: Array) -> None:
    """The plant's state, and then its inputs."""
    n_states = visit.size - now.applied.size
    copy_into(now.x[:n_states], visit)
    copy_into(now.applied, visit[n_states:])


@inlined
def _has_returned(now: Now, u_out: Array, k: int, period: int, delay: int) -> bool:
    """Whether the state and the commands within the dead time are as they were a `period` ago."""
    for i in range(now.state.size):
        if now.state[i] != now.earlier[i]:
            return False
    for sample in range(k - delay, k):
        for i in range(now.u.size):
            if u_out[sample, i] != u_out[sample - period, i]:
                return False
    return True


@inner
def _repeat(y_out: Array, u_out: Array, visits: Array, status: NDArray[np.uint8], first: int, period: int) -> None:
    """From the sample `first` on, record what happened a `period` before."""
    for k in range(first, len(status)):
        for record in (y_out, u_out, visits):
            for i in range(record.shape[1]):
                record[k, i] = record[k - period, i]
        status[k] = status[k - period]


@inlined
def _run_case(
    plant: Kernel,
    law: Kernel,
    process: PlantData,
    laws: ControllerData,
    signals: Signals,
    out: Rollouts,
    now: Now,
    c: int,
    n: int,
    is_plain: bool,
) -> None:
    """Law `c` on case `n`. A loop that `is_plain` has no extras, which `_has_extras` lists."""
    resolutions = process.resolutions
    measured = laws.measured
    disturbances = signals.disturbances[own_row(signals.disturbances, n)]
    law_p = laws.parameters[c]
    guard = now.guard
    tracked = laws.tracked
    reference = signals.reference[own_row(signals.reference, n)]
    load = signals.load[own_row(signals.load, n)]
    noise = signals.noise[own_row(signals.noise, n)]
    y_out = out.y[c, n]
    u_out = out.u[c, n]
    status = out.status[c, n]
    visits = out.visits[c, n]
    faults = signals.faults
    has_faults = not is_plain and signals.faults.size > 0
    has_resolution = False
    for i in range(0 if is_plain else resolutions.size):
        has_resolution |= resolutions[i] > 0
    rest_tolerance = signals.rest_tolerance[n] if signals.rest_tolerance.size else 0.0
    begin(now, process, laws, n)
    quiet = 0
    next_copy = int(signals.steady_from[n]) + process.delay if signals.steady_from.size else signals.n_samples
    copied_at = signals.n_samples
    for k in range(signals.n_samples):
        if k > copied_at and _has_returned(now, u_out, k, k - copied_at, process.delay):
            _repeat(y_out, u_out, visits, status, k, k - copied_at)
            break
        if k == next_copy:
            copy_into(now.state, now.earlier)
            copied_at = k
            next_copy = k + _LONGEST_PERIOD
        finite = _sense(now, k, reference, tracked, noise, y_out)
        if not is_plain and disturbances.size:
            _disturb(now, k, process, measured, disturbances)
        if has_faults:
            _mistime(now, k, tracked.size, faults[n, k, SKEW], y_out)
        if has_faults or has_resolution:
            round_readings(now.ry, tracked.size, resolutions, faults[n, k, QUANTUM] if has_faults else 0.0)
        if has_faults and faults[n, k, LOST]:
            flags = DROPPED
            copy_into(now.last, now.u)
        else:
            flags = guarded_step(law, law_p, now.z, now.ry, now.u, guard) | (0 if finite else DIVERGED)
        if has_faults:
            for i in range(now.u.size):
                now.u[i] = quantised(now.u[i], faults[n, k, COMMAND_QUANTUM])
        late = faults[n, k, LATE] if has_faults else 0.0
        _actuate(now, k, process, late, signals.gain[n], load, u_out, is_plain)
        status[k] = flags
        if not is_plain and visits.size:
            record_visit(now, visits[k])
        quiet = quiet + 1 if rest_tolerance and _is_quiet(now, tracked, rest_tolerance) else 0
        if quiet > patience(signals.n_samples, process.delay):
            _repeat(y_out, u_out, visits, status, k + 1, 1)
            break
        if finite and k + 1 < signals.n_samples:
            plant(now.p, now.x, now.applied, now.y)


@inlined
def _has_extras(process: PlantData, signals: Signals, out: Rollouts) -> bool:
    """Whether a loop with one input and one output has more than limits and a dead time, or records more."""
    has_play = process.actuator[0, DEADBAND] or process.actuator[0, BACKLASH]
    has_hardware = has_play or process.resolutions[0] or process.relays[0, CYCLE]
    return bool(has_hardware or signals.faults.size or signals.disturbances.size or out.visits.size)


def _run_all(
    plant: Kernel, law: Kernel, process: PlantData, laws: ControllerData, signals: Signals, out: Rollouts, now: Now
) -> None:
    plant_data = by_reference(process)
    law_data = by_reference(laws)
    driving = by_reference(signals)
    results = by_reference(out)
    values = by_reference(now)
    is_single = (values.y.size == 1) & (values.u.size == 1) & (law_data.tracked.size == 1) & (values.ry.size == 2)
    is_plain = is_single & (not _has_extras(plant_data, driving, results))
    for c in range(len(laws.parameters)):
        for n in range(len(signals.gain)):
            if is_plain:  # The compiler then makes a copy without the loops over channels and without the choices.
                _run_case(plant, law, plant_data, law_data, driving, results, values, c, n, True)
            else:
                _run_case(plant, law, plant_data, law_data, driving, results, values, c, n, False)


def _usual_type(value: object) -> Type:
    """With every array contiguous and writable, whichever layout a first example happens to have."""
    if isinstance(value, np.ndarray):
        return typeof(np.zeros((1,) * value.ndim, value.dtype))
    if isinstance(value, tuple):
        return BaseTuple.from_types(tuple(map(_usual_type, value)), type(value))
    return typeof(value)


_entries: dict[Callable[..., None], Callable[..., None]] = {}


def call_with_kernels(function: Callable[..., None], plant: Kernel, law: Kernel, *others: object) -> None:
    """Call a loop: compiled if both kernels are, and as plain Python otherwise.

    One compilation serves every plant and controller, because kernels are passed as function pointers. So the
    `others` must always have the same types, and their arrays be contiguous.
    """
    if not (is_compiled(plant) and is_compiled(law)):
        with np.errstate(all="ignore"):  # Overflow is divergence, which the status reports.
            return function(plant, law, *others)
    if function not in _entries:
        _entries[function] = compiled(function).compile((KERNEL, KERNEL, *map(_usual_type, others)))  # type: ignore[attr-defined]
    return _entries[function](as_pointer(plant), as_pointer(law), *others)


def memory_for(process: PlantData, laws: ControllerData) -> Now:
    """Room for the values of a loop."""
    n_outputs = process.outputs.shape[1]
    n_inputs = len(process.actuator)
    sizes = n_outputs, process.states.shape[1], laws.state.size, n_inputs, n_inputs, n_inputs * N_RELAY_STATES
    cuts = [*accumulate((*sizes, laws.guard.size), initial=0)]
    state = np.empty(cuts[-1])
    y, x, z, last, positions, relays, guard = (state[first:stop] for first, stop in pairwise(cuts))
    return Now(
        p=process.parameters.copy() if process.to_parameters.size else process.parameters,
        x=x,
        y=y,
        z=z,
        ry=np.empty(laws.tracked.size + n_outputs + laws.measured.size),
        u=np.empty(n_inputs),
        applied=np.empty(n_inputs + len(process.to_inputs)),
        last=last,
        positions=positions,
        relays=relays.reshape(n_inputs, N_RELAY_STATES),
        guard=guard.reshape(laws.guard.shape),
        state=state,
        earlier=np.empty_like(state),
    )


def run(plant: Kernel, law: Kernel, process: PlantData, laws: ControllerData, signals: Signals, out: Rollouts) -> None:
    """Run each law on each case."""
    call_with_kernels(_run_all, plant, law, process, laws, signals.contiguous(), out, memory_for(process, laws))
