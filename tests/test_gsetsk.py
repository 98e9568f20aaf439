import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from samples import FIXTURES
from scipy.signal import lfilter
from sklearn.utils.estimator_checks import check_estimator

import fuzzyctl as fz
from fuzzyctl.analysis import margins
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


def tracking_errors(plant, controller, references, noise):
    traces = [fz.simulate(plant, controller, r, noise=noise, seed=i) for i, r in enumerate(references)]
    return [rmse((trace.r - trace.y)[1000:]) for trace in traces]


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(("gain", "settings"), [(3, {"speed": 1, "caution": 0.05, "stride": 1}), (8, {})])
def test_a_model_that_a_change_made_wrong_does_little_harm(gain, settings, noise):
    references = [excitation.steps(2000, -1.5, 1.5, hold=40, seed=seed) for seed in range(30)]
    controller = Adaptive(dt=1, limits=(-2, 2), **settings)
    errors = tracking_errors(JuangLin(gain=gain, stop=np.inf), controller, references, noise)
    # No controller can answer a step within the same sample.
    assert max(error / rmse(np.diff(r[999:])) for error, r in zip(errors, references, strict=True)) < 3


@pytest.mark.parametrize("denominator", [[15, 8, 1], [1, 0.4, 1]])
def test_the_guards_start_no_oscillation_in_a_long_noisy_run(denominator):
    import control

    plant, reference = control.c2d(control.tf([2], denominator), 1), excitation.steps(30_000, -1.5, 1.5, hold=3000)
    assert tracking_errors(plant, Adaptive(dt=1, limits=(-2, 2), order=2), [reference], 0.02)[0] < 0.1


def test_an_adaptive_controller_has_no_margins():
    with pytest.raises(fz.FuzzyctlError, match="no fixed law"):
        margins(JuangLin(), Adaptive(dt=1, limits=(-2, 2)))


@pytest.mark.slow
def test_after_a_change_the_adaptive_controller_beats_the_fixed_pid(tmp_path):
    for figures in run_scenario("adaptive", tmp_path)[0].results["changes"].values():
        assert figures["adaptive"]["after"] < figures["pid_tuned"]["after"]
        assert figures["adaptive"]["worst_after"] < figures["pid_tuned"]["worst_after"]
        assert figures["pid_tuned"]["before"] <= figures["pid_hindsight"]["before"]  # The rival was tuned well.
        assert figures["adaptive"]["largest_command"] <= 2


def test_the_report_says_where_a_baseline_wins(shared, tmp_path):
    outcome = run_scenario("dow_jones", tmp_path, data=shared / "data")[0]
    errors = outcome.results["experiments"]["Defaults"]["rmse"]
    assert "last value wins" in outcome.page.verdict[0]
    assert errors["GSETSK"][0] <= 1.05 * errors["last value"][0]


def test_on_traffic_the_defaults_are_no_worse_than_linear_rls(shared, tmp_path):
    errors = run_scenario("traffic", tmp_path, data=shared / "data")[0].results["experiments"]["Defaults"]["rmse"]
    assert errors["GSETSK"][0] <= errors["linear RLS"][0]


def noisy(kind, n=4000):
    """Inputs, targets, and the best possible prediction of each."""
    rng = np.random.default_rng(7)
    noise, x = rng.normal(size=n + 3), rng.uniform(-3, 3, (n, 2))
    if kind in ("curved", "drifting"):
        slopes = np.cumsum(rng.normal(0, 0.005, (n, 2)), axis=0)
        best = np.sin(x[:, 0]) * x[:, 1] if kind == "curved" else (x * slopes).sum(axis=1)
        return x, best + 0.5 * noise[:n], best
    series = {
        "walk": 1e6 + np.cumsum(noise),
        "price": 1e-5 * np.exp(np.cumsum(0.01 * rng.standard_t(3, n + 3))),
        "ringing": lfilter([1], [1, -1.2, 0.5], noise),
    }[kind]
    x, y = np.column_stack([series[2:-1], series[1:-2], series[:-3]]), series[3:]
    return x, y, y - noise[3:] if kind == "ringing" else x[:, 0]


@pytest.mark.parametrize("kind", ["walk", "price", "ringing", "curved", "drifting"])
def test_on_noisy_streams_the_defaults_come_near_the_noise(kind):
    (x, y, best), model = noisy(kind), GSETSK()
    ours, quick = (rmse((m.predict_then_learn(x, y) - y)[1000:]) for m in (model, GSETSK(forgetting=0.94)))
    assert ours <= 1.05 * rmse((best - y)[1000:]) and ours < 0.98 * quick
    assert (model.n_rules_ > 1) == (kind == "curved")
    np.testing.assert_allclose(model.system_(x[::40]), model.predict(x[::40]), rtol=1e-9, atol=1e-12)


def test_the_lead_changes_when_the_stream_does():
    (x, y), (noisy_x, noisy_y, best), model = stream(2000), noisy("ringing"), GSETSK()
    for _ in range(2):
        errors = model.predict_then_learn(noisy_x[:, :2], noisy_y) - noisy_y
        assert rmse(errors[-1000:]) < 1.03 * rmse((best - noisy_y)[-1000:]) and model.forgetting_ > 0.94
        assert rmse((model.predict_then_learn(x, y) - y)[-200:]) < 0.03


def test_a_contest_is_saved_whole_and_checked_when_loaded(tmp_path):
    (x, y, _), path = noisy("drifting"), tmp_path / "model.json"
    y = np.column_stack([y, 100 * y[::-1]])
    model = GSETSK().fit(x[:2000], y[:2000])
    fz.save(model, path)
    again = fz.load(path)
    assert again.forgetting_ == model.forgetting_ != 0.94
    np.testing.assert_array_equal(*(m.predict_then_learn(x[2000:], y[2000:]) for m in (model, again)))
    document = json.loads(path.read_text())
    saved = document["model"]
    for damage, message in [
        ({"rivals": saved["rivals"][1:]}, "is missing"),
        ({"scores": saved["scores"][1:]}, "is missing"),
        ({"scores": np.ones((4, 4)).tolist()}, "out of range"),
        ({"rivals": saved["rivals"][::-1]}, "damaged"),
    ]:
        path.write_text(json.dumps(document | {"model": saved | damage}))
        with pytest.raises(fz.FuzzyctlError, match=message):
            fz.load(path)


def test_a_learner_from_the_first_release_can_start_a_contest_and_end_it(tmp_path):
    (x, y, _), model = noisy("ringing"), fz.load(FIXTURES / "v1" / "gsetsk.json")
    assert model.partial_fit(x[:500, :2], y[:500]).forgetting_ == 0.94
    for forgetting, leader in ((None, 1), (0.9, 0.9)):
        fz.save(model.set_params(forgetting=forgetting), tmp_path / "model.json")
        again = fz.load(tmp_path / "model.json")
        np.testing.assert_array_equal(*(m.predict_then_learn(x[:, :2], y) for m in (model, again)))
        assert model.forgetting_ == leader
    assert model.n_samples_seen_ == 30 + 500 + 2 * len(y)
