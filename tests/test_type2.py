"""Interval type-2 systems: against brute force, PyIT2FLS, and type-1 systems as the limit."""

import itertools

import numpy as np
import pyit2fls as peer
import pytest
from matplotlib.figure import Figure
from random_systems import CURVED, LINEAR, random_points, random_system
from test_c import assert_same_in_c, run_in_c

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC
from fuzzyctl.errors import ExportWarning, FisWarning, NoRuleWarning
from fuzzyctl.fuzzy import gaussmf, trapmf, trimf, type2
from fuzzyctl.loop import LinearPlant

pytestmark = pytest.mark.filterwarnings("ignore::fuzzyctl.errors.CoverageWarning")

JOIN = {"min": np.minimum, "max": np.maximum, "prod": np.multiply, "sum": np.add, "probor": lambda a, b: a + b - a * b}


def blurred(system, band, **settings):
    """A type-1 system with each of its sets made a type-2 one."""
    inputs, outputs = (
        [fz.Variable(v.name, v.range, {**v.terms, **{k: band(term) for k, term in v.sets.items()}}) for v in group]
        for group in (system.inputs, system.outputs)
    )
    is_mamdani = isinstance(system, fz.Mamdani)
    names = ["and_method", "or_method", "outside", *(["implication", "aggregation"] if is_mamdani else [])]
    kind = fz.MamdaniType2 if is_mamdani else fz.SugenoType2
    return kind(inputs, outputs, system.rules, **{name: getattr(system, name) for name in names}, **settings)


def type1(seed, sugeno, shapes):
    kind, defuzzifier = (fz.Sugeno, "wtaver") if sugeno else (fz.Mamdani, "centroid")
    return random_system(seed, shapes, kind, defuzzifier=defuzzifier)


def random_type2(seed, sugeno, shapes, **settings):
    rng = np.random.default_rng(seed)

    def band(term):
        return type2(term, scale=rng.uniform(0.3, 1), lag=rng.uniform(0, 0.7, 2 if term.is_linear else 1))

    return blurred(type1(seed, sugeno, shapes), band, **settings)


def edges(term, clause, x):
    """From the definition. A straight set's lower edge has its feet moved inwards."""
    lag = term.lag[0]
    if lag != term.lag[1]:
        peak = term.knots[np.argmax(term(term.knots))]
        lag = np.where(x < peak, *term.lag)
    lower = term.scale * np.clip((term(x) - lag) / (1 - lag), 0, 1)
    both = np.array([lower, term(x)]) ** clause.power
    return 1 - both[::-1] if clause.negated else both


def strengths(system, point):
    known = {
        v.name: (v, np.clip(x, *v.range) if system.outside == "clamp" else x)
        for v, x in zip(system.inputs, point, strict=True)
    }
    for rule in system.rules:
        total = np.full(2, 1.0 if rule.connective == "and" else 0.0)
        for clause in rule.premises:
            variable, x = known[clause.variable]
            join = JOIN[system.and_method if rule.connective == "and" else system.or_method]
            total = join(total, edges(variable.terms[clause.term], clause, x))
        yield rule, rule.weight * total, np.array([x for _, x in known.values()])


def every_switch(x, lower, upper):
    """The least and greatest centroid, over every place at which a set can go from one edge to the other."""
    ends = []
    for before, after, pick in ((upper, lower, np.nanmin), (lower, upper, np.nanmax)):
        area, moment = (
            np.append(0, np.cumsum(before * w)) + np.append(np.cumsum((after * w)[::-1])[::-1], 0) for w in (1, x)
        )
        ends.append(pick(moment / np.where(area > 0, area, np.nan)) if upper.any() else np.nan)
    return ends


def fine_centroid(system, output, point, n=20_001):
    """By the midpoint rule on a grid that has a node at each corner."""
    nodes = np.union1d(np.linspace(*output.range, n), output.knots())
    x, total = (nodes[1:] + nodes[:-1]) / 2, np.zeros((2, nodes.size - 1))
    for rule, both, _ in strengths(system, point):
        for clause in (c for c in rule.conclusions if c.variable == output.name and both.any()):
            implied = JOIN[system.implication](both[:, None], edges(output.terms[clause.term], clause, x))
            total = JOIN[system.aggregation](total, implied)
    return every_switch(x, *(total * np.diff(nodes))), total[0].mean()


@pytest.mark.parametrize("seed", range(12))
def test_mamdani_equals_brute_force(seed):
    system, compared = random_type2(seed, False, CURVED if seed % 2 else LINEAR), 0
    for point in random_points(system, 8):
        for output, found in zip(system.outputs, system.centroid(point), strict=True):
            expected, lower_area = fine_centroid(system, output, point)
            # With no lower edge, the ends are those of the support, which a grid finds only to half a step.
            tolerance = 1e-6 if lower_area > 1e-3 else 1e-4
            np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.ptp(output.range))
            compared += np.isfinite(found).all()
    assert compared


def test_a_narrow_dip_between_two_sets_that_are_clipped_alike(tmp_path):
    sets = {"falling": trapmf(0, 0, 0, 10), "rising": trapmf(2, 10, 10, 10)}
    rules = [f"always y is {name} with 0.47" for name in sets]
    system = fz.Mamdani([fz.Variable("x", (0, 1))], [fz.Variable("y", (0, 10), sets)], rules)
    assert blurred(system, type2)([0]) == pytest.approx(system([0]), abs=1e-9)
    assert_same_in_c(tmp_path, [blurred(system, type2)], 1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_sugeno_equals_the_best_of_all_corners(seed):
    system, compared = random_type2(seed, True, CURVED if seed % 2 else LINEAR), 0
    for point in random_points(system, 10):
        for output, found in zip(system.outputs, system.centroid(point), strict=True):
            fired = [
                (output.terms[c.term].row(x.size) @ np.append(x, 1), both)
                for rule, both, x in strengths(system, point)
                for c in rule.conclusions
                if c.variable == output.name and both.any()
            ]
            corners = np.array([w for w in itertools.product(*(both for _, both in fired)) if any(w)])
            means = corners @ [value for value, _ in fired] / corners.sum(axis=1) if fired else np.array([np.nan])
            np.testing.assert_allclose(found, [means.min(), means.max()], rtol=1e-9, atol=1e-9)
            compared += bool(fired)
    assert compared


@pytest.mark.parametrize(("seed", "sugeno"), list(itertools.product(range(6), (False, True))))
def test_with_no_footprint_it_is_type_1(seed, sugeno):
    system = type1(seed, sugeno, CURVED if seed % 2 else LINEAR)
    x = random_points(system, 30)
    np.testing.assert_allclose(blurred(system, type2).where_fired(x), system.where_fired(x), atol=2e-6)
    np.testing.assert_allclose(blurred(system, lambda term: term).where_fired(x), system.where_fired(x), atol=2e-6)


def test_against_pyit2fls():
    grid, centres = np.linspace(0, 1, 201), {"low": 0.0, "middle": 0.4, "high": 1.0}
    ours = {name: type2(gaussmf(0.25, c), gaussmf(0.15, c), scale=0.9) for name, c in centres.items()}
    theirs = {
        name: peer.IT2FS(grid, peer.gaussian_mf, [c, 0.25, 1], peer.gaussian_mf, [c, 0.15, 0.9])
        for name, c in centres.items()
    }
    table = [("low", "low", "low"), ("low", "high", "middle"), ("middle", "middle", "high"), ("high", "high", "low")]
    other = peer.IT2Mamdani(peer.min_t_norm, peer.max_s_norm, method="Centroid", algorithm="KM")
    other.add_input_variable("a"), other.add_input_variable("b"), other.add_output_variable("y")
    for a, b, y in table:
        other.add_rule([("a", theirs[a]), ("b", theirs[b])], [("y", theirs[y])])
    rules = [f"if a is {a} and b is {b} then y is {y}" for a, b, y in table]
    a, b, y = (fz.Variable(name, (0, 1), ours) for name in "aby")
    system = fz.MamdaniType2([a, b], [y], rules, resolution=201)
    for point in np.random.default_rng(0).uniform(size=(10, 2)):
        expected = other.evaluate(dict(zip("ab", point, strict=True)))[1]["y"]
        np.testing.assert_allclose(system.centroid(point)[0], expected, atol=1e-6)


def small(rules=("if x is low then y is low", "if x is high then y is high"), **settings):
    sets = {"low": type2(trimf(-1, 0, 1), lag=0.2), "high": type2(trimf(0, 1, 2), scale=0.5, lag=(0.6, 0))}
    return fz.MamdaniType2([fz.Variable("x", (0, 1), sets)], [fz.Variable("y", (0, 1), sets)], rules, **settings)


def test_not_turns_an_interval_round_and_hedges_keep_it():
    system = small(["if not (x is low or x is high) then y is low", "if x is very not low then y is high"])
    np.testing.assert_allclose(system.firing_intervals(x=0.4), [[0.4, 0.5], [0.16, 0.25]])
    values, lower, upper = system.footprint([0.4])
    assert (lower[0], upper[0], lower[-1], upper[-1]) == pytest.approx((0.4, 0.5, 0.16, 0.25))
    assert system(x=0.4) == pytest.approx(np.mean(every_switch(values, lower, upper)), abs=1e-3)


def test_with_no_lower_edge_the_centroid_is_the_support_and_with_no_upper_there_is_none():
    sets = {"a": type2(trapmf(1, 2, 3, 7), lag=0.5)}
    system = fz.MamdaniType2(
        [fz.Variable("x", (0, 9), sets)], [fz.Variable("y", (0, 9), sets)], ["if x is a then y is a"]
    )
    np.testing.assert_array_equal(system.centroid([[1.2], [0.5]])[:, 0], [[1, 7], [np.nan, np.nan]])
    with pytest.warns(NoRuleWarning):
        assert system([0.5]) == 4.5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: type2(trimf(0, 1, 2), scale=1.5), "at most 1"),
        (lambda: type2(trimf(0, 1, 2), lag=(0, 0.1, 0.2)), "one for each side"),
        (lambda: type2(trimf(0, 1, 2), lag=-0.1), "from 0 to 1"),
        (lambda: type2(trimf(0, 1, 2), trimf(0, 1.5, 2)), "above the upper at 1.5"),
        (lambda: type2(type2(trimf(0, 1, 2))), "must be a type-1 set"),
        (lambda: fz.Mamdani(small().inputs, small().outputs, small().rules), "use MamdaniType2"),
        (lambda: small().with_term("y", "low", trimf(0.3, 0.3, 0.3)), "no width at 0.3"),
        (lambda: small(defuzzifier="mom"), "unknown value of defuzzifier"),
    ],
)
def test_what_is_refused(make, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        make()


def test_matlabs_file(shared, tmp_path):
    path = shared / "fis" / "type2" / "pd_type2.fis"
    system = fz.load(path)
    # e is Z to a degree of 5/7 and PS to 2/7; change_e is Z. The lower degrees are (degree - 0.1) / 0.9.
    z, ps = (5 / 7 - 0.1) / 0.9, (2 / 7 - 0.1) / 0.9
    assert isinstance(system, fz.SugenoType2) and system.n_rules == 25
    np.testing.assert_allclose(system.centroid([0.1, 0])[0], [-0.5 * 2 / 7 / (2 / 7 + z), -0.5 * ps / (ps + 5 / 7)])
    fz.save(system, tmp_path / "copy.fis")
    assert (tmp_path / "copy.fis").read_text().split() == path.read_text().split()


@pytest.mark.filterwarnings("ignore::fuzzyctl.errors.ExportWarning", "ignore::fuzzyctl.errors.FisWarning")
@pytest.mark.parametrize("seed", range(8))
def test_saved_and_loaded(seed, tmp_path):
    system = random_type2(seed, seed % 2 == 0, CURVED if seed % 4 > 1 else LINEAR).replace(outside="extend")
    x = random_points(system, 20)
    fz.save(system, tmp_path / "a.json"), fz.save(system, tmp_path / "a.fis")
    assert fz.load(tmp_path / "a.json") == system
    np.testing.assert_allclose(fz.load(tmp_path / "a.fis").centroid(x), system.centroid(x), atol=1e-9)


def test_what_a_format_cannot_hold(tmp_path):
    own_lower = small().with_term("x", "low", type2(gaussmf(0.5, 0), gaussmf(0.3, 0)))
    fz.save(own_lower, tmp_path / "a.json")
    assert fz.load(tmp_path / "a.json") == own_lower and "lower gaussmf(0.3, 0)" in str(own_lower)
    for name, message in (("a.fis", "only by its scale and lag"), ("a.fll", "no type-2"), ("a.fcl", "no type-2")):
        with pytest.raises(fz.FuzzyctlError, match=message):
            fz.save(own_lower.replace(outside="extend"), tmp_path / name)
    with pytest.warns(ExportWarning, match="may have another shape"):
        fz.save(small(outside="extend").with_term("x", "low", type2(gaussmf(0.5, 0), lag=0.2)), tmp_path / "a.fis")
    with pytest.warns(FisWarning, match="line 20: a curved set"):
        assert fz.load(tmp_path / "a.fis", resolution=101).resolution == 101


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.5],[0.6 0]", "[0.5]", r"line 20: expected \[numbers\], or for a type-2"),
        ("[0.5],[0.6 0]", "[2],[0.6 0]", "line 20: the scale"),
        ("karnikmendel", "myReduction", "line 13: unknown TypeReductionMethod"),
    ],
)
def test_a_broken_file(old, new, message, tmp_path):
    fz.save(small(outside="extend"), path := tmp_path / "a.fis")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(fz.FuzzyctlError, match=message):
        fz.load(path)


def test_in_c(tmp_path):
    systems = [random_type2(seed, seed % 2 == 0, CURVED if seed > 1 else LINEAR) for seed in range(4)]
    grouped = small(["if not (x is low or x is high) then y is low", "always y is not high"], resolution=101)
    assert_same_in_c(tmp_path, [*systems, grouped], 1e-9)
    (single := tmp_path / "float").mkdir()
    assert_same_in_c(single, [systems[0], small()], 1e-3, "float")


@pytest.mark.parametrize("sugeno", [False, True])
@pytest.mark.slow
def test_in_a_closed_loop_and_in_its_c(sugeno, tmp_path):
    plant = LinearPlant([[-0.2]], [[0.4]], [[1.0]], dt=0.1, input_limits=(-5, 5))
    rules = PDFLC.standard_system()
    if sugeno:
        numbers = {name: fz.fuzzy.constant(term.params[1]) for name, term in rules.outputs[0].terms.items()}
        rules = fz.Sugeno(rules.inputs, [fz.Variable(rules.outputs[0].name, (-1, 1), numbers)], rules.rules)

    def law(system):
        return fz.FuzzyController(system, ("e", "de"), (0.5, 0.2), ("u",), (4.0,), ki=0.5, dt=0.1, limits=(-5, 5))

    plain, sharp, blurry = law(rules), law(blurred(rules, type2)), law(blurred(rules, lambda s: type2(s, lag=0.3)))
    traces = [fz.simulate(plant, controller, 1.0, duration=40) for controller in (plain, sharp, blurry)]
    np.testing.assert_allclose(traces[1].y, traces[0].y, atol=1e-7)
    assert np.abs(traces[2].y - traces[0].y).max() > 1e-3 and traces[2].y[-1] == pytest.approx(1, abs=1e-3)
    assert fz.margins(plant, blurry).stable
    (found,) = run_in_c(tmp_path, [blurry], [np.column_stack([traces[2].r, traces[2].y])])
    np.testing.assert_allclose(found, traces[2].u, atol=1e-7)
    with pytest.raises(fz.FuzzyctlError, match="type-2"):
        fz.save(blurry, tmp_path / "fixed.c", precision="fixed", span=(-2, 2))
    assert "type-2" in str(fz.prove(plant, blurry, fz.Task(steps=(0.5, 1), duration=60), seconds=1))


def test_plots_shade_the_footprint():
    system, figure = small(), Figure()
    assert len(fz.plot_sets(system, "x", figure.add_subplot()).collections) == 2
    rules = fz.plot_rules(system, [0.7], figure.add_subplot())
    assert [bar.get_width() for bar in rules.patches] == pytest.approx([0.7, 0.3, 0.125, 0.125])
    assert len(rules.child_axes[0].collections) == 2 and system._repr_html_().count("<polygon") == 4
