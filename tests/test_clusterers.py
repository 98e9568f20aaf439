import warnings

import numpy as np
import pytest
from numba import njit
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from fuzzyctl import FuzzyctlError
from fuzzyctl.cluster import CFMN, FCM, FMNN, KPFCM, PCM, PFCM, RKPFCM, RKPFCMPSO, GustafsonKessel, Subtractive
from fuzzyctl.cluster._hyperboxes import contract
from fuzzyctl.cluster.methods import METHODS
from fuzzyctl.errors import ClusterWarning

FAMILY = [FCM, GustafsonKessel, PCM, PFCM, KPFCM, RKPFCM, RKPFCMPSO]


def centre_error(model, ideal):
    return ((np.array(ideal)[:, None] - model.cluster_centers_) ** 2).sum(axis=2).min(axis=1).mean()


def with_outliers(seed):
    rng = np.random.default_rng(seed)
    blobs = rng.normal(size=(200, 2)) + np.repeat([[-3, 0], [3, 0]], 100, axis=0)
    return np.vstack([blobs, rng.uniform([-10, 5], [10, 15], (40, 2))])


@pytest.mark.parametrize("name", METHODS)
def test_scikit_learn_conventions(name):
    with warnings.catch_warnings(action="ignore"):
        check_estimator(METHODS[name](**({"n_steps": 3} if name == "RKPFCMPSO" else {})))


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_constant_columns_and_duplicates(name, unit):
    x, truth = make_blobs(90, centers=[[0, 0], [10, 0], [0, 10]], cluster_std=0.3, random_state=0)
    x = np.tile(np.column_stack([x, np.full(90, 7.0)]), (2, 1)) * unit
    model = METHODS[name]().fit(x)
    assert adjusted_rand_score(np.tile(truth, 2), model.labels_) == 1
    assert 0 <= model.predict(np.full((1, 3), 1e200))[0] < 3


def test_fcm_ends_at_the_textbook_fixed_point():
    x, m = with_outliers(0), 1.7
    model = FCM(3, m=m, random_state=0).fit(x)
    d = np.linalg.norm(x[:, None] - model.cluster_centers_, axis=2)
    u = 1 / ((d[:, :, None] / d[:, None]) ** (2 / (m - 1))).sum(axis=2)
    np.testing.assert_allclose(model.membership_, u, atol=1e-10)
    np.testing.assert_allclose(model.cluster_centers_, (u**m).T @ x / (u**m).sum(axis=0)[:, None], atol=1e-6)
    assert FCM(3, max_iter=20, tol=0.0).fit(x).n_iter_ == 20


@pytest.mark.filterwarnings("ignore::fuzzyctl.errors.ClusterWarning")
@pytest.mark.parametrize("method", FAMILY)
@pytest.mark.parametrize("seed", range(3))
def test_the_objective_never_rises(method, seed):
    history = method(3, m=2 + seed / 2, random_state=seed).fit(with_outliers(seed)).objective_
    assert len(history) > 3 and (np.diff(history) <= 1e-10 * history[0]).all()


@pytest.mark.parametrize(
    ("method", "error"), [(FCM, 0.421), (PCM, 1.425), (PFCM, 0.385), (KPFCM, 0.089), (RKPFCM, 0.082)]
)
def test_x12(shared, method, error):
    x = np.loadtxt(shared / "data" / "x12.csv", delimiter=",", skiprows=1)
    assert centre_error(method(2, random_state=0).fit(x), [[-3.34, 0], [3.34, 0]]) == pytest.approx(error, abs=0.004)


@pytest.mark.parametrize("seed", range(5))
def test_rkpfcm_resists_gross_outliers(seed):
    ideal = [[-3, 0], [3, 0]]
    fcm, rkpfcm = (centre_error(method(2, random_state=0).fit(with_outliers(seed)), ideal) for method in (FCM, RKPFCM))
    assert rkpfcm < min(0.1, fcm / 2)
    assert centre_error(RKPFCM(2, random_state=0).fit(np.vstack([with_outliers(seed), [0, 1e4]])), ideal) < 0.1


def test_gustafson_kessel_finds_parallel_lines():
    rng, side = np.random.default_rng(0), np.repeat([0, 1], 200)
    along = rng.uniform(-5, 5, 400) + 2 * side
    x = np.column_stack([along, along + 4 * side + rng.normal(0, 0.1, 400)])
    assert adjusted_rand_score(side, GustafsonKessel(2, random_state=0).fit(x).labels_) == 1
    assert adjusted_rand_score(side, FCM(2, random_state=0).fit(x).labels_) < 0.5


def test_merged_centres_are_reported():
    with pytest.warns(ClusterWarning, match="merged"):
        PCM(3, random_state=0).fit(np.random.default_rng(0).normal(size=(200, 2)))
    with pytest.raises(FuzzyctlError, match="n_samples=2 is fewer than n_clusters=3"):
        FCM(3).fit([[0.0], [1.0]])


def test_subtractive_starts_at_the_highest_potential():
    x = np.random.default_rng(0).beta(2, 5, (200, 2))
    unit = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    potential = np.exp(-4 * ((unit[:, None] - unit) ** 2).sum(axis=2) / 0.3**2).sum(axis=1)
    np.testing.assert_allclose(Subtractive(0.3).fit(x).cluster_centers_[0], x[potential.argmax()])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([[0, 4], [2, 6]], [[0, 3], [3, 6]]),
        ([[2, 6], [0, 4]], [[3, 6], [0, 3]]),
        ([[0, 9], [1, 2]], [[2, 9], [1, 2]]),
        ([[7, 9], [0, 9]], [[7, 9], [0, 7]]),  # They share an end, which Simpson's own test misses.
        ([[0, 1], [2, 3]], [[0, 1], [2, 3]]),
    ],
)
def test_contraction(before, after):
    boxes = np.array(before, dtype=float)[:, :, None].copy()
    njit(lambda boxes: contract(boxes, 0, 1))(boxes)
    assert boxes[:, :, 0].tolist() == after


def test_fmnn_stops_when_it_cycles():
    periods = [FMNN(0.2).fit(np.random.default_rng(seed).random((150, 2))).period_ for seed in range(10)]
    assert min(periods) >= 1 and max(periods) > 1


def test_cfmn_ignores_points_that_are_neither_typical_nor_novel():
    model = CFMN(1.0, 0.93, 1.0).fit([[0.0], [0.2], [0.7], [2.0]])
    assert (model.min_points_.tolist(), model.max_points_.tolist()) == ([[0.0], [2.0]], [[0.2], [2.0]])


def test_relearning_puts_the_box_on_the_dense_region():
    x = np.vstack([[[0.8, 0.0]], np.random.default_rng(0).normal(0, 0.05, (100, 2))])
    assert np.abs(CFMN(1.2).fit(x).cluster_centers_).max() > 0.5
    assert np.abs(CFMN(1.2, relearn=True).fit(x).cluster_centers_).max() < 0.05
