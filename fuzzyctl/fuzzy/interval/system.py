"""Interval type-2 Mamdani and Takagi-Sugeno systems."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array, whole
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy._conclusions import OutputSet, aggregated_numbers, aggregated_sets, with_conclusion
from fuzzyctl.fuzzy._layout import TYPE2
from fuzzyctl.fuzzy.interval import _kernel, packing
from fuzzyctl.fuzzy.interval.sets import edges_of
from fuzzyctl.fuzzy.sets import Consequent, FuzzySet
from fuzzyctl.fuzzy.system import FuzzySystem, Mamdani
from fuzzyctl.fuzzy.variables import Named

MAX_RESOLUTION = 1_000_000


class Footprint(NamedTuple):
    """Rising values of an output, and the least and greatest degree to which the rules conclude each."""

    values: Array
    lower: Array
    upper: Array


@dataclass(frozen=True, repr=False, kw_only=True)
class Type2System(FuzzySystem):
    """What `MamdaniType2` and `SugenoType2` share. Their sets are made by `type2`; a type-1 set counts as one too.

    Each rule fires with an interval of strengths. An output is the middle of its `centroid`. `firing_strengths`
    and `output_set` give the upper ends.
    """

    _path = TYPE2
    is_type2 = True

    @cached_property
    def _packed(self) -> Array:
        return packing.pack(self)

    @cached_property
    def work_size(self) -> int:
        return packing.work_size(self)

    @property
    def path(self) -> str:
        return "type2"

    def _infer_rows(self, rows: Array, out: Array) -> bool:
        if not np.isfinite(rows).all():
            return True
        ends = np.empty((*out.shape, 2))
        _kernel.reduce_rows(self._packed, rows, ends, np.empty(self.work_size))
        out[:] = ends.mean(axis=-1)
        return bool(np.isnan(out).any())

    def firing_intervals(self, x: Named | None = None, /, **named: ArrayLike) -> Array:
        """Each rule's lower and upper strength: shape (rules, 2) or (n, rules, 2)."""
        points = finite_array("the input", self._points(x, named))
        rows = self._rows(points)
        strengths = np.empty((len(rows), 2 * self.n_rules))
        _kernel.fire_rows(self._packed, rows, strengths, np.empty(self.work_size))
        return strengths.reshape(*points.shape[:-1], self.n_rules, 2)

    def firing_strengths(self, x: Named | None = None, /, **named: ArrayLike) -> Array:
        return self.firing_intervals(x, **named)[..., 1]

    def centroid(self, x: Named | None = None, /, **named: ArrayLike) -> Array:
        """The type-reduced set: the least and greatest value that each output could have. NaN where no rule fires.

        Parameters
        ----------
        x, **named : one point or many, as for a call

        Returns
        -------
        An array of shape (outputs, 2) or (n, outputs, 2).
        """
        points = finite_array("the input", self._points(x, named))
        rows = self._rows(points)
        ends = np.empty((len(rows), len(self.outputs), 2))
        _kernel.reduce_rows(self._packed, rows, ends, np.empty(self.work_size))
        return ends if points.ndim == 2 else ends[0]

    def footprint(self, x: Named, output: str | None = None) -> Footprint:
        """The aggregated type-2 set of an output (by default the first) at one point. See `output_set`."""
        variable, point = self._output_at(x, output)
        strengths = self.firing_intervals(point)
        methods = self.methods(variable.name)
        fired = [(clause, strengths[r]) for clause, r in packing.conclusions_of(self, variable) if strengths[r].any()]
        lower, upper = ([(clause, float(both[end])) for clause, both in fired] for end in range(2))
        if not variable.sets:
            least, most = (aggregated_numbers(variable, own, methods, self._clamped(point)) for own in (lower, upper))
            return Footprint(most.values, least.degrees, most.degrees)
        values = np.union1d(aggregated_sets(variable, upper, methods).values, packing.knots_of(variable))
        degrees = np.zeros((2, values.size))
        for clause, both in fired:
            for end, own in enumerate(edges_of(clause, variable.sets[clause.term])):
                degrees[end] = with_conclusion(degrees[end], own(values), both[end], methods)
        return Footprint(values, *degrees)

    def output_set(self, x: Named, output: str | None = None) -> OutputSet:
        values, _, upper = self.footprint(x, output)
        return OutputSet(values, upper)


@dataclass(frozen=True, repr=False, kw_only=True)
class MamdaniType2(Type2System):
    """A type-2 system whose rules conclude sets. Its parameters are those of `Mamdani`, with only the centroid.

    The type reduction is that of the continuous footprint, or with `resolution` that of so many points.
    """

    implication: str = "min"
    aggregation: str = "max"
    resolution: int | None = None

    _output_terms = FuzzySet
    choices = Mamdani.choices | {"defuzzifier": ("centroid",)}

    def __post_init__(self) -> None:
        if self.resolution is not None and whole("resolution", self.resolution, 2) > MAX_RESOLUTION:
            raise FuzzyctlError(f"resolution is at most {MAX_RESOLUTION:,} points; leave it out for the exact value.")
        super().__post_init__()
        for output, places in zip(self.outputs, self.singletons, strict=True):
            if places:
                raise FuzzyctlError(
                    f"a set of {output.name!r} has no width at {places[0]:g}, and so no footprint. Widen it, or "
                    "conclude numbers in a SugenoType2."
                )


@dataclass(frozen=True, repr=False, kw_only=True)
class SugenoType2(Type2System):
    """A type-2 system whose rules conclude numbers or formulas, as those of `Sugeno` do, and are averaged.

    Examples
    --------
    >>> from fuzzyctl.fuzzy import Variable, trimf, type2
    >>> sets = {"low": type2(trimf(-1, 0, 1), lag=0.2), "high": type2(trimf(0, 1, 2), lag=0.2)}
    >>> rules = ["if x is low then y = 0", "if x is high then y = 7"]
    >>> SugenoType2([Variable("x", (0, 1), sets)], [Variable("y", (0, 7))], rules).centroid([0.5])
    array([[3., 4.]])
    """

    and_method: str = "prod"
    or_method: str = "probor"
    defuzzifier: str = "wtaver"

    _output_terms = Consequent
    choices = FuzzySystem.choices | {"defuzzifier": ("wtaver",)}
