"""A plant's whole sample as one formula, so that a search can run it in vector lanes.

It is an aid to the search only: a continuous plant is integrated in a few fixed steps.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.formula import Number, Program, Value, symbols
from fuzzyctl.formula.routine import Routine, call_rows
from fuzzyctl.loop.closed_loop import PlantModel
from fuzzyctl.loop.contracts import Plant, split_delay
from fuzzyctl.loop.named_values import HeldInputs, held_inputs, unheld, value_of
from fuzzyctl.loop.solver import Rate, explicit_step, implicit_step, third_order_step
from fuzzyctl.loop.traced_kernel import traced_kernel
from fuzzyctl.loop.traced_plant import TracedPlant, as_array

MAX_STATES = 200
MAX_OPERATIONS = 6000  # A longer formula takes seconds to compile.


class Scheme(NamedTuple):
    """A method of integration, and its steps in each sample."""

    method: Callable[[Rate, Array, Number], tuple[Array, Array]]
    n_steps: int


SCHEMES = (
    Scheme(third_order_step, 1),
    Scheme(explicit_step, 1),
    Scheme(explicit_step, 2),
    Scheme(explicit_step, 4),
    Scheme(implicit_step, 1),
    Scheme(explicit_step, 8),
    Scheme(implicit_step, 4),
)


def _sampled(plant: TracedPlant, scheme: Scheme, disturbances: Sequence[str]) -> Program:
    x = symbols(plant.n_states)
    u = symbols(plant.n_inputs)
    d = dict(zip(disturbances, symbols(disturbances), strict=True))

    def disturbed(program: Program, inputs: Sequence[Value], state: Array) -> Array:
        return as_array(program([*state, *inputs], plant.numbers(program, d)))

    own = as_array(x[: plant.n_own])
    last_input = x[plant.n_own :]
    if plant.is_integrated:
        late = split_delay(plant.delay, plant.dt)[1]
        for held, time in ((last_input, late), (u, plant.dt - late)):
            for _ in range(scheme.n_steps if time else 0):
                own = scheme.method(partial(disturbed, plant.law, held), own, time / scheme.n_steps)[0]
    else:
        own = disturbed(plant.law, u, own)
    return Program.of([*x, *u, *d.values()], [*own, *u[: len(last_input)], *disturbed(plant.reading, (), own)])


def discretised(
    plant: Plant, scheme: Scheme = SCHEMES[1], disturbances: Sequence[str] = (), *, series: bool = True
) -> PlantModel | None:
    """A traced plant, or one with a kernel, as a model; None if it has no formula of a useful length.

    The `disturbances` become inputs of the model. Those that are fields must have been traced as symbols.
    `series` are quicker in vector lanes than the functions that they stand for.
    """
    source = unheld(plant)
    fields = [name for name in disturbances if name not in held_inputs(plant)]
    symbolic = source.symbolic if isinstance(source, TracedPlant) else ()
    if np.size(plant.initial_state()) > MAX_STATES or not set(fields) <= set(symbolic):
        return None
    x = symbols(np.size(plant.initial_state()))
    u = symbols(plant.n_inputs)
    d = dict(zip(disturbances, symbols(len(disturbances)), strict=True))
    inputs: Sequence[Number] = u
    if isinstance(plant, HeldInputs):
        known = dict(zip(plant.input_names, u, strict=True)) | d
        inputs = [known[name] if name in known else value_of(plant, name) for name in source.named_channels.inputs]
    try:
        with warnings.catch_warnings(action="ignore"):
            program = _sampled(source, scheme, fields) if isinstance(source, TracedPlant) else traced_kernel(source)
        following = program([*x, *inputs, *(d[name] for name in fields)], series=series)
        program = Program.of([*x, *u, *d.values()], following)
    except Exception:  # Whatever a kernel does with a stand-in, it still runs in the reference engine.
        return None
    return PlantModel.of(plant, program, disturbances) if len(program.instructions) <= MAX_OPERATIONS else None


def good_scheme(
    plant: Plant, visits: Array, following: Array, tolerance: float, schemes: Sequence[Scheme]
) -> Scheme | None:
    """The first scheme whose formula takes nearly all `visits` (state and input) to the `following` states.

    The `tolerance` is a share of each state's largest move.
    """
    n = following.shape[1]
    moves = np.abs(following - visits[:, :n]).max(axis=0)
    for scheme in schemes if isinstance(plant, TracedPlant) and plant.is_integrated else schemes[:1]:
        if (model := discretised(plant, scheme)) is None:
            continue
        inputs = symbols(visits.shape[1])
        routine = Routine.of([inputs], {(3, i): value for i, value in enumerate(model.program(inputs)[:n])})
        found = np.empty_like(following)
        call_rows(routine.address, visits, visits, visits, found)
        if (np.abs(found - following) <= tolerance * moves + 1e-12 * np.abs(following)).all(axis=1).mean() >= 0.95:
            return scheme
    return None
