"""Tuning a given system: against data, against a cost, and in a loop."""

import control
import numpy as np
import pandas as pd
import pytest
from random_systems import LINEAR, random_nested, random_points, random_system, random_table
from test_type2 import random_type2

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.design import SearchSpace
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.design._own_controller import _costs, _system_space, cost_of
from fuzzyctl.design._space import gain_space
from fuzzyctl.fuzzy import FuzzyTree, IntervalConsequent, Tsukamoto, constant, gaussmf, linsmf, linzmf, trimf, type2
from fuzzyctl.fuzzy.freedoms import Freedoms
from fuzzyctl.fuzzy.inference import infer
from fuzzyctl.loop import LinearPlant
from fuzzyctl.task.problem import Problem

pytestmark = pytest.mark.filterwarnings("ignore::fuzzyctl.errors.CoverageWarning")

LABELS = ["NB", "NS", "Z", "PS", "PB"]
EVEN = np.linspace(-1, 1, 5)
DIAGONAL = np.clip(np.add.outer(range(5), range(5)) - 2, 0, 4)
ALL = ["sets", "rules", "weights"]
X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
FRESH = np.random.default_rng(1).uniform(-1, 1, (300, 2))


def table(e=EVEN, de=EVEN, u=EVEN, cells=DIAGONAL, kind=fz.Mamdani):
    variables = [fz.Variable.triangles(n, (-1, 1), LABELS, peaks=p) for n, p in (("e", e), ("de", de), ("u", u))]
    if kind is not fz.Mamdani:
        variables[2] = fz.Variable("u", (-1, 1), dict(zip(LABELS, map(constant, u), strict=True)))
    if kind is fz.SugenoType2:
        variables[:2] = [
            fz.Variable(v.name, v.range, {name: type2(s, lag=0.2) for name, s in v.sets.items()}) for v in variables[:2]
        ]
    rules = [f"if e is {LABELS[i]} and de is {LABELS[j]} then u is {LABELS[k]}" for (i, j), k in np.ndenumerate(cells)]
    return kind(variables[:2], variables[2:], rules)


def chain(peaks=EVEN):
    x = fz.Variable.triangles("u", (-1, 1), LABELS, peaks=peaks)
    rules = [f"if u is {label} then z = {value**3}" for label, value in zip(LABELS, EVEN, strict=True)]
    return FuzzyTree([fz.Sugeno([x], [fz.Variable("z", (-1, 1))], rules), table(e=peaks)])


def tsukamoto():
    z = fz.Variable("z", (0, 10), {"small": linzmf(1, 6), "large": linsmf(4, 9)})
    return Tsukamoto(table().inputs, [z], ["if e is not PB then z is small", "if de is not Z then z is large"])


def rmse(system, truth):
    return float(np.sqrt(np.mean((system(FRESH) - truth(FRESH)) ** 2)))


def assert_ordered_partitions(system):
    x = np.linspace(-1, 1, 201)
    for variable in (*system.inputs, *system.outputs):
        assert list(variable.terms) == LABELS
        if variable.sets:
            assert sum(term(x) for term in variable.sets.values()) == pytest.approx(1)
            assert (np.diff([term.params[1] for term in variable.sets.values()]) > 0).all()


MAKERS = {
    "table": random_table,
    "straight": random_system,
    "curved": lambda seed: random_system(seed, ["gaussmf", "gbellmf", "pimf", "trimf"]),
    "summed": lambda seed: random_system(seed, implication="prod", aggregation="sum", defuzzifier="bisector"),
    "nested": random_nested,
    "sugeno": lambda seed: random_system(seed, kind=fz.Sugeno),
    "sugeno, max": lambda seed: random_system(seed, kind=fz.Sugeno, aggregation="max"),
    "type 2": lambda seed: random_type2(seed, False, LINEAR),
    "sugeno, type 2": lambda seed: random_type2(seed, True, LINEAR),
    "tsukamoto": lambda seed: tsukamoto(),
    "intervals": lambda seed: table(kind=fz.SugenoType2).with_term(
        "u", "PS", IntervalConsequent.between(constant(0.4), constant(0.6))
    ),
    "chain": lambda seed: chain(),
}


@pytest.mark.filterwarnings("ignore::fuzzyctl.errors.ConclusionWarning")
@pytest.mark.parametrize("kind", MAKERS)
def test_a_repacked_candidate_equals_the_system_built_from_its_numbers(kind):
    for seed in range(4):
        system = MAKERS[kind](seed)
        points = random_points(system, 20, seed)
        freedoms = Freedoms(system, ALL[: 2 + seed % 2], symmetric=False)
        for size in (0.0, 0.3, 3.0):
            vector = size * np.random.default_rng(seed).standard_normal(freedoms.size)
            candidate = freedoms.candidate(vector)
            parts = [part.replace() for part in getattr(candidate, "parts", [candidate])]
            built = candidate.replace(parts=parts) if kind == "chain" else parts[0]
            assert (built == system) == (size == 0 or not freedoms.size)
            # The quadrature of curved sets is good to 1e-7 of an area.
            np.testing.assert_allclose(candidate.where_fired(points), built.where_fired(points), atol=1e-4)
            fired = ~np.isnan(expected := built.where_fired(points))
            np.testing.assert_allclose(freedoms.outputs(vector, points)[fired], expected[fired], atol=1e-4)
            if isinstance(system, fz.Mamdani):  # For a loop, moved output sets are tabulated.
                vars(candidate).update(_packed=freedoms.packed(vector), inference=infer)
                np.testing.assert_allclose(candidate.where_fired(points), expected, atol=1e-4)


@pytest.mark.parametrize("kind", [fz.Mamdani, fz.Sugeno, fz.SugenoType2])
def test_any_vector_keeps_names_order_partitions_and_symmetry(kind):
    freedoms = Freedoms(table(kind=kind), ALL)
    for vector in 3 * np.random.default_rng(0).standard_normal((8, freedoms.size)):
        system = freedoms.system(vector)
        assert_ordered_partitions(system)
        assert not system.gaps
        assert system(-X) == pytest.approx(-system(X), abs=1e-9)
    untied = Freedoms(table(kind=kind), ALL, symmetric=False)
    system = untied.system(np.random.default_rng(0).standard_normal(untied.size))
    assert np.abs(system(-X) + system(X)).max() > 0.1


@pytest.mark.parametrize("kind", [fz.Mamdani, fz.Sugeno, fz.SugenoType2])
def test_moved_sets_are_found_again(kind):
    truth = table(e=[-1, -0.3, 0.1, 0.6, 1], de=[-1, -0.6, -0.1, 0.4, 1], kind=kind)
    tuned = fz.tune_system(table(kind=kind), X, truth(X), free=["sets"])
    assert type(tuned) is kind
    assert tuned.rules == truth.rules
    assert_ordered_partitions(tuned)
    assert rmse(tuned, truth) < 0.01 * rmse(table(kind=kind), truth)


@pytest.mark.parametrize("kind", [fz.Mamdani, fz.Sugeno])
def test_changed_conclusions_are_found_again_and_named(kind):
    cells = DIAGONAL.copy()
    cells.flat[[1, 7, 8, 16, 22]] = [3, 4, 0, 0, 1]
    found = fz.tune_system(table(cells=cells, kind=kind), X, table(kind=kind)(X), free=ALL, full_output=True)
    assert found.system == table(kind=kind)
    assert found.changes[0] == "rule 2 (e is NB and de is NS): u is PS -> NB"
    assert len(found.changes) == 5
    assert found.changes[0] in str(found)


def test_symmetry_is_given_up_only_for_data_that_lack_it():
    noise = 0.02 * np.random.default_rng(2).standard_normal(len(X))
    tuned = fz.tune_system(table(), X, table(e=[-1, -0.3, 0, 0.3, 1])(X) + noise)
    assert tuned.inputs[0].sets["PS"].params[1] == pytest.approx(0.3, abs=0.03)
    assert tuned(-X) == pytest.approx(-tuned(X), abs=1e-9)
    forced = fz.tune_system(table(), X, table(e=[-1, -0.2, 0.2, 0.5, 1])(X), symmetric=True)
    assert forced(-X) == pytest.approx(-forced(X), abs=1e-9)


def test_only_what_is_named_changes():
    start = table()
    y = table(e=[-1, -0.3, 0.1, 0.6, 1], de=[-1, -0.6, 0, 0.4, 1], cells=np.minimum(DIAGONAL, 3))(X)
    tuned = fz.tune_system(start, X, y, free=["e.NS", "rule 25"], symmetric=False)
    assert [term.params[1] != even for term, even in zip(tuned.inputs[0].sets.values(), EVEN, strict=True)] == [
        label == "NS" for label in LABELS
    ]
    assert (tuned.inputs[1], tuned.outputs, tuned.rules[:24]) == (start.inputs[1], start.outputs, start.rules[:24])
    assert tuned.rules[24].conclusions[0].term == "PS"


def test_weights_and_linear_consequents():
    x = fz.Variable("x", (0, 4), {"low": gaussmf(1.5, 0), "high": gaussmf(1.5, 4)})
    y = fz.Variable("y", (0, 10))
    truth = fz.Sugeno([x], [y], ["if x is low then y = 2*x + 1 with 0.4", "if x is high then y = 9 - x"])
    start = fz.Sugeno([x], [y], ["if x is low then y = x", "if x is high then y = 0.5*x + 3"])
    rows = np.linspace(0, 4, 60)
    tuned = fz.tune_system(start, rows, pd.Series(truth(rows[:, None])), free=["rules", "weight 1"], symmetric=False)
    assert tuned.rules[0].weight == pytest.approx(0.4, abs=0.01)
    assert tuned.outputs[0].consequents["f1"].row(1) == pytest.approx((2, 1), abs=0.05)


def test_held_out_rows_are_not_fitted_and_judge_the_result():
    y = table(e=[-1, -0.3, 0, 0.3, 1])(X)
    found = fz.tune_system(table(), X, y, full_output=True)
    held = list(found.held_out)
    assert len(held) == 60
    assert found.before == pytest.approx(np.sqrt(np.mean((table()(X[held]) - y[held]) ** 2)))
    assert found.after < 0.01 * found.before
    y[held] = table()(X[held])  # Now every gain on the other rows is a loss on these.
    assert fz.tune_system(table(), X, y) == table()


def test_a_cost_of_ones_own_is_minimised_and_an_optimum_is_left_alone():
    truth = table(u=[-1, -0.25, 0, 0.25, 1])
    wanted = truth(X)
    seen = []

    def cost(system):
        seen.append(type(system))
        return np.abs(system(X) - wanted).max() - 5

    assert rmse(fz.tune_system(table(), cost=cost, budget=600), truth) < 0.05 * rmse(table(), truth)
    assert set(seen) == {fz.Mamdani}
    assert len(seen) < 700
    assert fz.tune_system(truth, cost=cost, budget=200) == truth


def test_pruning_drops_only_rules_that_neither_matter_nor_leave_a_gap():
    needless = "if e is PB and de is PB then u is PB with 0.5"
    needed = "if e is Z then u is PB with 0.5"
    start = table().replace(rules=[*table().rules, needless, needed])
    found = fz.tune_system(start, X, start(X), free=["sets"], prune=True, full_output=True)
    assert found.changes == ("rule 26 (e is PB and de is PB): dropped",)
    assert found.system.rules == (*start.rules[:25], start.rules[26])
    assert fz.tune_system(table(), cost=lambda system: 1.0, prune=True, budget=20) == table()


def test_a_chain_is_tuned_through_its_intermediate_variable():
    truth = chain([-1, -0.35, 0, 0.35, 1])
    found = fz.tune_system(chain(), pd.DataFrame(X, columns=["e", "de"]), truth(X), free=["sets"], full_output=True)
    assert isinstance(found.system, FuzzyTree)
    assert rmse(found.system, truth) < 0.02 * rmse(chain(), truth)
    assert any(line.startswith("u.PS") for line in found.changes)


def with_nan():
    spoilt = X.copy()
    spoilt[7, 1] = np.nan
    return spoilt


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X, "y": X[:, 0], "free": ["set"]}, "unknown name in free, 'set'. Did you mean 'sets'"),
        ({"X": X, "y": X[:, 0], "free": ["e.XL"]}, "unknown name in free, 'e.XL'"),
        ({"X": X, "y": X[:, 0], "free": []}, "free must name"),
        ({"X": with_nan(), "y": X[:, 0]}, "X has NaN at row 7, column 1"),
        ({"X": X, "y": with_nan()[:, 1]}, "y has NaN at row 7"),
        ({"X": pd.DataFrame(X, columns=["e", "rate"]), "y": X[:, 0]}, "lacks 'de'; it has 'e', 'rate'"),
        ({"X": X[:, :1], "y": X[:, 0]}, "a column for each of e, de"),
        ({"X": X, "y": X[1:, 0]}, "300 rows and y has 299"),
        ({"X": X[:2], "y": X[:2, 0]}, "at least 5 rows"),
        ({"X": X, "y": X[:, 0], "held_out": 1}, "held_out is a share"),
        ({"X": X}, "either both X and y, or a cost"),
        ({"cost": lambda system: 1 / 0}, "raised ZeroDivisionError: division by zero, at the start"),
        ({"cost": lambda system: 0 if system == table() else np.nan}, "the cost is nan for a candidate with"),
        ({"cost": lambda system: None}, "the cost is None at the start"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        fz.tune_system(table(), **arguments)


PLANT = LinearPlant.from_control(control.tf(4, [0.5, 1, 0]), dt=0.1, input_limits=(-1, 1))
TASK = fz.Task(steps=(0.3, 3), duration=6)


def controller(system):
    return fz.FuzzyController(system, gains=(0.5, 2.0), roles=["u"], output_gains=(0.6,), dt=0.1)


@pytest.mark.parametrize("system", [table(), chain()], ids=["table", "chain"])
def test_the_search_scores_a_candidate_as_the_controller_built_from_it(system):
    problem = Problem(PLANT, TASK)
    gains = gain_space(controller(system), problem.scales)
    space = _system_space(problem, gains, np.array(gains.starts[0]), Freedoms(system, ALL))
    vector = space.starts[0] + 0.3 * np.random.default_rng(0).standard_normal(len(space.starts[0]))
    assert _costs(problem, space, 0)(vector) == pytest.approx(cost_of(problem, space.build(vector), 0), rel=1e-2)


def test_free_sets_and_rules_beat_the_gains_alone():
    law = controller(table())
    alone = fz.tune(PLANT, law, TASK, budget=600)
    tuned = fz.tune(PLANT, law, TASK, free=["gains", "sets", "rules"], budget=600)
    assert tuned.cost < alone.cost
    assert fz.evaluate(PLANT, tuned.controller, TASK).slowness < fz.evaluate(PLANT, alone.controller, TASK).slowness
    assert_ordered_partitions(tuned.controller.system)
    assert tuned.controller.system(-X) == pytest.approx(-tuned.controller.system(X), abs=1e-9)
    assert any(line.startswith("gains: 0.5, 2 -> ") for line in tuned.changes)


def test_gains_stay_unless_they_are_free_and_needless_rules_go():
    extra = ["if e is PB and de is PB then u is PB with 0.5", "if e is NB and de is NB then u is NB with 0.5"]
    law = controller(table().replace(rules=[*table().rules, *extra]))
    tuned = fz.tune(PLANT, law, TASK, free=["e"], prune=True, budget=100, strict=False)
    assert (tuned.controller.gains, tuned.controller.output_gains) == (law.gains, law.output_gains)
    assert tuned.controller.system.rules == table().rules


def test_a_search_space_of_systems_of_other_sizes_never_ends_worse_than_its_start():
    law = fz.tune(PLANT, controller(table()), TASK, budget=600).controller

    def build(vector):
        width = 0.5 * np.exp(vector[0])
        return law.replace(system=law.system.with_term("u", "Z", trimf(-width, 0, width)))

    space = SearchSpace([np.zeros(1)], build)
    assert len({own.parameters().size for own in Candidates(Family(space, PLANT), np.eye(2, 1)).controllers}) == 2
    assert fz.tune(PLANT, space, TASK, budget=20).cost <= cost_of(Problem(PLANT, TASK), law, 0)


def test_free_is_checked_before_the_long_work():
    with pytest.raises(fz.FuzzyctlError, match="Did you mean 'gains'"):
        fz.tune(PLANT, controller(table()), TASK, free=["gain"])
    with pytest.raises(fz.FuzzyctlError, match="need a FuzzyController"):
        fz.tune(PLANT, PID, TASK, free=["sets"])


def test_input_gains_do_not_shrink_without_end():
    law = controller(table())
    space = gain_space(law, Problem(PLANT, TASK).scales)
    shrunk = space.build(np.asarray(space.starts[0]) - 30)
    assert min(shrunk.gains) > 1e-5
    assert space.build(np.asarray(space.starts[0])).gains == pytest.approx(law.gains)
