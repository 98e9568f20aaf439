"""The teacher for several channels: single-input rule modules.

A full table over n signals has 7^n rules. Here each tracked error has seven rules of its own, which bend it along a
curve that levels off. The bent errors and all other signals then enter one linear law. So the teacher grows by seven
rules for each tracked output.
"""

from collections.abc import Sequence
from itertools import product
from types import SimpleNamespace

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Log, Ordered, Parameters, rounded
from fuzzyctl.design._rules import FLAT_TOP, KNOT_RATIO, Partition
from fuzzyctl.design._space import RuleFormula, SearchSpace
from fuzzyctl.design.coupled._coordinates import Coordinates
from fuzzyctl.design.coupled._row_space import FIRST_SPREAD
from fuzzyctl.design.coupled._rows import Wiring, feedforward_constants, ramps
from fuzzyctl.design.coupled._starts import linear_starts
from fuzzyctl.formula import Value, apply, total
from fuzzyctl.loop import MultiFuzzyController
from fuzzyctl.loop.parts import Constants
from fuzzyctl.task import Scales

_LEVELS = 3
_FIRST_BENDS = (0.05, 1.0)  # of the largest step: where the curve starts to bend, in some starts and in the others


class _Modules:
    """The curve is the error itself up to the first knot, and has a height of its own at each further one."""

    def __init__(self, scales: Scales) -> None:
        self.wiring, self.coordinates = Wiring(scales), Coordinates(scales)
        self.parameters = Parameters(
            **self.coordinates.declared(),
            **self.coordinates.feedforward_declared(),
            knots=Ordered(_LEVELS + 1, FLAT_TOP * scales.steps[0], KNOT_RATIO),
            slopes=Log(high=4.0, size=_LEVELS),
        )

    @staticmethod
    def _curve(p: SimpleNamespace) -> tuple[Array, Array]:
        knots = rounded(p.knots)
        return knots, knots[0] + np.cumsum(p.slopes * np.diff(knots, axis=0), axis=0)

    def constants(self, vectors: Array) -> Constants:
        p = self.parameters.values(vectors)
        law, (knots, heights) = self.coordinates.gains(p), self._curve(p)
        found = {f"KNOT{i}": knot for i, knot in enumerate(knots)} | {f"HEIGHT{i}": h for i, h in enumerate(heights)}
        return found | self.wiring.constants(law, 0) | feedforward_constants(self.coordinates.feedforward(p, law))

    def outputs(self, k: SimpleNamespace, inputs: Sequence[Value]) -> list[Value]:
        bent = list(inputs)
        for output in self.wiring.channels.tracked:
            size = abs(inputs[output])
            heights = [size, *(getattr(k, f"HEIGHT{i}") for i in range(_LEVELS))]
            rises = zip(ramps(k, size, _LEVELS), heights, heights[1:], strict=False)
            bent[output] = apply("copysign", size + total(ramp * (b - a) for ramp, a, b in rises), inputs[output])
        return [total(g * x for g, x in zip(row, bent, strict=True)) for row in self.wiring.rows(k, 0, len(bent))]

    def build(self, vector: Array) -> MultiFuzzyController:
        """The rules' weighted mean divides by the number of modules, so each one's own term is that much larger."""
        p, wiring, tracked = self.parameters.values(vector), self.wiring, list(self.wiring.channels.tracked)
        law, (knots, heights), rules = self.coordinates.gains(p), self._curve(p), {}
        matrix = wiring.matrix(law)
        for output, own in product(tracked, Partition("e", _LEVELS).sets(knots[None])):
            rows, term = np.column_stack([matrix, np.zeros(len(matrix))]), len(tracked) * matrix[:, output]
            rows[:, tracked] = 0.0
            if own.law:
                rows[:, -1] = own.sign * heights[own.law - 1] * term
            else:
                rows[:, output] = term
            rules[wiring.read[output], own.name] = own.shape, rows
        return wiring.controller("rule modules", wiring.read, rules, self.coordinates.feedforward(p, law))


def modules_space(scales: Scales) -> SearchSpace:
    """Each linear start, with a curve that bends early and with one that is straight over the task."""
    modules, starts = _Modules(scales), []
    for law, bend in product(linear_starts(scales), _FIRST_BENDS):
        first = max(bend * scales.steps[1], 1.5 * scales.steps[0])
        curve = {"knots": first * 2.5 ** np.arange(_LEVELS + 1), "slopes": 0.5 ** np.arange(1, _LEVELS + 1)}
        starts.append(modules.parameters.vector(modules.coordinates.values(law) | curve))
    formula = RuleFormula(modules.outputs, lambda k: [modules.wiring.rows(k, 0, len(modules.wiring.read))])
    return SearchSpace(
        starts,
        modules.build,
        spread=Coordinates.spreads(modules.parameters, FIRST_SPREAD),
        constants=modules.constants,
        rules=formula,
    )
