"""Rules for several channels as a family to search."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Ordered, Parameter, Parameters, Signed
from fuzzyctl.design._rules import FLAT_TOP, KNOT_RATIO
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design.coupled._coordinates import Coordinates
from fuzzyctl.design.coupled._gains import Gains
from fuzzyctl.design.coupled._rows import ErrorPartition, Rows, Wiring, rows_formula
from fuzzyctl.design.coupled._starts import linear_starts
from fuzzyctl.task import Scales

FIRST_SPREAD, REFINING_SPREAD = 0.3, 0.1


class RowSpace:
    """The rules with so many `levels` of sets beyond the middle one."""

    def __init__(self, scales: Scales, levels: int) -> None:
        self.wiring, self._coordinates = Wiring(scales), Coordinates(scales)
        self.partition = ErrorPartition.of(self.wiring.channels, levels)
        declared: dict[str, Parameter] = self._coordinates.feedforward_declared()
        for law in range(self.partition.n_laws):
            declared |= self._coordinates.declared(str(law))
        if levels:
            declared["knots"] = Ordered(levels + 1, FLAT_TOP * scales.steps[0], KNOT_RATIO)
        if self.partition.has_offsets:
            declared["offsets"] = Signed(0.3, size=levels * len(scales.commands))
        self.parameters = Parameters(**declared)

    def _offset_unit(self, middle: Gains, knots: Array) -> Array:
        """For each actuator, what the middle law makes of the error where the next one peaks."""
        return middle.e[:, self.wiring.channels.tracked[0]] * knots[1]

    def rows(self, vectors: Array) -> Rows:
        """The rules for one vector or rows of them, rounded as they will run."""
        p = self.parameters.values(vectors)
        laws = [self._coordinates.gains(p, str(law)) for law in range(self.partition.n_laws)]
        knots = p.knots if self.partition.levels else np.zeros(0)
        if self.partition.has_offsets:
            unit = self._offset_unit(laws[0], knots)
            offsets = p.offsets.reshape(-1, *unit.shape) * unit
            laws[1:] = [law._replace(offset=offset) for law, offset in zip(laws[1:], offsets, strict=True)]
        return Rows(self.partition, knots, laws, self._coordinates.feedforward(p, laws[0], "0")).rounded()

    def vector(self, rows: Rows) -> Array:
        """The nearest member to some rules."""
        values: dict[str, ArrayLike] = {"knots": rows.knots}
        for number, law in reversed(list(enumerate(rows.laws))):  # The middle law gives the feedforward.
            values |= self._coordinates.values(law, rows.kr, str(number))
        if self.partition.has_offsets:
            unit = self._offset_unit(rows.laws[0], rows.knots)
            values["offsets"] = np.ravel([law.offset / np.where(unit == 0, np.inf, unit) for law in rows.laws[1:]])
        return self.parameters.vector(values)

    def _space(self, starts: ArrayLike, spread: float) -> SearchSpace:
        return SearchSpace(
            starts,
            lambda vector: self.rows(vector).controller(self.wiring),
            spread=self._coordinates.spreads(self.parameters, spread),
            constants=lambda vectors: self.rows(vectors).constants(self.wiring),
            rules=rows_formula(self.wiring, self.partition),
        )

    def around(self, starts: Sequence[Rows]) -> SearchSpace:
        """The search space, near some rules that are good already."""
        return self._space([self.vector(rows) for rows in starts], REFINING_SPREAD)

    def from_linearisation(self) -> SearchSpace:
        """That of a single rule, from nothing but the plant."""
        starts = [self._coordinates.values(law, suffix="0") for law in linear_starts(self.wiring.scales)]
        return self._space([self.parameters.vector(start) for start in starts], FIRST_SPREAD)
