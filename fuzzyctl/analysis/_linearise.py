"""Controllers linearised at rest: laws exactly, from their equations, and others by central differences."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeGuard

import numpy as np
from numba import typeof
from numba.extending import register_jitable
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, compiled, contiguous, is_compiled
from fuzzyctl.analysis._systems import MAX_STATES, connected
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Memory, Number, Program, Value, as_value, slopes, total, unknowns
from fuzzyctl.fuzzy import FuzzySystem, Mamdani, Sugeno
from fuzzyctl.loop import Controller, Law, Tick, rules_of
from fuzzyctl.loop.internals import (
    KERNEL,
    Consult,
    Kernel,
    as_pointer,
    controller_kernel,
    is_law,
    start_state,
)

_WARM_UP = 3  # samples, which pass any special case of the first one


def law_system(
    law: Law, constants: Mapping[str, Number], origin: Number, consult: Consult, inputs: Sequence[Value] = ()
) -> list[Value]:
    """The entries of a law's system at r = y = `origin`, without its limits, as formulas of some `inputs`."""
    memory, (y,) = Memory(), unknowns(1)
    free = {**constants, "LOW": -np.inf, "HIGH": np.inf}
    commands = law.equations(Tick(free, memory, [as_value(origin)], [y], consult))
    states = memory.used_by(commands)
    following = [memory.following[state] for state in states]
    at_rest = Program.of([*inputs, *states, y], following)([*inputs, *[0.0] * len(states), origin])
    entries = [entry for row in slopes([*following, *commands], [*states, y]) for entry in row]
    return Program.of([*inputs, *states, y], entries)([*inputs, *at_rest, origin])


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
    # A Mamdani table's kink can be too slight to detect, so none counts as smooth.
    smooth = not isinstance(system, Mamdani) and _predicts(lambda z: system.where_fired(z)[0], x, steps, gains)
    return Slopes(np.column_stack([gains, values[-1] - gains @ x]), exact=False, smooth=smooth)


def _numbers(entries: Sequence[Value]) -> Array:
    return np.reshape([entry.number for entry in entries], (round(len(entries) ** 0.5), -1))


def resting_rules(law: Law, origin: float) -> Slopes:
    """The plane of a law's fuzzy system at r = y = `origin`."""
    memory, here, questions = Memory(), [as_value(origin)], list[Value]()
    system = rules_of(law)
    assert system is not None

    def consult(values: Sequence[Value]) -> list[Value]:
        questions.extend(values)
        return [as_value(0.0)] * len(system.outputs)

    law.equations(Tick(law.constants(), memory, here, here, consult))  # type: ignore[arg-type]
    x = Program.of(list(memory.starts), questions)([0.0] * len(memory.starts))
    return rule_slopes(system, np.array([value.number for value in x]))


def with_rows(law: Law, origin: float, rows: Array) -> Array:
    """The system of a law whose rules are replaced by one plane."""
    answers = linear_answers(rows[:, :-1], rows[:, -1])
    return connected(_numbers(law_system(law, law.constants(), origin, answers)))  # type: ignore[arg-type]


def has_equations(controller: Controller) -> TypeGuard[Law]:
    """Whether a controller is a law that consults nothing but a fuzzy system."""
    return is_law(controller) and (controller.inner is None or rules_of(controller) is not None)


@register_jitable
def _advanced(kernel: Kernel, p: Array, memory: Array, z: Array, origin: float) -> Array:
    """From (state, y) to (next state, u). `memory` is the kernel's, with its scratch space."""
    result, ry = z.copy(), np.array([origin, z[-1]])
    for i in range(z.size - 1):
        memory[i] = z[i]
    kernel(p, memory, ry, result[-1:])
    for i in range(z.size - 1):
        result[i] = memory[i]
    return result


@register_jitable
def _at_rest(kernel: Kernel, p: Array, start: Array, n: int, origin: float, size: float) -> tuple[Array, Array]:
    """(state, y) at rest, and for each about as much as a change of `size` in y moves it."""
    memory, z, reach = start.copy(), np.append(start[:n], origin), np.zeros(n + 1)
    for _ in range(_WARM_UP):
        z = _advanced(kernel, p, memory, z, origin)
        z[n] = origin
    moved = z
    for _ in range(_WARM_UP):
        moved = moved.copy()
        moved[n] = origin + size
        moved = _advanced(kernel, p, memory, moved, origin)
        for i in range(n):
            reach[i] = max(reach[i], abs(moved[i] - z[i]))
    for i in range(n):
        reach[i] = reach[i] if reach[i] > 0 else 1e-3 * size
    reach[n] = size
    return z, reach


def _differences(kernel: Kernel, rows: Array, start: Array, origin: float, size: float, systems: Array) -> None:
    for c in range(len(rows)):
        z, steps = _at_rest(kernel, rows[c], start, systems.shape[1] - 1, origin, size)
        memory = start.copy()
        for j in range(z.size):
            above, below = z.copy(), z.copy()
            above[j] += steps[j]
            below[j] -= steps[j]
            above, below = (
                _advanced(kernel, rows[c], memory, above, origin),
                _advanced(kernel, rows[c], memory, below, origin),
            )
            for i in range(z.size):
                systems[c, i, j] = (above[i] - below[i]) / (2 * steps[j])


@cache
def _compiled_differences() -> Callable[..., None]:
    examples = np.zeros((1, 1)), np.zeros(1), 0.0, 0.0, np.zeros((1, 1, 1))
    return compiled(_differences).compile((KERNEL, *map(typeof, examples)))  # type: ignore[attr-defined]


def kernel_systems(like: Controller, rows: Array, origin: float, size: float) -> Array:
    """The system of each row of kernel parameters, for controllers like the given one. `size` is small in y."""
    n, kernel = np.size(like.initial_state()), controller_kernel(like)
    if n > MAX_STATES:
        raise FuzzyctlError(f"the loop has over {MAX_STATES} states, too many to linearise.")
    systems = np.empty((len(rows), n + 1, n + 1))
    arguments = contiguous(rows), start_state(like), float(origin), float(size), systems
    if is_compiled(kernel):
        _compiled_differences()(as_pointer(kernel), *arguments)
    else:
        _differences(kernel, *arguments)
    return systems


def linearise_controller(controller: Controller, origin: float, size: float) -> Slopes:
    """From y to u at r = y = `origin`. The limits are taken away, so that a loop that rests on one is not open."""
    if has_equations(controller):
        rules = resting_rules(controller, origin) if controller.inner else Slopes(np.zeros((0, 1)), True, True)
        return rules._replace(matrix=with_rows(controller, origin, rules.matrix))
    free = controller.unlimited()
    kernel, p, start = controller_kernel(free), np.array(free.parameters(), dtype=np.float64), start_state(free)
    system = kernel_systems(free, p[None], origin, size)[0]
    z, steps = _at_rest(kernel, p, start, len(system) - 1, origin, size)
    smooth = _predicts(lambda point: _advanced(kernel, p, start, point, origin)[-1:], z, steps, system[-1:])
    return Slopes(connected(system), exact=False, smooth=smooth)
