import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.identify import RecurrentSystem, excitation, signal, train
from fuzzyctl.identify._recurrent_training import COVERAGE, errors
from fuzzyctl.loop import LinearPlant, respond
from fuzzyctl.scenario import run_scenario

TERMS = (["neg", "zero", "pos"], ["low", "mid", "high"])
Y, H, U = signal("y", (-1, 1), *TERMS), signal("h", (-2, 2), *TERMS), signal("u", (-1, 1), TERMS[0])


def record(seed):
    u = excitation.steps(120, hold=6, seed=seed)
    return {"u": u, "y": respond(LinearPlant([[-1.0]], [[1.0]], [[1.0]], dt=0.4), u)}


def tangled():
    templates = ["h <- u[t-1], h[t-1]", "y <- y[t-2], h[t]"]
    model = RecurrentSystem.from_templates([Y], templates, inputs=[U], inner=[H])
    rng = np.random.default_rng(0)
    return model.replace(rules=[rule.replace("is mid", f"is {rng.choice(TERMS[1])}") for rule in model.rules])


def test_one_step_equals_area_times_centre():
    rules = ["if u[t - 1] is pos and y[t-1] is neg then y is high", "if u[t-1] is zero then y is low"]
    model = RecurrentSystem([Y.with_term("low", fz.fuzzy.gaussmf(0.3, -1))], rules, [U])
    areas = U.terms["pos"](0.4) * Y.terms["neg"](-0.2) * 0.75, U.terms["zero"](0.4) * 0.3
    assert model.run({"y": [-0.2], "u": [0.4, 0]})["y"][1] == pytest.approx(np.average([1.5, -1], weights=areas))


@pytest.mark.parametrize("horizon", [1, 7, 1000])
def test_the_gradient_equals_finite_differences(horizon):
    model = tangled()
    tables, p = [model.table(record(seed)) for seed in range(2)], model.parameters()
    jacobian = errors(model, p, tables, horizon, True)[1]
    for j in range(jacobian.shape[1]):
        ahead, behind = (
            errors(model, p + h * (np.arange(p.size) == 3 + j), tables, horizon, False)[0] for h in (1e-6, -1e-6)
        )
        np.testing.assert_allclose(jacobian[:, j], (ahead - behind) / 2e-6, atol=1e-7)


def test_constraints_hold_after_every_update():
    updates = []
    train(tangled(), [record(0), record(1)], iterations=12, callback=updates.append)
    assert len(updates) > 20
    for variable in (variable for model in updates for variable in model.variables):
        premises = [variable.terms[name] for name in TERMS[0]]
        centres = [term.params[1] for term in premises]
        assert variable.range[0] <= centres[0] < centres[1] < centres[2] <= variable.range[1] + 1e-12
        assert np.max([term(np.linspace(*variable.range, 200)) for term in premises], axis=0).min() >= COVERAGE - 1e-9
        assert (np.diff([variable.terms[name].params[1] for name in TERMS[1] if name in variable.terms]) > 0).all()


def test_a_trained_model_prints_saves_and_runs_as_a_plant(tmp_path):
    untrained = RecurrentSystem.from_templates([Y], ["y <- y[t-1], u[t-1]"], inputs=[U], dt=0.4)
    model, test = train(untrained, record(0), choose_rules=True), record(5)
    assert np.abs(model.run(test)["y"] - test["y"]).max() < 0.08
    assert "if y[t-1] is neg and u[t-1] is neg then y is low" in str(model)
    np.testing.assert_allclose(respond(model, test["u"]), model.run(test)["y"], atol=1e-12)
    assert fz.simulate(model, PID(1, 1, dt=0.4), 0.5, 30).metrics().settled
    fz.save(model, tmp_path / "model.json")
    assert fz.load(tmp_path / "model.json") == model


def test_chosen_rules_find_a_small_effect_and_its_sign():
    u = excitation.steps(200, hold=20)
    slow = {"u": u, "y": respond(LinearPlant([[-0.05]], [[-0.05]], [[1.0]], dt=1), u)}
    y = signal("y", (-1, 1), TERMS[0], ["NB", "NS", "ZE", "PS", "PB"])
    model = RecurrentSystem.from_templates([y], ["y <- y[t-1]", "y <- u[t-1]"], inputs=[U])
    model = train(model, slow, choose_rules=True)
    assert "if u[t-1] is pos then y is N" in str(model)
    assert np.abs(model.run(slow)["y"] - slow["y"]).max() < 0.01


@pytest.mark.slow
def test_spring_mass(tmp_path):
    for title, figures in run_scenario("spring_mass", tmp_path)[0].results["models"].items():
        assert figures["test"] <= 0.02, title


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("if h is neg then y is low", "rule 'if . is neg then . is low' closes a cycle without delay"),
        ("if z[t-1] is neg then y is low", r"rule 'if z\[t-1\] is neg then y is low': unknown variable 'z'"),
        ("if y[t-1] is nag then y is low", "rule '.*nag.*': unknown term of y, 'nag'. Did you mean 'neg'"),
        ("if y[t-1] is neg then y is pos", "needs a gaussmf set"),
        ("if y[t-1] is neg then y[t-1] is low", "lies in the past"),
    ],
)
def test_bad_rules(rule, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        RecurrentSystem([Y], ["if y is neg then h is low", rule], inner=[H])


def test_bad_records():
    with pytest.raises(fz.FuzzyctlError, match="y has NaN at row 2"):
        train(tangled(), {"u": [0, 0, 0, 0], "y": [0, 0, np.nan, 0]})
    with pytest.raises(fz.FuzzyctlError, match="lacks 'u'"):
        train(tangled(), {"y": [0, 0, 0, 0]})
