"""A plant's whole sample as one formula, so that a search can run it in vector lanes.

It is an aid to the search only: a continuous plant is integrated in a few fixed steps.
"""

import warnings
from collections.abc import Callable

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.formula import Number, Program, Routine, call_rows, symbols
from fuzzyctl.loop._solver import Rate, explicit_step, implicit_step
from fuzzyctl.loop.contracts import Plant, split_delay
from fuzzyctl.loop.traced_kernel import traced_kernel
from fuzzyctl.loop.traced_plant import Copy, as_array

MAX_STATES, MAX_OPERATIONS = 200, 6000  # A longer formula takes seconds to compile.

Scheme = tuple[Callable[[Rate, Array, Number], tuple[Array, Array]], int]  # a method, and its steps in each sample
SCHEMES: tuple[Scheme, ...] = (
    (explicit_step, 1),
    (explicit_step, 2),
    (explicit_step, 4),
    (implicit_step, 1),
    (explicit_step, 8),
    (implicit_step, 4),
)


def _from_copy(plant: Copy, scheme: Scheme) -> Program:
    x, u = symbols(plant.n_states), symbols(plant.n_inputs)
    own, last_input = as_array(x[: plant.n_own]), x[plant.n_own :]
    if plant.is_integrated:
        method, count = scheme
        late = split_delay(plant.delay, plant.dt)[1]
        for held, time in ((last_input, late), (u, plant.dt - late)):
            for _ in range(count if time else 0):
                own = method(lambda state, held=held: as_array(plant.law([*state, *held])), own, time / count)[0]  # type: ignore[misc]
    else:
        own = as_array(plant.law([*own, *u]))
    return Program.of([*x, *u], [*own, *u[: len(last_input)], *plant.reading(list(own))])


def unrolled(plant: Plant, scheme: Scheme) -> Program | None:
    """From (x, u) to the next state and its output; None if the plant has no such formula of a useful length."""
    if np.size(plant.initial_state()) > MAX_STATES:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            program = _from_copy(plant, scheme) if isinstance(plant, Copy) else traced_kernel(plant)
        inputs = symbols(np.size(plant.initial_state()) + plant.n_inputs)
        program = Program.of(inputs, program(inputs, series=True))
    except Exception:  # Whatever a kernel does with a stand-in, it still runs in the general engine.
        return None
    return program if len(program.instructions) <= MAX_OPERATIONS else None


def good_scheme(plant: Plant, visits: Array, following: Array) -> Scheme | None:
    """The cheapest scheme whose formula takes nearly all `visits` (state and input) to the `following` states."""
    n = following.shape[1]
    moves = np.abs(following - visits[:, :n]).max(axis=0)
    for scheme in SCHEMES if isinstance(plant, Copy) and plant.is_integrated else SCHEMES[:1]:
        if (program := unrolled(plant, scheme)) is None:
            continue
        inputs, found = symbols(visits.shape[1]), np.empty_like(following)
        routine = Routine.of([inputs], {(3, i): value for i, value in enumerate(program(inputs)[:n])})
        call_rows(routine.address, visits, visits, visits, found)
        if (np.abs(found - following) <= 1e-3 * moves + 1e-12 * np.abs(following)).all(axis=1).mean() >= 0.95:
            return scheme
    return None
