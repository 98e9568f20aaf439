"""Controllers linearised at rest: exactly where they are a formula, and else by central differences.

Rules often have a kink at rest, where `min` and `max` change sides. Their gain is then the mean of the two slopes along
each of their own inputs, and the chain rule does the rest. Slopes along the controller's states alone would not do:
y and its last value would get gains from different sides of the kink, which loses the gain on a steady error.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np
from numba import typeof

from fuzzyctl._jit import Array, allocating, compiled, contiguous, is_compiled
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Memory, Number, Program, Value, as_value, jacobian, symbols, total
from fuzzyctl.formula.program import substituted
from fuzzyctl.fuzzy import FuzzySystem, Sugeno
from fuzzyctl.fuzzy.symbolic import NoFormulaError, outputs
from fuzzyctl.loop._drift import differenced_gains
from fuzzyctl.loop.contracts import Controller
from fuzzyctl.loop.kernels import KERNEL, Kernel, as_pointer, controller_kernel, start_state
from fuzzyctl.loop.law import Law
from fuzzyctl.loop.state_space import MAX_STATES, connected
from fuzzyctl.loop.tick import Consult, Tick

T = TypeVar("T")
Origin = tuple[float, ...]  #: where a loop rests: its outputs, and then the controller's measured disturbances

_WARM_UP = 3  # samples, which pass any special case of the first one
NUDGE = 1e-7  # of the range of an input of the rules: the step of a difference
_ASIDE = 1e-11  # of the same: where a one-sided derivative is taken
_HELD = 64  # samples, at most, for which a change is held
_KINK = 1e-5  # Slopes that miss by a smaller share do so by rounding.
_AGREE = 1e-3


def _references(controller: Controller, origin: Sequence[T]) -> list[T]:
    return [origin[i] for i in controller.named_channels.tracked]


def _split(controller: Controller, origin: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
    """The outputs, and the measured disturbances."""
    return origin[: controller.n_measurements], origin[controller.n_measurements :]


def _by_name(controller: Controller, measured: Sequence[Number]) -> dict[str, Value]:
    return dict(zip(controller.measured, map(as_value, measured), strict=True))


def _law_system(
    law: Law,
    constants: Mapping[str, Number],
    origin: Sequence[Number],
    consult: Consult,
    inputs: Sequence[Value],
    *,
    from_references: bool,
) -> tuple[list[list[Value]], list[Value]]:
    """The rows, and the states. The system's inputs are y, or `from_references` r, y and the measured disturbances."""
    memory = Memory()
    resting_y, resting_w = _split(law, origin)
    y = symbols(len(resting_y))
    w = _by_name(law, symbols(len(resting_w)) if from_references else resting_w)
    resting_r = _references(law, origin)
    r = symbols(len(resting_r)) if from_references else [*map(as_value, resting_r)]
    signals = [*r, *y, *w.values()] if from_references else y
    resting_signals = [*resting_r, *origin] if from_references else resting_y
    commands = law.equations(Tick({**constants, "LOW": -np.inf, "HIGH": np.inf}, memory, r, y, w, consult))
    states = memory.used_by(commands)
    following = [memory.following[state] for state in states]
    given = [*inputs, *states, *signals]
    at_rest = Program.of(given, following)([*inputs, *[0.0] * len(states), *resting_signals])
    entries = [entry for row in jacobian([*following, *commands], [*states, *signals]) for entry in row]
    values = Program.of(given, entries)([*inputs, *at_rest, *resting_signals])
    width = len(states) + len(signals)
    return [values[first : first + width] for first in range(0, len(values), width)], states


def law_system(
    law: Law, constants: Mapping[str, Number], origin: Sequence[Number], consult: Consult, inputs: Sequence[Value] = ()
) -> list[list[Value]]:
    """The rows of a law's system at r = y = `origin`, without its limits, as formulas of some `inputs`."""
    return _law_system(law, constants, origin, consult, inputs, from_references=False)[0]


def linear_rules(gains: Array | Sequence[Sequence[Number]], offsets: Array | Sequence[Number] = ()) -> Consult:
    """Stands in for a law's rules, with a row of gains and perhaps an offset for each of their outputs."""
    rows = np.array(gains, dtype=object)

    def consult(rule_inputs: Sequence[Value]) -> list[Value]:
        sums = (total(x * gain for gain, x in zip(row, rule_inputs, strict=True)) for row in rows)
        return [as_value(value + offset) for value, offset in zip_longest(sums, offsets, fillvalue=0.0)]

    return consult


def consequents(system: Sugeno, rule: int) -> Array:
    """A rule's row for each output: its coefficients, and then its offset."""
    terms = {clause.variable: clause.term for clause in system.rules[rule].conclusions}
    n = len(system.inputs)
    return np.array(
        [v.consequents[terms[v.name]].row(n) if v.name in terms else np.zeros(n + 1) for v in system.outputs]
    )


class Linearisation(NamedTuple):
    """A linear model.

    Attributes
    ----------
    is_linear : whether what it stands for is known to be linear near rest
    smooth : whether it also holds between the axes, as it does at no kink
    """

    matrix: Array
    is_linear: bool
    smooth: bool


def _predicts(function: Callable[[Array], Array], z: Array, steps: Array, matrix: Array) -> bool:
    changes = steps * np.random.default_rng(0).uniform(-1, 1, (12, z.size))
    errors = np.array([function(z + change) - function(z) - matrix @ change for change in changes])
    return bool((np.abs(errors) <= _AGREE * np.abs(matrix) @ steps).all())


def _spans(system: FuzzySystem) -> Array:
    return np.ptp([variable.range for variable in system.inputs], axis=1)


def _exact_gains(rules: Consult, x: Sequence[Value], system: FuzzySystem) -> list[list[Value]]:
    """The Jacobian at `x` of rules that are a formula. The ranges of a `system` like them give the scale."""
    columns = []
    for i, aside in enumerate(_ASIDE * _spans(system)):
        (distance,) = symbols(1)
        slopes = [slope for (slope,) in jacobian(rules([*x[:i], x[i] + distance, *x[i + 1 :]]), [distance])]
        above, below = (substituted(slopes, {distance: side}) for side in (aside, -aside))
        columns.append([0.5 * (a + b) for a, b in zip(above, below, strict=True)])
    return [list(row) for row in zip(*columns, strict=True)]


@lru_cache(maxsize=16)
def _gains_of(system: FuzzySystem, silent: tuple[int, ...]) -> Program:
    """From a point at which some rules do not fire to the entries of the system's Jacobian there."""
    x = symbols(len(system.inputs))
    rows = _exact_gains(partial(outputs, system, weights=dict.fromkeys(silent, 0.0)), x, system)
    return Program.of(x, [entry for row in rows for entry in row])


@lru_cache(maxsize=64)
def _tangent_plane(system: FuzzySystem, point: tuple[float, ...], exactly: bool = True) -> Linearisation:
    """The rows (coefficients, offset) of the plane that touches a fuzzy system."""
    x = np.array(point)
    steps = NUDGE * _spans(system)
    around = np.vstack([x + np.diag(steps), x - np.diag(steps), x])
    fires = system.firing_strengths(around).any(axis=0)
    values = np.nan_to_num(system.where_fired(around))
    if isinstance(system, Sugeno) and fires.sum() == 1:
        rows = consequents(system, int(fires.argmax()))
        if np.allclose(around @ rows[:, :-1].T + rows[:, -1], values, rtol=1e-9, atol=0):
            return Linearisation(rows, is_linear=True, smooth=True)
    (gains,) = differenced_gains(system, x[None], steps[None])
    with suppress(NoFormulaError, OverflowError):
        silent = tuple(np.flatnonzero(~fires).tolist())
        exact = _numbers([_gains_of(system, silent)(point)]).reshape(gains.shape) if exactly else gains
        # Where the rules jump, only the differences show how steep they are.
        if (np.abs(exact - gains) * steps <= _AGREE * np.abs(gains) @ steps[:, None]).all():
            gains = exact
    # The kink of a Mamdani table or of a type reduction can be too slight to detect, so none counts as smooth.
    smooth = isinstance(system, Sugeno) and _predicts(lambda z: system.where_fired(z)[0], x, steps, gains)
    return Linearisation(np.column_stack([gains, values[-1] - gains @ x]), is_linear=False, smooth=smooth)


def _resting_inputs(law: Law, constants: Mapping[str, Number], origin: Sequence[Number]) -> list[Value]:
    """What a law gives its rules at r = y = `origin`."""
    memory = Memory()
    y, measured = _split(law, [*map(as_value, origin)])
    rule_inputs: list[Value] = []

    def consult(values: Sequence[Value]) -> list[Value]:
        rule_inputs.extend(values)
        return [as_value(0.0)] * (law.inner.n_rule_outputs if law.inner else 0)

    law.equations(Tick(constants, memory, _references(law, y), y, _by_name(law, measured), consult))
    return substituted(rule_inputs, dict.fromkeys(memory.starts, 0.0))


def tangent_rules(law: Law, constants: Mapping[str, Number], origin: Sequence[Number], rules: Consult) -> Consult:
    """The plane that touches some `rules` at rest. They are like the law's own, but may depend on its `constants`."""
    assert law.fuzzy_system is not None
    x = _resting_inputs(law, constants, origin)
    gains = _exact_gains(rules, x, law.fuzzy_system)
    return linear_rules(gains, [value - linear for value, linear in zip(rules(x), linear_rules(gains)(x), strict=True)])


def _constants(law: Law) -> dict[str, float]:
    return {name: float(value) for name, value in law.constants().items()}


def _numbers(rows: Sequence[Sequence[Value]]) -> Array:
    return np.array([[entry.number for entry in row] for row in rows])


class _AtRest:
    """A law at any rest. A task may have hundreds, so its equations are traced and differentiated only once."""

    def __init__(self, law: Law) -> None:
        self.law = law
        self._constants = _constants(law)
        self._origin = symbols(law.n_measurements + len(law.measured))
        self._systems = cache(self._traced_system)

    @cached_property
    def rule_inputs(self) -> Program:
        """From the origin."""
        return Program.of(self._origin, _resting_inputs(self.law, self._constants, self._origin))

    def _traced_system(self, shape: tuple[int, ...]) -> tuple[Program, int]:
        """From the origin and a plane of some shape to the entries; and how many rows those make."""
        plane = np.array(symbols(math.prod(shape)), dtype=object).reshape(shape)
        inputs = [*self._origin, *plane.ravel()]
        rows = law_system(self.law, self._constants, self._origin, linear_rules(plane[:, :-1], plane[:, -1]), inputs)
        return Program.of(inputs, [entry for row in rows for entry in row]), len(rows)

    def system(self, origin: Origin, plane: Array) -> Array:
        """With one plane in place of the rules."""
        program, n_rows = self._systems(plane.shape)
        return _numbers([program([*origin, *plane.ravel().tolist()])]).reshape(n_rows, -1)


_recent: deque[_AtRest] = deque(maxlen=8)


def _at_any_rest(law: Law) -> _AtRest:
    for known in list(_recent):
        if known.law is law:
            return known
    _recent.append(fresh := _AtRest(law))
    return fresh


def resting_inputs(law: Law, origin: Origin) -> Array:
    """The inputs of a law's rules at r = y = `origin`."""
    return np.array([value.number for value in _resting_inputs(law, _constants(law), origin)])


def resting_rules(law: Law, origin: Origin, *, exactly: bool = True) -> Linearisation:
    """The plane of a law's fuzzy system at r = y = `origin`. It has no rows if the law has no rules."""
    if law.fuzzy_system is None or law.inner is None:
        return Linearisation(np.zeros((0, 1)), is_linear=True, smooth=True)
    x = _at_any_rest(law).rule_inputs(origin)
    return _tangent_plane(law.fuzzy_system, tuple(value.number for value in x), exactly)


def with_rows(law: Law, origin: Origin, rows: Array) -> Array:
    """The system of a law whose rules are replaced by one plane."""
    return connected(_at_any_rest(law).system(origin, rows), law.n_measurements)


class _Rest(NamedTuple):
    """Where a kernel is linearised: its signals, a small change in y, and room for u."""

    r: Array
    y: Array
    w: Array
    size: float
    u: Array

    @classmethod
    def of(cls, controller: Controller, origin: Origin, size: float) -> "_Rest":
        signals = _references(controller, origin), *_split(controller, origin)
        r, y, w = (np.array(values, dtype=np.float64) for values in signals)
        return cls(r, y, w, float(size), np.zeros(controller.n_commands))


@allocating
def _advanced(kernel: Kernel, p: Array, memory: Array, z: Array, rest: _Rest) -> Array:
    """From (state, y) to (next state, u). `memory` is the kernel's, with its scratch space."""
    n = z.size - rest.y.size
    for i in range(n):
        memory[i] = z[i]
    kernel(p, memory, np.append(np.append(rest.r, z[n:]), rest.w), rest.u)
    return np.append(memory[:n], rest.u)


@allocating
def _at_rest(kernel: Kernel, p: Array, start: Array, n: int, rest: _Rest) -> tuple[Array, Array]:
    """(state, y) at rest, and for each about as much as a small change in an output moves it."""
    memory = start.copy()
    z = np.append(start[:n], rest.y)
    reach = np.zeros(n + rest.y.size)
    for _ in range(_WARM_UP):
        z = np.append(_advanced(kernel, p, memory, z, rest)[:n], rest.y)
    for output in range(rest.y.size):
        moved = z
        y = rest.y.copy()
        y[output] += rest.size
        for _ in range(_WARM_UP):
            moved = _advanced(kernel, p, memory, np.append(moved[:n], y), rest)
            for i in range(n):
                reach[i] = max(reach[i], abs(moved[i] - z[i]))
        reach[n + output] = rest.size
    for i in range(n):
        reach[i] = reach[i] if reach[i] > 0 else 1e-3 * rest.size
    return z, reach


@allocating
def _held_move(kernel: Kernel, p: Array, memory: Array, z: Array, reach: Array, output: int, rest: _Rest) -> Array:
    """How far (state, y) has moved once a small change in one output has been held, until any derivative fades."""
    n = z.size - rest.y.size
    still = z.copy()
    moved = z.copy()
    moved[n + output] += rest.size
    for _ in range(_HELD):
        for point in (still, moved):
            following = _advanced(kernel, p, memory, point, rest)
            for i in range(n):
                point[i] = following[i]
        if (np.abs(moved - still) > _HELD * reach).any():
            break
    return moved - still


@allocating
def _rise(kernel: Kernel, p: Array, memory: Array, z: Array, move: Array, rest: _Rest) -> Array:
    return 0.5 * (_advanced(kernel, p, memory, z + move, rest) - _advanced(kernel, p, memory, z - move, rest))


def _differences(kernel: Kernel, rows: Array, start: Array, rest: _Rest, systems: Array) -> None:
    """At a kink, the slopes along the axes miss the response to a held change. That then sets the gain on y."""
    n = systems.shape[2] - rest.y.size
    for c in range(len(rows)):
        z, reach = _at_rest(kernel, rows[c], start, n, rest)
        memory = start.copy()
        for j in range(z.size):
            move = np.zeros(z.size)
            move[j] = reach[j]
            rise = _rise(kernel, rows[c], memory, z, move, rest)
            for i in range(rise.size):
                systems[c, i, j] = rise[i] / reach[j]
        for output in range(rest.y.size):
            move = _held_move(kernel, rows[c], memory, z, reach, output, rest)
            rise = _rise(kernel, rows[c], memory, z, move, rest)
            for i in range(rise.size):
                terms = systems[c, i] * move
                if abs(rise[i] - terms.sum()) > _KINK * np.abs(terms).sum() > 0:
                    systems[c, i, n + output] += (rise[i] - terms.sum()) / rest.size


@cache
def _compiled_differences() -> Callable[..., None]:
    vector = np.zeros(1)
    examples = np.zeros((1, 1)), vector, _Rest(vector, vector, vector, 0.0, vector), np.zeros((1, 1, 1))
    return compiled(_differences).compile((KERNEL, *map(typeof, examples)))  # type: ignore[attr-defined]


def _kernel_systems(like: Controller, rows: Array, rest: _Rest) -> Array:
    n = np.size(like.initial_state())
    kernel = controller_kernel(like)
    if n > MAX_STATES:
        raise FuzzyctlError(f"the loop has over {MAX_STATES} states, too many to linearise.")
    systems = np.empty((len(rows), n + like.n_commands, n + rest.y.size))
    arguments = contiguous(rows), start_state(like), rest, systems
    if is_compiled(kernel):
        _compiled_differences()(as_pointer(kernel), *arguments)
    else:
        _differences(kernel, *arguments)
    return systems


def kernel_systems(like: Controller, rows: Array, origin: Origin, size: float) -> Array:
    """The system of each row of kernel parameters, for controllers like the given one. `size` is small in y."""
    return _kernel_systems(like, rows, _Rest.of(like, origin, size))


def linearise_controller(controller: Controller, origin: Origin, size: float, *, exactly: bool = True) -> Linearisation:
    """From y to u at r = y = `origin`. The limits are taken away, so that a loop that rests on one is not open.

    Unless `exactly`, the slopes of rules are left as differences, which agree to 0.1% and need no formula written.
    """
    if isinstance(controller, Law) and controller.has_equations:
        rules = resting_rules(controller, origin, exactly=exactly)
        return rules._replace(matrix=with_rows(controller, origin, rules.matrix))
    free = controller.unlimited()
    kernel = controller_kernel(free)
    p = np.array(free.parameters(), dtype=np.float64)
    start = start_state(free)
    system = kernel_systems(free, p[None], origin, size)[0]
    rest = _Rest.of(free, origin, size)
    n = len(system) - free.n_commands
    z, steps = _at_rest(kernel, p, start, n, rest)
    smooth = _predicts(lambda point: _advanced(kernel, p, start, point, rest)[n:], z, steps, system[n:])
    return Linearisation(connected(system, free.n_measurements), is_linear=False, smooth=smooth)


def two_degrees_of_freedom(controller: Controller, origin: Origin, size: float) -> tuple[Array, list[str]]:
    """The same from r, y and w to u, with every state. It gives their names too, unless they are the kernel's."""
    if isinstance(controller, Law) and controller.has_equations:
        plane = resting_rules(controller, origin).matrix
        rules = linear_rules(plane[:, :-1], plane[:, -1])
        rows, states = _law_system(controller, _constants(controller), origin, rules, (), from_references=True)
        return _numbers(rows), [state.name for state in states]
    free = controller.unlimited()
    rest = _Rest.of(free, origin, size)
    all_moving = rest._replace(r=np.zeros(0), y=np.concatenate([rest.r, rest.y, rest.w]), w=np.zeros(0))
    return _kernel_systems(free, np.array([free.parameters()], dtype=np.float64), all_moving)[0], []
