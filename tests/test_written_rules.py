"""Parentheses, hedges, names and output sets, and what each consumer of rules makes of them."""

import dense
import numpy as np
import pytest
from matplotlib.figure import Figure
from random_systems import CURVED, LINEAR, random_nested, random_points
from test_c import assert_same_in_c, run_in_c

import fuzzyctl as fz
from fuzzyctl.errors import CoverageWarning, FuzzyctlError, NoRuleWarning
from fuzzyctl.fuzzy import Clause, Group, Mamdani, Rule, Sugeno, Variable, constant, trimf
from fuzzyctl.fuzzy.rules import DUALS

pytestmark = [pytest.mark.filterwarnings(f"ignore::fuzzyctl.errors.{kind}Warning") for kind in ("Coverage", "Export")]

A, B, C = (Variable.triangles(name, (0, 1), ["low", "high"]) for name in "abc")
Y = Variable("y", (-2, 6), {"left": trimf(-2, -1, 0), "right": trimf(2, 4, 6)})
POINT = [0.25, 0.5, 0.875]  # the degrees of "high"


def when(*conditions, **settings):
    return Mamdani([A, B, C], [Y], [f"if {condition} then y is left" for condition in conditions], **settings)


@pytest.mark.parametrize(
    ("condition", "strength"),
    [
        ("a is high and b is high or c is high", 0.875),
        ("c is high or a is high and b is high", 0.875),
        ("a is high and (b is high or c is high)", 0.25),
        ("not (a is high or b is high) and c is high", 0.5),
        ("not a is high", 0.75),
        ("a is very high", 1 / 16),
        ("a is somewhat high", 0.5),
        ("b is extremely high", 1 / 8),
        ("b is very very high", 1 / 16),
        ("a is not very high", 15 / 16),
        ("a is very not high", 9 / 16),
        ("a is indeed high", 1 / 8),
        ("c is seldom high", 0.75),
        ("not very (a is high or b is high)", 0.75),
    ],
)
def test_strengths_by_hand(condition, strength):
    system = when(condition)
    assert system.firing_strengths(POINT) == [strength]
    assert system.replace(rules=system.sentences()) == system


@pytest.mark.parametrize(
    ("and_method", "both", "either"),
    [
        ("hamacher_product", 7 / 15, 8 / 9),
        ("bounded_difference", 0.375, 1.0),
        ("drastic_product", 0.0, 1.0),
        ("nilpotent_minimum", 0.5, 1.0),
    ],
)
def test_further_operators_by_hand(and_method, both, either):
    system = when(
        "b is high and c is high", "b is high or c is high", and_method=and_method, or_method=DUALS[and_method]
    )
    assert system.firing_strengths(POINT) == pytest.approx([both, either])
    assert system.firing_strengths([0, 1, 0.25])[0] == system.firing_strengths([0, 0, 0.25])[1] == pytest.approx(0.25)


def test_a_term_or_an_input_may_be_called_like_a_hedge():
    very = Variable.triangles("very", (0, 1), ["very", "somewhat"])
    system = Mamdani([very], [Y], ["if very is very and not very is very somewhat then y is left"])
    assert system.rules[0].premises == (Clause("very", "very"), Clause("very", "somewhat", True, 2.0))


@pytest.mark.parametrize("kind", [Mamdani, Sugeno])
@pytest.mark.parametrize("seed", range(8))
def test_random_rules_equal_the_dense_reference_and_survive_json(seed, kind, tmp_path):
    system = random_nested(seed, LINEAR + CURVED, kind)
    points = random_points(system, 3)
    np.testing.assert_allclose(system.where_fired(points), [dense.evaluate(system, x) for x in points], atol=1e-4)
    fz.save(system, tmp_path / "a.json")
    np.testing.assert_allclose(fz.load(tmp_path / "a.json")(points), system(points), atol=1e-9)


def test_gaps_are_found_exactly_where_a_grid_finds_them():
    outcomes = set()
    for seed in range(40):
        system = random_nested(seed)
        axes = np.meshgrid(*[np.linspace(-5, 5, 41)] * len(system.inputs))  # the corners, and points between them
        silent = system.firing_strengths(np.stack(axes, axis=-1).reshape(-1, len(axes))) < 1e-7
        for output in system.outputs:
            own = [any(c.variable == output.name for c in rule.conclusions) for rule in system.rules]
            gaps = [gap.point for gap in system.gaps if gap.output == output.name]
            assert all(system.firing_strengths(point)[own].max(initial=0) < 1e-7 for point in gaps)
            assert gaps or not silent[:, own].all(axis=1).any()
            outcomes.add(bool(gaps))
    assert outcomes == {True, False}


def test_a_search_that_cannot_be_complete_says_so():
    with pytest.warns(CoverageWarning, match="under bounded_difference a rule can be silent"):
        when(*(f"a is {p} and b is {q}" for p in A.terms for q in B.terms), and_method="bounded_difference")
    with pytest.warns(CoverageWarning, match="too intricate"):
        when(" and ".join(["(a is low or a is high)"] * 40))


def test_groups_have_limits():
    deep = wide = Clause("a", "low")
    with pytest.raises(FuzzyctlError, match="more than 32 deep"):
        for _ in range(33):
            deep = Group((deep,))
    with pytest.raises(FuzzyctlError, match="1 to 10000 premises"):
        for _ in range(14):
            wide = Group((wide, wide))


def test_inputs_by_name():
    system = Sugeno([A, B], [Variable("y", (0, 1))], ["always y = a + 10*b"])
    assert system(b=0.5, a=1) == system({"b": 0.5, "a": 1, "time": 3}) == system(x=[1, 0.5]) == 6
    assert system(a=[0, 1], b=0.5).tolist() == [5, 6]
    assert when("b is high").firing_strengths(c=0, b=0.25, a=0) == [0.25]
    for arguments, keywords, message in [
        ((), {"a": 1}, "lacks 'b'"),
        ((), {"a": 1, "b": 1, "bb": 1}, "unknown input 'bb'. Did you mean 'b'"),
        (([1, 1],), {"a": 1}, "not both"),
        ((), {"a": [1, 2], "b": [1, 2, 3]}, "columns of one length"),
        ((), {"a": "low", "b": 1}, "'a' must be numbers"),
        ((), {}, "lacks 'a', 'b'"),
    ]:
        with pytest.raises(FuzzyctlError, match=message):
            system(*arguments, **keywords)


def test_the_output_set_is_what_was_defuzzified():
    system = Mamdani([A], [Y], ["if a is low then y is left", "if a is high then y is very right"])
    values, degrees = system.output_set({"a": 0.25})
    expected = np.maximum(np.minimum(0.75, Y.terms["left"](values)), np.minimum(0.25, Y.terms["right"](values) ** 2))
    np.testing.assert_allclose(degrees, expected, atol=1e-15)
    assert np.trapezoid(values * degrees, values) / np.trapezoid(degrees, values) == pytest.approx(system(a=0.25), 1e-3)
    (inset,) = fz.plot_rules(system, [0.25], Figure().subplots()).child_axes
    assert inset.collections[0].get_paths()[0].vertices[:, 1].max() == 0.75
    assert inset.lines[0].get_xdata()[0] == system(a=0.25)
    assert not fz.plot_rules(system, [0.25], Figure().subplots(), outputs=[]).child_axes
    with pytest.raises(FuzzyctlError, match="one point, not 2"):
        system.output_set([[0], [1]])


def shared_conclusions(**settings):
    rules = ["if a is high then y = 2*a", "if b is high then y = 2*a", "if c is high then y = 4"]
    return Sugeno([A, B, C], [Variable("y", (0, 4))], rules, **settings)


def test_equal_sugeno_conclusions_can_be_aggregated():
    system = shared_conclusions(aggregation="max")
    assert np.array(system.output_set(POINT)).tolist() == [[0.5, 4], [0.5, 0.875]]
    assert system(POINT) == pytest.approx((0.5 * 0.5 + 4 * 0.875) / 1.375)
    assert shared_conclusions()(POINT) == pytest.approx((0.5 * 0.75 + 4 * 0.875) / 1.625)


def test_outputs_can_have_their_own_methods_and_defaults(tmp_path):
    outputs = [Variable(name, Y.range, Y.terms) for name in ("type", "z")]
    own = {"per_output": {"type": {"defuzzifier": "leftmost"}}, "defaults": {"type": 9.0}}
    system = Mamdani([A], outputs, ["if a is high then type is left and z is left"], defuzzifier="rightmost", **own)
    assert system(a=0.5).tolist() == [-1.5, -0.5]
    with pytest.warns(NoRuleWarning, match="for 'z'"):
        assert system(a=0).tolist() == [9, 2]
    assert "output type on [-2, 6], defuzzifier leftmost, default 9" in str(system)
    fz.save(system, tmp_path / "a.json")
    assert fz.load(tmp_path / "a.json") == system
    for suffix, message in ((".c", "no per_output"), (".fis", "one set of operators")):
        with pytest.raises(FuzzyctlError, match=message):
            fz.save(system, tmp_path / f"a{suffix}")
    for bad, message in [
        ({"defaults": {"zz": 1}}, "unknown output in defaults, 'zz'"),
        ({"defaults": [1]}, "must be a dict"),
        ({"defaults": {"z": np.nan}}, "finite"),
        ({"per_output": {"z": "mom"}}, "must be a dict"),
        ({"per_output": {"z": {"and_method": "min"}}}, "unknown setting of an output"),
        ({"per_output": {"z": {"defuzzifier": "wtaver"}}}, "unknown value of defuzzifier"),
    ]:
        with pytest.raises(FuzzyctlError, match=message):
            system.replace(**bad)


def test_c_equals_python(tmp_path):
    every_hedge = tuple(dense.HEDGES)
    systems = [
        random_nested(seed, kind=Sugeno, hedges=every_hedge, and_method=first, or_method=second, aggregation="max")
        for seed, (first, second) in enumerate(DUALS.items())
    ]
    systems += [random_nested(1, defuzzifier="leftmost"), random_nested(2, defuzzifier="rightmost", resolution=101)]
    systems += [random_nested(3, defuzzifier="first_mom", resolution=points) for points in (None, 101)]
    assert_same_in_c(tmp_path, systems, 1e-7)  # A square root makes 1e-8 of a rounding error.


def test_a_default_reaches_c_and_the_actuator(tmp_path):
    system = Sugeno([A], [Variable("u", (0, 4), {"on": constant(4)})], ["if a is high then u is on"], defaults={"u": 1})
    assert run_in_c(tmp_path, [system], [np.array([[0.0], [1.0]])])[0].tolist() == [1, 4]
    with pytest.warns(NoRuleWarning):
        assert fz.FuzzyController(system, ["e"], dt=1).start().step(0, 0) == 1


def test_fixed_point_refuses_what_it_lacks(tmp_path):
    nested = shared_conclusions().replace(rules=["if very (a is high or b is high) then y = 1", "always y = 0"])
    for system, message in ((nested, "hedge"), (shared_conclusions(aggregation="max"), "aggregation")):
        law = fz.FuzzyController(system, ["e", "de", "r"], dt=1, limits=(-4, 4))
        with pytest.raises(FuzzyctlError, match=message):
            fz.save(law, tmp_path / "a.c", precision="fixed", span=(-1, 1))


def test_a_fis_gets_exactly_equivalent_rules_or_none(tmp_path):
    path, points = tmp_path / "a.fis", np.random.default_rng(0).uniform(0, 1, (30, 3))
    for system, rows in [
        (when("a is very high and (b is low or c is high)", and_method="prod"), 2),
        (when("a is low or a is very high"), 2),
        (when("not (a is high and b is low)", and_method="prod", or_method="probor", aggregation="sum"), 1),
    ]:
        fz.save(system, path)
        assert fz.load(path).n_rules == rows
        np.testing.assert_allclose(fz.load(path).output_set(points[0])[1], system.output_set(points[0])[1], atol=1e-15)
    for system in [
        when("a is high and (b is low or c is high)", aggregation="sum"),
        when("a is high and (b is low or c is high)", or_method="probor"),
        when("not (a is high and b is low)", and_method="prod"),
        when("a is indeed high"),
        when("a is low", defuzzifier="leftmost"),
        shared_conclusions(aggregation="max"),
    ]:
        with pytest.raises(FuzzyctlError, match=r"a \.fis (cannot hold the rule|has)"):
            fz.save(system, path)


def test_a_rule_takes_groups_without_text():
    either = Group((Clause("b", "low"), Clause("c", "high")), "or")
    rule = Rule((Clause("a", "high"), either), (Clause("y", "left"),))
    assert str(rule) == "if a is high and (b is low or c is high) then y is left"
    assert when(rule.condition).rules == (rule,)
