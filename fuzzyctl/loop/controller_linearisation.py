"""Controllers linearised at rest: laws exactly, from their equations, and others by central differences."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
from numba import typeof
from numba.extending import register_jitable
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, compiled, contiguous, is_compiled
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Memory, Number, Program, Value, as_value, jacobian, symbols, total
from fuzzyctl.fuzzy import FuzzySystem, Sugeno
from fuzzyctl.loop import Controller, Law
from fuzzyctl.loop.kernels import KERNEL, Kernel, as_pointer, controller_kernel, start_state
from fuzzyctl.loop.parts import Tick
from fuzzyctl.loop.state_space import MAX_STATES, connected
from fuzzyctl.loop.tick import Consult

T = TypeVar("T")
Origin = tuple[float, ...]  #: the outputs at which a loop rests

_WARM_UP = 3  # samples, which pass any special case of the first one


def _references(controller: Controller, origin: Sequence[T]) -> list[T]:
    return [origin[i] for i in controller.named_channels.tracked]


def law_system(
    law: Law, constants: Mapping[str, Number], origin: Sequence[Number], consult: Consult, inputs: Sequence[Value] = ()
) -> list[list[Value]]:
    """The rows of a law's system at r = y = `origin`, without its limits, as formulas of some `inputs`."""
    memory, y = Memory(), symbols(len(origin))
    free = {**constants, "LOW": -np.inf, "HIGH": np.inf}
    commands = law.equations(Tick(free, memory, [as_value(r) for r in _references(law, origin)], y, consult))
    states = memory.used_by(commands)
    following, given = [memory.following[state] for state in states], [*inputs, *states, *y]
    at_rest = Program.of(given, following)([*inputs, *[0.0] * len(states), *origin])
    entries = [entry for row in jacobian([*following, *commands], [*states, *y]) for entry in row]
    values, width = Program.of(given, entries)([*inputs, *at_rest, *origin]), len(states) + len(y)
    return [values[first : first + width] for first in range(0, len(values), width)]


def linear_answers(gains: Array | Sequence[Sequence[Number]], offsets: ArrayLike = 0.0) -> Consult:
    """Stands in for a law's rules, with a row of gains for each answer."""
    rows = np.array(gains, dtype=object)

    def consult(questions: Sequence[Value]) -> list[Value]:
        sums = (total(question * gain for gain, question in zip(row, questions, strict=True)) for row in rows)
        return [value + offset for value, offset in zip(sums, np.broadcast_to(offsets, len(rows)), strict=True)]

    return consult


def consequents(system: Sugeno, rule: int) -> Array:
    """A rule's row for each output: its coefficients, and then its offset."""
    terms = {clause.variable: clause.term for clause in system.rules[rule].conclusions}
    n = len(system.inputs)
    return np.array([v.terms[terms[v.name]].row(n) if v.name in terms else np.zeros(n + 1) for v in system.outputs])


class Slopes(NamedTuple):
    """A linearisation; whether it is `exact`, and whether it also holds between the axes, as it does at no kink."""

    matrix: Array
    exact: bool
    smooth: bool


def _predicts(function: Callable[[Array], Array], z: Array, steps: Array, matrix: Array) -> bool:
    changes = steps * np.random.default_rng(0).uniform(-1, 1, (12, z.size))
    errors = np.array([function(z + change) - function(z) - matrix @ change for change in changes])
    return bool((np.abs(errors) <= 1e-3 * np.abs(matrix) @ steps).all())


def rule_slopes(system: FuzzySystem, x: Array) -> Slopes:
    """The rows (coefficients, offset) of the plane that touches a fuzzy system at `x`."""
    steps = 1e-7 * np.array([np.ptp(variable.range) for variable in system.inputs])
    around = np.vstack([x + np.diag(steps), x - np.diag(steps), x])
    fired = np.flatnonzero(system.firing_strengths(around).any(axis=0))
    values = np.nan_to_num(system.where_fired(around))
    if isinstance(system, Sugeno) and fired.size == 1:
        rows = consequents(system, int(fired[0]))
        if np.allclose(around @ rows[:, :-1].T + rows[:, -1], values, rtol=1e-9, atol=0):
            return Slopes(rows, exact=True, smooth=True)
    gains = ((values[: x.size] - values[x.size : -1]) / (2 * steps[:, None])).T
    # The kink of a Mamdani table or of a type reduction can be too slight to detect, so none counts as smooth.
    smooth = isinstance(system, Sugeno) and _predicts(lambda z: system.where_fired(z)[0], x, steps, gains)
    return Slopes(np.column_stack([gains, values[-1] - gains @ x]), exact=False, smooth=smooth)


def resting_rules(law: Law, origin: Origin) -> Slopes:
    """The plane of a law's fuzzy system at r = y = `origin`."""
    memory, here, questions = Memory(), [as_value(y) for y in origin], list[Value]()
    system = law.fuzzy_system
    assert system is not None

    def consult(values: Sequence[Value]) -> list[Value]:
        questions.extend(values)
        return [as_value(0.0)] * len(system.outputs)

    law.equations(Tick(law.constants(), memory, _references(law, here), here, consult))  # type: ignore[arg-type]
    x = Program.of(list(memory.starts), questions)([0.0] * len(memory.starts))
    return rule_slopes(system, np.array([value.number for value in x]))


def with_rows(law: Law, origin: Origin, rows: Array) -> Array:
    """The system of a law whose rules are replaced by one plane."""
    answers = linear_answers(rows[:, :-1], rows[:, -1])
    system = law_system(law, law.constants(), origin, answers)  # type: ignore[arg-type]
    return connected(np.array([[entry.number for entry in row] for row in system]), len(origin))


class _Rest(NamedTuple):
    """Where a kernel is linearised: its references and measurements, a small change in those, and room for u."""

    r: Array
    y: Array
    size: float
    u: Array

    @classmethod
    def of(cls, controller: Controller, origin: Origin, size: float) -> "_Rest":
        r, y = (np.array(values, dtype=np.float64) for values in (_references(controller, origin), origin))
        return cls(r, y, float(size), np.zeros(controller.n_commands))


@register_jitable
def _advanced(kernel: Kernel, p: Array, memory: Array, z: Array, rest: _Rest) -> Array:
    """From (state, y) to (next state, u). `memory` is the kernel's, with its scratch space."""
    n = z.size - rest.y.size
    for i in range(n):
        memory[i] = z[i]
    kernel(p, memory, np.append(rest.r, z[n:]), rest.u)
    return np.append(memory[:n], rest.u)


@register_jitable
def _at_rest(kernel: Kernel, p: Array, start: Array, n: int, rest: _Rest) -> tuple[Array, Array]:
    """(state, y) at rest, and for each about as much as a small change in an output moves it."""
    memory, z, reach = start.copy(), np.append(start[:n], rest.y), np.zeros(n + rest.y.size)
    for _ in range(_WARM_UP):
        z = np.append(_advanced(kernel, p, memory, z, rest)[:n], rest.y)
    for output in range(rest.y.size):
        moved, y = z, rest.y.copy()
        y[output] += rest.size
        for _ in range(_WARM_UP):
            moved = _advanced(kernel, p, memory, np.append(moved[:n], y), rest)
            for i in range(n):
                reach[i] = max(reach[i], abs(moved[i] - z[i]))
        reach[n + output] = rest.size
    for i in range(n):
        reach[i] = reach[i] if reach[i] > 0 else 1e-3 * rest.size
    return z, reach


def _differences(kernel: Kernel, rows: Array, start: Array, rest: _Rest, systems: Array) -> None:
    for c in range(len(rows)):
        z, steps = _at_rest(kernel, rows[c], start, systems.shape[2] - rest.y.size, rest)
        memory = start.copy()
        for j in range(z.size):
            above, below = z.copy(), z.copy()
            above[j] += steps[j]
            below[j] -= steps[j]
            above = _advanced(kernel, rows[c], memory, above, rest)
            below = _advanced(kernel, rows[c], memory, below, rest)
            for i in range(above.size):
                systems[c, i, j] = (above[i] - below[i]) / (2 * steps[j])


@cache
def _compiled_differences() -> Callable[..., None]:
    vector = np.zeros(1)
    examples = np.zeros((1, 1)), vector, _Rest(vector, vector, 0.0, vector), np.zeros((1, 1, 1))
    return compiled(_differences).compile((KERNEL, *map(typeof, examples)))  # type: ignore[attr-defined]


def kernel_systems(like: Controller, rows: Array, origin: Origin, size: float) -> Array:
    """The system of each row of kernel parameters, for controllers like the given one. `size` is small in y."""
    n, kernel = np.size(like.initial_state()), controller_kernel(like)
    if n > MAX_STATES:
        raise FuzzyctlError(f"the loop has over {MAX_STATES} states, too many to linearise.")
    systems = np.empty((len(rows), n + like.n_commands, n + like.n_measurements))
    arguments = contiguous(rows), start_state(like), _Rest.of(like, origin, size), systems
    if is_compiled(kernel):
        _compiled_differences()(as_pointer(kernel), *arguments)
    else:
        _differences(kernel, *arguments)
    return systems


def linearise_controller(controller: Controller, origin: Origin, size: float) -> Slopes:
    """From y to u at r = y = `origin`. The limits are taken away, so that a loop that rests on one is not open."""
    if isinstance(controller, Law) and controller.has_equations:
        rules = resting_rules(controller, origin) if controller.inner else Slopes(np.zeros((0, 1)), True, True)
        return rules._replace(matrix=with_rows(controller, origin, rules.matrix))
    free = controller.unlimited()
    kernel, p, start = controller_kernel(free), np.array(free.parameters(), dtype=np.float64), start_state(free)
    system, rest = kernel_systems(free, p[None], origin, size)[0], _Rest.of(free, origin, size)
    n = len(system) - free.n_commands
    z, steps = _at_rest(kernel, p, start, n, rest)
    smooth = _predicts(lambda point: _advanced(kernel, p, start, point, rest)[n:], z, steps, system[n:])
    return Slopes(connected(system, len(origin)), exact=False, smooth=smooth)
