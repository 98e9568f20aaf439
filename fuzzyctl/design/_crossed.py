"""Rules on two signals: each rule on the operating point splits in three, by the size and the sign of the error."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Linear, Log, Ordered, Parameters, Signed, rounded
from fuzzyctl.design._rule_space import OUTER_SPREAD, RuleSpace, flat_top
from fuzzyctl.design._rules import KNOT_RATIO, SIGNALS, TERMS, Partition, RuleTable
from fuzzyctl.design._space import RuleFormula, SearchSpace
from fuzzyctl.formula import Number, Value, apply, clip
from fuzzyctl.fuzzy import Clause, Rule, Variable, linear
from fuzzyctl.loop import FuzzyController
from fuzzyctl.loop.parts import Constants
from fuzzyctl.task import Scales

CROSSED_RULES = 9
_ON_ERROR = Partition("e", levels=1)
_SCALED = ("e", "de", "dr", "du")  # The laws for large errors are those for small ones, with a factor on each of these.
_FAR = "FAR_"  # before the names of their constants
_TRIES, _RUNS = 240, 16
_TUNED_SPREAD = 0.05  # of the numbers that have been tuned before


class _Crossed(NamedTuple):
    """Two tables on the same knots, and the two knots on the error between which `far` takes over from `near`."""

    near: RuleTable
    far: RuleTable
    knots: Array


def _far_constants(k: SimpleNamespace, **replaced: Number) -> SimpleNamespace:
    far = {name.removeprefix(_FAR): value for name, value in vars(k).items() if name.startswith(_FAR)}
    return SimpleNamespace(**far | replaced)


class CrossedSpace:
    """The rules that grow from three on the operating point."""

    def __init__(self, rules: RuleSpace, scales: Scales) -> None:
        self._rules, self._scales, self._size = rules, scales, rules.parameters.size
        self._level = rules.partition.formula(rules.frame.has_integral)
        self._laws = range(rules.partition.n_laws)
        self._parameters = Parameters(
            knots=Ordered(2, flat_top("e", scales), KNOT_RATIO),
            factors=Log(size=len(_SCALED)),
            pole=Linear(1.0, 0, 1),  # the factor on the weight of u_prev
            offset=Signed(0.5),  # over the command that e gives at the outer knot
        )

    def _crossed(self, vectors: Array) -> _Crossed:
        near, p = self._rules.table(vectors[..., : self._size]), self._parameters.values(vectors[..., self._size :])
        knots = rounded(p.knots)
        terms = {name: factor * near.terms[name] for name, factor in zip(_SCALED, p.factors, strict=True)}
        terms |= {"u_prev": p.pole * near.terms["u_prev"], "offset": np.maximum(p.offset, 0) * knots[1] * terms["e"]}
        return _Crossed(near, replace(near, terms=terms).rounded(), knots)

    def _constants(self, vectors: Array) -> Constants:
        crossed, dt = self._crossed(vectors), self._scales.dt
        far = {_FAR + name: value for name, value in crossed.far.constants(dt).items()}
        return {**crossed.near.constants(dt), **far, "E_INNER": crossed.knots[0], "E_OUTER": crossed.knots[1]}

    def _far_gains(self, k: SimpleNamespace, inputs: Sequence[Value]) -> Sequence[Value]:
        return self._level.outputs(_far_constants(k, **{f"OFFSET_{law}": 0.0 for law in self._laws}), inputs)

    def _outputs(self, k: SimpleNamespace, inputs: Sequence[Value]) -> list[Value]:
        e, *others = inputs
        near, (u, *du) = self._level.outputs(k, inputs), self._far_gains(k, inputs)
        # The offsets blend as gains do, so they are found as the gains on the sign of the error.
        as_gains: dict[str, Number] = {f"{term.upper()}_{law}": 0.0 for term in TERMS for law in self._laws}
        as_gains |= {f"E_{law}": getattr(k, f"{_FAR}OFFSET_{law}") for law in self._laws}
        offset = self._level.outputs(_far_constants(k, **as_gains), [apply("copysign", 1.0, e), *others])[0]
        ramp = clip((abs(e) - k.E_INNER) * (1 / (k.E_OUTER - k.E_INNER)), 0.0, 1.0)
        return [small + ramp * (large - small) for small, large in zip(near, [u + offset, *du], strict=True)]

    def _controller(self, vector: Array) -> FuzzyController:
        crossed, frame = self._crossed(vector), self._rules.frame
        law, far = (table.controller(frame) for table in (crossed.near, crossed.far))
        unset = dict.fromkeys(TERMS, np.zeros(_ON_ERROR.n_laws))
        error = RuleTable(_ON_ERROR, crossed.knots[None], unset).controller(frame).system.inputs[SIGNALS.index("e")]
        level = law.system.inputs[-1]
        offsets = dict(zip(level.terms, crossed.far.terms["offset"][self._rules.partition.laws_in_order], strict=True))
        cells = list(product(level.terms, zip(error.terms, (-1.0, 0.0, 1.0), strict=True)))
        outputs = []
        for small, large in zip(law.system.outputs, far.system.outputs, strict=True):
            terms = {}
            for height, (size, sign) in cells:
                offset = sign * offsets[height] if small.name == "u" else 0.0
                terms[f"{height}, {size}"] = linear((large if sign else small).terms[height].coefficients, offset + 0.0)
            outputs.append(Variable(small.name, small.range, terms))
        rules = [
            Rule(
                (Clause(level.name, height), Clause("e", size)),
                tuple(Clause(v.name, f"{height}, {size}") for v in outputs),
            )
            for height, (size, _) in cells
        ]
        return law.replace(
            system=law.system.replace(inputs=[error, *law.system.inputs[1:]], outputs=outputs, rules=rules)
        )

    def around(self, table: RuleTable, rng: np.random.Generator) -> SearchSpace:
        """From some tuned rules, with softer laws for large errors that keep their command at the outer knot."""
        n, (smallest, largest) = _RUNS * _TRIES, self._scales.steps
        inner, softness = smallest * (largest / smallest) ** rng.uniform(0, 0.7, n), rng.uniform(0.2, 1, n)
        start = {"knots": np.array([inner, inner * rng.uniform(2, 5, n)]), "pole": softness, "offset": 1 / softness - 1}
        start["factors"] = np.array([softness, softness**0.75, softness, softness])
        own = np.tile(self._rules.vector(table), (n, 1))
        own[:, self._rules.parameters.place("kp")] += rng.uniform(0, 1, (n, 1))  # Small errors can now have more gain.
        starts = np.hstack([own, self._parameters.vector(start, n)]).reshape(_RUNS, _TRIES, -1)
        spread = np.append(np.full(self._size, _TUNED_SPREAD), np.full(self._parameters.size, OUTER_SPREAD))
        formula = RuleFormula(self._outputs, self._level.regimes, (self._level.outputs, self._far_gains))
        return SearchSpace(
            starts, self._controller, spread=spread, constants=self._constants, rules=formula, scheduled=True
        )
