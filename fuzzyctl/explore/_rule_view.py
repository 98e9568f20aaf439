"""A fuzzy system at one point: its sets, the rules that fire, what they conclude, and the surface through the point."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.explore._models import rules_of, variables_of
from fuzzyctl.fuzzy import Consequent, FuzzySet, FuzzySystem, IntervalConsequent, Type2Set, Type2System, Variable
from fuzzyctl.fuzzy.rules import formula, quote

MAX_RULES_SHOWN = 30
MOST_CURVES = 30  #: of one variable

_CROWDED = 0.1  # of a range
_TELLING = 0.5  # If no degree changes by this much among crowded knots, they are only a narrow top.
_POINTS_ALONG = 401  # of a surface over one input
_POINTS_ACROSS = 61  # of each side of one over two
_ROUGH_STRIDE = 4  # A rough surface has one of so many of those points.
_SAMPLES = 120  # of a curved set, beside its knots
_DIGITS = 4  # of a formula
_ROUNDING = 1e-12  # of an output's range


@dataclass(frozen=True)
class Curve:
    """Degrees over a variable, with their `lower` edge if they are of type 2. Those of `stems` are not joined."""

    name: str
    x: Array
    y: Array
    lower: Array | None = None
    stems: bool = False


def _curve(name: str, term: FuzzySet, span: tuple[float, float]) -> Curve:
    if isinstance(term, Type2Set):
        x, lower, upper = term.band(*span, _SAMPLES)
        return Curve(name, x, upper, lower)
    return Curve(name, *term.outline(*span, 2 if term.is_linear else _SAMPLES))


def sets_of(variable: Variable, span: tuple[float, float], names: Iterable[str]) -> list[Curve]:
    """Those of some terms that are sets, over a span of the variable."""
    return [_curve(name, variable.sets[name], span) for name in names if name in variable.sets]


def _drawn_terms(system: FuzzySystem, strengths: Array) -> dict[str, list[str]]:
    """By variable, all its terms; or if those would be a blur, those of the strongest rules."""
    variables = variables_of(system)
    strongest: dict[str, dict[str, None]] = {own.name: {} for own in variables if len(own.terms) > MOST_CURVES}
    for place in np.argsort(-strengths, kind="stable").tolist() if strongest else ():
        rule = system.rules[place]
        for clause in (*rule.clauses, *rule.conclusions):
            if clause.variable in strongest:
                strongest[clause.variable][clause.term] = None
    return {own.name: list(strongest.get(own.name, own.terms))[:MOST_CURVES] for own in variables}


def conclusion_curves(output: Variable, point: Array | None, names: Iterable[str]) -> list[Curve]:
    """A stem for each of some consequents, at its value at a point. Without a point, only constants have one."""
    curves = []
    for name in names:
        term = output.consequents[name]
        if point is None:
            value = math.nan if any(term.coefficients) else term.offset
        else:
            value = float(np.dot(term.row(point.size), [*point, 1.0]))
        curves.append(Curve(name, np.array([value]), np.ones(1), stems=True))
    return curves


def concluded(system: FuzzySystem, output: Variable, point: Array) -> Curve:
    """What the rules conclude together, before it becomes one number."""
    if isinstance(system, Type2System):
        values, lower, upper = system.footprint(point, output.name)
        return Curve("concluded", values, upper, lower, stems=not output.sets)
    return Curve("concluded", *system.output_set(point, output.name), stems=system.methods(output.name).is_weighted)


class Viewpoint(NamedTuple):
    """Where a system is looked at.

    Attributes
    ----------
    point : the value of each input
    across, up, output : by their places, the input or two that the surface is drawn over, and the output it shows
    is_zoomed : whether inputs are shown over their `close_span`, and not over their whole range
    is_rough : whether the surface has fewer points, as a slow system's has while it is being edited
    """

    point: tuple[float, ...] = ()
    across: int = 0
    up: int | None = None
    output: int = 0
    is_zoomed: bool = False
    is_rough: bool = False


@dataclass(frozen=True)
class Fired:
    """A rule that fires, with the `formulas` of any consequents. Rules are numbered from 1.

    In a type-2 system, the strength has a `lower` end.
    """

    number: int
    sentence: str
    formulas: str
    strength: float
    lower: float | None


@dataclass(frozen=True)
class Fallback:
    """What an output gives where no rule does: a number or NaN, and what that is, in words."""

    value: float
    words: str


@dataclass(frozen=True)
class OutputView:
    """One output. Where it is not `fired`, its `value` is that of the `fallback`.

    In a type-2 system, the value is the middle of the two ends of its `centroid`. The `original` system's is None if
    that has other variables.
    """

    name: str
    range: tuple[float, float]
    value: float
    fired: bool
    fallback: Fallback
    original: float | None
    sets: list[Curve]
    concluded: Curve
    centroid: Array | None


@dataclass(frozen=True)
class Surface:
    """Values by [up][across]; or over one input, by [across], with the `original` system's beside them.

    They are NaN where no rule fires. `seconds` is about how long all the points take, also if it is rough.
    """

    across: Array
    up: Array | None
    values: Array
    original: Array | None
    seconds: float


@dataclass(frozen=True)
class RuleView:
    """`fired` has the strongest of the `n_fired` rules, and `sets` those of each input."""

    sets: list[list[Curve]]
    strengths: Array
    n_fired: int
    fired: list[Fired]
    outputs: list[OutputView]
    surface: Surface
    has_original: bool


def close_span(variable: Variable) -> tuple[float, float]:
    """The surroundings of its knots, if they crowd into a small part of its range, as distilled ones do. Else that."""
    low, high = variable.range
    inner = variable.knots()[1:-1]
    if inner.size < 2 or not all(term.is_linear for term in variable.sets.values()):
        return variable.range
    width = float(np.ptp(inner))
    if width > _CROWDED * (high - low):
        return variable.range
    span = max(float(inner[0]) - width, low), min(float(inner[-1]) + width, high)
    changes = (np.ptp(term([*span, *inner])) for term in variable.sets.values())
    return span if max(changes) >= _TELLING else variable.range


def _check(system: FuzzySystem, viewpoint: Viewpoint) -> None:
    point, across, up, output, *_ = viewpoint
    inputs = range(len(system.inputs))
    if len(point) != len(inputs):
        raise FuzzyctlError(f"give one value for each of the {len(inputs)} inputs.")
    if across not in inputs or up not in (None, *inputs) or up == across or output not in range(len(system.outputs)):
        raise FuzzyctlError("a surface needs one of the outputs, over one input or two different ones.")


def _surface(
    original: FuzzySystem | None, edited: FuzzySystem, viewpoint: Viewpoint, spans: Sequence[tuple[float, float]]
) -> Surface:
    point, across, up, output, *_ = viewpoint
    varied, n_points = ([across], _POINTS_ALONG) if up is None else ([across, up], _POINTS_ACROSS)
    axes = [np.linspace(*spans[place], n_points)[:: _ROUGH_STRIDE if viewpoint.is_rough else 1] for place in varied]
    grids = np.meshgrid(*axes)
    rows = np.tile(point, (grids[0].size, 1))
    rows[:, varied] = np.column_stack([grid.ravel() for grid in grids])
    start = time.perf_counter()
    values = edited.where_fired(rows)[:, output].reshape(grids[0].shape)
    seconds = (time.perf_counter() - start) * n_points ** len(varied) / len(rows)
    if up is None:
        return Surface(axes[0], None, values, original.where_fired(rows)[:, output] if original else None, seconds)
    return Surface(axes[0], axes[1], values, None, seconds)


def _formula(term: Consequent, output: Variable, inputs: Sequence[Variable]) -> str:
    """Without the parts that are rounding errors."""
    if isinstance(term, IntervalConsequent):
        return f"[{_formula(term.left, output, inputs)}, {_formula(term.right, output, inputs)}]"
    row = np.array(term.row(len(inputs)))
    effects = np.abs(row) * [*(np.abs(own.range).max() for own in inputs), 1.0]
    *slopes, offset = np.where(effects < _ROUNDING * np.ptp(output.range), 0.0, row).tolist()
    return formula(Consequent(tuple(slopes), offset), [own.name for own in inputs], _DIGITS)


def _fired(system: FuzzySystem, point: Array, strengths: Array) -> list[Fired]:
    """The strongest first."""
    lowers = system.firing_intervals(point)[:, 0] if isinstance(system, Type2System) else [None] * system.n_rules
    outputs = {output.name: output for output in system.outputs if output.consequents}
    fired = []
    for place in np.argsort(-strengths, kind="stable")[: min(MAX_RULES_SHOWN, np.count_nonzero(strengths))].tolist():
        rule = system.rules[place]
        formulas = (
            f"{quote(name)} = {_formula(outputs[name].consequents[term], outputs[name], system.inputs)}"
            for name, term, *_ in rule.conclusions
            if name in outputs
        )
        fired.append(Fired(place + 1, str(rule), ", ".join(formulas), strengths[place], lowers[place]))
    return fired


def _fallback(system: FuzzySystem, output: Variable, is_in_controller: bool) -> Fallback:
    """As a call of the system gives it. A controller always needs a number."""
    if output.name in system.defaults:
        return Fallback(system.fallback(output), "its default")
    if is_in_controller or system.no_rule == "midpoint":
        return Fallback(system.fallback(output), "the middle of its range")
    return Fallback(math.nan, "NaN" if system.no_rule == "nan" else "an error")


def _values(system: FuzzySystem, point: Array, is_in_controller: bool) -> Array:
    values = system.where_fired(point)[0]
    fallbacks = [_fallback(system, output, is_in_controller).value for output in system.outputs]
    return np.where(np.isnan(values), fallbacks, values)


def _outputs(
    original: FuzzySystem | None,
    edited: FuzzySystem,
    point: Array,
    drawn: Mapping[str, Sequence[str]],
    is_in_controller: bool,
) -> list[OutputView]:
    fired = ~np.isnan(edited.where_fired(point)[0])
    values = _values(edited, point, is_in_controller)
    originals = _values(original, point, is_in_controller) if original else [None] * len(values)
    centroids = edited.centroid(point) if isinstance(edited, Type2System) else [None] * len(values)
    used = np.clip(point, *np.transpose([own.range for own in edited.inputs])) if edited.outside == "clamp" else point
    return [
        OutputView(
            name=output.name,
            range=output.range,
            value=values[place],
            fired=bool(fired[place]),
            fallback=_fallback(edited, output, is_in_controller),
            original=originals[place],
            sets=sets_of(output, output.range, drawn[output.name])
            or conclusion_curves(output, used, drawn[output.name]),
            concluded=concluded(edited, output, point),
            centroid=centroids[place],
        )
        for place, output in enumerate(edited.outputs)
    ]


def view_rules(
    original: FuzzySystem | None,
    edited: FuzzySystem,
    viewpoint: Viewpoint,
    spans: Sequence[tuple[float, float]],
    *,
    is_in_controller: bool,
) -> RuleView:
    """Of the edited system over the `spans` of its inputs, with any original's outputs to compare."""
    _check(edited, viewpoint)
    point = finite_array("the point", viewpoint.point)
    strengths = edited.firing_strengths(point)
    drawn = _drawn_terms(edited, strengths)
    return RuleView(
        sets=[sets_of(own, span, drawn[own.name]) for own, span in zip(edited.inputs, spans, strict=True)],
        strengths=strengths[: len(rules_of(edited))],
        n_fired=int(np.count_nonzero(strengths)),
        fired=_fired(edited, point, strengths),
        outputs=_outputs(original, edited, point, drawn, is_in_controller),
        surface=_surface(original, edited, viewpoint, spans),
        has_original=original is not None,
    )
