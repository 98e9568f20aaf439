"""The closed loop as a list of operations on forms, with the checks that a proof makes of it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.analysis.proof._forms import N_PARAMETERS
from fuzzyctl.formula import Memory, Program, Value, apply, as_value, most, symbols, where
from fuzzyctl.formula.tracing import RecordingError
from fuzzyctl.fuzzy.symbolic import NoFormulaError
from fuzzyctl.identify import NARXModel
from fuzzyctl.loop import Controller, Plant
from fuzzyctl.loop.batch import Loop
from fuzzyctl.loop.closed_loop import CaseInputs, ControllerModel, PlantModel, StateMemory, close_loop
from fuzzyctl.loop.contracts import hardware_keys
from fuzzyctl.loop.kernels import output_of, own_kernel
from fuzzyctl.loop.metrics import RECOVERED
from fuzzyctl.loop.traced_kernel import check_exactly, traced_kernel
from fuzzyctl.task import Kind, Task

ADD, SUBTRACT, MULTIPLY, INVERT, MOST, LEAST, LESS, CHOOSE = range(8)
ENDLESS = 1e150  # stands for infinity. A run is given up long before any value comes near it.
MAX_STATES = 400
MAX_PLANT_STATES = 200
MAX_PLANT_OPERATIONS = 6000

_CODES = {"add": ADD, "subtract": SUBTRACT, "multiply": MULTIPLY, "most": MOST, "least": LEAST, "less": LESS}
_CODES |= {"invert": INVERT, "where": CHOOSE}
_LINEAR = ("unknown", "number", "named", "add", "subtract", "negate")


class OutsideError(Exception):
    """What puts a loop outside the method, as a noun."""


def _less(a: Value, b: Value) -> Value:
    return as_value(1.0) if b.operation == "number" and b.number == ENDLESS else a < b


#: The other operations, in terms of those above.
_REWRITTEN: Mapping[str, Callable[..., Value]] = {
    "named": lambda a: a,
    "negate": lambda a: a * -1.0,
    "fabs": lambda a: most(a, a * -1.0),
    "divide": lambda a, b: a * (1 / b if b.operation == "number" else Value("invert", (b,))),
    "less": _less,
    "at_most": lambda a, b: where(b < a, 0.0, 1.0),
    "equal": lambda a, b: where(a < b, 0.0, where(b < a, 0.0, 1.0)),
    "both": lambda a, b: where(a, where(b, 1.0, 0.0), 0.0),
    "either": lambda a, b: where(a, 1.0, where(b, 1.0, 0.0)),
    "subtract": lambda a, b: Value("subtract", (a, b)),
}


class CaseFamily(NamedTuple):
    """Cases that differ only in their step, gain and load. `output` moves, and `input` has the load."""

    variant: int
    kind: Kind
    output: int
    input: int


class Tape(NamedTuple):
    """A loop's sample, on numbered forms: the parameters, the states, some numbers, and then each operation's result.

    Attributes
    ----------
    operations : rows of (code, result, three operands). The states need only the first `n_needed`.
    numbers : the value of each form at the start
    following : where each state's next value is
    past : where (y - r) / step is, for the output that moves
    outside, beyond : forms that are all below 0 while the errors are in the band, and at most 0 within the bounds
    """

    operations: Indices
    n_needed: int
    numbers: Array
    following: Indices
    past: int
    outside: Indices
    beyond: Indices


def _is_linear(program: Program, allowed: Sequence[str]) -> bool:
    is_number = [instruction.operation == "number" for instruction in program.instructions]
    for operation, operands, *_ in program.instructions:
        by_number = {"multiply": operands, "divide": operands[1:]}.get(operation, ())
        if operation not in allowed and not any(is_number[place] for place in by_number):
            return False
    return True


def _linear_program(plant: Plant) -> Program:
    """From (x, u) to the next x and y."""
    if plant.wrap:
        raise OutsideError("an output that wraps")
    if keys := hardware_keys(plant):
        raise OutsideError(f"a plant's {next(iter(keys))}")
    if plant.is_native:
        raise OutsideError("an FMU")
    if own_kernel(plant) is None:
        raise OutsideError("a plant that is nonlinear or in plain Python")
    if np.size(plant.initial_state()) > MAX_PLANT_STATES:
        raise OutsideError(f"a plant with over {MAX_PLANT_STATES} states")
    try:
        program = traced_kernel(plant)
        # ARX is linear within its bounds. A proof follows those as it does the limits of an actuator.
        is_arx = isinstance(plant, NARXModel) and plant.is_linear
        if not _is_linear(program, (*_LINEAR, "most", "least") if is_arx else _LINEAR):
            raise OutsideError("a nonlinear plant")
        if len(program.instructions) > MAX_PLANT_OPERATIONS:
            raise OutsideError(f"a plant whose sample takes over {MAX_PLANT_OPERATIONS} operations")
        check_exactly(plant, program)
    except RecordingError as error:
        raise OutsideError(f"a plant whose kernel {error}") from None
    return program


def _controller(loop: Loop, example: Array) -> ControllerModel:
    """The formula of the very kernel that runs. `example` is r and then y at the first sample, in any one case."""
    law = loop.controller.as_law
    if law is None or not law.has_equations:
        raise OutsideError("a controller that is not written as a Law")
    if law.relays:
        raise OutsideError("an on/off actuator")
    if law.measured:
        raise OutsideError("measured disturbances")
    second = loop.law_state.copy()
    law.kernel(law.parameters(), second, example, np.empty(law.n_commands))
    return ControllerModel(law, lambda memory, given: law.in_loop(memory, loop.law_state, second, [*given.r, *given.y]))


def _simplified(inputs: Sequence[Value], results: Sequence[Value]) -> Program:
    """With only the operations that forms have."""
    program = Program.of(inputs, results)
    values = list[Value]()
    for operation, places, position, _ in program.instructions:
        operands = [values[place] for place in places]
        if operation == "unknown":
            values.append(inputs[position])
        elif operation == "number":
            values.append(as_value(np.clip(program.numbers[position], -ENDLESS, ENDLESS)))
        elif operation in _REWRITTEN or operation in _CODES:
            values.append(_REWRITTEN.get(operation, partial(apply, operation))(*operands))
        else:
            raise OutsideError(f"a law that is not made of straight pieces (it has {operation})")
    return Program.of(inputs, [values[place] for place in program.results])


def _tape(
    memory: Memory, parameters: Sequence[Value], past: Value, outside: Sequence[Value], beyond: Sequence[Value]
) -> Tape:
    checks = [past, *outside, *beyond]
    states = memory.used_by(checks)
    inputs = [*parameters, *states]
    program = _simplified(inputs, [*(memory.following[state] for state in states), *checks])
    numbers = [0.0] * N_PARAMETERS + [memory.starts[state].number for state in states]
    places = []
    operations = []
    for operation, operands, position, _ in program.instructions:
        places.append(position if operation == "unknown" else len(numbers))
        if operation != "unknown":
            numbers.append(program.numbers[position] if operation == "number" else 0.0)
        if operands:
            operations.append([_CODES[operation], places[-1], *[*(places[place] for place in operands), 0, 0][:3]])
    results = np.array([places[place] for place in program.results])
    following, (first,), *others = np.split(results, np.cumsum([len(states), 1, len(outside)]))
    n_needed = sum(result <= following.max() for _, result, *_ in operations)
    return Tape(np.array(operations), int(n_needed), np.array(numbers), following, int(first), *others)


def tape_of(plant: Plant, controller: Controller, task: Task, family: CaseFamily) -> Tape:
    """The loop of one family. What the method cannot take raises `OutsideError`."""
    model = PlantModel.of(plant, _linear_program(plant))
    loop = Loop(plant, controller)
    channels = plant.named_channels.tracking(task.track)
    origins = output_of(plant, loop.starts[0]).tolist()
    step, gain, load = parameters = symbols(N_PARAMETERS)
    is_step = family.kind is Kind.STEP
    case = CaseInputs(
        x0=loop.starts[0].tolist(),
        y0=origins,
        r=[origin + step if is_step and i == family.output else origin for i, origin in enumerate(origins)],
        noise=[0.0] * plant.n_outputs,
        gain=gain,
        load=[load if j == family.input else 0.0 for j in range(plant.n_inputs)],
    )
    first_r = np.add(origins, task.steps[0] if is_step and task.steps else 0.0)[list(loop.tracked)]
    law = _controller(loop, np.append(first_r, origins))
    if model.delay * plant.n_inputs > MAX_STATES:
        raise OutsideError(f"over {MAX_STATES} samples of dead time")
    memory = StateMemory()
    try:
        _, r, y, _, _ = close_loop(memory, model, law, case)
    except NoFormulaError as reason:
        raise OutsideError(str(reason)) from None

    outside = []
    for error in (y[i] - r[i] for i in channels.tracked):
        if is_step:
            band = most(task.band * abs(step), task.tolerance)
        else:
            band = most(float(task.bands(np.zeros(1))[0]), RECOVERED * memory.peak(abs(error)))
        outside += [error - band, error * -1.0 - band]
    beyond = []
    for name, (low, high) in task.bounds.items():
        bounded = y[channels.outputs.index(name)]
        beyond += [value for value, end in ((bounded - high, high), (low - bounded, low)) if math.isfinite(end)]
    past = (y[family.output] - r[family.output]) / step if is_step else as_value(0.0)
    if is_step and task.undershoot:
        beyond.append((origins[family.output] - y[family.output]) / step - task.undershoot / 100)
    return _tape(memory, parameters, past, outside, beyond)
