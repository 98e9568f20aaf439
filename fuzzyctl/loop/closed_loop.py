"""One sample of the closed loop, written once as a formula with named signals and parameters.

    plant        x+ = f(x, applied, d; p)      y+ = h(x+, d; p)     d: disturbances, p: uncertain parameters
    sensors      measurement = y + noise, rounded to the resolution              w: those of d that are measured
    controller   command = g(r, measurement, w), with its states in the memory
    actuator     u = the command within the rate limits and the limits, switched by any relay
                 applied = rest + gain * (u after the dead time, the dead band and the backlash + load - rest)

The search runs it in vector lanes, and the proof on sets of cases. `engine` is its independent reference.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.formula import Memory, Number, Program, Value, apply, as_value, clip, most, where
from fuzzyctl.formula.value import is_zero
from fuzzyctl.loop.batch import handed_over
from fuzzyctl.loop.contracts import Controller, Plant, limit_rows, relays_of, split_delay
from fuzzyctl.loop.engine import actuator_of
from fuzzyctl.loop.hardware import relay_rows, resolutions, rest_command
from fuzzyctl.loop.law import Law
from fuzzyctl.loop.named_values import held_inputs
from fuzzyctl.loop.relay import RelaySamples, RelayState, switched
from fuzzyctl.loop.tick import RUN, TAKE_OVER, Handover, Tick, nearest_turn, operate


class Actuator(NamedTuple):
    """Of one input: limits, the command at rest, its most in a sample, the plant's input at rest, and play."""

    low: Number
    high: Number
    rest: Number
    down: Number
    up: Number
    rest_input: Number
    deadband: Number
    backlash: Number


@dataclass(frozen=True, eq=False)
class PlantModel:
    """A plant and its actuators as a formula.

    Attributes
    ----------
    program : from the state, the inputs and the `disturbances` to the next state and its output
    resolutions : for each output
    actuators, relays : a row for each input, with the fields of `Actuator` and of `RelaySamples`
    delay : whole samples of dead time
    periods : of each output, or 0 if it does not wrap
    held : those of the disturbances that are inputs, and so have that dead time too
    """

    program: Program
    resolutions: Array
    actuators: Array
    relays: Array
    delay: int
    periods: tuple[float, ...]
    disturbances: tuple[str, ...] = ()
    held: tuple[str, ...] = ()

    @classmethod
    def of(cls, plant: Plant, program: Program, disturbances: Sequence[str] = ()) -> Self:
        delay = split_delay(plant.delay, plant.dt)[0]
        hardware = resolutions(plant), actuator_of(plant), relay_rows(relays_of(plant), plant.n_inputs, plant.dt)
        periods = tuple(plant.wrap_periods.tolist())
        return cls(program, *hardware, delay, periods, tuple(disturbances), held_inputs(plant))

    @property
    def parameters(self) -> Array:
        """Its own p: the numbers of the sensors, the actuators and the relays, and then those of the program."""
        return np.concatenate([self.resolutions, self.actuators.ravel(), self.relays.ravel(), self.program.numbers])

    def resting_at(self, inputs: Sequence[Number]) -> list[Number]:
        """Its `parameters` with other inputs at rest."""
        p = _Parameters.of(self, self.parameters.tolist())
        found = list(p.resolutions)
        for actuator, rest in zip(p.actuators, map(as_value, inputs), strict=True):
            beyond_play = where(rest > 0, actuator.deadband, where(rest < 0, -actuator.deadband, 0.0))
            found += actuator._replace(rest=rest + beyond_play, rest_input=rest)
        return [*found, *(number for relay in p.relays for number in relay), *p.numbers]

    @property
    def structure(self) -> Hashable:
        """What models have in common that differ only in their `parameters`, and so share one formula."""
        return self.program.shape, self.delay, self.periods


class ControlInputs(NamedTuple):
    """What a controller is given.

    Attributes
    ----------
    r, y, w : the references that it tracks, every measurement, and the measured disturbances by name
    rest : u[-1], which held the plant until the start, for bumpless transfer
    turns : how many samples it has had before this one
    """

    r: Sequence[Value]
    y: Sequence[Value]
    w: Mapping[str, Value]
    rest: Sequence[Number]
    turns: Value


class ControllerModel(NamedTuple):
    """A controller as a formula. `commands` keeps its states in the memory, and need not hold the limits."""

    controller: Controller
    commands: Callable[[Memory, ControlInputs], Sequence[Value]]

    @classmethod
    def of(cls, law: Law, constants: Mapping[str, Number], plant: Plant) -> Self:
        """A law whose constants may be symbols. It takes over from the plant's input at rest, if it can."""

        def commands(memory: Memory, inputs: ControlInputs) -> list[Value]:
            bias = law.rest_command()
            is_placed_here = law.starts_anywhere and np.array_equal(bias, rest_command(plant))
            given = inputs.rest if is_placed_here or handed_over(plant, law) is not None else bias.tolist()
            tick = Tick(constants, memory, inputs.r, inputs.y, inputs.w, law.rule_formula)
            mode = where(inputs.turns <= 0, TAKE_OVER, RUN) if law.integrates else RUN
            return operate(law, law.equations, tick, Handover(mode, given))

        return cls(law, commands)


class Faults(NamedTuple):
    """Timing faults to first order, as the columns of `Signals.faults`; and the least and the most that `late` is."""

    lost: Number = 0.0
    skew: Number = 0.0
    late: Number = 0.0
    quantum: float = 0.0
    command_quantum: float = 0.0
    lateness: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True, kw_only=True)
class CaseInputs:
    """What a case gives the loop. Each is a number, or a symbol that stands for many cases or changes by sample.

    Attributes
    ----------
    x0, y0 : the plant's state at the start, and its output there
    r, noise : for each output
    gain, load : the factor on the plant's inputs; and for each of them, what is added
    d : by name, the model's disturbances and any others that the controller measures
    p : in place of the model's own `parameters`
    """

    x0: Sequence[Number]
    y0: Sequence[Number]
    r: Sequence[Number]
    noise: Sequence[Number]
    gain: Number
    load: Sequence[Number]
    d: Mapping[str, Number] = field(default_factory=dict)
    p: Sequence[Number] | None = None
    faults: Faults = field(default_factory=Faults)


class LoopSignals(NamedTuple):
    """The loop at one sample. `y` is the true output, made continuous where it wraps."""

    x: Sequence[Value]
    r: Sequence[Value]
    y: Sequence[Value]
    u: Sequence[Value]
    applied: Sequence[Value]


class StateMemory(Memory):
    """A memory in which each sample of dead time is a state, as a proof or a Jacobian needs."""

    def delayed(self, value: Value, samples: int, start: Number) -> Value:
        for _ in range(samples):
            value = self.previous(value, start)
        return value


class _Parameters(NamedTuple):
    resolutions: list[Number]
    actuators: list[Actuator]
    relays: list[RelaySamples[Number]]
    numbers: list[Number]

    @classmethod
    def of(cls, model: PlantModel, p: Sequence[Number]) -> Self:
        """From a sequence like the model's `parameters`."""
        rest = iter(p)
        return cls(
            list(islice(rest, model.resolutions.size)),
            [Actuator(*islice(rest, row.size)) for row in model.actuators],
            [RelaySamples(*islice(rest, row.size)) for row in model.relays],
            list(rest),
        )


def _rounded(value: Value, resolution: Number) -> Value:
    if is_zero(resolution):
        return value
    return where(as_value(resolution) > 0, resolution * apply("floor", value / resolution + 0.5), value)


def _is_known_within(value: Number, low: Number, high: Number) -> bool:
    return not any(isinstance(number, Value) for number in (value, low, high)) and bool(low <= value <= high)


def _sent(memory: Memory, command: Value, limits: Sequence[float], actuator: Actuator, faults: Faults) -> Value:
    """A command within the controller's limits, and then the actuator's. Limits that cannot bind are left out."""
    last = memory.state(start=actuator.rest)
    sent = _rounded(where(faults.lost, last, clip(command, *limits)), faults.command_quantum)
    has_rates = any(isinstance(rate, Value) or math.isfinite(rate) for rate in (actuator.down, actuator.up))
    if has_rates:
        sent = clip(sent, last + actuator.down, last + actuator.up)
    reached = [*limits, actuator.rest] if has_rates or not is_zero(faults.lost) else limits
    if faults.command_quantum or not all(_is_known_within(value, actuator.low, actuator.high) for value in reached):
        sent = clip(sent, actuator.low, actuator.high)
    return memory.keep(last, sent)


def _through_relay(
    memory: Memory, command: Value, plants: RelaySamples[Number], controllers: RelaySamples[Number]
) -> Value:
    """Where both have a relay, the plant's levels and the longer times hold."""
    if is_zero(plants.cycle) and is_zero(controllers.cycle):
        return command
    has_own = as_value(plants.cycle) > 0
    relay = RelaySamples(
        off=where(has_own, plants.off, controllers.off),
        on=where(has_own, plants.on, controllers.on),
        cycle=most(plants.cycle, controllers.cycle),
        min_on=most(plants.min_on, controllers.min_on),
        min_off=most(plants.min_off, controllers.min_off),
    )
    states = RelayState(*(memory.state() for _ in RelayState._fields))
    sent, following = switched(command, relay, states)
    for state, value in zip(states, following, strict=True):
        memory.keep(state, value)
    return where(as_value(relay.cycle) > 0, sent, command)


def _after_dead_time(memory: Memory, sent: Value, delay: int, rest: Number, faults: Faults) -> Value:
    """A command that is late by part of a sample is mixed with the one before."""
    least, most_late = faults.lateness
    newer = arriving = memory.delayed(sent, delay + math.floor(least), rest)
    for samples in range(math.floor(least), math.ceil(most_late)):
        older = memory.previous(newer, rest)
        arriving += clip(faults.late - samples, 0.0, 1.0) * (older - newer)
        newer = older
    return arriving


def _commands(memory: Memory, controller: ControllerModel, inputs: ControlInputs, lost: Number) -> Sequence[Value]:
    """Where a sample is lost, the controller's states stay as they are."""
    others = set(memory.following)
    commands = controller.commands(memory, inputs)
    for state in memory.following.keys() - others:
        memory.keep(state, where(lost, state, memory.following[state]))
    return commands


def _applied(memory: Memory, arriving: Value, load: Number, gain: Number, actuator: Actuator) -> Value:
    """The plant's input, from the command that has passed the dead time."""
    position = arriving
    if not is_zero(actuator.deadband):
        position = position - clip(position, -actuator.deadband, actuator.deadband)
    if not is_zero(actuator.backlash):
        last = memory.state(start=actuator.rest_input)
        position = memory.keep(last, clip(last, position - 0.5 * actuator.backlash, position + 0.5 * actuator.backlash))
    return actuator.rest_input + gain * (position + load - actuator.rest_input)


def close_loop(memory: Memory, plant: PlantModel, controller: ControllerModel, case: CaseInputs) -> LoopSignals:
    """Write one sample into `memory`, whose states then carry the loop from each sample to the next."""
    p = _Parameters.of(plant, plant.parameters.tolist() if case.p is None else case.p)
    law = controller.controller
    x = [memory.state(start=value) for value in case.x0]
    y = [memory.state(start=value) for value in case.y0]
    r = [as_value(value) for value in case.r]

    faults = case.faults
    taken = y
    if not is_zero(faults.skew):
        taken = [own + faults.skew * (own - memory.previous(own, y0)) for own, y0 in zip(y, case.y0, strict=True)]
    sensors = zip(taken, case.noise, p.resolutions, strict=True)
    inputs = ControlInputs(
        r=[r[i] for i in law.named_channels.tracked],
        y=[_rounded(output + error, faults.quantum or step) for output, error, step in sensors],
        w={name: as_value(case.d[name]) for name in law.measured},
        rest=[actuator.rest for actuator in p.actuators],
        turns=memory.sample if is_zero(faults.lost) else memory.sample + faults.lost - memory.total(faults.lost),
    )
    commands = _commands(memory, controller, inputs, faults.lost)

    limits = limit_rows(law.limits, len(commands)).tolist()
    limited = [_sent(memory, *channel, faults) for channel in zip(commands, limits, p.actuators, strict=True)]
    own_relays = [RelaySamples[Number](*row) for row in relay_rows(law.relays, len(commands), law.dt).tolist()]
    u = [_through_relay(memory, *channel) for channel in zip(limited, p.relays, own_relays, strict=True)]
    applied = [
        _applied(memory, _after_dead_time(memory, sent, plant.delay, actuator.rest, faults), load, case.gain, actuator)
        for sent, load, actuator in zip(u, case.load, p.actuators, strict=True)
    ]

    d = [
        _arriving(memory, as_value(case.d[name]), plant.delay) if name in plant.held else case.d[name]
        for name in plant.disturbances
    ]
    following = plant.program([*x, *applied, *d], p.numbers)
    for state, value in zip([*x, *y], following, strict=True):
        memory.keep(state, value)
    y = [_unwrapped(memory, *channel) for channel in zip(y, case.y0, plant.periods, strict=True)]
    return LoopSignals(x, r, y, u, applied)


def _arriving(memory: Memory, value: Value, delay: int) -> Value:
    """After a dead time, before which it had its first value."""
    first = memory.total(where(memory.sample <= 0, value, 0.0))
    return memory.delayed(value, delay, first)


def _unwrapped(memory: Memory, output: Value, start: Number, period: float) -> Value:
    if not period:
        return output
    last = memory.state(start=start)
    return memory.keep(last, nearest_turn(output, last, period))
