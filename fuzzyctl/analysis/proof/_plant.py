"""A plant as a proof takes it: its sample as an exact formula, and its rest as the fixed point of Newton's method."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis.proof._tape import OutsideError, Step, anything_between, errors_since, of_form, simplified
from fuzzyctl.formula import Number, Program, Value, apply, as_value, jacobian, most, symbols, total
from fuzzyctl.formula.program import substituted
from fuzzyctl.formula.tracing import Recorder, RecordingError, record
from fuzzyctl.formula.value import is_zero
from fuzzyctl.identify import NARXModel
from fuzzyctl.loop import Plant
from fuzzyctl.loop.changed_plant import is_meant_to_rest
from fuzzyctl.loop.closed_loop import PlantModel
from fuzzyctl.loop.contracts import relays_of
from fuzzyctl.loop.discretise import MAX_OPERATIONS, MAX_STATES, Scheme, discretised
from fuzzyctl.loop.equilibrium import origin_of
from fuzzyctl.loop.exact_trace import exactly_traced
from fuzzyctl.loop.hardware import input_range
from fuzzyctl.loop.kernels import own_kernel
from fuzzyctl.loop.named_values import HeldInputs, Ranges, held_inputs, unheld
from fuzzyctl.loop.solver import Rate, explicit_step, fourth_order_step, third_order_step
from fuzzyctl.loop.traced_kernel import check_exactly, traced_kernel
from fuzzyctl.loop.traced_plant import TracedPlant, as_array

MAX_UNKNOWNS_AT_REST = 40
_LINEAR = ("unknown", "number", "named", "add", "subtract", "negate")
_SMOOTH = 0.1  # of a step's move
_LOOSE = 1.5  # times a state's errors. Where those are large, the stages' own sets cover the way.
_ROUGHNESS_FACTOR = 4.0


class Integration(NamedTuple):
    """So many Runge-Kutta steps of some order in each sample."""

    order: int
    n_steps: int

    def __str__(self) -> str:
        steps = "one Runge-Kutta step" if self.n_steps == 1 else f"{self.n_steps} Runge-Kutta steps"
        return f"{steps} of order {self.order} in each sample"


INTEGRATIONS = (Integration(3, 1), Integration(4, 1), *(Integration(5, n_steps) for n_steps in (1, 2, 4, 8)))


_STEPS = {3: third_order_step, 4: fourth_order_step, 5: explicit_step}


def _guarded_step(order: int, rate: Rate, x: Array, h: Number) -> tuple[Array, Array]:
    """A Runge-Kutta step, widened where the rate is far from straight on the way.

    The stages look at a few points, and could all pass over a narrow wall, kick or trap.
    """
    following, error = _STEPS[order](rate, x, h)
    way = [anything_between(*ends) for ends in zip(x, following, strict=True)]
    widened = []
    for start, end, anywhere in zip(x, following, rate(as_array(way)), strict=True):
        expected = _SMOOTH * abs(of_form("centre", end - start)) + _LOOSE * errors_since(0.0, end)
        roughness = _ROUGHNESS_FACTOR * most(h * errors_since(total(way), anywhere) - expected, 0.0)
        widened.append(end + anything_between(-roughness, roughness))
    return as_array(widened), error


def _euler_step(rate: Rate, x: Array, h: Number) -> tuple[Array, Array]:
    return x + rate(x) * h, x * 0.0


def _is_linear(plant: Plant, program: Program) -> bool:
    """ARX is linear within its bounds."""
    allowed = (*_LINEAR, "most", "least") if isinstance(plant, NARXModel) and plant.is_linear else _LINEAR
    is_number = [instruction.operation == "number" for instruction in program.instructions]
    for operation, operands, *_ in program.instructions:
        by_number = {"multiply": operands, "divide": operands[1:]}.get(operation, ())
        if operation not in allowed and not any(is_number[place] for place in by_number):
            return False
    return True


def _exact_copy(plant: Plant, fields: Ranges) -> Plant:
    """One that `discretised` takes, with some fields as symbols."""
    if plant.is_native:
        raise OutsideError("an FMU")
    if np.size(plant.initial_state()) > MAX_STATES:
        raise OutsideError(f"a plant with over {MAX_STATES} states")
    try:
        if own_kernel(plant):
            program = traced_kernel(plant)
            if len(program.instructions) <= MAX_OPERATIONS:
                check_exactly(plant, program, is_linear=_is_linear(plant, program))
    except RecordingError as error:
        raise OutsideError(f"a plant whose kernel {error}") from None
    try:
        return plant if own_kernel(plant) and not fields else exactly_traced(plant, fields)
    except RecordingError as error:
        raise OutsideError(f"a plant {error}") from None


def _solved(matrix: list[list[Value]], right: list[Value], typical: Array) -> list[Value]:
    """Gaussian elimination with the centres of a matrix, and the pivots that suit a `typical` one.

    The factors are plain numbers, and triangular. So a finite result is the right side times a regular matrix.
    """
    n = len(right)
    order = list(range(n))
    typical = typical / np.maximum(np.abs(typical).max(axis=1, keepdims=True), 1e-300)
    for j in range(n):
        order[j:] = sorted(order[j:], key=lambda row: -abs(typical[row, j]))
        pivot = order[j]
        if not abs(typical[pivot, j]) > 1e-12 * np.abs(typical[:, j]).max():
            raise OutsideError("a plant whose outputs do not settle where it rests")
        for row in (row for row in order[j + 1 :] if not is_zero(matrix[row][j])):
            factor = of_form("centre", of_form("centre", matrix[row][j]) / of_form("centre", matrix[pivot][j]))
            matrix[row] = [own - factor * other for own, other in zip(matrix[row], matrix[pivot], strict=True)]
            right[row] = right[row] - factor * right[pivot]
            typical[row] -= typical[row, j] / typical[pivot, j] * typical[pivot]
    found = [as_value(0.0)] * n
    for j, row in reversed(list(enumerate(order))):
        known = total(of_form("centre", matrix[row][k]) * found[k] for k in range(j + 1, n))
        found[j] = of_form("centre", 1 / of_form("centre", matrix[row][j])) * (right[row] - known)
    return found


class Rest(NamedTuple):
    """Where runs start: the state, the inputs and the outputs; and the step that finds the first two, if they move."""

    x: Sequence[Number]
    u: Sequence[Number]
    y: Sequence[Number]
    newton: Step


class ExactPlant:
    """A plant whose values with `ranges` are symbols. What the method cannot take raises `OutsideError`."""

    def __init__(self, plant: Plant, ranges: Ranges) -> None:
        if relays_of(plant):
            raise OutsideError("an on/off actuator")
        held = held_inputs(plant)
        source = _exact_copy(unheld(plant), {name: ends for name, ends in ranges.items() if name not in held})
        self.plant = plant
        self.names = tuple(ranges)
        self.is_traced = isinstance(source, TracedPlant)
        self.is_integrated = isinstance(source, TracedPlant) and source.is_integrated
        self._copy = HeldInputs.of(source, held) if held else source
        self._models: dict[Integration | None, PlantModel] = {}

    def model(self, integration: Integration | None) -> PlantModel:
        """Its sample. Without an `integration`, one that only has the same rests."""
        integration = integration if self.is_integrated else None
        if integration not in self._models:
            scheme = Scheme(_euler_step, 1)
            if integration:
                scheme = Scheme(partial(_guarded_step, integration.order), integration.n_steps)
            if (model := discretised(self._copy, scheme, self.names, series=False)) is None:
                raise OutsideError(f"a plant whose sample takes over {MAX_OPERATIONS} operations")
            self._models[integration] = model
        return self._models[integration]

    def outputs(self, x: Sequence[Number], values: Mapping[str, Number]) -> list[Value]:
        """At any state."""
        source = unheld(self._copy)
        if isinstance(source, TracedPlant):
            return source.reading(x[: source.n_own], source.numbers(source.reading, values))
        try:
            return record(Recorder().twin(source).output, len(x), source.n_outputs)(x)
        except Exception:  # The user's method may do anything with a stand-in.
            raise OutsideError("starts of a plant whose output cannot be traced") from None

    def rest(
        self, values: Mapping[str, Value], typical: Mapping[Value, float], level: Value | None, track: Sequence[str]
    ) -> Rest:
        """At some `values`, with the tracked outputs at a `level` or else where the plant has them.

        `typical` has a number for each symbol. As in `at_own_rest`, an input that rests on a limit stays there.
        """
        plant = self.plant
        start = np.ravel(plant.initial_state()).tolist()
        inputs = plant.rest_input().tolist()
        origin = origin_of(plant)
        tracked = plant.named_channels.tracking(track).tracked
        if level is None and not values:
            return Rest(start, inputs, origin, Step({}))
        x = symbols(len(start))
        u = symbols(len(inputs))
        sample = self.model(None).program([*x, *u, *(values[name] for name in self.names)])
        y = sample[len(x) :]
        targets = {i: origin[i] if level is None else level for i in tracked}
        pinned = [y[i] - target for i, target in targets.items()]
        if level is None and (plant.rest_input()[:, None] == input_range(plant)).any():
            targets = {}
            pinned = [own - rest for own, rest in zip(u, inputs, strict=True)]
        mismatch = [*(following - own for own, following in zip(x, sample, strict=False)), *pinned]
        at_start = dict(zip([*x, *u], [*start, *inputs], strict=True))
        if level is None and (all(map(is_zero, substituted(mismatch, at_start))) or not is_meant_to_rest(plant, track)):
            return Rest(start, inputs, self.outputs(start, values), Step({}))
        if len(mismatch) != len(at_start):
            raise OutsideError("a range of rests where there are not as many tracked outputs as actuators")
        if len(mismatch) > MAX_UNKNOWNS_AT_REST:
            raise OutsideError(f"a range of rests of a plant with over {MAX_UNKNOWNS_AT_REST} states and inputs")
        slopes = jacobian(mismatch, [*x, *u])
        numbers = [[own.number for own in substituted(row, {**at_start, **typical})] for row in slopes]
        changes = _solved(slopes, mismatch, np.array(numbers))
        following = simplified([own - change for own, change in zip(at_start, changes, strict=True)])
        return Rest(
            x, u, [targets.get(i, own) for i, own in enumerate(y)], Step(dict(zip(at_start, following, strict=True)))
        )


def without_turns(output: Value, period: float) -> Value:
    """An output without the whole periods that wrap it, which neither the controller nor the checks can see."""
    if output.operation in ("add", "subtract"):
        return apply(output.operation, *(without_turns(own, period) for own in output.operands))
    factors = {own.operation: own.number for own in output.operands}
    is_turns = output.operation == "multiply" and "floor" in factors and abs(factors.get("number", 0.0)) == period
    return as_value(0.0) if period and is_turns else output
