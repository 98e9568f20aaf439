"""A problem's traced plants as CasADi functions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._batch_simulation import scheme_of
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Program
from fuzzyctl.loop.discretise import discretised
from fuzzyctl.loop.named_values import unheld
from fuzzyctl.task.problem import Problem

if TYPE_CHECKING:
    from casadi import SX, Function

_CORNER = 0.004  # of the size of what a min or max compares


class NoFormulaError(FuzzyctlError):
    """The plant cannot be given to an optimiser."""

    def __init__(self, problem: Problem, cause: str) -> None:
        super().__init__(
            f"MPC needs the plant as a formula, but {type(unheld(problem.plant)).__name__} {cause}. Write its step or "
            "derivative with arithmetic, comparisons and the functions of math or numpy, or give another teacher."
        )


def casadi() -> ModuleType:
    """The library, which is an extra."""
    try:
        import casadi as library
    except ImportError:
        raise FuzzyctlError('MPC needs CasADi. Install the extra: pip install "fuzzyctl[mpc]".') from None
    return library


def translated(program: Program, inputs: Sequence[SX], numbers: Sequence[SX]) -> list[SX]:
    """A program's results as CasADi expressions."""
    ca = casadi()

    def pick(index: SX, *entries: SX) -> SX:
        return ca.sum1(ca.vertcat(*(entry * (index == place) for place, entry in enumerate(entries))))

    def rounding(a: SX, b: SX) -> SX:
        """Takes the corner off a saturation, on which Newton's method would cycle. It is 0 away from the corner."""
        width = _CORNER * (ca.fabs(a) + ca.fabs(b)) + 1e-30
        return width / 6 * ca.fmax(1 - ca.fabs(a - b) / width, 0) ** 3

    operations: dict[str, Callable[..., SX]] = {
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "divide": operator.truediv,
        "negate": operator.neg,
        "pow": operator.pow,
        "less": operator.lt,
        "at_most": operator.le,
        "equal": operator.eq,
        "both": ca.logic_and,
        "either": ca.logic_or,
        "least": lambda a, b: ca.fmin(a, b) - rounding(a, b),
        "most": lambda a, b: ca.fmax(a, b) + rounding(a, b),
        "where": ca.if_else,
        "index": ca.floor,
        "pick": pick,
        "named": ca.SX,
        "single": ca.SX,
    }
    values: list[SX] = []
    for operation, operands, position, _ in program.instructions:
        if operation in ("unknown", "number"):
            values.append((inputs if operation == "unknown" else numbers)[position])
        else:
            function = operations.get(operation) or getattr(ca, operation)
            values.append(function(*(values[place] for place in operands)))
    return [values[place] for place in program.results]


class Dynamics(NamedTuple):
    """One variant. `step` takes the state, the input, the disturbances and `numbers` to the next state and output.

    Variants that differ only in their numbers share their `step`.
    """

    step: Function
    numbers: Array
    delay: int
    held: tuple[str, ...]


class Formulas:
    """The `Dynamics` of each of a problem's variants, with the `disturbances` that change."""

    def __init__(self, problem: Problem) -> None:
        casadi()
        self._problem = problem
        self._steps: dict[Hashable, Function] = {}
        self._known: dict[int, Dynamics] = {}
        if problem.untraced:
            raise NoFormulaError(problem, "cannot be traced")
        if (scheme := scheme_of(problem)) is None:
            raise NoFormulaError(problem, "has no short formula for a sample that is accurate")
        self._scheme = scheme
        self[0]

    def __getitem__(self, variant: int) -> Dynamics:
        if variant not in self._known:
            self._known[variant] = self._written(variant)
        return self._known[variant]

    def _written(self, variant: int) -> Dynamics:
        ca = casadi()
        problem = self._problem
        plant = problem.fast(variant)
        model = discretised(plant, self._scheme, list(problem.disturbances), series=False)
        if model is None:
            raise NoFormulaError(problem, "cannot be traced")
        program = model.program
        if program.shape not in self._steps:
            n_states = np.size(plant.initial_state())
            sizes = {"x": n_states, "u": plant.n_inputs, "d": len(problem.disturbances), "p": len(program.numbers)}
            x, u, d, p = (ca.SX.sym(name, size) for name, size in sizes.items())
            results = translated(program, ca.vertcat(x, u, d).elements(), p.elements())
            following = [ca.vertcat(*results[:n_states]), ca.vertcat(*results[n_states:])]
            self._steps[program.shape] = ca.Function("step", [x, u, d, p], following)
        return Dynamics(self._steps[program.shape], np.array(program.numbers), model.delay, model.held)
