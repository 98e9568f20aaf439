import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

import fuzzyctl as fz
from fuzzyctl.controllers import Adaptive
from fuzzyctl.identify import GSETSK, excitation
from fuzzyctl.loop import respond
from fuzzyctl.plants import JuangLin, Narendra
from fuzzyctl.scenario import run_scenario


def stream(n, period=100, jump=0.0):
    u = excitation.sine(n + 1, period)
    y = respond(JuangLin(jump=jump), u)
    return np.column_stack([y[:-1], u[:-1]]), y[1:]


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def test_scikit_learn_conventions():
    with warnings.catch_warnings(action="ignore"):
        check_estimator(GSETSK())


@pytest.mark.parametrize("n", [200, 3000, 50_000])
def test_static_plant(n):
    x, y = stream(n + 200)
    model = GSETSK().fit(x[:n], y[:n])
    assert model.system_.n_rules <= 15 and rmse(model.predict(x[n:]) - y[n:]) <= 0.011


@pytest.mark.parametrize(("period", "jump"), [(100, 1), (50, 1), (80, -1), (60, 0.5), (150, 2), (250, 1), (120, -0.7)])
def test_time_varying_plant(period, jump):
    (x, y), model, errors, counts = stream(3000, period, jump), GSETSK(), [], []
    for k in range(3000):
        errors.append(model.predict(x[k : k + 1])[0] - y[k])
        counts.append(model.partial_fit(x[k : k + 1], y[k : k + 1]).n_rules_)
    assert max(rmse(np.array(errors[end - 200 : end])) for end in (1000, 2000, 3000)) <= 0.03
    assert counts[-1] < max(counts) <= 25
    np.testing.assert_allclose(GSETSK().predict_then_learn(x, y) - y, errors, atol=1e-12)


def test_units_and_offsets_change_nothing_that_matters():
    x, y = stream(3000, jump=1)
    plain, other = GSETSK(), GSETSK()
    expected = plain.predict_then_learn(x, y)
    np.testing.assert_allclose(other.predict_then_learn(x * [1000, 1e-6] + [300, 0], 50 * y) / 50, expected, atol=1e-4)
    assert other.n_born_ == plain.n_born_


def test_one_rule_without_forgetting_is_linear_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3))
    y, z = x @ rng.normal(size=(3, 2)) + 1 + rng.normal(0, 0.1, (500, 2)), np.column_stack([x, np.ones(500)])
    np.testing.assert_allclose(
        GSETSK(max_rules=1, forgetting=1).fit(x, y).predict(x), z @ np.linalg.lstsq(z, y)[0], atol=2e-3
    )


def test_it_follows_a_law_that_changes_on_the_same_inputs():
    x = excitation.sine(3000, 100)
    y = np.where(np.arange(3000) < 1500, x, -x)
    assert rmse((GSETSK().predict_then_learn(x[:, None], y) - y)[-1000:]) < 0.01


def test_the_system_is_the_model_and_shares_its_sets():
    x, y = stream(2500, jump=1)
    model, probe = GSETSK().fit(x, y), np.random.default_rng(0).uniform(-3, 3, (100, 2))
    np.testing.assert_allclose(model.system_(probe), model.predict(probe), atol=1e-9)
    assert max(map(len, model.sets_)) < model.n_rules_ == model.n_born_ - model.n_removed_


def test_constant_stretches_spikes_and_long_streams():
    x, y = stream(60_000)
    x[:500], y[:500], x[20_000:50_000], y[20_000:50_000], x[5000, 0] = 1, 2, x[20_000], y[20_000], 1e9
    model = GSETSK().fit(x[:600], y[:600])
    size = len(pickle.dumps(model))
    assert rmse((model.predict_then_learn(x[600:], y[600:]) - y[600:])[-1000:]) < 0.03
    assert len(pickle.dumps(model)) == size


@pytest.mark.parametrize("cut", [0, 1, 1100])
def test_saved_in_mid_stream_it_continues_identically(cut, tmp_path):
    x, y = stream(2200, jump=1)
    x, model = pd.DataFrame(x, columns=["y", "u"]), GSETSK(h0=None if cut else [0.3, 0.2])
    fz.save(model.fit(x[:cut], y[:cut]) if cut else model, tmp_path / "model.json")
    again = fz.load(tmp_path / "model.json")
    np.testing.assert_array_equal(*(m.predict_then_learn(x[cut:], y[cut:]) for m in (model, again)))
    assert again.system_ == model.system_


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_nan_is_refused_and_leaves_the_learner_as_it_was(method):
    x, y = stream(300)
    model = GSETSK().fit(x, y)
    before = pickle.dumps(model)
    for bad_x, bad_y in (([[0, 0], [0, np.nan]], [0, 0]), ([[0, 0], [1, 1]], [0, np.nan])):
        with pytest.raises(fz.FuzzyctlError, match="NaN at row 1"):
            getattr(model, method)(bad_x, bad_y)
    assert pickle.dumps(model) == before


def test_the_adaptive_controller_learns_to_track_within_its_limits():
    r = excitation.steps(1200, -1, 2, hold=40)
    trace = fz.simulate(Narendra("B"), Adaptive(dt=1, limits=(-1.5, 2)), r)
    assert trace.u.min() >= -1.5 and trace.u.max() <= 2
    assert rmse((trace.r - trace.y).reshape(-1, 40)[10:, 25:]) < 0.02
    with pytest.raises(fz.FuzzyctlError, match="limits"):
        Adaptive(dt=1)


def test_after_a_change_the_adaptive_controller_beats_the_fixed_pid(tmp_path):
    for figures in run_scenario("adaptive", tmp_path)[0].results["changes"].values():
        assert figures["adaptive"]["after"] < figures["pid_tuned"]["after"]
        assert figures["pid_tuned"]["before"] <= figures["pid_hindsight"]["before"]  # The rival was tuned well.
        assert figures["adaptive"]["largest_command"] <= 2


def test_the_report_says_where_a_baseline_wins(shared, tmp_path):
    assert "last value wins" in run_scenario("dow_jones", tmp_path, data=shared / "data")[0].page.verdict[0]
