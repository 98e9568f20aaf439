import numpy as np
import pytest
from scipy.optimize import rosen

from fuzzyctl.design.cma_es import CMAES

N = 6
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(N, N)))[0]


def sphere(x):
    return ((x - 1) ** 2).sum(axis=-1)


def rotated_ellipsoid(x):
    """Its condition number of a million needs the whole covariance matrix."""
    return (((x - 1) @ ROTATION) ** 2) @ np.logspace(0, 6, N)


def rosenbrock(x):
    return rosen(np.moveaxis(x, -1, 0))


@pytest.mark.parametrize(("function", "generations"), [(sphere, 90), (rotated_ellipsoid, 160), (rosenbrock, 260)])
def test_it_finds_the_minimum_of_the_usual_test_functions(function, generations):
    runs = CMAES(np.zeros((5, N)), 0.5, 16, np.random.default_rng(1))
    for _ in range(generations):
        runs.tell(function(runs.ask()))
    assert np.sort(np.abs(runs.means - 1).max(axis=1))[3] < 1e-4  # Rosenbrock's has a second, local minimum.
