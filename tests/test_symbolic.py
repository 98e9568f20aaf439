"""Rules as formulas, against the kernels and against numpy's interpolation."""

from itertools import count

import numpy as np
import pytest
from random_systems import CURVED, LINEAR, random_nested, random_points, random_system, random_table

from fuzzyctl.controllers import PDFLC
from fuzzyctl.formula import Program, symbols
from fuzzyctl.fuzzy import FuzzySet, Mamdani, MamdaniType2, Rule, Sugeno, Variable, gaussmf, linear, trimf
from fuzzyctl.fuzzy.symbolic import NoFormulaError, blend, locate, outputs, partition_degrees

pytestmark = pytest.mark.filterwarnings(
    "ignore::fuzzyctl.errors.CoverageWarning", "ignore::fuzzyctl.errors.ConclusionWarning"
)

X = Variable.triangles("x", (0, 1), ["low", "high"])
HEDGES = ("not", "very", "somewhat", "extremely", "indeed", "seldom")


def computed(inputs, results, points):
    program = Program.of(inputs, results)
    return np.array([[value.number for value in program(point)] for point in np.asarray(points).tolist()])


def as_in_a_controller(system, points):
    values = system.where_fired(points)
    return np.where(np.isnan(values), [system.fallback(output) for output in system.outputs], values)


def assert_formula_equals_inference(system, points=None, tolerance=1e-9):
    points = random_points(system, 10) if points is None else points
    x = symbols(len(system.inputs))
    found = computed(x, outputs(system, x), points)
    np.testing.assert_allclose(found, as_in_a_controller(system, points), rtol=0, atol=tolerance)


def test_a_partition_interpolates():
    rng = np.random.default_rng(0)
    knots = np.sort(rng.normal(size=5))
    leaves = rng.normal(size=5)
    points = np.append(2 * rng.normal(size=20), knots)
    x, *free = symbols(6)
    results = [blend(free, x, leaves.tolist()), *partition_degrees(free, x), *locate(knots.tolist(), x)]
    found = computed([x, *free], results, [[point, *knots] for point in points])
    expected = [np.interp(points, knots, values) for values in (leaves, *np.eye(5), np.arange(5))]
    np.testing.assert_allclose([*found.T[:6], found[:, 6] + found[:, 7]], expected, atol=1e-14)


@pytest.mark.parametrize("seed", range(6))
def test_takagi_sugeno_rules_of_any_shape(seed):
    assert_formula_equals_inference(random_nested(seed, kind=Sugeno, hedges=("not",), defaults={"y0": 7.0}))
    and_method = ("min", "prod", "einstein_product", "hamacher_product", "bounded_difference", "prod")[seed]
    or_method = ("max", "probor", "einstein_sum", "hamacher_sum", "bounded_sum", "max")[seed]
    settings = {"and_method": and_method, "or_method": or_method, "aggregation": or_method}
    # A square root makes 1e-8 of a rounding error.
    assert_formula_equals_inference(random_nested(seed, LINEAR + CURVED, Sugeno, HEDGES, **settings), tolerance=1e-7)


@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ("trimf", (0.1, 0.1, 0.59)),
        ("trapmf", (-1, -1, 0, 1)),
        ("rectmf", (0.1, 1)),
        ("linsmf", (1, 1)),
        ("pimf", (-0.5, 0.1, 0.2, 0.59)),
        ("gauss2mf", (0.3, -0.2, 0.1, 0.3)),
        ("gbellmf", (0.3, 1.7, 0.1)),
        ("dsigmf", (5, -0.3, 7, 0.4)),
        ("psigmf", (5, -0.3, -7, 0.4)),
        ("concavemf", (0.1, 0.59)),
        ("concavemf", (0.59, 0.1)),
        ("cosinemf", (0.1, 0.7)),
        ("spikemf", (0.1, 2)),
        ("discretemf", (-0.7, 0, 0.1, 0.3, 0.1, 0.7, 0.59, 0)),
    ],
)
def test_each_membership_function_at_its_edges_too(shape, params):
    x = Variable("x", (-1, 1), {"it": FuzzySet(shape, params)})
    system = Sugeno([x], [Variable("y", (4, 6))], ["if x is it then y = 1"], defuzzifier="wtsum")
    assert_formula_equals_inference(system, np.array([[-2, -1, -0.7, -0.3, 0, 0.1, 0.3, 0.59, 0.8, 1, 2]]).T, 1e-14)


@pytest.mark.parametrize("and_method", ["prod", "min"])
def test_gaussian_rules_far_from_all_their_centres(and_method):
    rng = np.random.default_rng(0)
    inputs = [Variable(name, (-1, 1)) for name in "ab"]
    numbers = rng.normal(size=(3, 2)), rng.uniform(0.1, 1, (3, 2)), rng.normal(size=(3, 1, 3))
    system = Sugeno.from_gaussians(inputs, [Variable("y", (0, 1))], *numbers, and_method=and_method)
    assert_formula_equals_inference(system, np.vstack([rng.normal(size=(5, 2)), [[300, -200]]]))


@pytest.mark.parametrize("seed", range(8))
def test_the_mamdani_closed_form(seed):
    assert_formula_equals_inference(random_table(seed))
    systems = (random_system(n, implication="min", aggregation="max") for n in count(10 * seed))
    assert_formula_equals_inference(next(system for system in systems if system.has_closed_form))


def test_symbols_for_the_knots_of_a_mamdani_table():
    moved = PDFLC(1, 1, 1, (2.0, 0.7, 1.5), dt=1).system
    x = symbols(2)
    terms = {}
    knots = {}
    for variable in (*moved.inputs, *moved.outputs):
        for name, term in variable.terms.items():
            own = [knots.setdefault(knot, *symbols(1)) if abs(knot) < 1 else knot for knot in term.params]
            terms[variable.name, name] = own
    points = random_points(moved, 10) / 5
    results = outputs(PDFLC.standard_system(), x, terms)
    found = computed([*x, *knots.values()], results, [[*point, *knots] for point in points])
    np.testing.assert_allclose(found, moved.where_fired(points), atol=1e-14)


def test_symbols_for_a_set_a_consequent_and_a_weight():
    def system(width, gain, weight):
        y = Variable("y", (0, 4), {"a": linear([gain], 1), "b": linear([-1], 2)})
        rules = [Rule([("x", "high")], [("y", "a")], weight=weight), "if x is low then y is b"]
        return Sugeno([X.with_term("high", gaussmf(width, 1))], [y], rules)

    x, width, gain, weight = free = symbols(4)
    results = outputs(system(1, 1, 1), [x], {("x", "high"): [width, 1.0], ("y", "a"): [gain, 1.0]}, {0: weight})
    assert computed(free, results, [[0.3, 0.4, 3, 0.5]]).item() == pytest.approx(system(0.4, 3, 0.5)(x=0.3))


def test_what_has_no_formula_is_named():
    y = Variable.triangles("y", (0, 2), ["a", "b", "c"])
    system = Mamdani([X], [y], ["if x is low then y is a", "if x is high or x is low then y is b"])
    (knot,) = symbols(1)
    for changed, terms, cause in [
        (system.replace(defuzzifier="mom"), {}, "exact centroid"),
        (system.replace(resolution=101), {}, "exact centroid"),
        (system.replace(or_method="drastic_sum"), {}, "operator drastic_sum"),
        (system.with_term("y", "b", gaussmf(1, 1)), {}, "curved"),
        (system.with_term("y", "b", trimf(1, 1, 1)), {}, "singletons"),
        (MamdaniType2(system.inputs, system.outputs, system.rules), {}, "type-2"),
        (system, {("y", "b"): [0.0, knot, 2.0]}, "do not stay a partition"),
        (system.with_term("y", "b", trimf(0.2, 1, 2)), {("y", "b"): [0.2, knot, 2.0]}, "not a partition"),
    ]:
        with pytest.raises(NoFormulaError, match=cause):
            outputs(changed, symbols(1), terms)
