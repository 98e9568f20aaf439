"""Fuzzy partitions and systems as formulas, whose parameters may be symbols.

The search, the prover, linearisation, identified plants and code generation all take their rules from here.
"""

import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from fuzzyctl.formula import Number, Value, apply, as_value, clip, least, most, named, total, where
from fuzzyctl.formula.value import pick, select
from fuzzyctl.fuzzy import _membership as mf
from fuzzyctl.fuzzy._overlaps import AREAS, BAND, FOOT, HEIGHT, MEMBERS, MOMENTS
from fuzzyctl.fuzzy.packing import output_bands, output_partition
from fuzzyctl.fuzzy.rules import Clause
from fuzzyctl.fuzzy.sets import SHAPES
from fuzzyctl.fuzzy.system import FuzzySystem, Sugeno
from fuzzyctl.fuzzy.tree import FuzzyTree
from fuzzyctl.fuzzy.tsukamoto import Tsukamoto
from fuzzyctl.fuzzy.variables import Variable

#: By the names of a variable and a term: the `params` of its membership function, or the `row` of its consequent.
TermParameters = Mapping[tuple[str, str], Sequence[Number]]
_EVERYWHERE = (-math.inf, math.inf)


class NoFormulaError(Exception):
    """What keeps some rules from being written as a formula, as a noun."""


def ramp(x: Number, low: Number, high: Number) -> Value:
    """0 up to `low`, 1 from `high` on, and straight between them. A loop takes the reciprocal only once."""
    return clip((x - low) * (1 / (high - low)), 0.0, 1.0)


def partition_degrees(knots: Sequence[Number], x: Number) -> list[Value]:
    """The degrees of `x` in a strong (Ruspini) partition: triangles that peak at the rising `knots` and sum to 1.

    The first and the last set stay at 1 beyond their knots.
    """
    risen = [as_value(1.0), *(ramp(x, low, high) for low, high in pairwise(knots)), as_value(0.0)]
    return [rising - falling for rising, falling in pairwise(risen)]


def blend(knots: Sequence[Number], x: Number, leaves: Sequence[Number]) -> Value:
    """The mean of one leaf for each knot, weighted by `partition_degrees`: gain scheduling by linear interpolation.

    A leaf that is repeated at two knots makes a set with a flat top, and costs nothing. Blends on the same knots
    and signal share their ramps once compiled. For sets that are mirrored about 0, give `abs(x)`.
    """
    blended = as_value(leaves[0])
    for (low, high), (before, after) in zip(pairwise(knots), pairwise(leaves), strict=True):
        blended += ramp(x, low, high) * (after - before)
    return blended


class Segment(NamedTuple):
    """Where a signal lies in a strong partition, in which at most two neighbouring sets are not 0.

    Attributes
    ----------
    place : the number of the lower set, times the stride
    degree : that of the upper set
    """

    place: Value
    degree: Value


def locate(knots: Sequence[float], x: Value, stride: int = 1) -> Segment:
    """The partition of `partition_degrees` by binary search, for code that looks its leaves up in a table."""
    segments = range(len(knots) - 1)

    def is_before(knot: int) -> Value:
        return x < knots[knot]

    segment = apply("index", select(is_before, segments))
    beyond = x - pick("knots", segment, list(knots[:-1]))
    per_width = pick("per_width", segment, [1 / (high - low) for low, high in pairwise(knots)])
    place = select(is_before, [stride * own for own in segments])
    return Segment(place, named("ramp", clip(per_width * beyond, 0.0, 1.0)))


def _spline(t: Value) -> Value:
    return where(t < 0.5, 2 * t * t, 1 - 2 * (1 - t) ** 2)


_OPERATORS: Mapping[str, Callable[[Value, Value], Value]] = {
    "min": least,
    "max": most,
    "prod": operator.mul,
    "sum": operator.add,
    "probor": lambda a, b: a + b - a * b,
    "einstein_product": lambda a, b: a * b / (2 - a - b + a * b),
    "einstein_sum": lambda a, b: (a + b) / (1 + a * b),
    "hamacher_product": lambda a, b: where(least(a, b) > 0, a * b / (a + b - a * b), 0.0),
    "hamacher_sum": lambda a, b: where(most(a, b) < 1, (a + b - 2 * a * b) / (1 - a * b), 1.0),
    "bounded_difference": lambda a, b: most(least(a, b) - (1 - most(a, b)), 0.0),
    "bounded_sum": lambda a, b: least(a + b, 1.0),
}
_HEDGES: Mapping[str, Callable[[Value], Value]] = {
    "not": lambda a: 1 - a,
    "very": lambda a: a**2,
    "extremely": lambda a: a**3,
    "somewhat": lambda a: apply("sqrt", most(a, 0.0)),
    "indeed": _spline,
    "seldom": lambda a: where(a <= 0.5, apply("sqrt", most(0.5 * a, 0.0)), 1 - apply("sqrt", most(0.5 - 0.5 * a, 0.0))),
}


def _combined(method: str, degrees: Sequence[Value]) -> Value:
    """The drastic and nilpotent operators jump, so that a rounding error would choose their result."""
    if method not in _OPERATORS:
        raise NoFormulaError(f"the operator {method}")
    return reduce(_OPERATORS[method], degrees)


def _rising(x: Value, low: Number, high: Number, span: tuple[float, float]) -> Value:
    """0 below `low`, and exactly 1 from `high` on, for an `x` within `span`."""
    if not isinstance(high, Value) and high <= span[0]:
        return as_value(1.0)
    if not isinstance(low, Value) and low >= span[1] and (low != high or low > span[1] or low == math.inf):
        return as_value(0.0)
    if low == high:
        return where(x < low, 0.0, 1.0)
    slope = 1 / (high - low)
    # Rounded down, it would leave a trace of a set at its foot, where perhaps no rule fires.
    return clip((x - low) * where(slope * (high - low) < 1, slope * (1 + sys.float_info.epsilon), slope), 0.0, 1.0)


def _gauss(x: Value, sigma: Number, centre: Number) -> Value:
    return apply("exp", -0.5 * ((x - centre) * (1 / sigma)) ** 2)


def _sigmoid(x: Value, slope: Number, centre: Number) -> Value:
    return 1 / (1 + apply("exp", slope * (centre - x)))


def _circle(t: Value) -> Value:
    return where(t > 0, apply("sqrt", most(t * (2 - t), sys.float_info.min)), 0.0)


_CURVES: Mapping[int, Callable[..., Value]] = {
    mf.GAUSS: _gauss,
    mf.GAUSS2: lambda x, a, b, c, d: _gauss(least(x, b), a, b) * _gauss(most(x, d), c, d),
    mf.BELL: lambda x, a, b, c: 1 / (1 + abs((x - c) * (1 / a)) ** (2 * b)),
    mf.SIGMOID: _sigmoid,
    mf.SIGMOID_DIFFERENCE: lambda x, a, b, c, d: abs(_sigmoid(x, a, b) - _sigmoid(x, c, d)),
    mf.SIGMOID_PRODUCT: lambda x, a, b, c, d: _sigmoid(x, a, b) * _sigmoid(x, c, d),
    mf.CONCAVE: lambda x, a, b: where(where(a <= b, x < b, x > b), (b - a) / (2 * b - a - x), 1.0),
    mf.COSINE: lambda x, a, b: where(abs(x - a) < abs(b) / 2, 0.5 + 0.5 * apply("cos", math.tau / b * (x - a)), 0.0),
    mf.ARC: lambda x, a, b: _circle(least((x - a) / (b - a), 1.0)),
    mf.SEMI_ELLIPSE: lambda x, a, b: _circle(2 * least((x - a) / (b - a), (b - x) / (b - a))),
    mf.SPIKE: lambda x, a, b: apply("exp", -abs((x - a) * (10 / b))),
}


def _membership(shape: str, params: Sequence[Number], x: Value, span: tuple[float, float]) -> Value:
    """A straight side is a ramp. Neighbours share theirs, so that degrees which sum to 1 do so in a proof too."""
    code = SHAPES[shape].code
    if code in _CURVES:
        return _CURVES[code](x, *params)
    if code == mf.POLYLINE:
        places = params[::2]
        if any(first == third for first, third in zip(places, places[2:], strict=False)):
            raise NoFormulaError("a set with three points in one place")
        risen = [as_value(1.0), *(_rising(x, low, high, span) for low, high in pairwise(places)), as_value(0.0)]
        return total(degree * (a - b) for degree, (a, b) in zip(params[1::2], pairwise(risen), strict=True))
    a, b, c, d = ((*params, *_EVERYWHERE)[corner] for corner in SHAPES[shape].corners)
    risen_to = _rising(x, a, b, span)
    fallen = _rising(x, c, d, span) if c != d else as_value(0.0) if c == math.inf else where(x > c, 1.0, 0.0)
    return risen_to - fallen if code == mf.TRAPEZOID else _spline(risen_to) * _spline(1 - fallen)


def _centroid_of_partition(nodes: Sequence[Number], levels: Sequence[Number]) -> tuple[Value, Value]:
    """The area and moment of triangles that each peak at one node, clipped at their levels."""
    areas = []
    moments = []
    for (low, high), (a, b) in zip(pairwise(nodes), pairwise(levels), strict=True):
        # Between two peaks, the clipped sets are their sum less the part that they share.
        shared = least(a, b, 0.5)
        piece = (a - 0.5 * a * a) + (b - 0.5 * b * b) - shared + shared * shared
        tilt = b * b * (0.25 - b * (1 / 6)) - a * a * (0.25 - a * (1 / 6))
        areas.append((high - low) * piece)
        moments.append(0.5 * (high * high - low * low) * piece + (high - low) ** 2 * tilt)
    return total(areas), total(moments)


def _centroid_of_bands(bands: Sequence[float], levels: Sequence[Value]) -> tuple[Value, Value]:
    """The area and moment of any straight-sided sets; `_overlaps` has the method."""
    areas = []
    moments = []
    for band in np.reshape(bands, (-1, BAND)).tolist():
        level = least(*(levels[int(member)] for member in dict.fromkeys(band[MEMBERS:FOOT])))
        filled = clip(level - band[FOOT], 0.0, band[HEIGHT])
        areas.append(filled * (band[AREAS] + filled * band[AREAS + 1]))
        moments.append(filled * (band[MOMENTS] + filled * (band[MOMENTS + 1] + filled * band[MOMENTS + 2])))
    return total(areas), total(moments)


class _Compiler:
    """The inference of one system at some inputs."""

    def __init__(
        self, system: FuzzySystem, inputs: Sequence[Number], terms: TermParameters, weights: Mapping[int, Number]
    ) -> None:
        self.system = system
        self.terms = terms
        self.fallbacks = {output.name: system.fallback(output) for output in system.outputs}
        self.weights = [weights.get(number, rule.weight) for number, rule in enumerate(system.rules)]
        self.variables = {variable.name: variable for variable in system.inputs}
        self.spans = {v.name: v.range if system.outside == "clamp" else _EVERYWHERE for v in system.inputs}
        self.x = {name: clip(x, *span) for (name, span), x in zip(self.spans.items(), inputs, strict=True)}
        self.degrees: dict[Clause, Value] = {}
        self.always_fires = system.path == "gaussian"
        self.strengths = self._gaussian_strengths() if self.always_fires else self._strengths()

    def _params(self, clause: Clause) -> Sequence[Number]:
        return self.terms.get((clause.variable, clause.term), self.variables[clause.variable].sets[clause.term].params)

    def _degree(self, clause: Clause) -> Value:
        if clause not in self.degrees:
            shape = self.variables[clause.variable].sets[clause.term].shape
            degree = _membership(shape, self._params(clause), self.x[clause.variable], self.spans[clause.variable])
            if clause.power != 1:
                degree = most(degree, 0.0) ** clause.power
            self.degrees[clause] = 1 - degree if clause.negated else degree
        return self.degrees[clause]

    def _join(self, connective: str, degrees: list[Value]) -> Value:
        method = self.system.and_method if connective == "and" else self.system.or_method
        return _combined(method, degrees or [as_value(1.0)])

    def _strengths(self) -> list[Value]:
        premises = (rule.fold(self._degree, self._join, lambda word, a: _HEDGES[word](a)) for rule in self.system.rules)
        return [weight * premise for weight, premise in zip(self.weights, premises, strict=True)]

    def _gaussian_strengths(self) -> list[Value]:
        """Relative to the nearest rule, so that a distant input never gives 0 / 0."""
        distances = []
        for rule in self.system.rules:
            sets = ((self.x[clause.variable], *self._params(clause)) for clause in rule.clauses)
            squares = [((x - centre) * (1 / sigma)) ** 2 for x, sigma, centre in sets]
            distances.append(total(squares) if self.system.and_method == "prod" else most(0.0, *squares))
        nearest = least(*distances)
        return [w * apply("exp", 0.5 * (nearest - own)) for w, own in zip(self.weights, distances, strict=True)]

    def _conclusions(self, output: Variable) -> list[tuple[int, Clause]]:
        rules = enumerate(self.system.rules)
        return [(number, c) for number, rule in rules for c in rule.conclusions if c.variable == output.name]

    def sugeno(self, output: Variable) -> Value:
        """The weighted mean or sum of the consequents."""
        methods = self.system.methods(output.name)
        rules: dict[tuple[Number, ...], list[int]] = {}
        for number, clause in self._conclusions(output):
            row = self.terms.get((output.name, clause.term), output.consequents[clause.term].row(len(self.x)))
            rules.setdefault(tuple(row), []).append(number)
        strengths = [_combined(methods.aggregation, [self.strengths[r] for r in own]) for own in rules.values()]
        factors: list[Number] = [*self.x.values(), 1.0]
        laws = [total(x * gain for x, gain in zip(factors, row, strict=True)) for row in rules]
        fired = total(strengths)
        weighted = total(map(operator.mul, strengths, laws))
        if self.always_fires:
            return laws[0] if len(laws) == 1 else (1 / fired) * weighted
        if methods.defuzzifier == "wtaver" and laws:
            # Differences from the law that holds at rest make smaller products, and tighter bounds in a proof.
            at_rest = self.system.firing_strengths(np.zeros(len(self.x)))
            base = laws[int(np.argmax([at_rest[own].max() for own in rules.values()]))]
            weighted = base + total(w * (law - base) for w, law in zip(strengths, laws, strict=True)) / fired
        return where(fired > 0, weighted, self.fallbacks[output.name])

    def _moved_nodes(self, output: Variable, nodes: Sequence[float]) -> list[Number]:
        """What stands for each node of an output's partition."""
        moved: dict[float, Number] = {end: end for end in output.range}
        for name, term in output.sets.items():
            for knot, given in zip(term.params, self.terms.get((output.name, name), term.params), strict=True):
                if knot in nodes and moved.setdefault(knot, given) != given:
                    raise NoFormulaError(f"sets of {output.name!r} that do not stay a partition of its range")
        return [moved[node] for node in nodes]

    def mamdani(self, output: Variable) -> Value:
        """The centroid under min and max."""
        if self.system.methods(output.name) != ("min", "max", "centroid") or getattr(self.system, "resolution", None):
            raise NoFormulaError("Mamdani inference other than min, max and the exact centroid")
        levels: dict[Clause, Value] = {}
        for number, clause in self._conclusions(output):
            strength = self.strengths[number]
            levels[clause] = most(levels[clause], strength) if clause in levels else strength
        partition = output_partition(output) if all(clause.is_plain for clause in levels) else None
        if partition:
            nodes, peaks = partition
            at_node = {
                peak: levels.get(Clause(output.name, name), 0.0) for name, peak in zip(output.terms, peaks, strict=True)
            }
            heights = [at_node.get(node, 0.0) for node in range(len(nodes))]
            area, moment = _centroid_of_partition(self._moved_nodes(output, nodes.tolist()), heights)
            return where(area > 0, moment / area, self.fallbacks[output.name])
        if any(variable == output.name for variable, _ in self.terms):
            raise NoFormulaError(f"free sets of {output.name!r} that are not a partition of triangles")
        if not (bands := output_bands(output, list(levels))):
            raise NoFormulaError("Mamdani output sets that are curved, singletons, or overlap more than three deep")
        area, moment = _centroid_of_bands(bands, list(levels.values()))
        return where(area > 0, sum(output.range) / 2 + moment / area, self.fallbacks[output.name])


def _chained(
    tree: FuzzyTree,
    inputs: Sequence[Number],
    terms: TermParameters,
    weights: Mapping[int, Number],
    no_rule: float | None,
) -> list[Value]:
    """A term stands for every part that has it, and rules count through the parts. `no_rule` is not passed on."""
    results: dict[str, Value] = {}

    def infer(place: int, x: list[Value]) -> list[Value]:
        part = tree.parts[place]
        first = sum(earlier.n_rules for earlier in tree.parts[:place])
        known = {(v.name, name) for v in (*part.inputs, *part.outputs) for name in v.terms}
        own = {key: params for key, params in terms.items() if key in known}
        own_weights = {number - first: weight for number, weight in weights.items()}
        passed = outputs(part, x, own, own_weights)
        shown = passed if no_rule is None else outputs(part, x, own, own_weights, no_rule=no_rule)
        results.update(zip((v.name for v in part.outputs), shown, strict=True))
        return passed

    tree.propagate(map(as_value, inputs), infer)
    return [results[name] for name in tree.output_names]


def outputs(
    system: FuzzySystem,
    inputs: Sequence[Number],
    terms: TermParameters = MappingProxyType({}),
    weights: Mapping[int, Number] = MappingProxyType({}),
    *,
    no_rule: float | None = None,
) -> list[Value]:
    """A system's outputs as formulas of its inputs, and of any parameters that are given in place of its own.

    As in a controller, an output for which no rule fires is its default or the middle of its range.

    Parameters
    ----------
    system : a `Sugeno` system, a `Mamdani` one that `has_closed_form`, or a tree of them. Any other raises
        `NoFormulaError`.
    inputs : a number or a `Value` for each
    terms : by (variable, term), the parameters of a membership function in MATLAB's order, or the gains and then
        the offset of a consequent. Give a knot that sets share, or both ends of a vertical edge, as one object.
        The sets of a Mamdani output can be given only if they are a partition of triangles, and stay one.
    weights : by the rule's index from 0, its weight
    no_rule : what any output is instead where no rule fires, such as NaN

    Returns
    -------
    A `Value` for each output.

    Examples
    --------
    >>> from fuzzyctl.formula import Program, symbols
    >>> x = Variable.triangles("x", (0, 1), ["low", "high"])
    >>> system = Sugeno([x], [Variable("y", (0, 4))], ["if x is low then y = 1", "if x is high then y = 3"])
    >>> value, offset = symbols(2)
    >>> formula = Program.of([value, offset], outputs(system, [value], {("y", "f2"): [0.0, offset]}))
    >>> formula([0.5, 5.0])[0].number
    3.0
    """
    if isinstance(system, FuzzyTree):
        return _chained(system, inputs, terms, weights, no_rule)
    if isinstance(system, Tsukamoto):
        raise NoFormulaError("a Tsukamoto system")
    if system.is_type2:
        raise NoFormulaError("a type-2 system")
    compiler = _Compiler(system, inputs, terms, weights)
    if no_rule is not None:
        compiler.fallbacks = dict.fromkeys(compiler.fallbacks, no_rule)
    return [*map(compiler.sugeno if isinstance(system, Sugeno) else compiler.mamdani, system.outputs)]
