import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from fuzzyctl import FuzzyctlError
from fuzzyctl.cluster import KDEClustering, sheather_jones

CENTRES = [[0, 0], [10, 0], [0, 10], [10, 10]]


def test_bandwidth_equals_the_unbinned_equation():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(0, 1, 200), rng.normal(5, 0.5, 100))
    n, d = x.size, np.subtract.outer(x, x)
    scale = min(x.std(), np.subtract(*np.quantile(x, [0.75, 0.25])) / 1.349)

    def functional(h, order):
        hermite = np.polynomial.hermite_e.HermiteE.basis(order)(d / h)
        return (hermite * norm.pdf(d / h)).sum() / (n * (n - 1) * h ** (order + 1))

    ratio = -functional(1.24 * scale * n ** (-1 / 7), 4) / functional(1.23 * scale * n ** (-1 / 9), 6)
    expected = brentq(
        lambda h: (2 * np.sqrt(np.pi) * n * functional(1.357 * ratio ** (1 / 7) * h ** (5 / 7), 4)) ** -0.2 - h, 0.05, 2
    )
    assert sheather_jones(x) == pytest.approx(expected, rel=1e-3)


def test_bandwidth_of_a_normal_sample_is_near_the_optimum():
    x = np.random.default_rng(0).normal(0, 3, 20_000)
    assert sheather_jones(x) == pytest.approx(3 * (4 / 3 / x.size) ** 0.2, rel=0.05)
    assert sheather_jones(np.append(x, 1e12)) == pytest.approx(sheather_jones(x), rel=0.01)
    assert sheather_jones([2, 2, 2]) == 0


@pytest.mark.parametrize("model", [KDEClustering(), KDEClustering(max_clusters=4)])
@pytest.mark.parametrize("n", [300, 3000])
def test_finds_blobs_in_any_units(model, n):
    x, truth = make_blobs(n, centers=CENTRES, cluster_std=0.6, random_state=0)
    units = np.array([1e-9, 1e9])
    model.fit(x * units)
    assert adjusted_rand_score(truth, model.labels_) == 1
    found = model.cluster_centers_ / units
    assert np.abs(found[:, None] - CENTRES).max(axis=2).min(axis=0).max() < 0.3
    assert (model.predict(x * units) == model.labels_).all()


def test_as_published_it_finds_the_blobs_and_leaves_stragglers_in_clusters_of_their_own():
    x, truth = make_blobs(3000, centers=CENTRES, cluster_std=0.6, random_state=0)
    labels = KDEClustering(1.6).fit(x).labels_
    assert (labels < 4).mean() > 0.99
    assert adjusted_rand_score(truth[labels < 4], labels[labels < 4]) == 1


def test_one_blob_is_one_cluster():
    assert len(KDEClustering().fit(np.random.default_rng(0).normal(size=(600, 2))).cluster_centers_) == 1


def test_ruspini(shared):
    x = np.loadtxt(shared / "data" / "ruspini.csv", delimiter=",", skiprows=1)
    assert np.bincount(KDEClustering().fit(x).labels_).tolist() == [23, 20, 17, 15]


@pytest.mark.parametrize("budget", [1, 3, 8, 20])
def test_meets_a_rule_budget(budget):
    found = len(KDEClustering(max_clusters=budget).fit(np.random.default_rng(0).random((400, 3))).cluster_centers_)
    assert budget / 2 <= found <= budget


@pytest.mark.parametrize("model", [KDEClustering(), KDEClustering(1.0), KDEClustering(max_clusters=2)])
@pytest.mark.parametrize("x", [[[1.0, 2.0]], [[1.0, 2.0]] * 9, [[0.0, 5.0], [1.0, 5.0]]])
def test_degenerate_samples(model, x):
    assert np.isfinite(model.fit(x).cluster_centers_).all() and len(model.labels_) == len(x)


def test_nan_is_refused_with_its_place():
    with pytest.raises(FuzzyctlError, match="NaN at row 1, column 0"):
        KDEClustering().fit([[0, 0], [np.nan, 1]])
