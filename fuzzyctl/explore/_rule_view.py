"""A fuzzy system at one point: its sets, the rules that fire, what they conclude, and the surface through the point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import FuzzySet, FuzzySystem, Type2Set, Type2System, Variable

MAX_RULES_SHOWN = 30

_CROWDED = 0.1  # of a range
_TELLING = 0.5  # If no degree changes by this much among crowded knots, they are only a narrow top.
_POINTS_ALONG = 401  # of a surface over one input
_POINTS_ACROSS = 61  # of each side of one over two
_SAMPLES = 120  # of a curved set, beside its knots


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


def sets_of(variable: Variable, span: tuple[float, float]) -> list[Curve]:
    """Each of its sets, over some span of it."""
    return [_curve(name, term, span) for name, term in variable.sets.items()]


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
    """

    point: tuple[float, ...] = ()
    across: int = 0
    up: int | None = None
    output: int = 0
    is_zoomed: bool = False


@dataclass(frozen=True)
class Fired:
    """A rule that fires. They are numbered from 1. In a type-2 system, the strength has a `lower` end."""

    number: int
    sentence: str
    strength: float
    lower: float | None


@dataclass(frozen=True)
class OutputView:
    """One output. Its `value`, and the `original` system's, are NaN where no rule fires.

    In a type-2 system, the value is the middle of the two ends of its `centroid`.
    """

    name: str
    range: tuple[float, float]
    value: float
    original: float
    sets: list[Curve]
    concluded: Curve
    centroid: Array | None


@dataclass(frozen=True)
class Surface:
    """Values by [up][across]; or over one input, by [across], with the `original` system's beside them."""

    across: Array
    up: Array | None
    values: Array
    original: Array | None


@dataclass(frozen=True)
class RuleView:
    """`fired` has the strongest of the `n_fired` rules, and `sets` those of each input."""

    sets: list[list[Curve]]
    n_rules: int
    n_fired: int
    fired: list[Fired]
    outputs: list[OutputView]
    surface: Surface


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


def first_viewpoint(system: FuzzySystem) -> Viewpoint:
    """The middle of every input, and a surface over inputs that have sets, as far as there are any."""
    places = sorted(range(len(system.inputs)), key=lambda place: not system.inputs[place].terms)
    point = tuple(sum(close_span(variable)) / 2 for variable in system.inputs)
    return Viewpoint(point, places[0], places[1] if places[1:] else None, is_zoomed=True)


def _check(system: FuzzySystem, viewpoint: Viewpoint) -> None:
    point, across, up, output, _ = viewpoint
    inputs = range(len(system.inputs))
    if len(point) != len(inputs):
        raise FuzzyctlError(f"give one value for each of the {len(inputs)} inputs.")
    if across not in inputs or up not in (None, *inputs) or up == across or output not in range(len(system.outputs)):
        raise FuzzyctlError("a surface needs one of the outputs, over one input or two different ones.")


def _surface(
    original: FuzzySystem, edited: FuzzySystem, viewpoint: Viewpoint, spans: Sequence[tuple[float, float]]
) -> Surface:
    point, across, up, output, _ = viewpoint
    varied, n_points = ([across], _POINTS_ALONG) if up is None else ([across, up], _POINTS_ACROSS)
    axes = [np.linspace(*spans[place], n_points) for place in varied]
    grids = np.meshgrid(*axes)
    rows = np.tile(point, (grids[0].size, 1))
    rows[:, varied] = np.column_stack([grid.ravel() for grid in grids])
    values = edited.where_fired(rows)[:, output].reshape(grids[0].shape)
    if up is None:
        return Surface(axes[0], None, values, original.where_fired(rows)[:, output])
    return Surface(axes[0], axes[1], values, None)


def _fired(system: FuzzySystem, point: Array) -> list[Fired]:
    """The strongest first."""
    strengths = system.firing_strengths(point)
    sentences = system.sentences()
    lowers = system.firing_intervals(point)[:, 0] if isinstance(system, Type2System) else [None] * system.n_rules
    order = np.argsort(-strengths, kind="stable").tolist()
    return [Fired(rule + 1, sentences[rule], strengths[rule], lowers[rule]) for rule in order if strengths[rule] > 0]


def _outputs(original: FuzzySystem, edited: FuzzySystem, point: Array) -> list[OutputView]:
    values = edited.where_fired(point)[0]
    originals = original.where_fired(point)[0]
    centroids = edited.centroid(point) if isinstance(edited, Type2System) else [None] * len(values)
    return [
        OutputView(
            name=output.name,
            range=output.range,
            value=values[place],
            original=originals[place],
            sets=sets_of(output, output.range),
            concluded=concluded(edited, output, point),
            centroid=centroids[place],
        )
        for place, output in enumerate(edited.outputs)
    ]


def view_rules(original: FuzzySystem, edited: FuzzySystem, viewpoint: Viewpoint) -> RuleView:
    """Of the edited system, with the original's outputs to compare."""
    _check(edited, viewpoint)
    point = finite_array("the point", viewpoint.point)
    spans = [close_span(variable) if viewpoint.is_zoomed else variable.range for variable in original.inputs]
    fired = _fired(edited, point)
    return RuleView(
        sets=list(map(sets_of, edited.inputs, spans)),
        n_rules=edited.n_rules,
        n_fired=len(fired),
        fired=fired[:MAX_RULES_SHOWN],
        outputs=_outputs(original, edited, point),
        surface=_surface(original, edited, viewpoint, spans),
    )
