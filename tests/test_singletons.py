"""Mamdani conclusions of no width, and those that miss their output's range."""

import itertools
from functools import reduce

import dense
import numpy as np
import pytest
from matplotlib.figure import Figure
from samples import FIXTURES
from test_c import assert_same_in_c

import fuzzyctl as fz
from fuzzyctl.errors import ConclusionWarning, ExportWarning, NoRuleWarning
from fuzzyctl.fuzzy import FuzzySet, Mamdani, Variable, gaussmf, linsmf, linzmf, pimf, trapmf, trimf

METHODS = ("centroid", "bisector", "mom", "som", "lom")
FORMS = {
    "trimf": lambda at: trimf(at, at, at),
    "trapmf": lambda at: trapmf(at, at, at, at),
    "pimf": lambda at: pimf(at, at, at, at),
    "rectmf": lambda at: FuzzySet("rectmf", (at, at)),
    "discretemf": lambda at: FuzzySet("discretemf", (-20, 0, at, 0, at, 1, at, 0, 20, 0)),
}
point = FORMS["trimf"]
mixed = pytest.mark.filterwarnings("ignore::fuzzyctl.errors.ConclusionWarning")


def fan(slow, fast, **settings):
    """`slow` fires with 1 - heat, and `fast` with heat."""
    heat, speed = Variable.triangles("heat", (0, 1), ["cool", "warm"]), Variable("fan", (0, 10), {"s": slow, "f": fast})
    return Mamdani([heat], [speed], ["if heat is cool then fan is s", "if heat is warm then fan is f"], **settings)


def random_singletons(seed, wide=(), **settings):
    rng = np.random.default_rng(seed)
    x = Variable("x", (-5, 5), {f"g{i}": gaussmf(3, centre) for i, centre in enumerate(rng.uniform(-5, 5, 6))})
    places = [-5, 5, *rng.uniform(-5, 5, 2)]
    terms = [*(form(at) for form, at in zip(rng.permutation([*FORMS.values()]), places, strict=False)), *wide]
    y = Variable("y", (-5, 5), {f"t{i}": term for i, term in enumerate(terms)})
    concluded = rng.integers(len(places), size=6)
    rules = [f"if x is g{i} then y is t{k} with {rng.uniform(0.2, 1)}" for i, k in enumerate(concluded)]
    rules += [f"if x is right then y is t{len(places) + k}" for k in range(len(wide))]
    return Mamdani([x.with_term("right", linsmf(0, 5))], [y], rules, **settings), np.take(places, concluded)


def test_the_file_with_singletons():
    assert fz.load(FIXTURES / "fis" / "singleton_outputs.fis")([[0], [0.25], [1]]) == pytest.approx([2, 3.5, 8])


@pytest.mark.parametrize("resolution", [None, 101, 4])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_singleton_on_the_grid_and_off_it(form, resolution):
    assert fan(form(2), form(7.77), resolution=resolution)([0.25]) == pytest.approx(0.75 * 2 + 0.25 * 7.77)


def test_ties():
    found = [fan(point(2), point(8), defuzzifier=method)([0.5]) for method in METHODS]
    assert found == pytest.approx([5, 5, 5, 2, 8])


@pytest.mark.parametrize("method", METHODS)
def test_singletons_follow_the_discrete_formulas(method):
    choices = itertools.product(("min", "prod", "einstein_product"), ("max", "sum", "probor"), (None, 37))
    for seed, (implication, aggregation, resolution) in enumerate(choices):
        settings = {"implication": implication, "aggregation": aggregation, "resolution": resolution}
        system, places = random_singletons(seed, defuzzifier=method, **settings)
        for x in (-4.0, 0.3, 2.5):
            strengths, distinct = np.array(dense.strengths(system, [x])), np.unique(places)
            heights = np.array([reduce(dense.OPERATORS[aggregation], strengths[places == at]) for at in distinct])
            assert system([x]) == pytest.approx(dense.defuzzify(method, distinct, heights), abs=1e-12)


def test_a_set_that_only_touches_the_range_is_a_singleton_at_its_end():
    assert fan(linzmf(0, 0), trapmf(10, 10, 11, 12))([0.25]) == pytest.approx(2.5)


def test_singletons_on_neighbouring_floats():
    assert fan(point(0.3), point(8)).with_term("fan", "unused", point(0.1 + 0.2))([0.5]) == pytest.approx(4.15)


def test_a_wide_set_outweighs_a_singleton_and_the_mixture_is_named():
    with pytest.warns(ConclusionWarning, match=r"mixes singletons \('s'\) with wide sets \('f'\)"):
        system = fan(point(2), trimf(6, 8, 10))
    narrow = fan(trimf(2 - 1e-9, 2, 2 + 1e-9), trimf(6, 8, 10))
    assert system([[0], [0.25], [1]]) == pytest.approx(narrow([[0], [0.25], [1]]), abs=1e-6)


@pytest.mark.parametrize("method", ["mom", "som", "lom"])
def test_among_the_maxima_a_singleton_competes_by_height(method):
    system = fan(point(2), trimf(6, 8, 10), defuzzifier=method, implication="prod")
    assert system([[0.25], [0.75]]) == pytest.approx([2, 8])


@mixed
def test_on_matlabs_grid_a_singleton_is_one_point():
    x = np.linspace(0, 10, 101)
    heights = np.maximum(0.75 * (x == 2), np.minimum(0.25, dense.SHAPES["trimf"](x, 6, 8, 10)))
    assert fan(point(2), trimf(6, 8, 10), resolution=101)([0.25]) == pytest.approx(x @ heights / heights.sum())


@pytest.mark.parametrize("outside", [point(12), trimf(10, 11, 12), gaussmf(0.1, 50)])
def test_a_conclusion_outside_the_range_is_named(outside):
    with pytest.warns(ConclusionWarning, match="conclude 'f' have no effect on 'fan'.*Widen the range"):
        system = fan(point(2), outside)
    with pytest.warns(NoRuleWarning, match="concluded for 'fan' are 0 over its range at heat = 1"):
        assert system([[0.5], [1]]).tolist() == [2, 5]


@mixed
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-6), ("float", 1e-3)])
def test_c_agrees(precision, tolerance, tmp_path):
    cases = [((), None), ((), 37), ([trimf(-1, 0, 3)], None), ([gaussmf(1, 1)], None), ([trimf(-1, 0, 3)], 101)]
    systems = [
        random_singletons(seed, wide, defuzzifier=method, resolution=n, aggregation=("max", "sum")[seed % 2])[0]
        for seed, (method, (wide, n)) in enumerate(itertools.product(METHODS, cases))
        if precision == "double" or method in ("centroid", "bisector")
    ]
    other = Variable("z", (0, 1), {"up": linsmf(0, 1)})
    systems.append(
        systems[0].replace(outputs=[other, *systems[0].outputs], rules=[*systems[0].rules, "always z is up"])
    )
    assert_same_in_c(tmp_path, systems, tolerance, precision)


def test_a_singleton_that_matlab_would_miss_is_stated(tmp_path):
    fz.save(fan(point(2), point(8), outside="extend"), tmp_path / "a.fis")
    with pytest.warns(ExportWarning, match="between the 101 points"):
        fz.save(fan(point(2), point(7.77), outside="extend"), tmp_path / "a.fis")


def test_a_singleton_is_drawn_as_a_stem_with_a_dot():
    system = fan(point(2.01), point(8))
    stem, dot, *_ = fz.plot_sets(system, "fan", Figure().subplots()).lines
    assert dot.get_xydata().tolist() == [[2.01, 1]]
    assert np.interp([2.009, 2.011], *stem.get_data()).max() == 0 and stem.get_ydata().max() == 1
    assert system._repr_html_().count("<circle") == 2
