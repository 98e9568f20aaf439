"""A sample of an FMU in machine code, which calls the unit's C functions. For what is rare it asks a `Session`."""

import math

import numpy as np
from numba.extending import register_jitable

from fuzzyctl._jit import Array, compiled
from fuzzyctl.loop.fmu._native import array_at, call_c, call_python
from fuzzyctl.loop.solver import ERROR, EXPLICIT, SOLUTION, STAGES, STIFFNESS, SUBSTEPS, integrator

# The kernel's parameters. From VALUES on come the held inputs, the unit's parameters, and the actuators at rest.
CONNECT, SPAN, LATE, SHORTEST, N_STEPS, VALUES = range(6)
# What it asks of a session, which answers 1, or 0 if the unit has left the domain of its equations.
RESTART, COMPARE, COMPARE_EVENT, FEEDS_THROUGH, JUMPS, PLANS_EVENT, FAILED = range(7)

_ADDRESSES = ("session", "component", "set_values", "get_values", "set_states", "get_rates", "get_indicators")
_MORE_ADDRESSES = ("complete_step", "do_step", "input_references", "read_references", "places")
_EVENT_ADDRESSES = ("get_states", "enter_event", "update", "leave_event", "event_counts")
#: Arrays of floats. `inputs` are the actuators and then the held inputs, and `point` is a state in the unit's order.
ARRAYS = (
    "values",
    "inputs",
    "last_inputs",
    "point",
    "last_point",
    "event_point",
    "reading",
    "indicators",
    "last_indicators",
    "work",
    "step_flags",
)
_SIZES = ("n_states", "n_actuators", "n_inputs", "n_values", "n_indicators", "n_read")
_SWITCHES = ("is_exchange", "has_discrete_inputs", "may_feed_through", "is_stale", "until_compared", "steps_done")
#: What a session shares with the kernel.
LINK = np.dtype(
    [(name, np.int64) for name in (*_ADDRESSES, *_MORE_ADDRESSES, *_EVENT_ADDRESSES, *ARRAYS, *_SIZES, *_SWITCHES)]
    + [("time", np.float64), ("step_size", np.float64)]
)
N_FLAGS = 4  # that a step reports through pointers
_COMPLETED_EVENT, _ENDED = range(2)
# The same memory as an fmi2EventInfo, in 32-bit words. FMI 3 takes a pointer to each.
_GOES_ON, _TERMINATES, _NEW_NOMINALS, _NEW_STATES, _HAS_NEXT_TIME, _, _NEXT_TIME = range(7)
MOST_EVENT_ITERATIONS = 100
EVENT_KINDS = 4093  # counters, among which events are hashed by the signs of their indicators
_ALWAYS_COMPARED = 8  # times that an event happens. After that, at each power of two.
SAME_STATE = 1e-12
_WARNING, _DISCARD = 1, 2  # statuses
_STAGE_WEIGHTS = np.array([[*weights, *[0.0] * (len(STAGES) - len(weights))] for weights in ((), *STAGES)])
_SOLUTION = np.array(SOLUTION)
_ERROR = np.array(ERROR)
_N_STAGES = len(SOLUTION)
_SUBSTEPS = np.array(SUBSTEPS)
#: Rows of `work`, each as long as the state: the stages, a trial state, and the integrator's own.
WORK_ROWS = _N_STAGES + 1 + 3

Link = np.record


@register_jitable(forceinline=True)
def _floats(address: int, size: int) -> Array:
    return array_at(address, size, np.float64)


@register_jitable
def _ask(link: Link, request: int) -> bool:
    return call_python(link.session, request) != 0


@register_jitable(forceinline=True)
def _is_good(link: Link, status: int) -> bool:
    if status > _DISCARD:
        call_python(link.session, FAILED + status)
    return status <= _WARNING


@register_jitable(forceinline=True)
def _compare_when_due(link: Link) -> None:
    link.until_compared -= 1
    if link.until_compared <= 0:
        _ask(link, COMPARE)


@register_jitable
def _set_inputs(link: Link) -> bool:
    arguments = (link.component, link.input_references, link.n_inputs, link.inputs, link.n_inputs)
    return _is_good(link, call_c(link.set_values, arguments))


@register_jitable
def _set_states(link: Link) -> bool:
    return _is_good(link, call_c(link.set_states, (link.component, link.point, link.n_states)))


@register_jitable
def _get_indicators(link: Link) -> bool:
    arguments = (link.component, link.indicators, link.n_indicators)
    return link.n_indicators == 0 or _is_good(link, call_c(link.get_indicators, arguments))


@register_jitable
def _iterate_event(link: Link) -> bool:
    """As `Instance.handle_event`."""
    info = array_at(link.step_flags, 2 * N_FLAGS, np.int32)
    first = link.step_flags
    size = info.itemsize
    for _ in range(MOST_EVENT_ITERATIONS):
        info[:] = 0
        arguments = (
            link.component,
            first + size * _GOES_ON,
            first + size * _TERMINATES,
            first + size * _NEW_NOMINALS,
            first + size * _NEW_STATES,
            first + size * _HAS_NEXT_TIME,
            first + size * _NEXT_TIME,
        )
        if not _is_good(link, call_c(link.update, arguments)) or info[_TERMINATES]:
            return False
        if not info[_GOES_ON]:
            if info[_HAS_NEXT_TIME]:
                return _ask(link, PLANS_EVENT)
            return _is_good(link, call_c(link.leave_event, (link.component,)))
    return False


@register_jitable
def _event(link: Link) -> bool:
    """Pass through an event at the present state and inputs. Now and then, going back must undo it."""
    link.is_stale = 1
    if not (_set_states(link) and _is_good(link, call_c(link.enter_event, (link.component,))) and _set_inputs(link)):
        return False
    if not (_iterate_event(link) and _get_indicators(link)):
        return False
    if not _is_good(link, call_c(link.get_states, (link.component, link.event_point, link.n_states))):
        return False
    point = _floats(link.point, link.n_states)
    after = _floats(link.event_point, link.n_states)
    for i in range(point.size):
        if abs(after[i] - point[i]) > SAME_STATE * abs(point[i]):
            return _ask(link, JUMPS)
    link.is_stale = 0
    now = _floats(link.indicators, link.n_indicators)
    last = _floats(link.last_indicators, link.n_indicators)
    kind = 0
    for i in range(now.size):
        kind = (4 * kind + 2 * (last[i] > 0) + (now[i] > 0)) % EVENT_KINDS
        last[i] = now[i]
    counts = array_at(link.event_counts, EVENT_KINDS, np.int64)
    counts[kind] += 1
    is_due = counts[kind] <= _ALWAYS_COMPARED or counts[kind] & (counts[kind] - 1) == 0
    return not is_due or _ask(link, COMPARE_EVENT)


@register_jitable
def _write_inputs(link: Link, u: Array) -> bool:
    """Those of the actuators, and the held ones."""
    inputs = _floats(link.inputs, link.n_inputs)
    values = _floats(link.values, link.n_values)
    last_inputs = _floats(link.last_inputs, link.n_inputs)
    is_same = True
    for i in range(link.n_inputs):
        value = u[i] if i < link.n_actuators else values[i - link.n_actuators]
        if not math.isfinite(value):
            link.is_stale = 1
            return False
        is_same &= inputs[i] == value
        last_inputs[i] = inputs[i]
        inputs[i] = value
    if is_same or link.is_stale:  # A restart writes them.
        return True
    if link.has_discrete_inputs:
        return _event(link)
    link.is_stale = not _set_inputs(link)
    return not link.is_stale


@register_jitable
def _read(link: Link) -> bool:
    arguments = (link.component, link.read_references, link.n_read, link.reading, link.n_read)
    return _is_good(link, call_c(link.get_values, arguments))


@register_jitable
def _move_to(link: Link, x: Array) -> bool:
    """Put the unit at a state, and on the branches of its equations that hold there."""
    point = _floats(link.point, x.size)
    places = array_at(link.places, x.size, np.int64)
    for i in range(x.size):
        if not math.isfinite(x[i]):
            return False
    last_point = _floats(link.last_point, x.size)
    for i in range(x.size):
        last_point[places[i]] = point[places[i]]
        point[places[i]] = x[i]
    if link.is_stale:
        return _ask(link, RESTART)
    if not (_set_states(link) and _get_indicators(link)):
        return False
    now = _floats(link.indicators, link.n_indicators)
    last = _floats(link.last_indicators, link.n_indicators)
    for i in range(now.size):
        if (now[i] > 0) != (last[i] > 0):
            return _event(link)
    return True


@register_jitable
def _rate(link: Link, x: Array, rate: Array) -> None:
    """dx/dt, or NaN."""
    is_known = _move_to(link, x) and _is_good(link, call_c(link.get_rates, (link.component, link.reading, x.size)))
    reading = _floats(link.reading, x.size)
    places = array_at(link.places, x.size, np.int64)
    for i in range(x.size):
        rate[i] = reading[places[i]] if is_known else math.nan


@register_jitable
def _explicit_step(link: Link, x: Array, h: float, out: Array) -> None:
    """As `_solver.explicit_step`, whose formulas cannot hold a call."""
    n = x.size
    rows = array_at(link.work, (_N_STAGES + 1, n), np.float64)
    trial = rows[_N_STAGES]
    for stage in range(_N_STAGES):
        for i in range(n):
            change = 0.0
            for earlier in range(stage):
                change += _STAGE_WEIGHTS[stage, earlier] * rows[earlier, i]
            trial[i] = x[i] + change * h
        _rate(link, trial, rows[stage])
    for i in range(n):
        change = error = 0.0
        for stage in range(_N_STAGES):
            change += _SOLUTION[stage] * rows[stage, i]
            error += _ERROR[stage] * rows[stage, i]
        out[i] = x[i] + change * h
        out[n + i] = error * h


@register_jitable(error_model="numpy")
def _jacobian(link: Link, x: Array, h: float, first_rate: Array) -> Array:
    """As in `_solver`."""
    n = x.size
    nudges, beside, base, rate = np.empty((4, n))
    total = 0.0
    for i in range(n):
        nudges[i] = abs(x[i]) + abs(first_rate[i]) * h
        total += nudges[i]
    for i in range(n):
        nudges[i] = 1e-7 * (nudges[i] + 1e-3 * total) + 1e-150
        beside[i] = x[i] + nudges[i]
    _rate(link, beside, base)
    jacobian = np.empty((n, n))
    for j in range(n):
        beside[j] += nudges[j]
        _rate(link, beside, rate)
        beside[j] = x[j] + nudges[j]
        for i in range(n):
            jacobian[i, j] = (rate[i] - base[i]) / nudges[j]
    return jacobian


@register_jitable(error_model="numpy")
def _gain(jacobian: Array, h: float) -> Array:
    """h (I - h J)^-1, by Gauss-Jordan in place. A bad pivot shows as an error, and shortens the step."""
    n = len(jacobian)
    gain = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            gain[i, j] = (1 / h if i == j else 0.0) - jacobian[i, j]
    for i in range(n):
        factor = 1 / gain[i, i]
        gain[i, i] = 1.0
        for k in range(n):
            gain[i, k] *= factor
        for j in range(n):
            factor = gain[j, i]
            if j != i and factor:
                gain[j, i] = 0.0
                for k in range(n):
                    gain[j, k] -= factor * gain[i, k]
    return gain


@register_jitable(error_model="numpy")
def _implicit_step(link: Link, x: Array, h: float, first_rate: Array, jacobian: Array, out: Array) -> None:
    """As `_solver.implicit_step`."""
    n = x.size
    table = np.empty((_SUBSTEPS.size, n))
    rate = np.empty(n)
    for row, count in enumerate(_SUBSTEPS):
        gain = _gain(jacobian, h / count)
        state = table[row]
        for i in range(n):
            state[i] = x[i]
            rate[i] = first_rate[i]
        for substep in range(count):
            if substep:
                _rate(link, state, rate)
            for i in range(n):
                for j in range(n):
                    state[i] += gain[i, j] * rate[j]
        for coarser in range(row - 1, -1, -1):
            for i in range(n):
                finer = table[coarser + 1, i]
                table[coarser, i] = finer + (finer - table[coarser, i]) / (count / _SUBSTEPS[coarser] - 1)
    for i in range(n):
        out[i] = table[0, i]
        out[n + i] = table[0, i] - table[1, i]


@register_jitable
def _attempt(link: Link, method: int, x: Array, u: Array, work: Array) -> None:
    h = work[-1]
    if method == EXPLICIT:
        _explicit_step(link, x, h, work)
        return
    first_rate = np.empty(x.size)
    _rate(link, x, first_rate)
    jacobian = _jacobian(link, x, h, first_rate)
    if method == STIFFNESS:
        largest = 0.0
        for i in range(x.size):
            for j in range(x.size):
                largest = max(largest, abs(jacobian[i, j] * jacobian[j, i]))
        work[0] = math.sqrt(largest)
    else:
        _implicit_step(link, x, h, first_rate, jacobian, work)


_integrate = register_jitable(integrator(_attempt))


@register_jitable
def _flow(link: Link, x: Array, u: Array, time: float, shortest: float) -> bool:
    if not _write_inputs(link, u):
        return False
    work = _floats(link.work, WORK_ROWS * x.size)[(_N_STAGES + 1) * x.size :]
    _integrate(link, x, u, time, shortest, work[: 2 * x.size + 1])
    if not _move_to(link, x):
        return False
    flags = array_at(link.step_flags, N_FLAGS, np.int64)
    flags[_COMPLETED_EVENT] = flags[_ENDED] = 0
    status = call_c(link.complete_step, (link.component, 1, link.step_flags, link.step_flags + flags.itemsize))
    return _is_good(link, status) and not flags[_ENDED] and (not flags[_COMPLETED_EVENT] or _event(link))


@register_jitable
def _exchange(link: Link, p: Array, x: Array, u: Array, y: Array) -> bool:
    """Model exchange. Where part of a sample's dead time needs it, the last input follows the states."""
    own = x[: link.n_states]
    last_input = x[link.n_states :]
    if p[LATE] and not _flow(link, own, last_input, p[LATE], p[SHORTEST]):
        return False
    if not _flow(link, own, u, p[SPAN] - p[LATE], p[SHORTEST]):
        return False
    if link.n_indicators:
        _compare_when_due(link)
    if (link.is_stale and not _move_to(link, own)) or not _read(link):
        return False
    for i in range(last_input.size):
        last_input[i] = u[i]
    reading = _floats(link.reading, y.size)
    for i in range(y.size):
        y[i] = reading[i]
    if link.may_feed_through and _write_inputs(link, p[-u.size :]) and _move_to(link, own) and _read(link):
        for i in range(y.size):
            if abs(reading[i] - y[i]) > 1e-7 * (abs(reading[i]) + abs(y[i])) + 1e-12:
                _ask(link, FEEDS_THROUGH)
    return True


@register_jitable
def _co_simulate(link: Link, p: Array, x: Array, u: Array, y: Array) -> bool:
    """The unit carries on if it is at that state already, and else starts anew from it."""
    point = _floats(link.point, x.size)
    reading = _floats(link.reading, x.size)
    for i in range(x.size):
        if not math.isfinite(x[i]):
            return False
        link.is_stale |= x[i] != reading[i]
        point[i] = x[i]
    link.step_size = p[SPAN] / p[N_STEPS]
    link.steps_done = int(p[N_STEPS])
    carries_on = not link.is_stale
    if not (_write_inputs(link, u) and (carries_on or _ask(link, RESTART))):
        return False
    flags = array_at(link.step_flags, N_FLAGS, np.int64)
    flags[_ENDED] = 0
    size = flags.itemsize
    pointers = (link.step_flags, link.step_flags + size, link.step_flags + 2 * size, link.step_flags + 3 * size)
    link.is_stale = 1
    for _ in range(link.steps_done):
        status = call_c(link.do_step, (link.component, link.time, link.step_size, 1) + pointers)  # noqa: RUF005
        link.time += link.step_size
        if not _is_good(link, status) or flags[_ENDED]:
            return False
    if not _read(link):
        return False
    link.is_stale = 0
    if carries_on:
        _compare_when_due(link)
    places = array_at(link.places, y.size, np.int64)
    for i in range(x.size):
        x[i] = reading[i]
    for i in range(y.size):
        y[i] = reading[places[i]]
    return True


@compiled
def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
    """The scratch memory after the state keeps the address of this thread's link, from a run's first sample on."""
    if x[-1] == 0:
        x[-1] = call_python(int(p[CONNECT]), 0)
    link = array_at(int(x[-1]), 1, LINK)[0]
    values = _floats(link.values, link.n_values)
    n_held = link.n_inputs - link.n_actuators
    for i in range(values.size):
        link.is_stale |= i >= n_held and values[i] != p[VALUES + i]
        values[i] = p[VALUES + i]
    state = x[:-1]
    if not (_exchange(link, p, state, u, y) if link.is_exchange else _co_simulate(link, p, state, u, y)):
        state[:] = math.nan
        y[:] = math.nan
    return 0
