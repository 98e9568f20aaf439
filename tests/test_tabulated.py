"""Defuzzification from tables, against the sweep over the sets themselves and against quadrature."""

import dense
import numpy as np
import pytest
from random_systems import CURVED, LINEAR, random_points, random_system
from scipy.integrate import quad

from fuzzyctl.fuzzy import Mamdani, Variable, _cells, gaussmf, smf, trimf

pytestmark = pytest.mark.filterwarnings("ignore::fuzzyctl.errors.CoverageWarning")

X = Variable.triangles("x", (0, 1), ["low", "high"])


@pytest.mark.parametrize("method", Mamdani.choices["defuzzifier"])
def test_straight_sets_give_the_sweeps_values_to_rounding(method, monkeypatch):
    systems = [random_system(seed, defuzzifier=method) for seed in range(24)]
    systems += [random_system(seed, defuzzifier=method, implication="min", aggregation="max") for seed in range(12)]
    found = [(system.packed.size, system.where_fired(random_points(system, 20))) for system in systems]
    monkeypatch.setattr(_cells, "MAX_SETS", 0)
    swept = [system.replace() for system in systems]
    assert sum(system.packed.size < size for system, (size, _) in zip(swept, found, strict=True)) > 20
    for system, (_, values) in zip(swept, found, strict=True):
        np.testing.assert_allclose(values, system.where_fired(random_points(system, 20)), rtol=0, atol=1e-9)


@pytest.mark.parametrize("implication", Mamdani.choices["implication"])
@pytest.mark.parametrize("aggregation", Mamdani.choices["aggregation"])
def test_curved_sets_give_the_dense_centroid(implication, aggregation):
    seed = 6 * Mamdani.choices["implication"].index(implication) + Mamdani.choices["aggregation"].index(aggregation)
    system = random_system(seed, CURVED + LINEAR, implication=implication, aggregation=aggregation)
    points = random_points(system, 3)
    np.testing.assert_allclose(system.where_fired(points), [dense.evaluate(system, x) for x in points], atol=2e-6)


@pytest.mark.parametrize("aggregation", ["max", "probor"])
@pytest.mark.parametrize("strength", [0.6, 1e-3, 1e-7, 1e-30])
def test_weak_rules_are_as_accurate_as_strong_ones(strength, aggregation):
    y = Variable("y", (0, 30), {"a": gaussmf(1, 4), "b": gaussmf(1.5, 9)})
    rules = ["if x is high then y is a", "if x is high then y is b with 0.7"]

    def height(value):
        a, b = min(strength, y.terms["a"](value)), min(0.7 * strength, y.terms["b"](value))
        return (max(a, b) if aggregation == "max" else a + b - a * b) / strength

    options = {"points": np.arange(1.0, 30), "limit": 500}
    expected = quad(lambda value: value * height(value), 0, 30, **options)[0] / quad(height, 0, 30, **options)[0]
    assert Mamdani([X], [y], rules, aggregation=aggregation)(x=strength) == pytest.approx(expected, abs=1e-5)


def test_more_sets_than_a_table_holds():
    n = _cells.MAX_SETS + 1
    y = Variable("y", (0, 2 * n), {f"t{i}": trimf(2 * i, 2 * i + 1, 2 * i + 2) for i in range(n)})
    assert Mamdani([X], [y], [f"if x is high then y is t{i}" for i in range(n)])(x=0.3) == pytest.approx(n)


@pytest.mark.parametrize("method", ["centroid", "bisector"])
def test_groups_of_cells_give_what_their_cells_do(method, monkeypatch):
    options = {"implication": "min", "aggregation": "max", "defuzzifier": method}
    systems = [random_system(seed, CURVED + LINEAR, **options) for seed in range(30)]
    found = [(system.packed.size, system.where_fired(random_points(system, 40))) for system in systems]
    monkeypatch.setattr(_cells, "_GROUP_SIZES", ())
    ungrouped = [system.replace() for system in systems]
    assert sum(system.packed.size < size for system, (size, _) in zip(ungrouped, found, strict=True)) > 20
    for system, (_, values) in zip(ungrouped, found, strict=True):
        np.testing.assert_allclose(values, system.where_fired(random_points(system, 40)), rtol=0, atol=1e-7)


@pytest.mark.parametrize("aggregation", ["max", "sum", "probor"])
@pytest.mark.parametrize("strength", [6e-5, 3e-6, 2e-13])
def test_a_weak_rule_is_clipped_rightly_at_a_flat_foot(strength, aggregation):
    y = Variable("y", (-5, 5), {"a": smf(-4, 5.5)})
    rise = 9.5 * np.sqrt(strength / 2)  # The set is a parabola up to there, and then flat.
    areas, middles = np.array([rise / 3, 9 - rise]), np.array([-4 + 0.75 * rise, (1 + rise) / 2])
    found = Mamdani([X], [y], ["if x is high then y is a"], aggregation=aggregation)(x=strength)
    assert found == pytest.approx(areas @ middles / areas.sum(), abs=1e-5)
    beside = Mamdani([X], [y], ["if x is high then y is a", "if x is low then y is a"], aggregation="sum")
    assert beside(x=strength) == pytest.approx(beside(x=0.0), abs=20 * strength + 1e-7)
