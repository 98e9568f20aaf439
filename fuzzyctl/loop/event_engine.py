"""The reference engine under timing faults. It plays a schedule of events, and advances the plant to each."""

import math
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices, inlined, inner
from fuzzyctl._views import by_reference
from fuzzyctl.loop.drive import Drive
from fuzzyctl.loop.engine import (
    COLUMN,
    CYCLE,
    OVERFLOW,
    PLACE,
    REST_INPUT,
    ControllerData,
    Now,
    PlantData,
    Rollouts,
    Signals,
    begin,
    call_with_kernels,
    copy_into,
    guarded_step,
    limited,
    memory_for,
    own_row,
    past_play,
    plant_input,
    quantised,
    record_visit,
    round_readings,
    switched,
)
from fuzzyctl.loop.events import (
    ACT,
    ACTION,
    CONTROL,
    INPUTS,
    LIMIT,
    LOAD,
    LOSE,
    RECORD,
    SAMPLE,
    SEND,
    SENSE,
    SLOT,
    TICK,
    TICKS,
    Scheduler,
    TimedCases,
)
from fuzzyctl.loop.kernels import Kernel
from fuzzyctl.loop.status import DIVERGED, DROPPED

_DISCRETE = -1


class _Settings(NamedTuple):
    """Those of a `Timing` that act on signals, and where the plant's kernel reads a span of time, unless _DISCRETE."""

    dt: float
    quantum: float
    command_quantum: float
    points: int
    span_at: int


class _Underway(NamedTuple):
    """What the devices hold. The first three have a row for each slot."""

    readings: Array
    computed: Array
    limited: Array
    sent: Array  # the newest command that has left the controller
    command: Array  # the newest that has passed the limits and any relay
    load: Array


@inlined
def _is_finite(y: Array) -> bool:
    finite = True
    for i in range(y.size):
        finite = finite and abs(y[i]) < OVERFLOW
    return finite


@inlined
def _advance(plant: Kernel, now: Now, ticks: int, settings: _Settings) -> None:
    """Once an output has diverged, all are NaN."""
    if settings.span_at == _DISCRETE:
        n_steps = ticks // TICKS
    else:
        n_steps = 1
        now.p[settings.span_at] = ticks / TICKS * settings.dt
    for _ in range(n_steps):
        plant(now.p, now.x, now.applied, now.y)
    if not _is_finite(now.y):
        for i in range(now.y.size):
            now.y[i] = math.nan


@inlined
def _give_inputs(now: Now, laws: ControllerData, reference: Array, reading: Array, disturbances: Array) -> None:
    first = laws.tracked.size
    for i in range(first):
        now.ry[i] = reference[laws.tracked[i]]
    copy_into(reading, now.ry[first:])
    for i in range(laws.measured.size):
        now.ry[first + reading.size + i] = disturbances[laws.measured[i]]


@inlined
def _limit(now: Now, held: _Underway, process: PlantData, samples: float) -> None:
    """So many `samples` after the last time."""
    for i in range(now.last.size):
        now.last[i] = limited(held.sent[i], now.last[i], samples, process.actuator, i)
        held.command[i] = now.last[i]
        if process.relays[i, CYCLE]:
            held.command[i] = switched(now.last[i], samples, process.relays, now.relays, i)


@inlined
def _push(now: Now, process: PlantData, load: Array, gain: float) -> None:
    for i in range(load.size):
        now.applied[process.actuated[i]] = plant_input(now.positions[i], load[i], gain, process.actuator[i, REST_INPUT])


@inlined
def _route(values: Array, routes: Indices, target: Array) -> None:
    for i in range(len(routes)):
        target[routes[i, PLACE]] = values[routes[i, COLUMN]]


@inner
def _play_case(
    plant: Kernel,
    law: Kernel,
    process: PlantData,
    laws: ControllerData,
    signals: Signals,
    out: Rollouts,
    now: Now,
    held: _Underway,
    settings: _Settings,
    events: Indices,
    order: Indices,
    n: int,
) -> None:
    """Case `n`. `now.applied` holds the plant's inputs at rest."""
    reference = signals.reference[own_row(signals.reference, n)]
    loads = signals.load[own_row(signals.load, n)]
    noise = signals.noise[own_row(signals.noise, n)]
    disturbances = signals.disturbances[own_row(signals.disturbances, n)]
    status = out.status[0, n]
    begin(now, process, laws, n)
    copy_into(now.last, held.sent)
    copy_into(now.last, held.command)
    advanced_to = 0
    limited_at = -TICKS
    n_computed = 0
    for event in order:
        tick = events[event, TICK]
        action = events[event, ACTION]
        k = events[event, SAMPLE]
        slot = events[event, SLOT]
        if (action == SENSE or action >= ACT) and tick > advanced_to and _is_finite(now.y):
            _advance(plant, now, tick - advanced_to, settings)
            advanced_to = tick
        if action == SENSE:
            for i in range(now.y.size):
                held.readings[slot, i] = now.y[i] + noise[own_row(noise, k), i]
            round_readings(held.readings[slot], 0, process.resolutions, settings.quantum)
        elif action == LOSE:
            status[k * settings.points] |= DROPPED
        elif action == CONTROL:
            targets = reference[own_row(reference, k)]
            _give_inputs(now, laws, targets, held.readings[slot], disturbances[own_row(disturbances, k)])
            status[k * settings.points] |= guarded_step(law, laws.parameters[0], now.z, now.ry, now.u, now.guard)
            for i in range(now.u.size):
                held.computed[n_computed, i] = quantised(now.u[i], settings.command_quantum)
            n_computed += 1
        elif action == SEND:
            copy_into(held.computed[slot], held.sent)
        elif action == LIMIT:
            _limit(now, held, process, max(tick - limited_at, 1) / TICKS)
            copy_into(held.command, held.limited[slot])
            limited_at = tick
        elif action == ACT:
            for i in range(now.positions.size):
                now.positions[i] = past_play(held.limited[slot, i], now.positions[i], process.actuator, i)
            _push(now, process, held.load, signals.gain[n])
        elif action == RECORD:
            copy_into(now.y, out.y[0, n, slot])
            copy_into(held.command, out.u[0, n, slot])
            status[slot] |= 0 if _is_finite(now.y) else DIVERGED
            if out.visits.size:
                record_visit(now, out.visits[0, n, slot])
        elif action == LOAD:
            copy_into(loads[k], held.load)
            _push(now, process, held.load, signals.gain[n])
        elif action == INPUTS:
            _route(disturbances[k], process.to_inputs, now.applied)
        else:
            _route(disturbances[k], process.to_parameters, now.p)


def _play(
    plant: Kernel, law: Kernel, process: PlantData, laws: ControllerData, signals: Signals, out: Rollouts, now: Now,
    held: _Underway, settings: _Settings, events: Indices, order: Indices, n: int,
) -> None:  # fmt: skip
    _play_case(
        plant, law, by_reference(process), by_reference(laws), by_reference(signals), by_reference(out),
        by_reference(now), by_reference(held), settings, events, order, n,
    )  # fmt: skip


def run_events(
    drive: Drive,
    law: Kernel,
    process: PlantData,
    laws: ControllerData,
    signals: Signals,
    out: Rollouts,
    timed: TimedCases,
) -> None:
    """Run one law on each case."""
    timing = timed.timing
    n_disturbances = signals.disturbances.shape[1] if signals.disturbances.size else 0
    scheduler = Scheduler(timing, drive.original, signals.n_samples, signals.load.shape[1], n_disturbances)
    signals = signals.contiguous()
    now = memory_for(process, laws)
    n_inputs = now.u.size
    out.status[:] = 0
    for n, seed in enumerate(timed.seeds):
        events, order = scheduler.schedule(seed)
        flow, routes = drive.flow(
            process.states[own_row(process.states, n)][: now.x.size - drive.source.work_size].copy()
        )
        n_slots = events[events[:, ACTION] < RECORD, SLOT].max(initial=0) + 2
        slots = (np.empty((n_slots, width)) for width in (now.y.size, n_inputs, n_inputs))
        held = _Underway(*slots, *np.zeros((3, n_inputs)))
        span_at = flow.span_at if flow else _DISCRETE
        settings = _Settings(float(drive.source.dt), timing.quantum, timing.command_quantum, timing.points, span_at)
        now = now._replace(p=(flow or process).parameters.copy())
        now.applied[:] = drive.source.rest_input()
        arguments = process._replace(to_parameters=routes), laws, signals, out, now, held, settings, events, order, n
        call_with_kernels(_play, flow.kernel if flow else drive.kernel, law, *arguments)
