"""The teacher of a MIMO loop: single-input rule modules.

A full table over n signals has 7^n rules. Here each tracked error has seven rules of its own, which bend it along a
curve that levels off. The bent errors and all other signals then enter one linear law. So the teacher grows by seven
rules for each tracked output.
"""

from collections.abc import Sequence
from itertools import product
from types import SimpleNamespace

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._decoupled_space import FIRST_SPREAD, Decoupler, spreads
from fuzzyctl.design._linear_starts import linear_starts
from fuzzyctl.design._parameters import Log, Ordered, Parameters, rounded
from fuzzyctl.design._rule_space import FLAT_TOP
from fuzzyctl.design._space import RuleFormula, SearchSpace
from fuzzyctl.design.partition import KNOT_RATIO, Partition
from fuzzyctl.design.rule_base import MatrixRule, Wiring, linear_outputs
from fuzzyctl.formula import Number, Value, apply
from fuzzyctl.loop import Controller
from fuzzyctl.loop.parts import Constants
from fuzzyctl.task import Scales

_LEVELS = 3
_FIRST_BENDS = (0.05, 1.0)  # of the largest step: where the curve starts to bend, in some starts and in the others


class _Modules:
    """The curve is the error itself up to the first knot, and has a height of its own at each further one."""

    def __init__(self, scales: Scales) -> None:
        self.wiring = Wiring.of(scales)
        self.decoupler = Decoupler(scales)
        self.partitions = {
            output: Partition(self.wiring.read[output], _LEVELS) for output in self.wiring.channels.tracked
        }
        self.parameters = Parameters(
            **self.decoupler.declared(),
            **self.decoupler.feedforward_declared(),
            knots=Ordered(_LEVELS + 1, FLAT_TOP * scales.steps[0], KNOT_RATIO),
            slopes=Log(high=4.0, size=_LEVELS),
        )

    @staticmethod
    def _curve(p: SimpleNamespace) -> tuple[Array, Array]:
        knots = rounded(p.knots)
        return knots, knots[0] + np.cumsum(p.slopes * np.diff(knots, axis=0), axis=0)

    def constants(self, vectors: Array) -> Constants:
        p = self.parameters.values(vectors)
        law = self.decoupler.gains(p)
        knots, heights = self._curve(p)
        found = {f"KNOT{i}": knot for i, knot in enumerate(knots)} | {f"HEIGHT{i}": h for i, h in enumerate(heights)}
        feedforward = self.wiring.feedforward_constants(self.decoupler.feedforward(p, law))
        return found | self.wiring.constants(law, 0) | feedforward

    def outputs(self, k: SimpleNamespace, inputs: Sequence[Value]) -> list[Value]:
        knots = [getattr(k, f"KNOT{i}") for i in range(_LEVELS + 1)]
        heights = [getattr(k, f"HEIGHT{i}") for i in range(_LEVELS)]
        bent = list(inputs)
        for output, partition in self.partitions.items():
            error = inputs[output]
            bent[output] = apply("copysign", partition.blended([knots], error, [abs(error), *heights]), error)
        return linear_outputs(self.wiring.symbolic_matrix(k, 0), bent)

    def regimes(self, k: SimpleNamespace) -> list[list[list[Number]]]:
        return [[row[:-1] for row in self.wiring.symbolic_matrix(k, 0)]]

    def build(self, vector: Array) -> Controller:
        """The rules' weighted mean divides by the number of modules, so each one's own term is that much larger."""
        p = self.parameters.values(vector)
        law = self.decoupler.gains(p)
        matrix = self.wiring.matrix(law)
        knots, heights = self._curve(p)
        rules = {}
        for output, partition in self.partitions.items():
            term = len(self.partitions) * matrix[:, output]
            for own in partition.sets(knots[None]):
                rows = matrix.copy()
                rows[:, list(self.partitions)] = 0.0
                if own.branch:
                    rows[:, -1] = own.sign * heights[own.branch - 1] * term
                else:
                    rows[:, output] = term
                name = f"{partition.signal} {own.name}" if len(self.partitions) > 1 else own.name
                rules[name] = MatrixRule({partition.signal: own}, rows)
        partitions = list(self.partitions.values())
        by_signal = {partition.signal: knots[None] for partition in partitions}
        return self.wiring.controller("rule modules", partitions, by_signal, rules, self.decoupler.feedforward(p, law))


def modules_space(scales: Scales) -> SearchSpace:
    """The rule modules for a MIMO task: each linear start, with a curve that bends early and with a straight one."""
    modules = _Modules(scales)
    starts = []
    for law, bend in product(linear_starts(scales), _FIRST_BENDS):
        first = max(bend * scales.steps[1], 1.5 * scales.steps[0])
        curve = {"knots": first * 2.5 ** np.arange(_LEVELS + 1), "slopes": 0.5 ** np.arange(1, _LEVELS + 1)}
        starts.append(modules.parameters.vector(modules.decoupler.values(law) | curve))
    return SearchSpace(
        starts,
        modules.build,
        spread=spreads(modules.parameters, FIRST_SPREAD),
        constants=modules.constants,
        rules=RuleFormula(modules.outputs, modules.regimes),
    )
