import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fuzzyctl as fz
from fuzzyctl.cluster import CFMN, FCM, RKPFCM, Subtractive
from fuzzyctl.cluster.methods import METHODS
from fuzzyctl.controllers import PID
from fuzzyctl.identify import ANFIS, TSKRegressor, excitation
from fuzzyctl.identify._anfis import forward
from fuzzyctl.identify._levenberg_marquardt import Damping, Quadratic, levenberg_marquardt
from fuzzyctl.loop import respond
from fuzzyctl.plants import JuangLin, MackeyGlass, Narendra

MODELS = [TSKRegressor(max_rules=4), TSKRegressor(Subtractive(), refine=False), TSKRegressor(FCM(2)), ANFIS(epochs=3)]
NAMES = ["default", "published", "refined", "anfis"]


def narendra(u, variant="A"):
    y = np.append(0, respond(Narendra(variant), np.append(u, 0)))
    return np.column_stack([u, y[1:-1], y[:-2]]), y[2:]


def mse(model, x, y):
    return np.mean((model.predict(x) - y) ** 2)


def surface(n=200, seed=0):
    x = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    return x, np.sin(2 * x[:, 0]) * x[:, 1]


@pytest.mark.parametrize("model", MODELS, ids=NAMES)
@pytest.mark.slow
def test_scikit_learn_conventions(model):
    with warnings.catch_warnings(action="ignore"):
        check_estimator(model)


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), TSKRegressor(FCM(), refine=False, consequents="global"))
    search = GridSearchCV(pipeline, {"tskregressor__clusterer__n_clusters": [1, 6]}, cv=3).fit(*surface())
    assert search.best_params_ == {"tskregressor__clusterer__n_clusters": 6} and search.best_score_ > 0.9


def test_default_on_narendra_is_ten_times_better_than_the_paper():
    tests = [narendra(excitation.sine(500, 25)), narendra(excitation.sine(500, 30, 1.6, phase=np.pi / 2))]
    models = [TSKRegressor(max_rules=10).fit(*narendra(excitation.uniform(500, -2, 2, seed=s))) for s in range(5)]
    assert max(model.system_.n_rules for model in models) <= 10
    assert (np.median([[mse(model, *test) for test in tests] for model in models], axis=0) <= [0.003, 0.0035]).all()


def test_default_keeps_one_rule_for_linear_data():
    x, _ = surface()
    y = 3 * x[:, 0] - x[:, 1] + 2 + np.random.default_rng(1).normal(0, 0.1, len(x))
    model = TSKRegressor().fit(x, y)
    assert model.system_.n_rules == 1
    np.testing.assert_allclose(model.predict(x), LinearRegression().fit(x, y).predict(x), atol=0.01)


@pytest.mark.filterwarnings("ignore::fuzzyctl.errors.ClusterWarning")
@pytest.mark.parametrize("clusterer", [*(method() for method in METHODS.values()), KMeans(4)], ids=[*METHODS, "KMeans"])
def test_every_clusterer_gives_a_model_that_refinement_improves(clusterer):
    u = excitation.steps(300, hold=3, levels=4) + excitation.uniform(300, -0.05, 0.05)
    x, y = u[:, None], np.sin(3 * u)
    plain, refined = (mse(TSKRegressor(clusterer, refine=refine).fit(x, y), x, y) for refine in (False, True))
    assert refined < 0.05 * y.var() and refined <= plain + 1e-6


@pytest.mark.parametrize("model", MODELS, ids=NAMES)
def test_units_do_not_matter(model):
    x, y = surface()
    expected = model.fit(x, y).predict(x)
    np.testing.assert_allclose(model.fit(x * [1e-9, 1e9], 1e6 * y).predict(x * [1e-9, 1e9]) / 1e6, expected, atol=1e-3)


@pytest.mark.parametrize("model", MODELS, ids=NAMES)
def test_awkward_data(model):
    x, y = surface(100)
    wide = np.tile(np.column_stack([x, x[:, 0], np.full(100, 5.0)]), (2, 1))
    assert mse(model.fit(wide, np.tile(y, 2)), wide[:100], y) < 0.3 * y.var()
    assert np.isfinite(model.predict([[1e9, -1e9, 1e9, 0]])).all()
    assert model.fit(x[:1], y[:1]).predict(x[:3]) == pytest.approx(y[0])
    assert model.fit(x[:5], np.full(5, 2.0)).predict(x[:9]) == pytest.approx(2)
    x[7, 1] = np.nan
    with pytest.raises(fz.FuzzyctlError, match="NaN at row 7, column 1"):
        model.fit(x, y)


@pytest.mark.parametrize("model", MODELS, ids=NAMES)
def test_names_several_outputs_and_saving(model, tmp_path):
    x, y = surface()
    inputs, outputs = pd.DataFrame(x, columns=["flow (l/s)", "level"]), pd.DataFrame({"out": y, "level": x[:, 0] ** 2})
    predicted = model.fit(inputs, outputs).predict(inputs)
    assert (((predicted - outputs) ** 2).mean() < 0.3 * outputs.var()).all()
    assert 'if "flow (l/s)" is' in str(model.system_) and "then out = " in str(model.system_)
    fz.save(model.system_, tmp_path / "model.json")
    np.testing.assert_array_equal(fz.load(tmp_path / "model.json")(x), predicted)


def test_recursive_least_squares_ends_where_global_does():
    fits = [TSKRegressor(CFMN(0.5), refine=False, consequents=how).fit(*surface()) for how in ("global", "recursive")]
    np.testing.assert_allclose(*(fit.predict(surface(seed=1)[0]) for fit in fits), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_rkpfcm_models_resist_outliers(seed):
    (x, y), test = (narendra(excitation.uniform(500, seed=[seed, part]), "B") for part in range(2))
    y = y + (np.arange(500) % 20 == 0) * 10 * y.std()
    fcm, rkpfcm = (mse(TSKRegressor(method(4), refine=False).fit(x, y), *test) ** 0.5 for method in (FCM, RKPFCM))
    assert rkpfcm < fcm / 2
    assert mse(TSKRegressor(RKPFCM(4)).fit(x, y), *test) ** 0.5 < rkpfcm


@pytest.mark.parametrize("bell", [True, False])
def test_anfis_gradient_equals_finite_differences(bell):
    (x, y), grid = surface(60), np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    rng = np.random.default_rng(0)
    sets, nudge = (
        np.array([rng.uniform(*ends, (2, 2)) for ends in ((0.5, 1), (1, 3), (-1, 1))]),
        rng.normal(size=(3, 2, 2)),
    )
    ahead, behind = (forward(x, y[:, None], sets + h * nudge, grid, bell, 1e-12)[1] for h in (1e-6, -1e-6))
    gradient = forward(x, y[:, None], sets, grid, bell, 1e-12)[2]
    assert (gradient * nudge).sum() == pytest.approx((ahead - behind) / 2e-6, rel=1e-4)


def test_mackey_glass_equals_the_published_series(shared):
    series = np.loadtxt(shared / "data" / "mackey_glass.csv", delimiter=",", skiprows=1)[:, 1]
    np.testing.assert_allclose(respond(MackeyGlass(), np.zeros(1201)), series, rtol=0, atol=1e-6)


def test_plants_follow_their_equations():
    assert respond(Narendra(), [1, 2, 0, 0]).tolist() == [0, 1, 2, 2 * 4.5 / 6]
    assert respond(Narendra("B"), [1, 0, 0]).tolist() == [0, 1, 2 * 3.5 / 9.5]
    assert respond(Narendra("C"), [2, 1, 1, 1, 0])[4] == pytest.approx((0.2 * 2 * 1 + 1) / 6)
    assert respond(JuangLin(jump=1, start=0, stop=1), [1, 0, 0, 0]) == pytest.approx([0, 1, 1.5, 1.5 / 3.25])


@pytest.mark.parametrize("plant", [Narendra("B"), JuangLin(), MackeyGlass()], ids=["narendra", "juang", "mackey"])
def test_plants_run_in_closed_loop(plant):
    assert abs(fz.simulate(plant, PID(0.2, 0.05, dt=1), 0.8, 600).metrics().steady_state_error) < 1e-3


def test_excitation():
    bits = excitation.prbs(127)
    assert {bits @ np.roll(bits, shift) for shift in range(1, 127)} == {-1}
    assert set(excitation.steps(400, 0, 3, hold=4, levels=4)) == {0, 1, 2, 3}
    crossings = np.flatnonzero(np.diff(np.sign(excitation.chirp(4000, 100, 10))))
    assert np.diff(crossings)[[1, -1]] == pytest.approx([50, 5], rel=0.2)
    clean = excitation.sine(50_000, 25)
    assert 20 * np.log10(clean.std() / (excitation.add_noise(clean, 10) - clean).std()) == pytest.approx(10, abs=0.1)


@np.errstate(over="ignore")  # in the steps that fail
def test_levenberg_marquardt_ends_where_scipy_does():
    def residuals(p):
        return p[0] * np.exp(-p[1] * t) - y

    def linearised(p, damping):
        jacobian = np.column_stack([np.exp(-p[1] * t), -p[0] * t * np.exp(-p[1] * t)])
        hessian = jacobian.T @ jacobian
        return Quadratic(np.sum(residuals(p) ** 2), hessian, jacobian.T @ residuals(p), np.sqrt(np.diag(hessian)))

    def moved(p, step):
        return p + step, np.sum(residuals(p + step) ** 2)

    t = np.linspace(0, 3, 40)
    y = 2 * np.exp(-1.5 * t) + np.random.default_rng(0).normal(0, 0.02, t.size)
    damping = Damping(first=1e-3, up=5, down=5, tries=10)
    path = list(levenberg_marquardt(np.array([0.1, 8.0]), linearised, moved, damping))
    assert all(step.after < step.before for step in path) and max(step.damping for step in path) > damping.first
    np.testing.assert_allclose(path[-1].model, least_squares(residuals, [0.1, 8.0], xtol=1e-14).x, rtol=1e-5)
    assert not list(levenberg_marquardt(np.array([np.nan, 8.0]), linearised, moved, damping))
